// Calls to the server. Addresses are relative, so a proxy may serve dayflip under a prefix.

/** The key lasts as long as the tab. */
export const key = {
  get: () => sessionStorage.getItem("dayflip-key"),
  set: (value) =>
    value ? sessionStorage.setItem("dayflip-key", value) : sessionStorage.removeItem("dayflip-key"),
};

/** `field` names the input at fault, where there is one. */
export class Problem extends Error {
  constructor(detail, field) {
    super(detail);
    this.field = field;
  }
}

export const pathOf = (id) => `experiments/${encodeURIComponent(id)}`;

/** A query string without the null values; a list repeats its name. */
export function queryOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => [name, one]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** With a `body`, a file or an object, this is a POST. `token` tries a key that is not yet kept. */
export async function request(path, { query = {}, body, signal, token } = {}) {
  const bearer = token ?? key.get();
  let reply;
  try {
    reply = await fetch(path + queryOf(query), {
      method: body ? "POST" : "GET",
      body: body instanceof Blob ? body : JSON.stringify(body),
      headers: bearer ? { Authorization: `Bearer ${bearer}` } : {},
      signal,
    });
  } catch {
    const changed = body instanceof File ? " If the file was saved again, choose it again." : "";
    throw new Problem(`The server cannot be reached.${changed}`);
  }
  if (reply.ok) return reply;
  if (reply.status === 401 && !token) dispatchEvent(new Event("unauthorized"));
  const problem = await reply.json().catch(() => ({}));
  throw new Problem(problem.detail ?? `The server answered ${reply.status}.`, problem.field);
}

export const call = async (path, options) => (await request(path, options)).json();
