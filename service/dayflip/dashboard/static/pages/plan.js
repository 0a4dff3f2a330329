import { call } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { fileField, layoutFields, outcomeBox, present, readingCard } from "../lib/files.js";
import { count, number, percent, tenths, wholePercent } from "../lib/format.js";
import { field, fieldsOf, form, primary, zoneField } from "../lib/forms.js";
import { card, heading, legend, note, table } from "../lib/widgets.js";

export async function planPage(root, params, signal) {
  // Ask for the key now, and not after the form has been filled in.
  await call("experiments", { query: { limit: 1 }, signal });
  const outcome = outcomeBox();

  async function submit({ file, lift, power, ...options }) {
    outcome.replaceChildren();
    const query = { ...options, lift: `${lift}%`, power: `${power}%` };
    const plan = await call("plan", { query, body: file, signal });
    present(outcome, ...answer(plan), readingCard(plan.reading));
  }

  const share = (value) => ({ type: "number", step: "any", value, required: true });
  const fields = fieldsOf(
    fileField("History file"),
    field("lift", "Lift to find, %", "The smallest change that would matter.", share(5)),
    field("power", "Power, %", "The chance of finding it.", { ...share(80), min: 50, max: 95 }),
    field("reward", "Reward column", "By default, the one after the timestamp."),
    field(
      "covariates",
      "Covariates",
      "Columns that the policy cannot change, separated by commas, or none.",
    ),
  );
  const layout = layoutFields(
    zoneField("timezone", "Time zone", "Days start and end by its clock.", "UTC"),
    field("day_starts_at", "The day turns at", null, { type: "time" }),
    field("steps", "Steps a day", "If not one for each row.", { type: "number", min: 1 }),
    field("history_days", "Days of history", "That the experiment will start with.", {
      type: "number",
      min: 0,
      placeholder: 56,
    }),
    field("runs", "Runs", "More replays give steadier figures.", { type: "number", min: 10 }),
  );
  const waiting = "Replaying your history. A year of hourly data takes about ten seconds.";
  root.append(
    heading(
      "Plan a test",
      "Replays your own history with a known lift, to say how many days you need. Nothing is stored.",
    ),
    h("div", { class: "card" }, form(submit, [fields, layout], primary("Make the plan"), waiting)),
    outcome,
  );
}

function answer(plan) {
  const power = `Power at ${percent(plan.lift)}`;
  const columns = [
    ["Days", (row) => number(row.days)],
    ["Smallest lift", (row) => tenths(row.detectable), "figure"],
    [power, (row) => wholePercent(row.power), "figure"],
    ["Plain: smallest lift", (row) => tenths(row.plain_detectable), "figure"],
    ["Plain: power", (row) => wholePercent(row.plain_power), "figure"],
  ];
  const title = `Smallest lift found with ${percent(plan.power)} power`;
  const basis = `From ${count(plan.runs, "replay")}, each after ${count(plan.history_days, "day")} of history.`;
  return [
    h("div", { class: "card" }, h("p", { class: "sentence" }, plan.sentence), note(basis)),
    card(
      {
        title,
        about:
          "A plain test alternates arms by day and compares neighbouring days by a paired t test. Dotted lines are extrapolated.",
      },
      legend(
        ["line treatment", "dayflip"],
        ["line control", "Plain test"],
        ["line goal", "The lift to find"],
      ),
      chart(`${title}, by duration. The table below has the figures.`, figure(plan)),
      table("Durations", columns, plan.durations),
    ),
  ];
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
        colors.control,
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
