"""Whether the arms differ in what they should have left alone: covariates, and gaps in the data."""

from typing import NamedTuple

import numpy as np

from dayflip.analysis.estimates import Estimate
from dayflip.analysis.panel import Panel
from dayflip.stats.arrays import Bools, Floats, Ints, divide, outliers, present_mean
from dayflip.stats.calendar import WEEK
from dayflip.stats.intervals import Clusters, Mean
from dayflip.stats.scores import surprise
from dayflip.stats.terms import ABSURD


def difference(panel: Panel, values: Floats, rows: Ints, arm: int) -> list[Mean]:
    """The arm's mean less the baseline's on `rows`, for each of (columns, days, steps) values.

    Steps are weighted by their chance of each arm, so it holds at every period.
    """
    actions = panel.randomisation.actions[rows, panel.washout :]
    weights = surprise(actions, panel.draws.probability[rows, None])
    scores = (values[:, rows] * (weights[arm] - weights[0])).mean(2)
    blocks = Clusters.of(np.zeros_like(rows), panel.draws.block[rows])
    return [blocks.mean(column) for column in scores]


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
        columns = np.concatenate(
            [
                panel.cleaned[:, setup.covariate_rows, panel.washout :],
                np.repeat(panel.first_states[..., None], outcome.shape[1], 2),
            ],
            axis=1,
        ).transpose(1, 0, 2)
        unusual, slopes = np.zeros(columns.shape), np.zeros((*columns.shape[:2], 1))
        for market in np.unique(panel.market[reward.rows]).tolist():
            span = panel.spans[market]
            rows = span.start + np.flatnonzero(~np.isnan(outcome[span, 0]))
            unusual[:, rows], slopes[:, rows] = _fit(panel, rows, columns[:, rows], outcome[rows])
        parts = unusual * slopes / abs(size)
        stacked = np.concatenate([unusual, parts, parts.sum(0, keepdims=True)])
        *found, total = difference(panel, stacked, reward.rows, reward.arm)
        return cls(names, found[: len(names)], found[len(names) :], total)


def _fit(panel: Panel, rows: Ints, columns: Floats, outcome: Floats) -> tuple[Floats, Floats]:
    """One market's covariates in spreads from what is usual, and the reward's slope on each."""
    columns = np.array([np.where(outliers(column, ABSURD), np.nan, column) for column in columns])
    arms = np.arange(1, panel.draws.arms)[:, None, None]
    ran = panel.randomisation.actions[rows, panel.washout :] == arms
    values = np.concatenate([columns, ran, outcome[None]])
    size = np.fmax.reduce(np.abs(values), (1, 2), initial=0.0)[:, None, None]
    weekday = panel.dates[rows] % WEEK
    if len(rows) < 2 * WEEK:
        weekday[:] = 0
    for day in np.unique(weekday).tolist():
        values[:, weekday == day] -= present_mean(values[:, weekday == day], 1)[:, None]
    if not panel.randomisation.whole_days:
        values -= present_mean(values, 2)[..., None]
    values = np.nan_to_num(values)
    spread = values[:-1].std((1, 2), keepdims=True)
    # A column that does not vary must not have its rounding errors scaled up.
    scaled = divide(values[:-1], spread * (spread > 1e-12 * size[:-1]))
    flat = scaled.reshape(len(scaled), -1)
    slopes = np.linalg.lstsq(flat @ flat.T, flat @ values[-1].ravel(), rcond=1e-9)[0]
    return scaled[: len(columns)], slopes[: len(columns), None, None]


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
