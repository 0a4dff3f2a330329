"""What all of the clients' calls share. A call is free of I/O: it yields the steps to take."""

import threading
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

import httpx
import orjson
from cachetools import TTLCache

from dayflip.client.sending import Model, Patience, Steps, parsed, send
from dayflip.design.clock import Clock
from dayflip.design.instants import When, day_of, read_moment
from dayflip.experiments.records import ExperimentInfo

MOST_KEPT = 10_000
PAGE_ROWS = 500


class _Versioned(Protocol):
    @property
    def version(self) -> int: ...


Versioned = TypeVar("Versioned", bound=_Versioned)


@dataclass
class BaseCalls:
    url: str
    timeout: float
    retries: int
    _versions: TTLCache[str, int] = field(init=False)
    """Of this client's latest writes, for as long as another worker might not have seen them."""
    _lock: threading.Lock = field(init=False, default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._versions = TTLCache(MOST_KEPT, ttl=2)

    def request(
        self, method: str, path: str, /, *, repeatable: bool = True, **options: Any
    ) -> Steps[httpx.Response]:
        """Any route, with httpx's options. Unless `repeatable`, it is retried only if not sent."""
        patience = Patience(self.timeout, self.retries, repeatable=repeatable)
        return send(self.url, method, path, patience, options)

    def experiment(self, experiment: str) -> Steps[ExperimentInfo]:
        return self._call(ExperimentInfo, "GET", path_of(experiment))

    def _call(self, model: type[Model], method: str, path: str, **options: Any) -> Steps[Model]:
        return parsed(model, (yield from self.request(method, path, **options)))

    def _day(self, experiment: str, when: When, market: str | None) -> Steps[date]:
        """The day that holds `when`. Only a time of day needs the market's clock to tell."""
        moment = read_moment(when)
        if day := day_of(moment):
            return day
        return day_of(moment, clock_of((yield from self.experiment(experiment)), market))

    def _noted(self, experiment: str, reply: Versioned) -> Versioned:
        with self._lock:
            self._versions[experiment] = max(reply.version, self._versions.get(experiment, 0))
        return reply

    def _view(
        self, experiment: str, market: str | None, min_version: int = 0, **more: float
    ) -> dict[str, Any]:
        with self._lock:
            min_version = max(min_version, self._versions.get(experiment, 0))
        return given(market=market, min_version=min_version, **more)

    def _pages(self, model: type[Model], path: str, name: str, **query: Any) -> Steps[list[Model]]:
        rows, offset = [], 0
        while offset is not None:
            params = given(**query, offset=offset, limit=PAGE_ROWS)
            page = orjson.loads((yield from self.request("GET", path, params=params)).content)
            rows += page[name]
            offset = page["next_offset"]
        return [model.model_validate(row, extra="ignore") for row in rows]


def clock_of(info: ExperimentInfo, market: str | None) -> Clock:
    """A call that names no market goes by the default one's clock, or else by the first's."""
    return info.clocks[info.market_id(market or info.default_market or info.markets[0].id)]


def path_of(experiment: str, *more: object) -> str:
    """The path of an experiment, whatever its name holds, or of something under it."""
    return "/".join(["/experiments", quote(experiment, safe=""), *map(str, more)])


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
