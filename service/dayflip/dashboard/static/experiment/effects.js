// The effect over the days of the test, over the hours of a day, and after a switch.

import { chart, dayAxis, literal } from "../lib/chart.js";
import { date, length, signed, unitOf } from "../lib/format.js";
import { card, empty, legend } from "../lib/widgets.js";
import { timeOfDay } from "./arms.js";

export const unitAxis = (info) => ({ title: { text: literal(unitOf(info)), standoff: 10 } });
const zeroLine = (colors) => ({
  zeroline: true,
  zerolinecolor: colors.muted,
  zerolinelayer: "above traces",
});

export function estimate({ info, points, result }) {
  const head = {
    title: "Estimate over time",
    about:
      "The anytime interval holds however often you look." +
      " The fixed interval is narrower, but holds for only one reading, on a day chosen in advance." +
      (result.verdict.rests_on === "lasting"
        ? " The verdict allows for more carry-over than this chart does."
        : ""),
  };
  if (!points.length) return card(head, empty(result.reason));
  const x = points.map((point) => point.day);
  const end = result.verdict.planned_end;
  const figure = (colors, ticks) => ({
    data: [
      ...band(points, "sequential_ci", "Anytime", colors.halo, {
        color: colors.treatment,
        width: 1,
        dash: "dot",
      }),
      ...band(points, "ci", "Fixed", colors.band, { width: 0 }),
      {
        name: "Estimate",
        x,
        y: points.map((point) => point.estimate),
        text: points.map((point) => signed(point.estimate)),
        hovertemplate: "%{text}",
        mode: points.length > 3 ? "lines" : "lines+markers",
        line: { color: colors.treatment, width: 2.5 },
      },
    ],
    x: dayAxis(x, ticks),
    y: { ...unitAxis(info), ...zeroLine(colors), range: settledRange(points) },
    shapes: end && end <= x.at(-1) ? [plannedEnd(end, colors)] : [],
  });
  const label = `The estimate by day, ending at ${signed(points.at(-1).estimate)} on ${date(x.at(-1))}.`;
  return card(
    head,
    legend(
      ["line treatment", `${result.arm ?? info.arms[1]} minus ${info.arms[0]}`],
      ["halo", "Anytime interval"],
      ["band", "Fixed interval"],
    ),
    chart(label, figure),
  );
}

const plannedEnd = (day, colors) => ({
  type: "line",
  x0: day,
  x1: day,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { color: colors.muted, width: 1, dash: "dash" },
  label: {
    text: "Planned end",
    textposition: "end",
    textangle: 0,
    xanchor: "right",
    yanchor: "top",
  },
});

function band(points, interval, name, fillcolor, line) {
  const known = points.filter((point) => point[interval]);
  // A band through one point has no area, so it is given a few hours' width.
  const widened = ({ day }) => [-1, 1].map((side) => Date.parse(day) + side * 4 * 3_600_000);
  const lone = known.length === 1;
  const x = lone
    ? widened(known[0]).map((time) => new Date(time).toISOString())
    : known.map((point) => point.day);
  const ends = (lone ? [known[0], known[0]] : known).map((point) => point[interval]);
  const edge = (side) => ({ x, y: ends.map((pair) => pair[side]), mode: "lines", line });
  const text = ends.map((pair) => pair.map(signed).join(" to "));
  return [
    { ...edge(0), hoverinfo: "skip" },
    { ...edge(1), name, text, hovertemplate: "%{text}", fill: "tonexty", fillcolor },
  ];
}

/** The first intervals are so wide that an axis which held them would flatten the rest. */
function settledRange(points) {
  const later = points.slice(Math.floor(points.length / 2));
  const values = [0, ...later.flatMap((point) => [point.estimate, ...(point.ci ?? [])])];
  values.push(...(points.at(-1).sequential_ci ?? []));
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = 0.35 * (high - low) || 1;
  return [low - room, high + room];
}

const elapsed = (minutes) => (minutes ? length(minutes) : "At once");

export const sinceSwitch = ({ info, result }) =>
  byTime(info, result.arm, result.since_switch, elapsed, {
    title: "Effect by time since a switch",
    about: "If it is still moving at the right, the policy may linger for longer.",
  });

export const byHour = ({ info, market, result }) =>
  byTime(info, result.arm, result.by_hour, timeOfDay(info, market), {
    title: "Effect by hour of the day",
    about: "Among many hours, a few will miss zero by chance alone.",
  });

function byTime(info, arm, effects, name, { title, about }) {
  if (effects.length < 2) return null;
  const figure = (colors) => ({
    data: [
      {
        name: "Effect",
        x: effects.map(({ minutes }) => name(minutes)),
        y: effects.map((one) => one.estimate),
        error_y: {
          array: effects.map((one) => one.ci[1] - one.estimate),
          arrayminus: effects.map((one) => one.estimate - one.ci[0]),
          color: colors.band,
          thickness: 5,
          width: 0,
        },
        text: effects.map((one) => `${signed(one.estimate)} (${one.ci.map(signed).join(" to ")})`),
        hovertemplate: "%{text}",
        mode: "markers",
        marker: { color: colors.treatment, size: 7 },
      },
    ],
    x: { type: "category", range: [-0.5, effects.length - 0.5] },
    y: { ...unitAxis(info), ...zeroLine(colors), rangemode: "tozero" },
  });
  const ends = [effects[0], effects.at(-1)].map((one) => signed(one.estimate));
  const whose = info.arms.length > 2 ? `This is ${arm} against ${info.arms[0]}. ` : "";
  return card(
    { title, about: whose + about },
    chart(`${title}, from ${ends.join(" to ")}.`, figure),
  );
}
