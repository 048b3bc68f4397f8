"""`Decoder.decode_table` must give what `Decoder.decode` gives for the same records in JSON."""

import json
import math
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from driftwire.models.decoding.codecs.table_columns import TableColumns
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.raw import Envelope
from driftwire.models.decoding.taxonomy import Taxonomy
from driftwire.models.errors import DriftwireError
from tests.models.decoding.helpers import NOW

ISO_TIME = "2026-03-01T09:00:00Z"
EPOCH_SECONDS = 1772355600
EVENT_TIME = datetime(2026, 3, 1, 9, tzinfo=UTC)
BASE_FIELDS = {"id": "r", "timestamp": ISO_TIME, "model": "spam"}


def get_envelope(position):
    return Envelope(f"row:{position}", None, ())


def decode_table(stream, table, decoder=None):
    return (decoder or Decoder()).decode_table(stream, table, get_envelope, NOW)


def assert_equals_json(stream, table, records, decoder=None):
    decoder = decoder or Decoder()
    actual = decode_table(stream, table, decoder)
    expected = decoder.decode(stream, [json.dumps(record).encode() for record in records], get_envelope, NOW)
    actual.batch.validate(full=True)
    assert actual.rejections == expected.rejections
    assert actual.batch.schema == expected.batch.schema
    assert actual.batch.to_pylist() == expected.batch.to_pylist()
    assert (actual.positions.tolist(), actual.tombstone_count) == (
        expected.positions.tolist(),
        expected.tombstone_count,
    )
    return actual


def drop_nulls(value):
    if isinstance(value, dict):
        return {key: drop_nulls(item) for key, item in value.items() if item is not None}
    return [drop_nulls(item) for item in value] if isinstance(value, list) else value


def create_table(row_count, **columns):
    return pa.table({name: [value] * row_count for name, value in BASE_FIELDS.items()} | columns)


SCORE_LISTS = [[0.25, 0.75], None, [0.5, 0.5], [2.0, 0.5]]
SCORE_MAPS = [{"spam": 0.75, "ham": 0.25}, None, {"spam": 0.75}, {"spam": 0.5, "ham": 0.5}]
LIST_TYPES = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
NAMES = ["a", None, "", "é" * 256, "x" * 257]
COLUMN_CASES = [
    *[("segment", pa.array(NAMES, text_type), NAMES) for text_type in (pa.large_string(), pa.string_view())],
    ("segment", pa.array(NAMES).dictionary_encode(), NAMES),
    ("segment", pa.table(pl.DataFrame({"a": NAMES}, {"a": pl.Categorical}))["a"].combine_chunks(), NAMES),
    ("segment", pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None]), ["a", "a", None]),
    ("segment", pa.array([b"a", None]), ["a", None]),
    ("segment", pa.nulls(2), [None, None]),
    ("version", pa.array([date(2026, 3, 1), None]), ["2026-03-01", None]),
    ("label", pa.array([True, False, None]), [True, False, None]),
    ("label", pa.array([1.0, 0.5, None, 1e20]), [1.0, 0.5, None, 1e20]),
    ("id", pa.array([7.0, None, 1.5, 1e18]), [7, None, 1.5, 1e18]),
    ("id", pa.array([2**64 - 1, 1], pa.uint64()), [2**64 - 1, 1]),
    ("id", pa.array([Decimal(10**30), Decimal(7)]), [10**30, 7]),
    ("id", pa.array([uuid.UUID(int=5).bytes, None], pa.uuid()), [str(uuid.UUID(int=5)), None]),
    ("model", pa.array([2**64 - 1, 1], pa.uint64()), [2**64 - 1, 1]),
    *[("margin", pa.array([3, None], number_type), [3, None]) for number_type in (pa.int8(), pa.uint16(), pa.uint64())],
    *[("margin", pa.array(np.array([1.5, -2], dtype)), [1.5, -2]) for dtype in (np.float16, np.float32)],
    ("margin", pa.array([Decimal("0.1"), Decimal("-1234.5678"), None]), [0.1, -1234.5678, None]),
    ("margin", pa.array(["1.5", "high"]), ["1.5", "high"]),
    ("margin", pa.array([True, None]), [True, None]),
    ("variance", pa.array([0.5, 0, -1, 1e60]), [0.5, 0, -1, 1e60]),
    *[("probabilities", pa.array(SCORE_LISTS, create(pa.float32())), SCORE_LISTS) for create in LIST_TYPES],
    ("probabilities", pa.array(SCORE_LISTS, pa.list_(pa.float64(), 2)), SCORE_LISTS),
    ("probabilities", pa.array(SCORE_MAPS), SCORE_MAPS),
    ("probabilities", pa.array(SCORE_MAPS, pa.map_(pa.string(), pa.float32())), SCORE_MAPS),
    ("logits", pa.array([{0: 1, 1: 3, 2: None}], pa.map_(pa.int8(), pa.int8())), [{"0": 1, "1": 3}]),
    ("logits", pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1.0, 3.0]])), [[1.0, 3.0]]),
    *[
        ("timestamp", pa.array([EVENT_TIME, None], pa.timestamp(unit, zone)), [ISO_TIME, None])
        for unit in ("s", "ms", "us", "ns")
        for zone in (None, "Asia/Tokyo")
    ],
    ("timestamp", pa.array([EPOCH_SECONDS * 10**9 + 1999], pa.timestamp("ns")), ["2026-03-01T09:00:00.000001999Z"]),
    (
        "timestamp",
        pa.array([datetime(2999, 1, 1), datetime(1, 1, 1)]),
        ["2999-01-01T00:00:00Z", "0001-01-01T00:00:00Z"],
    ),
    *[("timestamp", pa.array([date(2026, 3, 1)], type_), ["2026-03-01"]) for type_ in (pa.date32(), pa.date64())],
    ("timestamp", pa.array([EPOCH_SECONDS, EPOCH_SECONDS * 1000]), [EPOCH_SECONDS, EPOCH_SECONDS * 1000]),
]


@pytest.mark.parametrize(("name", "column", "values"), COLUMN_CASES, ids=[f"{c[0]}-{c[1].type}" for c in COLUMN_CASES])
def test_each_arrow_type_gives_the_rows_of_its_json_equivalent(name, column, values):
    margin = {} if name in ("probabilities", "logits") else {"margin": 1.5}
    records = [drop_nulls(BASE_FIELDS | margin | {name: value}) for value in values]
    table = create_table(len(values), **{key: [1.5] * len(values) for key in margin} | {name: column})
    assert_equals_json("predictions", table, records)
    assert_equals_json("predictions", table.to_batches()[0].slice(1), records[1:])
    chunked_table = pa.concat_tables([table.slice(1), table.slice(0, 0), table])
    assert_equals_json("predictions", chunked_table, records[1:] + records)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_frames_of_each_library_give_the_rows_of_json(create_frame):
    predictions = [
        {"id": 1, "timestamp": ISO_TIME, "model": "spam", "probabilities": {"a": 0.2, "b": 0.8}, "label": True},
        {"id": None, "timestamp": None, "model": "spam", "probabilities": {"a": 0.9, "b": None}, "label": None},
    ]
    decoded = assert_equals_json("predictions", pa.table(create_frame(predictions)), drop_nulls(predictions))
    assert decoded.batch["id"].to_pylist() == ["1", "row:1"]
    for tags in (["Tea", "Kenya"], []):
        documents = [{"id": "a", "timestamp": EPOCH_SECONDS, "concepts": tags, "title": None}]
        decoded = assert_equals_json("documents", pa.table(create_frame(documents)), drop_nulls(documents))
        assert decoded.batch["concepts"].to_pylist() == [tags]


def test_class_columns_are_combined_as_in_csv():
    table = create_table(3, **{"probabilities.spam": [0.9, 0.8, None], "probabilities.ham": [0.1, None, None]})
    scores = [{"probabilities": {"spam": 0.9, "ham": 0.1}}, {"probabilities": {"spam": 0.8}}, {}]
    decoded = assert_equals_json("predictions", table, [BASE_FIELDS | fields for fields in scores])
    assert decoded.batch["predicted"].to_pylist() == ["spam", "spam"]


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("name", ["margin", "variance", "timestamp", "id", "label", "probabilities", "logits"])
def test_a_non_finite_number_rejects_its_row_and_names_the_field(name, number):
    column = [[0.5, 0.1], [0.5, number]] if name == "logits" else [1.0, number]
    decoded = decode_table("predictions", create_table(2, **{"margin": [1.0, 1.0]} | {name: column}))
    assert decoded.positions.tolist() == [0]
    assert decoded.rejections == [(1, "field", f"`{name}` must be finite, and within the limit of 1e+50")]


def test_a_timestamp_that_overflows_microseconds_is_rejected():
    times = pa.array([2**62, -(2**62), EPOCH_SECONDS], pa.timestamp("s"))
    decoded = decode_table("predictions", create_table(3, margin=[1.0] * 3, timestamp=times))
    assert [rejection[:2] for rejection in decoded.rejections] == [(0, "timestamp"), (1, "timestamp")]


def test_unknown_columns_of_any_type_are_ignored():
    durations = [timedelta(seconds=1)] * 2
    table = create_table(2, margin=[1.0, None], latency=durations, blob=[b"\xff"] * 2, score=[math.nan, None])
    table = table.append_column("latency", pa.array([math.nan] * 2)).append_column("outputs", pa.nulls(2))
    assert_equals_json("predictions", table, [BASE_FIELDS | {"margin": 1.0}, BASE_FIELDS])


def test_an_unusable_column_is_named():
    with pytest.raises(DriftwireError, match=r"the column `margin` has the unsupported type duration\[us\]"):
        decode_table("predictions", create_table(1, margin=[timedelta(seconds=1)]))
    with pytest.raises(DriftwireError, match="the column `id` has the unsupported type binary"):
        decode_table("predictions", create_table(1, margin=[1.0], id=[b"\xff"]))
    with pytest.raises(DriftwireError, match="the table has 2 columns named `margin`"):
        decode_table("predictions", create_table(1, margin=[1.0]).append_column("margin", pa.array([2.0])))
    [rejection] = decode_table("predictions", create_table(1, scores=[[timedelta(seconds=1)]])).rejections
    assert rejection.reason.startswith("`scores` is wrong")
    [rejection] = decode_table("labels", create_table(1)).rejections
    assert rejection.reason == "the record needs a value for `label`"


@pytest.mark.parametrize(
    ("stream", "columns"),
    [
        ("predictions", {"margin": [1.0, -2.0], "id": [1.0, None], "label": [True, None]}),
        ("predictions", {"probabilities": [[0.1, 0.9], [0.6, 0.4]], "timestamp": [EVENT_TIME] * 2}),
        ("predictions", {"logits.a": [1.0, 2.0], "logits.b": [0.5, 3.0], "model": [None, "other"]}),
        ("predictions", {"probabilities": [0.1, 0.9]}),
        ("predictions", {"scores": [[{"label": "a", "score": 0.7}, {"label": "b", "score": 0.3}]] * 2}),
        ("predictions", {"label": ["a", "b"], "score": [0.9, 0.4]}),
        ("labels", {"label": pa.array(["a", "b"]).dictionary_encode()}),
        ("documents", {"concepts": [["Tea"], []], "title": ["t", None]}),
    ],
)
def test_plain_columns_are_not_converted_row_by_row(monkeypatch, stream, columns):
    monkeypatch.delattr(TableColumns, "take_rows")
    decoded = decode_table(stream, create_table(2, **columns), Decoder(InputOptions(model="spam")))
    assert decoded.positions.tolist() == [0, 1]


texts = st.sampled_from(["a", "b", "spam", "", "1.5", "null", "é" * 256, "x" * 257, "y" * 2049])
probabilities = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1)
floats = probabilities | st.sampled_from([-2.0, 3.0, 1e15, 2.0**53, 1e16, 1e51]) | st.floats(-1e3, 1e3)
integers = st.integers(-3, 3) | st.sampled_from([2**53 + 1, -(2**63)])
scalar_strategies = [texts, floats, integers, st.booleans()]
score_strategies = [
    probabilities,
    floats,
    st.lists(probabilities, min_size=2, max_size=2),
    st.lists(st.none() | floats, max_size=3),
    st.lists(st.lists(probabilities, min_size=1, max_size=2), max_size=2),
    st.fixed_dictionaries({"b": probabilities, "a": st.none() | floats}),
    st.lists(st.fixed_dictionaries({"label": st.sampled_from("ab"), "score": probabilities}), max_size=2),
]
STRATEGIES_BY_COLUMN = {
    "timestamp": [
        st.sampled_from([ISO_TIME, "2026-03-01", "2026-03-01 09:00:00.5", "", "soon", "2999-01-01", "1772355600"]),
        st.sampled_from([EPOCH_SECONDS, EPOCH_SECONDS * 10**9 + 1, -(10**11) + 1, 10**10]),
        floats,
    ],
    **dict.fromkeys(["probabilities", "scores", "logits"], score_strategies),
    **dict.fromkeys(
        ["id", "model", "label", "predicted", "corpus", "title", "url", "text", "error"], scalar_strategies
    ),
    **dict.fromkeys(["margin", "variance", "score"], (floats, floats, integers, texts)),
    "concepts": [st.lists(items, max_size=3) for items in (texts, integers, floats, st.none() | texts)] + [texts],
    "request": [st.fixed_dictionaries({"uuid": st.none() | texts}), st.lists(texts, max_size=1)],
    "action": [st.sampled_from(["ack", "mute", "wait"])],
}
DECODERS = [
    Decoder(),
    Decoder(InputOptions(model="m"), ("no", "yes"), {"a": ("x", "y", "z"), "b": ()}),
    Decoder(InputOptions(model="m", fields={"id": "request.uuid", "predicted": "label"}, score_scale="logits")),
    Decoder(InputOptions(model="m", fields={"margin": "scores.0", "label": "text", "title": "url"})),
    Decoder(InputOptions(model="m", fields={"margin": "score", "text": "title"}), taxonomy=Taxonomy([("a", "A")])),
]


@st.composite
def create_tables(draw):
    row_count = draw(st.integers(1, 5))
    names = draw(st.sets(st.sampled_from(sorted(STRATEGIES_BY_COLUMN)), max_size=4))
    names.add(draw(st.sampled_from(["margin", "probabilities", "scores", "logits", "score", "concepts", "label"])))
    columns = {}
    for name in sorted(names):
        values = draw(st.sampled_from(STRATEGIES_BY_COLUMN[name]))
        columns[name] = draw(st.lists(st.none() | values | values, min_size=row_count, max_size=row_count))
    return pa.table(columns)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(create_tables())
@example(pa.table({"logits": [0.0], "margin": [0.0]}))
@example(pa.table({"concepts": [[]], "corpus": ["x" * 257], "id": [0.5]}))
def test_any_table_gives_the_rows_and_rejections_of_json(table):
    records = drop_nulls(table.to_pylist())
    for decoder in DECODERS:
        for stream in ("documents", "predictions", "labels", "commands"):
            assert_equals_json(stream, table, records, decoder)
