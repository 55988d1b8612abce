"""Structured control flow. `engine.skeleton` simplifies it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.tensor.mixed import MIXED, merge
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import TEXT, UNIT, array
from congrue.engine.ir.nodes import Region
from congrue.engine.ir.types import I1, INDEX
from congrue.engine.ops import Effect

_SEGMENTS = {"operandSegmentSizes": array("i32")}
_ORDER = "iteration order"
_BOUNDS = dict.fromkeys(("staticLowerBound", "staticUpperBound", "staticStep"), MIXED)


Values = list[Any]
Span = Sequence["sem.Array"]  # lower bound, upper bound, step


def _if(m: sem.Machine, head: Head, condition: sem.Array) -> Values:
    return m.branch(condition, *(partial(m.call, region) if region else list for region in m.regions))


def _index_switch(m: sem.Machine, head: Head, index: sem.Array) -> Values:
    (default, *regions), index = m.regions, m.defined(index, "a branch condition")
    chosen = partial(m.call, default)
    for case, region in reversed(list(zip(head.attrs["cases"], regions))):
        chosen = partial(m.branch, index.eq(sem.Array.of(INDEX, case)), partial(m.call, region), chosen)
    return chosen()


def _execute_region(m: sem.Machine, head: Head) -> Values:
    return m.call(m.regions[0])


def iterate(
    m: sem.Machine,
    spans: Sequence[Span],
    body: Callable[[Values, Values], Values],
    initial: Values,
    unsigned: bool = False,
) -> Values:
    """Fold `body(indices, carried)` over the ranges, in row-major order. An index never wraps round."""
    checked = []
    for span in spans:
        lower, upper, step = (m.defined(each, "a loop bound") for each in span)
        checked.append([each.unsigned() if unsigned else each.signed() for each in (lower, upper, step)])
        m.undefined(checked[-1][2] <= 0, "a loop's step is not positive")
    runs = sem.Array.of(I1, 1)
    for lower, upper, _ in checked:
        runs = runs & (lower < upper)

    def along(indices: Values, carried: Values) -> Values:
        if len(indices) == len(checked):
            return body(indices, carried)
        (index, upper, step), going = checked[len(indices)], runs
        while m.possible(going):
            with m.only(going):
                carried = m.merge(going, along([*indices, index.convert(spans[0][0].element)], carried), carried)
            going, index = going & (step.unsigned() < (upper - index).unsigned()), index + step
        return carried

    return along([], initial)


def iterate_in_parallel(
    m: sem.Machine, spans: Sequence[Span], body: Callable[[Values, Values], Values], initial: Values
) -> Values:
    """As `iterate`, but a data race between two iterations is undefined behaviour."""
    with m.in_parallel() as loop:

        def iteration(indices: Values, carried: Values) -> Values:
            loop.begin_iteration()
            return body(indices, carried)

        return iterate(m, spans, iteration, initial)


def reduce_in_parallel(
    m: sem.Machine, head: Head, spans: Sequence[Span], reducers: Sequence[Callable[..., sem.Array]], initial: Values
) -> Values:
    """Run the op's region, and combine each value that it yields with its total so far."""
    (region,) = m.regions
    if any(each.is_float for each in head.types):
        m.note_freedom("reduction order")

    def reduce(indices: Values, totals: Values) -> Values:
        return [reducer(*pair) for reducer, *pair in zip(reducers, totals, m.call(region, indices))]

    return iterate_in_parallel(m, spans, reduce, initial)


def _for(m: sem.Machine, head: Head, *operands: sem.Datum) -> Values:
    (region,) = m.regions
    return iterate(
        m,
        [operands[:3]],
        lambda indices, carried: m.call(region, indices + carried),
        list(operands[3:]),
        head.attrs["unsignedCmp"],
    )


def _while(m: sem.Machine, head: Head, *initial: sem.Datum) -> Values:
    before, after = m.regions
    going, *passed = m.call(before, initial)
    going = m.defined(going, "a branch condition")
    while m.possible(going):
        with m.only(going):
            again, *following = m.call(before, m.call(after, passed))
            passed = m.merge(going, following, passed)
            going = going & m.defined(again, "a branch condition")
    return passed


def _groups(head: Head, operands: Sequence[sem.Datum]) -> list[Values]:
    remaining = iter(operands)
    return [list(islice(remaining, size)) for size in head.attrs["operandSegmentSizes"]]


def _parallel(m: sem.Machine, head: Head, *operands: sem.Datum) -> Values:
    (region,), (*bounds, initial) = m.regions, _groups(head, operands)
    reducers = region[0].ops[-1].regions
    if len(reducers) != len(initial):
        raise sem.CannotRun("reductions in the form that MLIR had before version 18")

    def combine(reducer: Region, *pair: sem.Array) -> sem.Array:
        (made,), (swapped,) = m.call(reducer, pair), m.call(reducer, pair[::-1])
        return m.either(_ORDER, ~sem.identical(made, swapped).frozen(), made, lambda: swapped)

    return reduce_in_parallel(m, head, list(zip(*bounds)), [partial(combine, each) for each in reducers], initial)


def _forall(m: sem.Machine, head: Head, *operands: sem.Datum) -> Values:
    """Every iteration reads the outputs as they were before the loop."""
    from congrue.engine.dialects.tensor.meanings import insert_slice

    (region,), initial = m.regions, _groups(head, operands)[3]
    columns = merge([head.attrs[name] for name in _BOUNDS], operands)
    bounds = [[sem.Array.of(INDEX, each) if isinstance(each, int) else each for each in column] for column in columns]
    outputs = region[0].arguments[len(bounds[0]) :]
    inserts = [op for block in region[0].ops[-1].regions[0] for op in block.ops]

    def insert(indices: Values, carried: Values) -> Values:
        m.call(region, indices + initial)
        current, written = dict(zip(outputs, carried)), dict(zip(outputs, carried[len(outputs) :]))
        earlier = dict(written)
        for op in inserts:
            inner = m.head(op)
            if inner is None or op.name != "tensor.parallel_insert_slice" or op.operands[1] not in current:
                raise sem.CannotRun(f"{op.name} has no meaning in scf.forall.in_parallel")
            (part, _, *window), output = map(m.value, op.operands), op.operands[1]
            old, new = current[output], insert_slice(m, inner, part, current[output], *window)
            written[output] = insert_slice(m, inner, sem.Array.full(I1, part.shape, 1), written[output], *window)
            # Of two iterations that write one element, either may come last.
            clashes = earlier[output] & ~sem.identical(old, new).frozen()
            current[output] = m.either(_ORDER, clashes, new, lambda old=old: old)  # type: ignore[misc]
        return [*current.values(), *written.values()]

    untouched = [sem.Array.full(I1, each.shape, 0) for each in initial]
    return iterate_in_parallel(m, list(zip(*bounds)), insert, initial + untouched)[: len(outputs)]


define_fixed("scf.if", 1, Effect.NESTED, open_regions=True, meaning=_if)
define_fixed(
    "scf.index_switch", 1, Effect.NESTED, open_regions=True, attributes={"cases": array()}, meaning=_index_switch
)
define_fixed(
    "scf.execute_region", 0, Effect.NESTED, open_regions=True, attributes={"no_inline": UNIT}, meaning=_execute_region
)
define_fixed(
    "scf.for", 3, Effect.NESTED, variadic=True, open_regions=True, attributes={"unsignedCmp": UNIT}, meaning=_for
)
define_fixed("scf.while", 0, Effect.NESTED, variadic=True, open_regions=True, meaning=_while)
define_fixed(
    "scf.parallel", 3, Effect.NESTED, variadic=True, open_regions=True, attributes=_SEGMENTS, meaning=_parallel
)
define_fixed(
    "scf.forall",
    0,
    Effect.NESTED,
    variadic=True,
    open_regions=True,
    attributes={**_BOUNDS, **_SEGMENTS, "mapping": TEXT.optional()},
    meaning=_forall,
)

define_fixed("scf.yield", 0, Effect.WRITES, variadic=True)
define_fixed("scf.condition", 1, Effect.WRITES, variadic=True)
define_fixed("scf.reduce", 0, Effect.WRITES, variadic=True, open_regions=True)
define_fixed("scf.reduce.return", 1, Effect.WRITES)
# Its region holds inserts alone: whatever they use is computed outside it.
define_fixed("scf.forall.in_parallel", 0, Effect.WRITES, open_regions=True)
