"""A class without scores, the scores that are kept for multi-label models, and list-valued labels."""

import pyarrow as pa
import pytest

from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import MultiLabelModels
from driftwire.models.decoding.raw import Envelope
from tests.models.decoding.helpers import NOW, convert_to_rows, decode_rows

RECORD = {"id": "a", "timestamp": 1772355600, "model": "m"}


def decode_both_ways(stream, fields, decoder=None):
    """Return the row, after asserting that JSON and a table give the same one."""
    decoder = decoder or Decoder()
    [row] = decode_rows(stream, RECORD | fields, decoder=decoder)
    table = pa.Table.from_pylist([RECORD | fields])
    assert convert_to_rows(decoder.decode_table(stream, table, lambda _: Envelope("t", None, ()), NOW).batch) == [row]
    return row


def test_a_class_alone_has_no_margin():
    row = decode_both_ways("predictions", {"predicted": "refund"})
    assert (row["predicted"], "margin" in row) == ("refund", False)


def test_a_score_beside_a_class_still_gives_a_margin():
    assert decode_both_ways("predictions", {"predicted": "a", "score": 0.8})["margin"] == pytest.approx(1.386294)


@pytest.mark.parametrize("scores", [[0.2, 0.3, 0.5], [0.33, 0.33, 0.33], [0.334, 0.334, 0.333], {"a": 0.9}])
def test_a_softmax_keeps_no_scores(scores):
    assert "score_values" not in decode_both_ways("predictions", {"probabilities": scores})


@pytest.mark.parametrize("fields", [{}, {"predicted": "b"}])
@pytest.mark.parametrize("values", [[0.9, 0.8], [0.01, 0.02], [0.9931, 0.0172]])
def test_scores_that_do_not_sum_to_one_are_kept(values, fields):
    row = decode_both_ways("predictions", {"probabilities": dict(zip("ab", values, strict=True))} | fields)
    assert (row["score_names"], row["score_values"]) == (["a", "b"], values)


def test_the_setting_keeps_logits_as_probabilities():
    decoder = Decoder(multi_label_models=MultiLabelModels(by_model={"m": True}))
    row = decode_both_ways("predictions", {"logits": [0.0, -1000.0, 1000.0]}, decoder)
    assert (row["score_names"], row["score_values"]) == (["0", "1", "2"], [0.5, 0, 1])


@pytest.mark.parametrize(
    ("label", "expected"),
    [(["c", "a", "c"], "a\x1fc"), (["a"], "a"), ([], "\x1f"), ([1, 0, 1], "a\x1fc"), ([0, 0, 0], "\x1f")],
)
def test_a_list_valued_label_has_one_spelling(label, expected):
    assert decode_both_ways("labels", {"label": label}, Decoder(classes=["a", "b", "c"]))["label"] == expected
