"""What all of TOSA's ops share: the checks around a meaning, and the specification's arithmetic.

A failed `REQUIRE` or `ERROR_IF` of the specification is undefined behaviour.
"""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F64, I1, Type
from congrue.engine.ops import Effect, never_built, per_element

Meaning = Callable[..., Any]

AXIS = {"axis": attributes.integer("i32")}
NAN_MODE = {"nan_mode": attributes.named("#tosa.nan_mode<{}>", "PROPAGATE", "IGNORE").optional()}
LOCAL_BOUND = {"local_bound": attributes.BOOLEAN.optional()}

_OVERFLOW = "integer overflow"


def define(name: str, arity: int, meaning: Meaning, effect: Effect = Effect.TRAPS, **description: Any) -> None:
    """An op whose meaning is given operands that hold numbers, and are neither poison nor empty."""

    def checked(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
        for type in (*head.operand_types, *head.types):
            if type.is_shaped and not (type.is_integer or type.is_float):
                raise sem.CannotRun(f"tosa.{name} has no meaning on {type.element}")
        for x, type in zip(operands, head.operand_types):
            m.undefined(type.is_shaped and 0 in x.shape, "a tensor without elements")
            if not type.is_shaped and type.kind == "other" and x.rank != 1:
                raise sem.CannotRun(f"a value of {type} comes from outside")
        made = meaning(m, head, *map(m.defined, operands))
        results = made if isinstance(made, list) else [made]
        for result, type in zip(results, head.types):
            m.undefined(not _fits(result.shape, type), "a result's shape disagrees with its type")
        return results

    description = {"work": per_element(1), "sample": lambda *_: None, "infer": never_built, **description}
    ops.define(f"tosa.{name}", arity, effect=effect, meaning=checked, folds=False, **description)


def _fits(shape: Sequence[int], type: Type) -> bool:
    if not (type.is_shaped and type.is_ranked):
        return True
    return len(shape) == type.rank and all(wanted in (None, size) for wanted, size in zip(type.shape, shape))


def need_sizes(m: sem.Machine, holds: bool) -> None:
    m.undefined(not holds, "the operands' shapes disagree")


def need_ranks(m: sem.Machine, rank: int, *operands: sem.Array) -> None:
    need_sizes(m, all(each.rank == rank for each in operands))


def axis_of(m: sem.Machine, head: Head, x: sem.Array) -> int:
    axis: int = head.attrs["axis"]
    m.undefined(not 0 <= axis < x.rank, "no such axis")
    return axis


def broadcast(m: sem.Machine, *operands: sem.Array) -> list[sem.Array]:
    """The ranks are equal, and a size of 1 is repeated, even if it is dynamic."""
    need_ranks(m, operands[0].rank, *operands)
    columns = list(zip(*(each.shape for each in operands)))
    need_sizes(m, all(len(set(sizes) - {1}) <= 1 for sizes in columns))
    return [each.broadcast_to([max(sizes) for sizes in columns]) for each in operands]


def scalar(m: sem.Machine, x: sem.Array) -> sem.Array:
    need_sizes(m, x.size == 1)
    return x.reshape(())


def zero_point(m: sem.Machine, x: sem.Array) -> sem.Array:
    m.undefined(x.ne(0) if x.element.is_float or x.element.width != 8 else False, "a zero point that must be 0")
    return scalar(m, x)


def _is_signed(element: Type) -> bool:
    return element.is_integer and not element.is_unsigned and element is not I1


def add(m: sem.Machine, a: sem.Array, b: sem.Array) -> sem.Array:
    total = a + b
    if _is_signed(a.element):
        m.undefined((a ^ total) & (b ^ total) < 0, _OVERFLOW)
    return total


def subtract(m: sem.Machine, a: sem.Array, b: sem.Array) -> sem.Array:
    difference = a - b
    if _is_signed(a.element):
        m.undefined((a ^ b) & (a ^ difference) < 0, _OVERFLOW)
    return difference


def narrowed(m: sem.Machine, x: sem.Array, element: Type) -> sem.Array:
    """An integer that has to fit the type."""
    result = x.convert(element)
    m.undefined(result.convert(x.element).ne(x), _OVERFLOW)
    return result


def saturated(x: sem.Array, element: Type) -> sem.Array:
    return sem.clamp(x, *sem.limits(element)).convert(element)


def ordered(x: sem.Array) -> sem.Array:
    """The specification gives booleans no order. MLIR compares them as signed integers."""
    return x.signed() if x.element is I1 else x


def extreme(name: str, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    """The `maximum` or `minimum`, by the op's way with NaN."""
    result: sem.Array = getattr(sem, name)(ordered(a), ordered(b)).convert(a.element)
    if a.element.is_float and head.attrs["nan_mode"] == "IGNORE":
        return sem.where(sem.is_nan(a), b, sem.where(sem.is_nan(b), a, result))
    return result


def either_zero(m: sem.Machine, x: sem.Array) -> sem.Array:
    """The result of a comparison or a sum, whose zero may have either sign."""
    return m.either("zero tie", x.eq(0), x, x.__neg__) if x.element.is_float else x


def magnitude(x: sem.Array) -> sem.Array:
    return abs(x).convert(F64)


def ulp(size: sem.Array, element: Type) -> sem.Array:
    """At least one unit in the last place of a number of this magnitude."""
    info = float_info(float_dtype(element))
    return sem.maximum(size, float(info.smallest_normal)) * float(info.eps)
