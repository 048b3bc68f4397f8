"""Produces dead letters to their input topics again."""

from typing import NamedTuple

from driftwire.agents.kafka.envelopes import ORIGIN_HEADER, ORIGIN_TIME_HEADER
from driftwire.agents.kafka.sender import InputRecord, open_sender
from driftwire.agents.kafka.subscriptions import read_dead_letters
from driftwire.agents.kafka.topic_decoder import TopicDecoder, build_topic_decoders, create_schema_registry
from driftwire.agents.kafka.topics import Topic, Topics
from driftwire.agents.settings import Settings
from driftwire.models.decoding.dead_letters import DeadLetter
from driftwire.models.decoding.raw import Envelope

_SEND_BATCH_LENGTH = 1000  # records; chosen by hand to bound memory


class ResendCounts(NamedTuple):
    sent: int
    still_rejected: int


async def resend_dead_letters(settings: Settings) -> ResendCounts:
    """Resend the dead letters that the decoder accepts under `settings`."""
    decoders_by_topic = build_topic_decoders(settings, create_schema_registry(settings))
    topics = Topics(settings.kafka)
    sent_count = rejected_count = 0
    async with open_sender(settings.kafka, to_all_topics=True) as sender:
        pending_records: list[InputRecord] = []
        async for dead_letter in read_dead_letters(settings.kafka):
            topic = _select_topic(dead_letter, topics, settings)
            if not topic or dead_letter.truncated or not _is_accepted(dead_letter, decoders_by_topic[topic.name]):
                rejected_count += 1
                continue
            pending_records.append(_build_input_record(dead_letter, topic))
            sent_count += 1
            if len(pending_records) == _SEND_BATCH_LENGTH:
                await sender.send(pending_records)
                pending_records = []
        await sender.send(pending_records)
    return ResendCounts(sent_count, rejected_count)


def _select_topic(dead_letter: DeadLetter, topics: Topics, settings: Settings) -> Topic | None:
    """Return the record's own topic or, if that is no longer read, the first that has no settings of its own."""
    stream_topics, origin_topic = topics.inputs[dead_letter.stream], dead_letter.origin.partition("/")[0]
    own_topics = [topic for topic in stream_topics if topic.name == origin_topic]
    return next(iter(own_topics or (topic for topic in stream_topics if topic.name not in settings.by_topic)), None)


def _is_accepted(dead_letter: DeadLetter, decoder: TopicDecoder) -> bool:
    envelope = Envelope(dead_letter.origin, dead_letter.received, dead_letter.headers)
    decoded = decoder.decode_values([dead_letter.original], lambda _: envelope)
    return not decoded.rejections


def _build_input_record(dead_letter: DeadLetter, topic: Topic) -> InputRecord:
    """The origin headers preserve a record's default id and timestamp, so that a second resend is deduplicated."""
    headers = [
        *dead_letter.headers,
        (ORIGIN_HEADER, dead_letter.origin.encode()),
        (ORIGIN_TIME_HEADER, str(dead_letter.received or "").encode()),
    ]
    return topic, b"", dead_letter.original, headers
