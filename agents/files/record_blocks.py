"""What the reader of each file format yields."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftwire.models.batches import Stream
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.envelopes import EnvelopeColumns
from driftwire.models.decoding.raw import DecodedBatch, Envelope, Positions


@dataclass
class RecordBlock(ABC):
    """Consecutive records of a file."""

    decoder: Decoder
    stream: Stream
    file_name: str
    lines: Sequence[int] | NDArray[np.int64]  # each record's first line, or its row in a Parquet file; from 1
    progress: float  # the fraction of the file read so far

    def get_envelope(self, position: int) -> Envelope:
        return Envelope(f"{self.file_name}:{self.lines[position]}", None, ())

    def create_envelopes(self) -> EnvelopeColumns:
        lines = (
            np.arange(self.lines.start, self.lines.stop) if isinstance(self.lines, range) else np.asarray(self.lines)
        )
        return EnvelopeColumns(self.get_envelope, lines, f"{self.file_name}:")

    @abstractmethod
    def decode(self, now: int) -> DecodedBatch: ...

    @abstractmethod
    def encode_records(self, positions: Positions) -> list[bytes]:
        """Return JSON values that a worker with the same settings decodes alike."""

    def encode_rejected_records(self, positions: Positions) -> list[bytes]:
        return self.encode_records(positions)
