"""Forwards a written vector to its read, alike in a tensor and in a buffer.

An access finds the earlier ones only through `Rewriter.recall`, which does not see into or out of a `vector.mask`.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from congrue.engine.dialects.memref.folding import share
from congrue.engine.dialects.vector.windows import Window, has_distinct_elements, window_of
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ops import IllTyped, require
from congrue.engine.passes.rewriter import Rewriter
from congrue.engine.terms import Term, leaf, postorder, term, to_ops

_LONGEST_SEARCH = 64  # back through writes to other places
_MOST_NEW_OPS = 2  # in place of one read


def _state(rewriter: Rewriter, base: Value, later: int = 0) -> Hashable:
    """What names the present contents of a tensor or a buffer."""
    return "vector contents", base, rewriter.memory_version + later if base.type.kind == "memref" else None


def _writes(rewriter: Rewriter, base: Value) -> Iterator[Window]:
    """Those that have given it its contents, the last first."""
    token = rewriter.recall(_state(rewriter, base))
    for _ in range(_LONGEST_SEARCH):
        if token is None:
            return
        window, token = rewriter.context.memo[token]
        yield window


def _arranged(x: Term, axes: Sequence[Any], wanted: Sequence[Any]) -> Term:
    order = list(map(axes.index, wanted))
    return x if order == sorted(order) else term("vector.transpose", x, permutation=order)


def _as_read(write: Window, read: Window, leaves: dict[Value, Term]) -> Term:
    """What the read gives, from the vector that was written. Raises IllTyped unless the write has covered it."""
    offsets = read.offsets(write)
    covers = (at is not None and 0 <= at <= write.size(axis) - read.size(axis) for axis, at in enumerate(offsets))
    require(all(covers) and None not in write.along, "it reads other elements")
    require(read.is_inside or write.is_inside, "a lane past the end is not written, and is read as padding")
    x, axes = leaves[write.vector], [axis for axis in write.along if axis is not None]
    if (sizes := tuple(map(read.size, axes))) != x.type.shape:
        require(not write.mask, "the mask is for other lanes")
        starts = [offsets[axis] for axis in axes]
        x = term("vector.extract_strided_slice", x, offsets=starts, sizes=sizes, strides=[1] * len(axes))
    if (kept := [axis for axis in axes if axis in read.along]) != axes:
        x = term("vector.shape_cast", x, type=x.type.with_shape(map(read.size, kept)))
    # Each axis that the write lacks repeats an element, or has only one.
    wanted = [axis if axis in kept else (position,) for position, axis in enumerate(read.along)]
    added = [axis for axis in wanted if isinstance(axis, tuple)]
    require(write.mask in (None, read.mask) and (not write.mask or kept == axes), "a lane is read and not written")
    if read.mask and read.padding:
        require(kept and {*kept, None} >= set(read.along), "the mask has other axes")
        x, kept, padding = _arranged(x, kept, sorted(kept)), sorted(kept), leaves[read.padding]
        if not padding.type.is_shaped:
            padding = term("vector.broadcast", padding, type=x.type)
        x = term("arith.select", leaves[read.mask], x, padding)
    if added:
        shape = [*(read.vector.type.shape[position] for (position,) in added), *x.type.shape]
        x = term("vector.broadcast", x, type=x.type.with_shape(shape))
    return _arranged(x, [*added, *kept], wanted)


def _forward(rewriter: Rewriter, op: Op, write: Window, read: Window) -> bool:
    context = rewriter.context
    leaves = {value: leaf(value.type) for value in (write.vector, read.mask, read.padding) if value}
    try:
        made = _as_read(write, read, leaves)
    except IllTyped:
        return False
    if sum(bool(each.args) for each in postorder([made])) > (1 if context.options.counts_ops else _MOST_NEW_OPS):
        return False
    ops, results = to_ops([made], {each: value for value, each in leaves.items()})
    for new in ops:
        new.location = op.location
    rewriter.push(ops)
    return rewriter.replace(op, results[0], "forwarded_vector")


def reading(rewriter: Rewriter, op: Op) -> bool:
    read = window_of(op, rewriter.context)
    if read is None:
        return False
    write = next((each for each in _writes(rewriter, read.base) if not read.misses(each)), None)
    if write and _forward(rewriter, op, write, read):
        return True
    if read.base.type.kind == "memref" and share(rewriter, op, rewriter.memory_version):
        return True
    rewriter.remember((read.vector, _state(rewriter, read.base)), read.vector)
    return False


def _puts_back(rewriter: Rewriter, write: Window) -> bool:
    """Whether it writes what was just read from the same place."""
    source = write.vector.op
    is_current = rewriter.recall((write.vector, _state(rewriter, write.base)))
    read = window_of(source, rewriter.context) if source and is_current else None
    return bool(read and (read.starts, read.along) == (write.starts, write.along) and read.mask in (None, write.mask))


def writing(rewriter: Rewriter, op: Op) -> bool:
    context = rewriter.context
    write = window_of(op, context)
    if write is None or not has_distinct_elements(write.base, context):
        return False
    if _puts_back(rewriter, write):
        context.replace(op.results, [write.base])
        return context.fire("idle_write")
    token = Value(write.vector.type)
    context.memo[token] = write, rewriter.recall(_state(rewriter, write.base))
    # A write to a buffer itself starts the next version of memory.
    rewriter.remember(_state(rewriter, op.results[0] if op.results else write.base, later=1), token)
    return False
