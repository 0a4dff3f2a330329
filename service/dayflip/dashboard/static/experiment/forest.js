// Metrics and markets as a forest plot. It is a table, so every mark has its figures beside it.

import { h } from "../lib/dom.js";
import { count, effectText, lift, percent } from "../lib/format.js";
import { badge, card, legend, linkTo, note, table } from "../lib/widgets.js";

const GUARDRAILS = {
  passed: ["good", "✓ Holds"],
  failed: ["bad", "✕ Failed"],
  undecided: ["plain", "? Undecided"],
};

export function forest({ info, pooled, result }) {
  if (!pooled && !result.metrics.length) return null;
  const metrics = [{ ...result, id: info.reward, direction: info.direction }, ...result.metrics];
  const metricName = (row) => [
    row.id,
    note(`${row.direction} is better`, row.margin && `; margin ${percent(row.margin)}`),
  ];
  const guardrail = (row) => row.guardrail && badge(...GUARDRAILS[row.guardrail]);
  const marketName = ({ id }) =>
    h("a", { href: linkTo("experiment", { id: info.id, market: id }) }, id);
  const days = (row) => count(row.days.treatment + row.days.control, "day");
  const guarded = metrics.some((row) => row.margin);
  return card(
    {
      title: pooled ? "Metrics and markets" : "Metrics",
      about: "Each effect as a share of control.",
    },
    legend(
      ["dot", "Estimate"],
      ["thin", "Anytime interval"],
      ["thick", "Fixed interval"],
      ...(guarded ? [["limit", "Guardrail's margin"]] : []),
    ),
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
    return note(row.reason ? "Collecting days" : "Control is too near zero for a share");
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
