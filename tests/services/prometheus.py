"""Prometheus, Alertmanager and a webhook receiver, each on loopback."""

import json
import urllib.parse
from http import HTTPStatus

import yaml

from tests.services.http_server import LoopbackHttpServer, RequestHandler
from tests.services.server import HOST, Server, fetch_text, find_free_port, is_responding


class _PrometheusComponent(Server):
    """Prometheus and Alertmanager share their configuration flags and their readiness endpoint."""

    def __init__(self, executable, configuration, *flags, environment=None):
        super().__init__()
        self.address = f"{HOST}:{find_free_port()}"
        self.subprocess_options = {"env": environment}
        (self.directory / "configuration.yml").write_text(yaml.safe_dump(configuration))
        self._command = [executable, "--config.file=configuration.yml", f"--web.listen-address={self.address}", *flags]

    def build_command(self):
        return self._command

    def is_ready(self):
        return is_responding(f"http://{self.address}/-/ready")


class Alertmanager(_PrometheusComponent):
    def __init__(self, executable, configuration):
        super().__init__(executable, configuration, "--storage.path=data", "--cluster.listen-address=")


class Prometheus(_PrometheusComponent):
    def __init__(self, executable, configuration, environment):
        flags = "--storage.tsdb.path=data", "--enable-feature=expand-external-labels"  # the default from version 3
        super().__init__(executable, configuration, *flags, environment=environment)

    def run_query(self, expression):
        """Return the series of an instant PromQL query."""
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        return json.loads(fetch_text(url))["data"]["result"]


class WebhookReceiver(LoopbackHttpServer):
    """Collects the alerts that Alertmanager posts to `url`."""

    def __init__(self):
        super().__init__(_WebhookHandler)
        self.url = f"http://{self.address}/"
        self.alerts = []


class _WebhookHandler(RequestHandler):
    def do_POST(self):
        body = self.read_body()
        self.server.alerts += json.loads(body)["alerts"]
        self.send_response(HTTPStatus.OK)
        self.end_headers()
