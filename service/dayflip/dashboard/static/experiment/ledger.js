import { h } from "../lib/dom.js";
import { capital, count, date, number, tenths, weekday } from "../lib/format.js";
import { may } from "../lib/session.js";
import { card, empty, pager, picker, table } from "../lib/widgets.js";
import { dayButtons, exportLedger } from "./actions.js";
import { armOf, switchesWithinDay } from "./arms.js";

const PAGE = 14;
const FILTERS = [
  ["", "All days"],
  ["flagged", "Days with notes"],
];

export function notesOf(row) {
  const words = {
    pending: !row.flags.includes("overdue") && "Awaited",
    filled: `${count(row.missing_steps, "value")} missing`,
    wrong_arm: `Ran ${row.ran ?? "another arm in part"}`,
    excluded: `Excluded: ${row.excluded}`,
    stopped: "Cut short by the stop",
    dropped: "Its arm was dropped",
    void: "Void: it came after the stop",
    warned: "Named by a warning",
  };
  return row.flags.map((flag) => words[flag] ?? capital(flag)).filter(Boolean);
}

export function ledger({ info, market, pooled, ledger: { rows, total } }, view, actions) {
  const arm = ({ name, look }) => h("span", { class: `arm ${look}` }, name);
  const chance = (row) => tenths(row.probabilities[row.label ?? row.arm]);
  const whole = !switchesWithinDay(info);
  const columns = [
    ["Day", (row) => `${weekday(row.day)}, ${date(row.day)}`],
    pooled && ["Market", (row) => row.market, "name"],
    whole && [info.aa ? "Label" : "Arm", (row) => arm(armOf(info, row))],
    whole && ["Its chance", chance, "figure"],
    [`Mean ${info.reward}`, (row) => number(row.mean_reward), "figure"],
    ["Notes", (row) => notesOf(row).join(" · "), "prose"],
    may("admin") && [
      h("span", { class: "unseen" }, "Actions"),
      (row) => dayButtons(row, actions.refresh),
      "figure",
    ],
  ];
  const chosen = rows.filter((row) => !view.flagged || row.flags.length);
  // Newest first, with each date's markets still in their own order.
  chosen.sort((a, b) => b.day.localeCompare(a.day));
  const part =
    rows.length < total ? " These are the dates of the grid above; an export has them all." : "";
  const head = { title: "Ledger", about: `Each day as it was drawn, newest first.${part}` };
  const offset = view.offset < chosen.length ? view.offset : 0;
  const keyOf = (row) => `${row.day} ${row.market}`;
  const filter = (value) => actions.show({ flagged: Boolean(value), offset: 0 });
  const tools = [
    picker("Days to list", FILTERS, view.flagged ? "flagged" : "", filter),
    exportLedger(info, market),
  ];
  return card(
    { ...head, tools },
    chosen.length
      ? table("Days", columns, chosen.slice(offset, offset + PAGE), { keyOf, kind: "stacked" })
      : empty("No day has a note."),
    pager(offset, PAGE, chosen.length, (next) => actions.show({ offset: next })),
  );
}
