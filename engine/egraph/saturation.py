"""Runs the rules that offer a choice: egglog finds the matches, and guards and right sides are worked out here.

Because every new node passes through Python, the limits hold to the node, and each firing is known.
"""

import sys
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from congrue.engine.analysis.uses import note_uses, original
from congrue.engine.egraph.builder import Builder
from congrue.engine.egraph.classes import Classes
from congrue.engine.egraph.database import MOST_COLUMNS, EGraph
from congrue.engine.egraph.report import Entry
from congrue.engine.egraph.rule_index import keys_of
from congrue.engine.language.rule import NO_PERMISSIONS, Match, Outline, Rule
from congrue.engine.ops import elements
from congrue.engine.permissions import ERASING
from congrue.engine.terms import Term, drafted

# In one iteration a rule may add this many nodes more than the input has; its other matches wait.
GROWTH_PER_ITERATION = 1000
# Matches multiply with the sizes of classes, so a full class takes further equals as links, which patterns do not see.
LARGEST_CLASS = 24
# egglog cannot be stopped within a search, so one that could find more matches for a pattern is not begun.
MOST_MATCHES = 300_000
MOST_BYPASSED = 256
# Offers on offers multiply, so deeper ones wait for the next round, in which only those that were taken are left.
DEEPEST_OFFER = 2
# Extracting, placing and writing take about this long per term, and the time limit has to cover them.
SECONDS_TO_FINISH = 10e-6
SECONDS_BETWEEN_MEMORY_CHECKS = 0.002


def _peak_megabytes() -> float:
    try:
        import resource
    except ImportError:  # on Windows, where the limit on nodes alone bounds memory
        return 0.0
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _takes_part(term: Term) -> bool:
    """Whether this op only picks some elements of its first operand, as a slice or a gather does."""
    is_smaller = bool(term.args) and elements(term.type) < elements(term.args[0].type)
    return is_smaller and not term.head.op.work(term.head).flops


def _bypassed(left: Term, right: Term) -> list[Term]:
    """The ops under a match that a helper read through, so that extraction knows of what the right side saves."""
    kept = {original(arg) for each in drafted(right) for arg in each.args} or {original(right)}
    found = dict.fromkeys(arg for arg in map(original, left.args) if arg.args and arg not in kept)
    pending = deque(found)
    while pending and len(found) < MOST_BYPASSED:
        new = [
            arg for arg in pending.popleft().args[:MOST_BYPASSED] if arg.args and arg not in kept and arg not in found
        ]
        found.update(dict.fromkeys(new))
        pending += new
    return list(found)


class Firing(NamedTuple):
    rule: Rule
    root: Term
    made: Term
    iteration: int


class Saturation:
    def __init__(self, builder: Builder, deadline: float) -> None:
        self.builder, self.deadline = builder, deadline
        self.classes = Classes(builder.terms)
        self.input_size = 0
        self.is_saturated = False
        self.firings: list[Firing] = []  # with `explain`
        self.milestones: list[tuple[int, int, int]] = []  # the numbers of terms, merges and links after each iteration
        self._keys: set[str] = set()
        self._unreached: list[tuple[set[str], Outline, list[Rule]]] = []
        self._watched: dict[int, tuple[Outline, list[Rule]]] = {}
        self._by_ops: dict[tuple[str, str | None], list[int]] = {}  # the patterns, by root op and first operand's
        self.instances: dict[tuple[Any, ...], Term] = {}
        self._whole: dict[Term, Term] = {}  # the instances of wide ops, while the classes stay as they are
        self._tried: set[tuple[int, Term]] = set()
        self._waiting: dict[Rule, deque[tuple[Term, Term]]] = {}
        # What helpers built, of which extraction takes little. Its equal forms can wait until the next round.
        self._offered: dict[Term, int] = {}  # with how many offers lie between it and the input
        self._erasing: set[int] = set()  # the numbers of the links that may erase a NaN or an infinity
        self._unions: list[tuple[int, int]] = []
        self._next_memory_check = 0.0
        self._egraph: EGraph | None = None  # made once some pattern can match
        self._loaded = 0
        self._most_megabytes = 0.0

    def preload(self) -> None:
        """Have egglog search the terms so far, while more are being encoded."""
        if egraph := self._load():
            egraph.start_search()

    def run(self, roots: Iterable[Term] = ()) -> Classes:
        self.input_size = len(self.builder.terms)
        self._most_megabytes = _peak_megabytes() + self.builder.options.max_memory
        try:
            if not self._is_exhausted() and (egraph := self._load()):
                note_uses(self.builder.terms, roots)
                self._iterate(egraph)
        except TimeoutError:
            self.builder.report.hit("time")
        if self._erasing:
            self._drop_links_under_tests()
        return self.classes

    def _drop_links_under_tests(self) -> None:
        """A term may come to feed a test for NaN after a rule has fired on it, by a merge or by a link."""
        erasing, links = self.builder.options.allow & ERASING, self.classes.links
        reached = self.classes.reached(
            (term for term, withheld in self.builder.withheld.items() if erasing <= withheld),
            (link for number, link in enumerate(links) if number not in self._erasing),
        )
        links[:] = [link for number, link in enumerate(links) if number not in self._erasing or link[0] not in reached]

    def close(self) -> None:
        if self._egraph:
            self._egraph.close()
            self._egraph = None

    def _load(self) -> EGraph | None:
        terms = self.builder.terms
        reached = self._reach(terms[self._loaded :])
        if reached and not self._egraph:
            self._egraph = EGraph(self.deadline)
        if self._egraph:
            for outline, rules in reached:
                number = self._egraph.watch(outline)
                self._watched[number] = outline, rules
                first = outline[4][2] if len(outline) > 4 and outline[4][0] == "op" else None
                self._by_ops.setdefault((outline[2], first), []).append(number)
            self._egraph.add(terms[self._loaded :])
            self._loaded = len(terms)
        return self._egraph

    def _iterate(self, egraph: EGraph) -> None:
        builder, terms = self.builder, self.builder.terms
        for _ in range(builder.options.max_iterations):
            if self._is_exhausted():
                return
            builder.report.iterations += 1
            self._load()
            while self._unions:
                egraph.union(*self._unions.pop())
            self._merge_congruent([(terms[first], terms[second]) for first, second in egraph.rebuild()])
            most = MOST_MATCHES + 4 * self.input_size
            if any(self.classes.may_exceed(o, egraph.added.get(o[2], []), most) for o, _ in self._watched.values()):
                builder.report.hit("matches")
                return
            self._enqueue(egraph.search())
            self._apply()
            self.milestones.append((len(terms), len(self.classes.merges), len(self.classes.links)))
            if builder.options.on_iteration:
                builder.options.on_iteration(self)
            if self._loaded == len(terms) and not self._unions and not any(self._waiting.values()):
                self.is_saturated = True
                return
        builder.report.hit("iterations")

    def _reach(self, terms: list[Term]) -> list[tuple[Outline, list[Rule]]]:
        """The patterns whose ops are all there, now that these terms are."""
        for key in sorted({term.key for term in terms} - self._keys):
            self._keys.add(key)
            self._unreached += [
                (set(keys_of(o)), o, rules) for o, rules in self.builder.selection.in_egraph(key).items()
            ]
        reached = [(outline, rules) for keys, outline, rules in self._unreached if keys <= self._keys]
        self._unreached = [entry for entry in self._unreached if not entry[0] <= self._keys]
        return reached

    def _merge_congruent(self, pairs: list[tuple[Term, Term]]) -> None:
        """Operands first, so that the journal can give the reason for each."""
        journal, leader = self.builder.journal, self.classes.leader
        while pairs:
            later = []
            for first, second in pairs:
                if journal is not None:
                    orders = (second.args, second.args[::-1])[: 1 + first.head.op.commutative]
                    alike = [args for args in orders if list(map(leader, args)) == list(map(leader, first.args))]
                    if not alike:
                        later.append((first, second))
                        continue
                    journal.append(Entry(None, first, Term(second.head, alike[0]), True))
                self.classes.merge(first, second)
            assert len(later) < len(pairs)
            pairs = later

    def _is_out_of_memory(self) -> bool:
        """Asking costs a system call, which is dearer than a match."""
        if time.monotonic() < self._next_memory_check:
            return False
        if _peak_megabytes() > self._most_megabytes:
            return True
        self._next_memory_check = time.monotonic() + SECONDS_BETWEEN_MEMORY_CHECKS
        return False

    def _is_exhausted(self) -> bool:
        if len(self.builder.terms) - self.input_size >= self.builder.options.max_nodes:
            self.builder.report.hit("nodes")
        elif time.monotonic() + SECONDS_TO_FINISH * len(self.builder.terms) > self.deadline:
            self.builder.report.hit("time")
        elif self._is_out_of_memory():
            self.builder.report.hit("memory")
        else:
            return False
        return True

    def _enqueue(self, rows: list[tuple[int, ...]]) -> None:
        terms = self.builder.terms
        self._whole.clear()
        for count, (number, *nodes) in enumerate(rows):
            if not count % 256 and self._is_exhausted():
                return
            self._wait(number, terms[nodes[0]], self._instance(self._watched[number][0], iter(nodes)))

    def _wait(self, number: int, root: Term, instance: Term) -> None:
        if (number, instance) not in self._tried:
            self._tried.add((number, instance))
            depth = self._offered[root] if root in self._offered and not _takes_part(root) else 0
            for rule in self._watched[number][1]:
                if depth < (1 if rule.merges else DEEPEST_OFFER) or rule.collapses or not rule.file.is_built_in:
                    self._waiting.setdefault(rule, deque()).append((root, instance))

    def _instance(self, outline: Outline, nodes: Iterator[int]) -> Term:
        """A match as one plain term: the matched ops, with each other operand's class given by its leader."""
        term = self.builder.terms[next(nodes)]
        # Each user of a wide op may match it, and must not pay for all its operands again.
        if len(term.args) > MOST_COLUMNS and not any(each[0] == "op" and each[2] != "const" for each in outline[4:]):
            if term not in self._whole:
                self._whole[term] = self._with_operands(term, outline, nodes)
            return self._whole[term]
        return self._with_operands(term, outline, nodes)

    def _with_operands(self, term: Term, outline: Outline, nodes: Iterator[int]) -> Term:
        leader = self.classes.leader
        classes = [leader(arg) for arg in term.args] if self.classes.leaders else term.args
        args = list(classes)
        for operand in outline[4:]:
            if operand[0] == "op" and operand[2] != "const":
                inner = self._instance(operand, nodes)
                if inner.id < 0:
                    # Two patterns may have matched one class: the first place not yet taken, and all after it.
                    places = [place for place, each in enumerate(classes) if each is inner.source]
                    taken = sum(args[place].id < 0 for place in places) > 0
                    for place in places[taken:]:
                        args[place] = inner
        if term.id not in self.classes.leaders and tuple(args) == term.args:
            return term
        identity = (term.head, leader(term), *args)
        if identity not in self.instances:
            made = self.instances[identity] = Term(term.head, tuple(args))
            made.scope, made.source = term.scope, leader(term)
            if self.builder.journal is not None:
                self.builder.journal.append(Entry(None, term, made, True))
        return self.instances[identity]

    def _apply(self) -> None:
        builder, terms = self.builder, self.builder.terms
        grown: Counter[str] = Counter()
        quota = GROWTH_PER_ITERATION + self.input_size
        while ready := [rule for rule in self._waiting if grown[rule.name] < quota and not self._is_exhausted()]:
            for rule in sorted(ready, key=lambda rule: not rule.collapses):
                queue = self._waiting[rule]
                while queue and grown[rule.name] < quota and not self._is_exhausted():
                    root, instance = queue.popleft()
                    for match in builder.matches(
                        rule, instance, builder.options.allow, both_widths=builder.both_widths
                    ):
                        before = len(terms)
                        self._fire(rule, root, instance, match)
                        grown[rule.name] += len(terms) - before
                        for made in terms[before:] if root.head.type.kind == "tensor" else ():
                            self._follow(root, made)
                if not queue:
                    del self._waiting[rule]
        builder.report.grown.update(grown)

    def _follow(self, root: Term, made: Term) -> None:
        """An op that takes a part, once moved onto an older operand, goes on at once: a layer is not an iteration."""
        if made.key != root.key or not made.args or made.args[0].id >= min(root.args[0].id, self.input_size):
            return
        if _takes_part(made):
            for operand in (made.args[0].key, None):
                for number in self._by_ops.get((made.key, operand), ()):
                    self._wait(number, made, made)

    def _fire(self, rule: Rule, root: Term, instance: Term, match: Match) -> None:
        builder, classes = self.builder, self.classes
        if (match[0].head is instance.head and match[0].args == instance.args) or not builder.may_fire(
            match, root.scope
        ):
            return
        if builder.is_withheld(rule, match):
            return
        builder.is_exact, builder.has_erased = True, False
        builder.withholding = builder.withheld.get(root, NO_PERMISSIONS)
        before = len(builder.terms)
        made = builder.fire(rule, instance, match, root.scope)
        builder.withholding = NO_PERMISSIONS
        if made.head.type.kind == "tensor":
            note_uses(builder.terms[before:], [made], root)
            if root in self._offered or (len(match[2]) == 1 and not rule.merges):
                depth = self._offered.get(root, 0) + (not _takes_part(root))
                self._offered.update(dict.fromkeys(builder.terms[before:], max(depth, 1)))
        if builder.journal is not None:
            self.firings.append(Firing(rule, root, made, builder.report.iterations))
        if made is root:
            return
        classes.matched.update([node if node.id >= 0 else node.source for node in match[2]])
        if made.head.type.kind == "tensor" and not rule.merges:
            classes.matched.update(_bypassed(instance, match[0]))
        if rule.arrow != "<=>":
            classes.superseded.add(root)
        first, second = classes.leader(root), classes.leader(made)
        if first is second:
            return
        has_room = len(first.equals) + len(second.equals) + 2 <= LARGEST_CLASS
        if builder.is_exact and has_room and made.scope is root.scope and not made.constant:
            classes.merge(root, made)
            self._unions.append((root.id, made.id))
        else:
            if builder.has_erased:
                self._erasing.add(len(classes.links))
            classes.links.append((root, made))
