"""Verifies users' rules before they are used, and remembers each verdict but a refutation.

The key of an entry covers all that the verdict rests on: the rule, its file's definitions, the code and data that its
helpers reach, users' ops, and Congrue itself. Where any of that cannot be pinned down, nothing is remembered.
"""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from congrue.engine import cache, ops
from congrue.engine.errors import CongrueError
from congrue.engine.language.helpers import user_helpers
from congrue.engine.language.library import users_op_of
from congrue.engine.language.rule import Rule
from congrue.engine.verification.families import by_name
from congrue.engine.verification.fingerprints import fingerprint
from congrue.engine.verification.verdicts import POISON, Status, Verdict

# A law is known to be right, so only the map is in doubt, and the few instances of several laws all test that.
_EFFORT_FOR_LAWS = 0.25
EFFORT_VARIABLE = "CONGRUE_RULE_EFFORT"
MOST_EFFORT = 10**6


def default_effort() -> float:
    """For a rule, where none is given."""
    text = os.environ.get(EFFORT_VARIABLE) or "1"
    with suppress(ValueError):
        if 0 < float(text) <= MOST_EFFORT:
            return float(text)
    raise CongrueError(f"error: {EFFORT_VARIABLE} must be a number above 0 and at most a million, not '{text}'")


class Unverified(CongrueError):
    """A rule is wrong, or could not be judged."""

    def __init__(self, verdict: Verdict, place: str) -> None:
        super().__init__(verdict, place)
        self.verdict, self.place, self.exit_code = verdict, place, verdict.exit_code

    def __str__(self) -> str:
        hint = "" if self.verdict.status is Status.REFUTED else "\n--trust-rules uses it unverified"
        return f"{self.place}: error: rule {self.verdict}{hint}"


def ensure_verified(rules: Iterable[Rule]) -> None:
    """Raises Unverified."""
    for family in by_name(rules):
        if not (verdict := remembered(family)):
            raise Unverified(verdict, f"{family[0].file.source.file}:{family[0].line}:1")


def verified_laws(cases: Iterable[Rule]) -> Iterator[Rule]:
    """Of the library's cases for users' ops, those that hold. Raises Unverified if one shows that a map is wrong.

    One that cannot be judged is left out: an op on tensors, say, is never under the transpose of a vector.
    """
    for case in cases:
        op = ops.lookup(users_op_of(case) or "")
        if op and op.meaning:
            verdict = remembered([case], _EFFORT_FOR_LAWS * default_effort(), is_law=True)
            if verdict.status is Status.REFUTED:
                raise Unverified(verdict, f"the axis map of {op.name}")
            if verdict:
                yield case


def remembered(family: Sequence[Rule], effort: float | None = None, is_law: bool = False) -> Verdict:
    effort = effort or default_effort()
    key = _key(family, effort)
    if key and (stored := cache.load("verified", key)):
        status, detail, inputs = json.loads(stored)
        return Verdict(Status(status), detail, family[0].name, inputs)
    # The verifier needs NumPy, which a run that finds every rule remembered does without.
    from congrue.engine.verification.rule_verification import verify_family

    verdict = verify_family(family, effort=effort)
    if is_law and (found := verdict.counterexample) and found.kind == "undefined behaviour" and POISON in found.where:
        # StableHLO's views are undefined on poison. An op that takes or makes it cannot pass them, whatever its map.
        verdict = Verdict(Status.UNJUDGED, found.where, verdict.subject)
    if key and verdict.status is not Status.REFUTED:
        cache.store("verified", key, json.dumps([verdict.status, verdict.detail, int(verdict.inputs)]))
    return verdict


def _key(family: Sequence[Rule], effort: float) -> str | None:
    rule = family[0]
    nodes = [rule.node, *rule.file.statements()]
    words = {each.word for node in nodes for each in node.walk()}
    helpers = {} if rule.file.is_built_in else {name: each for name, each in user_helpers().items() if name in words}
    reached = fingerprint([helpers, ops.user_ops(), rule.parameters, [each.label for each in family]])
    texts = (rule.file.source.text[node.start : node.end] for node in nodes)
    return reached and cache.digest(*texts, reached, f"{effort:g}", sys.version, cache.installation_stamp())
