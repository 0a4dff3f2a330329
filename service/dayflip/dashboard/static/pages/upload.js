import { call, pathOf, Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field, fieldsOf, fill, tick } from "../lib/fields.js";
import { fileField, fileForm, layoutFields, readingCard, requestOf } from "../lib/files.js";
import { count, number } from "../lib/format.js";
import { primary } from "../lib/forms.js";
import { callout, heading, linkButton, linkTo } from "../lib/widgets.js";
import { eventsFields } from "../settings/events.js";

const KINDS = [
  ["", "History, observed days or both"],
  ["history", "History only"],
  ["observed", "Observed days only"],
];

/** The form's values for a plan's file that a new experiment refused, by the experiment's name. */
export const refusedFiles = new Map();

export async function uploadPage(root, params, signal) {
  const info = await call(pathOf(params.get("id")), { signal });
  const check = h("button", "Check without storing");

  async function work(values, button) {
    const odd = values.column?.find((line) => !/.=/.test(line));
    if (odd)
      throw new Problem(`Write each line as NAME=COLUMN, such as ${odd}=its name.`, "column");
    const sent = requestOf({ ...values, dry_run: button === check });
    const receipt = await call(`${pathOf(info.id)}/import`, sent);
    return [summary(receipt), readingCard(receipt.reading)];
  }

  const example = `${[...info.covariates, ...info.state, info.reward][0]}=its name in the file`;
  const fields = fieldsOf(
    fileField("File", "with a time, your columns, and the market if there are several."),
    field(
      "kind",
      "The file holds",
      "Days before the first assigned one are history, and must all have run the baseline.",
      { options: KINDS },
    ),
    field("reward", "Reward column", "If the file gives it another name.", {
      placeholder: info.reward,
    }),
    tick("revise", "Replace stored days whose values differ", "The old values stay on record."),
  );
  const renamed = field(
    "column",
    "Other columns",
    "One a line, as NAME=COLUMN. NAME= leaves it missing.",
    {
      rows: 2,
      unit: "lines",
      placeholder: example,
      wide: true,
    },
  );
  root.append(
    heading(
      `Upload days to ${info.id}`,
      "All of the file is stored, or none of it. Sending it again changes nothing.",
      linkButton(linkTo("experiment", { id: info.id }), "Back to the experiment"),
    ),
    // The check comes first, so that Enter stores nothing.
    ...fileForm(
      work,
      [fields, !info.events && eventsFields(), layoutFields(renamed)],
      [check, primary("Import")],
      "Reading…",
    ),
  );
  if (refusedFiles.has(info.id)) {
    const text = "The experiment was created, but its history could not be stored as it is.";
    check.form.prepend(callout("warn", text));
    fill(check.form, refusedFiles.get(info.id)).requestSubmit(check);
    refusedFiles.delete(info.id);
  }
}

function summary({ dry_run, stored, revised, unchanged, history }) {
  const done = dry_run
    ? `Nothing was stored. An import would add ${count(stored, "day")} and revise ${number(revised)}.`
    : `Added ${count(stored, "day")} and revised ${number(revised)}.`;
  const rest = `Already stored as they are: ${number(unchanged)}. History among the file's days: ${number(history)}.`;
  return h(
    "div",
    { class: "card" },
    h("p", { class: "sentence" }, done),
    h("p", { class: "note" }, rest),
  );
}
