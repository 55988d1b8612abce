"""Verifies users' rules before they are used, and remembers those that passed.

The key of an entry covers all that the verdict rests on: the rule, its file's definitions, the code and data that its
helpers reach, users' ops, and Congrue itself. Where any of that cannot be pinned down, nothing is remembered.
"""

import json
import sys
from collections.abc import Iterable, Sequence

from congrue.engine import cache, ops
from congrue.engine.errors import CongrueError
from congrue.engine.language.helpers import user_helpers
from congrue.engine.language.rule import Rule
from congrue.engine.verification.families import by_name
from congrue.engine.verification.fingerprints import fingerprint
from congrue.engine.verification.verdicts import Status, Verdict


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


def remembered(family: Sequence[Rule], effort: float = 1) -> Verdict:
    key = _key(family, effort)
    if key and (stored := cache.load("verified", key)):
        status, detail, inputs = json.loads(stored)
        return Verdict(Status(status), detail, family[0].name, inputs)
    # The verifier needs NumPy, which a run that finds every rule remembered does without.
    from congrue.engine.verification.rule_verification import verify_family

    verdict = verify_family(family, effort=effort)
    if key and verdict:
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
