import { call, pathOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fileField, layoutFields, outcomeBox, present, readingCard } from "../lib/files.js";
import { count, number } from "../lib/format.js";
import { field, fieldsOf, form, primary, tick } from "../lib/forms.js";
import { heading, linkTo } from "../lib/widgets.js";

const KINDS = [
  ["", "History, observed days or both"],
  ["history", "History only"],
  ["observed", "Observed days only"],
];

export async function uploadPage(root, params, signal) {
  const info = await call(pathOf(params.get("id")), { signal });
  const outcome = outcomeBox();
  const check = h("button", "Check without storing");

  async function submit({ file, column, ...options }, button) {
    outcome.replaceChildren();
    const pairs = column
      ?.split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    const query = { ...options, column: pairs, dry_run: button === check };
    const receipt = await call(`${pathOf(info.id)}/import`, { query, body: file });
    present(outcome, summary(receipt), readingCard(receipt.reading));
  }

  const example = `${[...info.covariates, ...info.state, info.reward][0]}=its name in the file`;
  const fields = fieldsOf(
    fileField("File"),
    field(
      "kind",
      "The file holds",
      "Days before the first assigned one are history, and must all be control.",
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
      placeholder: example,
      wide: true,
    },
  );
  root.append(
    heading(
      `Upload days to ${info.id}`,
      "All of the file is stored, or none of it. Sending it again changes nothing.",
      h(
        "a",
        { class: "button", href: linkTo("experiment", { id: info.id }) },
        "Back to the experiment",
      ),
    ),
    // The check comes first, so that Enter stores nothing.
    h(
      "div",
      { class: "card" },
      form(
        submit,
        [fields, layoutFields(renamed)],
        [check, primary("Import")],
        "Reading the file…",
      ),
    ),
    outcome,
  );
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
