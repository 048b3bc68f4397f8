"""Validation of the public API's arguments. Any iterable, NumPy array or data frame column becomes a list."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from driftwire.models.errors import DriftwireError

type Label = str | int | float | bool


def create_argument_error(name: str, requirement: str, value: object) -> DriftwireError:
    """
    >>> print(create_argument_error("texts[1]", "a string", None))
    texts[1] must be a string, not None
    """
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    shape = getattr(value, "shape", ())
    description = f"a {type(value).__name__} of shape {shape}" if shape else reprlib.repr(value)
    return DriftwireError(f"{name} must be {requirement}, not {' '.join(description.splitlines())}")


def validate_list(name: str, values: object, item_description: str) -> list[Any]:
    """Return `values` as a list. Reject what would iterate over something else: characters, keys or column names."""
    if type(values) is list:
        return values
    if hasattr(values, "to_pylist"):  # Arrow
        values = values.to_pylist()
    elif hasattr(values, "tolist"):  # NumPy and pandas
        values = values.tolist()
    if isinstance(values, str | bytes | Mapping) or hasattr(values, "columns") or not isinstance(values, Iterable):
        raise create_argument_error(name, f"a list of {item_description}", values)
    return list(values)


def validate_strings(name: str, values: object, item_description: str = "texts") -> list[str]:
    strings = validate_list(name, values, item_description)
    for index, value in enumerate(strings):
        if not isinstance(value, str):
            raise create_argument_error(f"{name}[{index}]", "a string", value)
    return strings


def validate_string_lists(name: str, values: object, item_description: str = "tokens") -> list[list[str]]:
    rows = validate_list(name, values, f"lists of {item_description}")
    if set(map(type, rows)) <= {list} and set(map(type, chain.from_iterable(rows))) <= {str}:  # the fast path
        return rows
    return [validate_strings(f"{name}[{index}]", row, item_description) for index, row in enumerate(rows)]


def validate_labels(name: str, values: object) -> list[Label]:
    """Labels are all strings or all numbers, so that classes can be sorted."""
    labels = validate_list(name, values, "class labels")
    if set(map(type, labels)) <= {str}:  # the fast path
        return labels
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    for index, label in enumerate(labels):
        if not (isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label))):
            raise create_argument_error(f"{name}[{index}]", "a string or a finite number", label)
        if isinstance(label, str) != isinstance(labels[0], str):
            raise create_argument_error(f"{name}[{index}]", f"of the same type as {name}[0]", label)
    return labels


def validate_integer(name: str, value: object, minimum: int, maximum: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not minimum <= value <= maximum:
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise create_argument_error(name, f"an integer {bounds}", value)
    return int(value)


def check_not_empty(name: str, length: int) -> None:
    if length == 0:
        raise DriftwireError(f"{name} must not be empty")


def check_same_length(**lengths: int) -> None:
    """Each keyword is a parameter's name, with the length of its value."""
    if len(set(lengths.values())) > 1:
        actual = " and ".join(f"{length:,}" for length in lengths.values())
        raise DriftwireError(f"{' and '.join(lengths)} must have the same length, not {actual}")
