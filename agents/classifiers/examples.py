"""An example from an input file, and its conversion to the inputs of each type of model."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from driftwire.agents.files import cells
from driftwire.models.classifiers.tokens import TOKEN_PATTERN
from driftwire.models.errors import DriftwireError

type Row = dict[str, Any]
type Content = str | list[str] | dict[str, float]  # a text, its tokens, or named features


class Example(NamedTuple):
    path: Path
    line: int
    row: Row
    input_field: str  # the field of `row` that `content` came from
    content: Content
    label: str | None = None
    tags: list[str] | None = None  # one for each token


def to_texts(examples: Sequence[Example]) -> list[str]:
    return [
        example.content if isinstance(example.content, str) else " ".join(_get_tokens(example)) for example in examples
    ]


def to_sentences(examples: Sequence[Example]) -> list[list[str]]:
    return [_get_tokens(example) for example in examples]


def to_classifier_inputs(examples: Sequence[Example]) -> list[str] | list[dict[str, float]]:
    named_features = [example.content for example in examples if isinstance(example.content, dict)]
    return named_features if len(named_features) == len(examples) else to_texts(examples)


def get_labels(examples: Sequence[Example]) -> list[str]:
    """Every example must have a label, as it does after reading with `requires_label`."""
    return [cast(str, example.label) for example in examples]


def get_tags(examples: Sequence[Example]) -> list[list[str]]:
    return [example.tags or [] for example in examples]


def check_label_spellings(examples: Sequence[Example]) -> None:
    """Reject pairs such as `Spam` and `spam`, or `+1` and `1`, which are more likely a typo than two classes."""
    first_examples = dict(zip(reversed(get_labels(examples)), reversed(examples), strict=True))
    by_normalised_label: dict[str, Example] = {}
    for label, example in first_examples.items():
        other = by_normalised_label.setdefault(_normalise_label(label), example)
        if other is not example:
            labels = " and ".join(f"{item.label!r} ({item.path}, line {item.line})" for item in (example, other))
            raise DriftwireError(f"{labels} look like one class: spell them identically, or more distinctly")


def _normalise_label(label: str) -> str:
    folded = unicodedata.normalize("NFKC", label).casefold()
    return cells.normalize_category(folded.replace("−", "-").removeprefix("+").rstrip("."))


def _get_tokens(example: Example) -> list[str]:
    if isinstance(example.content, dict):
        raise DriftwireError(
            f"{example.path}, line {example.line}: `{example.input_field}` must be a text or its tokens"
        )
    return TOKEN_PATTERN.findall(example.content) if isinstance(example.content, str) else example.content
