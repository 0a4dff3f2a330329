"""Creating and stopping an experiment."""

from datetime import UTC, datetime

from sqlalchemy.exc import IntegrityError

from dayflip.design.running import RunningStatistics
from dayflip.errors import ConflictError, TooLargeError
from dayflip.experiments import stored
from dayflip.experiments.config import Config
from dayflip.experiments.rules import stopping
from dayflip.experiments.state import Change, Experiment, MarketState, Store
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
    experiment = Experiment.new(config, datetime.now(UTC))
    with database.write() as connection:
        try:
            queries.insert(connection, tables.experiments, [stored.experiment_row(experiment)])
        except IntegrityError:
            raise ConflictError(f"{config.id!r} exists already; choose another id.", "id") from None
        empty = RunningStatistics.empty(config)
        markets = [stored.market_row(experiment, MarketState(one, empty)) for one in config.clocks]
        queries.insert(connection, tables.markets, markets)
        queries.put_on_record(connection, actor, "create", {"experiment": config.id})
        return stored.find(connection, config.id)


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
