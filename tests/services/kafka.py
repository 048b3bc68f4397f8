"""Apache Kafka as a single KRaft node on loopback. `python -m tests.services.kafka PORT` runs a temporary one."""

import hashlib
import re
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.services.server import HOST, Server, ServiceUnavailableError, find_free_port, find_program, is_port_free

POM_PATH = Path(__file__).with_name("pom.xml")
CACHE_DIRECTORY = Path(__file__).parents[2] / ".cache"
MAVEN_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
MIN_JAVA_VERSION = 25
JVM_OPTIONS = ("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")  # small heap, fast start-up
CLUSTER_ID = "ZHJpZnR3aXJlLXRlc3RzIQ"
SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
DEFAULT_PORT = 9092


class Kafka(Server):
    """`address` is a plaintext listener. The other listeners present the certificate in `ca_file`:

    - `ssl_address` does not authenticate clients;
    - `mutual_ssl_address` requires `client_certificate` and `client_key`;
    - `sasl_address` (SASL_SSL) requires `user` and `password`, with PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.

    `property_overrides` replace entries of server.properties.
    """

    def __init__(self, port=None, property_overrides=None):
        self._java_command = [_find_java(), *JVM_OPTIONS, "-cp", _fetch_jars() / "*"]
        self._openssl = find_program("openssl")
        super().__init__()
        self.address = f"{HOST}:{port or find_free_port()}"
        self.ssl_address = f"{HOST}:{find_free_port()}"
        self.mutual_ssl_address = f"{HOST}:{find_free_port()}"
        self.sasl_address = f"{HOST}:{find_free_port()}"
        self.controller_address = f"{HOST}:{find_free_port()}"
        self.user = "driftwire"
        self.password = secrets.token_hex(12)
        self.ca_file = self.directory / "broker.crt"
        self._broker_key = self.directory / "broker.key"
        self.client_certificate = self.directory / "client.crt"
        self.client_key = self.directory / "client.key"
        self._property_overrides = property_overrides or {}
        self._expected_start_count = 0

    def start(self):
        if not self.is_running():
            if self._expected_start_count == 0:
                self._write_configuration()
                self._format_storage()
            self._expected_start_count = self._count_logged_starts() + 1
        super().start()

    def build_command(self):
        return [*self._java_command, "kafka.Kafka", "server.properties"]

    def is_ready(self):
        return self._count_logged_starts() >= self._expected_start_count

    def _count_logged_starts(self):
        return self.log_path.read_bytes().count(b"Kafka Server started") if self.log_path.exists() else 0

    def _write_configuration(self):
        self._generate_certificate(self.ca_file, self._broker_key)
        self._generate_certificate(self.client_certificate, self.client_key)
        (self.directory / "keystore.pem").write_text(self._broker_key.read_text() + self.ca_file.read_text())
        properties = self._build_broker_properties() | self._build_security_properties() | self._property_overrides
        lines = [f"{key}={value}\n" for key, value in properties.items()]
        (self.directory / "server.properties").write_text("".join(lines))

    def _format_storage(self):
        self.run_setup_command(
            *self._java_command,
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={CLUSTER_ID}",
            "--config=server.properties",
            *(f"--add-scram={mechanism}=[name={self.user},password={self.password}]" for mechanism in SCRAM_MECHANISMS),
        )

    def _generate_certificate(self, certificate_path, key_path):
        request = f"req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN={certificate_path.stem}".split()
        alternative_names = f"subjectAltName=IP:{HOST},DNS:localhost"
        self.run_setup_command(
            self._openssl, *request, "-addext", alternative_names, "-out", certificate_path, "-keyout", key_path
        )

    def _build_broker_properties(self):
        listeners = (
            f"PLAINTEXT://{self.address},SSL://{self.ssl_address},"
            f"MUTUAL://{self.mutual_ssl_address},SASL://{self.sasl_address}"
        )
        return {
            "node.id": 1,
            "process.roles": "broker,controller",
            "controller.quorum.voters": f"1@{self.controller_address}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{self.controller_address}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL:SSL,SASL:SASL_SSL,CONTROLLER:PLAINTEXT"
            ),
            "log.dirs": self.directory / "data",
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            # The remaining properties only reduce memory use and the time to start, restart and rebalance.
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 500,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.dedupe.buffer.size": 16 << 20,
            "log.index.size.max.bytes": 1 << 20,
            "num.network.threads": 2,
            "num.io.threads": 4,
        }

    def _build_security_properties(self):
        package = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.directory / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.client_certificate,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(("PLAIN", *SCRAM_MECHANISMS)),
            "listener.name.sasl.plain.sasl.jaas.config": (
                f'{package}.plain.PlainLoginModule required user_{self.user}="{self.password}";'
            ),
        } | {
            f"listener.name.sasl.{mechanism.lower()}.sasl.jaas.config": f"{package}.scram.ScramLoginModule required;"
            for mechanism in SCRAM_MECHANISMS
        }


def _find_java():
    java = find_program("java")
    version_output = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(\d+)', version_output)
    if not match or int(match[1]) < MIN_JAVA_VERSION:
        raise ServiceUnavailableError(f"the tests' Kafka needs Java {MIN_JAVA_VERSION} or later")
    return java


def _fetch_jars():
    """Return the directory of Kafka's jars, downloading them on first use.

    The directory is created by an atomic rename, so concurrent runs can share it.
    """
    jar_directory = CACHE_DIRECTORY / f"kafka-{hashlib.sha256(POM_PATH.read_bytes()).hexdigest()[:12]}"
    if jar_directory.exists():
        return jar_directory
    maven = find_program("mvn")
    command = [maven, "--batch-mode", "--quiet", "--file", POM_PATH, MAVEN_COPY_GOAL, "-DincludeScope=runtime"]
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temporary_directory:
        download_directory = Path(temporary_directory, "jars")
        result = subprocess.run([*command, f"-DoutputDirectory={download_directory}"], capture_output=True, text=True)
        if result.returncode:
            output = (result.stdout + result.stderr).strip()
            raise ServiceUnavailableError(f"Maven could not fetch Kafka: {output[:300]}")
        with suppress(OSError):  # a concurrent run has already created it
            download_directory.rename(jar_directory)
    return jar_directory


def main(port):
    if not is_port_free(port):
        sys.exit(f"Port {port} is in use. Choose another, as in `make kafka PORT={port + 10}`.")
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: sys.exit())
    try:
        with Kafka(port) as kafka:
            print(f"Kafka is ready at {kafka.address}. Ctrl-C stops it and deletes its data.", flush=True)
            exit_status = kafka.process.wait()
            sys.exit(f"Kafka exited with status {exit_status}:\n{kafka.read_log_tail()}")
    except ServiceUnavailableError as error:
        sys.exit(f"Cannot run Kafka: {error}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_PORT)
