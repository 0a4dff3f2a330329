"""An experiment's analysis, with what only its own record knows: the ledger and the allocation."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime

from dayflip.analysis.engine import Analysis
from dayflip.analysis.panel import Overlaps, Panel, in_order
from dayflip.analysis.results import Amendment, ByArm, CurrentAllocation, Result
from dayflip.design.days import Day
from dayflip.design.periods import Rhythm, rhythm_of
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import Setup
from dayflip.experiments.ledger import Ledger, online


class Readout(Analysis):
    """`days` come in any order, history included; `anchor` is the first date ever assigned.

    `rhythm` is None until the first draw.
    """

    def __init__(
        self,
        setup: Setup,
        days: Sequence[Day],
        learned: Mapping[str, RunningStatistics],
        *,
        anchor: date | None,
        rhythm: Rhythm | None = None,
        version: int = 0,
        now: datetime | None = None,
        stopped: bool = False,
        overlaps: Overlaps | None = None,
        amendments: Sequence[Amendment] = (),
    ) -> None:
        days, self.version, self._learned = in_order(setup, days), version, learned
        self._amendments = [one for one in amendments if one.after_launch]
        self._undecided = rhythm is None and setup.period == "auto"
        self._rhythm = rhythm or rhythm_of(setup, "1d" if self._undecided else None)
        panel = Panel.of_days(
            setup,
            days,
            rhythm=self._rhythm,
            anchor=anchor,
            now=now or datetime.now(UTC),
            stopped=stopped,
            overlaps=overlaps,
        )
        super().__init__(panel)
        # The panel has the values now, and a second copy would last as long as the analysis.
        self._days = [day._replace(trajectory=None) for day in days]

    def result(self, level: float = 0.95, market: str | None = None) -> Result:
        result = super().result(level, market)
        markets = [
            one.model_copy(update={"allocation": self._allocation(one.id)})
            for one in result.markets
        ]
        return result.model_copy(
            update={
                "version": self.version,
                "amendments": self._amendments,
                "period": None if self._undecided else result.period,
                "online": online(self.panel, self._days, self.panel.within(market)),
                "markets": markets,
                "allocation": markets[0].allocation if len(markets) == 1 else None,
            }
        )

    def ledger(self, market: str | None = None) -> Ledger:
        return Ledger(self.panel, self._days, self._rhythm, self.panel.within(market))

    def _allocation(self, market: str) -> CurrentAllocation:
        setup = self.panel.setup
        assigned = int(self.panel.live[self.panel.spans[setup.market_index(market)]].sum())
        adaptive = self._learned[market].allocation(setup, assigned) if assigned else None
        probability, sigma = (1 in setup.live_actions) / len(setup.live_actions), None
        if adaptive:
            probability, sigma = adaptive[0].probability, adaptive[0].sigma
        return CurrentAllocation(probability=probability, sigma=ByArm.of(sigma))
