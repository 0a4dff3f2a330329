// Who is signed in, and so which controls to offer. The server checks every call regardless.

import { call } from "./api.js";

const SCOPES = ["read", "write", "admin"];

export let caller = null;

/** `token` tries a key that is not yet kept. */
export async function identify(options) {
  caller = await call("key", options);
}

export const may = (scope) => SCOPES.indexOf(caller.scope) >= SCOPES.indexOf(scope);
/** A key may be limited to some experiments. */
export const covers = (id) => caller.experiments?.includes(id) ?? true;
