"""Classifiers that predict one class or one genre for each example."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, Literal

import numpy as np
from msgspec import Struct, field

from driftwire.models.classifiers.features import Features, build_binary_features, extract_named_features, hash_ngrams
from driftwire.models.classifiers.hashing import combine_hashes, hash_names
from driftwire.models.classifiers.learners import train
from driftwire.models.classifiers.linear import LinearModel, Predictions
from driftwire.models.classifiers.options import DEFAULT_TRAINING, Training
from driftwire.models.classifiers.validation import Label, check_not_empty, create_argument_error, validate_list

type Examples = Iterable[str] | Iterable[Mapping[str, float]]  # texts, or dictionaries of named features
type InputType = Literal["text", "features"]

# The case feature counts as this many words, so that genres which differ only in case are not separated by
# incidental words. Chosen by hand.
_CASE_FEATURE_COPIES = 32


class Classifier(Struct, frozen=True, eq=False, tag="classifier"):
    """A linear classifier of texts, or of dictionaries of named features.

    >>> classifier = Classifier.train(["a fine film", "a dull film"], ["positive", "negative"])
    >>> classifier.predict(["dull plot"]).predicted.tolist()
    ['negative']
    """

    linear_model: LinearModel = field(name="linear")
    input_type: InputType = field(name="reads")

    @classmethod
    def train(cls, examples: Examples, labels: Iterable[Label], training: Training = DEFAULT_TRAINING) -> Classifier:
        features, input_type = extract_features(examples)
        return cls(train(features, labels, training), input_type)

    def predict(self, examples: Examples) -> Predictions:
        features, _ = extract_features(examples, self.input_type)
        return self.linear_model.predict(features)


class GenreClassifier(Struct, frozen=True, eq=False, tag="genre"):
    """Predicts which named set of examples an example most resembles. Unlike `Classifier`, it uses letter case.

    >>> genres = GenreClassifier.train({"prose": ["It rained", "We left"], "captions": ["IT RAINED", "WE LEFT"]})
    >>> genres.predict(["THEY CAME", "They came"]).predicted.tolist()
    ['captions', 'prose']
    """

    linear_model: LinearModel = field(name="linear")
    input_type: InputType = field(name="reads")

    @classmethod
    def train(cls, sets: Mapping[str, Examples], training: Training = DEFAULT_TRAINING) -> GenreClassifier:
        if not isinstance(sets, Mapping) or len(sets) < 2:
            raise create_argument_error("sets", "a dictionary from two or more genres to their examples", sets)
        examples: list[Any] = []
        labels: list[str] = []
        input_type: InputType | None = None
        for genre, genre_examples in sets.items():
            if not isinstance(genre, str):
                raise create_argument_error("each key of sets", "a string", genre)
            validated, input_type = _validate_examples(f"sets[{genre!r}]", genre_examples, input_type)
            check_not_empty(f"sets[{genre!r}]", len(validated))
            examples += validated
            labels += [genre] * len(validated)
        features, input_type = extract_features(examples, input_type, with_case=True)
        return cls(train(features, labels, training), input_type)

    def predict(self, examples: Examples) -> Predictions:
        features, _ = extract_features(examples, self.input_type, with_case=True)
        return self.linear_model.predict(features)


def extract_features(
    examples: Examples, input_type: InputType | None = None, *, with_case: bool = False
) -> tuple[Features, InputType]:
    """Validate `examples`, and return their features and their type. Without `input_type`, infer the type."""
    validated, input_type = _validate_examples("examples", examples, input_type)
    if input_type == "features":
        return extract_named_features(validated), input_type
    occurrences = hash_ngrams(validated)
    if with_case:
        rows = np.arange(len(validated))
        cases = hash_names([_classify_case(text) for text in validated])
        occurrences = chain(occurrences, ((combine_hashes(cases, copy), rows) for copy in range(_CASE_FEATURE_COPIES)))
    return build_binary_features(len(validated), occurrences), input_type


def _validate_examples(name: str, examples: object, input_type: InputType | None) -> tuple[list[Any], InputType]:
    validated = validate_list(name, examples, "dictionaries of features" if input_type == "features" else "texts")
    if input_type is None:
        first_valid = next((example for example in validated if isinstance(example, str | Mapping)), "")
        input_type = "text" if isinstance(first_valid, str) else "features"
    expected_type, requirement = (str, "a string") if input_type == "text" else (Mapping, "a dictionary of features")
    for index, example in enumerate(validated):
        if not isinstance(example, expected_type):
            raise create_argument_error(f"{name}[{index}]", requirement, example)
    return validated, input_type


def _classify_case(text: str) -> str:
    if text.isupper():
        return "upper"
    return "lower" if text.islower() else "mixed"
