"""Fills the kernels' cache. A kernel compiles at its first call, so generated records take every common path."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random

import msgspec
import pyarrow as pa
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from driftwire.agents.batch.replay import replay
from driftwire.agents.bootstrap import build_decoder, create_pipeline_factory
from driftwire.agents.demo.scenario import JsonObject, generate_scenario
from driftwire.agents.kafka.record_batches import split_batches
from driftwire.agents.kafka.record_columns import read_columns
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import Settings, load_settings
from driftwire.agents.sources import decode_source
from driftwire.models.batches import Stream
from driftwire.models.decoding.codecs.json_values import MIN_TEMPLATE_LENGTH
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, SECOND

_END_TIME = 20_000 * DAY
_PREDICTION_COUNT = 3000  # these two span enough days for a daily cycle to be learnt
_PREDICTION_INTERVAL_SECONDS = 240
_MIXED_INPUT_COUNT = 10  # with both a text and an embedding, for which the input kernel is compiled separately


def compile_kernels() -> None:
    records: dict[Stream, list[JsonObject]] = defaultdict(list)
    for stream, record in generate_scenario(0, _END_TIME):
        records[stream].append(record)
    records["predictions"] += _generate_other_predictions()
    with tempfile.TemporaryDirectory(prefix="driftwire-") as directory:
        (config_path := Path(directory, "driftwire.toml")).touch()  # so that the user's settings do not apply
        settings = load_settings({"DRIFTWIRE_CONFIG": str(config_path)})
        paths = {stream: Path(directory, f"{stream}.jsonl") for stream in records}
        for stream, path in paths.items():
            path.write_bytes(msgspec.json.Encoder().encode_lines(records[stream]))
        replay(paths, Path(directory, "results"), settings)
    _run_worker_pipelines(records, settings)
    _run_columnar_readers(settings)


def _generate_other_predictions() -> Iterator[JsonObject]:
    """Yield what the demo lacks: a daily cycle, a rollout, embeddings that change, and a multi-label model."""
    random = Random(0)
    for index in range(_PREDICTION_COUNT):
        seconds = _END_TIME // SECOND + index * _PREDICTION_INTERVAL_SECONDS
        is_late, cycle = index > 0.8 * _PREDICTION_COUNT, math.sin(math.tau * seconds * SECOND / DAY)
        fields = {"id": index, "timestamp": seconds}
        yield fields | {"model": "cyclic", "version": str(is_late), "margin": random.gauss(5 + cycle - 3 * is_late, 1)}
        embedding = [random.gauss(is_late, 1) for _ in range(16)]
        yield fields | {"model": "tagger", "scores": {name: random.random() for name in "abc"}, "embedding": embedding}
        if index < _MIXED_INPUT_COUNT:
            yield fields | {"model": "search", "text": f"query {index}", "embedding": embedding}


def _run_worker_pipelines(records: dict[Stream, list[JsonObject]], settings: Settings) -> None:
    """Unlike `replay`, a worker checks timestamps and takes checkpoints."""
    for spec in get_monitor_specs():
        stream, create_pipeline = spec.streams[0], create_pipeline_factory(spec, settings)
        pipeline = create_pipeline()
        for chunk in decode_source(records[stream][:1000], stream, build_decoder(settings), _END_TIME):
            pipeline.process_batch(spec.conform_batch(chunk.decoded.batch))
        pipeline.drain_output()
        create_pipeline().restore(unpack_state(pack_state(pipeline.snapshot())))


def _run_columnar_readers(settings: Settings) -> None:
    table = pa.table({"model": ["m"], "logits": [[0.0, 1.0]]})
    list(decode_source(table, "predictions", build_decoder(settings), _END_TIME))
    records = [{"model": "m", "margin": 1}] * MIN_TEMPLATE_LENGTH
    list(decode_source(records, "predictions", build_decoder(settings), _END_TIME))
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=1)  # no compression and no producer id
    builder.append(0, timestamp=0, key=None, value=b"", headers=[])
    list(read_columns(split_batches(bytes(builder.build()), 0)))
