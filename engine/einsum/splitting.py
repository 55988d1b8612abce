"""Takes one product or reduction apart along an axis. Each element stays the same sum of the same terms."""

from functools import partial, reduce
from itertools import accumulate, product

from congrue.engine.einsum.conditioning import repeats
from congrue.engine.einsum.factors import (
    ADD,
    BROADCAST,
    DOT,
    GATHER,
    MULTIPLY,
    SELECT,
    Factor,
    Label,
    Labels,
    arranged,
    contracted,
    is_plain,
    mapped,
    number,
    reshaped,
    shape_for,
    summed,
    union,
)
from congrue.engine.einsum.networks import is_ring
from congrue.engine.einsum.picks import CONCATENATE, Pick, compared, picked, picks_of, substituted
from congrue.engine.enodes import nest_at, site_of
from congrue.engine.ops import elements, require
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, term
from congrue.engine.views.stablehlo import block

MOST_TERMS = 16


def _require_one_plain_type(whole: Term) -> None:
    require(all(map(is_plain, (whole, *whole.args))), "a size is dynamic or zero")
    require(all(each.type.element is whole.type.element for each in whole.args), "it converts its operands")


def _require_exact_parts(whole: Term) -> None:
    """Back ends keep the partial sums of narrow floats wider than a program can."""
    _require_one_plain_type(whole)
    require(is_ring(whole.type) and (whole.type.is_integer or whole.type.width >= 32), "its sums are kept wider")


def _labelled(whole: Term) -> tuple[list[Factor], Labels]:
    """The tensors that are multiplied or reduced, and the labels of the result."""
    labels: dict[int, Label] = {}
    factors = []
    for x, roles in zip(whole.args[: 1 + (whole.key == DOT)], map_of(whole.head).operands):
        own = tuple([labels.setdefault(role, Label(size)) for role, size in zip(roles, x.type.shape) if size != 1])
        factors.append(Factor(reshaped(x, shape_for(own)), own))
    return factors, tuple([labels[axis] for axis in range(len(whole.type.shape)) if axis in labels])


def written_out(whole: Term) -> Term:
    """A short sum, or other reduction, as elementwise ops on slices."""
    _require_exact_parts(whole)
    factors, output = _labelled(whole)
    inner = [label for label in factors[0].labels if label not in output]
    require(elements(whole.type.with_shape(shape_for(inner))) <= MOST_TERMS, "it has too many terms")
    is_product = whole.key == DOT
    start, body = (number(whole.type, 0), ADD) if is_product else (Factor(whole.args[1], ()), whole.attrs["body"])
    terms = []
    for positions in product(*map(range, shape_for(inner))):
        parts = factors
        for label, position in zip(inner, positions):
            parts = [substituted(each, label, Pick(None, position)) for each in parts]
        terms.append(mapped(MULTIPLY, output, *parts) if is_product else parts[0])
    # To start from +0 only turns a sum of -0 into +0. XLA would drop that addition, but keeps a select.
    is_from_zero = body == ADD and whole.type.is_float and start.term.constant and start.term.constant.bits == 0
    total = reduce(partial(mapped, body, output), terms if is_from_zero else [start, *terms])
    if is_from_zero:
        total = mapped(SELECT, output, compared(total, "EQ", start), start, total)
    return reshaped(arranged(total, output), whole.type.shape)


def as_reduction(whole: Term) -> Term:
    """A product, as the sum of an elementwise one."""
    _require_exact_parts(whole)
    factors, output = _labelled(whole)
    labels = union(*sorted([each.labels for each in factors], key=len, reverse=True))
    require(not set(output).issuperset(labels), "nothing is summed, not even onto a zero")
    return reshaped(arranged(summed(mapped(MULTIPLY, labels, *factors), output), output), whole.type.shape)


def has_cheaper_part(whole: Term, joined: Term) -> bool:
    """Whether a product with some part of this concatenation takes less work than its size suggests."""
    site = site_of(whole)

    def is_cheaper(x: Term) -> bool:
        if x.key == GATHER:
            return elements(x.args[0].type) < elements(x.type)
        if x.key == BROADCAST or x.constant:
            return repeats(x)
        others = [nest_at(each, site).runs for each in (x, *whole.args) if each is not joined]
        return max(others) < nest_at(whole, site).runs

    return any(map(is_cheaper, joined.args))


def split_over_parts(whole: Term, side: int) -> Term:
    """A product whose operand on this side is a concatenation, as a sum or a concatenation of products."""
    _require_exact_parts(whole)
    joined, other, roles = whole.args[side], whole.args[1 - side], map_of(whole.head).operands
    along = joined.attrs["dimension"]
    role, sizes, made = roles[side][along], [each.type.shape[along] for each in joined.args], []
    require(len(sizes) <= MOST_TERMS and all(sizes), "it has too many parts, or an empty one")
    for part, size, start in zip(joined.args, sizes, accumulate(sizes, initial=0)):
        starts = [start * (each == role) for each in roles[1 - side]]
        shape = tuple([size if each == role else full for each, full in zip(roles[1 - side], other.type.shape)])
        cut = term("stablehlo.slice", other, **block(starts, shape)) if role in roles[1 - side] else other
        made.append(term(DOT, *((cut, part) if side else (part, cut)), **whole.attrs))
    if role < len(whole.type.shape):
        return term(CONCATENATE, *made, dimension=role)
    return reduce(lambda a, b: term(ADD, a, b), made)


def gathered_afterwards(whole: Term, side: int) -> Term:
    """A product with gathered rows, as a gather from the product with all rows."""
    _require_one_plain_type(whole)
    factors, output = _labelled(whole)
    source, other = whole.args[side].args[0], factors[1 - side]
    picks, read = picks_of(whole.args[side])
    names = dict(zip(read, factors[side].labels))
    lookups: dict[Label, Pick] = {}
    own = []
    for pick, size in zip(picks, source.type.shape):
        if pick.indices and not pick.label:
            own.append(Label(size))
            lookups[own[-1]] = Pick(
                indices=pick.indices._replace(labels=tuple([names[at] for at in pick.indices.labels]))
            )
        else:
            require(pick.size == size and not pick.indices, "it takes only part of a row")
            own += [names[pick.label]] if pick.label else []
    # The indices may only repeat along an axis, and then have no label for it.
    indexed = union(
        *[pick.indices.labels for pick in lookups.values() if pick.indices],
        [label for label in factors[side].labels if label not in own],
    )
    require(lookups and set(indexed).isdisjoint((*own, *other.labels)), "the other operand runs along an index")
    require(not set(output).issuperset(other.labels), "nothing is summed, not even onto a zero")
    keep = (*lookups, *[label for label in output if label not in indexed])
    rows = Factor(reshaped(source, shape_for(own)), tuple(own))
    every = contracted(rows, other, keep, whole.attrs["precision_config"], in_order=True)
    found = picked(every.term, [lookups.get(label) or Pick(label) for label in every.labels])
    return reshaped(arranged(found, output), whole.type.shape)


def is_mostly_overhead(whole: Term) -> bool:
    work = whole.head.op.work(whole.head)
    return work.overhead > 4 * work.flops
