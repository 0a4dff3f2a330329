import { call, pathOf, Problem } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bindingOf, changesOf, fieldsOf, fill, valuesOf } from "../lib/fields.js";
import { form, primary, reasonField } from "../lib/forms.js";
import { heading, linkButton, linkTo } from "../lib/widgets.js";
import { settingsFields } from "../settings/form.js";

export async function amendPage(root, params, signal) {
  const info = await call(pathOf(params.get("id")), { signal });
  const back = linkTo("experiment", { id: info.id, tab: "settings" });

  /** Only what was edited is sent, so that another's amendment in the meantime is not undone. */
  async function submit() {
    const body = changesOf(element, before);
    if (Object.keys(body).length === 1) throw new Problem("No setting has been changed.");
    await call(pathOf(info.id), { method: "PATCH", body });
    location.hash = back;
  }

  const fields = [settingsFields({ amending: true }), fieldsOf(reasonField())];
  const buttons = [primary("Amend"), linkButton(back, "Cancel")];
  const element = fill(form(submit, fields, buttons, { deliberate: true }), info);
  const before = valuesOf(element);
  bindingOf(element, "id").input.disabled = true;
  root.classList.add("medium");
  root.append(
    heading(`Amend ${info.id}`, "No draw that has been made will change."),
    h("div", { class: "card" }, element),
  );
}
