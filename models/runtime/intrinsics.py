"""Processor instructions that Numba does not offer. Only kernels can call these."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

_WORD = ir.IntType(32)
_WORD_COUNT = 16


def _match_words(typing_context: Any, record: Any, mask: Any, value: Any) -> Any:
    """Return a bit for each of a record's 16 words of 32 bits, which is set if `word & mask == value`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_WORD, _WORD_COUNT)

        def broadcast(number: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(number, _WORD), _WORD(0))
            return builder.shuffle_vector(first, first, vector(None))

        words = builder.load(builder.bitcast(arguments[0], vector.as_pointer()), align=4)
        matches = builder.icmp_unsigned("==", builder.and_(words, broadcast(arguments[1])), broadcast(arguments[2]))
        return builder.zext(builder.bitcast(matches, ir.IntType(_WORD_COUNT)), ir.IntType(64))

    return numba.int64(record, numba.int64, numba.int64), generate_code


def _prefetch(typing_context: Any, address: Any) -> Any:
    """Ask the processor to start loading `address` into its cache. It changes no result."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return numba.void(numba.int64), generate_code


def _view_record(typing_context: Any, address: Any, dtype: Any) -> Any:
    """Return the record at `address`. Nothing checks that address, even with `NUMBA_BOUNDSCHECK=1`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return dtype.dtype(numba.int64, dtype), generate_code


prefetch: Callable[[int], None] = intrinsic(_prefetch)
match_words: Callable[[np.void, int, int], int] = intrinsic(_match_words)
view_record: Callable[[int, np.dtype[np.void]], np.void] = intrinsic(_view_record)
count_trailing_zeros: Callable[[int], int] = trailing_zeros
