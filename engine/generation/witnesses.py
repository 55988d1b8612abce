"""Random programs that come with an input on which they are defined.

With dynamic sizes and indices, a random program is undefined on nearly every input. Here each op is run as it is made,
and its free operands are drawn again until it is defined.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np

from congrue.engine import sampling
from congrue.engine.generation.dataflow import ProgramGenerator
from congrue.engine.generation.elements import as_array
from congrue.engine.generation.op_samples import MISFIT, takes_extent
from congrue.engine.heads import Head, build_op
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import Type
from congrue.engine.ops import IllTyped, OpDef, require
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.interpreter import interpret
from congrue.engine.terms import RESULT, Term, leaf

# From an op's head and its operands' values to its results' values. It raises one of MISFIT where there are none.
Evaluator = Callable[[Head, Sequence[np.ndarray]], Sequence[np.ndarray]]

_ATTEMPTS = 40  # at the operands of one op
_LONGEST = 32  # of a size or an index
_LARGEST = 4096  # elements in a value


def interpreted(head: Head, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The op's results by its meaning."""
    arguments = [Value(each) for each in head.operand_types]
    op = build_op(head, arguments)
    function = Op("func.func", regions=[[Block(arguments, [op, Op("func.return", list(op.results))])]])
    try:
        (outcome,) = interpret(function, [Array.of(a.type.element, np.asarray(x)) for a, x in zip(arguments, operands)])
    except CannotRun as error:
        raise IllTyped(str(error)) from None
    results = outcome.results or ()
    require(results and outcome.undefined.never(), "it is undefined")
    require(all(isinstance(each, Array) and each.is_poison().never() for each in results), "it gives no numbers")
    return [each.data[0, ...] for each in results]


def _elements(constant: Constant) -> np.ndarray:
    require(constant.is_decoded and (constant.type.size or 0) <= _LARGEST, "it is too large")
    return Array.from_constant(constant).data[0, ...]


class DefinedProgramGenerator(ProgramGenerator):
    """`values` holds each term's value on the input that was found, and so, for the leaves, that input."""

    def __init__(
        self,
        choices: Sequence[OpDef],
        elements: Sequence[Type] = (),
        accepts: Callable[[Head], bool] = lambda _: True,
        evaluate: Evaluator = interpreted,
    ) -> None:
        super().__init__(choices, elements, accepts)
        self.evaluate = evaluate
        self.values: dict[Term, Any] = {}

    def functions(self, random: Random, count: int, size: int) -> dict[str, list[Term]]:
        self.values = {}
        return super().functions(random, count, size)

    def apply(self, head: Head, args: Sequence[Term]) -> Term:
        args = list(args)
        for _ in range(_ATTEMPTS):
            drawn = self._operand_values(head, args)
            with suppress(*MISFIT):
                result = self._result(head, [drawn[each] for each in args])
                break
            self._free_one(head, args)
        else:
            raise IllTyped(f"no operands were found on which {head.op.name} is defined")
        spelled = {each: self._spelled(each, drawn[each], head) for each in drawn}
        made = super().apply(head, [spelled[each] for each in args])
        self.values |= {**{spelled[each]: value for each, value in drawn.items()}, made: result}
        return made

    def _result(self, head: Head, operands: list[Any]) -> Any:
        if head.op is RESULT:
            return operands[0][head.attrs["index"]]
        extents = (each for n, each in enumerate(operands) if takes_extent(head, n))
        require(all(((each >= -_LONGEST) & (each <= _LONGEST)).all() for each in extents), "it may be too large")
        results = [_elements(head.constant)] if head.constant else self.evaluate(head, operands)
        require(all(each.size <= _LARGEST for each in results), "it is too large")
        return results if head.type.kind == "results" else results[0]

    def _operand_values(self, user: Head, args: Sequence[Term]) -> dict[Term, Any]:
        """Those of new leaves are drawn, with sizes and indices that stand a chance beside the other operands."""
        random, found = self.random, dict[Term, Any]()
        for each in args:
            if self._is_fixed(each):
                found[each] = _elements(each.constant) if each.constant else self.values[each]
        shapes = [*(getattr(each, "shape", ()) for each in found.values()), *(each.shape for each in user.types)]
        sizes = [1, 2, 3, *(size for shape in shapes for size in shape * 2 if size is not None)]
        for place, each in enumerate(args):
            if each not in found:
                type = each.type
                require(type.element.kind in sampling.NUMBERS, f"no values of {type} are drawn")
                stated = type.shape if type.is_ranked else sampling.shape(random)
                shape = [random.choice(sizes) if size is None else size for size in stated]
                pool = [0, 0, 0, 1, 1, *sizes] if takes_extent(user, place) else range(-100, 101)
                found[each] = as_array(type.element, random.choices(pool, k=math.prod(shape))).reshape(shape)
                sizes += shape
        return found

    def _free_one(self, user: Head, args: list[Term]) -> None:
        """Put a new leaf in the place of a size or an index."""
        if places := [n for n, each in enumerate(args) if takes_extent(user, n) and self._is_fixed(each)]:
            place = self.random.choice(places)
            args[place] = leaf(args[place].type)

    def _is_fixed(self, operand: Term) -> bool:
        return bool(operand.constant) or operand in self.values

    def _spelled(self, operand: Term, value: np.ndarray, user: Head) -> Term:
        """A new index may as well be a constant, or a term that the program has with the same value."""
        if self._is_fixed(operand):
            return operand
        known = (each for each in self.factory.made.values() if each.type is operand.type and each in self.values)
        if operand.type.is_index and operand.type.is_static and self.random.random() < 0.7:
            equal = [each for each in known if np.array_equal(self.values[each], value)]
            return self.random.choice([*equal, self.factory.constant(Constant.of(operand.type, value), user.op)])
        return self.factory.made.setdefault(operand, operand)
