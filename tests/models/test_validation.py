"""`Monitor.observe` casts a caller's batch, or raises one error that names the column, the row and the value."""

import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from driftwire.models.batches import DOCUMENTS, PREDICTIONS
from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.decoding.timestamps import MAX_TIME, MIN_TIME
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from driftwire.models.times import SECOND, from_datetime
from driftwire.models.validation import validate_batch

START_TIME = from_datetime(datetime(2026, 3, 1, tzinfo=UTC))
ROW_COUNT = 1000
INVALID_INDEX = 17


def create_columns():
    return {
        "time": [START_TIME + index * SECOND for index in range(ROW_COUNT)],
        "id": [str(index) for index in range(ROW_COUNT)],
    }


def create_predictions():
    """The margins fall after 600 rows."""
    margins = np.random.default_rng(1).normal(np.repeat([4, 1], [600, 400]), 0.5).astype(np.float32)
    return create_columns() | {"model": ["spam"] * ROW_COUNT, "margin": margins.tolist()}


def create_documents():
    concepts = [["Tea", f"topic {index % 7}"] for index in range(ROW_COUNT)]
    return create_columns() | {"corpus": ["news"] * ROW_COUNT, "concepts": concepts}


def observe_predictions(batch):
    monitor = MarginMonitor(MarginOptions())
    return monitor.observe(batch), monitor.get_record_counts()


def observe_documents(batch):
    monitor = ConceptMonitor(ConceptOptions())
    return monitor.observe(batch), monitor.get_record_counts()


def replace_value(columns, name, value, default=None):
    values = list(columns.get(name, [default] * ROW_COUNT))
    values[INVALID_INDEX] = value
    return columns | {name: values}


def cast_columns(columns, **types):
    return pa.table(
        {name: pa.array(values).cast(types[name]) if name in types else values for name, values in columns.items()}
    )


def split_into_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 300), table.slice(300, 0), table.slice(300)])


CONTAINER_FACTORIES = [
    dict,
    pa.table,
    pa.record_batch,
    pd.DataFrame,
    pl.DataFrame,
    split_into_chunks,
    lambda columns: pa.table(columns).to_reader(),
    lambda columns: pa.table(columns | {"unknown": [b"\xff"] * ROW_COUNT}),
    lambda columns: cast_columns(columns, id=pa.large_string(), model=pa.large_string(), corpus=pa.string_view()),
    lambda columns: cast_columns(
        columns, id=pa.int32(), margin=pa.float32(), concepts=pa.large_list(pa.large_string())
    ),
    lambda columns: cast_columns(columns, id=pa.float64(), model=pa.dictionary(pa.int8(), pa.string())),
    lambda columns: cast_columns(columns, time=pa.float64()),
    lambda columns: pd.DataFrame(columns | {"time": pd.to_datetime(columns["time"], unit="us").as_unit("ns")}),
    lambda columns: pa.table(
        columns | {"time": pa.array(np.array(columns["time"]) // SECOND, pa.timestamp("s", "CET"))}
    ),
]


@pytest.mark.parametrize("create_batch", CONTAINER_FACTORIES, ids=range(len(CONTAINER_FACTORIES)))
def test_any_arrow_compatible_batch_gives_the_results_of_the_exact_schema(create_batch):
    predictions, documents = create_predictions(), create_documents()
    expected_batch = pa.RecordBatch.from_pylist(pa.table(predictions).to_pylist(), PREDICTIONS)
    results, record_counts = observe_predictions(create_batch(predictions))
    assert results == MarginMonitor(MarginOptions()).process_batch(expected_batch)
    assert (results.findings[0].subject.kind, record_counts) == ("margin", {"spam": ROW_COUNT})

    expected_batch = pa.RecordBatch.from_pylist(pa.table(documents).to_pylist(), DOCUMENTS)
    results, record_counts = observe_documents(create_batch(documents))
    assert results == ConceptMonitor(ConceptOptions()).process_batch(expected_batch)
    assert validate_batch(create_batch(documents), DOCUMENTS) == expected_batch
    assert record_counts == {"news": ROW_COUNT}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("margin", math.nan, "`margin` must be finite, .* row 17 has nan"),
        ("margin", -math.inf, "`margin` must be finite, .* row 17 has -inf"),
        ("margin", 1e200, r"`margin` must be finite, and within the limit of 1e\+50, but row 17 has 1e\+200"),
        ("margin", None, "or a usable `text` or `embedding`, but all are null in row 17"),
        ("variance", 0.0, "`variance` must be above zero, but row 17 has 0.0"),
        ("variance", math.nan, "`variance` must be finite, .* row 17 has nan"),
        ("squared_norm", -1, "`squared_norm` must be above zero, but row 17 has -1"),
        ("label", math.nan, "`label` must be finite, but row 17 has nan"),
        ("id", None, "`id` is required, but row 17 is null"),
        ("id", "", "`id` is required, but row 17 is null or empty"),
        ("id", "x" * 1025, "`id` must be within the limit of 1,024 characters, but row 17 has 'xxx"),
        ("model", None, "`model` is required, but row 17 is null"),
        ("segment", "é" * 257, "`segment` must be within the limit of 256 characters, but row 17"),
        ("time", None, "`time` is required, but row 17 is null"),
        (
            "time",
            START_TIME * 1000,
            f"`time` must be from the year 1000 to the year 7999, but row 17 has {START_TIME}000",
        ),
        ("time", MIN_TIME - 1, "`time` must be from the year 1000 .* row 17"),
        ("time", math.nan, "`time` must be from the year 1000 .* row 17 has nan"),
        ("time", 0.5, "`time` must hold whole microseconds since 1970, but row 17 has 0.5"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_an_invalid_prediction_raises_and_leaves_the_monitor_unchanged(name, value, message):
    monitor = MarginMonitor(MarginOptions())
    with pytest.raises(DriftwireError, match=message) as error:
        monitor.observe(pa.table(replace_value(create_predictions(), name, value)))
    assert len(str(error.value)) < 200
    assert monitor.get_record_counts() == {}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("concepts", None, "`concepts` is required, but row 17 is null"),
        ("concepts", ["Tea", None], "`concepts` must hold no null tags, but row 17 has .*'Tea', None"),
        ("concepts", ["Tea"] * 1001, "`concepts` must be within the limit of 1,000 tags, but row 17"),
        ("concepts", ["x" * 257], "`concepts` must be within the limit of 256 characters, but row 17"),
        ("corpus", None, "`corpus` is required, but row 17 is null"),
    ],
    ids=range(5),
)
def test_an_invalid_document_raises_and_leaves_the_monitor_unchanged(name, value, message):
    monitor = ConceptMonitor(ConceptOptions())
    with pytest.raises(DriftwireError, match=message):
        monitor.observe(pa.table(replace_value(create_documents(), name, value)))
    assert monitor.get_record_counts() == {}


def test_the_row_index_is_relative_to_a_slice():
    documents = pa.record_batch(replace_value(create_documents(), "concepts", [None]))
    with pytest.raises(DriftwireError, match="row 7 has"):
        observe_documents(documents.slice(10))
    assert observe_documents(documents.slice(INVALID_INDEX + 1, 5))[1] == {"news": 5}


@pytest.mark.parametrize("name", ["time", "id", "model"])
def test_a_missing_required_column_is_named(name):
    with pytest.raises(DriftwireError, match=f"the batch lacks the column `{name}`"):
        observe_predictions(pa.table(create_predictions()).drop_columns(name))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("time", ["2026-03-01"] * ROW_COUNT),
        ("time", pd.period_range("2026-03-01", periods=ROW_COUNT)),
        ("margin", ["1.5"] * ROW_COUNT),
        ("margin", [True] * ROW_COUNT),
        ("model", [["spam"]] * ROW_COUNT),
        ("id", [b"\xff"] * ROW_COUNT),
    ],
    ids=range(6),
)
def test_a_column_of_an_incompatible_type_is_named(name, values):
    with pytest.raises(DriftwireError, match=f"the column `{name}` has the type .*, which cannot be read as"):
        observe_predictions(pd.DataFrame(create_predictions() | {name: values}))


def test_concepts_must_be_lists():
    with pytest.raises(DriftwireError, match="the column `concepts` has the type string"):
        observe_documents(create_documents() | {"concepts": ["Tea"] * ROW_COUNT})


def test_a_string_column_must_be_utf8():
    ids = pa.array([b"\xff"] * ROW_COUNT).view(pa.string())
    with pytest.raises(DriftwireError, match=r"cannot read the column `id`: .*UTF8"):
        observe_predictions(create_predictions() | {"id": ids})


@pytest.mark.parametrize(
    "batch", [None, "predictions.csv", [{"margin": 1}], np.ones(3), pa.array([1]), {"id": [1, "a"]}]
)
def test_an_object_that_is_not_a_table_raises(batch):
    with pytest.raises(DriftwireError, match=r"batch must be an Arrow record batch|cannot convert the batch to Arrow"):
        observe_predictions(batch)


def test_an_empty_table_gives_no_results():
    for observe, columns in ((observe_predictions, create_predictions()), (observe_documents, create_documents())):
        results, record_counts = observe(pa.table(columns).slice(0, 0))
        assert (results.findings, results.rows, record_counts) == ([], [], {})


def test_optional_values_are_normalized_as_by_the_decoder():
    predictions = {"time": [0, 1], "id": [1, 2], "model": ["m"] * 2, "margin": [1, None], "label": [True, False]}
    batch = validate_batch(predictions | {"predicted": [1.0, 0.5], "segment": ["", "s"]}, PREDICTIONS)
    assert batch.select(["label", "predicted", "segment"]).to_pydict() == {
        "label": ["true", "false"],
        "predicted": ["1", "0.5"],
        "segment": [None, "s"],
    }
    documents = {
        "time": [0],
        "id": ["a"],
        "corpus": ["c"],
        "concepts": [[]],
        "title": ["é" * 3000],
        "url": ["u" * 3000],
    }
    [row] = validate_batch(documents, DOCUMENTS).to_pylist()
    assert (row["concepts"], row["title"], row["url"]) == ([], "é" * 2048, None)


def test_the_monitors_accept_the_whole_range_of_times():
    times = [MIN_TIME] * 300 + [0] * 300 + [MAX_TIME - 1] * 399 + [MIN_TIME]
    results, record_counts = observe_predictions(create_predictions() | {"time": times})
    assert (results.counts["late"], record_counts) == (1, {"spam": ROW_COUNT})
    results, record_counts = observe_documents(create_documents() | {"time": times})
    assert (results.counts["late"], record_counts) == (1, {"news": ROW_COUNT})


def test_the_columns_of_another_schema_are_cast_safely():
    schema = pa.schema([pa.field("time", pa.int64(), nullable=False), ("count", pa.int8()), ("text", pa.string())])
    assert validate_batch({"time": [0], "count": [7], "text": ["x" * 5000]}, schema).schema == schema
    with pytest.raises(DriftwireError, match="the column `count` has the type int64, which cannot be read as int8"):
        validate_batch({"time": [0], "count": [300]}, schema)
