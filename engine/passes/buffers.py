"""Ops on buffers, which never become terms: casts and sizes fold, and a repeated view or load is shared."""

from congrue.engine.ir.attributes import DYNAMIC, read_plain
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import INDEX
from congrue.engine.passes.context import integers, segments
from congrue.engine.passes.trips import mixed
from congrue.engine.passes.walk import Rewrite, Walk


def _becomes(walk: Walk, op: Op, value: Value | int | None, reason: str = "buffer_fold") -> bool:
    if value is None or value is op.results[0]:
        return False
    walk.context.replace(op.results, [walk.constant(INDEX, value) if isinstance(value, int) else value])
    return walk.context.fire(reason)


def _skip_casts(walk: Walk, op: Op) -> bool:
    """For ops that take a ranked buffer of any type. Only a cast that forgets is skipped: others add knowledge."""
    operands = list(op.operands)
    for position, value in enumerate(operands):
        cast = walk.context.producer(value, "memref.cast")
        if cast is None or (op.name.endswith(".store") and position == 0):
            continue
        source = walk.context.resolve(cast.operands[0])
        sizes = zip(source.type.shape, value.type.shape)
        if source.type.is_ranked and all(size is None or size == known for known, size in sizes):
            if op.name == "memref.copy" and not _sizes_agree(source, operands[1 - position]):
                continue
            if op.name == "memref.dim" and not source.type.shape:  # the verifier refuses that
                continue
            operands[position] = source
            op.operands = operands
            walk.context.fire("buffer_fold")
    return False


def _sizes_agree(first: Value, second: Value) -> bool:
    if not second.type.is_ranked:
        return True
    sizes = zip(first.type.shape, second.type.shape)
    return first.type.rank == second.type.rank and all(None in pair or pair[0] == pair[1] for pair in sizes)


def _cast(walk: Walk, op: Op) -> bool:
    source, result = op.operands[0], op.results[0]
    if inner := walk.context.producer(source, "memref.cast"):
        original = walk.context.resolve(inner.operands[0])
        ranked = original.type.is_ranked and result.type.is_ranked
        if original.type is result.type:
            source = original
        elif ranked and original.type.encoding == result.type.encoding and _sizes_agree(original, result):
            op.operands = [original]
            walk.context.fire("buffer_fold")
    return source.type is result.type and _becomes(walk, op, source)


def _rank(walk: Walk, op: Op) -> bool:
    return _becomes(walk, op, op.operands[0].type.rank)


def _dim(walk: Walk, op: Op) -> bool:
    context, buffer = walk.context, op.operands[0]
    axis, shape = context.number(op.operands[1]), buffer.type.shape
    if axis is None or not 0 <= axis < len(shape):
        return False
    if shape[axis] is not None:
        return _becomes(walk, op, shape[axis])
    if allocation := context.producer(buffer, "memref.alloc", "memref.alloca"):
        return _becomes(walk, op, allocation.operands[shape[:axis].count(None)])
    if view := context.producer(buffer, "memref.subview"):
        # Only sizes that are statically 1 can be dropped, so the dynamic ones keep their order.
        sizes = segments(view)[2]
        return len(sizes) == shape.count(None) and _becomes(walk, op, sizes[shape[:axis].count(None)])
    if view := context.producer(buffer, "memref.reinterpret_cast"):
        return _becomes(walk, op, mixed(integers(view, "static_sizes"), segments(view)[2])[axis])
    return False


def _whole_subview(walk: Walk, op: Op) -> bool:
    source = op.operands[0]
    offsets, sizes, strides = (integers(op, f"static_{part}") for part in ("offsets", "sizes", "strides"))
    whole = not any(offsets) and set(strides) <= {1} and DYNAMIC not in sizes and sizes == source.type.shape
    return whole and source.type is op.results[0].type and _becomes(walk, op, source)


def _collapse_of_expand(walk: Walk, op: Op) -> bool:
    expand = walk.context.producer(op.operands[0], "memref.expand_shape")
    if expand is None or integers(expand, "reassociation") != integers(op, "reassociation"):
        return False
    return expand.operands[0].type is op.results[0].type and _becomes(walk, op, expand.operands[0])


def _collapse_of_collapse(walk: Walk, op: Op) -> bool:
    inner = walk.context.producer(op.operands[0], "memref.collapse_shape")
    # With a layout, the result's strides would have to be worked out again.
    if inner and not inner.operands[0].type.encoding:
        first, second = (read_plain(each.get("reassociation") or "[]") for each in (inner, op))
        op.set("reassociation", str([[axis for place in group for axis in first[place]] for group in second]))
        op.operands = walk.context.operands(inner)
        walk.context.fire("buffer_fold")
    return False


def _expand_of_collapse(walk: Walk, op: Op) -> bool:
    collapse = walk.context.producer(op.operands[0], "memref.collapse_shape")
    whole = collapse.operands[0] if collapse else None
    return whole is not None and whole.type is op.results[0].type and whole.type.is_static and _becomes(walk, op, whole)


def _self_copy(walk: Walk, op: Op) -> bool:
    source, target = op.operands
    return (source is target or source.type.size == 0) and walk.context.fire("buffer_fold")


def _select(walk: Walk, op: Op) -> bool:
    condition, first, second = op.operands
    truth = (first is second or walk.truth(condition)) if first.type.kind == "memref" else None
    return truth is not None and _becomes(walk, op, first if truth else second)


def _share(walk: Walk, op: Op, epoch: int | None = None) -> bool:
    key = (op.name, epoch, op.properties, op.attributes, op.results[0].type, *op.operands)
    if _becomes(walk, op, walk.recall(key), "shared_view" if epoch is None else "shared_load"):
        return True
    walk.offer(key, op.results[0])
    return False


def _load(walk: Walk, op: Op) -> bool:
    stored = walk.recall(("stored", walk.epoch, op.get("map"), *op.operands))
    return _becomes(walk, op, stored, "forwarded_store") or _share(walk, op, walk.epoch)


def _store(walk: Walk, op: Op) -> bool:
    # The store itself starts the next epoch.
    walk.offer(("stored", walk.epoch + 1, op.get("map"), *op.operands[1:]), op.operands[0])
    return False


def _to_buffer(walk: Walk, op: Op) -> bool:
    walk.offer(("holds", walk.epoch, op.results[0]), op.operands[0])
    return False


def _to_tensor(walk: Walk, op: Op) -> bool:
    tensor = walk.recall(("holds", walk.epoch, op.operands[0]))
    return tensor is not None and tensor.type is op.results[0].type and _becomes(walk, op, tensor)


BEFORE: dict[str, list[Rewrite]] = {
    "memref.cast": [_cast, _share],
    "memref.rank": [_skip_casts, _rank, _share],
    "memref.dim": [_skip_casts, _dim, _share],
    "memref.subview": [_whole_subview, _share],
    "memref.collapse_shape": [_collapse_of_collapse, _collapse_of_expand, _share],
    "memref.expand_shape": [_expand_of_collapse, _share],
    "memref.reinterpret_cast": [_share],
    "memref.load": [_skip_casts, _load],
    "memref.store": [_skip_casts, _store],
    "affine.load": [_skip_casts, _load],
    "affine.store": [_skip_casts, _store],
    "arith.select": [_select],
    "memref.copy": [_skip_casts, _self_copy],
    "memref.dealloc": [_skip_casts],
    "memref.get_global": [_share],
    "bufferization.to_buffer": [_to_buffer],
    "bufferization.to_tensor": [_to_tensor],
}
