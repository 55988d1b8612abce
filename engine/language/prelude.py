"""The names that every rule file starts with. Sequences are tuples throughout, so they compare and hash."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from random import Random
from typing import Any

from congrue.engine import ops as tables
from congrue.engine import terms
from congrue.engine.ir import types
from congrue.engine.ir.attributes import DYNAMIC, Struct
from congrue.engine.ir.constants import from_bits, to_bits
from congrue.engine.ir.types import Type
from congrue.engine.monoids import MONOIDS
from congrue.engine.terms import Term

LONGEST = 1 << 20  # of a sequence, or of an integer in bits, that a rule computes
EXAMPLE_RANDOM: ContextVar[Random] = ContextVar("example_random")


class TooLarge(OverflowError):
    """A value is past the size that a rule may compute."""


def _type(subject: Term | Type) -> Type:
    return subject.type if isinstance(subject, Term) else subject


def _range(*bounds: int) -> tuple[int, ...]:
    if (numbers := range(*bounds))[LONGEST:]:
        raise TooLarge("the range is too long")
    return tuple(numbers)


def _log2(number: int | float) -> int:
    if not _is_pow2(number):
        raise ValueError(f"{number} is not a power of two")
    return number.bit_length() - 1 if isinstance(number, int) else math.frexp(number)[1] - 1


def _is_pow2(number: int | float) -> bool:
    return number > 0 and (number.bit_count() == 1 if isinstance(number, int) else math.frexp(number)[0] == 0.5)


def _unsigned(number: int, type: Term | Type) -> int:
    return number & (1 << _type(type).width) - 1


def _signed(number: int, type: Term | Type) -> int:
    half = 1 << _type(type).width - 1
    return _unsigned(number + half, type) - half


def _wrap(number: int | float, type: Term | Type) -> int | float:
    return from_bits(_type(type).element, to_bits(_type(type).element, number))


def _replace(subject: Any, *place: Any, **fields: Any) -> Any:
    if not place:
        return subject.replace(**fields)
    items = list(subject)
    items[place[0]] = place[1]
    return tuple(items)


def _ops(*classes: str) -> tuple[str, ...]:
    found = [(op.name, {op.name.partition(".")[0], *op.classes}) for op in tables.all_ops()]
    return tuple(name for name, belongs in found if belongs.issuperset(classes))


def _argsort(values: Sequence[Any]) -> tuple[int, ...]:
    return tuple(sorted(range(len(values)), key=values.__getitem__))


def _draw(choices: Iterable[Any]) -> Any:
    return EXAMPLE_RANDOM.get(Random(0)).choice(tuple(choices))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (abs, all, any, bool, divmod, float, int, len, sum)},
    "min": lambda *values: min(*values),
    "max": lambda *values: max(*values),
    "prod": math.prod,
    "gcd": math.gcd,
    "range": _range,
    "sorted": lambda values: tuple(sorted(values)),
    "reversed": lambda values: tuple(values)[::-1],
    "zip": lambda *sequences: tuple(zip(*sequences, strict=True)),
    "enumerate": lambda values: tuple(enumerate(values)),
    "set": frozenset,
    "unique": lambda values: tuple(dict.fromkeys(values)),
    "position": lambda values, value: tuple(values).index(value),
    "argsort": _argsort,
    "replace": _replace,
    "struct": Struct,
    "is_nan": lambda number: number != number,
    "is_inf": math.isinf,
    "is_finite": math.isfinite,
    "is_negative": lambda number: math.copysign(1, number) < 0,
    "is_pow2": _is_pow2,
    "log2": _log2,
    "unsigned": _unsigned,
    "signed": _signed,
    "wrap": _wrap,
    "signed_min": lambda type: -(1 << _type(type).width - 1),
    "signed_max": lambda type: (1 << _type(type).width - 1) - 1,
    "neutral": lambda op, type: MONOIDS[op].neutral(_type(type)),
    "absorbing": lambda op, type: MONOIDS[op].absorbing(_type(type)),
    "monoid": MONOIDS.get,
    "ops": _ops,
    "type": types.parse_type,
    "integer": types.integer,
    "tensor": lambda shape, element: types.tensor(shape, _type(element).element),
    "with_shape": lambda type, shape: _type(type).with_shape(shape),
    "with_element": lambda type, element: _type(type).with_element(_type(element).element),
    "value": lambda type: terms.leaf(types.parse_type(type) if isinstance(type, str) else type),
    "draw": _draw,
}

VALUES: dict[str, Any] = {
    **dict.fromkeys(("true", "True"), True),
    **dict.fromkeys(("false", "False"), False),
    "None": None,
    "inf": math.inf,
    "nan": math.nan,
    "dynamic": DYNAMIC,
    "monoids": tuple(MONOIDS),
    **{
        name: types.parse_type(name) for name in ("index", "i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64")
    },
}
