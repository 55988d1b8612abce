"""The analysis of ranges, known bits and signs. Its transfer functions are in the op tables.

A fact is worked out only when it is asked for. For a scalar that is done only near to where a fact starts, so that it
stays cheap on very large programs.
"""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.analysis.ranges import Bounds, Range, full, reads_signed, spanning
from congrue.engine.analysis.signs import Sign
from congrue.engine.analysis.transfers import CONSTANT, Fact
from congrue.engine.enodes import Leaf
from congrue.engine.heads import Head
from congrue.engine.ir.types import INDEX_WIDTH, Type
from congrue.engine.memory import cached_for_run
from congrue.engine.terms import Analysis, Term

_LOOKAHEAD = 4
_SIZES_OF_BUFFERS = ("memref.dim", "memref.rank")  # An op on a buffer is no term.


def range_of(x: Term) -> Range:
    """What is known about an integer."""
    fact = _analysis(x)
    return fact if type(fact) is Range else full(x.head.type.width)


def bounds_of(x: Term) -> Bounds:
    """The least and the greatest value of an integer, with the sign that its type gives it. Raises ValueError."""
    if not x.type.is_integer:
        raise ValueError(f"{x.type} has no bounds")
    return range_of(x).bounds(reads_signed(x.type))


def sign_of(x: Term) -> Sign:
    """What is known about a float."""
    fact = _analysis(x)
    return fact if type(fact) is Sign else Sign.ANY


def unknown(type: Type) -> Fact:
    """The fact that every value of a type satisfies."""
    return full(type.width) if type.is_integer else Sign.ANY if type.is_float else None


def result_fact(head: Head, operands: Sequence[Fact], are_equal: bool = False) -> Fact:
    """The fact about an op's result. `are_equal` says that its first two operands are one value."""
    return _result_fact(head, are_equal, INDEX_WIDTH.get(), *operands)


@cached_for_run(1 << 12)
def _result_fact(head: Head, are_equal: bool, index_width: int, *operands: Fact) -> Fact:
    function = _transfer_function(head, are_equal)
    return function(head, *operands) if function else unknown(head.type)


@cached_for_run(1 << 12)
def _transfer_function(head: Head, are_equal: bool = False) -> Callable[..., Fact] | None:
    transfer = CONSTANT if head.key == "const" else head.op.transfer
    if transfer is None or not head.key:
        return None
    transfer = (are_equal and transfer.of_equal_operands) or transfer
    type, operands = head.type, head.operand_types
    if type.is_integer:
        has_facts = transfer.reads_types or not operands or operands[-1].is_integer
        return transfer.integers if type.width and has_facts else None
    # A fast-math flag lets an op return another value than its meaning gives.
    return transfer.floats if type.is_float and not head.flags else None


def _is_promising(subject: Term, depth: int = _LOOKAHEAD) -> bool:
    """Whether a fact starts near enough to reach this term."""
    head = subject.head
    transfer = head.op.transfer
    if transfer is None:
        return head.key == "const"
    if not transfer.needs or head.type.element is not head.type:
        return True
    args = subject.args
    if transfer.needs == 2:
        return depth > 0 and _is_promising(args[-1], depth - 1) and _is_promising(args[-2], depth - 1)
    if args[-1].key == "const" or args[0].key == "const":
        return True
    return depth > 1 and (_is_promising(args[-1], depth - 2) or _is_promising(args[0], depth - 2))


def _is_followed(subject: Term) -> bool:
    return _transfer_function(subject.head) is not None and (_is_promising(subject) or subject.head.type.is_float)


def _fact(subject: Term) -> Fact:
    args = subject.args
    if isinstance(subject, Leaf) and subject.value.op and subject.value.op.name in _SIZES_OF_BUFFERS:
        return spanning(subject.type, 0, full(subject.type.width).most)
    if args and not _is_followed(subject):
        return unknown(subject.head.type)
    return result_fact(subject.head, [*map(_analysis, args)], len(args) > 1 and args[0] is args[1])


def _meet(a: Any, b: Any) -> Fact:
    return None if a is None else a.meet(b)


_analysis: Analysis[Fact] = Analysis(_fact, _meet, _is_followed)
