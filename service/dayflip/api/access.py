"""Who is calling, whether they may, and how often."""

import re
from time import monotonic
from typing import NamedTuple

from cachetools import LRUCache

from dayflip.api.recent import Recent
from dayflip.api.service import FRESH, ExperimentService
from dayflip.errors import ForbiddenError, RateLimitedError, UnauthorizedError
from dayflip.settings import is_loopback
from dayflip.storage.keys import SCOPES, Scope, digest_of, list_keys

BAD_KEYS_A_SECOND = 20
HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::\d+)?")


class Caller(NamedTuple):
    name: str
    """As the audit trail gives it."""
    scope: Scope

    def needs(self, scope: Scope) -> None:
        if SCOPES.index(self.scope) < SCOPES.index(scope):
            raise ForbiddenError(
                f"This takes a key with the {scope} scope; yours has {self.scope}."
            )


LOCAL = Caller("local", "admin")
Callers = dict[bytes, Caller | None]
"""By the digest of their key; None for a revoked one."""


class Rate:
    """A token bucket for each name, which holds one second's worth."""

    def __init__(self, a_second: int, what: str) -> None:
        self._rate, self._what = a_second, what
        self._buckets: LRUCache[str, list[float]] = LRUCache(10_000)

    def spend(self, name: str) -> None:
        now, bucket = monotonic(), self._buckets.get(name)
        if bucket is None:
            bucket = self._buckets[name] = [self._rate, now]
        tokens = min(self._rate, bucket[0] + (now - bucket[1]) * self._rate)
        if tokens < 1:
            raise RateLimitedError(f"The limit is {self._rate} {self._what} a second; slow down.")
        bucket[:] = tokens - 1, now


class Gate:
    def __init__(self, service: ExperimentService, rate_limit: int) -> None:
        self._service = service
        self._callers = Recent[Callers](2, lambda _: 1)
        self._requests = Rate(rate_limit, "requests")
        self._bad_keys = Rate(BAD_KEYS_A_SECOND, "unknown keys")

    async def admit(self, headers: dict[bytes, bytes], address: str) -> Caller:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        digest = digest_of(token.strip()) if scheme.lower() == b"bearer" else b""
        callers = await self._callers.get(None, FRESH, self._load)
        if digest and digest not in callers:
            if callers:
                self._bad_keys.spend(address)
            # It may have been created a moment ago.
            callers = await self._callers.get(None, 0, self._load)
        caller = callers.get(digest) if callers else _local(headers, address)
        if caller is None:
            raise UnauthorizedError(
                "The key is unknown or revoked; `dayflip keys create` makes one."
                if digest
                else "Send a key in the header `Authorization: Bearer KEY`."
            )
        self._requests.spend(caller.name)
        return caller

    async def _load(self) -> Callers:
        keys = await self._service.lookups.run(list_keys, self._service.database)
        return {
            key.digest: None if key.revoked_at else Caller(key.label, key.scope) for key in keys
        }


def _local(headers: dict[bytes, bytes], address: str) -> Caller:
    """With no keys, keep out other machines, and other sites' pages in this machine's browser."""
    host = headers.get(b"host", b"")
    named = HOST.fullmatch(host.decode("latin-1"))
    if not (
        is_loopback(address)
        and named
        and is_loopback(named[1] or named[2] or "")
        and headers.get(b"origin") in (None, b"http://" + host)
    ):
        raise ForbiddenError(
            "With no keys, dayflip serves only its own machine and its own pages."
            " Run `dayflip keys create` to serve others."
        )
    return LOCAL
