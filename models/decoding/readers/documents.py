"""Reads documents, and maps their topics to concepts."""

from itertools import chain
from typing import Any

import pyarrow as pa

from driftwire.models.batches import DEFAULT_CORPUS, DOCUMENTS, create_nulls
from driftwire.models.decoding.adapters import textrazor
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.limits import MAX_TITLE_LENGTH
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.readers.arrays import build_text_array
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import Document
from driftwire.models.decoding.tag_lists import split_tag_field
from driftwire.models.decoding.taxonomy import Taxonomy
from driftwire.models.decoding.timestamps import Times


class DocumentReader(RecordReader[Document]):
    record_type = Document
    schema = DOCUMENTS
    requirement = "`concepts`, a list of names"
    adapter_fields = ("error", "text", *textrazor.RESPONSE_FIELDS)

    def __init__(self, options: InputOptions, taxonomy: Taxonomy | None) -> None:
        super().__init__(options)
        self._taxonomy = taxonomy
        self.vectorized_field = "concepts" if taxonomy is None else None

    @property
    def fields(self) -> tuple[str, ...]:
        return (*super().fields, "text")  # `text` is parsed only if there are no concepts

    def find_incomplete_records(self, records: list[Document]) -> list[int]:
        return [
            index
            for index, record in enumerate(records)
            if record.concepts is None or record.id is None or record.timestamp is None
        ]

    def has_required_field(self, record: Document) -> bool:
        return record.concepts is not None

    def adapt_body(self, body: Any, wrapper_fields: dict[str, Any], context: RecordContext) -> dict[str, Any]:
        fields = super().adapt_body(body, wrapper_fields, context)
        if isinstance(fields.get("concepts"), str):
            return fields | {"concepts": split_tag_field(fields["concepts"], self.options.list_separator)}
        if fields.get("concepts") is not None:
            return fields
        if textrazor.is_response(fields) and fields.get("ok") is not False:
            return fields | {"concepts": textrazor.extract_topics(fields, self.options.min_topic_score)}
        if isinstance(fields.get("text"), str):
            if self._taxonomy is None:
                raise InvalidRecordError(
                    "shape", "the record has `text` but no `concepts`: set DRIFTWIRE_MAPPING to tag it"
                )
            return fields | {"concepts": self._taxonomy.find_topics(fields["text"])}
        return fields

    def complete_record(self, record: Document, context: RecordContext) -> list[Document]:
        context.fill_id_and_timestamp(record)
        return [record]

    def build_columns(self, rows: list[Document], times: Times) -> list[pa.Array]:
        tags: list[Any] = []
        offsets = [0]
        for row in rows:
            if self._taxonomy is None:
                tags += row.concepts or ()
            else:
                tags += dict.fromkeys(chain.from_iterable(map(self._taxonomy.get_concepts, row.concepts or ())))
            offsets.append(len(tags))
        return [
            build_text_array([row.id for row in rows]),
            build_text_array([DEFAULT_CORPUS if row.corpus is None else row.corpus for row in rows]),
            pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), build_text_array(tags)),
            build_text_array([row.title[:MAX_TITLE_LENGTH] if type(row.title) is str else row.title for row in rows]),
            build_text_array([row.url if row.url and len(row.url) <= MAX_TITLE_LENGTH else None for row in rows]),
            create_nulls(len(rows), pa.uint32()),
        ]
