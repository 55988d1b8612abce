"""Left sides for the verifier, where it would seldom or never come upon one by itself."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from congrue.engine.dialects.stablehlo.common import BODY, scalar
from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.heads import Body
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import F32, F64, I1, I8, parse_type, tensor
from congrue.engine.language.helpers import helper
from congrue.engine.ops import IllTyped, lookup
from congrue.engine.terms import Term, leaf, term, to_ops

_ROW = parse_type("tensor<3xi8>")


def closed(arguments: Sequence[Term], results: Sequence[Term]) -> Body:
    values = {each: Value(each.type) for each in arguments}
    ops, made = to_ops(results, values)
    return Body(Block(values.values(), [*ops, Op(BODY.terminator, made)]))


@helper
def paired_reduce(is_tied: bool) -> Term:
    """A sum beside a maximum, which reads the sum's elements too if `is_tied`."""
    a, b, c, d = arguments = [leaf(scalar(_ROW)) for _ in range(4)]
    results = [term("stablehlo.add", a, c), term("stablehlo.maximum", b, c if is_tied else d)]
    operands = [leaf(each) for each in (_ROW, _ROW, scalar(_ROW), scalar(_ROW))]
    return term("stablehlo.reduce", *operands, dimensions=[0], body=closed(arguments, results))


@helper
def keyed_sort() -> Term:
    """Three rows, by the second."""
    arguments = [leaf(scalar(_ROW)) for _ in range(6)]
    body = closed(arguments, [term("stablehlo.compare", *arguments[2:4], comparison_direction="LT")])
    return term("stablehlo.sort", leaf(_ROW), leaf(_ROW), leaf(_ROW), dimension=0, is_stable=True, body=body)


@helper
def inner_product(op: str, x: Term, y: Term) -> Term:
    """Two rows of a matrix, multiplied by a `dot_general` or a `convolution`."""
    if op == "stablehlo.dot_general":
        return term(op, x, y, dot_dimension_numbers=dot_numbers((), (), (1,), (1,)))
    layouts = Struct(input=(0, 1), kernel=(0, 1), output=(0, 1))
    return term(op, x, y, dimension_numbers=layouts, feature_group_count=1, batch_group_count=1)


_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "stablehlo.compare": {"comparison_direction": "LT"},
    "stablehlo.convert": {"type": tensor((2, 3), F64)},
    "stablehlo.reduce_precision": {"exponent_bits": 5, "mantissa_bits": 2},
}
_LAYOUTS: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "stablehlo.reshape": ((3, 2), {}),
    "stablehlo.transpose": ((3, 2), {"permutation": (1, 0)}),
    "stablehlo.broadcast_in_dim": ((3,), {"broadcast_dimensions": (1,)}),
}


@helper
def on_moved_operands(name: str, layout: str) -> tuple[Term, ...]:
    """An elementwise op of shape 2x3 on integers and on floats, each operand a `layout` of an input."""
    op, found = lookup(name), []
    assert op is not None
    for element in (I8, F32):
        operands = []
        for at in range(op.arity):
            own = I1 if name == "stablehlo.select" and at == 0 else element
            sizes, attrs = _LAYOUTS[layout]
            operands.append(term(layout, leaf(tensor(sizes, own)), type=tensor((2, 3), own), **attrs))
        with suppress(IllTyped):
            found.append(term(name, *operands, **_ATTRIBUTES.get(name, {})))
    return tuple(found)
