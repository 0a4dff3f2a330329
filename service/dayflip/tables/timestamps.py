"""When each row of a table happened: which columns say so, and by which clock."""

import re
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from dayflip.errors import InvalidError, listed
from dayflip.tables.dates import read_clocks, read_stamps, spells_dates
from dayflip.tables.table import TEXT, Table
from dayflip.tables.zones import (
    INSTANT,
    LOCAL,
    MICROSECONDS,
    YEARS,
    by_abbreviation,
    in_zone,
    is_local,
    wall_clock,
)
from dayflip.zones import DAY_SECONDS, zone_names

# In order of preference: a file with a timestamp may carry its date as well.
# An export uses the first name if the experiment has a column of its own called timestamp.
STAMP_NAMES = ("dayflip_timestamp", "timestamp", "datetime", "ts")
DATE_NAMES = ("date", "day", "time", "dt", "ds")
HOUR_NAMES = ("hour", "hr", "hour_of_day", "time", "time_of_day")
DATE_PARTS = ("year", "month", "day")

SPREADSHEET_1970 = 25569
UNIX_DIGITS = range(9, 20)
COMPACT_FORMATS = {8: "000000", 10: "0000", 12: "00", 14: ""}
"""By its number of digits, what makes 20260513 or 2026051309 up to YYYYMMDDHHMMSS."""
# What warehouses write. Arrow reads it many times faster than the general reader does.
ISO_SHAPE = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?( UTC|Z|[+-]\d\d(:?\d\d)?)?$"


class Timestamps(NamedTuple):
    """`times` is in UTC where the file gives offsets, and without a zone where it does not."""

    times: pl.Series
    columns: list[str]


def read_timestamps(
    table: Table,
    time: str | None,
    hour: str | None,
    zones: Collection[str] = (),
    file_timezone: str | None = None,
) -> Timestamps:
    """`zones` are those of the markets, which settle what an abbreviation such as EDT means.

    It is left to the caller to move times without a zone from `file_timezone`.
    """
    zones = sorted({*zones, *filter(None, [file_timezone])})
    time = table.find(time) if time else find_time(table)
    columns = [table.find(part) for part in DATE_PARTS] if _is_day_of_month(table, time) else [time]
    times = _timestamps(table, time, zones) if len(columns) == 1 else _from_parts(table)
    outside = times.is_null() | ~times.dt.year().is_between(*YEARS)
    table.refuse(
        table.column(time), outside, "is not a date such as 2027-01-31 or 2027-01-31 14:00"
    )
    dates = _as_dates(times, [table.zone(time) or "UTC", *zones])
    if hour is None and dates is not None:
        hour = next((n for n in HOUR_NAMES if n in table and table.find(n) != time), None)
    if hour is None:
        if table.zone_in_doubt(time) and _is_counted(table, time):
            times = _settle_zone(times, time, zones, file_timezone)
        return Timestamps(times, columns)
    if dates is None:
        raise InvalidError(
            f"Column {time!r} has times of day, so leave out the option hour.", "hour"
        )
    clock = [table.find(name) for name in (hour, "minute") if name in table or name == hour]
    times = _at_hours(table, dates, hour, zones)
    if len(clock) > 1 and (times.dt.minute() == 0).all():
        times += _duration(_counted(table, "minute", 60, "a minute from 0 to 59") * 60)
    return Timestamps(times, [*columns, *clock])


def find_time(table: Table) -> str:
    dated = [name for name in table.columns if looks_dated(table, name)]
    if not dated and all(part in table for part in DATE_PARTS):
        return table.find("day")
    # A whole timestamp under an hour's name beats the date, which may be a business day.
    names = (*STAMP_NAMES, *(HOUR_NAMES if dated else ()), *DATE_NAMES)
    named = [table.find(name) for name in names if name in table]
    if preferred := [name for name in named if name in dated or not dated]:
        return preferred[0]
    if len(dated) == 1:
        return dated[0]
    raise InvalidError(
        f"{'Several columns hold' if dated else 'No column spells out'} dates. Set the option"
        f" time to one of: {listed(dated or table.columns, 40)}.",
        "time",
    )


def _is_day_of_month(table: Table, name: str) -> bool:
    return (
        all(part in table for part in DATE_PARTS)
        and name == table.find("day")
        and table.sample(name).cast(pl.String).str.contains(r"^\d\d?(\.0)?$").any()
    )


def looks_dated(table: Table, name: str) -> bool:
    top = table.sample(name)
    if top.dtype in (pl.Date, pl.Datetime):
        # A workbook stores a time of day as a moment in 1899.
        return (top.dt.year() >= YEARS[0]).any()
    return top.dtype in TEXT and spells_dates(top.cast(pl.String).str.strip_chars())


def _timestamps(table: Table, name: str, zones: list[str]) -> pl.Series:
    column = table.column(name)
    if table.zone(name):
        return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(LOCAL)
    if column.dtype.is_numeric():
        return _from_numbers(column)
    if (times := _from_iso(column)) is not None:
        return times
    text = table.text(name)
    if text.str.contains(r"^\d+([.,]\d+)?$").all():
        return _from_numbers(text.str.replace(",", "."))
    stamps = table.parse(text, partial(read_stamps, order=table.dialect.date_order))
    _note_24(table, text)
    return _with_zones(table, text, stamps, zones)


def _from_iso(column: pl.Series) -> pl.Series | None:
    if column.dtype != pl.String or not column.str.contains(ISO_SHAPE).all(ignore_nulls=False):
        return None
    first = column[0]
    if first.endswith(" UTC"):
        column = column.str.replace(" UTC", "Z", literal=True)
    if re.search(r"\.\d{7}", first):
        # Arrow refuses digits past the microsecond.
        column = column.str.replace(r"(\.\d{6})\d+", "$1")
    zone = None if re.search(r":\d\d:\d\d(\.\d+)?$", first) else "UTC"
    try:
        return pl.Series(column.name, column.to_arrow().cast(pa.timestamp("us", zone)))
    except pa.ArrowInvalid:
        return None


def _from_numbers(column: pl.Series) -> pl.Series:
    """The usual ways to write a time as a number differ in their count of digits."""
    numbers = column.cast(pl.Float64, strict=False).fill_nan(None)
    usual = np.clip(np.median(numbers.drop_nulls().to_numpy()) if numbers.count() else 0, 1, 1e30)
    digits = int(np.log10(usual)) + 1
    if digits <= 5:
        return _since_1970(((numbers - SPREADSHEET_1970) * DAY_SECONDS).round()).cast(LOCAL)
    # As Unix seconds, 2026051309 would lie in 2034, and few such numbers would spell a date.
    top = numbers.drop_nulls().head(1000)
    if digits in COMPACT_FORMATS and 2 * _from_compact(top, digits).count() >= len(top):
        return _from_compact(numbers, digits)
    if digits not in UNIX_DIGITS:
        return numbers.clear(len(numbers)).cast(LOCAL)
    # Seconds have 9 or 10 digits, and milli-, micro- and nanoseconds each three more.
    return _since_1970(numbers / 1000 ** ((digits - 8) // 3))


def _from_compact(numbers: pl.Series, digits: int) -> pl.Series:
    text = numbers.cast(pl.Int64, strict=False).cast(pl.String) + COMPACT_FORMATS[digits]
    ends_day = text.str.ends_with("240000")
    times = text.str.replace("240000$", "000000").str.to_datetime(
        "%Y%m%d%H%M%S", time_unit="us", strict=False
    )
    times += _duration(ends_day.cast(pl.Int64) * DAY_SECONDS)
    return times.set(~times.dt.year().is_between(*YEARS).fill_null(False), None)


def _from_parts(table: Table) -> pl.Series:
    year, month, day = (table.text(part) for part in DATE_PARTS)
    text = year + "-" + month + "-" + day
    return table.parse(text, partial(read_stamps, order=None))["wall"]


def _duration(seconds: pl.Series) -> pl.Series:
    return (seconds * MICROSECONDS).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def _since_1970(seconds: pl.Series) -> pl.Series:
    """Null where the number is too far out to be a time at all."""
    possible = (seconds.abs() < (YEARS[1] - 1969) * 366 * DAY_SECONDS).fill_null(False)
    return _duration(seconds.set(~possible, None)).cast(pl.Int64).cast(INSTANT)


def _with_zones(table: Table, text: pl.Series, read: pl.DataFrame, zones: list[str]) -> pl.Series:
    """Wall-clock times as they are, or as instants if they came with offsets or zones."""
    wall, ahead, named = read["wall"], read["ahead"], read["zone"]
    zoned = ahead.is_not_null() | named.is_not_null()
    if not zoned.any():
        return wall
    table.refuse(text, ~zoned & wall.is_not_null(), "has no UTC offset, though other rows do")
    instants = (wall - ahead).cast(INSTANT)
    # CET names a zone too, but after a time it stands for that zone's winter time.
    for name in zone_names() & set(named.filter(named.str.contains("/")).unique()):
        instants = in_zone(wall, name).zip_with(named.eq_missing(name), instants)
    left = instants.is_null() & wall.is_not_null()
    if not left.any():
        return instants
    names = named.str.to_uppercase()
    for zone in zones:
        meant = by_abbreviation(wall, names, zone)
        table.refuse(
            text,
            left & (meant != instants),
            "has a zone that means different times in different markets. Write offsets such as"
            " -06:00, or set the option market to read one market at a time",
        )
        instants = instants.fill_null(meant)
    table.refuse(
        text,
        left & instants.is_null(),
        f"is not a time that clocks showed in {listed(zones) or 'a known zone'}. Set the option"
        " file-timezone to the zone that it means, such as America/New_York",
    )
    return instants


def _is_counted(table: Table, name: str) -> bool:
    """Whether a column holds a count from 1970, with nothing of the date spelled out."""
    top = table.sample(name)
    if top.dtype == pl.Datetime:
        return True
    numbers = top.cast(pl.Float64, strict=False).drop_nulls()
    return len(numbers) > 0 and not is_local(_from_numbers(numbers))


def _settle_zone(
    times: pl.Series, name: str, zones: list[str], file_timezone: str | None
) -> pl.Series:
    """Some writers store a local time just as they would store that time in UTC."""
    written = times.cast(LOCAL)
    if file_timezone or _as_dates(written, []) is not None:
        return written
    instants = written.cast(INSTANT)
    if other := next((z for z in zones if (wall_clock(instants, z) != written).any()), None):
        raise InvalidError(
            f"The file does not say which clock column {name!r} follows: its first time is"
            f" {written[0]}, in UTC or locally. Set the option file-timezone to UTC (usual for"
            f" Spark, Hive and Unix times) or to {other} (usual for pandas' times without a zone).",
            "file_timezone",
        )
    return instants


def _as_dates(times: pl.Series, zones: list[str]) -> pl.Series | None:
    """The times without a zone, if all are midnight: as they stand, or in one of `zones`."""
    for zone in [None] if is_local(times) else dict.fromkeys(["UTC", *zones]):
        # The first rows usually settle it, and spare the conversion of millions.
        for part in (times.head(100), times):
            wall = wall_clock(part, zone) if zone else part
            if (wall != wall.dt.truncate("1d")).any():
                break
        else:
            return wall
    return None


def _at_hours(table: Table, dates: pl.Series, name: str, zones: list[str]) -> pl.Series:
    column = table.column(name)
    if column.dtype in (pl.Time, pl.Datetime):
        text = column.dt.to_string("%H:%M:%S")
    elif column.dtype == pl.Duration:
        return dates + _duration(_counted(table, name, DAY_SECONDS, "a time within the day"))
    else:
        text = table.text(name)
    spelled = text.drop_nulls().unique()
    if 2 * spelled.str.contains(r"^\d{3,4}$").sum() > len(spelled):
        # As a number, 00:30 is written 30.
        text = text.str.zfill(4)
    elif not _spells_clocks(spelled):
        hours = _counted(
            table, name, 24, "an hour from 0 to 23. If hours count from 1, subtract 1 from each"
        )
        # A spreadsheet keeps a time of day as a share of the day.
        return dates + _duration((hours * (DAY_SECONDS if (hours < 1).all() else 3600)).round())
    clocks = table.parse(text, lambda distinct, _: read_clocks(distinct))
    table.refuse(text, clocks["wall"].is_null(), "is not a time of day such as 14:00 or 2 PM")
    _note_24(table, text)
    return _with_zones(table, text, clocks.with_columns(wall=dates + clocks["wall"]), zones)


def _spells_clocks(text: pl.Series) -> bool:
    """Whether these are times such as 9 AM, 14:30 or 14.30, rather than a count of hours."""
    if not text.str.contains(r"^-?\d+([.,]\d+)?$").all():
        return True
    return text.str.contains(r"^\d\d?\.(00|15|30|45)$").all()


def _counted(table: Table, name: str, limit: int, what: str) -> pl.Series:
    numbers = table.numbers(name)
    table.refuse(table.column(name), ~((numbers >= 0) & (numbers < limit)), f"is not {what}")
    return pl.Series(numbers)


def _note_24(table: Table, text: pl.Series) -> None:
    if text.str.contains(r"(^|\d[T ])24:00").any():
        table.note(
            "24:00 was read as the next day's 00:00. A time must mark the start of its step: if"
            " these mark the ends, move each back by one step."
        )
