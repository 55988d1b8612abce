"""A pipeline's verdict: a line for each pass, and for one that is wrong the counterexample and what it changed."""

import re

from congrue.engine.verification.verdicts import Status, counted
from congrue.pipelines.reports import PipelineVerdict, Reduction, Step
from congrue.views.diffs import diff_view
from congrue.views.markup import Html, badge, clipped, folded, join, left_out, listing, note, tag
from congrue.views.verdicts import MOST_PARTS, TONES, part_view

MOST_ROWS = 200  # of a diff
MOST_SPLIT_PARTS = 50

_LOCATION = re.compile(r"^#loc\w* = .*\n| loc\((?:[^()\n]|\([^()\n]*\))*\)", re.M)


def pipeline_view(verdict: PipelineVerdict) -> Html:
    parts = sorted(verdict.parts, key=bool)[:MOST_SPLIT_PARTS]
    return join(
        tag("div.headline", _badge(verdict), tag("b", clipped(verdict.summary))),
        note(tag("code", verdict.command)) if verdict.command and not verdict.part else None,
        note(verdict.remark) if verdict.remark else None,
        [
            folded([_badge(part), f" part {part.part}, from line {part.line}"], pipeline_view(part), is_open=not part)
            for part in parts
        ],
        left_out(len(verdict.parts) - len(parts), "parts", "printing the verdict gives all"),
        None if parts else map(step_view, verdict.steps),
    )


def _badge(verdict: PipelineVerdict) -> Html:
    failed = None if verdict.guilty else verdict.failed
    return badge(failed.status, "bad") if failed else badge(verdict.status, TONES[verdict.status])


def step_view(step: Step) -> Html:
    is_plain = step.verdict is None or step.is_bridged
    tone = "bad" if step.failure else "plain" if is_plain else TONES[Status(step.status)]
    inputs = step.verdict.inputs if step.verdict and step.status == Status.TESTED else 0
    remark = f"on {counted(inputs, 'input')}" if inputs else "as one" if step.passes[1:] else None
    headline = [tag("span.quiet", step.position), badge(step.status, tone), tag("code", clipped(step.name))]
    before, after = (
        _LOCATION.sub("", text) if step.status == Status.REFUTED else "" for text in (step.before, step.after)
    )
    details = [
        tag("p", step.failure.message) if step.failure else None,
        map(part_view, step.findings[:MOST_PARTS]),
        left_out(len(step.findings) - MOST_PARTS, "functions", "printing the verdict gives all"),
        folded("What it changed", diff_view(before, after, MOST_ROWS)) if before else None,
    ]
    return join(tag("div.headline", headline, tag("span.quiet", remark)), tag("div.inside", details))


def reduction_view(reduction: Reduction) -> Html:
    return join(tag("div.headline", tag("b", reduction.summary.capitalize())), listing(reduction.text))
