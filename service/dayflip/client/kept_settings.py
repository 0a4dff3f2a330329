"""Experiments' settings, which `assign` needs to place a time that has no zone."""

import math
import threading
import time
from contextlib import suppress

from cachetools import LRUCache

from dayflip.client.calls import MOST_KEPT, path_of
from dayflip.client.sending import OUTAGES, WAITING_SHARE, Aside, Patience, Steps, parsed, send
from dayflip.errors import DayflipError, UnavailableError
from dayflip.experiments.records import ExperimentInfo


class KeptSettings:
    """After an outage has held up one caller, they are asked for only in the background.

    `pause` is the seconds between those tries. With None, every caller asks for itself.
    """

    def __init__(self, url: str, pause: float | None) -> None:
        self._url, self._pause, self._lock = url, pause, threading.Lock()
        self._found: LRUCache[str, ExperimentInfo] = LRUCache(MOST_KEPT)
        self._retry_at: LRUCache[str, float] = LRUCache(MOST_KEPT)

    def of(self, experiment: str, patience: Patience) -> Steps[ExperimentInfo]:
        with self._lock:
            if info := self._found.get(experiment):
                return info
            retry_at = self._retry_at.get(experiment)
            if due := retry_at is not None and retry_at <= time.monotonic():
                self._retry_at[experiment] = math.inf
        if retry_at is None:
            return (yield from self._fetch(experiment, patience))
        if due:
            # A caller that asks seldom can spare a wait, and would otherwise always fall back.
            wait = min(WAITING_SHARE * (time.monotonic() - retry_at), patience.timeout)
            yield Aside(self._fetch_aside(experiment, patience), wait)
            with self._lock:
                if info := self._found.get(experiment):
                    return info
        raise UnavailableError(f"dayflip at {self._url} has yet to answer again.")

    def forget(self, experiment: str) -> None:
        with self._lock:
            self._found.pop(experiment, None)
            self._retry_at.pop(experiment, None)

    def _fetch(self, experiment: str, patience: Patience) -> Steps[ExperimentInfo]:
        try:
            reply = yield from send(self._url, "GET", path_of(experiment), patience, {})
            info = parsed(ExperimentInfo, reply)
        except DayflipError as error:
            # After a mistake, such as a wrong name, the next caller asks and so hears of it.
            with self._lock:
                self._retry_at.pop(experiment, None)
                if isinstance(error, OUTAGES) and self._pause is not None:
                    self._retry_at[experiment] = time.monotonic() + self._pause
            raise
        with self._lock:
            self._found[experiment] = info
        return info

    def _fetch_aside(self, experiment: str, patience: Patience) -> Steps[None]:
        with suppress(DayflipError):
            yield from self._fetch(experiment, patience)
