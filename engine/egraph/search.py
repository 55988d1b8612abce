"""Finds where rules may match, looking only at what is new or has changed.

A pattern is first tried on a node as it stands. One that looks into a single operand is then tried on each other form
of it, and one that looks into several is a join.
"""

from collections.abc import Callable, Iterable
from typing import Any

from congrue.engine.egraph.graph import EGraph
from congrue.engine.egraph.joins import Join, solve
from congrue.engine.egraph.report import Entry
from congrue.engine.egraph.rule_index import Candidates, Shortlist
from congrue.engine.enodes import ENode, Instance
from congrue.engine.language.rule import Rule
from congrue.engine.pruning import pruned
from congrue.engine.terms import Term

# An instance lists every operand, so an op with more than this many is tried with only that many other forms.
WIDE = 64


class Search:
    def __init__(self, graph: EGraph, found: Callable[[Rule, ENode, Term, Shortlist], None]) -> None:
        """`found` is called with a rule, a root, the instance of it to try, and that instance's shortlist."""
        self.graph, self.found = graph, found
        self.rules, self.shortlists = graph.builder.rules, graph.builder.shortlists
        self._input_size = len(graph.nodes)
        self._deepest = self._measured = 0  # the depth of the deepest join for the ops of the first so many nodes
        self._visited: set[ENode] = set()
        self._tried: set[tuple[Any, ...]] = set()
        self._unjoined: dict[ENode, None] = {}  # the nodes that have seen a new form since the last joins

    def visit(self, roots: Iterable[ENode]) -> None:
        with_rules, visited, stale = self.rules.roots, self._visited, self.graph.stale
        for root in roots:
            if root.key in with_rules and root not in stale:
                if root not in visited:
                    self.visit_as_it_stands(root)
                for arg in root.args:
                    if arg.eclass:
                        self._look_up(root)
                        break
                else:
                    # A new node may stand over a class that has had several forms for some time.
                    if root.id >= self._input_size:
                        self._unjoined[root] = None

    def visit_as_it_stands(self, root: ENode) -> None:
        self._visited.add(root)
        shortlist, args = self.shortlists.of(root), root.args
        for fits, rule in shortlist.searched:
            if fits is None or fits(args):
                self.found(rule, root, root, shortlist)

    def _look_up(self, root: ENode) -> None:
        self._unjoined[root] = None
        wanted, args, tried, tries = self.rules.roots[root.key].lookups, root.args, self._tried, 0
        for position, operand in enumerate(args):
            for form, is_linked in self.graph.forms_seen(operand) if operand.eclass else ():
                if form is operand or form.key not in wanted or (root, position, form) in tried:
                    continue
                tried.add((root, position, form))
                if len(args) > WIDE and (tries := tries + 1) > WIDE:
                    pruned("forms of the operands of a wide op")
                    continue
                # Behind a link, a repeated operand is the same value only if it is replaced everywhere.
                if is_linked:
                    swapped = tuple([form if each is operand else each for each in args])
                else:
                    swapped = (*args[:position], form, *args[position + 1 :])
                instance = Instance(root, swapped, is_linked)
                self._offer(self.rules.looking_into(form.key, instance), root, instance)

    def _offer(self, rules: Candidates, root: ENode, instance: Term) -> None:
        if self.graph.builder.journal is not None:
            self._write_down(instance, self.graph.builder.journal)
        shortlist = self.shortlists.of(instance)
        for fits, rule in rules:
            if rule not in shortlist.hopeless and (fits is None or fits(instance.args)):
                self.found(rule, root, instance, shortlist)

    def _write_down(self, term: Term, journal: list[Entry]) -> None:
        """Operands first, since an entry may rest only on earlier ones."""
        if type(term) is Instance:
            for arg in term.args:
                self._write_down(arg, journal)
            journal.append(Entry(None, term.node, term, not term.is_draft))

    @property
    def has_joins_to_do(self) -> bool:
        return bool(self._unjoined)

    def plan_joins(self, is_exhausted: Callable[[], bool]) -> list[Join]:
        """Those that can have new matches. A change may lie as far under a root as the deepest pattern reaches."""
        graph, roots, layer = self.graph, self._unjoined, list(self._unjoined)
        self._unjoined = {}
        if roots:
            keys = {node.key for node in graph.nodes[self._measured :]} & self.rules.roots.keys()
            self._deepest = max([self._deepest, *[self.rules.roots[key].depth for key in keys]])
            self._measured = len(graph.nodes)
        for _ in range(self._deepest - 2):
            layer = [each for each in graph.watchers(layer) if each not in roots]
            roots.update(dict.fromkeys(layer))
        joins: dict[int, Join] = {}
        for number, root in enumerate(roots):
            if not number % 256 and is_exhausted():
                return []
            if root.key in self.rules.roots and root not in graph.stale:
                seen = {form.key for arg in root.args for form, _ in graph.forms_seen(arg)}
                for wanted, outline in self.rules.roots[root.key].joined_keys:
                    if wanted <= seen:
                        if id(outline) not in joins:
                            joins[id(outline)] = Join(graph, outline)
                        joins[id(outline)].consider(root)
        return [join for join in joins.values() if join.roots and join.has_choices]

    def join(self, joins: list[Join], is_exhausted: Callable[[], bool]) -> None:
        nodes = self.graph.nodes
        for join, rows in solve(joins):
            rules: Candidates = [(None, rule) for rule in self.rules.roots[join.outline.key].joins[join.outline]]
            for number, row in enumerate(rows):
                if not number % 256 and is_exhausted():
                    return
                if (id(join.outline), row) not in self._tried:
                    self._tried.add((id(join.outline), row))
                    root, instances = join.instances(join.outline, (nodes[each] for each in row))
                    for instance in instances:
                        if instance is not root or root not in self._visited:
                            self._offer(rules, root, instance)
