"""`--why-not`: how far a rule got."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from congrue.engine.cost import SCALE
from congrue.engine.egraph.report import Report
from congrue.engine.egraph.saturation import Firing
from congrue.engine.enodes import Instance, scope_of
from congrue.engine.explanation.naming import argument_names
from congrue.engine.explanation.steps import Explanation
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import index_width
from congrue.engine.language.matcher import Miss
from congrue.engine.language.notation import spell
from congrue.engine.language.rule import Rule
from congrue.engine.options import Options
from congrue.engine.rewriting.batch import Batch
from congrue.engine.terms import Term

SHOWN_LEVELS = 2
_WITHHELD = "the permission stops here: the program tests this value for NaN or infinity, or measures its rounding"
_ANNOTATED = "no rule matches an op with attributes that its description does not know"
_UNVERIFIABLE = "no rule matches this op at these types, for which rules cannot be verified"
_HELD_BACK = (
    "its right side is its left, would take a collective from its block,"
    " or looks through a fast-math op that has other users"
)


@dataclass(frozen=True)
class Finding:
    rule: str
    outcome: str  # used, lost, unneeded, limit, preempted, missed, absent or not applied
    message: str
    function: str = ""
    term: str = ""  # where it came closest
    values: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        place = [f"  in @{self.function}: {self.term}"] if self.term else []
        values = [f"  {name} = {value}" for name, value in self.values.items()]
        return "\n".join([f"{self.rule}: {self.message}", *place, *values])


def why_not(rules: Sequence[Rule], report: Report, explanation: Explanation, options: Options) -> Finding:
    """For the rules of one name."""
    name, transform = rules[0].name, rules[0].transform
    if used := [step for step in explanation if step.rule in rules]:
        times = f"{len(used)} step{'s' * (len(used) > 1)}"
        return Finding(name, "used", f"it fired, and the result needs it in {times}", used[0].function, used[0].before)
    if transform and transform not in options.apply:
        return Finding(name, "not applied", f"it runs only under --apply {transform}")
    if not rules[0].serves(options):
        return Finding(name, "not applied", "it runs only under --cost ops")
    batches = [stage for stage in report.history if isinstance(stage, Batch)]
    losses = [
        (*costs, batch, firing)
        for batch in batches
        for firing in batch.saturation.firings
        if firing.rule in rules and (costs := _costs(batch, firing))
    ]
    if losses:
        chosen, forced, batch, firing = min(losses, key=lambda loss: (round(loss[1] - loss[0]), loss[3].root.id))
        verb = "lost on cost" if round(forced - chosen) > 0 else "tied on cost"
        message = f"it fired and {verb}: the function costs {chosen:,.0f} without it, and {forced:,.0f} with it"
        if any(scope.nest.runs > 1 and scope.unit == firing.root.scope.unit for scope in batch.encoder.scopes.values()):
            message += " (work in a loop counts once for each trip)"
        return _at(name, "lost", message, batch, firing.root, {"its right side": firing.made})
    if report.fired[name]:
        return Finding(
            name, "unneeded", "it fired, but other rewrites removed what it made, or reached the result without it"
        )
    with index_width(options.index_width or 64):
        return _closest(rules, batches, report, options)


def _costs(batch: Batch, firing: Firing) -> tuple[float, float] | None:
    """Of the function as extracted, and with this firing's right side; None if its left side is unused."""
    choices, unit = batch.choices, firing.root.scope.unit
    number, target = choices.leaders[firing.root.id], choices.leaders[firing.made.id]
    if not choices.references[number]:
        return None
    operands = choices.operands_of(firing.made) if target == number else (target,)
    for option in choices.options.get(number, ()):
        if sorted(option.operands) == sorted(operands) and (
            option.node is None or option.node.head is firing.made.head
        ):
            chosen, picked = batch.costs()[unit], choices.current(number)
            change = choices.switch(number, option)
            choices.switch(number, picked)
            return chosen / SCALE, (chosen + change) / SCALE
    return None


def _closest(rules: Sequence[Rule], batches: list[Batch], report: Report, options: Options) -> Finding:
    name = rules[0].name
    closest: tuple[Miss, Batch, Term] | None = None
    for batch in batches:
        for term, taken_by in _candidates(batch):
            if not term.key and closest is None and any(rule.root == term.head.op.name for rule in rules):
                closest = Miss(0, _ANNOTATED if term.head.annotations else _UNVERIFIABLE, {}), batch, term
            for rule in (rule for rule in rules if rule.root == term.key):
                misses: list[Miss] = []
                params = {**rule.parameters, **options.params}
                matches = rule.matches(term, options.allow, batch.builder.both_widths, params, misses)
                if matches and all(batch.builder.is_withheld(rule, each) for each in matches):
                    misses = [Miss(10**7, _WITHHELD, {})]
                elif matches:
                    if taken_by:
                        return _at(name, "preempted", f"it matches, but {taken_by} removed the op first", batch, term)
                    if report.limits:
                        return _at(name, "limit", f"it matches, but the search {report.stop_reason}", batch, term)
                    misses = [Miss(10**7, _HELD_BACK, {})]
                for miss in misses:
                    if closest is None or miss.progress > closest[0].progress:
                        closest = miss, batch, term
    if closest is None:
        roots = list(dict.fromkeys(rule.root for rule in rules))
        listed = " or ".join(roots[:3]) + (f", or {len(roots) - 3} other ops that it starts with" if roots[3:] else "")
        cause = f"the search {report.stop_reason}, and " if report.limits else ""
        return Finding(name, "absent", f"{cause}the program has no {listed}")
    miss, batch, term = closest
    return _at(name, "missed", f"the closest match stopped because {miss.reason}", batch, term, miss.values)


def _candidates(batch: Batch) -> Iterator[tuple[Term, str]]:
    """Every term of the round, with the rule that removed it as it was read, if one did."""
    for node in batch.builder.nodes:
        yield node, ""
    for cause, before, after, *_ in batch.builder.journal or ():
        if cause and scope_of(before) is None:
            yield before, cause if isinstance(cause, str) else cause.name
        elif not cause and type(after) is Instance:
            yield after, ""


def _at(
    name: str, outcome: str, message: str, batch: Batch, term: Term, values: dict[str, Any] | None = None
) -> Finding:
    scope = next(filter(None, map(scope_of, (term, *term.args))), None)
    names = argument_names(batch)
    text = _show(term, names)
    shown = {key: _show(value, names) for key, value in (values or {}).items()}
    return Finding(name, outcome, message, batch.units[scope.unit if scope else 0].name, text, shown)


def _show(value: Any, names: dict[Term, str]) -> str:
    if isinstance(value, tuple) and any(isinstance(each, Term) for each in value):
        return f"[{', '.join(_show(each, names) for each in value)}]"
    if not isinstance(value, Term):
        return repr(value)[:200] if not isinstance(value, Constant) else value.text[:200]
    layer = [value]
    for level in range(SHOWN_LEVELS + 1):
        for term in layer:
            if not term.constant and (term.key == "leaf" or level == SHOWN_LEVELS):
                names.setdefault(term, f"v{sum(name[0] == 'v' for name in names.values())}")
        layer = [arg for term in layer if term not in names for arg in term.args]
    return f"{names[value]}: {value.type}" if value in names else spell(value, names)
