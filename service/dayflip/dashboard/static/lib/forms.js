// Sending a form, and showing what was wrong with it.

import { SignedOut } from "./api.js";
import { h } from "./dom.js";
import { explain } from "./faults.js";
import { field, fieldsOf, newId, valuesOf } from "./fields.js";
import { controls, note } from "./widgets.js";

export const primary = (label) => h("button", { class: "primary" }, label);

// Required for a stop too, where it keeps a stray Enter from ending the experiment.
export const reasonField = () =>
  field("reason", "Reason", "It goes on record with the name of your key.", {
    required: true,
    maxlength: 500,
    wide: true,
  });

/**
 * `submit(values, button)` runs once at a time; what it throws is shown, and what was typed stays.
 * Only a button sends a `deliberate` form, and Enter in a field does not.
 */
export function form(submit, children, buttons, { waiting = "Working…", deliberate } = {}) {
  const problem = h("p", { class: "problem", role: "alert", id: newId() });
  const progress = h("span", { class: "progress note", role: "status" });
  const foot = controls(buttons, progress);
  const element = h("form", { onsubmit, onkeydown }, children, foot);
  // A browser cannot point at a bad field that is folded away.
  element.addEventListener("invalid", (event) => unfold(event.target), true);

  function onkeydown(event) {
    const typing = event.target.matches("input:not([type=file]), select");
    if (deliberate && typing && event.key === "Enter") event.preventDefault();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (progress.hasChildNodes()) return;
    problem.remove();
    for (const input of element.elements) input.ariaInvalid = null;
    progress.append(h("progress", { "aria-hidden": "true" }), waiting);
    try {
      await submit(valuesOf(element), event.submitter);
    } catch (error) {
      if (!(error instanceof SignedOut)) complain(explain(element, error));
    }
    progress.replaceChildren();
  }

  /** The message goes under the field, so that both are in view however long the form is. */
  function complain({ message, binding }) {
    problem.textContent = message;
    if (binding) {
      (binding.element.closest(".row") ?? binding.element).append(problem);
      binding.input.ariaInvalid = "true";
      binding.input.setAttribute("aria-errormessage", problem.id);
      unfold(binding.input);
      binding.input.focus({ preventScroll: true });
    } else foot.before(problem);
    problem.scrollIntoView({ block: "center" });
  }

  return element;
}

const unfold = (input) => input.closest("details")?.setAttribute("open", "");

/** `content(close)` fills it. */
function openDialog(title, about, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  dialog.append(h("h2", title), note(about), ...content(() => dialog.close()));
  document.querySelector(".page").after(dialog);
  dialog.showModal();
}

/** A form in a dialog, which closes once `submit` has succeeded. */
export const ask = ({ title, about, action, submit }, ...children) =>
  openDialog(title, about, (close) => {
    const cancel = h("button", { type: "button", onclick: close }, "Cancel");
    const send = (values) => submit(values).then(close);
    return [form(send, fieldsOf(children), [primary(action), cancel])];
  });

export const tell = (title, about, ...children) =>
  openDialog(title, about, (onclick) => [...children, controls(h("button", { onclick }, "Close"))]);
