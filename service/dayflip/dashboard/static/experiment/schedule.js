// Which arm ran at each time of day, for an experiment that switches within the day.

import { h } from "../lib/dom.js";
import { duration, shortDate, stepMinutes, weekday } from "../lib/format.js";
import { card, empty, legend, scroller } from "../lib/widgets.js";
import { armKey, periodOf, strip, timeOfDay } from "./arms.js";

const MOST_DAYS = 56;
const QUARTERS = [0, 0.25, 0.5, 0.75];

/** `days` are one market's `{ day, actions }` in date order, and `tools` choose the market. */
export function schedule(info, market, days, tools) {
  const time = (step) => timeOfDay(info, market)(step * stepMinutes(info));
  const line = ({ day, actions: drawn, cut_at }) => {
    // What was drawn for after a stop never ran.
    const actions = drawn.map((action, step) => (step < (cut_at ?? Infinity) ? action : -1));
    // When the clocks change, steps no longer give the time of day.
    const regular = actions.length === info.steps;
    const titleOf = (from, to) => (regular ? `${time(from)}–${time(to)}` : shortDate(day));
    return h(
      "tr",
      { "data-key": day },
      h("th", { scope: "row" }, `${weekday(day)}, ${shortDate(day)}`),
      h("td", strip(info, actions, titleOf)),
    );
  };
  const hours = QUARTERS.map((share) => h("span", time(share * info.steps)));
  const rows = days.slice(-MOST_DAYS).toReversed().map(line);
  const which = info.markets.length > 1 ? ` This is ${market}.` : "";
  const latest = days.length > MOST_DAYS ? `The latest ${MOST_DAYS} days` : "Each day";
  const about = `${latest}, newest first, in periods of ${duration(periodOf(info))} by the local clock.${which}`;
  const head = h(
    "thead",
    h("tr", h("td"), h("th", { scope: "col" }, h("div", { class: "strip" }, hours))),
  );
  return card(
    { title: "Schedule", about, tools },
    legend(...armKey(info)),
    rows.length
      ? scroller("Arms by day and time", h("table", head, h("tbody", rows)), "schedule tall")
      : empty("This market has no assigned days yet."),
  );
}
