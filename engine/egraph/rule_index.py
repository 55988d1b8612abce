"""The rules of one run, indexed by where they act and by what they match."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from congrue.engine.heads import Head
from congrue.engine.language.outlines import OperandTest, Outline, operand_test
from congrue.engine.language.rule import Rule
from congrue.engine.language.runtime import has_floats
from congrue.engine.memory import cached_for_run
from congrue.engine.terms import RESULT, Term

type Signature = tuple[str, ...]  # the key of an op, then those of its operands
type Candidates = list[tuple[OperandTest | None, Rule]]


class RootRules:
    """The rules that start with one op."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules

    @cached_property
    def needing_permission(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.needs]

    @cached_property
    def _needs(self) -> list[tuple[set[str], Rule]]:
        return [({each.key for each in rule.outline.operands if each.key}, rule) for rule in self.rules]

    def admitting(self, keys: Sequence[str]) -> Candidates:
        """The rules that could match if the operands have these keys."""
        present = set(keys)
        found = [rule for needed, rule in self._needs if needed <= present and rule.outline.admits(keys)]
        return [(operand_test(rule.outline), rule) for rule in found]

    @cached_property
    def lookups(self) -> dict[str, list[Rule]]:
        """The rules that look into one operand, by the op that they ask of it."""
        found: dict[str, list[Rule]] = {}
        for rule in self.rules:
            if len(inner := _inner_ops(rule.outline)) == 1:
                found.setdefault(inner[0].key, []).append(rule)
        return found

    @cached_property
    def joins(self) -> dict[Outline, list[Rule]]:
        """The rules that look into several, by pattern."""
        found: dict[Outline, list[Rule]] = {}
        for rule in self.rules:
            if len(_inner_ops(rule.outline)) > 1:
                found.setdefault(rule.outline, []).append(rule)
        return found

    @cached_property
    def joined_keys(self) -> list[tuple[set[str], Outline]]:
        """Each of those patterns, with the keys that it asks of the root's operands."""
        return [({each.key for each in outline.operands if each.key}, outline) for outline in self.joins]

    @cached_property
    def depth(self) -> int:
        """Of the deepest join."""
        return max([outline.depth for outline in self.joins], default=0)


class Plan(NamedTuple):
    """The rules that may match an op, to judge by its signature."""

    at_once: Candidates  # as its node is made
    searched: Candidates  # during saturation


class RuleIndex(dict[Signature, Plan]):
    def __init__(self, rules: Iterable[Rule] = (), folds: bool = False) -> None:
        self.folds = folds
        by_root: dict[str, list[Rule]] = {}
        # An op that a user's rule looks for must reach the e-graph, so the library's eager rules leave it be.
        self._wanted: set[str] = set()
        ordered = sorted(rules, key=lambda rule: (not rule.collapses, rule.file.is_built_in))
        self.ranks = {rule: rank for rank, rule in enumerate(ordered)}
        for rule in ordered:
            by_root.setdefault(rule.root, []).append(rule)
            if not rule.file.is_built_in:
                self._wanted.update(each.key for each in rule.outline.walk())
        self.roots = {key: RootRules(rules) for key, rules in by_root.items()}
        self._looking: dict[tuple[str, Signature], Candidates] = {}

    def __missing__(self, signature: Signature) -> Plan:
        found = self.roots[signature[0]].admitting(signature[1:]) if signature[0] in self.roots else []
        plan = self[signature] = Plan(
            [each for each in found if self._acts_at_once(each[1])],
            [each for each in found if not _is_settled_at_once(each[1])],
        )
        return plan

    def looking_into(self, key: str, term: Term) -> Candidates:
        """The rules for this term that look into one operand, and ask for this op there."""
        signature = signature_of(term)
        found = self._looking.get((key, signature))
        if found is None:
            wanted = self.roots[term.key].lookups[key]
            found = self._looking[key, signature] = [each for each in self[signature].searched if each[1] in wanted]
        return found

    def _acts_at_once(self, rule: Rule) -> bool:
        return rule.collapses or (rule.is_eager and not (rule.file.is_built_in and rule.root in self._wanted))


class Shortlist:
    """The rules that are still worth trying on the ops of one head whose operands have the same keys and constants."""

    __slots__ = ("_for_the_head", "at_once", "folds_first", "folds_last", "hopeless", "searched")

    def __init__(self, plan: Plan, for_the_head: set[Rule]) -> None:
        """`for_the_head` holds the rules that fail on this head whatever its operands are."""
        self._for_the_head, self.hopeless = for_the_head, set(for_the_head)
        self.at_once = [each for each in plan.at_once if each[1] not in for_the_head]
        self.searched = [each for each in plan.searched if each[1] not in for_the_head]
        self.folds_first = self.folds_last = False  # before the rules in `at_once`, or after them

    def give_up(self, rule: Rule) -> None:
        """A loop over one of the lists may be under way, so they are replaced and not changed."""
        self.hopeless.add(rule)
        self.at_once = [each for each in self.at_once if each[1] is not rule]
        self.searched = [each for each in self.searched if each[1] is not rule]
        if not any([operand.key for operand in rule.outline.operands]):
            self._for_the_head.add(rule)


class Shortlists(dict[tuple[Any, ...], Shortlist]):
    """By a head, and the key or the constant of each operand. Most rules fail on those alone."""

    def __init__(self, index: RuleIndex, allow: frozenset[str] = frozenset()) -> None:
        self.index, self.allow = index, allow
        self._hopeless: dict[Head, set[Rule]] = {}

    def _barred(self, head: Head) -> set[Rule]:
        """Asked here, a rule that lacks a permission is never compiled, and its helpers are never imported."""
        rules, granted = self.index.roots.get(head.key), self.allow | head.flags
        if not (rules and rules.needing_permission and has_floats(head)):
            return set()
        return {rule for rule in rules.needing_permission if not rule.needs <= granted}

    def __missing__(self, outside: tuple[Any, ...]) -> Shortlist:
        head, *operands = outside
        if head not in self._hopeless:
            self._hopeless[head] = self._barred(head)
        plan = self.index[head.key, *[each if type(each) is str else "const" for each in operands]]
        found = self[outside] = Shortlist(plan, self._hopeless[head])
        if self.index.folds and (head.op is RESULT or str not in map(type, operands)):
            # A rule moves a splat far more cheaply than the interpreter does, and JAX broadcasts every scalar.
            is_splat = len(operands) == 1 and head.op is not RESULT and operands[0].bits is not None
            found.folds_last = is_splat and operands[0].type.shape != head.type.shape
            found.folds_first = not found.folds_last
        return found

    def of(self, term: Term) -> Shortlist:
        return self[term.head, *[arg.head.constant or arg.key for arg in term.args]]


@cached_for_run(4)
def shared_shortlists(
    rules: tuple[Rule, ...], folds: bool, allow: frozenset[str], index_width: int | None
) -> Shortlists:
    """One for all the pieces of an input. What it has learned holds only at one index width."""
    return Shortlists(RuleIndex(rules, folds), allow)


def signature_of(term: Term) -> Signature:
    args = term.args
    return (term.key, args[0].key, args[1].key) if len(args) == 2 else (term.key, *[arg.key for arg in args])


def _inner_ops(outline: Outline) -> list[Outline]:
    return [each for each in outline.walk() if each.kind == "op"][1:]


def _is_settled_at_once(rule: Rule) -> bool:
    """Whether it had its chance when the node was made. One that looks further may match once classes have merged."""
    return rule.collapses and all(each.kind != "op" and not each.name for each in rule.outline.operands)
