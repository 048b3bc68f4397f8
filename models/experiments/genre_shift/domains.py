"""A domain's labelled examples, and the scores of classifiers that were trained on one domain."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftwire.models.classifiers.classifier import Examples, extract_features
from driftwire.models.classifiers.features import Features, Floats
from driftwire.models.classifiers.hashing import Indices
from driftwire.models.classifiers.learners import train
from driftwire.models.classifiers.options import MAX_SEED, Learner, Training
from driftwire.models.classifiers.tagger import extract_window_features, validate_tagged_sentences
from driftwire.models.classifiers.tokens import Sentences, compute_sentence_ids
from driftwire.models.classifiers.validation import Label, check_same_length, validate_labels
from driftwire.models.errors import DriftwireError

LEARNERS: tuple[Learner, ...] = ("svm", "mira", "cw")
MARGIN_METHODS = ("SVM", "MIRA", "CW", "VARIANCE")  # each learner's absolute margin, then CW's normalised margin
CW_INDEX = LEARNERS.index("cw")
MIN_DOMAIN_EXAMPLES = 20  # chosen by hand


@dataclass(frozen=True)
class Domain:
    name: str
    features: Features
    labels: NDArray[np.object_]
    example_ids: Indices  # of each row, so that a sentence's tokens stay on one side of the train/test split

    @classmethod
    def from_examples(cls, name: str, examples: Examples, labels: Iterable[Label]) -> Domain:
        features, _ = extract_features(examples)
        labels = validate_labels("labels", labels)
        check_same_length(examples=len(features), labels=len(labels))
        return cls(name, features, np.array(labels, object), np.arange(len(labels)))

    @classmethod
    def from_sentences(cls, name: str, sentences: Sentences, tags: Sentences) -> Domain:
        """As in the paper, the labels are B, I and O, without the entity type."""
        sentences, tags = validate_tagged_sentences(sentences, tags)
        labels = np.array([tag[0] for sentence_tags in tags for tag in sentence_tags], object)
        return cls(name, extract_window_features(sentences), labels, compute_sentence_ids(sentences))


@dataclass(frozen=True)
class ExampleScores:
    """Both arrays have a column for each example."""

    margins: Floats  # a row for each of MARGIN_METHODS
    is_correct: NDArray[np.bool_]  # a row for each of LEARNERS


class SourceModels:
    """A model for each of `LEARNERS`, trained on a random half of the source domain."""

    def __init__(self, domain: Domain, rng: np.random.Generator) -> None:
        example_count = int(domain.example_ids.max(initial=-1)) + 1
        if example_count < MIN_DOMAIN_EXAMPLES:
            raise DriftwireError(
                f"{domain.name} has {example_count} examples, and a domain needs at least {MIN_DOMAIN_EXAMPLES}"
            )
        is_training = (rng.permutation(example_count) < example_count // 2)[domain.example_ids]
        features = domain.features.take(np.flatnonzero(is_training))
        labels = domain.labels[is_training].tolist()
        seed = int(rng.integers(MAX_SEED + 1))
        try:
            self._models = [train(features, labels, Training(learner=learner, seed=seed)) for learner in LEARNERS]
        except DriftwireError as error:
            raise DriftwireError(f"{domain.name}: {error}") from None
        self._domain_name = domain.name
        scores = self.score_domain(domain)
        self.holdout_scores = ExampleScores(scores.margins[:, ~is_training], scores.is_correct[:, ~is_training])

    def score_domain(self, domain: Domain) -> ExampleScores:
        if set(self._models[0].classes).isdisjoint(domain.labels.tolist()):
            raise DriftwireError(f"{self._domain_name} and {domain.name} have no label in common")
        by_learner = [model.predict(domain.features) for model in self._models]
        margins = [np.abs(predictions.margin) for predictions in by_learner]
        margins.append(by_learner[CW_INDEX].normalised_margin)
        is_correct = [predictions.predicted == domain.labels for predictions in by_learner]
        return ExampleScores(np.array(margins), np.array(is_correct))
