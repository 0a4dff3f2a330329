"""When each row of a table happened, however its dates and times are spelled."""

from typing import NamedTuple

import polars as pl

from dayflip.errors import InvalidError
from dayflip.tables.table import TEXT, Table

# In order of preference: a file with a timestamp may carry its date as well.
STAMP_NAMES = ("timestamp", "datetime")
DATE_NAMES = ("date", "day", "time")
HOUR_NAMES = ("hour", "hr", "hour_of_day", "time", "time_of_day")

TIME_OF_DAY = (
    r"(?i)(?:^|[T\s,]+)(?<hour>\d{1,2}):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d)(?:[.,]\d+)?)?"
    r"\s*(?<half>[ap]m)?\s*(?<zone>Z|UTC|GMT|(?<ahead>[+-]\d\d)(?::?(?<ahead_minutes>\d\d))?)?$"
)
LOOKS_LIKE_DATE = (
    r"^(\d{1,4}[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{1,4}|[A-Za-z]{3,9} \d{1,2},? \d{4})"
)
CERTAIN_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %B %y", "%B %d %Y")
ORDERED_FORMATS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}
YEARS = (1950, 2200)
SPREADSHEET_1970 = 25569


class Timestamps(NamedTuple):
    """`times` is in UTC where the file gives offsets, and without a zone where it does not."""

    times: pl.Series
    columns: list[str]


def read_timestamps(table: Table, time: str | None, hour: str | None) -> Timestamps:
    time = table.find(time) if time else _find_time(table)
    times = _timestamps(table, time)
    outside = times.is_null() | ~times.dt.year().is_between(*YEARS)
    table.refuse(
        table.column(time), outside, "is not a date such as 2027-01-31 or 2027-01-31 14:00"
    )
    dates_only = (times == times.dt.truncate("1d")).all()
    if hour is None and dates_only:
        hour = next((n for n in HOUR_NAMES if n in table and table.find(n) != time), None)
    if hour is None:
        return Timestamps(times, [time])
    if not dates_only:
        raise InvalidError(
            f"Column {time!r} has times of day, so leave out the option hour.", "hour"
        )
    times = _at_hours(table, times.dt.replace_time_zone(None), hour)
    return Timestamps(times, [time, table.find(hour)])


def _find_time(table: Table) -> str:
    dated = [name for name in table.columns if _looks_dated(table.column(name))]
    # A whole timestamp under an hour's name beats the date, which may be a business day.
    names = (*STAMP_NAMES, *(HOUR_NAMES if dated else ()), *DATE_NAMES)
    named = [table.find(name) for name in names if name in table]
    if preferred := [name for name in named if name in dated or not dated]:
        return preferred[0]
    if len(dated) == 1:
        return dated[0]
    raise InvalidError(
        f"{'Several columns hold' if dated else 'No column spells out'} dates. Set the option"
        f" time to one of: {', '.join((dated or table.columns)[:40])}.",
        "time",
    )


def _looks_dated(column: pl.Series) -> bool:
    top = column.drop_nulls().head(20)
    if top.dtype in (pl.Date, pl.Datetime):
        # A workbook stores a time of day as a moment in 1899.
        return (top.dt.year() >= YEARS[0]).any()
    return top.dtype in TEXT and top.cast(pl.String).str.contains(LOOKS_LIKE_DATE).any()


def _timestamps(table: Table, name: str) -> pl.Series:
    column = table.column(name)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us"))
    text = table.text(name)
    if text.str.contains(r"^\d+([.,]\d+)?$").all():
        return _from_numbers(text.str.replace(",", ".").cast(pl.Float64, strict=False))
    return _at_clock(table, _dates(table, text).cast(pl.Datetime("us")), text)


def _at_clock(table: Table, dates: pl.Series, text: pl.Series) -> pl.Series:
    """`dates` at the times of day in `text`, in UTC if those have offsets."""
    clock = _clock(text)
    times = dates + clock["since_midnight"]
    zoned = clock["ahead"].is_not_null()
    if not zoned.any():
        return times
    table.refuse(text, ~zoned, "has no UTC offset, though other rows do")
    return (times - clock["ahead"]).dt.replace_time_zone("UTC")


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """The usual ways to write a date as a number lie orders of magnitude apart."""
    size = numbers.drop_nulls().to_numpy().max(initial=0)
    if size < 1e5:
        seconds = (numbers - SPREADSHEET_1970) * 86400
        return pl.from_epoch(seconds.round().cast(pl.Int64), "s").dt.cast_time_unit("us")
    whole = numbers.cast(pl.Int64, strict=False)
    if size < 1e8:
        return whole.cast(pl.String).str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    micros = whole.clip(0, 10**13) * (10**6 if size < 1e10 else 10**3)
    return micros.cast(pl.Datetime("us", "UTC"))


def _clock(text: pl.Series) -> pl.DataFrame:
    """The time since midnight (zero if absent, null if impossible) and the UTC offset, if any."""

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null())
        .then(part("hour"))
        .otherwise(part("hour") % 12 + 12 * (half == "pm"))
    )
    sign = pl.when(pl.col("ahead").str.starts_with("-")).then(-1).otherwise(1)
    return (
        text.str.extract_groups(TIME_OF_DAY)
        .struct.unnest()
        .select(
            since_midnight=pl.when(hour < 24).then(
                pl.duration(hours=hour, minutes=part("minute"), seconds=part("second"))
            ),
            ahead=pl.when(pl.col("zone").is_not_null()).then(
                pl.duration(hours=part("ahead"), minutes=sign * part("ahead_minutes"))
            ),
        )
    )


def _dates(table: Table, text: pl.Series) -> pl.Series:
    """One format must read the whole column, and no other may read it differently."""
    words = text.str.replace(TIME_OF_DAY, "").str.replace_all(r"[-/.,\s]+", " ")
    order = table.dialect.date_order
    ordered = ORDERED_FORMATS[order] if order else sum(ORDERED_FORMATS.values(), ())
    readings = []
    for format_ in (*CERTAIN_FORMATS, *ordered):
        dates = words.str.to_date(format_, strict=False)
        readings.append(dates.set(~dates.dt.year().is_between(*YEARS).fill_null(False), None))
        if format_ in CERTAIN_FORMATS and not readings[-1].has_nulls():
            break
    best, *others = sorted(readings, key=pl.Series.null_count)
    if others and not others[0].has_nulls():
        table.refuse(
            text,
            best != others[0],
            "can be read two ways. Set the option date-order to day-first or month-first",
        )
    return best


def _at_hours(table: Table, dates: pl.Series, name: str) -> pl.Series:
    column = table.column(name)
    if column.dtype in (pl.Time, pl.Datetime):
        column = column.dt.to_string("%H:%M:%S")
    if column.dtype == pl.String and column.str.contains(":").any():
        times = _at_clock(table, dates, column)
        bad = times.is_null() | ~column.str.contains(TIME_OF_DAY).fill_null(False)
        table.refuse(column, bad, "is not a time from 00:00 to 23:59")
        return times
    hours = table.numbers(name)
    table.refuse(column, ~((hours >= 0) & (hours < 24)), "is not an hour from 0 to 23")
    return dates + pl.Series((hours * 3600).round() * 1e6).cast(pl.Int64).cast(pl.Duration("us"))
