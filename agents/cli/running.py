"""Commands that run the pipeline or produce records."""

import sys
from pathlib import Path
from typing import Annotated, Literal
lazy import asyncio

import typer

from driftwire.agents.cli.common import JsonOption
from driftwire.agents.terminal import escape_controls, print_json
from driftwire.models.errors import DriftwireError
lazy from driftwire.agents.batch import result_files
lazy from driftwire.agents.batch.inputs import Inputs, RejectionSummary
lazy from driftwire.agents.batch.replay import ReplaySummary
lazy from driftwire.agents.batch.replay import replay as replay_files
lazy from driftwire.agents.batch.send import send_inputs
lazy from driftwire.agents.demo import run
lazy from driftwire.agents.demo.compilation import compile_kernels
lazy from driftwire.agents.gate.verdict import GateResult
lazy from driftwire.agents.logs import start_logging
lazy from driftwire.agents.settings import load_settings
lazy from driftwire.agents.worker.main import run_worker

app = typer.Typer()

_GATE_FAILURE_STATUS = 3

FileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", exists=True, help="Parquet, or JSON Lines or CSV, plain or gzip.")
]
TopicsOption = Annotated[
    list[str] | None,
    typer.Option("--topic", metavar="NAME", help="The topic of a stream's file. By default, the stream's first."),
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in the directory.")]


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", file_okay=False, help="By default, a new directory in driftwire-demo.")
    ] = None,
    keep_running: Annotated[bool, typer.Option("--keep-running", help="Continue the scenario until Ctrl-C.")] = False,
    feed: Annotated[bool, typer.Option("--feed", help="Only produce an endless scenario to your own broker.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Run the whole pipeline on generated streams."""
    run.run_until_signalled(
        run.produce_endless_scenario(load_settings().kafka) if feed else run.run_demo(out, overwrite, keep_running)
    )


@app.command("compile")
def compile_ahead() -> None:
    """Compile the detectors now, instead of at their first use."""
    compile_kernels()
    print("The detectors are compiled.")


@app.command()
def worker() -> None:
    """Run the agents. Start more workers to share the load."""
    settings = load_settings()
    start_logging(settings.service)
    asyncio.run(run_worker(settings))


@app.command()
def send(
    documents: FileOption = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    commands: FileOption = None,
    topics: TopicsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Produce files to the input topics, in order of time."""
    _run_send(_collect_inputs(documents, predictions, labels, commands), topics, as_json, is_backfill=False)


@app.command()
def backfill(
    documents: FileOption = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    topics: TopicsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send an archive, whose incidents are stored but page nobody. Run it before the live input starts."""
    _run_send(_collect_inputs(documents, predictions, labels, None), topics, as_json, is_backfill=True)


@app.command()
def replay(
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where the results go.")],
    documents: FileOption = None,
    predictions: FileOption = None,
    labels: FileOption = None,
    commands: FileOption = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", exists=True, help="Predictions that show normal behaviour.")
    ] = None,
    fail_on: Annotated[
        Literal["info", "warning", "critical"] | None,
        typer.Option(help="Exit with 3 if an incident reaches this severity."),
    ] = None,
    topics: TopicsOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Get the worker's results for files, with no broker."""
    summary = replay_files(
        _collect_inputs(documents, predictions, labels, commands),
        out,
        load_settings().select_topics(topics or ()),
        overwrite=overwrite,
        reference=reference,
        fail_on=fail_on,
    )
    if as_json:
        print_json(summary)
    else:
        _print_replay_summary(summary, out)
    if summary.gate:
        _report_verdict(summary.gate, is_quiet=as_json)


def _print_replay_summary(summary: ReplaySummary, out: Path) -> None:
    print(f"Records: {summary.records:,}. Incidents: {summary.incidents:,}. Report: {out / result_files.REPORT}")
    for reason, count in summary.irregular.most_common():
        print(f"Counted as {reason}: {count:,}")
    _print_unlabelled(summary.unlabelled)
    for warning in summary.warnings:
        print(f"Warning: {escape_controls(warning)}", file=sys.stderr)
    _print_rejections(summary.rejected, f"listed in {out / result_files.REJECTED}")


def _report_verdict(gate: GateResult, *, is_quiet: bool) -> None:
    verdict = gate.describe_verdict()
    if not is_quiet:
        for line in gate.details if gate.status == "inconclusive" else gate.details + verdict:
            print(escape_controls(line))
    if gate.status == "inconclusive":
        raise DriftwireError(" ".join(verdict))
    if gate.status == "failed":
        raise typer.Exit(_GATE_FAILURE_STATUS)


def _collect_inputs(
    documents: Path | None, predictions: Path | None, labels: Path | None, commands: Path | None
) -> Inputs:
    if not (documents or predictions or labels or commands):
        raise typer.BadParameter("give at least one file, such as --documents or --predictions")
    paths = {"documents": documents, "predictions": predictions, "labels": labels, "commands": commands}
    return {stream: path for stream, path in paths.items() if path}  # type: ignore[misc]


def _run_send(inputs: Inputs, topics: list[str] | None, as_json: bool, *, is_backfill: bool) -> None:
    summary = asyncio.run(send_inputs(inputs, load_settings().select_topics(topics or ()), is_backfill=is_backfill))
    if as_json:
        print_json(summary)
        return
    print(f"Records sent: {summary.records:,}.")
    _print_unlabelled(summary.unlabelled)
    _print_rejections(summary.rejected, "which the worker will make dead letters")


def _print_unlabelled(row_count: int) -> None:
    if row_count:
        print(f"Skipped, as they have no label: {row_count:,}")


def _print_rejections(rejected: RejectionSummary, destination: str) -> None:
    if rejected.first:
        print(
            f"Rejected: {rejected.count:,}, {destination}. The first, at {escape_controls(rejected.first)}",
            file=sys.stderr,
        )
