"""Scores the history's texts by weighted terms: to rank the cluster around a term, or to classify by a profile."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import Profile, Scores
from driftwire.models.inputs.text.layout import SLOT_COUNT, TOTAL
from driftwire.models.inputs.text.tokenizer import PAIR_FLAG, REPEAT_FLAG, is_stem
from driftwire.models.runtime.jit import jit_kernel

# These are chosen on generated runs, for the least delay at a fixed rate of false alarms.
_CLUSTER_SHRINKAGE, _SHRINKAGE = 10.0, 4.0  # other texts that every term is assumed to have, in a ranking and a profile
_MIN_KNOWN_COUNT = 3  # a rarer term does not count towards a text's length
_LENGTH_OFFSET = 2
_PAIR_WEIGHT = 0.4  # relative to a word's

# These are chosen by hand.
_MIN_CLUSTER_SUM, _MIN_TF_IDF_SUM = 0.1, 3.0  # a text with less is dissimilar, so its index lookups are skipped
_MAX_PROFILE_TERMS = 128
_MAX_BROAD_TERMS = 1024  # if the members are all the latest texts, they may hold many topics
_MIN_LACKING_COUNT = 40  # fewer members lack most terms by chance, so that would reject a real change of domain
_MIN_MEMBER_SHARE = 0.04  # of the members that hold a term of their profile, or are expected to

TERM_MASK = np.uint32(REPEAT_FLAG - 1)

type Slots = NDArray[np.uint32]  # of the index


class Texts(NamedTuple):
    """The history, as views of a `TextChannel`'s arrays."""

    entries: NDArray[np.void]
    pool: NDArray[np.uint32]
    counts: NDArray[np.uint16]  # the index

    def get_terms(self) -> NDArray[np.uint32]:
        """Return all entries' terms in order, without `REPEAT_FLAG`."""
        start = int(self.entries["term_start"][0]) if len(self.entries) else 0
        return self.pool[start : start + int(self.entries["term_count"].sum())] & TERM_MASK

    def expand_to_terms[Scalar: np.generic](self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return each entry's value once for each of its terms."""
        return np.repeat(values, self.entries["term_count"])

    def find_holders(self, term: int) -> NDArray[np.int64]:
        starts, last = self.entries["term_start"], self.entries[-1]
        terms = self.pool[starts[0] : last["term_start"] + last["term_count"]]
        return np.asarray(starts.searchsorted(starts[0] + np.flatnonzero(terms & TERM_MASK == term), "right") - 1)

    def count_member_slots(
        self, members: NDArray[np.int64], *, with_stems: bool = False
    ) -> tuple[Slots, NDArray[np.int64]]:
        """Return the slots of the members' terms, and their counts. Totals are by slot, so counts must be too.

        Stems help to find a cluster, but a profile with them would also select texts that are only loosely related.
        """
        terms = self.get_member_terms(members, "term_count")
        return np.unique((terms if with_stems else terms[~is_stem(terms)]) % SLOT_COUNT, return_counts=True)

    def get_member_terms(self, members: NDArray[np.int64], count_field: str) -> NDArray[np.uint32]:
        """Return as many terms of each member as its `count_field` says."""
        lengths = self.entries[count_field][members].astype(np.int64)
        offsets = np.repeat(self.entries["term_start"][members] - (np.cumsum(lengths) - lengths), lengths)
        return np.asarray(self.pool[offsets + np.arange(len(offsets))])

    def get_totals(self, terms: NDArray[np.uint32]) -> NDArray[np.int64]:
        return np.asarray(self.counts[terms % len(self.counts), TOTAL], np.int64)


def score_cluster(texts: Texts, members: NDArray[np.int64]) -> Scores:
    """Return each text's similarity to `members`. A term's weight is the share of its other texts that are members."""
    terms, member_counts = texts.count_member_slots(members, with_stems=True)
    totals = texts.get_totals(terms)
    weights = np.stack([member_counts, member_counts - 1]) / (totals - 1 + _CLUSTER_SHRINKAGE)
    return _score_terms(texts, terms, weights, members, _MIN_CLUSTER_SUM)


def rescore_cluster(texts: Texts, members: NDArray[np.int64]) -> Scores:
    """Return each text's mean tf-idf similarity to the other `members`, in which no single rare term dominates."""
    flagged_slots = texts.get_member_terms(members, "term_count") & (PAIR_FLAG | SLOT_COUNT - 1)
    terms, member_counts = np.unique(flagged_slots, return_counts=True)
    idf = np.log(len(texts.entries) / texts.get_totals(terms))
    weights = idf * idf * np.where(terms < PAIR_FLAG, 1, _PAIR_WEIGHT)
    shares = np.stack([member_counts / len(members), (member_counts - 1) / (len(members) - 1)])
    return _score_terms(texts, terms, shares * weights, members, _MIN_TF_IDF_SUM)


def fit_profile(texts: Texts, members: NDArray[np.int64], frequent_terms: NDArray[np.uint32]) -> tuple[Profile, Scores]:
    """Return naive Bayes weights for the terms that `members` hold, or lack among `frequent_terms`, and all scores."""
    held_terms, held_counts = texts.count_member_slots(members)
    is_broad = len(members) == len(texts.entries) - members[0]
    min_share, max_term_count = (0, _MAX_BROAD_TERMS) if is_broad else (_MIN_MEMBER_SHARE, _MAX_PROFILE_TERMS)
    frequent_terms = frequent_terms[texts.get_totals(frequent_terms) >= min_share * len(texts.entries)]
    frequent_slots = frequent_terms % SLOT_COUNT
    lacked_terms = np.setdiff1d(frequent_slots, held_terms, assume_unique=True)
    terms, counts = np.r_[held_terms, lacked_terms], np.r_[held_counts, np.zeros(len(lacked_terms), np.int64)]
    share, totals = len(members) / len(texts.entries), texts.get_totals(terms)

    def compute_weights(omitted_members: int, omitted_texts: int) -> NDArray[np.float64]:
        member_counts = np.maximum(counts - omitted_members, 0)
        text_counts = np.maximum(totals - omitted_texts, member_counts)
        return np.asarray(np.log((member_counts + _SHRINKAGE * share) / (share * (text_counts + _SHRINKAGE))))

    # For a future text; then for a text of the history, without its own count, outside the members and among them.
    weights = np.stack([compute_weights(0, 0), compute_weights(0, 1), compute_weights(1, 1)])
    is_frequent = np.isin(terms, frequent_slots, assume_unique=True)

    def compute_importance(row: int, member_counts: NDArray[np.int64]) -> NDArray[np.float64]:
        is_lacked = is_frequent & (member_counts < share * totals / 2)
        is_held = member_counts >= max(2, min_share * len(members))
        return np.asarray(np.abs(weights[row]) * np.maximum(member_counts, share * totals) * (is_held | is_lacked))

    importance = compute_importance(0, counts)
    kept = np.argsort(-importance, kind="stable")[: min(max_term_count, np.count_nonzero(importance))]
    profile = Profile(terms[kept].tolist(), weights[0, kept].tolist())
    # Nor may a member's own count select a term, or hide that the others lack it.
    min_importance = importance[kept[-1]] if len(kept) == max_term_count else 0
    is_kept = np.bincount(kept, minlength=len(terms)) > 0
    weights[1] *= is_kept
    weights[2] *= compute_importance(2, counts - 1) > min_importance
    weights[2] *= is_kept | (len(members) >= _MIN_LACKING_COUNT)
    return profile, _score_terms(texts, terms, weights[1:], members)


def score_profile(texts: Texts, profile: Profile) -> Scores:
    return _score_terms(texts, np.array(profile.keys, np.uint32), np.array([profile.weights]), np.zeros(0, np.int64))


def _score_terms(
    texts: Texts,
    terms: NDArray[np.uint32],
    weights: NDArray[np.float64],
    members: NDArray[np.int64],
    min_sum: float = math.inf,
) -> Scores:
    """`weights` has a row for other texts and, if there are `members`, one for them.

    A sum of weights is scaled by the length of the text. Above `min_sum`, only its known terms count as its length.
    """
    weights = np.ascontiguousarray(weights)
    scores, slot_weights = np.empty(len(texts.entries), np.float32), np.zeros(SLOT_COUNT, np.float32)
    arrays = texts.entries, texts.pool, texts.counts
    _sum_weights(*arrays, terms, weights[0], slot_weights, np.arange(len(scores)), min_sum, scores)
    if len(members):
        _sum_weights(*arrays, terms, weights[1], slot_weights, members, min_sum, scores)
    return scores


@jit_kernel
def _sum_weights(
    entries: NDArray[np.void],
    pool: NDArray[np.uint32],
    index: NDArray[np.uint16],
    terms: NDArray[np.uint32],
    weights: NDArray[np.float64],
    slot_weights: NDArray[np.float32],
    positions: NDArray[np.int64],
    min_sum: float,
    scores: Scores,
) -> None:
    """Set the `scores` at `positions`. Unsigned indices save the checks for negative ones."""
    for offset in range(len(terms)):
        slot_weights[np.uint16(terms[offset])] = weights[offset]
    for position in positions:
        start, length = np.uint64(entries[position]["term_start"]), entries[position]["term_count"]
        total, unknown_count = np.float32(0), 0
        for pool_index in range(start, start + length):
            total += slot_weights[np.uint16(pool[pool_index])]
        if total > min_sum:
            for pool_index in range(start, start + length):
                unknown_count += index[pool[pool_index] & np.uint64(len(index) - 1), TOTAL] < _MIN_KNOWN_COUNT
        scores[position] = total / np.sqrt(np.float32(length - unknown_count + _LENGTH_OFFSET))
