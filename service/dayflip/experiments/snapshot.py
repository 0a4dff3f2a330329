"""All of an experiment at one version, as the analysis and the exports take it."""

from datetime import UTC, datetime
from typing import NamedTuple, Self

from dayflip.analysis.panel import Overlaps
from dayflip.design.days import Day
from dayflip.design.running import RunningStatistics
from dayflip.experiments.readout import Readout
from dayflip.experiments.state import Experiment, Store


class Snapshot(NamedTuple):
    experiment: Experiment
    days: list[Day]
    """Without those that were withdrawn."""
    learned: dict[str, RunningStatistics]
    overlaps: Overlaps | None = None

    @classmethod
    def of(cls, store: Store) -> Self:
        ids = store.experiment.config.clocks
        days = [day for day in store.days(ids).values() if not day.blank]
        learned = {market: state.learned for market, state in store.markets(ids).items()}
        return cls(store.experiment, days, learned)

    def analysis(self, now: datetime | None = None) -> Readout:
        experiment = self.experiment
        return Readout(
            experiment.config,
            self.days,
            self.learned,
            anchor=experiment.anchor,
            rhythm=experiment.rhythm,
            version=experiment.version,
            now=now or datetime.now(UTC),
            stopped=experiment.stopped_at is not None,
            overlaps=self.overlaps,
            amendments=experiment.amendments,
        )
