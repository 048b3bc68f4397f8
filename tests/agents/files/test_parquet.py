import gzip
import json
import random
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import driftwire
from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.files.decoding import decode_file
from driftwire.agents.files.rows import read_rows
from driftwire.agents.settings import load_settings
from driftwire.models.errors import DriftwireError
from tests.agents.command_line import get_output
from tests.agents.files.helpers import decode_column, decode_path
from tests.models.decoding.helpers import NOW, PREDICTION, decode_rows


@pytest.fixture
def write_table(tmp_path):
    def write(name, rows, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(
            pa.Table.from_pylist(rows) if isinstance(rows, list) else pa.table(rows), tmp_path / name, **options
        )
        return tmp_path / name

    return write


def test_replay_gives_the_same_incidents_as_for_json(write_table):
    rng = random.Random(1)
    records = [
        {
            "id": index,
            "timestamp": 1772355600 + index,
            "model": "spam",
            "margin": rng.gauss(3 if index < 1500 else 1, 1),
        }
        for index in range(2000)
    ]
    path, reference_path = write_table("p.parquet", records, row_group_size=300), write_table("r.pq", records[:1000])
    expected = driftwire.replay(predictions=records, reference=records[:1000]).incidents
    assert len(expected) and driftwire.replay(predictions=path, reference=reference_path).incidents == expected


def test_native_types_are_decoded_and_invalid_rows_are_numbered(write_table):
    columns = {
        "Request": [{"uuid": "r1"}, None, {"uuid": "r3"}, {"uuid": "r4"}],
        "TIMESTAMP": [datetime(2026, 3, 1, 9, tzinfo=UTC)] * 4,
        "Logits.ham": [1.0, 3.0, float("nan"), 1.0],
        "Logits.spam": [3.0, 1.0, 1.0, 3.0],
        "label": [1.0, None, 1.0, float("nan")],
        "image": [b"\xff"] * 4,
    }
    path = write_table("p.parquet", columns, use_deprecated_int96_timestamps=True)
    rows, reasons_by_row = decode_path(path, "predictions", model="m", fields='{"id": "request.uuid"}')
    common_fields = {"timestamp": "2026-03-01T09:00:00Z", "model": "m"}
    assert rows == decode_rows(
        "predictions",
        common_fields | {"id": "r1", "logits": {"ham": 1, "spam": 3}, "label": 1},
        common_fields | {"id": "p.parquet:2", "logits": {"ham": 3, "spam": 1}},
    )
    assert list(reasons_by_row) == [3, 4] and all("must be finite" in reason for reason in reasons_by_row.values())


@pytest.mark.parametrize(
    ("name", "compress"), [("p.PARQUET", bytes), ("export", bytes), ("p.parquet.gz", gzip.compress)]
)
def test_parquet_is_recognized_by_its_name_or_content(write_table, write_file, name, compress):
    path = write_file(name, compress(write_table("source.parquet", [PREDICTION]).read_bytes()))
    assert decode_path(path, "predictions") == (decode_rows("predictions", PREDICTION), {})


def test_a_pandas_range_index_is_a_column(tmp_path):
    pd.DataFrame({"margin": [1.0, 2.0]}, pd.RangeIndex(10, 20, 5, name="id")).to_parquet(tmp_path / "p.parquet")
    assert decode_column(tmp_path / "p.parquet", "predictions", "id") == ["10", "15"]


def test_a_partitioned_directory_is_read(write_table, write_file, tmp_path):
    write_table("logs[1]/model=a%2Fb/part-0.parquet", [{"margin": 1}])
    write_table("logs[1]/model=c/part-0.parquet", [{"margin": 2, "predicted": "spam"}])
    write_file("logs[1]/_SUCCESS", "")
    rows, _ = decode_path(tmp_path / "logs[1]", "predictions")
    assert [(row["id"], row["model"], row.get("predicted")) for row in rows] == [
        ("logs[1]/model=a%2Fb/part-0.parquet:1", "a/b", None),
        ("logs[1]/model=c/part-0.parquet:1", "c", "spam"),
    ]
    write_file("logs[1]/notes.txt", "hello")
    with pytest.raises(DriftwireError, match=r"notes\.txt is not one"):
        decode_path(tmp_path / "logs[1]", "predictions")


def test_memory_does_not_grow_with_the_row_group(write_table):
    rng = random.Random(1)
    columns = {"concepts": [[]] * 30_000, "title": [rng.randbytes(1000).hex() for _ in range(30_000)]}
    path = write_table("d.parquet", columns, compression="none")
    initial_bytes = pa.total_allocated_bytes()
    blocks = decode_file(path, "documents", build_decoder(load_settings({})), NOW)
    assert max(pa.total_allocated_bytes() - initial_bytes for _ in blocks) < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda content: content[:-9], "damaged or incomplete"),
        (lambda content: content[:5] + bytes(40) + content[45:], "damaged or incomplete"),
        (lambda content: content, "`margin` has the unsupported type"),
    ],
)
def test_an_unreadable_file_names_the_cause(write_table, write_file, corrupt, reason):
    content = write_table("p.parquet", {"margin": pa.array([1], pa.duration("s"))}).read_bytes()
    with pytest.raises(DriftwireError, match=rf"p\.parquet.*{reason}"):
        decode_path(write_file("p.parquet", corrupt(content)), "predictions")


def test_a_file_without_any_field_has_its_rows_rejected(write_table):
    assert list(decode_path(write_table("p.parquet", {"other": [1, 2]}), "predictions", model="m")[1]) == [1, 2]


def test_a_mapping_is_read(write_table):
    mapping = write_table("m.parquet", {"Topic": ["cops", "Tea"], "Concept": ["Police", None]})
    path = write_table("d.parquet", {"concepts": [["cops", "tea"]]})
    assert decode_column(path, "documents", "concepts", mapping=mapping) == [["Police", "Tea"]]


def test_train_and_score_give_the_same_results_as_for_json(write_table, write_file, tmp_path):
    rows = [{"id": index, "text": ["good tea", "bad tea"][index % 2], "label": index % 2} for index in range(40)]
    parquet_path = write_table("t.parquet", [row | {"image": b"\xff"} for row in rows])
    assert next(read_rows(parquet_path)) == (1, rows[0] | {"image": None})
    outputs = []
    for path in (parquet_path, write_file("t.jsonl", "\n".join(map(json.dumps, rows)))):
        get_output("train", path, "--out", tmp_path / "t.model")
        outputs.append(get_output("score", tmp_path / "t.model", path, "--start", "2026-03-01"))
    assert outputs[0] == outputs[1] and len(outputs[0].splitlines()) == 40
