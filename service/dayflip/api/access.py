"""Who is calling, whether they may, and how often."""

import re
from collections.abc import Collection
from time import monotonic
from typing import NamedTuple, Self

from cachetools import FIFOCache

from dayflip.api.cache import Cache
from dayflip.api.service import FRESH, ExperimentService
from dayflip.errors import ForbiddenError, RateLimitedError, UnauthorizedError, listed
from dayflip.settings import is_loopback
from dayflip.storage.keys import SCOPES, Key, Scope, digest_of, list_keys

BAD_KEYS_A_SECOND = 20
HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::\d+)?")


class Caller(NamedTuple):
    name: str
    """As the audit trail gives it."""
    scope: Scope
    experiments: frozenset[str] | None = None
    """Those that the key is limited to, if it is."""

    @classmethod
    def of(cls, key: Key) -> Self:
        return cls(key.label, key.scope, frozenset(key.experiments) if key.experiments else None)

    def needs(self, scope: Scope) -> None:
        if SCOPES.index(self.scope) < SCOPES.index(scope):
            raise ForbiddenError(
                f"This takes a key with the {scope} scope; yours has {self.scope}."
            )

    def covers(self, experiments: Collection[str] | None) -> bool:
        """None stands for all experiments, those to come included."""
        if self.experiments is None:
            return True
        return experiments is not None and self.experiments.issuperset(experiments)

    def must_cover(self, experiments: Collection[str] | None) -> None:
        if not self.covers(experiments):
            own = listed(sorted(self.experiments or ()))
            raise ForbiddenError(f"Your key is limited to these experiments: {own}.")


LOCAL = Caller("local", "admin")
Callers = dict[bytes, Caller | None]
"""By the digest of their key; None for a revoked one."""


class RateLimit:
    """A token bucket for each name, which holds one second's worth."""

    def __init__(self, a_second: int, what: str) -> None:
        self._rate, self._what = a_second, what
        self._buckets: FIFOCache[str, list[float]] = FIFOCache(10_000)

    def spend(self, name: str) -> None:
        now = monotonic()
        try:
            bucket = self._buckets[name]
        except KeyError:
            bucket = self._buckets[name] = [self._rate, now]
        tokens = min(self._rate, bucket[0] + (now - bucket[1]) * self._rate)
        if tokens < 1:
            raise RateLimitedError(f"The limit is {self._rate} {self._what} a second; slow down.")
        bucket[:] = tokens - 1, now


class Authenticator:
    def __init__(self, service: ExperimentService, rate_limit: int) -> None:
        self._service = service
        self._callers = Cache[Callers](2, lambda _: 1)
        self._requests = RateLimit(rate_limit, "requests")
        self._bad_keys = RateLimit(BAD_KEYS_A_SECOND, "unknown keys")

    async def admit(self, headers: dict[bytes, bytes], address: str, *, for_an_arm: bool) -> Caller:
        """Only a call `for_an_arm` is admitted, in an outage, on the keys as last read."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        digest = digest_of(token.strip()) if scheme.lower() == b"bearer" else b""
        grace = self._service.settings.outage_grace if for_an_arm else 0
        callers = await self._callers.get_through_outage(None, FRESH, self._load, grace)
        if digest and digest not in callers:
            if callers:
                self._bad_keys.spend(address)
            # It may have been created a moment ago.
            callers = await self._callers.get(None, 0, self._load)
        caller = callers.get(digest) if callers else _local(headers, address)
        if caller is None:
            state = "revoked" if digest in callers else "unknown"
            raise UnauthorizedError(
                f"The key is {state}; `dayflip keys create` makes one."
                if digest
                else "Send a key in the header `Authorization: Bearer KEY`."
            )
        self._requests.spend(caller.name)
        return caller

    async def _load(self) -> Callers:
        keys = await self._service.lookups.run(list_keys, self._service.database)
        return {key.digest: None if key.revoked_at else Caller.of(key) for key in keys}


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
