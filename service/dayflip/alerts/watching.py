"""Checking an experiment whose data has changed, with nobody reading /ate.

No queue is needed to find the work. A standing is stored with the version that it was made from,
so the commit that raises an experiment's version is also what makes its check due.
"""

from datetime import UTC, datetime, time, timedelta

from dayflip.alerts import messages
from dayflip.alerts.standing import Standing, events_between
from dayflip.alerts.targets import targets_in
from dayflip.errors import listed
from dayflip.experiments import lifecycle, reading
from dayflip.experiments.state import Experiment
from dayflip.storage import outbox, queries, standings, tables
from dayflip.storage.database import Database

ACTOR = "stop on harm"
LEASE = timedelta(seconds=20)
"""How long others leave a check to the worker that took it, in case that worker has died."""
REST = 10
"""An experiment that changes all the time is left alone for this many times its check's length."""


def check_next(database: Database) -> bool:
    """Check the experiment that has waited longest. False if none is waiting."""
    started = datetime.now(UTC)
    taken = standings.take_next(database, started, started + LEASE)
    if taken is None:
        return False
    snapshot = reading.snapshot(database, taken.experiment)
    after = Standing.of(snapshot.analysis())
    # Before the standing is stored, so that a crash in between repeats the stop and cannot skip it.
    experiment = _stop_harm(database, snapshot.experiment, after)
    stop = {"stopped": bool(experiment.stopped_at), "stop_reason": experiment.stop_reason}
    after = after.model_copy(update=stop)
    before = Standing.model_validate_json(taken.standing or "{}")
    version, now = snapshot.experiment.version, datetime.now(UTC)
    checked = {
        "version": version,
        "standing": after.model_dump_json(),
        "checked_at": now,
        "not_before": now + REST * (now - started),
        # With no write, a result changes only when the date in UTC does and days fall overdue.
        "stale_at": datetime.combine(started.date() + timedelta(1), time(), UTC),
    }
    with database.write() as connection:
        if standings.replace(connection, taken, checked):
            events = list(events_between(before, after))
            alerts = [
                outbox.new_alert(
                    target.id, messages.payload(event, experiment.id, version, now), now
                )
                for target in (targets_in(connection) if events else ())
                for event in events
                if target.wants(experiment.id, event.type)
            ]
            queries.insert(connection, tables.alerts, alerts)
    return True


def current(database: Database) -> dict[str, tuple[Standing, datetime]]:
    """Each unarchived experiment's latest standing, and when it was checked."""
    with database.connect() as connection:
        rows = standings.of_unarchived(connection)
    return {name: (Standing.model_validate_json(standing), at) for name, standing, at in rows}


def _stop_harm(database: Database, experiment: Experiment, standing: Standing) -> Experiment:
    """Drop each arm that fails a guardrail, or stop at once if only the baseline would be left."""
    config = experiment.config
    failed = [one for one in standing.failed if one.arm not in config.dropped]
    if not (config.stop_on_harm and failed) or config.aa or experiment.stopped_at:
        return experiment
    reason = (
        f"A guardrail failed: {listed([f'{one.metric} under {one.arm}' for one in failed], 2)}."
    )
    dropped = list(dict.fromkeys([*config.dropped, *(one.arm for one in failed)]))
    if len(dropped) < len(config.arms) - 1:
        return lifecycle.amend(database, experiment.id, ACTOR, {"dropped": dropped}, reason=reason)
    return lifecycle.stop(database, experiment.id, ACTOR, immediate=True, reason=reason)
