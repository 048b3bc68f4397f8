"""Confines an unexpected exception during decoding to the record that causes it."""

from typing import Any

import numpy as np

from driftwire.models.batches import concat_batches
from driftwire.models.decoding.codecs.codec import Codec
from driftwire.models.decoding.errors import describe_argument
from driftwire.models.decoding.raw import DecodedBatch, EnvelopeGetter, Rejection
from driftwire.models.errors import DriftwireError


def decode_with_isolation(codec: Codec[Any], source: Any, envelope: EnvelopeGetter, now: int) -> DecodedBatch:
    """Like `codec.decode`, but bisect a `source` (a sequence or a table) that raises, and reject the record at fault.

    A `DriftwireError` is the caller's error and a `MemoryError` is the machine's, so both propagate.
    """
    try:
        return codec.decode(source, envelope, now)
    except DriftwireError, MemoryError:
        raise
    except Exception as error:
        if not len(source):
            raise
        reason = f"decoding failed with {describe_argument(error)}, which is a fault in driftwire: please report it"

    if len(source) == 1:
        empty = codec.decode(source[:0], envelope, now)
        return DecodedBatch(empty.batch, empty.positions, [Rejection(0, "internal", reason)], 0)
    middle = len(source) // 2
    first = decode_with_isolation(codec, source[:middle], envelope, now)
    second = decode_with_isolation(codec, source[middle:], lambda position: envelope(middle + position), now)
    return DecodedBatch(
        concat_batches([first.batch, second.batch]),
        np.concatenate([first.positions, second.positions + middle]),
        first.rejections + [each._replace(position=each.position + middle) for each in second.rejections],
        first.tombstone_count + second.tombstone_count,
    )
