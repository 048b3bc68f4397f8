"""The interface of a codec."""

from typing import Protocol

from driftwire.models.decoding.raw import DecodedBatch, EnvelopeGetter


class Codec[Source](Protocol):
    """Decodes one stream from one input format. It is constructed from the stream's `RecordValidator`.

    A codec needs only a function that deserializes one value into dicts, lists and scalars, and passes it to
    `RecordValidator.build_batch`. It may add a fast path, which must give the same results.
    """

    def decode(self, source: Source, envelope: EnvelopeGetter, now: int) -> DecodedBatch:
        """An invalid record is rejected, and does not affect the others."""
