"""Finding bytes 32 at a time, with the processor's vector instructions."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pgn_pipeline.rules.bitboards import lowest
from pgn_pipeline.rules.jit import Bytes, inlined, kernel

_WIDTH = 32
NEWLINE, RETURN = b"\n\r"


def _compile_matches(typing_context: Any, text: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the 32 bytes from `at` that equals `byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), _WIDTH)
        start = builder.gep(context.make_array(text)(context, builder, arguments[0]).data, [arguments[1]])
        window = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
        one = builder.insert_element(
            vector(ir.Undefined), builder.trunc(arguments[2], ir.IntType(8)), ir.IntType(32)(0)
        )
        spread = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), _WIDTH)([0] * _WIDTH))
        bits = builder.bitcast(builder.icmp_unsigned("==", window, spread), ir.IntType(_WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(text, types.int64, types.int64), generate


_matches = intrinsic(_compile_matches)


@inlined
def find(text: Bytes, at: int, end: int, first: int, second: int, third: int) -> int:
    """Where one of three bytes next stands, or `end`."""
    while at + _WIDTH <= end:
        found = _matches(text, at, first) | _matches(text, at, second) | _matches(text, at, third)
        if found:
            return at + lowest(found)
        at += _WIDTH
    while at < end and text[at] != first and text[at] != second and text[at] != third:
        at += 1
    return at


@kernel
def count_lines(text: Bytes, offsets: np.ndarray, lines: np.ndarray) -> None:
    """The number of line breaks before each of these rising offsets. CR LF is one."""
    count, at = 0, find(text, 0, len(text), NEWLINE, RETURN, RETURN)
    for row, offset in enumerate(offsets):
        while at < offset:
            count += text[at] == RETURN or at == 0 or text[at - 1] != RETURN
            at = find(text, at + 1, len(text), NEWLINE, RETURN, RETURN)
        lines[row] = count
