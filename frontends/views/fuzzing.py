"""A fuzzing run: each find with its program and its counterexample."""

from congrue.engine.verification.verdicts import counted
from congrue.fuzzing.reports import Find, FuzzReport
from congrue.views.markup import Html, badge, folded, join, left_out, listing, note, table, tag
from congrue.views.verdicts import counterexample_view

MOST_FINDS = 50
MOST_OPS = 20


def report_view(report: FuzzReport) -> Html:
    status = (
        badge("found", "bad") if report.finds else badge("tested", "fair") if report else badge("undecided", "warn")
    )
    changed = [(name, f"{count:,}") for name, count in report.changed_ops.most_common(MOST_OPS)]
    return join(
        tag("div.headline", status, tag("b.name", report.command), tag("span.quiet", report.summary)),
        map(find_view, report.finds[:MOST_FINDS]),
        left_out(len(report.finds) - MOST_FINDS, "finds", "printing the report gives all"),
        map(note, report.notes),
        folded("The ops that were changed most", table(("op", "programs"), changed)) if changed else None,
    )


def find_view(find: Find) -> Html:
    remarks = [counted(find.count, "program"), *["not reduced"] * (not find.is_reduced), find.path]
    title = join(tag("b.name", find.headline), " ", tag("span.quiet", "; ".join(filter(None, remarks))))
    found = find.counterexample
    return folded(title, counterexample_view(found) if found else tag("p", find.cause), listing(find.text))
