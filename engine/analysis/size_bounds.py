"""How large a polynomial of sizes can be. No size is negative, and those of one tensor have a bounded product."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from congrue.engine.analysis import ranges
from congrue.engine.analysis.facts import range_of
from congrue.engine.analysis.ranges import Bounds
from congrue.engine.analysis.symbolic import Dimension, Formula, Size, distance, factors, to_sympy
from congrue.engine.analysis.transfers import most_dynamic_elements
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.terms import Term


def _of_term(value: Term) -> Bounds:
    is_count = value.key == "shape.num_elements" and value.args[0].key == "shape.shape_of"
    if is_count and not value.args[0].args[0].type.encoding:
        return 0, ranges.full(INDEX.width).most
    return range_of(value).bounds(signed=True)


def _of_sum(form: Hashable) -> Bounds:
    if isinstance(form, Formula):
        (a, b), (c, d) = _bounds(form.left), _bounds(form.right)
        return a + c, b + d
    return _of_term(form) if isinstance(form, Term) else (form, form)  # type: ignore[return-value]


def _bounds(form: Hashable) -> Bounds:
    parts = []
    axes: dict[Term, set[int]] = defaultdict(set)
    for factor in factors(form):
        if not isinstance(factor, Dimension):
            parts.append(_of_sum(factor))
            continue
        # One bound serves for the product of all the distinct axes of a tensor, unless it may be sparse.
        if not (seen := axes[factor.tensor]) or factor.axis in seen or factor.tensor.type.encoding:
            parts.append((0, most_dynamic_elements(factor.tensor.type)))
        seen.add(factor.axis)
    low = high = 1
    for part in parts:
        corners = [x * y for x in (low, high) for y in part]
        low, high = min(corners), max(corners)
    return low, high


def fitting_bounds(size: Size, type: Type) -> Bounds | None:
    """Those of the polynomial, if it is sure to fit the type, so that a value that stands for it has not wrapped."""
    low, high = _bounds(size.form)
    room = ranges.full(type.width)
    return (low, high) if room.least <= low and high <= room.most else None


def _difference(x: Size, y: Size) -> Bounds | None:
    """Bounds that use what the two have in common."""
    if (known := distance(y, x)) is not None:
        return known, known
    if _unknowns(x.form).isdisjoint(_unknowns(y.form)):
        return None
    symbols: dict[Hashable, Any] = {}
    expanded = (to_sympy(x.form, symbols) - to_sympy(y.form, symbols)).expand()
    meant, low, high = {symbol: form for form, symbol in symbols.items()}, 0, 0
    for powers, coefficient in expanded.as_poly(*meant).terms():
        form: Hashable = int(coefficient)
        for atom, power in zip(meant.values(), powers):
            for _ in range(power):
                form = Formula("*", form, atom)
        least, most = _bounds(form)
        low, high = low + least, high + most
    return low, high


def _unknowns(form: Hashable) -> set[Hashable]:
    if isinstance(form, Formula):
        return _unknowns(form.left) | _unknowns(form.right)
    return set() if isinstance(form, int) else {form}


def compare(relation: str, signed: bool, x: Size, y: Size, type: Type) -> bool | None:
    """As `ranges.compare`, for two values of this type."""
    apart = distance(y, x)
    if apart == 0 or (apart and relation in ("eq", "ne")):
        return (relation in ("eq", "le", "ge")) == (apart == 0)
    left, right = fitting_bounds(x, type), fitting_bounds(y, type)
    if not (left and right) or (not signed and relation not in ("eq", "ne") and min(*left, *right) < 0):
        return None
    answer = _sign_test(relation, left[0] - right[1], left[1] - right[0])
    return _sign_test(relation, *closer) if answer is None and (closer := _difference(x, y)) else answer


def _sign_test(relation: str, low: int, high: int) -> bool | None:
    """How a number within these bounds compares with 0, if all do alike."""
    signs = {sign for sign, may in (("l", low < 0), ("e", low <= 0 <= high), ("g", high > 0)) if may}
    wanted = {"eq": "e", "ne": "lg", "lt": "l", "le": "le", "gt": "g", "ge": "ge"}[relation]
    return True if signs.issubset(wanted) else False if signs.isdisjoint(wanted) else None
