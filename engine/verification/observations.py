"""What the outside sees of a run: results, memory, and events in order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.ir.types import Type, integer
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, stack
from congrue.engine.semantics.derived import imaginary, real
from congrue.engine.semantics.outcomes import Outcome
from congrue.engine.verification.programs import Program


def observations(outcome: Outcome, program: Program) -> list[tuple[str, Array]]:
    """Everything visible, with a name for each."""
    found: list[tuple[str, Any]] = [(f"result {number}", each) for number, each in enumerate(outcome.results or ())]
    for number, (parameter, each) in enumerate(zip(program.parameters, outcome.arguments)):
        if parameter.type.kind == "memref":
            found.append((f"%arg{number} afterwards", each))
    for turn, event in enumerate(outcome.events):
        name = f"{event.op.name if event.op else 'event'} (effect {turn})"
        for number, each in enumerate(event.operands):
            shown = each if event.active is None or type(each) is not Array else _masked(each, event.active)
            found.append((f"operand {number} of {name}", shown))
    return [(label, array) for label, value in found + outcome.memory for array in _arrays(value)]


def _masked(value: Array, active: Array) -> Array:
    return value.poison_where(~active)


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, tuple):
        yield from (array for member in value for array in _arrays(member))
    elif type(value) is not Array:
        raise CannotRun("a result that is a function or another handle cannot be compared")
    else:
        yield stack([real(value), imaginary(value)], -1) if value.element.kind == "complex" else value


def event_trace(outcome: Outcome) -> list[str]:
    return [event.signature for event in outcome.events]


class ObservedValue(NamedTuple):
    """The axes are the input, the device, and then the value's own."""

    label: str
    element: Type
    data: np.ndarray
    poison: np.ndarray | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[2:]

    def rows(self, chosen: Any) -> ObservedValue:
        return ObservedValue(
            self.label, self.element, self.data[chosen], None if self.poison is None else self.poison[chosen]
        )

    def allows(self, other: ObservedValue) -> np.ndarray:
        """Per element: whether this is poison, or the other is the same value and not poison."""
        mine, theirs = self.data, other.data
        if not self.element.is_integer:
            bits = f"u{mine.itemsize}"
            same = (mine.view(bits) == theirs.view(bits)) | ((mine != mine) & (theirs != theirs))
        elif self.element is other.element:
            same = mine == theirs
        else:
            unsigned = integer(self.element.width, "u")
            same = Array.per_lane(unsigned, mine).data == Array.per_lane(unsigned, theirs).data
        same = same if other.poison is None else same & ~other.poison
        return same if self.poison is None else same | self.poison


def seen(label: str, value: Array, count: int, devices: int) -> ObservedValue:
    def by_input(data: np.ndarray) -> np.ndarray:
        if len(data) == 1 < count * devices:
            return np.broadcast_to(data, (count, devices, *data.shape[1:]))
        return data.reshape(count, len(data) // count, *data.shape[1:])

    return ObservedValue(
        label, value.element, by_input(value.data), None if value.poison is None else by_input(value.poison.data)
    )


@dataclass
class Observation:
    """The inputs of a batch that took one path."""

    outcome: Outcome
    inputs: np.ndarray  # their numbers
    seen: list[ObservedValue]

    @staticmethod
    def of(outcome: Outcome, program: Program, devices: int) -> Observation:
        inputs = outcome.lanes[::devices] // devices
        return Observation(
            outcome, inputs, [seen(*pair, len(inputs), devices) for pair in observations(outcome, program)]
        )

    def holds(self, condition: Array | None) -> np.ndarray:
        """Per input: whether a condition on the lanes holds on any device."""
        if condition is None or len(condition.data) == 1:
            return np.full(len(self.inputs), condition is not None and bool(condition.data[0]))
        return any_per_input(condition.data.reshape(len(self.inputs), -1))

    @property
    def undefined(self) -> np.ndarray:
        return self.holds(self.outcome.undefined)

    @property
    def finished(self) -> np.ndarray:
        """Neither undefined nor out of fuel."""
        return ~(self.undefined | self.holds(self.outcome.unfinished)) & (self.outcome.results is not None)

    def resembles(self, other: Observation) -> bool:
        """Whether both had the same events, and values of the same shapes."""
        shapes = [[each.shape for each in view.seen] for view in (self, other)]
        return shapes[0] == shapes[1] and event_trace(self.outcome) == event_trace(other.outcome)


def any_per_input(mask: np.ndarray) -> np.ndarray:
    return np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))
