"""Converts a list-valued label, the true labels of a multi-label prediction, to the text that a batch holds."""

from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from driftwire.models.batches import LABEL_SEPARATOR, create_nulls
from driftwire.models.decoding.readers.arrays import build_text_array
from driftwire.models.decoding.records import to_text


def build_label_array(rows: list[Any], get_classes: Callable[[object], Sequence[str]]) -> pa.Array:
    """`rows` are records with a `label` and a `model`, which `get_classes` takes."""
    labels = [row.label for row in rows]
    if labels.count(None) == len(labels):
        return create_nulls(len(labels), pa.string())
    if list in set(map(type, labels)):
        labels = [
            format_label_set(label, get_classes(row.model)) if type(label) is list else label
            for label, row in zip(labels, rows, strict=True)
        ]
    return build_text_array(labels)


def format_label_set(items: Sequence[str | float], classes: Sequence[str]) -> str:
    """`items` are names, or one indicator for each class, whose names are `classes` or else their indices.

    >>> [format_label_set(items, ()) for items in (["b", "a", "b"], ["a"], [], [0, 1, 1], [0, 1])]
    ['a\\x1fb', 'a', '\\x1f', '1\\x1f2', '0\\x1f1']
    """
    is_binary = bool(items) and all(type(item) is not str and item in (0, 1) for item in items)
    if is_binary and (len(items) == len(classes) or len(set(items)) < len(items) or type(items[0]) is bool):
        names = classes if len(classes) == len(items) else map(str, range(len(items)))
        items = [name for name, item in zip(names, items, strict=True) if item]
    return LABEL_SEPARATOR.join(sorted(set(map(to_text, items)))) or LABEL_SEPARATOR
