"""Decodes a finite source of records in chunks: a file, an Arrow table or a list of dictionaries."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from driftwire.agents.files.decoding import decode_file
from driftwire.agents.files.record_blocks import RecordBlock
from driftwire.models.batches import Stream
from driftwire.models.decoding.dead_letters import DeadLetter
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.envelopes import EnvelopeColumns
from driftwire.models.decoding.raw import DecodedBatch, Envelope
from driftwire.models.errors import DriftwireError

type Source = Path | pa.Table | list[Any]

TABLE_CHUNK_LENGTH = 65_536
MAX_TABLE_CHUNK_BYTES = 2**23  # chosen by hand; it shortens the chunks of a table that has texts or embeddings
LIST_CHUNK_LENGTH = 8192  # chosen by hand, to amortise the fixed cost of a batch


class InputChunk(NamedTuple):
    stream: Stream
    block: RecordBlock | None  # if the source is a file
    decoded: DecodedBatch
    rejected: list[DeadLetter]
    progress: float  # the fraction of the source read so far


def decode_source(source: Source, stream: Stream, decoder: Decoder, now: int) -> Iterator[InputChunk]:
    if isinstance(source, Path):
        for block, decoded in decode_file(source, stream, decoder, now):
            positions = [rejection.position for rejection in decoded.rejections]
            values = block.encode_rejected_records(np.array(positions)) if positions else []
            get_value = dict(zip(positions, values, strict=True)).__getitem__
            rejected = _create_dead_letters(stream, decoded, get_value, block.get_envelope)
            yield InputChunk(stream, block, decoded, rejected, block.progress)
        return
    chunk_length = LIST_CHUNK_LENGTH if isinstance(source, list) else _get_table_chunk_length(source)
    for start in range(0, len(source), chunk_length):
        rows = source[start : start + chunk_length]
        indices = np.arange(start, start + len(rows))
        get_envelope = EnvelopeColumns(partial(_get_envelope, stream, start), indices, f"{stream}[", "]")
        if isinstance(rows, list):
            values = _encode_records(rows, get_envelope)
            decoded = decoder.decode(stream, values, get_envelope, now)
            rejected = _create_dead_letters(stream, decoded, values.__getitem__, get_envelope)
        else:
            decoded = decoder.decode_table(stream, rows, get_envelope, now)
            rejected = _create_dead_letters(stream, decoded, partial(_encode_table_row, rows), get_envelope)
        yield InputChunk(stream, None, decoded, rejected, (start + len(rows)) / len(source))


def _get_table_chunk_length(table: pa.Table) -> int:
    return int(min(TABLE_CHUNK_LENGTH, MAX_TABLE_CHUNK_BYTES * len(table) // (table.nbytes + 1) + 1))


def _get_envelope(stream: Stream, start: int, position: int) -> Envelope:
    return Envelope(f"{stream}[{start + position}]", None, ())


def _create_dead_letters(
    stream: Stream, decoded: DecodedBatch, get_value: Callable[[int], bytes], get_envelope: Callable[[int], Envelope]
) -> list[DeadLetter]:
    return [
        DeadLetter.from_rejection(stream, get_value(rejection.position), get_envelope(rejection.position), rejection)
        for rejection in decoded.rejections
    ]


def _encode_records(records: list[Any], get_envelope: Callable[[int], Envelope]) -> list[bytes]:
    """msgspec writes NaN as null, so it is a missing value here, as it is in pandas."""
    encode = msgspec.json.Encoder(enc_hook=_to_json_value).encode
    values: list[bytes] = []
    try:
        values.extend(map(encode, records))
    except (TypeError, ValueError, RecursionError) as error:
        raise DriftwireError(f"{get_envelope(len(values)).origin} has no JSON form: {error}") from None
    return values


def _to_json_value(value: Any) -> object:
    if hasattr(value, "tolist") and not isinstance(value, datetime | np.datetime64):  # an array or a NumPy scalar
        return value.tolist()
    return None if str(value) in ("<NA>", "NaT") else str(value)  # pandas' missing values, without importing it


def _encode_table_row(table: pa.Table, position: int) -> bytes:
    """The standard library's encoder keeps NaN, which may be why the row was rejected."""
    return json.dumps(table.slice(position, 1).to_pylist()[0], default=str).encode()
