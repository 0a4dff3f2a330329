// A cell for each market and day. The ledger has the same facts as text.

import { h } from "../lib/dom.js";
import { date, dates, isNamed, number, shortDate } from "../lib/format.js";
import { card, legend, scroller, stepButton } from "../lib/widgets.js";
import { armKey, armOf, switchesWithinDay } from "./arms.js";
import { notesOf } from "./ledger.js";

/** `[flags, class, mark, legend]`. The first that fits a day is drawn. */
const STATES = [
  [["excluded"], "hollow", "×", "Excluded"],
  [["void"], "hollow", "–", "Void after the stop"],
  [["overdue", "mostly_missing"], "missing", "!", "Missing"],
  [["wrong_arm"], "missing", "≠", "Wrong arm ran"],
  [["pending"], "hollow", null, "Awaited"],
  [["warned"], "warned", null, "Named by a warning"],
  [["stopped"], "gaps", "/", "Cut short by the stop"],
  [["filled"], "gaps", null, "Some values missing"],
];
/** A day that held several arms. */
const REPORTED = { look: "mixed", mark: "✓" };
const WEEK = 7;

export function grid({ info, market, ledger, ends }, actions) {
  const { rows, start, total } = ledger;
  const days = columnsOf(rows);
  const byMarket = Map.groupBy(rows, (row) => row.market);
  const line = (id) => {
    const own = new Map(byMarket.get(id)?.map((row) => [row.day, row]));
    const cells = days.map((day) => cell(info, own.get(day)));
    const name = isNamed(id) ? id : h("span", { class: "unseen" }, "The market");
    return h("tr", { "data-key": id }, h("th", { scope: "row" }, name), cells);
  };
  const weeks = days.flatMap((day, index) => {
    const colspan = Math.min(WEEK, days.length - index);
    return index % WEEK ? [] : h("th", { scope: "col", colspan }, h("span", shortDate(day)));
  });
  const markets = market ? [market] : info.markets.map(({ id }) => id);
  const table = h("table", h("thead", h("tr", h("td"), weeks)), h("tbody", markets.map(line)));
  const partial = rows.length < total;
  const part = partial ? `: ${number(rows.length)} of ${number(total)} assigned days` : "";
  const mixed = switchesWithinDay(info);
  const seen = new Set(rows.map(stateOf));
  const sample = mixed ? REPORTED : { look: "arm-1", mark: armKey(info)[1][2] };
  return card(
    {
      title: mixed ? "Reported days" : "Arms and missing data",
      about: `${date(days[0])} to ${date(days.at(-1))}${part}.`,
      tools: partial && [
        stepButton("Earlier", start > 0, () => actions.fetch({ ends: [...ends, start] })),
        stepButton("Later", ends.length > 0, () => actions.fetch({ ends: ends.slice(0, -1) })),
      ],
    },
    legend(
      ...(mixed ? [[`cell ${REPORTED.look}`, "Reported", REPORTED.mark]] : armKey(info)),
      ...STATES.filter((state) => seen.has(state)).map(([, look, mark, text]) => [
        `cell ${sample.look} ${look}`,
        text,
        mark ?? (mixed ? "" : sample.mark),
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

const stateOf = (row) => STATES.find(([flags]) => flags.some((flag) => row.flags.includes(flag)));

function cell(info, row) {
  if (!row) return h("td", { class: "cell" });
  const [, look = "", mark] = stateOf(row) ?? [];
  const arm = switchesWithinDay(info)
    ? { ...REPORTED, ...(look && { mark: "" }) }
    : armOf(info, row);
  const place = [isNamed(row.market) && row.market, date(row.day), arm.name];
  const title = [...place.filter(Boolean), ...notesOf(row)].join(" · ");
  return h("td", { class: `cell ${arm.look} ${look}`, title }, mark ?? arm.mark);
}
