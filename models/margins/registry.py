"""Assigns slots in the state arrays to models and versions, and reclaims them."""

from collections.abc import Container, Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.eviction import select_evictions
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.margins import actions, state
from driftwire.models.margins.batch_kernel import RegistryArrays
from driftwire.models.margins.detectors.selection import configure_detectors
from driftwire.models.margins.incidents.context import FindingContext
from driftwire.models.margins.metadata import PriorTotals, VersionMetadata
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.margins.prefetching import create_prefetch_plan
from driftwire.models.margins.rollouts.schedule import reset_schedule
from driftwire.models.margins.rows import ModelStatus
from driftwire.models.margins.settings import create_settings
from driftwire.models.margins.state import MODEL_HEADER, NO_SLOT, Version, VersionArrays
from driftwire.models.margins.statuses import build_status_rows
from driftwire.models.margins.warmup import WARMUP_LENGTH
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.hash_table import HashIndex
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.state import State, load_records

_MAX_EVICTED_VERSIONS = 100_000  # whose totals are kept; chosen by hand


class Registry:
    """Without `alarms_enabled`, its versions fit baselines but have their thresholds at the maximum."""

    def __init__(
        self, options: MarginOptions, overrides: Mapping[str, MarginOptions], *, alarms_enabled: bool = True
    ) -> None:
        self._options = options
        self._overrides = dict(overrides)
        self._alarms_enabled = alarms_enabled
        self._settings_by_override: dict[str | None, np.void] = {}

        self.models = np.zeros(0, MODEL_HEADER)
        self.model_names: list[str | None] = []  # by slot; None if the slot is free
        self._model_index = HashIndex()
        self._free_model_slots: list[int] = []
        self._min_model_time = 0  # a lower bound on every model's `max_time`

        self._set_version_arrays(state.create_version_arrays([options, *overrides.values()]))
        self.metadata: list[VersionMetadata] = []  # by slot; stale if the slot is free
        self.version_slots: dict[tuple[str, str], int] = {}  # by model and version
        self._free_version_slots: list[int] = []
        self._evicted_totals: dict[tuple[str, str], PriorTotals] = {}  # oldest first

    def get_kernel_arrays(self) -> RegistryArrays:
        return RegistryArrays(self._model_index.entries, self.models, self.versions, self._prefetch_plan)

    def get_options(self, model: str) -> MarginOptions:
        return self._overrides.get(model, self._options)

    def create_context(self, slot: int, findings: OpenFindings) -> FindingContext:
        metadata = self.metadata[slot]
        return FindingContext(self.get_version(slot), metadata, self.get_options(metadata.model), findings)

    def get_version(self, slot: int) -> Version:
        return state.get_version(self.versions, slot)

    def iterate_version_slots(self, model_slot: int) -> Iterator[int]:
        """Yield the slots of a model's versions, newest first."""
        slot = int(self.models["newest_slot"][model_slot])
        while slot != NO_SLOT:
            yield slot
            slot = int(self.versions.header["previous_slot"][slot])

    def build_status_rows(self, slots: list[int]) -> list[ModelStatus]:
        return build_status_rows(self.versions, self.metadata, slots)

    @property
    def model_count(self) -> int:
        return len(self.model_names) - len(self._free_model_slots)

    @property
    def remaining_model_capacity(self) -> int:
        return max(self._options.max_models - self.model_count, 0)

    def find_model_slots(self, names: pa.Array) -> NDArray[np.int64]:
        """An unknown model has NO_SLOT."""
        return self._model_index.get(hash_strings(names), NO_SLOT)

    def find_idle_models(self, time: int) -> list[int]:
        """Return the slots of the models that have had no record within `retire_after` of `time`."""
        cutoff_time = time - self._options.retire_after
        if not self._options.retire_after or cutoff_time <= self._min_model_time:
            return []
        max_times = self.models["max_time"][: len(self.model_names)]
        self._min_model_time = int(max_times.min())
        return [slot for slot in np.flatnonzero(max_times < cutoff_time).tolist() if self.model_names[slot] is not None]

    def find_rare_models(self) -> list[int]:
        """Return the slots of models that have too few predictions for a baseline, and are the least used."""
        if not self._options.retire_after:
            return []
        slots = np.delete(np.arange(len(self.model_names)), self._free_model_slots)
        indices = select_evictions(
            self.models["prediction_count"][slots], self.models["max_time"][slots], WARMUP_LENGTH
        )
        return list(slots[indices].tolist())

    def add_model(self, name: str, time: int) -> int:
        if self._free_model_slots:
            slot = self._free_model_slots.pop()
            self.model_names[slot] = name
        else:
            slot = len(self.model_names)
            self.model_names.append(name)
            self.models = grow_array(self.models, slot + 1)
        model = self.models[slot]
        model["newest_slot"] = NO_SLOT
        model["prediction_count"] = 0
        model["max_time"] = time
        self._model_index.update({name: slot})
        self._min_model_time = min(self._min_model_time, time)
        return slot

    def remove_models(self, slots: list[int]) -> None:
        """Their versions must have been removed."""
        for slot in slots:
            self.model_names[slot] = None
        self._free_model_slots += slots
        self._rebuild_model_index()

    def add_version(
        self,
        model_slot: int,
        metadata: VersionMetadata,
        key: np.uint64,
        template: tuple[VersionArrays, int] | None = None,
    ) -> int:
        """The version starts its warm-up, or else as a copy of the slot that `template` names."""
        slot = self._allocate_version_slot(metadata)
        metadata.prior_totals = self._evicted_totals.pop((metadata.model, metadata.version), PriorTotals())

        version = self.get_version(slot)
        if template is None:
            version.header["warmup_end"] = WARMUP_LENGTH
        else:
            state.copy_slot(*template, self.versions, slot)
        self._apply_options(slot, version)
        version.header["key"] = key
        self._link_version(model_slot, slot)
        reset_schedule(version.header["comparison"], int(version.header["previous_slot"] != NO_SLOT))
        return slot

    def reset_version(self, slot: int) -> None:
        """Discard the version's observations, as if it had just been added. It keeps its decision about its scores."""
        header, metadata = self.versions.header[slot].copy(), self.metadata[slot]
        state.clear_slot(self.versions, slot)
        metadata.class_names, metadata.segment_names, metadata.genre_names = [], [], []
        version = self.get_version(slot)
        for name in ("key", "previous_slot", "score_kind", "has_label_share", "used_label_share"):
            version.header[name] = header[name]
        version.header["warmup_end"] = WARMUP_LENGTH
        self._apply_options(slot, version)
        reset_schedule(version.header["comparison"], int(version.header["previous_slot"] != NO_SLOT))

    def copy_models(self, source: Registry, models: Container[str]) -> tuple[dict[int, int], dict[int, int]]:
        """Add these models of `source`, unchanged. Return the new model slots and version slots, by the old ones."""
        model_slots, version_slots = {}, {}
        for source_model_slot, model in enumerate(source.model_names):
            if model is not None and model in models:
                model_slot = model_slots[source_model_slot] = self.copy_model(source, source_model_slot)
                for slot in reversed(list(source.iterate_version_slots(source_model_slot))):
                    version_slots[slot] = self.copy_version(source, slot, model_slot, source.metadata[slot])
        self._evicted_totals |= {key: totals for key, totals in source._evicted_totals.items() if key[0] in models}
        return model_slots, version_slots

    def copy_model(self, source: Registry, source_slot: int) -> int:
        """Add a model of `source`, without its versions."""
        slot = self.add_model(source.model_names[source_slot] or "", int(source.models["max_time"][source_slot]))
        self.models[slot] = source.models[source_slot]
        self.models["newest_slot"][slot] = NO_SLOT
        return slot

    def copy_version(self, source: Registry, source_slot: int, model_slot: int, metadata: VersionMetadata) -> int:
        """Add a version of `source`, unchanged, as the model's newest."""
        slot = self._allocate_version_slot(metadata)
        state.copy_slot(source.versions, source_slot, self.versions, slot)
        self._link_version(model_slot, slot)
        return slot

    def remove_version(self, model_slot: int, slot: int) -> None:
        headers = self.versions.header
        remaining_slots = [other for other in self.iterate_version_slots(model_slot) if other != slot]
        newest_slot, *previous_slots = [*remaining_slots, NO_SLOT]
        self.models["newest_slot"][model_slot] = newest_slot
        headers["previous_slot"][remaining_slots] = previous_slots
        headers["has_new_status"][slot] = False
        self._free_version_slots.append(slot)

        [status] = self.build_status_rows([slot])
        window_count = int(self.versions.recent["count"][slot]) // WINDOW_LENGTH
        del self.version_slots[status.model, status.version]
        self._evicted_totals[status.model, status.version] = PriorTotals(
            window_count=self.metadata[slot].prior_totals.window_count + window_count,
            prediction_count=status.records,
            label_count=status.labelled,
            correct_count=status.correct,
            first_time=status.first_seen,
        )
        if len(self._evicted_totals) > _MAX_EVICTED_VERSIONS:
            del self._evicted_totals[next(iter(self._evicted_totals))]

    def snapshot(self) -> State:
        return {
            "model_names": self.model_names,
            "models": self.models[: len(self.model_names)],
            "metadata": self.metadata,
            "versions": state.export_version_arrays(self.versions, len(self.metadata)),
            "free_version_slots": self._free_version_slots,
            "evicted_versions": _export_totals(self._evicted_totals),
        }

    def restore(self, stored: State) -> None:
        self.model_names = stored["model_names"]
        self.models = load_records(stored["models"], MODEL_HEADER)
        self._free_model_slots = [slot for slot, name in enumerate(self.model_names) if name is None]
        self._rebuild_model_index()

        self.metadata = msgspec.convert(stored["metadata"], list[VersionMetadata])
        all_options = [self._options, *self._overrides.values()]
        self._set_version_arrays(state.load_version_arrays(stored["versions"], all_options))
        self._free_version_slots = stored["free_version_slots"]
        self._evicted_totals = _load_totals(stored["evicted_versions"])
        free_slots = set(self._free_version_slots)
        for slot, metadata in enumerate(self.metadata):
            if slot not in free_slots:
                self.version_slots[metadata.model, metadata.version] = slot
                version = self.get_version(slot)
                stored_classes_key = version.header["classes_key"]
                self._apply_options(slot, version)
                if version.header["classes_key"] != stored_classes_key:
                    version.header["pending_actions"] |= actions.APPLY_NEW_CLASSES

    def _allocate_version_slot(self, metadata: VersionMetadata) -> int:
        if self._free_version_slots:
            slot = self._free_version_slots.pop()
            self.metadata[slot] = metadata
            state.clear_slot(self.versions, slot)
        else:
            slot = len(self.metadata)
            self.metadata.append(metadata)
            if slot == len(self.versions.header):
                self._set_version_arrays(state.grow_version_arrays(self.versions, slot + 1))
        self.version_slots[metadata.model, metadata.version] = slot
        return slot

    def _link_version(self, model_slot: int, slot: int) -> None:
        self.versions.header["previous_slot"][slot] = self.models["newest_slot"][model_slot]
        self.models["newest_slot"][model_slot] = slot

    def _apply_options(self, slot: int, version: Version) -> None:
        model = self.metadata[slot].model
        options = self.get_options(model)
        override = model if model in self._overrides else None
        if override not in self._settings_by_override:
            self._settings_by_override[override] = create_settings(options, alarms_enabled=self._alarms_enabled)
        self.versions.settings[slot] = self._settings_by_override[override]
        version.header["classes_key"] = version.settings["classes_key"]
        configure_detectors(version.detectors, options, alarms_enabled=self._alarms_enabled)

    def _set_version_arrays(self, arrays: VersionArrays) -> None:
        self.versions = arrays
        self._prefetch_plan = create_prefetch_plan(arrays)

    def _rebuild_model_index(self) -> None:
        self._model_index = HashIndex()
        self._model_index.update({name: slot for slot, name in enumerate(self.model_names) if name is not None})


def _export_totals(totals_by_version: dict[tuple[str, str], PriorTotals]) -> State:
    """Return columns, which store each field's name only once."""
    all_totals = totals_by_version.values()
    return {
        "models": [model for model, _ in totals_by_version],
        "versions": [version for _, version in totals_by_version],
        "totals": {name: [getattr(totals, name) for totals in all_totals] for name in PriorTotals.__struct_fields__},
    }


def _load_totals(stored: State) -> dict[tuple[str, str], PriorTotals]:
    return {
        key: PriorTotals(**{name: column[index] for name, column in stored["totals"].items()})
        for index, key in enumerate(zip(stored["models"], stored["versions"], strict=True))
    }
