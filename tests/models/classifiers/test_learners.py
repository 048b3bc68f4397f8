from statistics import NormalDist

import numpy as np
import pytest

from driftwire.models.classifiers.classifier import Classifier
from driftwire.models.classifiers.features import extract_named_features
from driftwire.models.classifiers.learners import train
from driftwire.models.classifiers.online import VARIANCE, WEIGHT, compute_cw_step, train_epoch
from driftwire.models.classifiers.options import Training
from driftwire.models.classifiers.tagger import EntityScore, Tagger
from driftwire.models.classifiers.truecaser import Truecaser
from driftwire.models.errors import DriftwireError
from tests.models.classifiers.corpora import generate_reviews, generate_sentences, get_column

PHI = NormalDist().inv_cdf(0.85)


def create_dataset(class_count):
    """Return features, their dense matrix, labels, and the row order of the first epoch with seed 0."""
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(60, 8)) * (rng.random((60, 8)) < 0.5)
    features = extract_named_features([{str(name): value for name, value in enumerate(row)} for row in rows])
    return (
        features,
        features.matrix.toarray(),
        rng.integers(class_count, size=60),
        np.random.default_rng(0).permutation(60),
    )


def compute_expected_step(margin, variance):
    linear_term = 1 + 2 * PHI * margin
    return max(0, (-linear_term + np.sqrt(linear_term**2 - 8 * PHI * (margin - PHI * variance))) / (4 * PHI * variance))


@pytest.mark.parametrize(("margin", "variance"), [(0.0, 1.0), (-2.0, 0.3), (0.5, 4.0)])
def test_the_cw_step_makes_the_confidence_constraint_an_equality(margin, variance):
    step = compute_cw_step(margin, variance, PHI)
    assert step > 0
    assert margin + step * variance == pytest.approx(PHI / (1 / variance + 2 * step * PHI))


def test_the_cw_step_is_negative_when_the_constraint_already_holds():
    assert compute_cw_step(3.0, 1.0, PHI) < 0


def test_a_mira_epoch_updates_only_the_rows_features_and_keeps_variances_constant():
    parameters = np.zeros((3, 2, 2))
    parameters[..., VARIANCE] = 1
    indptr, indices, data = np.array([0, 2]), np.array([0, 2], np.uint32), np.array([1.0, 2.0])
    train_epoch(indptr, indices, data, np.array([1]), np.array([0]), parameters, 0.0, 1.0)
    # The step size is (1 - margin) / variance = 1 / (2 * (1 + 4)).
    np.testing.assert_allclose(parameters[..., WEIGHT], [[-0.1, 0.1], [0, 0], [-0.2, 0.2]])
    assert (parameters[..., VARIANCE] == 1).all()


def test_cw_follows_the_published_update():
    features, dense, labels, order = create_dataset(2)
    mean, sigma = np.zeros(9), np.ones(9)
    for x, y in zip(dense[order], 2 * labels[order] - 1, strict=True):
        step = compute_expected_step(y * mean @ x, x**2 @ sigma)
        mean, sigma = mean + step * y * sigma * x, 1 / (1 / sigma + 2 * step * PHI * x**2)
    predictions = train(features, list(map(str, labels)), Training(passes=1)).predict(features)
    assert predictions.margin == pytest.approx(dense @ mean, abs=1e-5)
    assert predictions.variance == pytest.approx(dense**2 @ sigma, rel=1e-5)
    assert predictions.squared_norm == pytest.approx((dense**2).sum(axis=1))
    assert predictions.normalised_margin == pytest.approx(np.abs(dense @ mean) / np.sqrt(dense**2 @ sigma), abs=1e-4)


def test_multiclass_cw_updates_the_true_class_and_the_top_wrong_class():
    features, dense, labels, order = create_dataset(4)
    mean, sigma = np.zeros((4, 9)), np.ones((4, 9))
    for x, true in zip(dense[order], labels[order], strict=True):
        wrong = max((label for label in range(4) if label != true), key=lambda label: mean[label] @ x)
        step = compute_expected_step((mean[true] - mean[wrong]) @ x, (sigma[true] + sigma[wrong]) @ x**2)
        mean[[true, wrong]] += step * np.array([[1], [-1]]) * sigma[[true, wrong]] * x
        sigma[[true, wrong]] = 1 / (1 / sigma[[true, wrong]] + 2 * step * PHI * x**2)
    predictions = train(features, list(map(str, labels)), Training(passes=1)).predict(features)
    second, top = np.argsort(dense @ mean.T)[:, -2:].T
    assert predictions.predicted.tolist() == list(map(str, top))
    assert predictions.margin == pytest.approx(((mean[top] - mean[second]) * dense).sum(axis=1), abs=1e-5)
    assert predictions.variance == pytest.approx(((sigma[top] + sigma[second]) * dense**2).sum(axis=1), rel=1e-5)


def test_mira_follows_the_published_update():
    features, dense, labels, order = create_dataset(2)
    weights = np.zeros(9)
    for x, y in zip(dense[order], 2 * labels[order] - 1, strict=True):
        weights += min(0.3, max(0, 1 - y * weights @ x) / (x @ x)) * y * x
    model = train(features, list(map(str, labels)), Training(learner="mira", passes=1, cost=0.3))
    assert model.predict(features).margin == pytest.approx(dense @ weights, abs=1e-5)


@pytest.mark.parametrize("learner", ["cw", "mira", "svm"])
def test_another_topic_has_smaller_margins_and_more_variance(learner):
    rows = generate_reviews("film", 300)
    model = Classifier.train(get_column(rows, "text"), get_column(rows, "label"), Training(learner=learner))
    source, target = (
        model.predict(get_column(generate_reviews(topic, 200, seed=1), "text")) for topic in ("film", "pan")
    )
    assert np.abs(target.margin).mean() < 0.5 * np.abs(source.margin).mean()
    assert (target.variance / target.squared_norm).mean() > 1.3 * (source.variance / source.squared_norm).mean()


def test_empty_input_gives_empty_predictions():
    rows = generate_sentences(30)
    tokens = get_column(rows, "tokens")
    assert Classifier.train(["a", "b"], ["x", "y"]).predict([]).margin.tolist() == []
    assert Tagger.train(tokens, get_column(rows, "tags")).tag([[], []]) == [[], []]
    assert Truecaser.train(tokens).restore_texts(["", "12 ?"]) == ["", "12 ?"]


def test_an_entity_counts_only_with_the_correct_span_and_type():
    true = [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG", "O", "B-LOC"]]
    predicted = [["B-PER", "O", "O", "B-LOC"], ["I-LOC", "B-PER", "I-LOC"]]
    assert EntityScore().add(true, predicted) == EntityScore(true_count=4, predicted_count=5, correct_count=2)
    assert EntityScore(true_count=4, predicted_count=5, correct_count=2).f1 == pytest.approx(4 / 9)


@pytest.mark.parametrize(
    ("examples", "labels", "expected_message"),
    [
        (["a", "b"], ["x", "x"], "at least two classes"),
        ([], [], "examples must not be empty"),
        (["a"], ["x", "y"], "examples and labels must have the same length, not 1 and 2"),
        (["a"] * 1001, list(map(str, range(1001))), "limit of 1,000"),
        (["a", {"b": 1}], ["x", "y"], r"examples\[1\] must be a string"),
    ],
)
def test_invalid_training_sets_are_rejected(examples, labels, expected_message):
    with pytest.raises(DriftwireError, match=expected_message):
        Classifier.train(examples, labels)
