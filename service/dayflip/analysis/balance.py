"""Whether the arms differ in what they should have left alone: covariates, and gaps in the data."""

from itertools import product
from typing import NamedTuple

import numpy as np

from dayflip.analysis.estimates import Estimate
from dayflip.analysis.panel import Panel
from dayflip.stats.arrays import Bools, Floats, Ints, divide, present_mean
from dayflip.stats.calendar import WEEK
from dayflip.stats.intervals import Clusters, Mean
from dayflip.stats.scores import surprise
from dayflip.stats.terms import plausible


def difference(panel: Panel, values: Floats, rows: Ints, arm: int) -> list[Mean]:
    """The arm's mean less the baseline's on `rows`, for each of (columns, days, steps) values.

    Steps are weighted by their chance of each arm, so it holds at every period.
    """
    return _means(panel, _daily_differences(panel, values[:, rows], rows, arm), rows)


def _daily_differences(panel: Panel, values: Floats, rows: Ints, arm: int) -> Floats:
    """Of the `values` on `rows`, with steps along the last axis."""
    actions = panel.randomisation.actions[rows, panel.washout :]
    weights = surprise(actions, panel.draws.probability[rows][..., None, :])
    return np.asarray((values * (weights[arm] - weights[0])).mean(-1))


def _means(panel: Panel, differences: Floats, rows: Ints) -> list[Mean]:
    blocks = Clusters.of(np.zeros_like(rows), panel.draws.block[rows])
    return [blocks.mean(column) for column in differences]


class Covariates(NamedTuple):
    """How the covariates and first states differ between an arm and the baseline."""

    names: list[str]
    own: list[Mean]
    """Each one's difference, in units of its spread."""
    parts: list[Mean]
    """What each difference adds to the reward, which adjusting for it takes out of the effect."""
    total: Mean

    @classmethod
    def of(cls, reward: Estimate) -> "Covariates | None":
        """A linear model stands in for the outcome model here, at a small part of its cost."""
        panel, setup = reward.measure.panel, reward.measure.panel.setup
        names = [*setup.covariates, *setup.state]
        if not names:
            return None
        outcome, size = panel.steps(setup.reward), 1.0
        if setup.per:
            bottom = panel.steps(setup.per)
            outcome, size = outcome - reward.baseline.value * bottom, bottom[reward.rows].mean()
        states = panel.first_states.copy()
        for span, state in product(panel.spans, range(states.shape[1])):
            states[span, state] = plausible(states[span, state])
        own, parts = np.zeros((2, len(names), len(outcome)))
        counted = np.flatnonzero(~np.isnan(outcome[:, 0]))
        by_market = np.split(counted, np.flatnonzero(np.diff(panel.market[counted])) + 1)
        for rows in panel.alike(by_market):
            all_day = np.repeat(states[rows][..., None], outcome.shape[1], 3)
            columns = np.dstack([panel.covariates[rows, :, panel.washout :], all_day])
            unusual, slopes = _fit(panel, rows, np.moveaxis(columns, 2, 0), outcome[rows])
            own[:, rows] = _daily_differences(panel, unusual, rows, reward.arm)
            parts[:, rows] = own[:, rows] * slopes / abs(size)
        stacked = np.vstack([own, parts, parts.sum(0)])
        *found, total = _means(panel, stacked[:, reward.rows], reward.rows)
        return cls(names, found[: len(names)], found[len(names) :], total)


def _fit(panel: Panel, rows: Ints, columns: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    """Covariates in spreads from what is usual, and the reward's slope on each in its market.

    `rows` are (markets, days), and `columns` are (columns, markets, days, steps).
    """
    arms = np.arange(1, panel.draws.arms)[:, None, None, None]
    ran = panel.randomisation.actions[rows, panel.washout :] == arms
    values = np.concatenate([columns, ran, outcome[None]])
    present = ~np.isnan(values)
    values[~present] = 0
    size = np.abs(values[:-1]).max((2, 3), keepdims=True)
    weekday = np.eye(WEEK)[panel.dates[rows[0]] % WEEK * (rows.shape[1] >= 2 * WEEK)]
    values -= weekday @ divide(weekday.T @ values, weekday.T @ present) * present
    if not panel.randomisation.whole_days:
        values -= divide(values.sum(3), present.sum(3))[..., None] * present
    spread = values[:-1].std((2, 3), keepdims=True)
    # A column that does not vary must not have its rounding errors scaled up.
    scaled = values[:-1] * divide(1, spread * (spread > 1e-12 * size))
    flat = scaled.reshape(len(scaled), len(rows), -1).swapaxes(0, 1)
    inverse = np.linalg.pinv(flat @ flat.mT, 1e-9, hermitian=True)
    slopes = inverse @ (flat @ values[-1].reshape(len(rows), -1, 1))
    return scaled[: len(columns)], slopes.swapaxes(0, 1)[: len(columns)]


class Gaps(NamedTuple):
    """The steps of one column that were sent as null, or whose day is overdue."""

    lost: Bools
    """(days, steps), history included."""
    usual: Floats
    """(days, steps): the market's mean at that step."""

    @classmethod
    def of(cls, panel: Panel, column: str) -> "Gaps | None":
        """None if no day of the experiment has any."""
        values = panel.values[:, panel.setup.columns[column]]
        due = (panel.observed | panel.overdue) & ~panel.excluded & ~panel.cut
        lost = np.isnan(values) & due[:, None]
        # The hour that a clock change skips is blank, but was never due.
        lost &= ~np.isnan(panel.values[:, 0]) | (panel.overdue | (panel.missing_steps > 0))[:, None]
        lost[:, : panel.washout] = False
        if not lost[panel.live].any():
            return None
        usual, known = np.zeros(values.shape), panel.cleaned[:, panel.setup.columns[column]]
        for span in panel.spans:
            usual[span] = present_mean(known[span], 0, 0.0)
        return cls(lost & (usual != 0), usual)

    def share(self, steps: Bools) -> float:
        """How much of the usual volume of these steps was lost."""
        volume = np.abs(self.usual) * steps
        return float(divide((volume * self.lost).sum(), volume.sum()))
