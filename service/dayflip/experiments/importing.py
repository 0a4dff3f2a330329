"""A file's days, stored in an experiment: all of them or none."""

import numpy as np

from dayflip.design.days import Day
from dayflip.design.timetable import timetable
from dayflip.design.trajectory import named
from dayflip.errors import InvalidError
from dayflip.experiments import observing, reading
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Report
from dayflip.experiments.records import Imported
from dayflip.experiments.snapshot import Snapshot
from dayflip.experiments.state import Experiment, Place
from dayflip.stats.arrays import Ints
from dayflip.storage.database import Database
from dayflip.tables.arms import ELSEWHERE, NO_ARM, NO_COLUMN
from dayflip.tables.days import Days
from dayflip.tables.layout import MAX_CELLS, ImportOptions
from dayflip.tables.sources import Source, read_days
from dayflip.tables.steps import wall_times

MOST_STEPS_ASTRAY, MOST_DAYS_ASTRAY = 1 / 4, 1 / 3
"""Past these shares, a file's times are more likely to be out than the platform to have strayed."""
FEW_DAYS = 2


def import_file(
    database: Database,
    name: str,
    content: bytes,
    options: ImportOptions,
    actor: str,
    covariate_table: bytes | None = None,
) -> Imported:
    experiment = reading.experiment(database, name)
    config, launch = experiment.config, experiment.anchor
    source, renamed = Source(content, options, max_cells=MAX_CELLS), options.renamed(config.columns)
    days = read_days(
        source, config, renamed, covariate_table, max_values=observing.MAX_VALUES, launch=launch
    )
    ran = _arms_to_record(reading.snapshot(database, name), days) if days.arms else {}
    reports = [
        Report(day, named(config, trajectory), market, *ran.get((market, day), ()))
        for market, trajectories in days.series.items()
        for day, trajectory in trajectories.items()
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
        **{**dict(receipt), "ignored_columns": days.reading.unused_columns},
        dry_run=options.dry_run,
        reading=days.reading,
    )


def told(experiment: Experiment, day: Day, length: int) -> Ints:
    """The action that the platform was told to run at each of a day's `length` steps.

    It is `NO_ARM` after a stop, when the platform runs whatever is being served.
    """
    if day.draw is None:
        return np.zeros(length, np.int64)
    slots = experiment.config.clocks[day.market].slots(day.day)
    actions = timetable(experiment.config, experiment.expected_rhythm, day, outside=NO_ARM).actions
    if length == len(slots):
        return actions
    # A day on which the clocks changed may be sent with the steps of an ordinary one.
    ordinary = np.full(length, NO_ARM)
    ordinary[slots] = actions
    return ordinary


def _arms_to_record(snapshot: Snapshot, days: Days) -> dict[Place, tuple[str | None, bool | None]]:
    """The `arm` and `strayed` of each day's report, from the file's arms checked step by step."""
    experiment, config = snapshot.experiment, snapshot.experiment.config
    stored = {(day.market, day.day): day for day in snapshot.days}
    ran: dict[Place, tuple[str | None, bool | None]] = {}
    refusal, assigned, astray = None, [], []
    for place, actions in days.arms.items():
        day = stored.get(place) or Day(*place, None)
        expected = told(experiment, day, len(actions))
        said = (actions != NO_ARM) & (expected != NO_ARM)
        wrong = np.flatnonzero(said & (actions != expected))
        arms = set(actions[said].tolist())
        if len(wrong) and not day.draw:
            raise _wrong_arm(config, days.reading.arm_column, day, actions, expected, wrong[0])
        assigned += [int(said.sum())] * bool(day.draw)
        if len(wrong) and len(arms) > 1:
            astray.append(actions[wrong])
            refusal = refusal or _wrong_arm(
                config, days.reading.arm_column, day, actions, expected, wrong[0]
            )
        # A day stored without an arm is taken to have run as told, so saying so changes nothing.
        if arms and (len(wrong) or day.ran is not None):
            ran[place] = (
                (None, bool(len(wrong))) if len(arms) > 1 else (config.arms[arms.pop()], None)
            )
    if refusal and _out_of_step(astray, assigned):
        raise refusal
    return ran


def _out_of_step(astray: list[Ints], assigned: list[int]) -> bool:
    """From the wrong actions of each day that strayed in part, and each assigned day's steps.

    A fault runs one arm, usually the baseline. Shifted times get every arm wrong, day after day.
    """
    wrong = np.concatenate(astray)
    return bool(np.ptp(wrong)) and (
        len(wrong) > MOST_STEPS_ASTRAY * sum(assigned)
        or len(astray) > max(MOST_DAYS_ASTRAY * len(assigned), FEW_DAYS)
    )


def _wrong_arm(
    config: Config, column: str | None, day: Day, actions: Ints, expected: Ints, step: int
) -> InvalidError:
    when = wall_times(config.clocks[day.market], day.day, len(actions))[step].item()
    place = f"at {when:%Y-%m-%d %H:%M}" + f" in {day.market!r}" * (len(config.markets) > 1)
    says = f"Column {column!r} says that {config.arms[actions[step]]!r} ran {place}"
    if day.draw is None:
        return InvalidError(
            f"{says}, but this experiment did not assign that day, and history must be all under"
            f" {config.arms[0]}. {ELSEWHERE}",
            "arm_column",
        )
    return InvalidError(
        f"{says}, but {config.arms[expected[step]]!r} was assigned, and much of the file differs"
        " in this way. Check its time zone, and that each time marks the start of its step. If the"
        f" platform did stray, set `arm_column` to {NO_COLUMN} to store the days as they were"
        " assigned. For a test that was assigned elsewhere, use `dayflip analyze`.",
        "arm_column",
    )
