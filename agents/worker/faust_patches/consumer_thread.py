"""The part of the consumer that calls aiokafka: fetching, seeking, committing and checking group membership."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Collection, Mapping

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors
from aiokafka.consumer.fetcher import OffsetResetStrategy
from aiokafka.consumer.subscription_state import Assignment
from faust.transport.consumer import RecordMap
from faust.transport.drivers import aiokafka as aiokafka_driver

from driftwire.agents.kafka.connection import BROKER_ERRORS
from driftwire.agents.kafka.log_positions import LogPosition, PositionValidator
from driftwire.agents.kafka.raw_fetches import RawFetch, install_raw_fetches
from driftwire.agents.kafka.record_batches import UnreadableRange
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.models.errors import DriftwireError

# Faust logs under the module name of each subclass, so `agents.logs` treats this package as a library.
log = logging.getLogger("driftwire.agents.worker")

# All chosen by hand.
_LONG_POLL_MS = 200  # each step of a rebalance queues behind a fetch, and Faust's default wait is 1.5 s
_SHORT_POLL_SECONDS = 0.02
_COMMIT_TIMEOUT_SECONDS = 5
_IDLE_VALIDATION_INTERVAL_SECONDS = 5
# A `FetchedBatch` has a fixed cost, so after a fetch of this many offsets the broker accumulates a larger one.
_HIGH_RATE_BATCH_LENGTH = 10
_HIGH_RATE_FETCH_MIN_BYTES = 500_000
_HIGH_RATE_FETCH_MAX_WAIT_MS = 40

_REMEDIES_BY_FATAL_GROUP_ERROR = {
    errors.GroupAuthorizationFailedError: "let its user read the consumer group named by DRIFTWIRE_TOPIC_PREFIX",
    errors.InvalidSessionTimeoutError: "set DRIFTWIRE_SESSION_TIMEOUT within the range that the broker allows",
    errors.InconsistentGroupProtocolError: (
        "restart it if workers with other settings have joined; "
        "if another program uses its consumer group, change DRIFTWIRE_TOPIC_PREFIX"
    ),
}


class BatchConsumerThread(aiokafka_driver.AIOKafkaConsumerThread):
    """Its coroutines run in the thread that owns the aiokafka consumer.

    A source partition is one that an agent reads. The others are changelog partitions, which table recovery reads.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.input_topics: Collection[str] = ()
        self._positions: dict[TopicPartition, LogPosition] = {}  # of each source partition's next `FetchedBatch`
        self._unreported_partitions: set[TopicPartition] = set()  # those with no `FetchedBatch` since the rewind
        self._rewound_assignment: Assignment | None = None  # the assignment to which both of those apply
        self._reset_counts: Counter[TopicPartition] = Counter()
        self._next_idle_validation_time = 0.0

    def _create_worker_consumer(self, transport: aiokafka_driver.Transport) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = _LONG_POLL_MS
        consumer._value_deserializer = install_raw_fetches()
        self._validator = PositionValidator(consumer._client, self.input_topics)
        return consumer

    async def _fetch_records(
        self,
        consumer: AIOKafkaConsumer,
        active_partitions: set[TopicPartition],
        timeout: float | None = None,
        max_records: int | None = None,
    ) -> RecordMap:
        """Return changelog records, and at most one record for each source partition: a `FetchedBatch`."""
        assignment = consumer._subscription.subscription.assignment
        # Recovery resumes the source partitions shortly before it rewinds them, so fetch only rewound ones.
        is_rewound = assignment is self._rewound_assignment
        source_partitions = set(self._positions) & active_partitions if is_rewound else set()
        changelog_partitions = {tp for tp in set(active_partitions) if tp.topic in self.app.tables.changelog_topics}
        partitions = source_partitions | changelog_partitions
        if not partitions or assignment is None or not assignment.active:
            await asyncio.sleep(_SHORT_POLL_SECONDS)
            return {}

        poll_timeout = timeout if source_partitions and not self._unreported_partitions else _SHORT_POLL_SECONDS
        fetch = asyncio.ensure_future(self._fetch_batches(consumer, assignment, partitions, poll_timeout))
        # A fetch that outlives its assignment would take records from the next one, which Faust then drops.
        await asyncio.wait([fetch, assignment.unassign_future], return_when=asyncio.FIRST_COMPLETED)
        if not assignment.active:
            fetch.cancel()
            return {}
        return fetch.result()

    async def _fetch_batches(
        self, consumer: AIOKafkaConsumer, assignment: Assignment, partitions: set[TopicPartition], timeout: float | None
    ) -> RecordMap:
        responses = await super()._fetch_records(consumer, partitions, timeout)
        positions = self._positions  # a rewind replaces the dictionary
        records_by_partition = {
            partition: _read_changelog_records(partition, raw_fetch)
            for partition, [raw_fetch] in responses.items()
            if partition.topic in self.app.tables.changelog_topics
        }
        fetches = {}
        for partition in partitions & positions.keys():
            if partition in responses:
                [fetches[partition]] = responses[partition]
            elif (partition_state := assignment.state_value(partition)).has_valid_position:
                fetches[partition] = RawFetch(partition_state.position, [])

        # A recreated topic causes neither records nor an error while its end offset equals the position.
        if validates_idle := time.monotonic() >= self._next_idle_validation_time:
            self._next_idle_validation_time = time.monotonic() + _IDLE_VALIDATION_INTERVAL_SECONDS
        max_batch_length = 0
        for partition, fetch in fetches.items():
            position = valid_position = positions[partition]
            has_progress = bool(fetch.batches) or fetch.fetch_offset != position.offset
            is_due = has_progress or partition in self._unreported_partitions
            if partition.topic in self.input_topics and (is_due or validates_idle):
                try:
                    valid_position = await self._validator.validate_position(partition, position, fetch)
                except BROKER_ERRORS as error:
                    log.debug("Cannot validate offset %d of %s: %r", position.offset, partition, error)
                    is_due = False
                if positions is not self._positions or not assignment.active:
                    break
            batch = FetchedBatch(
                partition, position.offset, fetch.end_offset, fetch.batches, consumer._coordinator.generation
            )
            if valid_position.offset < position.offset or position.topic_id not in (None, valid_position.topic_id):
                self._reset_counts[partition] += 1
                batch = batch._replace(end_offset=valid_position.offset, record_batches=[], is_reset=True)
                positions[partition] = valid_position
                consumer.seek(partition, valid_position.offset)
            elif is_due and (fetch.fetch_offset >= position.offset or partition.topic not in self.input_topics):
                batch = batch._replace(
                    expired_count=max(fetch.fetch_offset - position.offset, 0),
                    high_watermark=assignment.state_value(partition).highwater,
                )
                positions[partition] = valid_position.advance(fetch)
            else:
                if has_progress:  # the position is unconfirmed, or was out of range only during a leader change
                    consumer.seek(partition, position.offset)
                continue
            batch = batch._replace(topic_id=valid_position.topic_id, reset_count=self._reset_counts[partition])
            records_by_partition[partition] = [_wrap_in_record(batch)]
            self._unreported_partitions.discard(partition)
            max_batch_length = max(max_batch_length, batch.end_offset - batch.start_offset)
        _configure_next_fetch(consumer, is_high_rate=max_batch_length >= _HIGH_RATE_BATCH_LENGTH)
        return records_by_partition

    async def rewind_source_partitions(self) -> dict[TopicPartition, tuple[int, int]]:
        """Seek to the committed offsets, or to the log's start. Return each partition's reset count and offset.

        Faust does not seek a partition without a committed offset, and so loses the events that a rebalance dropped.
        """
        consumer = self._ensure_consumer()
        assignment = consumer._subscription.subscription.assignment
        source_partitions = [tp for tp in consumer.assignment() if tp.topic not in self.app.tables.changelog_topics]
        committed = await consumer._coordinator.fetch_committed_offsets(source_partitions)
        if assignment is None or not assignment.active:
            return {}  # another rebalance has begun, and will rewind again
        self._positions = {tp: LogPosition.from_commit(*committed.get(tp, (0, None))) for tp in source_partitions}
        for partition, position in self._positions.items():
            consumer.seek(partition, position.offset)
            if partition not in committed and partition.topic in self.input_topics:
                # The first batch must report the log's start offset, or earlier records would count as expired.
                assignment.state_value(partition).await_reset(OffsetResetStrategy.EARLIEST)
        self._unreported_partitions = set(source_partitions)
        self._rewound_assignment = assignment
        return {tp: (self._reset_counts[tp], position.offset) for tp, position in self._positions.items()}

    def request_position_reports(self, partitions: set[TopicPartition]) -> None:
        """Make the next fetch return a `FetchedBatch` for each of `partitions`. Any thread may call this."""
        self._unreported_partitions.update(partitions & self._positions.keys())

    async def request_metadata_update(self) -> None:
        self._ensure_consumer()._client.force_metadata_update()

    async def check_coordinator_errors(self) -> None:
        """aiokafka does not rejoin the group until its last error has been consumed, which Faust never does."""
        coordinator = self._ensure_consumer()._coordinator
        try:
            coordinator.check_errors()
        except errors.KafkaError as error:
            if remedy := _REMEDIES_BY_FATAL_GROUP_ERROR.get(type(error)):
                raise DriftwireError(f"the broker refuses this worker ({type(error).__name__}); {remedy}") from None
            if coordinator._coordination_task.done():
                raise
            log.warning("Joining the group again, after %r", error)

    async def commit_in_generation(
        self, generation_id: int | None, offsets: Mapping[TopicPartition, int | tuple[int, str]]
    ) -> bool:
        """Return True if `offsets` were committed within `generation_id`. None matches any generation."""
        consumer = self._ensure_consumer()
        try:
            if generation_id in (None, consumer._coordinator.generation):
                await asyncio.wait_for(consumer.commit(offsets), _COMMIT_TIMEOUT_SECONDS)
                return generation_id in (None, consumer._coordinator.generation)
        except (errors.KafkaError, errors.IllegalStateError, TimeoutError) as error:
            log.debug("Offsets were not committed: %r", error)
        return False


def _read_changelog_records(partition: TopicPartition, raw_fetch: RawFetch) -> list[ConsumerRecord]:
    records = []
    for record in raw_fetch.iterate_consumer_records(partition):
        if isinstance(record, UnreadableRange):
            raise DriftwireError(
                f"cannot read {partition.topic}/{partition.partition}/{record.start_offset}: {record.reason}; "
                "see 'Lost state' in docs/guarantees.md"
            )
        records.append(record)
    return records


def _wrap_in_record(batch: FetchedBatch) -> ConsumerRecord:
    """Faust routes the record by its topic and partition. The other fields are unused."""
    return ConsumerRecord(
        topic=batch.partition.topic,
        partition=batch.partition.partition,
        offset=0,
        timestamp=0,
        timestamp_type=0,
        key=None,
        value=batch,
        checksum=None,
        serialized_key_size=0,
        serialized_value_size=0,
        headers=(),
    )


def _configure_next_fetch(consumer: AIOKafkaConsumer, *, is_high_rate: bool) -> None:
    consumer._fetcher._fetch_min_bytes = _HIGH_RATE_FETCH_MIN_BYTES if is_high_rate else 1
    consumer._fetcher._fetch_max_wait_ms = _HIGH_RATE_FETCH_MAX_WAIT_MS if is_high_rate else _LONG_POLL_MS
