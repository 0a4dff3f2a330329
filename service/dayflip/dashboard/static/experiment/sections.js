// An experiment's page from top to bottom, for the screen and for the report.

import { h } from "../lib/dom.js";
import { capital, count } from "../lib/format.js";
import { answer, warnings } from "./answer.js";
import { allocation, estimate, profile } from "./charts.js";
import { forest } from "./forest.js";
import { grid } from "./grid.js";
import { ledger } from "./ledger.js";

export const summaryOf = (info) =>
  [
    capital(info.status),
    info.aa && "A/A test",
    `${info.direction} ${info.reward} is better`,
    info.markets.length > 1 ? count(info.markets.length, "market") : info.markets[0].timezone ?? info.timezone,
    `${count(info.steps, "step")} a day`,
  ]
    .filter(Boolean)
    .join(" · ");

/** Without `actions` nothing can be changed, so the whole ledger is laid out. */
export function sections(data, view, actions) {
  if (!data.ledger.total) return [answer(data), gettingStarted(data.info)];
  return [
    answer(data),
    estimate(data),
    allocation(data, actions),
    grid(data, actions),
    profile(data),
    forest(data),
    warnings(data.result),
    ledger(data, view, actions),
  ];
}

function gettingStarted(info) {
  const market = info.markets.length > 1 ? info.markets[0].id : undefined;
  const body = JSON.stringify({ experiment: info.id, market });
  return h(
    "section",
    { class: "card", "aria-label": "No days yet" },
    h("h2", "No day has been assigned yet"),
    h(
      "ol",
      { class: "steps" },
      h("li", h("strong", "Upload history, if you have it. "), "Days from before the test make its answer come sooner."),
      h("li", h("strong", "Each morning, ask which arm to run. "), h("code", `POST /assign ${body}`)),
      h("li", h("strong", "Each evening, report the day. "), "Send it to ", h("code", "POST /observe"), ", or upload a file."),
    ),
  );
}
