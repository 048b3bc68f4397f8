import math

import pytest
from pytest import approx

from driftwire.models.decoding.decoder import Decoder
from tests.models.decoding.helpers import decode_rows, get_rejection

SPAM, HAM = {"label": "spam", "score": 0.9}, {"label": "ham", "score": 0.1}
LOG_ODDS = approx(math.log(9))


def decode_decisions(fields, **options):
    return [
        (row["margin"], row.get("predicted")) for row in decode_rows("predictions", {"model": "m"} | fields, **options)
    ]


@pytest.mark.parametrize("field", ["probabilities", "scores"])
@pytest.mark.parametrize(
    "scores",
    [[SPAM, HAM], [HAM, SPAM], [[HAM, SPAM]], {"ham": 0.1, "spam": 0.9}, [0.1, 0.9], [[0.1, 0.9]], ["0.1", "0.9"]],
)
def test_flat_nested_and_reordered_scores_agree(field, scores):
    assert decode_decisions({field: scores}, decoder=Decoder(classes=("ham", "spam"))) == [(LOG_ODDS, "spam")]


@pytest.mark.parametrize("field", ["probabilities", "scores"])
@pytest.mark.parametrize("top", [0.5, 0.51, 0.9, 0.999999, 1.0])
def test_a_binary_models_top_score_alone_gives_the_same_margin(field, top):
    [(margin, predicted)] = decode_decisions({field: {"a": top, "b": 1 - top}})
    assert decode_decisions({field: [{"label": "a", "score": top}]}) == [(approx(margin), predicted)]
    assert decode_decisions({"predicted": "a", "score": top}) == [(approx(margin), predicted)]


def test_a_top_probability_below_one_half_gives_a_zero_margin():
    assert decode_decisions({"scores": {"a": 0.3}}) == [(0, "a")]


def test_the_margin_is_against_the_runner_up():
    assert decode_decisions({"probabilities": [0.1, 0.6, 0.3]}) == [(approx(math.log(2)), "1")]
    assert decode_decisions({"logits": [math.log(p) + 5 for p in (0.1, 0.6, 0.3)]}) == [(approx(math.log(2)), "1")]
    assert decode_decisions({"scores": [-0.4, 2.1, 0.3]}) == [(approx(1.8), "1")]


def test_logits_are_never_read_as_probabilities():
    assert (
        decode_decisions({"logits": [0.1, 0.9]})
        == decode_decisions({"scores": [0.1, 0.9]}, score_scale="logits")
        == [(0.8, "1")]
    )


def test_a_single_score_is_that_of_the_second_class():
    assert decode_decisions({"probabilities": 0.1}) == decode_decisions({"probabilities": [0.1]}) == [(LOG_ODDS, "0")]
    assert decode_decisions({"logits": [-2]}) == [(2, "0")]
    assert decode_decisions({"scores": [-1.3]}) == [(-1.3, None)]


@pytest.mark.parametrize("probabilities", [[0, 1], [1, 0, 0], 0, 1, {"a": 1}, [0, 0], [1.0000001, -1e-9]])
def test_a_probability_of_zero_or_one_gives_a_finite_margin(probabilities):
    [(margin, _)] = decode_decisions({"probabilities": probabilities})
    assert 0 <= margin < 40


def test_a_tie_does_not_depend_on_the_order():
    assert (
        decode_decisions({"scores": {"b": 0.5, "a": 0.5}})
        == decode_decisions({"scores": {"a": 0.5, "b": 0.5}})
        == [(0, "a")]
    )


def test_explicit_margin_and_predicted_override_the_scores():
    assert decode_decisions({"margin": -3, "probabilities": [0.9, 0.1]}) == [(-3, "0")]
    assert decode_decisions({"predicted": "x", "probabilities": [0.9, 0.1]}) == [(LOG_ODDS, "x")]


def test_a_model_can_override_the_classes():
    decoder = Decoder(classes=("no", "yes"), classes_by_model={"m": ("a", "b", "c")})
    assert decode_decisions({"logits": [0, 0, 1]}, decoder=decoder) == [(1, "c")]
    assert decode_decisions({"logits": [0, 1], "model": "other"}, decoder=decoder) == [(1, "yes")]
    assert "`classes` setting names 3" in get_rejection(
        "predictions", {"model": "m", "logits": [0, 1]}, decoder=decoder
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"probabilities": [10, 90]}, "between 0 and 1"),
        ({"probabilities": {"a": 90}}, "between 0 and 1"),
        ({"probabilities": []}, "no scores"),
        ({"scores": [[0.1, 0.9], []]}, "no scores"),
        ({"scores": [0.1, SPAM]}, "mix different forms"),
        ({"scores": [0.1, None]}, "`scores` is wrong"),
        ({"logits": [SPAM]}, "send the runner-up"),
        ({"scores": {"a": 4.2}}, "send the runner-up"),
        ({"scores": [[0.1]] * 10_001}, "over the limit of 10,000 rows"),
        ({"scores": [[0.1]] * 10_000, "id": "x" * 1000}, "over the limit of 1,500,000 characters"),
        ({"scores": [[0.1, 0.9]] * 2, "label": 1}, "cover 2 texts"),
    ],
)
def test_invalid_scores_are_rejected(fields, reason):
    assert reason in get_rejection("predictions", {"model": "m"} | fields)
