"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from driftwire.agents.cli.common import JsonOption
from driftwire.agents.cli.database import DatabaseOption, open_results
from driftwire.agents.formatting import format_count
from driftwire.agents.terminal import escape_controls, print_json
from driftwire.models.times import Duration
lazy from driftwire.agents.export.run import ExportRequest, ExportSummary, export_incident, export_model

app = typer.Typer()

# Chosen by hand.
_DEFAULT_LIMIT = 200  # about an hour's labelling; half of it gives an estimate of accuracy to within about 8 points
_MAX_LIMIT = 100_000

InputOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Read the records from this file. [default: the original file or topic]"),
]


@app.command("export")
def run_export(
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="A .csv, .tsv, .jsonl or .parquet file.")],
    incident: Annotated[
        str | None, typer.Argument(help="An incident's id, or a model or concept for its most severe incident.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take a random sample of this model's records.")
    ] = None,
    version: Annotated[str | None, typer.Option(metavar="NAME", help="With --model: only this version.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="SPAN", help="With --model: counted back from its last record. [default: 1d]")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=_MAX_LIMIT, metavar="N", help="Rows at most.")] = _DEFAULT_LIMIT,
    database: DatabaseOption = None,
    predictions: InputOption = None,
    documents: InputOption = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file, and any labels in it.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Write an incident's records, most affected first, or a random sample of a model's, as a file to label."""
    if (incident is None) == (model is None):
        raise typer.BadParameter("give either an incident or --model")
    if model is None and (version is not None or since is not None):
        raise typer.BadParameter("--version and --since need --model")
    duration = None if since is None else Duration.parse(since)
    input_paths = {"predictions": predictions, "documents": documents}
    request = ExportRequest(output_path=out, overwrite=overwrite, limit=limit, input_paths=input_paths)  # type: ignore[arg-type]
    with open_results(database) as engine:
        if model is None:
            summary = export_incident(engine, incident or "", request)
        else:
            summary = export_model(engine, model, version, duration, request)
    if as_json:
        print_json(summary)
    else:
        print("\n".join(map(escape_controls, _describe_export(summary))))


def _describe_export(summary: ExportSummary) -> list[str]:
    records = format_count(summary.records, summary.stream.removesuffix("s"))
    lines = [f"Wrote {summary.affected + summary.random:,} of {records} to {summary.file}."]
    if summary.affected:
        lines.append(f"Rows 1 to {summary.affected:,} are the most affected by {summary.incident}.")
    if summary.random:
        rows = f"Rows {summary.affected + 1:,} to {summary.affected + summary.random:,}"
        lines.append(f"{rows} are a random sample. Only their labels count towards the estimated accuracy.")
    elif summary.stream == "predictions":
        lines.append("They are not the model's present traffic. To estimate its accuracy, export with --model.")
    if summary.stream == "predictions":
        lines.append("Fill in the `label` column, then give the file to `send --labels` or `replay --labels`.")
    return lines
