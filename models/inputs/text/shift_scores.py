"""A text's score for the shift detector: how rare its words are, and how much better the latest texts predict them."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.detectors import shift
from driftwire.models.inputs.text.layout import TOTAL, WINDOW_LENGTHS, TextArrays
from driftwire.models.runtime.jit import jit_internal

# These are chosen on generated runs, for the least delay at a fixed rate of false alarms.
_RECENT_WEIGHTS = (0.025, 0.02)  # of the first two windows in the recent language model; the first is for each use
_OLD_WEIGHT = 0.93
_PSEUDO_COUNT = 0.3
_MAX_RARITY, _RARE_FREQUENCY = 3.0, 5e-5  # of an unseen word, and the frequency at which it halves
_STYLE_WORD_COUNT = 60  # beyond about this many words, a text's style adds more variance than their sampling

# These are chosen by hand.
_VALIDATED_SHARE = 0.4  # of the alarm level: above this CUSUM, a high score is ranked among old texts
_MIN_VALIDATED_SCORE = 1.0
_MAX_REFERENCE_COUNT = 512


@jit_internal
def score_text(arrays: TextArrays, words: NDArray[np.uint32], alarm_level: float) -> None:
    """Update the shift detector with the distinct words of a text that is not yet in the history.

    After a chance run of one phrase, every text with that phrase outranks the earlier scores, however common it is.
    So near an alarm, a text is ranked among old texts that are scored by the same latest ones, which is an exact test.
    """
    header = arrays.headers[0]
    state = header["shift"]
    rarity, gain, precision = _compute_components(header, arrays.index, words, 0)
    score = shift.rank_components(state, rarity, gain, precision)
    if score > _MIN_VALIDATED_SCORE and shift.compute_next_sum(state, score) > _VALIDATED_SHARE * alarm_level:
        combined, doubled_rank, count = shift.combine_components(state, rarity, gain, precision), 1, 0
        end = header["end"] - WINDOW_LENGTHS[1]
        for entry in arrays.entries[max(end - _MAX_REFERENCE_COUNT, header["start"]) : end]:
            old_words = arrays.pool[entry["term_start"] : entry["term_start"] + entry["distinct_word_count"]]
            if len(old_words):
                rarity, gain, precision = _compute_components(header, arrays.index, old_words, 1)
                old_combined = shift.combine_components(state, rarity, gain, precision)
                doubled_rank += (old_combined < combined) + (old_combined <= combined)
                count += 1
        score = shift.get_normal_score(doubled_rank, count)
    shift.add_score(state, score, 1.0)


@jit_internal
def _compute_components(
    header: np.void, index: NDArray[np.uint16], words: NDArray[np.uint32], own_count: int
) -> tuple[float, float, float]:
    """Return the mean rarity, the mean gain and their precision. `own_count` is one for a text of the history."""
    word_counts = header["word_counts"]
    old_total = max(word_counts[TOTAL] - word_counts[1], 1)
    first_weight = _RECENT_WEIGHTS[0] * old_total / max(word_counts[0], 1)
    second_weight = _RECENT_WEIGHTS[1] * old_total / max(word_counts[1], 1)
    rare_count, rarity_product, gain_product, rarity, gain = _RARE_FREQUENCY * old_total, 1.0, 1.0, 0.0, 0.0
    for position in range(len(words)):
        counts = index[words[position] & np.uint64(len(index) - 1)]
        old_count, first_count = float(counts[TOTAL]) - counts[1] - own_count, float(counts[0])
        rarity_product *= 1 + _MAX_RARITY * rare_count / (rare_count + old_count)
        recent_count = first_weight * first_count * first_count + second_weight * counts[1]
        gain_product *= _OLD_WEIGHT + recent_count / (old_count + _PSEUDO_COUNT)
        if position % 32 == 31 or position == len(words) - 1:  # products save logarithms, but must not overflow
            rarity, gain = rarity + math.log(rarity_product), gain + math.log(gain_product)
            rarity_product = gain_product = 1.0
    return rarity / len(words), gain / len(words), math.sqrt(len(words) / (1 + len(words) / _STYLE_WORD_COUNT))
