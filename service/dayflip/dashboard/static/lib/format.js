// Numbers and dates as the pages show them. A missing value is a dash.

const formatter = (options) => {
  const { format } = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? "–" : format(value).replace("-", "−"));
};

const FIGURES = {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
};
const TENTHS = { style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 };
const SIGNED = { signDisplay: "exceptZero" };

export const number = formatter(FIGURES);
export const signed = formatter({ ...FIGURES, ...SIGNED });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const wholePercent = formatter({ style: "percent" });
export const tenths = formatter(TENTHS);
export const lift = formatter({ ...TENTHS, ...SIGNED });

export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");

/** An effect's figures as shares of control, or in its own units where control is near zero. */
export function effectText({ estimate, ci, relative, sequential }) {
  const shares = relative.estimate != null;
  const show = shares ? lift : signed;
  const range = (ends) => ends?.map(show).join(" to ") ?? "–";
  return {
    estimate: show(shares ? relative.estimate : estimate),
    anytime: range(shares ? sequential.relative_ci : sequential.ci),
    fixed: range(shares ? relative.ci : ci),
  };
}

// A day is a date on the market's calendar, not an instant, so the reader's zone must not move it.
const calendar = (options) => {
  const { format } = new Intl.DateTimeFormat("en-US", { ...options, timeZone: "UTC" });
  return (iso) => format(new Date(iso));
};

export const DAY = 86_400_000;
export const date = calendar({ dateStyle: "medium" });
export const shortDate = calendar({ month: "short", day: "numeric" });
export const weekday = calendar({ weekday: "short" });

/** Every date from `first` to `last`. */
export function dates(first, last) {
  const start = Date.parse(first);
  return Array.from({ length: (Date.parse(last) - start) / DAY + 1 }, (_, index) =>
    new Date(start + index * DAY).toISOString().slice(0, 10),
  );
}
