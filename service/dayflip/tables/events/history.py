"""History for a plan, from any source: with events and a second table, or without."""

from dayflip.design.events import Event, count_of, read_events, totals_of
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError, listed
from dayflip.tables.days import Days
from dayflip.tables.events.covariates import covariate_source
from dayflip.tables.history import History, read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.sources import (
    DATE,
    Source,
    Steps,
    steps_of,
    total_steps,
    with_covariates,
)
from dayflip.tables.table import read_table

HOURLY = 24
NAMING = {"covariates", "safe_covariates"}


def read_any_history(
    source: Source, options: HistoryOptions, covariate_table: object = None
) -> History:
    events = read_events(options.events) if options.events else None
    of_events = source.holds_events(events)
    if covariate_table is None and not of_events:
        return read_history(source.whole(), options, max_cells=source.max_cells)
    second = None
    if covariate_table is not None:
        second = covariate_source(covariate_table, options, source.max_cells)
    named = _listed(options.covariates) + _listed(options.safe_covariates)
    outside = {name: name for name in named if second and name in second}
    inside = [name for name in named if name not in outside]
    if of_events:
        setup, steps = _from_events(source, options, inside)
    else:
        own = {
            option: ",".join(name for name in _listed(names) if name in inside) or "none"
            for option, names in options.model_dump(include=NAMING, exclude_none=True).items()
        }
        first = options.model_copy(update=own)
        setup, series, reading = read_history(source.whole(), first, max_cells=source.max_cells)
        steps = steps_of(setup, Days(series, {}, reading))
    covariates, before = list(setup.covariates), steps.frame.width
    if second and (outside or options.covariates is None):
        steps = with_covariates(steps, setup, second, outside or None)
        covariates += steps.frame.columns[before:]
    again = HistoryOptions(
        **steps.options | setup.model_dump(include={"reward", "per", "timezone", "day_starts_at"}),
        covariates=",".join(covariates) or "none",
        safe_covariates=options.safe_covariates,
        steps=setup.steps if setup.step_minutes is None else None,
    )
    table = read_table(steps.frame.drop(DATE))
    found, series, reading = read_history(table, again, max_cells=source.max_cells)
    found = Setup.model_validate(found.model_dump() | {"events": setup.events})
    return History(found, series, steps.account(reading))


def _listed(names: str | None) -> list[str]:
    found = (name.strip() for name in (names or "").split(","))
    return [name for name in found if name.lower() not in ("", "none")]


def _from_events(
    source: Source, options: HistoryOptions, covariates: list[str]
) -> tuple[Setup, Steps]:
    events = read_events(options.events)
    reward = options.reward or (next(iter(events)) if len(events) == 1 else "reward")
    for option, name in {"reward": reward, "per": options.per}.items():
        if name and name not in events:
            raise InvalidError(
                f"Set `{option}` to one of the events: {listed([*events], 40)}.", option
            )
    setup = Setup(
        id="history",
        steps=options.steps or HOURLY,
        timezone=options.timezone or source.zone() or "UTC",
        day_starts_at=options.day_starts_at or "00:00",
        reward=reward,
        per=options.per or count_of(events, reward),
        covariates=covariates,
        events=events,
    )
    made = totals_of(events, covariates)
    definitions = {name: made.get(name) or Event(mean=name) for name in setup.columns}
    return setup, total_steps(source, definitions, setup, any_market=True)
