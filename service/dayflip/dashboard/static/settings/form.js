// An experiment's settings as a form, for creating one and for amending one.

import { h } from "../lib/dom.js";
import {
  decimal,
  DIRECTIONS,
  field,
  fill,
  folded,
  group,
  percentage,
  tick,
  whole,
  zoneField,
} from "../lib/fields.js";
import { caller } from "../lib/session.js";
import { linkTo } from "../lib/widgets.js";
import { carryoverField } from "./carryover.js";
import { eventsFields } from "./events.js";
import { marketsField } from "./markets.js";
import { metricsGroup } from "./metrics.js";

export const DESIGNS = [
  ["tmdp", "Each time of day on its own"],
  ["mdp", "One model for all times of day"],
  ["nmdp", "From the day's total"],
];
const names = { unit: "commas" };

/** `costs` are those of the plan that led here, if one did. */
export const settingsFields = ({ costs, amending }) => [
  about(),
  measures(),
  switching(costs, amending),
  places(),
  metricsGroup(
    tick("stop_on_harm", "Stop by itself when a guardrail fails", "It needs a guardrail."),
  ),
  eventsFields(),
  advanced(),
];

export const rewardFields = (help, attributes) => [
  field("reward", "Reward column", help, attributes),
  field("per", "Divide the reward by", "For a rate, such as trips divided by requests."),
];
export const directionField = () =>
  field("direction", "The reward is better if", null, { options: DIRECTIONS });
export const covariatesField = (more = "", attributes = names) =>
  field(
    "covariates",
    "Covariates",
    `Columns that the policy cannot change, such as rain, separated by commas. ${more}`,
    attributes,
  );
export const smallestEffectField = () =>
  field(
    "min_effect",
    "Smallest effect of interest, %",
    "Lets the verdict say that there is no effect of that size.",
    percentage(0, 1000),
  );
export const countryField = () =>
  field("country", "Country", "A code such as US. Its public holidays are allowed for.");

const about = () =>
  group(
    "What is tested",
    null,
    field("id", "Name", "Your platform gives it to /assign and /observe.", {
      required: true,
      maxlength: 100,
      options: caller.experiments?.map((id) => [id, id]),
    }),
    field("arms", "Arms", "Two to six policies, separated by commas. The first is the baseline.", {
      ...names,
      value: "control, treatment",
      required: true,
    }),
    field("description", "Description"),
    field("owner", "Owner"),
  );

const measures = () =>
  group(
    "What to measure",
    null,
    rewardFields("The headline metric.", { placeholder: "reward" }),
    directionField(),
    field("steps", "Values a day", "24 for hourly data, 1 for daily totals.", {
      ...whole(1),
      required: true,
    }),
    covariatesField(),
    field(
      "state",
      "State",
      "Columns that the policy may change, such as idle drivers, separated by commas.",
      names,
    ),
  );

function switching(costs, amending) {
  let unanswered;
  function picked({ carryover, period, days_needed }) {
    if (costs) fill(element, { period: period ?? "auto", planned_days: days_needed });
    // Only whole days can do without an answer.
    if (carryover === null) fill(element, { period: "1d" });
    else if (unanswered && !costs) fill(element, { period: "auto" });
    unanswered = carryover === null;
  }

  const plan = h("a", { href: linkTo("plan") }, "Plan from a history file");
  const element = group(
    "Switching",
    [
      "The result allows for the carry-over that you state. Too short an answer can make a policy look better than it is, and a longer one takes more days. ",
      costs ? "The days shown are those that your plan found." : [plan, " to see how many."],
    ],
    carryoverField({ costs, picked: amending ? undefined : picked }),
    field(
      "period",
      "Switch every",
      "Such as 1h, 2h or 1d. With auto, it is chosen from the history at the first draw.",
      { value: "auto", required: true },
    ),
    field("planned_days", "Planned days", "The verdict is final after this many.", whole(4)),
    smallestEffectField(),
  );
  return element;
}

const places = () =>
  group(
    "Where",
    'Add no markets if there is only one. You can paste a list into a name; write a name that holds a comma in "quotes".',
    zoneField("timezone", "Time zone", "Days start and end by its clock.", {
      value: Intl.DateTimeFormat().resolvedOptions().timeZone,
      required: true,
    }),
    field("day_starts_at", "The day turns at", "Choose the quietest hour.", {
      type: "time",
      value: "00:00",
    }),
    countryField(),
    marketsField(),
  );

const advanced = () =>
  folded(
    "Other settings",
    field(
      "step_minutes",
      "Minutes between values",
      "For a market that is open only part of the day.",
      decimal(1),
    ),
    field(
      "washout",
      "Values to leave out",
      "At the start of every day, while yesterday's policy wears off.",
      whole(0, "0"),
    ),
    field(
      "deadline_days",
      "Days to report",
      "After these, an unreported day counts as missing.",
      whole(1, "7"),
    ),
    field("design", "Model of each arm's spread", "With whole days, the noisier arm gets more.", {
      options: DESIGNS,
    }),
    field("min_probability", "Least share of an arm, %", "50 gives two arms equal shares.", {
      ...percentage(1, 50),
      placeholder: "10",
    }),
    field("burn_in", "Burn-in", "Twice this many days get equal shares first.", whole(0, "4")),
    tick("paired", "Draw whole days in balanced blocks", "It cancels drift.", true),
    field("excludes", "Never overlap with", "Experiments' names, separated by commas.", names),
    tick("exclusive", "Never overlap with any experiment", "In the same market at the same time."),
    tick("aa", "A/A test", "Only the baseline runs. It checks the pipeline before a real test."),
  );
