// The experiments, a page at a time. Only the verdicts on show are ever worked out.

import { call } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, effectText, number } from "../lib/format.js";
import { poll, stampOf } from "../lib/poll.js";
import { empty, heading, linkTo, note, pager, table, verdictBadge } from "../lib/widgets.js";

const PAGE = 20;
const CATALOGUE_LIFE = 30_000;

export function listPage(root, params, signal) {
  const body = h("div", { class: "card flush" }, empty("Loading…"));
  const answers = new Map();
  let offset = 0;
  let sought = "";
  let catalogue, shown;

  /** The API has no search, so a search reads every name, and keeps them for a while. */
  async function everything() {
    if (catalogue?.until > Date.now()) return catalogue.all;
    const all = [];
    for (let next = 0; next != null;) {
      const page = await call("experiments", { query: { offset: next, limit: 500 }, signal });
      all.push(...page.experiments);
      next = page.next_offset;
    }
    catalogue = { all, until: Date.now() + CATALOGUE_LIFE };
    return all;
  }

  async function currentPage() {
    if (!sought) return call("experiments", { query: { offset, limit: PAGE }, signal });
    const found = (await everything()).filter(({ id }) => id.toLowerCase().includes(sought));
    return { experiments: found.slice(offset, offset + PAGE), total: found.length };
  }

  // A verdict can take seconds, so neither the list nor another verdict waits for it.
  async function fetchVerdict(experiment) {
    const { id, version } = experiment;
    const known = answers.get(id);
    if (known?.asking || known?.stamp === stampOf(experiment)) return;
    answers.set(id, { ...known, asking: true });
    try {
      const result = await call("ate", { query: { experiment: id, min_version: version }, signal });
      answers.set(id, { result, stamp: stampOf(experiment) });
    } catch (error) {
      answers.set(id, { problem: error.message });
    }
    draw();
  }

  const refresh = poll(async () => {
    shown = await currentPage();
    draw();
    shown.experiments.forEach(fetchVerdict);
  }, signal);

  function go(next) {
    offset = next;
    refresh();
  }

  function draw() {
    const { experiments, total } = shown;
    if (!total) return patch(body, sought ? empty("No experiment has such a name.") : welcome());
    const rows = experiments.map((one) => ({ ...one, ...answers.get(one.id) }));
    const list = table("Experiments", COLUMNS, rows, { keyOf: (row) => row.id, kind: "list" });
    patch(body, list, pager(offset, PAGE, total, go));
  }

  function oninput(event) {
    sought = event.target.value.trim().toLowerCase();
    go(0);
  }

  root.append(
    heading(
      "Experiments",
      "Newest first.",
      h("input", {
        type: "search",
        placeholder: "Find by name",
        "aria-label": "Find by name",
        oninput,
      }),
      h("a", { class: "button primary", href: linkTo("new") }, "New experiment"),
    ),
    body,
  );
}

const COLUMNS = [
  [
    "Experiment",
    ({ id, status, markets }) => [
      h("a", { href: linkTo("experiment", { id }) }, id),
      note(status === "running" ? "Running" : "Stopped", " · ", count(markets.length, "market")),
    ],
    "name",
  ],
  ["Verdict", ({ result }) => (result ? verdictBadge(result.verdict) : "…")],
  [
    "Finding",
    ({ result, problem }) =>
      !result
        ? problem
        : [
            result.verdict.sentence,
            result.warnings.length > 0 &&
              h("p", { class: "caution" }, `⚠ ${count(result.warnings.length, "warning")}`),
          ],
    "prose",
  ],
  ["Effect", ({ result }) => result && effectText(result).estimate, "figure"],
  [
    "Days",
    ({ result, markets }) =>
      result && [
        number(result.days.treatment + result.days.control),
        markets.length > 1 && note("in all markets"),
      ],
    "figure",
  ],
];

const welcome = () =>
  empty(
    h("strong", "No experiments yet"),
    h("a", { href: linkTo("plan") }, "Plan one"),
    " from a history file to see how many days it needs, or ",
    h("a", { href: linkTo("new") }, "create one"),
    " now.",
  );
