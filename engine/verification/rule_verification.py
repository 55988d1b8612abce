"""Verifies rules from their text: finds instances that a rule rewrites, and judges each.

The work is counted rather than timed, so one seed gives one search.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from congrue.engine.language.budget import sharing_steps
from congrue.engine.language.library import Rules
from congrue.engine.language.rule import Rule
from congrue.engine.language.syntax import Source
from congrue.engine.memory import one_run
from congrue.engine.ops import OpDef
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.coverage import Coverage
from congrue.engine.verification.enumeration import proved_types
from congrue.engine.verification.families import by_name
from congrue.engine.verification.instance_search import BRIEF, FEWEST_INSTANCES, Search, SearchEnded
from congrue.engine.verification.verdicts import Status, Verdict, combine, counted, worst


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
def verify_family(family: Iterable[Rule], seed: int = 0, effort: float = 1, settled: Sequence[Finding] = ()) -> Verdict:
    """The verdict on the cases of one declaration. Those that are `settled` need no more effort."""
    cases = list(family)
    name, findings = cases[0].name, []
    for rule in cases:
        found = next((each for each in settled if each.rule is rule), None) or verify_case(
            rule, seed, effort, len(cases)
        )
        findings.append(found)
        if found.verdict.status is Status.REFUTED:
            return replace(found.verdict, subject=name, detail=_about(rule, found.verdict.detail))
    inputs = sum(each.verdict.inputs for each in findings)
    # `for op in elementwise` takes in ops of every kind: a case may be ill-typed, or undefined on every input.
    matching = [each for each in findings if each.counts] or findings
    status = worst(each.verdict.status for each in matching)
    if status is Status.UNJUDGED and effort < BRIEF:
        return verify_family(cases, seed, BRIEF)
    if status is Status.UNJUDGED:
        first = next(each for each in matching if each.verdict.status is status)
        return Verdict(status, _about(first.rule, first.verdict.detail), name, inputs)
    instances = sum(each.instances for each in findings)
    are_few = instances < FEWEST_INSTANCES and status is not Status.PROVED
    attributes = [pair for each in findings for pair in each.varied.items()]
    unvaried = [each for each, _ in attributes if (each, True) not in attributes]
    if (are_few or unvaried) and effort < 1:  # which may be all that is wrong
        settled = [] if are_few else [each for each in findings if each.varied.keys().isdisjoint(unvaried)]
        return verify_family(cases, seed, min(4 * effort, 1), settled)
    if are_few:
        few = f"only {counted(instances, 'instance')} could be judged; give it an `example` that draws more"
        return Verdict(Status.UNJUDGED, few, name, inputs)
    for op, attribute in unvaried:
        cause = f"the attribute {attribute} of {op.name} never varied; give it an `example` that draws several values"
        return Verdict(Status.UNJUDGED, cause, name, inputs)
    detail = f"on {counted(instances, 'instance')} and {counted(inputs, 'input')}"
    if status is Status.PROVED:
        common = [types for types in matching[0].proved if all(types in each.proved for each in matching)]
        detail = f"for {', '.join(common) or 'some types in each case'}; tested {detail}"
    return Verdict(status, detail, name, inputs)


class Finding(NamedTuple):
    """For one case of a rule."""

    rule: Rule
    verdict: Verdict
    instances: int
    counts: bool = True  # towards its family's verdict
    proved: Sequence[str] = ()  # the types
    varied: Mapping[tuple[OpDef, str], bool] = {}  # for each attribute that it takes any value of


def verify_case(rule: Rule, seed: int, effort: float, cases: int = 1) -> Finding:
    search = Search(rule, seed, effort, cases)
    try:
        search.explore()
        coverage = Coverage(search)
        gaps, unvaried = coverage.gaps(), set(coverage.unvaried_attributes())
        if not search.judged:
            return Finding(rule, Verdict(Status.UNJUDGED, gaps[0] if gaps else search.excuse), 0, search.is_doubtful)
        proved = proved_types(search)
    except SearchEnded as ended:
        return Finding(rule, ended.verdict, search.judged, bool(search.judged) or search.is_doubtful)
    status = Status.UNJUDGED if gaps else Status.PROVED if proved else Status.TESTED
    verdict = Verdict(status, "".join(gaps[:1]), inputs=search.inputs)
    varied = {each: each not in unvaried for each in search.summary.free_attributes}
    return Finding(rule, verdict, search.judged, proved=proved, varied=varied)


def _about(rule: Rule, detail: str) -> str:
    return detail if rule.label == rule.name else ", ".join(filter(None, (f"in the case {rule.label}", detail)))
