"""Searches for the cheapest way to compute a product: which ops under it to dissolve, and in what order to multiply.

Associativity as a local rule would make every bracketing of a chain, which is cubic in its length and quartic to match.
Here one match offers extraction the best that was found, and only if it is cheaper than what it replaces.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from congrue.engine.language.helpers import helper
from congrue.engine.ops import IllTyped, elements
from congrue.engine.rewriting.cost import PER_BYTE
from congrue.engine.rewriting.uses import original, users_of
from congrue.engine.terms import Analysis, Term, postorder
from congrue.rules.algebra.building import written
from congrue.rules.algebra.factors import (
    ADD,
    DIVIDE,
    DOT,
    DYNAMIC_SLICE,
    GATHER,
    LAYOUTS,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SELECT,
    SLICE,
    SUBTRACT,
    beneath_layouts,
)
from congrue.rules.algebra.masks import one_hot
from congrue.rules.algebra.networks import MOST_FACTORS, Reading, dissolves, read
from congrue.rules.algebra.orders import MOST_IN_ANY_ORDER

MOST_READINGS = 24
PATIENCE = 5  # readings in a row that may find nothing better
LOOKAHEAD = 6  # ops

_SUMS = (ADD, SUBTRACT)
_LINEAR = frozenset({*_SUMS, *LAYOUTS, MULTIPLY, DIVIDE, NEGATE})


class Price(NamedTuple):
    cost: float
    flops: float

    def beats(self, other: "Price") -> bool:
        """Bytes alone count only if they halve the cost: a compiler fuses much of what they stand for."""
        return self.cost < other.cost and (self.flops < other.flops or 2 * self.cost <= other.cost)


def price(ops: Iterable[Term]) -> Price:
    works = [each.head.op.work(each.head) for each in ops if each.args]
    flops = sum([work.flops for work in works])
    return Price(flops + PER_BYTE * sum([work.bytes for work in works]), flops)


def new_ops(made: Term, old: Iterable[Term]) -> list[Term]:
    """The ops that were built for this term on top of the old ones' operands, each once."""
    operands = {arg for each in old for arg in each.args}
    twins: dict[tuple[object, ...], Term] = {}
    found: dict[Term, Term] = {}
    for each in postorder([made], lambda x: x in operands or original(x).id >= 0):
        found[each] = twins.setdefault((each.head, *[found.get(arg, arg) for arg in each.args]), each)
    return list(twins.values())


def is_shared(x: Term) -> bool:
    return len(users_of(x)) > 1


def freed(ops: Iterable[Term], jointly: bool = False) -> list[Term]:
    """Of the ops under the first, those that go with it; `jointly`, also those whose other users might let go."""
    root, *others = ops
    found, uses = [root], Counter(map(original, root.args))
    waiting = {original(each): each for each in others}
    for op in found:
        for arg in map(original, op.args):
            if arg in waiting and (uses[arg] >= len(users_of(arg)) or (jointly and _may_go(arg, LOOKAHEAD))):
                found.append(waiting.pop(arg))
                uses.update(map(original, found[-1].args))
    return found


def _may_go(x: Term, depth: int) -> bool:
    """Whether every user reads x only to sum it, multiply it or pick from it."""
    for user in users_of(x):
        if user is None or (user.key == MULTIPLY and user.args[0] is user.args[1]):
            return False
        if user.key in (SLICE, DYNAMIC_SLICE, GATHER) or (user.key in (DOT, REDUCE) and dissolves(user)):
            continue
        if not (
            depth and (user.key == SELECT or (user.key in _LINEAR and dissolves(user))) and _may_go(user, depth - 1)
        ):
            return False
    return True


def _is_product(x: Term) -> bool:
    """A contraction, or a product of broadcasts, such as an outer product."""
    if x.key == MULTIPLY and x.type.is_static:
        return all(elements(beneath_layouts(each)[0].type) < elements(x.type) for each in x.args)
    return x.key == DOT


def _follows(x: Term) -> bool:
    return x.key in _LINEAR or x.key in (DOT, REDUCE)


_TO_PRODUCT: Analysis[int] = Analysis(
    lambda x: 0 if _is_product(x) else 1 + min(map(_TO_PRODUCT, x.args)) if _follows(x) else MOST_FACTORS,
    depends=_follows,
)
_TO_MASK: Analysis[int] = Analysis(
    lambda x: 1 + min(map(_TO_MASK, x.args)) if _follows(x) else 0 if one_hot(x) else MOST_FACTORS, depends=_follows
)


def is_near_product(x: Term) -> bool:
    return _TO_PRODUCT(x) <= LOOKAHEAD


def is_inner(x: Term, products: Collection[str], layouts: Collection[str]) -> bool:
    """Whether this is only a step of a larger product, which will be searched as a whole."""
    while len(users := users_of(x)) == 1 and (user := users[0]) and user.scope is x.scope:
        if user.key not in layouts:
            return user.key in products and user.type.element is x.type.element
        x = user
    return False


class Offers(NamedTuple):
    alone: Term | None = None  # cheaper whatever else uses the ops under it
    jointly: Term | None = None  # cheaper still, if the other users of some are rewritten too


def _read(root: Term, opened: frozenset[Term], with_masks: bool, most: int) -> Reading:
    def opens(x: Term, is_kept: bool) -> bool:
        return original(x) in opened or not (is_kept or x.key in _SUMS or original(x).scope is not root.scope)

    return read(root, opens, is_shared, with_masks, most)


def _is_promising(x: Term, reading: Reading, with_masks: bool) -> bool:
    """A square of a difference is left as it is: expanded, it would cancel, and could come out negative."""
    if not is_near_product(x) and not (with_masks and _TO_MASK(x) <= LOOKAHEAD):
        return False
    return x.key not in _SUMS or not any(
        op.key == MULTIPLY and original(op.args[0]) is original(op.args[1]) is x for op in reading.ops
    )


def _search(root: Term, with_masks: bool) -> Offers:
    """Best first, over the sets of sums and shared products to dissolve."""
    most = MOST_IN_ANY_ORDER if is_inner(root, (DOT, MULTIPLY, REDUCE), LAYOUTS) else MOST_FACTORS
    best: list[tuple[float, Term | None]] = [(0, None), (0, None)]
    pending: list[tuple[float, frozenset[Term]]] = [(0, frozenset())]
    seen, idle = set[frozenset[Term]](), 0
    while pending and len(seen) < MOST_READINGS and idle < PATIENCE:
        _, opened = pending.pop()
        if opened in seen:
            continue
        seen.add(opened)
        idle += 1
        try:
            reading = _read(root, opened, with_masks, most)
            widest = max(len(each.factors) for each in reading.networks)
            if widest >= most < MOST_FACTORS:
                break
            has_masks = any(each.masks for each in reading.networks)
            made = written(reading, root.type) if len(reading.ops) > 1 and has_masks == with_masks else None
        except IllTyped:
            continue
        gain = 0.0
        if made:
            new = price(new_ops(made, reading.ops))
            for jointly in (False, True):
                old = price(freed(reading.ops, jointly))
                gain = old.cost - new.cost
                if new.beats(old) and gain > best[jointly][0]:
                    best[jointly], idle = (gain, made), 0
        # A long chain is searched once more at most, with all that could be dissolved.
        closed = [each for each in reading.closed if _is_promising(each, reading, with_masks)]
        closed.sort(key=lambda each: elements(each.type))
        singles = [[each] for each in closed[-3:]] if widest <= 2 * MOST_IN_ANY_ORDER else []
        shared = [each for each in closed if each.key not in _SUMS]
        pending += [(gain, opened.union(more)) for more in (*singles, shared)]
        pending.sort(key=lambda entry: entry[0])
    alone, together = best[0][1], best[1][1]
    return Offers(alone, None if together is alone else together)


@helper
def regrouped_product(root: Term, jointly: bool, with_masks: bool) -> Term | None:
    """A cheaper way to compute a product or a sum, if regrouping and expanding give one."""
    if not dissolves(root) or (with_masks and _TO_MASK(root) > 2 * LOOKAHEAD):
        return None
    facts = root.facts = root.facts or {}
    if (_search, with_masks) not in facts:
        facts[_search, with_masks] = _search(root, with_masks)
    return facts[_search, with_masks][jointly]
