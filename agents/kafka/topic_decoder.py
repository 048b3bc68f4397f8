"""Decodes the records of an input topic, in any format."""

import pyarrow as pa

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.kafka.envelopes import SCHEMA_ID_HEADER
from driftwire.agents.settings import Settings
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.batches import Stream
from driftwire.models.decoding.binary_arrays import list_values
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.envelopes import find_header_values
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.merging import replace_rejections
from driftwire.models.decoding.raw import DecodedBatch, EnvelopeGetter, Values
lazy from driftwire.agents.kafka.schema_registry.client import SchemaRegistry
lazy from driftwire.agents.kafka.schema_registry.transcoder import Transcoder

_MISSING_REGISTRY_ERROR = InvalidRecordError(
    "encoding", f"the value has a `{SCHEMA_ID_HEADER}` header but is not JSON: set DRIFTWIRE_SCHEMA_REGISTRY"
)


class TopicDecoder:
    def __init__(self, stream: Stream, decoder: Decoder, registry: SchemaRegistry | None = None) -> None:
        self.stream = stream
        self.field_mapper = decoder.get_field_mapper(stream)
        self._decoder = decoder
        self._transcoder = Transcoder(registry, stream, decoder) if registry else None

    def decode_values(self, values: Values | pa.Array, get_envelope: EnvelopeGetter) -> DecodedBatch:
        """May block or raise, as `SchemaRegistry.fetch_schema` does."""
        errors = None
        if self._transcoder:
            schema_headers = find_header_values(get_envelope, len(values), SCHEMA_ID_HEADER)
            values, errors = self._transcoder.transcode_values(list_values(values), schema_headers)
        decoded = self._decoder.decode(self.stream, values, get_envelope, get_current_time())
        if errors is None:
            errors = {
                position: _MISSING_REGISTRY_ERROR
                for position, code, _ in decoded.rejections
                if code in ("encoding", "json") and SCHEMA_ID_HEADER in dict(get_envelope(position).headers)
            }
        return replace_rejections(decoded, errors)


def create_schema_registry(settings: Settings) -> SchemaRegistry | None:
    options = settings.schema_registry
    return SchemaRegistry(options) if options.schema_registry else None


def build_topic_decoders(settings: Settings, registry: SchemaRegistry | None) -> dict[str, TopicDecoder]:
    """Return a decoder for each input topic, by name."""
    default_decoder = build_decoder(settings)
    own_decoders = {topic: build_decoder(topic_settings) for topic, topic_settings in settings.by_topic.items()}
    return {
        topic: TopicDecoder(stream, own_decoders.get(topic, default_decoder), registry)
        for stream, topics in settings.kafka.input_topics.items()
        for topic in topics
    }
