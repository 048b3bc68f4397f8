import json
from pathlib import Path

import pytest

from tests.agents.command_line import run_command
from tests.streams import write_lines


class Shell:
    """Runs `driftwire` in an empty working directory. A command is a string to split at spaces, or a list."""

    def _get_exit_status(self, command):
        arguments = command.split() if isinstance(command, str) else command
        status, self.stdout, self.stderr = run_command(*arguments)
        return status

    def run(self, command):
        assert self._get_exit_status(command) in (0, None), self.stderr
        return self.stdout

    def get_json(self, command):
        return json.loads(self.run(f"{command} --json"))

    def get_records(self, command):
        return [json.loads(line) for line in self.run(command).splitlines()]

    def get_error(self, command):
        """Return the one-line message with which `command` must fail."""
        message = self._get_exit_status(command)
        assert isinstance(message, str)
        assert "\n" not in message
        return message

    def write_rows(self, file_name, rows):
        Path(file_name).parent.mkdir(parents=True, exist_ok=True)
        write_lines(Path(file_name), rows)

    def replay_incidents(self, predictions_file):
        """Return the incidents that `replay` opens. It must reject no record."""
        self.run(f"replay --predictions {predictions_file} --out results --overwrite")
        assert not Path("results/rejected.jsonl").read_text()
        events = map(json.loads, Path("results/alerts.jsonl").read_text().splitlines())
        return [event["data"] for event in events if event["type"].endswith("opened")]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()
