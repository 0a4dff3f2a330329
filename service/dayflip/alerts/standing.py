"""Where an experiment stands, and the events between one standing and the next."""

from collections.abc import Iterator
from datetime import date
from typing import Any, Literal, NamedTuple, Self

from dayflip.alerts.records import EventType
from dayflip.analysis.results import Action
from dayflip.experiments.readout import Readout
from dayflip.fields import Record


class Guardrail(Record):
    arm: str
    metric: str
    state: Literal["passed", "failed", "undecided"]


class Standing(Record):
    """The little of a result that alerts and /metrics need. The defaults are a new experiment's."""

    action: Action = "keep_going"
    winner: str | None = None
    sentence: str = ""
    guardrails: list[Guardrail] = []
    warnings: dict[str, str] = {}
    """Messages, by code."""
    overdue_days: int = 0
    last_overdue: date | None = None
    stopped: bool = False
    stop_reason: str | None = None

    @classmethod
    def of(cls, readout: Readout) -> Self:
        result, panel = readout.result(), readout.panel
        verdict, late = result.verdict, panel.dates[panel.overdue & ~panel.excluded]
        warnings: dict[str, str] = {}
        for one in result.warnings:
            warnings[one.code] = f"{warnings.get(one.code, '')} {one.message}".strip()
        return cls(
            action=verdict.action,
            winner=verdict.arm if verdict.action == "ship" else None,
            sentence=verdict.sentence,
            guardrails=[
                Guardrail(arm=arm.id, metric=metric.id, state=metric.guardrail)
                for arm in result.arms
                for metric in arm.metrics
                if metric.guardrail
            ],
            warnings=warnings,
            overdue_days=len(late),
            last_overdue=date.fromordinal(late.max()) if len(late) else None,
        )

    @property
    def failed(self) -> list[Guardrail]:
        return [one for one in self.guardrails if one.state == "failed"]


class Event(NamedTuple):
    type: EventType
    text: str
    details: dict[str, Any]


def events_between(before: Standing, after: Standing) -> Iterator[Event]:
    if (before.action, before.winner) != (after.action, after.winner):
        details = {"action": after.action, "previous_action": before.action, "arm": after.winner}
        yield Event("verdict.changed", after.sentence, details)
    for one in after.failed:
        if one not in before.failed:
            text = f"A guardrail failed: {one.arm} harms {one.metric} beyond its margin."
            yield Event("guardrail.failed", text, {"arm": one.arm, "metric": one.metric})
    # One day may arrive as another falls overdue, which leaves the count as it was.
    later = (after.last_overdue or date.min) > (before.last_overdue or date.min)
    if later or after.overdue_days > before.overdue_days:
        text = after.warnings.get("overdue", "Some days are overdue.")
        yield Event("data.overdue", text, {"days": after.overdue_days})
    for code, message in after.warnings.items():
        if code != "overdue" and code not in before.warnings:
            yield Event("warning.raised", message, {"code": code})
    if after.stopped and not before.stopped:
        text = f"The experiment has stopped. {after.stop_reason or ''}".strip()
        yield Event("experiment.stopped", text, {"reason": after.stop_reason})
