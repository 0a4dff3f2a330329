// Forms. A field is named as the API names it, so the server's complaint can point at it.

import { h } from "./dom.js";
import { controls, note, optionsOf } from "./widgets.js";

let fields = 0;

/** `options` makes it a choice and `rows` a text area; anything else is the input's attribute. */
export function field(name, label, help, { options, wide, ...attributes } = {}) {
  const id = `field-${++fields}`;
  const tag = options ? "select" : attributes.rows ? "textarea" : "input";
  const described = { id, name, "aria-describedby": help && `${id}-help`, autocomplete: "off" };
  const input = h(tag, { ...described, ...attributes }, options && optionsOf(options));
  return h(
    "div",
    { class: `field ${attributes.type ?? ""} ${wide ? "wide" : ""}` },
    h("label", { for: id }, label),
    input,
    help && h("p", { class: "note", id: `${id}-help` }, help),
  );
}

export const tick = (name, label, help, checked) =>
  field(name, label, help, { type: "checkbox", checked, wide: true });

export function zoneField(name, label, help, placeholder) {
  const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")];
  const element = field(name, label, help, { list: `${name}-zones`, placeholder });
  element.append(
    h(
      "datalist",
      { id: `${name}-zones` },
      zones.map((value) => h("option", { value })),
    ),
  );
  return element;
}

export const fieldsOf = (...children) => h("div", { class: "fields" }, children);
export const group = (title, about, ...children) =>
  h("fieldset", h("legend", title), about && note(about), fieldsOf(children));
export const folded = (title, ...children) => h("details", h("summary", title), fieldsOf(children));
export const primary = (label) => h("button", { class: "primary" }, label);

/** The filled-in fields by name. An empty one is left out, so the server's default applies. */
export function valuesOf(container) {
  const values = {};
  for (const input of container.querySelectorAll("[name]")) {
    if (input.type === "checkbox") values[input.name] = input.checked;
    else if (input.type === "file") values[input.name] = input.files[0];
    else if (input.type === "number" && input.value) values[input.name] = input.valueAsNumber;
    else if (input.value.trim()) values[input.name] = input.value.trim();
  }
  return values;
}

/** `submit(values, button)` runs once at a time; what it throws is shown, and what was typed stays. */
export function form(submit, children, buttons, waiting = "Working…") {
  const problem = h("p", { class: "problem", role: "alert" });
  const progress = h("span", { class: "progress note", role: "status" });
  const element = h("form", { onsubmit }, children, problem, controls(buttons, progress));
  // A browser cannot point at a bad field that is folded away.
  element.addEventListener("invalid", (event) => unfold(event.target), true);

  async function onsubmit(event) {
    event.preventDefault();
    if (progress.hasChildNodes()) return;
    problem.textContent = "";
    for (const input of element.elements) input.ariaInvalid = null;
    progress.append(h("progress", { "aria-hidden": "true" }), waiting);
    try {
      await submit(valuesOf(element), event.submitter);
    } catch (error) {
      problem.textContent = error.message;
      const input = element.elements.namedItem(error.field?.split(".")[0]);
      if (input instanceof Element) {
        input.ariaInvalid = "true";
        unfold(input);
        input.focus({ preventScroll: true });
      }
      problem.scrollIntoView({ block: "nearest" });
    }
    progress.replaceChildren();
  }

  return element;
}

const unfold = (input) => input.closest("details")?.setAttribute("open", "");

/** A form in a modal dialog, which closes once `submit` has succeeded. */
export function ask({ title, about, action, submit }, ...children) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const send = async (values) => {
    await submit(values);
    dialog.close();
  };
  dialog.append(
    h("h2", title),
    note(about),
    form(send, fieldsOf(children), [primary(action), cancel]),
  );
  document.querySelector(".page").after(dialog);
  dialog.showModal();
}
