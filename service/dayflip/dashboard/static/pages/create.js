import { call, pathOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { changesOf, fieldsOf, fill, tick, valuesOf } from "../lib/fields.js";
import { requestOf } from "../lib/files.js";
import { form, primary } from "../lib/forms.js";
import { heading, linkButton, linkTo } from "../lib/widgets.js";
import { settingsFields } from "../settings/form.js";
import { refusedFiles } from "./upload.js";

/** For each plan made in this tab, by its JSON: the values of the form that imports its file. */
export const plannedFiles = new Map();

function show(root, about, submit, fields, values) {
  const buttons = [primary("Create experiment"), linkButton("#/", "Cancel")];
  const element = fill(form(submit, fields, buttons, { deliberate: true }), values);
  root.classList.add("medium");
  root.append(
    heading("New experiment", [about, "Any setting can be amended until the first draw."]),
    h("div", { class: "card" }, element),
  );
  return element;
}

const historyTick = (label) =>
  fieldsOf(tick("history", label, "Days from before the test make its answer come sooner.", true));

/** `plan` in the address holds the settings and the costs that a plan found. */
export function createPage(root, params) {
  const { settings, costs } = JSON.parse(params.get("plan")) ?? {};
  const planned = plannedFiles.get(params.get("plan"));

  async function submit({ history, ...body }) {
    const { id } = await call("experiments", { body });
    try {
      if (history) await call(`${pathOf(id)}/import`, requestOf(planned));
      location.hash = linkTo("experiment", { id });
    } catch {
      // The experiment exists by now, and that page can say what the file needs.
      refusedFiles.set(id, planned);
      location.hash = linkTo("upload", { id });
    }
  }

  const fields = [
    settingsFields({ costs }),
    planned && historyTick(`Store ${planned.file.name} as history`),
  ];
  show(root, settings && "Filled in from your plan. ", submit, fields, settings ?? {});
}

export async function copyPage(root, params, signal) {
  const source = await call(pathOf(params.get("id")), { signal });

  async function submit() {
    const { id } = await call(`${pathOf(source.id)}/copy`, { body: changesOf(element, before) });
    location.hash = linkTo("experiment", { id });
  }

  const fields = [settingsFields({}), historyTick("Copy its history too")];
  const element = show(root, `A copy of ${source.id}. `, submit, fields, { ...source, id: null });
  const before = valuesOf(element);
}
