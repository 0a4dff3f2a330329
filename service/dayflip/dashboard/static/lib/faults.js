// The server words an error for a program. This finds the field at fault and rewords it for a form.

import { bindingOf, bindingsOf } from "./fields.js";

/** A setting's name in a message: in backticks, after "option", or with an underscore in it. */
const SETTING =
  /(?:\b([Ss]end|[Ss]et) )?(?:`([\w-]+)`|(?:the )?option `?([\w-]+)`?|(?<!['\w])([a-z]+_[a-z_]+)(?!['\w]))/g;
const BOUND = /^Input should be ((?:greater|less) than(?: or equal to)?) (-?\d+(?:\.\d+)?)/;
const BOUNDS = {
  "greater than": "more than",
  "greater than or equal to": "at least",
  "less than": "less than",
  "less than or equal to": "at most",
};

/** The field at a path such as `markets.1.timezone`, or the nearest one above it. */
function locate(container, [name, item, ...rest]) {
  const binding = bindingOf(container, name);
  const rows = binding?.rows?.() ?? [];
  const row = rows[item] ?? rows.find((one) => bindingsOf(one)[0].read() === item);
  return row ? (locate(row, rest) ?? bindingsOf(row)[0]) : binding;
}

/** `{ message, binding }`, where the binding is that of the field to correct, if one is known. */
export function explain(form, { message, field }) {
  let binding = field && locate(form, field.split("."));
  // Failed checks come as "field: Cause. field: Cause.", and the first is the one shown.
  const prefix = `${field ?? "The input"}: `;
  if (message.startsWith(prefix) && (binding || !field)) {
    message = message
      .slice(prefix.length)
      .split(/(?<=\.) [a-z_]+(?:\.\S+)?: /)[0]
      .replace(BOUND, (_, side, at) => `It must be ${BOUNDS[side]} ${binding?.show?.(at) ?? at}`)
      .replace(/^(?:Input|String|List|Value) should/, "It must")
      .replace(/^Field required/, "Fill this in")
      .replace(" after validation", "");
  }
  message = message.replace(SETTING, (all, verb, quoted, option, bare) => {
    const named = bindingOf(form, (quoted ?? option ?? bare).replaceAll("-", "_"));
    if (!named) return all;
    binding ??= named;
    const ticked = verb && named.input.type === "checkbox";
    const doing = ticked ? (verb[0] === "S" ? "Tick" : "tick") : verb?.replace("end", "et");
    return `${doing ? `${doing} ` : ""}“${named.label}”`;
  });
  return { message: message[0].toUpperCase() + message.slice(1), binding };
}
