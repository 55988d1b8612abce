"""One-op functions over the scalar dialects, and inputs for them that are rich in edge values."""

import itertools
import math

import numpy as np

from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.heads import build_op, make_head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Op, Value


def scalar_ops():
    floating = (op for op in ops.all_ops() if op.effect.floats and op.arity)
    return [op for op in floating if op.name.startswith(("arith.", "math.", "index."))]


def heads_of(op, type_names):
    """Every use of the op on these types, for each predicate or rounding mode, with no flag and with each one."""
    scalars = [types.parse_type(name) for name in type_names]
    choices = [
        [(name, each) for each in {kind.default, *kind.choices} if each in kind.choices or each is None]
        for name, kind in op.attributes.items()
    ]
    flags = [[]] + [[flag] for flag in op.flags if flag not in ops.FAST_MATH]
    for type, other in itertools.product(scalars, scalars if op.explicit_type else [None]):
        operands = {"arith.select": [types.I1, type, type], "math.fpowi": [type, types.I32]}.get(op.name)
        for attrs, chosen in itertools.product(itertools.product(*(sorted(each, key=str) for each in choices)), flags):
            try:
                yield make_head(op, {**dict(attrs), "flags": chosen}, operands or [type] * op.arity, other)
            except ops.IllTyped:
                continue


def function_of(head, name="f"):
    arguments = [Value(each) for each in head.operand_types]
    op = build_op(head, arguments)
    properties = (("function_type", types.function(head.operand_types, head.types).text), ("sym_name", f'"{name}"'))
    return Op("func.func", properties=properties, regions=[[Block(arguments, [op, Op("func.return", op.results)])]])


def draw(type, rng, count):
    width = type.width
    if type.is_integer:
        edges = [0, 1, -1, 2, -2, 3, 5, -7, width - 1, width, 1 << width - 1, (1 << width - 1) - 1]
    else:
        edges = [
            0.0,
            -0.0,
            1.0,
            -1.0,
            0.5,
            -2.5,
            3.0,
            1.5,
            0.1,
            127.5,
            -128.5,
            256.0,
            1e-40,
            math.inf,
            -math.inf,
            math.nan,
        ]
    noise = [int.from_bytes(rng.bytes(17), "little") for _ in range(count)]
    noise = sem.Array.per_lane(types.integer(width), np.array(noise, object)).bitcast(type)
    chosen = sem.Array.per_lane(
        type, np.array(edges, object if type.is_integer else float)[rng.integers(len(edges), size=count)]
    )
    return sem.where(sem.Array.per_lane(types.I1, rng.random(count) < 0.7), chosen, noise)


def bits_of(x, lanes):
    return x.frozen().bitcast(types.integer(x.element.width, "u")).in_lanes(lanes).data.tolist()
