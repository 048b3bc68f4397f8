"""Merges the results of decoding one input in parts or in stages."""

from collections.abc import Mapping, Sequence

import numpy as np

from driftwire.models.batches import concat_batches, take_rows
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.raw import DecodedBatch, Positions, Rejection


def merge_decoded_batches(parts: Sequence[tuple[DecodedBatch, Positions]]) -> DecodedBatch:
    """Each part comes with the position in the whole input of each of its records. The result is in input order."""
    positions = np.concatenate([input_positions[decoded.positions] for decoded, input_positions in parts])
    order = np.argsort(positions, kind="stable")
    batch = concat_batches([decoded.batch for decoded, _ in parts if len(decoded.batch)] or [parts[0][0].batch])
    if (positions[1:] < positions[:-1]).any():
        batch = take_rows(batch, order)
    rejections = [
        rejection._replace(position=int(input_positions[rejection.position]))
        for decoded, input_positions in parts
        for rejection in decoded.rejections
    ]
    tombstone_count = sum(decoded.tombstone_count for decoded, _ in parts)
    return DecodedBatch(batch, positions[order], sorted(rejections), tombstone_count)


def merge_remainder(
    accepted_parts: Sequence[DecodedBatch], remainder: DecodedBatch, positions: Positions
) -> DecodedBatch:
    """Merge the results of the columnar path with that of the general path for the records at `positions`."""
    parts = [(DecodedBatch(part.batch, np.arange(len(part.batch)), [], 0), part.positions) for part in accepted_parts]
    return merge_decoded_batches([*parts, (remainder, positions)])


def replace_rejections(decoded: DecodedBatch, errors: Mapping[int, InvalidRecordError]) -> DecodedBatch:
    """Give the rejections at the positions of `errors` the reason that an earlier stage found. Modifies `decoded`."""
    for index, (position, _, _) in enumerate(decoded.rejections):
        if error := errors.get(position):
            decoded.rejections[index] = Rejection(position, error.code, error.reason)
    return decoded
