"""Vectorised tokenisation and 64-bit hashing of words, for feature hashing.

Saved models store these hashes, so a change to any of them needs a new model format.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.splitmix import GOLDEN_RATIO, mix_bits

Hashes = NDArray[np.uint64]
Indices = NDArray[np.int64]

# Character classes. A run of word characters is one word, and so is each standalone character.
_SEPARATOR, _WORD_CHARACTER, _STANDALONE = range(3)
_SCRIPTS_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_MAX_ASCII = 127
_CODE_POINT_BITS = 21  # the largest code point is U+10FFFF


def dictionary_encode(strings: Sequence[str]) -> tuple[list[str], Indices]:
    """Return the distinct strings in order of first occurrence, and each string's index among them."""
    indices = {string: index for index, string in enumerate(dict.fromkeys(strings))}
    return list(indices), np.fromiter(map(indices.__getitem__, strings), np.int64, len(strings))


def hash_names(names: Sequence[str]) -> Hashes:
    """Return one hash for each name, without tokenising or case folding."""
    # Each name gets a trailing space, because `_hash_segments` cannot hash an empty segment.
    code_points = _to_code_points(" ".join([*names, ""]))
    lengths = np.fromiter(map(len, names), np.int64, len(names)) + 1
    return _hash_segments(code_points, lengths.cumsum() - lengths)


def hash_words(texts: Sequence[str]) -> tuple[Hashes, Indices]:
    """Return the hash of every case-folded word, and the index of the text that contains it."""
    folded_texts = [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    code_points = _to_code_points(" ".join(["", *folded_texts]))
    classes = _classify_code_points(code_points)
    is_boundary = np.zeros(len(code_points), np.bool_)
    is_boundary[1:] = (classes[1:] != _WORD_CHARACTER) | (classes[:-1] != _WORD_CHARACTER)

    positions = np.flatnonzero(classes != _SEPARATOR)
    word_starts = np.flatnonzero(is_boundary[positions])
    text_ends = np.cumsum([len(text) + 1 for text in folded_texts])
    return _hash_segments(code_points[positions], word_starts), np.searchsorted(text_ends, positions[word_starts])


def combine_hashes(first: Hashes, second: Hashes | int) -> Hashes:
    """Return a hash of each ordered pair."""
    pairs: Hashes = first * GOLDEN_RATIO + np.asarray(second, np.uint64)
    return mix_bits(pairs)


def _to_code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _classify_code_points(code_points: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Use a lookup table, so that `_classify_character` runs once for each distinct character."""
    table = np.zeros(code_points.max(initial=_MAX_ASCII) + 1, np.uint8)
    distinct = [*range(_MAX_ASCII + 1), *np.unique(code_points[code_points > _MAX_ASCII]).tolist()]
    table[distinct] = [_classify_character(chr(code_point)) for code_point in distinct]
    return table.take(code_points)


def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if category == "So":  # "other symbol", which includes emoji
        return _STANDALONE
    if category[0] not in "LMN":  # letter, mark or number
        return _SEPARATOR
    if not character.isascii() and unicodedata.name(character, "").startswith(_SCRIPTS_WITHOUT_SPACES):
        return _STANDALONE
    return _WORD_CHARACTER


def _hash_segments(code_points: NDArray[np.uint32], starts: Indices) -> Hashes:
    """Hash the segment at each of `starts`, as the sum of the hashes of its (offset, code point) pairs."""
    lengths = np.diff(starts, append=len(code_points))
    offsets = np.arange(len(code_points)) - np.repeat(starts, lengths)
    pairs = (offsets << _CODE_POINT_BITS | code_points).view(np.uint64)
    return np.add.reduceat(mix_bits(pairs), starts)
