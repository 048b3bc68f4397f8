"""The `evaluate margins` command."""

import json
import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from driftwire.agents.cli.common import JsonOption, SeedOption, TilesOption
lazy from driftwire.agents.experiments.genre_shift.evaluation import evaluate_margins
lazy from driftwire.agents.experiments.genre_shift.tables import format_evaluation
lazy from driftwire.models.experiments.genre_shift.protocol import ProtocolOptions

app = typer.Typer()


@app.command()
def margins(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            exists=True,
            file_okay=False,
            help="A directory with a file for each domain, or a parent of several.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="For the results and plots.")] = Path(
        "driftwire-margins"
    ),
    trials: Annotated[int, typer.Option(min=1, max=1000, help="Orderings of each pair of domains.")] = 10,
    window: Annotated[int, typer.Option(min=2, max=500, help="The A-distance's n.")] = 200,
    tiles: TilesOption = 3,
    epsilon: Annotated[float, typer.Option(min=0, max=2, help="The A-distance's threshold.")] = 0.35,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Compare SVM, MIRA, CW, VARIANCE and STEPD on shifts between labelled domains, as the 2010 paper did."""
    protocol = ProtocolOptions(trials=trials, n=window, tiles=tiles, epsilon=epsilon, seed=seed)
    evaluation = evaluate_margins(data, out, protocol)
    if evaluation.skipped_count:
        print(f"Rows skipped because they have no example or no label: {evaluation.skipped_count:,}.", file=sys.stderr)
    if as_json:
        print(json.dumps(msgspec.to_builtins(evaluation)))
    else:
        print(f"{format_evaluation(evaluation)}\n\nEvery pair's figures, and the plots: {out}")
