"""What goes into a run of the interpreter, and what comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.ir.nodes import Op
from congrue.engine.semantics.arrays import Array

# An Array, a Buffer, a Python tuple of these for a tuple type, or a dialect's own object.
Datum = Any

ANYTHING = "anything"  # the freedom of a lane whose results are left open, as by an overflow
HUGE_ANSWERS = 1 << 15  # the bit of a salt without which the outside gives no huge index


@dataclass(frozen=True)
class Arrangement:
    """How the caller has set memory up. Buffers go by their parameter's number, and globals count on from there."""

    globals: tuple[str, ...] = ()  # those whose contents are given, after the arguments
    # For the dynamic parts of a strided layout: the offset, the innermost stride, the room between rows, and perhaps
    # whether the first axis is the innermost.
    spacings: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    addresses: Mapping[int, int] = field(default_factory=dict)  # in bits, of the buffers that lie in one memory
    is_first_call: bool = False  # globals hold their initial values, whatever is given
    conduct: int = 0  # of functions without a body: which buffers they look at and return; 0 is the plainest


@dataclass(frozen=True)
class Settings:
    index_width: int = 64
    allow: frozenset[str] = frozenset()  # fast-math permissions granted to every op
    tests: frozenset[Op] = frozenset()  # the ops that see a NaN or an infinity, whatever `allow` assumes
    devices: int = 1  # lane = input * devices + device
    partitions: int = 1  # device = replica * partitions + partition
    fuel: int = 200_000  # ops run before the lanes still going are given up
    refuel: Callable[[], int] | None = None  # gives more, or 0, when it runs low and all lanes are still going
    unrounded: bool = False  # hold every float as an f64: sums and products of small dyadic numbers are then exact
    # Where several results are allowed: (cause, lanes, shape) -> booleans, true for the other result.
    choose: Callable[[str, int, tuple[int, ...]], Array] | None = None
    # Where a result may be off by a stated error: (result, error) -> one of the results allowed.
    stray: Callable[[Array, Array], Array] | None = None
    unknown_ops: bool = True  # run an op without a meaning as an unknown function or an event, else CannotRun
    seed: int = 0  # picks those unknown functions
    salts: np.ndarray | None = None  # a number per lane, which picks what the outside answers there
    # (machine, head, operands, meaning) -> what the meaning returns; it is called instead of every meaning.
    around: Callable[..., Any] | None = None
    compiler: Any = None  # a Compiler, for hot loops. `around` does not see inside those that it runs.
    decoder: Any = None  # a Decoder for the module, where many runs can share one
    arrangement: Arrangement = field(default_factory=Arrangement)
    # For each buffer by its number, a set that gains places where it is read or written.
    touched: Mapping[int, set[int]] | None = None
    # Promises such as `unique_indices` must hold, and a failed assertion is an event that ends the run.
    is_judged: bool = False
    is_source: bool = False  # of a pair, so that what is only `unreliable` counts as undefined
    divides_by_root: bool = False  # `rsqrt` rounds its square root too, as it does once it is lowered
    must_end: bool = False  # a loop that is shown to go on for ever is undefined behaviour
    trace: bool = False  # keep the last value of everything in `Outcome.values`


class Event(NamedTuple):
    """Something the outside can see, in order."""

    signature: str  # the op with its attributes and types
    operands: list[Datum]  # buffers as their contents then
    text: str = ""  # what it printed in the first lane
    op: Op | None = None
    active: Array | None = None  # the lanes where it happened, if devices or threads differ in that


class Undefined(NamedTuple):
    cause: str
    op: Op | None
    where: Array  # a boolean per lane; in a lane, the first entry that holds is what happened


class Access(NamedTuple):
    storage: Any
    places: Array
    writes: bool
    snapshot: Array | None = None  # what was read, if it is the outside that looks


@dataclass
class Outcome:
    """One run of some lanes, which took the same path and have results of the same shapes."""

    lanes: np.ndarray  # their numbers in the batch
    undefined: Array  # a boolean per lane, like the two below
    unfinished: Array  # out of fuel
    assumed: Array  # on Z3, the condition for this path
    results: list[Datum] | None = None  # buffers as their contents; None if no lane got to the end
    arguments: list[Datum] = field(default_factory=list)  # buffers as their contents at the end
    memory: list[tuple[str, Array]] = field(default_factory=list)  # what else the outside saw there, with a label
    is_aborted: bool = False  # then there are no results
    causes: list[Undefined] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    failures: list[tuple[str, Op | None]] = field(default_factory=list)  # expectations that did not hold
    # The lanes in which another result was allowed, by cause: "zero tie", "nsz", "nan bits", "approximation",
    # "reduction order", or a fast-math flag that changes values.
    freedoms: dict[str, Array] = field(default_factory=dict)
    uninterpreted: set[str] = field(default_factory=set)  # the ops that ran without a meaning
    values: dict[Any, Datum] = field(default_factory=dict)
    checks: int = 0  # for undefined behaviour, so far
    disagreement: tuple[Any, ...] = ()  # the first two sizes that should have been equal
    overhead: float = 0  # its work on memory and on unknown ops, in ops on small numbers that would take as long
    accesses: list[Access] | None = None  # to memory; they are noted once somebody has put a list here

    @property
    def output(self) -> str:
        return "".join(event.text for event in self.events)
