"""The spellings of a class. A name's alias is the key of its normalized form, which all its spellings share."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.batches import LABEL_SEPARATOR
from driftwire.models.concept_names import normalize_concept
from driftwire.models.margins.categories import compute_category_keys

# A name's key is odd. A set of one name has that name's alias as its key, and any other set has an even key.
EMPTY_SET_KEY = 0x9E3779B8  # arbitrary, and not zero, which is a missing value
NO_LABEL_NAME = "(none)"  # the class of a prediction whose scores are all at most one half
NEGATION_PREFIX = "not "  # of the class that a single sigmoid predicts below one half

# The meaning of a spelling is a class number from -1 up, or one of these.
NAMED_CLASS, NEGATIVE_WORD, POSITIVE_WORD = -2, -3, -4
_CLASS_NUMBERS = range(-1, 1000)
_NUMBER_FORMATS = ("{}", "{}.0", "LABEL_{}")
_WORDS_BY_MEANING = {
    NEGATIVE_WORD: ("negative", "neg", "false", "no", "-"),
    POSITIVE_WORD: ("+1", "positive", "pos", "true", "yes", "+"),
}
_WORD_SEPARATOR = re.compile(r"(?<=[^\W_])[-_](?=[^\W_])")
_DECORATION = "\"'."  # around a name
_CACHED_NAME_COUNT = 2**14  # chosen by hand

# A key has a name's key or alias in its low 32 bits. Above those is zero, or the namespace of a `classes` setting.
_SPELLING = np.dtype([("key", np.int64), ("meaning", np.int64)], align=True)
type SpellingTable = NDArray[np.void]  # sorted by key


@lru_cache(_CACHED_NAME_COUNT)
def normalize_class(name: str) -> str:
    """Return the form that spellings share if they differ only in case, separators, quotes or fastText's prefix.

    >>> [normalize_class(name) for name in (" Not_Spam", "__label__not-spam", "-1")]
    ['not spam', 'not spam', '-1']
    """
    return _WORD_SEPARATOR.sub(" ", normalize_concept(name).removeprefix("__label__").strip(_DECORATION))


def compute_aliases(names: pa.Array) -> NDArray[np.uint32]:
    """`names` may hold sets, joined by LABEL_SEPARATOR. Only a null has the alias zero."""
    encoded = pc.dictionary_encode(names)
    distinct_names = encoded.dictionary.to_pylist()
    aliases = _compute_keys([*map(normalize_class, distinct_names), None])
    for index, name in enumerate(distinct_names):
        if LABEL_SEPARATOR in name:
            aliases[index] = _compute_alias(name)
    indices = encoded.indices.fill_null(len(distinct_names)) if names.null_count else encoded.indices
    return np.asarray(aliases[indices.to_numpy()])


def compute_set_keys(aliases: NDArray[np.uint32], starts: NDArray[np.int64]) -> NDArray[np.uint32]:
    """Return the key of each run of `aliases`, in which zero is no name."""
    sums = np.add.reduceat(aliases, starts, dtype=np.uint32)
    sums = np.where(np.add.reduceat(aliases != 0, starts, dtype=np.int64) == 1, sums, sums & ~np.uint32(1))
    return np.where(sums, sums, np.uint32(EMPTY_SET_KEY))


def compute_namespace(classes: tuple[str, ...]) -> int:
    """Return the high bits of the spelling table's keys for a `classes` setting, or zero if it is empty."""
    return int(_compute_keys(["\0".join(classes)])[0]) >> 1 << 32 if classes else 0


def build_spelling_table(class_lists: Iterable[tuple[str, ...]]) -> SpellingTable:
    """Return the meaning of each conventional spelling, and the index of each spelling of each configured class."""
    meanings = dict(_get_conventional_meanings())
    for classes in filter(None, set(class_lists)):
        namespace = compute_namespace(classes)
        meanings |= {namespace | key: index for key, index in _find_class_indices(classes).items()}
    return np.array(sorted(meanings.items()), _SPELLING)


def _find_class_indices(classes: tuple[str, ...]) -> dict[int, int]:
    conventional = _get_conventional_meanings()
    class_meanings = [conventional.get(_compute_alias(name), NAMED_CLASS) for name in classes]
    indices: dict[int, int] = {}
    if max(class_meanings) < -1:  # if no class is named by a number, a number is an index
        indices = {key: meaning for key, meaning in conventional.items() if 0 <= meaning < len(classes)}
    if class_meanings == [NAMED_CLASS] * 2:
        index_by_meaning = {-1: 0, NEGATIVE_WORD: 0, POSITIVE_WORD: 1}
        indices |= {key: index_by_meaning[each] for key, each in conventional.items() if each in index_by_meaning}
    for keys in (map(_compute_alias, classes), _compute_keys(classes).tolist()):
        indices |= {key: index for index, key in enumerate(keys)}
    return indices


@cache
def _get_conventional_meanings() -> dict[int, int]:
    meanings = {form.format(number): number for number in _CLASS_NUMBERS for form in _NUMBER_FORMATS}
    for meaning, words in _WORDS_BY_MEANING.items():
        for word in words:
            meanings |= dict.fromkeys((word, word.upper(), word.title()), meaning)
    meanings |= {f"label {number}": number for number in _CLASS_NUMBERS}  # the normalized form of LABEL_1
    return dict(zip(_compute_keys(meanings).tolist(), meanings.values(), strict=True))


def _compute_keys(names: Iterable[str | None]) -> NDArray[np.uint32]:
    return compute_category_keys(pa.array(list(names), pa.string()))


@lru_cache(_CACHED_NAME_COUNT)
def _compute_alias(name: str) -> int:
    if LABEL_SEPARATOR not in name:
        return int(_compute_keys([normalize_class(name)])[0])
    aliases = np.array([0, *{_compute_alias(item) for item in name.split(LABEL_SEPARATOR) if item}], np.uint32)
    return int(compute_set_keys(aliases, np.zeros(1, np.int64))[0])
