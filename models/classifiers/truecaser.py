"""Truecasing: restores the capitalisation of text that is all upper case or all lower case.

A lexicon counts how often each word is capitalised in mid-sentence. A linear model combines those counts with
the context words, and with the affixes of rare words. Its features are part of the saved model format.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from driftwire.models.classifiers.features import Features
from driftwire.models.classifiers.hashing import Hashes, Indices, combine_hashes, dictionary_encode
from driftwire.models.classifiers.learners import train
from driftwire.models.classifiers.linear import LinearModel
from driftwire.models.classifiers.options import DEFAULT_TRAINING, Training
from driftwire.models.classifiers.tokens import (
    CONTEXT_OFFSETS,
    TOKEN_PATTERN,
    Sentences,
    TokenSequence,
    split_by_sentence,
)
from driftwire.models.classifiers.validation import check_not_empty, validate_string_lists, validate_strings
from driftwire.models.errors import DriftwireError

_SENTENCE_TERMINATORS = (".", "!", "?")

# All chosen by hand.
_MAX_TRAINING_TOKENS = 300_000  # the linear model trains on a subsample of a longer text; the lexicon uses all of it
_FOLD_COUNT = 20  # contiguous folds of the training text, for out-of-fold counts
_FREQUENCY_BIN_EDGES = (1, 2, 4)  # in occurrences of a word
_CAPITALISATION_RATE_BINS = 4  # of equal width; rates of exactly 0 and exactly 1 get two more bins
_RARE_WORD_MAX_COUNT = 1
_PREFIX_LENGTH = 3
_SUFFIX_LENGTHS = (1, 2, 3, 4)
_MAX_SHAPE_LENGTH = 4


class LexiconEntry(NamedTuple):
    """A word's occurrences in mid-sentence. Saved models store the fields in this order."""

    lower_count: int = 0
    capitalised_count: int = 0
    capitalised_form: str = ""  # the most frequent one, such as "NASA" or "McAllen"


class _Forms(NamedTuple):
    lower: str
    capitalised: str
    sentence_initial: str  # "It", even if the capitalised form in mid-sentence is "IT"


type Lexicon = dict[str, LexiconEntry]  # by lower-cased word

_UNSEEN_WORD = LexiconEntry()
_LOWER, _CAPITALISED, _SENTENCE_INITIAL = range(3)  # indices into `_Forms`


class Truecaser(Struct, frozen=True, eq=False, tag="truecaser"):
    """Restores capitalisation, from a lexicon and a linear model of each token's context.

    >>> truecaser = Truecaser.train([["We", "saw", "NASA", "in", "May"], ["They", "saw", "us", "in", "town"]] * 20)
    >>> truecaser.restore_texts(["THEY SAW NASA IN TOWN", "Left aS iT is"])
    ['They saw NASA in town', 'Left aS iT is']
    """

    linear_model: LinearModel = field(name="linear")
    lexicon: Lexicon

    @classmethod
    def train(
        cls, sentences: Sentences, background: Sentences = (), training: Training = DEFAULT_TRAINING
    ) -> Truecaser:
        """`sentences` should resemble the text to restore. `background` is any other text, and extends the lexicon."""
        sentences = validate_string_lists("sentences", sentences)
        background = validate_string_lists("background", background)
        check_not_empty("sentences", len(sentences))
        sentences = [sentence for sentence in sentences if not is_single_case(sentence)]
        background = [sentence for sentence in background if not is_single_case(sentence)]
        lexicon = _build_lexicon(sentences + background)

        stride = sum(map(len, sentences)) // _MAX_TRAINING_TOKENS + 1
        tokens = TokenSequence(sentences[::stride])
        is_capitalised = np.array([token != token.lower() for token in tokens.vocabulary], np.int64)[tokens.token_ids]
        if not is_capitalised.any() or is_capitalised.all():
            raise DriftwireError("a truecaser needs sentences with both capitalised and lower-case words")
        # Out-of-fold counts make names as rare in training as they will be in new text.
        case_counts = _look_up_case_counts(tokens, lexicon) - _count_cases_in_fold(tokens, is_capitalised)
        labels = np.array(["lower", "upper"], object)[is_capitalised].tolist()
        return cls(train(_extract_features(tokens, case_counts), labels, training), lexicon)

    def restore(self, sentences: Sentences) -> list[list[str]]:
        """Only sentences that are all upper case or all lower case change."""
        sentences = validate_string_lists("sentences", sentences)
        needs_restoring = [is_single_case(sentence) for sentence in sentences]
        restored = iter(self._predict_forms(list(compress(sentences, needs_restoring))))
        return [
            next(restored) if is_restored else list(sentence)
            for sentence, is_restored in zip(sentences, needs_restoring, strict=True)
        ]

    def restore_texts(self, texts: Iterable[str]) -> list[str]:
        """Like `restore`, for untokenised texts. Whitespace is preserved."""
        texts = validate_strings("texts", texts)
        tokens = chain.from_iterable(self.restore([TOKEN_PATTERN.findall(text) for text in texts]))
        return [TOKEN_PATTERN.sub(lambda _: next(tokens), text) for text in texts]

    def _predict_forms(self, sentences: Sentences) -> list[list[str]]:
        tokens = TokenSequence(sentences)
        features = _extract_features(tokens, _look_up_case_counts(tokens, self.lexicon))
        is_capitalised = self.linear_model.predict(features).margin > 0
        capitalised_indices = np.where(_is_mid_sentence(tokens), _CAPITALISED, _SENTENCE_INITIAL)
        form_indices = np.where(is_capitalised, capitalised_indices, _LOWER)
        forms = np.array([self._get_forms(token.lower()) for token in tokens.vocabulary], object)
        forms = forms.reshape(-1, len(_Forms._fields))
        return split_by_sentence(forms[tokens.token_ids, form_indices].tolist(), sentences)

    def _get_forms(self, word: str) -> _Forms:
        entry = self.lexicon.get(word, _UNSEEN_WORD)
        capitalised = entry.capitalised_form or word.capitalize()
        is_mostly_capitalised = entry.capitalised_count > entry.lower_count
        return _Forms(word, capitalised, capitalised if is_mostly_capitalised else word.capitalize())


def is_single_case(sentence: Sequence[str]) -> bool:
    text = "".join(sentence)
    return text.isupper() or text.islower()


def _is_mid_sentence(tokens: TokenSequence) -> Indices:
    """Return 0 for each token that starts a sentence, whose capital letter is uninformative, and 1 for the rest."""
    continues_sentence = np.array([token not in _SENTENCE_TERMINATORS for token in tokens.vocabulary], np.uint64)
    return tokens.shift_values(continues_sentence[tokens.token_ids], -1).astype(np.int64)


def _build_lexicon(sentences: Sentences) -> Lexicon:
    tokens = TokenSequence(sentences)
    counts = np.bincount(tokens.token_ids[_is_mid_sentence(tokens) == 1], minlength=len(tokens.vocabulary))
    lexicon: Lexicon = {}
    # In ascending order of count, so that the most frequent capitalised form overwrites the others.
    for count, token in sorted(zip(counts.tolist(), tokens.vocabulary, strict=True)):
        if count == 0:
            continue
        word = token.lower()
        lower_count, capitalised_count, capitalised_form = lexicon.get(word, _UNSEEN_WORD)
        if token == word:
            lexicon[word] = LexiconEntry(lower_count + count, capitalised_count, capitalised_form)
        else:
            lexicon[word] = LexiconEntry(lower_count, capitalised_count + count, token)
    return lexicon


def _look_up_case_counts(tokens: TokenSequence, lexicon: Lexicon) -> Indices:
    """Return a row for each token: its word's lower-case count and capitalised count."""
    entries = (lexicon.get(token.lower(), _UNSEEN_WORD) for token in tokens.vocabulary)
    counts = [(entry.lower_count, entry.capitalised_count) for entry in entries]
    return np.array(counts, np.int64).reshape(-1, 2)[tokens.token_ids]


def _count_cases_in_fold(tokens: TokenSequence, is_capitalised: Indices) -> Indices:
    """Return the part of `_look_up_case_counts` that comes from the fold that contains each token."""
    _, word_id_by_token_id = dictionary_encode([token.lower() for token in tokens.vocabulary])
    word_ids = word_id_by_token_id[tokens.token_ids]
    folds = np.arange(len(word_ids)) * _FOLD_COUNT // len(word_ids)
    counts = np.zeros((_FOLD_COUNT, len(tokens.vocabulary), 2), np.int64)
    np.add.at(counts, (folds, word_ids, is_capitalised), _is_mid_sentence(tokens))
    return counts[folds, word_ids]


def _extract_features(tokens: TokenSequence, case_counts: Indices) -> Features:
    vocabulary = [token.lower() for token in tokens.vocabulary]
    words = tokens.hash_attribute(vocabulary)
    shapes = tokens.hash_attribute([_compute_word_shape(word) for word in vocabulary])
    word_classes = combine_hashes(shapes, _bin_case_counts(case_counts))

    templates = [tokens.shift_values(hashes, offset) for hashes in (words, word_classes) for offset in CONTEXT_OFFSETS]
    for offset in (-1, 1):
        adjacent_words = tokens.shift_values(words, offset)
        adjacent_classes = tokens.shift_values(word_classes, offset)
        templates.append(combine_hashes(words, adjacent_words))
        templates.append(combine_hashes(word_classes, adjacent_words))
        templates.append(combine_hashes(word_classes, adjacent_classes))
    class_bigrams = templates[-1]
    templates.append(combine_hashes(class_bigrams, tokens.shift_values(word_classes, -1)))

    is_rare = (case_counts.sum(axis=1) <= _RARE_WORD_MAX_COUNT).astype(np.uint64)
    templates += [combine_hashes(tokens.hash_attribute(affixes), is_rare) for affixes in _extract_affixes(vocabulary)]
    return tokens.build_features(templates)


def _bin_case_counts(case_counts: Indices) -> Hashes:
    """Return one code for each token, from its word's frequency bin and capitalisation-rate bin."""
    lower_counts, capitalised_counts = case_counts.T
    totals = lower_counts + capitalised_counts
    frequency_bins = np.digitize(totals, _FREQUENCY_BIN_EDGES)
    rate_bins = np.ceil(_CAPITALISATION_RATE_BINS * capitalised_counts / np.maximum(totals, 1)).astype(np.int64)
    rate_bins += lower_counts == 0
    return np.asarray(frequency_bins * (_CAPITALISATION_RATE_BINS + 2) + rate_bins, np.uint64)


def _compute_word_shape(word: str) -> str:
    """
    >>> [_compute_word_shape(word) for word in ("film", "10am", "3.5")]
    ['a', '0a', '0.0']
    """
    if word.isalpha():
        return "a"
    shape = re.sub(r"[^\W\d]+", "a", word)
    return re.sub(r"\d+", "0", shape)[:_MAX_SHAPE_LENGTH]


def _extract_affixes(words: Sequence[str]) -> Iterator[list[str]]:
    yield [word[:_PREFIX_LENGTH] for word in words]
    for length in _SUFFIX_LENGTHS:
        yield [word[-length:] for word in words]
