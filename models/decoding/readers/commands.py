"""Reads operators' commands."""

import msgspec
import pyarrow as pa

from driftwire.models.batches import COMMANDS
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.names import normalize_name
from driftwire.models.decoding.readers.arrays import build_text_array
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import WireCommand, to_text
from driftwire.models.decoding.timestamps import Times
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.commands import Command
from driftwire.models.times import Duration


class CommandReader(RecordReader[WireCommand]):
    record_type = WireCommand
    schema = COMMANDS
    requirement = "an `action`: ack, mute, unmute, accept or delete"

    def find_incomplete_records(self, records: list[WireCommand]) -> list[int]:
        return list(range(len(records)))

    def has_required_field(self, record: WireCommand) -> bool:
        return record.action is not None

    def complete_record(self, record: WireCommand, context: RecordContext) -> list[WireCommand]:
        if not (record.incident or record.model or record.concept or record.corpus):
            raise InvalidRecordError("field", "the command names no `incident`, `model`, `concept` or `corpus`")
        if record.model and (record.concept or record.corpus):
            raise InvalidRecordError("field", "the command names both a `model` and a `concept` or `corpus`")
        if record.action == "delete" and (record.incident or record.concept):
            raise InvalidRecordError("field", "a `delete` takes a `model` or `corpus`, not an incident or concept")
        duration = _parse_duration(record)
        if record.action == "mute" and not duration:
            raise InvalidRecordError("field", 'a `mute` needs a `duration` above zero, like "2h"')
        context.fill_id_and_timestamp(record)
        record.model, record.corpus = (name and normalize_name(name) for name in (record.model, record.corpus))
        return [record]

    def build_columns(self, rows: list[WireCommand], times: Times) -> list[pa.Array]:
        return [build_text_array([_encode_command(row, time) for row, time in zip(rows, times.tolist(), strict=True)])]


def _parse_duration(record: WireCommand) -> int | None:
    try:
        return None if record.duration is None else int(Duration.parse(record.duration))
    except DriftwireError as error:
        raise InvalidRecordError("field", f"the `duration` {error}") from None


def _encode_command(record: WireCommand, time: int) -> str:
    fields = msgspec.structs.asdict(record)
    fields.update(id=to_text(record.id or 0), time=time, duration=_parse_duration(record))
    if record.action == "acknowledge":
        fields["action"] = "ack"
    return msgspec.json.encode(msgspec.convert(fields, Command)).decode()
