"""Checks on how many regions, operands and results an op has, for an entry's `verify`.

The passes and the interpreter index into these without looking, so the parser refuses what does not fit.
"""

from collections.abc import Sequence

from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.nodes import Block, Op, Region
from congrue.engine.ir.segments import SEGMENT_SIZES, integers


class Malformed(ValueError):
    """Its message goes on from the op's name: "needs one result"."""


def need(condition: object, what: str) -> None:
    if not condition:
        raise Malformed(f"needs {what}")


def need_integers(op: Op, name: str) -> tuple[int, ...]:
    try:
        numbers = integers(op, name) if op.get(name) else None
    except ValueError:
        numbers = None
    if not isinstance(numbers, tuple) or not all(isinstance(each, int) for each in numbers):
        raise Malformed(f"needs integers as '{name}'")
    return numbers


def need_segments(op: Op, count: int) -> tuple[int, ...]:
    sizes = need_integers(op, SEGMENT_SIZES)
    need(len(sizes) == count and min(sizes) >= 0 and sum(sizes) == len(op.operands), "segments that fit its operands")
    return sizes


def need_mixed(op: Op, names: Sequence[str], sizes: Sequence[int]) -> int:
    """For lists whose dynamic entries are operands. Gives the length of the last."""
    lists = [need_integers(op, name) for name in names]
    need([each.count(DYNAMIC) for each in lists] == list(sizes), "an operand for each dynamic entry")
    return len(lists[-1])


def need_regions(op: Op, count: int) -> Sequence[Region]:
    if len(op.regions) != count:
        raise Malformed("needs 1 region" if count == 1 else f"needs {count} regions")
    return op.regions


def need_block(region: Region, arguments: int, terminator: str, passed: int) -> Block:
    need(len(region) == 1 and region[0].ops, "regions of one block with a terminator")
    block = region[0]
    if len(block.arguments) != arguments:
        raise Malformed(f"needs a block of {arguments} arguments")
    if block.ops[-1].name != terminator or len(block.ops[-1].operands) != passed:
        raise Malformed(f"needs a '{terminator}' of {passed} values")
    return block


def need_one_result(op: Op) -> None:
    need(len(op.results) == 1, "one result")


def need_window(op: Op, subjects: int = 1, results: int = 1) -> None:
    """For an op that takes some buffers or tensors, and then offsets, sizes and strides."""
    sizes = need_segments(op, subjects + 3)
    need(set(sizes[:subjects]) == {1} and len(op.results) == results, "its buffers or tensors")
    need_mixed(op, ("static_offsets", "static_sizes", "static_strides"), sizes[subjects:])
    need(all(len(each.type.shape) <= len(integers(op, "static_sizes")) for each in op.results), "a size a dimension")
