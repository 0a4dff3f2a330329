"""Two servers on one database, behind a proxy that serves them in turn under a prefix."""

import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

from tests.servers import ProcessServer

PREFIX = "/tools/dayflip"


class Replicas(ProcessServer):
    """A server like any other, but for `public_url`, at which it shares the work with a twin."""

    def __init__(self, database_url, folder, *options):
        super().__init__(database_url, folder, *options)
        self._twin = ProcessServer(database_url, folder, *options).ready()
        self.ready()
        self._proxy = ThreadingHTTPServer(("127.0.0.1", 0), _Forward)
        self._proxy.ports = cycle([self.port, self._twin.port])
        self.public_url = f"http://127.0.0.1:{self._proxy.server_port}{PREFIX}"
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()

    def new_key(self, *args, **kwargs):
        token = super().new_key(*args, **kwargs)
        self._twin.http.get("/key", headers={"Authorization": f"Bearer {token}"})
        return token

    def close(self):
        self._proxy.shutdown()
        self._proxy.server_close()
        self._twin.close()
        super().close()


class _Forward(BaseHTTPRequestHandler):
    def forward(self):
        if not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(404)
        replica = HTTPConnection("127.0.0.1", next(self.server.ports))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        replica.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
        reply = replica.getresponse()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.read())
        return replica.close()

    do_GET = do_POST = do_PATCH = do_DELETE = forward  # noqa: N815
