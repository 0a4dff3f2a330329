// Where an experiment's alerts go, and what became of the latest.

import { call, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { field } from "../lib/fields.js";
import { capital, moment } from "../lib/format.js";
import { tell } from "../lib/forms.js";
import { may } from "../lib/session.js";
import { badge, card, note, table, taskButton } from "../lib/widgets.js";
import { dialogButton } from "./actions.js";

const LATEST = 10;
const TARGETS = "alerts/targets";
const FORMATS = [
  ["slack", "Slack message"],
  ["standard", "Signed webhook"],
];
const TONES = { delivered: "good", pending: "busy", failed: "bad" };

export async function loadAlerts({ id }, scope, signal) {
  const [{ alerts: sent }, { targets = [] }] = await Promise.all([
    call("alerts", { query: { experiment: id, limit: LATEST }, signal }),
    may("admin") && call(TARGETS, { signal }),
  ]);
  return { sent, targets: targets.filter((one) => one.experiments?.includes(id) ?? true) };
}

export function alerts({ info, sent, targets }, done) {
  const targetColumns = [
    ["Sent to", (one) => one.name, "name"],
    ["As", (one) => new Map(FORMATS).get(one.format)],
    ["For", (one) => one.experiments?.join(", ") ?? "Every experiment", "prose"],
    [h("span", { class: "unseen" }, "Actions"), (one) => targetButtons(one, done), "figure"],
  ];
  const sentColumns = [
    ["When", (one) => moment(one.created_at)],
    ["Alert", (one) => [one.text, note(`To ${one.target_name}`)], "prose"],
    [
      "Delivery",
      (one) => [badge(TONES[one.status], capital(one.status)), note(one.error)],
      "prose",
    ],
  ];
  return card(
    {
      title: "Alerts",
      about:
        "They go out when the verdict changes, a guardrail fails, data is overdue or a warning appears.",
      tools: may("admin") && addButton(info, done),
    },
    targets.length > 0 && table("Targets", targetColumns, targets, { kind: "stacked" }),
    sent.length
      ? table("Latest alerts", sentColumns, sent, { kind: "stacked" })
      : note("None has been sent."),
  );
}

function addButton(info, done) {
  async function submit(values) {
    const { secret, format } = await call(TARGETS, { body: { ...values, experiments: [info.id] } });
    done();
    if (format === "slack") return;
    tell(
      "The signing secret",
      "Give it to the receiver now. It is not shown again.",
      h("pre", secret),
    );
  }

  const about = "The address is kept secret, and is not shown again.";
  const required = { required: true, wide: true };
  return dialogButton(
    "Add a target",
    { title: "Send alerts", about, action: "Add", submit },
    () => [
      field("name", "Name", "Such as #pricing.", required),
      field("url", "Address", null, { ...required, type: "url" }),
      field("format", "Send it as a", null, { options: FORMATS, wide: true }),
    ],
  );
}

function targetButtons({ id, name, experiments }, done) {
  const path = `${TARGETS}/${encodeURIComponent(id)}`;
  async function test() {
    const { delivered, error } = await call(`${path}/test`, { method: "POST" });
    tell(delivered ? "The test was delivered" : "The test failed", error);
  }

  const dialog = {
    title: `Remove ${name}`,
    about: `It gets no more alerts for ${experiments?.join(", ") ?? "any experiment"}.`,
    action: "Remove it",
    submit: () => request(path, { method: "DELETE" }).then(done),
  };
  const look = { class: "quiet" };
  return [taskButton("Send a test", test, look), dialogButton("Remove", dialog, () => [], look)];
}
