"""`affine.linearize_index` and `delinearize_index`: between an index per axis and a row-major position.

Both may be speculated, so a broken promise gives poison. A basis that is not positive is undefined, as a divisor is.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.affine.indices import DIVISIONS
from congrue.engine.dialects.tensor.mixed import MIXED, merge
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import Attribute, array
from congrue.engine.ir.types import INDEX
from congrue.engine.ops import Effect, per_element

_DISJOINT = Attribute(lambda text: text != "false", lambda _: "", default=False)


def _basis(head: Head, dynamic: Sequence[sem.Array]) -> list[sem.Array]:
    (entries,) = merge([head.attrs["static_basis"]], dynamic)
    return [sem.Array.of(INDEX, each) if isinstance(each, int) else each for each in entries]


def _exactly(m: sem.Machine, name: str, a: sem.Array, b: sem.Array) -> sem.Array:
    return m.compute(f"arith.{name}", a, b, flags=frozenset({"nsw"}))


def _linearize(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    count = head.attrs["operandSegmentSizes"][0]
    indices, basis = operands[:count], _basis(head, operands[count:])
    stride, terms = sem.Array.of(INDEX, 1), [indices[-1]]
    for index, size in zip(indices[-2::-1], basis[::-1]):
        stride = _exactly(m, "muli", stride, size)
        terms.append(_exactly(m, "muli", index, stride))
    # The order of the sum is free, so none may overflow.
    sides = ([side(each, 0) for each in terms] for side in (sem.maximum, sem.minimum))
    result, rest = (reduce(lambda a, b: _exactly(m, "addi", a, b), each) for each in sides)
    result = result + rest
    if head.attrs["disjoint"]:
        for number, (index, size) in enumerate(zip(indices[::-1], basis[::-1]), 1):
            is_outside = _exceeds(index, size) if number == count else (index < 0) | (index >= size)
            result = result.poison_where(is_outside)
    return result


def _exceeds(first: sem.Array, bound: sem.Array) -> sem.Array:
    """The first index may be negative. Under a bound of 1, however, MLIR takes it to be 0."""
    return (first >= bound) | (bound < 0) | (bound.eq(1) & (first < 0))


def _delinearize(m: sem.Machine, head: Head, position: sem.Array, *dynamic: sem.Array) -> list[sem.Array]:
    basis = [m.defined(each, "a divisor") for each in _basis(head, dynamic)]
    indices: list[sem.Array] = []
    product = sem.Array.of(INDEX, 1)
    for size in basis:
        product = _exactly(m, "muli", product, size)
        m.undefined(product <= 0, "a basis is not positive")
    outer = len(basis) - len(head.types) + 1
    for size in reversed(basis[outer:]):
        indices.insert(0, DIVISIONS["mod"](position, size))
        position = DIVISIONS["floordiv"](position, size)
    # Passes draw conclusions about the whole operand from an outer bound.
    return [each.poison_where(_exceeds(position, basis[0])) if outer else each for each in (position, *indices)]


def _define(name: str, attributes: dict[str, Any], **description: Any) -> None:
    description.update(variadic=True, folds=False, work=per_element(1), sample=lambda *_: None)
    define_fixed(f"affine.{name}", 1, Effect.TRAPS, attributes={"static_basis": MIXED, **attributes}, **description)


_define("linearize_index", {"disjoint": _DISJOINT, "operandSegmentSizes": array("i32")}, meaning=_linearize)
_define("delinearize_index", {}, meaning=_delinearize)
