"""CHLO: special functions, `top_k`, and the ops that broadcast their operands."""

import math
from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL,
    Meaning,
    define,
    define_unbuilt,
    enumeration,
    inverse,
    meaning_of,
    plain,
    shape_of,
)
from congrue.engine.dialects.stablehlo.elementwise import (
    DIRECTIONS,
    ORDERS,
    elementwise,
    is_complex,
    multiply,
    to_booleans,
    transcendental,
)
from congrue.engine.dialects.stablehlo.sorting import top_k
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import Type, integer
from congrue.engine.ops import Attrs, Effect, Work, elements, lookup, per_element, require, traffic


def _next_after(x: sem.Array, towards: sem.Array) -> sem.Array:
    bits = x.bitcast(integer(x.element.width))
    stepped = sem.where((x < towards) ^ sem.sign_bit(x), bits + 1, bits - 1).bitcast(x.element)
    stepped = sem.where(x.eq(0), sem.copy_sign(bits.like(1).bitcast(x.element), towards), stepped)
    return sem.where(sem.is_nan(x) | sem.is_nan(towards), math.nan, sem.where(x.eq(towards), towards, stepped))


def _square(x: sem.Array) -> sem.Array:
    """CHLO squares a complex number in a form that neither cancels nor overflows early."""
    if not is_complex(x):
        return multiply(x, x)
    a, b = sem.real(x), sem.imaginary(x)
    return sem.make_complex(sem.where(sem.is_finite(a) & abs(a).eq(abs(b)), 0, (a - b) * (a + b)), a * b * 2)


def _high_half(a: sem.Array, b: sem.Array) -> sem.Array:
    width = a.element.width
    return (sem.widened(a, width) * sem.widened(b, width) >> width).convert(a.element)


for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh", "tan"):
    elementwise(f"chlo.{_name}", 1, INEXACT, transcendental(_name))
for _name in ("bessel_i1e", "digamma", "erf", "erf_inv", "erfc", "lgamma"):
    elementwise(f"chlo.{_name}", 1, FLOATS, transcendental(_name))
for _name in ("polygamma", "zeta"):
    elementwise(f"chlo.{_name}", 2, FLOATS, transcendental(_name))
for _name, _test in {
    "is_inf": lambda x: sem.is_infinite(x),
    "is_neg_inf": lambda x: sem.is_infinite(x) & sem.sign_bit(x),
    "is_pos_inf": lambda x: sem.is_infinite(x) & ~sem.sign_bit(x),
}.items():
    elementwise(f"chlo.{_name}", 1, FLOATS, plain(_test), to_booleans, gives=INTEGERS)
elementwise("chlo.conj", 1, INEXACT, plain(lambda x: sem.conjugate(x) if is_complex(x) else x))
elementwise("chlo.next_after", 2, FLOATS, plain(_next_after))
elementwise("chlo.square", 1, INEXACT, plain(_square), transfer=transfers.NOT_NEGATIVE)
elementwise("chlo.mulhi", 2, INTEGERS, plain(_high_half), commutative=True)


_BROADCASTING = (
    "add", "and", "atan2", "compare", "complex", "divide", "maximum", "minimum", "multiply", "next_after", "or",
    "polygamma", "power", "remainder", "select", "shift_left", "shift_right_arithmetic", "shift_right_logical",
    "subtract", "xor", "zeta",
)  # fmt: skip
_COMPARISON = {
    "comparison_direction": enumeration("comparison_direction", *DIRECTIONS, dialect="chlo"),
    "compare_type": enumeration("comparison_type", *ORDERS, dialect="chlo").optional("NOTYPE"),
}


def _of_rank(x: sem.Array, rank: int, dimensions: tuple[int, ...] | None) -> sem.Array:
    if x.rank == rank or not dimensions:
        return x
    sizes = dict(zip(dimensions, x.shape))
    return x.transpose(inverse(dimensions)).reshape([sizes.get(each, 1) for each in range(rank)])


def _broadcasting(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    name, rank = head.op.name.removeprefix("chlo.broadcast_"), max(each.rank for each in operands)
    aligned = [_of_rank(each, rank, head.attrs["broadcast_dimensions"]) for each in operands]
    shapes = [(1,) * (rank - each.rank) + each.shape for each in aligned]
    m.undefined(any(len(set(sizes) - {1}) > 1 for sizes in zip(*shapes)), "the operands' shapes disagree")
    shape = sem.np.broadcast_shapes(*shapes)
    meaning = meaning_of(name if lookup(f"stablehlo.{name}") else f"chlo.{name}")
    return meaning(m, head, *(each.broadcast_to(shape) for each in aligned))


def _constant_like(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return sem.Array.from_constant(head.attrs["value"]).broadcast_to(x.shape)


def _front_end(name: str, arity: int, meaning: Meaning, **described: attributes.Attribute) -> None:
    """An op that a front end lowers before it optimises."""
    define_unbuilt(f"chlo.{name}", arity, Effect.TRAPS, meaning, attributes=described, work=per_element(1))


for _name in _BROADCASTING:
    _front_end(
        f"broadcast_{_name}",
        3 if _name == "select" else 2,
        _broadcasting,
        broadcast_dimensions=DIMENSIONS.optional(None),
        **(_COMPARISON if _name == "compare" else {}),
    )
_front_end("constant", 0, meaning_of("constant"), value=attributes.CONSTANT)
_front_end("constant_like", 1, _constant_like, value=attributes.CONSTANT)


def _check_top_k(attrs: Attrs, operands: Sequence[Type], result: Type) -> None:
    require(attrs["k"] <= shape_of(operands[0], static=True)[-1], "the last dimension has fewer than k elements")


define(
    "chlo.top_k",
    1,
    attributes={"k": attributes.integer()},
    takes=REAL,
    gives=NUMBERS,
    signature="T[..., n] -> T[..., k], i32[..., k]",
    check=_check_top_k,
    work=lambda head: Work(elements(head.operand_types[0]), traffic(head)),
    meaning=lambda m, head, x: top_k(m, x, head.attrs["k"]),
)
