// The smallest lift that each length of test would find.

import { chart } from "../lib/chart.js";
import { count, number, percent, tenths, wholePercent } from "../lib/format.js";
import { card, legend, table } from "../lib/widgets.js";

export function durations(plan) {
  const power = `Power at ${percent(plan.lift)}`;
  const columns = [
    ["Days", (row) => number(row.days)],
    ["Smallest lift", (row) => tenths(row.detectable), "figure"],
    [power, (row) => wholePercent(row.power), "figure"],
    ["Plain: smallest lift", (row) => tenths(row.plain_detectable), "figure"],
    ["Plain: power", (row) => wholePercent(row.plain_power), "figure"],
  ];
  const title = `Smallest lift found with ${percent(plan.power)} power`;
  const about =
    "A plain test alternates arms by day and compares neighbouring days by a paired t test. Dotted lines are extrapolated.";
  return card(
    { title, about },
    legend(
      ["line treatment", "dayflip"],
      ["line arm-0", "Plain test"],
      ["line goal", "The lift to find"],
    ),
    chart(`${title}, by duration. The table below has the figures.`, figure(plan)),
    table("Durations", columns, plan.durations),
  );
}

const figure = (plan) => (colors) => {
  const days = plan.durations.map((row) => row.days);
  const goal = Math.abs(plan.lift);
  const curve = (name, column, needed, color, dash, symbol) => {
    const y = plan.durations.map((row) => row[column] || null);
    const beyond = {
      x: [days.at(-1), needed],
      y: [y.at(-1), goal],
      mode: "lines",
      hoverinfo: "skip",
    };
    return [
      {
        name,
        x: days,
        y,
        mode: "lines+markers",
        line: { color, dash },
        marker: { symbol, size: 7 },
      },
      {
        x: [needed],
        y: [goal],
        text: [count(needed, "day")],
        textposition: column === "detectable" ? "bottom left" : "top center",
        mode: "markers+text",
        marker: { color, symbol: "line-ns-open", size: 14 },
        cliponaxis: false,
        hoverinfo: "skip",
      },
      ...(needed > days.at(-1) ? [{ ...beyond, line: { color, dash: "dot" } }] : []),
    ];
  };
  const ends = [days[0], Math.max(days.at(-1), plan.days_needed, plan.plain_days_needed)];
  const ticks = [...days];
  while (2 * ticks.at(-1) <= ends[1]) ticks.push(2 * ticks.at(-1));
  return {
    data: [
      {
        x: ends,
        y: [goal, goal],
        mode: "lines",
        hoverinfo: "skip",
        line: { color: colors.muted, width: 1 },
      },
      ...curve(
        "Plain test",
        "plain_detectable",
        plan.plain_days_needed,
        colors["arm-0"],
        "dash",
        "square",
      ),
      ...curve("dayflip", "detectable", plan.days_needed, colors.treatment, "solid", "circle"),
    ],
    x: { type: "log", tickvals: ticks, title: { text: "Days" } },
    y: {
      type: "log",
      dtick: "D2",
      minorloglabels: "complete",
      tickformat: ".2~p",
      hoverformat: ".1%",
    },
  };
};
