"""`--suggest`: what the permissions that were not granted would save, found by optimising again with them."""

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
    return f"{old / new:,.0f} times fewer {what}" if old >= 2 * new else f"{1 - new / old:.0%} fewer {what}"


def suggest(result: "Result") -> list[Suggestion]:
    """Each single permission that pays, then the fewest that together reach all there is to gain; the best first."""
    granted = result.options.allow
    measures: dict[tuple[str, ...], Measure] = {(): result.after}

    def pays(allow: tuple[str, ...], beside: tuple[str, ...] = ()) -> bool:
        for each in (allow, beside):
            if each not in measures:
                measures[each] = result.again(allow=granted | set(each), explain=False).after
        return measures[allow].cost < (1 - LEAST_SAVING) * measures[beside].cost

    everything = tuple(name for name in FAST_MATH if name not in granted)
    if not pays(everything):
        return []
    found: list[tuple[str, ...]] = [(name,) for name in everything if pays((name,))]
    if all(pays(everything, single) for single in found):
        needed = everything
        for name in reversed(everything):
            if not pays(everything, fewer := tuple(each for each in needed if each != name)):
                needed = fewer
        found.append(needed)
    return sorted((Suggestion(allow, result.after, measures[allow]) for allow in found), key=lambda s: s.granted.cost)
