import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  field,
  fieldsOf,
  folded,
  form,
  group,
  primary,
  tick,
  valuesOf,
  zoneField,
} from "../lib/forms.js";
import { heading, linkTo } from "../lib/widgets.js";

const DIRECTIONS = [
  ["higher", "Higher"],
  ["lower", "Lower"],
];
const DESIGNS = [
  ["tmdp", "Step by step (tmdp)"],
  ["mdp", "One model for all steps (mdp)"],
  ["nmdp", "From the day's total (nmdp)"],
];
const CARRY_OVER =
  "The result assumes that a day's policy does not carry into the next. If it does, as when" +
  " drivers or stock end the day somewhere else, the estimate misses that part of the effect" +
  " and its interval does not allow for it. These settings limit the damage.";

const whole = (min, placeholder) => ({ type: "number", min, placeholder });
const decimal = (placeholder) => ({ type: "number", min: 0, step: "any", placeholder });
const split = (text, by) =>
  text
    ?.split(by)
    .map((part) => part.trim())
    .filter(Boolean);
const share = (percent) => (percent == null ? undefined : percent / 100);

export function createPage(root) {
  const metrics = h("div", { class: "wide metrics" });

  function addMetric() {
    metrics.append(metricFields(() => add.focus()));
    metrics.lastChild.querySelector("input").focus();
  }

  async function submit(values) {
    const own = Object.entries(values).filter(([name]) => !name.startsWith("metric_"));
    const body = {
      ...Object.fromEntries(own),
      state: split(values.state, ","),
      covariates: split(values.covariates, ","),
      markets: split(values.markets, "\n")?.map(marketOf),
      metrics: [...metrics.children].map(valuesOf).map(metricOf),
      min_effect: share(values.min_effect),
    };
    const { id } = await call("experiments", { body });
    location.hash = linkTo("experiment", { id });
  }

  const add = h("button", { type: "button", onclick: addMetric }, "Add a metric");
  const further = group(
    "Further metrics",
    "Reported beside the reward. One with a margin is a guardrail, and must hold for a verdict to ship.",
    metrics,
    h("div", add),
  );
  const groups = [measures(), days(), carryOver(), further, advanced()];
  const buttons = [primary("Create experiment"), h("a", { class: "button", href: "#/" }, "Cancel")];
  root.classList.add("medium");
  root.append(
    heading(
      "New experiment",
      "Only the name and the steps are required. Settings are fixed once it is created.",
    ),
    h("div", { class: "card" }, form(submit, groups, buttons)),
  );
}

/** `name`, or `name, zone`. A zone has a slash or is UTC, so a name may hold commas too. */
function marketOf(line) {
  const [, id, timezone] = line.match(/^(.+?)(?:\s*,\s*(UTC|[^\s,]+\/[^\s,]+))?$/s);
  return { id, timezone };
}

const metricOf = (values) => ({
  id: values.metric_id,
  column: values.metric_column,
  per: values.metric_per,
  direction: values.metric_direction,
  margin: share(values.metric_margin),
});

function metricFields(removed) {
  const onclick = () => {
    row.remove();
    removed();
  };
  const row = fieldsOf(
    field("metric_id", "Metric", null, { required: true }),
    field("metric_column", "Column", null, { placeholder: "Same name" }),
    field("metric_per", "Divided by"),
    field("metric_direction", "Better if", null, { options: DIRECTIONS }),
    field("metric_margin", "Margin, %", null, decimal()),
    h("button", { type: "button", onclick }, "Remove"),
  );
  return row;
}

const measures = () =>
  group(
    "What to measure",
    null,
    field("id", "Name", "Your platform gives it to /assign and /observe.", {
      required: true,
      maxlength: 100,
    }),
    field("steps", "Steps a day", "24 for hourly data, 1 for daily totals.", {
      ...whole(1),
      required: true,
    }),
    field("reward", "Reward column", "The headline metric.", { placeholder: "reward" }),
    field("direction", "The reward is better if", null, { options: DIRECTIONS }),
    field(
      "covariates",
      "Covariates",
      "Columns that the policy cannot change, such as rain. Separate them with commas.",
    ),
    field(
      "state",
      "State",
      "Columns that the policy may change, such as idle drivers. Separate them with commas.",
    ),
  );

const days = () =>
  group(
    "Where and for how long",
    null,
    zoneField("timezone", "Time zone", "Days start and end by its clock.", "UTC"),
    field(
      "markets",
      "Markets",
      "One a line, with its zone if that differs: paris, Europe/Paris. Leave empty for one market.",
      { rows: 2 },
    ),
    field(
      "planned_days",
      "Planned days",
      "The verdict is final on this day. A plan says how many you need.",
      whole(4),
    ),
    field(
      "min_effect",
      "Smallest effect of interest, %",
      "Lets the verdict say that there is no effect of that size.",
      decimal(),
    ),
  );

const carryOver = () =>
  group(
    "Carry-over",
    CARRY_OVER,
    field(
      "day_starts_at",
      "The day turns at",
      "Choose the quietest hour, when the least is carried over.",
      { type: "time", value: "00:00" },
    ),
    field(
      "washout",
      "Washout steps",
      "Left out at the start of every day, while yesterday's policy wears off.",
      whole(0, "0"),
    ),
    tick(
      "paired",
      "Draw days in pairs",
      "Pairs cancel drift, but switch more often. If a policy adds 10 today and 2 tomorrow, the" +
        " truth is 12: single days estimate 10, and pairs 9.",
      true,
    ),
  );

const advanced = () =>
  folded(
    "Allocation and other settings",
    field("design", "Design", "How each arm's spread is modelled.", { options: DESIGNS }),
    field(
      "min_probability",
      "Least probability of an arm",
      "0.5 turns adaptation off.",
      decimal("0.1"),
    ),
    field("burn_in", "Burn-in", "Twice this many days have probability 1/2.", whole(0, "4")),
    field(
      "step_minutes",
      "Minutes a step",
      "For a market that is open only part of the day.",
      decimal(),
    ),
    field(
      "deadline_days",
      "Days to report",
      "After these, an unreported day counts as missing.",
      whole(1, "7"),
    ),
    tick("aa", "A/A test", "Every day runs control. It checks the pipeline before a real test."),
  );
