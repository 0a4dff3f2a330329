"""A day's arm: the one on record, or else a new draw, committed before it is returned."""

from collections.abc import Mapping
from datetime import date

from sqlalchemy import Connection

from dayflip.analysis.results import Assignment
from dayflip.design.days import Day
from dayflip.design.draws import draw_day, partner_of
from dayflip.design.trajectory import read_state
from dayflip.errors import ConflictError
from dayflip.experiments import stored
from dayflip.experiments.stored import Experiment, Place
from dayflip.storage import queries, tables
from dayflip.storage.database import Database

State = Mapping[str, float | None] | None


def assign(database: Database, name: str, wanted: Mapping[Place, State]) -> list[Assignment]:
    """Answer for one day of each of some markets, all or nothing."""
    with database.read() as connection:
        experiment = stored.find(connection, name)
        days = stored.load_days(connection, experiment.config, wanted)
    if _to_draw(experiment, wanted, days):
        with stored.changing(database, name) as (connection, experiment):
            days = _draw(connection, experiment, wanted)
    draws = {place: day.draw for place, day in days.items() if not day.interrupted}
    return [Assignment.of(experiment.config, *place, draws.get(place)) for place in wanted]


def _to_draw(
    experiment: Experiment, wanted: Mapping[Place, State], days: Mapping[Place, Day]
) -> list[Place]:
    places = [place for place in wanted if place not in days or days[place].draw is None]
    if experiment.stopped_at is None:
        return places
    if experiment.interrupted_at:
        return []
    clocks, stopped_at = experiment.config.clocks, experiment.stopped_at
    return [(market, day) for market, day in places if day == clocks[market].day_at(stopped_at)]


def _draw(
    connection: Connection, experiment: Experiment, wanted: Mapping[Place, State]
) -> dict[Place, Day]:
    config, name = experiment.config, experiment.id
    anchor = experiment.anchor or min(day for _, day in wanted)
    partners = {(market, day): (market, partner_of(day, anchor)) for market, day in wanted}
    days = stored.load_days(connection, config, [*wanted, *partners.values()])
    places = _to_draw(experiment, wanted, days)
    if not places:
        # Another caller got the lock first.
        connection.rollback()
        return days
    markets = stored.load_markets(connection, name, {market for market, _ in places})
    rows = []
    for market, day in places:
        state, partner = markets[market], days.get(partners[market, day])
        if state.last_history and day <= state.last_history:
            raise ConflictError(
                f"The history of {market!r} runs to {state.last_history}; assign a later day.",
                "day",
            )
        draw = draw_day(
            config,
            experiment.draw_key,
            market,
            day,
            read_state(config, wanted[market, day]),
            anchor=anchor,
            partner=partner.draw if partner else None,
            assigned=state.assigned,
            learned=state.model(config),
        )
        days[market, day] = Day(market, day, draw)
        rows.append(stored.new_row(name, market, day, draw))
        state.assigned += 1
        state.first_assigned = min(day, state.first_assigned or date.max)
    queries.insert(connection, tables.days, rows)
    queries.update(connection, tables.markets, [vars(state) for state in markets.values()])
    if experiment.anchor is None:
        queries.update(connection, tables.experiments, [{"id": name, "anchor": anchor}])
    return days
