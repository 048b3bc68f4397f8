"""Broken input: texts that are empty, in one case, truncated, marked up or garbled."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import MIN_ODDS_RATIO, MIN_REFERENCE_LENGTH, Candidate, Profile
from driftwire.models.inputs.detectors.proportions import Mask, compute_share, find_split, has_odds_ratio
from driftwire.models.inputs.explanation import FormatType
from driftwire.models.inputs.text import tokenizer

FORMAT_BITS: dict[FormatType, int] = {
    "empty": tokenizer.EMPTY,
    "upper_case": tokenizer.UPPER_CASE,
    "lower_case": tokenizer.LOWER_CASE,
    "markup": tokenizer.MARKUP,
    "garbled": tokenizer.GARBLED,
}
_LENGTH_BITS: dict[Literal["length", "word_count"], int] = {
    "length": tokenizer.SAME_LENGTH,
    "word_count": tokenizer.SAME_WORD_COUNT,
}

# These are chosen by hand.
_MIN_MEMBER_SHARE = 0.7  # of a change's records that have a problem, for the change to be named after it
_MIN_NAMING_EVIDENCE = 10.0
_MIN_SPIKE_RATIO = 2  # of the texts at a limit to those of any other length; merely shorter texts have no spike
_MIN_DISPLACED_RATIO = 0.75  # of the fall in the share of texts above a limit to the rise in the share at it
_MIN_LOWER_CASE_SHARE, _MIN_LOWER_CASE_COUNT = 0.9, 48  # some writers never use capitals; a broken pipeline drops all


def has_format(entries: NDArray[np.void], profile: Profile) -> Mask:
    if profile.length_limit:
        return np.asarray(entries[profile.length_limit[0]] == profile.length_limit[1])
    return _has_bit(entries, FORMAT_BITS[profile.format or "empty"])


def find_format_candidates(entries: NDArray[np.void], bits: int, threshold: float) -> list[Candidate]:
    """Return the problems whose evidence exceeds `threshold`, among those that the kernel has set in `bits`."""
    profiles = [Profile(format=name) for name, bit in FORMAT_BITS.items() if bits >> bit & 1]
    for column, bit in _LENGTH_BITS.items():
        if bits >> bit & 1:
            onset_index, _ = find_split(_has_bit(entries, bit), 1, MIN_REFERENCE_LENGTH)
            profiles.append(_guess_truncation(entries[onset_index:], column))
    return [candidate for profile in profiles if (candidate := _test_format(entries, profile, threshold))]


def find_explaining_format(entries: NDArray[np.void], members: NDArray[np.int64]) -> Candidate | None:
    """Return the problem, if any, that most of `members` have. Case is ignored, since it changes no term."""
    profiles = [Profile(format="empty"), Profile(format="garbled"), Profile(format="markup")]
    member_entries = entries[members]
    for profile in [*profiles, *(_guess_truncation(member_entries, column) for column in _LENGTH_BITS)]:
        is_common = compute_share(has_format(member_entries, profile)) >= _MIN_MEMBER_SHARE
        if is_common and (candidate := _test_format(entries, profile, _MIN_NAMING_EVIDENCE)):
            return candidate
    return None


def _has_bit(entries: NDArray[np.void], bit: int) -> Mask:
    return np.asarray(entries["formats"] & (1 << bit) != 0)


def _guess_truncation(entries: NDArray[np.void], column: Literal["length", "word_count"]) -> Profile:
    """The limit is the most frequent length, from two up: a text in a script without spaces is one word."""
    counts = np.bincount(entries[column], minlength=3)
    return Profile(format="truncated", length_limit=(column, 2 + int(counts[2:].argmax())))


def _test_format(entries: NDArray[np.void], profile: Profile, threshold: float) -> Candidate | None:
    is_hit = has_format(entries, profile)
    onset_index, evidence = find_split(is_hit, 1, MIN_REFERENCE_LENGTH)
    before, after = is_hit[:onset_index], is_hit[onset_index:]
    if evidence <= threshold or not has_odds_ratio(after.mean(), before.mean(), MIN_ODDS_RATIO):
        return None
    if profile.format == "lower_case" and (after.mean() < _MIN_LOWER_CASE_SHARE or len(after) < _MIN_LOWER_CASE_COUNT):
        return None
    if profile.length_limit:  # truncated texts take the place of longer ones
        column, limit = profile.length_limit
        second_count, first_count = np.sort(np.bincount(entries[column][onset_index:], minlength=2))[-2:]
        if first_count < _MIN_SPIKE_RATIO * second_count:
            return None
        is_longer = entries[column] > limit
        displaced_share = is_longer[:onset_index].mean() - is_longer[onset_index:].mean()
        if displaced_share < _MIN_DISPLACED_RATIO * (after.mean() - before.mean()):
            return None
    return Candidate(onset_index + np.flatnonzero(after), onset_index, evidence, profile=profile)
