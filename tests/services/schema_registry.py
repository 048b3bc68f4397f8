"""Schema registries on loopback: a stand-in that starts at once, and Apicurio Registry."""

import base64
import json
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tests.services.http_server import LoopbackHttpServer, RequestHandler
from tests.services.kafka import CACHE_DIRECTORY, JVM_OPTIONS
from tests.services.server import HOST, Server, find_free_port, find_program, is_responding

APICURIO_VERSION = "2.3.1.Final"
MAVEN_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy"


class StandInRegistry(LoopbackHttpServer):
    """The endpoints of Confluent's API that serializers and driftwire use, behind basic authentication.

    Like Confluent's server, it returns a Protobuf schema as `.proto` text unless `format=serialized` is requested.
    """

    def __init__(self):
        super().__init__(_RegistryHandler)
        self.username, self.password = "reader", f"{secrets.token_hex(8)}:/@%"
        self.url = f"http://{self.address}"
        self.url_with_credentials = self.url.replace("//", f"//{self.username}:{quote(self.password, safe='')}@")
        self.request_count = 0
        self._is_available = True
        self._schemas = []

    @contextmanager
    def simulate_outage(self):
        self._is_available = False
        try:
            yield
        finally:
            self._is_available = True

    def build_response(self, url, authorization, body):
        self.request_count += 1
        path, schema_format = urlsplit(url).path, parse_qs(urlsplit(url).query).get("format")
        if not self._is_available:
            return HTTPStatus.SERVICE_UNAVAILABLE, {"error_code": 50003, "message": "unavailable"}
        if authorization != f"Basic {base64.b64encode(f'{self.username}:{self.password}'.encode()).decode()}":
            return HTTPStatus.UNAUTHORIZED, {"error_code": 401, "message": f"refused {authorization}"}
        if path == "/schemas/types":
            return HTTPStatus.OK, ["AVRO", "JSON", "PROTOBUF"]
        if body and (match := re.fullmatch("/subjects/([^/]+)(/versions)?", path)):
            return HTTPStatus.OK, self._register_schema(unquote(match[1]), body)
        if not re.fullmatch("/schemas/(ids|guids)/[^/]+|/subjects/[^/]+/versions/[^/]+", path):
            return HTTPStatus.NOT_FOUND, {"error_code": 404, "message": "HTTP 404 Not Found"}
        for schema in self._schemas:
            version_path = f"/subjects/{schema['subject']}/versions/{schema['version']}"
            if unquote(path) in (f"/schemas/ids/{schema['id']}", f"/schemas/guids/{schema['guid']}", version_path):
                is_protobuf = schema.get("schemaType") == "PROTOBUF"
                if schema_format and not is_protobuf:
                    return HTTPStatus.INTERNAL_SERVER_ERROR, {"error_code": 500, "message": "Format not supported"}
                is_text = is_protobuf and schema_format != ["serialized"]
                return HTTPStatus.OK, schema | ({"schema": 'syntax = "proto3";'} if is_text else {})
        return HTTPStatus.NOT_FOUND, {"error_code": 40403, "message": "Schema not found"}

    def _register_schema(self, subject, body):
        versions = [schema for schema in self._schemas if schema["subject"] == subject]
        for schema in versions:
            if schema["schema"] == body["schema"]:
                return schema
        identity = {"subject": subject, "version": len(versions) + 1, "id": len(self._schemas) + 1}
        self._schemas.append(body | identity | {"guid": str(uuid.uuid4())})
        return self._schemas[-1]


class _RegistryHandler(RequestHandler):
    def do_GET(self):
        body = json.loads(self.read_body() or "null")
        status, response = self.server.build_response(self.path, self.headers["Authorization"], body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    do_POST = do_GET


class ApicurioRegistry(Server):
    """It keeps its schemas in memory, and needs no authentication."""

    def __init__(self):
        self._java, self._jar_directory = find_program("java"), _fetch_apicurio()
        super().__init__()
        self._port = find_free_port()
        self.url = self.url_with_credentials = f"http://{HOST}:{self._port}/apis/ccompat/v6"

    def build_command(self):
        listener = (f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self._port}")
        return [self._java, *JVM_OPTIONS, *listener, "-jar", next(self._jar_directory.glob("*-runner.jar"))]

    def is_ready(self):
        return is_responding(f"{self.url}/subjects")

    @contextmanager
    def simulate_outage(self):
        """The process is suspended, so requests time out."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


def _fetch_apicurio():
    """Return the directory of Apicurio's jars, downloading them on first use."""
    jar_directory = CACHE_DIRECTORY / f"apicurio-{APICURIO_VERSION}"
    if not jar_directory.exists():
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as directory:
            artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{APICURIO_VERSION}:tar.gz:all"
            command = [find_program("mvn"), "--batch-mode", "--quiet", MAVEN_COPY_GOAL, artifact]
            subprocess.run([*command, f"-DoutputDirectory={directory}"], cwd=directory, check=True)
            shutil.unpack_archive(next(Path(directory).glob("*.tar.gz")), Path(directory, "jars"))
            with suppress(OSError):  # a concurrent run has already created it
                Path(directory, "jars").rename(jar_directory)
    return jar_directory
