import base64
import math

import pytest
from pytest import approx

from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import InputOptions
from driftwire.models.errors import DriftwireError
from tests.models.decoding.helpers import (
    DOCUMENT,
    EVENT_TIME,
    KAFKA_TIME,
    PREDICTION,
    decode_rows,
    decode_values,
    encode_value,
    get_rejection,
)

SPAM, HAM = {"label": "spam", "score": 0.8}, {"label": "ham", "score": 0.2}
LOG_ODDS = approx(math.log(4))
CLOUD_EVENT = {"specversion": "1.0", "id": "e1", "source": "/s", "type": "t", "time": "2026-03-01T09:00:00Z"}
KSERVE_HEADERS = {"ce_id": "5b1e", "ce_time": "2026-03-01T09:00:00Z", "ce_inferenceservicename": "service"}


def decode_decisions(value, **options):
    return [
        (row["id"], row["margin"], row.get("predicted"))
        for row in decode_rows("predictions", value, model="m", **options)
    ]


def create_tensor(name, shape, data, datatype="FP32"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


@pytest.mark.parametrize("value", [SPAM, [SPAM], [HAM, SPAM], [[SPAM, HAM]]])
def test_hugging_face_output_is_adapted(value):
    assert decode_rows("predictions", value, headers={"model": "m"}) == [
        {"time": KAFKA_TIME, "id": "t/0/0", "model": "m", "margin": LOG_ODDS, "predicted": "spam", "is_log_odds": True}
    ]


@pytest.mark.parametrize("value", [[SPAM, SPAM], [[SPAM], [SPAM]], [[SPAM, HAM], [HAM, SPAM]]])
def test_a_hugging_face_batch_gives_a_row_per_sample(value):
    assert decode_decisions(value) == [("t/0/0#0", LOG_ODDS, "spam"), ("t/0/0#1", LOG_ODDS, "spam")]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([[0.2, 0.8]], [("t/0/0", LOG_ODDS, "1")]),
        ([0.2, 0.8], [("t/0/0", LOG_ODDS, "1")]),
        ([-1.3], [("t/0/0", -1.3, None)]),
        ([-1.3, 0.4], [("t/0/0#0", -1.3, None), ("t/0/0#1", 0.4, None)]),
        ([[-0.4, 2.1, 0.3]], [("t/0/0", approx(1.8), "1")]),
        ({"predictions": [[0.8, 0.2]]}, [("t/0/0", LOG_ODDS, "0")]),
    ],
)
def test_scikit_learn_output_is_adapted(value, expected):
    assert decode_decisions(value) == expected


def test_settings_disambiguate_a_flat_array():
    decoder = Decoder(InputOptions(model="m"), ("a", "b", "c"))
    assert decode_decisions([-0.4, 2.1, 0.3], decoder=decoder) == [("t/0/0", approx(1.8), "b")]
    assert decode_decisions([0.8, 0.8], score_scale="probabilities") == [
        ("t/0/0#0", LOG_ODDS, "1"),
        ("t/0/0#1", LOG_ODDS, "1"),
    ]


@pytest.mark.parametrize("data", [[0.2, 0.8, 0.8, 0.2], [[0.2, 0.8], [0.8, 0.2]]])
def test_an_open_inference_response_gives_a_row_per_sample(data):
    outputs = [
        create_tensor("label", [2], [1, 0], "INT64"),
        create_tensor("embedding", [2], [0.5, 0.1]),
        create_tensor("probs", [2, 2], data),
    ]
    response = {"model_name": "spam", "model_version": "3", "id": "r7", "outputs": outputs}
    common_fields = {"time": KAFKA_TIME, "model": "spam", "version": "3", "margin": LOG_ODDS, "is_log_odds": True}
    assert decode_rows("predictions", response) == [
        common_fields | {"id": "r7#0", "predicted": "1"},
        common_fields | {"id": "r7#1", "predicted": "0"},
    ]
    assert decode_values("predictions", PREDICTION, response, PREDICTION).positions.tolist() == [0, 1, 1, 2]


def test_an_outputs_name_gives_its_scale():
    assert decode_decisions({"id": "r", "outputs": [create_tensor("logits", [1, 2], [0.25, 0.75])]}) == [
        ("r", 0.5, "1")
    ]
    assert decode_decisions({"id": "r", "outputs": [create_tensor("log_probs", [1, 2], [-2, -1])]}) == [("r", 1, "1")]
    assert decode_decisions({"id": "r", "outputs": [create_tensor("output-0", [1, 1], [-0.3])]}) == [("r", -0.3, None)]


def test_a_setting_chooses_among_outputs():
    response = {"id": "r", "outputs": [create_tensor("a", [1], [1.5]), create_tensor("b", [1], [2.5])]}
    assert "DRIFTWIRE_INFERENCE_OUTPUT" in get_rejection("predictions", response)
    assert decode_decisions(response, inference_output="b") == [("r", 2.5, None)]


@pytest.mark.parametrize("format_header_name", [str, lambda name: name.replace("_", "-").title()])
def test_kserve_responses_are_adapted_and_requests_skipped(format_header_name):
    headers = {format_header_name(name): text for name, text in KSERVE_HEADERS.items()}
    type_prefix = "org.kubeflow.serving.inference."
    response = decode_rows(
        "predictions",
        {"predictions": [[0.2, 0.8]]},
        headers=headers | {format_header_name("ce_type"): type_prefix + "response"},
    )
    assert response == [
        {
            "time": EVENT_TIME,
            "id": "5b1e",
            "model": "service",
            "margin": LOG_ODDS,
            "predicted": "1",
            "is_log_odds": True,
        }
    ]
    request = decode_values(
        "predictions",
        {"instances": ["hi"]},
        b"\xff",
        headers=headers | {format_header_name("ce_type"): type_prefix + "request"},
    )
    assert (len(request.batch), request.rejections, request.tombstone_count) == (0, [], 2)


def test_textrazor_topics_become_concepts():
    topics = {"topics": [{"id": 0, "label": "Tea", "score": 0.9}, {"id": 1, "label": "Cup", "score": 0.2}]}
    coarse_topics = {"coarseTopics": [{"id": 0, "label": "Culture", "score": 1}]}
    responses = [{"ok": True, "response": response} for response in (topics | coarse_topics, coarse_topics, {})]
    assert [row["concepts"] for row in decode_rows("documents", *responses)] == [["Tea", "Cup"], ["Culture"], []]
    assert decode_rows("documents", responses[0] | {"id": "a1"}, min_topic_score=0.5) == [
        {"time": KAFKA_TIME, "id": "a1", "corpus": "default", "concepts": ["Tea"]}
    ]


@pytest.mark.parametrize(("stream", "record"), [("documents", DOCUMENT), ("predictions", PREDICTION)])
@pytest.mark.parametrize(
    "wrap_record",
    [
        lambda record: {"schema": None, "payload": record},
        lambda record: {"schema": {"type": "string"}, "payload": encode_value(record).decode()},
        lambda record: CLOUD_EVENT | {"time": "2020-01-01T00:00:00Z", "data": record},
        lambda record: CLOUD_EVENT | {"data_base64": base64.b64encode(encode_value(record)).decode()},
        lambda record: b"\0\0\0\0\x2a" + encode_value(record),
        lambda record: b"\0\0\0\0\x2a" + encode_value({"schema": None, "payload": CLOUD_EVENT | {"data": record}}),
        lambda record: b"\xef\xbb\xbf" + encode_value(record),
    ],
)
def test_a_wrapped_record_gives_the_same_rows(stream, record, wrap_record):
    assert decode_rows(stream, wrap_record(record)) == decode_rows(stream, record)


def test_cloud_event_attributes_provide_defaults():
    assert decode_rows("predictions", CLOUD_EVENT | {"model": "m", "data": [SPAM]}) == [
        {"time": EVENT_TIME, "id": "e1", "model": "m", "margin": LOG_ODDS, "predicted": "spam", "is_log_odds": True}
    ]


def test_a_wrapped_tombstone_or_request_is_skipped():
    request = CLOUD_EVENT | {"type": "org.kubeflow.serving.inference.request", "data": {"inputs": []}}
    decoded = decode_values("predictions", {"schema": None, "payload": None}, request)
    assert (decoded.tombstone_count, decoded.rejections) == (2, [])


@pytest.mark.parametrize(
    ("stream", "value", "reason"),
    [
        ("predictions", {"error": "model not ready"}, "producer_error: "),
        ("documents", {"ok": False, "error": "bad key", "response": {}}, "'bad key'"),
        ("predictions", {"outputs": [create_tensor("probs", [2, 2], [0.5] * 3)]}, "do not fill the shape"),
        ("predictions", {"predictions": []}, "holds no predictions"),
        ("predictions", {"outputs": [create_tensor(name, [1], [1], "INT64") for name in "ab"]}, "cannot tell which"),
        ("predictions", [PREDICTION], "a list of records"),
        ("documents", CLOUD_EVENT | {"data_base64": "?"}, "not base64"),
        ("documents", {"schema": None, "payload": "[" * 9000}, "nested deeper"),
        ("documents", {"text": "Tea"}, "DRIFTWIRE_MAPPING"),
    ],
    ids=range(9),
)
def test_an_unrecognized_structure_is_rejected(stream, value, reason):
    assert reason in get_rejection(stream, value, model="m")


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"id": "uuid", "margin": "wx", "predicted": "label"}, {"uuid": "r", "wx": 2, "label": "a"}),
        ({"id": "uuid", "margin": "wx", "predicted": "label"}, {"id": "r", "wx": 2, "label": "a"}),
        ({"id": "request.ids.0", "scores": "out"}, {"request": {"ids": ["r"]}, "out": {"a": 5, "b": 3}}),
        ({"id": "a.b", "predicted": "label.name"}, {"a.b": "r", "margin": 2, "label": {"name": "a"}}),
        ({"id": 'the "id"'}, {'the "id"': "r", "margin": 2, "predicted": "a"}),
    ],
)
def test_the_field_mapping_is_applied(fields, value):
    expected = {"time": KAFKA_TIME, "id": "r", "model": "m", "margin": 2, "predicted": "a"}
    assert (
        decode_rows("predictions", value, {"schema": None, "payload": value}, fields=fields, model="m")
        == [expected] * 2
    )


def test_the_field_mapping_applies_only_to_the_streams_fields():
    fields = {"predicted": "label", "concepts": "tags"}
    assert decode_rows("labels", {"model": "m", "label": "a"}, fields=fields)[0]["label"] == "a"
    assert decode_rows("documents", {"tags": ["a"]}, fields=fields)[0]["concepts"] == ["a"]


def test_mapping_an_unknown_field_raises():
    with pytest.raises(DriftwireError, match="did you mean `concepts`"):
        Decoder(InputOptions(fields={"concept": "tags"}))
