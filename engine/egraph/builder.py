"""Makes terms: each is simplified by the rules that offer no choice, then shared with any twin in scope.

The input and every right side come through here, so a cascade of collapses takes one pass.
"""

import math
import time
from collections import defaultdict
from typing import Any

from congrue.engine.analysis.uses import original
from congrue.engine.cost import Costs
from congrue.engine.egraph.report import Entry, Report
from congrue.engine.egraph.rule_index import Selection
from congrue.engine.egraph.scopes import Scope
from congrue.engine.heads import Head, constant_head, intern_head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.language.rule import NO_PERMISSIONS, Match, Rule
from congrue.engine.language.runtime import permitted
from congrue.engine.ops import Effect, IllTyped, elements
from congrue.engine.options import FOLD, Options
from congrue.engine.permissions import ERASING, FREEDOMS
from congrue.engine.terms import LEAF, RESULT, Term, drafted

MOST_FOLDED_ELEMENTS = 2048
MOST_FOLDED_WORK = 1 << 20
# Eager rules may undo each other; past this depth the term is left to the e-graph.
MOST_NESTED_REWRITES = 24
MOST_REWRITES_PER_TERM = 1000
# Classes of op that an eager rule may add at no charge: a cast has to travel until it meets its opposite.
_FREE = frozenset({"retyping", "literal"})


class Builder:
    def __init__(self, selection: Selection, options: Options, costs: Costs, report: Report, has_index: bool) -> None:
        self.selection, self.options, self.costs, self.report = selection, options, costs, report
        self.both_widths = has_index and options.index_width is None
        self.deadline = math.inf  # after it, terms are only shared
        self.terms: list[Term] = []
        self.is_exact = True  # cleared by any rewrite that may not merge classes
        self.may_gamble = True  # whether eager rules may add the free classes of op
        self.has_gambled = False
        self.reused: set[Term] = set()  # those with several uses, once an op with a freedom has been read
        # The granted permissions that terms have to do without, and those that the term now being made has to.
        self.withheld: dict[Term, frozenset[str]] = {}
        self.withholding = NO_PERMISSIONS
        self.has_erased = False  # set by a rewrite that may have erased a NaN or an infinity, if any are withheld
        self.journal: list[Entry] | None = [] if options.explain else None
        # With `explain`, for the explorer: the rule that made each term, and the time spent matching each rule.
        self.makers: dict[int, str] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        self.matches = self._timed_matches if options.explain else Rule.matches
        self._shared: dict[tuple[Any, ...], Term] = {}
        self._folded: dict[tuple[Head, ...], list[Head] | None] = {}
        self._depth = self._fuel = 0

    def leaf(self, value: Value, scope: Scope) -> Term:
        made = Term(intern_head(LEAF, {}, (), value.type))
        made.id, made.scope, made.source = len(self.terms), scope, value
        self.terms.append(made)
        return made

    def add(self, head: Head, args: tuple[Term, ...], scope: Scope, source: Op | None = None) -> Term:
        """A term that refines this op, for use in this scope."""
        identity: tuple[Any, ...]
        signature: tuple[Any, ...]
        if len(args) == 2:
            first, second = args
            swapped = head.op.commutative and first.id > second.id
            identity = (head, second, first) if swapped else (head, first, second)
            signature = (head.key, first is second, first.key, second.key)
        else:
            identity = (head, *args)
            signature = (head.key, len(args) > 1 and args[0] is args[1], *[arg.key for arg in args])
            if head.constant:
                scope = scope.home
        twin = self._shared.get(identity)
        if twin is not None:
            found = twin.scope
            if found is scope or (found.is_open and found.home is scope.home and head.op.effect is not Effect.PINNED):
                return twin
            if own := self._shared.get((scope, identity)):
                return own
        made = Term(head, args)
        if args and signature[-1] != "const" and head.op is not RESULT:
            pass
        elif self.selection.folds and not head.constant and (folded := self._fold(made, scope)):
            return folded
        rules = self.selection.at_once.get(signature)
        if rules is None:
            rules = self.selection.index(signature)
        if rules and (simpler := self._simplify(made, rules, scope)):
            return simpler
        made.id, made.scope, made.source = len(self.terms), scope, source
        self.terms.append(made)
        if twin is not None:
            self._shared[twin.scope, identity] = twin
        self._shared[identity] = made
        return made

    def take(self, draft: Term, scope: Scope, taken: dict[Term, Term] | None = None) -> Term:
        """Add what a rule built."""
        if draft.id >= 0:
            return draft
        if draft.source is not None:  # a matched subterm, which stands for its class
            return draft.source
        taken = {} if taken is None else taken
        if draft not in taken:
            args = tuple([self.take(arg, scope, taken) for arg in draft.args])
            if self.journal is not None and args != draft.args:
                self.journal.append(Entry(None, draft, Term(draft.head, args), self.is_exact))
            taken[draft] = self.add(draft.head, args, scope)
        return taken[draft]

    def fire(self, rule: Rule, before: Term, match: Match, scope: Scope) -> Term:
        after, saw_flags, matched = match
        self.report.fired[rule.name] += 1
        # What only the ops' own flags allow must not spread to their unflagged equals.
        if not (rule.merges and saw_flags and (rule.needs <= self.options.allow or not before.head.flags)):
            self.is_exact = False
        if self.withheld and self._relies_on(ERASING, rule, match):
            self.is_exact, self.has_erased = False, True
        if self.journal is None:
            return self.take(after, scope)
        self.journal.append(Entry(rule, before, after, self.is_exact, matched))
        first = len(self.terms)
        return self._credited(rule.name, first, self.take(after, scope))

    def _credited(self, maker: str, first: int, made: Term) -> Term:
        for number in range(first, len(self.terms)):
            self.makers.setdefault(number, maker)
        return made

    def _timed_matches(self, rule: Rule, term: Term, allow: frozenset[str], *, both_widths: bool) -> list[Match]:
        _ = rule.matcher  # compiled on first use, which is no part of the search
        start = time.perf_counter()
        found = rule.matches(term, allow, both_widths=both_widths)
        self.seconds[rule.name] += time.perf_counter() - start
        return found

    def _relies_on(self, granted: frozenset[str], rule: Rule, match: Match) -> bool:
        return not (granted.isdisjoint(rule.needs) or permitted(rule.needs, self.options.allow - granted, match[2]))

    def is_withheld(self, rule: Rule, match: Match) -> bool:
        """Whether one of the matched ops has to do without a permission that the rule needs."""
        if not (rule.needs and (self.withheld or self.withholding)):
            return False
        terms = [each for node in map(original, match[2]) for each in (node, *node.equals)]
        return self._relies_on(self.withholding.union(*[self.withheld.get(each, ()) for each in terms]), rule, match)

    def may_fire(self, match: Match, scope: Scope) -> bool:
        if self.reused and self._splits_a_choice(match[2]):
            return False
        # A collective never leaves its block: none may be made here out of one that stands elsewhere.
        for node in match[2]:
            if node.head.op.effect is Effect.PINNED and (node.scope or scope) is not scope:
                return not any(new.head.op.effect is Effect.PINNED for new in drafted(match[0]))
        return True

    def _splits_a_choice(self, matched: tuple[Term, ...]) -> bool:
        """Looking through a fast-math op assumes one of its results, while its other users may get another.

        That shows only if the root does not have the same freedom.
        """
        root, *inner = matched
        own = root.head.flags | self.options.allow
        if all(node.head.flags & FREEDOMS <= own for node in inner):
            return False
        return any(not self.reused.isdisjoint((each, *each.equals)) for each in map(original, inner))

    def _simplify(self, term: Term, rules: list[Rule], scope: Scope) -> Term | None:
        if not self._depth:
            self._fuel = MOST_REWRITES_PER_TERM
        for rule in rules:
            if self._is_late():
                return None
            for match in self.matches(rule, term, self.options.allow, both_widths=self.both_widths):
                if rule.needs and self.is_withheld(rule, match):
                    continue
                if rule.collapses:
                    if self.may_fire(match, scope):
                        return self.fire(rule, term, match, scope)
                elif self._pays_at_once(term, match, scope):
                    self._depth += 1
                    self._fuel -= 1
                    try:
                        return self.fire(rule, term, match, scope)
                    finally:
                        self._depth -= 1
        return None

    def _is_late(self) -> bool:
        if time.monotonic() <= self.deadline:
            return False
        self.report.hit("time")
        return True

    def _pays_at_once(self, term: Term, match: Match, scope: Scope) -> bool:
        after = match[0]
        if self._depth >= MOST_NESTED_REWRITES or self._fuel <= 0:
            return False
        if after.head is term.head and after.args == term.args:
            return False
        heads = [new.head for new in drafted(after)]
        cost = sum(self.costs[head] for head in heads if not head.constant and _FREE.isdisjoint(head.op.classes))
        if cost > self.costs[term.head] or not self.may_fire(match, scope):
            return False
        if sum(self.costs[head] for head in heads if not head.constant) > self.costs[term.head]:
            self.has_gambled = self.may_gamble
            return self.may_gamble
        return True

    def _fold(self, term: Term, scope: Scope) -> Term | None:
        whole, position = (term.args[0], term.attrs["index"]) if term.head.op is RESULT else (term, 0)
        if term.type.kind == "results" or not all(arg.head.constant for arg in whole.args):
            return None
        heads = (whole.head, *[arg.head for arg in whole.args])
        if heads not in self._folded:
            if self._is_late():
                return None
            self._folded[heads] = self.evaluate(whole)
        if (results := self._folded[heads]) is None:
            return None
        self.report.fired[FOLD] += 1
        # A folded float may be an ulp off, unless it was only moved.
        self.is_exact &= (term.type.is_integer or not whole.head.op.work(whole.head).flops) and not whole.head.flags
        if self.journal is not None:
            self.journal.append(Entry(FOLD, term, Term(results[position]), self.is_exact, (whole,)))
            return self._credited(FOLD, len(self.terms), self.add(results[position], (), scope))
        return self.add(results[position], (), scope)

    def evaluate(self, term: Term) -> list[Head] | None:
        head, op = term.head, term.head.op
        constants = [arg.constant for arg in term.args if arg.constant]
        if head.annotations or op.meaning is None or op.effect is Effect.PINNED:
            return None
        is_splat = "elementwise" in op.classes and all(each.bits is not None for each in constants)
        has_constants = all(type.is_static or (is_splat and type.kind == "vector") for type in head.types)
        if not has_constants or not all(each.is_decoded for each in constants):
            return None
        if not is_splat:
            read = sum(map(elements, head.operand_types))
            if elements(head.type) > MOST_FOLDED_ELEMENTS or read + op.work(head).flops > MOST_FOLDED_WORK:
                return None
        from congrue.engine.semantics.folding import fold

        try:
            results = fold(head, constants, self.options.index_width)
            return None if results is None else [constant_head(result, op.constant_op) for result in results]
        except IllTyped:
            return None
