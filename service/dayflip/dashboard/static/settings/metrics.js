import { DIRECTIONS, field, group, percentage, rows } from "../lib/fields.js";

export const metricsGroup = (...more) =>
  group(
    "Further metrics",
    "They are reported beside the reward. One with a margin is a guardrail: the verdict ships only if the harm to it is smaller than the margin.",
    rows("metrics", "Further metrics", {
      adding: "Add a metric",
      fields: () => [
        field("id", "Metric", null, { required: true }),
        field("column", "Column", null, { placeholder: "Same name" }),
        field("per", "Divided by"),
        // A default would turn a guardrail on waits or cancellations the wrong way round.
        field("direction", "Better if", null, {
          options: [["", "Choose…"], ...DIRECTIONS],
          required: true,
        }),
        field("margin", "Margin, %", null, percentage(0, 1000)),
      ],
    }),
    more,
  );
