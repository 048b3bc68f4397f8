import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftwire.models.classifiers.familiarity import Familiarity
from driftwire.models.classifiers.features import extract_named_features, extract_text_features
from driftwire.models.classifiers.tagger import extract_window_features
from driftwire.models.errors import DriftwireError

deterministic = settings(derandomize=True, max_examples=60, deadline=None)


def get_keys_by_row(features):
    return [set(features.keys[np.flatnonzero(row)].tolist()) for row in features.matrix.toarray()]


def extract_reference_features(text):
    words = re.findall("[a-z0-9]+", text.lower())
    return {"", *words, *pairwise(words)}


@deterministic
@given(st.lists(st.text("abAB1 .\n\0", max_size=20), max_size=6))
def test_dot_products_equal_the_overlaps_of_ngram_sets(texts):
    matrix, feature_sets = extract_text_features(texts).matrix, [extract_reference_features(text) for text in texts]
    assert (matrix @ matrix.T).toarray().tolist() == [
        [len(first & second) for second in feature_sets] for first in feature_sets
    ]


@deterministic
@given(st.lists(st.text(st.characters(), max_size=12), min_size=1, max_size=5))
def test_features_do_not_depend_on_the_other_texts_in_the_batch(texts):
    assert get_keys_by_row(extract_text_features(texts)) == [
        get_keys_by_row(extract_text_features([text]))[0] for text in texts
    ]


def test_row_indices_are_correct_across_chunks():
    texts = [f"word{index}" + " again" * 40 for index in range(700)]
    assert get_keys_by_row(extract_text_features(texts).take(np.array([699, 256]))) == get_keys_by_row(
        extract_text_features([texts[699], texts[256]])
    )


@pytest.mark.parametrize("pair", [("café", "CAFE\u0301"), ("Straße", "STRASSE"), ("don't", "don’t")])
def test_unicode_and_case_variants_have_the_same_features(pair):
    first, second = get_keys_by_row(extract_text_features(pair))
    assert first == second


@pytest.mark.parametrize(("text", "word_count"), [("很好看", 3), ("ok👍👎", 3), ("बहुत अच्छा", 2), ("?!", 0)])
def test_words_are_found_in_other_scripts(text, word_count):
    assert extract_text_features([text]).matrix.sum() == 1 + word_count + max(word_count - 1, 0)


def test_named_features_keep_their_values():
    matrix = extract_named_features([{"a": 2, "b": -3, "unused": 0}, {}, {"b": 1, "": 5}]).matrix
    assert (matrix @ matrix.T).toarray().tolist() == [[14, 1, -2], [1, 1, 1], [-2, 1, 27]]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e200])
def test_an_out_of_range_value_is_rejected(value):
    with pytest.raises(DriftwireError, match="must be a number between"):
        extract_named_features([{"a": value}])


def test_the_window_spans_two_tokens_on_each_side_within_the_sentence():
    before = get_keys_by_row(extract_window_features([list("abcdefg"), list("xy")]))
    after = get_keys_by_row(extract_window_features([list("abcdefG"), list("xy")]))
    assert [len(old - new) for old, new in zip(before, after, strict=True)] == [0, 0, 0, 0, 1, 1, 1, 0, 0]
    assert {len(keys) for keys in before} == {11}


def test_familiarity_sums_one_over_one_plus_each_count():
    training_texts, text = ["a b", "a a c", "a b d"], "a b e"
    expected = sum(
        1 / (1 + sum(key in extract_reference_features(other) for other in training_texts))
        for key in extract_reference_features(text)
    )
    assert Familiarity.train(training_texts).fields([text]) == [
        {"variance": pytest.approx(expected), "squared_norm": 6}
    ]


def test_a_string_is_not_treated_as_a_list_of_characters():
    with pytest.raises(DriftwireError, match="list of texts"):
        Familiarity.train(["a"]).fields("a text")
