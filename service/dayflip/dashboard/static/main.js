// Shows the page that the address names, such as #/experiment?id=pricing.

import { key } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { notify } from "./lib/poll.js";
import { createPage } from "./pages/create.js";
import { experimentPage } from "./pages/experiment.js";
import { listPage } from "./pages/list.js";
import { planPage } from "./pages/plan.js";
import { signInPage } from "./pages/sign-in.js";
import { uploadPage } from "./pages/upload.js";

const PAGES = new Map([
  ["#/new", createPage],
  ["#/experiment", experimentPage],
  ["#/upload", uploadPage],
  ["#/plan", planPage],
]);

const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
let visit = new AbortController();

/** A page fills `root`, and stops its work when `signal` says that the reader has left. */
async function show(page) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [path, query] = location.hash.split("?");
  const section = path === "#/plan" ? path : "#/";
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.hash === section ? "page" : null;
  }
  signOut.hidden = !key.get();
  notify("");
  const root = h("div", { class: "page" });
  main.replaceChildren(root);
  try {
    await (page ?? PAGES.get(path) ?? listPage)(root, new URLSearchParams(query), signal);
  } catch (error) {
    if (!signal.aborted) notify(error.message);
  }
}

function askForKey() {
  key.set(null);
  show((root) => signInPage(root, () => show()));
}

addEventListener("hashchange", () => {
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  show();
});
addEventListener("unauthorized", askForKey);
signOut.onclick = askForKey;
show();
