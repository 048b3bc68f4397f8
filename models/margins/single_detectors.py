"""Input validation and alarm search, shared by `ADistance`, `RankScan` and `Stepd`."""

import math
import reprlib
from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from driftwire.models.errors import InvalidOptionError


def validate_integer(name: str, value: object, minimum: int, maximum: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InvalidOptionError(name, f"expected an integer {bounds}, got {_format_value(value)}")
    return int(value)


def validate_number(name: str, value: object, lower: float, upper: float, *, is_inclusive: bool = False) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if lower < number < upper or (is_inclusive and number in (lower, upper)):
            return number
    interval = f"[{lower:g}, {upper:g}]" if is_inclusive else f"({lower:g}, {upper:g})"
    raise InvalidOptionError(name, f"expected a number in {interval}, got {_format_value(value)}")


def validate_values[Scalar: np.floating](
    name: str, values: object, dtype: type[Scalar], *, is_scalar: bool = False
) -> NDArray[Scalar]:
    """Return a number, or unless `is_scalar` a sequence of numbers, as a new one-dimensional array."""
    expected = "one number" if is_scalar else "a one-dimensional sequence of numbers"
    try:
        array = np.asarray(values)
        if array.dtype == object and all(isinstance(value, Real | np.bool_) for value in array.flat):
            array = array.astype(np.float64)
    except ValueError, OverflowError:  # rows of unequal length, or an integer beyond float64
        raise InvalidOptionError(name, f"expected {expected}, got {_format_value(values)}") from None
    if array.dtype.kind not in "biuf":
        raise InvalidOptionError(name, f"expected {expected}, got {_format_value(values)}")
    if array.ndim > (0 if is_scalar else 1):
        raise InvalidOptionError(name, f"expected {expected}, got the shape {array.shape}")
    with np.errstate(over="ignore"):
        converted = np.array(array, dtype, ndmin=1)
    if (index := find_first_true(~np.isfinite(converted))) is not None:
        location = "" if is_scalar else f" at index {index}"
        raise InvalidOptionError(name, f"expected a finite {dtype.__name__}, got {array.flat[index]}{location}")
    return converted


def find_first_true(flags: NDArray[np.bool_]) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def _format_value(value: object) -> str:
    """Return a short representation on one line."""
    return " ".join(reprlib.repr(value).split())
