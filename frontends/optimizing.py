"""`congrue.optimize`: MLIR text in, cheaper MLIR text out."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from congrue import mlir
from congrue.engine.errors import CongrueError
from congrue.engine.language.library import Rules
from congrue.engine.options import Options
from congrue.engine.permissions import permissions
from congrue.engine.rewriting.cost import Costs
from congrue.engine.rewriting.measuring import Measure, measure
from congrue.engine.rewriting.report import FOLD, Report
from congrue.engine.rewriting.rounds import optimize_modules

if TYPE_CHECKING:
    from congrue.engine.explanation.steps import Explanation
    from congrue.engine.explanation.why_not import Finding
    from congrue.engine.verification.verdicts import Verdict
    from congrue.suggesting import Suggestion

RuleSource = Rules | str | PathLike[str]
SKELETON = "skeleton"  # `disable` takes this name for all passes over calls, branches and loops


class CheckFailed(CongrueError):
    """The output does not refine the input."""

    exit_code = 1

    def __init__(self, verdict: "Verdict") -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return f"error: the optimised program differs from the input\n{self.verdict}"


@dataclass
class Result:
    text: str
    source: str
    rules: Rules
    options: Options
    report: Report
    documents: list[mlir.Document]  # the output, one for each chunk of a split file
    reread: Callable[[], mlir.Reading]  # the input anew, since it was rewritten in place
    again: Callable[..., "Result"]  # optimises the input anew, with these settings changed
    verdict: "Verdict | None" = None  # with `check`

    @cached_property
    def originals(self) -> list[mlir.Document]:
        return self.reread().documents()

    @cached_property
    def before(self) -> Measure:
        return measure([each.module.op for each in self.originals], Costs(self.options.cost))

    @cached_property
    def after(self) -> Measure:
        return measure([each.module.op for each in self.documents], Costs(self.options.cost))

    def __str__(self) -> str:
        return self.text

    @cached_property
    def recorded(self) -> "Result":
        """This run with its history kept: itself under `explain=True`, else a repeat of it."""
        return self if self.options.explain else self.again(explain=True)

    def explain(self) -> "Explanation":
        """The named steps from the input to the output."""
        from congrue.engine.explanation.steps import Explanation

        return Explanation(self.recorded.report.history, self.options)

    def why_not(self, rule: str) -> "Finding":
        """What kept a rule from changing the result, if anything did."""
        from congrue.engine.explanation.why_not import why_not

        return why_not(list(self.rules.only(rule)), self.recorded.report, self.explain(), self.options)

    def suggest(self) -> list["Suggestion"]:
        """What each permission that was not granted would save."""
        from congrue.suggesting import suggest

        return suggest(self)

    def stats(self) -> str:
        before, after, report = self.before, self.after, self.report
        rows = {
            "ops": f"{before.ops:,} -> {after.ops:,}",
            "cost": f"{before.cost:,.0f} -> {after.cost:,.0f}",
            "FLOPs": f"{before.work.flops:,.0f} -> {after.work.flops:,.0f}",
            "bytes sent": f"{before.work.sent:,.0f} -> {after.work.sent:,.0f}" if before.work.sent else "",
            "stopped": f"{report.stop_reason} (rounds: {report.rounds}, iterations: {report.iterations})",
            "converted with": ", ".join(dict.fromkeys(each.converted_with for each in self.documents)),
        }
        fired = sorted(report.fired.items(), key=lambda entry: (-entry[1], entry[0]))
        lines = [f"{name}: {value}" for name, value in rows.items() if value]
        return "\n".join(
            [*lines, f"rules fired:{'' if fired else ' none'}", *(f"{n:>9,}  {name}" for name, n in fired)]
        )


def optimize(
    text: str,
    *,
    rules: RuleSource | Iterable[RuleSource] = (),
    default_rules: bool = True,
    disable: str | Iterable[str] = (),
    trust_rules: bool = False,
    allow: str | Iterable[str] = (),
    fast_math: bool = False,
    apply: str | Iterable[str] = (),
    params: Mapping[str, Any] | None = None,
    check: bool = False,
    seed: int = 0,
    generic: bool = False,
    split_input_file: bool = False,
    mlir_opt: str | None = None,
    file: str = "<input>",
    reading: mlir.Reading | None = None,
    **settings: Any,
) -> Result:
    """Rewrite a program into a cheaper one that refines it.

    `rules` adds to the library: Rules, their text or a Path, or several. They are verified first, unless trusted.
    `check` raises CheckFailed if the result differs. `settings` are the other fields of Options: `index_width`,
    `cost`, `extract`, `max_rounds`, `max_iterations`, `max_nodes`, `time_limit` and `explain`. `reading` is this
    text's, if the caller has started the converter already.
    """
    if not isinstance(text, str):
        raise TypeError(f"optimize takes the text of a program, not {type(text).__name__}")
    start_reading = partial(mlir.Reading, text, file, mlir_opt, split_input_file)
    reading = reading or start_reading()
    disabled = _words(disable)
    options = Options(permissions(allow, fast_math), apply=_words(apply), params=params or {}, **settings)
    options = replace(
        options, folds=default_rules and FOLD not in disabled, skeleton=default_rules and SKELETON not in disabled
    )
    chosen = _choose(rules, default_rules, [name for name in disabled if name not in (FOLD, SKELETON)], trust_rules)

    def run(started: mlir.Reading | None = None, **changes: Any) -> Result:
        changed = replace(options, **changes)
        with _collector_paused():
            documents = (started or start_reading()).documents()
            report = optimize_modules([each.module.op for each in documents], list(chosen), changed)
            output = mlir.write_all(documents, generic)
        return Result(output, text, chosen, changed, report, documents, start_reading, run)

    result = run(reading)
    if check:
        result.verdict = _judge(result, seed)
    return result


def _words(given: str | Iterable[str]) -> tuple[str, ...]:
    listed = [given] if isinstance(given, str) else given
    return tuple(word for each in listed for word in each.replace(",", " ").split())


def _choose(given: RuleSource | Iterable[RuleSource], default: bool, disabled: list[str], trust: bool) -> Rules:
    chosen = Rules.built_in() if default else Rules()
    for each in [given] if isinstance(given, Rules | str | PathLike) else given:
        chosen += each if isinstance(each, Rules) else Rules(each) if isinstance(each, str) else Rules.load(each)
    chosen = chosen.without(*disabled)
    if not trust and (users := [rule for rule in chosen if not rule.file.is_built_in]):
        from congrue.engine.verification.trust import ensure_verified

        ensure_verified(Rules.of(users))
    return chosen


def _judge(result: Result, seed: int) -> "Verdict":
    from congrue.engine.verification import judge
    from congrue.engine.verification.verdicts import Status, combine

    options = result.options
    verdict = combine(
        [
            judge(source.module.op, target.module.op, allow=options.allow, index_width=options.index_width, seed=seed)
            for source, target in zip(result.originals, result.documents)
        ]
    )
    if verdict.status is Status.REFUTED:
        raise CheckFailed(verdict)
    return verdict


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that a run allocates stays alive, so collecting would only walk it again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
