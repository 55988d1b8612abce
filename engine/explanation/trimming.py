"""Leaves out the steps on an operand that the next rule throws away: `(x + 0) * 0` needs one step, not two.

Terms are simplified operands first, so the journal has those steps. The rule is tried again on the operand as it was,
and the steps go only if it then gives the same result.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine.egraph.report import Entry
from congrue.engine.explanation.derivations import Derivation, Hop
from congrue.engine.language.rule import Rule
from congrue.engine.terms import Term, drafted

if TYPE_CHECKING:
    from congrue.engine.explanation.proofs import Prover


def trimmed(prover: Prover, start: Term, firing: Entry, limit: int) -> Sequence[Hop]:
    """The hops from `start`, which differs from the firing's left side only in its operands; none if all are needed."""
    rule, matched, number = firing.cause, set(firing.matched), prover.number
    kept = {firing.after, *(arg for term in drafted(firing.after) for arg in term.args)}
    dropped = {arg for term in matched for arg in term.args if arg.args} - matched - kept
    if not isinstance(rule, Rule) or not dropped:
        return ()
    spared: list[Term] = []

    def restore(old: Term, new: Term) -> tuple[Term, Derivation] | None:
        if new in dropped:
            spared.extend([old] * (number(old) != number(new)))
            return number.terms[number(old)], Derivation(old)
        if new in matched and new not in kept and old.head is new.head:
            for args in (old.args, old.args[::-1])[: 1 + old.head.op.commutative]:
                parts = [part for pair in zip(args, new.args) if (part := restore(*pair))]
                if len(parts) == len(args):
                    made = Term(new.head, tuple(term for term, _ in parts))
                    hop = Hop(Entry(None, Term(old.head, args), made, False), True, [each for _, each in parts])
                    return made, Derivation(old, [hop])
        return (new, prover.derivation(old, new, limit)) if prover.path(old, [new], limit) is not None else None

    if (restored := restore(start, firing.before)) and spared:
        before, derivation = restored
        options = prover.batch.run.options
        params = {**rule.parameters, **options.params}
        for after, _, ops in rule.matches(
            before, options.allow, prover.batch.builder.both_widths, params, must_pay=False
        ):
            if derivation.hops and before is not firing.before and number(after) == number(firing.after):
                return [*derivation.hops, Hop(Entry(rule, before, after, False, ops), True, [])]
    return ()
