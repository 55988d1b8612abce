"""An op's meaning, run on constants. Splats of elementwise ops stay scalars throughout."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from congrue.engine.heads import Head, build_op
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Value
from congrue.engine.ir.types import INDEX_WIDTH, Type
from congrue.engine.memory import cached_for_run
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.accuracy import is_accurate
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.derived import any_of, is_infinite, is_nan
from congrue.engine.semantics.effort import ALLOWANCE
from congrue.engine.semantics.interpreter import Machine, new_outcome
from congrue.engine.semantics.lanes import FALSE, Halted
from congrue.engine.semantics.outcomes import Datum, Settings

LARGEST_FOLDED = 1 << 20  # elements in an operand or result that must be spelled out
MOST_EFFORT = 1 << 25  # for one fold: about a tenth of a second

_SETTINGS = Settings(unknown_ops=False, fuel=20_000)
_ONE_LANE = np.arange(1)


class FoldingMachine(Machine):
    """Runs only what every back end computes alike: it raises CannotRun on meeting a result that is open."""

    def unspecified(self, where: Callable[[], Array | bool]) -> None:
        found = where()
        if self.possible(any_of(found)) if isinstance(found, Array) else found:
            raise CannotRun("back ends may give different results")

    def function(self, name: str, *operands: Array) -> Array:
        result = super().function(name, *operands)
        self.unspecified(lambda: not is_accurate(name, operands, result))
        return result

    def apply(self, head: Head, *operands: Datum) -> list[Datum]:
        results = super().apply(head, *operands)
        for each in (*operands, *results):
            kind = each.element.kind if type(each) is Array else ""
            if kind == "complex":  # Each library has its own rules for a part that is infinite or NaN.
                self.unspecified(partial(_is_not_finite, each))
            elif kind == "float" and each.data.itemsize == 1 and any(each is result for result in results):
                self.unspecified(partial(_is_past_its_format, each))
        return results


def _is_past_its_format(x: Array) -> Array | bool:
    """Where a format lacks infinity, NaN or zero, some back ends put NaN for the missing value and others saturate."""
    if not is_nan(x.like(math.nan)).data[0] or not x.like(0).eq(0).data[0]:
        return True
    return not is_infinite(x.like(math.inf)).data[0] and is_nan(x)


def _is_not_finite(z: Array) -> bool:
    return not np.isfinite(z.data).all()


def evaluate(head: Head, constants: Sequence[Constant], index_width: int | None) -> list[Constant] | None:
    if index_width or not _involves_index(head):
        return _fold(head, constants, index_width or 64)
    wide, narrow = _fold(head, constants, 64), _fold(head, constants, 32)
    return wide if wide and narrow and all(map(_agree_at_32_bits, wide, narrow)) else None


def _involves_index(head: Head) -> bool:
    return bool(head.op.payloads) or any(each.is_index for each in (*head.operand_types, *head.types))


def _agree_at_32_bits(wide: Constant, narrow: Constant) -> bool:
    if wide is narrow or not wide.type.is_index:
        return wide is narrow
    if wide.bits is not None and narrow.bits is not None:
        return not (wide.bits ^ narrow.bits) & 0xFFFFFFFF
    return np.array_equal(wide.array().astype("i4"), narrow.array().astype("i4"))


@cached_for_run(1 << 12)
def _scalar(element: Type, bits: int, index_width: int) -> Array:
    return Array.of(element, bits) if element.is_integer else Array.from_constant(Constant(element, bits))


@np.errstate(all="ignore")
def _fold(head: Head, constants: Sequence[Constant], index_width: int) -> list[Constant] | None:
    splats = "elementwise" in head.op.classes and None not in [each.bits for each in constants]
    if not splats:
        # An empty tensor may have other dimensions that are huge.
        sizes = [math.prod(size or 1 for size in each.shape) for each in (*head.operand_types, *head.types)]
        if max(sizes) > LARGEST_FOLDED or not all(each.is_decoded for each in constants):
            return None
    elif len({each.type.shape for each in constants} - {()}) > 1:
        return None
    token, allowance = INDEX_WIDTH.set(index_width), ALLOWANCE.set([MOST_EFFORT])
    try:
        machine = FoldingMachine(_SETTINGS, new_outcome(_ONE_LANE))
        operands = [
            _scalar(each.type.element, each.bits or 0, index_width) if splats else Array.from_constant(each)
            for each in constants
        ]
        if head.op.payloads:
            values = [Value(each) for each in head.operand_types]
            machine.values.update(zip(values, operands))
            machine.op = build_op(head, values)
            machine.execute(op := machine.op)
            results = [machine.value(each) for each in op.results]
        else:
            results = machine.apply(head, *operands)
        if machine.outcome.undefined is not FALSE:
            return None
        folded = [_constant(each, type, splats) for each, type in zip(results, head.types)]
        return None if None in folded else folded  # type: ignore[return-value]
    except Halted, CannotRun, OverflowError:  # the last from a size that NumPy cannot hold
        return None
    finally:
        INDEX_WIDTH.reset(token)
        ALLOWANCE.reset(allowance)


def _constant(value: Datum, type: Type, splat: bool) -> Constant | None:
    if not isinstance(value, Array) or value.element is not type.element:
        return None
    if not type.is_static and not (splat and type.kind == "vector"):  # a scalable vector has splats
        return None
    if (value.poison is not None and not value.poison.never()) or (not splat and value.shape != type.shape):
        return None
    if value.data.size == 1 and type.element.kind != "complex":
        bits = value.data.item() if type.is_integer else int.from_bytes(value.data.tobytes(), "little")
        return Constant.of(type, bits) if type.is_integer else Constant.of_bits(type, bits)
    return Constant.of(type, value.data[0])
