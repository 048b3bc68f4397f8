"""Replays predictions as candidates for release: each model version is compared with its match in the reference."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from driftwire.agents.bootstrap import create_pipeline_factory, read_reference
from driftwire.agents.formatting import format_count, format_model_version, quote_names
from driftwire.agents.gate.verdict import GateResult
from driftwire.agents.settings import Settings
from driftwire.agents.sources import Source
from driftwire.models.batches import PREDICTIONS, concat_batches, conform_batch, replace_column, sort_by_time
from driftwire.models.decoding.casts import Mask, find_valid_rows
from driftwire.models.decoding.exported_rows import find_incident_labels
from driftwire.models.incidents.findings import SEVERITIES, Finding, Subject
from driftwire.models.inputs.incidents.severity import MIN_PAGING_SHARE
from driftwire.models.margins.gate.comparison import MIN_VALUE_COUNT, Difference, compare_samples
from driftwire.models.margins.gate.samples import Sample, build_samples
from driftwire.models.margins.labels.sampling import compute_priorities
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.monitor import MonitorSpec
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.times import DAY

# These are chosen by hand.
_MIN_OUTPUT_COUNT = 100  # on each side
_MIN_INPUT_COUNT = 200
_SHUFFLED_DURATION = DAY  # so that a detector with one false alarm a year has one in 365 runs
_EXAMPLE_COUNT = 5

_DEFAULT_MODEL = "candidate"
_OUTPUT_COLUMNS, _INPUT_COLUMNS = ("margin", "predicted"), ("text", "embedding")


class _VersionKey(NamedTuple):
    model: str
    version: str  # "" if the records have none

    def __str__(self) -> str:
        return format_model_version(self.model, self.version)


def name_candidate(settings: Settings) -> Settings:
    """Return settings under which an evaluation's rows need no `model`."""
    return replace(settings, input=structs.replace(settings.input, model=settings.input.model or _DEFAULT_MODEL))


def replay_candidates(
    spec: MonitorSpec[Any],
    batches: Iterable[pa.RecordBatch],
    reference: Source | None,
    settings: Settings,
    result: GateResult,
) -> Iterator[PipelineOutput]:
    """Like `Pipeline.replay`, with the comparisons' incidents at the end. All records are held in memory."""
    if batch_list := list(batches):
        replay = _CandidateReplay(concat_batches(batch_list), read_reference(settings, reference), settings, result)
        yield from replay.replay(spec)


class _CandidateReplay:
    def __init__(
        self, records: pa.RecordBatch, reference: pa.RecordBatch, settings: Settings, result: GateResult
    ) -> None:
        """`records` has a pipeline's schema. The comparisons are described in `result`."""
        self._settings, self._result = settings, result
        predictions = _select_predictions(records)
        result.is_shuffled = _is_undated(predictions)
        if _is_undated(_select_predictions(reference)):
            reference = _shuffle_rows(reference, records["time"][0].as_py() - result.is_shuffled * _SHUFFLED_DURATION)
        if result.is_shuffled:
            records = _shuffle_rows(records, predictions["time"][0].as_py())
        self._candidates = _split_versions(_select_predictions(records))
        self._reference, self._references = reference, _split_versions(_select_predictions(reference))
        models = {key.model for key in self._candidates}
        label_models = set(pc.unique(_select_rows_with(records, ["label"])["model"]).to_pylist())
        if len(models) == len(label_models) == 1:  # the labels may name the previous model
            records = _fill_column(records, "model", models.pop())
        self._records = records

    def replay(self, spec: MonitorSpec[Any]) -> Iterator[PipelineOutput]:
        matches = {key: match for key in self._candidates if (match := self._match_reference(key))}
        pipeline = create_pipeline_factory(spec, self._settings, self._build_monitor_reference(matches))()
        yield from pipeline.replay([self._records])
        open_findings = [each.finding for each in pipeline.tracker.open_incidents.values()]
        findings = _escalate_input_changes(open_findings) if self._result.is_shuffled else []
        findings += [finding for key, match in matches.items() for finding in self._compare_version(key, match)]
        for finding in findings:
            pipeline.tracker.apply_finding(finding)
        yield pipeline.drain_output()

    def _match_reference(self, key: _VersionKey) -> _VersionKey | None:
        """Names may differ, as long as only one version of the reference can be meant."""
        same_model = [other for other in self._references if other.model == key.model]
        has_one_model = all(other.model == key.model for other in self._candidates)
        exact = [other for other in (key, key._replace(version="")) if other in self._references]
        choices = exact[:1] or same_model or (list(self._references) if has_one_model else [])
        if len(choices) == 1:
            return choices[0]
        names = quote_names(map(str, list(self._references)[:_EXAMPLE_COUNT])) or "only labels"
        self._result.obstacles.append(
            f"No single version in the reference matches {key}: it has {names}. Use the same `model` and `version`."
        )
        return None

    def _build_monitor_reference(self, matches: dict[_VersionKey, _VersionKey]) -> pa.RecordBatch:
        """Rename each match after its candidate. For shuffled rows, the comparison alone judges the outputs."""
        parts = [self._reference.slice(0, 0)]
        for key, match in matches.items():
            rows = self._references[match]
            if self._result.is_shuffled:
                rows = _select_rows_with(rows, _INPUT_COLUMNS).select(["time", "id", "model", *_INPUT_COLUMNS])
            else:
                rows = concat_batches([rows, _select_labels(self._reference, match.model)])
            rows = _fill_column(conform_batch(rows, PREDICTIONS), "model", key.model)
            parts.append(_fill_column(rows, "version", key.version))
        return sort_by_time(concat_batches(parts))

    def _compare_version(self, key: _VersionKey, match: _VersionKey) -> list[Finding]:
        batches, details = (self._candidates[key], self._references[match]), self._result.details
        outputs, reference_outputs = (_select_rows_with(batch, _OUTPUT_COLUMNS) for batch in batches)
        input_counts = [len(_select_rows_with(batch, _INPUT_COLUMNS)) for batch in batches]
        has_outputs = bool(len(outputs) or len(reference_outputs))
        counts = [len(outputs), len(reference_outputs)] if has_outputs else input_counts
        noun, min_count = ("prediction", _MIN_OUTPUT_COUNT) if has_outputs else ("input", _MIN_INPUT_COUNT)
        if min(counts) < min_count:
            self._result.obstacles.append(
                f"{key} has {format_count(counts[0], noun)} and the reference {counts[1]:,}; each needs {min_count}."
            )
            return []
        details.append(
            f"Compared {format_count(counts[0], noun)} of {key} with {counts[1]:,} of {match} in the reference."
        )
        if any(input_counts) and min(input_counts) < _MIN_INPUT_COUNT:
            details.append(f"  the inputs were not compared, which needs {_MIN_INPUT_COUNT} on each side")
        if not has_outputs:
            return []

        config = self._settings.get_config(MARGIN_MONITOR)
        options = config.get_options(key.model), config.get_options(match.model)
        candidate, reference, pairs = build_samples(
            (_add_labels(outputs, self._records), _add_labels(reference_outputs, self._reference)), options
        )
        differences = compare_samples(candidate, reference, pairs, options[0])
        if differences[0].kind != "accuracy":
            details.append(f"  accuracy was not compared, which needs {MIN_VALUE_COUNT} usable labels on each side")
        details += [f"  {each.text}" + (f": {each.severity}" if each.severity else "") for each in differences]
        by_kind = ([each for each in differences if each.kind == kind] for kind in ("accuracy", "margin"))
        return [
            _build_finding(key, match, outputs, candidate, group)
            for group in by_kind
            if any(each.severity for each in group)
        ]


def _escalate_input_changes(findings: Sequence[Finding]) -> list[Finding]:
    """On a stream, a change of input pages only once it has lasted. One in shuffled rows is in all of them."""
    return [
        structs.replace(finding, change="updated", severity="warning")
        for finding in findings
        if (finding.subject.kind, finding.severity) == ("input", "info")
        and abs(finding.explanation["share"] - finding.explanation["share_before"]) >= MIN_PAGING_SHARE
    ]


def _build_finding(
    key: _VersionKey, match: _VersionKey, rows: pa.RecordBatch, sample: Sample, differences: Sequence[Difference]
) -> Finding:
    """`differences` are of one kind. The examples are the least confident rows, and for accuracy the wrong ones."""
    kind, significant = differences[0].kind, [each for each in differences if each.severity]
    order = np.lexsort((sample.margins, (sample.correctness != 0) & (kind == "accuracy")))
    explanation = {name: value for each in differences for name, value in each.explanation.items()} | {
        "detector": "comparison",
        "previous_version": match.version if match.model == key.model else str(match),
        "records": len(rows),
        "examples": rows["id"].take(order[:_EXAMPLE_COUNT]).to_pylist(),
    }
    return Finding(
        change="opened",
        subject=Subject(kind, model=key.model, version=key.version or None, is_rollout=True),
        time=rows["time"][-1].as_py(),
        trigger_id=rows["id"][-1].as_py(),
        onset=rows["time"][0].as_py(),
        severity=max((each.severity for each in significant if each.severity), key=SEVERITIES.index),
        summary=f"Model {key} differs from the reference: {'; '.join(each.text for each in significant)}.",
        explanation=explanation,
    )


def _select_rows_with(batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
    return batch.filter(_find_rows_with(batch, columns))


def _find_rows_with(batch: pa.RecordBatch, columns: Sequence[str]) -> Mask:
    return np.asarray(np.any([find_valid_rows(batch[name]) for name in columns], axis=0))


def _select_predictions(batch: pa.RecordBatch) -> pa.RecordBatch:
    return _select_rows_with(batch, _OUTPUT_COLUMNS + _INPUT_COLUMNS)


def _select_labels(batch: pa.RecordBatch, model: str) -> pa.RecordBatch:
    """Return the labels of `model` that are records of their own, except those selected for an incident."""
    is_other = pa.array(_find_rows_with(batch, _OUTPUT_COLUMNS + _INPUT_COLUMNS) | find_incident_labels(batch))
    return batch.filter(pc.and_not(pc.and_(batch["label"].is_valid(), pc.equal(batch["model"], model)), is_other))


def _add_labels(predictions: pa.RecordBatch, records: pa.RecordBatch) -> pa.RecordBatch:
    """Join the labels in `records` to `predictions`, which are of one model."""
    labels = _select_labels(records, predictions["model"][0].as_py())
    column = pc.coalesce(predictions["label"], labels["label"].take(pc.index_in(predictions["id"], labels["id"])))
    return replace_column(predictions, "label", column)


def _split_versions(predictions: pa.RecordBatch) -> dict[_VersionKey, pa.RecordBatch]:
    indices: dict[_VersionKey, list[int]] = {}
    names = zip(predictions["model"].to_pylist(), predictions["version"].fill_null("").to_pylist(), strict=True)
    for index, (model, version) in enumerate(names):
        indices.setdefault(_VersionKey(model, version), []).append(index)
    return {key: predictions.take(indices[key]) for key in sorted(indices)}


def _fill_column(batch: pa.RecordBatch, name: str, value: str) -> pa.RecordBatch:
    return replace_column(batch, name, pa.repeat(value, len(batch)))


def _is_undated(predictions: pa.RecordBatch) -> bool:
    return len(pc.unique(predictions["time"])) == 1


def _shuffle_rows(batch: pa.RecordBatch, end_time: int) -> pa.RecordBatch:
    """Date each row by the hash of its id, before `end_time`. A label thereby gets its prediction's time."""
    times = end_time - (compute_priorities(batch["id"]) * _SHUFFLED_DURATION).astype(np.int64)
    return sort_by_time(replace_column(batch, "time", pa.array(times)))
