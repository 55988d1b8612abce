"""Terms that rules rewrite, for a program generator to work into its programs."""

from collections.abc import Iterable
from itertools import cycle, islice
from random import Random

from congrue.engine.generation.dataflow import ProgramGenerator
from congrue.engine.language.rule import Rule
from congrue.engine.terms import RESULT, Term, postorder
from congrue.engine.verification.families import by_name
from congrue.engine.verification.instance_search import Search

_ATTEMPTS = 40  # at an instance of one rule


def left_sides(rules: Iterable[Rule], generator: ProgramGenerator, random: Random, count: int) -> list[Term]:
    """Up to two that fit the generator from each of `count` rules, drawn among those whose patterns keep to its ops."""
    known = {*generator.choices, RESULT, None}
    families = by_name(rule for rule in rules if not rule.transform and all(p.op in known for p in rule.left.walk()))

    def fits(left: Term) -> bool:
        terms = postorder([left])
        return all(generator.fits(t.head) and (t.head.op in known or t.key in ("leaf", "const")) for t in terms)

    found: list[Term] = []
    shuffled = random.sample(families, len(families))
    for cases in islice(cycle(shuffled), count):
        claims = Search(random.choice(cases), random.getrandbits(30), 1).instances(_ATTEMPTS)
        found += islice(filter(fits, (each.left for each in claims)), 2)
    return found
