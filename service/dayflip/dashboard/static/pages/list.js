// The experiments, a page at a time. Only the verdicts on show are ever worked out.

import { statusOf } from "../experiment/sections.js";
import { call } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, counted, effectText, number } from "../lib/format.js";
import { poll, stampOf } from "../lib/poll.js";
import { may } from "../lib/session.js";
import {
  empty,
  heading,
  linkButton,
  linkTo,
  note,
  pager,
  picker,
  remember,
  table,
  verdictBadge,
} from "../lib/widgets.js";

const PAGE = 20;
const SHELVES = [
  ["", "Current"],
  ["true", "Archived"],
];

export function listPage(root, params, signal) {
  const body = h("div", { class: "card flush" }, empty("Loading…"));
  const answers = new Map();
  const chosen = Object.fromEntries(
    ["search", "archived", "offset"].map((name) => [name, params.get(name)]),
  );
  let shown;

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
    shown = await call("experiments", { query: { ...chosen, limit: PAGE }, signal });
    draw();
    shown.experiments.forEach(fetchVerdict);
  }, signal);

  function choose(change) {
    Object.assign(chosen, { offset: null }, change);
    remember("", chosen);
    refresh();
  }

  function draw() {
    const { experiments, total } = shown;
    const narrowed = chosen.search || chosen.archived;
    if (!total) return patch(body, narrowed ? empty("No experiment matches.") : welcome());
    const rows = experiments.map((one) => ({ ...one, ...answers.get(one.id) }));
    const list = table("Experiments", COLUMNS, rows, { keyOf: (row) => row.id, kind: "list" });
    patch(
      body,
      list,
      pager(Number(chosen.offset), PAGE, total, (offset) => choose({ offset })),
    );
  }

  root.append(
    heading(
      "Experiments",
      "Newest first.",
      h("input", {
        type: "search",
        placeholder: "Find by name",
        "aria-label": "Find by name",
        value: chosen.search,
        maxlength: 100,
        oninput: ({ target }) => choose({ search: target.value.trim() || null }),
      }),
      picker("Experiments to list", SHELVES, chosen.archived ?? "", (archived) =>
        choose({ archived: archived || null }),
      ),
      may("admin") && linkButton(linkTo("new"), "New experiment", "primary"),
    ),
    body,
  );
}

const COLUMNS = [
  [
    "Experiment",
    (info) => [
      h("a", { href: linkTo("experiment", { id: info.id }) }, info.id),
      note(
        statusOf(info),
        " · ",
        count(info.markets.length, "market"),
        info.owner && ` · ${info.owner}`,
      ),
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
  ["Effect", ({ result }) => result && effectText(result.verdict).estimate, "figure"],
  [
    "Days",
    ({ result, markets }) =>
      result && [number(counted(result.days)), markets.length > 1 && note("in all markets")],
    "figure",
  ],
];

const welcome = () =>
  empty(
    h("strong", "No experiments yet"),
    h("a", { href: linkTo("plan") }, "Plan one"),
    " from a history file to see how many days it needs, or ",
    h("a", { href: linkTo("analyze") }, "analyse a test"),
    " that you have already run.",
  );
