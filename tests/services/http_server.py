"""The base classes of HTTP servers that run in a thread of the test's process."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.services.server import HOST

_SHUTDOWN_POLL_SECONDS = 0.05


class LoopbackHttpServer(ThreadingHTTPServer):
    """Listens at `address`, on a free port, and serves requests within a `with` block."""

    def __init__(self, handler_class):
        super().__init__((HOST, 0), handler_class)
        self.address = f"{HOST}:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class RequestHandler(BaseHTTPRequestHandler):
    def read_body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def log_message(self, *_):
        """Suppress the access log."""
