"""What a check of a pipeline says, as plain data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from congrue.engine.errors import CongrueError
from congrue.engine.verification.verdicts import Counterexample, Status, Verdict, counted, indent, worst
from congrue.pipelines.commands import Pass
from congrue.pipelines.tools import Failure


@dataclass(frozen=True)
class Step:
    """One pass, or a bridge over several that could not be judged one by one."""

    first: int  # positions in the pipeline, from 1
    last: int
    passes: tuple[Pass, ...]
    verdict: Verdict | None  # with a part for each function; None if the pass changed nothing, or failed
    before: str = field(default="", repr=False)  # the whole module
    after: str = field(default="", repr=False)
    failure: Failure | None = None
    signatures: Mapping[str, str] = field(default_factory=dict, repr=False)  # what each `llvm.func` was before
    is_bridged: bool = False  # what it leaves unjudged, a later bridge has judged

    @property
    def position(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}-{self.last}"

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.passes))

    @property
    def subject(self) -> str:
        return f"{'pass' if self.first == self.last else 'passes'} {self.position}, {self.name}"

    @property
    def status(self) -> str:
        if self.verdict is None:
            return self.failure.verb if self.failure else "unchanged"
        return "bridged" if self.is_bridged else self.verdict.status

    @property
    def findings(self) -> list[Verdict]:
        """The verdicts on functions that were refuted or not judged."""
        return [] if self.verdict is None else [part for part in self.verdict.parts or [self.verdict] if not part]

    def __str__(self) -> str:
        said = [self.failure.message] if self.failure else "\n".join(map(str, self.findings)).splitlines()
        inputs = f" on {counted(self.verdict.inputs, 'input')}" if self.verdict and self.status == Status.TESTED else ""
        return "\n".join([f"{self.subject}: {self.status}{inputs}", *indent(said)])

    def to_json(self) -> dict[str, Any]:
        said = {name: value for name, value in asdict(self).items() if name not in ("before", "after", "signatures")}
        return {"name": self.name, "status": self.status, **said}


@dataclass(frozen=True)
class PipelineVerdict:
    """True when every pass ran, and refined the program before it."""

    steps: Sequence[Step] = ()
    length: int = 0  # how many passes the pipeline has
    command: str = ""  # empty for a log
    file: str = "<input>"
    part: int = 0  # which part of a split file it is for, from 1
    line: int = 1  # where that starts
    parts: Sequence[PipelineVerdict] = ()  # of a split file, whose steps these are
    error: str = ""  # why no pass ran on this part
    remark: str = ""
    reduction: Reduction | None = None  # where the command line or a notebook was asked for one

    @property
    def guilty(self) -> Step | None:
        """The first step that is refuted."""
        return next((step for step in self.steps if step.status == Status.REFUTED), None)

    @property
    def failed(self) -> Step | None:
        """The step at which the tool failed, crashed or hung."""
        return next((step for step in self.steps if step.failure), None)

    @property
    def counterexample(self) -> Counterexample | None:
        step = self.guilty
        return step.verdict.counterexample if step and step.verdict is not None else None

    @property
    def status(self) -> Status:
        judged = [step.verdict for step in self.steps if step.verdict is not None]
        left = [step.verdict.status for step in self.steps if step.verdict is not None and not step.is_bridged]
        held = [part.status for verdict in judged for part in verdict.parts if part]
        return worst([*left, *held, *([Status.UNJUDGED] if self._has_failed else [])])

    @property
    def _has_failed(self) -> bool:
        return self.failed is not None or any(each.error for each in (self, *self.parts))

    @property
    def exit_code(self) -> int:
        return CongrueError.exit_code if self._has_failed and not self.guilty else self.status.exit_code

    def __bool__(self) -> bool:
        return self.exit_code == 0

    @property
    def summary(self) -> str:
        if self.parts:
            worst_part = next((part for code in (1, 2, 3) for part in self.parts if part.exit_code == code), None)
            held = f"{sum(map(bool, self.parts))} of {counted(len(self.parts), 'part')} hold"
            return held if worst_part is None else f"{held}; in part {worst_part.part}, {worst_part.summary}"
        if step := self.guilty:
            if step.first == step.last:
                return f"the first wrong pass is {step.name} ({step.first} of {self.length})"
            return f"one of passes {step.position} of {self.length} is wrong: {step.name}"
        if (step := self.failed) and step.failure:
            place = f" on {self.file}:{step.failure.line}:{step.failure.column}" if step.failure.line else ""
            return f"{step.name} ({step.first} of {self.length}) {step.status}{place}: {step.failure.message}"
        if self.error:
            return self.error
        if unjudged := [step.position for step in self.steps if step.status == Status.UNJUDGED]:
            which = f"{'passes' if unjudged[1:] else 'pass'} {', '.join(unjudged)}"
            return f"no pass is refuted, but {which} of {self.length} cannot be judged"
        if not (count := len({step.first for step in self.steps})):
            return "no pass had anything to run on"
        return f"{count} {'pass holds' if count == 1 else 'passes hold'}: {self.status}"

    def __str__(self) -> str:
        lines = [f"note: {self.remark}"] if self.remark else []
        for part in self.parts:
            lines += [f"part {part.part}, at {self.file}:{part.line}:", *indent(str(part).splitlines())]
        return "\n".join([*lines, *map(str, () if self.parts else self.steps), self.summary])

    def to_json(self) -> dict[str, Any]:
        return {
            **{
                name: getattr(self, name)
                for name in ["status", "exit_code", "summary", "command", "file", "part", "line", "length"]
            },
            "guilty": self.guilty and self.guilty.to_json(),
            "failed": self.failed and self.failed.to_json(),
            "error": self.error,
            "remark": self.remark,
            "reduction": self.reduction and self.reduction.to_json(),
            "steps": [step.to_json() for step in (() if self.parts else self.steps)],
            "parts": [part.to_json() for part in self.parts],
        }

    def with_replay(self, command: Callable[[PipelineVerdict, Step, Counterexample], str]) -> PipelineVerdict:
        """With `command(part, step, it)` as the replay command of each counterexample."""

        def replayed(step: Step) -> Step:
            if step.verdict is None:
                return step
            return replace(step, verdict=step.verdict.with_replay(lambda found: command(self, step, found)))

        if self.parts:
            return of_parts([part.with_replay(command) for part in self.parts])
        return replace(self, steps=tuple(map(replayed, self.steps)))


@dataclass(frozen=True)
class Reduction:
    text: str = field(repr=False)  # the file: a `RUN` line, the program, and what goes wrong as comments
    program: str = field(repr=False)
    command: str  # the tool, with only the passes that it takes
    verdict: PipelineVerdict = field(repr=False)  # on the reduced program
    ops_before: int
    ops_after: int
    tried: int  # candidates
    is_minimal: bool  # otherwise the time ran out

    def __str__(self) -> str:
        return self.text

    @property
    def summary(self) -> str:
        ending = "" if self.is_minimal else ", when the time ran out"
        return f"reduced from {counted(self.ops_before, 'op')} to {self.ops_after:,}{ending}"

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "verdict": self.verdict.to_json()}


def of_parts(parts: Sequence[PipelineVerdict]) -> PipelineVerdict:
    steps = tuple(step for part in parts for step in part.steps)
    return PipelineVerdict(
        steps, max(part.length for part in parts), parts[0].command, parts[0].file, parts=tuple(parts)
    )
