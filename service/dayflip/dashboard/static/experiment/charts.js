// Each arm's share of the days, and its mean through the day.

import { chart, dayAxis, literal } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { number, percent, stepMinutes } from "../lib/format.js";
import { card, empty, legend } from "../lib/widgets.js";
import { armsOf, timeOfDay } from "./arms.js";
import { unitAxis } from "./effects.js";

const armLegend = (info) => armsOf(info).map(({ name, look }) => [`line ${look}`, name]);

const armLines = (info, colors, x, values, { show = number, shape } = {}) =>
  armsOf(info).map(({ name, look, dash }) => ({
    name: literal(name),
    x,
    y: values(name),
    text: values(name).map(show),
    hovertemplate: "%{text}",
    mode: values(name).filter((value) => value != null).length > 3 ? "lines" : "lines+markers",
    line: { color: colors[look], dash, width: 2, shape },
  }));

/** Only whole days adapt their shares, so other periods have nothing to show here. */
export function allocation({ info, pooled, charted, draws }, tools) {
  const head = {
    title: "Allocation",
    about: `An arm whose results vary more gets more days, since it is harder to measure. The arms are taken as equal until the data tell them apart.${pooled ? ` Each market has its own shares; this is ${charted}.` : ""}`,
    tools,
  };
  if (!draws.length) return card(head, empty("This market has no assigned days yet."));
  const x = draws.map((row) => row.day);
  const half = (title, part, show, y) => {
    const values = (arm) => draws.map((row) => row[part]?.[arm] ?? null);
    const latest = draws.findLast((row) => row[part])?.[part];
    const figure = (colors, ticks) => ({
      data: armLines(info, colors, x, values, { show, shape: "hv" }),
      x: dayAxis(x, ticks),
      y,
    });
    const lately = Object.entries(latest ?? {}).map(([arm, value]) => `${show(value)} for ${arm}`);
    return h(
      "div",
      h("h3", title),
      latest
        ? chart(`${title} by day, lately ${lately.join(" and ")}.`, figure, "half")
        : empty("It appears after the first days."),
    );
  };
  const shares = { range: [-0.02, 1.02], dtick: 0.25, tickformat: ".0%" };
  return card(
    head,
    legend(...armLegend(info)),
    h(
      "div",
      { class: "halves" },
      half("Chance of each arm", "probabilities", percent, shares),
      half("Spread of each arm's results", "sigmas", number, { rangemode: "tozero" }),
    ),
  );
}

export function profile({ info, market, profiles }) {
  if (info.steps === 1) return null;
  const washout = info.washout ? " The shaded start of the day is left out of the result." : "";
  const head = {
    title: "Through the day",
    about: `Each arm's plain mean, with no adjustment for weekday or covariates.${washout}`,
  };
  const means = (arm) => profiles.by_arm[arm];
  if (!info.arms.flatMap(means).some((value) => value != null)) {
    return card(head, empty("No day has been observed yet."));
  }
  const time = timeOfDay(info, market);
  const x = Array.from({ length: info.steps }, (_, step) => time(step * stepMinutes(info)));
  const shade = {
    type: "rect",
    layer: "below",
    x0: -0.5,
    x1: info.washout - 0.5,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { width: 0 },
  };
  const figure = (colors) => ({
    data: armLines(info, colors, x, means),
    x: { type: "category" },
    y: unitAxis(info),
    shapes: info.washout ? [{ ...shade, fillcolor: colors.line }] : [],
  });
  return card(
    head,
    legend(...armLegend(info)),
    chart("Each arm's mean reward at each time of day.", figure),
  );
}
