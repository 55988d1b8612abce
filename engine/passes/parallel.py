"""Loops whose iterations are independent: `scf.parallel` and `scf.forall`."""

from collections.abc import Sequence

from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.passes.context import Context, integers, segments, set_integers, set_segments
from congrue.engine.passes.frames import takes_stack
from congrue.engine.passes.trips import STATIC_BOUNDS, Bound, Range, count, mixed, ranges, trips
from congrue.engine.passes.walk import Rewrite, Walk


def _set_loop(op: Op, spans: Sequence[Range], initial: Sequence[Value]) -> None:
    columns = [[span[part] for span in spans] for part in range(3)]
    set_segments(op, [*([each for each in column if isinstance(each, Value)] for column in columns), initial])
    if op.name == "scf.forall":
        for name, column in zip(STATIC_BOUNDS, columns):
            set_integers(op, name, [each if isinstance(each, int) else DYNAMIC for each in column])


def _drop_arguments(block: Block, dropped: set[Value]) -> None:
    block.arguments = [value for value in block.arguments if value not in dropped]
    block.argument_locations = {key: text for key, text in block.argument_locations.items() if key not in dropped}


def _inserts(forall: Op) -> list[Op] | None:
    """None if anything but inserts into the loop's own outputs stands in its terminator."""
    body = forall.regions[0][0]
    ops = [op for block in body.ops[-1].regions[0] for op in block.ops]
    outputs = set(body.arguments[len(body.arguments) - len(forall.results) :])
    return ops if all(op.name == "tensor.parallel_insert_slice" and op.operands[1] in outputs for op in ops) else None


def _short_dimensions(walk: Walk, op: Op) -> bool:
    context, body = walk.context, op.regions[0][0]
    spans, initial = ranges(op), segments(op)[3]
    # A mapped loop says which threads run it, however few they are.
    fixed = op.get("mapping") not in (None, "[]") or (op.name == "scf.forall" and _inserts(op) is None)
    fixed = fixed or (body.ops[-1].name == "scf.yield" and bool(op.results))  # reductions as before MLIR 18
    if not fixed and trips(op, context) == 0:
        context.replace(op.results, initial)
        return context.fire("zero_trips")
    single = {variable: span.lower for variable, span in zip(body.arguments, spans) if count(span, context) == 1}
    # Run on threads, the loop frees its stack memory. Without it, that would pile up in a loop around it.
    fixed = fixed or (len(single) == len(spans) and takes_stack(op))
    values = [walk.constant(INDEX, lower) if isinstance(lower, int) else lower for lower in single.values()]
    context.replace(single, values, "one_trip" if fixed else "")
    kept = [span for variable, span in zip(body.arguments, spans) if variable not in single]
    if fixed or (kept and not single):
        return False
    context.fire("one_trip")
    _drop_arguments(body, set(single))
    if kept:
        _set_loop(op, kept, initial)
        return False
    last, results = _reduce_once(op, initial, context) if op.name == "scf.parallel" else _insert_once(op, initial)
    walk.push(last)
    walk.dissolve(op, body, initial, results)
    return True


def _reduce_once(op: Op, initial: list[Value], context: Context) -> tuple[list[Op], list[Value]]:
    end = op.regions[0][0].ops[-1]
    ops, results = [], []
    for (block,), seed, value in zip(end.regions, initial, end.operands):
        context.replace(block.arguments, [seed, value])
        ops += block.ops[:-1]
        results.append(block.ops[-1].operands[0])
    return ops, results


def _insert_once(op: Op, initial: list[Value]) -> tuple[list[Op], list[Value]]:
    current = dict(zip(op.regions[0][0].arguments, initial))
    ops = []
    for insert in _inserts(op) or ():
        source, output, *window = insert.operands
        operands = [source, current[output], *window]
        ops.append(Op("tensor.insert_slice", operands, [output.type], insert.properties, insert.attributes))
        ops[-1].location = insert.location
        current[output] = ops[-1].results[0]
    return ops, list(current.values())


def _merge_nested(walk: Walk, op: Op) -> bool:
    """The inner bounds come to be read even when the outer loop is empty, so they must be harmless."""
    context, body = walk.context, op.regions[0][0]
    spans, variables, runs = ranges(op), dict.fromkeys(body.arguments), bool(trips(op, context))
    locations = dict(body.argument_locations)
    while not op.results and len(body.ops) == 2:
        inner = body.ops[0]
        if inner.name != "scf.parallel" or inner.results or not context.is_plain(inner):
            break
        inner.operands = context.operands(inner)
        if not variables.keys().isdisjoint(inner.operands):
            break
        if not runs and not all(_is_harmless(span, context) for span in ranges(inner)):
            break
        body, runs = inner.regions[0][0], runs and bool(trips(inner, context))
        spans += ranges(inner)
        variables.update(dict.fromkeys(body.arguments))
        locations.update(body.argument_locations)
        context.fire("nested_parallel")
    if body is not op.regions[0][0]:
        body.arguments, body.argument_locations = list(variables), locations
        op.regions = [[body]]
        _set_loop(op, spans, ())
    return False


def _is_harmless(span: Range, context: Context) -> bool:
    def is_never_poison(bound: Bound) -> bool:
        is_size = isinstance(bound, Value) and context.producer(bound, "memref.dim", "tensor.dim")
        return bool(is_size) or context.number(bound) is not None

    return is_never_poison(span.lower) and is_never_poison(span.upper) and (context.number(span.step) or 0) > 0


def _unwritten_outputs(walk: Walk, op: Op) -> bool:
    inserts, body, spans = _inserts(op), op.regions[0][0], ranges(op)
    if inserts is None:
        return False
    written = {insert.operands[1] for insert in inserts}
    outputs = list(zip(body.arguments[len(spans) :], op.results, segments(op)[3]))
    unwritten = [output for output in outputs if output[0] not in written]
    for argument, result, initial in unwritten:
        walk.context.replace([argument, result], [initial, initial])
        walk.context.fire("forwarded_value")
    if unwritten:
        _drop_arguments(body, {argument for argument, _, _ in unwritten})
        op.results = [result for argument, result, _ in outputs if argument in written]
        _set_loop(op, spans, [initial for argument, _, initial in outputs if argument in written])
    return False


def _static_bounds(walk: Walk, op: Op) -> bool:
    def static(bound: Bound) -> Bound:
        number = walk.context.number(bound)
        return bound if number is None or number == DYNAMIC else number

    spans = ranges(op)
    # The verifier rejects a static step that is not positive.
    folded = [Range(*map(static, span)) for span in spans]
    if folded != spans and all(not isinstance(span.step, int) or span.step > 0 for span in folded):
        _set_loop(op, folded, segments(op)[3])
        walk.context.fire("static_bounds")
    return False


def is_more_static(source: Type, target: Type) -> bool:
    if source is target or not source.is_ranked or source.rank != target.rank or source.encoding != target.encoding:
        return False
    return all(size is None or size == known for known, size in zip(source.shape, target.shape))


def _absorb_casts(walk: Walk, op: Op) -> bool:
    """An output keeps its shape, so a cast that only forgets sizes may come after the loop instead."""
    context, body, inserts = walk.context, op.regions[0][0], _inserts(op)
    operands, first = list(op.operands), len(op.operands) - len(op.results)
    for position, argument in enumerate(body.arguments[len(body.arguments) - len(op.results) :]):
        cast = context.producer(operands[first + position], "tensor.cast")
        if inserts is None or cast is None or not is_more_static(cast.operands[0].type, argument.type):
            continue
        # These take a tensor of either type.
        takers = ("tensor.parallel_insert_slice", "tensor.extract_slice", "tensor.extract", "tensor.dim")
        users = [user for user in op.walk() if argument in context.operands(user)]
        if not all(user.name in takers and stays_in_bounds(user, cast.operands[0].type) for user in users):
            continue
        if any(context.resolve(insert.operands[0]) is argument for insert in inserts):
            continue
        source = operands[first + position] = context.resolve(cast.operands[0])
        result = op.results[position]
        argument.type, op.results[position] = source.type, Value(source.type, op)
        after = Op("tensor.cast", [op.results[position]], [result.type], location=cast.location)
        context.replace([result], after.results)
        walk.push([after])
        context.fire("cast_through_forall")
    op.operands = operands
    return False


def stays_in_bounds(user: Op, type: Type) -> bool:
    """Whether the verifier will find the op's slice in bounds once the sizes are static."""
    window = (integers(user, f"static_{part}") for part in ("offsets", "sizes", "strides"))
    for extent, offset, size, stride in zip(type.shape, *window):
        if extent is not None and offset != DYNAMIC:
            last = offset if DYNAMIC in (size, stride) else offset + (size - 1) * stride
            if max(offset, last) >= extent:
                return False
    return True


def _absorb_source_cast(walk: Walk, op: Op) -> bool:
    """The slice has the shape of what is inserted, so the sizes that a cast forgot are the slice's own."""
    from congrue.engine.dialects.tensor.mixed import kept_dimensions

    source, output, offsets, dynamic, strides = segments(op)
    cast = walk.context.producer(source[0], "tensor.cast")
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
        set_segments(op, [walk.context.operands(cast), output, offsets, dynamic, strides])
        walk.context.fire("cast_through_forall")
    return False


def _size_of_output(walk: Walk, op: Op) -> bool:
    tensor, axis = op.operands
    while loop := walk.context.producer(tensor, "scf.forall"):
        tensor = walk.context.resolve(segments(loop)[3][loop.results.index(tensor)])
        op.operands = [tensor, axis]
        walk.context.fire("size_of_output")
    return False


BEFORE: dict[str, list[Rewrite]] = {
    "scf.parallel": [_merge_nested, _short_dimensions],
    "scf.forall": [_short_dimensions, _unwritten_outputs, _static_bounds, _absorb_casts],
    "tensor.parallel_insert_slice": [_absorb_source_cast],
    "tensor.dim": [_size_of_output],
}
