"""The array types of this package's kernels."""

import numpy as np
from numpy.typing import NDArray

type Booleans = NDArray[np.bool_]
type Integers = NDArray[np.int64]
type Floats = NDArray[np.float64]
type Weights = NDArray[np.float32]
type ConceptIds = NDArray[np.uint32]
type Records = NDArray[np.void]

NO_INDEX = -1  # in place of a concept id, or of an index into any array


def create_record_dtype(**field_types: str | np.dtype[np.void]) -> np.dtype[np.void]:
    return np.dtype(list(field_types.items()), align=True)
