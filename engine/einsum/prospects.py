"""What a rewrite would save, and where it is worth looking for one. Nothing here decides what is right."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum
from typing import NamedTuple

from congrue.engine.analysis.uses import users_of
from congrue.engine.cost import duration
from congrue.engine.einsum.factors import (
    ADD,
    DIVIDE,
    DOT,
    DYNAMIC_SLICE,
    GATHER,
    LAYOUTS,
    MULTIPLY,
    NEGATE,
    REDUCE,
    RESHAPE,
    SELECT,
    SLICE,
    SUBTRACT,
    Factor,
    beneath_layouts,
)
from congrue.engine.einsum.masks import one_hot
from congrue.engine.einsum.networks import dissolves
from congrue.engine.einsum.spreads import spread
from congrue.engine.enodes import ENode, nest_at, original, scope_of, site_of
from congrue.engine.heads import Head
from congrue.engine.memory import cached_for_run
from congrue.engine.nests import Nest
from congrue.engine.ops import Work, elements
from congrue.engine.terms import Analysis, Term, postorder

LOOKAHEAD = 8  # ops
_FAR = 1000
_LINEAR = frozenset({ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, DOT, REDUCE, SLICE, *LAYOUTS})


class Price(NamedTuple):
    cost: float
    flops: float

    def beats(self, other: Price, by: float = 1) -> bool:
        """Bytes alone count only if they halve the cost: a compiler fuses much of what they stand for."""
        return by * self.cost < other.cost and (self.flops < other.flops or 2 * self.cost <= other.cost)


@cached_for_run(1 << 12)
def _work(head: Head) -> Work:
    return head.op.work(head)


def price(ops: Iterable[Term], site: Nest | None = None) -> Price:
    """With the `site` of the new ones, each op counts as often as it runs."""
    cost = flops = 0.0
    for each in ops:
        if each.args:
            work, runs = _work(each.head), nest_at(each, site).runs if site and site.depth else 1
            cost += runs * duration(work)
            flops += runs * (work.flops + work.overhead)
    return Price(cost, flops)


def runs_of(factors: Iterable[Factor], site: Nest) -> tuple[int, ...]:
    """For each factor, how often an op at the site runs that depends on it alone."""
    return tuple([site.around(nest_at(each.term, site).depth).runs for each in factors])


def new_ops(made: Term, old: Iterable[Term]) -> list[Term]:
    """The ops that were built for this term on top of the old ones' operands, each once."""
    operands = {arg for each in old for arg in each.args}
    twins: dict[tuple[object, ...], Term] = {}
    found: dict[Term, Term] = {}
    for each in postorder([made], lambda x: x in operands or scope_of(x) is not None):
        found[each] = twins.setdefault((each.head, *[found.get(arg, arg) for arg in each.args]), each)
    return list(twins.values())


def source_of(factor: Factor) -> Term:
    """The term that a factor was read from, before its dimensions of size 1 were dropped."""
    is_new = factor.term.key == RESHAPE and scope_of(factor.term) is None
    return original(factor.term.args[0] if is_new else factor.term)


def is_offered(x: Term) -> bool:
    """Whether a rule has built it, and the input does not have it."""
    term = original(x)
    return type(term) is ENode and term.origin is None


def least_gain(root: Term, is_bold: bool) -> float:
    """How many times cheaper an offer must be. Offers on offers would multiply, were each not clearly cheaper."""
    return 1.25 if is_offered(root) else 1.05 if is_bold else 1


def is_shared(x: Term) -> bool:
    return len(users_of(x)) > 1


def freed(ops: Iterable[Term], jointly: bool = False) -> list[Term]:
    """Of the ops under the first, those that go with it; `jointly`, also those whose other users might let go."""
    root, *others = ops
    found, uses = [root], Counter(map(original, root.args))
    waiting = {original(each): each for each in others}
    for op in found:
        for arg in map(original, op.args):
            if arg in waiting and (uses[arg] >= len(users_of(arg)) or (jointly and _may_be_bypassed(arg))):
                found.append(waiting.pop(arg))
                uses.update(map(original, found[-1].args))
    return found


def _may_be_bypassed(x: Term) -> bool:
    return may_go(x) or (form_of(x) is not Form.DENSE and all(user and dissolves(user) for user in users_of(x)))


def may_go(x: Term, depth: int = LOOKAHEAD) -> bool:
    """Whether all that is made of x, by sums and products, is much smaller than x, or may leave its loop."""
    facts = x.facts = x.facts or {}
    if (may_go, depth) not in facts:
        facts[may_go, depth] = all(user and _lets_go(user, x, depth) for user in users_of(x))
    return facts[may_go, depth]


def _lets_go(user: Term, x: Term, depth: int) -> bool:
    if user.key in (SLICE, DYNAMIC_SLICE, GATHER) and not dissolves(user):
        return True
    if user.key != SELECT and not dissolves(user):
        return False
    if user.key in (DOT, REDUCE):
        touched = sum([elements(each.type) for each in (user, *user.args)])
        if touched < 2 * elements(x.type) or _has_invariant_factor(user):
            return True
    return depth > 0 and may_go(user, depth - 1)


def _has_invariant_factor(x: Term) -> bool:
    """Then what it multiplies may have one too, and the two may be multiplied before the loop."""
    site = site_of(x)
    return x.key == DOT and any(nest_at(each, site).runs < nest_at(x, site).runs for each in x.args)


def _distances(is_wanted: Callable[[Term], object], through: Collection[str]) -> Analysis[int]:
    """How many of these ops lie between a term and the nearest wanted one under it."""

    def distance(x: Term) -> int:
        return 0 if is_wanted(x) else 1 + min(map(analysis, x.args)) if x.key in through else _FAR

    analysis = Analysis(distance, depends=lambda x: x.key in through)
    return analysis


def _is_thin(x: Term) -> bool:
    """A product that is twice as large as its operands together, such as an outer or a low-rank one."""
    if x.key not in (DOT, MULTIPLY) or not dissolves(x):
        return False
    return 2 * sum([elements(beneath_layouts(each)[0].type) for each in x.args]) < elements(x.type)


to_product = _distances(lambda x: x.key == DOT or _is_thin(x), _LINEAR)
to_mask = _distances(lambda x: x.key not in _LINEAR and (one_hot(x) or spread(x)), _LINEAR)


class Form(IntEnum):
    """Unless a tensor is dense, a product with it can cost less than forming it does."""

    DENSE = 0
    LOW_RANK = 1  # perhaps plus something sparse
    SPARSE = 2


def _form(x: Term) -> Form:
    if x.key not in _LINEAR or not dissolves(x):
        is_repeated = x.constant and x.constant.bits is not None
        return Form.SPARSE if one_hot(x) or spread(x) else Form.LOW_RANK if is_repeated else Form.DENSE
    forms = [form_of(each) for each in x.args[: 2 - (x.key == REDUCE)]]
    if x.key in (ADD, SUBTRACT):
        return min(forms)
    if Form.SPARSE in forms[: 2 - (x.key == DIVIDE)]:
        return Form.SPARSE
    if _is_thin(x) or (x.key in LAYOUTS and elements(x.type) > elements(x.args[0].type)):
        return Form.LOW_RANK
    return max(forms) if x.key == DOT else Form.DENSE if x.key == REDUCE else min(forms)


form_of = Analysis(_form, depends=lambda x: x.key in _LINEAR)


def is_near(x: Term, root: Term) -> bool:
    """Whether x stands in the root's block, or outside a loop that the root is in. The price then counts the trips."""
    return scope_of(x) is scope_of(root) or site_of(root).around(0).depth <= site_of(x).depth < site_of(root).depth


def is_inner(x: Term, products: Collection[str], layouts: Collection[str]) -> bool:
    """Whether this is only a step of a larger product, which will be searched as a whole."""
    while len(users := users_of(x)) == 1 and (user := users[0]) and scope_of(user) is scope_of(x):
        if user.key not in layouts:
            return user.key in products and user.type.element is x.type.element
        x = user
    return False
