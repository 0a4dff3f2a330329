// The answer in one sentence, the figures behind it, and the reasons to distrust it.

import { h } from "../lib/dom.js";
import {
  capital,
  count,
  counted,
  date,
  duration,
  effectText,
  length,
  minutesOf,
  number,
  percent,
  shortDate,
  signed,
  stepMinutes,
  unitOf,
} from "../lib/format.js";
import { badge, callout, card, headline, note, stat, table, verdictBadge } from "../lib/widgets.js";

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
    headline(withoutDependencies(verdict)),
    result.reason && note(result.reason),
    result.assumes && note(result.assumes),
    verdict.estimate != null && h("dl", { class: "stats" }, verdictStats(info, result)),
    dependencies(verdict),
    restored &&
      callout(
        restored.verdict.action === verdict.action ? "" : "warn",
        h("strong", "With the excluded days put back "),
        verdictBadge(restored.verdict),
        h("p", restored.verdict.sentence),
      ),
    result.amendments.length > 0 &&
      callout(
        "",
        h("strong", "Amended after launch"),
        h(
          "ul",
          result.amendments.map(({ at, changes, reason }) =>
            h("li", `${date(at)}: ${changes.join(" ")} `, note(reason)),
          ),
        ),
      ),
    result.status === "ready" && allDays(info, result),
    note(dayCounts(info, result)),
  );
}

/** The figures that the verdict used, which past the planned end are not those of all days. */
function verdictStats(info, { verdict, level }) {
  const text = effectText(verdict);
  const subject = info.arms.length > 2 ? `of ${verdict.arm} on` : "on";
  const [kind, use] =
    verdict.interval === "fixed"
      ? ["fixed", "Read once, at the end of the test"]
      : ["anytime", "Holds however often you look"];
  const end = verdict.planned_end && `Planned end: ${date(verdict.planned_end)}`;
  return [
    stat(
      `${verdict.rests_on === "lasting" ? "Lasting effect" : "Effect"} ${subject} ${info.reward}`,
      text.estimate,
      `${signed(verdict.estimate)} ${unitOf(info)}`,
    ),
    stat(`${percent(level)} ${kind} interval`, verdict.ci ? text.fixed : "Not yet", use),
    verdict.first_day &&
      stat(
        "Days behind the verdict",
        `${shortDate(verdict.first_day)} – ${shortDate(verdict.last_day)}`,
        [end, verdict.final && verdict.planned_end && ". Later days can only show harm."],
      ),
  ];
}

/** The sentence spells out the first dependencies, which the page lists under the figures. */
const withoutDependencies = ({ sentence, depends_on }) =>
  depends_on.reduce((text, one) => text.replace(` ${one.message} ${one.action}`, ""), sentence);

function dependencies({ depends_on }) {
  const items = depends_on.map(({ message, action }) => h("li", h("p", message), note(action)));
  return (
    items.length > 0 && callout("warn", h("strong", "What the verdict depends on"), h("ul", items))
  );
}

function allDays(info, result) {
  const { lasting, without_exclusions: restored } = result;
  const stated = info.carryover ? minutesOf(info.carryover) : info.washout * stepMinutes(info);
  const rows = [
    [stated ? `If it lingers for up to ${length(stated)}` : "If it does not linger", result],
    [`If it lingers for up to ${duration(lasting.carryover)}`, lasting],
    ["With the excluded days put back", restored],
  ].filter(([, effect]) => effect?.status === "ready");
  const figure = (title, part) => [title, ([, effect]) => effectText(effect)[part], "figure"];
  const columns = [
    ["From all days", ([name]) => name, "name"],
    figure("Effect", "estimate"),
    figure("Anytime interval", "anytime"),
    figure("Fixed interval", "fixed"),
  ];
  return table("From all days", columns, rows, { kind: "stacked" });
}

function dayCounts(info, { days, baseline }) {
  const parts = [
    `${count(counted(days), info.markets.length > 1 ? "market-day" : "day")} counted`,
    days.pending && `${number(days.pending)} awaited`,
    days.left_out && `${number(days.left_out)} left out`,
    days.history && `${number(days.history)} of history`,
  ];
  const usual =
    baseline == null ? "" : ` Under ${info.arms[0]}: ${number(baseline)} ${unitOf(info)}.`;
  return `${parts.filter(Boolean).join(", ")}.${usual}`;
}

export function warnings(result) {
  const item = ({ code, message, action }) => {
    const name =
      code === "aa_failed" ? "A/A test failed" : capital(code.replace("steps", "values"));
    return h("li", badge("warn", `⚠ ${name}`), h("div", h("p", message), note(action)));
  };
  if (result.warnings.length) {
    return card({ title: "Warnings" }, h("ul", { class: "warnings" }, result.warnings.map(item)));
  }
  return card({
    title: "Warnings",
    about:
      "None so far. The checks look for missing data, the wrong arm, carry-over, a fading effect and outlying days.",
  });
}
