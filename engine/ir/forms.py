"""How many regions, operands and results the ops of control flow and buffers have.

The passes and the interpreter index into these without looking, so the parser refuses what does not fit.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from congrue.engine.ir.attributes import DYNAMIC, read_plain
from congrue.engine.ir.nodes import Block, Op, Region


class _Misfit(ValueError):
    pass


def _need(condition: object, what: str) -> None:
    if not condition:
        raise _Misfit(f"needs {what}")


def _numbers(op: Op, name: str) -> tuple[int, ...]:
    try:
        numbers = read_plain(op.get(name) or "")
    except ValueError:
        numbers = None
    _need(isinstance(numbers, tuple) and all(isinstance(each, int) for each in numbers), f"integers as '{name}'")
    return numbers


def _segments(op: Op, count: int) -> tuple[int, ...]:
    sizes = _numbers(op, "operandSegmentSizes")
    _need(len(sizes) == count and min(sizes) >= 0 and sum(sizes) == len(op.operands), "segments that fit its operands")
    return sizes


def _mixed(op: Op, names: Sequence[str], sizes: Sequence[int]) -> int:
    """The length of lists whose dynamic entries are operands."""
    lists = [_numbers(op, name) for name in names]
    _need([each.count(DYNAMIC) for each in lists] == list(sizes), "an operand for each dynamic entry")
    return len(lists[-1])


def _regions(op: Op, count: int) -> Sequence[Region]:
    _need(len(op.regions) == count, "1 region" if count == 1 else f"{count} regions")
    return op.regions


def _block(region: Region, arguments: int, terminator: str, passed: int) -> Block:
    _need(len(region) == 1 and region[0].ops, "regions of one block with a terminator")
    _need(len(region[0].arguments) == arguments, f"a block of {arguments} arguments")
    end = region[0].ops[-1]
    _need(end.name == terminator and len(end.operands) == passed, f"a '{terminator}' of {passed} values")
    return region[0]


def _branching(op: Op) -> None:
    _need(len(op.operands) == 1 and op.operands[0].type.is_integer, "one integer operand")
    if op.name.endswith(".if"):
        _regions(op, 2)
    else:
        _regions(op, len(_numbers(op, "cases")) + 1 if op.name == "scf.index_switch" else len(op.regions) or 1)
    for position, region in enumerate(op.regions):
        if region or op.results or op.name != "scf.if" or not position:
            _block(region, 0, "scf.yield" if op.name.startswith("scf.") else "stablehlo.return", len(op.results))


def _execute_region(op: Op) -> None:
    (region,) = _regions(op, 1)
    _need(region and not region[0].arguments and all(block.ops for block in region), "a block without arguments")
    ends = (block.ops[-1] for block in region if block.ops[-1].name == "scf.yield")
    _need(all(len(end.operands) == len(op.results) for end in ends), "to yield a value for each result")


def _for(op: Op) -> None:
    _need(len(op.operands) == 3 + len(op.results), "three bounds, and an operand for each result")
    _block(_regions(op, 1)[0], 1 + len(op.results), "scf.yield", len(op.results))


def _while(op: Op) -> None:
    (before, after), entering, leaving = _regions(op, 2), len(op.operands), len(op.results)
    if op.name == "scf.while":
        _block(before, entering, "scf.condition", 1 + leaving)
        _block(after, leaving, "scf.yield", entering)
    else:
        _block(before, entering, "stablehlo.return", 1)
        _block(after, entering, "stablehlo.return", entering)
        _need(entering == leaving, "an operand for each result")


def _parallel(op: Op) -> None:
    (region,), (rank, *others) = _regions(op, 1), _segments(op, 4)
    _need(rank and others == [rank, rank, len(op.results)], "three bounds a dimension, and an operand for each result")
    # Before MLIR 18 the body ended in a yield, and each reduction was an op of its own.
    if region and region[0].ops and region[0].ops[-1].name == "scf.yield":
        _block(region, rank, "scf.yield", 0)
        return
    for reducer in _regions(_block(region, rank, "scf.reduce", len(op.results)).ops[-1], len(op.results)):
        _block(reducer, 2, "scf.reduce.return", 1)


def _forall(op: Op) -> None:
    (region,), sizes = _regions(op, 1), _segments(op, 4)
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    rank = _mixed(op, names, sizes[:3])
    _need(all(len(_numbers(op, name)) == rank for name in names), "three bounds a dimension")
    _need(sizes[3] == len(op.results), "an operand for each result")
    _regions(_block(region, rank + len(op.results), "scf.forall.in_parallel", 0).ops[-1], 1)


def _one_result(op: Op) -> None:
    _need(len(op.results) == 1, "one result")


def _allocation(op: Op) -> None:
    _one_result(op)
    _need(len(op.operands) >= op.results[0].type.shape.count(None), "an operand for each dynamic size")


def _window(op: Op) -> None:
    is_insert = op.name == "tensor.parallel_insert_slice"
    sizes = _segments(op, 4 + is_insert)
    _need(set(sizes[:-3]) == {1} and len(op.results) == (not is_insert), "its buffers or tensors")
    _mixed(op, ("static_offsets", "static_sizes", "static_strides"), sizes[-3:])
    if not is_insert:
        shape = op.results[0].type.shape
        _need(len(shape) <= len(_numbers(op, "static_sizes")), "a size a dimension")


def branch_spans(branch: Op) -> list[range]:
    """The positions of the operands that go to each successor of a `cf` branch."""
    if branch.name == "cf.br":
        return [range(len(branch.operands))]
    sizes = _segments(branch, 3)
    if branch.name == "cf.switch":
        sizes = sizes[:2] + _numbers(branch, "case_operand_segments")
    ends = list(accumulate(sizes))
    _need(sizes[0] == 1 and ends[-1] == len(branch.operands), "segments that fit its operands")
    return [range(start, end) for start, end in pairwise(ends)]


def _branch(op: Op) -> None:
    _need(len(branch_spans(op)) == len(op.successors), "a successor for each group of operands")
    if op.name == "cf.switch" and len(op.successors) > 1:
        _need(len(_numbers(op, "case_values")) == len(op.successors) - 1, "a value for each case")


_ON_BUFFERS = ("cast", "rank", "dim", "load", "collapse_shape", "expand_shape", "get_global")
FORMS: dict[str, Callable[[Op], None]] = {
    **dict.fromkeys(("scf.if", "scf.index_switch", "stablehlo.if", "stablehlo.case"), _branching),
    **dict.fromkeys(("scf.while", "stablehlo.while"), _while),
    **dict.fromkeys(("cf.br", "cf.cond_br", "cf.switch"), _branch),
    **dict.fromkeys(("memref.alloc", "memref.alloca"), _allocation),
    **dict.fromkeys(("memref.subview", "memref.reinterpret_cast", "tensor.parallel_insert_slice"), _window),
    **dict.fromkeys((f"memref.{name}" for name in _ON_BUFFERS), _one_result),
    **dict.fromkeys(("bufferization.to_tensor", "bufferization.to_buffer", "func.constant"), _one_result),
    "scf.execute_region": _execute_region,
    "scf.for": _for,
    "scf.parallel": _parallel,
    "scf.forall": _forall,
}


def misfit(op: Op) -> str | None:
    """What is wrong with the op's form, or with the branches between its blocks."""
    try:
        # Older releases spell the segments otherwise. No table reads such an op, so it passes through.
        if op.name in FORMS and op.get("operand_segment_sizes") is None:
            FORMS[op.name](op)
        for end in (end for region in op.regions if len(region) > 1 for block in region for end in block.ops[-1:]):
            if FORMS.get(end.name) is _branch and end.get("operand_segment_sizes") is None:
                edges = zip(end.successors, branch_spans(end))
                _need(all(len(to.arguments) == len(span) for to, span in edges), "branches that fit their targets")
    except _Misfit as cause:
        return str(cause)
    return None
