"""Simulated markets as clients of the service, over HTTP."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from dayflip.analysis.results import Result
from dayflip.client import Client
from dayflip.errors import ConflictError
from dayflip_sim.environments.base import FIRST_DATE, Day, Environment, Truth
from dayflip_sim.report import print_table, progress

Dates = Iterable[tuple[date, Mapping[str, Day]]]


class Drawn(NamedTuple):
    enrolled: bool
    actions: int | list[int]
    """One for the day, or one for each step."""
    shown: str


@dataclass
class Traffic:
    """The daily loop of one experiment that exists on the server."""

    client: Client
    id: str
    dates: Dates
    version: int = 0

    def play(self) -> Iterator[str]:
        """Assign, run and observe each date, and say what it ran. A stop ends it."""
        period = self.client.experiment(self.id).period
        draw = self._assign if period == "1d" else self._schedule
        for day, markets in self.dates:
            # One by one: asking for all markets would also assign those that lack this date.
            drawn = {market: draw(day, market, one) for market, one in markets.items()}
            if not all(one.enrolled for one in drawn.values()):
                return
            if drawn:
                played = {name: markets[name].play(one.actions) for name, one in drawn.items()}
                self.version = self.client.observe_all(self.id, day, played).version
            yield next(iter(drawn.values())).shown if len(drawn) == 1 else ""

    def _assign(self, day: date, market: str, simulated: Day) -> Drawn:
        arm = self.client.assign(self.id, day, simulated.state, market)
        return Drawn(arm.enrolled, arm.action, f"{arm.arm:9} p={arm.probability:.2f}")

    def _schedule(self, day: date, market: str, simulated: Day) -> Drawn:
        schedule = self.client.schedule(self.id, day, day, market)
        [drawn], shown = schedule.days, "".join("-+"[one.action] for one in schedule.periods)
        return Drawn(drawn.enrolled, drawn.actions, f"{shown:16.16}")

    def result(self) -> Result:
        return self.client.ate(self.id, min_version=self.version)


def connect(url: str | None = None, key: str | None = None) -> Client:
    """A simulation must not mistake the fallback for an assignment."""
    return Client(url, key, fallback=False)


def create(client: Client, name: str, settings: Mapping[str, Any]) -> str:
    """Create the experiment. Without an `id` in `settings`, it is `name`, numbered if taken."""
    if settings.get("id") is not None:
        return client.create(settings).id
    taken = {experiment.id for experiment in client.experiments()}
    while True:
        free = next(id_ for id_ in _numbered(name) if id_ not in taken)
        try:
            return client.create({**settings, "id": free}).id
        except ConflictError:
            taken.add(free)


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def start(
    client: Client, name: str, environment: Environment, days: int, seed: int, **options: Any
) -> Traffic:
    """Create an experiment on `environment`; `options` are further fields of it."""
    # Its own market, or other experiments on the server would be taken to overlap with it.
    market, simulated = f"simulated-{name}-{seed}", environment.days(np.random.default_rng(seed))
    dates = ((FIRST_DATE + timedelta(day), {market: next(simulated)}) for day in range(days))
    settings = {**environment.settings(), "markets": [{"id": market}], "carryover": "0"}
    return Traffic(client, create(client, name, settings | {"seed": seed} | options), dates)


def play(experiments: Sequence[Traffic], days: int, pace: float = 0.0) -> None:
    """Run the experiments side by side, a date every `pace` seconds, each with a progress bar."""
    with progress() as bar:
        running = [(one, one.play(), bar.add_task(one.id, total=days)) for one in experiments]
        width = max(len(one.id) for one in experiments)
        for day in range(1, days + 1):
            due = time.monotonic() + pace
            for one, dates, task in running:
                if (ran := next(dates, None)) is not None:
                    if pace and not bar.disable and (so_far := one.result().estimate) is not None:
                        ran += f"  estimate {so_far:+,.2f}"
                    bar.update(task, advance=1, description=f"{one.id:{width}}  {ran}")
            # An experiment that someone stops ends early.
            if day == days or all(task.completed < day for task in bar.tasks):
                break
            time.sleep(max(0, due - time.monotonic()))


def print_results(results: Sequence[tuple[Result, Truth]], *, relative: bool = False) -> None:
    """The allocation and the estimate beside the truth, which is a share if `relative`."""
    columns = [_figures(result, truth, relative) for result, truth in results]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print_table("", ["", *(result.experiment for result, _ in results)], rows)
    for result, _ in results:
        print(f"{result.experiment}: {result.verdict.sentence}")
        for warning in result.warnings:
            print(f"  Warning: {warning.message} {warning.action}")


def _figures(result: Result, truth: Truth, relative: bool) -> dict[str, str]:
    def shown(*values: float | None) -> str:
        spec = "+.1%" if relative else "+.2f"
        return "-" if None in values else " to ".join(f"{value:{spec}}" for value in values)

    effect, allocation = result.relative if relative else result, result.allocation
    sigma = allocation and allocation.sigma
    return {
        "Days with treatment / control": f"{result.days.treatment} / {result.days.control}",
        "Spread, treatment / control": (
            f"{sigma.treatment:,.2f} / {sigma.control:,.2f}" if sigma else "-"
        ),
        "Chance of treatment next": f"{allocation.probability:.2f}" if allocation else "-",
        "Estimate": shown(effect.estimate),
        "95% interval": shown(*(effect.ci or [None])),
        "Truth": shown(truth.effect) + f" ± {truth.se:.2f}" * bool(truth.se),
    }
