"""Tokenised sentences, and features of each token's context."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from driftwire.models.classifiers.features import Features, build_binary_features
from driftwire.models.classifiers.hashing import Hashes, Indices, combine_hashes, dictionary_encode, hash_names

type Sentences = Sequence[Sequence[str]]

TOKEN_PATTERN = re.compile(r"\w+|[^\w\s]")
CONTEXT_OFFSETS = (-2, -1, 0, 1, 2)  # the five-token window of Dredze, Oates and Piatko's tagger (2010)


class TokenSequence:
    """The tokens of many sentences, concatenated and dictionary-encoded."""

    def __init__(self, sentences: Sentences) -> None:
        self.vocabulary, self.token_ids = dictionary_encode(list(chain.from_iterable(sentences)))
        self._sentence_ids = compute_sentence_ids(sentences)

    def hash_attribute(self, values: Sequence[str]) -> Hashes:
        """Return a hash for every token, from `values`, which has a string for each entry of `vocabulary`."""
        return hash_names(values)[self.token_ids]

    def shift_values(self, values: Hashes, offset: int) -> Hashes:
        """Return, for every token, the value of the token at `offset` from it, or 0 outside its sentence."""
        indices = np.arange(len(values)) + offset
        in_bounds = (indices >= 0) & (indices < len(values))
        in_sentence = in_bounds & (self._sentence_ids.take(indices, mode="clip") == self._sentence_ids)
        return np.asarray(values.take(indices, mode="clip") * in_sentence)

    def build_features(self, templates: Sequence[Hashes]) -> Features:
        """Each feature template gives every token one feature.

        A template's position is hashed into its features, so reordering `templates` invalidates saved models.
        """
        rows = np.arange(len(self.token_ids))
        occurrences = ((combine_hashes(hashes, position), rows) for position, hashes in enumerate(templates, 1))
        return build_binary_features(len(rows), occurrences)


def compute_sentence_ids(sentences: Sentences) -> Indices:
    """Return the index of each token's sentence."""
    return np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])


def split_by_sentence(values: Sequence[str], sentences: Sentences) -> list[list[str]]:
    """Split `values`, which has an element for each token, into a list for each sentence."""
    ends = np.cumsum([len(sentence) for sentence in sentences]).tolist()
    return [list(values[end - len(sentence) : end]) for sentence, end in zip(sentences, ends, strict=True)]
