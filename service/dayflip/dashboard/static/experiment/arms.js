// How each arm looks. Colour is never the only difference: each has a letter and a dash too.

import { h } from "../lib/dom.js";
import { clockTime, minutesOf } from "../lib/format.js";

const DASHES = ["dash", "solid", "dot", "dashdot", "longdash", "longdashdot"];

/** `{ name, look, mark, dash }` for each arm. Marks are initials, or numbers if two would match. */
export function armsOf({ arms }) {
  const initials = arms.map((name) => [...name][0].toUpperCase());
  const distinct = new Set(initials).size === arms.length;
  return arms.map((name, index) => ({
    name,
    look: `arm-${index}`,
    mark: distinct ? initials[index] : String(index + 1),
    dash: DASHES[index],
  }));
}

export const armKey = (info) =>
  armsOf(info).map(({ name, look, mark }) => [`cell ${look}`, name, mark]);

/** The arm that a row of the ledger was drawn as. */
export const armOf = (info, row) => armsOf(info)[info.arms.indexOf(row.label ?? row.arm)];

export const periodOf = (info) => info.period_in_force ?? info.period;
export const switchesWithinDay = (info) => minutesOf(periodOf(info)) < minutesOf("1d");

/** A day's `actions`, one for each step, as a bar with a stretch for each run of one arm. */
export function strip(info, actions, titleOf) {
  const arms = armsOf(info);
  const starts = [...actions.keys()].filter((step) => actions[step] !== actions[step - 1]);
  const stretches = starts.map((start, index) => {
    const end = starts[index + 1] ?? actions.length;
    const arm = arms[actions[start]];
    const look = { class: `cell ${arm?.look ?? ""}`, style: `flex: ${end - start}` };
    const title = arm && `${arm.name}, ${titleOf(start, end)}`;
    return h("span", { ...look, title }, (end - start) / actions.length >= 1 / 24 && arm?.mark);
  });
  return h("div", { class: "strip" }, stretches);
}

/** Names minutes into the day by the clock, unless the markets on show turn at different hours. */
export function timeOfDay(info, market) {
  const shown = info.markets.filter(({ id }) => !market || id === market);
  const starts = [...new Set(shown.map((one) => one.day_starts_at ?? info.day_starts_at))];
  return (minutes) =>
    starts.length > 1 ? `+${clockTime("00:00", minutes)}` : clockTime(starts[0], minutes);
}
