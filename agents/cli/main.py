"""The `driftwire` command."""

import gc
import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from driftwire.agents.cli import (
    administration,
    classifiers,
    evaluate_concepts,
    evaluate_margins,
    exporting,
    operating,
    reading,
    running,
)
from driftwire.agents.cli.closed_output import exit_on_closed_output
from driftwire.agents.terminal import escape_controls
from driftwire.models.errors import DriftwireError
lazy from driftwire.agents.cli.pandas_import import skip_pandas_import

# A batch makes thousands of short-lived objects, and the default threshold would collect constantly.
_GC_THRESHOLD = 200_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
evaluate = typer.Typer(no_args_is_help=True, help="Run the experiments of the two papers on your data.")
evaluate.add_typer(evaluate_margins.app)
evaluate.add_typer(evaluate_concepts.app)
for group in (running, operating, administration, reading, exporting, classifiers):
    app.add_typer(group.app)
app.add_typer(evaluate, name="evaluate")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"driftwire {version('driftwire')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A live drift monitor for text classifiers and tagged documents."""
    skip_pandas_import()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names may not fit the terminal's encoding
    gc.set_threshold(_GC_THRESHOLD)
    try:
        with exit_on_closed_output():
            app()
    except (DriftwireError, OSError) as error:
        sys.exit(f"driftwire: {escape_controls(str(error))}")
