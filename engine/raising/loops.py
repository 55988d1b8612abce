"""The pass: inner loops first, so that what they become can leave the loops around them."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress

from congrue.engine.einsum.factors import beneath_reshapes, converted, reshaped
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I64
from congrue.engine.ops import IllTyped, require
from congrue.engine.passes.context import Context
from congrue.engine.passes.liveness import remove_dead_code
from congrue.engine.passes.trip_counts import trip_count
from congrue.engine.raising.budget import fits, keep_limit
from congrue.engine.raising.closed_forms import closed_forms
from congrue.engine.raising.drafts import filled, hlo
from congrue.engine.raising.outputs import Output, outputs_of
from congrue.engine.raising.plans import Plan, plan
from congrue.engine.raising.scans import MOST_TRIPS, Body, Scan, scan_of
from congrue.engine.terms import Term, leaf, postorder, to_ops

# Each level of a nest takes a walk over the function, so only so many of the innermost are looked at.
DEEPEST_NEST = 8

type LoopPath = tuple[Op, ...]  # a loop, after those around it


def raise_loops(unit: Op, context: Context) -> None:
    for loops in _levels(unit, context):
        changes: dict[Block, dict[Op, list[Op]]] = defaultdict(dict)
        used = {value for op in unit.walk() for value in op.operands}
        for block, (*around, loop) in loops:
            with suppress(IllTyped):
                if ops := _raised(loop, context, around, used):
                    changes[block][loop] = ops
        for block, replaced in changes.items():
            block.ops = [each for op in block.ops for each in replaced.get(op, (op,))]
        if changes:
            context.write_replacements(unit)
            remove_dead_code(unit, context)


def _levels(unit: Op, context: Context) -> list[list[tuple[Block, LoopPath]]]:
    """Each loop's block and path, by depth. The deepest come first."""
    levels: dict[int, list[tuple[Block, LoopPath]]] = defaultdict(list)
    owners: list[tuple[Op, LoopPath]] = [(unit, ())]
    for owner, path in owners:
        for block in (block for region in owner.regions for block in region):
            for op in block.ops:
                if op.name == "stablehlo.while" and context.is_plain(op):
                    levels[len(path)].append((block, (*path, op)))
                    owners.append((op, (*path, op)))
                elif op.regions:
                    owners.append((op, path))
    return [levels[depth] for depth in sorted(levels, reverse=True) if depth >= len(levels) - DEEPEST_NEST]


def _raised(loop: Op, context: Context, around: Sequence[Op], used: Container[Value]) -> list[Op] | None:
    """The ops that take the loop's place. It is among them, and goes later if nothing uses it."""
    trips = trip_count(loop, context)
    if trips in (0, 1):
        return None
    body = Body(loop, context, around)
    if trips is not None and trips <= MOST_TRIPS and body.counter:
        scan = scan_of(body, trips)
        outputs = outputs_of(scan)
        if chosen := plan(scan, outputs):
            with suppress(IllTyped):
                return _Surgery(scan).carry_out(chosen, outputs)
    if results := closed_forms(body, trips, used):
        context.fire("closed_form")
        return [loop, *_replace_results(body, results, {})]
    return None


def _replace_results(body: Body, results: Mapping[Value, Term], values: Mapping[Term, Value]) -> list[Op]:
    """The ops that compute the results for these arguments."""
    ops, made = to_ops(list(results.values()), {**body.leaves, **values})
    by_argument = dict(zip(body.arguments, body.loop.results))
    body.context.replace([by_argument[argument] for argument in results], made)
    for op in ops:
        op.location = body.loop.location
    return ops


class _Surgery:
    """Nothing is changed until all is drafted."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self.body, self.context = scan, scan.body, scan.body.context
        self.inner: dict[Term, Value] = {}  # the leaves that stand for values in the loop
        self.position = self._position()

    def carry_out(self, chosen: Plan, outputs: Mapping[Value, Output]) -> list[Op]:
        scan, body, context = self.scan, self.body, self.context
        stacks = scan.maps | {value: scan.blank(value) for value in chosen.stacked}
        scan.extend(stacks)
        results = {argument: outputs[argument].result(stacks) for argument in chosen.moved}
        if chosen.is_whole:
            trips = filled(I64.with_shape(()), scan.trips)
            results |= {argument: body.counted(argument, trips) for argument in body.steps}
        carried = [beneath_reshapes(stacks[value].term) for value in chosen.stacked]
        empty = [filled(each.type, 0) for each in carried]
        # With the trips first, each reads neighbouring elements.
        sources = [stacks[value].along(0, scan.trips) for value in chosen.read]
        early = postorder([*sources, *empty])
        require(fits(scan, [*sources, *empty]) and fits(scan, list(results.values())), "it takes too much memory")
        keep_limit(scan, [*chosen.read, *chosen.stacked])

        before, made = to_ops(early, body.leaves)
        values = dict(zip(early, made))
        self._read({value: values[source] for value, source in zip(chosen.read, sources)})
        for value, stack, initial in zip(chosen.stacked, carried, empty):
            values[stack] = self._stack(value, values[initial])
        after = _replace_results(body, results, values)
        for argument in chosen.moved:
            context.replace([argument], [body.initial[argument]])
            context.fire(outputs[argument].kind)
        if chosen.is_whole and not chosen.moved:
            context.fire("closed_form")
        for op in before:
            op.location = body.loop.location
        return [*before, body.loop, *after]

    def _leaf(self, value: Value) -> Term:
        self.inner[x := leaf(value.type)] = value
        return x

    def _position(self) -> Term:
        """Where this trip is in a stack."""
        body, trips = self.body, self.scan.trips
        assert body.counter is not None
        first = self.context.number(body.initial[body.counter]) or 0
        step = self.context.number(body.steps[body.counter][1]) or 1
        x = reshaped(self._leaf(body.counter), ())
        require(first < 0 or first + trips * step < 1 << x.type.width - (not x.type.is_unsigned), "it changes sign")
        x = x if trips * step < 1 << x.type.width - 1 else converted(x, I64)
        x = hlo("subtract", x, filled(x.type, first)) if first else x
        x = hlo("divide", x, filled(x.type, step)) if step != 1 else x
        return hlo("subtract", filled(x.type, trips - 1), x) if self.scan.is_backwards else x

    def _starts(self, stack: Value) -> list[Term]:
        return [self.position, *[filled(self.position.type, 0)] * (len(stack.type.shape) - 1)]

    def _read(self, stacks: Mapping[Value, Value]) -> None:
        """Take each of these values from its stack."""
        rows = []
        for value, stack in stacks.items():
            row = hlo("dynamic_slice", self._leaf(stack), *self._starts(stack), slice_sizes=(1, *value.type.shape))
            rows.append(reshaped(row, value.type.shape))
            self.context.fire("hoisted_map")
        ops, made = to_ops(rows, self.inner)
        self.body.block.ops[:0] = ops
        self.context.replace(stacks, made)

    def _stack(self, value: Value, initial: Value) -> Value:
        """Let the loop carry one more tensor, with a row for each trip, and give that."""
        loop, block, end, argument = self.body.loop, self.body.block, self.body.end, Value(initial.type)
        row = reshaped(self._leaf(value), (1, *initial.type.shape[1:]))
        written = hlo("dynamic_update_slice", self._leaf(argument), row, *self._starts(initial))
        block.ops[-1:-1], made = to_ops([written], self.inner)
        loop.operands, end.operands = [*loop.operands, initial], [*end.operands, *made]
        block.arguments.append(argument)
        self.body.test.arguments.append(Value(initial.type))
        loop.results.append(Value(initial.type, loop))
        return loop.results[-1]
