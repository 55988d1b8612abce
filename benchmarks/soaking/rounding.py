"""Edits to a StableHLO function that pin down how it rounds, so that an oracle can judge it with no fixed tolerance.

Every float sum is taken in f64 and rounded once, which makes its order matter next to nothing. Where two functions
still differ, the source is run again with each op that has no single right result moved by its own bound.
"""

from collections.abc import Sequence
from random import Random

from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ir.types import F32, F64, I1, Type, integer, parse_type

_PRODUCTS = {"dot_general", "dot", "convolution"}
_REDUCTIONS = {"reduce", "reduce_window"}
_TRANSCENDENTAL = {
    "exponential", "exponential_minus_one", "log", "log_plus_one", "logistic", "tanh", "sine", "cosine", "tan",
    "rsqrt", "cbrt", "power", "atan2",
}  # fmt: skip
_INEXACT_ON_COMPLEX = {"multiply", "divide", "sqrt", "abs", "sign", "square"}
_COMPLEX_ULPS = 2  # of the larger part
_SUM_ULPS = 2  # of the sum of the terms' magnitudes, in f32 or in the result's type if that is wider


def with_wide_sums(function: Op, random: Random | None = None) -> Op:
    """A copy. With `random`, each inexact op is also moved up or down, or left."""
    regions = [clone_region(each, {}) for each in function.regions]
    copy = Op(function.name, (), (), function.properties, function.attributes, regions)
    for block in list(copy.blocks()):
        _Editor(block, random).run()
    return copy


def has_inexact_ops(function: Op) -> bool:
    return any(_is_sum(op) or _is_approximate(op) for op in function.walk())


def _short_name(op: Op) -> str:
    dialect, _, name = op.name.partition(".")
    return name if dialect in ("stablehlo", "chlo") else ""


def _is_complex(type: Type) -> bool:
    return type.element.kind == "complex"


def _part(type: Type) -> Type:
    return type.element.members[0] if _is_complex(type) else type.element


def _is_sum(op: Op) -> bool:
    if len(op.results) != 1 or not all(_part(each.type).is_float for each in (*op.operands, *op.results)):
        return False
    if _short_name(op) in _REDUCTIONS:
        return [_short_name(each) for each in op.walk()] == ["add", "return"]
    return _short_name(op) in _PRODUCTS


def _is_approximate(op: Op) -> bool:
    if _short_name(op) in _TRANSCENDENTAL:
        return _part(op.results[0].type).is_float
    return _short_name(op) in _INEXACT_ON_COMPLEX and _is_complex(op.operands[0].type)


class _Editor:
    """Sizes may be dynamic, so the ops that it adds use no constants."""

    def __init__(self, block: Block, random: Random | None) -> None:
        self.block, self.random = block, random

    def run(self) -> None:
        ops, self.block.ops = self.block.ops, []
        for op in ops:
            if _is_sum(op):
                self.replace(op, self.wide_sum(op))
            elif self.random and _is_approximate(op):
                given = list(op.operands)
                if _short_name(op) == "tanh" and _is_complex(given[0].type):  # the reference cancels near a pole
                    given = [self.moved(given[0], self.largest_part(given[0]), _COMPLEX_ULPS)]
                x = self.emit(op.name, given, op.results[0].type)
                ulps = _COMPLEX_ULPS if _is_complex(op.operands[0].type) else 1
                at_zero = _is_complex(x.type) and _short_name(op) in _TRANSCENDENTAL  # libraries differ on its signs
                size = self.largest_part(x)
                if at_zero and _short_name(op) == "exponential_minus_one":  # the reference subtracts 1 afterwards
                    size = self.emit("maximum", [size, self.largest_part(self.emit("exponential", op.operands))])
                self.replace(op, self.moved(x, size, ulps, at_zero))
            else:
                if _short_name(op) in (*_PRODUCTS, *_REDUCTIONS) and len(op.results) == 1:
                    op.operands = [self.promoted(each, op.results[0].type.element) for each in op.operands]
                self.block.ops.append(op)

    def promoted(self, x: Value, element: Type) -> Value:
        """The reference interpreter aborts on most results that are wider than their terms."""
        return self.cast("convert", x, element) if 0 < x.type.width < element.width else x

    def replace(self, op: Op, value: Value) -> None:
        """`value` is that of the last op added, which takes over the old result."""
        self.block.ops[-1].results = op.results
        op.results[0].op = value.op

    def emit(self, name: str, operands: Sequence[Value], type: Type | None = None, **properties: str) -> Value:
        name = name if "." in name else f"stablehlo.{name}"
        self.block.ops.append(Op(name, operands, [type or operands[-1].type], tuple(properties.items())))
        return self.block.ops[-1].results[0]

    def cast(self, name: str, x: Value, element: Type) -> Value:
        return self.emit(name, [x], x.type.with_element(element))

    def wide_sum(self, op: Op) -> Value:
        type = op.results[0].type
        wide = parse_type("complex<f64>") if _is_complex(type) else F64
        operands = [self.cast("convert", each, wide) for each in op.operands]
        total = self.sum_like(op, operands)
        if self.random:
            magnitude = self.sum_like(op, [self.cast("abs", each, F64) for each in operands])
            total = self.moved(total, self.cast("convert", magnitude, F64 if _part(type) is F64 else F32), _SUM_ULPS)
        return self.emit("convert", [total], type)

    def sum_like(self, op: Op, operands: Sequence[Value]) -> Value:
        element = operands[0].type.element
        regions = [clone_region(each, {}) for each in op.regions]
        for (block,) in regions:
            for value in (*block.arguments, *block.ops[0].results):
                value.type = value.type.with_element(element)
        type = op.results[0].type.with_element(element)
        self.block.ops.append(Op(op.name, operands, [type], op.properties, op.attributes, regions))
        return self.block.ops[-1].results[0]

    def parts(self, x: Value) -> list[Value]:
        return [self.cast(name, x, _part(x.type)) for name in ("real", "imag")] if _is_complex(x.type) else [x]

    def largest_part(self, x: Value) -> Value:
        sizes = [self.emit("abs", [each]) for each in self.parts(x)]
        return self.emit("maximum", [sizes[0], sizes[-1]])

    def moved(self, x: Value, magnitude: Value, ulps: int, at_zero: bool = False) -> Value:
        """By so many units in the last place of the magnitude, where that is finite and, unless asked, not zero."""
        assert self.random
        bits = self.cast("bitcast_convert", magnitude, integer(magnitude.type.width))
        zero = self.emit("xor", [bits, bits])
        after = self.emit("bitcast_convert", [self.emit("subtract", [bits, self.emit("not", [zero])])], magnitude.type)
        unit = self.cast("convert", self.emit("subtract", [after, magnitude]), _part(x.type))
        differs = "#stablehlo<comparison_direction NE>"
        is_nonzero = self.emit("compare", [bits, zero], bits.type.with_element(I1), comparison_direction=differs)
        is_finite = self.cast("is_finite", unit, I1)
        may_move = is_finite if at_zero else self.emit("and", [is_nonzero, is_finite])
        parts = []
        for part in self.parts(x):
            shifted, direction = part, self.random.choice(("add", "subtract"))
            for _ in range(self.random.choice((0, 1, ulps, ulps))):
                shifted = self.emit(direction, [shifted, unit])
            parts.append(self.emit("select", [may_move, shifted, part]))
        return self.emit("complex", parts, x.type) if _is_complex(x.type) else parts[0]
