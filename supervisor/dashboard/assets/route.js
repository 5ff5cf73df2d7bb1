// The address holds the view, the tenant and every filter, as in "#/sessions/ID?tenant=T&tab=diff".

/** @typedef {Record<string, string | number | undefined>} Parameters */

export function currentRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  const [view, id = ""] = path.split("/");
  const parameters = new URLSearchParams(query.join("?"));
  return { path, view, id, parameters, tenant: parameters.get("tenant") || "local" };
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
