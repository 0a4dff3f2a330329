"""A client's settings and its connections."""

import os
from abc import ABC, abstractmethod
from typing import Any

import httpx

from dayflip.client.alerts import AlertCalls
from dayflip.client.days import DayCalls
from dayflip.client.managing import ManagingCalls
from dayflip.client.results import ResultCalls
from dayflip.errors import InvalidError
from dayflip.settings import is_loopback

DEFAULT_URL = "http://127.0.0.1:8000"


class Calls(ManagingCalls, DayCalls, ResultCalls, AlertCalls):
    """Every call, written once for both clients."""


class Session(ABC):
    """`url` and `key` default to DAYFLIP_URL and DAYFLIP_KEY.

    `assign` asks again after `cache_seconds`, which bounds how long an immediate stop goes unseen,
    and gives the service `assign_timeout` seconds before it falls back. Unless the period is a day,
    it keeps the schedule for today and `days_ahead` more. With `fallback=False` it keeps none, and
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
        days_ahead: int = 1,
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
        self._calls = Calls(
            self.url, timeout, retries, fallback, assign_timeout, cache_seconds, days_ahead
        )
        try:
            self._open(
                base_url=address,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                # httpx can close a connection past its keep-alive limit under the thread using it.
                limits=httpx.Limits(max_connections=100, max_keepalive_connections=100),
                # A proxy named in the environment must not see a key meant for this machine.
                trust_env=not is_loopback(address.host),
            )
        except (ValueError, httpx.InvalidURL):
            # Not httpx's message, which quotes the proxy's URL.
            raise InvalidError(
                "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names a proxy that cannot be used. Its URL"
                " must start with http://, https://, socks5:// or socks5h://."
            ) from None

    @abstractmethod
    def _open(self, **options: Any) -> None: ...
