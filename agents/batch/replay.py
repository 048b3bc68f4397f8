"""The worker's results for finite inputs, without a broker: the same decoder, pipelines and SQL writer."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import sqlalchemy as sa
from rich.progress import Progress

from driftwire.agents.batch import result_files
from driftwire.agents.batch.external_sort import ExternalSorter
from driftwire.agents.batch.inputs import (
    Inputs,
    RejectionSummary,
    count_unlabelled_rows,
    create_progress_bar,
    read_inputs,
)
from driftwire.agents.bootstrap import create_pipeline_factory, read_document_mappings
from driftwire.agents.gate.verdict import GateResult
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.report.model_statuses import list_warnings, select_readings
from driftwire.agents.report.page import write_report
from driftwire.agents.settings import Settings
from driftwire.agents.sources import Source
from driftwire.agents.store.database import open_database, translate_database_errors
from driftwire.agents.store.metadata import GROUP_KEY, REPLAY_GROUP, URI_KEYS, get_or_create_metadata
from driftwire.agents.store.writer import write_rows
from driftwire.models.decoding.input_checks import InputChecks
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.findings import Severity
from driftwire.models.monitor import MonitorSpec
from driftwire.models.stream.output import PipelineOutput
lazy from driftwire.agents.gate.candidates import name_candidate, replay_candidates

_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass
class ReplaySummary:
    """Its fields are the keys of `replay --json`."""

    records: int = 0  # that were accepted, each counted once however many monitors read it
    incidents: int = 0
    unlabelled: int = 0  # rows of an exported file, which are skipped
    rejected: RejectionSummary = field(default_factory=RejectionSummary)
    irregular: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)  # signs that the input is misread
    gate: GateResult | None = None


def replay(
    inputs: Inputs,
    output_directory: Path,
    settings: Settings,
    *,
    overwrite: bool = False,
    reference: Source | None = None,
    fail_on: Severity | None = None,
) -> ReplaySummary:
    """Write the result files. `reference` replaces the setting of that name. `fail_on` adds a gate's verdict."""
    summary = ReplaySummary(gate=fail_on and GateResult(fail_on))
    has_candidates = bool(fail_on) and (reference is not None or settings.service.reference is not None)
    if has_candidates:
        settings = name_candidate(settings)
    with (
        result_files.stage_results(output_directory, overwrite=overwrite) as staging,
        create_progress_bar() as progress,
    ):
        with (staging / result_files.REJECTED).open("wb") as rejected_file:
            sorters = _sort_inputs(
                inputs, settings, rejected_file, progress, summary, needs_timestamps=not has_candidates
            )
        if result_files.has_results(output_directory):  # otherwise rejected.jsonl is still worth writing
            summary.rejected.raise_if_all_rejected(summary.records)
        engine = open_database(result_files.get_database_url(staging))
        try:
            get_or_create_metadata(engine, GROUP_KEY, REPLAY_GROUP)  # so that no worker adds its results to these
            for stream, source in inputs.items():
                if stream in URI_KEYS and isinstance(source, Path):  # `explain` and `export` read records from it
                    get_or_create_metadata(engine, URI_KEYS[stream], source.resolve().as_uri())
            with translate_database_errors(engine), (staging / result_files.ALERTS).open("wb") as alerts_file:
                for spec, sorter in sorters.items():
                    task = progress.add_task(f"Watching {spec.name}", total=sorter.record_count)
                    if has_candidates and summary.gate and "predictions" in spec.streams:
                        outputs = replay_candidates(spec, sorter.drain(), reference, settings, summary.gate)
                    else:
                        outputs = create_pipeline_factory(spec, settings, reference)().replay(sorter.drain())
                    for output in outputs:
                        _write_output(output, engine, alerts_file, summary)
                        progress.advance(task, output.record_count)
                summary.warnings += list_warnings(select_readings(engine))
                if summary.gate:
                    summary.gate.decide_status(engine, has_candidates=has_candidates)
                write_report(engine, staging / result_files.REPORT)
        finally:
            engine.dispose()
    summary.rejected.raise_if_all_rejected(summary.records)
    return summary


def _sort_inputs(
    inputs: Inputs,
    settings: Settings,
    rejected_file: BinaryIO,
    progress: Progress,
    summary: ReplaySummary,
    *,
    needs_timestamps: bool,
) -> dict[MonitorSpec[Any], ExternalSorter]:
    """Return a filled sorter for each monitor that has input other than commands."""
    record_streams = inputs.keys() - {"commands"}
    sorters = {spec: ExternalSorter() for spec in get_monitor_specs() if record_streams.intersection(spec.streams)}
    checks = InputChecks(settings.input_overrides, (topic for topic, _ in read_document_mappings(settings)))
    for chunk in read_inputs(inputs, settings, progress, checks=checks):
        rejected_file.write(_encode_lines(chunk.rejected))
        summary.rejected.add(chunk.rejected)
        summary.unlabelled += count_unlabelled_rows(chunk)
        if chunk.stream in record_streams:
            summary.records += len(chunk.decoded.batch)
        for spec, sorter in sorters.items():
            if chunk.stream in spec.streams:
                sorter.add(spec.streams.index(chunk.stream), spec.conform_batch(chunk.decoded.batch))
    problems = [*checks.find_field_problems(), *checks.find_model_problems()]
    problems += checks.find_record_problems(needs_timestamps=needs_timestamps)
    if errors := [problem.text for problem in problems if problem.is_error]:
        raise DriftwireError(" ".join(errors))
    summary.warnings += [problem.text for problem in problems]
    return sorters


def _write_output(output: PipelineOutput, engine: sa.Engine, alerts_file: BinaryIO, summary: ReplaySummary) -> None:
    write_rows(engine, output.rows)
    alerts_file.write(_encode_lines(output.alerts))
    summary.incidents += sum(alert.type.endswith("opened") for alert in output.alerts)
    summary.irregular += output.irregular_counts
    if summary.gate:
        summary.gate.add_rows(output.rows)
