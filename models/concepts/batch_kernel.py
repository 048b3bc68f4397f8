"""The compiled loop over a corpus's documents. It updates counts, profiles and detectors, and closes flexible bins."""

import math

import numpy as np

from driftwire.models.concepts.accumulator import ANCHOR, SparseAccumulator, clear_accumulator, count_periods
from driftwire.models.concepts.array_types import NO_INDEX, ConceptIds, Floats, Integers, Records, Weights
from driftwire.models.concepts.detectors import (
    alert_rate,
    bulk_loads,
    gradual_change,
    rare_change,
    renames,
    sudden_change,
)
from driftwire.models.concepts.detectors.new_neighbours import find_new_neighbour
from driftwire.models.concepts.history import History, append_document, find_documents
from driftwire.models.concepts.layout import ConceptRecord, CorpusRecord, KernelOptions
from driftwire.models.concepts.prefetching import prefetch_element
from driftwire.models.concepts.profiles import (
    ANCHOR_SIZE,
    BLOCK_SIZE,
    RECENT_SIZE,
    REFERENCE_ROW,
    REFERENCE_SIZE,
    SINGLE_TAG_LIFT,
    WARM_UP_SIZE,
    ProfileTable,
    compute_anomaly_score,
    compute_cosine_distance,
    compute_mean_lift,
    load_baselines,
    prefetch_profile,
    update_baselines,
)
from driftwire.models.concepts.signals import KernelOutput, SignalKind
from driftwire.models.concepts.windows import Window, compute_log_idf_total, score_window
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

# The context margin is log(0.9 * lift + 0.1), which is finite at a lift of zero. The weights were chosen by hand.
_MARGIN_LIFT_WEIGHT, _MARGIN_OFFSET = 0.9, 0.1


@jit_kernel
def process_documents(
    corpus_records: Records,
    concepts: Records,
    log_frequencies: Floats,
    inverse_shares: Weights,
    history: History,
    profiles: ProfileTable,
    accumulator: SparseAccumulator,
    options: KernelOptions,
    output: KernelOutput,
    times: Integers,
    offsets: Integers,
    concept_ids: Integers,
    row: int,
) -> int:
    """Process the batch (`times`, `offsets`, `concept_ids`) from `row` on, and return the first unprocessed row.

    Stop after a document that emits a signal, so that Python evaluates it against the state at that document.
    Stop before a document that could overflow `profiles`. `CorpusState` describes the state arguments.
    """
    corpus, output_counts = corpus_records[0], output.counts[0]
    while row < len(times) and not output_counts["signal_count"]:
        if corpus["profile_count"] + offsets[row + 1] - offsets[row] > len(profiles.records):
            break
        for index in range(offsets[row + 1], offsets[min(row + 2, len(times))]):  # the next document's concepts
            prefetch_element(concepts, concept_ids[index])
            prefetch_element(concepts, concept_ids[index] + 1)  # a record spans two cache lines
            prefetch_element(log_frequencies, concept_ids[index])
        document, interval = corpus["history_length"], times[row] - corpus["last_time"]
        corpus["document_count"] += 1
        corpus["history_length"] += 1
        corpus["last_time"] = times[row]
        append_document(history, concepts, document, times[row], concept_ids[offsets[row] : offsets[row + 1]])
        mentioned_ids = history.concept_ids[history.offsets[document] : history.offsets[document + 1]]

        load_state = corpus["bulk_loads"]
        was_reported = load_state["load_size"] >= bulk_loads.MIN_REPORTED_SIZE
        is_bulk_load = bulk_loads.update_state(load_state, history, document, interval, corpus["document_count"])
        history.in_bulk_load[document] = is_bulk_load
        if was_reported != (load_state["load_size"] >= bulk_loads.MIN_REPORTED_SIZE):
            kind = SignalKind.BULK_LOAD_ENDED if was_reported else SignalKind.BULK_LOAD_STARTED
            _emit_signal(output, kind, as_int64(NO_INDEX), as_int64(NO_INDEX))

        _count_mentions(corpus, concepts, log_frequencies, options, mentioned_ids, is_bulk_load)
        min_effect = alert_rate.compute_min_effect(corpus["alert_rate"], options.min_effect)
        if not is_bulk_load:
            _score_sample(corpus, concepts, inverse_shares, profiles, output, mentioned_ids, min_effect)

        for mentioned_id in mentioned_ids:
            concept_id, concept = as_int64(mentioned_id), concepts[mentioned_id]
            sample_count, row_count = concept["sample_count"], 0
            is_block_due = not is_bulk_load and sample_count % BLOCK_SIZE == 0 and sample_count >= RECENT_SIZE
            if concept["document_count"] % options.flexible_bin == 0 and log_frequencies[concept_id] < np.inf:
                window, bin_size = output.windows[output_counts["window_count"]], options.flexible_bin
                output_counts["window_count"] += 1
                window["last_document"] = document
                _close_flexible_bin(window, concept_id, concept, profiles.records, bin_size, min_effect)
                documents = accumulator.documents[: 2 * bin_size]
                documents = documents[: find_documents(history, as_int64(concept["last_posting"]), True, documents)]
                row_count = count_periods(accumulator, history, concept_id, documents, bin_size)
                score_window(window, accumulator, row_count, log_frequencies, compute_log_idf_total(corpus, options))
                # With the default `flexible_bin`, the two bins are usually the two blocks, which reuse their counts.
                is_aligned = bin_size == BLOCK_SIZE and sample_count == concept["document_count"]
                if not (is_block_due and is_aligned and len(documents) == RECENT_SIZE):
                    clear_accumulator(accumulator, row_count)
                    row_count = 0
            if is_bulk_load:
                continue
            if is_block_due:
                _process_block(
                    corpus, history, profiles, accumulator, row_count, output, concept_id, concept, min_effect
                )
            is_due = rare_change.is_scan_due(sample_count, corpus["sample_mention_count"], corpus["document_count"])
            if is_due and concept["is_watched"]:
                _scan_rare_concept(corpus, concepts, history, accumulator, output, concept_id, min_effect)
            if renames.is_search_due(sample_count):
                predecessor_id = renames.find_predecessor(corpus, history, profiles, accumulator, concept_id, concept)
                if predecessor_id != NO_INDEX:
                    _emit_signal(output, SignalKind.RENAME, predecessor_id, concept_id)
            if sample_count == concept["next_review"]:
                _emit_signal(output, SignalKind.REVIEW_DUE, concept_id, as_int64(NO_INDEX))
        row += 1
    return row


@jit_internal
def _count_mentions(
    corpus: CorpusRecord,
    concepts: Records,
    log_frequencies: Floats,
    options: KernelOptions,
    mentioned_ids: ConceptIds,
    is_bulk_load: bool,
) -> None:
    if not is_bulk_load:
        corpus["sample_mention_count"] += len(mentioned_ids)
        alert_rate.add_tokens(corpus["alert_rate"], options.alert_tokens_per_mention * len(mentioned_ids))
    for concept_id in mentioned_ids:
        concept = concepts[concept_id]
        if concept["document_count"] == concept["retired_document_count"] == 0:
            concept["first_time"] = corpus["last_time"]
        if concept["document_count"] % options.flexible_bin == 0:
            concept["flexible_bin_start_time"] = corpus["last_time"]
        concept["document_count"] += 1
        concept["sample_count"] += not is_bulk_load
        corpus["monitored_count"] += not is_bulk_load and concept["sample_count"] == rare_change.MIN_SAMPLE_COUNT
        concept["last_time"] = corpus["last_time"]
        concept["is_status_stale"] = True
        if concept["document_count"] >= options.vocabulary_threshold:
            corpus["vocabulary_size"] += log_frequencies[concept_id] == np.inf
            log_frequencies[concept_id] = math.log(concept["document_count"])


@jit_internal
def _score_sample(
    corpus: CorpusRecord,
    concepts: Records,
    inverse_shares: Weights,
    profiles: ProfileTable,
    output: KernelOutput,
    mentioned_ids: ConceptIds,
    min_effect: float,
) -> None:
    """Update the per-sample detectors of each of the document's concepts that has a profile."""
    for concept_id in mentioned_ids:
        inverse_shares[concept_id] = corpus["sample_mention_count"] / concepts[concept_id]["sample_count"]
        if concepts[concept_id]["profile_index"] != NO_INDEX:
            prefetch_profile(profiles, as_int64(concepts[concept_id]["profile_index"]))
    neighbour_count = len(mentioned_ids) - 1
    for concept_id in mentioned_ids:
        concept = concepts[concept_id]
        index = concept["profile_index"]
        if index == NO_INDEX:
            continue
        profile = profiles.records[index]
        profiles.deadlines[index] = renames.update_state(profile["renames"], corpus["document_count"])
        mean_lift = SINGLE_TAG_LIFT
        if neighbour_count:
            neighbour_ids, counts = profiles.neighbour_ids[index], profiles.counts[index, REFERENCE_ROW]
            mean_lift = compute_mean_lift(profile["baselines"], neighbour_ids, counts, inverse_shares, neighbour_count)
            profile["context_margin_sum"] += math.log(_MARGIN_LIFT_WEIGHT * mean_lift + _MARGIN_OFFSET)
            profile["context_margin_count"] += 1
        score = compute_anomaly_score(mean_lift)
        has_changed = sudden_change.update_state(profile["sudden_change"], score, concept["sample_count"], min_effect)
        if has_changed and concept["is_watched"]:
            _emit_signal(output, SignalKind.SUDDEN_CHANGE, as_int64(concept_id), as_int64(NO_INDEX))
    for concept_id in mentioned_ids:
        inverse_shares[concept_id] = 0


@jit_internal
def _close_flexible_bin(
    window: Window, concept_id: int, concept: ConceptRecord, profile_records: Records, bin_size: int, min_effect: float
) -> None:
    """Fill in all fields of `window` except the paper's scores and the neighbours, and reset the bin's statistics."""
    window["concept_id"] = concept_id
    window["number"] = concept["retired_document_count"] // bin_size + concept["document_count"] // bin_size - 1
    window["started"] = concept["flexible_bin_start_time"]
    window["ended"] = concept["last_time"]
    window["documents"] = bin_size
    window["context_margin"] = window["evidence"] = window["threshold"] = np.nan
    if concept["profile_index"] == NO_INDEX:
        return
    profile = profile_records[concept["profile_index"]]
    cusum = profile["sudden_change"]
    window["context_margin"] = profile["context_margin_sum"] / profile["context_margin_count"]
    if concept["sample_count"] >= WARM_UP_SIZE:
        window["evidence"] = cusum["peak_statistic"]
        window["threshold"] = min_effect
    profile["context_margin_sum"] = profile["context_margin_count"] = cusum["peak_statistic"] = 0.0


@jit_internal
def _process_block(
    corpus: CorpusRecord,
    history: History,
    profiles: ProfileTable,
    accumulator: SparseAccumulator,
    row_count: int,
    output: KernelOutput,
    concept_id: int,
    concept: ConceptRecord,
    min_effect: float,
) -> None:
    """Compare the concept's last two blocks with its baselines, and then add the older block to the baselines.

    `row_count` is zero, unless `accumulator` already holds the counts of both blocks.
    """
    samples = accumulator.documents[:RECENT_SIZE]
    samples = samples[: find_documents(history, as_int64(concept["last_posting"]), False, samples)]
    newer, older = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    if concept["profile_index"] == NO_INDEX:
        _create_profile(corpus, profiles, concept_id, concept, samples)
    index = concept["profile_index"]
    profile, neighbour_ids, counts = profiles.records[index], profiles.neighbour_ids[index], profiles.counts[index]
    baselines = profile["baselines"]
    renames.update_mean_gap(profile["renames"], samples)

    row_count = row_count or count_periods(accumulator, history, concept_id, samples, len(newer))
    row_count = load_baselines(accumulator, row_count, neighbour_ids[: baselines["neighbour_count"]], counts)

    if concept["sample_count"] >= WARM_UP_SIZE:
        neighbour_id = find_new_neighbour(accumulator, row_count, baselines["reference_size"])
        if neighbour_id != NO_INDEX and concept["is_watched"]:
            _emit_signal(output, SignalKind.NEW_NEIGHBOUR, concept_id, neighbour_id)
    anchor_size = baselines["anchor_size"]
    if anchor_size >= BLOCK_SIZE:
        distance = compute_cosine_distance(accumulator, row_count, len(samples), as_int64(ANCHOR), anchor_size)
        has_changed = gradual_change.update_state(
            profile["gradual_change"], corpus["gradual_change"], distance, corpus["last_time"], min_effect
        )
        if has_changed and concept["is_watched"]:
            _emit_signal(output, SignalKind.GRADUAL_CHANGE, concept_id, as_int64(NO_INDEX))

    if anchor_size < ANCHOR_SIZE:
        baselines["anchor_end"] = concept["sample_count"] - len(newer)
        baselines["anchor_end_time"] = history.times[older[0]]
    update_baselines(accumulator, row_count, baselines, neighbour_ids, counts, len(older), np.float64(REFERENCE_SIZE))
    clear_accumulator(accumulator, row_count)


@jit_internal
def _scan_rare_concept(
    corpus: CorpusRecord,
    concepts: Records,
    history: History,
    accumulator: SparseAccumulator,
    output: KernelOutput,
    concept_id: int,
    min_effect: float,
) -> None:
    samples, last_posting = accumulator.documents[:WARM_UP_SIZE], as_int64(concepts[concept_id]["last_posting"])
    samples = samples[: find_documents(history, last_posting, False, samples)]
    mention_count = corpus["sample_mention_count"]
    _, effect, _ = rare_change.find_anomalous_run(history, accumulator, concepts, mention_count, concept_id, samples)
    if effect >= alert_rate.compute_min_rare_effect(min_effect):
        _emit_signal(output, SignalKind.RARE_CHANGE, concept_id, as_int64(NO_INDEX))


@jit_internal
def _create_profile(
    corpus: CorpusRecord, profiles: ProfileTable, concept_id: int, concept: ConceptRecord, samples: Integers
) -> None:
    index = concept["profile_index"] = corpus["profile_count"]
    corpus["profile_count"] += 1
    profile = profiles.records[index]
    profile["concept_id"] = concept_id
    profile["sudden_change"]["run_start"] = concept["sample_count"]
    profile["gradual_change"]["anchor_distance"] = np.nan
    renames.initialize_state(profile["renames"], samples, corpus["document_count"])
    profiles.deadlines[index] = renames.NO_DEADLINE


@jit_internal
def _emit_signal(output: KernelOutput, kind: SignalKind, concept_id: int, related_id: int) -> None:
    output_counts = output.counts[0]
    signal = output.signals[output_counts["signal_count"]]
    signal["kind"] = kind.value
    signal["concept_id"] = concept_id
    signal["related_id"] = related_id
    output_counts["signal_count"] += 1
