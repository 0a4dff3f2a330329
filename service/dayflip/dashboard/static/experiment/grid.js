// A cell for each market and day. The ledger has the same facts as text.

import { h } from "../lib/dom.js";
import { capital, date, dates, number, shortDate } from "../lib/format.js";
import { card, legend, scroller, stepButton } from "../lib/widgets.js";
import { flagsOf } from "./ledger.js";

/** `[flags, class, mark, legend]`. The first that fits a day is drawn. */
const STATES = [
  [["excluded"], "hollow", "×", "Excluded"],
  [["overdue", "mostly_missing"], "missing", "!", "Missing"],
  [["wrong_arm"], "missing", "≠", "Wrong arm ran"],
  [["pending"], "hollow", null, "Awaited"],
  [["filled"], "gaps", null, "Some steps missing"],
];
const WEEK = 7;

export function grid({ info, market, ledger, ends }, actions) {
  const { rows, start, total } = ledger;
  const days = columnsOf(rows);
  const byMarket = Map.groupBy(rows, (row) => row.market);
  const line = (id) => {
    const own = new Map(byMarket.get(id)?.map((row) => [row.day, row]));
    const cells = days.map((day) => cell(own.get(day)));
    return h("tr", { "data-key": id }, h("th", { scope: "row", title: id }, id), cells);
  };
  const weeks = days.flatMap((day, index) => {
    const colspan = Math.min(WEEK, days.length - index);
    return index % WEEK ? [] : h("th", { scope: "col", colspan }, h("span", shortDate(day)));
  });
  const markets = market ? [market] : info.markets.map(({ id }) => id);
  const table = h("table", h("thead", h("tr", h("td"), weeks)), h("tbody", markets.map(line)));
  const partial = rows.length < total;
  const part = partial ? `: ${number(rows.length)} of ${number(total)} assigned days` : "";
  return card(
    {
      title: "Arms and missing data",
      about: `${date(days[0])} to ${date(days.at(-1))}${part}.`,
      tools: partial && [
        stepButton("Earlier", start > 0, () => actions.fetch({ ends: [...ends, start] })),
        stepButton("Later", ends.length > 0, () => actions.fetch({ ends: ends.slice(0, -1) })),
      ],
    },
    legend(
      ["cell treatment", "Treatment", "T"],
      ["cell control", "Control", "C"],
      ...STATES.toReversed().map(([, look, mark, text]) => [
        `cell treatment ${look}`,
        text,
        mark ?? "T",
      ]),
    ),
    scroller("Markets by day", table, "grid tall"),
  );
}

/** Dates that were skipped stay as gaps, unless a stray date would make them most of the grid. */
function columnsOf(rows) {
  const assigned = [...new Set(rows.map((row) => row.day))];
  const all = dates(assigned[0], assigned.at(-1));
  return all.length > 2 * assigned.length + 2 * WEEK ? assigned : all;
}

function cell(row) {
  if (!row) return h("td", { class: "cell" });
  const arm = row.label ?? row.arm;
  const [, look = "", mark] =
    STATES.find(([flags]) => flags.some((flag) => row.flags.includes(flag))) ?? [];
  const title = [`${row.market}, ${date(row.day)}`, capital(arm), ...flagsOf(row)].join(" · ");
  return h("td", { class: `cell ${arm} ${look}`, title }, mark ?? capital(arm)[0]);
}
