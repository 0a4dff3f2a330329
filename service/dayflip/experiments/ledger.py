"""The record of assigned days, and the online estimate that follows from it alone."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from dayflip.analysis.panel import Panel
from dayflip.analysis.results import ByArm, Online
from dayflip.design.days import Day, arm_that_ran
from dayflip.design.periods import Rhythm
from dayflip.experiments.assignments import Flag, LedgerRow
from dayflip.stats.arrays import Bools, Floats, Ints
from dayflip.stats.intervals import Clusters
from dayflip.stats.scores import arm_scores
from dayflip.stats.values import Value


def opening_values(panel: Panel, days: Sequence[Day], rows: Ints) -> Floats:
    """(arms, days) mean rewards under each arm, as adaptive days' blocks foresaw them."""
    states = len(panel.setup.state)
    stored = [draw.values for row in rows.tolist() if (draw := days[row].draw)]
    return (
        Value.from_flat(np.array(stored).reshape(len(rows), -1, 1 + 2 * states))
        .at(panel.first_states[rows, None])
        .T
    )


def online(panel: Panel, days: Sequence[Day], within: Bools) -> Online:
    reward = panel.means(panel.setup.reward)
    rows = np.flatnonzero(within & panel.draws.adaptive & ~np.isnan(reward))
    if not len(rows):
        return Online()
    draws = panel.draws.take(rows)
    control, treatment = arm_scores(reward[rows], draws, opening_values(panel, days, rows))[:2]
    mean = Clusters.of(np.zeros_like(rows), draws.block).mean(treatment - control)
    return Online(estimate=mean.value, se=mean.se if np.ptp(draws.block) else None, days=len(rows))


class Ledger(Sequence[LedgerRow]):
    """In order of date and then market. A row is built when it is read, so a page is cheap."""

    def __init__(self, panel: Panel, days: Sequence[Day], rhythm: Rhythm, within: Bools) -> None:
        rows = np.flatnonzero(within & panel.live)
        self._panel, self._days, self._rhythm = panel, days, rhythm
        self._rows = rows[np.argsort(panel.dates[rows], kind="stable")]

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> LedgerRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[LedgerRow]: ...
    def __getitem__(self, index: int | slice) -> LedgerRow | list[LedgerRow]:
        if isinstance(index, slice):
            return [self._row(row) for row in self._rows[index].tolist()]
        return self._row(int(self._rows[index]))

    def _row(self, row: int) -> LedgerRow:
        panel, day = self._panel, self._days[row]
        reward = float(panel.means(panel.setup.reward)[row])
        missing = int(panel.missing_steps[row]) if panel.observed[row] else None
        predicted = None
        if panel.draws.adaptive[row]:
            control, treatment = opening_values(panel, self._days, np.array([row]))[:2, 0].tolist()
            predicted = ByArm(control=control, treatment=treatment)
        flags: dict[Flag, object] = {
            "pending": panel.pending[row],
            "overdue": panel.overdue[row],
            "filled": missing and not panel.sparse[row],
            "mostly_missing": panel.sparse[row],
            "wrong_arm": panel.wrong_arm[row],
            "revised": day.revisions,
            "excluded": panel.excluded[row],
            "stopped": day.cut_at is not None,
            "dropped": day.draw and not dict(day.dropped).keys().isdisjoint(day.draw.actions),
        }
        return LedgerRow.of(
            panel.setup,
            self._rhythm,
            day,
            mean_reward=None if np.isnan(reward) else reward,
            predicted=predicted,
            missing_steps=missing,
            ran=arm_that_ran(panel.setup.arms, day.ran),
            excluded=day.excluded,
            flags=[flag for flag, raised in flags.items() if raised],
        )
