"""Rank scores, and the sufficient statistics and baseline estimates that are built from them."""

import numpy as np
import pytest
from scipy.stats import norm

from driftwire.models.margins.baseline import estimator, scoring, sufficient_statistics
from driftwire.models.margins.patterns.seasonality import SEASONALITY_STATE
from driftwire.models.margins.predictions import PREDICTION
from driftwire.models.margins.signals import CLASS, CONFIDENCE, LENGTH, NOVELTY, SIGNAL_COUNT, SPREAD

MEAN = np.full(SIGNAL_COUNT, 0.25, np.float32)


def create_predictions(abs_margin, **fields):
    predictions = np.zeros(len(abs_margin), PREDICTION)
    for name, values in {"abs_margin": abs_margin, **fields}.items():
        predictions[name] = values
    return predictions


def fit_scorer(predictions):
    scorer = np.zeros(1, scoring.SCORER)[0]
    scoring.fit_scorer(scorer, predictions)
    return scorer


def compute_scores(scorer, predictions):
    scores = np.zeros((len(predictions), SIGNAL_COUNT), np.float32)
    for prediction, row in zip(predictions, scores, strict=True):
        scoring.compute_scores(scorer, prediction, MEAN, row)
    return scores


def test_confidence_has_the_wilcoxon_score_of_its_midrank():
    scorer = fit_scorer(create_predictions(np.arange(33)))  # the quantiles are 1 to 32
    scores = compute_scores(scorer, create_predictions([0.5, 1, 16.5, 99], class_code=[0, 1, 6, 15]))
    expected = (np.array([1, 2, 33, 65]) / 66 - 0.5) * 12**0.5
    assert scores[:, CONFIDENCE] == pytest.approx(expected)
    assert scores[:, SPREAD] == pytest.approx(2 * np.abs(expected) - 3**0.5)
    assert (scores[:, [NOVELTY, LENGTH]] == 0.25).all()
    assert scores[:, CLASS:].tolist() == [[-1, -1, -1, -1], [1, -1, -1, -1], [-1, 1, 1, -1], [1, 1, 1, 1]]


def test_novelty_is_the_residual_of_log_variance_on_log_norm():
    rng = np.random.default_rng(0)
    norms = rng.uniform(20, 400, 1000)
    variances = 0.3 * norms**0.8 * rng.lognormal(0, 0.1, 1000)
    predictions = create_predictions(rng.exponential(size=1000), variance=variances, squared_norm=norms)
    scorer = fit_scorer(predictions)
    expected = np.polyfit(np.log(norms), np.log(variances), 1)
    assert [scorer["slope"], scorer["intercept"]] == pytest.approx(expected, abs=1e-4)
    scores = compute_scores(scorer, predictions)[:, :CLASS]
    assert scores.mean(axis=0) == pytest.approx(0, abs=0.02) and scores.std(axis=0) == pytest.approx(1, abs=0.03)
    outlier = create_predictions([1], variance=1000, squared_norm=100)
    assert compute_scores(scorer, outlier)[0, NOVELTY] == pytest.approx(norm.ppf(65 / 66))


def test_a_score_shift_converts_to_the_shift_of_a_normal_distribution():
    score_shift = (norm.cdf(-0.8 / 2**0.5) - 0.5) * 12**0.5
    assert scoring.convert_to_standard_deviations(CONFIDENCE, score_shift) == pytest.approx(-0.8)


def test_statistics_are_sums_and_merge_linearly():
    predictions = create_predictions(
        [1, 2, 3],
        variance=[4, 0, 9],
        squared_norm=[8, 5, 0],
        class_code=[0, 100, 0],
        segment_code=[1, 32, 1],
        genre_code=[16, 2, 2],
        confidence_bin=[70, 6, 70],
        is_class_only=[False, True, False],
    )
    scores = np.arange(3 * SIGNAL_COUNT, dtype=np.float32).reshape(3, -1)
    statistics, merged = sufficient_statistics.create_statistics(), sufficient_statistics.create_statistics()
    for prediction, row in zip(predictions, scores, strict=True):
        sufficient_statistics.add_prediction(statistics, prediction, row, 64)
    expected = {
        "count": 3,
        "class_only_count": 1,
        "margin_sum": 6,
        "squared_margin_sum": 14,
        "variance_count": 2,
        "confidence_sum": 1.5,
        "variance_sum": 13,
        "norm_count": 2,
        "norm_sum": 13,
        "ratio_count": 1,
        "ratio_sum": 0.5,
        "score_sums": scores.sum(axis=0),
        "score_product_sums": np.tril(scores.T @ scores).ravel(),
        "class_counts": np.bincount([0, 0, 100]),
        "confidence_bin_counts": np.bincount([6, 6], minlength=64),
        "genre_counts": np.bincount([2, 2], minlength=16),
        "segment_counts": np.bincount([1, 1], minlength=32),
        "segment_score_sums": np.r_[np.zeros(4), 16, 20, 22, 24, np.zeros(120)],
    }
    sufficient_statistics.merge_statistics(merged, 0.0, statistics, 2.0)
    sufficient_statistics.merge_statistics(merged, 0.25, statistics, 1.0)
    for name in statistics.dtype.names:
        assert np.array_equal(statistics[name], expected[name]), name
        assert np.array_equal(merged[name], 1.5 * expected[name]), name


@pytest.mark.parametrize(("include_pending", "count"), [(False, 300), (True, 500)])
def test_the_baseline_is_the_sample_mean_and_covariance(include_pending, count):
    scores = np.random.default_rng(1).normal(0.2, [0.5, *[1.5] * 7], (500, SIGNAL_COUNT)).astype(np.float32)
    baseline, [prediction] = np.zeros(1, estimator.BASELINE)[0], create_predictions([1])
    for index, row in enumerate(scores):
        sufficient_statistics.add_prediction(baseline["committed" if index < 300 else "pending"], prediction, row, 0)
    estimator.refresh_estimates(baseline, np.zeros(1, SEASONALITY_STATE)[0], 0.05, include_pending)
    expected_covariance = np.tril(np.cov(scores[:count].T, bias=True))
    expected_covariance[0, 0] = 1  # a smaller variance is raised to one
    assert baseline["mean"] == pytest.approx(scores[:count].mean(axis=0), abs=1e-5)
    assert baseline["covariance"] == pytest.approx(expected_covariance.ravel(), abs=1e-4)
    assert baseline["upper_tolerance"] == pytest.approx(0.05 * count / (count + 5000))
    estimator.merge_pending(baseline)
    assert (baseline["committed"]["count"], baseline["pending"]["count"]) == (500, 0)
