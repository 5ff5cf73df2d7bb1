// Light or dark: as the system has it, until the person chooses the other.

import { h } from "./dom.js";

const THEME_KEY = "perch.theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemDark.matches ? "dark" : "light");
const currentTheme = () => localStorage.getItem(THEME_KEY) ?? systemTheme();

function apply() {
  document.documentElement.dataset.theme = currentTheme();
  document.dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  const theme = currentTheme() === "dark" ? "light" : "dark";
  if (theme === systemTheme()) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, theme);
  apply();
}

/** The present value of a colour of theme.css, for a canvas. @param {string} name */
export function colour(name) {
  const probe = document.body.appendChild(h("span", { style: `color: var(--${name})` }));
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

systemDark.addEventListener("change", apply);
apply();
