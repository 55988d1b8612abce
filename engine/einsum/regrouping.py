"""Searches for the cheapest way to compute a product: which ops under it to dissolve, and in what order to multiply.

Associativity as a local rule would make every bracketing of a chain, which is cubic in its length and quartic to match.
Here one match offers extraction the best that was found, and only if it is cheaper than what it replaces.
"""

from typing import NamedTuple

from congrue.engine.einsum.building import in_safe_type, in_wider_type, written
from congrue.engine.einsum.conditioning import (
    centres,
    content,
    is_difference,
    read_stably,
    rivals,
)
from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    LAYOUTS,
    MULTIPLY,
    REDUCE,
    SLICE,
    SUBTRACT,
)
from congrue.engine.einsum.networks import MOST_FACTORS, Reading, dissolves
from congrue.engine.einsum.orders import MOST_IN_ANY_ORDER
from congrue.engine.einsum.prospects import (
    LOOKAHEAD,
    Form,
    Price,
    form_of,
    freed,
    is_inner,
    is_near,
    is_offered,
    is_shared,
    least_gain,
    may_go,
    new_ops,
    price,
    to_mask,
    to_product,
)
from congrue.engine.einsum.residuals import forms_normal_equations
from congrue.engine.enodes import original
from congrue.engine.ir.types import F32, F64, Type
from congrue.engine.ops import IllTyped, elements, require
from congrue.engine.terms import Term, once_per_term

MOST_READINGS = 24
MOST_FACTORS_READ = 300  # in all readings of one search: repeated squaring doubles them with each op opened
PATIENCE = 8  # readings in a row that may find nothing better
PATIENCE_WITH_OFFERS = 2  # there are many, and one that is taken is searched again in the next round

_SLOWNESS_OF_F64 = 2  # beside f32: half as many fit a vector register or the cache
_SUMS = (ADD, SUBTRACT)


class Offers(NamedTuple):
    alone: Term | None = None  # cheaper whatever else uses the ops under it
    jointly: Term | None = None  # cheaper still, if the other users of some are rewritten too


def _read(root: Term, opened: frozenset[Term], with_masks: bool, most: int) -> Reading:
    def opens(x: Term, is_kept: bool) -> bool:
        return original(x) in opened or not (is_kept or x.key in (*_SUMS, SLICE) or not is_near(x, root))

    return read_stably(root, opens, is_shared=is_shared, with_masks=with_masks, most=most)


@once_per_term
def _is_promising(x: Term) -> bool:
    if form_of(x) is Form.DENSE and not (to_product(x) <= LOOKAHEAD and may_go(x)):
        return False
    return x.key not in _SUMS or not (x.type.is_float and (_cancels_exactly(x) or centres(x)))


def _cancels_exactly(x: Term) -> bool:
    """A difference of given values, as in `p[:, None] - q`, is exact where it is small. Multiplied out it is not."""
    is_given = to_product(x) > LOOKAHEAD and to_mask(x) > LOOKAHEAD
    return is_difference(x) and (is_given or content(x.args[0]) == content(x.args[1]))


@once_per_term
def _sums_under(x: Term) -> list[Term]:
    """The nearest sums that a product hides, as long as it is not looked into."""
    found, level = list[Term](), [x]
    for _ in range(LOOKAHEAD):
        level = list(dict.fromkeys(arg for each in level for arg in each.args if arg.args and dissolves(arg)))
        found += [each for each in level if each.key in _SUMS]
        level = [each for each in level if each.key not in _SUMS]
    return found


def _contested(reading: Reading, opened: frozenset[Term]) -> set[Term]:
    """The sums that are multiplied by another which is expanded too, or which a later search may expand."""
    closed = {each: _sums_under(each) for each in reading.closed if each.key not in _SUMS and _is_promising(each)}
    visits = [
        [*own, *[visit._replace(op=each) for visit in own for each in closed.get(original(visit.op), ())]]
        for own in reading.visits
    ]
    groups = [[each for each in group if each in opened or _is_promising(each)] for group in rivals(visits)]
    return {each for group in groups if group[1:] for each in group}


def _written(reading: Reading, type: Type) -> tuple[Term, int]:
    """With how many times slower it is than its price says."""
    if type.element is F32 and forms_normal_equations(reading):
        return in_wider_type(written, reading, type, F64), _SLOWNESS_OF_F64
    is_subtracted = len({each.is_negative for each in reading.networks}) > 1
    return in_safe_type(written, reading, type, is_subtracted or type.element.text == "f16"), 1


def _search(root: Term, with_masks: bool) -> Offers:
    """Best first, over the sets of sums and shared products to dissolve."""
    most = MOST_IN_ANY_ORDER if is_inner(root, (DOT, MULTIPLY, REDUCE), LAYOUTS) else MOST_FACTORS
    best: list[tuple[float, Term | None]] = [(0, None), (0, None)]
    pending: list[tuple[float, frozenset[Term]]] = [(0, frozenset())]
    seen, idle, room = set[frozenset[Term]](), 0, MOST_FACTORS_READ
    patience = PATIENCE_WITH_OFFERS if is_offered(root) else PATIENCE
    while pending and len(seen) < MOST_READINGS and idle < patience:
        _, opened = pending.pop()
        if opened in seen:
            continue
        seen.add(opened)
        idle += 1
        try:
            reading = _read(root, opened, with_masks, most)
            widest = max(len(each.factors) for each in reading.networks)
            room -= sum(len(each.factors) for each in reading.networks)
            if widest >= most < MOST_FACTORS or (opened and room < 0):
                break
            contested = _contested(reading, opened)
            require(contested.isdisjoint(map(original, reading.ops)), "it would multiply out a product of sums")
            is_open = len(reading.ops) > 1 or any(each.constant for each in root.args[: 1 + (root.key == DOT)])
            has_masks = any(each.masks for each in reading.networks)
            made, slowness = _written(reading, root.type) if is_open and has_masks == with_masks else (None, 1)
        except IllTyped:
            continue
        gain = 0.0
        if made:
            new = Price(*[slowness * each for each in price(new_ops(made, reading.ops), reading.site)])
            for jointly in (False, True):
                old = price(freed(reading.ops, jointly), reading.site)
                gain = old.cost - new.cost
                if new.beats(old, least_gain(root, bool(opened))) and gain > best[jointly][0]:
                    best[jointly], idle = (gain, made), 0
        closed = [each for each in reading.closed if each not in contested and _is_promising(each)]
        closed.sort(key=lambda each: (form_of(each) is not Form.DENSE, elements(each.type)))
        # Ordering a long chain takes time, so there the ops are tried only together.
        singles = [[each] for each in closed[-3:]] if widest <= 2 * MOST_IN_ANY_ORDER else []
        together = [each for each in closed if each.key not in _SUMS or form_of(each) is not Form.DENSE]
        pending += [(gain, opened.union(more)) for more in (*singles, together)]
        pending.sort(key=lambda entry: entry[0])
    (_, alone), (_, joint) = best
    return Offers(alone, None if joint is alone else joint)


def regrouped_product(root: Term, jointly: bool, with_masks: bool) -> Term | None:
    """A cheaper way to compute a product or a sum, if regrouping and expanding give one."""
    if not dissolves(root) or (with_masks and to_mask(root) > LOOKAHEAD):
        return None
    facts = root.facts = root.facts or {}
    if (_search, with_masks) not in facts:
        facts[_search, with_masks] = _search(root, with_masks)
    return facts[_search, with_masks][jointly]
