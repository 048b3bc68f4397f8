"""Trains a model on files of examples, and evaluates it on a holdout set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from driftwire.agents.classifiers.example_reader import (
    CLASSIFIER_FIELDS,
    TEXT_FIELDS,
    TOKEN_FIELDS,
    ExampleReader,
    get_file_stem,
)
from driftwire.agents.classifiers.examples import (
    Example,
    check_label_spellings,
    get_labels,
    get_tags,
    to_classifier_inputs,
    to_sentences,
    to_texts,
)
from driftwire.models.classifiers import learners
from driftwire.models.classifiers.classifier import Classifier, GenreClassifier, extract_features
from driftwire.models.classifiers.familiarity import Familiarity
from driftwire.models.classifiers.features import Features
from driftwire.models.classifiers.hashing import Indices
from driftwire.models.classifiers.options import Task, Training
from driftwire.models.classifiers.saved import Model
from driftwire.models.classifiers.tagger import EntityScore, Tagger, extract_window_features
from driftwire.models.classifiers.tokens import compute_sentence_ids, split_by_sentence
from driftwire.models.classifiers.truecaser import Truecaser
from driftwire.models.errors import DriftwireError

# Both chosen by hand.
_MIN_HOLDOUT_EXAMPLES = 10  # with fewer, no metric is reported
_MAX_HOLDOUT_FRACTION = 0.5


class TrainingFile(NamedTuple):
    name: str  # the genre of its examples, when training a genre classifier without --label-field
    path: Path


@dataclass
class TrainingResult:
    model: Model
    example_count: int
    class_counts: dict[str, int] = field(default_factory=dict)  # of examples, or of tokens for a tagger
    holdout_metrics: dict[str, float] = field(default_factory=dict)  # `examples`, and `accuracy` or `entity_f1`


class _HoldoutPredictions(NamedTuple):
    example_indices: list[int]
    predicted: list[str]  # one for each example, or for each token of a tagger's examples


def create_training_reader(task: Task, input_field: str | None, label_field: str | None) -> ExampleReader:
    input_fields: Sequence[str]
    match task:
        case "classifier":
            input_fields, label_field = CLASSIFIER_FIELDS, label_field or "label"
        case "genre":
            input_fields = CLASSIFIER_FIELDS
        case "tagger":
            input_fields, label_field = TOKEN_FIELDS, label_field or "tags"
        case "truecaser":
            input_fields, label_field = TOKEN_FIELDS, None
        case "familiarity":
            input_fields, label_field = TEXT_FIELDS, None
    return ExampleReader(
        [input_field] if input_field else input_fields,
        label_field,
        labels_are_tags=task == "tagger",
        requires_label=bool(label_field),
    )


def parse_file_argument(argument: str) -> TrainingFile:
    """Parse `NAME=FILE`, or `FILE`, whose stem is then the name."""
    if Path(argument).exists():  # a file's name may contain "="
        name, file_name = "", argument
    else:
        name, _, file_name = argument.rpartition("=")
    return TrainingFile(name or get_file_stem(Path(file_name)), Path(file_name))


@dataclass
class Trainer:
    reader: ExampleReader
    training: Training
    holdout_fraction: float

    def train(self, task: Task, files: Sequence[TrainingFile], background: Sequence[Path] = ()) -> TrainingResult:
        """The returned model is trained on every example, including the holdout set."""
        if not 0 <= self.holdout_fraction <= _MAX_HOLDOUT_FRACTION:
            raise DriftwireError(f"--holdout must be from 0 to {_MAX_HOLDOUT_FRACTION}, not {self.holdout_fraction}")
        if background and task != "truecaser":
            raise DriftwireError(f"--background needs --task truecaser, not --task {task}")
        examples = [
            example._replace(row={}, label=example.label or file.name)  # dropping the row saves memory
            for file in files
            for example in self.reader.read(file.path)
        ]
        match task:
            case "classifier":
                return self._train_classifier(Classifier, examples)
            case "genre":
                return self._train_classifier(GenreClassifier, examples)
            case "tagger":
                return self._train_tagger(examples)
            case "truecaser":
                background_sentences = to_sentences(list(self.reader.read(*background)))
                truecaser = Truecaser.train(to_sentences(examples), background_sentences, self.training)
                return TrainingResult(truecaser, len(examples))
            case "familiarity":
                return TrainingResult(Familiarity.train(to_texts(examples)), len(examples))

    def _train_classifier(
        self, model_type: type[Classifier | GenreClassifier], examples: list[Example]
    ) -> TrainingResult:
        check_label_spellings(examples)
        labels = get_labels(examples)
        features, input_type = extract_features(to_classifier_inputs(examples), with_case=model_type is GenreClassifier)
        model = model_type(learners.train(features, labels, self.training), input_type)
        result = TrainingResult(model, len(examples), _count_classes(labels))
        if holdout := self._predict_holdout(features, labels, np.arange(len(examples))):
            true_labels = np.array([labels[index] for index in holdout.example_indices], object)
            accuracy = float(np.mean(true_labels == holdout.predicted))
            result.holdout_metrics = {"examples": len(true_labels), "accuracy": accuracy}
        return result

    def _train_tagger(self, examples: list[Example]) -> TrainingResult:
        tags = get_tags(examples)
        labels = list(chain.from_iterable(tags))
        features = extract_window_features(to_sentences(examples))
        model = Tagger(learners.train(features, labels, self.training))
        result = TrainingResult(model, len(examples), _count_classes(labels))
        if holdout := self._predict_holdout(features, labels, compute_sentence_ids(tags)):
            true_tags = [tags[index] for index in holdout.example_indices]
            score = EntityScore().add(true_tags, split_by_sentence(holdout.predicted, true_tags))
            result.holdout_metrics = {"examples": len(true_tags), "entity_f1": score.f1}
        return result

    def _predict_holdout(
        self, features: Features, labels: list[str], example_ids: Indices
    ) -> _HoldoutPredictions | None:
        """Train a second model without a random holdout set, and predict that set. Return None if data is too scarce.

        `example_ids` gives the example of each row of `features`, so that a sentence's tokens are held out together.
        """
        example_count = int(example_ids[-1]) + 1
        shuffled_ids = np.random.default_rng(self.training.seed).permutation(example_count)
        holdout_ids = np.sort(shuffled_ids[: int(example_count * self.holdout_fraction)])
        is_holdout = np.isin(example_ids, holdout_ids)
        training_rows = np.flatnonzero(~is_holdout)
        training_labels = [labels[row] for row in training_rows.tolist()]
        if len(holdout_ids) < _MIN_HOLDOUT_EXAMPLES or len(set(training_labels)) < 2:
            return None
        model = learners.train(features.take(training_rows), training_labels, self.training)
        predictions = model.predict(features.take(np.flatnonzero(is_holdout)))
        return _HoldoutPredictions(holdout_ids.tolist(), predictions.predicted.tolist())


def _count_classes(labels: Sequence[str]) -> dict[str, int]:
    return dict(sorted(Counter(labels).items()))
