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
const signedTenths = formatter({ ...TENTHS, ...SIGNED });
const signedSmall = formatter({ style: "percent", maximumSignificantDigits: 1, ...SIGNED });
export const lift = (share) => (Math.abs(share) < 0.001 ? signedSmall : signedTenths)(share);

export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1).replaceAll("_", " ");

const MINUTES = { day: 1440, hour: 60, minute: 1 };

/** The minutes in a duration as the API writes it, such as 0, 90m or 3d. */
export const minutesOf = (duration) =>
  parseFloat(duration) * ({ d: MINUTES.day, h: MINUTES.hour }[duration.at(-1)] ?? 1);

export function length(minutes) {
  const unit = Object.keys(MINUTES).find((name) => minutes % MINUTES[name] === 0) ?? "minute";
  return count(minutes / MINUTES[unit], unit);
}

export const duration = (text) => length(minutesOf(text));
/** What follows "every" or "per": "hour", or "2 hours". */
export const every = (minutes) => length(minutes).replace(/^1 /, "");
export const stepMinutes = (info) => info.step_minutes ?? MINUTES.day / info.steps;
export const unitOf = (info) =>
  `${info.reward} per ${info.per ?? every(info.row_minutes ?? stepMinutes(info))}`;

export const counted = (days) => days.treatment + days.control;

/** An experiment that names no market has one, whose name nobody chose. */
export const isNamed = (market) => market !== "default";

/** An effect's figures as shares of the baseline, or in its own units where that is near zero. */
export function effectText({ estimate, ci, relative, sequential = {} }) {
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

export const dateRange = (first, last) => `${date(first)} – ${date(last)}`;
export const moment = (iso) => `${date(iso)}, ${new Date(iso).toISOString().slice(11, 16)} UTC`;

/** The time of day some `minutes` after `start`, which is written 04:00. */
export const clockTime = (start, minutes) =>
  new Date(Date.parse(`1970-01-01T${start}Z`) + 60_000 * minutes).toISOString().slice(11, 16);

/** Every date from `first` to `last`. */
export function dates(first, last) {
  const start = Date.parse(first);
  return Array.from({ length: (Date.parse(last) - start) / DAY + 1 }, (_, index) =>
    new Date(start + index * DAY).toISOString().slice(0, 10),
  );
}
