// The pieces that several pages are made of.

import { queryOf } from "./api.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { notify } from "./poll.js";

const VERDICTS = {
  ship: ["good", "✓ Ship"],
  do_not_ship: ["bad", "✕ Do not ship"],
  keep_going: ["busy", "→ Keep going"],
  no_effect: ["plain", "= No effect"],
  inconclusive: ["plain", "? Inconclusive"],
};

export const linkTo = (page, query = {}) => `#/${page}${queryOf(query)}`;
/** Put the reader's choices in the address, so that Back and a shared link return to them. */
export const remember = (page, query) =>
  history.replaceState(history.state, "", linkTo(page, query));
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);
export const verdictBadge = (verdict) =>
  verdict.aa_failed ? badge("bad", "✕ A/A test failed") : badge(...VERDICTS[verdict.action]);
export const linkButton = (href, text, look = "") =>
  h("a", { class: `button ${look}`, href }, text);
/** A finding in large type. Any sentences after its first are set smaller. */
export function headline(text) {
  const [first, rest] = text.split(/(?<=\.) (?=[A-Z])(.*)/s);
  return h("p", { class: "sentence" }, first, rest && h("span", ` ${rest}`));
}

export const callout = (tone, ...text) => h("div", { class: `callout ${tone}` }, text);
export const empty = (...text) => h("p", { class: "empty" }, text);
export const note = (...text) => h("p", { class: "note" }, text);
export const controls = (...children) => h("div", { class: "controls" }, children);

/** The top of a page. It names the tab too. */
export function heading(title, about, ...actions) {
  document.title = `${title} · dayflip`;
  return h("div", { class: "heading" }, h("div", h("h1", title), note(about)), controls(actions));
}

export function card({ title, about, tools }, ...body) {
  return h(
    "section",
    { class: "card", "aria-label": title, "data-key": title },
    h("header", h("div", h("h2", title), about && note(about)), tools && controls(tools)),
    body,
  );
}

/** A box that scrolls, by keyboard too. */
export const scroller = (label, content, kind = "") =>
  h("div", { class: `scroller ${kind}`, tabindex: 0, role: "group", "aria-label": label }, content);

/** `columns` are `[title, cell(row), class]`; the first names the row, and false ones are skipped. */
export function table(label, wanted, rows, { keyOf, kind } = {}) {
  const columns = wanted.filter(Boolean);
  const titles = columns.map(([title, , look]) => h("th", { scope: "col", class: look }, title));
  const cells = (row) =>
    columns.map(([title, cell, look], index) => {
      // On a phone a stacked table has no head, so each figure carries its own title.
      const named = { "data-title": typeof title === "string" && title, class: look };
      return h(index ? "td" : "th", { scope: !index && "row", ...named }, cell(row));
    });
  const lines = rows.map((row) => h("tr", { "data-key": keyOf?.(row) }, cells(row)));
  return scroller(label, h("table", h("thead", h("tr", titles)), h("tbody", lines)), kind);
}

/** A button that stays focusable when it has nothing to do, so the keyboard keeps its place. */
export const stepButton = (label, able, act) =>
  h("button", { "aria-disabled": String(!able), onclick: () => able && act() }, label);

/** A button for work that may take a while or fail. It runs one `task` at a time. */
export function taskButton(label, task, attributes) {
  async function onclick({ currentTarget: button }) {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await task().catch((error) => notify(error.message));
    button.ariaDisabled = null;
  }

  return h("button", { type: "button", onclick, ...attributes }, label);
}

export function pager(offset, size, total, go) {
  if (total <= size) return null;
  const last = Math.min(offset + size, total);
  return h(
    "div",
    { class: "controls pager" },
    note(`${number(offset + 1)}–${number(last)} of ${number(total)}`),
    stepButton("Previous", offset > 0, () => go(offset - size)),
    stepButton("Next", last < total, () => go(last)),
  );
}

/** `options` are `[value, text]`. */
export const optionsOf = (options, chosen) =>
  options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));

export function picker(label, options, chosen, choose) {
  const onchange = (event) => choose(event.target.value);
  return h("select", { "aria-label": label, onchange }, optionsOf(options, chosen));
}

/** `entries` are `[class of the swatch, text, mark]`. */
export const legend = (...entries) =>
  h(
    "ul",
    { class: "legend" },
    entries.map(([look, text, mark]) =>
      h("li", h("span", { class: `swatch ${look}` }, mark), text),
    ),
  );

/** `pairs` are `[name, text]`; those with no text are left out. */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, text]) => (text ? [h("dt", name), h("dd", text)] : null)),
  );

export const stat = (label, value, about) =>
  h("div", h("dt", label), h("dd", { class: "value" }, value), h("dd", { class: "note" }, about));
