"""A file's days, stored in an experiment: all of them or none."""

from dayflip.design.days import Day
from dayflip.design.trajectory import named
from dayflip.experiments import observing, reading
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Report
from dayflip.experiments.records import Imported
from dayflip.storage.database import Database
from dayflip.tables.days import cut_days
from dayflip.tables.layout import MAX_CELLS, ImportOptions
from dayflip.tables.table import read_table


def import_file(
    database: Database, name: str, content: bytes, options: ImportOptions, actor: str
) -> Imported:
    config = reading.experiment(database, name).config
    table = read_table(content, options, max_cells=MAX_CELLS)
    renamed = dict(_pair(config, text) for text in options.column)
    series, ran, account = cut_days(table, config, options, renamed, max_cells=observing.MAX_VALUES)
    for day in reading.snapshot(database, name).days if ran else ():
        # A day stored without an arm is taken to have run as told, so saying so changes nothing.
        if day.ran is None and ran.get((day.market, day.day)) == told(config, day):
            del ran[day.market, day.day]
    arms = {place: config.arms[action] for place, action in ran.items()}
    reports = [
        Report(day, named(config, trajectory), market, arms.get((market, day)))
        for market, days in series.items()
        for day, trajectory in days.items()
    ]
    receipt = observing.record(
        database,
        name,
        reports,
        actor,
        kind=options.kind or "either",
        revise=options.revise,
        dry_run=options.dry_run,
    )
    return Imported(
        **{**dict(receipt), "ignored_columns": account.unused_columns},
        dry_run=options.dry_run,
        reading=account,
    )


def told(config: Config, day: Day) -> int:
    """The action that the platform was told to run."""
    return day.draw.action if day.draw and not config.aa else 0


def _pair(config: Config, text: str) -> tuple[str, str]:
    """NAME=COLUMN, where either may hold an equals sign of its own."""
    known = [name for name in config.columns if text.startswith(f"{name}=")]
    name = max(known, key=len, default=text.partition("=")[0])
    return name, text[len(name) + 1 :]
