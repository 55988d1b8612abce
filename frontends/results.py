"""The outcome of an optimisation, and what can be asked about it."""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from congrue.engine.egraph.report import Report
from congrue.engine.errors import CongrueError
from congrue.engine.files import plain, replace_file
from congrue.engine.language.library import Rules
from congrue.engine.options import Options
from congrue.engine.rewriting.measuring import Measure, measure
from congrue.mlir import Document
from congrue.mlir.reading import MARKER_LINE
from congrue.progress import working

if TYPE_CHECKING:
    from congrue.engine.explanation.steps import Explanation
    from congrue.engine.explanation.why_not import Finding
    from congrue.engine.verification.verdicts import Verdict
    from congrue.jobs import Job
    from congrue.suggesting import Suggestion
    from congrue.views.explorer import Explorer

_NOT_THE_USERS = ("congrue", "contextlib", "IPython", "jax")


class CheckFailed(CongrueError):
    """The output does not refine the input."""

    exit_code = 1

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return f"error: the optimised program differs from the input\n{self.verdict}"


class UnjudgedWarning(UserWarning):
    """The output was asked to be checked, and doubt remains."""


def require(verdict: Verdict) -> None:
    """Raises CheckFailed for a refutation, and warns of doubt at the line of the user's that led here."""
    if verdict.status == "refuted":
        raise CheckFailed(verdict)
    if not verdict:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
            frame, level = frame.f_back, level + 1
        doubts = "\n".join(_doubts(verdict))
        warnings.warn(f"the optimised program could not be checked\n{doubts}", UnjudgedWarning, level)


def _doubts(verdict: Verdict) -> list[str]:
    return [line for part in verdict.parts if not part for line in _doubts(part)] or [str(verdict)]


@dataclass(eq=False)
class Result:
    """What `congrue.optimize` gives. All but the text and the report is worked out when first asked for."""

    text: str
    report: Report
    job: Job
    verdict: Verdict | None = None  # with `check`

    @property
    def source(self) -> str:
        return self.job.text

    @property
    def rules(self) -> Rules:
        return self.job.rules

    @property
    def options(self) -> Options:
        return self.job.options

    @cached_property
    def originals(self) -> list[Document]:
        """The input, read anew: one document for each chunk of a split file."""
        return self.job.read(self.source).documents()

    @cached_property
    def documents(self) -> list[Document]:
        """The output, read back, so that what is measured and checked is the text that the user gets."""
        return self.job.read(self.text).documents()

    @cached_property
    def before(self) -> Measure:
        return measure([each.module.op for each in self.originals], self.options)

    @cached_property
    def after(self) -> Measure:
        return measure([each.module.op for each in self.documents], self.options)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Result: {self.before.ops:,} op{'s' * (self.before.ops != 1)} became {self.after.ops:,}>"

    def _repr_html_(self) -> str:
        from congrue.views.markup import fragment
        from congrue.views.results import result_view

        return fragment(result_view(self))

    def again(self, **changes: Any) -> Result:
        """The input optimised anew, with these fields of Options changed."""
        return replace(self.job, options=replace(self.options, **changes)).run()

    @working("checking")
    def check(self, seed: int = 0) -> Verdict:
        """Whether the output refines the input. A function that cannot be judged whole is judged step by step."""
        from congrue.engine.verification.verdicts import combine

        return combine([self._check_document(position, seed) for position in range(len(self.originals))])

    def _check_document(self, position: int, seed: int) -> Verdict:
        from congrue.engine.verification import Status, judge
        from congrue.engine.verification.verdicts import combine

        source, target = self.originals[position].module, self.documents[position].module
        verdict = judge(source, target, allow=self.options.allow, index_width=self.options.index_width, seed=seed)
        if verdict.status is not Status.UNJUDGED:
            return verdict
        from congrue.engine.explanation.stepwise import StepJudge

        recorded = self._recorded_document(position)
        reached = target if recorded.text == self.text else recorded.documents[0].module
        steps = StepJudge(source, target, reached, recorded.explain(), seed)
        with working("checking step by step"):
            return combine([part if part else steps.settle(part) for part in verdict.parts])

    def _recorded_document(self, position: int) -> Result:
        """A history does not say which chunk of a split file a step is in, so the chunk is run again alone."""
        if len(self.originals) == 1:
            return self.recorded
        text = MARKER_LINE.split(plain(self.source))[position]
        return replace(self.job, text=text, options=replace(self.options, explain=True)).run()

    @cached_property
    def recorded(self) -> Result:
        """This run with its history kept: itself under `explain=True`, else a repeat of it."""
        return self if self.options.explain else self.again(explain=True)

    @cached_property
    def _explanation(self) -> Explanation:
        from congrue.engine.explanation.steps import Explanation

        return Explanation(self.recorded.report.history, self.options)

    def explain(self) -> Explanation:
        """The named steps from the input to the output."""
        return self._explanation

    def explore(self, focus: str | None = None) -> Explorer:
        """The e-graph explorer, for a notebook. `focus` finds a value: by op, type, rule, `%arg0`, `@name` or `#12`."""
        from congrue.views.explorer import Explorer

        return Explorer(self, focus)

    def save_report(self, path: str | PathLike[str]) -> None:
        """Write every view of this result as one HTML page that needs no other file."""
        from congrue.views.results import report_page

        replace_file(fspath(path), report_page(self))

    def why_not(self, rule: str) -> Finding:
        """What kept a rule from changing the result, if anything did."""
        from congrue.engine.explanation.why_not import Finding, why_not

        if rule not in self.rules.names and rule in Rules.built_in().names:
            return Finding(rule, "not applied", "it was left out of this run")
        return why_not(list(self.rules.only(rule)), self.recorded.report, self.explain(), self.options)

    def suggest(self) -> list[Suggestion]:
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
            "left out": "; ".join(f"{what} ({count:,})" for what, count in report.prunings.most_common()),
            "converted with": ", ".join(dict.fromkeys(each.converted_with for each in self.originals)),
        }
        fired = sorted(report.fired.items(), key=lambda entry: (-entry[1], entry[0]))
        lines = [f"{name}: {value}" for name, value in rows.items() if value]
        return "\n".join(
            [*lines, f"rules fired:{'' if fired else ' none'}", *(f"{n:>9,}  {name}" for name, n in fired)]
        )
