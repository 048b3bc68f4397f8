"""Sparse matrices of hashed features, from texts or from dictionaries of named features."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from driftwire.models.classifiers.hashing import (
    Hashes,
    Indices,
    combine_hashes,
    dictionary_encode,
    hash_names,
    hash_words,
)
from driftwire.models.classifiers.validation import create_argument_error, validate_strings
from driftwire.models.errors import DriftwireError

Floats = NDArray[np.float64]
type Occurrences = tuple[Hashes, Indices]  # feature hashes, and the row in which each occurs

# A matrix entry packs its feature key into the high bits of a uint64 and its row into the low bits,
# so that one sort puts all entries in CSC order.
_ROW_BITS = np.uint64(24)
MAX_EXAMPLES = 1 << int(_ROW_BITS)
_ROW_MASK = np.uint64(MAX_EXAMPLES - 1)
MAX_FEATURE_VALUE = 1e12  # chosen by hand; its square is well within the range of float32
_CHUNK_CHARACTERS = 1 << 16  # chosen by hand, so that a chunk's arrays stay in the CPU cache


@dataclass(frozen=True)
class Features:
    """A row for each example and a column for each feature key. Every row has key 0, the bias, so none is empty."""

    keys: Hashes  # ascending; the high 40 bits of each feature's hash
    matrix: csc_array

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def take(self, rows: Indices) -> Features:
        """Return `rows`, in that order, without the columns that are empty in all of them."""
        matrix = self.matrix[rows]
        columns = np.flatnonzero(np.diff(matrix.indptr))
        indptr = matrix.indptr[np.append(columns, len(self.keys))]
        return Features(self.keys[columns], csc_array((matrix.data, matrix.indices, indptr), (len(rows), len(columns))))

    def find_key_indices(self, model_keys: Hashes) -> Indices:
        """Return each column's index in the ascending `model_keys`, or `len(model_keys)` if its key is absent."""
        indices = np.searchsorted(model_keys, self.keys)
        return np.where(model_keys.take(indices, mode="clip") == self.keys, indices, len(model_keys))

    def square_values(self) -> csc_array:
        return csc_array((self.matrix.data**2, self.matrix.indices, self.matrix.indptr), self.matrix.shape)


def extract_text_features(texts: Iterable[str]) -> Features:
    """Return binary unigram and bigram features.

    >>> extract_text_features(["Not good, not bad", ""]).matrix.sum(axis=1)  # bias, three unigrams, three bigrams
    array([7., 1.])
    """
    texts = validate_strings("texts", texts)
    return build_binary_features(len(texts), hash_ngrams(texts))


def hash_ngrams(texts: Sequence[str]) -> Iterator[Occurrences]:
    """Yield the unigrams and then the bigrams of each chunk of `texts`."""
    chunk_ids = np.cumsum([len(text) + 1 for text in texts]) // _CHUNK_CHARACTERS
    chunk_starts = np.flatnonzero(np.diff(chunk_ids, prepend=-1)).tolist()
    for start, end in pairwise([*chunk_starts, len(texts)]):
        words, rows = hash_words(texts[start:end])
        yield words, rows + start
        in_same_text = rows[1:] == rows[:-1]
        yield combine_hashes(words[:-1], words[1:])[in_same_text], rows[1:][in_same_text] + start


def build_binary_features(row_count: int, occurrences: Iterable[Occurrences]) -> Features:
    """A feature's value is 1 in each row where it occurs, however often."""
    entries = np.concatenate([_create_bias_entries(row_count), *(_pack_entries(*chunk) for chunk in occurrences)])
    entries.sort()
    entries = entries[_differs_from_previous(entries)]
    return _build_features(row_count, entries, np.ones(len(entries)))


def extract_named_features(examples: Sequence[Mapping[str, float]]) -> Features:
    """Hash each example's feature names and keep its values, like scikit-learn's `FeatureHasher`."""
    names, name_indices = dictionary_encode(list(chain.from_iterable(examples)))
    for name in names:
        if not isinstance(name, str):
            raise create_argument_error("each feature name in examples", "a string", name)
    hashes = hash_names(names)[name_indices]
    rows = np.repeat(np.arange(len(examples)), [len(example) for example in examples])

    entries = np.concatenate([_create_bias_entries(len(examples)), _pack_entries(hashes, rows)])
    values = np.concatenate([np.ones(len(examples)), _collect_values(examples, len(rows))])
    order = np.argsort(entries)
    order = order[values[order] != 0]
    return _build_features(len(examples), entries[order], values[order])


def _collect_values(examples: Sequence[Mapping[str, float]], value_count: int) -> Floats:
    values = _convert_values(chain.from_iterable(example.values() for example in examples), value_count)
    if values is not None:
        return values
    name, invalid_value = next(
        (f"examples[{row}][{name!r}]", value)
        for row, example in enumerate(examples)
        for name, value in example.items()
        if _convert_values([value], 1) is None
    )
    raise create_argument_error(
        name, f"a number between -{MAX_FEATURE_VALUE:g} and {MAX_FEATURE_VALUE:g}", invalid_value
    )


def _convert_values(values: Iterable[float], value_count: int) -> Floats | None:
    """Return None if any value is not a number or is out of range."""
    with suppress(TypeError, ValueError, OverflowError):
        array = np.fromiter(values, np.float64, value_count)
        if (np.abs(array) <= MAX_FEATURE_VALUE).all():
            return array
    return None


def _create_bias_entries(row_count: int) -> Hashes:
    if row_count > MAX_EXAMPLES:
        raise DriftwireError(f"{row_count:,} examples at once are more than the limit of {MAX_EXAMPLES:,}")
    return np.arange(row_count, dtype=np.uint64)


def _pack_entries(hashes: Hashes, rows: Indices) -> Hashes:
    return np.asarray(hashes & ~_ROW_MASK | rows.astype(np.uint64))


def _build_features(row_count: int, sorted_entries: Hashes, values: Floats) -> Features:
    keys = sorted_entries >> _ROW_BITS
    column_starts = np.flatnonzero(_differs_from_previous(keys))
    index_dtype = np.int32 if len(sorted_entries) <= np.iinfo(np.int32).max else np.int64
    rows = (sorted_entries & _ROW_MASK).astype(index_dtype)
    indptr = np.append(column_starts, len(sorted_entries)).astype(index_dtype)
    return Features(keys[column_starts], csc_array((values, rows, indptr), (row_count, len(column_starts))))


def _differs_from_previous(values: Hashes) -> NDArray[np.bool_]:
    differs = np.ones(len(values), np.bool_)
    differs[1:] = values[1:] != values[:-1]
    return differs
