"""The steps from the input to the output, and the answer to "why not?"."""

from collections.abc import Sequence
from itertools import groupby

from congrue.engine.explanation.steps import Step
from congrue.engine.explanation.why_not import Finding
from congrue.views.diffs import diff_view
from congrue.views.markup import Html, badge, code, folded, join, left_out, note, table, tag
from congrue.views.rules import source_view

MOST_PASS_DIFFS = 3  # each compares two whole modules

_TONES = {"used": "good", "lost": "fair", "unneeded": "fair", "preempted": "fair", "limit": "warn", "missed": "warn"}


def explanation_view(steps: Sequence[Step], most: int = 150) -> Html:
    shown = list(enumerate(steps[:most], 1))
    with_diffs = [step for _, step in shown if step.terms is None][:MOST_PASS_DIFFS]
    groups = [
        join(
            tag("div.place", "in ", tag("code.symbol", f"@{function}")) if function else None,
            [_step(number, step, step in with_diffs) for number, step in group],
        )
        for function, group in groupby(shown, lambda pair: pair[1].function)
    ]
    return join(
        tag(f"div.steps{'.long' * (len(shown) > 20)}", groups) if shown else note("No rule was needed."),
        left_out(len(steps) - most, "steps", "printing the explanation gives all"),
    )


def step_view(step: Step) -> Html:
    return _step("", step, True)


def _step(number: int | str, step: Step, has_diff: bool) -> Html:
    remark = "on the whole module" if step.terms is None else "right to left" if step.is_backward else ""
    title = join(tag("span.name", step.name), " ", tag("span.quiet", remark))
    if step.terms is None:
        body = folded(title, diff_view(step.before, step.after, 120)) if has_diff else title
    else:
        lines = [
            tag("div.term.removed", tag("span.sign", "−"), code(step.before)),
            tag("div.term.added", tag("span.sign", "+"), code(step.after)),
            *(tag("div.term", tag("span.sign", word), code(text)) for word, text in step.context()),
        ]
        body = join(folded(title, source_view(step.rule)) if step.rule else tag("div.builtin", title), lines)
    return tag("div.step", tag("span.ordinal", number), tag("div", body))


def finding_view(finding: Finding) -> Html:
    words = [code(part) if place % 2 else part for place, part in enumerate(finding.message.split("`"))]
    outcome = badge(finding.outcome, _TONES.get(finding.outcome, "plain"))
    rows = {f"in @{finding.function}": finding.term} if finding.term else {}
    return tag(
        "div.verdict",
        tag("div.headline", outcome, tag("b.name", finding.rule), tag("span", words)),
        table((), [(name, code(text)) for name, text in (rows | finding.values).items()], "pairs"),
    )
