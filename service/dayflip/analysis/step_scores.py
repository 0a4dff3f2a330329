"""The estimator for periods that do not follow whole days: the step model, and its correction."""

import math
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dayflip.analysis.panel import Panel
from dayflip.analysis.scores import Detail, Scored, Scores, day_parts
from dayflip.analysis.step_layout import Layout, grid_for, layouts
from dayflip.design.periods import check_carryover
from dayflip.stats.arrays import Floats, Ints, divide, present_mean
from dayflip.stats.ridge import jackknife
from dayflip.stats.step_model import StepModel
from dayflip.stats.switches import period_totals, settled

FURTHER_HOURS, FURTHER_PERIODS = 3, 6
"""`lasting` doubles the stated carry-over or adds these hours, but never adds more periods."""
RANGES = 3
"""The model has this many ranges of lags within the stated carry-over, and as many beyond it."""
FEWEST_DAYS = 2
LEAST_USABLE = 0.1
"""With less than this share of the volume to correct it by, the model would have the last word."""


class Lags(NamedTuple):
    """Ranges of cells since an arm ran."""

    stated: list[range]
    further: list[range]
    echo: list[range]
    """The same time yesterday, if that lies further still: where demand pulled forward is lost."""
    slow: list[range]
    """Up to half a day. Only tested for, because `lasting` would have no precision left."""

    @property
    def all(self) -> list[range]:
        return [*self.stated, *self.further, *self.echo, *self.slow]


class StepScorer:
    def __init__(self, panel: Panel) -> None:
        self.panel, setup, design = panel, panel.setup, panel.randomisation
        switches = np.flatnonzero((np.diff(design.periods, axis=1) != 0).any(0)) + 1
        self.grid = grid = grid_for(switches, setup.steps, setup.step_length)
        check_carryover(setup, design.period_steps)
        self.stated = setup.carryover_steps
        more = max(self.stated, math.ceil(FURTHER_HOURS / grid.step_hours))
        reach = self.stated + min(more, FURTHER_PERIODS * design.period_steps)
        if design.alternating:
            reach = max(min(reach, design.period_steps // 2), self.stated)
        stated, lasting = (self._in_cells(steps) for steps in (self.stated, reach))
        echo = lasting < grid.cells and design.period_steps < setup.steps and not design.alternating
        self.lags = Lags(
            [range(1), *_ranges(0, stated)],
            _ranges(stated, lasting),
            [range(grid.cells, grid.cells + 1)] * echo,
            _ranges(lasting, grid.cells // 2) if echo and lasting < grid.cells // 2 else [],
        )
        self.lasting_minutes = reach * setup.step_length * bool(self.lags.further)
        cell_minutes = setup.steps * setup.step_length / grid.cells
        ends = [lags[-1] for lags in (*self.lags.stated, *self.lags.further)]
        beyond = [lags[-1] for lags in (*self.lags.further, *self.lags.slow, *self.lags.echo)]
        self.beyond_minutes = np.array(beyond) * cell_minutes
        self.since_minutes = np.array(ends) * cell_minutes

    def score(self, steps: Floats, size: Floats | None, *, detail: bool) -> Scored:
        shape = self.panel.draws.arms, len(steps)
        stated, trusting, lasting = np.full((3, *shape), np.nan)
        tests = len(self.beyond_minutes)
        beyond, since_switch, by_part = (
            np.full((count * detail, *shape), np.nan)
            for count in (tests, len(self.since_minutes), len(self.parts))
        )
        residual = np.full(len(steps), np.nan)
        for layout, kept in layouts(self.panel, self.grid, steps):
            live = kept[self.panel.live[layout.rows[0, kept]]]
            if len(live) < FEWEST_DAYS:
                continue
            markets, rows = _Markets(self, layout, kept, live, steps, size), layout.rows[:, live]
            residual[rows] = present_mean(markets.model.residuals, 2)
            scores = markets.scores(
                np.vstack([np.ones(self.grid.cells), *self.parts[: detail * len(self.parts)]])
            )
            stated[:, rows], trusting[:, rows] = scores[0], markets.trusting(scores[0])
            if detail:
                missed, beyond[..., rows], since_switch[..., rows] = markets.further()
                lasting[:, rows], by_part[..., rows] = scores[0] + missed, scores[1:]
        more = (
            Detail(Scores(lasting, lasting, lasting), beyond, since_switch, by_part)
            if detail
            else None
        )
        return Scored(Scores(stated, stated, trusting), more, residual, np.ones(len(steps)))

    @cached_property
    def parts(self) -> Floats:
        """(parts of the day, cells): how many times its share of the day a cell is of each part."""
        steps, step = self.panel.setup.steps, np.arange(self.panel.setup.steps)
        part = np.searchsorted(day_parts(steps), step, "right") - 1
        shared = np.add.reduceat(np.eye(part[-1] + 1)[part], self.grid.edges[:-1]).T
        return np.asarray(shared / shared.sum(1, keepdims=True) / self.grid.shares)

    def _in_cells(self, steps: int) -> int:
        return math.ceil(steps * self.grid.cells / self.panel.setup.steps)


class _Markets:
    """One column of a layout's markets. Its arrays are for the live days that count."""

    def __init__(
        self,
        scorer: StepScorer,
        layout: Layout,
        kept: Ints,
        live: Ints,
        steps: Floats,
        size: Floats | None,
    ) -> None:
        self._scorer, self._layout, self._live = scorer, layout, live
        self._alternating = scorer.panel.randomisation.alternating
        self._exposure = layout.exposure(layout.numbers[live], scorer.lags.all)
        self.model = StepModel(
            layout.days(kept, steps, size),
            scorer.grid,
            self._exposure.within(len(scorer.lags.stated)),
            alternating=self._alternating,
        )

    def scores(self, weights: Floats) -> Floats:
        """(targets, arms, markets, days), for the means that (targets, cells) `weights` take."""
        model, weights = self.model, weights * self._scorer.grid.shares
        predicted = (model.baseline + np.insert(model.effects.swapaxes(0, 1), 0, 0, 0)) @ weights.T
        return np.asarray(np.moveaxis(predicted, 3, 0) + self._correction(weights))

    def trusting(self, scores: Floats) -> Floats:
        """(arms, markets, days) `scores`, with the effect as the model alone has it."""
        # The hours on which alternating arms fall can mislead the model more than the scores.
        if self._alternating:
            return scores
        return np.asarray(scores[0] + _against_baseline(self.model.pseudo_values.swapaxes(0, 1)))

    def further(self) -> tuple[Floats, Floats, Floats]:
        """What the model missed over all lags; `beyond`; and `since_switch`."""
        model, lags = self.model, self._scorer.lags
        markets, days, cells, arms, ranges = self._exposure.centred.shape
        felt = model.volume[..., None] * self._exposure.centred.reshape(markets, days, cells, -1)
        columns = np.concatenate([felt, np.nan_to_num(model.residuals)[..., None]], 3)
        products = model.precision.weigh(columns).mT @ columns
        volume = model.volume.mean(1, keepdims=True) @ self._scorer.grid.shares

        def missed(shapes: Floats) -> Floats:
            """(shapes, other arms, markets, days), fitting (ranges, shapes) blends of lags."""
            turn = np.zeros((arms * ranges + 1, arms * shapes.shape[1] + 1))
            turn[:-1, :-1], turn[-1, -1] = np.kron(np.eye(arms), shapes), 1
            values = jackknife(turn.T @ products @ turn).reshape(markets, days, arms, -1)
            return np.asarray(values.transpose(3, 2, 0, 1) * volume)

        each, stated = missed(np.eye(ranges, ranges - len(lags.slow))), len(lags.stated)
        known = np.pad(model.by_lag, [(0, 0), (0, 0), (0, len(each) - stated)]).T[..., None]
        since_switch = (known + each).cumsum(0)[: len(self._scorer.since_minutes)]
        beyond = [missed(np.c_[np.eye(ranges, stated), shape])[-1] for shape in _shapes(lags)]
        tests = np.reshape(beyond, (-1, arms, markets, days))
        return (
            _against_baseline(each.sum(0)),
            _against_baseline(tests),
            _against_baseline(since_switch),
        )

    def _correction(self, weights: Floats) -> Floats:
        """(targets, arms, markets, days)."""
        layout, model, carryover = self._layout, self.model, self._scorer.stated
        numbers, grid = layout.numbers[self._live], layout.grid
        periods, day, surprise = layout.periods
        line = layout.line(numbers, model.residuals, np.nan)
        if self._alternating:
            # With no run of one arm to learn from, cells that still feel the last are left out.
            line[~settled(periods, grid, carryover, line.shape[1])] = np.nan
            cells = np.nan_to_num(line.ravel()) * np.tile(weights, line.size // grid.cells)
            totals = np.add.reduceat(cells, periods.market * line.shape[1] + periods.starts, 1)
        else:
            totals = period_totals(periods, grid, model.noise, line, weights, carryover)
        by_day = np.zeros((len(weights), len(surprise), *layout.rows.shape))
        first = np.flatnonzero(np.diff(layout.rows[periods.market, day], prepend=-1))
        by_day[..., periods.market[first], day[first]] = np.add.reduceat(
            totals[:, None] * surprise, first, 2
        )
        # The cells that can be used stand for the rest, so that the error allows for those too.
        seen = ~np.isnan(line.reshape(len(line), -1, grid.cells)[:, numbers]) * model.volume
        share = divide(weights @ seen.sum(1).T, weights @ model.volume.sum(1).T)
        scale = np.where(share[0] < LEAST_USABLE, np.nan, divide(1, share))
        correction = by_day[..., self._live] * scale[:, None, :, None]
        mean, retained = correction.mean(3, keepdims=True), model.retained[:, None]
        gaps = (correction - mean) / np.sqrt(retained)
        # Alternating arms may rest on the history's shape of the day, so its drift counts as error.
        error = (gaps[0, 1] - gaps[0, 0]).std(1) / np.sqrt(len(numbers) - 1)
        return np.asarray(mean / retained + gaps * divide(model.drift, error).clip(1)[:, None])


def _against_baseline(effects: Floats) -> Floats:
    """(..., other arms, markets, days) effects, with zeros put first for the baseline."""
    return np.insert(effects, 0, 0, -3)


def _ranges(after: int, last: int) -> list[range]:
    """The lags from `after` + 1 to `last`, in a few ranges."""
    edges = np.unique(np.linspace(after, last, RANGES + 1).round().astype(int)) + 1
    return [range(start, stop) for start, stop in pairwise(edges.tolist())]


def _shapes(lags: Lags) -> list[Floats]:
    """Ways to carry over for longer than stated: evenly up to each further range, or as an echo."""
    ends = np.array([one[-1] for one in lags.all])
    widths = np.array([len(one) for one in lags.all]) * (ends > lags.stated[-1][-1])
    even = [widths * (ends <= one[-1]) for one in (*lags.further, *lags.slow)]
    return [shape / shape.sum() for shape in even] + [1.0 * (ends == one[-1]) for one in lags.echo]
