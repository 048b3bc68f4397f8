"""The interface of a stream's reader."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pyarrow as pa

from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.records import Record
from driftwire.models.decoding.timestamps import Times


class RecordReader[RecordType: Record](ABC):
    record_type: type[RecordType]
    json_record_type: type[RecordType] | None = None  # a subtype that the JSON codec parses into instead
    narrow_record_type: type[RecordType] | None = None  # a faster subtype, used until a record needs that one
    adapted_record_type: type[RecordType] | None = None  # a subtype for the result of `adapt_body`
    schema: ClassVar[pa.Schema]
    requirement: ClassVar[str]  # completes the rejection reason "the record needs ..."
    adapter_fields: ClassVar[tuple[str, ...]] = ("error",)  # keys that only the adapters read
    vectorized_field: str | None = None  # the column that a row needs on the columnar path; None disables that path

    def __init__(self, options: InputOptions) -> None:
        self.options = options

    @property
    def fields(self) -> tuple[str, ...]:
        """The names that the `fields` setting can map."""
        return self.record_type.__struct_fields__

    @abstractmethod
    def find_incomplete_records(self, records: list[RecordType]) -> list[int]:
        """Return the indices of the records that need the adapters or `complete_record`. The others are final."""

    @abstractmethod
    def has_required_field(self, record: RecordType) -> bool:
        """If not, the value may be in another producer's format, and goes to the adapters."""

    def has_fallback_field(self, record: RecordType) -> bool:
        """Return whether a record is complete although the adapters have found no required field for it."""
        return False

    def adapt_body(self, body: Any, wrapper_fields: dict[str, Any], context: RecordContext) -> dict[str, Any]:
        """Return the record fields of a value in another producer's format. They override `wrapper_fields`."""
        if not isinstance(body, dict):
            raise InvalidRecordError("shape", f"the record must be a JSON object with {self.requirement}")
        return wrapper_fields | body

    @abstractmethod
    def complete_record(self, record: RecordType, context: RecordContext) -> list[RecordType]:
        """Fill in defaults and derived fields, and return the record's rows. May raise `InvalidRecordError`."""

    @abstractmethod
    def build_columns(self, rows: list[RecordType], times: Times) -> list[pa.Array]:
        """Return the columns of `schema` after `time`."""

    def find_invalid_rows(self, batch: pa.RecordBatch) -> dict[int, InvalidRecordError]:
        """Return the errors that show only once the columns are built, by row index."""
        return {}
