"""The ops of a product of floats that must stay as they are written, because regrouping them would give garbage.

Regrouping may cost what the rounding of the inputs costs. It may not square that: `‖a b‖²` as `⟨aᵀa, b bᵀ⟩` can be
negative, and `(x - m)ᵀ(y - n)` multiplied out loses twice the digits that centring does.
"""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import Any

from congrue.engine.einsum.copies import varying
from congrue.engine.einsum.factors import (
    ADD,
    CONVERT,
    DIVIDE,
    DOT,
    LAYOUTS,
    LINALG_PRODUCTS,
    LINALG_TRANSPOSE,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SELECT,
    SLICE,
    SUBTRACT,
    beneath_layouts,
    is_plain,
)
from congrue.engine.einsum.networks import Reading, Visit, read
from congrue.engine.enodes import original
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ops import elements, require
from congrue.engine.terms import Analysis, Term, once_per_term

MAXIMUM = "stablehlo.maximum"
_PRODUCTS = (DOT, *LINALG_PRODUCTS)
# No reading looks through these, but another rule may yet remove them.
_WRAPPERS = (CONVERT, "stablehlo.reverse")
_SPELLINGS = (*LAYOUTS, NEGATE, LINALG_TRANSPOSE, *_WRAPPERS)
_SUMMARISING = (*_SPELLINGS, *_PRODUCTS, MULTIPLY, DIVIDE, REDUCE, ADD, SUBTRACT, SLICE, MAXIMUM)
_MOST_SOURCES = 16
_SUMMED = hash((1,))
_FARTHEST_PEAK = 6  # ops between a maximum and the scaling by it


@once_per_term
def repeats(x: Term) -> bool:
    return bool(x.constant and x.constant.bits is not None) or (
        is_plain(x) and elements(beneath_layouts(x)[0].type) < elements(x.type)
    )


@once_per_term
def _is_outer(x: Term) -> bool:
    """A product that sums nothing, of two smaller tensors. Its square is the product of theirs."""
    if x.key == DOT:
        sizes = [x.args[0].type.shape[at] for at in x.attrs["dot_dimension_numbers"]["lhs_contracting_dimensions"]]
        return all(size == 1 for size in sizes)
    return x.key == MULTIPLY and all(map(repeats, x.args))


def _scrambled(*parts: object) -> int:
    """Contents are added up. Hashes are nearly linear in an address, so sums of plain ones would often be equal."""
    return hash(parts) ** 3


def _content(x: Term) -> int:
    if x.key in _SPELLINGS or (x.key == SLICE and x.type.shape.count(1) == x.args[0].type.shape.count(1)):
        return content(x.args[0])
    if x.key in (MULTIPLY, DIVIDE):
        whole = [each for each in x.args if elements(each.type) > 1 and not repeats(each)]
        return sum(map(content, whole or x.args))
    if x.key in _PRODUCTS:
        return sum(map(content, x.args[:2])) + _SUMMED * (not _is_outer(x))
    if x.key == REDUCE:
        return content(x.args[0]) + _SUMMED
    if x.key in (ADD, SUBTRACT, SLICE):  # this slice picks one of a stack
        return _scrambled(x.head if x.key == SLICE else None, *sorted(map(content, x.args)))
    return _scrambled(original(x))


# A number that is the same for one product in any bracketing, layout, window, sign, scale and element type.
content = Analysis(
    _content, depends=lambda x: x.key in (*_SPELLINGS, *_PRODUCTS, MULTIPLY, DIVIDE, REDUCE, ADD, SUBTRACT, SLICE)
)


@once_per_term
def _identity(x: Term) -> object:
    """What two ops of a product share if it holds the square of either; None if that square is safe to regroup."""
    core = x
    while core.key in _WRAPPERS or (core is not x and core.key in _SPELLINGS):
        core = core.args[0]
    if _is_outer(core):
        return None
    if core.key in (*_PRODUCTS, REDUCE, ADD, SUBTRACT):
        return content(core)
    return original(x) if x.key in (MULTIPLY, DIVIDE) else None  # `x / m` may be all that keeps its square finite


def _is_power(copies: Sequence[Visit]) -> bool:
    """Whether the copies of a product stand head to tail, as in `p p`, and not face to face, as in `pᵀ p`."""
    if any(each.op.key not in _PRODUCTS or original(each.op) is not original(copies[0].op) for each in copies):
        return False
    joined = set[int]()
    for (first, a), (second, b) in combinations(enumerate(each.axes for each in copies), 2):
        if any(not set(own).isdisjoint(other) for own, other in zip(a, b)):
            return False
        if any(not set(own).isdisjoint(other) for own in a for other in b):
            joined |= {first, second}
    return len(joined) == len(copies)


def squared(products: Iterable[Sequence[Visit]]) -> set[Term]:
    """The ops that one of these products multiplies by themselves."""
    found = set[Term]()
    for visits in products:
        copies: dict[object, list[Visit]] = defaultdict(list)
        for visit in visits:
            if visit.op.args and not visit.op.type.is_integer and (identity := _identity(visit.op)) is not None:
                copies[identity].append(visit)
        found.update(original(each.op) for own in copies.values() if own[1:] and not _is_power(own) for each in own)
    return found


@once_per_term
def _hidden(factor: Term) -> list[Visit]:
    """The sum or product that a factor only scales or cuts. A later search may look into it."""
    x = factor
    while x.key in (*_SPELLINGS, SLICE, MULTIPLY, DIVIDE):
        whole = [each for each in x.args[: 1 + (x.key == MULTIPLY)] if len(x.args) == 1 or not repeats(each)]
        if len(whole) != 1:
            return []
        x = whole[0]
    return [] if _identity(x) == _identity(factor) else [Visit(x, ())]


def read_stably(root: Term, opens: Callable[[Term, bool], bool], **options: Any) -> Reading:
    """As `read`, but what is squared, and what keeps a value in range, stay factors and are not listed as closed."""
    require(not keeps_in_range(root), "it keeps a value in range")
    squares = set[Term]()

    def is_free(x: Term) -> bool:
        return original(x) not in squares and not keeps_in_range(x)

    def attempt() -> Reading:
        return read(root, lambda x, is_kept: opens(x, is_kept) and is_free(x), **options)

    reading = attempt()
    squares |= squared(
        [*own, *[each for visit in own if visit.op not in reading.ops for each in _hidden(visit.op)]]
        for own in reading.visits
    )
    if not squares.isdisjoint(map(original, reading.ops)):
        reading = attempt()
    return replace(reading, closed=list(filter(is_free, reading.closed)))


def rivals(products: Iterable[Sequence[Visit]]) -> list[list[Term]]:
    """The sums and differences that are multiplied by each other, in groups."""
    groups: dict[tuple[int, int], list[Term]] = defaultdict(list)
    for number, visits in enumerate(products):
        for visit in visits:
            if visit.op.key in (ADD, SUBTRACT) and visit.op.type.is_float and not _only_scales(visit.op):
                groups[number, visit.depth].append(original(visit.op))
    return [each for each in groups.values() if each[1:]]


def is_difference(x: Term) -> bool:
    return x.type.is_float and (x.key == SUBTRACT or any(beneath_layouts(each)[0].key == NEGATE for each in x.args))


def _sources(x: Term) -> Counter[tuple[int, int]]:
    if x.key in _SUMMARISING:
        parts = map(sources, x.args[:2])
        found = reduce(operator.or_ if x.key in (ADD, SUBTRACT, MAXIMUM) else operator.add, parts)
        if len(found) <= _MOST_SOURCES:
            return found
    return Counter() if repeats(x) or elements(x.type) == 1 else Counter([(content(x), elements(x.type))])


# The tensors that a polynomial or its maximum is made of, by content and size, each with its highest power.
sources = Analysis(_sources, depends=lambda x: x.key in _SUMMARISING)


@once_per_term
def centres(x: Term) -> bool:
    """Whether this sum moves its operand to another origin: its mean, its maximum, one of its rows, each of a set.

    A gradient centres twice, and the second time takes out the error of the first. Multiplied out, it would not.
    """
    if is_difference(x) and all(repeats(each) and sources(each) for each in x.args):
        return True
    for value, origin in (x.args, x.args[::-1]):
        rows = elements(x.type) // math.prod([x.type.shape[at] for at in varying(origin)])
        weights = sources(origin) - sources(value)
        if rows > 1 and sources(origin) & sources(value) and all(size <= rows for _, size in weights):
            return True
    return False


def _only_scales(x: Term) -> bool:
    """`g + g * t` is `g` times a factor, which is how the derivative of `tanh` is written."""
    first, second = x.args
    pairs = ((first, second), (second, first))
    return x.key == ADD and any(b.key == MULTIPLY and content(a) in map(content, b.args) for a, b in pairs)


@once_per_term
def keeps_in_range(x: Term) -> bool:
    """Whether this scales by a maximum or by a huge or tiny constant, as one does to avoid an overflow."""
    if x.key not in (MULTIPLY, DIVIDE) or not x.type.is_float:
        return False
    return any(_is_extreme(each) or (repeats(each) and _is_peak(each, _FARTHEST_PEAK)) for each in x.args)


def _is_extreme(x: Term) -> bool:
    """Whether its fourth power is out of range. The narrow types are regrouped in the range of f32."""
    value = x.constant.value if x.constant else None
    if not value:
        return False
    return not abs(math.log2(abs(value))) < max(float_info(float_dtype(x.type.element)).maxexp, 128) / 4


def _is_peak(x: Term, depth: int) -> bool:
    if x.key == REDUCE:
        return x.attrs["body"] == MAXIMUM
    is_passed = x.key in (*_SPELLINGS, MULTIPLY, DIVIDE, ADD, MAXIMUM, SELECT)
    return is_passed and depth > 0 and any(_is_peak(each, depth - 1) for each in x.args)
