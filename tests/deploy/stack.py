"""Runs the Compose stack without containers, from its real configuration, with loopback addresses for host names."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.deploy.files import DEPLOY_DIRECTORY, load_yaml
from tests.services.kafka import Kafka
from tests.services.postgres import Postgres
from tests.services.prometheus import Alertmanager, Prometheus, WebhookReceiver
from tests.services.server import HOST, find_free_port


class NativeStack(ExitStack):
    """Runs PostgreSQL, Kafka, Prometheus and Alertmanager. Tests start driftwire with `build_environment`."""

    def __init__(self, compose_services, find_program, secrets_directory):
        super().__init__()
        self._compose_services = compose_services
        self._find_program = find_program
        self._secrets_directory = secrets_directory
        self._ports = {name: find_free_port() for name in ("external", "internal", "controller", "metrics")}
        self.broker = f"{HOST}:{self._ports['external']}"  # the listener for clients outside the stack

    def start(self):
        self._start_postgres()
        self._start_kafka()
        alertmanager = self._start_alertmanager()
        self._start_prometheus(alertmanager.address)

    def build_environment(self, service):
        variables = self._compose_services[service]["environment"]
        return {name: self._map_to_host(str(value)) for name, value in variables.items()}

    def generate_passwords(self):
        """Run passwords.sh, and return the contents of each secret file by path."""
        subprocess.run(["sh", DEPLOY_DIRECTORY / "postgres/passwords.sh", self._secrets_directory], check=True)
        return {path: path.read_text() for path in self._secrets_directory.glob("*/*")}

    def read_grafana_connection_parameters(self):
        """Return psycopg's connection parameters for Grafana's provisioned PostgreSQL data source."""
        [source] = [source for source in load_yaml("grafana/datasources.yml")["datasources"] if "user" in source]
        host, port = self._map_to_host(source["url"]).split(":")
        password_reference = self._map_to_host(source["secureJsonData"]["password"])
        password_path = Path(password_reference.removeprefix("$__file{").removesuffix("}"))
        return {
            "host": host,
            "port": port,
            "user": source["user"],
            "password": password_path.read_text(),
            "dbname": source["jsonData"]["database"],
        }

    def _map_to_host(self, text):
        """Replace the containers' paths and addresses in `text` with their equivalents on this host."""
        ports = self._ports
        replacements = {
            "/secrets": str(self._secrets_directory),
            "postgres:5432": f"{HOST}:{self.postgres.port}",
            "0.0.0.0:9464": f"{HOST}:{ports['metrics']}",
            "127.0.0.1:9092": self.broker,
            "//:9092": f"//{self.broker}",
            "kafka:19092": f"{HOST}:{ports['internal']}",
            "//:19092": f"//{HOST}:{ports['internal']}",
            "kafka:19093": f"{HOST}:{ports['controller']}",
            "//:19093": f"//{HOST}:{ports['controller']}",
        }
        for container_value, host_value in replacements.items():
            text = text.replace(container_value, host_value)
        return text

    def _start_postgres(self):
        for service in ("worker", "grafana"):
            (self._secrets_directory / service).mkdir()
        self.generate_passwords()
        self.postgres = self.enter_context(Postgres())
        superuser_variables = {
            "PGHOST": HOST,
            "PGPORT": str(self.postgres.port),
            "PGUSER": self.postgres.user,
            "PGPASSWORD": self.postgres.password,
        }
        command = [
            self.postgres.bin_directory / "psql",
            "--no-psqlrc",
            "--set=ON_ERROR_STOP=1",
            "--file",
            DEPLOY_DIRECTORY / "postgres/roles.sql",
        ]
        subprocess.run(command, env=os.environ | superuser_variables | self.build_environment("postgres"), check=True)

    def _start_kafka(self):
        """Convert each KAFKA_* variable to a broker property, as the Kafka image does."""
        properties = {
            name.removeprefix("KAFKA_").lower().replace("_", "."): value
            for name, value in self.build_environment("kafka").items()
            if name.startswith("KAFKA_")
        }
        self.enter_context(Kafka(self._ports["external"], properties | {"log.dirs": "data"}))

    def _start_alertmanager(self):
        """Use the deployed configuration, with shorter intervals and a webhook receiver."""
        self.webhook = self.enter_context(WebhookReceiver())
        configuration = load_yaml("alertmanager/alertmanager.yml")
        configuration["route"] |= {"group_wait": "0s", "group_interval": "1s"}
        configuration["receivers"][0]["webhook_configs"] = [{"url": self.webhook.url}]
        return self.enter_context(Alertmanager(self._find_program("prometheus-alertmanager"), configuration))

    def _start_prometheus(self, alertmanager_address):
        """Use the deployed configuration, with shorter intervals and static targets instead of DNS discovery."""
        configuration = load_yaml("prometheus/prometheus.yml")
        configuration["global"] |= {"scrape_interval": "1s", "evaluation_interval": "1s"}
        rule_files = configuration["rule_files"]
        configuration["rule_files"] = [str(DEPLOY_DIRECTORY / "prometheus" / name) for name in rule_files]
        [job] = configuration["scrape_configs"]
        [discovery] = job.pop("dns_sd_configs")
        assert set(discovery["names"]) <= self._compose_services.keys()
        job["static_configs"] = [{"targets": [self._map_to_host(f"0.0.0.0:{discovery['port']}")]}]
        configuration["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager_address]}]
        prometheus = Prometheus(self._find_program("prometheus"), configuration, self.build_environment("prometheus"))
        self.prometheus = self.enter_context(prometheus)
