"""Copies a worker group's topics and committed offsets out of one broker and into another, offsets included."""

import lzma

import msgspec
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

TIMEOUT_SECONDS = 60
INPUT_TOPICS = ("documents", "classifier-outputs", "labels", "commands")


class ArchivedRecord(msgspec.Struct):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None


class ArchivedPartition(msgspec.Struct):
    topic: str
    partition: int
    start_offset: int
    committed_offset: int | None
    records: list[ArchivedRecord]


def export_group(broker, prefix):
    """Return the partitions of every topic under `prefix`. Input records below the committed offset are omitted."""
    consumer = Consumer({"bootstrap.servers": broker, "group.id": prefix, "enable.auto.commit": False})
    partitions = []
    for name, topic in sorted(consumer.list_topics(timeout=TIMEOUT_SECONDS).topics.items()):
        for index in sorted(topic.partitions) if name.startswith(f"{prefix}.") else ():
            partition = TopicPartition(name, index)
            start_offset, end_offset = consumer.get_watermark_offsets(partition, TIMEOUT_SECONDS)
            committed_offset = consumer.committed([partition], TIMEOUT_SECONDS)[0].offset
            if name.removeprefix(f"{prefix}.") in INPUT_TOPICS:
                start_offset = max(start_offset, committed_offset)
            consumer.assign([TopicPartition(name, index, start_offset)])
            messages = [consumer.poll(TIMEOUT_SECONDS) for _ in range(start_offset, end_offset)]
            assert [message.offset() for message in messages] == list(range(start_offset, end_offset))
            records = [ArchivedRecord(message.key(), message.value(), message.headers()) for message in messages]
            committed_offset = committed_offset if committed_offset >= 0 else None
            partitions.append(ArchivedPartition(name, index, start_offset, committed_offset, records))
    consumer.close()
    return partitions


def import_group(broker, prefix, partitions):
    """Recreate `partitions` at their original offsets, by writing filler records and then deleting them."""
    admin = AdminClient({"bootstrap.servers": broker})
    partition_counts = {archived.topic: archived.partition + 1 for archived in partitions}
    topics = [
        NewTopic(name, count, 1, config={"max.message.bytes": "8000000"}) for name, count in partition_counts.items()
    ]
    for future in admin.create_topics(topics).values():
        future.result()
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "message.max.bytes": 8_000_000})
    for archived in partitions:
        for record in [ArchivedRecord(None, b"", None)] * archived.start_offset + archived.records:
            producer.produce(archived.topic, record.value, record.key, archived.partition, headers=record.headers)
        assert producer.flush(TIMEOUT_SECONDS) == 0
    starts = [TopicPartition(archived.topic, archived.partition, archived.start_offset) for archived in partitions]
    for future in admin.delete_records(starts).values():
        future.result()
    offsets = [
        TopicPartition(archived.topic, archived.partition, archived.committed_offset)
        for archived in partitions
        if archived.committed_offset is not None
    ]
    consumer = Consumer({"bootstrap.servers": broker, "group.id": prefix})
    consumer.commit(offsets=offsets, asynchronous=False)
    consumer.close()


def write_archive(path, partitions):
    path.write_bytes(lzma.compress(msgspec.msgpack.encode(partitions)))


def read_archive(path):
    return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=list[ArchivedPartition])
