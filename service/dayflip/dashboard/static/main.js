// Shows the page that the address names, such as #/experiment?id=pricing.

import { key } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { notify, PAUSE } from "./lib/poll.js";
import { caller, identify, may } from "./lib/session.js";
import { amendPage } from "./pages/amend.js";
import { analyzePage } from "./pages/analyze.js";
import { copyPage, createPage } from "./pages/create.js";
import { experimentPage } from "./pages/experiment.js";
import { listPage } from "./pages/list.js";
import { planPage } from "./pages/plan.js";
import { signInPage } from "./pages/sign-in.js";
import { uploadPage } from "./pages/upload.js";

/** A `live` page follows the server. The others are forms, which are kept as they were left. */
const LIST = { page: listPage, scope: "read", live: true };
const PAGES = new Map([
  ["#/experiment", { page: experimentPage, scope: "read", live: true }],
  ["#/plan", { page: planPage, scope: "read" }],
  ["#/analyze", { page: analyzePage, scope: "read" }],
  ["#/upload", { page: uploadPage, scope: "write" }],
  ["#/new", { page: createPage, scope: "admin" }],
  ["#/copy", { page: copyPage, scope: "admin" }],
  ["#/amend", { page: amendPage, scope: "admin" }],
]);
const MOST_KEPT = 8;

const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
/** Forms by their entry in the browser's history, so that Back or a sign-in returns to them. */
const kept = new Map();
let visit;

/** An empty page, and a signal that says when the reader has left it. */
function begin() {
  visit?.abort();
  visit = new AbortController();
  notify("");
  const root = h("div", { class: "page" });
  main.replaceChildren(root);
  return [root, visit.signal];
}

async function show() {
  const [root, signal] = begin();
  const [path, query] = location.hash.split(/\?(.*)/);
  const { page, scope, live } = PAGES.get(path) ?? LIST;
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  const { entry } = history.state;
  try {
    await identify({ signal });
    drawBar(path);
    if (!may(scope)) {
      const why = `This page takes a key with the ${scope} scope, and yours has ${caller.scope}.`;
      return signInPage(root, why, show);
    }
    if (kept.has(entry)) {
      document.title = kept.get(entry).title;
      return root.replaceWith(kept.get(entry).root);
    }
    await page(root, new URLSearchParams(query), signal);
    if (!live) kept.set(entry, { root, title: document.title });
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  } catch (error) {
    if (signal.aborted) return;
    notify(error.message);
    if (error.passing) setTimeout(() => signal.aborted || show(), PAUSE);
  }
}

function drawBar(path) {
  const links = [...document.querySelectorAll(".bar nav a")];
  const current = links.find((link) => link.hash === path) ?? links[0];
  for (const link of links) link.ariaCurrent = link === current ? "page" : null;
  signOut.hidden = !key.get();
  document.querySelector("#caller").textContent = key.get() && `${caller.name} · ${caller.scope}`;
}

function askForKey(why) {
  key.set(null);
  drawBar();
  signInPage(begin()[0], why, show);
}

addEventListener("hashchange", () => {
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
  show();
});
// With no key sent, nothing was refused, and the sign-in page needs no reason.
addEventListener("unauthorized", ({ detail }) => askForKey(key.get() && detail));
signOut.onclick = () => {
  kept.clear();
  askForKey();
};
show();
