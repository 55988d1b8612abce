"""What a fuzzing run says, as plain data."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from congrue.engine.verification.verdicts import Counterexample, Status, counted, indent
from congrue.pipelines.reports import PipelineVerdict, Step

MISCOMPILE = "miscompile"
INTERRUPTED = 130
# What became of a program, in the order in which it is reported.
INVALID, UNCHANGED, REFUSED, UNJUDGED, HELD, FAILED = "invalid", "unchanged", "refused", "not judged", "held", "failed"
_FATES = INVALID, UNCHANGED, REFUSED, UNJUDGED, HELD, FAILED


@dataclass(frozen=True)
class Find:
    """A group of failures that seem to have one cause, with the smallest program that shows it."""

    verdict: PipelineVerdict = field(repr=False)  # on the program
    ops: frozenset[str]  # of the program
    text: str = field(repr=False)  # the program, with its RUN line
    command: str = ""  # the tool, with the guilty pass alone where that is enough
    is_reduced: bool = False
    count: int = 1  # how many programs are thought to have met it
    path: str = ""  # where it was written

    @property
    def step(self) -> Step:
        """The guilty pass, with its verdict or its failure."""
        step = self.verdict.guilty or self.verdict.failed
        assert step
        return step

    @property
    def kind(self) -> str:
        """One of "miscompile", "crash", "hang" and "invalid IR"."""
        return self.step.failure.kind if self.step.failure else MISCOMPILE

    @property
    def passes(self) -> str:
        return ", ".join(each.name for each in self.step.passes)

    @property
    def counterexample(self) -> Counterexample | None:
        return self.verdict.counterexample

    @property
    def labels(self) -> list[str]:
        """What a miscompile needs beyond ordinary inputs, or the permission that would excuse it."""
        return self.counterexample.labels if self.counterexample else []

    @property
    def symptom(self) -> tuple[str, ...]:
        """What reducing the program leaves as it is."""
        found, failure = self.counterexample, self.step.failure
        said = (*found.needs, *found.permissions) if found else (failure.signature,) if failure else ()
        return self.kind, self.passes, *said

    @property
    def key(self) -> tuple[str, ...]:
        """A message or a stack frame tells causes apart. Without one, only the ops that are left can."""
        return *self.symptom, *(sorted(self.ops) if self.kind in (MISCOMPILE, "hang") else ())

    @property
    def file_name(self) -> str:
        words = re.sub(r"\W+", "-", f"{self.kind} {self.step.passes[0].name}".lower())[:80]
        return f"{words}-{hashlib.sha256(repr(self.key).encode()).hexdigest()[:8]}.mlir"

    @property
    def headline(self) -> str:
        ops = sorted(self.ops)
        return f"{self.kind} in {self.passes}{' on ' * bool(ops)}{', '.join(ops[:8])}{', …' * (len(ops) > 8)}"

    @property
    def cause(self) -> str:
        found, failure = self.counterexample, self.step.failure
        if failure:
            return failure.signature if self.kind == "crash" else failure.message
        return f"{found.kind}: {found.where}" if found else ""

    def __str__(self) -> str:
        remarks = [counted(self.count, "program"), *["not reduced"] * (not self.is_reduced)]
        lines = [self.cause, *self.labels, *([self.path] if self.path else self.text.splitlines())]
        return "\n".join([f"{self.headline} ({'; '.join(remarks)})", *indent(lines)])

    def to_json(self) -> dict[str, Any]:
        names = "kind", "passes", "cause", "labels", "command", "count", "is_reduced", "path", "text"
        return {**{name: getattr(self, name) for name in names}, "ops": sorted(self.ops), "step": self.step.to_json()}


@dataclass(frozen=True)
class FuzzReport:
    """True when some programs were judged and nothing was found."""

    command: str
    finds: Sequence[Find]  # miscompiles on ordinary inputs come first
    programs: Counter[str]  # by what became of them
    changed_ops: Counter[str]  # in how many programs the passes changed each op
    obstacles: Counter[str]  # why programs were refused or not judged
    seconds: float
    seed: int
    is_interrupted: bool = False
    remarks: Sequence[str] = ()

    @property
    def exit_code(self) -> int:
        if self.finds:
            return Status.REFUTED.exit_code
        return INTERRUPTED if self.is_interrupted else 0 if self.programs[HELD] else Status.UNJUDGED.exit_code

    def __bool__(self) -> bool:
        return self.exit_code == 0

    @property
    def summary(self) -> str:
        fates = ", ".join(f"{self.programs[each]:,} {each}" for each in _FATES if self.programs[each])
        tried = f"{counted(self.programs.total(), 'program')} in {self.seconds:.0f} s{fates and f' ({fates})'}"
        found = (
            counted(len(self.finds), "find")
            if self.finds
            else "nothing found"
            if self.programs[HELD]
            else "nothing was judged"
        )
        return f"{'interrupted; ' * self.is_interrupted}{found}: {tried}"

    @property
    def notes(self) -> list[str]:
        """An obstacle is worth a word where it has wasted much of the run."""
        often = [(cause, n) for cause, n in self.obstacles.most_common(3) if 5 * n > self.programs[HELD]]
        return [*self.remarks, *(f"{counted(n, 'program')}: {cause}" for cause, n in often)]

    def __str__(self) -> str:
        return "\n".join([*map(str, self.finds), *(f"note: {each}" for each in self.notes), self.summary])

    def to_json(self) -> dict[str, Any]:
        names = "exit_code", "summary", "command", "seed", "seconds", "is_interrupted", "remarks"
        return {
            **{name: getattr(self, name) for name in names},
            **{name: dict(getattr(self, name).most_common()) for name in ("programs", "changed_ops", "obstacles")},
            "finds": [each.to_json() for each in self.finds],
        }
