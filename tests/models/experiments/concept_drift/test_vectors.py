"""The offline vectors and correlations, against naive dense computations."""

import math
import random
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.concept_drift.correlation import compute_spearman
from driftwire.models.experiments.concept_drift.signal import Signal, SignalRow
from driftwire.models.experiments.concept_drift.vectors import TemporalVectors

MAPPING = {"t1": "t0", "t2": ["t3", "extra"]}
TAGS = [["a", "b"], ["a", "b"], ["a", "c"]]


def generate_collection(seed):
    rng = random.Random(seed)
    times = [rng.randrange(40) ** 2 for _ in range(150)]
    return times, [[f"t{int(rng.paretovariate(0.5)) - 1}" for _ in range(rng.randrange(6))] for _ in times]


def compute_naive_scores(bins, vocabulary, idf):
    for before, after in pairwise(bins):
        old, new = (
            np.array([sum(name in tags for tags in documents) for name in vocabulary]) for documents in (before, after)
        )
        if not (old.any() and new.any()):
            yield [math.nan] * 3
            continue
        cosines = [a @ b / math.sqrt((a @ a) * (b @ b)) for a, b in ((old * idf, new * idf), (old, new))]
        is_present = old + new > 0
        yield [*cosines, stats.entropy(((new + 0.5) * idf)[is_present], ((old + 0.5) * idf)[is_present])]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n", [6, 24])
@pytest.mark.parametrize("flexible", [False, True])
def test_scores_equal_a_naive_dense_computation(seed, n, flexible):
    times, topics = generate_collection(seed)
    mapping = {"t1": ["t0"], "t2": ["t3", "extra"]}
    concepts = [{name for topic in tags for name in mapping.get(topic, [topic])} for tags in topics]
    counts = {name: sum(name in tags for tags in concepts) for name in set().union(*concepts)}
    others = sorted(name for name, count in counts.items() if count >= 2 and name != "t0")
    idf = np.array([math.log(150 / counts[name]) + 1 for name in others])
    documents = [(time, tags) for time, tags in zip(times, concepts, strict=True) if "t0" in tags]
    documents.sort(key=lambda document: document[0])
    size, span = len(documents) // n, max(times) - min(times) + 1
    expected = [[] for _ in range(len(documents) // size if flexible else n)]
    for index, (time, tags) in enumerate(documents):
        expected[min(index // size, len(expected) - 1) if flexible else (time - min(times)) * n // span].append(tags)

    vectors = TemporalVectors(times, topics, mapping=MAPPING, idf_total="documents")
    bins = (vectors.flexible_bins if flexible else vectors.fixed_bins)("t0", n)

    assert sorted(vectors.vocabulary) == sorted([*others, "t0"])
    actual = np.column_stack([bins.cosine(), bins.cosine(tf_idf=False), bins.kl()])
    np.testing.assert_allclose(actual, list(compute_naive_scores(expected, others, idf)), atol=1e-12)


def test_idf_counts_the_vocabulary_unless_a_concept_would_lose_its_weight():
    pairs = [["a", "b"], ["a", "b"], ["c", "d"], ["c", "d"]]
    assert TemporalVectors(range(4), pairs).idf_total == "vocabulary"
    assert TemporalVectors(range(40), pairs * 10).idf_total == "documents"


def test_too_many_bins_and_unknown_concepts_are_rejected():
    vectors = TemporalVectors(range(3), [["a", "b"], ["a"], ["A"]])
    with pytest.raises(DriftwireError, match="3 documents, too few for 6 bins"):
        vectors.flexible_bins("a", 6)
    with pytest.raises(DriftwireError, match="not in the vocabulary"):
        vectors.fixed_bins("b", 6)


@pytest.mark.parametrize(
    ("times", "tags"),
    [
        (pd.Series(pd.date_range("2026-01-01", periods=3), index=[7, 8, 9]), pd.Series(TAGS, index=[7, 8, 9])),
        (pd.Series(pd.date_range("2026-01-01 01:00", periods=3, tz="Europe/Paris")), np.array(TAGS)),
        (["2026-01-01", "2026-01-02", "2026-01-03"], pa.chunked_array([TAGS], pa.large_list(pa.large_string()))),
    ],
    ids=["pandas", "time zone and NumPy", "strings and Arrow"],
)
def test_data_frame_columns_are_accepted(times, tags):
    vectors = TemporalVectors(times, tags)
    assert vectors.times.tolist() == to_microseconds("2026-01-01", "2026-01-02", "2026-01-03").tolist()
    assert vectors.fixed_bins("a", 1).neighbours(0) == {"b": 2}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"times": [1, 2]}, "times and tags must have the same length, not 2 and 3"),
        ({"times": [], "tags": []}, "times and tags must not be empty"),
        ({"times": "2026-01-01"}, "times must be a list of dates, or of microseconds since 1970, not '2026-01-01'"),
        ({"times": ["soon"] * 3}, "times must be a list of dates"),
        ({"times": [1, None, 3]}, "times[1] must be a time, not None"),
        ({"times": [1, math.nan, 3]}, "times[1] must be a time, not nan"),
        ({"times": pd.Series(pd.to_datetime(["2026-01-01", None, "2026-01-03"]))}, "times[1] must be a time"),
        ({"tags": ["a", "b", "c"]}, "tags[0] must be a list of tags, not 'a'"),
        ({"tags": pd.Series([["a"], math.nan, ["b"]])}, "tags[1] must be a list of tags, not nan"),
        ({"tags": pa.array([["a"], ["b", None], []])}, "tags[1][1] must be a string, not None"),
        ({"mapping": ["a"]}, "mapping must be a dictionary from tags to concepts, not ['a']"),
        ({"mapping": {"a": None}}, "mapping['a'] must be a list of concepts, not None"),
        ({"key": "lower"}, "key must be a function"),
        ({"min_documents": 0}, "min_documents must be an integer of at least 1, not 0"),
        ({"idf_total": "words"}, "idf_total must be 'vocabulary', 'documents' or None, not 'words'"),
    ],
)
def test_invalid_constructor_arguments_are_rejected(arguments, expected_message):
    with pytest.raises(DriftwireError, match=re.escape(expected_message)):
        TemporalVectors(**{"times": [1, 2, 3], "tags": TAGS} | arguments)


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda vectors: vectors.fixed_bins("a", 0), "n must be an integer of at least 1, not 0"),
        (lambda vectors: vectors.flexible_bins("a", 1.5), "n must be an integer of at least 1, not 1.5"),
        (lambda vectors: vectors.flexible_bins(None, 1), "the concept None is not in the vocabulary"),
        (lambda vectors: vectors.fixed_bins("a", 2).neighbours(2), "bin_index must be an integer from -2 to 1, not 2"),
        (lambda vectors: vectors.fixed_bins("a", 2).cosine("no"), "tf_idf must be True or False, not 'no'"),
    ],
)
def test_invalid_method_arguments_are_rejected(call, expected_message):
    with pytest.raises(DriftwireError, match=re.escape(expected_message)):
        call(TemporalVectors([1, 2, 3], TAGS))


@pytest.mark.parametrize("seed", range(5))
def test_spearman_equals_scipy_with_ties_and_missing_values(seed):
    rng = np.random.default_rng(seed)
    scores, signals = rng.integers(0, 9, 30).astype(float), rng.integers(0, 5, (3, 30))
    scores[rng.integers(0, 30, 4)] = np.nan
    expected = [tuple(stats.spearmanr(scores, signal, nan_policy="omit")) for signal in signals]
    np.testing.assert_allclose(np.column_stack(compute_spearman(scores, signals)), expected)


def to_microseconds(*dates):
    return np.array(dates, "datetime64[us]").astype(np.int64)


@pytest.mark.parametrize(
    "dates", [("2021-01-01", "2021-02-01", "2021-04-01"), ("2021-01-31", "2021-02-28", "2021-04-30")]
)
def test_a_months_count_is_spread_over_that_month(dates):
    signal = Signal(
        [SignalRow("a", time, count) for time, count in zip(to_microseconds(*dates), (31, 56, 90), strict=True)]
    )
    edges = to_microseconds("2021-01-01", "2021-01-11", "2021-02-15", "2021-03-01", "2021-04-01", "2021-05-01")
    assert signal.accumulate_edits("a").count_in_bins(edges).tolist() == [10, 21 + 28, 28, 0, 90]


def test_single_edits_are_binned_by_time_and_shuffling_preserves_their_total():
    times = to_microseconds("2021-01-05T10:00:00", "2021-01-05T10:00:07", "2021-01-09T23:59:00", "2021-02-01T08:00:00")
    signal = Signal(
        [SignalRow("a", time, edit_type="minor" if index else "revert") for index, time in enumerate(times)]
    )
    edges = to_microseconds("2021-01-01", "2021-01-10", "2021-02-01", "2021-03-01")
    assert signal.accumulate_edits("a").count_in_bins(edges).tolist() == [3, 0, 1]
    assert signal.accumulate_edits("a", "minor").count_in_bins(edges).tolist() == [2, 0, 1]
    block_edges = signal.compute_block_edges(edges[0], edges[-1])
    shuffled = signal.accumulate_edits("a").shuffle_blocks(block_edges, np.random.default_rng(0))
    assert shuffled.count_in_bins(edges).sum() == pytest.approx(4)
