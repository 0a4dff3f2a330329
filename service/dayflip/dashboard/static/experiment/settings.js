// All of an experiment's settings in words, their amendments, and what an admin can do with it.

import { call, pathOf, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field } from "../lib/fields.js";
import {
  count,
  duration,
  every,
  isNamed,
  length,
  moment,
  percent,
  stepMinutes,
  unitOf,
} from "../lib/format.js";
import { reasonField } from "../lib/forms.js";
import { may } from "../lib/session.js";
import {
  card,
  controls,
  facts,
  linkButton,
  linkTo,
  note,
  table,
  taskButton,
} from "../lib/widgets.js";
import { lingerText } from "../settings/carryover.js";
import { eventTexts } from "../settings/events.js";
import { DESIGNS } from "../settings/form.js";
import { dialogButton, withdrawButton } from "./actions.js";
import { periodOf } from "./arms.js";

const lines = (texts) => texts.length > 0 && texts.map((text) => h("div", text));

function metricText({ id, column, per, direction, margin }) {
  const formula = column || per ? ` (${column ?? id}${per ? ` per ${per}` : ""})` : "";
  const guard = margin ? `; a guardrail with a margin of ${percent(margin)}` : "";
  return `${id}${formula}: ${direction} is better${guard}`;
}

export function settings(info) {
  const period = periodOf(info);
  const chosen = info.period === "auto" ? ", chosen from the history" : "";
  const arm = (name, index) =>
    name + (index ? (info.dropped.includes(name) ? " (dropped)" : "") : " (the baseline)");
  const spread = new Map(DESIGNS).get(info.design).toLowerCase();
  const own = (name) => (market) => market[name] ?? info[name];
  const markets = [
    info.markets.some(({ id }) => isNamed(id)) && ["Market", ({ id }) => id, "name"],
    ["Time zone", own("timezone")],
    ["The day turns at", own("day_starts_at")],
    info.markets.some(own("country")) && ["Holidays of", own("country")],
  ];
  const amend = may("admin") && linkButton(linkTo("amend", { id: info.id }), "Amend");
  return card(
    { title: "Settings", tools: amend },
    facts([
      ["Arms", info.arms.map(arm).join(", ")],
      ["Reward", `${unitOf(info)}; ${info.direction} is better`],
      ["Further metrics", lines(info.metrics.map(metricText))],
      ["Events", lines(eventTexts(info.events ?? {}))],
      ["Covariates", info.covariates.join(", ")],
      ["State", info.state.join(", ")],
      ["Data", `${count(info.steps, "value")} a day, one every ${every(stepMinutes(info))}`],
      ["Period", period === "auto" ? "Chosen at the first draw" : duration(period) + chosen],
      ["The policy lingers", info.carryover == null ? "Not stated" : lingerText(info.carryover)],
      [
        "Left out",
        info.washout && `The first ${length(info.washout * stepMinutes(info))} of a day`,
      ],
      [
        "Draws",
        period === "1d" &&
          `${info.paired ? "In balanced blocks" : "Day by day"}, with equal shares for the first ${count(2 * info.burn_in, "day")} and then at least ${percent(info.min_probability)} for each arm. Spread: ${spread}.`,
      ],
      ["Planned length", info.planned_days && count(info.planned_days, "day")],
      ["Smallest effect", info.min_effect && percent(info.min_effect)],
      ["Time to report", count(info.deadline_days, "day")],
      ["On harm", info.stop_on_harm && "Stops by itself when a guardrail fails"],
      ["Overlaps with", info.overlaps.join(", ")],
      ["Never overlaps", info.exclusive ? "Any other experiment" : info.excludes.join(", ")],
      ["Created", moment(info.created_at)],
    ]),
    table("Markets", markets, info.markets, { kind: "tall" }),
  );
}

export function amendments(info) {
  const columns = [
    ["When", (one) => [moment(one.at), one.after_launch && note("After launch")]],
    ["Change", (one) => lines(one.changes), "prose"],
    ["Reason", (one) => [one.reason, note(one.actor)], "prose"],
  ];
  const rows = info.amendments.toReversed();
  return (
    rows.length > 0 &&
    card({ title: "Amendments" }, table("Changes", columns, rows, { kind: "stacked" }))
  );
}

export function management(info, done) {
  if (!may("admin")) return null;
  const path = pathOf(info.id);
  const live = info.arms.slice(1).filter((arm) => !info.dropped.includes(arm));
  const drop = dialogButton(
    "Drop an arm",
    {
      title: "Drop an arm",
      about: `It is drawn no more, and ${info.arms[0]} runs in the periods that it had ahead.`,
      action: "Drop it",
      submit: ({ arm, reason }) =>
        call(path, { method: "PATCH", body: { reason, dropped: [...info.dropped, arm] } }).then(
          done,
        ),
    },
    () => [
      field("arm", "Arm", null, { options: live.map((arm) => [arm, arm]), wide: true }),
      reasonField(),
    ],
  );
  const shelving = info.archived_at ? "Unarchive" : "Archive";
  const shelve = () => call(`${path}/${shelving.toLowerCase()}`, { method: "POST" }).then(done);
  const remove = dialogButton(
    "Delete",
    {
      title: `Delete ${info.id}`,
      about: "Its days and draws are deleted for good. The audit trail remains.",
      action: "Delete for good",
      submit: (query) =>
        request(path, { method: "DELETE", query }).then(() => (location.hash = "#/")),
    },
    () => field("confirm", "Type its name to confirm", null, { required: true, wide: true }),
    { class: "danger" },
  );
  return card(
    { title: "Manage", about: "An archived experiment leaves the list and keeps its data." },
    controls(
      linkButton(linkTo("copy", { id: info.id }), "Copy"),
      info.status === "running" && live.length > 1 && drop,
      withdrawButton(info, done),
      info.status !== "running" && taskButton(shelving, shelve),
      remove,
    ),
  );
}
