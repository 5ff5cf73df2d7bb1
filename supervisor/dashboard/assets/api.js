// The daemon's API, as protobuf JSON over HTTP.

const TOKEN_KEY = "perch.token";
const ROLE_KEY = "perch.role";
const BOUND_KEY = "perch.only_tenant";
const TENANTLESS = [
  "ClusterService/DrainNode",
  "ClusterService/ListNodes",
  "DaemonService/ListPins",
  "StyleService/GetStyleCatalogue",
];
// Long enough to hash every pinned program.
const PATIENCE_MS = 15000;

export class ApiError extends Error {
  /** @param {string} code gRPC's name for it, or UNREACHABLE @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

function unreachable() {
  return new ApiError("UNREACHABLE", "The daemon is not answering.");
}

/** @param {string} path @param {object} body @param {string} [token] @param {AbortSignal} [signal] */
async function post(path, body, token, signal) {
  const response = await fetch(`api/${path}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
    },
    body: JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  // Another tab may have signed in again meanwhile.
  if (response.status === 401 && token === localStorage.getItem(TOKEN_KEY))
    localStorage.removeItem(TOKEN_KEY);
  const { error } = await response.json().catch(() => ({}));
  throw error ? new ApiError(error.code, error.message) : unreachable();
}

/** Trades a link's code for a token. @param {string} code */
export async function signIn(code) {
  const { token } = await (await post("login", { code })).json();
  localStorage.setItem(TOKEN_KEY, token);
  const caller = await (await post("perch.v1.AccessService/GetCaller", {}, token)).json();
  localStorage.setItem(ROLE_KEY, caller.token?.role ?? "ROLE_OPERATOR");
  localStorage.setItem(BOUND_KEY, caller.token?.tenant ?? "");
}

/** Whether a token is in this browser. The daemon may have ended it. */
export const isSignedIn = () => localStorage.getItem(TOKEN_KEY) !== null;

/** Whether the daemon leaves out the figures that count other tenants. */
export const seesOneTenant = () => Boolean(localStorage.getItem(BOUND_KEY));

/** Whether to offer what needs this role. The daemon decides. @param {"ORCHESTRATOR" | "OPERATOR"} least */
export function hasRole(least) {
  return [`ROLE_${least}`, "ROLE_OPERATOR", null].includes(localStorage.getItem(ROLE_KEY));
}

/** Calls on behalf of one tenant, until `signal` ends them. */
export class Api {
  /** @param {string} tenant @param {AbortSignal} signal */
  constructor(tenant, signal) {
    this.tenant = tenant;
    this.signal = signal;
  }

  /**
   * Leaving the loop early hangs up.
   * @template {keyof Responses} M @param {M} method @param {object} request
   * @returns {AsyncGenerator<Responses[M]>}
   */
  async *stream(method, request = {}) {
    const token = localStorage.getItem(TOKEN_KEY);
    if (!token) throw new ApiError("UNAUTHENTICATED", "This browser is not signed in.");
    const body = TENANTLESS.includes(method) ? request : { tenant: this.tenant, ...request };
    const response = await post(`perch.v1.${method}`, body, token, this.signal);
    if (!response.body) throw unreachable();
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    try {
      for (let rest = ""; ; ) {
        const { done, value } = await reader.read().catch(() => Promise.reject(unreachable()));
        if (done) return;
        const lines = value.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? "";
        for (const line of lines) {
          const message = JSON.parse(line);
          if (message.error) throw new ApiError(message.error.code, message.error.message);
          yield message;
        }
      }
    } finally {
      reader.cancel().catch(() => undefined);
    }
  }

  /** @template {keyof Responses} M @param {M} method @param {object} request @returns {Promise<Responses[M]>} */
  async call(method, request = {}) {
    // A daemon that hangs must not look like one with nothing new to say.
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(PATIENCE_MS)]);
    let response;
    for await (response of new Api(this.tenant, signal).stream(method, request));
    if (!response) throw unreachable();
    return response;
  }
}
