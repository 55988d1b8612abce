"""Reads IR as terms. Pure ops float; all others form a skeleton, whose operands are the roots of extraction."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from congrue.engine.egraph.builder import Builder
from congrue.engine.egraph.report import Entry
from congrue.engine.egraph.scopes import MOST_WEIGHT, NESTING_WEIGHT, Scope
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.affine_scopes import anchors
from congrue.engine.ir.dominance import dominator_tree
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ops import lookup
from congrue.engine.payloads import float_op, floats
from congrue.engine.permissions import FREEDOMS
from congrue.engine.terms import Term, pick

STRETCH = 15_000  # ops


class Encoder:
    """Changes nothing in the IR, so that the input stays a candidate."""

    def __init__(
        self, builder: Builder, add: Callable[[Head, tuple[Term, ...], Scope, Op], Term] | None = None
    ) -> None:
        self.builder = builder
        self.add = add or builder.add
        self.withheld: Mapping[Op, frozenset[str]] = {}  # the granted permissions that ops have to do without
        self.after_stretch: Callable[[], None] = lambda: None  # called now and then within a long block
        self.scopes: dict[Block, Scope] = {}
        self.roots: list[Term] = []
        self.input_roots: list[Term] = []  # with `explain`: the roots as written
        self._inputs: dict[Value, Term] = {}
        self.input_costs: list[int] = []  # by unit, weighted
        self._terms: dict[Value, Term] = {}
        self._constants = Decoder()
        self._floating: dict[Decoder, dict[tuple[Any, ...], Head | None]] = {}

    def unit(self, regions: Sequence[Region], decoder: Decoder) -> None:
        self.input_costs.append(0)
        self._terms, self._regions = {}, regions
        self._uses: Counter[Value] | None = None
        self._anchors = anchors(Op("", regions=regions))
        for region in regions:
            self._region(region, None, 1, decoder)

    def _region(self, region: Region, home: Scope | None, weight: int, decoder: Decoder) -> None:
        if not region:
            return
        dominated = dominator_tree(region) if len(region) > 1 else {region[0]: []}
        pending: list[Block | Scope] = [region[0]]
        while pending:
            item = pending.pop()
            if isinstance(item, Scope):
                item.is_open = False
                continue
            scope = self._scope(item, home, weight)
            home = scope.home
            self._block(scope, decoder)
            pending += [scope, *reversed(dominated[item])]
        for block in region:
            if block not in dominated:  # unreachable, so its uses need not follow their definitions
                scope = self._scope(block, home, weight)
                for op in block.ops:
                    self._keep(op, scope, decoder)
                scope.is_open = False

    def _scope(self, block: Block, home: Scope | None, weight: int) -> Scope:
        scope = self.scopes[block] = Scope(block, home, weight, len(self.input_costs) - 1, len(self.scopes))
        for argument in block.arguments:
            self._term(argument, scope)
        return scope

    def _block(self, scope: Scope, decoder: Decoder) -> None:
        ops = scope.block.ops
        for start in range(0, len(ops), STRETCH):
            if start:
                self.after_stretch()
            self._stretch(ops[start : start + STRETCH], scope, decoder)

    def _stretch(self, ops: list[Op], scope: Scope, decoder: Decoder) -> None:
        terms, add, steps, costs = self._terms, self.add, scope.steps, self.builder.costs
        heads = self._floating.setdefault(decoder, {})
        cost, journal = 0, self.builder.journal
        add = self._add_withholding if self.withheld else add
        for op in ops:
            results, operands = op.results, op.operands
            head: Head | None = None
            # A result with a term already was used above its definition, as a graph region allows.
            if len(results) == 1 and not op.regions and results[0] not in terms:
                types = (
                    (operands[0].type, operands[1].type) if len(operands) == 2 else tuple([v.type for v in operands])
                )
                spelled = (op.name, op.properties, op.attributes, results[0].type, types)
                head = heads.get(spelled)
                if head is None and spelled not in heads:
                    head = decoder.head(op)
                    head = heads[spelled] = head if head and floats(head) and not head.op.payloads else None
            elif results and not any(result in terms for result in results):
                head, operands = float_op(op, decoder, self._constant) or (None, ())
            if head is None or op.successors or op in self._anchors:
                self._keep(op, scope, decoder)
                continue
            try:
                args = (
                    (terms[operands[0]], terms[operands[1]])
                    if len(operands) == 2
                    else tuple([terms[v] for v in operands])
                )
            except KeyError:
                args = tuple([self._term(value, scope) for value in operands])
                if any(result in terms for result in results):
                    self._keep(op, scope, decoder)
                    continue
            cost += costs[head]
            if journal is not None:
                self._note_input(op, head, operands, args)
            term = add(head, args, scope, op)
            steps.append((op, term))
            if head.flags or self._uses is not None:
                self._note_reuse(op, head, term)
            if len(results) == 1:
                terms[results[0]] = term
            else:
                for position, result in enumerate(results):
                    picking = pick(term, position)
                    if journal is not None:
                        journal.append(Entry(None, self._inputs[result], picking, False))
                    terms[result] = self.builder.add(picking.head, (term,), scope)
                    steps.append((op, terms[result]))
        self.input_costs[-1] += cost * scope.weight

    def _add_withholding(self, head: Head, args: tuple[Term, ...], scope: Scope, op: Op) -> Term:
        builder = self.builder
        if op not in self.withheld:
            return self.add(head, args, scope, op)
        builder.withholding = self.withheld[op]
        term = self.add(head, args, scope, op)
        builder.withheld[term] = builder.withholding.union(builder.withheld.get(term, ()))
        builder.withholding = frozenset()
        return term

    def _note_reuse(self, op: Op, head: Head, term: Term) -> None:
        if self._uses is None:
            if head.flags.isdisjoint(FREEDOMS):
                return
            self._uses = Counter(value for each in Op("", regions=self._regions).walk() for value in each.operands)
        if sum(self._uses[result] for result in op.results) > 1:
            self.builder.reused.add(term)

    def _note_input(self, op: Op, head: Head, operands: Sequence[Value], args: tuple[Term, ...]) -> None:
        assert self.builder.journal is not None
        written = Term(head, tuple([self._inputs.get(value, arg) for value, arg in zip(operands, args)]))
        self.builder.journal.append(Entry(None, written, Term(head, args), False))
        self._inputs[op.results[0]] = written
        for position, result in enumerate(op.results if len(op.results) > 1 else ()):
            self._inputs[result] = pick(written, position)

    def _keep(self, op: Op, scope: Scope, decoder: Decoder) -> None:
        operands = [self._term(value, scope) for value in op.operands]
        self.roots += operands
        if self.builder.journal is not None:
            self.input_roots += [self._inputs.get(value, term) for value, term in zip(op.operands, operands)]
        scope.steps.append((op, operands))
        if op.regions:
            entry = lookup(op.name)
            home = scope.home if entry and entry.open_regions else None
            inner = Decoder(op) if op.name == "builtin.module" else decoder
            for region in op.regions:
                self._region(region, home, min(scope.weight * NESTING_WEIGHT, MOST_WEIGHT), inner)
        for result in op.results:
            if result not in self._terms:
                self._terms[result] = self.builder.leaf(result, scope)

    def _term(self, value: Value, scope: Scope) -> Term:
        if value not in self._terms:
            # A payload is encoded apart from its function, and sees that function's constants as its own.
            head = self._constants.head(value.op) if value.op and not value.op.operands else None
            is_constant = head and head.constant and head.constant.is_decoded
            self._terms[value] = (
                self.builder.add(head, (), scope) if head and is_constant else self.builder.leaf(value, scope)
            )
        return self._terms[value]

    def _constant(self, value: Value) -> Head | None:
        term = self._terms.get(value)
        return term.head if term and term.constant and term.constant.is_decoded else None
