import base64
import csv
import json

import numpy as np
import pyarrow as pa
import pytest

import driftwire
from driftwire.agents.files.decoding import decode_file
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.limits import MAX_TEXT_LENGTH
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.raw import Envelope
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from tests.models.decoding.helpers import EVENT_TIME, NOW, PREDICTION, convert_to_rows, decode_rows, get_rejection

KEYS = {"id": "r1", "timestamp": "2026-03-01T09:00:00Z", "model": "spam"}
BASE_ROW = {"time": EVENT_TIME, "id": "r1", "model": "spam"}
VECTOR = [0.5, -0.25, 1.0, 0.0, 3.0, -8.0, 0.125, 2.0]
PACKED_VECTOR = np.array(VECTOR, "<f4").tobytes()
BASE64_VECTOR = base64.b64encode(PACKED_VECTOR).decode()


def decode_table_rows(table, **options):
    decoded = Decoder(InputOptions(**options)).decode_table(
        "predictions", table, lambda _: Envelope("t", None, ()), NOW
    )
    assert decoded.rejections == []
    return convert_to_rows(decoded.batch)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"text": 'caf\u00e9 "x"\n'}, {"text": 'caf\u00e9 "x"\n'}),
        ({"text": ""}, {"text": ""}),
        ({"text": ["one"], "embedding": [VECTOR]}, {"text": "one", "embedding": VECTOR}),
        ({"text": "\u00e9" * 20_000}, {"text": "\u00e9" * MAX_TEXT_LENGTH}),
        ({"embedding": VECTOR}, {"embedding": VECTOR}),
        ({"embedding": BASE64_VECTOR, "text": None}, {"embedding": VECTOR}),
        ({"embedding": [1] * 4096}, {"embedding": [1.0] * 4096}),
        ({"text": "a", "predicted": "x", "label": "y"}, {"text": "a", "predicted": "x", "label": "y"}),
        ({"text": "a", "label": "y"}, {"text": "a", "irregularity": "label_unscorable"}),
        ({"text": "a", "embedding": [1.0]}, {"text": "a", "irregularity": "unusable_embedding"}),
        (
            {"text": "a", "label": "x", "score": 0.5},
            {"text": "a", "predicted": "x", "margin": 0.0, "is_log_odds": True},
        ),
    ],
)
def test_inputs_are_decoded_alike_from_json_wrappers_and_tables(fields, expected):
    record = KEYS | fields
    assert decode_rows("predictions", record, {"schema": None, "payload": record}) == [BASE_ROW | expected] * 2
    assert decode_table_rows(pa.Table.from_pylist([record])) == [BASE_ROW | expected]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("text", value) for value in (7, 1.5, True, {"body": "secret"}, ["secret", "b"])),
        *(("embedding", value) for value in ([], [1.0] * 7, [1.0] * 4097, [1e39] * 8, [None, *VECTOR], [True] * 8)),
        *(("embedding", value) for value in (["secret"] * 8, "secret text", BASE64_VECTOR[:-4], 3, {"secret": 1})),
    ],
)
def test_an_unusable_input_is_counted_beside_a_score_and_rejected_alone(field, value):
    expected = [BASE_ROW | {"margin": -1.5, "irregularity": f"unusable_{field}"}]
    assert decode_rows("predictions", PREDICTION | {field: value}) == expected
    assert decode_table_rows(pa.Table.from_pylist([PREDICTION | {field: value}])) == expected
    rejection = get_rejection("predictions", KEYS | {field: value})
    assert rejection.startswith(f"field: `{field}` must") and "secret" not in rejection


def test_inputs_that_only_a_lenient_parser_accepts_do_not_reject_a_score():
    prefix = json.dumps(PREDICTION)[:-1].encode()
    rows = decode_rows("predictions", prefix + b', "text": "caf\xe9"}', prefix + b', "embedding": [1e999]}')
    assert (rows[0]["text"], rows[1]["irregularity"]) == ("caf\ufffd", "unusable_embedding")

    table = pa.Table.from_pylist([PREDICTION])
    invalid_text = pa.array([b"caf\xe9"]).view(pa.string())
    with_inputs = table.append_column("text", invalid_text).append_column("embedding", [[PACKED_VECTOR]])
    [row] = decode_table_rows(with_inputs.append_column("text", [["duplicate"]]))
    assert (row["text"], row["embedding"]) == ("caf\ufffd", VECTOR)
    [row] = decode_table_rows(table.append_column("text", pa.array([1], pa.duration("s"))))
    assert row["irregularity"] == "unusable_text"


def test_no_reason_quotes_text():
    assert "secret" not in get_rejection("predictions", b'{"text": "secret", ')
    assert get_rejection("predictions", KEYS | {"text": None}).startswith("shape: the record needs a value")
    assert get_rejection("predictions", KEYS | {"text": "secret", "error": "timeout"}).startswith("producer_error")


def test_json_numbers_round_like_python_floats():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=4000) * 10.0 ** rng.integers(-46, 37, 4000)
    float32_midpoint = 1 + 2**-24
    vectors = [
        *([format(number, spec) for number in numbers] for spec in ("", ".3E", ".25e")),
        *([format(number, spec) for number in rng.normal(size=500)] for spec in ("", ".0f", ".8f", ".16f", ".30f")),
        [repr(float32_midpoint), repr(float32_midpoint + 2**-52), "-0", "0e0", "1e-999", "1" + "0" * 30, " 1 ", "\n2"],
    ]
    prefix = json.dumps(KEYS)[:-1]
    rows = decode_rows("predictions", *(f'{prefix}, "embedding": [{",".join(texts)}]}}'.encode() for texts in vectors))
    for row, texts in zip(rows, vectors, strict=True):
        assert row["embedding"] == np.array(list(map(float, texts))).astype(np.float32).tolist()


def test_each_row_of_a_batched_response_gets_its_own_input():
    record = KEYS | {"logits": [[0, 1], [2, 0]]}
    rows = decode_rows("predictions", record | {"text": ["a", "b"], "embedding": [VECTOR, BASE64_VECTOR]})
    assert [(row["id"], row["text"], row["embedding"]) for row in rows] == [
        ("r1#0", "a", VECTOR),
        ("r1#1", "b", VECTOR),
    ]
    assert [row["irregularity"] for row in decode_rows("predictions", record | {"text": "a"})] == ["unusable_text"] * 2


def test_fields_maps_the_inputs():
    expected = [BASE_ROW | {"text": "a", "embedding": VECTOR}]
    for record, fields in [
        (KEYS | {"prompt": "a", "vector": VECTOR}, {"text": "prompt", "embedding": "vector"}),
        (
            KEYS | {"request": {"prompt": "a", "vector": VECTOR}},
            {"text": "request.prompt", "embedding": "request.vector"},
        ),
    ]:
        assert decode_rows("predictions", record, fields=fields) == expected
        assert decode_table_rows(pa.Table.from_pylist([record]), fields=fields) == expected


def test_csv_cells(tmp_path):
    vector_cells = [json.dumps(VECTOR), str(np.array(VECTOR)), ";".join(map(str, VECTOR)), BASE64_VECTOR]
    cell_rows = [*(["", "a, b ", cell] for cell in vector_cells), [1, "", "NA"], [1, "x" * 2**21, "[" * 2**21]]
    with (path := tmp_path / "predictions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["margin", "text", "embedding"], *cell_rows])
    [(_, first), *others] = decode_file(path, "predictions", Decoder(InputOptions(model="m")), NOW)
    assert (first.rejections, others) == ([], [])
    assert [tuple(row.values()) for row in first.batch.select(["text", "embedding", "irregularity"]).to_pylist()] == [
        *[("a, b ", VECTOR, None)] * 4,
        ("", None, None),
        ("x" * MAX_TEXT_LENGTH, None, "unusable_embedding"),
    ]


def test_a_label_with_text_stays_a_label():
    assert decode_rows("labels", KEYS | {"label": "y", "text": "a"}) == [BASE_ROW | {"label": "y"}]
    monitor = MarginMonitor(MarginOptions())
    rows = [BASE_ROW | {"text": "a", "label": None}, BASE_ROW | {"text": "a", "label": "y"}]
    assert monitor.observe(pa.Table.from_pylist(rows[:1])).counts == monitor.get_record_counts() == {}
    assert monitor.observe(pa.Table.from_pylist(rows)).counts == {"label_waiting": 1}


def test_replay_counts_unusable_inputs():
    records = [PREDICTION | {"text": 1}, KEYS | {"id": "r2", "model": "chat", "text": "hello"}]
    result = driftwire.replay(predictions=records)
    assert (result.record_count, result.irregular_counts) == (2, {"unusable_text": 1})
