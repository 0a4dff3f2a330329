// A result from top to bottom, and the lines that head every tab of an experiment.

import { h } from "../lib/dom.js";
import { capital, count, minutesOf, moment } from "../lib/format.js";
import { callout, note, picker } from "../lib/widgets.js";
import { periodText } from "../settings/carryover.js";
import { isRolledOut } from "./actions.js";
import { answer, warnings } from "./answer.js";
import { periodOf, switchesWithinDay } from "./arms.js";
import { allocation, profile } from "./charts.js";
import { byHour, estimate, sinceSwitch } from "./effects.js";
import { forest, overlaps } from "./forest.js";
import { grid } from "./grid.js";
import { gettingStarted, integration } from "./integrate.js";
import { ledger } from "./ledger.js";
import { schedule } from "./schedule.js";
import { settings } from "./settings.js";

export const statusOf = (info) =>
  (isRolledOut(info) ? `Serving ${info.serve}` : capital(info.status)) +
  (info.archived_at ? ", archived" : "");

export const summaryOf = (info) => [
  info.description && h("span", { class: "description" }, info.description),
  [
    statusOf(info),
    info.aa && "A/A test",
    `${info.direction} ${info.reward} is better`,
    info.markets.length > 1
      ? count(info.markets.length, "market")
      : (info.markets[0].timezone ?? info.timezone),
    periodOf(info) !== "auto" && periodText(periodOf(info)).replace("Switch", "switches"),
    info.owner,
  ]
    .filter(Boolean)
    .join(" · "),
];

export function stopNotice(info) {
  if (info.status === "running") return null;
  const when =
    info.stop_kind === "immediate"
      ? `Stopped at once on ${moment(info.interrupted_at)}`
      : `Stopped on ${moment(info.stopped_at)}, from the end of each market's period`;
  return h(
    "section",
    { "aria-label": "Stop" },
    callout(
      isRolledOut(info) ? "good" : "warn",
      h("strong", `${when}. Every market is then served ${info.serve ?? info.arms[0]}.`),
      h("p", info.stop_reason ? `The reason given: ${info.stop_reason}` : "No reason was given."),
      info.stopped_by && note(`By ${info.stopped_by}`),
    ),
  );
}

export const timeCharts = (data) => h("div", { class: "pair" }, sinceSwitch(data), byHour(data));

export function resultSections(data, view, actions) {
  const { info, pooled, charted, result } = data;
  if (!data.ledger.total && info.status === "running") {
    return [gettingStarted(data), integration(data), settings(info)];
  }
  const markets = info.markets.map(({ id }) => [id, id]);
  const chooser =
    pooled && picker("Market to chart", markets, charted, (id) => actions.fetch({ charted: id }));
  return [
    answer(data),
    result.warnings.length > 0 && warnings(result),
    estimate(data),
    timeCharts(data),
    forest(data),
    overlaps(data),
    switchesWithinDay(info) && schedule(info, charted, data.draws, chooser),
    data.ledger.total > 0 && grid(data, actions),
    minutesOf(periodOf(info)) === minutesOf("1d") && allocation(data, chooser),
    profile(data),
    result.warnings.length === 0 && warnings(result),
    data.ledger.total > 0 && ledger(data, view, actions),
  ];
}
