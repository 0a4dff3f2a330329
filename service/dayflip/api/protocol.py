"""uvicorn's HTTP/1.1, but it declines an offer to upgrade, and sends a short reply as one packet.

Java's HttpClient offers `Upgrade: h2c` by default. uvicorn's fast parser takes the offer for the
end of the request and drops the body, and its other parser, h11, would halve the throughput.
"""

from asyncio import Transport
from typing import Any

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

FRAMING = b"content-length", b"transfer-encoding"
SHORT = 64 * 1024
"""Bytes in a body that is cheaper to copy than to write apart."""


class _Parser:
    """Where httptools stops at an offer, a stand-in head that makes none leads it into the body."""

    def __init__(self, protocol: "HttpProtocol") -> None:
        self._protocol, self.standing_in = protocol, False
        self._start()

    def _start(self) -> None:
        self._parser = parser = HttpRequestParser(self._protocol)
        # As uvicorn does, so that a request is answered even if bytes follow its `close`.
        parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.get_method, self.get_http_version = parser.get_method, parser.get_http_version
        self.should_keep_alive, self.will_stop = parser.should_keep_alive, parser.should_upgrade

    def should_upgrade(self) -> bool:
        """Only CONNECT, which has no body, is left to uvicorn."""
        return self.will_stop() and self.get_method() == b"CONNECT"

    def feed_data(self, data: bytes | memoryview) -> None:
        while data:
            try:
                return self._parser.feed_data(data)
            except HttpParserUpgrade as stop:
                if self.should_upgrade():
                    raise
                data = memoryview(data)[stop.args[0] :]
            framing = [b"%s: %s\r\n" % one for one in self._protocol.headers if one[0] in FRAMING]
            if not self.should_keep_alive():
                # That parser would skip whatever follows.
                self._start()
            self.standing_in = True
            self._parser.feed_data(b"POST / HTTP/1.1\r\n%s\r\n" % b"".join(framing))
            self.standing_in = False
        return None


class _Transport:
    """Keeps a success's head for its body. Written apart, they take two calls and two packets."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._head and len(data) < SHORT:
            data, self._head = self._head + data, b""
        elif not self._head and data.startswith(b"HTTP/1.1 200"):
            self._head = data
            return
        self.flush()
        self._transport.write(data)

    def flush(self) -> None:
        """For a head whose body is long, or never comes."""
        if self._head and not self.is_closing():
            self._transport.write(self._head)
        self._head = b""

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class HttpProtocol(HttpToolsProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parser = self._parser = _Parser(self)  # type: ignore[assignment]

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = self._replies = _Transport(transport)  # type: ignore[assignment]

    def on_response_complete(self) -> None:
        self._replies.flush()
        super().on_response_complete()

    def on_headers_complete(self) -> None:
        if not self._parser.standing_in:
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._parser.will_stop() or self._parser.should_upgrade():
            super().on_message_complete()
