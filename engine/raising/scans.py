"""A loop of known trips, read as a scan: what its values depend on, and their stacks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile

import numpy as np

from congrue.engine.einsum.factors import ADD, DYNAMIC_SLICE, SUBTRACT, converted, reshaped
from congrue.engine.einsum.spreads import UPDATE
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I64, Type
from congrue.engine.ops import Effect, IllTyped, require, size_in_bytes
from congrue.engine.passes.context import Context
from congrue.engine.passes.trip_counts import trip_count
from congrue.engine.payloads import float_op
from congrue.engine.raising import windows
from congrue.engine.raising.drafts import filled, hlo, is_closed, known, sizes_of, spread
from congrue.engine.raising.stacks import Stack, lifted
from congrue.engine.raising.windows import Window
from congrue.engine.terms import LEAF, RESULT, Term, leaf, postorder

MOST_TRIPS = 1 << 20  # The indices of all trips are worked out.


def inputs_of(op: Op) -> Iterator[Value]:
    """Its operands, and all that its regions use."""
    yield from op.operands
    for inner in op.walk() if op.regions else ():
        yield from inner.operands


def is_plain_tensor(type: Type) -> bool:
    return type.kind == "tensor" and bool(type.size) and not type.encoding and type.element.kind != "other"


def is_index(type: Type) -> bool:
    return type.is_integer and type.size == 1


class Body:
    """The body of a `stablehlo.while`."""

    def __init__(self, loop: Op, context: Context, around: Sequence[Op] = ()) -> None:
        self.loop, self.context = loop, context
        self.around = around  # the loops that it lies in, outermost first
        (self.test,), (self.block,) = loop.regions
        *self.ops, self.end = self.block.ops
        self.arguments = self.block.arguments
        self.initial = dict(zip(self.arguments, loop.operands))
        self.following = dict(zip(self.arguments, self.end.operands))
        self.users: dict[Value, list[Op]] = defaultdict(list)  # one entry for each use
        self.pure: dict[Op, tuple[Head, list[Value]]] = {}  # the ops that may move, with all that they read
        self.varying = set(self.arguments)
        self.leaves: dict[Term, Value] = {}
        self._invariants: dict[Value, Term] = {}
        for op in self.ops:
            floating = float_op(op, context.decoder) if self.is_pure(op) else None
            if floating and floating[0].key:
                self.pure[op] = floating
            inputs = self.pure[op][1] if op in self.pure else list(inputs_of(op))
            for value in inputs:
                self.users[value].append(op)
            if op not in self.pure or not self.varying.isdisjoint(inputs):
                self.varying.update(op.results)
            else:
                made = lifted(self.pure[op][0], [Stack(self.invariant(value)) for value in inputs], 0)
                self._invariants.update(zip(op.results, [each.term for each in made]))
        for value in self.end.operands:
            self.users[value].append(self.end)

    def is_pure(self, op: Op) -> bool:
        return self.context.effect(op) is Effect.PURE

    def invariant(self, value: Value) -> Term:
        """A value that is the same on every trip, as it can be had outside the loop."""
        if value not in self._invariants:
            op = value.op
            head = self.context.decoder.head(op) if op and op.name in ("stablehlo.constant", "stablehlo.iota") else None
            if head and head.key and (head.constant is None or head.constant.is_decoded):
                self._invariants[value] = Term(head)
            else:
                self._invariants[value] = leaf(value.type)
                self.leaves[self._invariants[value]] = value
        return self._invariants[value]

    def table(self, x: Term) -> np.ndarray | None:
        """The integers that a term comes to, on all trips of the outer loops that it depends on. Those come first."""
        if is_closed(x) or not x.type.is_integer or not (outer := self._outer_scan):
            return known(x)
        stacks: dict[Term, Stack] = {}
        try:
            for each in postorder([x]):
                if each in self.leaves:
                    stacks[each] = outer.stack(self.leaves[each], outer.maps)
                else:
                    require(each.head.op not in (LEAF, RESULT) and each.type.is_integer, "it depends on more")
                    (stacks[each],) = lifted(each.head, [stacks[arg] for arg in each.args], outer.trips)
        except IllTyped, ValueError:
            return None
        return outer.body.table(stacks[x].term if stacks[x].axis is None else stacks[x].along(0, outer.trips))

    @cached_property
    def _outer_scan(self) -> Scan | None:
        trips = trip_count(self.around[-1], self.context) if self.around else None
        if trips is None or not 1 < trips <= MOST_TRIPS:
            return None
        scan = Scan(Body(self.around[-1], self.context, self.around[:-1]), trips)
        scan.extend(scan.maps, is_index)
        return scan

    def keeps_type(self, argument: Value) -> bool:
        at = self.arguments.index(argument)
        others = self.loop.operands[at], self.loop.results[at], self.following[argument]
        return is_plain_tensor(argument.type) and all(each.type is argument.type for each in others)

    @cached_property
    def steps(self) -> dict[Value, tuple[str, Value]]:
        """The induction variables: integers to which each trip adds the same, or from which it subtracts that."""
        found = {}
        for argument, value in self.following.items():
            op = value.op
            if op in self.pure and op.name in (ADD, SUBTRACT) and value.type.is_integer and not value.type.is_bool:
                left, right = op.operands[:: -1 if op.name == ADD and op.operands[1] is argument else 1]
                if left is argument and right not in self.varying and self.keeps_type(argument):
                    found[argument] = op.name, right
        return found

    def counted(self, argument: Value, trips: Term) -> Term:
        """An induction variable after so many trips. If those are a vector, they give the result its first axis."""
        name, step = self.steps[argument]
        leading = len(trips.type.shape)
        shape = (*trips.type.shape, *argument.type.shape)
        first, stride = (
            spread(self.invariant(each), range(leading, len(shape)), shape) for each in (self.initial[argument], step)
        )
        distance = spread(converted(trips, argument.type.element), range(leading), shape)
        if not self._is_all(step, 1):
            distance = hlo("multiply", distance, stride)
        if name == ADD and self._is_all(self.initial[argument], 0):
            return distance
        return hlo(name.removeprefix("stablehlo."), first, distance)

    def _is_all(self, value: Value, number: int) -> bool:
        constant = self.invariant(value).constant
        return constant is not None and constant.value == number

    @cached_property
    def counter(self) -> Value | None:
        """The induction variable that the loop tests, if the test does nothing else."""
        tested = {value for op in self.test.ops for value in inputs_of(op)}
        found = [argument for own, argument in zip(self.test.arguments, self.arguments) if own in tested]
        is_pure = all(map(self.is_pure, self.test.ops[:-1]))
        return found[0] if is_pure and len(found) == 1 and found[0] in self.steps else None

    @cached_property
    def own_bytes(self) -> int:
        """Those of the tensors that the loop carries, and of those around it that it reads."""
        inner = {value for block in self.loop.blocks() for value in block.arguments}
        inner.update(value for op in self.loop.walk() for value in op.results)
        read = [value for value in self.users if value not in inner]
        return sum(size_in_bytes(value.type) for value in (*read, *self.arguments) if is_plain_tensor(value.type))


class Scan:
    """The stacks of a body's values. A scan that walks its tensors backwards has its last trip first in each."""

    def __init__(self, body: Body, trips: int, is_backwards: bool = False) -> None:
        self.body, self.trips, self.is_backwards = body, trips, is_backwards
        self.order = slice(None, None, -1 if is_backwards else 1)
        self.maps: dict[Value, Stack] = {}  # for the values that depend on no earlier trip
        self.unchanged: set[Op] = set()  # the slices of carried tensors that see them as they were before the loop
        for argument in body.steps:
            type = argument.type.with_shape((trips,))
            type = type if trips < 1 << type.width - 1 else type.with_element(I64)
            ordinals = hlo("iota", type=type, iota_dimension=0)
            if is_backwards:
                ordinals = hlo("subtract", filled(type, trips - 1), ordinals)
            self.maps[argument] = Stack(body.counted(argument, ordinals), 0)

    def extend(self, stacks: dict[Value, Stack], is_wanted: Callable[[Type], bool] = lambda _: True) -> None:
        """Add the stacks of all the values that follow from these."""
        for op, (_, operands) in self.body.pure.items():
            if op.results[0] in self.body.varying and op.results[0] not in stacks and is_wanted(op.results[0].type):
                needed = operands[1:] if op in self.unchanged else operands
                if all(value in stacks or value not in self.body.varying for value in needed):
                    with suppress(IllTyped):
                        stacks.update(zip(op.results, self.lift(op, stacks)))

    def stack(self, value: Value, stacks: Mapping[Value, Stack]) -> Stack:
        """Raises IllTyped if the value has none."""
        if value not in self.body.varying:
            return Stack(self.body.invariant(value))
        require(value in stacks, "the value is known only in the loop")
        return stacks[value]

    def window(self, op: Op, stacks: Mapping[Value, Stack]) -> Window:
        """That of a dynamic slice or update."""
        block, first = (op.results[0], 1) if op.name == DYNAMIC_SLICE else (op.operands[1], 2)
        require(is_plain_tensor(op.operands[0].type) and is_plain_tensor(block.type), "a size is dynamic or zero")
        starts = [self.stack(value, stacks) for value in op.operands[first:]]
        return Window.of(sizes_of(op.operands[0].type), sizes_of(block.type), starts, self.trips, self.body.table)

    def lift(self, op: Op, stacks: Mapping[Value, Stack]) -> list[Stack]:
        head, operands = self.body.pure[op]
        if op.name == DYNAMIC_SLICE:
            source = self.body.initial[operands[0]] if op in self.unchanged else operands[0]
            return [windows.read(self.stack(source, stacks), self.window(op, stacks))]
        if op.name == UPDATE:
            x, update = (self.stack(value, stacks) for value in operands[:2])
            return [windows.updated_apart(x, update, self.window(op, stacks))]
        return lifted(head, [self.stack(value, stacks) for value in operands], self.trips)

    def blank(self, value: Value) -> Stack:
        """For a value that the loop itself stacks."""
        shape = value.type.shape
        rows = leaf(value.type.with_shape((self.trips, *dropwhile(lambda size: size == 1, shape))))
        return Stack(reshaped(rows, (self.trips, *shape)), 0)


def scan_of(body: Body, trips: int) -> Scan:
    """In the direction in which most is read and written. Only the indices are stacked to find that."""
    scan, rising = Scan(body, trips), 0
    scan.extend(scan.maps, is_index)
    for op in body.pure:
        if op.name in (DYNAMIC_SLICE, UPDATE):
            with suppress(IllTyped):
                window = scan.window(op, scan.maps)
                size = size_in_bytes(op.operands[0].type.with_shape(window.sizes))
                rising += sum(size if side.step > 0 else -size for side in window.sides if side.step)
    scan = scan if rising >= 0 else Scan(body, trips, is_backwards=True)
    scan.extend(scan.maps)
    return scan
