"""The terms that rose and fell with a change. Only a term whose spelling is stored can be listed."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.detectors.proportions import Mask, compute_evidence
from driftwire.models.inputs.explanation import TermChange
from driftwire.models.inputs.records import decode_string
from driftwire.models.inputs.text.languages import FUNCTION_WORDS
from driftwire.models.inputs.text.layout import SPELLING
from driftwire.models.inputs.text.profiles import TERM_MASK, Texts

# These are chosen by hand.
_MAX_LEADING_TERMS, _MAX_OPPOSITE_TERMS = 8, 4  # that moved with the change, and against it
_MIN_EVIDENCE, _MIN_OPPOSITE_EVIDENCE = 4.0, 6.0
_MIN_AFFECTED_SHARE = 0.5  # of a term's change that lies in the affected records
_MIN_PAIR_SHARE = 0.7  # of a word's change that a pair must have to replace it


def compare_terms(
    texts: Texts, spellings: NDArray[np.void], is_affected: Mask, onset_index: int, direction: int
) -> list[TermChange]:
    """Return the terms that moved with the change, most significant first, and then those that moved against it."""
    count = len(texts.entries)
    if not len(spellings) or not 0 < onset_index < count:
        return []
    terms = texts.get_terms()
    indices = (texts.counts[:, SPELLING].astype(np.int64) - 1).take(terms & (len(texts.counts) - 1))
    is_spelled = np.flatnonzero(np.r_[spellings["term"], TERM_MASK + 1][indices] == terms)  # -1 matches no term
    cells = texts.expand_to_terms(2 * (np.arange(count) >= onset_index) + is_affected)[is_spelled]
    counts = np.bincount(4 * indices[is_spelled] + cells, minlength=4 * len(spellings)).reshape(-1, 2, 2)
    totals, after_count = counts.sum(2), count - onset_index
    shares = counts / np.array([onset_index, after_count])[:, None]  # by term, period and whether affected
    before, after = shares.sum(2).T
    evidence = direction * compute_evidence(totals[:, 1], after_count, totals.sum(1), count)
    excess = direction * (after - before)
    is_in_affected = direction * (shares[:, 1, 1] - shares[:, 0, 1]) >= _MIN_AFFECTED_SHARE * excess
    # A term can fall through a new topic only in proportion to the share that the topic takes.
    is_displaced = -excess <= 2 * before * is_affected[onset_index:].mean()

    def list_terms(ranking: NDArray[np.float64], min_evidence: float, max_count: int) -> list[TermChange]:
        order = np.argsort(-ranking, kind="stable")[: 4 * max_count]
        changes = [
            TermChange(
                decode_string(spellings["spelling"][index]).lower(), *map(_round_share, (before[index], after[index]))
            )
            for index in order[ranking[order] >= min_evidence]
        ]
        return _remove_overlaps(changes)[:max_count]

    return [
        *list_terms(evidence * is_in_affected, _MIN_EVIDENCE, _MAX_LEADING_TERMS),
        *list_terms(-evidence * is_displaced, _MIN_OPPOSITE_EVIDENCE, _MAX_OPPOSITE_TERMS),
    ]


def _round_share(share: float) -> float:
    return round(float(share), 4)


def _remove_overlaps(changes: list[TermChange]) -> list[TermChange]:
    """Of a word and a pair that holds it, keep the pair if it accounts for most of the word, and otherwise the word."""
    kept: list[TermChange] = []
    for change in changes:
        is_fragment = " " in change.term and not FUNCTION_WORDS.isdisjoint(change.term.split())  # as in "of date"
        if is_fragment or any(change.term.removesuffix("s") == other.term.removesuffix("s") for other in kept):
            continue
        overlapping = [
            other for other in kept if _is_part(other.term, change.term) or _is_part(change.term, other.term)
        ]
        if not overlapping:
            kept.append(change)
        elif _is_part((word := overlapping[0]).term, change.term) and (
            abs(change.after - change.before) >= _MIN_PAIR_SHARE * abs(word.after - word.before)
        ):
            kept = [change if other is word else other for other in kept if other is word or other not in overlapping]
    return kept


def _is_part(word: str, pair: str) -> bool:
    """In a script without spaces, a word has two characters and a pair three."""
    return word in pair.split(" ") or (len(word) == 2 and len(pair) == 3 and not pair.isascii() and word in pair)
