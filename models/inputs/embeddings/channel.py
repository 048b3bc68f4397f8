"""One version's embeddings."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import SEARCH_CLUSTER, Candidate, Channel, Profile, Scores
from driftwire.models.inputs.columns import Vectors
from driftwire.models.inputs.detectors.proportions import Mask
from driftwire.models.inputs.detectors.recency import EQUAL_WEIGHTS, compute_recency, find_recent_cluster
from driftwire.models.inputs.embeddings import history
from driftwire.models.inputs.embeddings.history import EmbeddingArrays
from driftwire.models.inputs.embeddings.sketches import (
    BIT_COUNT,
    WORD_COUNT,
    Sketches,
    add_distances,
    compute_weighted_sums,
    unpack_signs,
)
from driftwire.models.runtime.arrays import copy_with_capacity
from driftwire.models.runtime.state import State, load_records

# These are chosen on generated runs, for the least delay at a fixed rate of false alarms.
_SEED_COUNT = 10  # records, of which the recent ones define the cluster
_REFINEMENT_COUNT = 2

# Added to the evidence, which is calibrated for texts, whose many terms give more chances to alarm; from simulation.
_CALIBRATION = 0.5

_BYTE_SIGNS = unpack_signs(np.arange(256, dtype=np.uint64)[:, None])[:, :8].astype(np.float32)


class EmbeddingChannel(Channel):
    field = "embedding"

    def __init__(self) -> None:
        super().__init__(history.HEADER, history.ENTRY)
        self._sketches = np.zeros((0, WORD_COUNT), np.uint64)
        self._scratch = np.zeros((2, BIT_COUNT), np.float32)

    @property
    def sketches(self) -> Sketches:
        return self._sketches[self.header["start"] : self.header["end"]]

    def reserve(self, added_count: int, vectors: Vectors) -> EmbeddingArrays:
        """Return the arrays, with capacity for `added_count` entries."""
        if self.header["end"] + added_count >= len(self._entries):
            self._set_history(self.entries, self.sketches, added_count)
        return EmbeddingArrays(self._headers, self._entries, self._sketches, self._scratch, *vectors)

    def compute_scores(self, profile: Profile, start_index: int = 0) -> Scores:
        sketches = self.sketches[start_index:]
        scores = np.empty(len(sketches), np.float32)
        # The weights are whole numbers, so that the sums are exact in any order.
        byte_weights = np.array(profile.weights, np.float32).reshape(-1, 8) @ _BYTE_SIGNS.T
        compute_weighted_sums(sketches.view(np.uint8), byte_weights, scores)
        return scores

    def _run_actions(self, actions: int, threshold: float) -> Iterator[Candidate]:
        if not actions & SEARCH_CLUSTER:
            return
        sketches, ages = self.sketches, self.header["neighbour_ages"][:_SEED_COUNT]
        count = len(sketches)
        for _ in range(_REFINEMENT_COUNT):
            seeds = count - 1 - ages[ages < compute_recency(ages, EQUAL_WEIGHTS, count)[1]]
            if len(seeds) < 2:
                return
            distances = np.zeros(count, np.int32)
            for seed in seeds:
                add_distances(sketches, sketches[seed], distances)
            scores = -distances.astype(np.float32)
            scores[seeds] *= len(seeds) / (len(seeds) - 1)  # a seed's distance from itself is zero
            ages = count - 1 - np.argsort(-scores, kind="stable")[:_SEED_COUNT]
        evidence, members = find_recent_cluster(scores + len(seeds) * BIT_COUNT / 2)
        if len(members):
            yield Candidate(members, int(members[0]), evidence + _CALIBRATION)

    def _fit_weights(self, members: NDArray[np.int64]) -> tuple[Profile, Scores]:
        """The weights are the difference between the mean signs of the members and those of all entries."""
        signs = unpack_signs(self.sketches)
        member_mean = signs[members].mean(0)
        profile = Profile(weights=np.rint(BIT_COUNT * (member_mean - signs.sum(0, np.int16) / len(signs))).tolist())
        scores = self.compute_scores(profile)
        own_weight = 1 / max(len(members) - 1, 1) - 1 / len(signs)
        scores[members] -= BIT_COUNT * own_weight * (BIT_COUNT - np.square(member_mean).sum())
        return profile, scores

    def _export_history(self, is_kept: Mask) -> State:
        return {"entries": self.entries[is_kept], "sketches": self.sketches[is_kept]}

    def _load_history(self, state: State) -> None:
        self._set_history(load_records(state["entries"], history.ENTRY), state["sketches"], 0)

    def _set_history(self, entries: NDArray[np.void], sketches: Sketches, added_count: int) -> None:
        self._set_entries(entries, added_count)
        self._sketches = copy_with_capacity(sketches, len(sketches) + added_count)
