import { call } from "../lib/api.js";
import { field, folded, group, percentage, whole, zoneField } from "../lib/fields.js";
import { fileField, fileForm, layoutFields, readingCard, requestOf } from "../lib/files.js";
import { primary } from "../lib/forms.js";
import { heading, linkTo } from "../lib/widgets.js";
import { planSections } from "../plan/answer.js";
import { carryoverField } from "../settings/carryover.js";
import { eventsFields } from "../settings/events.js";
import { countryField, covariatesField, rewardFields } from "../settings/form.js";
import { plannedFiles } from "./create.js";

/** The fields that an import of the same file needs too. */
const READING = [
  ...["file", "covariate_table"],
  ...["time", "hour", "market_column", "market", "arm_column", "file_timezone"],
  ...["rows", "whole_days", "covariate_time", "covariate_timezone"],
  ...["combine", "date_order", "decimal", "encoding", "sheet"],
];

export function planPage(root) {
  async function work(values) {
    const plan = await call("plan", requestOf(values));
    // Settings at their default are left out, and the form would then offer the browser's zone.
    const settings = { timezone: "UTC", ...plan.settings };
    const found = JSON.stringify({ settings, costs: plan.carryovers });
    const reading = Object.fromEntries(READING.map((name) => [name, values[name]]));
    plannedFiles.set(found, { ...reading, kind: "history" });
    return [...planSections(plan, linkTo("new", { plan: found })), readingCard(plan.reading)];
  }

  const share = (value, min, max) => ({ ...percentage(min, max), value, required: true });
  const fields = [
    group(
      "Your history",
      null,
      fileField(
        "History file",
        "with a time and your columns, and the market if there are several.",
      ),
      rewardFields("By default, the one after the timestamp."),
      covariatesField(
        "Left empty, they are the numbers after the reward. Write none to use no covariates.",
        {},
      ),
      zoneField("timezone", "Time zone", "Days start and end by its clock.", {
        placeholder: "UTC",
      }),
    ),
    group(
      "The test",
      null,
      field("lift", "Lift to find, %", "The smallest change that would matter.", share(5, -99, 99)),
      field("power", "Power, %", "The chance of finding it.", share(80, 50, 95)),
      field("arms", "Number of arms", "The baseline is one.", { ...whole(2, "2"), max: 6 }),
      field("period", "Switch every", "Such as 2h or 1d.", { placeholder: "Find the best" }),
      carryoverField(),
    ),
    eventsFields(),
    layoutFields(field("steps", "Values a day", "If not one for each row.", whole(1))),
    folded(
      "Other settings",
      field("day_starts_at", "The day turns at", null, { type: "time" }),
      countryField(),
      field(
        "safe_covariates",
        "Trusted covariates",
        "A column that predicts the reward almost exactly is dropped unless it is named here.",
      ),
      field(
        "history_days",
        "Days of history",
        "That the experiment will start with.",
        whole(0, "56"),
      ),
      field("runs", "Runs", "More replays give steadier figures.", whole(10)),
    ),
  ];
  const waiting = "Replaying your history. A year of hourly data takes about fifteen seconds.";
  root.append(
    heading(
      "Plan a test",
      "Replays your own history with a known lift, to say how often to switch and how many days you need. Nothing is stored.",
    ),
    ...fileForm(work, fields, primary("Make the plan"), waiting),
  );
}
