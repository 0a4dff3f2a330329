// The `events` setting: how a row for each order becomes counts, sums and means.

import { Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, folded, itemsOf, rows } from "../lib/fields.js";

const KINDS = [
  ["count", "Count of rows"],
  ["sum", "Sum"],
  ["mean", "Mean"],
];
const TESTS = [
  ["=", "is"],
  ["!=", "is not"],
  ...["<", "<=", ">", ">="].map((sign) => [sign, sign]),
];

/** A number, true or false is itself, and anything else is text. Quotes make "7" text too. */
function literalOf(item) {
  try {
    return JSON.parse(item);
  } catch {
    return item;
  }
}

const textOf = (value) =>
  literalOf(value) === value && !/,/.test(value) ? value : JSON.stringify(value);

function packFilters(filters) {
  const where = Object.create(null);
  for (const { column, test, value } of filters) {
    const values = itemsOf(value ?? "").map(literalOf);
    if (test in (where[column] ??= {})) {
      throw new Problem(`Two filters test ${column} alike. List the values in one.`, "events");
    }
    where[column][test] = values.length > 1 ? values : (values[0] ?? null);
  }
  return where;
}

const unpackFilters = (where) =>
  Object.entries(where).flatMap(([column, tests]) =>
    Object.entries(tests?.constructor === Object ? tests : { "=": tests }).map(([test, value]) => ({
      column,
      test,
      value: [value ?? []].flat().map(textOf).join(", "),
    })),
  );

function pack(events) {
  const twice = events.find(({ name }, index) => index > events.findIndex((e) => e.name === name));
  if (twice) throw new Problem(`${twice.name} is made twice; keep one.`, "events");
  const entries = events.map(({ name, kind, column, where }) => {
    if (kind !== "count" && !column) {
      throw new Problem(`Name the column to take the ${kind} of.`, `events.${name}.column`);
    }
    return [name, { [kind]: column ?? true, where }];
  });
  return Object.fromEntries(entries);
}

const unpack = (events) =>
  Object.entries(events).map(([name, event]) => {
    const [kind] = KINDS.find(([one]) => event[one]);
    return { name, kind, column: event[kind] === true ? null : event[kind], where: event.where };
  });

/** An event in words, such as "sum of fare where status is done". */
export const eventTexts = (events) =>
  unpack(events).map(({ name, kind, column, where }) => {
    const tests = unpackFilters(where ?? {}).map(
      (one) => `${one.column} ${new Map(TESTS).get(one.test)} ${one.value || "empty"}`,
    );
    const filter = tests.length ? ` where ${tests.join(" and ")}` : "";
    return `${name}: ${kind} of ${column ?? "rows"}${filter}`;
  });

export const eventsFields = () =>
  folded(
    "The data has a row for each order or event",
    h(
      "p",
      { class: "note wide" },
      "Say how to count or add up the rows. Then use these names as the reward and the metrics.",
    ),
    rows("events", "Events", {
      adding: "Add a count, sum or mean",
      pack,
      unpack,
      fields: () => [
        field("name", "Call it", null, { required: true, placeholder: "orders" }),
        field("kind", "It is the", null, { options: KINDS }),
        field("column", "Of the column"),
        rows("where", "Filters", {
          adding: "Add a filter",
          pack: packFilters,
          unpack: unpackFilters,
          fields: () => [
            field("column", "Where", null, { required: true, placeholder: "status" }),
            field("test", "Test", null, { options: TESTS }),
            field("value", "Values", null, { placeholder: "Empty" }),
          ],
        }),
      ],
    }),
  );
