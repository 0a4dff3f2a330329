"""Standings as Prometheus metrics. They come from the database, so every replica agrees."""

from collections.abc import Collection, Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from dayflip.alerts import delivery, watching
from dayflip.storage.database import Database


def text(database: Database, experiments: Collection[str] | None) -> bytes:
    """`experiments` are those to show; None for all."""
    return generate_latest(_Gauges(database, experiments))


class _Gauges(Collector):
    def __init__(self, database: Database, experiments: Collection[str] | None) -> None:
        self._alerts = delivery.counts(database, experiments)
        self._standings = {
            name: found
            for name, found in watching.current(database).items()
            if experiments is None or name in experiments
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        verdict = _gauge("verdict", "1 for the current verdict.", "action")
        guardrail = _gauge("guardrail", "1 for a guardrail's state.", "arm", "metric", "state")
        warning = _gauge("warning", "1 for each current warning.", "code")
        overdue = _gauge("overdue_days", "Market-days with no data past their deadline.")
        running = _gauge("running", "1 until the experiment is stopped.")
        checked = _gauge("checked_timestamp_seconds", "When these were last worked out.")
        for name, (standing, checked_at) in self._standings.items():
            verdict.add_metric([name, standing.action], 1)
            for one in standing.guardrails:
                guardrail.add_metric([name, one.arm, one.metric, one.state], 1)
            for code in standing.warnings:
                warning.add_metric([name, code], 1)
            overdue.add_metric([name], standing.overdue_days)
            running.add_metric([name], not standing.stopped)
            checked.add_metric([name], checked_at.timestamp())
        alerts = GaugeMetricFamily("dayflip_alerts", "Alerts on record.", labels=["status"])
        for status, count in self._alerts.items():
            alerts.add_metric([status], count)
        yield from (verdict, guardrail, warning, overdue, running, checked, alerts)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"dayflip_{name}", meaning, labels=["experiment", *labels])
