"""PgBouncer in front of a `Postgres`, pooling by transaction."""

import os
import shutil

from tests.services.server import HOST, Server, find_free_port


class PgBouncer(Server):
    """Each database has one server connection, so all clients share its session."""

    def __init__(self, executable, postgres):
        super().__init__()
        self._executable = executable
        self.port = find_free_port()
        (self.directory / "users.txt").write_text(f'"{postgres.user}" "{postgres.password}"\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={HOST} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        if os.geteuid() == 0:  # PgBouncer refuses to run as root
            shutil.chown(self.directory, "nobody")
            self.subprocess_options = {"user": "nobody", "extra_groups": []}

    def build_command(self):
        return [self._executable, "pgbouncer.ini"]

    def is_ready(self):
        return "process up" in self.read_log_tail()
