"""The scalar bodies that named ops leave implicit, built op for op as MLIR builds them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine.heads import Body, combiner_block
from congrue.engine.ir import attributes, types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1, INDEX, Type
from congrue.engine.ops import IllTyped, Payload, require

if TYPE_CHECKING:
    from random import Random


BODY = Payload("body", "linalg.yield")
CAST = attributes.named("#linalg.type_fn<{}>", "cast_signed", "cast_unsigned").optional("cast_signed")

_MATH = "exp log ceil floor round sqrt rsqrt tanh erf sin cos tan acos acosh asin asinh atan atanh log10 log1p log2"
UNARY = {name: f"math.{name}" for name in _MATH.split()} | {
    "abs": "math.absf",
    "negf": "arith.negf",
    "reciprocal": "arith.divf",
    "square": "arith.mulf",
}
# The op on floats, on integers, on booleans and on complex numbers.
BINARY = {
    "add": ("arith.addf", "arith.addi", "arith.ori", "complex.add"),
    "sub": ("arith.subf", "arith.subi", None, "complex.sub"),
    "mul": ("arith.mulf", "arith.muli", "arith.andi", "complex.mul"),
    "div": ("arith.divf", "arith.divsi", None, "complex.div"),
    "div_unsigned": (None, "arith.divui", None, None),
    "max_signed": ("arith.maximumf", "arith.maxsi", "arith.maxsi", None),
    "min_signed": ("arith.minimumf", "arith.minsi", "arith.minsi", None),
    "max_unsigned": (None, "arith.maxui", None, None),
    "min_unsigned": (None, "arith.minui", None, None),
    "powf": ("math.powf", None, None, None),
}
ARITY = dict.fromkeys(UNARY, 1) | dict.fromkeys(BINARY, 2) | {"select": 3}


def block_of(body: Body | str, element: Type) -> Block:
    """The block of a body, also of one in the short form."""
    return combiner_block(body, BODY, element) if isinstance(body, str) else body.block


def used_arguments(block: Block) -> list[bool]:
    used = {value for op in block.ops for value in op.operands}
    return [argument in used for argument in block.arguments]


class BodyBuilder:
    """Each step raises IllTyped for elements that it has no op for."""

    def __init__(self, elements: Sequence[Type]) -> None:
        self.block = Block(map(Value, elements))
        self.arguments = self.block.arguments

    def emit(self, name: str, operands: Sequence[Value], type: Type, **properties: str) -> Value:
        self.block.ops.append(Op(name, list(operands), [type], tuple(properties.items())))
        return self.block.ops[-1].results[0]

    def finish(self, *values: Value) -> Body:
        self.block.ops.append(Op(BODY.terminator, list(values)))
        return Body(self.block)

    def cast(self, value: Value, to: Type, how: str = "cast_signed") -> Value:
        source, sign = value.type, "u" if how == "cast_unsigned" else "s"
        if source is to:
            return value
        require(all(each.is_float or each.is_signless for each in (source, to)), f"no cast from {source} to {to}")
        names = {("index", "int"): "index_cast", ("float", "int"): f"fpto{sign}i", ("int", "float"): f"{sign}itofp"}
        if source.width != to.width:
            widens = source.width < to.width
            names["int", "int"] = f"ext{sign}i" if widens else "trunci"
            names["float", "float"] = "extf" if widens else "truncf"
        require((source.kind, to.kind) in names, f"no cast from {source} to {to}")
        return self.emit(f"arith.{names[source.kind, to.kind]}", [value], to)

    def apply(self, function: str, *operands: Value) -> Value:
        """One of linalg's scalar functions, the keys of ARITY."""
        type = operands[-1].type
        alike = operands[1:] if function == "select" else operands
        require(all(each.type is type for each in alike), "the elements differ in type")
        if function == "select":
            require(operands[0].type is I1, "the condition is no boolean")
            return self.emit("arith.select", operands, type)
        if function in UNARY:
            require(type.is_float, f"{function} takes floats")
            if function == "reciprocal":
                operands = (self.emit("arith.constant", [], type, value=Constant.of(type, 1.0).text), *operands)
            return self.emit(UNARY[function], operands * 2 if function == "square" else operands, type)
        fits = (type.is_float, type.kind == "int" and type.is_signless and type is not I1, type is I1)
        for name, fit in zip(BINARY[function], (*fits, type.kind == "complex")):
            if name and fit:
                return self.emit(name, operands, type)
        raise IllTyped(f"{function} does not take {type}")


def sample_body(random: Random, elements: Sequence[Type], results: int, depth: int = 0) -> Body:
    """Often one that only passes on an argument, or leaves some unread."""
    body = BodyBuilder(elements)
    element = elements[-1]
    values = list(body.arguments[: -results if len(elements) > results and random.random() < 0.6 else None])
    if random.random() < 0.15:
        values.append(body.emit("arith.constant", [], element, value=Constant.of(element, 1).text))
    if depth and random.random() < 0.15:
        index = body.emit("linalg.index", [], INDEX, dim=f"{random.randrange(depth)} : i64")
        values.append(body.cast(body.cast(index, types.I32), element))
    for _ in range(random.choice((0, 0, 1, 1, 2))):
        function = random.choice(("add", "mul", "max_signed") if element is I1 else ("add", "sub", "mul", "max_signed"))
        values.append(body.apply(function, random.choice(values), random.choice(values)))
    computed = values[-1:] if body.block.ops else values
    return body.finish(random.choice(computed), *(random.choice(values) for _ in range(results - 1)))
