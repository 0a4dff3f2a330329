"""Creating, amending, stopping, copying, archiving and deleting an experiment."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy.exc import IntegrityError

from dayflip.design.running import RunningStatistics
from dayflip.design.trajectory import named, rearranged
from dayflip.errors import ConflictError
from dayflip.experiments import observing, overlaps, stored
from dayflip.experiments.config import Config
from dayflip.experiments.overlaps import Visible
from dayflip.experiments.rules import amending, stopping
from dayflip.experiments.state import Change, Entry, Experiment, MarketState, Store
from dayflip.experiments.stored import Stored
from dayflip.storage import queries, tables
from dayflip.storage.database import Database

AFRESH: dict[str, Any] = {"dropped": [], "earlier_planned_days": [], "default_market": None}
"""Settings that record what befell an experiment, and so are not copied."""


def create(
    database: Database,
    config: Config,
    actor: str,
    note: str | None = None,
    *,
    visible: Visible = None,
) -> Experiment:
    amending.check_size(config)
    now = datetime.now(UTC)
    with database.write() as connection:
        experiment = Experiment.new(config, now)
        try:
            queries.insert(connection, tables.experiments, [stored.experiment_row(experiment)])
        except IntegrityError:
            raise ConflictError(
                f"{config.id!r} exists already; choose another name.", "id"
            ) from None
        if version := queries.version_after_deletion(connection, config.id):
            experiment = replace(experiment, version=version, epoch=version)
            queries.update(connection, tables.experiments, [stored.experiment_row(experiment)])
        empty = RunningStatistics.empty(config)
        markets = [stored.market_row(experiment, MarketState(one, empty)) for one in config.clocks]
        queries.insert(connection, tables.markets, markets)
        overlaps.keep_apart(Stored(connection, experiment), now, visible)
        queries.put_on_record(
            connection, actor, "create", {"experiment": config.id, "detail": note}
        )
        return experiment


def amend(
    database: Database,
    name: str,
    actor: str,
    changes: Mapping[str, Any],
    *,
    reason: str,
    visible: Visible = None,
) -> Experiment:
    with stored.changing(database, name) as store:
        now, old = datetime.now(UTC), store.experiment.config
        change = amending.amend(store, changes, reason=reason, actor=actor, now=now)
        after = stored.conclude(store, change, actor)
        reach = [(one.clocks.keys(), one.excludes, one.exclusive) for one in (old, after.config)]
        if reach[0] != reach[1] and not after.stopped_at:
            overlaps.keep_apart(Stored(store.connection, after), now, visible)
        return after


def stop(
    database: Database,
    name: str,
    actor: str,
    *,
    immediate: bool = False,
    reason: str | None = None,
    serve: str | None = None,
) -> Experiment:
    def rule(store: Store) -> Change:
        now = datetime.now(UTC)
        return stopping.stop(
            store, actor=actor, now=now, immediate=immediate, reason=reason, serve=serve
        )

    return stored.change(database, name, actor, rule)


def copy(
    database: Database,
    name: str,
    actor: str,
    changes: Mapping[str, Any],
    *,
    history: bool = True,
    visible: Visible = None,
) -> Experiment:
    """A new experiment with these settings but for `changes`, and as much history as fits it."""
    with stored.reading(database, name) as store:
        old = store.experiment.config
        days = store.days(old.clocks).values() if history else ()
    new = amending.configured(old, AFRESH | dict(changes))
    reports = [
        observing.Report(
            day.day,
            named(new, rearranged(day.trajectory, [*old.columns], [*new.columns])),
            day.market,
        )
        for day in days
        if day.trajectory is not None
        and not (day.draw or day.excluded or day.premature)
        and amending.history_fits(day, old, new)
    ]
    create(database, new, actor, copy_note(name), visible=visible)
    most = observing.MAX_VALUES // (len(new.columns) * new.steps)
    for first in range(0, len(reports), most):
        observing.record(database, new.id, reports[first : first + most], actor, kind="history")
    with stored.reading(database, new.id) as store:
        return store.experiment


def copy_note(original: str) -> str:
    """What the audit trail says of a copy's creation."""
    return f"A copy of {original!r}."


def set_archived(database: Database, name: str, actor: str, *, archived: bool) -> Experiment:
    """An archived experiment is left out of lists, and is otherwise as it was."""

    def rule(store: Store) -> Change:
        experiment = store.experiment
        if archived == bool(experiment.archived_at):
            return Change()
        if not experiment.stopped_at:
            raise ConflictError(f"{name!r} is running; stop it before you archive it.")
        after = replace(experiment, archived_at=datetime.now(UTC) if archived else None)
        return Change(after, entries=[Entry("archive" if archived else "unarchive")])

    return stored.change(database, name, actor, rule)


def delete(database: Database, name: str, actor: str, *, confirm: str | None = None) -> None:
    """Erase all but the audit trail. If there is anything to lose, `confirm` must be the name."""
    with stored.changing(database, name) as store:
        connection, experiment = store.connection, store.experiment
        count = queries.count_days(connection, name)
        if confirm != name and (count or experiment.serve or confirm is not None):
            serving = f" and is serving {experiment.serve!r}" if experiment.serve else ""
            raise ConflictError(
                f"{name!r} holds {count} day{'s' * (count != 1)}{serving}. To delete it for good,"
                " give its id as `confirm` in the query; to keep it out of sight, archive it.",
                "confirm",
            )
        queries.erase(connection, name)
        queries.upsert(connection, tables.deleted, [{"id": name, "version": experiment.version}])
        entry = {"experiment": name, "detail": f"days deleted: {count}"}
        queries.put_on_record(connection, actor, "delete", entry)
