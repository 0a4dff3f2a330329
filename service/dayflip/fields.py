"""The base classes of settings and results, and the kinds of field that they share."""

import math
import re
import unicodedata
from datetime import date, timedelta, tzinfo
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dayflip.zones import zone_names

MINUTES_A_DAY = 1440
MAX_FIELDS = 128
CLOCK_TIME = r"^([01][0-9]|2[0-3]):[0-5][0-9]$"
FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(2199, 12, 31)
UNIT_MINUTES = {"d": MINUTES_A_DAY, "h": 60, "m": 1}
DURATION = re.compile(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([dhm])|0")
UNIT_WORDS = re.compile(r"(?<=\d) ?(?:(m)in(?:ute)?|(h)(?:ou)?r|(d)ay)s?$")


def minutes_of(duration: str) -> float:
    """The length of a duration such as `90m`, `2h` or `3d`.

    >>> minutes_of("2h"), minutes_of("0")
    (120.0, 0.0)
    """
    found = DURATION.fullmatch(duration)
    if not found:
        raise ValueError("write a duration such as 0, 90m, 2h or 3d")
    return float(found[1]) * UNIT_MINUTES[found[2]] if found[1] else 0.0


def duration_of(minutes: float) -> str:
    """The shortest way to write a number of minutes.

    >>> [duration_of(minutes) for minutes in (0, 90, 120, 2880)]
    ['0', '90m', '2h', '2d']
    """
    minutes = round(minutes, 3)
    unit = next((unit for unit, size in UNIT_MINUTES.items() if minutes % size == 0), "m")
    return f"{minutes / UNIT_MINUTES[unit]:.10g}{unit}" if minutes else "0"


def _duration(value: Any) -> str:
    """Also as pandas and people write it.

    >>> _duration("160min"), _duration("2 Hours"), _duration(timedelta(minutes=90)), _duration(0.0)
    ('160m', '2h', '90m', '0')
    """
    if isinstance(value, timedelta):
        value = duration_of(value / timedelta(minutes=1))
    text = UNIT_WORDS.sub(r"\1\2\3", str(value).strip().lower())
    text = "0" if text == "0.0" else text
    minutes_of(text)
    return text


def _share(value: Any) -> Any:
    """A bare 2 is refused: it is more likely meant as 2% than as 200%.

    >>> _share("99.9%"), _share("0.02")
    (0.999, 0.02)
    """
    if not isinstance(value, str | Real):
        return value
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError("write a share such as 2% or 0.02") from None
    if text.endswith("%"):
        # Rounded, or 99.9% would lie above a limit of 0.999.
        return round(number / 100, 15)
    if 1 <= abs(number) < math.inf:
        raise ValueError(f"write {number:g}% or {number / 100:g}")
    return number


def _period(value: Any) -> str:
    return "auto" if value == "auto" else _duration(value)


def _plain(name: str) -> str:
    if not name.isprintable() and any(
        unicodedata.category(letter) in ("Cc", "Cs") for letter in name
    ):
        raise ValueError("a name cannot hold control characters")
    if name != name.strip() or name in (".", ".."):
        raise ValueError("a name cannot start or end with a space, or be '.' or '..'")
    return name


def _zone_name(value: Any) -> Any:
    return str(value) if isinstance(value, tzinfo) else value


def _zone(name: str) -> str:
    if name not in zone_names():
        raise ValueError("unknown time zone; use an IANA name such as America/New_York")
    return name


def _clock_time(text: str) -> str:
    if not re.fullmatch(CLOCK_TIME, text):
        raise ValueError("write a time of day from 00:00 to 23:59, such as 04:00")
    return text


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_plain)]
Zone = Annotated[str, Field(max_length=64), AfterValidator(_zone), BeforeValidator(_zone_name)]
ClockTime = Annotated[
    str, Field(json_schema_extra={"pattern": CLOCK_TIME}), AfterValidator(_clock_time)
]
Date = Annotated[date, Field(ge=FIRST_DAY, le=LAST_DAY)]
Duration = Annotated[str, BeforeValidator(_duration, json_schema_input_type=str | int)]
Period = Annotated[str, BeforeValidator(_period)]
"""A duration, or `auto`."""
Share = Annotated[float, BeforeValidator(_share)]


class Settings(BaseModel):
    """What a user states."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, given: Any) -> Any:
        # Each unknown field would get an error of its own, at a kilobyte apiece.
        if isinstance(given, dict) and len(given) > MAX_FIELDS:
            raise ValueError(f"the only fields are {', '.join(cls.model_fields)}")
        return given


class Record(BaseModel):
    """What dayflip answers."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )
