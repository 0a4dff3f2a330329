"""Which period suits a market, going by how its history would have behaved under each.

The history holds no effect, so all that an estimator would have reported on it is noise. For
periods within the day, the variance of that noise over all possible draws has a closed form.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from scipy import special

from dayflip.analysis.estimates import Estimate
from dayflip.analysis.measures import Measures, excess
from dayflip.analysis.panel import Panel
from dayflip.analysis.randomisation import of_rhythm
from dayflip.analysis.step_layout import Layout, grid_for, layouts
from dayflip.design.days import Day
from dayflip.design.periods import STAY_BY_CHANCE, Rhythm, rhythm_of, trial_actions
from dayflip.design.setup import Setup
from dayflip.fields import MINUTES_A_DAY, duration_of
from dayflip.stats.arrays import Bools, divide
from dayflip.stats.step_model import StepModel
from dayflip.stats.switches import period_totals, variance_over_draws

MINUTES = 30, 60, 120, 180, 240, 360, 720
"""The periods within a day that are tried, each rounded to whole steps."""
FEWEST_DAYS, MOST_DAYS = 14, 56
"""Of history, to judge by."""
MARKETS = 4
"""The largest markets speak for the rest."""
USUAL_DAYS = 28
"""The length of a test that plans none."""
DOUBT = 1.12
"""A variance judged from a few weeks is about this far out, so another rhythm must beat the rule of
thumb by this factor."""


def choose_rhythm(setup: Setup, history: Sequence[Day]) -> Rhythm:
    """The rhythm that `auto` stands for."""
    daily = rhythm_of(setup, "1d")
    panel = Panel.of_days(setup, history, rhythm=daily, anchor=None, now=datetime.now(UTC))
    return best_rhythm(panel)


def best_rhythm(*stretches: Panel) -> Rhythm:
    """The one whose interval would be narrowest; with too little history, a rule of thumb.

    A plan gives several stretches of one history, so that no one season decides.
    """
    setup, found = stretches[0].setup, [one for one in map(daily_variances, stretches) if one]
    shared = [rhythm for rhythm in candidates(setup) if found and all(rhythm in of for of in found)]
    variances = {rhythm: sum(of[rhythm] for of in found) for rhythm in shared}
    usual, days = _by_rule(setup), setup.planned_days or USUAL_DAYS

    def width(rhythm: Rhythm) -> float:
        blocks = days / (rhythm.days * len(setup.arms) or 1)
        quantile = float(special.stdtrit(max(blocks - 1, 1), 0.975))
        return variances[rhythm] * quantile**2 * (1 if rhythm == usual else DOUBT)

    return min(variances, key=width, default=usual)


def candidates(setup: Setup) -> list[Rhythm]:
    """The rhythms worth trying under the stated carry-over, shortest first."""
    carryover = setup.carryover_minutes or 0
    lengths = {max(round(minutes / setup.step_length), 1) for minutes in MINUTES}
    found = []
    for steps in sorted(lengths):
        minutes = steps * setup.step_length
        if steps < setup.steps and carryover <= minutes:
            found.append(rhythm_of(setup, duration_of(minutes)))
            # Where neighbouring hours share little noise, switching less often is worth more.
            found += [found[-1]._replace(stay=STAY_BY_CHANCE)] * bool(carryover)
    # The share of a day's steps that the day before still reaches.
    reached = setup.carryover_steps / setup.steps
    whole = [1] * (reached < 1) + [2 * math.ceil(carryover / MINUTES_A_DAY)] * (2 * reached >= 1)
    return found + [rhythm_of(setup, f"{count}d") for count in whole]


def daily_variances(history: Panel) -> dict[Rhythm, float]:
    """For each candidate, the variance of a two-armed estimate times its days; none if unknown."""
    panel, tried = _trial(history)
    options = candidates(panel.setup)
    if not tried.any() or len(options) == 1:
        return {}
    within = [rhythm for rhythm in options if not rhythm.days]
    found = _within_day(panel, tried, within) if within else {}
    found |= {one: _whole_days(panel, tried, one) for one in options if one.days}
    return {rhythm: value for rhythm, value in found.items() if 0 < value < math.inf}


def _by_rule(setup: Setup) -> Rhythm:
    """The shortest candidate that is twice the carry-over."""
    options, wanted = candidates(setup), 2 * (setup.carryover_minutes or 0)
    long_enough = (one for one in options if one.steps * setup.step_length >= wanted)
    return next(long_enough, options[-1])


def _trial(history: Panel) -> tuple[Panel, Bools]:
    """The largest markets' days that count, and which of them are recent enough to try."""
    setup = history.setup
    means = history.means(setup.reward) + history.means(setup.per or setup.reward)
    counts = np.bincount(history.market, ~np.isnan(means), len(setup.markets))
    size = divide(np.bincount(history.market, np.abs(np.nan_to_num(means)), len(counts)), counts)
    enough = np.flatnonzero(counts >= FEWEST_DAYS)
    largest = enough[np.argsort(-size[enough], kind="stable")[:MARKETS]]
    panel = history.take(np.isin(history.market, largest) & ~np.isnan(means))
    left = np.searchsorted(panel.market, panel.market, "right") - np.arange(len(panel.market))
    return replace(panel, setup=setup.model_copy(update={"metrics": []})), left <= MOST_DAYS


def _placebo(panel: Panel, tried: Bools, rhythm: Rhythm, shift: int = 0) -> Panel:
    """As if the `tried` days had been drawn, in blocks that open `shift` days early."""
    anchor = int(panel.dates[tried].min()) - shift
    markets, market = np.unique(panel.market, return_inverse=True)
    count, elapsed = len(market), (panel.dates - anchor) * tried
    rng = np.random.default_rng(shift)
    actions = trial_actions(rhythm, 2, len(markets), elapsed.max() + 1, rng)[market, elapsed]
    half = np.full((count, 2), 0.5)
    drawn = of_rhythm(
        rhythm,
        panel.dates,
        anchor,
        actions * tried[:, None],
        half,
        paired=tried,
        adaptive=np.zeros(count, dtype=bool),
        live=tried,
    )
    return replace(panel, randomisation=drawn, values=panel.cleaned)


def _whole_days(panel: Panel, tried: Bools, rhythm: Rhythm) -> float:
    """From the estimator's own error, with the blocks laid in two ways."""
    variances = []
    for shift in (0, rhythm.days):
        found = Measures(_placebo(panel, tried, rhythm, shift)).reward.estimate()
        if not isinstance(found, Estimate):
            return math.inf
        bottom = found.measure.bottom
        size = bottom.outcome[found.rows].mean() if bottom else 1.0
        variances.append((found.mean.se * size) ** 2 * len(found.rows))
    return float(np.mean(variances))


def _within_day(panel: Panel, tried: Bools, rhythms: list[Rhythm]) -> dict[Rhythm, float]:
    setup, placebos = panel.setup, [_placebo(panel, tried, rhythm) for rhythm in rhythms]
    switches = np.concatenate([np.arange(0, setup.steps, rhythm.steps) for rhythm in rhythms])
    grid = grid_for(switches, setup.steps, setup.step_length)
    steps, size = placebos[0].reported(setup.reward), None
    if setup.per:
        steps, size, _ = excess(placebos[0], setup.reward, setup.per)
    totals = np.zeros(len(rhythms))
    for layout, kept in layouts(placebos[0], grid, steps):
        numbers = layout.numbers[kept[tried[layout.rows[0, kept]]]]
        days = layout.days(kept, steps, size)
        model = StepModel(days, grid, layout.exposure(numbers, [range(1)]))
        line = layout.line(numbers, model.residuals, np.nan)
        for index, placebo in enumerate(placebos):
            periods = Layout(placebo, layout.rows, layout.calendar, grid).periods[0]
            found = period_totals(
                periods, grid, model.noise, line, grid.shares[None], setup.carryover_steps
            )
            # Two arms' centred indicators differ by 2 or -2.
            totals[index] += 4 * variance_over_draws(periods, found[0])
    return dict(zip(rhythms, (totals / tried.sum()).tolist(), strict=True))
