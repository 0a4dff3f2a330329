// The question on which the period, the length of the test and the verdict all depend.

import { h } from "../lib/dom.js";
import { bind, newId } from "../lib/fields.js";
import { count, duration, every, minutesOf } from "../lib/format.js";
import { note } from "../lib/widgets.js";

const LABEL = "How long can the policy linger after it is switched off?";
const USUAL = ["0", "1h", "3h", "1d"];
const [UNKNOWN, OTHER] = ["unknown", "other"];
/** By the most minutes for which each holds. */
const EXAMPLES = [
  [0, "Each order stands alone, as with a new layout of a page."],
  [60, "Trips under way finish, as with a dispatch rule."],
  [360, "Drivers move or queues build, as with surge prices."],
  [Infinity, "Customers wait or stock up, as with a discount."],
];

export const lingerText = (carryover) =>
  minutesOf(carryover) ? `Up to ${duration(carryover)}` : "Not at all";
export const periodText = (period) => `Switch every ${every(minutesOf(period))}`;
export const daysText = (days) => (days ? count(days, "day") : "Over ten years");

/**
 * `costs` are a plan's `{ carryover, period, days_needed }` for each answer, and `picked(cost)` is
 * told of the reader's choice. Without a plan the cost holds `carryover` alone.
 */
export function carryoverField({ costs = [], picked } = {}) {
  const name = newId();
  const stated = costs.filter((cost) => cost.carryover != null);
  const answers = stated.length ? stated : USUAL.map((carryover) => ({ carryover }));
  const unknown = costs.find((cost) => cost.carryover == null) ?? { carryover: null };
  const custom = h("input", {
    "aria-label": "Another length",
    placeholder: "90m, 2d",
    size: 8,
    oninput: () => choose(OTHER),
  });

  function option(value, title, about, cost) {
    const onchange = () => {
      custom.required = value === OTHER;
      picked?.(cost);
    };
    const price = "days_needed" in cost && [
      daysText(cost.days_needed),
      note(periodText(cost.period)),
    ];
    return h(
      "label",
      h("input", { type: "radio", name, value, required: true, onchange }),
      h("div", title, about && note(about)),
      h("div", { class: "figure" }, value === OTHER ? custom : price),
    );
  }

  const element = h(
    "fieldset",
    { class: "field wide choices" },
    h("legend", LABEL),
    answers.map((cost) => {
      const [, example] = EXAMPLES.find(([most]) => minutesOf(cost.carryover) <= most);
      return option(cost.carryover, lingerText(cost.carryover), example, cost);
    }),
    option(OTHER, "Another length", null, {}),
    option(UNKNOWN, "I cannot say", "The verdict then allows for a day, which is slow.", unknown),
  );
  const radios = [...element.querySelectorAll("[type=radio]")];
  const checked = () => radios.find((radio) => radio.checked);
  const choose = (value) => radios.find((radio) => radio.value === value).click();

  function read() {
    const value = checked()?.value;
    return value === OTHER ? custom.value.trim() : value === UNKNOWN ? null : value;
  }

  function write(carryover) {
    const same = (radio) => minutesOf(radio.value) === minutesOf(carryover);
    const radio = carryover == null ? radios.at(-1) : radios.find(same);
    if (!radio) custom.value = carryover;
    (radio ?? radios.at(-2)).checked = true;
  }

  bind(element, { name: "carryover", label: LABEL, read, write });
  Object.defineProperty(element.binding, "input", {
    get: () => (checked()?.value === OTHER ? custom : (checked() ?? radios[0])),
  });
  return element;
}
