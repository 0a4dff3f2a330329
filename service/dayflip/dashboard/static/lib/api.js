// Calls to the server. Addresses are relative, so a proxy may serve dayflip under a prefix.

import { download } from "./dom.js";

/** The key lasts as long as the tab. */
export const key = {
  get: () => sessionStorage.getItem("dayflip-key"),
  set: (value) =>
    value ? sessionStorage.setItem("dayflip-key", value) : sessionStorage.removeItem("dayflip-key"),
};

/** `field` names the input at fault, where there is one. A `passing` problem is worth a retry. */
export class Problem extends Error {
  constructor(detail, field, passing = false) {
    super(detail);
    this.field = field;
    this.passing = passing;
  }
}

/** The key was refused. The sign-in page says why, so the page that asked need not. */
export class SignedOut extends Problem {}

export const pathOf = (id) => `experiments/${encodeURIComponent(id)}`;

/** A query string without the null values; a list repeats its name, and an object is JSON. */
export function queryOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => [name, one instanceof Object ? JSON.stringify(one) : one]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** With a `body`, a file or an object, the method is POST. `token` tries a key not yet kept. */
export async function request(path, { query = {}, body, method, signal, token } = {}) {
  const bearer = token ?? key.get();
  const isFile = body instanceof File || body instanceof FormData;
  let reply;
  try {
    reply = await fetch(path + queryOf(query), {
      method: method ?? (body ? "POST" : "GET"),
      body: isFile ? body : JSON.stringify(body),
      headers: bearer ? { Authorization: `Bearer ${bearer}` } : {},
      signal,
    });
  } catch {
    const changed = isFile ? " If the file was saved again, choose it again." : "";
    throw new Problem(`The server cannot be reached.${changed}`, null, true);
  }
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  const detail = problem.detail ?? `The server answered ${reply.status}.`;
  // Of several calls refused together, only the first still finds its key in use.
  if (reply.status === 401 && !token && bearer === key.get()) {
    dispatchEvent(new CustomEvent("unauthorized", { detail }));
    throw new SignedOut(detail);
  }
  throw new Problem(detail, problem.field, reply.status >= 500);
}

export const call = async (path, options) => (await request(path, options)).json();

/** Save what a route answers as a file. */
export const save = async (name, path, options) =>
  download(name, await (await request(path, options)).blob());
