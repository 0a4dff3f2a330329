import { answer, warnings } from "../experiment/answer.js";
import { estimate } from "../experiment/effects.js";
import { forest } from "../experiment/forest.js";
import { schedule } from "../experiment/schedule.js";
import { timeCharts } from "../experiment/sections.js";
import { call, save } from "../lib/api.js";
import { field, fieldsOf, group, zoneField } from "../lib/fields.js";
import { fileField, fileForm, readingCard, readingFields, requestOf } from "../lib/files.js";
import { primary } from "../lib/forms.js";
import { controls, heading, taskButton } from "../lib/widgets.js";
import { carryoverField } from "../settings/carryover.js";
import { eventsFields } from "../settings/events.js";
import {
  countryField,
  covariatesField,
  directionField,
  rewardFields,
  smallestEffectField,
} from "../settings/form.js";
import { metricsGroup } from "../settings/metrics.js";

const DESIGNS = [
  ["", "Choose…"],
  ["independent", "Independent: a coin flip for each period"],
  ["balanced", "Balanced: equal numbers of each arm, shuffled"],
  ["stratified", "Stratified: shuffled within groups, such as weekdays"],
  ["alternating", "Alternating: in strict turns"],
];

export function analyzePage(root) {
  async function work(values) {
    const name =
      values.file.name
        .replace(/\.[^.]*$/, "")
        .slice(0, 100)
        .trim() || undefined;
    const sent = requestOf({ ...values, name });
    const report = { ...sent, query: { ...sent.query, format: "html" } };
    const result = await call("analyze", sent);
    const download = () => save(`${result.experiment}-report.html`, "analyze", report);
    return [controls(taskButton("Download report", download)), ...sections(result)];
  }

  const fields = [
    fieldsOf(
      fileField(
        "File",
        "with a time, an arm and your columns. Rows from before the test, with no arm, are history.",
      ),
    ),
    group(
      "How the test was run",
      null,
      field("arm", "Arm column", "It holds true and false, 0 and 1, or names.", {
        placeholder: "arm",
      }),
      field("design", "How were the arms assigned?", "It is checked against the data.", {
        options: DESIGNS,
        required: true,
      }),
      field("period", "It switched every", "Such as 2h or 160m.", { placeholder: "Work it out" }),
      field("market", "Market column", "If there are several markets."),
      field("baseline", "Baseline arm", "Needed unless it has a name such as control."),
      field("start", "The test began", "Needed if earlier rows name an arm too.", { type: "date" }),
      field("end", "It was over by", "Rows from this date on are left out.", { type: "date" }),
      carryoverField(),
    ),
    group(
      "What to measure",
      null,
      rewardFields("The headline metric.", { placeholder: "reward" }),
      directionField(),
      smallestEffectField(),
      covariatesField(),
      zoneField("timezone", "Time zone", "That of the markets.", { placeholder: "As in the file" }),
      countryField(),
    ),
    metricsGroup(),
    eventsFields(),
    readingFields(
      field("time", "Time column"),
      field("hour", "Hour column", "Beside a column of dates."),
      field("timezone_column", "Time zone column", "If the markets' zones differ."),
      zoneField("file_timezone", "File timezone", "The zone of its times, if not the markets'."),
    ),
  ];
  root.append(
    heading(
      "Analyse a past test",
      "For a switchback that was assigned elsewhere. Nothing is stored.",
    ),
    ...fileForm(work, fields, primary("Analyse"), "Analysing…"),
  );
}

function sections(result) {
  const info = { ...result.setup, period: result.period, row_minutes: result.row_minutes };
  const data = { info, result, points: result.timeline, pooled: info.markets.length > 1 };
  const [{ id: first }] = info.markets;
  const days = result.schedule.filter(({ market }) => market === first);
  return [
    answer(data),
    warnings(result),
    estimate(data),
    timeCharts(data),
    forest(data),
    schedule(info, first, days),
    readingCard(result.reading),
  ];
}
