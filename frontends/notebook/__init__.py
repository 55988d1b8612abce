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
    "verification.verdicts.Verdict": "verdicts.verdict_view",
    "verification.verdicts.Counterexample": "verdicts.counterexample_view",
    "language.library.Rules": "rules.rules_view",
    "language.rule.Rule": "rules.source_view",
    "explanation.steps.Explanation": "explanations.explanation_view",
    "explanation.steps.Step": "explanations.step_view",
    "explanation.why_not.Finding": "explanations.finding_view",
}


def load_ipython_extension(shell: Any) -> None:
    Magics(shell).register()
    formatters = shell.display_formatter.formatters
    for kind, view in _VIEWS.items():
        module, _, name = f"congrue.engine.{kind}".rpartition(".")
        formatters["text/html"].for_type_by_name(module, name, _drawing_with(view))
        formatters["text/plain"].for_type_by_name(module, name, lambda value, printer, _: printer.text(str(value)))
    if getattr(shell, "kernel", None):  # a terminal's IPython cannot redraw an output
        progress.install(CellStatus())


def _drawing_with(view: str) -> Callable[[Any], str]:
    module, _, name = f"congrue.views.{view}".rpartition(".")
    return lambda value: str(fragment(getattr(import_module(module), name)(value)))
