import json

import msgspec
import pytest

from driftwire.models.batches import COMMANDS, DOCUMENTS, PREDICTIONS
from driftwire.models.decoding import limits
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.raw import Envelope
from driftwire.models.incidents.commands import Command
from driftwire.models.times import DAY, HOUR
from tests.models.decoding.helpers import (
    DOCUMENT,
    EVENT_TIME,
    KAFKA_TIME,
    NOW,
    PREDICTION,
    decode_rows,
    decode_values,
    encode_value,
    get_rejection,
)


def test_a_documents_tags_are_not_normalized():
    extra_fields = {
        "concepts": ["Police", " police ", 7],
        "corpus": "news",
        "title": "T",
        "url": "u",
        "unknown": {"a": 1},
    }
    assert decode_rows("documents", DOCUMENT | extra_fields, DOCUMENT | {"concepts": []}) == [
        {
            "time": EVENT_TIME,
            "id": "a1",
            "corpus": "news",
            "concepts": ["Police", " police ", "7"],
            "title": "T",
            "url": "u",
        },
        {"time": EVENT_TIME, "id": "a1", "corpus": "default", "concepts": []},
    ]


def test_a_prediction_keeps_every_field():
    extra_fields = {"variance": 0.4, "squared_norm": 85, "predicted": "a", "label": "b", "version": "3", "segment": "s"}
    expected = {"time": EVENT_TIME, "id": "r1", "model": "spam", "margin": -1.5, "genre": "g"} | extra_fields
    assert decode_rows("predictions", PREDICTION | extra_fields | {"genre": "g"}) == [expected]


def test_a_label_has_no_margin():
    assert decode_rows("labels", PREDICTION | {"label": "ham"}) == [
        {"time": EVENT_TIME, "id": "r1", "model": "spam", "label": "ham"}
    ]


@pytest.mark.parametrize(
    ("stream", "schema"),
    [("documents", DOCUMENTS), ("predictions", PREDICTIONS), ("labels", PREDICTIONS), ("commands", COMMANDS)],
)
@pytest.mark.parametrize("values", [[], [None], [b"hello"]])
def test_a_batch_without_rows_still_has_its_columns(stream, schema, values):
    assert decode_values(stream, *values).batch.schema == schema


def test_a_command_is_encoded_with_its_time_and_duration():
    command = {"id": 4, "timestamp": 1772355600, "action": "mute", "concept": "Tea", "corpus": "news", "duration": "2h"}
    mute, ack = decode_rows(
        "commands", command | {"by": "ops", "note": "known"}, {"action": "acknowledge", "incident": "i1"}
    )
    assert msgspec.json.decode(mute["command"], type=Command) == Command(
        id="4", time=EVENT_TIME, action="mute", concept="Tea", corpus="news", duration=2 * HOUR, by="ops", note="known"
    )
    assert json.loads(ack["command"]) == {"id": "t/0/1", "time": KAFKA_TIME, "action": "ack", "incident": "i1"}


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ({"action": "mute", "model": "m"}, "needs a `duration`"),
        ({"action": "mute", "model": "m", "duration": "0"}, "needs a `duration` above zero"),
        ({"action": "mute", "model": "m", "duration": "soon"}, "'soon' is not a span"),
        ({"action": "ack"}, "names no `incident`"),
        ({"action": "ack", "model": "m", "concept": "c"}, "names both"),
        ({"action": "erase", "model": "m"}, "must be ack, mute, unmute, accept or delete"),
        ({"action": "delete", "concept": "c"}, "not an incident or concept"),
        ({"model": "m"}, "needs an `action`"),
    ],
)
def test_an_invalid_command_is_rejected(command, reason):
    assert reason in get_rejection("commands", command)


def test_quoted_numbers_and_numeric_ids_are_coerced():
    records = [
        PREDICTION | {"id": record_id, "margin": "1.5", "variance": "2", "segment": ""}
        for record_id in (17, 17.0, "17")
    ]
    assert (
        decode_rows("predictions", *records)
        == [{"time": EVENT_TIME, "id": "17", "model": "spam", "margin": 1.5, "variance": 2}] * 3
    )
    assert [row["id"] for row in decode_rows("documents", DOCUMENT | {"id": 0}, DOCUMENT | {"id": 2**70})] == [
        "0",
        str(2**70),
    ]


@pytest.mark.parametrize(
    ("category", "text"), [(1, "1"), (1.0, "1"), (-1, "-1"), (0, "0"), (False, "false"), (0.5, "0.5")]
)
def test_a_numeric_or_boolean_class_has_one_canonical_text(category, text):
    record = {"model": "m", "scores": [{"label": category, "score": 0.9}], "label": category}
    [prediction, _] = decode_rows("predictions", record, PREDICTION | {"label": "x"})
    [label] = decode_rows("labels", record)
    assert prediction["predicted"] == prediction["label"] == label["label"] == text


def test_the_envelope_provides_defaults_for_missing_fields():
    assert decode_rows("predictions", {"margin": 1, "id": ""}, headers={"model": "header"}, model="setting") == [
        {"time": KAFKA_TIME, "id": "t/0/0", "model": "header", "margin": 1}
    ]
    assert decode_rows("labels", {"label": 1}, model="setting")[0]["model"] == "setting"
    assert "DRIFTWIRE_MODEL" in get_rejection("predictions", {"margin": 1})
    assert "header is not UTF-8" in get_rejection("predictions", {"margin": 1}, headers={"model": b"\xff"})


def test_the_envelope_is_fetched_only_for_values_that_need_it():
    requested_positions = []

    def get_envelope(position):
        requested_positions.append(position)
        return Envelope("file:2", None, ())

    values = [PREDICTION, {"model": "m", "margin": 1}, None, PREDICTION | {"margin": None, "logits": [1, 2]}]
    decoded = Decoder().decode("predictions", list(map(encode_value, values)), get_envelope, NOW)
    assert requested_positions == [1]
    assert decoded.batch["time"].to_pylist() == [EVENT_TIME, NOW, EVENT_TIME]


@pytest.mark.parametrize("repeat_count", [1, 40])
@pytest.mark.parametrize(
    ("timestamp", "offset"),
    [
        (1772355600, 0),
        (1772355600000, 0),
        (1772355600000000, 0),
        (1772355600000000000, 0),
        (1772355600.25, 250_000),
        (1772355600001, 1000),
        ("1772355600", 0),
        ("1772355600000", 0),
        ("2026-03-01T09:00:00", 0),
        ("2026-03-01 09:00", 0),
        ("2026-03-01t09:00:00z", 0),
        ("2026-03-01 09:00:00 UTC", 0),
        ("2026/03/01 09:00:00", 0),
        ("2026-03-01T10:30:00+01:30", 0),
        ("2026-03-01T04:00:00-0500", 0),
        ("2026-03-01T09:00:00.123456789Z", 123_456),
        ("2026-03-01", -9 * HOUR),
        ("20260301", -9 * HOUR),
    ],
)
def test_each_timestamp_format_is_parsed(timestamp, offset, repeat_count):
    assert {row["time"] for row in decode_rows("documents", *[DOCUMENT | {"timestamp": timestamp}] * repeat_count)} == {
        EVENT_TIME + offset
    }


def test_timestamp_formats_can_be_mixed_in_a_batch():
    records = [PREDICTION | {"timestamp": timestamp} for timestamp in (1772355600, 1772355600000, "2026-03-01T09:00Z")]
    assert [row["time"] for row in decode_rows("predictions", *records * 50)] == [EVENT_TIME] * 150


@pytest.mark.parametrize(
    ("timestamp", "reason"),
    [
        ("2099-01-01T00:00:00Z", "future: "),
        ((NOW + DAY) // 10**6 + 1, "future: "),
        (1e300, "future: "),
        ("0001-01-01T00:00:00Z", "before the limit"),
        ("01/02/2026", "cannot read the timestamp '01/02/2026'"),
        ("2026-02-30", "cannot read"),
        ("46082.375", "cannot read"),
        (True, "`timestamp` is wrong"),
    ],
)
def test_an_invalid_timestamp_is_rejected(timestamp, reason):
    assert reason in get_rejection("predictions", PREDICTION | {"timestamp": timestamp})


def test_a_timestamp_one_day_ahead_is_accepted():
    assert decode_rows("documents", DOCUMENT | {"timestamp": (NOW + DAY) // 10**6})[0]["time"] == NOW + DAY


@pytest.mark.parametrize("stream", ["documents", "predictions", "labels", "commands"])
@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"hello", "json: the value is not valid JSON"),
        (b'{"id": "\xff"}', "encoding: the value is not UTF-8"),
        (b"[]", "shape: the record must be a JSON object"),
        (b"null", "shape: the record must be a JSON object"),
        (b"{}", "shape: the record needs"),
        (b"", "json: the value is empty"),
        (b'{"margin": 1}\n{"margin": 2}', "trailing characters"),
        (b"\0\0\0\0\x2a\x04d1\x02", "schema id 42 but is not JSON: if it is Avro or Protobuf"),
        (b"\x0a\x02d1\x10\x01", "Avro or Protobuf"),
    ],
)
def test_an_invalid_value_does_not_affect_its_neighbours(stream, value, reason):
    assert reason in get_rejection(stream, value)


def test_line_breaks_inside_a_value_do_not_shift_positions():
    decoded = decode_values("documents", json.dumps(DOCUMENT, indent=2).encode(), b'{"concepts":', b"[]}", DOCUMENT)
    assert decoded.positions.tolist() == [0, 3]
    assert [rejection.position for rejection in decoded.rejections] == [1, 2]


def test_tombstones_are_skipped_and_counted():
    decoded = decode_values("documents", DOCUMENT, None, DOCUMENT, None)
    assert (decoded.positions.tolist(), decoded.tombstone_count, decoded.rejections) == ([0, 2], 2, [])


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"margin": float("nan")}, "holds NaN"),
        ({"margin": float("-inf")}, "holds Infinity"),
        ({"margin": "nan"}, "`margin` must be finite"),
        ({"margin": "inf"}, "`margin` must be finite"),
        ({"margin": 1e200}, "`margin` must be finite"),
        ({"margin": None}, "needs a value for `margin`"),
        ({"margin": "1,5"}, "`margin` holds text that is not a number"),
        ({"margin": True}, "`margin` is wrong"),
        ({"variance": 0}, "`variance` must be a number above zero"),
        ({"variance": "nan"}, "`variance` must be a number above zero"),
        ({"squared_norm": -1}, "`squared_norm` must be a number above zero"),
        ({"model": ["m"]}, "`model` is wrong"),
    ],
)
def test_an_invalid_field_is_rejected(overrides, reason):
    assert reason in get_rejection("predictions", PREDICTION | overrides)


def test_special_characters_in_tags_are_preserved():
    tags = ["</script><b>", "'; --", "=1+1", "a\0b", "[" * 250, '"{']
    assert decode_rows("documents", DOCUMENT | {"concepts": tags})[0]["concepts"] == tags


def create_nested_value(depth):
    return b'{"concepts": [], "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (DOCUMENT | {"concepts": ["a"] * 100_000}, "`concepts` is over the limit of 1,000 tags"),
        (DOCUMENT | {"padding": "x" * 10_000_000}, "the record is over the limit of 1,048,576 bytes"),
        (create_nested_value(10_000), "the JSON is nested deeper than the limit of 200 levels"),
        (create_nested_value(limits.MAX_NESTING_DEPTH + 1), "the JSON is nested deeper than the limit of 200 levels"),
        (DOCUMENT | {"concepts": ["x" * 257]}, "`concepts` is over the limit of 256 characters"),
        (DOCUMENT | {"corpus": "x" * 257}, "`corpus` is over the limit of 256 characters"),
        (DOCUMENT | {"id": "x" * 1025}, "`id` is over the limit of 1,024 characters"),
    ],
    ids=["tags", "bytes", "deep", "just too deep", "tag", "corpus", "id"],
)
def test_a_rejection_names_the_limit(value, reason):
    assert get_rejection("documents", value) == f"limit: {reason}"


def test_a_record_at_the_limits_is_accepted():
    largest_record = DOCUMENT | {
        "concepts": ["é" * limits.MAX_NAME_LENGTH] * 600,
        "title": "t" * 5000,
        "url": "u" * 5000,
    }
    longest_row, most_tagged_row, _ = decode_rows(
        "documents",
        largest_record,
        DOCUMENT | {"concepts": ["a"] * limits.MAX_TAG_COUNT},
        create_nested_value(limits.MAX_NESTING_DEPTH),
    )
    assert (len(longest_row["title"]), "url" in longest_row, len(most_tagged_row["concepts"])) == (
        limits.MAX_TITLE_LENGTH,
        False,
        limits.MAX_TAG_COUNT,
    )


LONG_TEXT = "\x1b" + "x" * 9000


@pytest.mark.parametrize(
    ("stream", "value"),
    [
        ("predictions", PREDICTION | {"timestamp": LONG_TEXT}),
        ("predictions", PREDICTION | {"margin": LONG_TEXT}),
        ("predictions", {"model": "m", "scores": {LONG_TEXT: "x"}}),
        ("predictions", {"error": LONG_TEXT}),
        ("predictions", {"outputs": [{"name": LONG_TEXT, "data": []}] * 2}),
        ("commands", {"model": "m", "action": LONG_TEXT}),
        ("documents", b"x" * 9000),
    ],
    ids=range(7),
)
def test_a_reason_truncates_the_quoted_value(stream, value):
    reason = get_rejection(stream, value)
    assert len(reason) < 200
    assert reason.isprintable()
