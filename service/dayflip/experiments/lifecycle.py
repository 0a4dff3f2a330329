"""Creating and stopping an experiment."""

from datetime import UTC, datetime

from sqlalchemy.exc import IntegrityError

from dayflip.design.draws import draw_key
from dayflip.design.running import RunningStatistics
from dayflip.errors import ConflictError, TooLargeError
from dayflip.experiments.config import Config
from dayflip.experiments.stored import Experiment, MarketState, changing, find
from dayflip.storage import queries, tables
from dayflip.storage.database import Database

MAX_MODEL_BYTES = 128 * 2**20


def create(database: Database, config: Config, actor: str) -> Experiment:
    if len(config.markets) * RunningStatistics.empty(config).flat().nbytes > MAX_MODEL_BYTES:
        raise TooLargeError(
            f"These markets' running statistics would pass {MAX_MODEL_BYTES >> 20} MiB."
            " Use fewer steps, state columns or markets.",
            "markets",
        )
    row = {
        "id": config.id,
        "config": config.model_dump_json(),
        "draw_key": draw_key(config),
        "version": 0,
        "created_at": datetime.now(UTC),
    }
    with database.write() as connection:
        try:
            queries.insert(connection, tables.experiments, [row])
        except IntegrityError:
            raise ConflictError(f"{config.id!r} exists already; choose another id.", "id") from None
        markets = [vars(MarketState(config.id, market)) for market in config.clocks]
        queries.insert(connection, tables.markets, markets)
        queries.put_on_record(connection, actor, "create", {"experiment": config.id})
        return find(connection, config.id)


def stop(
    database: Database, name: str, actor: str, *, immediate: bool = False, reason: str | None = None
) -> Experiment:
    """Stop from each market's next day, or at once. Stopping again changes nothing."""
    with changing(database, name) as (connection, experiment):
        if experiment.interrupted_at or (experiment.stopped_at and not immediate):
            connection.rollback()
            return find(connection, name)
        now = datetime.now(UTC)
        row = {"id": name, "stopped_at": experiment.stopped_at or now}
        if immediate:
            row["interrupted_at"] = now
            since = {}
            for market, latest, observed in queries.latest_assigned(connection, name):
                today = experiment.config.clocks[market].day_at(now)
                # A platform that names its own days may still be running one before today's date.
                since[market] = today if latest == observed else min(today, latest)
            queries.interrupt(connection, name, since)
        queries.update(connection, tables.experiments, [row])
        action = "stop_immediately" if immediate else "stop"
        queries.put_on_record(connection, actor, action, {"experiment": name, "detail": reason})
        return find(connection, name)
