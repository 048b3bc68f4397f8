"""Runs the command line in this process, which avoids the start-up time of a subprocess."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from driftwire.agents.cli.main import main
from tests.streams import write_input_files


class CommandResult(NamedTuple):
    status: int | str | None  # the exit code, or the message of a `DriftwireError`
    out: str
    err: str


def run_command(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    patched_argv = patch("sys.argv", ["driftwire", *map(str, arguments)])
    with patched_argv, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as exit_info:
        main()
    out.seek(0)
    return CommandResult(exit_info.value.code, out.read(), err.getvalue())


def get_output(*arguments):
    result = run_command(*arguments)
    assert not result.status, result
    return result.out


def get_json_output(*arguments):
    return json.loads(get_output(*arguments, "--json"))


def get_error_message(*arguments):
    result = run_command(*arguments)
    assert result.status, result
    return f"{result.status}{result.err}"


def replay_records(directory, records):
    """Replay (stream, record) pairs, and return the output directory."""
    get_output("replay", *write_input_files(directory, list(records)), "--out", directory / "results")
    return directory / "results"
