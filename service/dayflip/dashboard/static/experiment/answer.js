// The answer in one sentence, the figures behind it, and the reasons to distrust it.

import { h } from "../lib/dom.js";
import { capital, count, effectText, number, percent, signed } from "../lib/format.js";
import { badge, card, note, stat, verdictBadge } from "../lib/widgets.js";

export function answer({ info, market, result }) {
  const { verdict, without_exclusions: restored } = result;
  const found = result.warnings.length;
  const onclick = () => document.querySelector('[aria-label="Warnings"]').scrollIntoView();
  const caution = h("button", { class: "badge warn", onclick }, `⚠ ${count(found, "warning")}`);
  return h(
    "section",
    { class: "card answer", "aria-label": "Answer", "data-key": "Answer" },
    h(
      "div",
      { class: "badges" },
      verdictBadge(verdict),
      market && badge("plain", `${market} only`),
      found > 0 && caution,
    ),
    h("p", { class: "sentence" }, verdict.sentence),
    result.reason && note(result.reason),
    h(
      "dl",
      { class: "stats" },
      result.status === "ready" && effectStats(info, result),
      dayStat(info, result),
    ),
    pastPlan(info, result) &&
      note(
        `The test has run past its ${info.planned_days} planned days. The verdict and the`,
        " guardrails rest on those days alone; the figures on this page count every day.",
      ),
    restored && note("With the excluded days put back: ", restoredText(restored)),
  );
}

const pastPlan = ({ planned_days }, { markets }) =>
  planned_days && markets.some(({ days }) => days.treatment + days.control > planned_days);

function effectStats(info, result) {
  const text = effectText(result);
  const level = percent(result.level);
  const end = info.planned_days ? `on day ${info.planned_days}` : "on a day fixed in advance";
  return [
    stat(
      `Effect on ${info.reward}`,
      text.estimate,
      `${signed(result.estimate)} a step, from ${number(result.baseline)} under control`,
    ),
    stat(
      `${level} anytime interval`,
      result.sequential.ci ? text.anytime : "Not yet",
      "Use it while the test runs",
    ),
    stat(`${level} fixed interval`, text.fixed, `Use it once, ${end}`),
  ];
}

function dayStat(info, { days }) {
  const parts = [
    `${number(days.treatment)} treatment`,
    `${number(days.control)} control`,
    days.pending && `${number(days.pending)} awaited`,
    days.left_out && `${number(days.left_out)} left out`,
    days.history && `${number(days.history)} of history`,
  ];
  const label = info.markets.length > 1 ? "Market-days counted" : "Days counted";
  return stat(
    label,
    number(days.treatment + days.control),
    parts
      .filter(Boolean)
      .map((part) => part.replaceAll(" ", "\u00a0"))
      .join(", "),
  );
}

function restoredText(effect) {
  const { estimate, anytime, fixed } = effectText(effect);
  return effect.reason ?? `${estimate} (anytime ${anytime}; fixed ${fixed}).`;
}

export function warnings(result) {
  const item = ({ code, message, action }) =>
    h("li", badge("warn", `⚠ ${capital(code)}`), h("div", h("p", message), note(action)));
  if (result.warnings.length) {
    return card({ title: "Warnings" }, h("ul", { class: "warnings" }, result.warnings.map(item)));
  }
  return card({
    title: "Warnings",
    about:
      "None so far. The checks look for missing data, the wrong arm, carry-over, a fading effect and outlying days.",
  });
}
