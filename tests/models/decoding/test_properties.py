import json

from hypothesis import given, settings
from hypothesis import strategies as st

from driftwire.models.decoding.raw import Envelope
from driftwire.models.decoding.records import RECORD_TYPES
from driftwire.models.decoding.timestamps import parse_timestamps
from tests.models.decoding.fuzzing import SEEDS, check_file_invariants, check_invariants, create_decoders
from tests.models.decoding.helpers import DOCUMENT, NOW, PREDICTION, decode_values, encode_value

deterministic_settings = settings(max_examples=150, deadline=None, derandomize=True, database=None)

RECORD_FIELDS = sorted({name for record_type in RECORD_TYPES.values() for name in record_type.__struct_fields__})
ADAPTER_FIELDS = (
    "text score outputs data shape name predictions response topics ok error model_name schema payload specversion"
)
VALID_RECORDS = [
    DOCUMENT,
    PREDICTION,
    {"label": 1},
    {"probabilities": [0.2, 0.8]},
    *map(json.loads, [*SEEDS[4:6], SEEDS[8]]),
]
REPEAT_COUNT = 9  # so that a batch is long enough for the vectorized timestamp parser

meaningful_texts = st.sampled_from(["", "a", "1.5", "nan", "mute", "2h", "2026-03-01", "probs", "cops", "{}"])
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(0, 1) | st.floats() | meaningful_texts | st.text(max_size=4)
)
keys = st.sampled_from(RECORD_FIELDS + ADAPTER_FIELDS.split())
json_values = st.recursive(
    scalars, lambda children: st.lists(children, max_size=3) | st.dictionaries(keys, children, max_size=3), max_leaves=6
)
records = st.builds(dict.__or__, st.sampled_from(VALID_RECORDS), st.dictionaries(keys, json_values, max_size=2))
mutated_seeds = st.builds(
    lambda seed, start, length, replacement: seed[:start] + replacement + seed[start + length :],
    st.sampled_from(SEEDS),
    st.integers(0, 120),
    st.integers(0, 3),
    st.binary(max_size=2) | st.sampled_from([b'"', b",", b"[", b"{", b"\n", b"\\", b"'"]),
)
serialized_values = st.none() | st.binary(max_size=12) | mutated_seeds | (records | json_values).map(encode_value)
streams = st.sampled_from(sorted(RECORD_TYPES))
decoders = st.sampled_from(create_decoders())


@deterministic_settings
@given(decoders, st.lists(serialized_values, max_size=6))
def test_a_value_gives_the_same_result_in_any_batch_and_never_raises(decoder, values):
    def decode_batch(stream, batch):
        return decoder.decode(stream, batch, lambda _: Envelope("origin", None, ()), NOW)

    for stream in RECORD_TYPES:
        batched = decode_batch(stream, values * REPEAT_COUNT)
        singles = [decode_batch(stream, [value]) for value in values] * REPEAT_COUNT
        check_invariants(batched, len(values) * REPEAT_COUNT)
        assert batched.batch.to_pylist() == [row for single in singles for row in single.batch.to_pylist()]
        assert batched.positions.tolist() == [index for index, single in enumerate(singles) for _ in single.positions]
        assert batched.rejections == [
            rejection._replace(position=index)
            for index, single in enumerate(singles)
            for rejection in single.rejections
        ]


@deterministic_settings
@given(decoders, records)
def test_the_fast_path_and_the_adapters_agree(decoder, record):
    for stream in RECORD_TYPES:
        direct = decode_values(stream, record, decoder=decoder)
        wrapped = decode_values(stream, {"schema": None, "payload": record}, decoder=decoder)
        if "specversion" not in record:
            assert direct.batch.to_pylist() == wrapped.batch.to_pylist()


@deterministic_settings
@given(
    st.from_regex(
        r"(0000|1600|1969|2026|9999)-(0[0-3]|12)-(01|29|31)"
        r"([T ](09|23|24)(:(00|59)(:(00|59|60)(\.[059]{0,10})?)?)?)?(Z|[+-](01|23|24)(:?(30|60))?)?",
        fullmatch=True,
    )
)
def test_arrow_and_python_parse_a_timestamp_alike(text):
    assert set(parse_timestamps([text] * 100).tolist()) == set(parse_timestamps([text]).tolist())


@deterministic_settings
@given(decoders, streams, st.sampled_from([".csv", ".jsonl"]), mutated_seeds | st.binary(max_size=20))
def test_any_file_is_decoded_or_raises_an_error_that_names_it(tmp_path_factory, decoder, stream, suffix, content):
    path = tmp_path_factory.getbasetemp() / f"fuzzed{suffix}"
    path.write_bytes(content)
    check_file_invariants(path, stream, decoder)
