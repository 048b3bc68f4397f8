"""An HTTP server and an SMTP server, on loopback, that record the notifications they receive."""

import email
import email.policy
import json
import threading
from http import HTTPStatus
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.services.http_server import LoopbackHttpServer, RequestHandler
from tests.services.server import HOST, WAIT_TIMEOUT_SECONDS, find_free_port


class Request(NamedTuple):
    path: str
    body: dict


class HttpReceiver(LoopbackHttpServer):
    """Answers each POST with `status`, once `is_answering` is set. `requests` has those that succeeded."""

    def __init__(self, status=HTTPStatus.OK):
        super().__init__(_HttpHandler)
        self.status = status
        self.is_answering = threading.Event()
        self.is_answering.set()
        self.requests = []

    def __exit__(self, *_):
        self.is_answering.set()
        super().__exit__()


class _HttpHandler(RequestHandler):
    def do_POST(self):
        body = json.loads(self.read_body())
        self.server.is_answering.wait(WAIT_TIMEOUT_SECONDS)
        status = self.server.status
        if status == HTTPStatus.OK:
            self.server.requests.append(Request(self.path, body))
        self.send_response(status)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(b"ok")  # as Slack does

    def do_GET(self):
        self.send_response(HTTPStatus.OK)
        self.end_headers()


class SmtpReceiver:
    """Refuses each address that starts with `unknown`."""

    def __init__(self):
        self._controller = Controller(self, hostname=HOST, port=find_free_port(), server_hostname="localhost")
        self.address = f"{HOST}:{self._controller.port}"
        self.messages = []

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("unknown"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"
