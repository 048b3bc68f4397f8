"""Sanity checks on decoded input, which find settings and fields that were probably meant otherwise."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.batches import Stream
from driftwire.models.concept_names import normalize_concept
from driftwire.models.decoding.field_mapper import FieldMapper, MappedField
from driftwire.models.decoding.names import normalize_name

_MAX_MODEL_NAME_COUNT = 10_000  # among which a misspelt name is sought; chosen by hand
_MISSPELLING_SIMILARITY = 0.85  # difflib's ratio; chosen by hand
_NAME_SAMPLE_LENGTH = 10_000  # first records of a stream, whose names are compared; chosen by hand
_MIN_DOCUMENT_COUNT = 2
_OPTIONAL_FIELDS = ("text", "embedding", "title", "url")  # a setting for these may be meant for other records


class Problem(NamedTuple):
    text: str
    is_error: bool = False  # the results would be wrong


class InputChecks:
    """`configured_models` are the names in `[models.NAME]` tables, and `mapped_topics` those in the mapping."""

    def __init__(self, configured_models: Collection[str], mapped_topics: Iterable[str] = ()) -> None:
        self._tags = set(mapped_topics)
        self._unmatched_models = set(map(normalize_name, configured_models))
        self._configured_count = len(self._unmatched_models)
        self._model_names: set[str] = set()
        self._mappers: list[FieldMapper] = []
        self._record_counts: Counter[Stream] = Counter()
        self._undated_counts: Counter[Stream] = Counter()
        self._max_tag_count = 0

    def add_batch(self, stream: Stream, batch: pa.RecordBatch, mapper: FieldMapper, default_time: int) -> None:
        """`mapper` is that of the batch's decoder, which gave `default_time` to the records without a timestamp."""
        if stream == "commands" or not len(batch):
            return
        if mapper not in self._mappers:
            self._mappers.append(mapper)
        self._record_counts[stream] += len(batch)
        self._undated_counts[stream] += int((batch["time"].to_numpy() == default_time).sum())
        if self._record_counts[stream] - len(batch) < _NAME_SAMPLE_LENGTH:
            sample = batch.slice(0, _NAME_SAMPLE_LENGTH)
            if stream == "documents":
                self._tags.update(pc.unique(sample["concepts"].flatten()).to_pylist())
            elif stream == "predictions":
                self.add_models(pc.unique(sample["model"]).to_pylist())
        if stream == "documents" and self._max_tag_count < 2:
            self._max_tag_count = pc.max(pc.list_value_length(batch["concepts"])).as_py()
        elif stream == "predictions" and self._configured_count:
            self.add_models(pc.unique(batch["model"]).to_pylist())

    def add_models(self, names: Collection[str]) -> None:
        self._unmatched_models.difference_update(names)
        if len(self._model_names) < _MAX_MODEL_NAME_COUNT:
            self._model_names.update(names)

    def find_field_problems(self) -> Iterator[Problem]:
        matched_paths = {path for mapper in self._mappers for path in mapper.matched_paths}
        default_named = {name for mapper in self._mappers for name in mapper.default_named_fields}
        fields = dict.fromkeys(field for mapper in self._mappers for field in mapper.iterate_fields())
        for field in fields:
            if field.path not in matched_paths and field.model not in self._unmatched_models:
                yield _describe_unmatched_field(field, has_default_name=field.name in default_named)

    def find_model_problems(self) -> Iterator[Problem]:
        """The input may hold only some models, so a table is wrong only if it is misspelt, or if none matches."""
        has_any_match = len(self._unmatched_models) < self._configured_count
        names_by_folded = {name.casefold(): name for name in sorted(self._model_names)}
        for model in sorted(self._unmatched_models) if self._model_names else ():
            matches = difflib.get_close_matches(model.casefold(), names_by_folded, 1, _MISSPELLING_SIMILARITY)
            hint = f": did you mean {names_by_folded[matches[0]]!r}?" if matches else "."
            is_error = not has_any_match or model.casefold() in names_by_folded
            yield Problem(f"The settings in [models.{model}] match no prediction's model{hint}", is_error)

    def find_record_problems(self, *, needs_timestamps: bool = True) -> Iterator[Problem]:
        for stream, undated_count in self._undated_counts.items():
            if undated_count and needs_timestamps:
                yield Problem(
                    f"{undated_count:,} of {self._record_counts[stream]:,} {stream} have no `timestamp`, so they are "
                    "dated by their arrival: map it in `fields` if they have one under another name."
                )
        tags = {normalize_concept(tag): tag for tag in sorted(self._tags)}.values()
        for noun, names in (("models", self._model_names), ("tags", tags)):
            if pair := _find_similar_names(names):
                yield Problem(f"The {noun} {pair[0]!r} and {pair[1]!r} count as different, though they look alike.")
        if self._record_counts["documents"] >= _MIN_DOCUMENT_COUNT and self._max_tag_count < 2:
            yield Problem(
                "No document has two tags, so no concept has a context to monitor: "
                "check `list_separator`, `fields` and `mapping`."
            )


def _find_similar_names(names: Iterable[str]) -> tuple[str, str] | None:
    """Return two names that differ only in case, in the width of their letters, or in a final period."""
    names_by_key: dict[str, str] = {}
    for name in sorted(names):
        other = names_by_key.setdefault(normalize_concept(unicodedata.normalize("NFKC", name)).removesuffix("."), name)
        if other != name:
            return other, name
    return None


def _describe_unmatched_field(field: MappedField, *, has_default_name: bool) -> Problem:
    setting = "`fields`" if field.model is None else f"`fields` in [models.{field.model}]"
    text = f"{setting} maps `{field.name}` to `{field.path}`, but no record has that column or key"
    if has_default_name:
        return Problem(f"{text}, so `{field.name}` is read instead.")
    return Problem(f"{text}.", is_error=field.name not in _OPTIONAL_FIELDS)
