"""How many wrong mutants of the library's rules `congrue verify` refutes at its defaults.

    python benchmarks/mutants.py [--mutants N] [--seed N] [--list]

Many mutants are still right, or never apply. One is really wrong if anyone has a counterexample, so each that the
defaults do not refute goes on appeal: to a search with another seed and several times the effort, and to the judge of
`congrue check`, with its far larger batches and Z3, on yet other instances.
"""

import argparse
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, islice
from random import Random
from typing import NamedTuple

import congrue
from congrue.engine import ops
from congrue.engine.language.rule import Rule
from congrue.engine.language.syntax import Node
from congrue.engine.verification import Status
from congrue.engine.verification.batches import Effort
from congrue.engine.verification.families import by_name
from congrue.engine.verification.instance_search import Search
from harness import print_table

APPEAL_EFFORT = 5
APPEAL_INSTANCES = 10
APPEAL = Effort(batches=4, testing=0.2, solving=0.2, shrinking=0)

Edit = list[tuple[Node, str]]


class Mutant(NamedTuple):
    kind: str
    change: str
    rules: congrue.Rules


def _nodes(rule: Rule) -> list[Node]:
    return [node for child in rule.node.children if child.kind != "example" for node in child.walk()]


def _op(node: Node) -> ops.OpDef | None:
    return ops.lookup(node.dotted() or "") if node.kind == "field" else None


def swap_operands(rule: Rule) -> Iterator[Edit]:
    quote = rule.file.source.quote
    for call in (node for node in _nodes(rule) if node.kind == "call"):
        op = _op(call.children[0])
        if (op and not op.commutative) or call.children[0].word in rule.fixed:
            operands = [each for each in call.children[1:] if each.kind not in ("keyword", "rest")]
            yield from ([(a, quote(b)), (b, quote(a))] for a, b in combinations(operands, 2) if quote(a) != quote(b))


def drop_a_guard(rule: Rule) -> Iterator[Edit]:
    yield from ([(node, "")] for node in rule.node.of_kind("needs"))
    pending = [guard.children[0] for guard in rule.node.of_kind("guard")]
    for node in pending:
        if node.kind == "both":
            pending += node.children
        else:
            yield [(node, "True")]


def change_a_constant(rule: Rule) -> Iterator[Edit]:
    for node in _nodes(rule):
        if node.kind == "number":
            yield from ([(node, f"({node.word} {sign} 1)")] for sign in "+-")


def change_an_op(rule: Rule) -> Iterator[Edit]:
    def build(op: ops.OpDef) -> tuple[object, ...]:
        return op.name.partition(".")[0], op.arity, op.variadic, op.takes, op.gives, list(op.attributes)

    for node in _nodes(rule):
        if op := _op(node):
            yield from (
                [(node, other.name)] for other in ops.all_ops() if other is not op and build(other) == build(op)
            )


MUTATIONS = (swap_operands, drop_a_guard, change_a_constant, change_an_op)


def mutants(random: Random) -> Iterator[Mutant]:
    """The kinds take turns. One that cannot be read is no mutant."""
    rules = [family[0] for family in by_name(congrue.Rules.built_in()) if not family[0].transform]
    while True:
        for mutation in MUTATIONS:
            rule, edits = next((r, e) for r in random.sample(rules, len(rules)) if (e := list(mutation(r))))
            source, edit = rule.file.source, random.choice(edits)
            text = source.text[: rule.node.end]
            for node, new in sorted(edit, key=lambda each: -each[0].start):
                text = text[: node.start] + new + text[node.end :]
            definitions = [source.text[node.start : node.end] for node in rule.file.statements()]
            try:
                mutated = congrue.Rules("\n".join([*definitions, text[rule.node.start :]]))
            except congrue.InputError:
                continue
            change = f"{rule.name}: `{source.quote(edit[0][0])}` to `{edit[0][1]}`"
            yield Mutant(mutation.__name__.replace("_", " "), change, mutated)


def is_refuted_on_appeal(rules: congrue.Rules, effort: float) -> bool:
    if congrue.verify(rules, seed=1, effort=effort).status is Status.REFUTED:
        return True
    cases = list(rules)
    searches = [Search(cases[number % len(cases)], 2 + number, 1) for number in range(APPEAL_INSTANCES)]
    claims = (claim for search in searches for claim in islice(search.instances(100), 1))
    return any(claim.judge(APPEAL, 2)[0].status is Status.REFUTED for claim in claims)


def outcome(mutant: Mutant) -> str:
    try:
        status = congrue.verify(mutant.rules).status
        if status is Status.REFUTED:
            return "refuted"
        # One that never applied has had thousands of attempts already, and gets as many again.
        if is_refuted_on_appeal(mutant.rules, 1 if status is Status.UNJUDGED else APPEAL_EFFORT):
            return "missed"
    except congrue.InputError:  # a helper was given what its guard had kept from it
        return "rejected"
    return "rejected" if status is Status.UNJUDGED else "right"


def main(count: int, seed: int, lists_all: bool) -> None:
    counts: dict[str, Counter[str]] = {}
    for mutant in islice(mutants(Random(seed)), count):
        found = outcome(mutant)
        counts.setdefault(mutant.kind, Counter())[found] += 1
        if found == "missed" or lists_all:
            print(f"- {found}: {mutant.change}", flush=True)
    counts["all"] = sum(counts.values(), Counter())
    rows = []
    for kind, each in counts.items():
        wrong = each["refuted"] + each["missed"]
        score = f"{each['refuted'] / wrong:.1%}" if wrong else ""
        rows.append([kind, each.total(), each["right"], each["rejected"], wrong, each["refuted"], score])
    print()
    print_table(["mutation", "mutants", "still right", "never apply or fail", "really wrong", "refuted", "score"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mutants", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--list", action="store_true", help="list every mutant, and not only those missed")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["CONGRUE_CACHE"]:
        main(given.mutants, given.seed, given.list)
