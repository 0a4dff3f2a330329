import { h } from "../lib/dom.js";
import { capital, count, date, number, tenths, weekday } from "../lib/format.js";
import { card, empty, pager, picker, table } from "../lib/widgets.js";
import { exportFile, setExcluded } from "./actions.js";

const PAGE = 14;
const FILTERS = [
  ["", "All days"],
  ["flagged", "Days with notes"],
];

export function flagsOf(row) {
  const words = {
    pending: !row.flags.includes("overdue") && "Awaited",
    filled: `${count(row.missing_steps, "step")} missing`,
    wrong_arm: `Ran ${row.ran}`,
    excluded: `Excluded: ${row.excluded}`,
    stopped: "Cut short by the stop",
  };
  return row.flags.map((flag) => words[flag] ?? capital(flag)).filter(Boolean);
}

export function ledger({ info, market, pooled, ledger: { rows, total } }, view, actions) {
  const arm = (row) => row.label ?? row.arm;
  const columns = [
    ["Day", (row) => `${weekday(row.day)}, ${date(row.day)}`],
    pooled && ["Market", (row) => row.market, "name"],
    [
      info.aa ? "Label" : "Arm",
      (row) => h("span", { class: `arm ${arm(row)}` }, capital(arm(row))),
    ],
    ["P(treatment)", (row) => tenths(row.probability), "figure"],
    ["Phase", (row) => (row.phase === "burn_in" ? "Burn-in" : "Adaptive")],
    ["Mean reward", (row) => number(row.mean_reward), "figure"],
    ["Notes", (row) => flagsOf(row).join(" · "), "prose"],
    actions && [h("span", { class: "unseen" }, "Action"), (row) => toggle(row, actions), "figure"],
  ].filter(Boolean);
  const chosen = rows.filter((row) => !view.flagged || row.flags.length);
  // Newest first, with each date's markets still in their own order.
  chosen.sort((a, b) => b.day.localeCompare(a.day));
  const part =
    rows.length < total ? " These are the dates of the grid above; an export has them all." : "";
  const head = { title: "Ledger", about: `Each day as it was drawn, newest first.${part}` };
  if (!actions) return card(head, table("Days", columns, chosen));

  const offset = view.offset < chosen.length ? view.offset : 0;
  const keyOf = (row) => `${row.day} ${row.market}`;
  const filter = (value) => actions.show({ flagged: Boolean(value), offset: 0 });
  const tools = [
    picker("Days to list", FILTERS, view.flagged ? "flagged" : "", filter),
    h("button", { onclick: () => exportFile(info, market) }, "Export CSV"),
  ];
  return card(
    { ...head, tools },
    chosen.length
      ? table("Days", columns, chosen.slice(offset, offset + PAGE), { keyOf })
      : empty("No day has a note."),
    pager(offset, PAGE, chosen.length, (next) => actions.show({ offset: next })),
  );
}

function toggle(row, actions) {
  const verb = row.excluded ? "Put back" : "Exclude";
  const title = `${verb} ${date(row.day)}${row.market === "default" ? "" : ` in ${row.market}`}`;
  const onclick = () => setExcluded(row, { title, action: verb }, actions.refresh);
  return h("button", { class: "quiet", "aria-label": title, onclick }, verb);
}
