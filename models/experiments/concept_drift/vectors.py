"""Temporal concept vectors: each concept's co-occurrence counts in time bins, for an in-memory collection.

>>> tags = [["Jaguar", "Wildlife"]] * 4 + [["Jaguar", "Cars"]] * 2
>>> bins = TemporalVectors(range(6), tags).flexible_bins("Jaguar", 3)
>>> bins.neighbours(0), bins.neighbours(2)
({'Wildlife': 2}, {'Cars': 2})
>>> bins.cosine().round(2).tolist()
[1.0, 0.0]
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from driftwire.models.classifiers.validation import (
    check_not_empty,
    check_same_length,
    create_argument_error,
    validate_integer,
    validate_string_lists,
    validate_strings,
)
from driftwire.models.concept_names import normalize_concept
from driftwire.models.concepts import scores
from driftwire.models.concepts.options import IdfTotal
from driftwire.models.errors import DriftwireError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_TAGS_TYPE = pa.list_(pa.string())


@dataclass
class Bins:
    """One concept's vectors in time order. A score compares a bin with the previous one; an empty bin gives NaN."""

    edges: Integers  # each bin's start time, then the last bin's end time
    offsets: Integers  # the same boundaries, as indices into the concept's documents
    counts: csr_array  # co-occurrence counts, with a row for each bin and a column for each concept
    vocabulary: Sequence[str]
    idf: Floats

    def neighbours(self, bin_index: int) -> dict[str, int]:
        """Return the concepts that co-occur in one bin, with their counts."""
        bin_count = self.counts.shape[0]
        row = self.counts[[validate_integer("bin_index", bin_index, -bin_count, bin_count - 1)]]
        return {self.vocabulary[column]: int(count) for column, count in zip(row.indices, row.data, strict=True)}

    def cosine(self, tf_idf: bool = True) -> Floats:
        if not isinstance(tf_idf, bool | np.bool_):
            raise create_argument_error("tf_idf", "True or False", tf_idf)
        previous, current, idf = self._aligned_counts
        return scores.compute_cosine(previous, current, idf if tf_idf else 1.0)

    def kl(self) -> Floats:
        return scores.compute_kl_divergence(*self._aligned_counts)

    @cached_property
    def _aligned_counts(self) -> Floats:
        """Previous counts, current counts and idf, as three dense matrices with a row for each pair of adjacent bins.

        A row has only the concepts that occur in either bin, padded with zeros.
        """
        # Complex addition aligns the two sparsity patterns while keeping their values separate.
        pairs = self.counts[:-1] + 1j * self.counts[1:]
        row_lengths = np.diff(pairs.indptr)
        aligned = np.zeros((3, len(row_lengths), row_lengths.max(initial=0)))
        is_filled = np.arange(aligned.shape[2]) < row_lengths[:, None]
        for matrix, values in zip(aligned, (pairs.data.real, pairs.data.imag, self.idf[pairs.indices]), strict=True):
            matrix[is_filled] = values
        return aligned


class TemporalVectors:
    """A document-concept matrix in time order, from which each concept's binned vectors are computed.

    - `times`: each document's time, as microseconds since 1970 or as dates, in any order.
    - `tags`: each document's list of tags.
    - `mapping`: a tag's concept or concepts. An unmapped tag is itself a concept.
    - `key`: normalises a name. Names with equal keys are one concept, and a name with an empty key is dropped.
    - `min_documents`: the minimum document frequency of a concept in the vocabulary.
    - `idf_total`: what the N of idf counts. The default is "vocabulary", as in the paper, unless that gives some
      concept zero weight; then it is "documents".
    """

    def __init__(
        self,
        times: ArrayLike,
        tags: Sequence[Sequence[str]] | pa.Array,
        *,
        mapping: Mapping[str, str | Iterable[str]] | None = None,
        key: Callable[[str], str] = normalize_concept,
        min_documents: int = 2,
        idf_total: IdfTotal | None = None,
    ) -> None:
        times = _validate_times(times)
        tags = _validate_tags(tags)
        check_same_length(times=len(times), tags=len(tags))
        check_not_empty("times and tags", len(times))
        min_documents = validate_integer("min_documents", min_documents, 1)
        if not callable(key):
            raise create_argument_error("key", "a function from a name to its normalised form", key)
        if idf_total not in (None, *get_args(IdfTotal)):
            raise create_argument_error("idf_total", "'vocabulary', 'documents' or None", idf_total)

        concepts, matrix = _build_document_matrix(tags, _validate_mapping(mapping), key)
        time_order = np.argsort(times, kind="stable")
        frequent_columns = np.flatnonzero(matrix.sum(axis=0) >= min_documents)
        self.times: Integers = times[time_order]
        self.vocabulary = [concepts[column] for column in frequent_columns]
        self._key = key
        self._columns_by_key = {key(concept): column for column, concept in enumerate(self.vocabulary)}
        self._by_document = matrix[time_order][:, frequent_columns]
        self._by_concept = self._by_document.tocsc()
        self.frequencies: Integers = np.diff(self._by_concept.indptr)

        vocabulary_idf = scores.compute_idf(self.frequencies, len(self.vocabulary))
        self.idf_total = idf_total or ("vocabulary" if vocabulary_idf.all() else "documents")
        self._idf = (
            vocabulary_idf if self.idf_total == "vocabulary" else scores.compute_idf(self.frequencies, len(times))
        )

    def __contains__(self, concept: object) -> bool:
        return isinstance(concept, str) and self._key(concept) in self._columns_by_key

    def get_document_times(self, concept: str) -> Integers:
        return self.times[self._get_document_rows(concept)]

    def fixed_bins(self, concept: str, n: int) -> Bins:
        """Divide the whole collection's time range into `n` bins of equal duration."""
        n = validate_integer("n", n, 1)
        start = int(self.times[0])
        duration = int(self.times[-1]) - start + 1
        edges = np.array([start + (duration * index + n - 1) // n for index in range(n + 1)])  # rounded up
        return self._build_bins(concept, edges, self.get_document_times(concept).searchsorted(edges))

    def flexible_bins(self, concept: str, n: int) -> Bins:
        """Divide the concept's documents into bins of `document_count // n`, so there may be more than `n` bins.

        The last bin also takes the remainder.
        """
        n = validate_integer("n", n, 1)
        times = self.get_document_times(concept)
        if len(times) < n:
            raise DriftwireError(f"{concept!r} has {len(times)} documents, too few for {n} bins")
        bin_size = len(times) // n
        starts = np.arange(len(times) // bin_size) * bin_size
        return self._build_bins(concept, np.append(times[starts], times[-1] + 1), np.append(starts, len(times)))

    def _get_column(self, concept: str) -> int:
        if concept not in self:
            raise DriftwireError(f"the concept {concept!r} is not in the vocabulary")
        return self._columns_by_key[self._key(concept)]

    def _get_document_rows(self, concept: str) -> Integers:
        column, matrix = self._get_column(concept), self._by_concept
        return np.asarray(matrix.indices[matrix.indptr[column] : matrix.indptr[column + 1]])

    def _build_bins(self, concept: str, edges: Integers, offsets: Integers) -> Bins:
        rows = self._get_document_rows(concept)
        index_dtype = self._by_document.indices.dtype  # with any other, SciPy would copy the whole matrix's indices
        bin_membership = csr_array(
            (np.ones(len(rows), np.float32), rows.astype(index_dtype), offsets.astype(index_dtype)),
            (len(offsets) - 1, len(self.times)),
        )
        counts = bin_membership @ self._by_document
        counts.data[counts.indices == self._get_column(concept)] = 0  # a concept is not its own neighbour
        counts.eliminate_zeros()
        return Bins(edges, offsets, counts, self.vocabulary, self._idf)


def _validate_times(times: ArrayLike) -> Integers:
    """Return microseconds since 1970."""
    # Without a dtype, a pandas column with a time zone would convert to an array of objects.
    has_time_zone = getattr(getattr(times, "dtype", None), "tz", None) is not None
    try:
        dates = np.asarray(times, "datetime64[us]" if has_time_zone else None).astype("datetime64[us]")
    except TypeError, ValueError, OverflowError:
        dates = None
    if dates is None or dates.ndim != 1:
        raise create_argument_error("times", "a list of dates, or of microseconds since 1970", times)
    if np.isnat(dates).any():
        index = int(np.isnat(dates).argmax())
        raise create_argument_error(f"times[{index}]", "a time", np.asarray(times)[index])
    return dates.astype(np.int64)


def _validate_tags(tags: object) -> pa.ListArray:
    if isinstance(tags, pa.ListArray):
        array: pa.ListArray = tags
        if array.type == _TAGS_TYPE and array.null_count == array.flatten().null_count == 0:  # the fast path
            return array
    return pa.array(validate_string_lists("tags", tags, "tags"), _TAGS_TYPE)


def _validate_mapping(mapping: object) -> dict[str, list[str]]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping):
        raise create_argument_error("mapping", "a dictionary from tags to concepts", mapping)
    concepts_by_tag = {}
    for tag, concepts in mapping.items():
        if not isinstance(tag, str):
            raise create_argument_error("each key of mapping", "a string", tag)
        is_single = isinstance(concepts, str)
        concepts_by_tag[tag] = [concepts] if is_single else validate_strings(f"mapping[{tag!r}]", concepts, "concepts")
    return concepts_by_tag


def _build_document_matrix(
    tags: pa.ListArray, mapping: Mapping[str, list[str]], key: Callable[[str], str]
) -> tuple[list[str], csr_array]:
    """Return the concepts, each in its first spelling, and a binary matrix of documents by concepts."""
    encoded_tags = tags.flatten().dictionary_encode()
    offsets = tags.offsets.to_numpy()
    documents_by_tags = _build_binary_matrix(encoded_tags.indices, offsets - offsets[0], len(encoded_tags.dictionary))

    mapping_by_key = {key(tag): concepts for tag, concepts in mapping.items()}
    concepts: list[str] = []
    columns_by_key: dict[str, int] = {}
    indices, indptr = [], [0]
    for tag in encoded_tags.dictionary.to_pylist():
        for concept in mapping_by_key.get(key(tag), [tag]):
            if concept_key := key(concept):
                if concept_key not in columns_by_key:
                    columns_by_key[concept_key] = len(concepts)
                    concepts.append(concept)
                indices.append(columns_by_key[concept_key])
        indptr.append(len(indices))
    tags_by_concepts = _build_binary_matrix(indices, indptr, len(concepts))

    matrix = documents_by_tags @ tags_by_concepts
    matrix.data[:] = 1  # several of a document's tags may map to one concept
    return concepts, matrix


def _build_binary_matrix(indices: ArrayLike, indptr: ArrayLike, column_count: int) -> csr_array:
    indices, indptr = np.array(indices, np.int32), np.array(indptr, np.int32)
    return csr_array((np.ones(len(indices), np.float32), indices, indptr), (len(indptr) - 1, column_count))
