// What the forms that read a file share: their options, their outcome and the account of the file.

import { h } from "./dom.js";
import { field, folded, tick, zoneField } from "./fields.js";
import { count, dateRange, isNamed, number } from "./format.js";
import { form } from "./forms.js";
import { callout, card, facts, table } from "./widgets.js";

const choice = (...options) => ({ options: [["", "Work it out"], ...options] });

export const fileField = (label, holds) =>
  field("file", label, `CSV, Parquet or xlsx, ${holds}`, {
    type: "file",
    required: true,
    wide: true,
  });

/** A second file, and the options for how any table is written, after those that the page adds. */
export const readingFields = (...more) => [
  folded(
    "The covariates are in a second file",
    field("covariate_table", "File of covariates", "Such as hourly weather, with a time.", {
      type: "file",
      wide: true,
    }),
    field("covariate_time", "Its time column", "If it has several."),
    zoneField("covariate_timezone", "Its time zone", "If it differs from the main file's."),
  ),
  folded(
    "How to read the file (needed only if a message asks)",
    more,
    tick(
      "whole_days",
      "The first and last days are whole",
      "Hours before the first order and after the last count as zero.",
    ),
    field(
      "date_order",
      "Date order",
      null,
      choice(["day-first", "Day first"], ["month-first", "Month first"]),
    ),
    field("decimal", "Decimal mark", null, choice(["point", "Point"], ["comma", "Comma"])),
    field("encoding", "Encoding", "Such as latin-1.", { placeholder: "utf-8" }),
    field("sheet", "Sheet", "In a workbook that has several."),
  ),
];

export const layoutFields = (...more) =>
  readingFields(
    more,
    field("time", "Time column"),
    field("hour", "Hour column", "Beside a column of dates."),
    field("market_column", "Market column"),
    field(
      "rows",
      "Each row is",
      null,
      choice(["events", "One order or event"], ["steps", "The total for its time"]),
    ),
    field("combine", "Combine rows", "For rows at one time: sum, mean, last, or sum,wait=mean."),
    field("arm_column", "Arm column", "Write none if no column holds arms."),
    field("market", "Only this market"),
    zoneField("file_timezone", "File timezone", "The zone of its times, if not each market's own."),
  );

/** The `query` and `body` of the call that a form's values make. */
export function requestOf({ file, covariate_table, ...query }) {
  if (!covariate_table) return { query, body: file };
  const body = new FormData();
  body.append("file", file);
  body.append("covariate_table", covariate_table);
  return { query, body };
}

/**
 * A form in a card, and below it what `work(values, button)` gives. An outcome never passes for
 * that of other input: a new file removes it, and any other change marks it.
 */
export function fileForm(work, children, buttons, waiting) {
  const outcome = h("div", { class: "stack", tabindex: -1 });
  const stale = callout("warn", "The form has changed since this was worked out. Send it again.");
  let edited;

  async function submit(values, button) {
    outcome.replaceChildren();
    edited = false;
    outcome.append(...(await work(values, button)).flat().filter(Boolean));
    if (edited) outcome.prepend(stale);
    outcome.focus({ preventScroll: true });
    outcome.scrollIntoView();
  }

  const element = form(submit, children, buttons, { waiting });
  element.addEventListener("input", ({ target }) => {
    edited = true;
    if (target.type === "file") outcome.replaceChildren();
    else if (outcome.hasChildNodes()) outcome.prepend(stale);
  });
  return [h("div", { class: "card" }, element), outcome];
}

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
  const columns = [
    reading.markets.some(({ id }) => isNamed(id)) && ["Market", ({ id }) => id, "name"],
    ["Dates in the file", (market) => dateRange(market.first, market.last)],
    ["Day turns", (market) => `${market.day_starts_at} ${market.timezone}`],
    ["Days", (market) => number(market.days), "figure"],
    ["Missing days", (market) => number(market.missing_days), "figure"],
    ["Mostly missing", (market) => number(market.mostly_missing_days), "figure"],
    ["Missing values", (market) => number(market.missing_steps), "figure"],
    ["Mean reward", (market) => number(market.mean_reward), "figure"],
  ];
  const about = `${count(reading.rows, "row")} of ${reading.format}, as ${count(reading.steps, "value")} a day. A missing value is never counted as zero.`;
  return card(
    { title: "What was read", about },
    facts(found),
    table("Markets read", columns, reading.markets, { kind: "stacked tall" }),
  );
}
