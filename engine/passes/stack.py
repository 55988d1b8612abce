"""What a function's body needs of the function that it stands in: stack memory, above all."""

import math
from typing import NamedTuple

from congrue.engine.ir.nodes import Op
from congrue.engine.ops import lookup, size_in_bytes
from congrue.engine.ops.interfaces import Allocation
from congrue.engine.passes.context import declared

_DESCRIPTOR_BYTES = 256  # enough for the sizes and strides of a buffer of rank 14


class Needs(NamedTuple):
    stack: float  # bytes, held until the function returns; infinite where no bound is known
    has_scoped_ops: bool  # these are sure to stay valid only at the top level of a function


def needs_of(function: Op) -> Needs:
    entry, stack = function.regions[0][0], 0.0
    for block in function.blocks():
        for op in block.ops:
            if taken := _stack_taken(op):
                stack += taken if block is entry else math.inf
    return Needs(stack, any(each and each.scoping for each in map(lookup, function.names())))


def takes_stack(owner: Op) -> bool:
    return any(map(_stack_taken, owner.walk()))


def _stack_taken(op: Op) -> float:
    taken = 0
    for value in op.results:
        if value.type.kind != "memref":
            continue
        if isinstance(interface := declared(op), Allocation) and interface.on_stack:
            return max(size_in_bytes(value.type), 1) if _has_known_size(op) else math.inf
        # The lowering to LLVM keeps the descriptor of an unranked buffer on the stack.
        taken += 0 if value.type.is_ranked else _DESCRIPTOR_BYTES
    return taken


def _has_known_size(alloca: Op) -> bool:
    """A layout may leave gaps, and an element that is not a number may have any size."""
    type = alloca.results[0].type
    return type.is_static and not type.encoding and type.element.kind in ("int", "index", "float", "complex")
