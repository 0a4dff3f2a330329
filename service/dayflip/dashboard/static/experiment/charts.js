// The estimate and the allocation over time, and the arms through the day.

import { chart, dayAxis, literal } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { date, number, percent, signed } from "../lib/format.js";
import { card, empty, legend, picker } from "../lib/widgets.js";

const ARM_LEGEND = [
  ["line treatment", "Treatment"],
  ["line control", "Control"],
];

const perStep = (info) => ({ title: { text: `${literal(info.reward)} a step`, standoff: 10 } });

/** Control is dashed as well as amber, so that colour is never the only difference. */
const armLines = (colors, x, values, more) =>
  [
    ["Treatment", "treatment", "solid", "circle"],
    ["Control", "control", "dash", "square"],
  ].map(([name, arm, dash, symbol]) => ({
    name,
    x,
    y: values(arm),
    text: values(arm).map(number),
    hovertemplate: "%{text}",
    mode: values(arm).filter((value) => value != null).length > 3 ? "lines" : "lines+markers",
    marker: { symbol },
    line: { color: colors[arm], dash, width: 2, ...more },
  }));

export function estimate({ info, points, result }) {
  const head = {
    title: "Estimate over time",
    about:
      "Decide by the anytime interval while the test runs: it holds however often you look." +
      " The fixed interval is narrower, but holds for only one reading, on a day chosen in advance.",
  };
  if (!points.length) return card(head, empty(result.reason));
  const x = points.map((point) => point.day);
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
    y: {
      ...perStep(info),
      range: settledRange(points),
      zeroline: true,
      zerolinecolor: colors.muted,
      zerolinelayer: "above traces",
    },
  });
  const label = `The estimate by day, ending at ${signed(points.at(-1).estimate)} on ${date(x.at(-1))}.`;
  return card(
    head,
    legend(
      ["line treatment", "Treatment minus control"],
      ["halo", "Anytime interval"],
      ["band", "Fixed interval"],
    ),
    chart(label, figure),
  );
}

function band(points, interval, name, fillcolor, line) {
  const known = points.filter((point) => point[interval]);
  const x = known.map((point) => point.day);
  const edge = (end) => ({ x, y: known.map((point) => point[interval][end]), mode: "lines", line });
  const text = known.map((point) => point[interval].map(signed).join(" to "));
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

export function allocation({ info, pooled, charted, draws }, actions) {
  const markets = info.markets.map(({ id }) => [id, id]);
  const head = {
    title: "Allocation",
    about: `The arm with the larger spread, σ̂, gets more days. The two are taken as equal until the data tell them apart.${pooled ? ` Each market has its own; this is ${charted}.` : ""}`,
    tools:
      pooled && picker("Market to chart", markets, charted, (id) => actions.fetch({ charted: id })),
  };
  if (!draws.length) return card(head, empty("This market has no assigned days yet."));
  const x = draws.map((row) => row.day);
  const probability = (colors, ticks) => ({
    data: [
      {
        name: "Probability",
        x,
        y: draws.map((row) => row.probability),
        mode: draws.length > 3 ? "lines" : "lines+markers",
        line: { color: colors.ink, width: 2, shape: "hv" },
      },
    ],
    x: dayAxis(x, ticks),
    y: { range: [-0.02, 1.02], dtick: 0.25, tickformat: ".0%" },
  });
  const spreads = (colors, ticks) => ({
    data: armLines(colors, x, (arm) => draws.map((row) => row.sigma?.[arm] ?? null), {
      shape: "hv",
    }),
    x: dayAxis(x, ticks),
    y: {
      range: [0, 1.15 * Math.max(...draws.flatMap((row) => Object.values(row.sigma ?? {}))) || 1],
    },
  });
  const last = draws.at(-1);
  const sigma = draws.findLast((row) => row.sigma)?.sigma;
  return card(
    head,
    h(
      "div",
      { class: "halves" },
      h(
        "div",
        legend(["line ink", "Probability of treatment"]),
        chart(
          `The probability of treatment by day, lately ${percent(last.probability)}.`,
          probability,
          "half",
        ),
      ),
      h(
        "div",
        legend(...ARM_LEGEND.map(([look, arm]) => [look, `${arm} σ̂`])),
        sigma
          ? chart(
              `Each arm's spread by day, lately ${number(sigma.treatment)} for treatment and ${number(sigma.control)} for control.`,
              spreads,
              "half",
            )
          : empty("The spreads appear after the burn-in."),
      ),
    ),
  );
}

export function profile({ info, market, profiles }) {
  if (info.steps === 1) return null;
  const washout = info.washout ? " The shaded washout is left out of the result." : "";
  const head = {
    title: "Through the day",
    about: `Each arm's plain mean, with no adjustment for weekday or covariates.${washout}`,
  };
  if (![...profiles.treatment, ...profiles.control].some((value) => value != null)) {
    return card(head, empty("No day has been observed yet."));
  }
  const x = stepNames(info, market);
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
    data: armLines(colors, x, (arm) => profiles[arm]),
    x: { type: "category" },
    y: perStep(info),
    shapes: info.washout ? [{ ...shade, fillcolor: colors.line }] : [],
  });
  return card(
    head,
    legend(...ARM_LEGEND),
    chart("Each arm's mean reward at each step of the day.", figure),
  );
}

/** Local clock times, unless the markets on show turn their days at different hours. */
function stepNames(info, market) {
  const shown = info.markets.filter(({ id }) => !market || id === market);
  const starts = [...new Set(shown.map((one) => one.day_starts_at ?? info.day_starts_at))];
  const length = 60_000 * (info.step_minutes ?? 1440 / info.steps);
  const opening = Date.parse(`1970-01-01T${starts[0]}Z`);
  return Array.from({ length: info.steps }, (_, step) =>
    starts.length > 1
      ? `Step ${step + 1}`
      : new Date(opening + step * length).toISOString().slice(11, 16),
  );
}
