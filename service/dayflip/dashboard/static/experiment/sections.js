// An experiment's page from top to bottom, for the screen and for the report.

import { h } from "../lib/dom.js";
import { capital, count, percent } from "../lib/format.js";
import { card, facts } from "../lib/widgets.js";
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
    info.markets.length > 1
      ? count(info.markets.length, "market")
      : (info.markets[0].timezone ?? info.timezone),
    `${count(info.steps, "step")} a day`,
  ]
    .filter(Boolean)
    .join(" · ");

/** Without `actions` nothing can be changed, so the whole ledger is laid out. */
export function sections(data, view, actions) {
  if (!data.ledger.total) return [answer(data), gettingStarted(data.info), settings(data.info)];
  return [
    answer(data),
    estimate(data),
    allocation(data, actions),
    grid(data, actions),
    profile(data),
    forest(data),
    warnings(data.result),
    ledger(data, view, actions),
    settings(data.info),
  ];
}

function gettingStarted(info) {
  const market = info.markets.length > 1 ? info.markets[0].id : undefined;
  const body = JSON.stringify({ experiment: info.id, market });
  return card(
    { title: "No day has been assigned yet" },
    h(
      "ol",
      { class: "steps" },
      h(
        "li",
        h("strong", "Upload history, if you have it. "),
        "Days from before the test make its answer come sooner.",
      ),
      h(
        "li",
        h("strong", "Each morning, ask which arm to run. "),
        h("code", `POST /assign ${body}`),
      ),
      h(
        "li",
        h("strong", "Each evening, report the day. "),
        "Send it to ",
        h("code", "POST /observe"),
        ", or upload a file.",
      ),
    ),
  );
}

function settings(info) {
  const ownClocks = info.markets.some((market) => market.timezone || market.day_starts_at);
  const draws = `${info.paired ? "In pairs" : "Day by day"}, by ${info.design}`;
  return card(
    { title: "Settings" },
    facts([
      [
        "Day turns",
        `${info.day_starts_at} ${info.timezone}${ownClocks ? ", unless a market has its own clock" : ""}`,
      ],
      ["Washout", info.washout ? count(info.washout, "step") : "None"],
      ["Draws", `${draws}; each arm has at least ${percent(info.min_probability)}`],
      ["Covariates", info.covariates.join(", ")],
      ["State", info.state.join(", ")],
      ["Planned length", info.planned_days && count(info.planned_days, "day")],
      ["Smallest effect", info.min_effect && percent(info.min_effect)],
    ]),
  );
}
