"""A stack holds what a value of a loop's body is on each trip."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from congrue.engine.einsum.factors import reshaped
from congrue.engine.heads import Head, make_head
from congrue.engine.ops import require
from congrue.engine.ops.batching import batched, inserted, moved_dimensions
from congrue.engine.raising.drafts import sizes_of, spread, taken
from congrue.engine.terms import Term, pick

# The results of these stand for more than their elements, so they must go straight to their users.
HELD = frozenset({"matrix.factor"})


class Stack(NamedTuple):
    term: Term
    axis: int | None = None  # the one that runs over the trips; None for a value that is the same on all

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the value on one trip."""
        return tuple([size for at, size in enumerate(sizes_of(self.term.type)) if at != self.axis])

    def along(self, axis: int, trips: int) -> Term:
        """With the trips along this axis."""
        shape = self.shape
        return spread(self.term, moved_dimensions(len(shape), self.axis, axis), inserted(shape, axis, trips))

    def at(self, positions: range) -> Stack:
        """For some of the trips."""
        return self if self.axis is None else Stack(taken(self.term, self.axis, positions), self.axis)

    def reshaped(self, shape: Sequence[int], trips: int) -> Stack:
        if self.axis is None:
            return Stack(reshaped(self.term, shape))
        before = prod(self.shape[: self.axis])
        places = [at for at in range(len(shape) + 1) if prod(shape[:at]) == before]
        x, axis = (self.term, places[0]) if places else (self.along(0, trips), 0)
        return Stack(reshaped(x, inserted(shape, axis, trips)), axis)


def lifted(head: Head, operands: Sequence[Stack], trips: int) -> list[Stack]:
    """The results of an op on every trip. Raises IllTyped."""
    axes = tuple([each.axis for each in operands])
    if all(axis is None for axis in axes):
        return list(map(Stack, _results(Term(head, tuple([each.term for each in operands])))))
    if "elementwise" in head.op.classes and 1 in head.type.shape:
        # Axes of one element would pile up in a nest of loops, with reshapes between all that differ in them.
        shape = sizes_of(head.type)
        lean = [size for size in shape if size != 1]
        *given, wanted = (each.with_shape(lean) for each in (*head.operand_types, head.type))
        operands = [each.reshaped(lean, trips) for each in operands]
        (result,) = lifted(make_head(head.op, head.attrs, given, wanted), operands, trips)
        return [result.reshaped(shape, trips)]
    made = batched(head, axes, trips)
    args = []
    for (x, _), how, type in zip(operands, made.operands, made.head.operand_types):
        args.append(reshaped(spread(x, *how), type.shape))
        require(args[-1] is x or x.key not in HELD, "that operand cannot be moved")
    return [Stack(reshaped(each, made.shape), made.axis) for each in _results(Term(made.head, tuple(args)))]


def _results(whole: Term) -> list[Term]:
    return [pick(whole, at) for at in range(len(whole.head.types))] if whole.type.kind == "results" else [whole]
