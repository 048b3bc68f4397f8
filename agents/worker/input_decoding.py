"""Decodes a fetched batch of input into segments of bounded size, however far its bytes expand."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

import numpy as np
import pyarrow as pa
from aiokafka import TopicPartition

from driftwire.agents.kafka.envelopes import BACKFILL_HEADER, ORIGIN_HEADER, ORIGIN_TIME_HEADER, build_envelope
from driftwire.agents.kafka.record_batches import UnreadableRange
from driftwire.agents.kafka.record_columns import RecordColumns, read_columns
from driftwire.agents.kafka.topic_decoder import TopicDecoder
from driftwire.agents.worker.faust_patches.fetcher import FetchedBatch
from driftwire.models.batches import Stream, concat_batches, create_nulls, drop_null_columns
from driftwire.models.decoding.dead_letters import DeadLetter
from driftwire.models.decoding.envelopes import EnvelopeColumns, find_header_values
from driftwire.models.decoding.raw import Envelope, Positions
from driftwire.models.stream.messages import UNKNOWN_EPOCH, LostRange, TopicProblem

# Both chosen by hand.
MAX_SEGMENT_BYTES = 4 << 20  # a segment ends with the records that take its rows and dead letters past this
_DEAD_LETTER_OVERHEAD_BYTES = 1000


@dataclass
class Segment:
    """The result of the offsets in [`start_offset`, `end_offset`), which all belong to one leader epoch."""

    start_offset: int
    end_offset: int
    leader_epoch: int = UNKNOWN_EPOCH
    row_batches: list[pa.RecordBatch] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    lost_ranges: list[LostRange] = field(default_factory=list)
    read_count: int = 0  # includes tombstones and rejected records
    rejected_count: int = 0
    tombstone_count: int = 0
    byte_count: int = 0

    def concat_rows(self) -> pa.RecordBatch:
        return concat_batches(self.row_batches) if self.row_batches else pa.record_batch([])

    def add_dead_letter(self, dead_letter: DeadLetter, problem: TopicProblem, start_offset: int, count: int) -> None:
        self.dead_letters.append(dead_letter)
        header_bytes = sum(len(name) + len(value or b"") for name, value in dead_letter.headers)
        self.byte_count += len(dead_letter.original) + header_bytes + _DEAD_LETTER_OVERHEAD_BYTES
        end_offset, last = start_offset + count, self.lost_ranges[-1] if self.lost_ranges else None
        if last and (last.problem, last.end_offset) == (problem, start_offset):
            start_offset = self.lost_ranges.pop().start_offset
        self.lost_ranges.append(LostRange(problem, start_offset, end_offset))


def decode_segments(decoder: TopicDecoder, batch: FetchedBatch) -> Iterator[Segment]:
    """Yield at least one segment. The last, and no other, ends at `batch.end_offset`."""
    if batch.expired_count:
        first_offset = batch.start_offset + batch.expired_count
        lost_range = LostRange("expired", batch.start_offset, first_offset)
        yield Segment(batch.start_offset, first_offset, lost_ranges=[lost_range])
    elif not batch.record_batches:
        yield Segment(batch.end_offset, batch.end_offset)

    for leader_epoch, group in groupby(batch.record_batches, attrgetter("leader_epoch")):
        record_batches = list(group)
        segment = Segment(record_batches[0].start_offset, record_batches[-1].end_offset, leader_epoch)
        unmeasured_rows = None  # measuring is slow, so it is skipped for a segment's last rows
        for records in read_columns(record_batches):
            if unmeasured_rows is not None:
                segment.byte_count += drop_null_columns(unmeasured_rows).get_total_buffer_size()
                unmeasured_rows = None
            next_offset = records.start_offset if isinstance(records, UnreadableRange) else int(records.offsets[0])
            if segment.byte_count > MAX_SEGMENT_BYTES and segment.start_offset < next_offset < segment.end_offset:
                next_segment = Segment(next_offset, segment.end_offset, leader_epoch)
                segment.end_offset = next_offset
                yield segment
                segment = next_segment
            if isinstance(records, UnreadableRange):
                _add_unreadable_range(segment, decoder.stream, batch.partition, records)
            else:
                unmeasured_rows = _add_records(segment, decoder, batch.partition, records)
        yield segment


def _add_unreadable_range(segment: Segment, stream: Stream, partition: TopicPartition, lost: UnreadableRange) -> None:
    origin, count = f"{partition.topic}/{partition.partition}/{lost.start_offset}", lost.end_offset - lost.start_offset
    reason = f"{lost.reason}, so offsets {lost.start_offset} to {lost.end_offset - 1} are skipped"
    dead_letter = DeadLetter.from_unreadable_batch(stream, lost.data, origin, reason)
    segment.add_dead_letter(dead_letter, "unreadable", lost.start_offset, count)


def _add_records(
    segment: Segment, decoder: TopicDecoder, partition: TopicPartition, records: RecordColumns
) -> pa.RecordBatch:
    """Decode `records` into `segment`, and return their rows, with the columns `offset`, `backfill` and `resent`."""
    offsets, timestamps, values, encoded_headers, get_headers = records

    def get_envelope(index: int) -> Envelope:
        return build_envelope(
            partition.topic, partition.partition, offsets.item(index), timestamps.item(index), get_headers(index)
        )

    origin_prefix = f"{partition.topic}/{partition.partition}/"
    envelopes = EnvelopeColumns(get_envelope, offsets, origin_prefix, "", timestamps, encoded_headers)
    backfilled, resent, renamed = (
        find_header_values(envelopes, len(values), name)
        for name in (BACKFILL_HEADER, ORIGIN_TIME_HEADER, ORIGIN_HEADER)
    )
    decoded = decoder.decode_values(values, get_envelope if resent or renamed else envelopes)  # the columns ignore both
    segment.read_count += len(values)
    segment.rejected_count += len(decoded.rejections)
    segment.tombstone_count += decoded.tombstone_count
    for rejection in decoded.rejections:
        index = rejection.position
        value = values[index].as_py() or b""
        dead_letter = DeadLetter.from_rejection(decoder.stream, value, get_envelope(index), rejection)
        segment.add_dead_letter(dead_letter, "rejections", offsets.item(index), 1)
    rows = decoded.batch.append_column("offset", pa.array(offsets[decoded.positions]))
    for column, positions in (("backfill", backfilled), ("resent", resent)):
        rows = rows.append_column(column, _build_flags(decoded.positions, positions))
    segment.row_batches.append(rows)
    return rows


def _build_flags(row_positions: Positions, flagged_positions: Collection[int]) -> pa.Array:
    """Each flag is true or null."""
    if not flagged_positions:
        return create_nulls(len(row_positions), pa.bool_())
    is_flagged = np.isin(row_positions, list(flagged_positions))
    return pa.array(is_flagged, mask=~is_flagged)
