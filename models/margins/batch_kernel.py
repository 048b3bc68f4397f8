"""The compiled loop over a batch. It routes each record through the join to its version's detectors.

It returns whenever Python has work to do, and is then called again, so everything happens in record order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins import actions
from driftwire.models.margins.categories import CLASS_COLUMN, GENRE_COLUMN, MAX_CLASSES, SEGMENT_COLUMN, find_code
from driftwire.models.margins.class_promotion import is_promotion_due
from driftwire.models.margins.columns import InputRow, KernelInput
from driftwire.models.margins.incidents.examples import add_example
from driftwire.models.margins.kernel_output import BUFFER_LENGTH, KernelOutput
from driftwire.models.margins.labels import join, matching, prediction_store, sampling, timeline, usage
from driftwire.models.margins.labels.calibration import BIN_COUNT, UNCALIBRATED_BIN, compute_confidence_bin
from driftwire.models.margins.labels.prediction_store import NO_MATCH, SCORED_FLAG
from driftwire.models.margins.labels.spellings import SpellingTable
from driftwire.models.margins.predictions import WINDOW_LENGTH, append_prediction, compute_confidence
from driftwire.models.margins.prefetching import PrefetchPlan, prefetch_version
from driftwire.models.margins.record_update import is_refresh_due, observe_outcome, observe_prediction, refresh_version
from driftwire.models.margins.rollouts.schedule import IDLE_CHECK_INTERVAL, has_stopped, is_check_due
from driftwire.models.margins.score_kinds.decision import MULTI_LABEL
from driftwire.models.margins.score_kinds.reading import match_label_by_kind, read_prediction
from driftwire.models.margins.state import NO_SLOT, Version, VersionArrays, get_version_in_kernel
from driftwire.models.margins.windows import close_window
from driftwire.models.runtime.hash_table import Entries, find_slot
from driftwire.models.runtime.id_rings import is_full
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel
from driftwire.models.runtime.splitmix import GOLDEN_RATIO

FINISHED, UNKNOWN_KEY, ACTIONS_PENDING, OUTPUT_FULL, RING_FULL = range(5)  # why `process_rows` returned

_MAX_UNKNOWN_LABEL_COUNT = 20  # that are scored as errors while no label has named a known class; chosen by hand
_PREFETCH_DISTANCE = 2  # records; chosen by hand


class RegistryArrays(NamedTuple):
    """A `Registry` as the kernel receives it."""

    model_index: Entries  # from the hash of a model's name to its slot
    models: NDArray[np.void]
    versions: VersionArrays
    prefetch_plan: PrefetchPlan


@jit_kernel
def process_rows(
    batch: KernelInput,
    start: int,
    registry: RegistryArrays,
    join_tables: join.JoinTables,
    spellings: SpellingTable,
    output: KernelOutput,
) -> tuple[int, int, int]:
    """Process rows from `start`. Return the next row's index, the reason for returning, and the model's slot."""
    rows, id_offsets, id_bytes = batch
    model_index, models, versions, prefetch_plan = registry
    headers, counts, store = versions.header, output["irregular_counts"], join_tables.predictions
    for index in range(start, len(rows)):
        if max(output["window_count"], output["new_category_count"]) >= BUFFER_LENGTH:
            return index, OUTPUT_FULL, NO_SLOT
        row = rows[index]
        id_hash, is_label = row["id"], row["is_label"]

        if index + _PREFETCH_DISTANCE < len(rows):
            later_row = rows[index + _PREFETCH_DISTANCE]
            later_model_slot = _find_model(model_index, later_row["model"])
            if later_model_slot != NO_SLOT:
                likely_slot = models[later_model_slot]["newest_slot"]
                prediction_store.prefetch_prediction(store, likely_slot, later_row["id"])
                if later_row["model"] != row["model"]:
                    prefetch_version(prefetch_plan, likely_slot)

        # Route. A prediction belongs to one version, and a label starts at the newest and visits all.
        model_slot = _find_model(model_index, row["model"])
        if model_slot == NO_SLOT:
            return index, UNKNOWN_KEY, NO_SLOT
        model = models[model_slot]
        slot = model["newest_slot"]
        if not is_label:
            while slot != NO_SLOT and headers[slot]["key"] != row["version"]:
                slot = headers[slot]["previous_slot"]
            if slot == NO_SLOT:
                return index, UNKNOWN_KEY, model_slot
            if is_full(store.rings[slot]):
                return index, RING_FULL, model_slot

        if row["source_key"] and not is_label:
            event_hash = (id_hash + np.uint64(row["source_key"])) * GOLDEN_RATIO ^ row["version"]
            is_duplicate = not join.add_event(join_tables, model_slot, event_hash)
        else:
            is_duplicate = join.is_duplicate(join_tables, model_slot, slot, id_hash, is_label)
        if is_duplicate and (is_label or not headers[slot]["score_kind"]["is_rereading"]):
            counts["duplicate"] += 1
            continue
        counts["late"] += row["time"] < model["max_time"]
        time = max(row["time"], model["max_time"])
        model["max_time"] = time
        label_key, label_alias = as_int64(row["label"]), as_int64(row["label_alias"])
        has_actions = False
        label_counters, horizon = join_tables.models[model_slot], join_tables.labels.horizon

        if is_label:
            outcome = usage.NOT_FOUND
            is_repeat = False
            while slot != NO_SLOT:
                packed, age = prediction_store.get_prediction(store, slot, id_hash)
                if packed & SCORED_FLAG:
                    counts["duplicate"] += 1
                    is_repeat = True
                elif packed != NO_MATCH and _is_misread(headers[slot], versions.recent[slot]["count"] - age):
                    counts["label_unscorable"] += 1
                    is_repeat = True  # so that it is not taken for a fault of the labels
                elif packed != NO_MATCH:
                    version = get_version_in_kernel(versions, slot)
                    prediction_time = _estimate_prediction_time(version, join_tables.timelines[slot], age)
                    delay, max_delay = row["time"] - prediction_time, version.settings["max_label_delay"]
                    if not _record_delay(label_counters, age, delay, max_delay, time, horizon):
                        outcome = min(outcome, usage.PAST_DELAY)
                    elif _score_label(
                        version, packed, label_key, label_alias, time, prediction_time, spellings, output
                    ):
                        prediction_store.mark_scored(store, slot, id_hash)
                        outcome = usage.USED
                    else:
                        outcome = min(outcome, usage.UNSCORABLE)
                    has_actions |= headers[slot]["pending_actions"] != 0
                slot = headers[slot]["previous_slot"]
            if is_repeat and outcome > usage.UNSCORABLE:
                join.add_label(join_tables, model_slot, id_hash, label_alias, usage.USED, False)
            else:
                is_sampled = _count_label(label_counters, model, headers, id_hash, outcome, False, horizon)
                counts["label_waiting"] += join.add_label(
                    join_tables, model_slot, id_hash, label_alias, outcome, is_sampled
                )
        else:
            version = get_version_in_kernel(versions, slot)
            header = version.header
            model["prediction_count"] += 1
            header["last_prediction_number"] = model["prediction_count"]
            header["last_time"] = time
            header["has_new_status"] = True
            read_prediction(version, slot, row)
            packed = _store_prediction(version, slot, row, index, output)
            count = version.recent["count"]

            earlier_label_key, has_waited = join.add_prediction(join_tables, model_slot, slot, id_hash, packed, count)
            label_key = as_int64(row["label"]) or earlier_label_key
            if label_key:
                label_alias = as_int64(row["label_alias"]) or earlier_label_key
                if label_alias == row["predicted_alias"] and not row["label"]:  # the class may have no code
                    label_key = as_int64(row["predicted"])
                prediction_time = row["time"]
                is_scored = _score_label(
                    version, packed, label_key, label_alias, time, prediction_time, spellings, output
                )
                if is_scored:
                    prediction_store.mark_scored(store, slot, id_hash)
                if has_waited or not earlier_label_key:  # or else another version has counted it
                    outcome = usage.USED if is_scored else usage.UNSCORABLE
                    _record_delay(label_counters, 0, 0, 0, time, horizon)
                    _count_label(label_counters, model, headers, id_hash, outcome, has_waited, horizon)

            is_compared_warmup = header["warmup_end"] > 0 and header["comparison"]["next_prediction_count"] > 0
            if observe_prediction(version, time) or is_compared_warmup:
                add_example(version.examples, count, id_bytes, id_offsets[index], id_offsets[index + 1])
            if header["label_group"]:  # its labels raise its incidents
                header["pending_actions"] &= ~actions.OPEN_INCIDENT
            if not header["warmup_end"] and is_refresh_due(count, version.detectors.selection["peak_evidence"]):
                refresh_version(version, time)
            if count % WINDOW_LENGTH == 0:
                close_window(version, slot, output["windows"][output["window_count"]])
                output["window_count"] += 1
                timeline.add_window(join_tables.timelines[slot], version.recent, time)
                idle_timeout = join.compute_idle_timeout(
                    join_tables, model_slot, version.settings["retire_after"], version.settings["max_label_delay"]
                )
                has_actions = _schedule_retirements(headers, model, idle_timeout)
            if is_check_due(header["comparison"]["next_prediction_count"], count):
                header["pending_actions"] |= actions.COMPARE_VERSIONS
            if model["prediction_count"] % IDLE_CHECK_INTERVAL == 0:
                has_actions |= _flag_stopped_versions(headers, model)
            has_actions |= header["pending_actions"] != 0

        has_actions |= join.advance_horizon(join_tables, model_slot, time, counts)
        if has_actions:
            return index + 1, ACTIONS_PENDING, model_slot
    return len(rows), FINISHED, NO_SLOT


@jit_internal
def _find_model(model_index: Entries, name_hash: np.uint64) -> int:
    entry = model_index[find_slot(model_index, 0, name_hash)]
    return int(entry["payload"]) if entry["stamp"] else NO_SLOT


@jit_internal
def _is_misread(header: np.void, prediction_number: int) -> bool:
    return bool(header["misread_count"] > 0 and prediction_number <= header["misread_count"])


@jit_internal
def _store_prediction(version: Version, slot: int, row: InputRow, row_index: int, output: KernelOutput) -> int:
    """Append `row` to the version's recent predictions. Return it in packed form, for the join."""
    keys, is_positive = version.category_keys, row["margin"] > 0
    prediction = append_prediction(version.recent, row["time"], row["margin"], row["variance"], row["squared_norm"])
    confidence_bin = compute_confidence_bin(compute_confidence(prediction), row["variance"] > 0)
    if prediction["is_class_only"]:
        confidence_bin = UNCALIBRATED_BIN
    prediction["class_key"] = row["predicted"]
    class_key = row["predicted"] if row["predicted"] else version.settings["sign_keys"][int(is_positive)]
    prediction["confidence_bin"] = confidence_bin
    prediction["is_log_odds"] = row["is_log_odds"]
    prediction["class_code"] = _encode_category(keys["classes"], class_key, CLASS_COLUMN, slot, row_index, output)
    if prediction["class_code"] < MAX_CLASSES and row["predicted_alias"]:
        keys["class_aliases"][prediction["class_code"]] = row["predicted_alias"]
    prediction["segment_code"] = _encode_category(
        keys["segments"], row["segment"], SEGMENT_COLUMN, slot, row_index, output
    )
    prediction["genre_code"] = _encode_category(keys["genres"], row["genre"], GENRE_COLUMN, slot, row_index, output)
    if prediction["class_code"] == MAX_CLASSES and is_promotion_due(
        version.recent, version.baseline["class_mix"], class_key
    ):
        version.header["pending_actions"] |= actions.PROMOTE_CLASS
    if version.recent["count"] == 1:
        version.header["first_time"] = row["time"]
        if version.header["warmup_end"]:  # until there is a baseline, calibrate this record's kind of confidence
            version.calibration["bin_offset"] = confidence_bin - confidence_bin % BIN_COUNT
    if version.header["score_kind"]["kind"] == MULTI_LABEL:
        class_key = row["label_set_key"]
    return matching.pack_prediction(as_int64(class_key), confidence_bin, not row["predicted"], is_positive)


@jit_internal
def _encode_category(
    keys: NDArray[np.uint32], key: np.uint32, column_index: int, slot: int, row_index: int, output: KernelOutput
) -> int:
    """Return the code of a class, segment or genre, and assign one if it is new."""
    if not key:
        return len(keys)
    code = find_code(keys, key)
    if code == len(keys):
        output["overflow_counts"][column_index] += 1
    elif not keys[code]:
        keys[code] = key
        category = output["new_categories"][output["new_category_count"]]
        category["slot"], category["column_index"], category["row_index"] = slot, column_index, row_index
        output["new_category_count"] += 1
    return code


@jit_internal
def _estimate_prediction_time(version: Version, version_timeline: timeline.Timeline, age: int) -> int:
    header, index = version.header, max(version.recent["count"] - 1 - age, 0)
    return timeline.estimate_time(version_timeline, version.recent, index, header["first_time"], header["last_time"])


@jit_internal
def _record_delay(label_counters: np.void, age: int, delay: int, max_delay: int, time: int, horizon: int) -> bool:
    """Take a label that has found its prediction. Return whether it is in time, as it always is within `horizon`."""
    if sampling.record_delay(label_counters["delays"], age, delay, time, horizon):
        usage.start_period(label_counters["usage"], time)  # its labels were wrongly assumed to be in the sample
    return age < horizon or delay <= max_delay


@jit_internal
def _count_label(
    label_counters: np.void,
    model: np.void,
    headers: NDArray[np.void],
    id_hash: np.uint64,
    outcome: int,
    has_waited: bool,
    horizon: int,
) -> bool:
    """Count a label's outcome, and show the new share in each version's status. Return whether its id is sampled."""
    time = model["max_time"]
    is_sampled = sampling.is_in_sample(label_counters["delays"], id_hash, model["prediction_count"], time, horizon)
    usage.count_label(label_counters["usage"], outcome, is_sampled, has_waited, time)
    share, slot = usage.compute_used_share(label_counters["usage"]), model["newest_slot"]
    while slot != NO_SLOT:
        header = headers[slot]
        header["used_label_share"] = share
        header["has_label_share"] = header["has_new_status"] = True
        slot = header["previous_slot"]
    return is_sampled


@jit_internal
def _score_label(
    version: Version,
    packed: int,
    label_key: int,
    label_alias: int,
    time: int,
    prediction_time: int,
    spellings: SpellingTable,
    output: KernelOutput,
) -> bool:
    """Compare a label with a packed prediction, and pass on the outcome. Return False if it is unscorable."""
    header, class_keys = version.header, version.category_keys["classes"]
    state, class_key = header["score_kind"], matching.unpack_class_key(packed)
    if state["kind"] == MULTI_LABEL:
        class_keys = version.category_keys["class_aliases"]
    outcome = match_label_by_kind(
        state, packed, label_key, label_alias, version.settings, version.category_keys, spellings
    )
    if outcome == matching.UNKNOWN_CLASS:
        label_count = version.accuracy["label_count"]
        if header["unknown_label_count"] >= label_count >= _MAX_UNKNOWN_LABEL_COUNT:
            outcome = matching.UNSCORABLE
        else:
            header["unknown_label_count"] += 1
    if outcome == matching.UNSCORABLE:
        output["irregular_counts"]["label_unscorable"] += 1
        header["unscorable_label_count"] += 1
        return False
    class_code = find_code(class_keys, class_key)
    confidence_bin = matching.unpack_confidence_bin(packed)
    observe_outcome(version, confidence_bin, class_code, outcome == matching.CORRECT, time, prediction_time)
    return True


@jit_internal
def _flag_stopped_versions(headers: NDArray[np.void], model: np.void) -> bool:
    """Flag the model's compared versions that have lost their traffic. Return whether there are any."""
    has_stopped_version = False
    slot = model["newest_slot"]
    while slot != NO_SLOT:
        header = headers[slot]
        idle_count = model["prediction_count"] - header["last_prediction_number"]
        if has_stopped(header["comparison"], idle_count, model["max_time"] - header["last_time"]):
            header["pending_actions"] |= actions.REPORT_STOP
            has_stopped_version = True
        slot = header["previous_slot"]
    return has_stopped_version


@jit_internal
def _schedule_retirements(headers: NDArray[np.void], model: np.void, retire_after: int) -> bool:
    """Flag the model's versions that have been idle for longer than `retire_after`. Return whether there are any."""
    has_idle_version = False
    slot = model["newest_slot"]
    while retire_after and slot != NO_SLOT:
        if model["max_time"] - headers[slot]["last_time"] > retire_after:
            headers[slot]["pending_actions"] = actions.RETIRE_VERSION
            has_idle_version = True
        slot = headers[slot]["previous_slot"]
    return has_idle_version
