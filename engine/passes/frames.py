"""What a function's body needs of the function that it stands in."""

import math
from typing import NamedTuple

from congrue.engine.ir.nodes import Op
from congrue.engine.ops import size_in_bytes

_DESCRIPTOR_BYTES = 256  # enough for the sizes and strides of a buffer of rank 14


class Frame(NamedTuple):
    stack: float  # bytes, held until the function returns; infinite where no bound is known
    has_affine: bool  # only the top level of a function makes any index a valid affine symbol


def frame_of(function: Op) -> Frame:
    entry, stack, has_affine = function.regions[0][0], 0.0, False
    for block in function.blocks():
        for op in block.ops:
            has_affine = has_affine or op.name.startswith("affine.")
            if taken := _stack_taken(op):
                stack += taken if block is entry else math.inf
    return Frame(stack, has_affine)


def takes_stack(owner: Op) -> bool:
    return any(map(_stack_taken, owner.walk()))


def _stack_taken(op: Op) -> float:
    if op.name == "memref.alloca":
        type = op.results[0].type
        return max(size_in_bytes(type), 1) if _has_known_size(op) else math.inf
    # The lowering to LLVM keeps the descriptor of an unranked buffer on the stack.
    return _DESCRIPTOR_BYTES * sum(value.type.kind == "memref" and not value.type.is_ranked for value in op.results)


def _has_known_size(alloca: Op) -> bool:
    """A layout may leave gaps, and an element that is not a number may have any size."""
    type = alloca.results[0].type
    return type.is_static and not type.encoding and type.element.kind in ("int", "index", "float", "complex")
