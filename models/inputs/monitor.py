"""The input monitor: passes each row of a batch to the monitor of its model version."""

from collections.abc import Container, Mapping
from operator import itemgetter
from typing import Self

import pyarrow as pa

from driftwire.models.batches import PREDICTIONS
from driftwire.models.errors import DriftwireError, InvalidOptionError
from driftwire.models.faults import forbid_retry, isolate_faults
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.losses import Loss
from driftwire.models.inputs.columns import InputBatch
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.registry import Registry
from driftwire.models.inputs.version import VersionMonitor
from driftwire.models.monitor import Monitor, MonitorResults
from driftwire.models.runtime.migrations import StateFormat
from driftwire.models.runtime.state import State, pack_state, unpack_state
from driftwire.models.tables import Row
from driftwire.models.validation import validate_batch

INPUT_FORMAT = StateFormat("input monitor")


class InputMonitor(Monitor):
    """A `Monitor` of predictions' texts and embeddings. Each version of each model has its own reference and incident.

    `overrides` holds options by model. `reference` holds predictions that show normal input; a version that has
    enough of them needs no warm-up. A model that sends neither field has no state. `MonitorResults.counts` covers
    only the records that have no score, class or label, since the margin monitor counts the others.
    """

    schema = PREDICTIONS
    isolates_faults = True

    def __init__(
        self,
        options: InputOptions,
        overrides: Mapping[str, InputOptions] = {},
        reference: pa.RecordBatch | None = None,
    ) -> None:
        if not isinstance(options, InputOptions):
            raise InvalidOptionError("options", f"expected InputOptions, got {type(options).__name__}")
        for model, override in overrides.items():
            options.check_override(model, override)
        self._registry = Registry(options, dict(overrides), self._create_version)
        self._references = {} if reference is None else _fit_references(options, overrides, reference)
        self._updated_versions: dict[VersionMonitor, None] = {}

    def process_batch(self, batch: pa.RecordBatch) -> MonitorResults:
        results = MonitorResults()
        has_input = batch["text"].null_count < len(batch) or batch["embedding"].null_count < len(batch)
        if not has_input and not (self._registry and batch["label"].null_count < len(batch)):
            return results
        inputs = InputBatch(batch)
        forbid_retry()
        assignment = self._registry.assign_rows(inputs.keys)
        findings: list[tuple[int, Finding]] = []
        for version, indices in assignment.indices.items():
            with isolate_faults(version.model):
                findings += version.process_rows(inputs, indices, results)
            self._updated_versions[version] = None
        for index, version in assignment.evictions:
            with isolate_faults(version.model):
                findings += version.retire(inputs, index)
                results.rows.append(version.build_status())
            self._updated_versions.pop(version, None)
        results.counts.update(reason for index, reason in assignment.irregularities if inputs.is_input_only(index))
        results.losses = [
            Loss(model, cause, inputs.get_time(index), inputs.get_id(index), lost_count)
            for index, model, cause, lost_count in assignment.losses
        ]
        results.findings = [finding for _, finding in sorted(findings, key=itemgetter(0))]
        return results

    def accept(self, subject: Subject) -> None:
        version = self._registry.get_version(subject.model or "", subject.version or "")
        if version is not None and subject.kind == "input":
            version.accept()

    def drain_statuses(self) -> list[Row]:
        versions, self._updated_versions = self._updated_versions, {}
        rows: list[Row] = []
        for version in versions:
            with isolate_faults(version.model):
                rows.append(version.build_status())
        return rows

    def get_record_counts(self) -> dict[str, int]:
        return self._registry.get_record_counts()

    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        self._registry.copy_keys(source._registry, keys)
        self._updated_versions |= {version: None for version in source._updated_versions if version.model in keys}

    def snapshot(self) -> State:
        updated_keys = [(version.model, version.version) for version in self._updated_versions]
        return INPUT_FORMAT.add_version({"models": self._registry.snapshot(), "updated_versions": updated_keys})

    def restore(self, state: State) -> None:
        state = INPUT_FORMAT.migrate(state)
        self._registry.restore(state["models"])
        versions = (self._registry.get_version(*key) for key in state["updated_versions"])
        self._updated_versions = {version: None for version in versions if version}

    def _create_version(self, model: str, version: str, is_first: bool) -> VersionMonitor:
        """Reference records without a version stand for the model's first live one."""
        monitor = VersionMonitor(model, version, self._registry.get_options(model))
        fallback = self._references.get((model, "")) if is_first else None
        if packed := self._references.get((model, version), fallback):
            monitor.start_from_reference(unpack_state(packed))
        return monitor


def _fit_references(
    options: InputOptions, overrides: Mapping[str, InputOptions], reference: object
) -> dict[tuple[str, str], bytes]:
    """Return the packed state of each model and version after it has processed `reference` with alarms disabled."""
    try:
        batch = validate_batch(reference, PREDICTIONS)
    except DriftwireError as error:
        raise InvalidOptionError("reference", str(error)) from None
    monitor = InputMonitor(options, overrides)
    registry = monitor._registry = Registry(
        options,
        overrides,
        lambda model, version, _: VersionMonitor(model, version, overrides.get(model, options), alarms_enabled=False),
    )
    monitor.process_batch(batch)
    return {(version.model, version.version): pack_state(version.snapshot()) for version in registry.list_versions()}
