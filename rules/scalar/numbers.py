"""What number formats hold, and which ops and flags rules range over."""

import math
import re
from functools import lru_cache

from congrue.engine import ops
from congrue.engine.ir.types import Type
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term

_IEEE = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "tf32": (8, 10),
    "f32": (8, 23),
    "f64": (11, 52),
    "f80": (15, 63),
    "f128": (15, 112),
}


@lru_cache(maxsize=1024)
def _layout(element: Type) -> tuple[int, int]:
    """The bits of exponent and of fraction."""
    if small := re.fullmatch(r"f\d+E(\d+)M(\d+)\w*", element.text):
        return int(small[1]), int(small[2])
    return _IEEE[element.text]


def _element(subject: Term | Type) -> Type:
    return (subject.type if isinstance(subject, Term) else subject).element


@helper
def holds(wide: Term | Type, narrow: Term | Type) -> bool:
    """Whether every float of one format is a float of the other."""
    outer, inner = _element(wide), _element(narrow)
    (exponent, fraction), (least_exponent, least_fraction) = _layout(outer), _layout(inner)
    # The formats with a suffix have no infinity and a range of their own, for which one more bit is enough.
    irregular = not inner.text[-1].isdigit()
    return outer.text in _IEEE and exponent >= least_exponent + irregular and fraction >= least_fraction


@helper
def exact_integers(type: Term | Type) -> int:
    """Every integer up to this size is a float of the format."""
    exponent, fraction = _layout(_element(type))
    return min(2 ** (fraction + 1), 2 ** (2 ** min(exponent - 1, 8) - 1)) if fraction else 0


@helper
def holds_integers(type: Term | Type, integers: Term | Type, is_signed: bool) -> bool:
    return 2 ** (_element(integers).width - is_signed) <= exact_integers(type)


@helper
def rounds_innocuously(wide: Term | Type, narrow: Term | Type) -> bool:
    """Whether + - * / in the wide format, then rounded to the narrow one, are the narrow format's own."""
    (exponent, fraction), (least_exponent, least_fraction) = _layout(_element(wide)), _layout(_element(narrow))
    return _element(narrow).text in _IEEE and exponent > least_exponent and fraction >= 2 * least_fraction + 3


@helper
def is_normal(number: float, type: Term | Type) -> bool:
    """Whether the number is well inside the format's range: it neither overflows nor loses digits."""
    if _element(type).text not in _IEEE:
        return False
    top = 2 ** (min(_layout(_element(type))[0], 11) - 1) - 1
    return 2.0 ** (1 - top) <= abs(number) <= 2.0**top


@helper
def add_up_safely(first: float, last: float, type: Term | Type) -> bool:
    """Whether two constants may be added before anything else is. `(1 - p) + 1e-10` must not lose its guard."""
    total = first + last
    if total == 0 or not is_normal(total, type):
        return total == 0
    digits = math.frexp(total)[0] * 2.0 ** min(_layout(_element(type))[1] + 1, 53)
    return abs(total) <= 16 * abs(last) or (total - first == last and digits.is_integer())


@helper
def surviving_flags(flags: frozenset[str], gathered: int, x: Term) -> frozenset[str]:
    """The overflow flags that still hold once two constants are gathered into one."""
    half = 1 << x.type.width - 1
    return flags if -half <= gathered < half else flags - {"nsw"}


@helper
def strict_ops(arity: int, flagged: bool = False) -> list[str]:
    """The elementwise ops of `arith` and `math` whose result is poison wherever an operand is."""
    return [
        op.name
        for op in ops.all_ops()
        if op.name.startswith(("arith.", "math.")) and "elementwise" in op.classes
        if op.arity == arity and (op.flags or not flagged)
    ]


@helper
def is_strict_on_the_right(name: str) -> bool:
    """Whether poison as the second operand needs a rule of its own; as a divisor it is undefined behaviour."""
    op = ops.lookup(name)
    return op is not None and not op.commutative and op.effect is ops.Effect.PURE
