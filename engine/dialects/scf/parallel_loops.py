"""Loops whose iterations are independent: `scf.parallel` and `scf.forall`."""

from collections.abc import Sequence

from congrue.engine.dialects.tensor.loop_casts import is_more_static, stays_in_bounds
from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.segments import integers, mixed, segments, set_integers, set_segments
from congrue.engine.ir.types import INDEX
from congrue.engine.ops.interfaces import Range
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter
from congrue.engine.passes.stack import takes_stack
from congrue.engine.passes.trip_counts import Bound, length, trip_count

STATIC_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")


def ranges(loop: Op, context: Context) -> list[Range]:
    columns: Sequence[Sequence[Bound]] = segments(loop)[:3]
    if loop.name == "scf.forall":
        columns = [mixed(integers(loop, name), group) for name, group in zip(STATIC_BOUNDS, segments(loop))]
    return [Range(lower, upper, step) for lower, upper, step in zip(*columns)]


def is_mapped(loop: Op) -> bool:
    return loop.get("mapping") not in (None, "[]")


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


def _short_dimensions(rewriter: Rewriter, op: Op) -> bool:
    context, body = rewriter.context, op.regions[0][0]
    spans, initial = ranges(op, context), segments(op)[3]
    # A mapped loop says which threads run it, however few they are.
    fixed = is_mapped(op) or (op.name == "scf.forall" and _inserts(op) is None)
    fixed = fixed or (body.ops[-1].name == "scf.yield" and bool(op.results))  # reductions as before MLIR 18
    if not fixed and trip_count(op, context) == 0:
        context.replace(op.results, initial)
        return context.fire("zero_trips")
    single = {variable: span.lower for variable, span in zip(body.arguments, spans) if length(span, context) == 1}
    # Run on threads, the loop frees its stack memory. Without it, that would pile up in a loop around it.
    fixed = fixed or (len(single) == len(spans) and takes_stack(op))
    values = [rewriter.constant(INDEX, lower) if isinstance(lower, int) else lower for lower in single.values()]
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
    rewriter.push(last)
    rewriter.inline_block(op, body, initial, results)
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


def _merge_nested(rewriter: Rewriter, op: Op) -> bool:
    """The inner bounds come to be read even when the outer loop is empty, so they must be harmless."""
    context, body = rewriter.context, op.regions[0][0]
    spans, variables, runs = ranges(op, context), dict.fromkeys(body.arguments), bool(trip_count(op, context))
    locations = dict(body.argument_locations)
    while not op.results and len(body.ops) == 2:
        inner = body.ops[0]
        if inner.name != "scf.parallel" or inner.results or not context.is_plain(inner):
            break
        inner.operands = context.operands(inner)
        if not variables.keys().isdisjoint(inner.operands):
            break
        if not runs and not all(_is_harmless(span, context) for span in ranges(inner, context)):
            break
        body, runs = inner.regions[0][0], runs and bool(trip_count(inner, context))
        spans += ranges(inner, context)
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


def _unwritten_outputs(rewriter: Rewriter, op: Op) -> bool:
    inserts, body, spans = _inserts(op), op.regions[0][0], ranges(op, rewriter.context)
    if inserts is None:
        return False
    written = {insert.operands[1] for insert in inserts}
    outputs = list(zip(body.arguments[len(spans) :], op.results, segments(op)[3]))
    unwritten = [output for output in outputs if output[0] not in written]
    for argument, result, initial in unwritten:
        rewriter.context.replace([argument, result], [initial, initial])
        rewriter.context.fire("forwarded_value")
    if unwritten:
        _drop_arguments(body, {argument for argument, _, _ in unwritten})
        op.results = [result for argument, result, _ in outputs if argument in written]
        _set_loop(op, spans, [initial for argument, _, initial in outputs if argument in written])
    return False


def _static_bounds(rewriter: Rewriter, op: Op) -> bool:
    def static(bound: Bound) -> Bound:
        number = rewriter.context.number(bound)
        return bound if number is None or number == DYNAMIC else number

    spans = ranges(op, rewriter.context)
    # The verifier rejects a static step that is not positive.
    folded = [Range(static(span.lower), static(span.upper), static(span.step)) for span in spans]
    if folded != spans and all(not isinstance(span.step, int) or span.step > 0 for span in folded):
        _set_loop(op, folded, segments(op)[3])
        rewriter.context.fire("static_bounds")
    return False


def _absorb_casts(rewriter: Rewriter, op: Op) -> bool:
    """An output keeps its shape, so a cast that only forgets sizes may come after the loop instead."""
    context, body, inserts = rewriter.context, op.regions[0][0], _inserts(op)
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
        rewriter.push([after])
        context.fire("cast_through_forall")
    op.operands = operands
    return False


PARALLEL_REWRITES = (_merge_nested, _short_dimensions)
FORALL_REWRITES = (_short_dimensions, _unwritten_outputs, _static_bounds, _absorb_casts)
