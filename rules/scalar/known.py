"""Known bits and bounds of integers: one analysis, since each sharpens the other.

A fact holds for every element that is not poison. It is worked out only when a guard asks, and only for values near to
where a fact starts, so that it stays cheap on very large programs.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from congrue.engine.dialects.arith import integers
from congrue.engine.ir.types import I8, integer
from congrue.engine.language import prelude
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Analysis, Term, constant, leaf, term


class Known(NamedTuple):
    may: int  # the bits that may be set
    must: int  # those that are
    low: int  # unsigned bounds
    high: int
    least: int  # signed bounds
    most: int


Bounds = tuple[int, int]


@lru_cache(maxsize=1024)
def _anything(width: int) -> Known:
    ones = (1 << width) - 1
    return Known(ones, 0, 0, ones, -(ones + 1 >> 1), ones >> 1)


def _make(
    width: int, may: int = -1, must: int = 0, unsigned: Bounds | None = None, signed: Bounds | None = None
) -> Known:
    """Bounds that do not fit the width may have wrapped, and say nothing."""
    ones, _, _, _, least, most = _anything(width)
    may, must, sign = may & ones, must & ones, -least
    low, high = must, may
    if unsigned and unsigned[0] >= 0 and unsigned[1] <= ones:
        low, high = max(low, unsigned[0]), min(high, unsigned[1])
    if signed and least <= signed[0] and signed[1] <= most:
        least, most = signed
        if least >= 0 or most < 0:
            low, high = max(low, least & ones), min(high, most & ones)
    if high < sign or low >= sign:
        shift = 2 * sign * (low >= sign)
        least, most = max(least, low - shift), min(most, high - shift)
    varying = (1 << (low ^ high).bit_length()) - 1
    return Known(may & (high | varying), must | low & ~varying, low, high, least, most)


def _zeros_below(x: Known) -> int:
    return max((x.may & -x.may).bit_length() - 1, 0)


def _aligned(count: int) -> int:
    return -1 << count


def _signed_bits(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width)


def _add(width: int, a: Known, b: Known) -> Known:
    may = a.may | b.may if not a.may & b.may else _aligned(min(_zeros_below(a), _zeros_below(b)))
    return _make(width, may, 0, (a.low + b.low, a.high + b.high), (a.least + b.least, a.most + b.most))


def _subtract(width: int, a: Known, b: Known) -> Known:
    may = _aligned(min(_zeros_below(a), _zeros_below(b)))
    return _make(width, may, 0, (a.low - b.high, a.high - b.low), (a.least - b.most, a.most - b.least))


def _multiply(width: int, a: Known, b: Known) -> Known:
    corners = [x * y for x in (a.least, a.most) for y in (b.least, b.most)]
    may = _aligned(_zeros_below(a) + _zeros_below(b))
    return _make(width, may, 0, (a.low * b.low, a.high * b.high), (min(corners), max(corners)))


def _xor(width: int, a: Known, b: Known) -> Known:
    return _make(width, (a.may | b.may) & ~(a.must & b.must), a.must & ~b.may | b.must & ~a.may)


def _shift_left(width: int, a: Known, n: Known) -> Known:
    if n.low != n.high or n.low >= width:
        return _make(width, _aligned(_zeros_below(a)))
    by = n.low
    return _make(width, a.may << by, a.must << by, (a.low << by, a.high << by), (a.least << by, a.most << by))


def _shift_right(width: int, a: Known, n: Known) -> Known:
    if n.low != n.high:
        return _make(width, unsigned=(0, a.high >> min(n.low, width)))
    by = min(n.low, width)
    return _make(width, a.may >> by, a.must >> by, (a.low >> by, a.high >> by))


def _shift_right_signed(width: int, a: Known, n: Known) -> Known:
    if n.low != n.high:
        return _make(width, signed=(min(a.least, 0), max(a.most, -1)))
    by = min(n.low, width)
    may, must = (_signed_bits(each, width) >> by for each in (a.may, a.must))
    return _make(width, may, must, signed=(a.least >> by, a.most >> by))


def _divide_signed(width: int, a: Known, b: Known) -> Known:
    if b.least <= 0:
        return _anything(width)
    return _make(width, signed=(min(a.least // b.least, 0), max(-(-a.most // b.least), 0)))


def _remainder_signed(width: int, a: Known, b: Known) -> Known:
    size = max(-b.least, b.most, 1) - 1
    return _make(width, signed=(max(min(a.least, 0), -size), min(max(a.most, 0), size)))


def _either(width: int, a: Known, b: Known) -> Known:
    unsigned, signed = (min(a.low, b.low), max(a.high, b.high)), (min(a.least, b.least), max(a.most, b.most))
    return _make(width, a.may | b.may, a.must & b.must, unsigned, signed)


def _count(width: int, _: Known) -> Known:
    return _make(width, unsigned=(0, width))


def _zero_extend(width: int, x: Known) -> Known:
    """Or truncate."""
    return _make(width, x.may, x.must, (x.low, x.high))


def _sign_extend(width: int, x: Known) -> Known:
    """Or truncate."""
    return _make(width, signed=(x.least, x.most))


def _truncate(width: int, x: Known) -> Known:
    return _make(width, x.may, x.must, (x.low, x.high), (x.least, x.most))


_TRANSFERS: dict[str, Callable[..., Known]] = {
    "arith.addi": _add,
    "arith.subi": _subtract,
    "arith.muli": _multiply,
    "arith.andi": lambda width, a, b: _make(width, a.may & b.may, a.must & b.must, (0, min(a.high, b.high))),
    "arith.ori": lambda width, a, b: _make(width, a.may | b.may, a.must | b.must),
    "arith.xori": _xor,
    "arith.shli": _shift_left,
    "arith.shrui": _shift_right,
    "arith.shrsi": _shift_right_signed,
    "arith.divui": lambda width, a, b: _make(width, unsigned=(a.low // (b.high or 1), a.high // (b.low or 1))),
    "arith.remui": lambda width, a, b: _make(width, unsigned=(0, min(a.high, (b.high or 1) - 1))),
    **dict.fromkeys(("arith.divsi", "arith.floordivsi", "arith.ceildivsi"), _divide_signed),
    "arith.remsi": _remainder_signed,
    "arith.minui": lambda width, a, b: _make(width, unsigned=(min(a.low, b.low), min(a.high, b.high))),
    "arith.maxui": lambda width, a, b: _make(width, unsigned=(max(a.low, b.low), max(a.high, b.high))),
    "arith.minsi": lambda width, a, b: _make(width, signed=(min(a.least, b.least), min(a.most, b.most))),
    "arith.maxsi": lambda width, a, b: _make(width, signed=(max(a.least, b.least), max(a.most, b.most))),
    "arith.select": lambda width, _, a, b: _either(width, a, b),
    "arith.trunci": _truncate,
    **dict.fromkeys(("arith.extui", "arith.index_castui", "index.castu"), _zero_extend),
    **dict.fromkeys(("arith.extsi", "arith.index_cast", "index.casts"), _sign_extend),
    **dict.fromkeys(("math.ctlz", "math.cttz", "math.ctpop"), _count),
}
_TRANSFERS.update(
    (f"index.{twin}", _TRANSFERS[f"arith.{name}"]) for name, twin in integers.BINARY if f"arith.{name}" in _TRANSFERS
)

# Facts start at a constant, at a cast or count, or at an op that narrows by a constant. The mixing ops know nothing
# unless something is known of both operands.
_SOURCES = frozenset(
    {"const", *(key for key, rule in _TRANSFERS.items() if rule in (_zero_extend, _sign_extend, _count))}
)
_MIXING = frozenset({"arith.addi", "arith.subi", "arith.xori", "index.add", "index.sub", "index.xor"})
_LOOKAHEAD = 4


def _is_promising(subject: Term, depth: int = _LOOKAHEAD) -> bool:
    """Whether a fact starts near enough to reach this term."""
    key, args = subject.key, subject.args
    if key in _MIXING:
        return depth > 0 and _is_promising(args[1], depth - 1) and _is_promising(args[0], depth - 1)
    if key not in _TRANSFERS or key in _SOURCES:
        return key in _SOURCES
    if args[-1].key == "const" or args[0].key == "const":
        return True
    return depth > 1 and (_is_promising(args[-1], depth - 2) or _is_promising(args[0], depth - 2))


def _depends(subject: Term) -> bool:
    return _is_promising(subject) and subject.head.type.is_integer


def _transfer(subject: Term) -> Known:
    type = subject.head.type
    width = type.width
    if subject.key == "const" and type.is_integer and width:
        bits = subject.head.attrs["value"].bits
        return _anything(width) if bits is None else _make(width, bits, bits)
    if not width or not _depends(subject):
        return _anything(width)
    return _TRANSFERS[subject.key](width, *map(_analysis, subject.args))


def _meet(a: Known, b: Known) -> Known:
    bounds = max(a.low, b.low), min(a.high, b.high), max(a.least, b.least), min(a.most, b.most)
    return Known(a.may & b.may, a.must | b.must, *bounds)


_analysis: Analysis[Known] = Analysis(_transfer, _meet, _depends)


def known(x: Term) -> Known:
    return _analysis(x) if is_narrowed(x) else _anything(x.head.type.width)


@helper
def is_narrowed(x: Term) -> bool:
    """A cheap first guard: false where nothing can be known."""
    return bool(x.equals) or _is_promising(x)


@helper
def may_be_set(x: Term) -> int:
    return known(x).may


@helper
def must_be_set(x: Term) -> int:
    return known(x).must


@helper
def only_value(x: Term) -> int | None:
    fact = known(x)
    return fact.low if fact.low == fact.high else None


@helper
def is_nonnegative(x: Term) -> bool:
    return known(x).least >= 0


@helper
def fits_in(x: Term, width: int, is_signed: bool) -> bool:
    fact, room = known(x), _anything(width)
    return room.least <= fact.least and fact.most <= room.most if is_signed else fact.high <= room.high


@helper
def decided(predicate: str, x: Term, y: Term) -> bool | None:
    """The answer of `cmpi`, where the bits and bounds leave only one."""
    a, b = known(x), known(y)
    if predicate in ("eq", "ne"):
        apart = a.high < b.low or b.high < a.low or a.most < b.least or b.most < a.least
        if apart or a.must & ~b.may or b.must & ~a.may:
            return predicate == "ne"
        return predicate == "eq" if a.low == a.high == b.low == b.high else None
    left, right = ((each.least, each.most) if predicate[0] == "s" else (each.low, each.high) for each in (a, b))
    if predicate[1] == "g":
        left, right = right, left
    strict = predicate[2] == "t"
    return True if left[1] + strict <= right[0] else False if left[0] + strict > right[1] else None


@helper
def some_integer(depth: int = 2) -> Term:
    """For examples: a random `i8` about which something is likely to be known."""
    random = prelude.EXAMPLE_RANDOM.get()
    number = constant(I8, random.choice((1, 2, 3, 4, 7, 15, 16, 63, 100, 127, -128, -16, -2, random.randrange(256))))
    if (depth < 2 and random.random() < 0.6) or depth == 0:
        return leaf(I8)
    if random.random() < 0.2:
        return random.choice(
            [number, *(term(name, leaf(integer(4)), type=I8) for name in ("arith.extsi", "arith.extui"))]
        )
    name = random.choice([f"arith.{name}" for name, _ in integers.BINARY] + ["arith.andi", "arith.ori"] * 2)
    if name.startswith("arith.sh"):
        number = constant(I8, random.randrange(8))
    return term(name, some_integer(depth - 1), number if random.random() < 0.8 else some_integer(depth - 1))
