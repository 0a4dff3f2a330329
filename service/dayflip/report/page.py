"""The report: one HTML file with no scripts, which opens anywhere and prints."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from io import BytesIO
from itertools import groupby
from types import MappingProxyType
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context

from dayflip.analysis.results import Result, TimelinePoint
from dayflip.design.setup import Setup
from dayflip.experiments.assignments import LedgerRow
from dayflip.fields import MINUTES_A_DAY, minutes_of
from dayflip.report import words
from dayflip.report.charts import Chart, alone, charts

MOST_STRIPS = 120
MOST_RUNS = 30_000
"""The schedule draws this many market-days, and stretches of one arm, at most."""
WIDE, NARROW = 10.4, 3.2
"""Inches. A chart is drawn at both widths, since one shrunk to a phone cannot be read."""

DayArms = tuple[str, date, Sequence[int]]
"""A market, a day, and the action at each step of it, with -1 for none."""

_templates = Environment(
    loader=PackageLoader("dayflip.report", "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Strip(NamedTuple):
    """A day of the schedule."""

    market: str
    day: date
    runs: list[tuple[int, int]]
    """Each stretch's action and its number of steps."""


def render(
    setup: Setup,
    result: Result,
    *,
    timeline: Sequence[TimelinePoint] = (),
    schedule: Iterable[DayArms] = (),
    ledger: Sequence[LedgerRow] = (),
    facts: Mapping[str, str] = MappingProxyType({}),
    notices: Sequence[str] = (),
) -> str:
    """`facts` are listed with the settings, and `notices` stand under the verdict."""
    settings = words.settings(setup, result.period or setup.period)
    whole_days = minutes_of(result.period or "1d") >= MINUTES_A_DAY
    return _templates.get_template("report.html").render(
        setup=setup,
        result=result,
        words=words,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        charts=[
            (chart, _picture(chart, WIDE), _picture(chart, NARROW))
            for chart in charts(setup, result, timeline)
        ],
        # The ledger gives the arm of a whole day, and a strip would only say it again.
        strips=[] if ledger and whole_days else _strips(schedule),
        whole_days=whole_days,
        ledger=ledger,
        facts={name: text for name, text in (settings | dict(facts)).items() if text},
        notices=notices,
    )


def _picture(chart: Chart, inches: float) -> str:
    svg = BytesIO()
    with rc_context({"svg.fonttype": "none"}):
        alone(chart, inches).savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def _strips(schedule: Iterable[DayArms]) -> list[Strip]:
    """Newest first, for as many days as keep the file small."""
    strips, room = [], MOST_RUNS
    for market, day, actions in sorted(schedule, key=lambda one: one[1], reverse=True)[
        :MOST_STRIPS
    ]:
        runs = [(action, len(list(steps))) for action, steps in groupby(actions)]
        if (room := room - len(runs)) < 0:
            break
        strips.append(Strip(market, day, runs))
    return strips
