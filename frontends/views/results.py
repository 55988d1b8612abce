"""The outcome of an optimisation: in a notebook's cell, and as a page of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from congrue import mlir
from congrue.engine.errors import CongrueError
from congrue.engine.verification.verdicts import counted
from congrue.mlir.converter import find_converter
from congrue.views.diffs import diff_view
from congrue.views.explanations import explanation_view, finding_view
from congrue.views.markup import Html, badge, folded, fragment, join, note, short, tag
from congrue.views.rules import usage_view
from congrue.views.verdicts import verdict_view

if TYPE_CHECKING:
    from congrue.engine.explanation.why_not import Finding
    from congrue.results import Result

# Whatever a page holds, the browser fetches nothing for it.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"


def result_view(result: Result) -> Html:
    fired = +result.report.fired
    return join(
        _summary(result),
        _diff(result, 200, "`.text` has the whole output"),
        folded(f"{counted(len(fired), 'rule')} fired", _usage(result), is_open=len(fired) <= 6) if fired else None,
        None if result.verdict is None else verdict_view(result.verdict),
    )


def suggestions_view(suggestions: Iterable[object]) -> Html:
    lines = [tag("div.headline", badge("suggestion", "fair"), tag("span", str(each))) for each in suggestions]
    return join(lines or note("No further permission would save anything."))


def report_page(result: Result, findings: Sequence[Finding] = (), suggestions: Iterable[object] | None = None) -> Html:
    """Every view of a result, in one file that needs no other."""
    from congrue.views.explorer import Explorer

    recorded = result.recorded
    sections: dict[str, Any] = {
        "Check": None if result.verdict is None else verdict_view(result.verdict),
        "Why not": join(map(finding_view, findings)),
        "Suggestions": None if suggestions is None else suggestions_view(suggestions),
        "Changes": _diff(recorded, 5000),
        "E-graph": Explorer(recorded).view(),
        "Steps": explanation_view(recorded.explain(), 3000),
        "Rules": _usage(recorded) if +recorded.report.fired else None,
    }
    anchors = {title: title.lower().replace(" ", "-") for title, view in sections.items() if view}
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"{result.job.file} · Congrue"),
    ]
    links = [tag("a", title, href=f"#{anchor}") for title, anchor in anchors.items()]
    body = fragment(
        tag("header", tag("h1", tag("span.quiet", "Congrue "), result.job.file), tag("nav", links)),
        _summary(recorded),
        [tag("section", tag("h2", title), sections[title], id=anchor) for title, anchor in anchors.items()],
    )
    return join(Html("<!doctype html>\n"), tag("html.page", tag("head", head), tag("body", body), lang="en"), "\n")


def _summary(result: Result) -> Html:
    before, after, report = result.before, result.after, result.report
    figures = {
        "ops": (before.ops, after.ops),
        "cost": (before.cost, after.cost),
        "FLOPs": (before.work.flops, after.work.flops),
        "bytes sent": (before.work.sent, after.work.sent),
    }
    search = f"{counted(report.rounds, 'round')}, {counted(report.iterations, 'iteration')}"
    ending = tag("b", "stopped early" if report.limits else "saturated" if report.is_saturated else "pruned")
    remarks = [report.stop_reason] * bool(report.limits) + report.remarks
    return join(
        tag(
            "div.figures",
            [_figure(name, *pair) for name, pair in figures.items() if any(pair) or name == "ops"],
            tag("div.figure", tag("small.quiet", search, " "), ending),
        ),
        [tag("div.headline", badge("remark", "warn"), tag("span", remark)) for remark in remarks[:20]],
    )


def _figure(name: str, old: float, new: float) -> Html:
    change = None
    if old and abs(new - old) >= old / 200:
        amount = f"{short(old / new)}× less" if new and old >= 5 * new else f"{new / old - 1:+.0%}".replace("-", "−")
        change = badge(amount, "good" if new < old else "warn")
    values = join(tag("span.quiet", short(old), " → "), tag("b", short(new)), " ", change)
    return tag("div.figure", tag("small.quiet", name, " "), values, title=f"{old:,.0f} → {new:,.0f}")


def _diff(result: Result, most_rows: int, remedy: str = "") -> Html:
    """The input goes through the printer too, so that only changes of substance show."""
    if result.job.generic or not any(each.converter for each in result.originals):
        with suppress(CongrueError):  # the generic form is hard to read, but only it is sure to print
            converter = find_converter(result.job.mlir_opt)
            sides = (
                [replace(each, converter=each.converter or converter) for each in side]
                for side in (result.originals, result.documents)
            )
            return diff_view(mlir.write_all(next(sides)), mlir.write_all(next(sides)), most_rows, remedy)
    return diff_view(mlir.write_all(result.originals, result.job.generic), result.text, most_rows, remedy)


def _usage(result: Result) -> Html:
    needed = None
    if result.options.explain:
        needed = Counter(name for step in result.explain() for name in step.name.split(", "))
    return usage_view(result.rules, result.report.fired, needed)
