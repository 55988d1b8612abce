"""MLIR's conventions for operands that come in groups, and for lists of which some entries are operands."""

from collections.abc import Container, Iterable, Sequence
from itertools import accumulate, pairwise

from congrue.engine.ir.attributes import DYNAMIC, array, read_plain
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.memory import cached_for_run

SEGMENT_SIZES = "operandSegmentSizes"

_read = cached_for_run(1 << 10)(read_plain)


def integers(op: Op, name: str) -> tuple[int, ...]:
    return _read(op.get(name) or "[]")


def set_integers(op: Op, name: str, values: Iterable[int], element: str = "i64") -> None:
    op.set(name, array(element).write(tuple(values)))


def spans(sizes: Iterable[int]) -> list[range]:
    """The positions in each of several groups that follow one another."""
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def segments(op: Op) -> list[list[Value]]:
    """The operands in their groups."""
    operands = iter(op.operands)
    return [[next(operands) for _ in range(size)] for size in integers(op, SEGMENT_SIZES)]


def set_segments(op: Op, groups: Sequence[Sequence[Value]]) -> None:
    op.operands = [value for group in groups for value in group]
    set_integers(op, SEGMENT_SIZES, map(len, groups), "i32")


def erase_operands(op: Op, positions: Container[int]) -> None:
    sizes = integers(op, SEGMENT_SIZES)
    if sizes and sum(sizes) == len(op.operands):
        set_segments(op, [[op.operands[at] for at in span if at not in positions] for span in spans(sizes)])
    else:
        op.operands = [value for at, value in enumerate(op.operands) if at not in positions]


def mixed(static: Sequence[int], dynamic: Sequence[Value]) -> list[Value | int]:
    """The list with each dynamic entry replaced by the next operand."""
    operands = iter(dynamic)
    return [next(operands) if each == DYNAMIC else each for each in static]
