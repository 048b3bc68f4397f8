"""Applies one stream's `fields` settings, and records what they match."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from driftwire.models.decoding.adapters.field_mapping import apply_field_mapping, get_path_root, resolve_path
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.model_settings import SettingsByModel
from driftwire.models.decoding.names import normalize_name


class MappedField(NamedTuple):
    model: str | None  # None for the general setting
    name: str
    path: str


class FieldMapper:
    def __init__(self, field_names: Collection[str], settings: SettingsByModel | None) -> None:
        """Without `settings`, nothing is mapped."""
        self.field_mapping: dict[str, str] = {}
        self.mappings_by_model: dict[str, dict[str, str]] = {}  # only those that differ from `field_mapping`
        self._default_model = settings.default.options.model if settings else None
        # For sanity checks only: no result depends on these two.
        self.matched_paths: set[str] = set()
        self.default_named_fields: set[str] = set()  # mapped fields that some record had under their own name

        def select_fields(mapping: Mapping[str, str]) -> dict[str, str]:
            return {name: path for name, path in mapping.items() if get_path_root(name) in field_names}

        if settings is not None:
            self.field_mapping = select_fields(settings.default.field_mapping)
            for model, model_settings in settings.overrides.items():
                mapping = select_fields(model_settings.field_mapping)
                if mapping != self.field_mapping and "model" in field_names:
                    self.mappings_by_model[model] = mapping

    def iterate_fields(self) -> Iterator[MappedField]:
        for name, path in self.field_mapping.items():
            yield MappedField(None, name, path)
        for model, mapping in self.mappings_by_model.items():
            for name, path in mapping.items():
                if self.field_mapping.get(name) != path:
                    yield MappedField(model, name, path)

    def may_have_own_mapping(self, model: object) -> bool:
        """`model` is the value of a record's field, which a header or a setting replaces if it is None."""
        return model is None or normalize_name(str(model)) in self.mappings_by_model

    def map_fields(
        self, body: dict[str, Any], wrapper_fields: dict[str, Any], context: RecordContext
    ) -> dict[str, Any]:
        mapping = self._select_mapping(body, wrapper_fields, context) if self.mappings_by_model else self.field_mapping
        if not mapping:
            return body
        self.default_named_fields.update(name for name in mapping if name in body or name in wrapper_fields)
        return apply_field_mapping(body, mapping, self.matched_paths)

    def _select_mapping(
        self, body: dict[str, Any], wrapper_fields: dict[str, Any], context: RecordContext
    ) -> dict[str, str]:
        for model, mapping in self.mappings_by_model.items():
            if "model" in mapping and normalize_name(str(resolve_path(body, mapping["model"]))) == model:
                return mapping
        paths = (self.field_mapping.get("model", "model"), "model", "model_name")
        candidates = [*(resolve_path(body, path) for path in paths), wrapper_fields.get("model")]
        with suppress(InvalidRecordError):
            candidates.append(context.get_default_model(self._default_model))
        name = next((str(item) for item in candidates if isinstance(item, str | int) and item != ""), "")
        return self.mappings_by_model.get(normalize_name(name), self.field_mapping)
