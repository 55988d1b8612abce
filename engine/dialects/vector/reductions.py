"""Reductions, contractions and scans.

Each takes its terms in order, starting from the accumulator, and rounds every product. That is what the `linalg` op
which it came from does. The op's `accumulation` tells the checker that other orders are allowed.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._flags import FLAG_ATTRIBUTES
from congrue.engine.dialects.vector import entries
from congrue.engine.dialects.vector.common import MASK, define_pure, define_typed, require_alike
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.affine import MAPS
from congrue.engine.ir.types import I1, integer
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import Accumulation

# The op of `arith` for each kind, where that is not its name: on integers, and on floats.
_COMBINERS = {
    "add": ("addi", "addf"),
    "mul": ("muli", "mulf"),
    "and": ("andi",),
    "or": ("ori",),
    "xor": ("xori",),
    **{name: (name,) for name in ("minui", "minsi", "maxui", "maxsi", "minnumf", "maxnumf", "minimumf", "maximumf")},
}
_KIND = attributes.named("#vector.kind<{}>", *_COMBINERS)
_FAST_MATH = attributes.TEXT.optional()
_ITERATORS = attributes.list_of(attributes.named("#vector.iterator_type<{}>", "parallel", "reduction"))

type Term = tuple[sem.Array, sem.Array | None]  # and its mask


def _combiner(kind: str, x: sem.Array) -> str:
    name = _COMBINERS[kind][-1 if x.element.is_float else 0]
    if name.endswith("f") != x.element.is_float:
        raise sem.CannotRun(f"the combining kind {kind} has no meaning on {x.element}")
    return f"arith.{name}"


def _combine(m: sem.Machine, head: Head, kind: str, a: sem.Array, b: sem.Array) -> sem.Array:
    name, element = _combiner(kind, a), a.element
    if element.is_float:
        return m.compute(name, a, b, flags=FLAG_ATTRIBUTES["fastmath"].read(head.attrs.get("fastmath") or "<none>"))
    signless = element if element.is_signless else integer(element.width)
    return m.compute(name, a.bitcast(signless), b.bitcast(signless)).bitcast(element)


def _accumulate(m: sem.Machine, head: Head, total: sem.Array, terms: Iterable[Term]) -> sem.Array:
    for term, mask in terms:
        combined = _combine(m, head, head.attrs["kind"], total, term)
        total = combined if mask is None else sem.where(mask, combined, total)
    return total


def _along(order: Sequence[int], count: int, *operands: sem.Array | None) -> Iterable[Any]:
    """Put the axes in this order, and go through the first `count` of them. An axis of size 1 is repeated."""
    turned = [None if x is None else x.transpose(order) for x in operands]
    sizes = map(max, zip(*(x.shape[:count] for x in turned if x is not None)))
    for trip in itertools.product(*map(range, sizes)):
        yield [None if x is None else x[tuple(at % size for at, size in zip(trip, x.shape))] for x in turned]


def _reduce_axes(m: sem.Machine, head: Head, x: sem.Array, total: sem.Array, axes: Sequence[int]) -> sem.Array:
    order = [*sorted(axes), *(axis for axis in range(x.rank) if axis not in axes)]
    return _accumulate(m, head, total, _along(order, len(axes), x, m.state.get(MASK)))


def _reduction(m: sem.Machine, head: Head, x: sem.Array, total: sem.Array | None = None) -> sem.Array:
    if total is not None:
        return _reduce_axes(m, head, x, total, range(x.rank))
    monoid, mask = MONOIDS[_combiner(head.attrs["kind"], x)], m.state.get(MASK)
    if monoid.idempotent and mask is None:
        return _reduce_axes(m, head, x, x.flatten()[0], range(x.rank))
    neutral = monoid.neutral(x.element if x.element.is_float else integer(x.element.width))
    if neutral is None:
        raise sem.CannotRun(f"{x.element} has no neutral value for {monoid.op}")
    total = x.like(neutral)
    if mask is not None and monoid.idempotent and x.element.is_float:
        m.unreliable(~sem.any_of(mask), "a reduction has no term")
        # A flag may rule out the NaN or the infinity that is neutral. Any term will do in its place.
        for at in range(x.size):
            total = sem.where(mask[at], x[at], total)
    return _reduce_axes(m, head, x, total, range(x.rank))


def _contract(m: sem.Machine, head: Head, left: sem.Array, right: sem.Array, total: sem.Array) -> sem.Array:
    *inputs, kept = (map.projection or () for map in head.attrs["indexing_maps"])
    loops = range(len(head.attrs["iterator_types"]))
    reduced = [loop for loop in loops if loop not in kept]
    mask = m.state.get(MASK)
    sized = [(x, own) for x, own in zip((left, right, total, mask), (*inputs, kept, loops)) if x is not None]
    for loop in loops:
        require_alike(m, *([x.shape[own.index(loop)]] for x, own in sized if loop in own))

    def on_loops(x: sem.Array, own: Sequence[int]) -> sem.Array:
        promoted = (x.signed() if x.element is I1 else x).convert(total.element)
        turned = promoted.transpose([own.index(loop) for loop in loops if loop in own])
        return turned[tuple(slice(None) if loop in own else None for loop in loops)]

    trips = _along([*reduced, *kept], len(reduced), *map(on_loops, (left, right), inputs), mask)
    return _accumulate(m, head, total, ((_combine(m, head, "mul", a, b), is_on) for a, b, is_on in trips))


def _outer_product(
    m: sem.Machine, head: Head, left: sem.Array, right: sem.Array, total: sem.Array | None = None
) -> sem.Array:
    product, mask = _combine(m, head, "mul", left[:, None] if right.rank else left, right), m.state.get(MASK)
    require_alike(m, product.shape, head.type.shape)
    if total is None:
        return product if mask is None else product.poison_where(~mask)
    return _accumulate(m, head, total, [(product, mask)])


def _scan(m: sem.Machine, head: Head, x: sem.Array, initial: sem.Array) -> list[sem.Array]:
    """As MLIR lowers it: an inclusive scan ignores the initial value, and an exclusive one the last element."""
    axis = head.attrs["reduction_dim"]
    terms = [x[(*[slice(None)] * axis, at)] for at in range(x.shape[axis])]
    require_alike(m, terms[0].shape, initial.shape)
    terms = terms if head.attrs["inclusive"] else [initial, *terms[:-1]]
    totals = list(itertools.accumulate(terms, lambda a, b: _combine(m, head, head.attrs["kind"], a, b)))
    return [sem.stack(totals, axis), totals[-1]]


def _of_terms(head: Head) -> Accumulation | None:
    return {"add": Accumulation.SUM, "mul": Accumulation.PRODUCT}.get(head.attrs["kind"])


def _of_products(head: Head) -> Accumulation | None:
    return Accumulation.SUM_OF_PRODUCTS if head.attrs["kind"] == "add" else _of_terms(head)


define_pure("reduction", _reduction, _of_terms, kind=_KIND, fastmath=_FAST_MATH)
define_typed(
    "multi_reduction",
    2,
    lambda m, head, x, total: _reduce_axes(m, head, x, total, head.attrs["reduction_dims"]),
    accumulation=_of_terms,
    attributes={"kind": _KIND, "reduction_dims": attributes.array(), "fastmath": _FAST_MATH},
    **entries.MULTI_REDUCTION,
)
define_typed(
    "contract",
    3,
    _contract,
    accumulation=_of_products,
    attributes={
        "indexing_maps": MAPS,
        "iterator_types": _ITERATORS,
        "kind": _KIND.optional("add"),
        "fastmath": _FAST_MATH,
    },
    **entries.CONTRACTION,
)
define_pure(
    "outerproduct",
    _outer_product,
    lambda head: _of_products(head) if len(head.operand_types) == 3 and head.attrs["kind"] == "add" else None,
    kind=_KIND.optional("add"),
)
define_pure("scan", _scan, kind=_KIND, reduction_dim=attributes.integer(), inclusive=attributes.BOOLEAN)
define_typed("fma", 3, lambda m, head, *operands: m.compute("math.fma", *operands), fuses=True, **entries.FMA)
