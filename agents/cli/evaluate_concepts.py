"""The `evaluate concepts` command."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from driftwire.agents.cli.common import JsonOption
from driftwire.agents.terminal import escape_controls
lazy from driftwire.agents.experiments.concept_drift import inputs, plots, tables
lazy from driftwire.agents.settings import load_settings
lazy from driftwire.models.concepts.spec import CONCEPT_MONITOR
lazy from driftwire.models.experiments.concept_drift.study import StudyOptions, run_study

app = typer.Typer()

# Limits on --bins, chosen by hand. Five bins give four change scores, the minimum for a correlation.
_MIN_BIN_COUNT = 5
_MAX_BIN_COUNT = 1000
_MAX_BIN_COUNT_VALUES = 12


class IdfTotalChoice(StrEnum):
    vocabulary = "vocabulary"
    documents = "documents"


@app.command()
def concepts(
    documents: Annotated[Path, typer.Argument(exists=True, help="Tagged documents.")],
    signal: Annotated[
        Path,
        typer.Option(
            metavar="CSV",
            exists=True,
            dir_okay=False,
            help="Columns: concept, timestamp and, if you have them, count, concept_type and edit_type.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="Write the plots and all figures here.")
    ] = None,
    bins: Annotated[str, typer.Option(metavar="N,...", help="The numbers of bins.")] = "6,12,24,52,100",
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Concepts not to study, like 'Category:*'. Repeatable.")
    ] = None,
    corpus: Annotated[str | None, typer.Option(metavar="NAME", help="If the documents have several.")] = None,
    per_stratum: Annotated[int | None, typer.Option(min=1, help="Sample this many concepts from each stratum.")] = None,
    idf_total: Annotated[
        IdfTotalChoice | None,
        typer.Option(help="The N of idf. [default: vocabulary, unless that gives a concept no weight]"),
    ] = None,
    per_day: Annotated[bool, typer.Option("--per-day", help="Divide each bin's edits by its length.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the controls and the samples.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Correlate concepts' change scores with an outside signal, as the 2017 paper does."""
    bin_counts = _parse_bin_counts(bins)
    settings = load_settings()
    signal_rows = inputs.read_signal(signal)
    batch, warnings = inputs.read_documents(documents, settings, corpus)
    for warning in warnings:
        print(escape_controls(warning), file=sys.stderr)
    study_options = StudyOptions(
        bin_counts=tuple(bin_counts),
        exclude=tuple(exclude or ()),
        per_stratum=per_stratum,
        idf_total=None if idf_total is None else idf_total.value,
        per_day=per_day,
        seed=seed,
    )
    study = run_study(batch, signal_rows, study_options, settings.get_config(CONCEPT_MONITOR).options)
    if as_json:
        tables.print_study_json(study)
    else:
        tables.print_study(study, bin_counts)
    if out is None:
        print("Pass --out DIR for the plots and each concept's correlations.", file=sys.stderr)
        return

    out.mkdir(parents=True, exist_ok=True)
    plots.plot_frequency(study, out / "frequency.png")
    plots.plot_correlations(study, bin_counts, out / "correlations.png")
    with (out / "correlations.csv").open("w", encoding="utf-8") as file, redirect_stdout(file):
        tables.print_correlations_csv(study)
    with (out / "results.json").open("w") as file, redirect_stdout(file):
        tables.print_study_json(study)
    print(f"Wrote frequency.png, correlations.png, correlations.csv and results.json to {out}", file=sys.stderr)


def _parse_bin_counts(text: str) -> list[int]:
    parts = text.split(",")
    if all(part.strip().isdecimal() and _MIN_BIN_COUNT <= int(part) <= _MAX_BIN_COUNT for part in parts):
        bin_counts = sorted(set(map(int, parts)))
        if len(bin_counts) <= _MAX_BIN_COUNT_VALUES:
            return bin_counts
    expected = f"up to {_MAX_BIN_COUNT_VALUES} numbers from {_MIN_BIN_COUNT} to {_MAX_BIN_COUNT}, like 6,12,24"
    raise typer.BadParameter(f"give {expected}", param_hint="--bins")
