"""The margin monitor: runs the batch kernel, and does the work that the kernel leaves for Python."""

from collections.abc import Container, Mapping
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from driftwire.models.batches import PREDICTIONS
from driftwire.models.errors import DriftwireError, InvalidOptionError
from driftwire.models.faults import forbid_retry, get_faults, isolate_faults
from driftwire.models.incidents.findings import Subject
from driftwire.models.margins import actions, batch_kernel
from driftwire.models.margins.columns import InputRow, convert_batch
from driftwire.models.margins.components import Components, Reference
from driftwire.models.margins.detectors import accuracy
from driftwire.models.margins.incidents import label_incident, summaries
from driftwire.models.margins.kernel_output import drain_counts
from driftwire.models.margins.labels.exported_labels import apply_exported_label, find_exported_labels
from driftwire.models.margins.labels.spellings import build_spelling_table
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.output_collection import collect_category_names, collect_windows, drain_statuses
from driftwire.models.margins.pending_actions import (
    promote_pending_class,
    restart_warmup,
    run_pending_actions,
    run_version_actions,
)
from driftwire.models.margins.registration import add_loss, register_key
from driftwire.models.margins.row_selection import select_rows
from driftwire.models.margins.score_kinds import early_rows
from driftwire.models.margins.score_kinds.decision import MULTI_LABEL
from driftwire.models.margins.score_kinds.hints import convert_scores
from driftwire.models.margins.state import NO_SLOT
from driftwire.models.monitor import Monitor, MonitorResults
from driftwire.models.runtime.state import State
from driftwire.models.tables import Row
from driftwire.models.validation import validate_batch


class MarginMonitor(Monitor):
    """A `Monitor` of classifiers. Each version of each model has its own baseline and incidents.

    `overrides` holds options by model. `reference` holds predictions, and perhaps labels, that show normal
    behaviour; a version that has enough of them needs no warm-up.
    """

    schema = PREDICTIONS
    isolates_faults = True

    def __init__(
        self,
        options: MarginOptions,
        overrides: Mapping[str, MarginOptions] = {},
        reference: pa.RecordBatch | None = None,
    ) -> None:
        _validate_options(options, overrides)
        self._components = Components(options, overrides)
        self._spellings = build_spelling_table(each.classes for each in (options, *overrides.values()))
        if reference is not None:
            self._components.reference = _fit_reference(options, overrides, reference)

    def process_batch(self, batch: pa.RecordBatch) -> MonitorResults:
        if not (label_indices := find_exported_labels(batch)):
            return self._process_records(batch)
        results, start = MonitorResults(), 0
        for end in [*label_indices, len(batch)]:
            records, indices = batch.slice(start, end - start), list(range(start, end))
            if faulted_models := {fault.key for fault in get_faults()}:
                indices = [index for index in indices if batch["model"][index].as_py() not in faulted_models]
                records = batch.take(pa.array(indices, pa.int64()))
            results.extend(self._process_records(records), indices)
            start = end
            if end < len(batch) and (row := apply_exported_label(batch.slice(end, 1), self._components.registry)):
                results.rows.append(row)
                start += 1
        return results

    def _process_records(self, batch: pa.RecordBatch) -> MonitorResults:
        components, results = self._components, MonitorResults()
        batch, original_indices = select_rows(batch, components.registry)
        while len(batch):
            part = MonitorResults()
            index = self._process_until_fault(batch, part)
            results.extend(part, original_indices)
            if index == len(batch):
                break
            faulted_models = {fault.key for fault in get_faults()}
            models = enumerate(batch["model"][index:].to_pylist(), index)
            remaining_indices = [row_index for row_index, model in models if model not in faulted_models]
            batch = batch.take(pa.array(remaining_indices, pa.int64()))
            original_indices = [original_indices[row_index] for row_index in remaining_indices]
        collect_windows(components, results)
        results.counts.update(drain_counts(components.output))
        results.sort_findings()
        return results

    def accept(self, subject: Subject) -> None:
        components = self._components
        if subject == label_incident.get_subject(subject.model or ""):
            components.findings.discard(subject)
        slot = components.registry.version_slots.get((subject.model or "", subject.version or ""))
        if slot is None or subject.kind not in ("margin", "accuracy"):
            return
        context = components.create_context(slot)
        if subject.is_rollout:
            components.comparisons.end_comparison(context)
        elif subject.kind == "accuracy":
            components.findings.discard(context.get_subject("accuracy"))
            accuracy.accept_fall(context.version.accuracy)
        else:
            components.findings.discard(context.get_subject("margin"))
            restart_warmup(components, context)
            components.label_groups.accept_changes(context)

    def drain_statuses(self) -> list[Row]:
        return drain_statuses(self._components)

    def get_record_counts(self) -> dict[str, int]:
        registry = self._components.registry
        counts = zip(registry.model_names, registry.models["prediction_count"].tolist(), strict=False)
        return {model: count for model, count in counts if model is not None}

    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        self._components.copy_keys(source._components, keys)

    def snapshot(self) -> State:
        return self._components.snapshot()

    def restore(self, state: State) -> None:
        self._components.restore(state)

    def _process_until_fault(self, batch: pa.RecordBatch, results: MonitorResults) -> int:
        """Return the index of the first row that is not processed."""
        components = self._components
        registry, fault_count = components.registry, len(get_faults())
        kernel_input, spellings = convert_batch(batch), self._spellings
        label_count = int(np.count_nonzero(kernel_input.rows["is_label"]))
        # An id with a source takes the capacity of a label too.
        capacities = len(batch) - label_count, label_count + len(batch) - batch["source_key"].null_count
        join_tables = components.join.reserve(len(registry.metadata), *capacities)
        label_inputs = kernel_input, convert_scores(batch, kernel_input.rows)
        label_callbacks = components.create_context, partial(run_version_actions, components)
        forbid_retry()
        index = 0
        while len(get_faults()) == fault_count:
            start = index
            index, reason, model_slot = batch_kernel.process_rows(
                kernel_input, index, registry.get_kernel_arrays(), join_tables, spellings, components.output
            )
            collect_category_names(components, batch, kernel_input.rows)
            early_rows.retain_rows(batch, kernel_input.rows, range(start, index), registry.metadata)
            components.label_groups.process_rows(batch, label_inputs, range(start, index), label_callbacks, results)
            if reason == batch_kernel.FINISHED:
                break
            trigger_index = index - (reason == batch_kernel.ACTIONS_PENDING)
            if reason == batch_kernel.OUTPUT_FULL:
                collect_windows(components, results)
            elif reason == batch_kernel.RING_FULL:
                components.join.grow_rings()
            elif reason == batch_kernel.ACTIONS_PENDING:
                trigger = int(registry.models["max_time"][model_slot]), batch["id"][index - 1].as_py()
                components.findings.set_trigger(*trigger)
                with isolate_faults(registry.model_names[model_slot] or "", *trigger):
                    if self._reread_early_rows(model_slot, kernel_input.rows[index - 1], trigger_index, results):
                        components.findings.set_trigger(*trigger)
                        join_tables = components.join.reserve(len(registry.metadata), *capacities)
                    promote_pending_class(components, model_slot, batch, kernel_input.rows, index - 1, results)
                    run_pending_actions(components, model_slot, results)
            else:
                row, model = kernel_input.rows[index], batch["model"][index].as_py()
                components.findings.set_trigger(int(row["time"]), batch["id"][index].as_py())
                with isolate_faults(model, components.findings.time, components.findings.trigger_id):
                    version_name = batch["version"][index].as_py()
                    if refusal := register_key(components, model_slot, model, version_name, row, results):
                        results.counts[refusal] += 1
                        add_loss(components, model, refusal, 1, results)
                        index += 1
                join_tables = components.join.reserve(len(registry.metadata))
            results.add_findings(components.findings.drain(), trigger_index)
        return index

    def _reread_early_rows(self, model_slot: int, row: InputRow, trigger_index: int, results: MonitorResults) -> bool:
        """If `row` has changed what its version's scores mean, process that version's predictions so far again."""
        components = self._components
        registry, slot = components.registry, int(row["retaining_slot"]) - 1
        if slot == NO_SLOT or not registry.versions.header["pending_actions"][slot] & actions.APPLY_SCORE_KIND:
            return False
        context, headers = components.create_context(slot), registry.versions.header
        batch = early_rows.build_batch(context.metadata)
        if len(batch) != context.version.recent["count"]:
            return False
        reason = summaries.describe_score_kind_change(context.metadata)
        context.resolve_if_open("accuracy", reason)
        components.comparisons.end_comparison(context, reason)
        results.add_findings(components.findings.drain(), trigger_index)
        collect_windows(components, results)
        results.counts.update(drain_counts(components.output))

        components.label_groups.remove_group(context)
        components.join.expire_version(slot)
        registry.reset_version(slot)
        score_state, model = headers["score_kind"][slot].copy(), registry.models[model_slot].copy()
        if score_state["kind"] == MULTI_LABEL:
            components.label_groups.add_group(components.create_context(slot), slot)
        headers["score_kind"]["is_rereading"][slot] = True
        registry.models["prediction_count"][model_slot] -= len(batch)
        registry.models["max_time"][model_slot] = batch["time"][0].as_py()
        reread = self.process_batch(batch)  # whose records have been counted already
        results.rows += reread.rows
        results.add_findings(reread.findings, trigger_index)
        headers["score_kind"][slot], registry.models["max_time"][model_slot] = score_state, model["max_time"]
        return True


def _validate_options(options: object, overrides: object) -> None:
    if not isinstance(options, MarginOptions):
        raise InvalidOptionError("options", f"expected MarginOptions, got {type(options).__name__}")
    if not isinstance(overrides, Mapping):
        raise InvalidOptionError("overrides", f"expected a mapping by model name, got {type(overrides).__name__}")
    for model, override in overrides.items():
        if not isinstance(model, str):
            raise InvalidOptionError("overrides", f"expected a model name as each key, got {model!r}")
        if not isinstance(override, MarginOptions):
            raise InvalidOptionError(f"overrides[{model!r}]", f"expected MarginOptions, got {type(override).__name__}")
        options.check_override(model, override)


def _fit_reference(options: MarginOptions, overrides: Mapping[str, MarginOptions], reference: object) -> Reference:
    """Return the versions that result from processing `reference` with alarms disabled."""
    try:
        batch = validate_batch(reference, PREDICTIONS)
    except DriftwireError as error:
        raise InvalidOptionError("reference", str(error)) from None
    monitor = MarginMonitor(options, overrides)
    components = monitor._components = Components(options, overrides, alarms_enabled=False)
    monitor.process_batch(batch)
    return Reference(components.registry, components.label_groups)
