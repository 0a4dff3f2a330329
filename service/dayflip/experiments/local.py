"""An experiment held in memory, on the engine that the server runs: for studies and plans."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date

from dayflip.analysis.results import Assignment, Result
from dayflip.design.days import Day
from dayflip.design.draws import draw_day, draw_key, partner_of
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import ARMS, Arm, Setup
from dayflip.design.trajectory import Columns, read_state, read_trajectory
from dayflip.errors import ConflictError
from dayflip.experiments.readout import Readout


class LocalExperiment:
    """The daily loop without a server.

    >>> experiment = LocalExperiment(Setup(id="pricing", steps=1, seed=1))
    >>> for day in (date(2027, 1, number) for number in range(1, 7)):
    ...     action = experiment.assign(day).action
    ...     experiment.observe(day, {"reward": [10 + 2 * action]})
    >>> round(experiment.ate().estimate, 6)
    2.0
    """

    def __init__(self, config: Setup) -> None:
        self.config = config
        self.days: dict[tuple[str, date], Day] = {}
        self._key = draw_key(config)
        self._anchor: date | None = None
        self._assigned: Counter[str] = Counter()
        self._learned = dict.fromkeys(config.clocks, RunningStatistics.empty(config))

    def add_history(self, days: Iterable[tuple[date, Columns]], market: str | None = None) -> None:
        market = self.config.market_id(market)
        for day, columns in days:
            if (known := self.days.get((market, day))) and known.draw:
                raise ConflictError(f"{day} is a day of the experiment, not of history.", "day")
            trajectory = read_trajectory(self.config, market, day, columns)
            self.days[market, day] = Day(market, day, None, trajectory)

    def assign(
        self, day: date, state: Mapping[str, float | None] | None = None, market: str | None = None
    ) -> Assignment:
        market = self.config.market_id(market)
        if (market, day) not in self.days:
            first = read_state(self.config, state)
            self._anchor = self._anchor or day
            partner = self.days.get((market, partner_of(day, self._anchor)))
            draw = draw_day(
                self.config,
                self._key,
                market,
                day,
                first,
                anchor=self._anchor,
                partner=partner.draw if partner else None,
                assigned=self._assigned[market],
                learned=self._learned[market],
            )
            self.days[market, day] = Day(market, day, draw)
            self._assigned[market] += 1
        return Assignment.of(self.config, market, day, self.days[market, day].draw)

    def observe(
        self, day: date, columns: Columns, market: str | None = None, arm: Arm | None = None
    ) -> None:
        market = self.config.market_id(market)
        record = self.days.get((market, day))
        if record is None or record.trajectory is not None:
            raise ConflictError(f"{day} is not waiting for an observation.", "day")
        self.days[market, day] = record = record._replace(
            trajectory=read_trajectory(self.config, market, day, columns),
            ran=None if arm is None else ARMS.index(arm),
        )
        self._learned[market] = self._learned[market].add(self.config, record)

    def analysis(self) -> Readout:
        days = list(self.days.values())
        return Readout(self.config, days, dict(self._learned), anchor=self._anchor)

    def ate(self, level: float = 0.95, market: str | None = None) -> Result:
        return self.analysis().result(level, market)
