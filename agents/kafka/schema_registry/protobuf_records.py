"""Converts a Protobuf message to a record.

Without `optional`, proto3 cannot tell an unset field from zero or from an empty list. A zero is kept and an empty value
omitted, except where `DefaultValueRules` knows better from the field's meaning.
"""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from confluent_kafka.schema_registry.common.protobuf import protobuf_to_decimal
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict

from driftwire.models.batches import Stream
from driftwire.models.decoding.adapters.field_mapping import apply_field_mapping
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.records import SCORE_FIELDS, to_text

type Converter = Callable[[Any], Any]

_EPOCH = datetime.fromtimestamp(0, UTC)
_WRAPPED_TYPES = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_CONVERTER_BY_TYPE: dict[str, Converter] = {
    "google.protobuf.Timestamp": lambda time: _EPOCH + timedelta(0, time.seconds, time.nanos // 1000),
    "google.type.Date": lambda day: date(day.year, day.month, day.day) if day.year and day.day else None,
    "confluent.type.Decimal": protobuf_to_decimal,
    **{f"google.protobuf.{name}Value": attrgetter("value") for name in _WRAPPED_TYPES},
    **{f"google.protobuf.{name}": MessageToDict for name in ("Struct", "Value", "ListValue")},
}
# A zero means unset in these fields: always if the alternatives are None, and otherwise if the record has one of them.
_ALTERNATIVES_BY_NUMBER_FIELD: dict[str, tuple[str, ...] | None] = {
    "timestamp": None,
    "variance": None,
    "squared_norm": None,
    "margin": (*SCORE_FIELDS, "score", "outputs", "predictions"),
}


class _FieldPlan(NamedTuple):
    name: str
    has_presence: bool
    is_omitted_if_empty: bool
    convert: Converter | None


class MessageConverter:
    """Unlike `MessageToDict`, it keeps 64-bit integers as numbers, and is several times faster."""

    def __init__(self) -> None:
        self._plans_by_type: dict[type, list[_FieldPlan]] = {}

    def convert_message(self, message: Any) -> dict[str, Any]:
        if (plans := self._plans_by_type.get(type(message))) is None:
            plans = self._plans_by_type[type(message)] = list(map(self._plan_field, message.DESCRIPTOR.fields))
        record = {}
        for name, has_presence, is_omitted_if_empty, convert in plans:
            if has_presence and not message.HasField(name):
                continue
            value = getattr(message, name)
            if value or not is_omitted_if_empty:
                record[name] = value if convert is None else convert(value)
        return record

    def _plan_field(self, field: FieldDescriptor) -> _FieldPlan:
        if field.message_type and field.message_type.GetOptions().map_entry:
            convert_item = self._select_converter(field.message_type.fields_by_name["value"]) or (lambda item: item)
            # A map's order varies between processes.
            return _FieldPlan(
                field.name, False, True, lambda items: {to_text(key): convert_item(items[key]) for key in sorted(items)}
            )
        convert = self._select_converter(field)
        if field.is_repeated:
            return _FieldPlan(field.name, False, True, (lambda items: list(map(convert, items))) if convert else list)
        is_text = field.type in (field.TYPE_STRING, field.TYPE_BYTES)
        return _FieldPlan(field.name, field.has_presence, is_text and not field.has_presence, convert)

    def _select_converter(self, field: FieldDescriptor) -> Converter | None:
        if field.message_type:
            return _CONVERTER_BY_TYPE.get(field.message_type.full_name, self.convert_message)
        if field.enum_type:
            # By Protobuf's style guide, an enum's zero is named ..._UNSPECIFIED and means unset.
            names = {
                value.number: None if not value.number and value.name.endswith("UNSPECIFIED") else value.name
                for value in reversed(field.enum_type.values)
            }
            return lambda number: names.get(number, number)
        return None


class DefaultValueRules:
    """Decides what a default value means in the stream's fields that have no presence."""

    def __init__(self, stream: Stream, decoder: Decoder) -> None:
        self._paths = decoder.get_field_names(stream)
        self._field_mapping = {field: path for field, path in self._paths.items() if field != path}
        # An empty list is a value in these fields, unless the record has one of the alternatives.
        self._alternatives_by_list_field: dict[str, tuple[str, ...]] = {}
        if stream == "documents":
            self._alternatives_by_list_field["concepts"] = ("text",) if decoder.taxonomy else ()
        elif stream == "labels":
            self._alternatives_by_list_field["label"] = ()

    def compile_rules(self, descriptor: Descriptor) -> Converter:
        """Return a function that corrects the record of a message of that type."""
        list_rules = [
            (path, alternatives)
            for field, alternatives in self._alternatives_by_list_field.items()
            for path in self._find_paths(descriptor, field, is_repeated=True)
        ]
        number_rules = [
            (path, alternatives)
            for field, alternatives in _ALTERNATIVES_BY_NUMBER_FIELD.items()
            for path in self._find_paths(descriptor, field, is_repeated=False)
        ]

        def apply_rules(record: dict[str, Any]) -> dict[str, Any]:
            for (parents, name), alternatives in list_rules:
                if name not in (parent := _get_parent(record, parents)) and not self._has_any(record, alternatives):
                    parent[name] = []
            for (parents, name), number_alternatives in number_rules:
                parent = _get_parent(record, parents) if parents else record
                if parent.get(name) == 0 and (
                    number_alternatives is None or self._has_any(record, number_alternatives)
                ):
                    del parent[name]
            return record

        return apply_rules

    def _has_any(self, record: dict[str, Any], field_names: tuple[str, ...]) -> bool:
        return any(map(apply_field_mapping(record, self._field_mapping).get, field_names))

    def _find_paths(self, descriptor: Descriptor, field_name: str, *, is_repeated: bool) -> list[tuple[list[str], str]]:
        """Return where the message has the field without presence: at its mapped path, or under its default name."""
        paths = []
        for path in {field_name, self._paths[field_name]} if field_name in self._paths else ():
            if path != self._paths[field_name] and path in self._field_mapping.values():
                continue  # the default name belongs to another field
            *parents, name = path.split(".")
            message_type: Descriptor | None = descriptor
            for parent in parents:
                parent_field = message_type.fields_by_name.get(parent) if message_type else None
                message_type = parent_field.message_type if parent_field and not parent_field.is_repeated else None
            field = message_type.fields_by_name.get(name) if message_type else None
            if field and not field.has_presence and field.is_repeated == is_repeated:
                paths.append((parents, name))
        return paths


def _get_parent(record: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Return the nested record at `names`, or a detached empty one if it is unset."""
    for name in names:
        record = nested if type(nested := record.get(name)) is dict else {}
    return record
