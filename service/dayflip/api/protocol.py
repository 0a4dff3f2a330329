"""HTTP/1.1 that declines an offer to upgrade, and still reads the request's body.

Java's HttpClient offers `Upgrade: h2c` by default. uvicorn's fast parser takes the offer for the
end of the request and drops the body, and its other parser, h11, would halve the throughput.
"""

from typing import Any

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _Parser:
    """Where httptools stops at an offer, the request is parsed again without that header."""

    def __init__(self, protocol: "NoUpgradeProtocol") -> None:
        self._protocol = protocol
        self._start()

    def _start(self) -> None:
        self._parser = parser = HttpRequestParser(self._protocol)
        # As uvicorn does, so that a request is answered even if bytes follow its `close`.
        parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.get_method, self.get_http_version = parser.get_method, parser.get_http_version
        self.should_upgrade, self.should_keep_alive = (
            parser.should_upgrade,
            parser.should_keep_alive,
        )

    def feed_data(self, data: bytes | memoryview) -> None:
        while data:
            try:
                return self._parser.feed_data(data)
            except HttpParserUpgrade as stop:
                if not self._protocol.offers_upgrade():
                    raise
                head, data = self._protocol.head_without_offer(), memoryview(data)[stop.args[0] :]
            self._start()
            self._parser.feed_data(head)
        return None


class NoUpgradeProtocol(HttpToolsProtocol):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.parser = _Parser(self)  # type: ignore[assignment]

    def offers_upgrade(self) -> bool:
        return self.parser.should_upgrade() and self.parser.get_method() != b"CONNECT"

    def head_without_offer(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += (b"%s: %s" % header for header in self.headers if header[0] != b"upgrade")
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def on_headers_complete(self) -> None:
        if not self.offers_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.offers_upgrade():
            super().on_message_complete()
