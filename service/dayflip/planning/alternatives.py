"""What other periods, and other answers about carry-over, would do to a planned test.

Each is replayed a few times, at one length and on the same dates as the planned test. That is
enough for a ratio of standard errors, by which the planned test's days are then scaled.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dayflip.analysis.crosschecks import withheld_share
from dayflip.design.setup import MAX_CARRYOVER_DAYS
from dayflip.fields import MINUTES_A_DAY, duration_of, minutes_of
from dayflip.planning.goal import Alternative, Length
from dayflip.planning.periods import candidates
from dayflip.planning.power import LONGEST_PLAN, textbook_lift
from dayflip.planning.trials import Trial
from dayflip.stats.arrays import Floats, divide
from dayflip.stats.intervals import shared_level

DAYS, BLOCKS = 28, 10
"""The least that is replayed. With fewer blocks, learning the carry-over adds error of its own."""
FEWER_RUNS = 3
"""A standard error varies far less than an error does, so it needs fewer runs by this factor."""
FEWEST_RUNS = 4
CARRYOVERS = 0, 60, 180, MINUTES_A_DAY
"""In minutes: none, one ride, one shift's rush, and the day that is assumed if none is stated."""

Name = tuple[str | None, str]
"""A trial's carry-over and period."""


class Comparison:
    """`room` is the longest test that the history can hold, and `runs` those of the plan."""

    def __init__(self, planned: Trial, room: int, runs: int) -> None:
        self._planned, self._runs = planned, max(runs // FEWER_RUNS, FEWEST_RUNS)
        self._room = room
        self._noise: dict[Name, float] = {}
        self._periods, self._carryovers = (
            [one for one in trials if one.length(0) <= room]
            for trials in (_periods(planned), _carryovers(planned))
        )
        self._trials = {_name(one): one for one in (*self._periods, *self._carryovers)}
        self.work = self._runs * sum(
            planned.history + self._days(one) for one in self._trials.values()
        )
        """Days that `replay` will play."""

    def replay(self, tick: Callable[[int], None]) -> None:
        self._noise = {name: self._noise_of(trial, tick) for name, trial in self._trials.items()}

    def best_period(self) -> Trial:
        """The one that needs the fewest days; of several, the one with the least error."""

        def cost(trial: Trial) -> tuple[float, float]:
            noise = self._noise[_name(trial)]
            return _needed(trial, noise) or math.inf, noise

        tried = (one for one in self._periods if not math.isnan(self._noise[_name(one)]))
        return min(tried, key=cost, default=self._planned)

    def alternatives(
        self, planned: Trial, rows: Sequence[Length], needed: int | None
    ) -> tuple[list[Alternative], list[Alternative]]:
        """By period and by carry-over. `planned` is one of the periods, and the rest is its own."""
        noise = self._noise
        # The planned test's replays say what a unit of the textbook's lift is really worth.
        known = [row for row in rows if row.detectable is not None]
        nearest = min(known, key=lambda row: abs(math.log(row.days / (needed or LONGEST_PLAN))))
        days, lift = nearest.days, nearest.detectable or 0.0
        if needed and needed > rows[0].days:
            days, lift = needed, abs(planned.goal.lift)
        unit = lift / float(_textbook(planned, np.array(days)))

        def alternative(trial: Trial) -> Alternative:
            carryover, period = name = _name(trial)
            error = float(divide(noise[name], noise[_name(planned)], 1.0))
            return Alternative(
                carryover=carryover,
                period=period,
                days_needed=needed if name == _name(planned) else _needed(trial, unit * error),
                error=error if math.isfinite(error) else None,
            )

        ladder = [planned if one is self._planned else one for one in self._carryovers]
        return list(map(alternative, self._periods)), list(map(alternative, ladder))

    def _days(self, trial: Trial) -> int:
        return min(
            trial.length(max(DAYS, BLOCKS * trial.block)), self._room // trial.block * trial.block
        )

    def _noise_of(self, trial: Trial, tick: Callable[[int], None]) -> float:
        """The standard error that one day would have."""
        errors = trial.replay(days := self._days(trial), self._runs, tick)[2]
        errors = errors[~np.isnan(errors)]
        return float(errors.mean() * math.sqrt(days)) if len(errors) else math.nan


def _periods(planned: Trial) -> list[Trial]:
    past, goal, setup = planned.past, planned.goal, planned.past.setup
    others = candidates(setup) if setup.carryover is not None else []
    periods = {minutes_of(one): one for one in [*(r.duration(setup) for r in others), setup.period]}
    return [
        Trial.of(past, goal, planned.history, setup.carryover, period)
        for _, period in sorted(periods.items())
    ]


def _carryovers(planned: Trial) -> list[Trial]:
    """The usual answers, the stated one, and twice that. Unstated comes first."""
    stated = planned.past.setup.carryover_minutes
    longer = min(2 * (stated or 0), MAX_CARRYOVER_DAYS * MINUTES_A_DAY)
    trials = {
        minutes: Trial.of(planned.past, planned.goal, planned.history, duration_of(minutes), None)
        for minutes in {*CARRYOVERS, longer} - {stated}
    }
    trials[-1 if stated is None else stated] = planned
    return [trials[minutes] for minutes in sorted(trials)]


def _name(trial: Trial) -> Name:
    return trial.past.setup.carryover, trial.past.setup.period


def _textbook(trial: Trial, days: Floats) -> Floats:
    setup, goal = trial.past.setup, trial.goal
    level, power = (
        shared_level(goal.level, len(setup.arms) - 1),
        goal.power / (1 - withheld_share(setup)),
    )
    return textbook_lift(days, trial.block, level, power)


def _needed(trial: Trial, noise: float) -> int | None:
    days = np.arange(trial.length(0), LONGEST_PLAN + 1, trial.block)
    enough = days[noise * _textbook(trial, days.astype(float)) <= abs(trial.goal.lift)]
    return int(enough[0]) if len(enough) else None
