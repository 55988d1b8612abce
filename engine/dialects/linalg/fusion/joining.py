"""Two loop nests as one. Each function raises IllTyped where that cannot be done, or would compute something twice."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from congrue.engine.dialects.linalg.fusion.loops import Access, Index, Loops, Size, Steps, sizes_of
from congrue.engine.heads import Head
from congrue.engine.ir.affine import Expr
from congrue.engine.ir.nodes import Value
from congrue.engine.ops import IllTyped, require

# Joining takes time in proportion to this, so it keeps a chain of any length linear.
MOST_OPERANDS = 64


def _cut(loops: Loops, at: int, axis: int, sizes: Sequence[Size]) -> tuple[Loops, list[Index]]:
    """The indices into a run of axes with these sizes, of which one axis of a read is the product."""
    index = loops.reads[at].indices[axis]
    if len(sizes) == 1:
        return loops, [index]
    if isinstance(index, Expr):
        raise IllTyped("an expression has no digits")
    digits, left, rows = list(index), list(sizes), list[Index]()
    while len(left) > 1:
        extents = [loops.sizes[loop] for loop in digits]
        if extents == left and None not in left:
            return loops, [*((loop,) for loop in digits), *rows]
        if len(digits) == 1:
            return _cut(loops.split(digits[0], left), at, axis, sizes)
        # Only static sizes cancel, since a dynamic one may be 0.
        wanted, row = left.pop(), list[int]()
        while wanted != 1:
            extent = loops.sizes[digits[-1]] if digits else None
            if not (isinstance(wanted, int) and isinstance(extent, int)) or (extent % wanted and wanted % extent):
                raise IllTyped("the axes do not line up")
            if extent > wanted:
                return _cut(loops.split(digits[-1], [extent // wanted, wanted]), at, axis, sizes)
            row.insert(0, digits.pop())
            wanted //= extent
        rows.insert(0, tuple(row))
    return loops, [tuple(digits), *rows] if left else []


def _cut_all(loops: Loops, at: int, runs: Sequence[Sequence[Size]]) -> tuple[Loops, list[Index]]:
    """The same for each axis of a read. No size in the runs is 1."""
    for axis, sizes in enumerate(runs):
        loops, _ = _cut(loops, at, axis, sizes)
    cuts = [_cut(loops, at, axis, sizes) for axis, sizes in enumerate(runs)]
    require(all(same is loops for same, _ in cuts), "a diagonal is split in two ways")
    return loops, [index for _, indices in cuts for index in indices]


def _joined_row(indices: Sequence[Index], shape: Sequence[int | None]) -> Index:
    proper = [index for index, size in zip(indices, shape) if size != 1]
    if len(proper) == 1:
        return proper[0]
    require(all(isinstance(index, tuple) for index in proper), "an expression cannot be a digit")
    return tuple([loop for index in proper if isinstance(index, tuple) for loop in index])


def through_reshape(loops: Loops, at: int, reshape: Head, source: Value) -> Loops:
    """With a read of an `expand_shape` or a `collapse_shape` turned into one of its source."""
    groups, read = reshape.attrs["reassociation"], loops.reads[at]
    if reshape.key == "tensor.expand_shape":
        shape = read.tensor.type.shape
        indices = [_joined_row([read.indices[a] for a in group], [shape[a] for a in group]) for group in groups]
    else:
        sizes = sizes_of(source)
        loops, proper = _cut_all(loops, at, [[sizes[a] for a in group if sizes[a] != 1] for group in groups])
        indices = [() if size == 1 else proper.pop(0) for size in sizes]
    reads = (*loops.reads[:at], Access(source, tuple(indices), read.element), *loops.reads[at + 1 :])
    return replace(loops, reads=reads)


def _aligned(first: Loops, access: Access, second: Loops, at: int) -> tuple[Loops, Loops]:
    """Both on the loops of the second, so that an access of the first is a read of the second."""
    require(first.is_one_to_one(access), "an element does not tell its trip")
    runs = [[first.sizes[loop] for loop in row] for row in access.indices if isinstance(row, tuple)]
    second, indices = _cut_all(second, at, runs)
    rows = dict(zip(access.digits, indices, strict=True))
    # These loops do not have an element each, so their order shows.
    ordered = [loop for loop in first.sizes if any(loop not in write.init.digits for write in first.writes)]
    if ordered:
        require(all(isinstance(row, tuple) for row in indices), "a reduction would lose trips")
        digits = [digit for loop in ordered for digit in rows[loop]]  # type: ignore[union-attr]
        require(digits == [loop for loop in second.sizes if loop in digits], "a reduction would change its order")
    return replace(first, sizes=second.sizes).renamed(rows), second


def joined(first: Loops, access: Access, second: Loops, at: int, needed: Collection[Value]) -> Loops:
    """The first nest inside the second, whose read `at` runs in step with that access of the first.

    The first keeps only the results that are `needed`. Whatever the second reads of it is handed over in the body.
    """
    require(first.is_pure, "an effect would move")
    is_once_each = second.is_one_to_one(second.reads[at])
    final = {write.result for write in first.writes if first.is_one_to_one(write.init)}
    kept = {write.result for write in first.writes if write.result in needed or write.result not in final}
    require(is_once_each or not kept, "a result would be written in part, or twice")
    require(set(second.reads[at].digits) == second.sizes.keys() or not first.computations, "that would recompute")
    first, second = _aligned(first, access, second, at)
    # A loop nest that reduces in two directions at once cannot be tiled.
    require(first.reductions == second.reductions or not (first.reductions and second.reductions and kept))

    made = {(write.result, write.init.indices): write.yielded for write in first.writes if write.result in final}
    dropped = [write for write in first.writes if write.result not in kept]
    inputs = [*first.reads, *(write.init for write in dropped if write.accumulates)]
    handed: Steps = []
    reads: list[Access] = []
    for read in second.reads:
        if (value := made.get((read.tensor, read.indices))) is None:
            reads.append(read)
        else:
            handed.append((read.element, value))
            reads += inputs  # In the place of the first, so that the factors of a product stay in order.
            inputs = []
    distinct: dict[tuple[Value, tuple[Index, ...]], Access] = {}
    for read in (*inputs, *reads):
        if (twin := distinct.setdefault(read[:2], read)) is not read:
            handed.append((read.element, twin.element))
    counters: dict[Index, Value] = {}
    for index, value in (*first.counters, *second.counters):
        if counters.setdefault(index, value) is not value:
            handed.append((value, counters[index]))
    both = Loops(
        second.origin,
        second.sizes,
        second.reductions | (first.reductions if kept else frozenset()),
        tuple(distinct.values()),
        (*(write for write in first.writes if write.result in kept), *second.writes),
        tuple(counters.items()),
        [first.steps, handed, second.steps],
        tuple(dict.fromkeys((*first.captured, *second.captured))),
        first.computations + second.computations,
        min(first.most_trips, second.most_trips),
        second.is_pure,
    )
    # Costs take each dynamic size for the same number, so to them a loop that is split at one has more trips.
    require(both.trips <= both.most_trips, "the cost would rise")
    require(len(both.operands) + len(both.counters) <= MOST_OPERANDS, "it has too many operands")
    return both
