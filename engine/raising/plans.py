"""Which of a scan's work to do outside it. Each op may leave the loop, be done for all trips at once, or both."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from congrue.engine.einsum.factors import RESHAPE, beneath_reshapes
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ops import IllTyped, size_in_bytes
from congrue.engine.raising.budget import memory_limit, stack_bytes
from congrue.engine.raising.cuts import NO, MinimumCut
from congrue.engine.raising.outputs import Output
from congrue.engine.raising.prices import is_fused, prices_for
from congrue.engine.raising.scans import Scan, is_plain_tensor
from congrue.engine.raising.stacks import HELD, Stack
from congrue.engine.terms import LEAF, Term, postorder

# The choices. Those on an op: it leaves the loop; it is done for all trips. On a value: its stack is needed; no op that
# stays uses it. On an argument: its result is computed outside. And the whole loop goes.
_LEAVES, _BATCHED, _NEEDED, _UNUSED, _MOVED, _GONE = "leaves", "batched", "needed", "unused", "moved", "gone"


class Plan(NamedTuple):
    moved: list[Value]  # the arguments whose results are computed outside
    read: list[Value]  # the values that are computed before the loop, and that it reads from their stacks
    stacked: list[Value]  # those that the loop stacks, for what comes after it
    is_whole: bool  # whether the loop goes


class _Asked(Mapping[Value, Stack]):
    """Stacks that note which of them are used."""

    def __init__(self, stacks: Mapping[Value, Stack]) -> None:
        self.stacks, self.asked = stacks, dict[Value, None]()

    def __getitem__(self, value: Value) -> Stack:
        self.asked[value] = None
        return self.stacks[value]

    def __iter__(self) -> Iterator[Value]:
        return iter(self.stacks)

    def __len__(self) -> int:
        return len(self.stacks)


def plan(scan: Scan, outputs: Mapping[Value, Output]) -> Plan | None:
    """The best, if it gains enough. Where its stacks are too large together, the largest is done without."""
    planner, limit = _Planner(scan, outputs), memory_limit(scan)
    if planner.most_saved <= planner.least_gain:
        return None
    planner.add_choices()
    while True:
        chosen, gain = planner.choices.best()
        found = planner.read_off(chosen)
        if gain <= planner.least_gain or not (found.moved or found.read or found.is_whole):
            return None
        sizes = {value: stack_bytes(scan, value) for value in (*found.read, *found.stacked)}
        if limit.stacked + sum(sizes.values()) <= limit.most:
            return found
        largest = max(sizes, key=sizes.__getitem__)
        if largest in found.read:
            planner.choices.implies((_LEAVES, largest.op), (_UNUSED, largest))
        else:
            planner.choices.implies((_NEEDED, largest), NO)


class _Planner:
    def __init__(self, scan: Scan, outputs: Mapping[Value, Output]) -> None:
        body = self.body = scan.body
        self.scan, self.outputs, self.limit = scan, dict(outputs), memory_limit(scan).most
        prices = self.prices = prices_for(body, scan.trips)
        self.ops = [op for op in body.ops if not body.varying.isdisjoint(op.results) or not op.results]
        self.choices = MinimumCut()
        self._in_loop = {op: self._price_in_loop(op) for op in self.ops}
        self._carrying = {
            argument: sum(prices.memory(value.type) for value in output.written) if output.written else prices.launch()
            for argument, output in outputs.items()
        }
        leaving, self._movable = self._candidates()
        others = prices.loop() + sum(self._carrying.values())
        self.least_gain = prices.least_share * (others + sum(self._in_loop.values()))
        self.most_saved = others + sum(self._in_loop[op] for op in leaving)

    def _price_in_loop(self, op: Op) -> float:
        if op not in self.body.pure:
            return self.prices.fixed(op)
        head, operands = self.body.pure[op]
        invariant = [value.type for value in operands if value not in self.body.varying]
        return self.prices.in_loop(head, sum(map(size_in_bytes, invariant)))

    def add_choices(self) -> None:
        self._priced: set[Term] = set()
        self._stacks = dict(self.scan.maps)
        self._batched = self._draft_ops()
        self._absorbed: set[Op] = set()  # the ops of which an output takes the operands rather than the result
        self._stored: set[Value] = set()  # the values whose stacks are not fused away
        for argument, output in list(self.outputs.items()):
            self._add_output(argument, output)
        for op in reversed(self.ops):
            self._add_op(op)
        for argument in self.body.arguments:
            if argument not in self.body.steps:
                self._add_argument(argument)
        self.choices.gains(_GONE, self.prices.loop())

    def _add_argument(self, argument: Value) -> None:
        self.choices.implies(_GONE, (_MOVED, argument) if argument in self.outputs else NO)
        if argument not in self.scan.maps:
            self._add_need(argument, NO)
            return
        # It is a map of the trip before, and is carried for as long as the loop uses it.
        self.choices.implies((_NEEDED, argument), (_NEEDED, self.body.following[argument]))
        for user in self._users(argument):
            self.choices.implies((_MOVED, argument), user)

    def _candidates(self) -> tuple[set[Op], set[Op]]:
        """The maps and the ops that feed only outputs; and those, with what might be computed again for them."""
        body, leaving, wanted = self.body, set[Op](), set[Value]()
        handed_on = {following for argument, following in body.following.items() if argument not in self.outputs}
        maps = {op for op in body.pure if op.results[0] in self.scan.maps}
        found = set(maps)
        for op in reversed([op for op in self.ops if op in body.pure]):
            users = [user for value in op.results for user in body.users[value] if user is not body.end]
            if handed_on.isdisjoint(op.results) and leaving.issuperset(users):
                leaving.add(op)
            if op in leaving or not wanted.isdisjoint(op.results):
                found.add(op)
                wanted.update(body.pure[op][1] if op in leaving or is_fused(body.pure[op][0]) else ())
        return maps | leaving, found

    def _draft_ops(self) -> dict[Op, float]:
        """The price of each op for all trips, as if the loop stacked whatever cannot be had otherwise."""
        scan, stacks, prices = self.scan, self._stacks, {}
        self._price(stacks[argument].term for argument in self.body.steps)
        self._add_blanks(self.body.arguments)
        for op in self.ops:
            if op in self._movable:
                with suppress(IllTyped):
                    if op.results[0] not in stacks:
                        stacks.update(zip(op.results, scan.lift(op, stacks)))
                    prices[op] = self._price(stacks[value].term for value in op.results)
            self._add_blanks(op.results)
        return prices

    def _add_blanks(self, values: Iterable[Value]) -> None:
        for value in values:
            if value not in self._stacks and is_plain_tensor(value.type):
                self._stacks[value] = self.scan.blank(value)

    def _price(self, roots: Iterable[Term]) -> float:
        """Of the terms that no earlier op needed."""
        new = [each for each in postorder(list(roots), self._priced.__contains__) if each.head.op is not LEAF]
        self._priced.update(new)
        if any(size_in_bytes(each.type) > self.limit for each in new):
            return math.inf
        return sum(map(self.prices.outside, new))

    def _add_output(self, argument: Value, output: Output) -> None:
        stacks, moved = _Asked(self._stacks), (_MOVED, argument)
        try:
            self.choices.costs(moved, self._price([output.result(stacks)]))
        except IllTyped:
            del self.outputs[argument]
            return
        self.choices.gains(moved, self._carrying[argument])
        for value in stacks.asked:
            self.choices.implies(moved, (_NEEDED, value))
        self._stored.update(stacks.asked)
        pending = [self.body.following[argument]]
        for value in pending:
            op = value.op
            if op in self.body.pure and op and op not in self._absorbed and value not in stacks.asked:
                self._absorbed.add(op)
                pending += self.body.pure[op][1]

    def _add_op(self, op: Op) -> None:
        """After its users."""
        choices, leaves, batched = self.choices, (_LEAVES, op), (_BATCHED, op)
        choices.implies(_GONE, leaves)
        if op not in self._movable:
            choices.costs(leaves, math.inf)
        else:
            head, operands = self.body.pure[op]
            choices.gains(leaves, self._in_loop[op])
            is_stored = not is_fused(head) or not self._stored.isdisjoint(op.results)
            if not is_fused(head) or (is_stored and op.name == RESHAPE):
                self._stored.update(operands)
            price = self._batched.get(op, math.inf)
            choices.costs(batched, price + (self._memory(op) if is_stored else 0))
            for value in operands[1:] if op in self.scan.unchanged else operands:
                choices.implies(batched, (_NEEDED, value))
            if op not in self._absorbed:
                choices.implies(leaves, batched)
            # Two copies of a sum of floats may differ, as its order is free.
            if head.accumulation and "reassoc" not in self.body.context.options.allow:
                choices.implies(batched, leaves)
        for value in op.results:
            self._add_need(value, batched if op in self._batched else NO)
            self._add_uses(value, op)

    def _memory(self, op: Op) -> float:
        """Of the stacks of its results, unless those are tensors that exist anyway."""
        made = [value for value in op.results if value in self._stacks and op.name != RESHAPE]
        new = [value for value in made if beneath_reshapes(self._stacks[value].term).head.op is not LEAF]
        return sum(self.prices.memory(value.type) for value in new)

    def _may_cross(self, value: Value) -> bool:
        is_held = value.op is not None and value.op.name in HELD
        return is_plain_tensor(value.type) and not is_held and stack_bytes(self.scan, value) <= self.limit

    def _add_need(self, value: Value, batched: Hashable) -> None:
        may_stack = value not in self.scan.maps and self._may_cross(value) and value not in self.outputs
        self.choices.implies((_NEEDED, value), batched, self.prices.write(value.type) if may_stack else math.inf)

    def _add_uses(self, value: Value, op: Op) -> None:
        choices, leaves = self.choices, (_LEAVES, op)
        may_be_read = value in self.scan.maps and op not in self._absorbed and self._may_cross(value)
        for user in self._users(value):
            choices.implies((_UNUSED, value) if may_be_read else leaves, user)
        if may_be_read:
            memory = self._memory(op) if is_fused(self.body.pure[op][0]) and value not in self._stored else 0
            choices.implies(leaves, (_UNUSED, value), self.prices.read(value.type) + memory)

    def _users(self, value: Value) -> Iterator[Hashable]:
        """For each use, the choice that does away with it."""
        body = self.body
        for user in dict.fromkeys(body.users[value]):
            if user is not body.end:
                yield _LEAVES, user
                continue
            for argument in (each for each, following in body.following.items() if following is value):
                yield (_MOVED, argument) if argument in self.outputs else _GONE

    def read_off(self, chosen: set[Hashable]) -> Plan:
        body, read, stacked = self.body, [], []
        for value in (*body.arguments, *(value for op in self.ops for value in op.results)):
            if (_LEAVES, value.op) in chosen and not chosen.issuperset(self._users(value)):
                read.append(value)
            elif (_NEEDED, value) in chosen and (_BATCHED, value.op) not in chosen and value not in self.scan.maps:
                stacked.append(value)
        return Plan([each for each in self.outputs if (_MOVED, each) in chosen], read, stacked, _GONE in chosen)
