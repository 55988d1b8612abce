"""Verifies rules from their text: finds instances that a rule rewrites, and judges each.

A rule is proved for a type when every constant, flag and attribute at that type was tried, each on every input or by
Z3. The work is counted rather than timed, so one seed gives one search.
"""

import gc
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from congrue.engine.heads import Decoder
from congrue.engine.ir.constants import from_bits
from congrue.engine.ir.nodes import Block, Op
from congrue.engine.ir.types import I1, Type, index_width, parse_type
from congrue.engine.language.budget import sharing_steps
from congrue.engine.language.library import Rules
from congrue.engine.language.matcher import Miss
from congrue.engine.language.rule import Rule
from congrue.engine.language.syntax import Source
from congrue.engine.memory import one_run
from congrue.engine.parallel import map_tasks
from congrue.engine.terms import Term, postorder
from congrue.engine.verification.campaigns import Effort
from congrue.engine.verification.claims import Claim
from congrue.engine.verification.growing import MISFIT, Moody
from congrue.engine.verification.instances import Genes, Grower, Study
from congrue.engine.verification.trust import by_name
from congrue.engine.verification.verdicts import Status, Verdict, combine, counted, worst

# At an effort of 1, for one rule, shared among the cases of its `for`.
INSTANCES = 150
VARIANTS = 300  # judged for proofs
SOLVER_CALLS = 6
WORK = 12_000  # see Trial.work; heavy rules get fewer instances

_FEWEST_INSTANCES = 4  # of each case
_LEAST_ATTEMPTS = 6000  # before a guard is given up on
# With two of a kind for casts. `index` is tried at both widths.
_PROOF_TYPES = (
    "i1", "i4", "i32", "f32", "i8", "index", "i64", "ui4", "ui32", "f64", "f8E5M2", "i2", "i2 i4", "i4 i8", "i8 i32",
    "i32 index", "f16 f32", "i8 f32",
)  # fmt: skip
_QUICK = Effort(lanes=276, batches=1, attempts=25, enumerated=5000, testing=math.inf, solving=0, shrinking=0)


def verify_rules(
    rules: Iterable[Rule],
    *,
    seed: int = 0,
    effort: float = 1,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Verdict], None] = lambda _: None,
) -> Verdict:
    """A verdict with one part per rule."""
    chosen = Rules.of(rules)
    names = [(family[0].file.source, family[0].name) for family in by_name(chosen)]
    parts = []
    # A worker must read the rules after the user's helpers have arrived, so they travel with the work.
    for verdict in map_tasks(partial(_verify_named, chosen, seed, effort), names, jobs, scheduler):
        progress(verdict)
        parts.append(verdict)
    return combine(parts)


def _verify_named(rules: Rules, seed: int, effort: float, name: tuple[Source, str]) -> Verdict:
    return verify_family([rule for rule in rules if (rule.file.source, rule.name) == name], seed, effort)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Instances are small and cyclic, and the caches that every full collection walks are large."""
    before = gc.get_threshold()
    gc.set_threshold(100_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@one_run()
@sharing_steps()
@_collecting_seldom()
def verify_family(family: Iterable[Rule], seed: int = 0, effort: float = 1) -> Verdict:
    """The verdict on the cases of one declaration."""
    cases = list(family)
    name, searches = cases[0].name, []
    for rule in cases:
        search = Search(rule, seed, effort / len(cases) ** 0.7)
        verdict = search.run()
        if verdict.status is Status.REFUTED:
            return replace(verdict, subject=name, detail=_about(rule, verdict.detail))
        searches.append((search, verdict))
    inputs = sum(verdict.inputs for _, verdict in searches)
    # `for op in elementwise` takes in ops of every kind: a case may be ill-typed, or undefined on every input.
    matching = [each for each in searches if each[0].judged or each[0].is_doubtful] or searches
    status = worst(verdict.status for _, verdict in matching)
    if status is Status.UNJUDGED:
        search, verdict = next(each for each in matching if each[1].status is status)
        return Verdict(status, _about(search.rule, verdict.detail), name, inputs)
    detail = f"on {counted(sum(search.judged for search, _ in searches), 'instance')} and {counted(inputs, 'input')}"
    if status is Status.PROVED:
        common = [each for each in matching[0][0].proved if all(each in search.proved for search, _ in matching)]
        detail = f"for {', '.join(common) or 'some types in each case'}; tested {detail}"
    return Verdict(status, detail, name, inputs)


def _about(rule: Rule, detail: str) -> str:
    return detail if rule.label == rule.name else ", ".join(filter(None, (f"in the case {rule.label}", detail)))


class Search:
    """For one case of a rule."""

    def __init__(self, rule: Rule, seed: int, effort: float) -> None:
        self.rule, self.effort, self.study = rule, effort, Study(rule)
        self.seed = zlib.crc32(rule.label.encode()) + (seed << 32)
        self.random, self._scratch = Random(self.seed), Moody()
        self.judged = self.inputs = 0
        self.proved: list[str] = []
        self.has_matched = False
        self.was_tried = False  # whether any left side got as far as the guards
        self._seen: set[Any] = set()
        self._fertile: list[Genes] = []  # those that matched
        self._closest: list[tuple[Miss, Genes]] = []
        self._is_enumerable = self._is_vacuous = False
        self._kinds: set[tuple[str, ...]] = set()
        self._widest = 0  # of the elements in any instance
        self._unjudged = ""
        self._work = 0
        self._repeats = 0  # instances met again since the last new one
        self._decoder = Decoder(Op("builtin.module", regions=[[Block()]]))

    def run(self) -> Verdict:
        for attempt in itertools.count():
            if self._has_seen_enough(attempt):
                break
            genes = self._next_genes()
            for claim in self._attempt(attempt, genes):
                if failure := self._judge(claim, _QUICK, genes):
                    return failure[0]
        if not self.judged:
            return Verdict(Status.UNJUDGED, self._excuse())
        return self._prove()

    def instances(self, attempts: int) -> Iterator[Claim]:
        """What the rule rewrites, unjudged. Each call goes on from what the last has learnt."""
        for attempt in range(attempts):
            genes = self._next_genes()
            if claims := self._attempt(attempt, genes):
                self._fertile += [genes] if genes else []
                yield claims[0]

    def _attempt(self, number: int, genes: Genes) -> list[Claim]:
        return self._examples() if self.rule.example_makers and number % 2 else self._claims(genes)

    def _has_seen_enough(self, attempts: int) -> bool:
        wanted = max(_FEWEST_INSTANCES, round(INSTANCES * self.effort))
        if not self.judged:
            is_hopeless = not (self.was_tried or self.has_matched) and attempts >= max(25 * wanted, 300)
            is_undefined = len(self._seen) >= max(4 * wanted, 100)
            return is_hopeless or is_undefined or attempts >= _LEAST_ATTEMPTS * max(self.effort, 1)
        is_spent = self._work >= WORK * self.effort * (1 if self.judged >= _FEWEST_INSTANCES else 3)
        # A rule without constants or attributes has only a few dozen instances, and then repeats itself.
        return self.judged >= wanted or is_spent or self._repeats >= 2 * wanted / 3 + 10

    @property
    def is_doubtful(self) -> bool:
        return not self._is_vacuous and (self.has_matched or self.was_tried)

    def _excuse(self) -> str:
        if self._unjudged:
            return self._unjudged
        if not self._closest:
            return "no well-typed instance of its left side was found; give it an `example`"
        return f"it never applied: {self._closest[0][0].reason}; if it can, give it an `example`"

    def _next_genes(self) -> Genes:
        random = self.random
        parents = self._fertile if self._fertile and random.random() < 0.7 else [genes for _, genes in self._closest]
        # Relatives resemble each other, so they are called on only as far as fresh instances fail.
        if not parents or random.random() < (0.75 if self._fertile and not self._closest else 0.4):
            return {}
        return self._mutated(random.choice(parents))

    def _mutated(self, genes: Genes) -> Genes:
        dropped = self.random.sample(sorted(genes), min(len(genes), self.random.choice((1, 1, 2, 3))))
        return {key: value for key, value in genes.items() if key not in dropped}

    def _width(self, genes: Genes) -> int:
        return (64, 32)[genes.setdefault("index width", self.random.getrandbits(1))]

    def _grow(self, genes: Genes, forced: dict[str, Any] | None = None) -> tuple[Grower, Term] | None:
        grower = Grower(self.study, genes, self.random, self._scratch, forced)
        try:
            with index_width(self._width(genes)):
                return grower, grower.grow()
        except MISFIT:
            return None
        finally:
            self._work += 1 + len(grower.nursery.made) // 2

    def _claims(self, genes: Genes, forced: dict[str, Any] | None = None) -> list[Claim]:
        grown = self._grow(genes, forced)
        if grown is None:
            return []
        grower, left = grown
        misses: list[Miss] = []
        claims = self._rewrite(left, self._width(genes), grower.known, misses)
        if misses and not claims:
            self._note(max(misses, key=lambda miss: miss.progress), genes)
        if claims:
            self._is_enumerable |= grower.is_enumerable
            self._widest = max(self._widest, *(each.width for each in _typing(left)))
            self._kinds.add(_kinds(_typing(left)))
        return claims

    def _note(self, miss: Miss, genes: Genes) -> None:
        self.was_tried |= miss.reason.startswith("`")
        if not self._closest or miss.progress > self._closest[0][0].progress:
            self._closest = []
        if not self._closest or miss.progress == self._closest[0][0].progress:
            self._closest = [*self._closest[-30:], (miss, genes)]

    def _examples(self) -> list[Claim]:
        width = self.random.choice((32, 64))
        with index_width(width):
            lefts = self.rule.examples(self.random)
        self._work += 1 + len(postorder(lefts)) // 2
        params = {name: 2 if default is None else default for name, default in self.rule.parameters.items()}
        return [claim for left in lefts for claim in self._rewrite(left, width, params, None)]

    def _rewrite(self, left: Term, width: int, known: dict[str, Any], misses: list[Miss] | None) -> list[Claim]:
        with index_width(width):
            matches = self.rule.matches(left, self.rule.needs, known, misses=misses)
        self.has_matched |= bool(matches)
        return [Claim(self.rule, left, right, is_exact, width, known, self._decoder) for right, is_exact, _ in matches]

    def _judge(self, claim: Claim, effort: Effort, genes: Genes) -> list[Verdict]:
        """The verdict that ends the search, if there is one."""
        if claim.identity in self._seen:
            self._repeats += 1
            return []
        self._seen.add(claim.identity)
        verdict, is_meaningless = claim.judge(effort, self.seed + len(self._seen))
        self._repeats, self._work = 0, self._work + claim.work
        if verdict.status is Status.REFUTED:
            return [self._simplest(claim, effort, self.seed + len(self._seen), genes)]
        if verdict:
            self.judged, self.inputs = self.judged + 1, self.inputs + verdict.inputs
            self._fertile += [genes] if genes else []
        else:
            self._unjudged = verdict.detail
            self._is_vacuous |= verdict.is_vacuous
        return [verdict] if is_meaningless else []

    def _simplest(self, claim: Claim, effort: Effort, seed: int, genes: Genes) -> Verdict:
        """The refutation on the plainest instance that a short search finds."""
        for _ in range(150):
            other = self._mutated(genes) if self.random.random() < 0.7 else {}
            for rival in self._claims(other):
                if rival.complexity < claim.complexity and rival.judge(_QUICK, seed)[0].status is Status.REFUTED:
                    claim, genes, effort = rival, other, _QUICK
        return claim.judge(replace(effort, shrinking=2, solving=10 * effort.solving), seed)[0]

    def _prove(self) -> Verdict:
        room, calls = max(VARIANTS * self.effort, 20), max(SOLVER_CALLS * self.effort, 2)
        widest = 0
        for genes, elements, grower, left in self._typings() if self._is_enumerable else ():
            if room < 1:
                break
            with index_width(self._width(genes)):
                sizes = [2**hole.width if isinstance(hole, Type) else len(hole) for hole in grower.holes.values()]
                bits = [each.type.width for each in postorder([left]) if each.key == "leaf"]
                count, solve = math.prod(sizes), sum(bits) > 12
                if count > (calls if solve else room):
                    continue
                room, calls = room - count, calls - count * solve
                outcome = self._exhaust(genes, elements, grower.holes, _typing(left), solve)
                if isinstance(outcome, Verdict):
                    return outcome
                calls = 0 if solve and outcome is None else calls  # Z3 will not do better on the next type
                if outcome:
                    self.proved.append(_label(_typing(left)))
                    widest = max(widest, *(each.width for each in _typing(left)))
        # A proof for a bit or two says little about a rule that takes wider integers too.
        is_proved = widest >= min(4, self._widest) and self.proved
        return Verdict(Status.PROVED if is_proved else Status.TESTED, "", inputs=self.inputs)

    def _typings(self) -> Iterator[tuple[Genes, tuple[Type, ...], Grower, Term]]:
        """Scalar instances, one for each way to give it the types that programs use most."""
        seen = set()
        for names in _PROOF_TYPES:
            elements = tuple(map(parse_type, names.split()))
            for attempt in range(2 * len(elements) ** 2 if _kinds(elements) in self._kinds else 0):
                genes = {"index width": attempt % 2}
                grown = self._grow(genes, {"elements": elements})
                if grown is None or not grown[0].is_enumerable:
                    continue
                typing = _typing(grown[1])
                with index_width(self._width(genes)):
                    label = _label(typing)
                if label not in seen and all(
                    not t.shape and t.is_ranked and t.element in (*elements, I1) for t in typing
                ):
                    seen.add(label)
                    yield genes, elements, *grown

    def _exhaust(
        self, genes: Genes, elements: tuple[Type, ...], holes: dict[str, Any], typing: list[Type], solve: bool
    ) -> Verdict | bool | None:
        """Whether there are instances of these types if all are proved, None if one is not, or its refutation."""
        effort = replace(
            _QUICK, enumerated=0 if solve else 1 << 17, solving=0.25 * max(self.effort, 0.5) if solve else 0
        )
        options = [
            [from_bits(hole.element, bits) for bits in range(2**hole.width)] if isinstance(hole, Type) else hole
            for hole in holes.values()
        ]
        is_proved = False
        for values in itertools.product(*options):
            for claim in self._claims(dict(genes), {"elements": elements, **dict(zip(holes, values))}):
                verdict, _ = claim.judge(effort, self.seed)
                if verdict.status is Status.REFUTED:
                    return self._simplest(claim, effort, self.seed, genes)
                self.inputs += verdict.inputs
                if _typing(claim.left) != typing or not (verdict.status is Status.PROVED or verdict.is_vacuous):
                    return None
                is_proved = True
        return is_proved


def _typing(left: Term) -> list[Type]:
    return [type for each in postorder([left]) for type in each.head.types]


def _kinds(typing: Sequence[Type]) -> tuple[str, ...]:
    return tuple(sorted(each.kind for each in {each.element for each in typing} - {I1})) or ("int",)


def _label(typing: list[Type]) -> str:
    names = [f"{each.width}-bit index" if each.is_index else each.element.text for each in typing]
    return " with ".join(dict.fromkeys([name for name in names if name != "i1"] or names))
