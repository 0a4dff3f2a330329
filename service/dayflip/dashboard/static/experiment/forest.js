// Metrics and markets as a forest plot. It is a table, so every mark has its figures beside it.

import { h } from "../lib/dom.js";
import {
  capital,
  count,
  counted,
  effectText,
  lift,
  percent,
  signed,
  unitOf,
} from "../lib/format.js";
import { covers } from "../lib/session.js";
import { badge, card, legend, linkTo, note, table } from "../lib/widgets.js";

const GUARDRAILS = {
  passed: ["good", "✓ Holds"],
  failed: ["bad", "✕ Failed"],
  undecided: ["plain", "? Undecided"],
};

export function forest({ info, pooled, result }) {
  const several = result.arms.length > 1;
  if (!pooled && !several && !result.metrics.length) return null;
  const metrics = [{ ...result, id: info.reward, direction: info.direction }, ...result.metrics];
  const metricName = (row) => [
    row.id,
    note(`${row.direction} is better`, row.margin && `; margin ${percent(row.margin)}`),
  ];
  const guardrail = (row) => row.guardrail && badge(...GUARDRAILS[row.guardrail]);
  const { action, harmed_markets: harmed, in_the_running: running } = result.verdict;
  // An analysis of a file has no page for each market.
  const marketName = ({ id }) =>
    info.status ? h("a", { href: linkTo("experiment", { id: info.id, market: id }) }, id) : id;
  const days = ({ id, days }) =>
    harmed.includes(id) ? badge("bad", "✕ Harmed") : count(counted(days), "day");
  const ahead =
    action === "ship" && running.length === 1 ? ["good", "✓ Winner"] : ["busy", "In the running"];
  const standing = ({ id }) =>
    info.dropped.includes(id) ? badge("plain", "Dropped") : running.includes(id) && badge(...ahead);
  const parts = [several && "arms", "metrics", pooled && "markets"].filter(Boolean);
  const leading = several ? ` Metrics and markets are those of ${result.arm}.` : "";
  const guarded = metrics.some((row) => row.margin);
  return card(
    {
      title: capital(new Intl.ListFormat("en-GB").format(parts)),
      about: `Each effect as a share of ${info.arms[0]}.${leading}`,
    },
    legend(
      ["dot", "Estimate"],
      ["thin", "Anytime interval"],
      ["thick", "Fixed interval"],
      ...(guarded ? [["limit", "Guardrail's margin"]] : []),
    ),
    several && plot("Arm", result.arms, ({ id }) => id, ["Standing", standing, "figure"]),
    plot("Metric", metrics, metricName, [
      h("span", { class: !guarded && "unseen" }, "Guardrail"),
      guardrail,
      "figure",
    ]),
    pooled && [
      plot("Market", result.markets, marketName, ["Counted", days, "figure"]),
      note(result.weighting, " Among many markets, a few will miss zero by chance alone."),
    ],
  );
}

export function overlaps({ info, result }) {
  if (!result.overlaps.length) return null;
  const name = ({ experiment: id }) =>
    covers(id) ? h("a", { href: linkTo("experiment", { id }) }, id) : id;
  const columns = [
    ["Experiment", name, "name"],
    ["Change in the effect", (one) => signed(one.estimate), "figure"],
    ["Interval", (one) => one.ci?.map(signed).join(" to ") ?? "–", "figure"],
  ];
  const about = `How much larger this effect is, in ${unitOf(info)}, while the other experiment is off its baseline.`;
  return card(
    { title: "Overlapping experiments", about },
    table("Interactions", columns, result.overlaps, { kind: "stacked" }),
  );
}

const limitOf = (row) => (row.margin ? (row.direction === "higher" ? -1 : 1) * row.margin : null);

function plot(kind, rows, name, last) {
  const reach = reachOf(rows);
  const axis = h(
    "div",
    { class: "axis" },
    [-reach, 0, reach].map((at) => h("span", at ? lift(at) : "0")),
  );
  const text = (part) => (row) => effectText(row)[part];
  const columns = [
    [kind, name, "name"],
    [axis, (row) => marks(row, reach), "plot"],
    ["Effect", text("estimate"), "figure"],
    ["Anytime", text("anytime"), "figure"],
    ["Fixed", text("fixed"), "figure"],
    last,
  ];
  return table(`${kind}s`, columns, rows, { kind: kind === "Market" ? "forest tall" : "forest" });
}

/** Half the axis: wide enough for nine rows in ten, so one tiny market cannot flatten the rest. */
function reachOf(rows) {
  const sizes = rows
    .filter((row) => row.relative.ci)
    .map((row) => Math.max(...row.relative.ci.map(Math.abs), row.margin ?? 0))
    .sort((a, b) => a - b);
  const wanted = 1.3 * (sizes[Math.ceil(0.9 * sizes.length) - 1] || 0.05);
  const unit = 10 ** Math.floor(Math.log10(wanted));
  return Math.ceil(wanted / unit) * unit;
}

function marks(row, reach) {
  if (!row.relative.ci)
    return note(row.reason ? "Collecting days" : "The baseline is too near zero for a share");
  const place = (value) => 50 + (50 * value) / reach;
  // What runs off the axis is cut at its edge by the style sheet.
  const mark = (look, from, to = from) =>
    from != null &&
    h("span", { class: look, style: `left: ${place(from)}%; right: ${100 - place(to)}%` });
  return h(
    "div",
    { class: "marks" },
    mark("thin", ...(row.sequential.relative_ci ?? [])),
    mark("thick", ...row.relative.ci),
    mark("limit", limitOf(row)),
    mark("dot", row.relative.estimate),
  );
}
