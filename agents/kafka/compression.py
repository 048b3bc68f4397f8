"""Decompresses a record batch's payload, within a limit. aiokafka's own functions have none."""

from collections.abc import Buffer

import cramjam

MAX_DECOMPRESSED_BYTES = 64 << 20  # chosen by hand: 64 times the largest batch that a broker accepts by default

# The Java client frames Snappy blocks as the xerial library does: this magic, two versions, then each length and block.
_XERIAL_MAGIC = b"\x82SNAPPY\0"
_XERIAL_HEADER_BYTES = 16
_XERIAL_LENGTH_BYTES = 4


class UnreadableBatchError(Exception):
    """The message completes the sentence "the record batch ..."."""


def decompress_payload(codec_id: int, payload: memoryview) -> Buffer:
    """`codec_id` is the compression type in a batch's attributes."""
    try:
        match codec_id:
            case 1:
                return cramjam.gzip.decompress(payload, max_output_size=MAX_DECOMPRESSED_BYTES)
            case 2:
                return _decompress_snappy(payload)
            case 3:
                return cramjam.lz4.decompress(payload, max_output_size=MAX_DECOMPRESSED_BYTES)
            case 4:
                return cramjam.zstd.decompress(payload, max_output_size=MAX_DECOMPRESSED_BYTES)
    except cramjam.OutputLimitExceededError:
        raise UnreadableBatchError(f"expands beyond the limit of {MAX_DECOMPRESSED_BYTES:,} bytes") from None
    except cramjam.DecompressionError as error:
        raise UnreadableBatchError(f"cannot be decompressed: {error}") from None
    raise UnreadableBatchError(f"has the unknown compression type {codec_id}")


def _decompress_snappy(payload: memoryview) -> Buffer:
    if payload[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return cramjam.snappy.decompress_raw(payload, max_output_size=MAX_DECOMPRESSED_BYTES)
    output, end = bytearray(), _XERIAL_HEADER_BYTES
    while end < len(payload):
        start = end + _XERIAL_LENGTH_BYTES
        end = start + int.from_bytes(payload[end:start])
        output += cramjam.snappy.decompress_raw(
            payload[start:end], max_output_size=MAX_DECOMPRESSED_BYTES - len(output)
        )
    return output
