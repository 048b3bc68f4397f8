"""The live scores equal a plain dense computation."""

from random import Random

import numpy as np
import pytest
from scipy.spatial.distance import cosine
from scipy.stats import entropy

from driftwire.models.concepts import scores
from driftwire.models.times import DAY, HOUR, Duration
from tests.models.concepts.streams import START, run_monitor, select_windows

SCORE_NAMES = ("fixed-cosine", "flexible-cosine", "flexible-plain-cosine", "flexible-kl")


def generate_zipf_stream(count, tag_count=150):
    random = Random(3)
    weights = [1 / rank for rank in range(1, tag_count + 1)]
    return [
        [str(tag) for tag in random.choices(range(tag_count), weights, k=random.randint(0, 7))] for _ in range(count)
    ]


@pytest.mark.parametrize(("total", "threshold"), [("documents", 2), ("vocabulary", 2), ("documents", 9)])
def test_the_four_models_equal_a_dense_computation(total, threshold):
    stream, bin_size, bin_duration = generate_zipf_stream(700), 10, 5 * DAY
    times = np.array([START + index * HOUR + 12 * DAY * (index >= 500) for index in range(700)])
    options = {
        "flexible_bin": bin_size,
        "fixed_bin": Duration(bin_duration),
        "idf_total": total,
        "vocabulary_threshold": threshold,
    }
    windows = select_windows(run_monitor(stream, times=times.tolist(), concept_scores=SCORE_NAMES, **options))
    matrix = np.array([[str(tag) in tags for tag in range(150)] for tags in stream], int)
    assert sum(window.bins == "flexible" for window in windows) == (matrix.sum(0) // bin_size).sum()
    assert sum(window.bins == "fixed" for window in windows) > 100

    for window in windows:
        concept = int(window.concept)
        concept_rows = np.flatnonzero(matrix[:, concept])
        if window.bins == "flexible":
            old_rows, new_rows = (
                concept_rows[np.arange(len(concept_rows)) // bin_size == window.number - lag] for lag in (1, 0)
            )
            prefix = matrix[: new_rows[-1] + 1]
            assert (window.started, window.ended) == (times[new_rows[0]], times[new_rows[-1]])
        else:
            old_rows, new_rows = (
                concept_rows[times[concept_rows] // bin_duration == window.number - lag] for lag in (1, 0)
            )
            prefix = matrix[times < window.ended]
        in_vocabulary = prefix.sum(0) >= threshold
        idf = (np.log((len(prefix) if total == "documents" else in_vocabulary.sum()) / prefix.sum(0).clip(1)) + 1).clip(
            0
        )
        in_vocabulary[concept] = False
        old, new = matrix[old_rows].sum(0) * in_vocabulary, matrix[new_rows].sum(0) * in_vocabulary

        assert window.documents == len(new_rows)
        assert list(window.neighbours.values()) == sorted(new[new > 0], reverse=True)[:10]
        assert all(new[int(name)] == count for name, count in window.neighbours.items())
        if not ((old * idf).any() and (new * idf).any()):
            assert (window.cosine, window.kl) == (None, None)
            continue
        assert window.cosine == pytest.approx(1 - cosine(old * idf, new * idf), abs=1e-9)
        assert window.cosine == pytest.approx(scores.compute_cosine(old, new, idf), abs=1e-9)
        if window.bins == "flexible":
            support = (old + new > 0) & (idf > 0)
            assert window.plain_cosine == pytest.approx(1 - cosine(old, new), abs=1e-9)
            assert window.kl == pytest.approx(
                entropy(((new + 0.5) * idf)[support], ((old + 0.5) * idf)[support]), abs=1e-9
            )
            assert window.kl == pytest.approx(scores.compute_kl_divergence(old, new, idf), abs=1e-9)


def test_only_the_selected_models_are_stored():
    windows = select_windows(run_monitor(generate_zipf_stream(1500), concept_scores=("flexible-kl",)))
    assert {(window.bins, window.cosine, window.plain_cosine) for window in windows} == {("flexible", None, None)}
    assert any(window.kl for window in windows)
    assert any(window.context_margin and window.evidence and window.threshold for window in windows)
