"""Applies a model to examples, and encodes the output as JSON Lines."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched, chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from driftwire.agents.classifiers.example_reader import TEXT_FIELDS, TOKEN_FIELDS, ExampleReader
from driftwire.agents.classifiers.examples import Example, Row, to_classifier_inputs, to_sentences, to_texts
from driftwire.agents.files import cells
from driftwire.models.classifiers.classifier import Classifier, GenreClassifier
from driftwire.models.classifiers.familiarity import Familiarity
from driftwire.models.classifiers.saved import Model
from driftwire.models.classifiers.tagger import EntityScore, Tagger
from driftwire.models.classifiers.tokens import split_by_sentence
from driftwire.models.classifiers.truecaser import Truecaser
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.limits import MAX_NAME_LENGTH
from driftwire.models.decoding.records import to_text
from driftwire.models.errors import DriftwireError
from driftwire.models.times import from_datetime

_BATCH_SIZE = 2048  # examples; chosen by hand
_encode_lines = msgspec.json.Encoder().encode_lines


class PredictionRecord(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    timestamp: object  # copied from the row without validation, as are `segment` and `genre`
    model: str
    margin: float
    predicted: str
    variance: float
    squared_norm: float
    label: str | None = None
    version: str | None = None
    segment: object = None
    genre: object = None
    token: str | None = None


def create_scoring_reader(model: Model, input_field: str | None, label_field: str | None) -> ExampleReader:
    input_fields: Sequence[str] = TEXT_FIELDS
    if isinstance(model, Tagger):
        input_fields, label_field = TOKEN_FIELDS, label_field or "tags"
    if isinstance(model, Classifier):
        label_field = label_field or "label"
    if isinstance(model, Classifier | GenreClassifier) and model.input_type == "features":
        input_fields = ["features"]
    return ExampleReader(
        [input_field] if input_field else input_fields, label_field, labels_are_tags=isinstance(model, Tagger)
    )


@dataclass
class Scorer:
    """Classifiers and taggers output prediction records. A truecaser or a `Familiarity` outputs the updated rows."""

    model: Model
    model_name: str
    model_version: str | None = None
    genre_classifier: GenreClassifier | None = None
    truecaser: Truecaser | None = None
    include_labels: bool = True
    # For rows without a timestamp, in microseconds: the first row's time, and the time between consecutive rows.
    start_time: int = 0
    row_interval: int = 0

    example_count: int = field(default=0, init=False)
    record_count: int = field(default=0, init=False)
    unknown_labels: set[str] = field(default_factory=set, init=False)
    _labelled_count: int = field(default=0, init=False)
    _correct_count: int = field(default=0, init=False)
    _entity_score: EntityScore = field(default_factory=EntityScore, init=False)

    def __post_init__(self) -> None:
        if max(len(self.model_name), len(self.model_version or "")) > MAX_NAME_LENGTH:
            raise DriftwireError(f"the model's name or version is over the limit of {MAX_NAME_LENGTH} characters")
        if self.truecaser and not isinstance(self.model, Tagger):
            raise DriftwireError("--truecaser needs a model trained with --task tagger")
        if self.genre_classifier and isinstance(self.model, Truecaser):
            raise DriftwireError("--genres adds a field to predictions, and a truecaser makes none")

    def score_examples(self, examples: Iterable[Example], paths: Sequence[Path]) -> Iterator[bytes]:
        """Yield JSON Lines, one batch at a time. `paths` are the files that `examples` come from."""
        has_unique_names = len({path.name for path in paths}) == len(paths)
        for batch in batched(examples, _BATCH_SIZE, strict=False):
            records: Sequence[Row | PredictionRecord]
            if isinstance(self.model, Truecaser):
                records = _restore_case(self.model, batch)
            elif isinstance(self.model, Familiarity):
                records = self._add_familiarity_fields(self.model, batch)
            else:
                ids = [_get_id(example, use_full_path=not has_unique_names) for example in batch]
                records = self._predict_records(self.model, batch, ids)
            self.example_count += len(batch)
            self.record_count += len(records)
            yield _encode_lines(records)

    def get_summary(self) -> dict[str, float]:
        summary: dict[str, float] = {"examples": self.example_count, "records": self.record_count}
        if self._labelled_count:
            summary["accuracy"] = self._correct_count / self._labelled_count
        if self._entity_score.true_count:
            summary["entity_f1"] = self._entity_score.f1
        return summary

    def _predict_records(
        self, model: Classifier | GenreClassifier | Tagger, batch: Sequence[Example], ids: list[str]
    ) -> list[PredictionRecord]:
        timestamps = self._get_timestamps(batch)
        genres = self._get_genres(batch)
        segments = [_get_field(example, "segment") for example in batch]
        labels: list[str | None]
        tokens: Iterable[str | None] = repeat(None)
        if isinstance(model, Tagger):  # one record for each token
            sentences = to_sentences(batch)
            predictions = model.predict(self.truecaser.restore(sentences) if self.truecaser else sentences)
            self._update_entity_score(batch, split_by_sentence(predictions.predicted.tolist(), sentences))
            lengths = [len(sentence) for sentence in sentences]
            ids = [f"{row_id}#{index}" for row_id, length in zip(ids, lengths, strict=True) for index in range(length)]
            labels = [
                tag
                for example, length in zip(batch, lengths, strict=True)
                for tag in example.tags or repeat(None, length)
            ]
            timestamps, genres, segments = (_repeat_each(column, lengths) for column in (timestamps, genres, segments))
            tokens = chain.from_iterable(sentences)
        else:
            predictions = model.predict(to_classifier_inputs(batch))
            labels = [example.label for example in batch]

        # A model trained from Python can have numeric classes, but labels from files are always strings.
        class_names = {label: to_text(label) for label in model.linear_model.classes}
        predicted = list(map(class_names.__getitem__, predictions.predicted.tolist()))
        self._update_accuracy(labels, predicted, class_names.values())
        records = map(
            PredictionRecord,
            ids,
            timestamps,
            repeat(self.model_name),
            predictions.margin.tolist(),
            predicted,
            predictions.variance.tolist(),
            predictions.squared_norm.tolist(),
            labels if self.include_labels else repeat(None),
            repeat(self.model_version),
            segments,
            genres,
            tokens,
            strict=False,
        )
        return list(records)

    def _update_accuracy(self, labels: list[str | None], predicted: list[str], classes: Iterable[str]) -> None:
        self.unknown_labels |= {label for label in set(labels).difference(classes) if label is not None}
        self._labelled_count += len(labels) - labels.count(None)
        self._correct_count += sum(map(operator.eq, labels, predicted, strict=True))

    def _update_entity_score(self, batch: Sequence[Example], predicted_tags: list[list[str]]) -> None:
        true_tags = [example.tags for example in batch if example.tags]
        predicted_tags = [tags for example, tags in zip(batch, predicted_tags, strict=True) if example.tags]
        self._entity_score.add(true_tags, predicted_tags)

    def _add_familiarity_fields(self, model: Familiarity, batch: Sequence[Example]) -> list[Row]:
        all_fields, genres = model.fields(to_texts(batch)), self._get_genres(batch)
        return [
            _convert_csv_cells(example.row) | fields | ({"genre": genre} if genre else {})
            for example, fields, genre in zip(batch, all_fields, genres, strict=True)
        ]

    def _get_genres(self, batch: Sequence[Example]) -> list[object]:
        if self.genre_classifier is None:
            return [_get_field(example, "genre") for example in batch]
        inputs = to_classifier_inputs(batch)
        input_type = "text" if isinstance(inputs[0], str) else "features"
        if input_type != self.genre_classifier.input_type:
            raise DriftwireError(
                f"--genres was trained on {self.genre_classifier.input_type}, but the examples have {input_type}"
            )
        return list(self.genre_classifier.predict(inputs).predicted.tolist())

    def _get_timestamps(self, batch: Sequence[Example]) -> list[object]:
        """Return each row's `timestamp`, or a generated one if it has none."""
        end_index = self.example_count + len(batch)
        if self.start_time + (end_index - 1) * self.row_interval > from_datetime(datetime.max):
            raise DriftwireError("--start and --every put these rows past the year 9999")
        times = self.start_time + np.arange(self.example_count, end_index) * self.row_interval
        defaults = np.datetime_as_string(times.astype("datetime64[us]"), timezone="UTC").tolist()
        timestamps = (_get_field(example, "timestamp") for example in batch)
        return [default if value is None else value for value, default in zip(timestamps, defaults, strict=True)]


def _restore_case(truecaser: Truecaser, batch: Sequence[Example]) -> list[Row]:
    texts = [example.content for example in batch if isinstance(example.content, str)]
    sentences = to_sentences([example for example in batch if not isinstance(example.content, str)])
    restored_texts = iter(truecaser.restore_texts(texts))
    restored_sentences = iter(truecaser.restore(sentences))
    rows = []
    for example in batch:
        restored = next(restored_texts if isinstance(example.content, str) else restored_sentences)
        rows.append(example.row | {example.input_field: restored})
    return rows


def _convert_csv_cells(row: Row) -> Row:
    """Drop empty cells and parse lists of scores, so that a CSV row becomes a valid JSON prediction record."""
    record = {name: value for name, value in row.items() if value != ""}
    for name in ("probabilities", "scores", "logits"):
        if isinstance(record.get(name), str):
            with suppress(InvalidRecordError):  # `replay` or the worker will reject the record, with a reason
                record[name] = cells.parse_scores(record[name], separator=None, allow_decimal_comma=False)
    return record


def _get_field(example: Example, name: str) -> Any:
    value = example.row.get(name)
    return None if value == "" else value


def _get_id(example: Example, *, use_full_path: bool) -> str:
    """Return the row's `id`, or `file:line` if it has none."""
    row_id = _get_field(example, "id")
    if row_id is None:
        return f"{example.path if use_full_path else example.path.name}:{example.line}"
    return cells.normalize_category(to_text(row_id))


def _repeat_each(values: list[object], counts: list[int]) -> list[object]:
    return list(chain.from_iterable(map(repeat, values, counts, strict=True)))
