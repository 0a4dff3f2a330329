// What a plan found, and the way from it to an experiment.

import { h } from "../lib/dom.js";
import { count, dateRange, minutesOf, number } from "../lib/format.js";
import { may } from "../lib/session.js";
import { badge, card, controls, headline, linkButton, note, table } from "../lib/widgets.js";
import { daysText, lingerText, periodText } from "../settings/carryover.js";
import { durations } from "./durations.js";

/** `next` is the address of the form that the plan fills in. */
export const planSections = (plan, next) => [
  summary(plan, next),
  h("div", { class: "pair" }, carryovers(plan), periods(plan)),
  durations(plan),
];

function summary(plan, next) {
  const used =
    plan.days_used < plan.days_in_file
      ? `${number(plan.days_used)} of the file's ${count(plan.days_in_file, "day")}`
      : count(plan.days_used, "day");
  return h(
    "section",
    { class: "card", "aria-label": "Plan" },
    headline(plan.sentence),
    note(
      `Replayed ${dateRange(plan.first, plan.last)} (${used}), ${count(plan.runs, "time")},`,
      ` each after ${count(plan.history_days, "day")} of history.`,
    ),
    controls(
      linkButton(next, "Create this experiment", "primary"),
      !may("admin") && note("That takes an admin's key. You can send this link to an admin."),
    ),
  );
}

/** Rows with their days as a bar, so that what an answer costs can be seen at a glance. */
function costTable(title, rows, name, isChosen, mark) {
  const most = Math.max(...rows.map((row) => row.days_needed ?? 0));
  const bar = ({ days_needed }) =>
    h("div", { class: "bar-chart", style: `width: ${100 * ((days_needed ?? most) / most)}%` });
  const columns = [
    [title, (row) => [name(row), isChosen(row) && badge("busy", mark)], "name"],
    [h("span", { class: "unseen" }, "Days as a bar"), bar, "bars"],
    ["Days needed", (row) => daysText(row.days_needed), "figure"],
  ];
  return table(title, columns, rows);
}

function carryovers(plan) {
  const name = ({ carryover, period }) => [
    carryover == null ? "I cannot say" : lingerText(carryover),
    note(periodText(period)),
  ];
  const minutes = ({ carryover }) => carryover && minutesOf(carryover);
  const stated = (row) => minutes(row) === minutes(plan);
  return card(
    { title: "What carry-over costs", about: "Each answer with a period that suits it." },
    costTable("The policy lingers", plan.carryovers, name, stated, "Your answer"),
  );
}

function periods(plan) {
  if (plan.periods.length < 2) return null;
  const name = ({ period }) => [periodText(period), " "];
  return card(
    { title: "Periods compared", about: "For your carry-over. A small gap may be chance." },
    costTable("Period", plan.periods, name, (row) => row.period === plan.period, "Planned"),
  );
}
