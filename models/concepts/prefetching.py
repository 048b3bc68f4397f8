"""Cache hints. A large corpus's arrays exceed the processor's caches, and its kernels mostly wait for memory."""

from typing import Any

from numpy.typing import NDArray

from driftwire.models.runtime.intrinsics import prefetch
from driftwire.models.runtime.jit import as_int64, jit_inlined

CACHE_LINE_SIZE = 64  # bytes


@jit_inlined
def prefetch_element(array: NDArray[Any], index: int) -> None:
    """`index` is into the flattened `array`, and may be out of bounds."""
    prefetch(as_int64(array.ctypes.data) + array.itemsize * as_int64(index))
