"""The public API accepts data frame columns, and rejects invalid arguments with their name and value."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from driftwire.models.classifiers.classifier import Classifier, GenreClassifier
from driftwire.models.classifiers.familiarity import Familiarity
from driftwire.models.classifiers.options import Training
from driftwire.models.classifiers.saved import from_bytes, to_bytes
from driftwire.models.classifiers.tagger import EntityScore, Tagger
from driftwire.models.classifiers.truecaser import Truecaser
from driftwire.models.errors import DriftwireError

TEXTS = ["a fine film", "a dull film"]
LABELS = ["good", "bad"]
SENTENCES = [["We", "met", "Ada"], ["We", "met", "them"]]
TAGS = [["O", "O", "B-PER"], ["O", "O", "O"]]

CONTAINERS = {
    "pandas": lambda values: pd.Series(values, index=range(10, 10 + len(values))),
    "numpy": np.array,
    "polars": pl.Series,
    "arrow": lambda values: pa.chunked_array([values]),
    "tuple": tuple,
    "iterator": iter,
}
# Every function that takes texts or sentences, with the parameter's name in its error messages.
TEXT_FUNCTIONS = {
    "Classifier.train": ("examples", lambda texts: Classifier.train(texts, LABELS)),
    "Classifier.predict": ("examples", lambda texts: Classifier.train(TEXTS, LABELS).predict(texts)),
    "GenreClassifier.train": ("sets['b']", lambda texts: GenreClassifier.train({"a": TEXTS, "b": texts})),
    "GenreClassifier.predict": (
        "examples",
        lambda texts: GenreClassifier.train({"a": TEXTS, "b": ["X"]}).predict(texts),
    ),
    "Familiarity.train": ("texts", Familiarity.train),
    "Familiarity.fields": ("texts", lambda texts: Familiarity.train(TEXTS).fields(texts)),
    "Truecaser.restore_texts": ("texts", lambda texts: Truecaser.train(SENTENCES).restore_texts(texts)),
}
SENTENCE_FUNCTIONS = {
    "Tagger.train": ("sentences", lambda sentences: Tagger.train(sentences, TAGS)),
    "Tagger.predict": ("sentences", lambda sentences: Tagger.train(SENTENCES, TAGS).predict(sentences)),
    "Tagger.tag": ("sentences", lambda sentences: Tagger.train(SENTENCES, TAGS).tag(sentences)),
    "Truecaser.train": ("sentences", Truecaser.train),
    "Truecaser.train background": ("background", lambda sentences: Truecaser.train(SENTENCES, sentences)),
    "Truecaser.restore": ("sentences", lambda sentences: Truecaser.train(SENTENCES).restore(sentences)),
}


def get_error_message(function, *arguments, **keywords):
    with pytest.raises(DriftwireError) as error:
        function(*arguments, **keywords)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_models_as_a_list(convert):
    def train_models(convert):
        return [
            Classifier.train(convert(TEXTS), convert(LABELS)),
            Classifier.train(convert(TEXTS), convert([1, 0])),
            GenreClassifier.train({"a": convert(TEXTS), "b": convert(LABELS)}),
            Familiarity.train(convert(TEXTS)),
            Tagger.train(convert(SENTENCES), convert(TAGS)),
            Truecaser.train(convert(SENTENCES), convert(SENTENCES)),
        ]

    assert list(map(to_bytes, train_models(convert))) == list(map(to_bytes, train_models(list)))


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_predictions_as_a_list(convert):
    familiarity, truecaser = Familiarity.train(TEXTS), Truecaser.train(SENTENCES)
    assert Classifier.train(TEXTS, LABELS).predict(convert(TEXTS)).predicted.tolist() == LABELS
    assert Tagger.train(SENTENCES, TAGS).tag(convert(SENTENCES)) == TAGS
    assert familiarity.fields(convert(TEXTS)) == familiarity.fields(TEXTS)
    assert truecaser.restore(convert(SENTENCES)) == SENTENCES
    assert truecaser.restore_texts(convert(TEXTS)) == truecaser.restore_texts(TEXTS)


@pytest.mark.parametrize(("name", "function"), TEXT_FUNCTIONS.values(), ids=TEXT_FUNCTIONS)
@pytest.mark.parametrize(
    ("texts", "expected_suffix"),
    [
        ("a film", " must be a list of texts, not 'a film'"),
        (None, " must be a list of texts, not None"),
        (pd.DataFrame({"text": TEXTS}), " must be a list of texts, not a DataFrame of shape (2, 1)"),
        (["a", None], "[1] must be a string, not None"),
        (pd.Series([math.nan, "a"]), "[0] must be a string, not nan"),
        (pd.Series(["a", None], dtype="string"), "[1] must be a string, not <NA>"),
    ],
)
def test_invalid_texts_are_rejected(name, function, texts, expected_suffix):
    assert get_error_message(function, texts) == name + expected_suffix


@pytest.mark.parametrize(("name", "function"), SENTENCE_FUNCTIONS.values(), ids=SENTENCE_FUNCTIONS)
@pytest.mark.parametrize(
    ("sentences", "expected_suffix"),
    [
        ("We met", " must be a list of lists of tokens, not 'We met'"),
        (["We met", "Ada"], "[0] must be a list of tokens, not 'We met'"),
        (pd.Series([["We"], math.nan]), "[1] must be a list of tokens, not nan"),
        ([["We"], ["met", None]], "[1][1] must be a string, not None"),
    ],
)
def test_invalid_sentences_are_rejected(name, function, sentences, expected_suffix):
    assert get_error_message(function, sentences) == name + expected_suffix


@pytest.mark.parametrize(
    ("function", "arguments", "expected_message"),
    [
        (Classifier.train, (TEXTS, "ab"), "labels must be a list of class labels, not 'ab'"),
        (Classifier.train, (TEXTS, ["a", None]), "labels[1] must be a string or a finite number, not None"),
        (Classifier.train, (TEXTS, np.array([1, math.nan])), "labels[1] must be a string or a finite number, not nan"),
        (Classifier.train, (TEXTS, ["a", 1]), "labels[1] must be of the same type as labels[0], not 1"),
        (Classifier.train, (TEXTS, LABELS, "svm"), "training must be a Training, such as"),
        (Classifier.train, ([{"a": 1}, {"b": "many"}], LABELS), "examples[1]['b'] must be a number between"),
        (Classifier.train, ([{"a": 1}, {7: 1}], LABELS), "each feature name in examples must be a string, not 7"),
        (Classifier.train, ([{"a": 1}, "b"], LABELS), "examples[1] must be a dictionary of features, not 'b'"),
        (GenreClassifier.train, (TEXTS,), "sets must be a dictionary from two or more genres"),
        (GenreClassifier.train, ({"a": TEXTS},), "sets must be a dictionary from two or more genres"),
        (GenreClassifier.train, ({"a": TEXTS, "b": []},), "sets['b'] must not be empty"),
        (GenreClassifier.train, ({"a": TEXTS, None: TEXTS},), "each key of sets must be a string, not None"),
        (Familiarity.train, ([],), "texts must not be empty"),
        (Tagger.train, ([], []), "sentences must not be empty"),
        (Tagger.train, (SENTENCES, TAGS[:1]), "sentences and tags must have the same length, not 2 and 1"),
        (Tagger.train, (SENTENCES, [TAGS[0], ["O"]]), "tags[1]: a sentence has 3 tokens but 1 tags"),
        (Tagger.train, ([["Ada"]], [["PER"]]), "tags[0]: 'PER' is not a BIO tag"),
        (Truecaser.train, ([],), "sentences must not be empty"),
        (EntityScore().add, (TAGS, TAGS[:1]), "true and predicted must have the same length, not 2 and 1"),
        (EntityScore().add, ([["O"]], TAGS[:1]), "true[0] and predicted[0] must have the same length, not 1 and 3"),
        (from_bytes, ("m.model",), "saved must be the bytes that to_bytes returned, not 'm.model'"),
        (to_bytes, (None,), "model must be a Classifier, GenreClassifier, Tagger, Truecaser or Familiarity, not None"),
    ],
)
def test_invalid_arguments_are_rejected(function, arguments, expected_message):
    assert get_error_message(function, *arguments).startswith(expected_message)


@pytest.mark.parametrize(
    ("name", "value"),
    [("learner", "perceptron"), ("passes", 0), ("confidence", 0.5), ("cost", math.nan), ("cost", -1.0), ("seed", -1)],
)
def test_unknown_and_out_of_range_options_are_rejected(name, value):
    message = get_error_message(Training, **{name: value})
    assert message.startswith(name)
    assert str(value) in message


@pytest.mark.parametrize(("name", "value"), [("passes", 2.5), ("confidence", "high"), ("seed", None)])
def test_options_of_the_wrong_type_are_rejected(name, value):
    assert get_error_message(Training, **{name: value}).startswith(name)


def test_options_accept_numpy_scalars():
    assert Training(passes=np.int64(2), cost=np.float32(0.5)) == Training(passes=2, cost=0.5)
