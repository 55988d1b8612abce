"""`%load_ext congrue`: the magics, rich display, and progress in the cell."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from congrue import progress
from congrue.notebook.magics import Magics
from congrue.notebook.status import CellStatus
from congrue.views.markup import fragment

# The engine's types know nothing of HTML. They go by name here, so that none is imported before it is used.
_VIEWS = {
    "engine.verification.verdicts.Verdict": "verdicts.verdict_view",
    "engine.verification.verdicts.Counterexample": "verdicts.counterexample_view",
    "engine.language.library.Rules": "rules.rules_view",
    "engine.language.rule.Rule": "rules.source_view",
    "engine.explanation.steps.Explanation": "explanations.explanation_view",
    "engine.explanation.steps.Step": "explanations.step_view",
    "engine.explanation.why_not.Finding": "explanations.finding_view",
    "pipelines.reports.PipelineVerdict": "pipelines.pipeline_view",
    "fuzzing.reports.FuzzReport": "fuzzing.report_view",
    "fuzzing.reports.Find": "fuzzing.find_view",
    "pipelines.reports.Step": "pipelines.step_view",
    "pipelines.reports.Reduction": "pipelines.reduction_view",
}


def load_ipython_extension(shell: Any) -> None:
    Magics(shell).register()
    formatters = shell.display_formatter.formatters
    for kind, view in _VIEWS.items():
        module, _, name = f"congrue.{kind}".rpartition(".")
        formatters["text/html"].for_type_by_name(module, name, _drawing_with(view))
        formatters["text/plain"].for_type_by_name(module, name, lambda value, printer, _: printer.text(str(value)))
    if getattr(shell, "kernel", None):  # a terminal's IPython cannot redraw an output
        progress.install(CellStatus())


def _drawing_with(view: str) -> Callable[[Any], str]:
    module, _, name = f"congrue.views.{view}".rpartition(".")
    return lambda value: str(fragment(getattr(import_module(module), name)(value)))
