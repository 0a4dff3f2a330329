"""The report of an experiment that dayflip runs."""

from dayflip.analysis.results import Result, TimelinePoint
from dayflip.experiments.assignments import LedgerRow
from dayflip.experiments.readout import Readout
from dayflip.experiments.records import ExperimentInfo
from dayflip.fields import Record
from dayflip.report import words

MOST_DAYS = 3000
"""Market-days that a report lists. The latest are kept."""


class Contents(Record):
    """What is taken from the analysis, so that the slow drawing can be done elsewhere."""

    result: Result
    timeline: list[TimelinePoint]
    ledger: list[LedgerRow]


def contents_of(readout: Readout, level: float, market: str | None) -> Contents:
    return Contents(
        result=readout.result(level, market),
        timeline=readout.timeline(level, market),
        ledger=readout.ledger(market)[-MOST_DAYS:],
    )


def report_of(info: ExperimentInfo, contents: bytes) -> str:
    """`contents` is a `Contents` as JSON."""
    # Imported here so that a server's workers, which only call `contents_of`, skip matplotlib.
    from dayflip.report.page import render

    found = Contents.model_validate_json(contents)
    amendments = [
        f"Amended on {words.moment(one.at)} ({one.reason}): {' '.join(one.changes)}"
        for one in info.amendments
        if one.after_launch
    ]
    return render(
        info,
        found.result,
        timeline=found.timeline,
        schedule=[(row.market, row.day, _as_run(row)) for row in found.ledger],
        ledger=found.ledger,
        facts={
            "Description": info.description or "",
            "Owner": info.owner or "",
            "Version": str(found.result.version),
        },
        notices=[*_stop(info), *amendments],
    )


def _as_run(row: LedgerRow) -> list[int]:
    kept = row.actions[: row.cut_at]
    return kept + [-1] * (len(row.actions) - len(kept))


def _stop(info: ExperimentInfo) -> list[str]:
    if not info.stopped_at:
        return []
    when = (
        f"at once on {words.moment(info.interrupted_at)}"
        if info.interrupted_at
        else f"on {words.moment(info.stopped_at)}, from the end of each market's period"
    )
    reason = f" The reason given: {info.stop_reason}" if info.stop_reason else ""
    return [f"Stopped {when}. Every market is then served {info.serve or info.arms[0]}.{reason}"]
