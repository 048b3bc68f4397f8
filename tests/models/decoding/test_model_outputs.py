"""The outputs of public libraries and servers, as they write them."""

import base64
import json
import math
import struct

import pytest
from pytest import approx

from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import InputOptions
from tests.models.decoding.helpers import EVENT_TIME, decode_rows, get_rejection

EN, DE = "__label__en", "__label__de"
LOG_ODDS = math.log(9)


def decode_decisions(value, **options):
    rows = decode_rows("predictions", value, model="m", **options)
    return [(row.get("margin") and approx(row["margin"], abs=0.005), row.get("predicted")) for row in rows]


def create_entity(name, score, key="entity_group"):
    return {key: name, "score": score, "word": "Ada", "start": 0, "end": 3}


def create_response(data, shape, datatype="FP32", name="output-0"):
    return {"model_name": "m", "outputs": [{"name": name, "shape": shape, "datatype": datatype, "data": data}]}


def create_token(token, logprob, **alternatives):
    top_logprobs = [{"token": name, "logprob": value} for name, value in alternatives.items()]
    return {"token": token, "logprob": logprob, "bytes": None, "top_logprobs": top_logprobs}


def create_completion(content, *tokens, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content} | message}
    choice["logprobs"] = {"content": tokens, "refusal": None} if tokens else None
    return {"id": "c1", "object": "chat.completion", "created": 1772355600, "model": "llm", "choices": [choice]}


def create_capture(response, encoding="JSON", **metadata):
    payloads = {
        "endpointInput": {"mode": "INPUT", "data": '{"inputs": "late parcel"}', "encoding": "JSON"},
        "endpointOutput": {"mode": "OUTPUT", "data": response, "encoding": encoding},
    }
    metadata |= {"eventId": "e1", "inferenceTime": "2026-03-01T09:00:00Z"}
    return {"captureData": payloads, "eventMetadata": metadata, "eventVersion": "0"}


ZERO_SHOT = {"sequence": "It is down", "labels": ["outage", "billing"], "scores": [0.9, 0.1]}
OUTPUTS = {
    "zero-shot": (ZERO_SHOT, [(LOG_ODDS, "outage")]),
    "zero-shot batch": ([ZERO_SHOT, ZERO_SHOT], [(LOG_ODDS, "outage")] * 2),
    "unrelated labels": ({"scores": [0.1, 0.9], "labels": {"team": "mail"}}, [(LOG_ODDS, "1")]),
    "entities": ([create_entity("PER", 0.99), create_entity("LOC", 0.9)], [(LOG_ODDS, "LOC")]),
    "tokens": ({"scores": [create_entity("B-PER", 0.9, "entity")]}, [(LOG_ODDS, "PER")]),
    "entity batch": ([[], [create_entity("PER", 0.9)]], [(None, "(none)"), (LOG_ODDS, "PER")]),
    "no entities": ({"scores": []}, [(None, "(none)")]),
    "no entities, by their key": ({"entities": [], "text": "Hello"}, [(None, "(none)")]),
    "token log-probabilities": (
        {"scores": [{"token": "billing", "logprob": -0.01}, {"token": "refund", "logprob": -4.7}]},
        [(4.69, "billing")],
    ),
    "class and confidence": ({"predicted": "billing", "confidence": 0.9}, [(LOG_ODDS, "billing")]),
    "class and a confidence in words": ({"predicted": "billing", "confidence": "high"}, [(None, "billing")]),
    "fastText": ([[EN, DE], [0.9, 0.1]], [(LOG_ODDS, EN)]),
    "fastText batch": ([[[EN], [DE]], [[0.9], [0.9]]], [(LOG_ODDS, EN), (LOG_ODDS, DE)]),
    "fastText line": ({"scores": f"{EN} 0.9 {DE} 0.1"}, [(LOG_ODDS, EN)]),
    "fastText above one": ({"scores": {EN: 1.00001, DE: 1e-5}}, [(11.51, EN)]),
    "fastText probabilities above one": ({"probabilities": {EN: 1.00001, DE: 1e-5}}, [(11.51, EN)]),
    "fastText top class above one": ({"scores": [{"label": EN, "score": 1.00001}]}, [(34.54, EN)]),
    "BlazingText": ([{"label": [EN, DE], "prob": [0.9, 0.1]}], [(LOG_ODDS, EN)]),
    "MLflow": (
        {"predictions": [{"label": "POS", "score": 0.9}, {"label": "NEG", "score": 0.9}]},
        [(LOG_ODDS, "POS"), (LOG_ODDS, "NEG")],
    ),
    "boosting batch that sums to nearly one": ({"predictions": [0.99712, 0.00143]}, [(0.997, None), (0.001, None)]),
    "class ids": ({"predictions": [1, 0]}, [(1, None), (0, None)]),
    "class ids in a tensor": (create_response([2, 0], [2, 1], "INT64"), [(2, None), (0, None)]),
    "class names": ({"predictions": ["spam", "ham"]}, [(None, "spam"), (None, "ham")]),
    "class names in a tensor": (create_response(["spam"], [1], "BYTES"), [(None, "spam")]),
    "KServe encoder": ({"predictions": [{"0": 0.1, "1": 0.9}, {"0": 2, "1": -1}]}, [(LOG_ODDS, "1"), (3, "0")]),
    "KServe token classifier": ({"predictions": [[{"0": 1.0, "1": 0.0}, {"0": 0.1, "1": 0.9}]]}, [(LOG_ODDS, "1")]),
    "Triton": (create_response(["2.5:1:spam", "-0.5:0:ham"], [1, 2], "BYTES", "logits"), [(3, "spam")]),
    "Triton without labels or a batch": (create_response(["3.5:1", "2.5:3"], [2], "BYTES"), [(1, "1")]),
    "Triton batch": (create_response(["0.9:1:a:b", "0.9:0:c"], [2, 1], "BYTES"), [(LOG_ODDS, "a:b"), (LOG_ODDS, "c")]),
    "chat": (create_completion(" billing.\n"), [(None, "billing")]),
    "chat with log-probabilities": (
        create_completion("billing", create_token("bill", -0.1, bill=-0.1, Bill=-3, ref=-4.1), create_token("ing", 0)),
        [(4, "billing")],
    ),
    "chat without alternatives": (create_completion("no", create_token("no", math.log(0.9))), [(LOG_ODDS, "no")]),
    "chat in JSON": (create_completion('```json\n{"reason": "x", "label": "spam"}\n```'), [(None, "spam")]),
    "chat in free text": (create_completion("I am sorry to hear that it is late."), [(None, "(text)")]),
    "chat refusal": (create_completion(None, refusal="No."), [(None, "(refusal)")]),
    "chat tool call": (create_completion(None, tool_calls=[{"function": {"name": "refund"}}]), [(None, "refund")]),
    "SageMaker CSV": (create_capture("0.25\n", "CSV"), [(0.25, None)]),
    "SageMaker CSV batch": (create_capture("0.1,0.9\n0.9,0.1", "CSV"), [(LOG_ODDS, "1"), (LOG_ODDS, "0")]),
    "SageMaker CSV with a class": (create_capture("spam,0.9", "CSV"), [(LOG_ODDS, "spam")]),
    "SageMaker base64": (create_capture(base64.b64encode(b"[[0.1, 0.9]]").decode(), "BASE64"), [(LOG_ODDS, "1")]),
    "SageMaker linear learner": (
        create_capture('{"predictions": [{"score": 0.25, "predicted_label": 0}]}'),
        [(0.25, None)],
    ),
}


@pytest.mark.parametrize(("value", "expected"), OUTPUTS.values(), ids=OUTPUTS)
def test_an_output_gives_its_margins_and_classes(value, expected):
    assert decode_decisions(value) == expected


def test_hugging_face_multi_label_scores_are_kept():
    [row] = decode_rows("predictions", [[{"label": "b", "score": 0.9}, {"label": "a", "score": 0.8}]], model="m")
    assert (row["score_names"], row["score_values"]) == (["a", "b"], [0.8, 0.9])


def test_a_completion_gives_its_id_time_model_and_text():
    expected = {"time": EVENT_TIME, "id": "c1", "model": "llm", "predicted": "billing", "text": "billing"}
    completion = create_completion("billing")
    assert decode_rows("predictions", completion, completion | {"text": "Why?"}) == [
        expected,
        expected | {"text": "Why?"},
    ]


def test_an_embeddings_response_gives_a_row_for_each_input():
    vector = [0.5] * 8
    encoded = base64.b64encode(struct.pack("<8f", *[0.25] * 8)).decode()
    items = [{"object": "embedding", "index": 1, "embedding": encoded}, {"index": 0, "embedding": vector}]
    responses = [{"object": "list", "model": "e", "data": data} for data in (items, items[1:])]
    assert [(row["id"], row["embedding"]) for row in decode_rows("predictions", *responses)] == [
        ("t/0/0#0", vector),
        ("t/0/0#1", [0.25] * 8),
        ("t/0/1", vector),
    ]


@pytest.mark.parametrize("fields", [{}, {"scores": "captureData.endpointOutput.data"}])
def test_a_sagemaker_capture_gives_its_id_time_and_text(fields):
    capture = create_capture(json.dumps([{"label": "NEG", "score": 0.91}, {"label": "POS", "score": 0.09}]))
    [row] = decode_rows("predictions", capture, model="m", fields=fields)
    assert (row["id"], row["time"], row["text"], row["predicted"]) == ("e1", EVENT_TIME, "late parcel", "NEG")
    assert row["margin"] == approx(2.31, abs=0.005)


def test_sagemaker_ground_truth_joins_by_the_inference_id():
    [prediction] = decode_rows("predictions", create_capture("0.25", "CSV", inferenceId="i7"), model="m")
    truth = {"groundTruthData": {"data": "1", "encoding": "CSV"}, "eventMetadata": {"eventId": "i7"}}
    [label] = decode_rows("labels", truth, model="m")
    assert (prediction["id"], label["id"], label["label"]) == ("i7", "i7", "1")


@pytest.mark.parametrize(("layout", "expected_count"), [("auto", 1), ("batch", 2)])
def test_score_layout_splits_a_flat_list(layout, expected_count):
    top_classes = [{"label": "POS", "score": 0.9}, {"label": "NEG", "score": 0.8}]
    for value in (top_classes, {"scores": top_classes}, [0.25, 0.75]):
        assert len(decode_decisions(value, score_layout=layout)) == expected_count
    assert len(decode_decisions({"predictions": top_classes}, score_layout="sample")) == 1


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ([], "must be a JSON object"),
        ({"scores": [create_entity("PER", 7)]}, "between 0 and 1"),
        ([[EN], ["high"]], "not a number"),
        (create_response(["2.5:1:a", "b"], [2], "BYTES"), "not value:index:label"),
        ({"choices": [{"message": {"content": 5}}]}, "`choices` is wrong"),
        (create_capture("?", "BASE64"), "not base64"),
        ({"scores": ["high", "low"]}, "`scores`"),
    ],
    ids=range(7),
)
def test_a_malformed_output_is_rejected(value, reason):
    assert reason in get_rejection("predictions", value, decoder=Decoder(InputOptions(model="m")))
