"""Deduplication, and the join of labels with predictions by id. Either side may arrive first.

The input is a record's id, the slots of its model and version, and a payload that the join does not interpret: a
packed prediction or a label's key. The output is the other side's payload. For each record, the caller uses
`is_duplicate`, then `add_prediction` or `add_label`, then `advance_horizon`.

Retention is by record count. A label is kept for its model's next `horizon` records. A prediction is kept for as
many horizons of its version's predictions as `sampling` decides, but is a duplicate only during the first.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.labels import prediction_store, sampling, usage
from driftwire.models.margins.labels.prediction_store import NO_MATCH, PredictionStore, StoreArrays
from driftwire.models.margins.labels.timeline import TIMELINE
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.hash_table import find_slot
from driftwire.models.runtime.jit import as_int64, jit_internal
from driftwire.models.runtime.recent_ids import IdTable, RecentIds, is_live, store_entry
from driftwire.models.runtime.state import State, load_records

# Fields of a label's payload. Stored state depends on these values.
_LABEL_KEY_MASK = (1 << 32) - 1
_MATCHED_FLAG = 1 << 32  # it has met a prediction
_PARITY_SHIFT = 33  # the parity of the period in which it arrived
_REASON_SHIFT = 34  # why it is unmatched

_NO_PREDICTION, _NOT_SAMPLED, _PAST_DELAY = range(3)  # those reasons
_REASON_COUNT = 3

# A model's records are divided into periods of `horizon` records, so that expired labels can be counted in bulk.
_MODEL_COUNTERS = np.dtype(
    [
        ("record_count", np.int64),
        ("has_labels", np.bool_),
        ("delays", sampling.LABEL_DELAYS),
        ("usage", usage.LABEL_USAGE),
        ("unmatched_label_counts", np.int64, (2, _REASON_COUNT)),  # by the parity of their period, and by reason
    ],
    align=True,
)


class JoinTables(NamedTuple):
    """A `LabelJoin` as kernels receive it."""

    predictions: StoreArrays
    labels: IdTable  # owned by model slots
    models: NDArray[np.void]
    timelines: NDArray[np.void]  # by version slot


class LabelJoin:
    """Allocates, expires and checkpoints the join's tables."""

    def __init__(self, horizon: int) -> None:
        self._predictions = PredictionStore(horizon)
        self._labels = RecentIds(horizon)
        self._horizon = horizon
        self._models = np.zeros(0, _MODEL_COUNTERS)
        self._timelines = np.zeros(0, TIMELINE)
        self._version_slot_count = 0

    def reserve(self, version_slot_count: int, prediction_count: int = 0, label_count: int = 0) -> JoinTables:
        """Return the tables, with capacity for that many more records. Call it again after a slot is added."""
        self._version_slot_count = version_slot_count
        self._timelines = grow_array(self._timelines, version_slot_count)
        predictions = self._predictions.reserve(version_slot_count, prediction_count)
        labels = self._labels.reserve(label_count, len(self._models))
        return JoinTables(predictions, labels, self._models, self._timelines)

    def grow_rings(self) -> None:
        """Give every version's ring the capacity for another prediction."""
        self._predictions.rings.grow_rings()

    def get_usage(self, model_slot: int) -> usage.LabelUsage:
        model_usage: usage.LabelUsage = self._models[model_slot]["usage"]
        return model_usage

    def get_delays(self, model_slot: int) -> sampling.LabelDelays:
        delays: sampling.LabelDelays = self._models[model_slot]["delays"]
        return delays

    def add_model(self, model_slot: int) -> None:
        self._models = grow_array(self._models, model_slot + 1)
        self._models[model_slot : model_slot + 1].view(np.uint8).fill(0)

    def expire_model(self, model_slot: int) -> None:
        self._labels.expire_owner(model_slot)

    def expire_version(self, version_slot: int) -> None:
        self._predictions.expire_version(version_slot)
        self._timelines[version_slot : version_slot + 1].view(np.uint8).fill(0)

    def copy_slots(self, source: LabelJoin, model_slots: Mapping[int, int], version_slots: Mapping[int, int]) -> None:
        """Add the state of `source`. Each mapping is from its slots to unused ones here."""
        source.reserve(max(source._version_slot_count, max(version_slots, default=-1) + 1))
        self._models = grow_array(self._models, max(model_slots.values(), default=-1) + 1)
        self._models[list(model_slots.values())] = source._models[list(model_slots)]
        self.reserve(max(self._version_slot_count, max(version_slots.values(), default=-1) + 1))
        self._timelines[list(version_slots.values())] = source._timelines[list(version_slots)]
        self._predictions.copy_slots(source._predictions, version_slots)
        self._labels.copy_owners(source._labels, model_slots)

    def snapshot(self) -> State:
        return {
            "horizon": self._horizon,
            "predictions": self._predictions.snapshot(),
            "labels": self._labels.snapshot(),
            "models": self._models,
            "timelines": self._timelines[: self._version_slot_count],
        }

    def restore(self, state: State) -> None:
        self._predictions.restore(state["predictions"], state["horizon"])
        self._labels.restore(state["labels"])
        self._models = load_records(state["models"], _MODEL_COUNTERS)
        self._timelines = load_records(state["timelines"], TIMELINE)
        self._version_slot_count = len(self._timelines)


@jit_internal
def is_duplicate(tables: JoinTables, model_slot: int, version_slot: int, id_hash: np.uint64, is_label: bool) -> bool:
    """A label's id is unique within its model, and a prediction's within its version."""
    if is_label:
        labels = tables.labels
        return is_live(labels.entries[find_slot(labels.entries, model_slot, id_hash)], labels.clocks, labels.horizon)
    return prediction_store.is_recent(tables.predictions, version_slot, id_hash)


@jit_internal
def add_event(tables: JoinTables, model_slot: int, event_hash: np.uint64) -> bool:
    """Replaces `is_duplicate` for a prediction whose id is unique only within a source. Return whether it is new.

    It is stored as a label that matches nothing and advances no clock, since predictions must stay keyed by id alone.
    """
    labels = tables.labels
    entry = labels.entries[find_slot(labels.entries, model_slot, event_hash)]
    is_new = not is_live(entry, labels.clocks, labels.horizon)
    if is_new:
        store_entry(entry, labels.clocks, model_slot, event_hash, as_int64(_MATCHED_FLAG))
        labels.clocks[model_slot] -= 1
    return is_new


@jit_internal
def add_prediction(
    tables: JoinTables, model_slot: int, version_slot: int, id_hash: np.uint64, payload: int, prediction_count: int
) -> tuple[int, bool]:
    """Store the last of a version's `prediction_count` predictions.

    Return the key of a label that arrived before it, or NO_MATCH, and whether that label was unmatched until now.
    """
    labels, counters = tables.labels, tables.models[model_slot]
    delays = counters["delays"]
    prediction_store.add_prediction(tables.predictions, version_slot, id_hash, payload, delays, prediction_count)
    label_key, was_unmatched = NO_MATCH, False
    if counters["has_labels"]:
        label = labels.entries[find_slot(labels.entries, model_slot, id_hash)]
        if is_live(label, labels.clocks, labels.horizon):
            label_key, was_unmatched = label["payload"] & _LABEL_KEY_MASK, not label["payload"] & _MATCHED_FLAG
            if was_unmatched:
                parity, reason = label["payload"] >> _PARITY_SHIFT & 1, label["payload"] >> _REASON_SHIFT
                counters["unmatched_label_counts"][parity, reason] -= 1
                label["payload"] |= _MATCHED_FLAG
    labels.clocks[model_slot] += 1  # predictions age the stored labels too
    return label_key, was_unmatched


@jit_internal
def add_label(
    tables: JoinTables, model_slot: int, id_hash: np.uint64, label_key: int, outcome: int, is_sampled: bool
) -> bool:
    """Store a label, even a matched one, since another version's prediction may follow. Return whether it waits."""
    labels, counters = tables.labels, tables.models[model_slot]
    parity = counters["record_count"] // labels.horizon % 2
    is_matched = outcome < usage.PAST_DELAY
    reason = _PAST_DELAY if outcome == usage.PAST_DELAY else _NO_PREDICTION if is_sampled else _NOT_SAMPLED
    payload = label_key | _MATCHED_FLAG * is_matched | parity << _PARITY_SHIFT | reason << _REASON_SHIFT
    entry = labels.entries[find_slot(labels.entries, model_slot, id_hash)]
    store_entry(entry, labels.clocks, model_slot, id_hash, payload)
    counters["has_labels"] = True
    counters["unmatched_label_counts"][parity, reason] += not is_matched
    return not is_matched


@jit_internal
def advance_horizon(tables: JoinTables, model_slot: int, time: int, irregular_counts: np.void) -> bool:
    """Count one record, and any labels that have expired unmatched. Return whether their usage is due for review."""
    counters, horizon = tables.models[model_slot], tables.labels.horizon
    counters["record_count"] += 1
    if counters["record_count"] % horizon == 0:
        _count_expired_labels(counters, counters["record_count"] // horizon % 2, irregular_counts)
    return bool(counters["usage"]["is_in_grace"] and usage.advance_grace(counters["usage"], time, horizon))


@jit_internal
def _count_expired_labels(counters: np.void, parity: int, irregular_counts: np.void) -> None:
    expired_counts = counters["unmatched_label_counts"]
    irregular_counts["label_no_prediction"] += expired_counts[parity, _NO_PREDICTION]
    irregular_counts["label_not_sampled"] += expired_counts[parity, _NOT_SAMPLED]
    irregular_counts["label_past_delay"] += expired_counts[parity, _PAST_DELAY]
    for reason in range(_REASON_COUNT):
        irregular_counts["label_past_horizon"] += expired_counts[parity, reason]
        expired_counts[parity, reason] = 0


@jit_internal
def compute_idle_timeout(tables: JoinTables, model_slot: int, retire_after: int, max_label_delay: int) -> int:
    """Return `retire_after`, extended so that an idle version stays while its labels may arrive. Zero stays zero."""
    counters = tables.models[model_slot]
    is_delay_unknown = counters["has_labels"] and not counters["delays"]["required_lifetime"]
    delay = max_label_delay if is_delay_unknown else min(counters["delays"]["longest_delay"], max_label_delay)
    return max(retire_after, delay) if retire_after else 0
