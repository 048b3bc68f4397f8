"""Reads and validates the examples in JSON Lines, CSV and Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from driftwire.agents.classifiers.examples import Content, Example, Row
from driftwire.agents.files import cells
from driftwire.agents.files.csv.header import normalize_column_name
from driftwire.agents.files.rows import read_rows
from driftwire.agents.files.source import CSV_SUFFIXES, get_format
from driftwire.models.classifiers.features import MAX_FEATURE_VALUE
from driftwire.models.classifiers.tagger import check_tags
from driftwire.models.classifiers.tokens import TOKEN_PATTERN
from driftwire.models.decoding import limits
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.records import to_text
from driftwire.models.errors import DriftwireError

# Default input fields, in order of preference.
CLASSIFIER_FIELDS = ("text", "tokens", "features")
TEXT_FIELDS = ("text", "tokens")
TOKEN_FIELDS = ("tokens", "text")

_MISSING_LABELS = cells.MISSING_VALUES | {"NaN", "nan"}
_MAX_FIELD_LIST_LENGTH = 200  # characters, in an error message
_NamedFeatures = dict[str, Annotated[float, msgspec.Meta(ge=-MAX_FEATURE_VALUE, le=MAX_FEATURE_VALUE)]]


@dataclass
class ExampleReader:
    """A row with a missing or empty field is counted and skipped. A row with an invalid value is an error."""

    input_fields: Sequence[str]  # the first of these that occurs in a file is used for the whole file
    label_field: str | None = None
    labels_are_tags: bool = False
    requires_label: bool = False
    skipped_count: int = field(default=0, init=False)
    first_skip_reason: str | None = field(default=None, init=False)

    def read(self, *paths: Path) -> Iterator[Example]:
        for path in paths:
            yield from self._read_file(path)

    def _read_file(self, path: Path) -> Iterator[Example]:
        is_csv = get_format(path) in CSV_SUFFIXES
        input_field = None
        has_examples = False
        no_examples_message = None
        for line, row in read_rows(path, [*self.input_fields, self.label_field or "label"]):
            if input_field is None:
                input_field = next((name for name in self.input_fields if _get_value(row, name) is not None), None)
            content, label = _get_value(row, input_field), _get_value(row, self.label_field)
            if is_csv and label is not None:
                label = None if label in _MISSING_LABELS else cells.normalize_category(label)

            if input_field is None or content is None:
                missing_field, option = input_field or "` or `".join(self.input_fields), "--input-field"
            elif label is None and self.requires_label:
                missing_field, option = str(self.label_field), "--label-field"
            else:
                has_examples = True
                yield self._parse_example(path, line, row, input_field, content, label)
                continue
            self.skipped_count += 1
            self.first_skip_reason = self.first_skip_reason or f"{path}, line {line}, has no `{missing_field}`"
            no_examples_message = no_examples_message or _describe_missing_field(path, row, missing_field, option)
        if not has_examples:
            raise DriftwireError(no_examples_message or f"{path} has no rows")

    def _parse_example(self, path: Path, line: int, row: Row, input_field: str, value: object, label: Any) -> Example:
        try:
            content = _parse_content(input_field, value)
            if label is None or self.label_field is None:
                return Example(path, line, row, input_field, content)
            if self.labels_are_tags:
                tags = _parse_tags(self.label_field, label, content)
                return Example(path, line, row, input_field, content, tags=tags)
            return Example(path, line, row, input_field, content, _parse_label(self.label_field, label))
        except DriftwireError as error:
            raise DriftwireError(f"{path}, line {line}: {error}") from None


def get_file_stem(path: Path) -> str:
    """Return `books` for `data/books.jsonl.gz`."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem


def _get_value(row: Row, name: str | None) -> Any:
    """Return None for a missing field, an empty list or a blank string."""
    if name is None:
        return None
    value = row[name] if name in row else row.get(normalize_column_name(name))  # column names are normalised
    is_empty = value == [] or (isinstance(value, str) and (not value or value.isspace()))
    return None if is_empty else value


def _parse_content(name: str, value: Any) -> Content:
    if name == "features" or isinstance(value, dict):
        return _parse_features(name, value)
    if name == "tokens" or isinstance(value, list):
        return _parse_strings(name, value)
    return to_text(value)


def _parse_features(name: str, value: object) -> dict[str, float]:
    try:
        if isinstance(value, str):
            value = cells.parse_scores(value, separator=None, allow_decimal_comma=False)
        return msgspec.convert(value, _NamedFeatures, strict=False)
    except msgspec.ValidationError, InvalidRecordError:
        raise DriftwireError(
            f"`{name}` must be an object of names and numbers, none beyond {MAX_FEATURE_VALUE:g}"
        ) from None


def _parse_strings(name: str, value: object) -> list[str]:
    try:
        if isinstance(value, str):
            value = cells.parse_names(value, " ") if value.startswith(('["', "['")) else value.split()
        return msgspec.convert(value, list[str])
    except msgspec.ValidationError, InvalidRecordError:
        raise DriftwireError(f"`{name}` must be a list of strings, or words separated by spaces") from None


def _parse_tags(name: str, value: object, content: Content) -> list[str]:
    tags = _parse_strings(name, value)
    check_tags(TOKEN_PATTERN.findall(content) if isinstance(content, str) else list(content), tags)
    return tags


def _parse_label(name: str, value: Any) -> str:
    if isinstance(value, list | dict):
        raise DriftwireError(f"`{name}` must be one class; for a tag on each token, train with --task tagger")
    label = to_text(value).strip()
    if len(label) > limits.MAX_NAME_LENGTH:
        raise DriftwireError(f"`{name}` is over the limit of {limits.MAX_NAME_LENGTH} characters")
    return label


def _describe_missing_field(path: Path, row: Row, missing_field: str, option: str) -> str:
    remedy = f"name the field with {option}"
    if option == "--label-field" and "tags" in row and missing_field != "tags":
        remedy = f"train with --task tagger, or {remedy}"
    fields = ", ".join(map(repr, row))[:_MAX_FIELD_LIST_LENGTH]
    return f"no row of {path} has `{missing_field}`; its fields are {fields}: {remedy}"
