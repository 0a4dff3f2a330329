"""Harm that an average hides: in one market, in the latest days, or after the planned end."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from dayflip.analysis.estimates import ROUNDING, SIGN, Estimate
from dayflip.analysis.measures import Measure, Measures
from dayflip.analysis.readings import Claim, Reading, lies, shared
from dayflip.stats.arrays import Bools, Floats, divide

FEWEST_BLOCKS = 4
"""In the shortest window of recent days. Each further window is twice as long."""
NEAR = 1.0
"""Harm of under this many rough standard errors cannot pass the exact test."""


class Window(NamedTuple):
    """The days of a reading from `since` on. `kind` says how often it is read.

    A `fixed` window is read once. A `growing` one keeps its first day, so the sequential interval
    holds for it. A `sliding` one is new at every reading.
    """

    reading: Reading
    kind: Literal["fixed", "growing", "sliding"]
    since: int = 0


class Harm(NamedTuple):
    estimate: Estimate
    window: Window
    market: str | None
    """None for all the markets that were asked about."""
    proven: bool
    """By a test that allows for repeated readings. Otherwise it only holds a ship back."""


def windows(planned: Reading, whole: Reading, end: int | None) -> list[Window]:
    """`planned` has the days that the verdict rests on, and `whole` all days so far."""
    found = [Window(planned, "fixed" if planned.fixed else "growing")]
    if end and whole.measures is not planned.measures:
        found += [Window(whole, "growing", end + 1), Window(whole, "growing")]
    reward = whole.estimate()
    if isinstance(reward, Estimate):
        panel = whole.measures.panel
        blocks, dates = panel.draws.block[reward.rows], panel.dates[reward.rows]
        numbers, count = np.unique(blocks), FEWEST_BLOCKS
        while count < len(numbers):
            found.append(Window(whole, "sliding", int(dates[blocks >= numbers[-count]].min())))
            count *= 2
    return found


def in_total(claim: Claim, among: list[Window], level: float) -> Iterator[Harm]:
    """The windows in which all markets together bear out a claim of harm."""
    for window in among:
        measure = window.reading.measure(claim.metric)
        if _total_gain(claim, window, measure, by_days=True) > -NEAR:
            continue
        if _total_gain(claim, window._replace(since=0), measure, by_days=True) > NEAR:
            # The model expects the earlier days' effect, and its misses would drown the harm.
            panel = measure.panel
            earlier = panel.live & (panel.dates < window.since)
            refitted = Measures(replace(panel, excluded=panel.excluded | earlier))
            measure = replace(window.reading, measures=refitted).measure(claim.metric)
        yield from _tested(claim, window, _since(measure, window), None, level, len(among))


def by_market(claim: Claim, among: list[Window], level: float) -> Iterator[Harm]:
    """The same for each market alone. The markets share the error rate."""
    for window in among:
        measure = window.reading.measure(claim.metric)
        sums = _sums(measure, window)
        # With hundreds of markets, most of the time would go on those that are nowhere near.
        near = np.flatnonzero(_gain(claim, sums.top, sums.bottom, measure) <= -NEAR)
        own, each = _since(measure, window), shared(level, max(int((sums.days > 0).sum()), 1))
        for market in near.tolist():
            yield from _tested(claim, window, own, market, each, len(among))


def leans_at_launch(claim: Claim, reading: Reading) -> bool:
    """Whether a claim's estimate stays on its side once every market has as many days."""
    window, measure = Window(reading, "fixed"), reading.measure(claim.metric)
    return (_total_gain(claim, window, measure, by_days=False) > 0) == (claim.side == "better")


def _total_gain(claim: Claim, window: Window, measure: Measure, *, by_days: bool) -> float:
    top, bottom, days = _sums(measure, window)
    weight = days > 0 if by_days else divide(1, days)
    return float(_gain(claim, weight @ top, weight @ bottom, measure))


def _tested(
    claim: Claim, window: Window, measure: Measure, market: int | None, level: float, count: int
) -> Iterator[Harm]:
    reading = window.reading
    estimate = measure.estimate(reading.market if market is None else market, reading.arm)
    if not isinstance(estimate, Estimate):
        return
    slack = claim.slack(estimate)
    if not lies(slack, claim, level, fixed=True):
        return
    if window.kind == "growing":
        proven = lies(slack, claim, shared(level, count), fixed=False)
    elif window.kind == "sliding":
        # The reading after n blocks spends a share of the error rate that falls as 1/n², so all
        # readings together spend about the whole.
        blocks = np.ptp(measure.panel.draws.block[measure.panel.live]) + 1
        proven = lies(slack, claim, shared(level, count * blocks**2 / FEWEST_BLOCKS), fixed=True)
    else:
        proven = True
    name = None if market is None else reading.setup.markets[market].id
    yield Harm(estimate, window, name, proven)


def _since(measure: Measure, window: Window) -> Measure:
    if not window.since:
        return measure
    return replace(measure, outcome=np.where(_inside(measure, window), measure.outcome, np.nan))


def _inside(measure: Measure, window: Window) -> Bools:
    panel, market = measure.panel, window.reading.market
    return np.asarray((panel.dates >= window.since) & ((market is None) | (panel.market == market)))


class Sums(NamedTuple):
    """(2, markets, blocks) sums of the baseline's scores and the arm's."""

    top: Floats
    bottom: Floats
    """A mean is a ratio whose bottom is 1."""
    days: Floats
    """Of each market."""


def _sums(measure: Measure, window: Window) -> Sums:
    panel, arms = measure.panel, [0, window.reading.arm]
    top = measure.scored.stated.headline[arms]
    bottom = measure.bottom.scored.stated.headline[arms] if measure.bottom else np.ones(top.shape)
    known = ~np.isnan((top + bottom).sum(0) + measure.outcome)
    rows = panel.live & known & _inside(measure, window) & (panel.draws.probability[:, arms[1]] > 0)
    blocks, column = np.unique(panel.draws.block[rows], return_inverse=True)
    markets, cell = len(panel.spans), panel.market[rows] * len(blocks) + column
    sums = np.array(
        [np.bincount(cell, of[rows], markets * len(blocks)) for of in (*top, *bottom, rows)], float
    ).reshape(5, markets, len(blocks))
    return Sums(sums[:2], sums[2:4], sums[4].sum(1))


def _gain(claim: Claim, top: Floats, bottom: Floats, measure: Measure) -> Floats:
    """How much better the effect is than the claim's bar, in rough standard errors.

    Blocks are along the last axis. The error is on the small side, so no real harm is passed over.
    """
    size = bottom.sum(-1, keepdims=True)
    means = divide(top.sum(-1, keepdims=True), size)
    errors = divide(top - means * bottom, size)
    factor = 1 + SIGN[measure.direction] * claim.than * np.sign(means[0])
    slack = (means[1] - factor * means[0])[..., 0]
    se = np.linalg.norm(errors[1] - factor * errors[0], axis=-1)
    return divide(SIGN[measure.direction] * slack, np.maximum(se, ROUNDING * np.abs(slack)))
