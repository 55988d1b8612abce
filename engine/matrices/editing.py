"""A function's ops read as terms, and terms written in place of its values, outside any e-graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from congrue.engine.heads import Decoder
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.payloads import float_op
from congrue.engine.terms import Term, leaf, pick, postorder, to_ops


class Editor:
    """Edits are gathered, and `finish` makes them. Until then a replaced value already reads as its new term."""

    def __init__(self, function: Op, decoder: Decoder) -> None:
        self.function, self.decoder = function, decoder
        self._terms: dict[Value, Term] = {}
        self._values: dict[Term, Value] = {}
        self._replaced: dict[Value, Value] = {}
        self._inserted: dict[Op, list[Op]] = defaultdict(list)
        self._removed: set[Op] = set()

    def ops(self) -> list[Op]:
        """Each after those whose results it uses."""
        found, pending = [], self.function.members()[::-1]
        while pending:
            found.append(op := pending.pop())
            pending += op.members()[::-1]
        return found

    def term(self, value: Value) -> Term:
        pending, entered = [value], set[Value]()
        while pending:
            current = pending[-1]
            if current not in self._terms:
                head, operands = (current.op and float_op(current.op, self.decoder)) or (None, [])
                missing = [each for each in operands if each not in self._terms]
                if missing and current not in entered:
                    entered.add(current)
                    pending += missing
                    continue
                if head is None or missing:  # only a graph region has a cycle
                    self.name(leaf(current.type), current)
                else:
                    whole = Term(head, tuple([self._terms[each] for each in operands]))
                    results = current.op.results if current.op else []
                    for at, result in enumerate(results):
                        self.name(pick(whole, at) if results[1:] else whole, result)
            pending.pop()
        return self._terms[value]

    def name(self, term: Term, value: Value) -> None:
        self._terms[value] = term
        self._values.setdefault(term, value)

    def value(self, term: Term) -> Value:
        """That of a term which was read or written."""
        return self._values[term]

    def write(self, term: Term, before: Op) -> Value:
        """Only the term itself may be used again, in places that `before` dominates."""
        new = postorder([term], self._values.__contains__)
        known = {arg: self._values[arg] for each in new for arg in each.args if arg in self._values}
        ops, (value,) = to_ops([term], known if new else {term: self._values[term]})
        self.insert(ops, before)
        self.name(term, value)
        return value

    def insert(self, ops: Sequence[Op], before: Op) -> None:
        for op in ops:
            op.location = before.location
        self._inserted[before] += ops

    def write_branch(self, condition: Term, arms: Sequence[Callable[[Op], list[Term]]], before: Op) -> list[Term]:
        """A `stablehlo.if`. Each arm is given the op that ends its block, and gives its results."""
        ends = [Op("stablehlo.return", location=before.location) for _ in arms]
        for arm, end in zip(arms, ends):
            end.operands = [self.write(each, end) for each in arm(end)]
        blocks = [[Block((), [*self._inserted.pop(end), end])] for end in ends]
        branch = Op(
            "stablehlo.if", [self.write(condition, before)], [each.type for each in ends[0].operands], regions=blocks
        )
        self.insert([branch], before)
        return list(map(self.term, branch.results))

    def replace(self, old: Value, new: Term) -> None:
        assert old.op is not None
        self._replaced[old] = self.write(new, old.op)
        self._terms[old] = new

    def remove(self, ops: Iterable[Op]) -> None:
        self._removed.update(ops)

    def finish(self) -> None:
        for block in list(self.function.blocks()) if self._inserted or self._removed else ():
            ops = [each for op in block.ops for each in (*self._inserted.get(op, ()), op)]
            block.ops = [op for op in ops if op not in self._removed]
        for op in self.function.walk() if self._replaced else ():
            op.operands = list(map(self._resolved, op.operands))

    def _resolved(self, value: Value) -> Value:
        while value in self._replaced:
            value = self._replaced[value]
        return value
