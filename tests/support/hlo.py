"""Random uses of StableHLO's ops, as programs on constants."""

from contextlib import suppress
from random import Random

import mpmath
import numpy as np

from congrue.engine import ops, terms
from congrue.engine.heads import make_head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.ir.nodes import Block, Op

OPS = [op for op in ops.all_ops() if op.name.startswith("stablehlo.") and op.effect is ops.Effect.PURE]
SAMPLED = [op for op in OPS if op.sample or "elementwise" in op.classes]
# The reference interpreter, or its Python binding, lacks these.
UNINTERPRETED = [f"stablehlo.{name}" for name in ("dot", "broadcast", "tuple", "get_tuple_element", "complex")]
# It aborts on a matrix that is not positive definite, and has no solver.
UNINTERPRETED += ["stablehlo.cholesky", "stablehlo.triangular_solve"]
# Older jaxlibs do not know these, so exact arithmetic judges them.
RECENT = {
    "stablehlo.exp2": lambda x: mpmath.mpf(2) ** x,
    "stablehlo.log2": lambda x: mpmath.log(x, 2) if x > 0 else mpmath.nan,
    "stablehlo.fma": lambda a, b, c: mpmath.mpf(a) * b + c,
}
ELEMENTS = ("i1", "i4", "i8", "ui8", "i32", "ui64", "f32", "f32", "bf16", "f16", "f64")


def heads(op, count):
    random, found = Random(op.name), []
    for _ in range(20 * count):
        with suppress(ops.IllTyped):
            if op.sample:
                use = op.sample(random, None)
                required = [(name, kind) for name, kind in op.attributes.items() if kind.default is REQUIRED]
                chosen = {name: random.choice(kind.choices) for name, kind in required if name not in use.attrs}
                found.append(make_head(op, chosen | use.attrs, use.operands, use.result))
            else:
                found.append(make_head(op, {}, [types.parse_type(f"tensor<7x{random.choice(ELEMENTS)}>")] * op.arity))
    return [head for head in dict.fromkeys(found) if all(each.is_static for each in head.operand_types)][:count]


def program(roots):
    body, results = terms.to_ops(roots, {})
    signature = types.function([], [each.type for each in results])
    block = Block([], [*body, Op("func.return", results)])
    main = Op("func.func", properties=(("function_type", signature.text), ("sym_name", '"main"')), regions=[[block]])
    return Op("builtin.module", regions=[[Block([], [main])]])


def has_features_first(head):
    batch, features, *_ = head.attrs["dimension_numbers"].output
    return features < batch


def is_interpreted(head):
    """It ignores `compare_type` on integers, and aborts on a product of empty tensors, and on a convolution whose
    result has its features before its batch."""
    if head.key == "stablehlo.convolution" and has_features_first(head):
        return False
    if head.attrs.get("compare_type") == "UNSIGNED":
        return head.operand_types[0].is_unsigned
    return "precision_config" not in head.attrs or all(each.size for each in head.operand_types)


def on_constants(head, random):
    def draw(type):
        values = random.integers(1, 7, type.shape) * random.choice([1, 1, 1 if type.is_unsigned else -1], type.shape)
        return terms.constant(type, np.asarray(values if type.is_integer else values / 3), "stablehlo.constant")

    return terms.Term(head, tuple(map(draw, head.operand_types)))
