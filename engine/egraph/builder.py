"""Makes nodes: an op is shared with a twin in scope, or else folded or simplified by the rules that offer no choice.

The input and every right side come through here, so a cascade of collapses takes one pass.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.cost import Costs
from congrue.engine.egraph.folder import fold_results
from congrue.engine.egraph.report import Entry, Report
from congrue.engine.egraph.rule_index import Shortlist, Shortlists
from congrue.engine.enodes import ENode, Leaf, Relation, Scope, leaders_seeing, original, scope_of
from congrue.engine.heads import Head, intern_head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.language.matcher import NEVER
from congrue.engine.language.rule import NO_PERMISSIONS, Match, Rule
from congrue.engine.language.runtime import permitted
from congrue.engine.ops import Effect
from congrue.engine.options import FOLD, Options
from congrue.engine.permissions import ERASING, FREEDOMS
from congrue.engine.pruning import pruned
from congrue.engine.terms import LEAF, RESULT, Term, drafted

# Eager rules may undo each other; past these bounds the term is left to the e-graph.
MOST_NESTED_REWRITES = 24
MOST_REWRITES_PER_TERM = 1000
# Classes of op that an eager rule may add at no charge: a cast has to travel until it meets its opposite.
_FREE = frozenset({"retyping", "literal"})
EQUAL = Relation.EQUAL

type Built = tuple[ENode, Relation]  # a node, and how it stands to the term that was asked for


class Builder:
    """`withheld`, wherever it is a parameter, names the granted permissions that the new node has to do without."""

    def __init__(self, shortlists: Shortlists, options: Options, costs: Costs, report: Report, has_index: bool) -> None:
        self.shortlists, self.rules = shortlists, shortlists.index
        self.options, self.costs, self.report = options, costs, report
        self.both_widths = has_index and options.index_width is None
        self.deadline = math.inf  # after it, nodes are only shared
        self.nodes: list[ENode] = []
        self.may_add_casts = True  # whether eager rules may add the free classes of op
        self.has_added_casts = False
        self.can_write: Callable[[Term], bool] | None = None  # whether a new op has a spelling in this module
        self.reused: set[ENode] = set()  # those with several uses, once an op with a freedom has been read
        self.withheld: dict[ENode, frozenset[str]] = {}
        self.journal: list[Entry] | None = [] if options.explain else None
        # With `explain`, for the explorer: the rule that made each node, and the time spent matching each rule.
        self.makers: dict[int, str] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        self.matches = self._timed_matches if options.explain else Rule.matches
        self._shared: dict[tuple[Any, ...], ENode] = {}
        self._depth = self._fuel = 0

    def leaf(self, value: Value, scope: Scope) -> ENode:
        made = Leaf(intern_head(LEAF, {}, (), value.type), len(self.nodes), scope, value)
        self.nodes.append(made)
        return made

    def add(
        self,
        head: Head,
        args: tuple[ENode, ...],
        scope: Scope,
        origin: Op | None = None,
        withheld: frozenset[str] = NO_PERMISSIONS,
        forms: tuple[ENode, ...] = (),
    ) -> Built:
        """A node that refines this op, for use in this scope.

        `forms` are the operands as a rule built them, and `args` are then the leaders of their classes.
        Eager rules look at the forms, since one that cancelled against a leader would lose what the rule meant to add.
        """
        identity: tuple[Any, ...]
        outside: tuple[Any, ...]
        if len(args) == 2:
            first, second = args
            identity = (head, second, first) if first.id > second.id and head.op.commutative else (head, first, second)
        else:
            identity = (head, *args)
            if head.constant:
                scope = scope.home
        twin = self._shared.get(identity)
        if twin is not None:
            found = twin.scope
            if found is scope or (found.is_open and found.home is scope.home and head.op.effect is not Effect.PINNED):
                return twin, EQUAL
            if own := self._shared.get((scope, identity)):
                return own, EQUAL
        if not head.constant:
            forms = forms or args
            if len(forms) == 2:
                first, second = forms
                outside = (head, first.head.constant or first.key, second.head.constant or second.key)
            else:
                outside = (head, *[form.head.constant or form.key for form in forms])
            shortlist = self.shortlists[outside]
            if shortlist.folds_first and (folded := self._fold(head, forms, scope)):
                return folded
            for fits, rule in shortlist.at_once:
                if (fits is None or fits(forms)) and (
                    simpler := self._try(rule, Term(head, forms), shortlist, scope, withheld)
                ):
                    return simpler
            if shortlist.folds_last and (folded := self._fold(head, forms, scope)):
                return folded
        made = ENode(head, args, len(self.nodes), scope, origin)
        self.nodes.append(made)
        if twin is not None:
            self._shared[twin.scope, identity] = twin
        self._shared[identity] = made
        return made, EQUAL

    def finish(self) -> None:
        """No more nodes will be made, so what only served to make them can be freed."""
        self._shared.clear()
        if self.journal is None:
            for node in self.nodes:
                node.facts = None

    def fire(self, rule: Rule, before: Term, match: Match, scope: Scope, withheld: frozenset[str]) -> Built:
        self.report.fired[rule.name] += 1
        own, first = self._relation(rule, before, match), len(self.nodes)
        if self.journal is not None:
            self.journal.append(Entry(rule, before, match.right, own is EQUAL, match.ops))
        made, relation = self._take(match.right, scope, withheld, {})
        if withheld:
            self.withhold(withheld, made, *self.nodes[first:])
        if self.journal is not None:
            self.credit(rule.name, first)
        return made, relation if relation > own else own

    def _relation(self, rule: Rule, before: Term, match: Match) -> Relation:
        allow = self.options.allow
        if self.withheld and self._relies_on(ERASING, rule, match):
            return Relation.ERASES
        # What only the ops' own flags allow must not spread to their unflagged equals.
        if rule.merges and match.is_exact and (rule.needs <= allow or not before.head.flags):
            return EQUAL
        for each in match.ops:
            if each.head.flags and not each.head.flags & FREEDOMS <= allow:
                return Relation.CHOOSES
        return Relation.REFINES

    def _take(self, term: Term, scope: Scope, withheld: frozenset[str], taken: dict[Term, Built]) -> Built:
        """Add what a rule built."""
        if not term.is_draft:
            return original(term), EQUAL  # type: ignore[return-value]
        if term in taken:
            return taken[term]
        operands, relation = [], EQUAL
        for arg in term.args:
            if type(arg) is not ENode:
                arg, below = self._take(arg, scope, withheld, taken)
                if below > relation:
                    relation = below
            operands.append(arg)
        forms = tuple(operands)
        args = tuple([form.eclass.leader if form.eclass else form for form in forms])
        if self.journal is not None:
            for taken_as in dict.fromkeys((args, forms)):
                if taken_as != term.args:
                    self.journal.append(Entry(None, term, Term(term.head, taken_as), relation is EQUAL))
        made, own = self.add(term.head, args, scope, None, withheld, forms)
        built = taken[term] = made, relation if relation > own else own
        return built

    def credit(self, maker: str, first: int) -> None:
        for number in range(first, len(self.nodes)):
            self.makers.setdefault(number, maker)

    def _timed_matches(self, rule: Rule, term: Term, allow: frozenset[str], both_widths: bool) -> Sequence[Match]:
        _ = rule.matcher  # compiled on first use, which is no part of the search
        start = time.perf_counter()
        found = rule.matches(term, allow, both_widths)
        self.seconds[rule.name] += time.perf_counter() - start
        return found

    def _relies_on(self, granted: frozenset[str], rule: Rule, match: Match) -> bool:
        return not (granted.isdisjoint(rule.needs) or permitted(rule.needs, self.options.allow - granted, match.ops))

    def withhold(self, withheld: frozenset[str], *nodes: ENode) -> None:
        for node in nodes:
            self.withheld[node] = withheld.union(self.withheld.get(node, ()))

    def is_withheld(self, rule: Rule, match: Match, withheld: frozenset[str] = NO_PERMISSIONS) -> bool:
        """Whether one of the matched ops has to do without a permission that the rule needs."""
        if not (rule.needs and (self.withheld or withheld)):
            return False
        nodes = [form for each in match.ops for form in original(each).forms if isinstance(form, ENode)]
        return self._relies_on(withheld.union(*[self.withheld.get(each, ()) for each in nodes]), rule, match)

    def may_fire(self, match: Match, scope: Scope) -> bool:
        if self.reused and self._splits_a_choice(match.ops):
            return False
        if self.can_write and not all(map(self.can_write, drafted(match.right))):
            return False
        # A collective never leaves its block: none may be made here out of one that stands elsewhere.
        for each in match.ops:
            if each.head.op.effect is Effect.PINNED and (scope_of(each) or scope) is not scope:
                return not any(new.head.op.effect is Effect.PINNED for new in drafted(match.right))
        return True

    def _splits_a_choice(self, matched: tuple[Term, ...]) -> bool:
        """Looking through a fast-math op assumes one of its results, while its other users may get another.

        That shows only if the root does not have the same freedom.
        """
        root, *inner = matched
        own = root.head.flags | self.options.allow
        if all(each.head.flags & FREEDOMS <= own for each in inner):
            return False
        nodes = [node for each in inner if isinstance(node := original(each), ENode)]
        return any(not self.reused.isdisjoint(each.forms) for each in leaders_seeing(nodes))

    def _try(
        self, rule: Rule, term: Term, shortlist: Shortlist, scope: Scope, withheld: frozenset[str]
    ) -> Built | None:
        if self._is_late():
            return None
        found = self.matches(rule, term, self.options.allow, self.both_widths)
        if found is NEVER:
            shortlist.give_up(rule)
        for match in found:
            if rule.needs and self.is_withheld(rule, match, withheld):
                continue
            if not self._depth:
                self._fuel = MOST_REWRITES_PER_TERM
            if rule.collapses:
                if self.may_fire(match, scope):
                    return self.fire(rule, term, match, scope, withheld)
            elif self._pays_at_once(term, match, scope):
                self._depth += 1
                self._fuel -= 1
                try:
                    return self.fire(rule, term, match, scope, withheld)
                finally:
                    self._depth -= 1
        return None

    def _is_late(self) -> bool:
        if time.monotonic() <= self.deadline:
            return False
        self.report.hit("time")
        return True

    def _pays_at_once(self, term: Term, match: Match, scope: Scope) -> bool:
        if match.right.head is term.head and match.right.args == term.args:
            return False
        if self._depth >= MOST_NESTED_REWRITES or self._fuel <= 0:
            pruned("the end of a long run of eager rules")
            return False
        charged = free = 0
        for new in drafted(match.right):
            if not new.head.constant:
                if _FREE.isdisjoint(new.head.op.classes):
                    charged += self.costs[new.head]
                else:
                    free += self.costs[new.head]
        if charged > self.costs[term.head] or not self.may_fire(match, scope):
            return False
        if charged + free > self.costs[term.head]:
            self.has_added_casts = self.may_add_casts
            return self.may_add_casts
        return True

    def _fold(self, head: Head, args: tuple[ENode, ...], scope: Scope) -> Built | None:
        for arg in args[0].args if head.op is RESULT else args:
            if not arg.head.constant:
                return None
        if head.type.kind == "results" or self._is_late():
            return None
        term = Term(head, args)
        whole, position = (args[0], head.attrs["index"]) if head.op is RESULT else (term, 0)
        if (results := fold_results(whole, self.options.index_width)) is None:
            return None
        self.report.fired[FOLD] += 1
        # A folded float may be an ulp off, unless it was only moved.
        is_rounded = not head.type.is_integer and whole.head.op.work(whole.head).flops
        relation = Relation.CHOOSES if is_rounded else Relation.REFINES if whole.head.flags else EQUAL
        first, (made, _) = len(self.nodes), self.add(results[position], (), scope)
        if self.journal is not None:
            self.journal.append(Entry(FOLD, term, Term(results[position]), relation is EQUAL, (whole,)))
            self.credit(FOLD, first)
        return made, relation
