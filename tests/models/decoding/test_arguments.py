"""An invalid argument of `Decoder` raises one line that names the parameter and the value."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.raw import Envelope
from driftwire.models.errors import DriftwireError, InvalidOptionError
from tests.models.decoding.helpers import NOW, PREDICTION, decode_rows, encode_value

RECORD_WITHOUT_ID = {"model": "m", "margin": 1.0}
VALID_ARGUMENTS = {"stream": "predictions", "envelope": lambda position: Envelope("origin", None, ()), "now": NOW}


def decode_values(**arguments):
    return Decoder().decode(**VALID_ARGUMENTS | {"values": [encode_value(RECORD_WITHOUT_ID)]} | arguments)


def decode_table(**arguments):
    return Decoder().decode_table(**VALID_ARGUMENTS | {"table": pa.Table.from_pylist([RECORD_WITHOUT_ID])} | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"classes": "ham,spam"}, "classes is wrong: expected a sequence of class names as str, got 'ham,spam'"),
        ({"classes": [0, 1]}, r"classes is wrong: .* got \[0, 1\]"),
        ({"classes": {"ham", "spam"}}, r"classes is wrong: .*\(set\)"),
        ({"classes_by_model": {"m": "ab"}}, r"classes_by_model\['m'\] is wrong: .* got 'ab'"),
        ({"classes_by_model": ["m"]}, r"classes_by_model is wrong: expected Mapping or None, got \['m'\]"),
        ({"options": {"model": "m"}}, "options is wrong: expected InputOptions or None"),
        ({"taxonomy": "mapping.csv"}, "taxonomy is wrong: expected Taxonomy or None, got 'mapping.csv'"),
    ],
    ids=range(7),
)
def test_an_invalid_constructor_argument_is_named(arguments, message):
    with pytest.raises(InvalidOptionError, match=message):
        Decoder(**arguments)


def test_classes_may_be_a_numpy_array():
    decoder = Decoder(classes=np.array(["ham", "spam"]))
    assert decode_rows("predictions", {"model": "m", "logits": [0, 1]}, decoder=decoder)[0]["predicted"] == "spam"


@pytest.mark.parametrize("decode", [decode_values, decode_table])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stream": "prediction"}, "stream must be one of documents, predictions, labels, commands, not 'prediction'"),
        ({"stream": ["labels"]}, r"stream must be one of .* not \['labels'\]"),
        ({"envelope": Envelope("origin", None, ())}, "envelope must be a function"),
        ({"envelope": lambda position: "origin"}, r"envelope\(0\) must return Envelope.* not 'origin'"),
        ({"envelope": lambda position: Envelope(position, None, ())}, r"envelope\(0\) must return"),
        ({"envelope": lambda position: Envelope("origin", 1.5, ())}, r"envelope\(0\) must return"),
        ({"envelope": lambda position: Envelope("origin", None, [("model", "m")])}, r"envelope\(0\) must return"),
        ({"now": 1772355600.5}, "now must be an integer of microseconds since 1970, not 1772355600.5"),
        ({"now": NOW * 1000}, "now must be an integer of microseconds"),
        ({"now": None}, "now must be an integer of microseconds since 1970, not None"),
    ],
    ids=range(10),
)
def test_an_invalid_decode_argument_is_named(decode, arguments, message):
    with pytest.raises(DriftwireError, match=message):
        decode(**arguments)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([b"{}", '{"margin": 1}'], r"values\[1\] must be bytes or None, not '{\"margin\": 1}' \(str\)"),
        ([PREDICTION], r"values\[0\] must be bytes or None, not .*\(dict\)"),
        (b"{}", "values must be a sequence of bytes, not b'{}'"),
        (iter([b"{}"]), "values must be a sequence of bytes"),
    ],
    ids=range(4),
)
def test_values_must_be_a_sequence_of_bytes(values, message):
    with pytest.raises(DriftwireError, match=message):
        decode_values(values=values)


def test_values_may_be_any_bytes_like_objects():
    value = encode_value(PREDICTION)
    decoded = decode_values(values=(bytearray(value), None, memoryview(value)), now=np.int64(NOW))
    assert (decoded.positions.tolist(), decoded.tombstone_count) == ([0, 2], 1)


def test_a_table_must_be_an_arrow_table():
    with pytest.raises(DriftwireError, match=r"^table must be a pyarrow Table or RecordBatch, not .*\(DataFrame\)$"):
        decode_table(table=pd.DataFrame([PREDICTION] * 50))
