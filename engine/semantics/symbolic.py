"""The element primitives on Z3: the data is an object array of terms, Bool for `i1`, else bit-vectors or floats."""

import math
import operator
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import z3

from congrue.engine.ir.types import F64, I1, Type, integer
from congrue.engine.semantics import CannotRun, TooHard, numeric
from congrue.engine.semantics.numeric import Data

_FORMATS = {
    "f64": (11, 53), "f32": (8, 24), "f16": (5, 11), "bf16": (8, 8), "f8E5M2": (5, 3), "f8E4M3": (4, 4),
    "f8E3M4": (3, 5),
}  # fmt: skip
_NEAREST = z3.RNE()
_QUERY, _TERM = 5000, 150  # resources that take as long as setting up a query, and as building a term


@dataclass
class Allowance:
    """What is left for all queries together."""

    resources: float = 3_000_000  # in Z3's own count of its steps
    deadline: float = math.inf
    # Z3's search depends on what its context has held before, so the queries get a new one.
    context: Any = field(default_factory=z3.Context)
    counted: int = 0  # by that context


ALLOWANCE: ContextVar[Allowance] = ContextVar("allowance")


def sort(element: Type) -> Any:
    if element.is_integer and element.width:
        return z3.BoolSort() if element is I1 else z3.BitVecSort(element.width)
    if element.text not in _FORMATS or numeric.UNROUNDED.get():
        raise CannotRun(f"Z3 has no {element}")
    return z3.FPSort(*_FORMATS[element.text])


def _map(function: Callable[..., Any], *data: Data) -> Data:
    if allowance := ALLOWANCE.get(None):
        allowance.resources -= _TERM * max(each.size for each in data)
        if allowance.resources < 0:
            raise CannotRun("the question is too large for Z3")
    return np.frompyfunc(function, len(data), 1)(*data)


def _from_bits(element: Type, bits: Any) -> Any:
    if element is I1:
        return bits == 1
    return bits if element.is_integer else z3.fpBVToFP(bits, sort(element))


def _to_bits(element: Type, term: Any) -> Any:
    if element is I1:
        return z3.If(term, z3.BitVecVal(1, 1), z3.BitVecVal(0, 1))
    return term if element.is_integer else _float_bits(element.width, term, {})


def _float_bits(width: int, term: Any, known: dict[int, Any]) -> Any:
    """Z3 has one NaN, so the bits of a value that was only moved are recovered from how it was made.

    A chain of maxima reaches each of its terms by exponentially many paths, so `known` keeps them by id.
    """
    if (bits := known.get(term.get_id())) is not None:
        return bits
    sign = 1 << width - 1
    if z3.is_app_of(term, z3.Z3_OP_FPA_TO_FP) and term.num_args() == 1:
        bits = term.arg(0)
    elif z3.is_app_of(term, z3.Z3_OP_ITE):
        bits = z3.If(term.arg(0), _float_bits(width, term.arg(1), known), _float_bits(width, term.arg(2), known))
    elif z3.is_app_of(term, z3.Z3_OP_FPA_NEG):
        bits = _float_bits(width, term.arg(0), known) ^ sign
    elif z3.is_app_of(term, z3.Z3_OP_FPA_ABS):
        bits = _float_bits(width, term.arg(0), known) & sign - 1
    else:
        quiet = sign - (1 << term.sbits() - 2)
        bits = z3.If(z3.fpIsNaN(term), z3.BitVecVal(quiet, width), z3.fpToIEEEBV(term))
    return known.setdefault(term.get_id(), bits)


def lift(element: Type, data: Data) -> Data:
    """Numbers as terms."""
    sort(element)
    if element is I1:
        return _map(lambda each: z3.BoolVal(bool(each)), data)
    bits = data if element.is_integer else numeric.bitcast(element, integer(element.width, "u"), data)
    return _map(lambda each: _from_bits(element, z3.BitVecVal(int(each), element.width)), bits)


def variables(name: str, element: Type, shape: Sequence[int]) -> Data:
    """One lane of unknowns. A float is made from unknown bits, so that it has a NaN payload."""
    own = sort(element)
    data = np.empty((1, *shape), object)
    for index in np.ndindex(data.shape):
        label = f"{name}{list(index[1:]) or ''}"
        data[index] = _from_bits(element, z3.BitVec(label, element.width)) if element.is_float else z3.Const(label, own)
    return data


def evaluate(model: Any, element: Type, data: Data) -> Data:
    """Terms as numbers, in a model."""
    bits = _map(lambda term: model.eval(_to_bits(element, term), model_completion=True).as_long(), data)
    unsigned = integer(element.width, "u")
    return numeric.bitcast(unsigned, element, numeric.wrap(unsigned, bits))


def uninterpreted(name: str, element: Type, operands: Sequence[Any]) -> Any:
    """An unknown function of terms."""
    return z3.Function(name, *(each.sort() for each in operands), sort(element))(*operands)


def solve(*facts: Any) -> Any:
    """A model of the facts, or None if there is none. Raises CannotRun when the allowance is spent."""
    allowance = ALLOWANCE.get(None) or Allowance()
    solver = z3.Solver(ctx=allowance.context)
    milliseconds = 1000 * min(allowance.deadline - time.monotonic(), 1e6)
    solver.set(rlimit=int(min(max(allowance.resources, 1), 2**32 - 1)), timeout=max(1, math.ceil(milliseconds) + 1))
    solver.add(z3.simplify(z3.And(*facts).translate(allowance.context)))
    answer = solver.check()
    before, allowance.counted = allowance.counted, solver.statistics().get_key_value("rlimit count")
    allowance.resources -= _QUERY + allowance.counted - before
    if answer == z3.unknown:
        if "keyboard" in solver.reason_unknown():  # Z3 takes Ctrl-C for itself while it works
            raise KeyboardInterrupt
        raise TooHard("the question is too hard for Z3")
    return solver.model().translate(z3.main_ctx()) if answer == z3.sat else None


def solutions(facts: Sequence[Any], terms: Sequence[Any], most: int) -> list[Any]:
    """Models of the facts that differ in the terms, at most `most` of them."""
    known = list(facts)
    models: list[Any] = []
    while len(models) < most and (model := solve(*known)) is not None:
        models.append(model)
        known.append(z3.Or([term != model.eval(term, model_completion=True) for term in terms]))
    return models


def _truncated_remainder(a: Any, b: Any) -> Any:
    nearest = z3.fpRem(z3.fpAbs(a), z3.fpAbs(b))
    size = z3.If(z3.fpIsNegative(nearest), z3.fpAdd(_NEAREST, nearest, z3.fpAbs(b)), nearest)
    return z3.If(z3.fpIsNegative(a), z3.fpNeg(size), size)


def _rounding(function: Callable[..., Any], mode: Any = _NEAREST) -> Callable[..., Any]:
    return lambda *terms: function(mode, *terms)


def _unordered(function: Callable[..., Any]) -> Callable[..., Any]:
    """One term for both orders of the operands: Z3 is slow to find that floats commute."""
    return lambda a, b: function(_NEAREST, *sorted((a, b), key=lambda term: term.hash()))


_SIGNED: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv, "rem": z3.SRem,
    "neg": operator.neg, "not": operator.invert, "and": operator.and_, "or": operator.or_, "xor": operator.xor,
    "shl": operator.lshift, "shr": operator.rshift, "eq": operator.eq, "lt": operator.lt, "le": operator.le,
}  # fmt: skip
_UNSIGNED = {**_SIGNED, "div": z3.UDiv, "rem": z3.URem, "shr": z3.LShR, "lt": z3.ULT, "le": z3.ULE}
_BOOLEAN = {"and": z3.And, "or": z3.Or, "xor": z3.Xor, "not": z3.Not, "eq": operator.eq}
_WHOLE = {"floor": z3.RTN, "ceil": z3.RTP, "trunc": z3.RTZ, "round_even": z3.RNE, "round_away": z3.RNA}
_FLOAT = {
    "add": _unordered(z3.fpAdd), "sub": _rounding(z3.fpSub), "mul": _unordered(z3.fpMul), "div": _rounding(z3.fpDiv),
    "sqrt": _rounding(z3.fpSqrt), "fma": _rounding(z3.fpFMA), "rem": _truncated_remainder, "neg": z3.fpNeg,
    "abs": z3.fpAbs, "eq": z3.fpEQ, "lt": z3.fpLT, "le": z3.fpLEQ, "same": operator.eq,
    **{
        name: _rounding(z3.fpRoundToIntegral, mode())
        for name, mode in _WHOLE.items()
    },
}  # fmt: skip


@lru_cache(maxsize=1024)
def _primitive(name: str, element: Type) -> Callable[..., Any]:
    if element is I1:
        if name in _BOOLEAN:
            return _BOOLEAN[name]

        def on_bits(*terms: Any) -> Any:
            result = _UNSIGNED[name](*(_to_bits(I1, each) for each in terms))
            return result if z3.is_bool(result) else result == 1

        return on_bits
    if element.is_integer:
        return (_UNSIGNED if element.is_unsigned else _SIGNED)[name]
    if name == "sign_bit":
        return lambda term: _to_bits(element, term) < 0
    return _FLOAT.get(name) or (lambda *terms: uninterpreted(f"{name}.{element}", element, terms))


def apply(name: str, element: Type, *data: Data) -> Data:
    return _map(_primitive(name, element), *data)


def _convert(source: Type, target: Type, term: Any) -> Any:
    if source.is_integer:
        bits, unsigned = _to_bits(source, term), source is I1 or source.is_unsigned
        if not target.is_integer:
            return (z3.fpUnsignedToFP if unsigned else z3.fpSignedToFP)(_NEAREST, bits, sort(target))
        if (extra := target.width - source.width) > 0:
            return (z3.ZeroExt if unsigned else z3.SignExt)(extra, bits)
        return _from_bits(target, z3.Extract(target.width - 1, 0, bits) if extra else bits)
    if not target.is_integer:
        return z3.fpFPToFP(_NEAREST, term, sort(target))
    low, high = numeric.limits(target)
    wide = term if source is F64 else z3.fpFPToFP(_NEAREST, term, z3.Float64())
    bits = (z3.fpToSBV if low else z3.fpToUBV)(z3.RTZ(), term, z3.BitVecSort(target.width))
    for outside, value in ((wide >= float(high + 1), high), (wide <= float(low), low), (z3.fpIsNaN(term), 0)):
        bits = z3.If(outside, z3.BitVecVal(value, target.width), bits)
    return _from_bits(target, bits)


def convert(source: Type, target: Type, data: Data) -> Data:
    return _map(lambda term: _convert(source, target, term), data)


def bitcast(source: Type, target: Type, data: Data) -> Data:
    return _map(lambda term: _from_bits(target, _to_bits(source, term)), data)


def _choose(condition: Any, a: Any, b: Any) -> Any:
    return a if z3.is_true(condition) or a.eq(b) else b if z3.is_false(condition) else z3.If(condition, a, b)


def where(element: Type, condition: Data, a: Data, b: Data) -> Data:
    return _map(_choose, condition, a, b)
