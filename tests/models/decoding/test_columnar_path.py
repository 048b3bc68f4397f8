"""The columnar path must give exactly what the general path gives, and must take the records that users send."""

import json
import re
from random import Random

import numpy as np
import pyarrow as pa
import pytest

from driftwire.models.decoding.codecs import json_values
from driftwire.models.decoding.codecs.json_layouts import infer_layout
from driftwire.models.decoding.codecs.json_templates import match_columns
from driftwire.models.decoding.columnar import scores
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.envelopes import EnvelopeColumns
from driftwire.models.decoding.limits import MAX_TAG_COUNT
from driftwire.models.decoding.options import InputOptions, MultiLabelModels
from driftwire.models.decoding.raw import Envelope
from driftwire.models.decoding.timestamps import convert_record_timestamp
from driftwire.models.decoding.validator import RecordValidator
from tests.models.decoding.helpers import NOW

SECONDS = 1772355600
CLASSES = ("no", "é", "a")


def draw_probabilities(random, count=3):
    weights = [random.random() for _ in range(count)]
    total = random.choice([1, 1, 1, 0.7]) * sum(weights)  # some are independent sigmoids
    return [min(round(weight / total, random.choice([1, 2, 17, 17])), 1) for weight in weights]


def draw_logits(random):
    return [round(random.gauss(-0.5, 2), random.choice([0, 1, 17])) for _ in range(random.choice([1, 3, 3, 3, 9]))]


def draw_scored(random, count=3):
    pairs = zip(random.sample(CLASSES, count), draw_probabilities(random), strict=False)
    return [{"label": label, "score": score} for label, score in pairs]


OUTPUTS = {
    "margin": lambda random: {"margin": random.gauss(0, 1)},
    "optional fields": lambda random: {
        "margin": random.randrange(-3, 3),
        "predicted": random.choice(["a", 1, True, 0.5]),
        "label": random.choice([None, "a", 0]),
        "variance": 0.4,
        "version": 3,
        "segment": "cafe\u0301",
    },
    "probability": lambda random: {"probabilities": round(random.random(), 1)},
    "probability list": lambda random: {"probabilities": draw_probabilities(random, random.choice([1, 2, 3, 3]))},
    "probability map": lambda random: {"probabilities": dict(zip(CLASSES, draw_probabilities(random), strict=True))},
    "varying maps": lambda random: {
        "scores": {item["label"]: item["score"] for item in draw_scored(random, random.randint(1, 3))}
    },
    "logits": lambda random: {"logits": draw_logits(random)},
    "logit map": lambda random: {"logits": {name: round(random.gauss(0, 2)) for name in CLASSES}},
    "unscaled": lambda random: {"scores": random.choice([draw_logits, draw_probabilities])(random)},
    "unscaled number": lambda random: {"scores": random.choice([0, 0.2, 3.5]), "predicted": "a"},
    "margin and scores": lambda random: {"margin": 1.5, "predicted": random.choice([None, "a"]), "scores": [0.9, 0.8]},
    "scored": lambda random: {"scores": draw_scored(random, random.randint(1, 3))},
    "nested scored": lambda random: {"scores": [draw_scored(random)]},
    "label and score": lambda random: {"label": random.choice(["a", 1, False]), "score": random.random()},
    "class and confidence": lambda random: {"predicted": "a", "label": "b", "confidence": random.random()},
    "score": lambda random: {"score": random.gauss(0, 1)},
    "class": lambda random: {"predicted": random.choice(CLASSES)},
    "text": lambda random: {"text": random.choice(["", "a\nb", "é\\"]), "label": random.choice([None, "a"])},
    "embedding": lambda random: {"margin": 1, "embedding": [random.random() for _ in range(8)]},
}
STREAM_FIELDS = {
    "documents": lambda random: {"concepts": random.sample([*CLASSES, 7, ""], random.randrange(4)), "title": "t"},
    "labels": lambda random: {"label": random.choice(["a", 1, True])},
}
IDENTITIES = [
    lambda index: {"id": f"r{index}", "timestamp": SECONDS + index / 8, "model": "ab"[index % 2]},
    lambda index: {"id": index, "timestamp": "2026-03-01T09:00:00.125Z", "model": 7, "trace": {"hops": [1, "é"]}},
    lambda index: {"id": [index, "r", None][index % 3], "timestamp": [SECONDS * 1000, "2026-03-01"][index % 2]},
    lambda _: {},
]
ODD_KEYS = (
    b"id timestamp model margin predicted label variance version probabilities scores logits labels text embedding "
    b'score confidence error outputs specversion data concepts title url corpus trace uuid (array) \\u006dargin \\"q'
).split()
ODD_MEMBERS = [
    *b"null true 0 -0.0 1 0.5 1.0005 -1e-7 1e51 1e999 1e-999 NaN -Infinity 01 9007199254740993 [] {} [[]]".split(),
    *b'"" "a" "1.5" "null" "\\u0000" "\\ud800" "\\ud83d\\ude00" "\xff" "\\q" "a\nb" "2999-01-01" "0000-01-01"'.split(
        b" "
    ),
    *b'[0.5,0.5] [0.2,null] [2,-1] [0,0] ["a","b"] [[0.1,0.9],[0.6,0.4]] {"a":1,"a":0.2} {"":0.5} [1e50,-1e50]'.split(),
    b'[{"label":"a","score":0.6},{"label":"a","score":0.7}]',
    b'[{"label":1,"score":0.6,"entity":"X"},{"label":1.0,"score":0.4}]',
    b"123456789012345678901234567890",
    b'"%b"' % (b"x" * 2049),
    b"[" * 201 + b"]" * 201,
]
ODD_SCALARS = [
    *b"false tru truee -0 -0e0 -0.5 - 1. .5 1e 1e+ 1E+2 2e-3 1e99 1e100 +1 0.1e1 7.0 -7 00 0x1 4.9e-324".split(),
    *b"9223372036854775808 -9999999999999999999 999999999999999999 1772355600123456789 1772355600.0000005".split(),
    *b'0.1000000000000000055511151231257827 "\xc3\xa9" "e\xcc\x81" "\x7f" "\t" "\\"" "1772355600"'.split(b" "),
    b'"%b"' % (b"x" * 257),
    *(b"", b'"a",', b',"a"', b'"a","b"', b'"a" ,"b"', b'"a",  "b"', b'"a""b"', b'"a",7', b'""'),  # as items of an array
]
TEMPLATE_RECORDS = {
    "margin": b'{"id":7,"timestamp":1772355600,"margin":-1.5,"variance":0.5,"label":true,"version":2,"genre":null}',
    "scored": b'\0\0\0\0\xc8{"id":"r","scores":[{"label":"a","score":0.75},{"score":0.25,"label":1}]}',
    "map": b'{"timestamp": "2026-03-01T09:00:00Z", "model": "m", "probabilities": {"no": 0.25, "a": 0.75}}',
    "list": b'{"logits":[0.5,1,-2],"text":"a b","trace":{"hops":[1,"x"]}}',
    "adapted": b'{"label":"a","score":0.9,"trace":[1,"x"]}',
    "bare": b'[[{"label":"a","score":0.9}]]',
    "documents": b'{"id":"d","concepts":["a", "b,]","c"],"title":"t","authors":["x"]}',
}
HEADERS = [
    [("model", b"b")],
    [("Model", b"\xff")],
    [("ce_id", b"e"), ("ce_source", b"/s")],
    [("Ce-Time", b"2026-03-01T08:00:00Z")],
    [("ce_type", b"x.inference.request")],
]
DECODERS = [
    Decoder(),
    Decoder(InputOptions(model="a"), CLASSES, {"b": ("x", "y")}),
    Decoder(InputOptions(model="a"), multi_label_models=MultiLabelModels(by_model={"a": True})),
    Decoder(InputOptions(model="a", score_scale="logits"), option_overrides={"b": {"score_scale": "probabilities"}}),
    Decoder(InputOptions(model="a", score_scale="margins"), option_overrides={"b": {"score_layout": "batch"}}),
    Decoder(InputOptions(model="a", fields={"predicted": "label"})),
    Decoder(InputOptions(model="a", fields={"margin": "score", "version": "id"})),
]


def damage_value(random, value):
    member = b'"%b":%b' % (random.choice(ODD_KEYS), random.choice(ODD_MEMBERS))
    position = random.randrange(len(value))
    return random.choice(
        [
            *[value[:-1] + b"," + member + b"}", b"{" + member + b"," + value[1:]] * 6,  # the key may be a duplicate
            value[:position] + random.choice([b"", b"\n", b"\xff", b'"', b"0"]) + value[position + 1 :],
            value + random.choice([value, b"\n" + value, b" \n"]),
            random.choice([b"\0\0\0\0\1", b"\xef\xbb\xbf", b" "]) + value,
            random.choice([None, b"", value[:position], *ODD_MEMBERS]),
        ]
    )


def create_envelopes(headers):
    """`headers` are those of each record."""
    timestamps = np.resize([SECONDS * 1000, -1, SECONDS, SECONDS * 10**9 + 1999, 10**16], len(headers))
    return EnvelopeColumns(
        lambda index: Envelope(f"t/0/{index}", convert_record_timestamp(int(timestamps[index])), headers[index]),
        np.arange(len(headers)),
        "t/0/",
        timestamps=timestamps,
        encoded_headers=pa.array(map(repr, headers)) if any(headers) else None,
    )


def set_min_columnar_length(length, monkeypatch):
    monkeypatch.setattr(json_values, "MIN_COLUMNAR_LENGTH", length)
    monkeypatch.setattr(json_values, "MIN_COLUMNAR_LENGTH_WITHOUT_SCORES", length)


def check_paths_agree(random, stream, create_fields, monkeypatch):
    create_identity, other_fields = random.choice(IDENTITIES), random.choice([create_fields, *OUTPUTS.values()])
    is_bare = random.random() < 0.3 and "scores" in create_fields(random)
    prefix, values = random.choice([b""] * 9 + [b"\0\0\0\0\1"]), []
    for index in range(60):
        fields = (other_fields if random.random() < 0.15 else create_fields)(random)
        value = json.dumps(fields.get("scores") if is_bare else create_identity(index) | fields).encode()
        values.append(damage_value(random, value) if random.random() < 0.2 else prefix + value)
    header_share = random.choice([0, 0.2])
    envelopes = create_envelopes([random.choice(HEADERS) if random.random() < header_share else [] for _ in values])
    decoder, results = random.choice(DECODERS), []
    monkeypatch.setattr(json_values, "MIN_TEMPLATE_LENGTH", random.choice([0, len(values) + 1]))
    for min_length in (5, len(values) + 1):
        set_min_columnar_length(min_length, monkeypatch)
        codec = decoder._value_codecs[stream]  # `Decoder.decode` would recover from an exception
        decoded = codec.decode(values, random.choice([envelopes, envelopes.get_envelope]), NOW)
        decoded.batch.validate(full=True)
        rows = list(zip(decoded.positions.tolist(), decoded.batch.to_pylist(), strict=True))
        results.append((rows, decoded.rejections, decoded.tombstone_count, decoded.batch.schema))
    assert results[0] == results[1]


@pytest.mark.parametrize("name", [*OUTPUTS, *STREAM_FIELDS])
def test_both_paths_give_the_same_rows_and_rejections(name, monkeypatch):
    monkeypatch.setattr(scores, "_MIN_GROUP_LENGTH", 10)
    random, stream = Random(name), name if name in STREAM_FIELDS else "predictions"
    for _ in range(10):
        check_paths_agree(random, stream, (OUTPUTS | STREAM_FIELDS)[name], monkeypatch)


@pytest.mark.parametrize("name", TEMPLATE_RECORDS)
def test_a_template_reads_each_scalar_as_the_general_path_does(name, monkeypatch):
    value = TEMPLATE_RECORDS[name]
    scalars = re.finditer(rb'(?<=[:\[,]) ?("[^"]*"|[\w.-]+)(?=[,\]}])', value)
    variants = [
        value[: scalar.start(1)] + member + value[scalar.end(1) :]
        for scalar in scalars
        for member in (*ODD_MEMBERS, *ODD_SCALARS)
        if b"\xff" not in member  # it would make the whole batch skip the template
    ]
    variants += [value[:length] for length in range(len(value))] + [value + b" ", value + b"}", None]
    variants += [
        re.sub(rb'\["a.*"c"', b"[" + b",".join([b'"a"'] * count), value) for count in (0, 1, MAX_TAG_COUNT + 1)
    ]
    values, stream = [value] * 3 * len(variants) + variants, name if name in STREAM_FIELDS else "predictions"
    envelopes, results = create_envelopes([[]] * len(values)), []
    monkeypatch.setattr(json_values, "MIN_TEMPLATE_LENGTH", 0)
    monkeypatch.delattr(json_values, "parse_columns")  # so that the columnar pass must use the template
    for min_length in (len(values), len(values) + 1):
        set_min_columnar_length(min_length, monkeypatch)
        decoded = DECODERS[1]._value_codecs[stream].decode(values, envelopes, NOW)
        results.append((repr(decoded.batch.to_pydict()), decoded.positions.tolist(), decoded.rejections))
    assert results[0] == results[1]


def test_a_template_takes_any_number_of_tags():
    tag_lists = [["a", "b"], [], ["é"], ["", "c, d", "e"]]
    values = [json.dumps({"concepts": tags}, ensure_ascii=False).encode() for tags in tag_lists]
    layout = infer_layout(values, Decoder()._value_codecs["documents"]._validator)
    for indices in (np.arange(4), np.array([1])):
        columns = match_columns(pa.array(values, pa.large_binary()).take(indices), indices, values[0], layout)
        assert columns.by_field["concepts"].to_pylist() == [tag_lists[index] for index in indices]


@pytest.mark.parametrize(
    "name", [*sorted(OUTPUTS.keys() - {"margin and scores"}), *STREAM_FIELDS, "bare", "two shapes"]
)
def test_only_the_invalid_records_take_the_general_path(name, monkeypatch):
    build_batch, general_values = RecordValidator.build_batch, []

    def record_values(validator, records, values, *arguments):
        general_values.extend(values)
        return build_batch(validator, records, values, *arguments)

    def create_record(index):
        if name == "bare":
            return draw_scored(random)
        shape = ["margin", "class"][index % 2] if name == "two shapes" else name
        return IDENTITIES[len(name) % len(IDENTITIES)](index) | (OUTPUTS | STREAM_FIELDS)[shape](random)

    monkeypatch.setattr(RecordValidator, "build_batch", record_values)
    set_min_columnar_length(20, monkeypatch)
    random, stream = Random(0), name if name in STREAM_FIELDS else "predictions"
    values = [json.dumps(create_record(index)).encode() for index in range(100)]
    values[0], values[77] = invalid_values = b"{", b'{"margin": NaN}'
    envelopes = create_envelopes([[("model", b"m")]] * len(values))
    envelopes.timestamps[:] = SECONDS
    decoded = Decoder().decode(stream, values, envelopes, NOW)
    assert (len(decoded.batch), *general_values) == (98, *invalid_values)
