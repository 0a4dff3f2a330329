"""Dates and times of day as people and programs spell them, read from distinct pieces of text.

Each reader gives a frame with the time on the wall clock, `ahead` for an offset from UTC and
`zone` for a name such as EDT. What cannot be read is null.
"""

from datetime import timedelta
from functools import partial

import polars as pl

from dayflip.tables.cells import Refuse, on_distinct
from dayflip.tables.zones import LOCAL, YEARS

GAP = r"(?:[-/.年月] ?|,? +)"
DATE = (
    rf"\d{{1,4}}{GAP}(?:\d\d?|[a-z]{{3,9}}){GAP}\d{{1,4}}日?|[a-z]{{3,9}}{GAP}\d\d?{GAP}\d{{2,4}}"
)
STAMP = rf"(?i)^(?<date>{DATE})\.?(?:(?<joint>T|[\s,_]+(?:at |- )?)(?<clock>\d.*))?$"
# Rarer spellings, each rewritten as a usual one.
REWRITES = {
    r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +": "",
    r"(?i)(\d)(?:st|nd|rd|th)\b": "$1",
    r"(?i)\bsept\b": "Sep",
    # 13MAY2026:09:00:00, 20260513T090000 and the partition 2026-05-13-09.
    r"(?i)^(\d\d?)([a-z]{3})(\d\d)": "$1 $2 $3",
    r"(\d{4}):(\d\d:)": "$1 $2",
    r"^(\d{4})(\d\d)(\d\d)([T _-]\d)": "$1-$2-$3$4",
    r"^(\d{4}[-/]\d\d[-/]\d\d)[-/](\d\d)$": "$1 $2",
    # Java and the shell put the year last (May 13 09:00:00 EDT 2026), and some the time first.
    r"(?i)^([a-z]{3} +\d\d?) (\d\d:.*) (\d{4})$": "$1 $3 $2",
    rf"(?i)^(\d\d?(?::\d\d)+(?: ?[ap]m)?|\d\d? ?[ap]m),? ({DATE})$": "$2 $1",
    # A span from one timestamp to another is known by its start.
    r"^\[(.+), .+\)$": "$1",
    rf"(?i)^(.{{8,}}?)(?: [-–] | to |/)(?:{DATE})(?:[T ].*)?$": "$1",
}
CERTAIN_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %B %y", "%B %d %Y", "%B %d %y", "%Y %B %d")
ORDERED_FORMATS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}

TIME = (
    r"(?<@hour>\d\d?)(?:[:.h]?(?<@minute>[0-5]\d)(?:[:.]?(?<@second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?: ?(?:h|hrs|uhr)\b)?(?: ?(?<@half>[ap])\.? ?m\b\.?)?"
)
CLOCK = (
    rf"(?i)^{TIME.replace('@', '')}(?:(?<dash> ?(?:[-–—~]|to) ?){TIME.replace('@', 'end_')})?"
    r" ?(?:(?:UTC|GMT)?(?<ahead>[+-](?:0?\d|1[0-4]))(?::?(?<ahead_minutes>[0-5]\d))?)?"
    r" ?(?<zone>[a-z][\w/+-]*)?(?: ?[\[(][^\d]+[\])])?$"
)
UTC_NAMES = ["Z", "UTC", "GMT", "UT"]
HOUR, HALF_DAY, DAY = (timedelta(hours=hours) for hours in (1, 12, 24))


def spells_dates(text: pl.Series) -> bool:
    return _usual(text).str.contains(STAMP).any()


def read_stamps(text: pl.Series, refuse: Refuse, order: str | None) -> pl.DataFrame:
    """Dates, each with or without a time of day."""
    parts = _usual(text).str.extract_groups(STAMP).struct.unnest()
    dates = on_distinct(parts["date"], refuse, partial(_dates, order=order)).cast(LOCAL)
    # In ISO 8601, which the T marks, only an offset can follow a time.
    iso = (parts["joint"] == "T").any()
    lone_range = timedelta() if iso else HOUR
    clocks = on_distinct(parts["clock"].fill_null("0"), refuse, lambda t, _: _clocks(t, lone_range))
    return clocks.with_columns(wall=dates + clocks["wall"])


def read_clocks(text: pl.Series) -> pl.DataFrame:
    """Times of day, with `wall` as the time since midnight."""
    return _clocks(_usual(text), HALF_DAY)


def _usual(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace_all(r"\s+", " ").str.replace("−", "-")
    for rare, usual in REWRITES.items():
        if text.str.contains(rare).any():
            text = text.str.replace_all(rare, usual)
    return text


def _dates(text: pl.Series, refuse: Refuse, order: str | None) -> pl.Series:
    """One format must read the whole column, and no other may read it differently."""
    words = text.str.replace_all(r"[-/.,\s年月日]+", " ").str.strip_chars()
    ordered = ORDERED_FORMATS[order] if order else sum(ORDERED_FORMATS.values(), ())
    readings = []
    for format_ in (*CERTAIN_FORMATS, *ordered):
        dates = words.str.to_date(format_, strict=False)
        readings.append(dates.set(~dates.dt.year().is_between(*YEARS).fill_null(False), None))
        if format_ in CERTAIN_FORMATS and not readings[-1].has_nulls():
            break
    best, *others = sorted(readings, key=pl.Series.null_count)
    if others and not others[0].has_nulls():
        refuse(
            best != others[0],
            "can be read two ways. Set the option date-order to day-first or month-first",
        )
    return best


def _clocks(text: pl.Series, lone_range: timedelta) -> pl.DataFrame:
    parts = text.str.extract_groups(CLOCK).struct.unnest()
    end = _since_midnight("end_", pl.col("end_half"))
    # In 9-10 PM and 11-12 PM, the start is the last such time before the end.
    shared = _since_midnight("", pl.col("end_half"))
    start = (
        pl.when(pl.col("half").is_null() & pl.col("end_half").is_not_null())
        .then(pl.when(shared < end).then(shared).otherwise(_within_day(shared + HALF_DAY)))
        .otherwise(_since_midnight("", pl.col("half")))
    )
    may_be_offset = (
        pl.col("dash").str.ends_with("-")
        & (end <= HALF_DAY)
        & _number("end_minute").is_in([0.0, 30.0])
        & pl.all_horizontal(pl.col("end_second", "end_half", "ahead").is_null())
    )
    parts = parts.with_columns(start=start, end=end, may_be_offset=may_be_offset.fill_null(False))
    tailed = pl.col("dash").is_not_null()
    is_offset = tailed & pl.lit(not _are_ranges(parts.filter(tailed), lone_range))
    sign = pl.when(pl.col("ahead").str.starts_with("-")).then(-1).otherwise(1)
    ahead = (
        pl.when(is_offset)
        .then(-pl.col("end"))
        .when(pl.col("ahead").is_not_null())
        .then(_seconds(3600 * _number("ahead") + 60 * sign * _number("ahead_minutes")))
        .when(pl.col("zone").str.to_uppercase().is_in(UTC_NAMES))
        .then(timedelta())
    )
    return parts.select(
        wall=pl.when(~is_offset | pl.col("may_be_offset")).then("start"),
        ahead=ahead,
        zone=pl.when(ahead.is_null()).then("zone"),
    )


def _are_ranges(parts: pl.DataFrame, lone_range: timedelta) -> bool:
    """Whether 09:00-10:00 is an hour of the day, rather than 09:00 at ten hours behind UTC.

    The end of a range moves with its start and lies a little after it, while an offset stays put.
    A column with only one start is a range if it is no longer than `lone_range`.
    """
    if not lone_range or 2 * parts["may_be_offset"].sum() <= len(parts):
        return bool(lone_range)
    starts, ends = parts["start"].n_unique(), parts["end"].n_unique()
    span = _within_day(pl.col("end") - pl.col("start"))
    fits = pl.all_horizontal(
        span.is_between(timedelta(), HALF_DAY if starts > 1 else lone_range, closed="right"),
        *(pl.col(n).is_null() == pl.col(f"end_{n}").is_null() for n in ("minute", "second")),
    )
    return ends >= starts and parts.select(fits).to_series().all()


def _since_midnight(prefix: str, half: pl.Expr) -> pl.Expr:
    """Null for an impossible time. 24:00 is the midnight that ends the day."""
    hour = pl.col(f"{prefix}hour").cast(pl.Int64, strict=False)
    afternoon = half.str.to_lowercase() == "p"
    twelve = pl.when(half.is_null() | (afternoon & (hour > 12))).then(hour)
    hour = twelve.when(hour <= 12).then(hour % 12 + 12 * afternoon)
    time = _seconds(3600 * hour + 60 * _number(f"{prefix}minute") + _number(f"{prefix}second"))
    return pl.when(time <= DAY).then(time)


def _number(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _seconds(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def _within_day(time: pl.Expr) -> pl.Expr:
    return _seconds(time.dt.total_seconds() % int(DAY.total_seconds()))
