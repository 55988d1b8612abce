"""Reads IR as terms. Pure ops float; all others form a skeleton, whose operands are the roots of extraction."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from congrue.engine.egraph.builder import Builder, Built
from congrue.engine.egraph.report import Entry
from congrue.engine.enodes import ENode, Scope
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.dominance import dominator_tree
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.language.rule import NO_PERMISSIONS
from congrue.engine.nests import ONCE, Inside, Nest
from congrue.engine.ops import lookup
from congrue.engine.ops.scoping import pinned_ops
from congrue.engine.payloads import float_op, floats
from congrue.engine.permissions import FREEDOMS
from congrue.engine.terms import Term, pick

# A later round looks again at the ops that have changed, and at their users up to this many ops away.
REACH = 5

type Add = Callable[[Head, tuple[ENode, ...], Scope, Op, frozenset[str]], Built]
type Settled = dict[Op, tuple[Value, ...]]  # ops in which a round found nothing to change, with their operands then


class Encoder:
    """Changes nothing in the IR, so that the input stays a candidate."""

    def __init__(self, builder: Builder, inside: Inside = lambda _, nest: nest) -> None:
        self.builder = builder
        self.inside = inside
        self.add: Add = builder.add
        self.withheld: Mapping[Op, frozenset[str]] = {}  # the granted permissions that ops have to do without
        self.settled: Settled = {}
        self.quiet: set[ENode] = set()  # the nodes of settled ops that are out of reach of any change
        self._near: dict[ENode, int] = {}  # for the others, how much further their change reaches
        self.scopes: dict[Block, Scope] = {}
        self.roots: list[ENode] = []
        self.input_roots: list[Term] = []  # with `explain`: the roots as written
        self._inputs: dict[Value, Term] = {}
        self.input_costs: list[int] = []  # by unit, weighted
        self._nodes: dict[Value, ENode] = {}
        self._constants = Decoder()
        self._floating: dict[Decoder, dict[tuple[Any, ...], Head | None]] = {}

    def unit(self, regions: Sequence[Region], decoder: Decoder) -> None:
        self.input_costs.append(0)
        self._nodes, self._regions = {}, regions
        self._uses: Counter[Value] | None = None
        self._anchors = pinned_ops(Op("", regions=regions))
        for region in regions:
            self._region(region, None, ONCE, decoder)

    def _region(self, region: Region, home: Scope | None, nest: Nest, decoder: Decoder) -> None:
        if not region:
            return
        dominated = dominator_tree(region) if len(region) > 1 else {region[0]: []}
        pending: list[Block | Scope] = [region[0]]
        while pending:
            item = pending.pop()
            if isinstance(item, Scope):
                item.is_open = False
                continue
            scope = self._scope(item, home, nest)
            home = scope.home
            self._block(scope, decoder)
            pending += [scope, *reversed(dominated[item])]
        for block in region:
            if block not in dominated:  # unreachable, so its uses need not follow their definitions
                scope = self._scope(block, home, nest)
                for op in block.ops:
                    self._keep(op, scope, decoder)
                scope.is_open = False

    def _scope(self, block: Block, home: Scope | None, nest: Nest) -> Scope:
        scope = self.scopes[block] = Scope(block, home, nest, len(self.input_costs) - 1, len(self.scopes))
        for argument in block.arguments:
            self._node(argument, scope)
        return scope

    def _block(self, scope: Scope, decoder: Decoder) -> None:
        nodes, add, steps, costs = self._nodes, self.add, scope.steps, self.builder.costs
        heads = self._floating.setdefault(decoder, {})
        cost, journal, nest = 0, self.builder.journal, scope.nest
        is_plain = not (self.withheld or self.settled)
        for op in scope.block.ops:
            results, operands = op.results, op.operands
            head: Head | None = None
            # A result with a term already was used above its definition, as a graph region allows.
            if len(results) == 1 and not op.regions and results[0] not in nodes:
                types = (
                    (operands[0].type, operands[1].type) if len(operands) == 2 else tuple([v.type for v in operands])
                )
                spelled = (op.name, op.properties, op.attributes, results[0].type, types)
                head = heads.get(spelled)
                if head is None and spelled not in heads:
                    head = decoder.head(op)
                    head = heads[spelled] = head if head and floats(head) and not head.op.payloads else None
            elif results and not any(result in nodes for result in results):
                head, operands = float_op(op, decoder, self._constant) or (None, ())
            if head is None or op.successors or op in self._anchors:
                self._keep(op, scope, decoder)
                continue
            try:
                args = (
                    (nodes[operands[0]], nodes[operands[1]])
                    if len(operands) == 2
                    else tuple([nodes[v] for v in operands])
                )
            except KeyError:
                args = tuple([self._node(value, scope) for value in operands])
                if any(result in nodes for result in results):
                    self._keep(op, scope, decoder)
                    continue
            cost += costs[head] * (nest.outermost(head, [arg.nest for arg in args]) if nest.outer else nest).runs
            if journal is not None:
                self._note_input(op, head, operands, args)
            term = add(head, args, scope, op, NO_PERMISSIONS)[0] if is_plain else self._add(head, args, scope, op)
            steps.append((op, term))
            if head.flags or self._uses is not None:
                self._note_reuse(op, head, term)
            if len(results) == 1:
                nodes[results[0]] = term
            else:
                for position, result in enumerate(results):
                    picking = pick(term, position)
                    if journal is not None:
                        journal.append(Entry(None, self._inputs[result], picking, False))
                    nodes[result] = self.builder.add(picking.head, (term,), scope)[0]
                    steps.append((op, nodes[result]))
        self.input_costs[-1] += cost

    def _add(self, head: Head, args: tuple[ENode, ...], scope: Scope, op: Op) -> ENode:
        builder, near, withheld = self.builder, self._near, self.withheld.get(op, NO_PERMISSIONS)
        reach = REACH
        if self.settled.get(op) == tuple(op.operands):
            reach = -1
            for arg in args:
                if arg in near and near[arg] > reach + 1:
                    reach = near[arg] - 1
        node = self.add(head, args, scope, op, withheld)[0]
        if node.origin is not op:
            reach = REACH
        if reach < 0:
            self.quiet.add(node)
        elif not head.constant:
            near[node] = reach
        if withheld:
            builder.withhold(withheld, node)
        return node

    def start(self) -> list[ENode]:
        """Where saturation begins. Whether a rule pays may depend on users, so a change's operands count too."""
        if self.quiet:
            self.quiet.difference_update(
                [arg for node, reach in self._near.items() if reach == REACH for arg in node.args]
            )
        return [node for node in self.builder.nodes if node.head.constant is None and node not in self.quiet]

    def _note_reuse(self, op: Op, head: Head, term: ENode) -> None:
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
        operands = [self._node(value, scope) for value in op.operands]
        self.roots += operands
        if self.builder.journal is not None:
            self.input_roots += [self._inputs.get(value, term) for value, term in zip(op.operands, operands)]
        scope.steps.append((op, operands))
        if op.regions:
            entry = lookup(op.name)
            home = scope.home if entry and entry.open_regions else None
            inner = Decoder(op) if op.name == "builtin.module" else decoder
            nest = self.inside(op, scope.nest)
            for region in op.regions:
                self._region(region, home, nest, inner)
        for result in op.results:
            if result not in self._nodes:
                self._nodes[result] = self.builder.leaf(result, scope)

    def _node(self, value: Value, scope: Scope) -> ENode:
        if value not in self._nodes:
            # A payload is encoded apart from its function, and sees that function's constants as its own.
            head = self._constants.head(value.op) if value.op and not value.op.operands else None
            is_constant = head and head.constant and head.constant.is_decoded
            self._nodes[value] = (
                self.builder.add(head, (), scope)[0] if head and is_constant else self.builder.leaf(value, scope)
            )
        return self._nodes[value]

    def _constant(self, value: Value) -> Head | None:
        term = self._nodes.get(value)
        return term.head if term and term.constant and term.constant.is_decoded else None
