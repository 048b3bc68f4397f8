"""The envelopes of a whole batch, for the steps that would be slow with one `Envelope` for each record."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.decoding.raw import Envelope, EnvelopeGetter, Positions


@dataclass(frozen=True)
class EnvelopeColumns:
    """An `EnvelopeGetter` that also describes its envelopes as columns."""

    get_envelope: EnvelopeGetter
    origin_numbers: NDArray[np.int64]
    origin_prefix: str
    origin_suffix: str = ""
    timestamps: NDArray[np.int64] | None = None  # as `convert_record_timestamp` takes them; None if no record has one
    # Equal only where the headers are, and containing each header's name. None if no record has a header.
    encoded_headers: pa.Array | None = None

    def __call__(self, position: int) -> Envelope:
        return self.get_envelope(position)

    def format_origins(self, positions: Positions) -> pa.Array:
        numbers = pa.array(self.origin_numbers[positions]).cast(pa.string())
        return pc.binary_join_element_wise(self.origin_prefix, numbers, self.origin_suffix, "")


def group_by_headers(envelope: EnvelopeGetter, positions: Positions) -> tuple[list[int], NDArray[np.int64]]:
    """Group `positions` whose headers are known to be equal. Return one of each group, and each one's group index."""
    if not isinstance(envelope, EnvelopeColumns):
        return positions.tolist(), np.arange(len(positions))
    if envelope.encoded_headers is None:
        return positions[:1].tolist(), np.zeros(len(positions), np.int64)
    encoded = envelope.encoded_headers.take(positions).dictionary_encode()
    group_indices, representatives = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
    representatives[group_indices] = positions
    return representatives.tolist(), group_indices


def find_header_values(envelope: EnvelopeGetter, record_count: int, name: str) -> dict[int, bytes | None]:
    """Return the value of the header `name` by position, for the records that have it."""
    if not isinstance(envelope, EnvelopeColumns):
        positions = np.arange(record_count)
    elif envelope.encoded_headers is None:
        return {}
    else:
        positions = np.flatnonzero(pc.match_substring(envelope.encoded_headers, name).to_numpy(zero_copy_only=False))
    representatives, group_indices = group_by_headers(envelope, positions)
    headers = [dict(envelope(position).headers) for position in representatives]
    pairs = zip(positions.tolist(), group_indices.tolist(), strict=True)
    return {position: headers[group][name] for position, group in pairs if name in headers[group]}
