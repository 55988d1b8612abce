"""What a judgement says, as plain data: the command line prints it, and a notebook draws it."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

POISON = "poison"
LONGEST_SHOWN = 64  # elements


class Status(StrEnum):
    """From best to worst."""

    PROVED = "proved"
    TESTED = "tested"
    UNJUDGED = "cannot judge"
    REFUTED = "refuted"

    @property
    def exit_code(self) -> int:
        return {Status.REFUTED: 1, Status.UNJUDGED: 3}.get(self, 0)


class Need(StrEnum):
    """Something that ordinary inputs lack."""

    POISON = "poison"
    ALIASING = "aliasing"
    HUGE_INDEX = "huge index"
    NARROW_INDEX = "narrow index"
    STRIDES = "strides"


# How each is worded where a difference needs it, and where it is ruled out.
_WORDS = {
    Need.POISON: ("a poison argument", "no argument is poison"),
    Need.ALIASING: ("aliased buffers", "no buffers overlap"),
    Need.HUGE_INDEX: ("an overflowing index (a huge argument)", "no index argument is huge"),
    Need.NARROW_INDEX: ("an overflowing index (only at 32 bits)", "an index has 64 bits"),
    Need.STRIDES: ("unusual strides (negative or transposed)", "no strides are negative or transposed"),
}


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=list(Status).index, default=Status.PROVED)


@dataclass(frozen=True)
class Datum:
    """One argument or result."""

    name: str
    type: str
    shape: tuple[int, ...]
    # One entry per device: a number or nested lists. What JSON has no number for is a string: "poison", "inf",
    # "-inf", "nan", or the bits of any other NaN, such as "0xFFC00000".
    devices: list[Any]

    def spell(self, device: int = 0) -> str:
        if 0 in self.shape:
            return f"[] of shape {'x'.join(map(str, self.shape))}"
        text = json.dumps(self.devices[device]).replace('"', "")
        if math.prod(self.shape) <= LONGEST_SHOWN:
            return text
        elements = text.replace("[", "").replace("]", "").split(", ")
        if len(set(elements)) == 1:
            return f"all {elements[0]}"
        return f"[{', '.join(elements[:8])}, … {len(elements) - 8} more]"

    def lines(self) -> list[str]:
        if len(self.devices) == 1:
            return [f"{self.name}: {self.type} = {self.spell()}"]
        shown = range(min(len(self.devices), LONGEST_SHOWN))
        return [f"{self.name}: {self.type}", *(f"  device {device}: {self.spell(device)}" for device in shown)]


@dataclass(frozen=True)
class TraceStep:
    """One run of an op on the way to a difference."""

    op: str
    place: str  # `file:line`, if that is known
    text: str  # the op, with the names of its result and its operands
    value: str  # of a large one, the element that matters
    trips: tuple[int, ...] = ()  # of the loops around it, each counted from 0
    is_parting: bool = False  # the first op at which this program parts from the other
    operands: dict[str, str] = field(default_factory=dict)  # their values, at the parting
    skipped: int = 0  # steps before it that are left out

    @property
    def when(self) -> str:
        return f"in trip {self.trips[0] if len(self.trips) == 1 else list(self.trips)}" if self.trips else ""

    @property
    def where(self) -> str:
        return " ".join(filter(None, (self.op, self.place and f"at {self.place}", self.when)))

    @property
    def given(self) -> list[str]:
        return [f"{name} is {value}" for name, value in self.operands.items() if value]

    def lines(self) -> list[str]:
        run = " ".join(filter(None, (self.place and f"{self.place}:", self.text, self.when)))
        return [
            *[f"  … {counted(self.skipped, 'more step')}"] * bool(self.skipped),
            f"{'>' if self.is_parting else ' '} {run}{self.value and ' -> '}{self.value}",
            *[f"      where {listed(self.given or [''])}"] * bool(self.given),
        ]


@dataclass(frozen=True)
class Counterexample:
    function: str
    kind: str  # "value", "poison", "undefined behaviour", "shape", "effect" or "termination"
    where: str  # a sentence that says where the two part
    inputs: list[Datum]
    source: list[Datum]
    target: list[Datum]  # empty after undefined behaviour
    result: int | None = None  # which of the results differs, at which element, on which device
    position: tuple[int, ...] = ()
    device: int = 0
    grid: tuple[int, ...] = ()  # how the devices are laid out, where the program names one grid
    index_width: int | None = None  # None where it plays no part
    vscale: int | None = None  # the same; the types of scalable vectors are given with their sizes there
    text: str = ""  # the inputs, as `--replay` takes them
    reversed: bool = False  # found with the source and the target exchanged
    replay: str = ""  # a command
    # For a rule: the source and the target in the notation of rules, and as MLIR.
    instance: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()  # empty on an ordinary input, which is shown whenever one is found
    permissions: tuple[str, ...] = ()  # the least fast-math flags with which the difference goes
    holds_with: str = ""  # options with which the pair was checked again, and held
    source_steps: list[TraceStep] = field(default_factory=list)  # the way to the difference, in the order of the run
    target_steps: list[TraceStep] = field(default_factory=list)

    @property
    def parting(self) -> str:
        """The first op at which the two part, as a sentence."""
        sides = ("source", self.source_steps), ("target", self.target_steps)
        ops = [f"{step.where} in the {side}" for side, steps in sides for step in steps if step.is_parting]
        return f"they part at {', and '.join(ops)}" if ops else ""

    @property
    def is_ordinary(self) -> bool:
        """Whether it shows on an ordinary input, and no permission excuses it."""
        return not (self.needs or self.permissions)

    @property
    def labels(self) -> list[str]:
        needs = [f"needs {listed([_WORDS[each][0] for each in self.needs])}"] if self.needs else []
        return needs + [f"holds with `{self.holds_with}`"] * bool(self.holds_with)

    def __str__(self) -> str:
        lines = [f"{self.kind}: {self.where}", *filter(None, [self.parting]), *self.labels]
        lines += [f"{title} {text}" for title, text in zip(("from", "  to"), self.instance)]
        if self.index_width:
            lines.append(f"with an index of {self.index_width} bits")
        if self.vscale:
            lines.append(f"with a vscale of {self.vscale}")
        parts: dict[str, Sequence[TraceStep | Datum]] = {
            "inputs": self.inputs,
            "source": [*self.source_steps, *self.source],
            "target": [*self.target_steps, *self.target],
        }
        for title, data in parts.items():
            lines += [f"{title}:", *indent(line for datum in data for line in datum.lines())] if data else []
        return "\n".join([*lines, f"replay: {self.replay}"] if self.replay else lines)


@dataclass(frozen=True)
class Verdict:
    """True when the target refines the source, whether proved or tested."""

    status: Status
    detail: str  # how it was proved, on what it was tested, or why it cannot be judged
    subject: str = ""  # `@function`, or a rule's name
    inputs: int = 0  # how many were run on which the source is defined
    counterexample: Counterexample | None = None
    parts: Sequence[Verdict] = field(default=())  # one per function, or per rule
    lacks_inputs: bool = False  # the source is undefined on nearly every input tried
    is_vacuous: bool = False  # the source is undefined on every input there is
    is_late: bool = False  # the clock left it unjudged, so more time might have refuted it
    assumed: tuple[Need, ...] = ()  # what was ruled out, of the things that these programs could have been given

    def __bool__(self) -> bool:
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        return self.status.exit_code

    @property
    def remarks(self) -> str:
        """The detail, and what it rests on."""
        is_assuming = self.assumed and self.status is not Status.REFUTED
        assuming = f"assuming that {listed([_WORDS[each][1] for each in self.assumed])}" if is_assuming else ""
        return ", ".join(filter(None, (self.detail, assuming)))

    def __str__(self) -> str:
        if self.parts:
            return "\n".join(map(str, self.parts))
        headline = ": ".join(filter(None, (self.subject, self.status, self.remarks)))
        return "\n".join([headline, *indent(str(self.counterexample or "").splitlines())])

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def with_replay(self, command: Callable[[Counterexample], str]) -> Verdict:
        """With `command(it)` as the replay command of each counterexample."""
        if self.parts:
            return combine([part.with_replay(command) for part in self.parts], self.subject)
        found = self.counterexample
        return replace(self, counterexample=replace(found, replay=command(found))) if found else self


def combine(parts: Sequence[Verdict], subject: str = "") -> Verdict:
    """The verdict on a whole, which is as good as its worst part."""
    status = worst(part.status for part in parts)
    deciding = [part for part in parts if part.status is status]
    inputs = sum(part.inputs for part in parts)
    if not deciding:
        return Verdict(status, "there is nothing to judge", subject)
    first, is_late = deciding[0], any(part.is_late for part in deciding)
    assumed = tuple(each for each in Need if any(each in part.assumed for part in parts))
    whole = Verdict(status, first.detail, subject, inputs, first.counterexample, tuple(parts))
    return replace(whole, is_late=is_late, assumed=assumed)


def indent(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
