"""`--suggest`: what the permissions that were not granted would save, found by optimising again with them."""

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from congrue.engine.ops import FAST_MATH
from congrue.engine.rewriting.measuring import Measure

if TYPE_CHECKING:
    from congrue.results import Result

LEAST_SAVING = 0.01


class Suggestion(NamedTuple):
    allow: tuple[str, ...]
    without: Measure
    granted: Measure

    def __str__(self) -> str:
        old, new = self.without, self.granted
        amounts = {"FLOPs": (old.work.flops, new.work.flops), "bytes sent": (old.work.sent, new.work.sent)}
        gains = [_gain(*pair, what) for what, pair in amounts.items() if pair[1] < (1 - LEAST_SAVING) * pair[0]]
        gains = gains or [f"{1 - new.cost / old.cost:.0%} less cost ({old.ops:,} ops become {new.ops:,})"]
        return f"{' and '.join(gains)} with --allow {','.join(self.allow)}"


def _gain(old: float, new: float, what: str) -> str:
    if not new:
        return f"no {what} at all"
    if old < 2 * new:
        return f"{1 - new / old:.0%} fewer {what}"
    return f"{old / new:,.{int(old < 10 * new)}f}".removesuffix(".0") + f" times fewer {what}"


def suggest(result: Result) -> list[Suggestion]:
    """The sets of permissions that pay, the best first. None is listed if a part of it would do as well."""
    granted = result.options.allow
    measures: dict[tuple[str, ...], Measure] = {(): result.after}
    fired: set[str] = set()

    def pays(allow: tuple[str, ...], beside: tuple[str, ...] = ()) -> bool:
        for each in (allow, beside):
            if each not in measures:
                again = result.again(allow=granted | set(each), explain=False)
                measures[each] = again.after
                fired.update(again.report.fired)
        return measures[allow].cost < (1 - LEAST_SAVING) * measures[beside].cost

    def missing(names: Collection[str]) -> tuple[str, ...]:
        return tuple([name for name in FAST_MATH if name in names and name not in granted])

    everything = missing(FAST_MATH)
    if not pays(everything):
        return []
    # Each trial is a whole optimisation, so only what some rule that fired has asked for gets one.
    asked = {missing(rule.needs) for rule in result.rules if rule.name in fired} - {()}
    needed = missing({name for each in asked for name in each})
    needed = everything if pays(everything, needed) else needed
    singles = {(name,) for name in needed}
    for name in reversed(needed):
        if not pays(everything, fewer := missing(set(needed) - {name})):
            needed = fewer
    found: list[tuple[str, ...]] = []
    for allow in sorted({*singles, *asked, needed}, key=lambda each: (len(each), each)):
        if all(pays(allow, part) for part in ((), *found) if set(part) < set(allow)):
            found.append(allow)
    return sorted((Suggestion(allow, result.after, measures[allow]) for allow in found), key=lambda s: s.granted.cost)
