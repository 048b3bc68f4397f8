"""Recreated, truncated and expired input, and rejected records, as a shard's log shows them."""

import pyarrow as pa
from msgspec.structs import replace

from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.stream.messages import (
    EndOffsetMarker,
    LostRange,
    ShardBatch,
    SourcePartition,
    Tick,
    decode_message,
    encode_message,
)
from driftwire.models.stream.partitioner import partition_batch
from driftwire.models.times import MINUTE, SECOND
from tests.models.stream.simulation import create_shard, decode_records
from tests.streams import START

SOURCE, OTHER = SourcePartition(0, 0, "input"), SourcePartition(0, 1, "input")


class ShardDriver:
    """Restores the shard from a snapshot after every message."""

    def __init__(self):
        self.shard = create_shard(MARGIN_MONITOR)
        self.time = START * SECOND
        self.record_count = 0
        self.irregular_count = 0
        self._next_timestamp = START

    def apply_message(self, message):
        output = self.shard.apply_messages([decode_message(encode_message(message))])
        state, self.shard = pack_state(self.shard.snapshot()), create_shard(MARGIN_MONITOR)
        self.shard.restore(unpack_state(state))
        self.record_count += output.record_count
        self.irregular_count += output.irregular_counts.total()
        return output.alerts

    def create_batch(self, start, end, source=SOURCE, **fields):
        """Its records have default ids, and later timestamps than those of all earlier batches."""
        records = [
            {"id": f"input/{source.partition}/{offset}", "timestamp": timestamp, "model": "m", "margin": 1}
            for timestamp, offset in enumerate(range(start, end), self._next_timestamp)
        ]
        self._next_timestamp += len(records)
        rows = decode_records("predictions", records).batch.append_column(
            "offset", pa.array(range(start, end), "int64")
        )
        [[message]] = partition_batch("model", 1, source, rows, end)
        defaults = {"topic_id": "old", "leader_epoch": 0, "start_offset": start, "high_watermark": end}
        return replace(message, **defaults | {"lost_ranges": [], "read_count": end - start} | fields)

    def apply_batch(self, *arguments, **fields):
        self.apply_message(self.create_batch(*arguments, **fields))

    def apply_marker(self, end_offset, other_end_offset=0, topic_id="old"):
        end_offsets = [(SOURCE, end_offset), (OTHER, other_end_offset)]
        self.apply_message(EndOffsetMarker(self.shard.next_offset, end_offsets, 0, {"input": topic_id}))

    def apply_tick(self, elapsed=SECOND):
        """Return the (change, problem, severity, count) of each alert about the topic."""
        self.time += elapsed
        alerts = [alert for alert in self.apply_message(Tick(self.time, elapsed)) if alert.subject == "input"]
        return [
            (alert.type.split(".")[-1], data.explanation["problem"], data.severity, data.explanation["count"])
            for alert in alerts
            for data in [alert.data]
        ]


def test_a_recreated_topic_is_read_once_and_reports_its_unread_records():
    driver = ShardDriver()
    old_batch = driver.create_batch(0, 10, high_watermark=14)
    new_batch = driver.create_batch(0, 12, topic_id="new")
    for message in (old_batch, new_batch, old_batch, new_batch):  # the repeats are a paused worker's, and a retry
        driver.apply_message(message)
    driver.apply_marker(12, topic_id="new")
    assert (driver.record_count, driver.irregular_count) == (22, 0)
    assert driver.apply_tick() == [("opened", "recreated", "warning", 4)]
    assert driver.apply_tick(10 * MINUTE) == []
    assert driver.apply_tick() == [("resolved", "recreated", "warning", 4)]


def test_other_partitions_wait_for_a_recreated_one_whose_end_offset_is_lower():
    driver = ShardDriver()
    driver.apply_batch(0, 10)
    driver.apply_marker(10)
    earlier_batch = driver.create_batch(0, 3, topic_id="new")
    driver.apply_batch(0, 5, OTHER, topic_id="new")
    driver.apply_marker(3, 5, topic_id="new")
    assert driver.record_count == 10
    driver.apply_message(earlier_batch)
    assert (driver.record_count, driver.irregular_count) == (18, 0)


def test_a_recreation_without_topic_ids_is_found_by_its_end_offset():
    driver = ShardDriver()
    for end_offset in (10, 4):
        driver.apply_batch(0, end_offset, topic_id="", leader_epoch=-1)
    driver.apply_marker(4, topic_id="")
    assert (driver.record_count, driver.irregular_count) == (14, 0)
    assert driver.apply_tick() == [("opened", "recreated", "warning", 0)]


def test_records_after_a_truncation_are_read_and_the_replaced_ones_are_not():
    driver = ShardDriver()
    driver.apply_batch(0, 10, high_watermark=13)
    replaced_batch = driver.create_batch(10, 13)
    driver.apply_marker(20)
    driver.apply_batch(6, 9, leader_epoch=1)
    driver.apply_message(replaced_batch)
    driver.apply_batch(9, 11, leader_epoch=1)
    driver.apply_marker(11)
    assert (driver.record_count, driver.irregular_count) == (15, 0)
    assert driver.apply_tick() == [("opened", "truncated", "warning", 3)]


def test_a_leader_change_with_a_briefly_lower_end_offset_is_no_loss():
    driver = ShardDriver()
    driver.apply_batch(0, 10)
    for end_offset in (15, 8):
        driver.apply_marker(end_offset)
    assert driver.apply_tick(MINUTE) == []
    driver.apply_marker(15)
    driver.apply_batch(10, 15, leader_epoch=1)
    driver.apply_batch(20, 25, leader_epoch=2)  # after offsets that compaction removed
    driver.apply_marker(25)
    assert (driver.record_count, driver.apply_tick(MINUTE)) == (20, [])


def test_unread_records_that_a_truncation_removed_stall_nothing():
    driver = ShardDriver()
    driver.apply_batch(0, 10)
    driver.apply_batch(0, 5, OTHER)
    for end_offset in (15, 10):
        driver.apply_marker(end_offset, 5)
    assert driver.record_count < 15
    assert driver.apply_tick(MINUTE) == []
    driver.apply_marker(10, 5)
    assert driver.apply_tick() == [("opened", "truncated", "warning", 5)]
    assert driver.record_count == 15


def test_only_unread_offsets_count_as_expired_even_during_a_backlog():
    def create_expiry(end_offset):
        return ShardBatch(SOURCE, end_offset, lost_ranges=[LostRange("expired", 0, end_offset)], topic_id="old")

    driver = ShardDriver()
    driver.apply_message(create_expiry(100))  # before the first start
    driver.apply_batch(100, 110)
    driver.apply_marker(1000)
    assert driver.apply_tick() == []
    for _ in range(2):
        driver.apply_message(create_expiry(150))
    assert driver.apply_tick() == [("opened", "expired", "warning", 40)]
    driver.apply_message(create_expiry(200))
    assert driver.apply_tick() == [("updated", "expired", "warning", 90)]


def test_a_trickle_of_rejections_is_one_incident_that_pages_only_as_a_surge():
    driver = ShardDriver()

    def reject_records(rejected_count, read_count, elapsed):
        start = driver.shard.merger.sources[SOURCE].next_offset
        counts = {"read_count": read_count, "rejected_count": rejected_count}
        lost_ranges = [LostRange("rejections", start, start + rejected_count)]
        driver.apply_message(ShardBatch(SOURCE, start + read_count, lost_ranges=lost_ranges, **counts))
        return driver.apply_tick(elapsed)

    driver.apply_batch(0, 0)
    assert [alert for _ in range(5) for alert in reject_records(1, 100, 30 * MINUTE)] == [
        ("opened", "rejections", "info", 1),
        ("updated", "rejections", "info", 2),
        ("updated", "rejections", "info", 4),
    ]
    assert reject_records(30, 100, SECOND)[-1] == ("opened", "rejections", "warning", 35)
    assert reject_records(0, 5000, 10 * MINUTE) == [("resolved", "rejections", "warning", 35)]

    assert reject_records(1, 100, 60 * MINUTE) == [("opened", "rejections", "info", 1)]
    assert driver.apply_tick() == [("resolved", "rejections", "info", 1)]


def test_a_slow_producer_whose_records_are_all_rejected_pages():
    driver, alerts = ShardDriver(), []
    for offset in range(20):
        lost_ranges = [LostRange("rejections", offset, offset + 1)]
        driver.apply_message(ShardBatch(SOURCE, offset + 1, read_count=1, rejected_count=1, lost_ranges=lost_ranges))
        alerts += driver.apply_tick(10 * MINUTE)
    assert alerts[-1] == ("opened", "rejections", "warning", 20)
