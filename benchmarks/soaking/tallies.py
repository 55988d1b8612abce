"""What became of each program."""

import re
from collections import Counter
from dataclasses import dataclass, field

AGREED, FREE, WRONG = "agree", "within a bound", "wrong"
JUDGED = (AGREED, FREE, WRONG)  # `opt` changed these, and an outside oracle ran them before and after

INSIDE = "no oracle"  # only Congrue's interpreter accepted it
UNCHANGED, UNDEFINED, UNRUN = "unchanged", "undefined", "not run"
DOUBTFUL = "doubtful"  # the oracle saw a large difference, which Congrue's judge puts down to a freedom
OVERRULED = "oracles differ"  # the first saw a fault, and the second did not
LEFT_OUT = (INSIDE, UNCHANGED, UNDEFINED, UNRUN, DOUBTFUL, OVERRULED)


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)  # each is a file for `congrue opt`, headed by what went wrong
    doubts: list[str] = field(default_factory=list)  # likewise, for the doubtful and the overruled
    refusals: Counter[str] = field(default_factory=Counter)  # why the oracle did not run a program

    @property
    def judged(self) -> int:
        return sum(self.counts[each] for each in JUDGED)

    def refuse(self, refusal: object) -> str:
        cause = re.split(r'error: (?:"-":\d+:\d+: )?', str(refusal), maxsplit=1)[-1].partition("\n")[0]
        self.refusals[re.sub(r"\d+", "N", cause)[:80]] += 1
        return UNRUN

    def add(self, other: Tally) -> None:
        self.counts += other.counts
        self.faults += other.faults
        self.doubts += other.doubts
        self.refusals += other.refusals


def reproducer(cause: str, source: str, target: str = "") -> str:
    comments = [*cause.splitlines(), *(["It became:", *target.splitlines()] if target else [])]
    return "".join(f"// {line}\n" for line in comments) + source
