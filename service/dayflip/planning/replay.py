"""Real days, played through the engine as an experiment whose effect is known."""

from collections.abc import Iterator
from datetime import date, timedelta

from dayflip.design.setup import Setup
from dayflip.design.trajectory import Series, named
from dayflip.experiments.local import LocalExperiment


def span(series: Series) -> tuple[date, int]:
    """The first date, and the number of dates up to the last, gaps included."""
    first = min(min(days) for days in series.values())
    return first, (max(max(days) for days in series.values()) - first).days + 1


def replay(
    config: Setup, series: Series, start: date, *, days: int, history: int, lift: float
) -> Iterator[LocalExperiment]:
    """Run `days` dates from `start`, after `history` dates of history, yielding after each.

    A treated day's reward is its real one times 1 + `lift`, so the true relative effect is `lift`.
    A date that a market lacks is skipped there. `config.seed` fixes the draws.
    """
    experiment = LocalExperiment(config)
    before = [start + timedelta(offset) for offset in range(-history, 0)]
    for market, own in series.items():
        experiment.add_history(((d, named(config, own[d])) for d in before if d in own), market)
    for day in (start + timedelta(offset) for offset in range(days)):
        for market, own in series.items():
            if day in own:
                state = dict(zip(config.state, own[day][config.state_rows, 0], strict=True))
                action = experiment.assign(day, state, market).action
                experiment.observe(day, named(config, own[day], lift * action), market)
        yield experiment
