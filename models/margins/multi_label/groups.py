"""The labels of all multi-label versions. Each label has the state and the incident lifecycle of a binary version.

They have a registry of their own, in which a "model" is one version's group of labels and a "version" is one channel
of a label. A version's `label_group` is its group's slot plus one.
"""

import copy
from collections.abc import Callable, Mapping
from itertools import batched

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from driftwire.models.faults import isolate_faults
from driftwire.models.incidents.findings import Finding
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.incidents.losses import Loss
from driftwire.models.margins import warmup
from driftwire.models.margins.columns import KernelInput
from driftwire.models.margins.incidents.context import FindingContext
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.multi_label import kernel
from driftwire.models.margins.multi_label.incident import get_label_finding, merge_findings
from driftwire.models.margins.multi_label.windows import build_label_window
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.margins.registry import Registry
from driftwire.models.margins.rows import LabelWindow
from driftwire.models.margins.score_kinds.hints import LabelScores
from driftwire.models.margins.settings import create_settings
from driftwire.models.monitor import MonitorResults
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.state import State

type ActionRunner = Callable[[FindingContext, int], None]
type ContextFactory = Callable[[int], FindingContext]  # from a version's slot in the monitor's registry


class LabelGroups:
    def __init__(
        self, options: MarginOptions, overrides: Mapping[str, MarginOptions], *, alarms_enabled: bool = True
    ) -> None:
        self._registry = Registry(options, overrides, alarms_enabled=alarms_enabled)
        self._alarms_enabled = alarms_enabled
        self._findings = OpenFindings()  # of single labels; they are never published
        self._groups = np.zeros(0, kernel.LABEL_GROUP)
        self._version_slots: list[int] = []  # by group; stale if the group is free

    def add_group(self, context: FindingContext, version_slot: int) -> None:
        group = self._registry.add_model(context.metadata.model, int(context.version.header["last_time"]))
        self._attach_group(context, version_slot, group)

    def copy_group(self, context: FindingContext, version_slot: int, reference: LabelGroups, time: int) -> None:
        """Give a version that was copied from a reference its own copy of that reference's labels."""
        source, header = reference._registry, context.version.header
        if not header["label_group"]:
            return
        source_slots = reference._get_slots(int(header["label_group"]) - 1)
        self.add_group(context, version_slot)
        group = int(header["label_group"]) - 1
        for position, source_slot in enumerate(source_slots):
            metadata = copy.deepcopy(source.metadata[source_slot])
            metadata = replace(metadata, version=_format_channel_name(group, position, _get_label_name(metadata)))
            key = source.versions.header["key"][source_slot]
            slot = self._registry.add_version(group, metadata, key, (source.versions, source_slot))
            warmup.start_from_reference(self._registry.get_version(slot), time)
        self._index_group(group)

    def adopt_group(self, context: FindingContext, version_slot: int, source: LabelGroups) -> None:
        """Move the labels of a version that was copied unchanged from the monitor of `source`."""
        if not (group_number := int(context.version.header["label_group"])):
            return
        group = self._registry.copy_model(source._registry, group_number - 1)
        for position, source_slot in enumerate(source._get_slots(group_number - 1)):
            label = source._create_context(source_slot)
            name = _format_channel_name(group, position, _get_label_name(label.metadata))
            self._registry.copy_version(source._registry, source_slot, group, replace(label.metadata, version=name))
            if finding := source._findings.get(label.get_subject("margin")):
                self._findings.load(replace(finding, subject=replace(finding.subject, version=name)))
        self._attach_group(context, version_slot, group)

    def remove_group(self, context: FindingContext) -> None:
        if group_number := int(context.version.header["label_group"]):
            for slot in self._get_slots(group_number - 1):
                self._findings.discard(self._create_context(slot).get_subject("margin"))
                self._registry.remove_version(group_number - 1, slot)
            self._registry.remove_models([group_number - 1])
            context.version.header["label_group"] = 0

    def accept_changes(self, context: FindingContext) -> None:
        """Refit the baselines of the version's labels that have moved."""
        if group_number := int(context.version.header["label_group"]):
            for label in map(self._create_context, self._get_slots(group_number - 1)):
                if label.version.incident["is_open"]:
                    self._findings.discard(label.get_subject("margin"))
                    warmup.restart_warmup(label.version)

    def process_rows(
        self,
        batch: pa.RecordBatch,
        inputs: tuple[KernelInput, LabelScores],
        indices: range,
        callbacks: tuple[ContextFactory, ActionRunner],
        results: MonitorResults,
    ) -> None:
        """Process the multi-label predictions among `indices`, which the batch kernel has just accepted."""
        kernel_input, scores = inputs
        group_numbers, index = kernel_input.rows["label_group"], indices.start
        if not self._version_slots or not group_numbers[index : indices.stop].any():
            return
        while True:
            index, reason, score_index = kernel.process_rows(
                kernel_input, scores, index, indices.stop, self._groups, self._registry.versions
            )
            if reason == kernel.FINISHED:
                break
            group, row_index = int(group_numbers[index]) - 1, index
            model, trigger_id = self._registry.model_names[group] or "", batch["id"][index].as_py()
            time = int(kernel_input.rows["time"][index])
            index += 1
            with isolate_faults(model, time, trigger_id):
                if reason == kernel.UNKNOWN_LABEL:
                    name = batch["score_names"][row_index][score_index - int(scores.offsets[row_index])].as_py()
                    self._add_label(group, name, scores.keys[score_index])
                    index = row_index  # the row is processed again
                    continue
                if reason == kernel.OVERFLOW:
                    results.counts["too_many_labels"] += 1
                    results.losses.append(Loss(model, "too_many_labels", time, trigger_id))
                results.rows += self._build_full_windows(group, callbacks[0])
                if self._has_pending_actions(group):
                    results.add_findings(self._run_actions(group, trigger_id, *callbacks), row_index)

    def snapshot(self) -> State | None:
        if not self._version_slots:
            return None
        return {
            "registry": self._registry.snapshot(),
            "findings": self._findings.snapshot(),
            "version_slots": self._version_slots,
        }

    def restore(self, state: State | None) -> None:
        if state is not None:
            self._registry.restore(state["registry"])
            self._findings.restore(state["findings"])
            self._version_slots = state["version_slots"]
            for group, model in enumerate(self._registry.model_names):
                if model is not None:
                    self._index_group(group)

    def _attach_group(self, context: FindingContext, version_slot: int, group: int) -> None:
        self._version_slots[group : group + 1] = [version_slot]
        self._index_group(group)
        context.version.header["label_group"] = group + 1

    def _add_label(self, group: int, name: str, key: np.uint32) -> None:
        model = self._registry.model_names[group] or ""
        for channel in range(kernel.CHANNEL_COUNT):
            channel_name = _format_channel_name(group, channel, name)
            metadata = VersionMetadata(model=model, version=channel_name, class_names=list(kernel.CLASS_NAMES))
            self._registry.add_version(group, metadata, np.uint64(key))
        self._index_group(group)

    def _index_group(self, group: int) -> None:
        """Rebuild the kernel's table of the group's labels, and divide the false-alarm budget among them."""
        arrays, slots = self._registry.versions, self._get_slots(group)
        self._groups = grow_array(self._groups, group + 1)
        self._groups["keys"][group] = 0
        keys = arrays.header["key"][slots[:: kernel.CHANNEL_COUNT]]
        self._groups["keys"][group, : len(keys)] = keys
        self._groups["slots"][group, : len(slots)] = slots
        options = self._registry.get_options(self._registry.model_names[group] or "")
        interval = create_settings(options, alarms_enabled=self._alarms_enabled)["false_alarm_interval"]
        for name in ("duration", "record_count"):
            arrays.settings["false_alarm_interval"][name][slots] = interval[name] * len(slots)

    def _build_full_windows(self, group: int, create_version_context: ContextFactory) -> list[LabelWindow]:
        """Call once after a row. Each row adds one prediction to every label."""
        label_count, recent = np.count_nonzero(self._groups["keys"][group]), self._registry.versions.recent
        slots = self._groups["slots"][group, kernel.ALL_PREDICTIONS :: kernel.CHANNEL_COUNT][:label_count]
        if not (full_slots := slots[recent["count"][slots] % WINDOW_LENGTH == 0].tolist()):
            return []
        version, metadata = create_version_context(self._version_slots[group]).metadata, self._registry.metadata
        return [build_label_window(version, _get_label_name(metadata[slot]), recent[slot]) for slot in full_slots]

    def _has_pending_actions(self, group: int) -> bool:
        slots = self._groups["slots"][group, : np.count_nonzero(self._groups["keys"][group]) * kernel.CHANNEL_COUNT]
        return bool(self._registry.versions.header["pending_actions"][slots].any())

    def _run_actions(
        self, group: int, trigger_id: str, create_version_context: ContextFactory, run_actions: ActionRunner
    ) -> list[Finding]:
        headers, slots = self._registry.versions.header, np.array(self._get_slots(group))
        time = int(headers["last_time"][slots].max())
        self._findings.set_trigger(time, trigger_id)
        for slot in slots[headers["pending_actions"][slots] != 0].tolist():
            flags, headers["pending_actions"][slot] = int(headers["pending_actions"][slot]), 0
            run_actions(self._create_context(slot), flags)
        if not (changes := self._findings.drain()):
            return []
        open_findings = {
            _get_label_name(channels[0].metadata): finding
            for channels in batched(map(self._create_context, slots.tolist()), kernel.CHANNEL_COUNT, strict=True)
            if (finding := get_label_finding(*channels))
        }
        context = create_version_context(self._version_slots[group])
        context.findings.set_trigger(time, trigger_id)
        merge_findings(context, open_findings, {finding.subject for finding in changes if finding.change == "opened"})
        return context.findings.drain()

    def _get_slots(self, group: int) -> list[int]:
        """Return the slots of the group's channels, oldest label first."""
        return list(self._registry.iterate_version_slots(group))[::-1]

    def _create_context(self, slot: int) -> FindingContext:
        return self._registry.create_context(slot, self._findings)


def _format_channel_name(group: int, position: int, label_name: str) -> str:
    return f"{group}.{position % kernel.CHANNEL_COUNT}:{label_name}"


def _get_label_name(metadata: VersionMetadata) -> str:
    return metadata.version.partition(":")[2]
