"""The decoder's input and output types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Headers = Sequence[tuple[str, bytes | None]]
type Values = Sequence[bytes | None]  # None is a tombstone
type Positions = NDArray[np.int64]  # indices into the input: its values, or its table's rows


class Envelope(NamedTuple):
    """A record's transport metadata."""

    origin: str  # such as "topic/0/17" or "file.jsonl:18"; the id of a record that has none
    time: int | None  # microseconds since 1970; the event time of a record without a timestamp
    headers: Headers


type EnvelopeGetter = Callable[[int], Envelope]  # takes a position in the input


class Rejection(NamedTuple):
    position: int  # in the input
    code: str  # one of a small fixed set, so it can be a metric label
    reason: str  # a sentence that names the cause


@dataclass
class DecodedBatch:
    """Rows are in input order. A batched response gives several rows; a tombstone gives none."""

    batch: pa.RecordBatch  # DOCUMENTS, PREDICTIONS or COMMANDS
    positions: Positions  # of each row's record
    rejections: list[Rejection]
    tombstone_count: int  # the number of skipped values, including KServe's request events
