// The address holds the view, the tenant and every filter, as in "#/sessions/ID?tenant=T&tab=diff".

/** @typedef {Record<string, string | number | undefined>} Parameters */

// The tenant of the link that signed this browser in, which may be the only one that it sees.
export const TENANT_KEY = "perch.tenant";

export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, id = ""] = path.split("/");
  const parameters = new URLSearchParams(query.join("?"));
  const tenant = parameters.get("tenant") || localStorage.getItem(TENANT_KEY) || "local";
  return { path, view, id, parameters, tenant };
}

/** The address of a view, for the current tenant. Empty parameters are left out. @param {string} path @param {Parameters} parameters */
export function linkTo(path, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries({ tenant: currentRoute().tenant, ...parameters })) {
    if (value) query.set(name, String(value));
  }
  return `#/${path}?${query}`;
}

/** The current address with some parameters changed. @param {Parameters} changes */
export function linkWith(changes) {
  const { path, parameters } = currentRoute();
  return linkTo(path, { ...Object.fromEntries(parameters), ...changes });
}

/** @param {string} link */
export function go(link) {
  location.hash = link;
}

/** Removes the sign-in code from the address and the history, and returns it. */
export function takeCode() {
  const code = currentRoute().parameters.get("code");
  if (code !== null) history.replaceState(null, "", linkWith({ code: undefined }));
  return code;
}
