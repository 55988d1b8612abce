"""Looks for instances that one case of a rule rewrites, and judges them."""

import itertools
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from typing import Any

from congrue.engine.generation.bias import Bias, BiasedRandom
from congrue.engine.generation.op_samples import MISFIT
from congrue.engine.heads import Decoder
from congrue.engine.ir.nodes import Block, Op
from congrue.engine.ir.types import Type, index_width
from congrue.engine.language.matcher import Miss
from congrue.engine.language.rule import Rule
from congrue.engine.ops import OpDef, user_ops
from congrue.engine.semantics.lanes import NOT_UNIFORM
from congrue.engine.terms import Term, postorder
from congrue.engine.verification.batches import Effort
from congrue.engine.verification.claims import Claim
from congrue.engine.verification.instances import Instance, InstanceGenerator, RuleSummary, Seeds
from congrue.engine.verification.refinement import UNFINISHED
from congrue.engine.verification.variations import at_vector_length
from congrue.engine.verification.verdicts import Status, Verdict

# At an effort of 1, for one rule, shared among the cases of its `for`.
INSTANCES = 150
WORK = 12_000  # see Trial.work; heavy rules get fewer instances

FEWEST_INSTANCES = 4
BRIEF = 0.1  # below this effort, a case gets fewer instances than that, and an instance fewer inputs
_MOST_MISSED = 60
_ELEMENTS_AN_INSTANCE = 10_000  # over all its inputs, so that a large instance gets fewer of them
_TESTING = 0.5  # at an effort of 1; after this much work an instance gets no further batch
_LARGEST_BASE = 300  # elements in all inputs of an instance that is varied further
_DEAREST_BASE = 200  # work, for one that is varied often
_LEAST_ATTEMPTS = 6000  # before a guard is given up on
QUICK = Effort(lanes=276, batches=1, attempts=25, enumerated=5000, testing=math.inf, solving=0, shrinking=0)

ONLY_VALUE = object()  # stands for an attribute's value where its op could have no other


class SearchEnded(Exception):
    """The verdict that ends a search."""

    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class Search:
    """For one case of a rule. The effort is for all of its cases."""

    def __init__(self, rule: Rule, seed: int, effort: float, cases: int = 1) -> None:
        self.rule, self.effort, self.summary = rule, effort / cases**0.7, RuleSummary(rule)
        self.brevity = min(effort / BRIEF, 1)  # scales what otherwise stays the same at any effort
        self._fewest = max(math.ceil(FEWEST_INSTANCES * self.brevity), math.ceil(FEWEST_INSTANCES / cases))
        self.seed = zlib.crc32(rule.label.encode()) + (seed << 32)
        self.random, self._scratch = Random(self.seed), BiasedRandom()
        self.judged = self.inputs = 0
        self.has_matched = False
        self.was_tried = False  # whether any left side got as far as the guards
        self.matched: list[Instance] = []  # those that were judged
        self.costly: list[Instance] = []  # the same, where that took much work
        self.missed: list[Instance] = []  # some of those that it did not rewrite
        self.attribute_values: dict[tuple[OpDef, str], set[Any]] = defaultdict(set)  # in all left sides
        self.is_enumerable = False  # whether some match was; see InstanceGenerator
        self.elements: set[frozenset[Type]] = set()  # of each match that was grown
        self._seen: dict[Any, str | None] = {}
        self._matching_seeds: list[Seeds] = []  # those that matched
        self._closest: list[tuple[Miss, Seeds]] = []
        self._is_vacuous = False
        self._unjudged = ""
        self.work = 0
        self._repeats = 0  # instances met again since the last new one
        self._decoder = Decoder(Op("builtin.module", regions=[[Block()]]))

    def explore(self) -> None:
        """Judge what the samplers and the examples give. Like every method that judges, it raises SearchEnded."""
        for attempt in itertools.count():
            if self._has_seen_enough(attempt):
                break
            self.judge_another(attempt)

    def judge_another(self, attempt: int) -> None:
        for instance in self.attempt(attempt):
            for claim in self.claims(instance):
                self.judge(claim, instance)

    def instances(self, attempts: int) -> Iterator[Claim]:
        """What the rule rewrites, unjudged. Each call goes on from what the last has learnt."""
        for attempt in range(attempts):
            for instance in self.attempt(attempt):
                if claims := self.claims(instance):
                    self._matching_seeds += [instance.seeds] if instance.seeds else []
                    yield claims[0]
                    break

    def attempt(self, number: int) -> list[Instance]:
        if self.rule.example_makers and number % 2:
            return self._examples()
        return [grown] if (grown := self.grow(self._next_seeds())) else []

    def _has_seen_enough(self, attempts: int) -> bool:
        wanted = max(self._fewest, round(INSTANCES * self.effort))
        if not self.judged:
            is_hopeless = not (self.was_tried or self.has_matched) and attempts >= max(25 * wanted, 300)
            is_undefined = len(self._seen) >= max(4 * wanted, 100)
            return is_hopeless or is_undefined or attempts >= _LEAST_ATTEMPTS * max(self.effort, 1)
        is_spent = self.work >= WORK * self.effort * (1 if self.judged >= self._fewest else 3)
        # A rule without constants or attributes has only a few dozen instances, and then repeats itself.
        return self.judged >= wanted or is_spent or self._repeats >= 2 * wanted / 3 + 10

    @property
    def is_doubtful(self) -> bool:
        return not self._is_vacuous and (self.has_matched or self.was_tried)

    @property
    def excuse(self) -> str:
        if self._unjudged:
            return self._unjudged
        if not self._closest:
            return "no well-typed instance of its left side was found; give it an `example`"
        return f"it never applied: {self._closest[0][0].reason}; if it can, give it an `example`"

    def _next_seeds(self) -> Seeds:
        random = self.random
        parents = (
            self._matching_seeds
            if self._matching_seeds and random.random() < 0.7
            else [seeds for _, seeds in self._closest]
        )
        # Mutated instances resemble each other, so they are used mainly where fresh ones fail to match.
        if not parents or random.random() < (0.75 if self._matching_seeds and not self._closest else 0.4):
            return {}
        return self._mutated(random.choice(parents))

    def _mutated(self, seeds: Seeds) -> Seeds:
        dropped = self.random.sample(sorted(seeds), min(len(seeds), self.random.choice((1, 1, 2, 3))))
        return {key: value for key, value in seeds.items() if key not in dropped}

    def width(self, seeds: Seeds) -> int:
        return (64, 32)[seeds.setdefault("index width", self.random.getrandbits(1))]

    def generate_term(
        self, seeds: Seeds, forced: dict[str, Any] | None = None, bias: Bias | None = None
    ) -> tuple[InstanceGenerator, Term] | None:
        generator = InstanceGenerator(self.summary, seeds, self.random, self._scratch, forced, bias)
        try:
            with index_width(self.width(seeds)):
                return generator, generator.grow()
        except MISFIT:
            return None
        finally:
            self.work += 1 + len(generator.factory.made) // 2

    def grow(self, seeds: Seeds, forced: dict[str, Any] | None = None, bias: Bias | None = None) -> Instance | None:
        if (grown := self.generate_term(seeds, forced, bias)) is None:
            return None
        generator, left = grown
        return Instance(left, self.width(seeds), generator.known, {} if bias else seeds, generator.is_enumerable)

    def claims(self, instance: Instance) -> list[Claim]:
        """One for each way in which the rule rewrites it."""
        left, width, names, seeds, _ = instance
        misses: list[Miss] = []
        with index_width(width):
            matches = self.rule.matches(left, self.rule.needs, params=names, misses=misses, must_pay=False)
        for each in postorder([left]) if self.summary.free_attributes else ():
            for name, value in each.attrs.items():
                self.attribute_values[each.head.op, name].add(ONLY_VALUE if _is_only_value(each, value) else value)
        self.has_matched |= bool(matches)
        if misses and not matches:
            closest = max(misses, key=lambda miss: miss.progress)
            if seeds:
                self._note(closest, seeds)
            if len(self.missed) < _MOST_MISSED and (seeds or not self.missed):
                self.missed.append(instance)
        if matches and seeds:
            self.is_enumerable |= instance.is_enumerable
            self.elements.add(frozenset(each.element for each in types_in(left)))
        sides = [(left, right) for right, _, _ in matches]
        if sides and any(each.kind == "vector" and not each.is_static for each in types_in(left)):
            with index_width(width):
                fixed = at_vector_length([each for pair in sides for each in pair], self.random.choice((1, 2, 4)))
            sides = [(fixed[left], fixed[right]) for left, right in sides]
        return [Claim(self.rule, *pair, match[1], width, names, self._decoder) for pair, match in zip(sides, matches)]

    def _note(self, miss: Miss, seeds: Seeds) -> None:
        self.was_tried |= miss.reason.startswith("`")
        if not self._closest or miss.progress > self._closest[0][0].progress:
            self._closest = []
        if not self._closest or miss.progress == self._closest[0][0].progress:
            self._closest = [*self._closest[-30:], (miss, seeds)]

    def _examples(self) -> list[Instance]:
        width = self.random.choice((32, 64))
        with index_width(width):
            lefts = self.rule.examples(self.random)
        self.work += 1 + len(postorder(lefts)) // 2
        params = {name: 2 if default is None else default for name, default in self.rule.parameters.items()}
        return [Instance(left, width, params, {}) for left in lefts]

    def judge(
        self, claim: Claim, instance: Instance, rivals: Callable[[], Instance | None] | None = None
    ) -> str | None:
        """None if it holds; else what kept it from being judged, or "" if nothing did.

        `rivals` makes instances of its kind, in case it is refuted and one of those is plainer.
        """
        if claim.identity in self._seen:
            self._repeats += 1
            return self._seen[claim.identity]
        seed = self.seed + len(self._seen) + 1
        lanes = max(8, min(QUICK.lanes, int(_ELEMENTS_AN_INSTANCE * self.brevity**2) // (claim.input_size + 1)))
        effort = replace(QUICK, lanes=lanes, testing=_TESTING * max(self.effort, BRIEF * self.brevity))
        verdict, is_meaningless = claim.judge(effort, seed)
        self._repeats, self.work = 0, self.work + claim.work
        if verdict.status is Status.REFUTED:
            raise SearchEnded(self.simplest(claim, effort, seed, instance.seeds, rivals))
        if is_meaningless:
            raise SearchEnded(verdict)
        if verdict:
            self.judged, self.inputs = self.judged + 1, self.inputs + verdict.inputs
            self._matching_seeds += [instance.seeds] if instance.seeds else []
            if claim.input_size < _LARGEST_BASE:
                (self.matched if claim.work <= _DEAREST_BASE else self.costly).append(instance)
        else:
            self._unjudged = verdict.detail
            self._is_vacuous |= verdict.is_vacuous
        # Without loops, a run is left unfinished only where the sizes that were drawn for it are huge.
        # Likewise they differ between devices only where an operand was drawn with a collective in it.
        is_unlucky = verdict.lacks_inputs or verdict.detail.endswith((UNFINISHED, NOT_UNIFORM))
        self._seen[claim.identity] = None if verdict else "" if is_unlucky else verdict.detail
        return self._seen[claim.identity]

    def simplest(
        self, claim: Claim, effort: Effort, seed: int, seeds: Seeds, rivals: Callable[[], Instance | None] | None = None
    ) -> Verdict:
        """The refutation on the plainest instance that a short search finds."""
        for _ in range(150):
            other = rivals() if rivals else self.grow(self._mutated(seeds) if self.random.random() < 0.7 else {})
            for rival in self.claims(other) if other else ():
                if rival.complexity < claim.complexity and rival.judge(QUICK, seed)[0].status is Status.REFUTED:
                    claim, seeds, effort = rival, other.seeds if other else {}, QUICK
        return claim.judge(replace(effort, shrinking=2, solving=10 * effort.solving), seed)[0]


def _is_only_value(term: Term, value: Any) -> bool:
    """Whether the attribute could have no other value, as with the axes of a scalar or a vector."""
    is_axes = type(value) in (int, tuple) and value in (0, (), (0,)) and term.head.op not in user_ops()
    return is_axes and bool(term.args) and term.args[0].type.is_shaped and len(term.args[0].type.shape) < 2


def types_in(left: Term) -> list[Type]:
    return [type for each in postorder([left]) for type in each.head.types]
