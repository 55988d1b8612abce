"""Chains of `linalg` products, read through transposes and written back in the cheapest order."""

from collections.abc import Set

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.linalg.loops import nest_of
from congrue.engine.einsum.conditioning import squared
from congrue.engine.einsum.factors import (
    LINALG_PRODUCTS,
    LINALG_TRANSPOSE,
    NAMED,
    Factor,
    Label,
    Labels,
    is_plain,
    is_splat,
    shape_for,
    union,
)
from congrue.engine.einsum.networks import MOST_FACTORS, Visit, is_ring
from congrue.engine.einsum.orders import best_order
from congrue.engine.einsum.prospects import freed, is_inner, is_near, is_shared, new_ops, price, runs_of
from congrue.engine.enodes import original, site_of
from congrue.engine.ir import affine
from congrue.engine.ir.types import Type
from congrue.engine.ops import IllTyped, require
from congrue.engine.terms import Term, constant, term


def _is_product(x: Term) -> bool:
    element = x.type.element if x.key in LINALG_PRODUCTS else None
    return bool(element) and is_ring(x.type) and all(is_plain(a) and a.type.element is element for a in x.args)


def _starts_from_zero(x: Term) -> bool:
    init = x.args[2]
    return is_splat(init.args[0] if init.key in ("linalg.fill", "tensor.splat") else init, 0)


def _read(
    root: Term, through_shared: bool, kept: Set[Term] = frozenset()
) -> tuple[list[Factor], Labels, dict[Term, None]]:
    """The factors, the labels of the result, and the ops that they replace. What is squared stays a factor."""
    output, visits = tuple(map(Label, root.type.shape)), list[Visit]()
    factors, ops, pending = list[Factor](), dict[Term, None](), [Factor(root, output)]
    while pending:
        x, labels, _ = factor = pending.pop()
        visits.append(Visit(x, tuple([(label,) for label in labels])))
        is_own = (through_shared or not is_shared(x)) and original(x) not in kept
        has_room = len(factors) + len(pending) < MOST_FACTORS and is_near(x, root)
        if x.key == LINALG_TRANSPOSE and is_plain(x.args[0]):
            own = dict(zip(x.attrs["permutation"], labels))
            pending.append(Factor(x.args[0], tuple([own[at] for at in range(len(labels))])))
        elif x is root or (is_own and has_room and _is_product(x) and _starts_from_zero(x)):
            nest = nest_of(x.head)
            loops = list(map(Label, nest.extents([each.type.shape for each in x.args])))
            for loop, label in zip(nest.maps[2].projection or (), labels):
                loops[loop] = label
            for operand, map_ in list(zip(x.args, nest.maps))[1::-1]:
                pending.append(Factor(operand, tuple([loops[loop] for loop in map_.projection or ()])))
        else:
            factors.append(factor)
            continue
        ops[x] = None
    if not kept and (squares := squared([visits[1:]])):
        return _read(root, through_shared, squares)
    return factors, output, ops


def _zeros(type: Type) -> Term:
    return term("linalg.fill", constant(type.element, 0), term("tensor.empty", type=type))


def _multiplied(a: Factor, b: Factor, labels: Labels, init: Term) -> Term:
    """A named op where one fits, else a `matmul` that reads its operands transposed, else a `contract`."""
    loops = union(labels, a.labels, b.labels)
    for first, second in ((a, b), (b, a)):
        given = (first.labels, second.labels, labels)
        for name, line in NAMED.items():
            pairs = {pair for letters, own in zip(line.split(" "), given) for pair in zip(letters, own)}
            if list(map(len, line.split(" "))) == list(map(len, given)) and len(pairs) == len(loops) == len(
                dict(pairs)
            ):
                return term(name, first.term, second.term, init)
    for name in ("linalg.matmul", "linalg.batch_matmul", "linalg.contract"):
        for first, second in ((a, b), (b, a)):
            maps = [
                affine.projection(len(loops), map(loops.index, each)) for each in (first.labels, second.labels, labels)
            ]
            try:
                if name == "linalg.contract" or len(a.labels) == len(b.labels) == len(labels):
                    return term(name, first.term, second.term, init, indexing_maps=maps)
            except IllTyped:
                continue
    raise IllTyped("no contraction fits")


def reordered_chain(root: Term, through_shared: bool) -> Term | None:
    """The chain that ends in this product, in the order with the fewest multiplications, if that is another."""
    if not _is_product(root) or (is_inner(root, LINALG_PRODUCTS, [LINALG_TRANSPOSE]) and _is_step(root)):
        return None
    require(root.type.element.text != "f16", "another order may overflow f16")
    factors, output, ops = _read(root, through_shared)
    require(len(factors) > 2, "there is only one product")
    require(not through_shared or any(is_shared(each) for each in ops if each is not root), "nothing is shared")
    site, made = site_of(root), dict[int, Factor]()
    # A product that may trap stays in its loop, however invariant its factors are.
    runs = runs_of(factors, site) if site.outermost(root.head, []) is not site else ()
    order = best_order([each.labels for each in factors], output, runs, only_sums=True)
    for step in order.steps():
        if not step.left:
            made[id(step)] = factors[step.factor]
            continue
        a, b = made[id(step.left)], made[id(step.right)]
        kept = order.kept(step)
        batch = [label for label in a.labels if label in b.labels]
        labels = output if step is order.root else tuple([at for at in union(batch, a.labels, b.labels) if at in kept])
        init = root.args[2] if step is order.root else _zeros(root.type.with_shape(shape_for(labels)))
        made[id(step)] = Factor(_multiplied(a, b, labels, init), labels)
    result = made[id(order.root)].term
    old = price([each for each in (ops if through_shared else freed(ops)) if each.key != LINALG_TRANSPOSE], site)
    new = price([each for each in new_ops(result, ops) if each.key in LINALG_PRODUCTS], site)
    return result if new.flops < old.flops else None


def _is_step(x: Term) -> bool:
    """Whether its one user will read through it: as a factor, not as what that adds to."""
    (user,) = users_of(x)
    return _starts_from_zero(x) and user is not None and (user.key == LINALG_TRANSPOSE or original(x) in user.args[:2])
