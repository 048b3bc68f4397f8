"""The `fields` setting, which maps each record field, or each class of a score field, to a path in a record."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from driftwire.models.decoding.records import SCORE_FIELDS, Document, Label, Prediction, Record
from driftwire.models.errors import DriftwireError

_MAPPABLE_FIELDS = {*Document.__struct_fields__, *Prediction.__struct_fields__, *Label.__struct_fields__}
_EACH_ITEM = re.compile(r"(\[\*?\]|\.\*)(?=\.)")  # as JSONPath and jq write it; a path needs no such marker
MISSING = object()


def flatten_field_mapping(fields: Mapping[str, str | Mapping[str, str]]) -> dict[str, str]:
    """Check the setting, and return it with one key for each path.

    >>> flatten_field_mapping({"scores": {"spam": "p_spam"}, "concepts": "subjects[].uri"})
    {'scores.spam': 'p_spam', 'concepts': 'subjects.uri'}
    """
    field_mapping: dict[str, str] = {}
    for name, paths in fields.items():
        field_mapping |= {name: paths} if isinstance(paths, str) else {f"{name}.{key}": paths[key] for key in paths}
    for name in sorted(field_mapping.keys() - _MAPPABLE_FIELDS):
        field_name, _, class_name = name.partition(".")
        if field_name in SCORE_FIELDS and class_name:
            if field_name in field_mapping:
                raise DriftwireError(f"DRIFTWIRE_FIELDS is wrong: it maps both `{field_name}` and `{name}`")
            continue
        close_matches = difflib.get_close_matches(name, _MAPPABLE_FIELDS, 1)
        hint = f"did you mean `{close_matches[0]}`?" if close_matches else "write driftwire's name first, then yours"
        raise DriftwireError(f"DRIFTWIRE_FIELDS is wrong: records have no field {name!r}; {hint}")
    return {name: _EACH_ITEM.sub("", path) for name, path in field_mapping.items()}


def apply_field_mapping(
    body: dict[str, Any], field_mapping: Mapping[str, str], matched_paths: set[str] | None = None
) -> dict[str, Any]:
    """A field whose path is missing from `body` is still read under its default name. Adds to `matched_paths`.

    >>> apply_field_mapping({"request": {"uuid": "r1"}, "label": "spam"}, {"id": "request.uuid", "predicted": "label"})
    {'id': 'r1', 'predicted': 'spam'}
    """
    mapped_fields: dict[str, Any] = {}
    consumed_keys = set()
    for name, path in field_mapping.items():
        if (value := resolve_path(body, path)) is MISSING:
            continue
        consumed_keys.add(get_path_root(path))
        if matched_paths is not None:
            matched_paths.add(path)
        field_name, _, class_name = name.partition(".")
        if not class_name:
            mapped_fields[name] = value
        elif value is not None and value != "" and type(scores := mapped_fields.setdefault(field_name, {})) is dict:
            mapped_fields[field_name] = scores | {class_name: value}
    return {key: value for key, value in body.items() if key not in consumed_keys} | mapped_fields


def create_mapped_type(record_type: type[Record], field_mapping: Mapping[str, str]) -> type[Record] | None:
    """Return a subtype that applies the mapping during parsing, or None if no type can.

    Parsing into it fails unless every mapped path is a top-level key of the record.
    """
    if not field_mapping:
        return record_type
    if len(set(field_mapping.values())) < len(field_mapping) or field_mapping.keys() - record_type.__struct_fields__:
        return None
    consumed_keys = set(map(get_path_root, field_mapping.values()))
    overrides = []
    for field in msgspec.structs.fields(record_type):
        if field.name in field_mapping:
            overrides.append((field.name, field.type, msgspec.field(name=field_mapping[field.name])))
        elif field.name in consumed_keys:  # its key now belongs to another field
            overrides.append((field.name, field.type, msgspec.field(name=f"(unread) {field.name}", default=None)))
    try:
        return msgspec.defstruct(record_type.__name__, overrides, bases=(record_type,), kw_only=True, gc=False)  # type: ignore[return-value]
    except ValueError:  # msgspec accepts no name that JSON would have to escape
        return None


def get_path_root(path: str) -> str:
    return path.partition(".")[0]


def resolve_path(body: dict[str, Any], path: str) -> Any:
    """Return the value at `path`, or MISSING. In a list, a number selects one item, and a name that member of each."""
    return body[path] if path in body else _resolve_segments(body, path.split("."))


def _resolve_segments(value: Any, segments: list[str]) -> Any:
    for index, segment in enumerate(segments):
        if isinstance(value, dict) and segment in value:
            value = value[segment]
        elif isinstance(value, list) and not segment.isdecimal():
            members = [_resolve_segments(item, segments[index:]) for item in value]
            if value and all(member is MISSING for member in members):
                return MISSING
            return [member for member in members if member is not MISSING and member is not None]
        elif isinstance(value, list) and int(segment) < len(value):
            value = value[int(segment)]
        else:
            return MISSING
    return value
