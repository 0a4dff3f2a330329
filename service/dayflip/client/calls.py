"""The clients' calls, free of I/O: each yields requests to send and seconds to pause."""

import logging
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import quote

import httpx
import numpy as np
import orjson
from cachetools import LRUCache, TTLCache

from dayflip.analysis.results import Profiles, Result, TimelinePoint
from dayflip.client.sending import Patience, Steps, send
from dayflip.design.trajectory import Columns
from dayflip.errors import InvalidError, RateLimitedError, UnavailableError
from dayflip.experiments import records
from dayflip.experiments.assignments import Assignment, LedgerRow
from dayflip.experiments.config import Config
from dayflip.experiments.records import ExperimentInfo, Receipt, StoredDay
from dayflip.settings import is_loopback

Versioned = TypeVar("Versioned", ExperimentInfo, Receipt, StoredDay)
State = Mapping[str, float | None]

DEFAULT_URL = "http://127.0.0.1:8000"
DAY_SECONDS = 86_400

log = logging.getLogger("dayflip.client")


class TodaysArm(Assignment):
    source: Literal["server", "cache", "fallback"] = "server"
    """`fallback`: the service was out of reach and the day's arm unknown, so this is control."""


class _Remembered(NamedTuple):
    arm: TodaysArm
    recheck_at: float
    valid_until: float


class Session(ABC):
    """`url` and `key` default to DAYFLIP_URL and DAYFLIP_KEY.

    `assign` asks again after `cache_seconds`, which bounds how long an immediate stop goes unseen,
    and gives the service `assign_timeout` seconds before it falls back. With `fallback=False` it
    retries and raises as the other calls do.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 60.0,
        retries: int = 3,
        fallback: bool = True,
        assign_timeout: float = 2.0,
        cache_seconds: float = 1.0,
    ) -> None:
        url = url or os.environ.get("DAYFLIP_URL") or DEFAULT_URL
        key = (key or os.environ.get("DAYFLIP_KEY") or "").strip()
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InvalidError(f"The service's URL must be like {DEFAULT_URL}.", "url")
        if not (key.isascii() and key.isprintable()):
            raise InvalidError("That is not a key from `dayflip keys create`.", "key")
        self.url = str(address.copy_with(userinfo=b""))
        self._calls = Calls(self.url, timeout, retries, fallback, assign_timeout, cache_seconds)
        self._open(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            # httpx can close a connection past its keep-alive limit under the thread using it.
            limits=httpx.Limits(max_connections=100, max_keepalive_connections=100),
            # A proxy named in the environment must not see a key meant for this machine.
            trust_env=not is_loopback(address.host),
        )

    @abstractmethod
    def _open(self, **options: Any) -> None: ...


@dataclass
class Calls:
    url: str
    timeout: float
    retries: int
    fallback: bool
    assign_timeout: float
    cache_seconds: float
    _arms: LRUCache[tuple[str, str | None, date | None], _Remembered] = field(
        default_factory=lambda: LRUCache(10_000)
    )
    _versions: TTLCache[str, int] = field(default_factory=lambda: TTLCache(10_000, ttl=2))
    """Of this client's latest writes, for as long as another worker might not have seen them."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def request(
        self, method: str, path: str, /, *, repeatable: bool = True, **options: Any
    ) -> Steps[httpx.Response]:
        """Any route, with httpx's options. Unless `repeatable`, it is retried only if not sent."""
        patience = Patience(self.timeout, self.retries, repeatable=repeatable)
        return send(self.url, method, path, patience, options)

    def create(self, config: Config | Mapping[str, Any]) -> Steps[ExperimentInfo]:
        if isinstance(config, Config):
            config = config.model_dump(include=set(Config.model_fields)) | {"seed": config.seed}
        reply = yield from self.request("POST", "/experiments", repeatable=False, json=config)
        return ExperimentInfo.model_validate_json(reply.content)

    def experiment(self, experiment: str) -> Steps[ExperimentInfo]:
        reply = yield from self.request("GET", path_of(experiment))
        return ExperimentInfo.model_validate_json(reply.content)

    def experiments(self) -> Steps[list[ExperimentInfo]]:
        rows = yield from self._pages("/experiments", "experiments")
        return [ExperimentInfo.model_validate(row) for row in rows]

    def stop(
        self, experiment: str, *, immediate: bool = False, reason: str | None = None
    ) -> Steps[ExperimentInfo]:
        body = {"immediate": immediate, "reason": reason}
        reply = yield from self.request("POST", path_of(experiment, "stop"), json=body)
        with self._lock:
            for key in [key for key in self._arms if immediate and key[0] == experiment]:
                del self._arms[key]
        return self._noted(experiment, ExperimentInfo.model_validate_json(reply.content))

    def assign(
        self,
        experiment: str,
        day: date | None = None,
        state: State | None = None,
        market: str | None = None,
    ) -> Steps[TodaysArm]:
        """The day's arm. Out of reach of the service: the one last seen, or else control."""
        key = experiment, market, day
        with self._lock:
            known = self._arms.get(key)
            if known and time.time() >= known.valid_until:
                known = None
            if known and time.monotonic() < known.recheck_at:
                return known.arm
            if known:
                # One caller asks again while the rest go on, so a silent network stalls only it.
                self._arms[key] = known._replace(recheck_at=time.monotonic() + self.cache_seconds)
        body = {"experiment": experiment, "market": market, "day": day, "state": state}
        patience = Patience(self.timeout, self.retries)
        if self.fallback:
            # A dispatcher is waiting: a second try is worth it only to avoid the wrong arm.
            patience = Patience(self.assign_timeout, 0 if known else min(self.retries, 1), 0.1)
        try:
            reply = yield from send(self.url, "POST", "/assign", patience, {"json": body})
        except (UnavailableError, RateLimitedError) as error:
            if not self.fallback:
                raise
            with self._lock:
                # Read again: another caller may have had an answer in the meantime.
                arm, until = _in_outage(self._arms.get(key), *key)
                self._arms[key] = _Remembered(arm, time.monotonic() + self.cache_seconds, until)
            log.warning("Running %s in %r (%s): %s", arm.arm, experiment, arm.source, error.detail)
            return arm
        arm = TodaysArm.model_validate_json(reply.content)
        kept = arm.model_copy(update={"source": "cache"})
        until = np.inf if day else float(reply.headers.get(records.DAY_ENDS, 0))
        with self._lock:
            self._arms[key] = _Remembered(kept, time.monotonic() + self.cache_seconds, until)
        return arm

    def assign_all(
        self, experiment: str, day: date | None = None, states: Mapping[str, State] | None = None
    ) -> Steps[dict[str, Assignment]]:
        """Every market's arm, by market. It has no cache and no fallback."""
        body = {"day": day, "states": states or {}}
        reply = yield from self.request("POST", path_of(experiment, "assign"), json=body)
        answers = records.Assignments.model_validate_json(reply.content).assignments
        return {answer.market: answer for answer in answers}

    def observe(
        self,
        experiment: str,
        day: date,
        trajectory: Columns,
        market: str | None = None,
        *,
        arm: str | None = None,
        revise: bool = False,
    ) -> Steps[Receipt]:
        """Report a day. A column is a list or an array, with None or NaN for a missing step."""
        body = {"experiment": experiment, "market": market, "day": day, "trajectory": trajectory}
        return self._store("/observe", body | {"arm": arm, "revise": revise})

    def observe_all(
        self,
        experiment: str,
        day: date,
        trajectories: Mapping[str, Columns],
        *,
        arms: Mapping[str, str] | None = None,
        revise: bool = False,
    ) -> Steps[Receipt]:
        """Report a day of several markets, all or nothing. Both mappings are by market."""
        days = [
            {"market": market, "day": day, "trajectory": columns, "arm": (arms or {}).get(market)}
            for market, columns in trajectories.items()
        ]
        return self._store(path_of(experiment, "observe"), {"days": days, "revise": revise})

    def add_history(
        self,
        experiment: str,
        days: Iterable[tuple[date, Columns]],
        market: str | None = None,
        *,
        revise: bool = False,
    ) -> Steps[Receipt]:
        rows = [{"day": day, "trajectory": columns} for day, columns in days]
        body = {"days": rows, "market": market, "revise": revise}
        return self._store(path_of(experiment, "history"), body)

    def ate(
        self,
        experiment: str,
        level: float = 0.95,
        market: str | None = None,
        *,
        min_version: int = 0,
    ) -> Steps[Result]:
        """The result. It includes all that this client has stored, whichever replica answers."""
        query = self._view(experiment, market, min_version, level=level)
        reply = yield from self.request("GET", "/ate", params={"experiment": experiment, **query})
        return Result.model_validate_json(reply.content)

    def ledger(self, experiment: str, market: str | None = None) -> Steps[list[LedgerRow]]:
        query = self._view(experiment, market)
        rows = yield from self._pages(path_of(experiment, "days"), "days", **query)
        return [LedgerRow.model_validate(row) for row in rows]

    def timeline(
        self, experiment: str, level: float = 0.95, market: str | None = None
    ) -> Steps[list[TimelinePoint]]:
        query = self._view(experiment, market, level=level)
        reply = yield from self.request("GET", path_of(experiment, "timeline"), params=query)
        return records.Timeline.model_validate_json(reply.content).points

    def profiles(self, experiment: str, market: str | None = None) -> Steps[Profiles]:
        path = path_of(experiment, "profiles")
        reply = yield from self.request("GET", path, params=self._view(experiment, market))
        return Profiles.model_validate_json(reply.content)

    def stored_day(self, experiment: str, day: date, market: str | None = None) -> Steps[StoredDay]:
        """A day's values, and those that corrections replaced."""
        return self._day("GET", path_of(experiment, "days", day), params=_given(market=market))

    def exclude(
        self, experiment: str, day: date, reason: str, market: str | None = None
    ) -> Steps[StoredDay]:
        path = path_of(experiment, "days", day, "exclude")
        return self._day("POST", path, json={"reason": reason, "market": market})

    def include(
        self, experiment: str, day: date, reason: str, market: str | None = None
    ) -> Steps[StoredDay]:
        path = path_of(experiment, "days", day, "include")
        return self._day("POST", path, json={"reason": reason, "market": market})

    def audit(self, experiment: str | None = None) -> Steps[list[records.AuditEntry]]:
        rows = yield from self._pages("/audit", "entries", experiment=experiment)
        return [records.AuditEntry.model_validate(row) for row in rows]

    def _store(self, path: str, body: Mapping[str, Any]) -> Steps[Receipt]:
        reply = yield from self.request("POST", path, json=body)
        receipt = Receipt.model_validate_json(reply.content)
        return self._noted(receipt.experiment, receipt)

    def _day(self, method: str, path: str, **options: Any) -> Steps[StoredDay]:
        reply = yield from self.request(method, path, **options)
        day = StoredDay.model_validate_json(reply.content)
        return self._noted(day.experiment, day)

    def _noted(self, experiment: str, reply: Versioned) -> Versioned:
        with self._lock:
            self._versions[experiment] = max(reply.version, self._versions.get(experiment, 0))
        return reply

    def _view(
        self, experiment: str, market: str | None, min_version: int = 0, **more: float
    ) -> dict[str, Any]:
        with self._lock:
            min_version = max(min_version, self._versions.get(experiment, 0))
        return _given(market=market, min_version=min_version, **more)

    def _pages(self, path: str, name: str, **query: Any) -> Steps[list[Any]]:
        rows, offset = [], 0
        while offset is not None:
            params = _given(**query, offset=offset, limit=500)
            page = orjson.loads((yield from self.request("GET", path, params=params)).content)
            rows += page[name]
            offset = page["next_offset"]
        return rows


def path_of(experiment: str, *more: object) -> str:
    """The path of an experiment, whatever its name holds, or of something under it."""
    return "/".join(["/experiments", quote(experiment, safe=""), *map(str, more)])


def _given(**query: Any) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}


def _in_outage(
    last: _Remembered | None, experiment: str, market: str | None, day: date | None
) -> tuple[TodaysArm, float]:
    """The arm to run, and until when. Days are counted on from the last answer, or else in UTC."""
    now = time.time()
    if last and now < last.valid_until:
        return last.arm, last.valid_until
    if last and last.valid_until:
        turns = 1 + (now - last.valid_until) // DAY_SECONDS
        market, day = last.arm.market, last.arm.day + timedelta(turns)
        until = last.valid_until + turns * DAY_SECONDS
    else:
        until = np.inf if day else (now // DAY_SECONDS + 1) * DAY_SECONDS
        day = day or datetime.fromtimestamp(now, UTC).date()
    return _control(experiment, market or "default", day), until


def _control(experiment: str, market: str, day: date) -> TodaysArm:
    return TodaysArm(
        experiment=experiment,
        market=market,
        day=day,
        enrolled=False,
        arm="control",
        action=0,
        probability=0.0,
        phase=None,
        sigma=None,
        source="fallback",
    )
