"""The live models and versions: assigns each row to its versions, and evicts by the rules in `models.eviction`."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.eviction import POOL_NAME, select_evictions, select_version_eviction
from driftwire.models.grouping import group_rows
from driftwire.models.incidents.losses import Cause
from driftwire.models.inputs.channel import WARMUP_LENGTH
from driftwire.models.inputs.columns import LABEL_CODE, RowKeys
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.version import VersionMonitor
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.state import State

_MIN_VECTORISED_COUNT = 64  # rows of a model; for fewer, a Python loop is faster than NumPy's calls
_USAGE_FIELDS = ("max_time", "record_count", "last_number")


@dataclass(slots=True, eq=False)
class _Version:
    monitor: VersionMonitor
    max_time: int
    record_count: int = 0
    last_number: int = 0  # its model's `record_count` at its latest record


@dataclass(slots=True)
class _Model:
    max_time: int
    record_count: int = 0
    pooled_keys: list[int] = field(default_factory=list)  # see `select_version_eviction`
    versions: dict[str, _Version] = field(default_factory=dict)
    min_version_time: int = 0  # a lower bound on every version's `max_time`


@dataclass
class Assignment:
    """Rows are given by their index in the batch."""

    indices: dict[VersionMonitor, NDArray[np.int64]] = field(default_factory=dict)
    evictions: list[tuple[int, VersionMonitor]] = field(default_factory=list)
    irregularities: list[tuple[int, str]] = field(default_factory=list)
    losses: list[tuple[int, str, Cause, int]] = field(default_factory=list)  # with the model, and the records lost

    def add_rows(self, monitor: VersionMonitor, indices: NDArray[np.int64]) -> None:
        self.indices[monitor] = np.concatenate([self.indices[monitor], indices]) if monitor in self.indices else indices

    def add_unmonitored_row(self, index: int, model: str, cause: Cause, reason: str | None = None) -> None:
        self.irregularities.append((index, reason or cause))
        self.losses.append((index, model, cause, 1))


class Registry:
    """`create_version` takes a model, a version, and whether it is the model's only live one."""

    def __init__(
        self,
        options: InputOptions,
        overrides: Mapping[str, InputOptions],
        create_version: Callable[[str, str, bool], VersionMonitor],
    ) -> None:
        self._options, self._overrides, self._create_version = options, overrides, create_version
        self._models: dict[str, _Model] = {}
        self._min_model_time = 0  # a lower bound on every model's `max_time`
        self._may_have_rare_models = True  # saves a search for each refused record

    def __len__(self) -> int:
        return len(self._models)

    def get_options(self, model: str) -> InputOptions:
        return self._overrides.get(model, self._options)

    def get_version(self, model: str, version: str) -> VersionMonitor | None:
        entry = self._models[model].versions.get(version) if model in self._models else None
        return entry.monitor if entry else None

    def get_record_counts(self) -> dict[str, int]:
        return {name: model.record_count for name, model in self._models.items()}

    def list_versions(self) -> list[VersionMonitor]:
        return [version.monitor for model in self._models.values() for version in model.versions.values()]

    def assign_rows(self, keys: RowKeys) -> Assignment:
        """A late label goes to every live version of its model."""
        assignment, groups = Assignment(), group_rows(keys.models)
        is_remaining = np.ones(len(keys.times), bool)
        # Which models a new one evicts depends on how their rows are interleaved.
        if len(self._models) + sum(name not in self._models for name in groups) <= self._options.max_models:
            for name, indices in groups.items():
                if len(indices) >= _MIN_VECTORISED_COUNT:
                    head, tail = np.split(indices, [self._count_rows_until_known(name, keys, indices)])
                    self._assign_singly(head, keys, assignment)
                    if not self._assign_model(name, tail, keys, assignment):
                        self._assign_singly(tail, keys, assignment)
                    is_remaining[indices] = False
        self._assign_singly(np.flatnonzero(is_remaining), keys, assignment)
        return assignment

    def copy_keys(self, source: Registry, keys: Container[str]) -> None:
        self._models |= {name: model for name, model in source._models.items() if name in keys}
        self._min_model_time = min(self._min_model_time, source._min_model_time)

    def snapshot(self) -> State:
        return {
            name: {
                "max_time": model.max_time,
                "record_count": model.record_count,
                "pooled_keys": model.pooled_keys,
                "versions": {
                    version: {
                        "usage": {field_name: getattr(each, field_name) for field_name in _USAGE_FIELDS},
                        "monitor": each.monitor.snapshot(),
                    }
                    for version, each in model.versions.items()
                },
            }
            for name, model in self._models.items()
        }

    def restore(self, state: State) -> None:
        for name, stored in state.items():
            model = self._models[name] = _Model(stored["max_time"], stored["record_count"], stored["pooled_keys"])
            self._min_model_time = min(self._min_model_time, model.max_time)
            for version_name, stored_version in stored["versions"].items():
                monitor = VersionMonitor(name, version_name, self.get_options(name))
                monitor.restore(stored_version["monitor"])
                version = model.versions[version_name] = _Version(monitor, **stored_version["usage"])
                model.min_version_time = min(model.min_version_time, version.max_time)

    def _count_rows_until_known(self, name: str, keys: RowKeys, indices: NDArray[np.int64]) -> int:
        """Return the number of the model's rows up to the last one that is the first of a new version."""
        codes, known_names = keys.version_codes[indices], self._models[name].versions if name in self._models else ()
        used_codes = np.flatnonzero(np.bincount(codes[codes != LABEL_CODE]))
        new_codes = [code for code in used_codes.tolist() if keys.version_names[code] not in known_names]
        if len(new_codes) > self.get_options(name).max_versions:
            return len(indices)
        return max((int((codes == code).argmax()) + 1 for code in new_codes), default=0)

    def _assign_model(self, name: str, indices: NDArray[np.int64], keys: RowKeys, assignment: Assignment) -> bool:
        """Assign all of a model's rows at once and return True, unless one of them may add or evict a version."""
        model, codes = self._models.get(name), keys.version_codes[indices]
        is_label = codes == LABEL_CODE
        predictions, prediction_codes = indices[~is_label], codes[~is_label]
        used_codes = {keys.version_names[code]: code for code in np.flatnonzero(np.bincount(prediction_codes))}
        if model is None or not used_codes.keys() <= model.versions.keys():
            return False
        times = np.maximum.accumulate(np.maximum(keys.times[predictions], model.max_time))
        max_time = int(times.max(initial=model.max_time))
        if self._may_retire_versions(name, max_time):
            return False

        for version_name, version in model.versions.items():
            code = used_codes.get(version_name, LABEL_CODE)
            if len(version_indices := indices[is_label | (codes == code)]):
                assignment.add_rows(version.monitor, version_indices)
            if len(positions := np.flatnonzero(prediction_codes == code)):
                version.record_count += len(positions)
                version.max_time = int(times[positions[-1]])
                version.last_number = model.record_count + int(positions[-1]) + 1
        model.max_time, model.record_count = max_time, model.record_count + len(predictions)
        assignment.irregularities += [(index, "late") for index in predictions[keys.times[predictions] < times]]
        return True

    def _assign_singly(self, indices: NDArray[np.int64], keys: RowKeys, assignment: Assignment) -> None:
        if not len(indices):
            return
        encoded = keys.models.take(indices).dictionary_encode()
        names, version_indices = encoded.dictionary.to_pylist(), defaultdict(list)
        columns = indices, encoded.indices.to_numpy(), keys.version_codes[indices], keys.times[indices]
        for index, model_code, version_code, time in zip(*(column.tolist() for column in columns), strict=True):
            model = self._models.get(name := names[model_code])
            if version_code == LABEL_CODE:
                for each in model.versions.values() if model else ():
                    version_indices[each.monitor].append(index)
                continue
            if model is None and (model := self._add_model(name, time, index, assignment)) is None:
                assignment.add_unmonitored_row(index, name, "too_many_models")
                continue
            if time < model.max_time:
                assignment.irregularities.append((index, "late"))
            model.max_time, version_name = max(time, model.max_time), keys.version_names[version_code]
            version = model.versions.get(version_name) or self._admit_version(name, version_name, index, assignment)
            model.record_count += 1
            if version is None:
                assignment.add_unmonitored_row(index, name, "too_many_versions")
                continue
            version.max_time, version.last_number = model.max_time, model.record_count
            version.record_count += 1
            version_indices[version.monitor].append(index)
            if len(model.versions) > 1 and self._may_retire_versions(name, model.max_time):
                self._retire_versions(name, index, assignment)
        for monitor, monitor_indices in version_indices.items():
            assignment.add_rows(monitor, np.array(monitor_indices))

    def _add_model(self, name: str, time: int, index: int, assignment: Assignment) -> _Model | None:
        if len(self._models) >= self._options.max_models and self._options.retire_after:
            for other in self._find_idle_models(time) or self._select_rare_models(index, assignment):
                assignment.evictions += [(index, each.monitor) for each in self._models.pop(other).versions.values()]
        if len(self._models) >= self._options.max_models:
            return None
        self._min_model_time, self._may_have_rare_models = min(self._min_model_time, time), True
        return self._models.setdefault(name, _Model(time, min_version_time=time))

    def _find_idle_models(self, time: int) -> list[str]:
        cutoff_time = time - self._options.retire_after
        if cutoff_time <= self._min_model_time:
            return []
        self._min_model_time = min(model.max_time for model in self._models.values())
        return [name for name, model in self._models.items() if model.max_time < cutoff_time]

    def _select_rare_models(self, index: int, assignment: Assignment) -> list[str]:
        """Return models to evict in their warm-up, and report their records as lost."""
        if not self._may_have_rare_models:
            return []
        counts, times = np.array([(model.record_count, model.max_time) for model in self._models.values()]).T
        names, positions = list(self._models), select_evictions(counts, times, WARMUP_LENGTH)
        assignment.losses += [(index, names[position], "evicted", int(counts[position])) for position in positions]
        self._may_have_rare_models = bool(positions)
        return [names[position] for position in positions]

    def _admit_version(self, name: str, version_name: str, index: int, assignment: Assignment) -> _Version | None:
        """Return the version that takes the row: a new one, the pool, or none."""
        model = self._models[name]
        versions, is_first = model.versions, not model.versions
        own_versions = {other: version for other, version in versions.items() if other != POOL_NAME}
        if len(own_versions) >= self.get_options(name).max_versions:
            counts, last_numbers = np.array([(each.record_count, each.last_number) for each in own_versions.values()]).T
            outcome = select_version_eviction(
                int(hash_strings(pa.array([version_name]))[0]),
                counts,
                model.record_count - last_numbers,
                model.pooled_keys if POOL_NAME in versions else None,
            )
            if outcome == "refuse":
                return None
            if outcome == "pool":
                assignment.add_unmonitored_row(index, name, "too_many_versions", "pooled_version")
                version_name = POOL_NAME
            else:
                evicted = versions.pop(list(own_versions)[outcome])
                assignment.evictions.append((index, evicted.monitor))
                if evicted.record_count < WARMUP_LENGTH:
                    assignment.losses.append((index, name, "too_many_versions", evicted.record_count))
        if version_name not in versions:
            versions[version_name] = _Version(self._create_version(name, version_name, is_first), model.max_time)
        return versions[version_name]

    def _may_retire_versions(self, name: str, time: int) -> bool:
        model, retire_after = self._models[name], self.get_options(name).retire_after
        return len(model.versions) > 1 and 0 < retire_after < time - model.min_version_time

    def _retire_versions(self, name: str, index: int, assignment: Assignment) -> None:
        model = self._models[name]
        cutoff_time = model.max_time - self.get_options(name).retire_after
        for idle_name in [other for other, version in model.versions.items() if version.max_time < cutoff_time]:
            assignment.evictions.append((index, model.versions.pop(idle_name).monitor))
        model.min_version_time = min(version.max_time for version in model.versions.values())
