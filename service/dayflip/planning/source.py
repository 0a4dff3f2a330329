"""A plan from a file, a frame or a warehouse table."""

import math
from typing import Any

from pydantic import ValidationError

from dayflip.errors import InvalidError
from dayflip.planning.goal import PlanOptions, PlanReply
from dayflip.planning.plan import make_plan
from dayflip.tables.events.history import read_any_history
from dayflip.tables.sources import Source


def plan(data: Any, *, covariate_table: Any = None, **options: Any) -> PlanReply:
    """How many days a test needs, and at which period, from replays of the history in `data`.

    `data` is a pandas, Polars, Arrow or Ibis table, or the path of a file. It has a row for each
    step (a timestamp, the reward, then any covariates), or with `events` a row for each order.

        plan = dayflip.plan(frame, lift=0.03, carryover="1h")
        plan.days_needed, plan.period, plan.sentence

    lift        The effect to find, as a share of control.
    carryover   The longest that an arm can affect the market after a switch, such as `0` or `1h`.
    time, reward, per, market_column, covariates
                Names of columns. `per` makes the reward a ratio of totals.

    `dayflip.planning.goal.PlanOptions` describes these and the rest, such as `arms`.
    """
    try:
        stated = PlanOptions(**{name: one for name, one in options.items() if one is not None})
    except ValidationError as error:
        raise InvalidError.of(error.errors()) from None
    return plan_source(Source(data, stated), stated, covariate_table)


def plan_source(
    source: Source,
    options: PlanOptions,
    covariate_table: Any = None,
    *,
    max_work: float = math.inf,
) -> PlanReply:
    setup, series, reading = read_any_history(source, options, covariate_table)
    return PlanReply(**dict(make_plan(setup, series, options, max_work=max_work)), reading=reading)
