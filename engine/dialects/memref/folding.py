"""Ops on buffers, which never become terms: casts and sizes fold, and a repeated view or load is shared."""

from congrue.engine.ir.attributes import DYNAMIC, read_plain
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.segments import integers, mixed, segments
from congrue.engine.passes.rewriter import Rewriter


def _becomes(rewriter: Rewriter, op: Op, value: Value | int | None) -> bool:
    return rewriter.replace(op, value, "buffer_fold")


def skip_casts(rewriter: Rewriter, op: Op) -> bool:
    """For ops that take a ranked buffer of any type. Only a cast that forgets is skipped: others add knowledge."""
    operands = list(op.operands)
    for position, value in enumerate(operands):
        cast = rewriter.context.producer(value, "memref.cast")
        if cast is None or (op.name.endswith(".store") and position == 0):
            continue
        source = rewriter.context.resolve(cast.operands[0])
        sizes = zip(source.type.shape, value.type.shape)
        if source.type.is_ranked and all(size is None or size == known for known, size in sizes):
            if op.name == "memref.copy" and not _sizes_agree(source, operands[1 - position]):
                continue
            if op.name == "memref.dim" and not source.type.shape:  # the verifier refuses that
                continue
            operands[position] = source
            op.operands = operands
            rewriter.context.fire("buffer_fold")
    return False


def _sizes_agree(first: Value, second: Value) -> bool:
    if not second.type.is_ranked:
        return True
    sizes = zip(first.type.shape, second.type.shape)
    return first.type.rank == second.type.rank and all(None in pair or pair[0] == pair[1] for pair in sizes)


def fold_cast(rewriter: Rewriter, op: Op) -> bool:
    source, result = op.operands[0], op.results[0]
    if inner := rewriter.context.producer(source, "memref.cast"):
        original = rewriter.context.resolve(inner.operands[0])
        ranked = original.type.is_ranked and result.type.is_ranked
        if original.type is result.type:
            source = original
        elif ranked and original.type.encoding == result.type.encoding and _sizes_agree(original, result):
            op.operands = [original]
            rewriter.context.fire("buffer_fold")
    return source.type is result.type and _becomes(rewriter, op, source)


def fold_rank(rewriter: Rewriter, op: Op) -> bool:
    return _becomes(rewriter, op, op.operands[0].type.rank)


def fold_dim(rewriter: Rewriter, op: Op) -> bool:
    context, buffer = rewriter.context, op.operands[0]
    axis, shape = context.number(op.operands[1]), buffer.type.shape
    if axis is None or not 0 <= axis < len(shape):
        return False
    if shape[axis] is not None:
        return _becomes(rewriter, op, shape[axis])
    if allocation := context.producer(buffer, "memref.alloc", "memref.alloca"):
        return _becomes(rewriter, op, allocation.operands[shape[:axis].count(None)])
    if view := context.producer(buffer, "memref.subview"):
        # Only sizes that are statically 1 can be dropped, so the dynamic ones keep their order.
        sizes = segments(view)[2]
        return len(sizes) == shape.count(None) and _becomes(rewriter, op, sizes[shape[:axis].count(None)])
    if view := context.producer(buffer, "memref.reinterpret_cast"):
        return _becomes(rewriter, op, mixed(integers(view, "static_sizes"), segments(view)[2])[axis])
    return False


def whole_subview(rewriter: Rewriter, op: Op) -> bool:
    source = op.operands[0]
    offsets, sizes, strides = (integers(op, f"static_{part}") for part in ("offsets", "sizes", "strides"))
    whole = not any(offsets) and set(strides) <= {1} and DYNAMIC not in sizes and sizes == source.type.shape
    return whole and source.type is op.results[0].type and _becomes(rewriter, op, source)


def collapse_of_expand(rewriter: Rewriter, op: Op) -> bool:
    expand = rewriter.context.producer(op.operands[0], "memref.expand_shape")
    if expand is None or integers(expand, "reassociation") != integers(op, "reassociation"):
        return False
    return expand.operands[0].type is op.results[0].type and _becomes(rewriter, op, expand.operands[0])


def collapse_of_collapse(rewriter: Rewriter, op: Op) -> bool:
    inner = rewriter.context.producer(op.operands[0], "memref.collapse_shape")
    # With a layout, the result's strides would have to be worked out again.
    if inner and not inner.operands[0].type.encoding:
        first, second = (read_plain(each.get("reassociation") or "[]") for each in (inner, op))
        op.set("reassociation", str([[axis for place in group for axis in first[place]] for group in second]))
        op.operands = rewriter.context.operands(inner)
        rewriter.context.fire("buffer_fold")
    return False


def expand_of_collapse(rewriter: Rewriter, op: Op) -> bool:
    collapse = rewriter.context.producer(op.operands[0], "memref.collapse_shape")
    whole = collapse.operands[0] if collapse else None
    is_undone = whole is not None and whole.type.is_static and whole.type is op.results[0].type
    return is_undone and _becomes(rewriter, op, whole)


def self_copy(rewriter: Rewriter, op: Op) -> bool:
    source, target = op.operands
    return (source is target or source.type.size == 0) and rewriter.context.fire("buffer_fold")


def share(rewriter: Rewriter, op: Op, memory_version: int | None = None) -> bool:
    key = (op.name, memory_version, op.properties, op.attributes, op.results[0].type, *op.operands)
    if rewriter.replace(op, rewriter.recall(key), "shared_view" if memory_version is None else "shared_load"):
        return True
    rewriter.remember(key, op.results[0])
    return False


def _reuse_load(rewriter: Rewriter, op: Op) -> bool:
    stored = rewriter.recall(("stored", rewriter.memory_version, op.get("map"), *op.operands))
    return rewriter.replace(op, stored, "forwarded_store") or share(rewriter, op, rewriter.memory_version)


def _remember_store(rewriter: Rewriter, op: Op) -> bool:
    # The store itself starts the next version of memory.
    rewriter.remember(("stored", rewriter.memory_version + 1, op.get("map"), *op.operands[1:]), op.operands[0])
    return False


LOADING = (skip_casts, _reuse_load)
STORING = (skip_casts, _remember_store)
