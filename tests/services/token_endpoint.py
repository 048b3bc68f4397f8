"""An OAuth 2.0 token endpoint on loopback, for the client credentials grant."""

import base64
import json
import secrets
import time
from http import HTTPStatus
from urllib.parse import parse_qs, unquote_plus

from tests.services.http_server import LoopbackHttpServer, RequestHandler


class TokenEndpoint(LoopbackHttpServer):
    """Issues unsigned JWTs whose subject is the client's id. `fixed_response`, a (status, body) pair, replaces them."""

    def __init__(self, lifetime_seconds):
        super().__init__(_TokenHandler)
        self.url = f"http://{self.address}/token"
        self.client_secret = f"{secrets.token_hex(8)}:+ é%"
        self.lifetime_seconds = lifetime_seconds
        self.fixed_response = None
        self.forms = []  # of the requests so far

    def build_settings(self, client_id):
        return {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "OAUTHBEARER",
            "oauth_token_url": self.url,
            "oauth_client_id": client_id,
            "oauth_client_secret": self.client_secret,
        }

    def build_response(self, authorization, form):
        self.forms.append(form)
        credentials = base64.b64decode(authorization.removeprefix("Basic ")).decode()
        client_id, client_secret = map(unquote_plus, credentials.split(":"))
        if client_secret != self.client_secret or form["grant_type"] != ["client_credentials"]:
            return HTTPStatus.UNAUTHORIZED, json.dumps({"error": "invalid_client"})
        claims = {"sub": client_id, "exp": time.time() + self.lifetime_seconds}
        token = f"{_encode_segment({'alg': 'none'})}.{_encode_segment(claims)}."
        return HTTPStatus.OK, json.dumps({"access_token": token, "expires_in": self.lifetime_seconds})


class _TokenHandler(RequestHandler):
    def do_POST(self):
        form = parse_qs(self.read_body().decode())
        response = self.server.build_response(self.headers["Authorization"], form)
        status, body = self.server.fixed_response or response
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())


def _encode_segment(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")
