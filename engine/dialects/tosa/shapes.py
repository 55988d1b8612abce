"""The ops on `!tosa.shape`, whose value is a row of 64-bit integers."""

from collections.abc import Callable

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import AXIS, define
from congrue.engine.dialects.tosa.entries import shape_type
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I64
from congrue.engine.ops import Effect, Work


def _constant(m: sem.Machine, head: Head) -> sem.Array:
    """A shape of rank 0 may be spelled with one element."""
    values = sem.Array.from_constant(head.attrs["values"]).convert(I64).flatten()
    return values[:0] if head.type.text.endswith("<0>") else values


def _slice(m: sem.Machine, head: Head, shape: sem.Array, *bounds: sem.Array) -> sem.Array:
    start, size = (m.concrete(common.scalar(m, each)) for each in bounds)
    m.undefined(not 0 <= start < start + size <= shape.size, sem.OUT_OF_BOUNDS)
    return shape[start : start + size]


define(
    "const_shape",
    0,
    _constant,
    attributes={"values": attributes.CONSTANT},
    infer=lambda attrs, operands, wanted: shape_type(attrs["values"].type.size),
    work=lambda _: Work(),
    classes=["literal"],
)
define("dim", 1, lambda m, head, x: sem.Array.full(I64, (1,), x.shape[common.axis_of(m, head, x)]), attributes=AXIS)
define("concat_shape", 1, lambda m, head, *parts: sem.concatenate(parts), variadic=True)
define("slice_shape", 3, _slice)


def _define(name: str, arity: int, function: Callable[..., sem.Array], *least: int) -> None:
    """An elementwise op. `least` has the lowest value that each operand may hold."""

    def meaning(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        for x, low in zip(operands, least):
            m.undefined(x < low, "a size out of range")
        return function(m, *common.broadcast(m, *operands))

    define(f"{name}_shape", arity, meaning)


def _power_of_two(m: sem.Machine, x: sem.Array) -> sem.Array:
    m.undefined(x > 62, "integer overflow")
    return x.like(1) << x


_define("add", 2, common.add)
_define("sub", 2, common.subtract)
_define("mul", 2, lambda m, a, b: common.narrowed(m, sem.widened(a, 64) * sem.widened(b, 64), I64))
_define("max", 2, lambda m, a, b: sem.maximum(a, b))
_define("min", 2, lambda m, a, b: sem.minimum(a, b))
_define("mod", 2, lambda m, a, b: a % b, 0, 1)
_define("div_floor", 2, lambda m, a, b: a / b, 0, 1)
_define("div_ceil", 2, lambda m, a, b: a / b + (a % b).ne(0).convert(I64), 0, 1)
_define("exp2", 1, _power_of_two, 0)
_define("log2_floor", 1, lambda m, x: 63 - sem.count_leading_zeros(x), 1)
_define("log2_ceil", 1, lambda m, x: 64 - sem.count_leading_zeros(x - 1), 1)


def _assert_equal(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> list[sem.Array]:
    common.need_sizes(m, a.shape == b.shape)
    m.undefined(a.ne(b) & a.ne(1) & b.ne(1) if head.attrs["allow_broadcast"] else a.ne(b), "the shapes differ")
    return []


define("assert_equal_shape", 2, _assert_equal, Effect.WRITES, attributes={"allow_broadcast": attributes.BOOLEAN})
