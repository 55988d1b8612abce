"""Writes the picked nodes back into the skeleton.

A node goes where the op that it replaces stood. It refines that op and needs no value that the op did not, so
its operands dominate it, and it traps only where the input did.
"""

from collections.abc import Iterable

from congrue.engine.egraph.encoding import Settled
from congrue.engine.enodes import ENode, Leaf, Scope
from congrue.engine.extraction.choices import Choices
from congrue.engine.heads import Body, Decoder, Head, build_op
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.terms import RESULT


class Placer:
    def __init__(self, choices: Choices, scopes: dict[Block, Scope]) -> None:
        self.choices, self.scopes = choices, scopes
        self.followed_links: set[int] = set()  # the units in which one was
        self._placed: list[list[Value] | None] = [None] * len(choices.nodes)  # by class
        self._ops: dict[Scope, list[Op]] = {scope: [] for scope in scopes.values()}
        self._ends: dict[Scope, list[Op]] = {}  # a terminator is held back, as a dominated block may yet add ops
        self._constants: dict[Scope, dict[Head, Op]] = {}
        self._decoder = Decoder()

    def place(self, units: set[int]) -> None:
        """Rewrite the blocks of these units."""
        scopes = [scope for scope in self.scopes.values() if scope.unit in units]
        for scope in scopes:
            if scope not in self._ends:
                self._block(scope)
        for scope in scopes:
            constants = self._constants.get(scope, {}).values()
            scope.block.ops = [*constants, *self._ops[scope], *self._ends[scope]]

    def settled(self, nodes: Iterable[ENode]) -> Settled:
        """The ops that were written for these nodes just as rules saw them: with operands of the same form and use."""
        picked, leaders, placed, found = self.choices.picked, self.choices.leaders, self._placed, {}
        uses, first_uses = self.choices.references, self.choices.first_references
        for node in nodes:
            values = placed[leaders[node.id]]
            if values and (op := values[0].op) and picked[leaders[node.id]] is node:
                for arg in node.args:
                    number = leaders[arg.id]
                    if picked[number] is not arg or (arg.args and uses[number] < first_uses[number]):
                        break
                else:
                    found[op] = tuple(op.operands)
        return found

    def _block(self, scope: Scope) -> None:
        choices, placed, ops = self.choices, self._placed, self._ops[scope]
        leaders, references, picked = choices.leaders, choices.references, choices.picked
        for op, subject in scope.steps:
            if not isinstance(subject, list):
                number = leaders[subject.id]
                if placed[number] is not None or not references[number]:
                    continue
                if picked[number] is subject and subject.origin is op and len(subject.args) == 2 and not op.regions:
                    first, second = choices.operands[number]
                    if (left := placed[first]) and (right := placed[second]):
                        op.operands = (left[0], right[0])
                        placed[number] = op.results
                        ops.append(op)
                        continue
                self._place(number, op.location)
            else:
                op.operands = [self._place(leaders[node.id], op.location)[0] for node in subject]
                inner = (self.scopes[block] for region in op.regions for block in region)
                for nested in sorted(inner, key=lambda each: each.number):
                    self._block(nested)
                ops.append(op)
        self._ends[scope] = [ops.pop()] if scope.steps and isinstance(scope.steps[-1][1], list) else []

    def _place(self, start: int, location: str) -> list[Value]:
        choices, placed = self.choices, self._placed
        pending = [start]
        while pending:
            number = pending[-1]
            if placed[number] is None:
                operands = [placed[operand] for operand in choices.operands[number]]
                if None in operands:
                    pending += [each for each in reversed(choices.operands[number]) if placed[each] is None]
                    continue
                placed[number] = self._emit(number, [values for values in operands if values], location)
            pending.pop()
        return placed[start] or []

    def _emit(self, number: int, operands: list[list[Value]], location: str) -> list[Value]:
        node = self.choices.picked[number]
        if node is None:
            self.followed_links.add(self.choices.nodes[number].scope.unit)
            return operands[0]
        head = node.head
        if type(node) is Leaf:
            return [node.value]
        if head.op is RESULT:
            return [operands[0][head.attrs["index"]]]
        if head.constant:
            return self._constant(head, node.origin or build_op(head, (), location), node.scope).results
        op, values = node.origin, [values[0] for values in operands]
        if op is None or any(type(value) is Body for value in head.attrs.values()):
            built = build_op(head, values, location)
            self._hoist_constants(built, head, node.scope)
            op = op or built
            op.operands, op.regions = built.operands, built.regions
        else:
            op.operands = values
        self._ops[node.scope].append(op)
        return op.results

    def _constant(self, head: Head, op: Op, scope: Scope) -> Op:
        return self._constants.setdefault(scope.home, {}).setdefault(head, op)

    def _hoist_constants(self, op: Op, head: Head, scope: Scope) -> None:
        for payload, region in zip(head.op.payloads, op.regions):
            if payload.on_tensors or payload.name in head.op.derived:
                continue
            for block in region:
                hoisted, kept = {}, []
                for inner in block.ops:
                    found = None if inner.operands else self._decoder.head(inner)
                    if found and found.constant:
                        hoisted[inner.results[0]] = self._constant(found, inner, scope).results[0]
                    else:
                        inner.operands = [hoisted.get(value, value) for value in inner.operands]
                        kept.append(inner)
                block.ops = kept
