"""Ends a command quietly when the reader of its output has gone, as in `driftwire alerts | head -1`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

CLOSED_OUTPUT_STATUS = 141  # what a shell reports for a process that SIGPIPE has ended


@contextmanager
def exit_on_closed_output() -> Iterator[None]:
    """Flush standard output after the block. If it is closed, exit at once.

    Unwinding would print errors from the open Kafka readers and from the interpreter's last flush. SIGPIPE's default
    action is no alternative, since a broken socket would trigger it too.
    """
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os._exit(CLOSED_OUTPUT_STATUS)
    except SystemExit as exit_request:
        if isinstance(exit_request.__context__, BrokenPipeError):  # Typer and Rich turn it into status 1
            os._exit(CLOSED_OUTPUT_STATUS)
        raise
