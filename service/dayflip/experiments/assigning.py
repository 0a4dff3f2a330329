"""A day's arms: those on record, or else a new draw, committed before it is returned."""

from collections.abc import Mapping
from datetime import UTC, date, datetime

from dayflip.design.timetable import Timetable
from dayflip.experiments import stored
from dayflip.experiments.assignments import Assignment, Schedule
from dayflip.experiments.rules import drawing
from dayflip.experiments.rules.drawing import State
from dayflip.experiments.state import Experiment, Place
from dayflip.storage.database import Database

ACTOR = "dayflip"
"""Who, in the audit trail, withdraws the mistaken history that a draw runs into."""


def timetables(
    database: Database, name: str, wanted: Mapping[Place, State], *, whole_days: bool = False
) -> tuple[Experiment, list[Timetable]]:
    """Draw these days, all or nothing. With `whole_days`, only if each has a single arm."""
    now = datetime.now(UTC)
    experiment, days = stored.apply(
        database, name, ACTOR, lambda store: drawing.draw(store, wanted, now, whole_days=whole_days)
    )
    return experiment, [experiment.timetable(day) for day in days]


def assign(
    database: Database, name: str, wanted: Mapping[Place, State], at: datetime | None = None
) -> list[Assignment]:
    """The arms at the instant `at`, which these days hold; without it, those of the whole days."""
    experiment, tables = timetables(database, name, wanted, whole_days=at is None)
    return [experiment.assignment(table, at) for table in tables]


def schedule(
    database: Database, name: str, first: date, last: date, market: str | None = None
) -> Schedule:
    with stored.reading(database, name) as store:
        places = drawing.schedule_places(store.experiment, first, last, market)
    experiment, tables = timetables(database, name, dict.fromkeys(places))
    return Schedule.of(experiment.config, tables)
