"""Which matrices are symmetric, up to rounding, and which of those are positive definite by the way they are made.

A matrix is symmetric if its element at (i, j) is the same expression as that at (j, i). So each is given a number that
does not depend on layouts, on the order of a sum's or a product's operands, or on the names of summed indices.
"""

from collections.abc import Hashable, Sequence
from itertools import permutations
from typing import NamedTuple

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.indexing import as_gather
from congrue.engine.einsum.conditioning import content
from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    CONVERT,
    DIVIDE,
    DOT,
    IOTA,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SELECT,
    SUBTRACT,
    TRANSPOSE,
    beneath_layouts,
    is_plain,
)
from congrue.engine.einsum.networks import dissolves
from congrue.engine.einsum.spreads import SCATTER
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.enodes import original
from congrue.engine.matrices.spellings import (
    FACTOR,
    SOLVE,
    TRIANGULAR_SOLVE,
    band_of,
    is_along_diagonal,
    on_and_off_diagonal,
    repeated_number,
)
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, once_per_term

DEEPEST = 24  # ops; whatever lies below is taken as given
MOST_STEPS = 2000
MOST_SUMMED = 4  # indices in one product, all orders of which are tried
_EVEN = frozenset({"stablehlo.abs", "chlo.square", "stablehlo.cosine"})

type Indices = tuple[int | None, ...]  # a name for each axis; None for one of size 1


class _Signed(NamedTuple):
    number: int
    sign: int = 1


class _Part(NamedTuple):
    """A factor of a product."""

    term: Term
    indices: Indices
    is_inverted: bool = False  # as a matrix


class _Numbering:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[tuple[Term, Indices], _Signed] = {}

    def _number(self, *parts: Hashable) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))

    def element(self, x: Term, indices: Indices, depth: int = DEEPEST) -> _Signed:
        x, indices = _without_layouts(x, indices)
        if (x, indices) not in self._known:
            is_open = depth > 0 and len(self._known) < MOST_STEPS and all(map(is_plain, (x, *x.args)))
            made = self._expression(x, indices, depth - 1) if is_open else None
            self._known[x, indices] = made or _Signed(self._number(original(x), indices))
        return self._known[x, indices]

    def _expression(self, x: Term, indices: Indices, depth: int) -> _Signed | None:
        if x.constant:
            return self._constant(x, indices)
        if (band := band_of(x)) and band.least == -band.most:
            return _Signed(self._number(band, frozenset(indices[-2:])))
        if x.key == IOTA:
            return _Signed(self._number(IOTA, x.type.element, indices[x.attrs["iota_dimension"]]))
        if x.key == FACTOR:
            if x.attrs["method"] == "lu" and not x.attrs["symmetric"]:
                return self.element(x.args[0], indices, depth)
            return _Signed(self._number(original(x), _unordered(indices))) if x.type.is_float else None
        if x.key == TRIANGULAR_SOLVE:  # the same one may be both in the graph and in a draft
            return _Signed(self._number(x.head, *map(original, x.args), indices))
        if x.key == SCATTER and len(x.args) == 3 and _is_on_diagonal(x):
            base = self.element(x.args[0], indices, depth)
            return _Signed(self._number(original(x), base, _unordered(indices)))
        if x.type.is_float and x.key in (ADD, SUBTRACT):
            first, second = (self.element(each, indices, depth) for each in x.args)
            first, second = sorted([first, second._replace(sign=second.sign * (1 if x.key == ADD else -1))])
            return _Signed(self._number(ADD, first.number, second.number, first.sign * second.sign), first.sign)
        if _is_product(x):
            return self._product(x, indices, depth)
        return self._elementwise(x, indices, depth) if is_mapped(x) else None

    def _constant(self, x: Term, indices: Indices) -> _Signed | None:
        assert x.constant is not None
        if x.constant.bits is not None:
            return _Signed(self._number(x.type.element, x.constant.bits))
        if len(indices) < 2 or x.type.shape[-1] != x.type.shape[-2] or not x.constant.is_decoded:
            return None
        is_mirrored = (x.constant.array() == x.constant.array().swapaxes(-1, -2)).all()
        return _Signed(self._number(x.head, _unordered(indices))) if is_mirrored else None

    def _elementwise(self, x: Term, indices: Indices, depth: int) -> _Signed:
        own = [indices if each.type.shape else () for each in x.args]
        if x.key == SELECT and band_of(x.args[0]) == (0, 0):
            own[1] = _equated(indices, indices[-2:])
        operands = [self.element(each, at, depth) for each, at in zip(x.args, own)]
        if x.key in _EVEN:
            operands = [_Signed(operands[0].number)]
        elif x.head.op.commutative or (x.key == COMPARE and x.attrs["comparison_direction"] in ("EQ", "NE")):
            operands.sort()
        return _Signed(self._number(x.key, x.type.element, *x.attrs.values(), *operands))

    def _product(self, x: Term, indices: Indices, depth: int) -> _Signed | None:
        first = _unused_name(indices)
        parts, sizes, sign = _factors(x, indices, first)
        if any(len(part.term.args) and part.term is x for part in parts):
            return None
        for part in list(parts):  # where a factor is zero unless i = j, the others may as well read one of the two
            if (pair := on_and_off_diagonal(part.term)) and not pair[1] and not part.is_inverted:
                both = part.indices[-2:]
                parts = [
                    each if each is part else each._replace(indices=_equated(each.indices, both)) for each in parts
                ]
                break
        found = []
        for order in permutations(range(len(sizes))):
            names: dict[int | None, int] = {first + old: first + new for new, old in enumerate(order)}
            numbers, own_sign = [], sign
            for part in parts:
                read = self._of_inverse if part.is_inverted else self.element
                made = read(part.term, tuple([names.get(each, each) for each in part.indices]), depth)
                numbers.append(made.number)
                own_sign *= made.sign
            summed = tuple(enumerate([sizes[old] for old in order], first))
            found.append(_Signed(self._number(MULTIPLY, summed, *sorted(numbers)), own_sign))
        # The set is the same for equal products, in whatever order their numbers were given out.
        return min(found)

    def _of_inverse(self, x: Term, indices: Indices, depth: int) -> _Signed:
        """An element of an inverse depends on the whole matrix, whose rows and columns so get names of their own."""
        batch, place = indices[:-2], indices[-2:]
        own = (first := _unused_name(batch), first + 1)
        ways = [(self.element(x, (*batch, *own[::step]), depth), place[::step]) for step in (1, -1)]
        return _Signed(self._number(SOLVE, frozenset(ways)))


def _unused_name(indices: Indices) -> int:
    return 1 + max([each for each in indices if each is not None], default=0)


def _without_layouts(x: Term, indices: Indices) -> tuple[Term, Indices]:
    core, places = beneath_layouts(x) if is_plain(x) else (x, tuple(range(len(indices))))
    return core, tuple([None if at is None else indices[at] for at in places])


def _unordered(indices: Indices) -> Hashable:
    return indices[:-2], frozenset(indices[-2:])


def _equated(indices: Indices, both: Indices) -> Indices:
    one = min([each for each in both if each is not None], default=None)
    return tuple([one if each is not None and each in both else each for each in indices])


def _is_on_diagonal(scatter: Term) -> bool:
    numbers, (matrices, indices, updates) = as_gather(scatter.attrs["scatter_dimension_numbers"]), scatter.args
    return is_along_diagonal(numbers, matrices.type.shape, indices, updates.type.shape)


def _is_product(x: Term) -> bool:
    return x.type.is_float and (x.key == SOLVE or (x.key in (MULTIPLY, NEGATE, DOT, REDUCE) and dissolves(x)))


def _factors(root: Term, indices: Indices, first: int) -> tuple[list[_Part], list[int], int]:
    """The factors, the sizes of the summed indices, whose names count from `first`, and the sign."""
    parts, sizes, sign, pending = list[_Part](), list[int](), 1, [(root, indices)]

    def fresh(size: int | None) -> int | None:
        if size == 1:
            return None
        sizes.append(size or 0)
        return first + len(sizes) - 1

    while pending:
        x, own = _without_layouts(*pending.pop())
        is_open = _is_product(x) and len(parts) + len(pending) < DEEPEST
        roles = map_of(x.head) if is_open and x.key in (DOT, REDUCE) else None
        if not is_open or len(sizes) + (len(roles.summed) if roles else x.key == SOLVE) > MOST_SUMMED:
            parts.append(_Part(x, own))
        elif roles:
            named: dict[int, int | None] = dict(enumerate(own))
            named |= {role: fresh(x.args[0].type.shape[roles.operands[0].index(role)]) for role in roles.summed}
            operands = list(zip(x.args, roles.operands))[: 1 + (x.key == DOT)]
            pending += [(each, tuple([named[role] for role in axes])) for each, axes in operands]
        elif x.key == SOLVE:
            *batch, row, column = own
            is_inverse = on_and_off_diagonal(x.args[1]) == (1, 0)
            inner = column if is_inverse else fresh(x.type.shape[-2])
            parts.append(_Part(x.args[0], (*batch, *((inner, row) if x.attrs["transposed"] else (row, inner))), True))
            pending += [] if is_inverse else [(x.args[1], (*batch, inner, column))]
        else:
            sign *= -1 if x.key == NEGATE else 1
            pending += [(each, own) for each in x.args]
    return parts, sizes, sign


@once_per_term
def is_symmetric(x: Term) -> bool:
    """Whether each real matrix of a batch equals its transpose, but for the order in which its elements were summed."""
    shape = x.type.shape
    if not (is_plain(x) and x.type.is_float and len(shape) >= 2 and shape[-1] == shape[-2]):
        return False
    numbering, (*batch, row, column) = _Numbering(), range(len(shape))
    return numbering.element(x, (*batch, row, column)) == numbering.element(x, (*batch, column, row))


def symmetrised(x: Term) -> Term | None:
    """y, if x is `(y + y') / 2`."""
    halves = {MULTIPLY: 0.5, DIVIDE: 2}
    for total, scale in (x.args, x.args[::-1])[: 1 + (x.key == MULTIPLY)] if x.key in halves else ():
        if repeated_number(scale) == halves[x.key]:
            return added_to_its_transpose(total)
    return None


def added_to_its_transpose(x: Term) -> Term | None:
    """y, if x is `y + y'`."""
    rank = len(x.type.shape)
    for y, turned in (x.args, x.args[::-1]) if x.key == ADD else ():
        is_turned = turned.key == TRANSPOSE and turned.attrs["permutation"] == (*range(rank - 2), rank - 1, rank - 2)
        if is_turned and original(turned.args[0]) is original(y):
            return y
    return None


def looks_definite(x: Term, depth: int = DEEPEST) -> bool:
    """Whether a symmetric matrix is positive semi-definite, unless a scalar or a weight in it is negative.

    Rounding may still make Cholesky fail on it, so this only says where that is worth trying.
    """
    if not depth or _is_factored(x, 3):
        return bool(depth)
    core = beneath_layouts(x)[0]
    if pair := on_and_off_diagonal(x):
        return pair[0] >= pair[1] >= 0
    if _varying_axes(x) < 2:  # a scalar or weights
        return True
    if core.key == MULTIPLY and all(_varying_axes(each) == 1 for each in core.args):
        return content(core.args[0]) == content(core.args[1])
    if core.key == DOT:
        return _is_congruence(core.args, depth) or _is_congruence(core.args[::-1], depth)
    if core.key == SELECT:
        return band_of(core.args[0]) == (0, 0) and looks_definite(core.args[2], depth - 1)
    if core.key in (ADD, MULTIPLY, DIVIDE):  # by Schur's theorem, an elementwise product is definite too
        return all(looks_definite(each, depth - 1) for each in core.args)
    if core.key in (CONVERT, FACTOR, SCATTER) or (core.key == SOLVE and on_and_off_diagonal(core.args[1]) == (1, 0)):
        return looks_definite(core.args[0], depth - 1)
    return core.key == "stablehlo.exponential"  # the usual kernel


def _varying_axes(x: Term) -> int:
    """Along how many of the two axes of its matrices x varies."""
    return len({*beneath_layouts(x)[1]}.intersection(range(len(x.type.shape))[-2:]))


def _is_congruence(operands: Sequence[Term], depth: int) -> bool:
    """`X' X`, with any weights, or `X' M X` or `X' M⁻¹ X` for an M that looks definite."""
    outer, inner = operands[0], beneath_layouts(operands[1])[0]
    if content(outer) == content(inner):
        return True
    pairs = (inner.args, inner.args[::-1]) if inner.key in (DOT, SOLVE) else ()
    return any(content(same) == content(outer) and looks_definite(middle, depth - 1) for same, middle in pairs)


def _is_factored(x: Term, depth: int) -> bool:
    """Whether the program takes the Cholesky factor of x, or of its symmetric part."""
    return any(
        (user.key == FACTOR and user.attrs["method"] == "cholesky")
        or (depth > 1 and bool(added_to_its_transpose(user) or symmetrised(user)) and _is_factored(user, depth - 1))
        for user in users_of(x)
        if user
    )
