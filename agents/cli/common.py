"""Options that several commands share."""

from typing import Annotated

import typer

from driftwire.models.classifiers.options import MAX_SEED
from driftwire.models.margins.options import MAX_TILES

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who is acting. [default: your user name]")]
NoteOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Kept with the record of the action.")]
TilesOption = Annotated[int, typer.Option(min=2, max=MAX_TILES, help="How many tiles the A-distance compares.")]
SeedOption = Annotated[int, typer.Option(min=0, max=MAX_SEED, help="Seeds every random choice.")]
