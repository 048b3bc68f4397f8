"""Prints a benchmark's results as a Markdown table."""

from collections.abc import Sequence


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the header."""
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("|", " | ".join(map(str, row)), "|", flush=True)
