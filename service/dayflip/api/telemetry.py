"""Logs, as one JSON object a line on stderr, and Prometheus metrics."""

import logging
import os
import sys
from contextlib import suppress

import structlog
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_METRICS = "PROMETHEUS_MULTIPROC_DIR"
METHODS = frozenset({"GET", "HEAD", "POST", "PATCH", "DELETE"})

log = structlog.get_logger("dayflip")


class _Stderr:
    def info(self, line: str) -> None:
        # A log on a full disk must not fail the request.
        with suppress(OSError):
            sys.stderr.write(f"{line}\n")

    warning = error = info


def configure_logs() -> None:
    """Tracebacks are plain text: the structured kind would list local variables, secrets too."""
    steps: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    handler = logging.StreamHandler()
    structlog.configure(steps, logger_factory=lambda *_: _Stderr(), cache_logger_on_first_use=True)
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *steps]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._seconds = Histogram(
            "dayflip_request_seconds",
            "The time taken to answer a request.",
            ["method", "route", "status"],
            buckets=[0.001, 0.005, 0.025, 0.1, 0.5, 2, 10],
            registry=self._registry,
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}
        self.answered = 0
        """Requests, by this worker."""

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self.answered += 1
        labels = method if method in METHODS else "other", route, status
        if labels not in self._series:
            self._series[labels] = self._seconds.labels(*labels)
        self._series[labels].observe(seconds)

    def text(self) -> bytes:
        """Over all of the server's workers."""
        if SHARED_METRICS not in os.environ:
            return generate_latest(self._registry)
        return generate_latest(MultiProcessCollector(None))  # type: ignore[no-untyped-call]
