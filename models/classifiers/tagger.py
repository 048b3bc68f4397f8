"""The named-entity tagger of Dredze, Oates and Piatko (2010), and entity-level F1."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from msgspec import Struct, field

from driftwire.models.classifiers.features import Features
from driftwire.models.classifiers.learners import train
from driftwire.models.classifiers.linear import LinearModel, Predictions
from driftwire.models.classifiers.options import DEFAULT_TRAINING, Training
from driftwire.models.classifiers.tokens import CONTEXT_OFFSETS, Sentences, TokenSequence, split_by_sentence
from driftwire.models.classifiers.validation import check_not_empty, check_same_length, validate_string_lists
from driftwire.models.errors import DriftwireError

_BIO_TAG = re.compile(r"O|[BI](-.+)?")


class Tagger(Struct, frozen=True, eq=False, tag="tagger"):
    """Predicts each token's BIO tag independently, from a window of five tokens.

    >>> tagger = Tagger.train([["She", "met", "Ada", "today"]], [["O", "O", "B-PER", "O"]])
    >>> tagger.tag([["He", "met", "Grace", "today"]])
    [['O', 'O', 'B-PER', 'O']]
    """

    linear_model: LinearModel = field(name="linear")

    @classmethod
    def train(cls, sentences: Sentences, tags: Sentences, training: Training = DEFAULT_TRAINING) -> Tagger:
        sentences, tags = validate_tagged_sentences(sentences, tags)
        return cls(train(extract_window_features(sentences), list(chain.from_iterable(tags)), training))

    def predict(self, sentences: Sentences) -> Predictions:
        """Return one prediction for each token of the concatenated sentences."""
        return self.linear_model.predict(extract_window_features(validate_string_lists("sentences", sentences)))

    def tag(self, sentences: Sentences) -> list[list[str]]:
        sentences = validate_string_lists("sentences", sentences)
        predictions = self.linear_model.predict(extract_window_features(sentences))
        return split_by_sentence(predictions.predicted.tolist(), sentences)


def extract_window_features(sentences: Sentences) -> Features:
    """For each token in the window, the features are its lower-cased form and whether it is capitalised."""
    tokens = TokenSequence(sentences)
    words = tokens.hash_attribute([token.lower() for token in tokens.vocabulary])
    cases = tokens.hash_attribute(["U" if token[:1].isupper() else "L" for token in tokens.vocabulary])
    templates = [tokens.shift_values(hashes, offset) for hashes in (words, cases) for offset in CONTEXT_OFFSETS]
    return tokens.build_features(templates)


def validate_tagged_sentences(sentences: object, tags: object) -> tuple[list[list[str]], list[list[str]]]:
    token_lists = validate_string_lists("sentences", sentences)
    tag_lists = validate_string_lists("tags", tags, "tags")
    check_same_length(sentences=len(token_lists), tags=len(tag_lists))
    check_not_empty("sentences", sum(map(len, token_lists)))
    for index, (sentence, sentence_tags) in enumerate(zip(token_lists, tag_lists, strict=True)):
        try:
            check_tags(sentence, sentence_tags)
        except DriftwireError as error:
            raise DriftwireError(f"tags[{index}]: {error}") from None
    return token_lists, tag_lists


def check_tags(sentence: Sequence[str], tags: Sequence[str]) -> None:
    if len(sentence) != len(tags):
        raise DriftwireError(f"a sentence has {len(sentence)} tokens but {len(tags)} tags")
    for tag in dict.fromkeys(tags):
        if not _BIO_TAG.fullmatch(tag):
            raise DriftwireError(f"{tag[:40]!r} is not a BIO tag, such as O, B, I, B-PER or I-PER")


def extract_entities(tags: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yield each entity's start, end and type. As in CoNLL's scorer, an I tag that continues no entity starts one.

    >>> list(extract_entities(["O", "B-LOC", "I-LOC", "I-PER", "B", "B"]))
    [(1, 3, 'LOC'), (3, 4, 'PER'), (4, 5, ''), (5, 6, '')]
    """
    start, entity_type = None, ""
    for index, tag in enumerate([*tags, "O"]):
        prefix, tag_type = tag[:1], tag[2:]
        if start is not None and (prefix != "I" or tag_type != entity_type):
            yield start, index, entity_type
            start = None
        if start is None and tag != "O":
            start, entity_type = index, tag_type


@dataclass
class EntityScore:
    """Accumulates entity-level F1. A predicted entity is correct only if its span and its type both match."""

    true_count: int = 0
    predicted_count: int = 0
    correct_count: int = 0

    def add(self, true: Sentences, predicted: Sentences) -> EntityScore:
        """Count the entities in the `true` and `predicted` tags of some sentences, and return `self`."""
        true = validate_string_lists("true", true, "tags")
        predicted = validate_string_lists("predicted", predicted, "tags")
        check_same_length(true=len(true), predicted=len(predicted))
        for index, (true_tags, predicted_tags) in enumerate(zip(true, predicted, strict=True)):
            if len(true_tags) != len(predicted_tags):
                check_same_length(**{f"true[{index}]": len(true_tags), f"predicted[{index}]": len(predicted_tags)})
            true_entities = set(extract_entities(true_tags))
            predicted_entities = set(extract_entities(predicted_tags))
            self.true_count += len(true_entities)
            self.predicted_count += len(predicted_entities)
            self.correct_count += len(true_entities & predicted_entities)
        return self

    @property
    def f1(self) -> float:
        return 2 * self.correct_count / max(self.true_count + self.predicted_count, 1)
