"""A result's charts, for the report and for a notebook."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from dayflip.analysis.results import EffectAt, Result, TimelinePoint
from dayflip.design.setup import Setup
from dayflip.fields import MINUTES_A_DAY
from dayflip.report import words

BLUE, MUTED, GRID = "#2461c9", "#5b6577", "#e6e9ef"
INCHES_A_TICK = 1.1
HEIGHT = 2.7
"""Inches."""


class Chart(NamedTuple):
    title: str
    about: str
    draw: Callable[[Axes], None]


def charts(setup: Setup, result: Result, timeline: Sequence[TimelinePoint]) -> list[Chart]:
    """Those for which there is something to draw."""
    lead = f"The effect{words.of_arm(setup, result.arm)}, in {words.unit(setup)}."
    hours, minutes = map(int, setup.day_starts_at.split(":"))
    found = []
    if timeline:
        about = f"{lead} The dark band is the fixed interval, the light one the anytime."
        if result.verdict.rests_on == "lasting":
            about += " The verdict allows for more carry-over than this chart does."
        draw = partial(_over_time, timeline, result.verdict.planned_end)
        found.append(Chart("Estimate over time", about, draw))
    if result.since_switch:
        about = f"{lead} If it is still moving at the right, the policy may linger for longer."
        draw = partial(_by_time, result.since_switch, 0)
        found.append(Chart("Effect by time since a switch", about, draw))
    if len(result.by_hour) > 1:
        about = f"{lead} Among many hours, a few will miss zero by chance alone."
        draw = partial(_by_time, result.by_hour, 60 * hours + minutes, clock=True)
        found.append(Chart("Effect by hour of the day", about, draw))
    return found


def overview(setup: Setup, result: Result, timeline: Sequence[TimelinePoint]) -> Figure:
    """All of the charts, one above another."""
    found = charts(setup, result, timeline)
    figure = Figure(figsize=(8, HEIGHT * max(len(found), 1)), layout="constrained")
    for place, chart in enumerate(found, 1):
        axes = figure.add_subplot(len(found), 1, place)
        _draw(chart, axes)
        axes.set_title(chart.title, loc="left")
        axes.set_ylabel(words.unit(setup), parse_math=False, color=MUTED)
    return figure


def alone(chart: Chart, inches: float) -> Figure:
    figure = Figure(figsize=(inches, HEIGHT), layout="constrained")
    _draw(chart, figure.add_subplot())
    return figure


def _draw(chart: Chart, axes: Axes) -> None:
    axes.axhline(0, color=MUTED, linewidth=1)
    axes.grid(axis="y", color=GRID)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=9, labelcolor=MUTED, pad=6)
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: words.number(round(value, 12))))
    chart.draw(axes)


def _ticks(axes: Axes) -> int:
    return max(3, int(axes.figure.bbox.width / axes.figure.dpi / INCHES_A_TICK))


def _over_time(points: Sequence[TimelinePoint], planned_end: date | None, axes: Axes) -> None:
    days = date2num([point.day for point in points])  # type: ignore[no-untyped-call]
    gap = (np.nan, np.nan)
    anytime = np.array([point.sequential_ci or gap for point in points])
    fixed = np.array([point.ci or gap for point in points])
    for ends, shade, width in ((anytime, 0.1, 14), (fixed, 0.25, 8)):
        known = ~np.isnan(ends[:, 0])
        # A band through one point has no area.
        if known.sum() == 1:
            axes.vlines(days[known], *ends[known].T, color=BLUE, alpha=shade, linewidth=width)
        else:
            axes.fill_between(days, *ends.T, color=BLUE, alpha=shade, linewidth=0)
    estimates = [point.estimate for point in points]
    axes.plot(days, estimates, color=BLUE, marker="o", markersize=4, markevery=[-1])
    if planned_end and planned_end <= points[-1].day:
        end = date2num(planned_end)  # type: ignore[no-untyped-call]
        axes.axvline(end, color=MUTED, linestyle="--", linewidth=1)
        top = axes.get_xaxis_transform()
        axes.text(end, 1, "Planned end", transform=top, ha="center", va="bottom", size=9, c=MUTED)
    # The first intervals are so wide that an axis which held them would flatten the rest.
    later = len(points) // 2
    shown = np.r_[0, estimates[later:], fixed[later:].ravel(), anytime[-1]]
    low, high = np.nanmin(shown), np.nanmax(shown)
    room = 0.2 * (high - low) or 1
    axes.set(ylim=(low - room, high + room), xlim=(days[0] - 1, days[-1] + 1))
    apart = int(np.ptp(days) + 2) // _ticks(axes) + 1
    axes.set_xticks(days[-1] - np.arange(0, np.ptp(days) + 1, apart))
    axes.xaxis.set_major_formatter(DateFormatter("%b %d"))  # type: ignore[no-untyped-call]


def _by_time(effects: Sequence[EffectAt], start: int, axes: Axes, *, clock: bool = False) -> None:
    minutes = [effect.minutes for effect in effects]
    low, high = np.array([effect.ci for effect in effects]).T
    axes.vlines(minutes, low, high, color=BLUE, alpha=0.35, linewidth=3)
    axes.plot(minutes, [effect.estimate for effect in effects], "o", color=BLUE, markersize=4)
    ticks = minutes[:: -(-len(minutes) // _ticks(axes))]
    labels = [
        "{:02}:{:02}".format(*divmod(round(start + tick) % MINUTES_A_DAY, 60))
        if clock
        else (words.length(tick) if tick else "At once")
        for tick in ticks
    ]
    axes.set_xticks(ticks, labels)
