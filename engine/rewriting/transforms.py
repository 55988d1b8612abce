"""`--apply`: named sets of rules, and the library's passes, that change a program whatever the cost."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pkgutil import iter_modules

from congrue.engine import library_package
from congrue.engine.egraph.builder import Built
from congrue.engine.egraph.rule_index import RuleIndex, Shortlists
from congrue.engine.enodes import ENode, Scope
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op
from congrue.engine.language.helpers import Declined
from congrue.engine.language.matcher import Miss
from congrue.engine.language.rule import Rule
from congrue.engine.rewriting.batch import Batch, Run, Unit
from congrue.engine.terms import Term


def _passes() -> dict[str, str]:
    names = (each.name for each in iter_modules([str(library_package.folder() / "transforms")]))
    return {name.replace("_", "-"): f"transforms.{name}" for name in names if name[0] != "_"}


def require_known(names: Iterable[str], rules: Sequence[Rule]) -> None:
    for name in names:
        known = sorted({*_passes(), *(rule.transform for rule in rules if rule.transform)})
        if name not in known:
            raise CongrueError(
                f"error: unknown transform '{name}'{did_you_mean(name, known) or '; known: ' + ', '.join(known)}"
            )


def apply_pass(name: str, module: Op, run: Run, fired: Counter[str]) -> None:
    if name in _passes():
        fired[name] += 1
        library_package.load(_passes()[name]).apply(module, run.options, run.report.remarks.append)


def apply_rules(rules: Sequence[Rule], units: Sequence[Unit], run: Run) -> None:
    """Rewrite each op of the input once, by the first rule that matches; then drop what is dead."""
    batch = Batch(units, run, Shortlists(RuleIndex()))
    builder, given = batch.builder, run.options.params
    params = {rule: {name: given.get(name, default) for name, default in rule.parameters.items()} for rule in rules}
    for rule, values in params.items():
        if missing := [name for name, value in values.items() if value is None]:
            raise CongrueError(f"error: {rule.transform} needs --param {missing[0]}=…")

    def add(head: Head, args: tuple[ENode, ...], scope: Scope, origin: Op, withheld: frozenset[str]) -> Built:
        term = Term(head, args)
        misses: list[Miss] = []
        for rule in (rule for rule in rules if rule.root == head.key):
            for match in rule.matches(term, run.options.allow, builder.both_widths, params[rule], misses):
                if builder.may_fire(match, scope) and not builder.is_withheld(rule, match, withheld):
                    return builder.fire(rule, term, match, scope, withheld)
        reasons = dict.fromkeys(str(miss.error) for miss in misses if isinstance(miss.error, Declined))
        run.report.remarks += [f"{rules[0].transform}: {head.key} stays: {reason}" for reason in reasons]
        return builder.add(head, args, scope, origin)

    batch.encoder.add = add
    batch.rewrite(saturate=False, whatever_the_cost=True)
