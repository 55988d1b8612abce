"""Runs the rules that offer a choice, until none adds anything or a limit is reached.

An iteration searches, applies the rules where they match, and restores congruence. Every new node passes through the
builder, so the limits hold to the node, and each firing is known.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from congrue.engine.analysis.uses import note_uses, takes_part
from congrue.engine.egraph.builder import Builder
from congrue.engine.egraph.classes import Classes
from congrue.engine.egraph.graph import EGraph
from congrue.engine.egraph.limits import Limits
from congrue.engine.egraph.rule_index import Shortlist
from congrue.engine.egraph.search import Search
from congrue.engine.enodes import ENode, Instance, Relation, original
from congrue.engine.language.matcher import NEVER
from congrue.engine.language.rule import NO_PERMISSIONS, Match, Rule
from congrue.engine.permissions import ERASING, REGROUPING
from congrue.engine.pruning import pruned
from congrue.engine.terms import Term, drafted

# In one iteration a rule may add this many nodes more than the input has; its other matches wait.
GROWTH_PER_ITERATION = 1000
# A call of egglog costs as much as a hundred matches, so joins wait while there is other work, for up to this long.
ITERATIONS_BETWEEN_JOINS = 4
MOST_BYPASSED = 256
# A rule that is a search of its own, such as for the order of a product, builds much of which extraction takes little.
# The library's rules go on from such a result this many times, and leave the rest to the next round.
MOST_SEARCHES_IN_A_ROW = 2

type Queue = deque[tuple[ENode, Term, Shortlist]]  # where one rule is still to be tried


class Firing(NamedTuple):
    rule: Rule
    root: ENode
    made: ENode
    iteration: int


class Sizes(NamedTuple):
    nodes: int
    merges: int
    links: int

    @property
    def classes(self) -> int:
        return self.nodes - self.merges


class Saturation:
    def __init__(self, builder: Builder, deadline: float) -> None:
        self.builder, self.deadline = builder, deadline
        self.classes = Classes(builder.nodes)
        self.input_size = len(builder.nodes)
        self.has_ended = False  # without reaching a limit
        self.firings: list[Firing] = []  # with `explain`
        self.sizes = [Sizes(self.input_size, 0, 0)]  # at the start, and after each iteration
        self._waiting: dict[Rule, Queue] = {}
        self._shared_parts: set[ENode] = set()  # slices that are there for others to share their operand
        self._searches: dict[ENode, int] = {}  # for what a search built: how many lie between it and the input

    def run(self, roots: Iterable[ENode], start: Sequence[ENode]) -> None:
        """`start` are the nodes at which to look first. Any other is looked at once an operand of it has changed."""
        builder = self.builder
        self.graph = EGraph(builder, self.classes)
        self.search = Search(self.graph, self._enqueue)
        self._limits = Limits(builder, self.deadline)
        note_uses(builder.nodes, roots)
        self._iterate(start)
        if builder.withheld:
            self._drop_links_under_tests()
        # Extraction needs as much memory again.
        del self.search, self.graph, self._waiting

    def finished(self) -> list[ENode]:
        """The nodes on which every rule has been tried. A new one was tried before its operands had lost any users."""
        return self.builder.nodes[: self.input_size] if self.has_ended else []

    def _iterate(self, new: Sequence[ENode]) -> None:
        builder, graph, nodes = self.builder, self.graph, self.builder.nodes
        changed: list[ENode] = []
        for iteration in range(1, builder.options.max_iterations + 1):
            if self._limits.is_reached():
                return
            builder.report.iterations += 1
            size = len(nodes)
            self.search.visit([*changed, *new])
            self._apply()
            if self._measure() == self.sizes[-1] or not iteration % ITERATIONS_BETWEEN_JOINS:
                if not self._join():
                    return
                self._apply()
            while graph.needs_rebuilding and not self._limits.is_reached():
                graph.rebuild_step()
            self.sizes.append(self._measure())
            if builder.options.on_iteration:
                builder.options.on_iteration(self)
            new, changed = nodes[size:], graph.take_changes()
            if not (new or changed or self._waiting or graph.needs_rebuilding or self.search.has_joins_to_do):
                self.has_ended = not self._limits.is_reached()
                return
        builder.report.hit("iterations")

    def _measure(self) -> Sizes:
        return Sizes(len(self.builder.nodes), len(self.classes.merges), len(self.classes.links))

    def _join(self) -> bool:
        """False if a limit forbids it."""
        joins = self.search.plan_joins(self._limits.is_reached)
        if not self._limits.admits(sum([join.most_matches for join in joins])):
            return False
        if joins:
            self.search.join(joins, self._limits.is_reached)
        return True

    def _enqueue(self, rule: Rule, root: ENode, instance: Term, shortlist: Shortlist) -> None:
        is_deep = root in self._searches and self._searches[root] >= (1 if rule.merges else MOST_SEARCHES_IN_A_ROW)
        if (
            is_deep
            and rule.file.is_built_in
            and not rule.collapses
            and (root in self._shared_parts or not takes_part(root))
        ):
            pruned("rewrites of what a search has built")
        elif rule in self._waiting:
            self._waiting[rule].append((root, instance, shortlist))
        else:
            self._waiting[rule] = deque([(root, instance, shortlist)])

    def _apply(self) -> None:
        builder, nodes, is_exhausted = self.builder, self.builder.nodes, self._limits.is_reached
        allow, both_widths, matches = builder.options.allow, builder.both_widths, builder.matches
        grown = defaultdict[str, int](int)
        quota = GROWTH_PER_ITERATION + self.input_size
        waiting, postponed = self._waiting, dict[Rule, Queue]()
        while waiting and not is_exhausted():
            # The order must not depend on which rules are known to be hopeless, since workers learn that apart.
            rule = min(waiting, key=builder.rules.ranks.__getitem__)
            queue, start = waiting[rule], len(nodes)
            most = start + quota - grown[rule.name]
            while queue and len(nodes) < most:
                root, instance, shortlist = queue.popleft()
                if rule in shortlist.hopeless:
                    continue
                if is_exhausted():
                    break
                found = matches(rule, instance, allow, both_widths)
                if found is NEVER:
                    shortlist.give_up(rule)
                for match in found:
                    self._fire(rule, root, instance, match)
            grown[rule.name] += len(nodes) - start
            del waiting[rule]
            if queue:
                postponed.setdefault(rule, deque()).extend(queue)
        for rule, queue in postponed.items():
            queue += waiting.get(rule, ())
            waiting[rule] = queue
        builder.report.grown.update(grown)

    def _fire(self, rule: Rule, root: ENode, instance: Term, match: Match) -> None:
        builder, classes, nodes = self.builder, self.classes, self.builder.nodes
        if match.right.head is instance.head and match.right.args == instance.args:
            return
        if not builder.may_fire(match, root.scope):
            return
        inherited = self._inherited(instance, match) if builder.withheld else NO_PERMISSIONS
        if builder.is_withheld(rule, match, inherited):
            return
        if instance.is_draft and rule.file.is_built_in and not self._saves(match):
            pruned("rewrites through a link that save nothing at once")
            return
        size = len(nodes)
        withheld = inherited.union(builder.withheld.get(root, ()))
        made, relation = builder.fire(rule, instance, match, root.scope, withheld)
        if instance.is_draft and relation is Relation.EQUAL:
            relation = Relation.REFINES
        is_tensor = made.head.type.kind == "tensor"
        if is_tensor and (new := nodes[size:]):
            note_uses(new, [made], root)
            if root in self._searches or (len(match.ops) == 1 and not rule.merges):
                depth = self._searches.get(root, 0) + (not takes_part(root))
                self._searches.update(dict.fromkeys(new, max(depth, 1)))
            if rule.only_shortens and takes_part(made) and not takes_part(root):
                self._shared_parts.add(made)
            self._follow(root, new)
        if builder.journal is not None:
            self.firings.append(Firing(rule, root, made, builder.report.iterations))
        if made is root:
            return
        classes.matched.update(_nodes_of(instance, match))
        if made.head.type.is_shaped and not rule.merges:
            classes.matched.update(_bypassed(instance, match.right))
        if rule.arrow != "<=>":
            classes.superseded.add(root)
        self.graph.record(root, made, relation, made.id >= size)

    def _inherited(self, instance: Term, match: Match) -> frozenset[str]:
        """An op that measures a rounding keeps it, also where a helper reads through it or a rule builds it anew."""
        read = (*map(original, match.ops), *_bypassed(instance, match.right))
        withheld = self.builder.withheld
        return REGROUPING.intersection(
            name for each in read if isinstance(each, ENode) for name in withheld.get(each, ())
        )

    def _saves(self, match: Match) -> bool:
        """Through a link nothing merges, so a rule that only moves an op would copy all that lies downstream."""
        costs = self.builder.costs
        new = [costs[each.head] for each in drafted(match.right) if not each.head.constant]
        return sum(new) < sum([costs[each.head] for each in match.ops])

    def _follow(self, root: ENode, new: list[ENode]) -> None:
        """A slice that has moved onto an op of the input goes on at once, or each op would take an iteration."""
        for made in new:
            is_lower = made.key == root.key and made.args and made.args[0].id < min(root.args[0].id, self.input_size)
            if is_lower and takes_part(made):
                self.search.visit_as_it_stands(made)

    def _drop_links_under_tests(self) -> None:
        """A node may come to feed a test for NaN after a rule has fired on it, by a merge or by a link."""
        erasing, links = self.builder.options.allow & ERASING, self.classes.links
        reached = self.classes.reached(
            (node for node, withheld in self.builder.withheld.items() if erasing <= withheld),
            (link for link in links if link.relation is not Relation.ERASES),
        )
        links[:] = [link for link in links if link.relation is not Relation.ERASES or link.source not in reached]


def _nodes_of(instance: Term, match: Match) -> list[ENode]:
    """The nodes that a match read, with the sources of the links that it looked through."""
    found = [node for each in match.ops if isinstance(node := original(each), ENode)]
    if instance.is_draft:
        found += [arg for each in match.ops if type(each) is Instance for arg in each.node.args if arg.eclass]
    return found


def _bypassed(left: Term, right: Term) -> list[ENode]:
    """The ops under a match that a helper read through, so that extraction knows of what the right side saves."""
    kept = {original(arg) for each in drafted(right) for arg in each.args} or {original(right)}
    found = {arg: None for arg in map(original, left.args) if isinstance(arg, ENode) and arg.args and arg not in kept}
    pending = deque(found)
    while pending and len(found) < MOST_BYPASSED:
        operands = pending.popleft().args[:MOST_BYPASSED]
        new = [arg for arg in operands if arg.args and arg not in kept and arg not in found]
        found.update(dict.fromkeys(new))
        pending += new
    return list(found)
