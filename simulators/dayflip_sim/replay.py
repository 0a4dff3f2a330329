"""A user's real series with a known lift, to check the interval's coverage on their own data."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import numpy as np

from dayflip.design.setup import Setup
from dayflip.design.trajectory import Columns, Series, named
from dayflip.errors import InvalidError
from dayflip.experiments.local import LocalExperiment
from dayflip.stats.arrays import Floats
from dayflip_sim.designs import RunEstimate, actions_on
from dayflip_sim.environments.base import Day, Policy, Trajectory


@dataclass(frozen=True)
class Replay:
    """The second arm multiplies the real reward by 1 + `lift`, its true relative effect."""

    config: Setup
    series: Series
    days: int = 28
    history: int = 56
    lift: float = 0.05

    def __post_init__(self) -> None:
        if (length := span(self.series)[1]) < self.history + self.days:
            raise InvalidError(
                f"The file spans {length} days, too few for {self.history} of history and"
                f" {self.days} of experiment. Ask for fewer of either.",
                "days",
            )

    def start(self, rng: np.random.Generator) -> date:
        """Any first date that leaves room for the history and the experiment."""
        first, length = span(self.series)
        return first + timedelta(int(rng.integers(self.history, length - self.days + 1)))

    def play(self, start: date, seed: int) -> LocalExperiment:
        """The whole loop in memory. A date that a market lacks is skipped there."""
        experiment = LocalExperiment(self.config.model_copy(update={"seed": seed}))
        for market in self.series:
            experiment.add_history(self.before(start, market), market)
        for today, markets in self.dates(start):
            for market, day in markets.items():
                actions = actions_on(experiment, today, day.state, market)
                experiment.observe(today, day.play(actions), market)
        return experiment

    def run(self, rng: np.random.Generator) -> RunEstimate | None:
        """The relative effect of one replay in memory, in percent; None if it gave no interval."""
        relative = self.play(self.start(rng), int(rng.integers(2**63))).ate().relative
        if relative.estimate is None or relative.ci is None:
            return None
        return RunEstimate(*(100 * share for share in (relative.estimate, *relative.ci)))

    def before(self, start: date, market: str) -> list[tuple[date, Columns]]:
        return [
            (day, named(self.config, values))
            for day, values in self.series[market].items()
            if 0 < (start - day).days <= self.history
        ]

    def dates(self, start: date) -> Iterator[tuple[date, dict[str, Day]]]:
        """Each date of the experiment, with the day of every market that has it."""
        for day in (start + timedelta(offset) for offset in range(self.days)):
            real = {market: own[day] for market, own in self.series.items() if day in own}
            yield (
                day,
                {m: Day(v.shape[1], {}, partial(self._play, v)) for m, v in real.items()},
            )

    def _play(self, real: Floats, policy: Policy) -> Trajectory:
        treated = np.array([policy(step, ()) == 1 for step in range(real.shape[1])])
        columns = dict(zip(self.config.columns, real, strict=True))
        return columns | {self.config.reward: real[0] * (1 + self.lift * treated)}


def span(series: Series) -> tuple[date, int]:
    """The first date, and the number of dates up to the last, gaps included."""
    first = min(min(days) for days in series.values())
    return first, (max(max(days) for days in series.values()) - first).days + 1
