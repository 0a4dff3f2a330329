"""A finished test's rows, with the covariates of a second table beside them."""

from datetime import time

import numpy as np

from dayflip.design.clock import Clock
from dayflip.fields import MINUTES_A_DAY
from dayflip.standalone.options import Options
from dayflip.standalone.rows import locate
from dayflip.tables.events.covariates import covariates_for
from dayflip.tables.sources import Source
from dayflip.tables.table import Table
from dayflip.zones import zone_named


def with_second_table(
    table: Table, options: Options, second: Source, names: list[str], market_column: str | None
) -> Table:
    """`market_column` is the user's name for it, which the second table may share."""
    times, _, _, groups, zones = locate(table, options, [])
    seconds = times.dt.epoch("s").to_numpy()
    gaps = np.concatenate([np.diff(np.unique(seconds[rows])) for rows in groups.values()])
    minutes = float(np.median(gaps)) / 60 if len(gaps) else MINUTES_A_DAY
    steps = max(round(MINUTES_A_DAY / minutes), 1)
    clocks = {market: Clock(zone_named(zones[market]), time(), steps, minutes) for market in groups}
    wanted = {name: name for name in names}
    found = covariates_for(second, wanted, times, groups, clocks, market_column, table.notes)
    return table.with_columns(found)
