"""Structured control flow."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.scf import carried_tensors, parallel_loops
from congrue.engine.dialects.tensor.mixed import MIXED, merge
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import TEXT, UNIT, array
from congrue.engine.ir.forms import need, need_block, need_integers, need_mixed, need_regions, need_segments
from congrue.engine.ir.nodes import Op, Region
from congrue.engine.ir.segments import integers
from congrue.engine.ir.types import I1, INDEX
from congrue.engine.ops import define
from congrue.engine.ops.interfaces import Branch, Execute, For, If, Parallel, Range, Terminator, While, need_selector
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter

_SEGMENTS = {"operandSegmentSizes": array("i32")}
_OPS_PER_INSERT = 6  # on small numbers, which take as long
_ORDER = "iteration order"
_BOUNDS = dict.fromkeys(parallel_loops.STATIC_BOUNDS, MIXED)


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
        lower, upper, step = checked[len(indices)]

        def trip(state: Values) -> Values:
            index, *carried = state
            carried = along([*indices, index.convert(spans[0][0].element)], carried)
            return [step.unsigned() < (upper - index).unsigned(), index + step, *carried]

        return m.repeat(runs, trip, [lower, *carried])[1:]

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

    def test(arguments: Sequence[sem.Datum]) -> Values:
        going, *passed = m.call(before, arguments)
        return [m.defined(going, "a branch condition"), *passed]

    going, *passed = test(initial)
    return m.repeat(going, lambda passed: test(m.call(after, passed)), passed)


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
    from congrue.engine.dialects.tensor.slices import insert_slice

    (region,), initial = m.regions, _groups(head, operands)[3]
    columns = merge([head.attrs[name] for name in _BOUNDS], operands)
    bounds = [[sem.Array.of(INDEX, each) if isinstance(each, int) else each for each in column] for column in columns]
    outputs = region[0].arguments[len(bounds[0]) :]
    inserts = [op for block in region[0].ops[-1].regions[0] for op in block.ops]

    def insert(indices: Values, carried: Values) -> Values:
        m.call(region, indices + initial)
        current, written = dict(zip(outputs, carried)), dict(zip(outputs, carried[len(outputs) :]))
        earlier = dict(written)
        m.outcome.overhead += _OPS_PER_INSERT * len(inserts)
        for op in inserts:
            inner = m.head(op)
            if inner is None or op.name != "tensor.parallel_insert_slice" or op.operands[1] not in current:
                raise sem.CannotRun(f"{op.name} has no meaning in scf.forall.in_parallel")
            (part, _, *window), output = map(m.value, op.operands), op.operands[1]
            old, new = current[output], insert_slice(m, inner, part, current[output], *window)
            place = insert_slice(m, inner, sem.Array.full(I1, part.shape, 1), sem.Array.full(I1, old.shape, 0), *window)
            written[output] |= place
            # MLIR gives conflicting inserts no meaning, and bufferizes them to a data race.
            if m.is_source():
                m.note_freedom(sem.ANYTHING, earlier[output] & place)
            # Of two iterations that write one element, either may come last.
            clashes = earlier[output] & ~sem.identical(old, new).frozen()
            current[output] = m.either(_ORDER, clashes, new, lambda old=old: old)  # type: ignore[misc]
        return [*current.values(), *written.values()]

    untouched = [sem.Array.full(I1, each.shape, 0) for each in initial]
    return iterate_in_parallel(m, list(zip(*bounds)), insert, initial + untouched)[: len(outputs)]


def _verify_switch(op: Op) -> None:
    need_selector(op)
    need(all(need_regions(op, len(need_integers(op, "cases")) + 1)), "regions of one block with a terminator")


def _verify_for(op: Op) -> None:
    need(len(op.operands) == 3 + len(op.results), "three bounds, and an operand for each result")


def _verify_parallel(op: Op) -> None:
    (region,), (rank, *others) = need_regions(op, 1), need_segments(op, 4)
    need(rank and others == [rank, rank, len(op.results)], "three bounds a dimension, and an operand for each result")
    # Before MLIR 18 the body ended in a yield, and each reduction was an op of its own.
    if region and region[0].ops and region[0].ops[-1].name == "scf.yield":
        need_block(region, rank, "scf.yield", 0)
        return
    for reducer in need_regions(need_block(region, rank, "scf.reduce", len(op.results)).ops[-1], len(op.results)):
        need_block(reducer, 2, "scf.reduce.return", 1)


def _verify_forall(op: Op) -> None:
    (region,), sizes = need_regions(op, 1), need_segments(op, 4)
    rank = need_mixed(op, list(_BOUNDS), sizes[:3])
    need(all(len(integers(op, name)) == rank for name in _BOUNDS), "three bounds a dimension")
    need(sizes[3] == len(op.results), "an operand for each result")
    need_regions(need_block(region, rank + len(op.results), "scf.forall.in_parallel", 0).ops[-1], 1)


def _case_taken(op: Op, context: Context) -> int | None:
    cases, index = [context.number(case) for case in integers(op, "cases")], context.number(op.operands[0])
    if None in cases or (cases and index is None):
        return None
    return cases.index(index) + 1 if index in cases else 0


def _assume_cases(rewriter: Rewriter, op: Op) -> bool:
    cases = integers(op, "cases")
    if all(rewriter.context.number(case) is not None for case in cases):
        for case, (block,) in zip(cases, op.regions[1:]):
            rewriter.facts[block] = {op.operands[0]: case}
    return False


def _for_range(op: Op, context: Context) -> list[Range]:
    lower, upper, step = op.operands[:3]
    return [Range(lower, upper, step, op.get("unsignedCmp") is not None)]


define("scf.if", 1, interface=If("scf.yield", select="arith.select", needs_else=False), meaning=_if)
define(
    "scf.index_switch",
    1,
    attributes={"cases": array()},
    interface=Branch("scf.yield", _case_taken),
    verify=_verify_switch,
    canonicalize=[_assume_cases],
    meaning=_index_switch,
)
define(
    "scf.execute_region",
    variadic=False,
    attributes={"no_inline": UNIT},
    interface=Execute("scf.yield", jump="cf.br"),
    meaning=_execute_region,
)
define(
    "scf.for",
    3,
    attributes={"unsignedCmp": UNIT},
    interface=For("scf.yield", _for_range, keeps_shape=carried_tensors.keeps_shape),
    verify=_verify_for,
    canonicalize=[carried_tensors.absorb_casts],
    meaning=_for,
)
define("scf.while", interface=While("scf.yield", condition="scf.condition"), meaning=_while)
define(
    "scf.parallel",
    3,
    attributes=_SEGMENTS,
    interface=Parallel("scf.reduce", parallel_loops.ranges),
    verify=_verify_parallel,
    canonicalize=parallel_loops.PARALLEL_REWRITES,
    meaning=_parallel,
)
define(
    "scf.forall",
    attributes={**_BOUNDS, **_SEGMENTS, "mapping": TEXT.optional()},
    interface=Parallel(
        "scf.forall.in_parallel",
        parallel_loops.ranges,
        keeps_shape=lambda op, position, context: True,
        has_shared_outputs=True,
        is_mapped=parallel_loops.is_mapped,
    ),
    verify=_verify_forall,
    canonicalize=parallel_loops.FORALL_REWRITES,
    meaning=_forall,
)

define("scf.yield", interface=Terminator())
define("scf.condition", 1, interface=Terminator())
define("scf.reduce", interface=Terminator(), open_regions=True)
define("scf.reduce.return", 1, variadic=False, interface=Terminator())
# Its region holds inserts alone: whatever they use is computed outside it.
define("scf.forall.in_parallel", variadic=False, interface=Terminator(), open_regions=True)
