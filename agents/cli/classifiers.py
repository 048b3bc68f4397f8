"""The `train`, `score` and `tune` commands."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from driftwire.agents.cli.common import JsonOption, SeedOption, TilesOption
from driftwire.agents.formatting import format_list
from driftwire.models.classifiers.options import DEFAULT_TRAINING, Learner, Task, Training
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.options import MAX_TILES
from driftwire.models.times import Duration, from_datetime
lazy from driftwire.agents.classifiers.example_reader import ExampleReader, get_file_stem
lazy from driftwire.agents.classifiers.files import load_model, load_model_of_type, save_model
lazy from driftwire.agents.classifiers.scoring import Scorer, create_scoring_reader
lazy from driftwire.agents.classifiers.training import Trainer, create_training_reader, parse_file_argument
lazy from driftwire.agents.experiments.figures import save_figure
lazy from driftwire.agents.experiments.genre_shift import risk_plots, tuning
lazy from driftwire.agents.files.writing import check_output_is_not_input, write_lines
lazy from driftwire.models.classifiers.classifier import GenreClassifier
lazy from driftwire.models.classifiers.truecaser import Truecaser
lazy from driftwire.models.experiments.genre_shift.risks import Costs

app = typer.Typer()

_MAX_LISTED_NAMES = 20

InputFieldOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The field to read, instead of `text`, `tokens` or `features`.")
]
LabelFieldOption = Annotated[str | None, typer.Option(metavar="NAME", help="The field instead of `label` or `tags`.")]


@app.command()
def train(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="JSON Lines, CSV or Parquet. For genres, NAME=FILE.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", dir_okay=False, help="Where the model goes.")],
    task: Annotated[Task, typer.Option(help="What to train.")] = "classifier",
    learner: Annotated[Learner, typer.Option(help="Confidence-weighted, MIRA or SVM.")] = DEFAULT_TRAINING.learner,
    input_field: InputFieldOption = None,
    label_field: LabelFieldOption = None,
    background: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="More text for a truecaser's lexicon. Repeatable.")
    ] = None,
    passes: Annotated[int, typer.Option(help="Over the examples, for CW and MIRA.")] = DEFAULT_TRAINING.passes,
    confidence: Annotated[float, typer.Option(help="CW's eta.")] = DEFAULT_TRAINING.confidence,
    cost: Annotated[float, typer.Option(help="MIRA's and the SVM's C.")] = DEFAULT_TRAINING.cost,
    holdout: Annotated[float, typer.Option(help="The share of examples to measure on; 0 to skip that.")] = 0.1,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a model on a file of examples."""
    training = Training(learner=learner, passes=passes, confidence=confidence, cost=cost, seed=seed)
    input_files = [parse_file_argument(argument) for argument in files]
    check_output_is_not_input(out, [*(file.path for file in input_files), *(background or ())])
    reader = create_training_reader(task, input_field, label_field)
    result = Trainer(reader, training, holdout).train(task, input_files, background or ())
    save_model(result.model, out)

    _warn_about_skipped_rows(reader)
    if singletons := [repr(label) for label, count in result.class_counts.items() if count == 1]:
        print(
            f"Classes with one example, which may be typos: {format_list(singletons, _MAX_LISTED_NAMES)}.",
            file=sys.stderr,
        )
    if as_json:
        summary = {
            "model": str(out),
            "examples": result.example_count,
            "classes": result.class_counts,
            "held_out": result.holdout_metrics,
            "task": task,
            "skipped": reader.skipped_count,
        }
        print(json.dumps(summary))
        return
    print(f"Trained on {result.example_count:,} examples. Model: {out}")
    if result.class_counts:
        classes = [f"{label!r} ({count:,})" for label, count in result.class_counts.items()]
        print("Classes:", format_list(classes, _MAX_LISTED_NAMES))
    if result.holdout_metrics:
        print(f"On {result.holdout_metrics['examples']:,} examples held out:{_format_metrics(result.holdout_metrics)}")


@app.command()
def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", exists=True, dir_okay=False, help="From `train`.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", exists=True, help="Read one after another.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="JSON Lines. By default, standard output.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The records' `model`. By default, the model file's name.")] = None,
    model_version: Annotated[str | None, typer.Option(help="The records' `version`.")] = None,
    genres: Annotated[Path | None, typer.Option(metavar="MODEL", help="A genre classifier, to fill `genre`.")] = None,
    truecaser: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="A truecaser, to restore lost case before tagging.")
    ] = None,
    labels: Annotated[bool, typer.Option(help="Copy the examples' labels into the records.")] = True,
    start: Annotated[
        datetime | None, typer.Option(metavar="TIME", help="UTC time of the first row, for rows without `timestamp`.")
    ] = None,
    every: Annotated[str | None, typer.Option(metavar="SPAN", help="With --start, the gap. [default: 1m]")] = None,
    input_field: InputFieldOption = None,
    label_field: LabelFieldOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Write a model's predictions, ready for `replay` or `send`."""
    if every and not start:
        raise DriftwireError("--every needs --start, the time of the first row")
    if out:
        check_output_is_not_input(out, [model, *files, genres, truecaser])
    scorer = Scorer(
        load_model(model),
        model_name=name or get_file_stem(model),
        model_version=model_version or None,
        genre_classifier=load_model_of_type(GenreClassifier, genres) if genres else None,
        truecaser=load_model_of_type(Truecaser, truecaser) if truecaser else None,
        include_labels=labels,
        start_time=from_datetime(start or datetime.now(UTC)),
        row_interval=Duration.parse(every or "1m") if start else 0,
    )
    reader = create_scoring_reader(scorer.model, input_field, label_field)
    write_lines(scorer.score_examples(reader.read(*files), files), out)

    _warn_about_skipped_rows(reader)
    if scorer.unknown_labels:
        unknown_labels = format_list([repr(label) for label in sorted(scorer.unknown_labels)], _MAX_LISTED_NAMES)
        print(f"Labels that the model never predicts, counted as its errors: {unknown_labels}.", file=sys.stderr)
    summary = scorer.get_summary() | {"skipped": reader.skipped_count}
    message = f"Wrote {scorer.record_count:,} records for {scorer.example_count:,} examples.{_format_metrics(summary)}"
    print(json.dumps(summary) if as_json else message, file=sys.stdout if out else sys.stderr)


@app.command()
def tune(
    predictions: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", exists=True, help="Baseline predictions, which define the tiles."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Which of the file's models.")] = None,
    shift: Annotated[
        float | None, typer.Option(help="The change in a tile's share that must be detected. [default: 0.2]")
    ] = None,
    shifted: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, help="Predictions after such a change."),
    ] = None,
    tiles: TilesOption = 3,
    tiling: Annotated[Literal["quantile", "uniform"], typer.Option(help="Equal shares, or equal widths.")] = "quantile",
    window: Annotated[int | None, typer.Option(min=MAX_TILES, max=10_000, help="Fix n; choose only epsilon.")] = None,
    false_alarm_cost: Annotated[float, typer.Option(help="Of a false positive in one test.")] = 100,
    miss_cost: Annotated[float, typer.Option(help="Of a false negative in one test.")] = 1,
    delay_cost: Annotated[float, typer.Option(help="Of each prediction in the window.")] = 0.0002,
    runs: Annotated[int, typer.Option(min=0, max=1_000_000, help="Simulated streams; 0 for none.")] = 2000,
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The plot: PNG, SVG or PDF.")] = Path(
        "driftwire-tune.png"
    ),
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Choose the A-distance's window and threshold by least expected loss, and plot the risks."""
    costs = Costs(false_alarm_cost, miss_cost, delay_cost)
    baseline_margins = tuning.read_margins(predictions, model) if predictions else None
    shifted_margins = tuning.read_margins(shifted, model) if shifted else None
    result, candidates = tuning.tune_detector(
        baseline_margins,
        shifted_margins,
        shift,
        tiles=tiles,
        tiling=tiling,
        n=window,
        costs=costs,
        run_count=runs,
        seed=seed,
    )
    save_figure(risk_plots.plot_risk_curves(candidates, result.shift), out)
    print(json.dumps(msgspec.to_builtins(result)) if as_json else f"{tuning.format_tuning_result(result)}\nPlot: {out}")


def _format_metrics(metrics: dict[str, float]) -> str:
    titles = {"accuracy": "Accuracy", "entity_f1": "Entity F1"}
    return "".join(f" {title} {metrics[key]:.1%}." for key, title in titles.items() if key in metrics)


def _warn_about_skipped_rows(reader: ExampleReader) -> None:
    if reader.skipped_count:
        print(f"Rows skipped: {reader.skipped_count:,}. The first, {reader.first_skip_reason}.", file=sys.stderr)
