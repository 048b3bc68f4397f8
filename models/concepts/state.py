"""The arrays of one corpus: their growth, their bounds and their snapshots."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwire.models.concepts.accumulator import create_accumulator
from driftwire.models.concepts.array_types import NO_INDEX, Booleans, ConceptIds, Floats, Integers, Records, Weights
from driftwire.models.concepts.detectors.alert_rate import INITIAL_TOKENS, TOKENS_PER_ALERT_INTERVAL
from driftwire.models.concepts.detectors.rare_change import MIN_SAMPLE_COUNT
from driftwire.models.concepts.detectors.renames import MAX_SUCCESSOR_SAMPLES
from driftwire.models.concepts.history import (
    History,
    create_history,
    find_documents,
    grow_history,
    rebuild_postings,
    truncate_history,
)
from driftwire.models.concepts.layout import CONCEPT, CORPUS, PROFILE, CorpusRecord, KernelOptions, ProfileRecord
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.postings import compute_postings_capacity
from driftwire.models.concepts.profiles import ANCHOR_ROW, RECENT_SIZE, REFERENCE_ROW, ProfileTable
from driftwire.models.concepts.vocabulary import Vocabulary
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.state import State, load_records

# Bounds on memory, chosen by hand. A history entry is a document or a mention.
BASE_HISTORY_ENTRIES = 1_000_000
HISTORY_ENTRIES_PER_CONCEPT = 75
_TRUNCATION_RATIO = 1.25  # the history grows to this multiple of its limit, which amortises truncation
_MAX_RETIRED_CONCEPTS = 50_000


class _RetiredConcept(NamedTuple):
    """What lets a retired concept's SQL rows continue if it returns."""

    document_count: int
    first_time: int


class CorpusState:
    """Growth and retirement replace the arrays, so callers must not keep references to them."""

    def __init__(self, options: ConceptOptions) -> None:
        self.vocabulary = Vocabulary(options)
        self.kernel_options = KernelOptions(
            min_effect=float(options.concept_min_effect),
            alert_tokens_per_mention=TOKENS_PER_ALERT_INTERVAL / options.mentions_per_alert,
            flexible_bin=options.flexible_bin,
            vocabulary_threshold=options.vocabulary_threshold,
            idf_by_vocabulary=options.idf_total == "vocabulary",
        )
        self.corpus_records: Records = np.zeros(1, CORPUS)
        self.corpus: CorpusRecord = self.corpus_records[0]
        self.corpus["alert_rate"]["alert_tokens"] = INITIAL_TOKENS
        self.history = create_history()
        self.profiles = _create_profile_table(0, options.neighbour_limit)
        self.accumulator = create_accumulator(0, max(MAX_SUCCESSOR_SAMPLES, RECENT_SIZE, 2 * options.flexible_bin))

        # By concept id, with spare capacity:
        self.concepts: Records = np.zeros(0, CONCEPT)
        self.log_frequencies: Floats = np.zeros(0)  # log df; infinite below the vocabulary threshold
        self.inverse_shares: Weights = np.zeros(0, np.float32)  # scratch space for `compute_mean_lift`

        self._concept_count = 0  # the initialised records in `concepts`
        self._retired: dict[str, _RetiredConcept] = {}  # by vocabulary key, in order of retirement

    @property
    def live_concepts(self) -> Records:
        return self.concepts[: self._concept_count]

    def find_samples(self, concept_id: int, max_count: int) -> Integers:
        """Return the history indices of the concept's latest samples, newest first."""
        samples = np.empty(max_count, np.int64)
        last_posting = int(self.concepts[concept_id]["last_posting"])
        return samples[: find_documents(self.history, last_posting, False, samples)]

    def find_documents(self, concept_id: int, oldest: int) -> Integers:
        """Return the concept's documents from history index `oldest` on, newest first, including bulk loads."""
        last_posting, max_count = int(self.concepts[concept_id]["last_posting"]), RECENT_SIZE
        while True:  # a frequent concept's list is long, so it is not followed to its end
            max_count *= 4
            documents = np.empty(max_count, np.int64)
            documents = documents[: find_documents(self.history, last_posting, True, documents)]
            if len(documents) < max_count or documents[-1] < oldest:
                return documents[documents >= oldest]

    def get_concept_ids(self, document: int) -> ConceptIds:
        return self.history.concept_ids[self.history.offsets[document] : self.history.offsets[document + 1]]

    def has_any_concept(self, documents: Integers, concept_ids: Sequence[int]) -> Booleans:
        offsets = self.history.offsets
        lengths = offsets[documents + 1] - offsets[documents]
        mentions = np.repeat(offsets[documents + 1] - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        is_match = (self.history.concept_ids[mentions, None] == np.array(concept_ids, np.int64)).any(axis=1)
        return np.bincount(np.repeat(np.arange(len(documents)), lengths), is_match, len(documents)) > 0

    def get_profile(self, concept_id: int) -> ProfileRecord:
        """The concept must have a profile."""
        profile: ProfileRecord = self.profiles.records[self.concepts[concept_id]["profile_index"]]
        return profile

    def has_profile(self, concept_id: int) -> bool:
        return bool(self.concepts[concept_id]["profile_index"] != NO_INDEX)

    def get_sample_count(self, concept_id: int) -> int:
        return int(self.concepts[concept_id]["sample_count"])

    def get_monitored_count(self) -> int:
        return int(self.corpus["monitored_count"])

    def reserve_history(self, document_count: int, mention_count: int) -> None:
        """Ensure capacity for this many more documents and mentions, of the concepts that have records."""
        length = int(self.corpus["history_length"])
        mention_capacity = int(self.history.offsets[length]) + mention_count
        self.history = grow_history(self.history, self._concept_count, length + document_count, mention_capacity)

    def reserve_profiles(self, profile_count: int) -> None:
        """Ensure capacity for this many more profiles."""
        capacity = int(self.corpus["profile_count"]) + profile_count
        if capacity > len(self.profiles.records):
            self.profiles = ProfileTable._make(grow_array(array, capacity) for array in self.profiles)

    def add_new_concepts(self) -> None:
        """Initialise a record for each concept that the vocabulary has gained."""
        names = self.vocabulary.names[self._concept_count :]
        if not names:
            return
        new_count = self._concept_count + len(names)
        self._reserve_concepts(new_count)
        added = self.concepts[self._concept_count : new_count]
        added["last_posting"] = added["profile_index"] = NO_INDEX
        added["is_watched"] = [self.vocabulary.is_watched(name) for name in names]
        if self._retired:
            never_retired = _RetiredConcept(0, 0)
            retired = [self._retired.pop(self.vocabulary.normalize_tag(name), never_retired) for name in names]
            added["retired_document_count"], added["first_time"] = zip(*retired, strict=True)
        self._concept_count = new_count

    def limit_history(self) -> None:
        length = int(self.corpus["history_length"])
        max_entry_count = BASE_HISTORY_ENTRIES + HISTORY_ENTRIES_PER_CONCEPT * self._concept_count
        if self.history.offsets[length] + length > _TRUNCATION_RATIO * max_entry_count:
            self.corpus["history_length"] = truncate_history(self.history, self.live_concepts, length, max_entry_count)

    def retire_concepts(self, is_retired: Booleans) -> None:
        """Remove these concepts from every array, and assign consecutive ids to the rest."""
        for concept_id in np.flatnonzero(is_retired).tolist():
            concept, key = self.concepts[concept_id], self.vocabulary.normalize_tag(self.vocabulary.names[concept_id])
            document_count = int(concept["retired_document_count"] + concept["document_count"])
            self._retired[key] = _RetiredConcept(document_count, int(concept["first_time"]))
        self._retired = dict(list(self._retired.items())[-_MAX_RETIRED_CONCEPTS:])
        self.vocabulary.retain_concepts(np.flatnonzero(~is_retired).tolist())
        self._load_arrays(_filter_arrays(self._export_arrays(), ~is_retired))

    def snapshot(self) -> State:
        arrays = self._export_arrays()
        id_type = np.min_scalar_type(self._concept_count)  # which shrinks the two largest arrays
        for group, name in (("history", "concept_ids"), ("profiles", "neighbour_ids")):
            arrays[group][name] = arrays[group][name].astype(id_type, copy=False)
        retired = {
            "keys": list(self._retired),
            "document_counts": [concept.document_count for concept in self._retired.values()],
            "first_times": [concept.first_time for concept in self._retired.values()],
        }
        return arrays | {"corpus": self.corpus_records, "vocabulary": self.vocabulary.snapshot(), "retired": retired}

    def restore(self, state: State) -> None:
        self.corpus_records[:] = load_records(state["corpus"], CORPUS)
        self.vocabulary.restore(state["vocabulary"])
        retired = state["retired"]
        retired_concepts = map(_RetiredConcept, retired["document_counts"], retired["first_times"], strict=True)
        self._retired = dict(zip(retired["keys"], retired_concepts, strict=True))
        self._load_arrays(state)
        # The `watch` setting may have changed since the snapshot.
        self.live_concepts["is_watched"] = [self.vocabulary.is_watched(name) for name in self.vocabulary.names]

    def _export_arrays(self) -> State:
        """Return the filled part of each array. The profiles' neighbour lists are concatenated."""
        history, length = self.history, int(self.corpus["history_length"])
        profiles, profile_count = self.profiles, int(self.corpus["profile_count"])
        is_listed = _compute_list_mask(profiles, profile_count)
        return {
            "concepts": self.live_concepts,
            "log_frequencies": self.log_frequencies[: self._concept_count],
            "history": {
                "concept_ids": history.concept_ids[: history.offsets[length]],
                "offsets": history.offsets[: length + 1],
                "times": history.times[:length],
                "in_bulk_load": history.in_bulk_load[:length],
            },
            "profiles": {
                "records": profiles.records[:profile_count],
                "deadlines": profiles.deadlines[:profile_count],
                "neighbour_ids": profiles.neighbour_ids[:profile_count][is_listed],
                "reference_counts": profiles.counts[:profile_count, REFERENCE_ROW][is_listed],
                "anchor_counts": profiles.counts[:profile_count, ANCHOR_ROW][is_listed],
            },
        }

    def _load_arrays(self, arrays: State) -> None:
        self._load_concepts(load_records(arrays["concepts"], CONCEPT), arrays["log_frequencies"])
        self._load_history(arrays["history"])
        self._load_profiles(arrays["profiles"])

    def _load_concepts(self, concepts: Records, log_frequencies: Floats) -> None:
        self.concepts, self.log_frequencies, self._concept_count = concepts, log_frequencies, len(concepts)
        self._reserve_concepts(len(concepts))
        # `vocabulary_threshold` may have changed. Other logarithms are kept: NumPy's can differ from a kernel's.
        in_vocabulary = concepts["document_count"] >= self.kernel_options.vocabulary_threshold
        has_entered = in_vocabulary & np.isinf(log_frequencies)
        log_frequencies[has_entered] = np.log(concepts["document_count"][has_entered])
        log_frequencies[~in_vocabulary] = np.inf
        self.corpus["vocabulary_size"] = in_vocabulary.sum()
        self.corpus["monitored_count"] = np.count_nonzero(concepts["sample_count"] >= MIN_SAMPLE_COUNT)

    def _load_history(self, arrays: State) -> None:
        self.history = History(
            concept_ids=arrays["concept_ids"].astype(np.uint32),
            postings=np.zeros(compute_postings_capacity(self._concept_count, len(arrays["concept_ids"])), np.int32),
            offsets=arrays["offsets"],
            times=arrays["times"],
            in_bulk_load=arrays["in_bulk_load"],
        )
        rebuild_postings(self.history, self.live_concepts, len(arrays["times"]))

    def _load_profiles(self, arrays: State) -> None:
        profile_count = self.corpus["profile_count"] = len(arrays["deadlines"])
        profiles = self.profiles = _create_profile_table(profile_count, self.profiles.neighbour_ids.shape[1])
        profiles.records[:] = load_records(arrays["records"], PROFILE)
        profiles.deadlines[:] = arrays["deadlines"]
        is_listed = _compute_list_mask(profiles, profile_count)
        profiles.neighbour_ids[is_listed] = arrays["neighbour_ids"]
        profiles.counts[:, REFERENCE_ROW][is_listed] = arrays["reference_counts"]
        profiles.counts[:, ANCHOR_ROW][is_listed] = arrays["anchor_counts"]

    def _reserve_concepts(self, capacity: int) -> None:
        self.concepts = grow_array(self.concepts, capacity)
        self.log_frequencies = grow_array(self.log_frequencies, capacity, np.inf)
        if len(self.inverse_shares) != len(self.concepts):
            self.inverse_shares = np.zeros(len(self.concepts), np.float32)
            self.accumulator = create_accumulator(len(self.concepts), len(self.accumulator.documents))


def _create_profile_table(capacity: int, neighbour_limit: int) -> ProfileTable:
    return ProfileTable(
        records=np.zeros(capacity, PROFILE),
        neighbour_ids=np.zeros((capacity, neighbour_limit), np.uint32),
        counts=np.zeros((capacity, 2, neighbour_limit), np.float32),
        deadlines=np.zeros(capacity, np.int64),
    )


def _compute_list_mask(profiles: ProfileTable, profile_count: int) -> Booleans:
    """Return whether each entry of the first `profile_count` neighbour lists is in use."""
    list_lengths = profiles.records["baselines"]["neighbour_count"][:profile_count]
    return np.asarray(np.arange(profiles.neighbour_ids.shape[1]) < list_lengths[:, None])


def _filter_arrays(arrays: State, is_kept: Booleans) -> State:
    """Return exported arrays with only the concepts in `is_kept`, renumbered consecutively."""
    new_ids = (np.cumsum(is_kept) - 1).astype(np.uint32)

    history = arrays["history"]
    is_mention_kept = is_kept[history["concept_ids"]]
    history = history | {
        "concept_ids": new_ids[history["concept_ids"][is_mention_kept]],
        "offsets": np.concatenate([[0], np.cumsum(is_mention_kept)])[history["offsets"]],
    }

    profiles = arrays["profiles"]
    is_profile_kept = is_kept[profiles["records"]["concept_id"]]
    entry_profiles = np.repeat(np.arange(len(is_profile_kept)), profiles["records"]["baselines"]["neighbour_count"])
    is_entry_kept = is_profile_kept[entry_profiles] & is_kept[profiles["neighbour_ids"]]
    list_lengths = np.bincount(entry_profiles[is_entry_kept], minlength=len(is_profile_kept))
    records = profiles["records"][is_profile_kept]
    records["concept_id"] = new_ids[records["concept_id"]]
    records["baselines"]["neighbour_count"] = list_lengths[is_profile_kept]
    profiles = {
        "records": records,
        "deadlines": profiles["deadlines"][is_profile_kept],
        "neighbour_ids": new_ids[profiles["neighbour_ids"][is_entry_kept]],
        "reference_counts": profiles["reference_counts"][is_entry_kept],
        "anchor_counts": profiles["anchor_counts"][is_entry_kept],
    }

    concepts = arrays["concepts"][is_kept]
    concepts["profile_index"][records["concept_id"]] = np.arange(len(records))
    log_frequencies = arrays["log_frequencies"][is_kept]
    return {"concepts": concepts, "log_frequencies": log_frequencies, "history": history, "profiles": profiles}
