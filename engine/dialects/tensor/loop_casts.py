"""The casts and sizes of tensors that loops carry, which rules cannot see through."""

from congrue.engine.dialects.tensor.mixed import kept_dimensions
from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.segments import integers, mixed, segments, set_integers, set_segments
from congrue.engine.ir.types import Type
from congrue.engine.ops.interfaces import Loop
from congrue.engine.passes.rewriter import Rewriter


def is_more_static(source: Type, target: Type) -> bool:
    if source is target or not source.is_ranked or source.rank != target.rank or source.encoding != target.encoding:
        return False
    return all(size is None or size == known for known, size in zip(source.shape, target.shape))


def stays_in_bounds(user: Op, type: Type) -> bool:
    """Whether the verifier will find the op's slice in bounds once the sizes are static."""
    window = (integers(user, f"static_{part}") for part in ("offsets", "sizes", "strides"))
    for extent, offset, size, stride in zip(type.shape, *window):
        if extent is not None and offset != DYNAMIC:
            last = offset if DYNAMIC in (size, stride) else offset + (size - 1) * stride
            if max(offset, last) >= extent:
                return False
    return True


def absorb_source_cast(rewriter: Rewriter, op: Op) -> bool:
    """The slice has the shape of what is inserted, so the sizes that a cast forgot are the slice's own."""
    source, output, offsets, dynamic, strides = segments(op)
    cast = rewriter.context.producer(source[0], "tensor.cast")
    if cast is None or not is_more_static(cast.operands[0].type, source[0].type):
        return False
    sizes = mixed(integers(op, "static_sizes"), dynamic)
    kept = kept_dimensions(tuple(size if isinstance(size, int) else None for size in sizes), source[0].type.shape)
    if kept is None:
        return False
    for axis, size in zip(kept, cast.operands[0].type.shape):
        sizes[axis] = sizes[axis] if size is None else size
    folded = Op(op.name, properties=op.properties + op.attributes)
    set_integers(folded, "static_sizes", [size if isinstance(size, int) else DYNAMIC for size in sizes])
    if stays_in_bounds(folded, output[0].type):
        op.properties, op.attributes = folded.properties, ()
        dynamic = [size for size in sizes if isinstance(size, Value)]
        set_segments(op, [rewriter.context.operands(cast), output, offsets, dynamic, strides])
        rewriter.context.fire("cast_through_forall")
    return False


def size_of_initial_value(rewriter: Rewriter, op: Op) -> bool:
    """For a `tensor.dim` of a loop's result."""
    context, (tensor, axis) = rewriter.context, op.operands
    while (loop := tensor.op) and isinstance(interface := context.interface(loop), Loop):
        position = loop.results.index(tensor)
        if not interface.keeps_shape(loop, position, context):
            break
        tensor = context.resolve(interface.initial_values(loop)[position])
        op.operands = [tensor, axis]
        context.fire("size_of_output")
    return False
