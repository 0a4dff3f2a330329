"""One attempt to deliver an alert."""

import asyncio
from collections.abc import Sequence
from functools import cached_property

import httpx

from dayflip.alerts import messages
from dayflip.alerts.addresses import checked_addresses
from dayflip.alerts.targets import Destination
from dayflip.errors import InvalidError
from dayflip.settings import Network

TIMEOUT, CONNECT_TIMEOUT = 15.0, 5.0
"""Seconds for a whole attempt, and for connecting to one of its host's addresses."""


class Sender:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed

    @cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        # Below httpx's client there are no redirects, proxies or cookies, and no log of the URL.
        # Connections are pooled by address, so a kept one would skip another host's certificate.
        return httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))

    async def send(self, to: Destination, alert_id: str, payload: messages.Payload) -> str | None:
        """None if it was delivered, or else why not, in words that do not give the URL away."""
        body = messages.body_of(payload, to.format)
        headers = messages.signed_headers(alert_id, body, to.secret)
        try:
            async with asyncio.timeout(TIMEOUT):
                status = await self._post(httpx.URL(to.url), headers, body)
        except InvalidError as error:
            return error.detail
        except TimeoutError:
            return f"The target did not answer within {TIMEOUT:g} seconds."
        except (httpx.ConnectError, httpx.ConnectTimeout):
            return "The target cannot be reached, or its certificate is not trusted."
        except (httpx.TransportError, OSError):
            return "The target broke off the connection, or did not answer in HTTP."
        if httpx.codes.is_success(status):
            return None
        redirect = " Redirects are not followed." if httpx.codes.is_redirect(status) else ""
        return f"The target answered {status}.{redirect}"

    async def _post(self, url: httpx.URL, headers: dict[str, str], body: bytes) -> int:
        *others, last = await checked_addresses(url, self._allowed)
        for address in others:
            try:
                return await self._post_to(str(address), url, headers, body)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._post_to(str(last), url, headers, body)

    async def _post_to(
        self, address: str, url: httpx.URL, headers: dict[str, str], body: bytes
    ) -> int:
        """To the very address that was checked: a second look-up could give another."""
        request = httpx.Request(
            "POST",
            url.copy_with(host=address),
            headers=headers | {"host": url.netloc.decode(), "user-agent": "dayflip"},
            content=body,
            extensions={
                "sni_hostname": url.raw_host.decode(),
                "timeout": {"connect": CONNECT_TIMEOUT},
            },
        )
        if url.userinfo:
            request = next(httpx.BasicAuth(url.username, url.password).auth_flow(request))
        reply = await self._transport.handle_async_request(request)
        await reply.aclose()
        return reply.status_code
