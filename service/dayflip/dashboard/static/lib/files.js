// What the upload and the plan share: the options for reading a file, and the account of it.

import { h } from "./dom.js";
import { count, date, number } from "./format.js";
import { field, folded, zoneField } from "./forms.js";
import { card, facts, table } from "./widgets.js";

const choice = (...options) => ({ options: [["", "Work it out"], ...options] });

export const fileField = (label) =>
  field(
    "file",
    label,
    "CSV, Parquet or xlsx, with one row a step: a timestamp, an optional market, and your columns.",
    {
      type: "file",
      required: true,
      wide: true,
    },
  );

export const layoutFields = (...more) =>
  folded(
    "How to read the file (needed only if a message asks)",
    more,
    field("time", "Time column"),
    field("hour", "Hour column", "Beside a column of dates."),
    field("market_column", "Market column"),
    field("market", "Only this market"),
    zoneField("file_timezone", "File timezone", "The zone of its times, if not each market's own."),
    field("combine", "Combine rows in one step", null, {
      options: [
        ["", "Refuse them"],
        ["sum", "Sum"],
        ["mean", "Mean"],
        ["last", "Last"],
      ],
    }),
    field(
      "date_order",
      "Date order",
      null,
      choice(["day-first", "Day first"], ["month-first", "Month first"]),
    ),
    field("decimal", "Decimal mark", null, choice(["point", "Point"], ["comma", "Comma"])),
    field("encoding", "Encoding", "Such as latin-1.", { placeholder: "utf-8" }),
    field("sheet", "Sheet", "In a workbook that has several."),
  );

const MARKET_COLUMNS = [
  ["Market", (market) => market.id, "name"],
  ["Day turns", (market) => `${market.day_starts_at} ${market.timezone}`],
  ["Dates", (market) => `${date(market.first)} – ${date(market.last)}`],
  ["Days", (market) => number(market.days), "figure"],
  ["Missing days", (market) => number(market.missing_days), "figure"],
  ["Mostly missing", (market) => number(market.mostly_missing_days), "figure"],
  ["Missing steps", (market) => number(market.missing_steps), "figure"],
  ["Mean reward", (market) => number(market.mean_reward), "figure"],
];

export function readingCard(reading) {
  const source = ([name, column]) => (name === column ? name : `${name} from ${column}`);
  const gaps = Object.entries(reading.empty_cells).filter(([, cells]) => cells);
  const found = [
    ["Time", reading.time_columns.join(" and ")],
    ["Market", reading.market_column],
    ["Columns", Object.entries(reading.columns).map(source).join(", ")],
    ["Not used", reading.unused_columns.join(", ")],
    ["Empty cells", gaps.map(([name, cells]) => `${number(cells)} in ${name}`).join(", ")],
    ...reading.notes.map((text) => ["Note", text]),
  ];
  const about = `${count(reading.rows, "row")} of ${reading.format}, at ${count(reading.steps, "step")} a day. A missing step is never counted as zero.`;
  return card(
    { title: "What was read", about },
    facts(found),
    table("Markets read", MARKET_COLUMNS, reading.markets, { kind: "tall" }),
  );
}

/** Show the answer to a form below it, and take the reader there. */
export function present(outcome, ...content) {
  outcome.replaceChildren(...content);
  outcome.focus({ preventScroll: true });
  outcome.scrollIntoView();
}

export const outcomeBox = () => h("div", { class: "stack", tabindex: -1 });
