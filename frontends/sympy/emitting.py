"""Building the ops of one function, in `arith` and `math` or in StableHLO. A scalar spreads over a matrix beside it."""

from collections.abc import Sequence
from typing import Any

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.errors import CongrueError
from congrue.engine.heads import build_op, make_head
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.printer import print_op
from congrue.engine.ir.types import I1, I32, Type
from congrue.engine.ops import lookup
from congrue.sympy import elimination
from congrue.sympy.functions import BOOLEAN_OPS, FLOAT_OPS, Meaning


class Emitter:
    def __init__(self, dialect: str, element: Type) -> None:
        self.dialect, self.element = dialect, element
        self.block = Block()
        self._made: dict[Any, Value] = {}
        self._decompositions: dict[str, str] = {}

    def type(self, shape: Sequence[int] = (), element: Type | None = None) -> Type:
        element = element or self.element
        return element if self.dialect == "arith" else types.tensor(shape, element)

    def op(self, name: str, *operands: Value, wanted: Type | None = None, **attrs: Any) -> Value:
        entry = lookup(name)
        assert entry is not None, name
        head = make_head(entry, attrs, [each.type for each in operands], wanted)
        if (head, operands) not in self._made:
            self.block.ops.append(build_op(head, operands))
            self._made[head, operands] = self.block.ops[-1].results[0]
        return self._made[head, operands]

    def constant(self, value: Any, shape: Sequence[int] = (), element: Type | None = None) -> Value:
        constant = Constant.of(self.type(shape, element), value)
        return self.op(f"{self.dialect}.constant", wanted=constant.type, value=constant)

    def spread(self, value: Value, shape: Sequence[int], dimensions: Sequence[int] = ()) -> Value:
        if value.type.shape == tuple(shape):
            return value
        wanted = value.type.with_shape(shape)
        return self.op("stablehlo.broadcast_in_dim", value, wanted=wanted, broadcast_dimensions=dimensions)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return self.op("stablehlo.reshape", value, wanted=value.type.with_shape(shape))

    def _alike(self, operands: Sequence[Value]) -> list[Value]:
        shape = max((each.type.shape for each in operands), key=len)
        return [self.spread(each, shape) for each in operands]

    def has(self, meaning: Meaning) -> bool:
        spellings = FLOAT_OPS.get(meaning) or BOOLEAN_OPS.get(meaning)
        return bool(spellings and getattr(spellings, self.dialect))

    def apply(self, meaning: Meaning, *operands: Value) -> Value:
        return self.op(getattr(FLOAT_OPS.get(meaning) or BOOLEAN_OPS[meaning], self.dialect), *self._alike(operands))

    def compare(self, relation: str, *operands: Value) -> Value:
        if self.dialect == "arith":
            return self.op("arith.cmpf", *operands, predicate="une" if relation == "ne" else f"o{relation}")
        return self.op("stablehlo.compare", *self._alike(operands), comparison_direction=relation.upper())

    def select(self, *operands: Value) -> Value:
        return self.op(f"{self.dialect}.select", *self._alike(operands))

    def truth(self, value: bool) -> Value:
        return self.constant(int(value), element=I1)

    def iota(self, shape: Sequence[int], dimension: int) -> Value:
        return self.op("stablehlo.iota", wanted=self.type(shape, I32), iota_dimension=dimension)

    def as_number(self, value: Value) -> Value:
        return self.op("stablehlo.convert", value, wanted=self.type(value.type.shape))

    def diagonal_mask(self, shape: Sequence[int]) -> Value:
        return self.compare("eq", self.iota(shape, 0), self.iota(shape, 1))

    def keep_diagonal(self, matrix: Value) -> Value:
        return self.select(self.diagonal_mask(matrix.type.shape), matrix, self.constant(0))

    def total(self, value: Value, dimensions: Sequence[int]) -> Value:
        return self.op("stablehlo.reduce", value, self.constant(0), dimensions=dimensions, body="stablehlo.add")

    def product(self, left: Value, right: Value) -> Value:
        return self.op("stablehlo.dot_general", left, right, dot_dimension_numbers=dot_numbers((), (), (1,), (0,)))

    def slice(self, matrix: Value, *ranges: Sequence[int]) -> Value:
        """Each range is a start, a limit and a stride."""
        starts, limits, strides = zip(*ranges)
        return self.op("stablehlo.slice", matrix, start_indices=starts, limit_indices=limits, strides=strides)

    def grid(self, rows: Sequence[Sequence[Value]]) -> Value:
        def joined(pieces: Sequence[Value], dimension: int) -> Value:
            return pieces[0] if len(pieces) == 1 else self.op("stablehlo.concatenate", *pieces, dimension=dimension)

        return joined([joined(row, 1) for row in rows], 0)

    def eliminate(self, matrix: Value, what: str) -> Value:
        """The `inverse` or the `determinant`."""
        if (what, matrix) not in self._made:
            size, gives_inverse = matrix.type.shape[0], what == "inverse"
            symbol = f"congrue.{what}.{size}"
            self._decompositions[symbol] = elimination.decomposition(symbol, size, self.element.text, gives_inverse)
            properties = (("decomposition", f"@{symbol}"), ("name", f'"congrue.{what}"'))
            type = matrix.type if gives_inverse else self.type()
            self.block.ops.append(Op("stablehlo.composite", [matrix], [type], properties))
            self._made[what, matrix] = self.block.ops[-1].results[0]
        return self._made[what, matrix]

    def finish(self, name: str, results: Sequence[Value]) -> str:
        """The text of the function, in a mixture of MLIR's syntaxes."""
        if not (name.isascii() and name.isidentifier()):
            raise CongrueError(f"error: a function's name is made of letters, digits and _, and {name!r} is not")
        self.block.ops.append(Op("func.return", results))
        type = types.function((each.type for each in self.block.arguments), (each.type for each in results))
        function = Op(
            "func.func", (), (), (("function_type", type.text), ("sym_name", f'"{name}"')), (), [[self.block]]
        )
        return "\n".join(["module {", print_op(function), *self._decompositions.values(), "}"])
