"""Infers, from a sample of JSON values, the narrow type into which msgspec parses them for the columnar path.

A value that parses into that type would give the general path the same fields. Any other value fails to parse, so the
sample affects only the speed.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Raw, Struct

from driftwire.models.decoding.adapters.classifiers import BARE_ARRAY, SINGLE_SCORE_FIELDS
from driftwire.models.decoding.codecs.json_text import PARSE_ERRORS
from driftwire.models.decoding.records import INPUT_FIELDS, SCORE_FIELDS, Category, Name, Number, Record
from driftwire.models.decoding.validator import RecordValidator

# How a field holds its scores. A tuple stands for a map that has exactly those classes.
type ScoreShape = Literal["number", "numbers", "map", "scored", "nested scored"] | tuple[str, ...]

# Both chosen by hand.
_MAX_FIXED_CLASS_COUNT = 32  # each class of such a map is a column, which has a fixed cost
_CACHED_TYPE_COUNT = 64

_NULL = Raw(b"null")
_WRAPPER_KEYS = ("specversion", BARE_ARRAY)
_parse_members = msgspec.json.Decoder(dict[str, Raw]).decode
_get_fields = lru_cache(_CACHED_TYPE_COUNT)(msgspec.structs.fields)


class _ScoredItem(Struct, gc=False, forbid_unknown_fields=True):
    """A `Scored` without the further keys that the adapters would interpret."""

    label: Category
    score: Number


_TYPE_BY_SHAPE: dict[ScoreShape, Any] = {
    "number": Number,
    "numbers": list[Number],
    "map": dict[Name, Number],
    "scored": list[_ScoredItem],
    "nested scored": tuple[list[_ScoredItem]],  # a batched response for one text
}
# Any other value that these fields allow is left to the general path.
_TYPE_BY_FIELD: dict[str, Any] = {"label": Category | None, "labels": None, "text": str | None, "embedding": Raw}
_TYPE_BY_FIELD |= {"driftwire_sample": None, "model_output": None}


class Layout(NamedTuple):
    parse_value: Callable[[Any], Any]
    empty_value: Any  # replaces a value that does not parse
    # By each attribute of a parsed value that may be set, its shape if it holds scores.
    shapes: dict[str, ScoreShape | None]
    needs_adapters: bool  # the general path would parse these values whole, and pass them to the adapters
    is_bare_array: bool = False  # a parsed value is itself the `scores`

    @property
    def has_scores(self) -> bool:
        return any(shape or name in SINGLE_SCORE_FIELDS for name, shape in self.shapes.items())


def infer_layout(sample: Sequence[bytes], validator: RecordValidator) -> Layout | None:
    """Return None unless the columnar path may take values like those of `sample`."""
    reader, record_type = validator.reader, validator.record_type
    if record_type is None or reader.vectorized_field is None or validator.mapper.mappings_by_model:
        return None
    has_adapters = "scores" in reader.fields
    arrays = [value for value in sample if value.startswith(b"[")]
    if 2 * len(arrays) > len(sample):
        shape = _infer_shape(arrays)
        return _create_array_layout(shape) if has_adapters and shape in ("scored", "nested scored") else None

    members_by_key = _collect_members(sample)
    name_by_key = {field.encode_name: field.name for field in _get_fields(record_type)}
    shapes: dict[str, ScoreShape | None] = {}
    for key, members in members_by_key.items():
        if (name := name_by_key.get(key)) and members:
            shape = _infer_shape(members) if name in SCORE_FIELDS else None
            shapes |= {name: shape} if shape or name not in SCORE_FIELDS else {}
    needs_adapters = reader.vectorized_field not in shapes and not any(shapes.values())
    if needs_adapters:
        adapter_keys = (members_by_key.keys() - name_by_key.keys()) & {*reader.adapter_fields, *_WRAPPER_KEYS}
        is_fallback = not adapter_keys and not shapes.keys().isdisjoint(("predicted", *INPUT_FIELDS))
        is_single_score = (
            len(adapter_keys) == 1 and adapter_keys <= {*SINGLE_SCORE_FIELDS} and "embedding" not in shapes
        )
        if not (has_adapters and (is_fallback or is_single_score)):
            return None
        shapes |= dict.fromkeys(adapter_keys)
    try:
        return _create_object_layout(record_type, tuple(members_by_key), tuple(shapes.items()), needs_adapters)
    except ValueError:  # msgspec accepts no key that JSON would have to escape
        return None


def _collect_members(sample: Sequence[bytes]) -> dict[str, list[Raw]]:
    """Return the values other than null of each key."""
    members_by_key: dict[str, list[Raw]] = {}
    for value in sample:
        with suppress(*PARSE_ERRORS):
            for key, member in _parse_members(value).items():
                members_by_key.setdefault(key, []).extend(() if member == _NULL else (member,))
    return members_by_key


def _infer_shape(sample: Sequence[bytes | Raw]) -> ScoreShape | None:
    """Return the most frequent shape."""
    counts: Counter[ScoreShape | None] = Counter()
    class_sets = set()
    for value in sample:
        with suppress(*PARSE_ERRORS):
            match scores := msgspec.json.decode(value):
                case int() | float():
                    counts["number"] += 1
                case [int() | float(), *_]:
                    counts["numbers"] += 1
                case [{"label": _, "score": _}, *_]:
                    counts["scored"] += 1
                case [[{"label": _, "score": _}, *_]]:
                    counts["nested scored"] += 1
                case dict():
                    counts["map"] += 1
                    class_sets.add(tuple(sorted(scores)))
    shape = max(counts, key=counts.__getitem__, default=None)
    if shape == "map" and len(class_sets) == 1 and 0 < len(classes := class_sets.pop()) <= _MAX_FIXED_CLASS_COUNT:
        return classes
    return shape


@cache
def _create_array_layout(shape: ScoreShape) -> Layout:
    parse_value = msgspec.json.Decoder(_TYPE_BY_SHAPE[shape]).decode
    return Layout(parse_value, None, {"scores": shape}, needs_adapters=True, is_bare_array=True)


@lru_cache(_CACHED_TYPE_COUNT)
def _create_object_layout(
    record_type: type[Record],
    keys: tuple[str, ...],
    shape_items: tuple[tuple[str, ScoreShape | None], ...],
    needs_adapters: bool,
) -> Layout:
    """`keys` are in the values' order, in which msgspec finds them fastest."""
    shapes, field_by_key = dict(shape_items), {field.encode_name: field for field in _get_fields(record_type)}
    # Skipping a key's value does not validate it, and the adapters reject a record for any invalid value.
    skips_unknown_keys = not needs_adapters and not field_by_key.keys() >= set(keys)
    # A field that the sample lacks must fail the value, which takes a declaration only if unknown keys are skipped.
    further_keys = [key for key, field in field_by_key.items() if field.required or skips_unknown_keys]
    members: list[Any] = []
    for key in dict.fromkeys([*keys, *further_keys]):
        if field := field_by_key.get(key):
            member_type = _get_member_type(field, shapes[field.name]) if field.name in shapes else None
            members.append((field.name, member_type, msgspec.field(name=key, default=field.default)))
        elif needs_adapters and key in SINGLE_SCORE_FIELDS:
            members.append((key, Number | None, None))
        elif needs_adapters:
            members.append((f"unknown_{len(members)}", Any, msgspec.field(name=key, default=None)))
    value_type = msgspec.defstruct(
        "Value", members, kw_only=True, gc=False, forbid_unknown_fields=not skips_unknown_keys
    )
    empty_value = value_type(**dict.fromkeys(value_type.__struct_fields__))
    return Layout(msgspec.json.Decoder(value_type).decode, empty_value, shapes, needs_adapters)


def _get_member_type(field: msgspec.structs.FieldInfo, shape: ScoreShape | None) -> Any:
    if isinstance(shape, tuple):
        members = [(f"score_{index}", Number, msgspec.field(name=name)) for index, name in enumerate(shape)]
        return msgspec.defstruct("ScoreMap", members, gc=False, forbid_unknown_fields=True) | None
    return _TYPE_BY_SHAPE[shape] | None if shape else _TYPE_BY_FIELD.get(field.name, field.type)
