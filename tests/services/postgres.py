"""A temporary PostgreSQL cluster on loopback."""

import itertools
import os
import secrets
import shutil
import signal
from pathlib import Path

import psycopg

from tests.services.server import HOST, Server, ServiceUnavailableError, find_free_port


class Postgres(Server):
    """`user` is the superuser. Every connection requires a password."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for clients to disconnect

    def __init__(self, setting_overrides=None):
        self.bin_directory = _find_bin_directory()
        super().__init__()
        self.port = find_free_port()
        self.user = "postgres"
        self.password = secrets.token_hex(12)
        self._database_counter = itertools.count()
        self._settings = {
            "port": self.port,
            "listen_addresses": HOST,
            "unix_socket_directories": "",
            "fsync": "off",  # only an operating system crash could lose a write
            "max_connections": 200,
        } | (setting_overrides or {})
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.directory, "nobody")
            self.subprocess_options = {"user": "nobody", "extra_groups": []}

    def start(self):
        if not (self.directory / "data").exists():
            self._initialize_cluster()
        super().start()

    def build_command(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        return [self.bin_directory / "postgres", "-D", "data", *options]

    def is_ready(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def kill(self):
        """Stop without a checkpoint. SIGKILL would leave the backends running and the data directory locked."""
        if self.is_running():
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def connect(self, database="postgres"):
        return psycopg.connect(
            host=HOST, port=self.port, user=self.user, password=self.password, dbname=database, autocommit=True
        )

    def create_database(self, encoding="UTF8"):
        """Create an empty database, and return its SQLAlchemy URL."""
        name = f"test_{next(self._database_counter)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}'")
        return f"postgresql+psycopg://{self.user}:{self.password}@{HOST}:{self.port}/{name}"

    def _initialize_cluster(self):
        password_path = self.directory / "password"
        password_path.write_text(self.password)
        shutil.chown(password_path, self.directory.stat().st_uid)
        options = "--pgdata=data --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C --no-sync"
        self.run_setup_command(self.bin_directory / "initdb", f"--username={self.user}", *options.split())


def _find_bin_directory():
    """Search PATH, then /usr/lib/postgresql, where Debian and Ubuntu install the server's executables."""
    debian_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    for initdb_path in filter(None, (shutil.which("initdb"), *debian_paths)):
        bin_directory = Path(initdb_path).resolve().parent
        if (bin_directory / "postgres").exists():
            return bin_directory
    raise ServiceUnavailableError("PostgreSQL's server is not installed")
