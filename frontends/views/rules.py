"""Rules, with their text and, where known, their verdicts or what they did in a run."""

from collections import Counter
from collections.abc import Iterable

from congrue.engine.language.rule import Rule
from congrue.engine.options import FOLD
from congrue.engine.verification.verdicts import Verdict
from congrue.views.markup import Html, badge, folded, join, left_out, listing, note, table, tag
from congrue.views.verdicts import part_view

MOST_RULES = 100


def by_name(rules: Iterable[Rule]) -> dict[str, Rule]:
    return {rule.name: rule for rule in rules}


def source_view(rule: Rule) -> Html:
    text = f"# {rule.comment}\n{rule.text}" if rule.comment else rule.text
    return join(listing(text), note(f"{rule.file.source.file}:{rule.line}"))


def named(name: str, rule: Rule | None) -> Html:
    """A name that opens to the rule's text."""
    if rule:
        return folded(tag("span.name", name), source_view(rule))
    return tag("div.builtin", tag("span.name", name), " ", tag("span.quiet", "constants" if name == FOLD else "a pass"))


def rules_view(rules: Iterable[Rule]) -> Html:
    listed = list(by_name(rules).values())
    shown = [
        folded(tag("span.name", rule.name), source_view(rule), is_open=len(listed) <= 5) for rule in listed[:MOST_RULES]
    ]
    return join(shown or note("No rules."), left_out(len(listed) - MOST_RULES, "rules", "`.names` lists all"))


def judged_view(judged: Iterable[tuple[Verdict, bool]]) -> Html:
    """For a cell that defines rules: each one's verdict, and whether it is taken into use."""
    return join(part_view(verdict, None if is_used else badge("not in use", "plain")) for verdict, is_used in judged)


def usage_view(rules: Iterable[Rule], fired: Counter[str], needed: Counter[str] | None) -> Html:
    """`needed` counts the steps of the explanation, where there is one."""
    known, counts = by_name(rules), needed or Counter()
    names = sorted(+fired, key=lambda name: (-counts[name], -fired[name], name))
    rows = [
        [named(name, known.get(name)), f"{fired[name]:,}", *([] if needed is None else [f"{counts[name] or '–'}"])]
        for name in names[:MOST_RULES]
    ]
    header = ["rule", "fired", *([] if needed is None else ["needed"])]
    return join(table(header, rows, "counts"), left_out(len(names) - MOST_RULES, "rules"))
