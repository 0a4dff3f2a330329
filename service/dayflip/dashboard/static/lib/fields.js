// The fields of a form. Each is named as the API names it, so that a setting can be read from it,
// written to it and blamed on it with no code of its own.

import { h } from "./dom.js";
import { note, optionsOf } from "./widgets.js";

const trimmed = (parts) => parts.map((part) => part.trim()).filter(Boolean);
/** Split at commas, tabs and line ends, but not inside "double quotes", which are kept. */
export const itemsOf = (text) => trimmed(text.match(/(?:"(?:\\.|[^"\\])*"|[^,\t\n])+/g) ?? []);
export const unquoted = (item) => item.replace(/^"(.*)"$/, "$1");
const quoted = (name) => (name.includes(",") ? `"${name}"` : name);
/** Without the rounding, 0.07 would be shown as 7.000000000000001. */
const rounded = (value) => Number(value.toPrecision(12));

/** How what is typed becomes what the API takes, and back. */
const UNITS = {
  text: { parse: (text) => text, show: (value) => value },
  number: { parse: Number, show: (value) => value },
  percent: { parse: (text) => rounded(text / 100), show: (share) => rounded(100 * share) },
  commas: {
    parse: (text) => itemsOf(text).map(unquoted),
    show: (names) => names.map(quoted).join(", "),
  },
  lines: { parse: (text) => trimmed(text.split("\n")), show: (names) => names.join("\n") },
};

export const whole = (min, placeholder) => ({ type: "number", min, placeholder });
export const decimal = (min, placeholder) => ({ ...whole(min, placeholder), step: "any" });
export const percentage = (min, max) => ({ ...decimal(min), max, unit: "percent" });
export const DIRECTIONS = [
  ["higher", "Higher"],
  ["lower", "Lower"],
];

function fileList(file) {
  const transfer = new DataTransfer();
  if (file) transfer.items.add(file);
  return transfer.files;
}

let made = 0;
export const newId = () => `field-${++made}`;

/**
 * Make `element` a field. A binding has its `name` and `label`, `read()`, `write(value)` and the
 * `input` to focus; a list also has `rows()`.
 */
export function bind(element, binding) {
  element.dataset.field = binding.name;
  element.binding = { element, ...binding };
  return element;
}

/** The bindings in `container`, but not those inside another field. */
export function bindingsOf(container) {
  return [...container.children].flatMap((child) => child.binding ?? bindingsOf(child));
}

export const bindingOf = (container, name) =>
  bindingsOf(container).find((binding) => binding.name === name);

/** The filled-in fields by name. An empty one is left out, so the server's default applies. */
export function valuesOf(container) {
  const pairs = bindingsOf(container).map(({ name, read }) => [name, read()]);
  return Object.fromEntries(pairs.filter(([, value]) => value != null));
}

/** The fields that differ from the values `before`, with those that were emptied. */
export function changesOf(container, before) {
  const now = valuesOf(container);
  const emptied = (name) => (Array.isArray(before[name]) ? [] : null);
  const pairs = bindingsOf(container)
    .filter(({ name }) => JSON.stringify(now[name]) !== JSON.stringify(before[name]))
    .map(({ name }) => [name, now[name] ?? emptied(name)]);
  return Object.fromEntries(pairs);
}

export function fill(container, values) {
  for (const { name, write } of bindingsOf(container)) {
    if (name in values) write(values[name]);
  }
  return container;
}

/** `options` makes it a choice and `rows` a text area; anything else is the input's attribute. */
export function field(name, label, help, { options, wide, unit, ...attributes } = {}) {
  const id = newId();
  const tag = options ? "select" : attributes.rows ? "textarea" : "input";
  const described = { id, "aria-describedby": help && `${id}-help`, autocomplete: "off" };
  const input = h(tag, { ...described, ...attributes }, options && optionsOf(options));
  const { parse, show } = UNITS[unit ?? attributes.type] ?? UNITS.text;
  const access = {
    checkbox: { read: () => input.checked, write: (value) => (input.checked = value) },
    file: { read: () => input.files[0], write: (file) => (input.files = fileList(file)) },
  }[attributes.type] ?? {
    read: () => (input.value.trim() ? parse(input.value.trim()) : null),
    write: (value) => (input.value = value == null ? "" : show(value)),
  };
  const element = h(
    "div",
    { class: `field ${attributes.type ?? ""} ${wide ? "wide" : ""}` },
    h("label", { for: id }, label),
    input,
    help && h("p", { class: "note", id: `${id}-help` }, help),
  );
  return bind(element, { name, label, input, show, ...access });
}

export const tick = (name, label, help, checked) =>
  field(name, label, help, { type: "checkbox", checked, wide: true });

/** Every zone field offers the one list, since a form may have hundreds of markets. */
export function zoneField(name, label, help, attributes) {
  if (!document.querySelector("#zones")) {
    const zones = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
    const options = [...zones].map((value) => h("option", { value }));
    document.body.append(h("datalist", { id: "zones" }, options));
  }
  return field(name, label, help, { list: "zones", ...attributes });
}

/**
 * A list with a row of `fields()` for each item. `pack` turns the rows' values into what the API
 * takes, and `unpack` turns that back.
 */
export function rows(name, label, { adding, fields, pack, unpack = (items) => items }) {
  const list = h("div", { class: "rows" });
  const input = h("button", { type: "button", onclick: () => focus(add()) }, adding);
  const focus = (row) => row.querySelector("input").focus();

  function add(values = {}) {
    const onclick = () => {
      row.remove();
      input.focus();
    };
    const remove = h("button", { type: "button", class: "quiet", onclick }, "Remove");
    const row = h("div", { class: "row" }, fields(), remove);
    return list.appendChild(fill(row, values));
  }

  function read() {
    const items = [...list.children].map(valuesOf);
    return items.length ? (pack?.(items) ?? items) : null;
  }

  function write(value) {
    list.replaceChildren();
    for (const item of value ? unpack(value) : []) add(item);
  }

  const element = h("div", { class: "field wide", role: "group", "aria-label": label }, list);
  element.append(h("div", input));
  return bind(element, { name, label, input, read, write, add, rows: () => [...list.children] });
}

export const fieldsOf = (...children) => h("div", { class: "fields" }, children);
export const group = (title, about, ...children) =>
  h("fieldset", h("legend", title), about && note(about), fieldsOf(children));
export const folded = (title, ...children) => h("details", h("summary", title), fieldsOf(children));
