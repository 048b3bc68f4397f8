"""A rejected record, with its origin and the reason."""

from msgspec import Struct

from driftwire.models.batches import Stream
from driftwire.models.decoding.raw import Envelope, Rejection

MAX_ORIGINAL_BYTES = 700_000  # in base64, this still fits Kafka's default record size limit of 1 MB
_PREVIEW_BYTES = 1000  # chosen by hand
# Upper bounds for a header in JSON: a character escaped as \uXXXX, and the brackets, quotes and commas.
_BYTES_PER_HEADER_CHARACTER = 6
_HEADER_OVERHEAD_BYTES = 8


class DeadLetter(Struct, kw_only=True):
    stream: Stream
    origin: str  # topic/partition/offset, or file:line
    code: str
    reason: str
    text: str  # a readable prefix of the value
    original: bytes  # base64 in JSON
    truncated: bool  # if so, the complete record is only at `origin`
    received: int | None = None  # the Kafka record's time, in microseconds
    headers: list[tuple[str, bytes | None]] = []

    @classmethod
    def from_rejection(cls, stream: Stream, value: bytes, envelope: Envelope, rejection: Rejection) -> DeadLetter:
        header_size = sum(
            len(name) * _BYTES_PER_HEADER_CHARACTER + len(content or b"") + _HEADER_OVERHEAD_BYTES
            for name, content in envelope.headers
        )
        truncated = len(value) + header_size > MAX_ORIGINAL_BYTES
        return cls(
            stream=stream,
            origin=envelope.origin,
            code=rejection.code,
            reason=rejection.reason,
            text=bytes(value[:_PREVIEW_BYTES]).decode(errors="replace"),
            original=bytes(value[:MAX_ORIGINAL_BYTES]),
            truncated=truncated,
            received=envelope.time,
            headers=[] if truncated else list(envelope.headers),
        )

    @classmethod
    def from_unreadable_batch(cls, stream: Stream, batch: memoryview, origin: str, reason: str) -> DeadLetter:
        """`original` is the Kafka record batch. It counts as truncated, since it is no value that could be resent."""
        original = bytes(batch[:MAX_ORIGINAL_BYTES])
        return cls(
            stream=stream, origin=origin, code="batch", reason=reason, text="", original=original, truncated=True
        )
