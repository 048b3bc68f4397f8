"""Invariants for any input, shared by the property tests and the coverage-guided fuzzer.

pip install atheris && python -m tests.models.decoding.fuzzing -max_total_time=300

driftwire is imported inside the functions, so that atheris can instrument it first.
"""

import math
import sys
import tempfile
from pathlib import Path

MAX_REASON_BYTES = 700
CONTENT_COLUMNS = ("margin", "predicted", "label", "text", "embedding")
SEEDS = [
    b'{"id": "a", "timestamp": "2026-03-01T09:00:00Z", "concepts": ["Police", 1], "title": "t", "corpus": "c"}',
    b'{"id": 1, "timestamp": 1772355600, "model": "m", "margin": -1.7, "variance": 0.4, "label": true}',
    b'{"model": "m", "probabilities": {"a": 0.1, "b": 0.9}, "logits": [[1, 2], [3, 4]], "scores": 1}',
    b'[[{"label": "a", "score": 0.9}, {"label": 1, "score": 0.1}]]',
    b'{"model_name": "m", "outputs": [{"name": "probs", "shape": [2, 1], "datatype": "FP32", "data": [0.2, 0.8]}]}',
    b'{"ok": true, "response": {"topics": [{"label": "Tea", "score": 0.9}]}, "text": "cops"}',
    b'\0\0\0\0*{"schema": null, "payload": {"specversion": "1.0", "id": "e", "data": {"predictions": [1.5]}}}',
    b'{"specversion": "1.0", "data_base64": "eyJ0ZXh0IjoiVVMifQ==", "x": {"y": [1]}}',
    b'{"action": "mute", "model": "m", "duration": "2h", "by": "ops"}',
    b"id,timestamp,concepts,scores,label\n1,20260301,\"['a', 'b\\n']\",\"{'a': 0.2}\",1.0\n,,\"{a,b}\",[0.1 0.9],NA\n",
    b"Margin;probabilities.a;probabilities.b;action;incident;text\r\n1,5;0,2;0,8;ack;i;cops\r\n",
]


def create_decoders():
    from driftwire.models.decoding.decoder import Decoder
    from driftwire.models.decoding.options import InputOptions
    from driftwire.models.decoding.taxonomy import Taxonomy

    options = InputOptions(model="m", fields={"id": "x.y.0", "predicted": "label"}, score_scale="logits")
    return [Decoder(InputOptions(model="m")), Decoder(options, ("a", "b", "c"), None, Taxonomy([("cops", "US")]))]


def check_invariants(decoded, value_count):
    """Each value is accepted, rejected or skipped exactly once, and the batch meets its schema's constraints."""
    from driftwire.models.times import format_time

    decoded.batch.validate(full=True)
    accepted = decoded.positions.tolist()
    rejected = [rejection.position for rejection in decoded.rejections]
    assert accepted == sorted(accepted) and len(accepted) == len(decoded.batch)
    assert len(set(accepted)) + len(rejected) == len({*accepted, *rejected}) == value_count - decoded.tombstone_count
    for rejection in decoded.rejections:
        assert len(rejection.reason.encode()) < MAX_REASON_BYTES and rejection.reason.isprintable()
    for row in decoded.batch.to_pylist():
        assert format_time(row["time"])
        assert all(row[field.name] is not None for field in decoded.batch.schema if not field.nullable)
        assert all(math.isfinite(value) for value in row.values() if isinstance(value, float))
        assert all(row.get(name) is None or row[name] > 0 for name in ("variance", "squared_norm"))
        assert "margin" not in row or any(row[name] is not None for name in CONTENT_COLUMNS)
        assert len(row.get("score_names") or ()) == len(row.get("score_values") or ())


def check_file_invariants(path, stream, decoder):
    from driftwire.agents.files.decoding import decode_file
    from driftwire.models.errors import DriftwireError
    from tests.models.decoding.helpers import NOW

    try:
        for chunk, decoded in decode_file(path, stream, decoder, NOW):
            check_invariants(decoded, len(chunk.lines))
    except DriftwireError as error:
        assert str(error).startswith(str(path)) and str(error).isprintable()


def main():
    import atheris

    with atheris.instrument_imports(include=["driftwire"]):
        import driftwire.agents.files.decoding  # noqa: F401
        from tests.models.decoding.helpers import decode_values

    decoders = create_decoders()
    with tempfile.TemporaryDirectory() as directory:
        corpus_directory, csv_path = Path(directory, "corpus"), Path(directory, "input.csv")
        corpus_directory.mkdir()
        for index, seed in enumerate(SEEDS):
            (corpus_directory / str(index)).write_bytes(seed)

        def check_input(value):
            is_csv = b"\n" in value
            if is_csv:
                csv_path.write_bytes(value)
            for decoder in decoders:
                for stream in ("documents", "predictions", "labels", "commands"):
                    check_invariants(decode_values(stream, value, decoder=decoder), 1)
                    if is_csv:
                        check_file_invariants(csv_path, stream, decoder)

        atheris.Setup([*sys.argv, str(corpus_directory)], check_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
