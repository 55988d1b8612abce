"""The ops of one block as a graph, in which an op can take in another, and ops move only towards the block's end.

To run a pure op later adds no undefined behaviour, so no assertion is overtaken by what it guards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from congrue.engine.dialects.linalg.fusion.loops import CONSTANT
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.passes.context import Context
from congrue.engine.payloads import float_op

_MOST_MOVED = 64  # ops, for one fusion


def used_by(op: Op) -> list[Value]:
    return [*op.operands, *(value for inner in op.walk() for value in inner.operands)] if op.regions else [*op.operands]


class Graph:
    def __init__(self, block: Block, uses: Counter[Value], context: Context) -> None:
        """`uses` counts those in the whole function."""
        self.context = context
        self.places: dict[Op, tuple[int, ...]] = {op: (position,) for position, op in enumerate(block.ops)}
        self.makers = {value: op for op in block.ops for value in op.results}
        self.results = {op: list(op.results) for op in block.ops}
        self.operands = {op: used_by(op) for op in block.ops}
        self.users: dict[Value, dict[Op, None]] = defaultdict(dict)
        self.gone: set[Value] = set()
        self._moves = 0
        self._is_pure: dict[Op, bool] = {}
        own = Counter(value for values in self.operands.values() for value in values)
        self.operands[block.ops[-1]] += [value for value in self.makers if uses[value] > own[value]]
        for op, values in self.operands.items():
            for value in values:
                self.users[value][op] = None
        # Not so in a graph region, or in a block that is never reached.
        self.is_ordered = all(
            self.places[user] > self.places[maker] for value, maker in self.makers.items() for user in self.users[value]
        )

    def in_order(self) -> list[Op]:
        return sorted(self.places, key=self.places.__getitem__)

    def is_pure(self, op: Op) -> bool:
        if op not in self._is_pure:
            self._is_pure[op] = float_op(op, self.context.decoder) is not None
        return self._is_pure[op]

    def change(self, op: Op, operands: Iterable[Value], results: Iterable[Value]) -> None:
        """Whatever is then unused goes."""
        old, self.operands[op] = self.operands[op], list(operands)
        self.results[op] = list(results)
        self.makers.update(dict.fromkeys(self.results[op], op))
        for value in self.operands[op]:
            self.users[value][op] = None
        self._release(op, set(old).difference(self.operands[op]))

    def remove(self, op: Op) -> None:
        self._release(op, self._forget(op))

    def _forget(self, op: Op) -> list[Value]:
        del self.places[op]
        for value in self.results.pop(op):
            if self.makers[value] is op:
                del self.makers[value]
                self.gone.add(value)
        return self.operands.pop(op)

    def _release(self, user: Op, values: Iterable[Value]) -> None:
        pending = [(user, value) for value in values]
        while pending:
            user, value = pending.pop()
            self.users[value].pop(user, None)
            maker = self.makers.get(value)
            if not maker or maker.name == CONSTANT:
                continue
            if not any(self.users[each] for each in self.results[maker]) and self.is_pure(maker):
                pending += [(maker, operand) for operand in self._forget(maker)]

    def between(self, first: Op, second: Op) -> list[Op] | None:
        """The ops before the second that depend on the first, in order. None unless they can all move behind it."""
        found, end = {first: None}, self.places[second]
        pending = [first]
        while pending:
            for value in self.results[pending.pop()]:
                if len(self.users[value]) > _MOST_MOVED:
                    return None
                for user in self.users[value]:
                    if user not in found and self.places[user] < end:
                        if len(found) > _MOST_MOVED or not self.is_pure(user):
                            return None
                        found[user] = None
                        pending.append(user)
        return sorted(found, key=self.places.__getitem__)[1:]

    def move_behind(self, ops: Iterable[Op], anchor: Op) -> None:
        # They come before what was moved there earlier, which may use them.
        self._moves -= 1
        for position, op in enumerate(ops):
            self.places[op] = (*self.places[anchor], self._moves, position)
