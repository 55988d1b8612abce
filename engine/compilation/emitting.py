"""A machine that writes code in place of running it: how the code stops, and how it loops and jumps.

Branches stay masks, as in the interpreter. Only loops and jumps between blocks become control flow.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from congrue.engine.compilation.assembly import Assembly
from congrue.engine.compilation.variables import Origins, Size, Variable
from congrue.engine.ir.dominance import reverse_postorder
from congrue.engine.ir.nodes import Block, Op, Region
from congrue.engine.ir.types import F64, I1, I64
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.interpreter import Jump, Machine, new_outcome
from congrue.engine.semantics.lanes import TRUE, Halted
from congrue.engine.semantics.outcomes import Datum

# How a lane's run ends. Any higher status is the number of a trap, counted on from these.
ENDED, OUT_OF_FUEL, FOR_THE_INTERPRETER, FIRST_TRAP = range(4)
QUANTUM = 1 << 24  # instructions after which the loop asks whether it may go on

_MOST_OPS = 20_000


class Trap(NamedTuple):
    cause: str
    op: Op | None


class Meter:
    """Python's side of the count of instructions. It says how many more a loop may run, or 0."""

    def __init__(self) -> None:
        self.cell = np.zeros(1, np.int64)
        self.grant: Callable[[], int] = int

    def __call__(self) -> None:
        self.cell[0] = self.grant()


class _Fork(Exception):
    def __init__(self, condition: Array) -> None:
        self.condition = condition


class Emitter(Machine):
    is_compiling = True

    def __init__(self, host: Machine, assembly: Assembly, origins: Origins) -> None:
        settings = replace(
            host.settings, around=None, compiler=None, must_end=False, choose=self._choose, devices=1, fuel=_MOST_OPS
        )
        settings = replace(settings, refuel=None)
        super().__init__(settings, new_outcome(np.zeros(1, int)), host.module)
        self.decoder, self.state, self.assembly = host.decoder, {"scopes": host.scopes}, assembly
        self.origins = origins
        self.expected: Collection[Op] = ()  # the ops that have been found fit to compile
        self.taking_sides: set[Op] = set()  # the ops that have asked for the side, in its threads too
        self.traps: list[Trap] = []
        self.freedoms: dict[str, Variable] = {}
        self.dice: dict[str, tuple[Variable, Variable]] = {}  # by the kind of choice: a word, and its uses so far
        self.meter = Meter()
        self.named: dict[Op, Datum] = {}  # what the ops that name a global give
        self.status = Variable(Array.of(I64, 0), in_frame=True)
        self._stops: dict[int, str] = {}
        self._left = assembly.slot("i64")
        self._charged = [0]
        self._decisions: Iterator[bool] | None = None
        self._refuel()

    def execute(self, op: Op) -> Jump | None:
        if op not in self.expected:
            raise CannotRun("the loop calls a function that it does not name")
        if op not in self.named:
            return super().execute(op)
        self.values[op.results[0]] = self.named[op]
        return None

    def is_source(self) -> bool:
        self.taking_sides.add(self.op)
        return super().is_source()

    def _roll(self, cause: str, lanes: int, shape: tuple[int, ...]) -> Array:
        """The word that the interpreter has drawn, turned one bit further for each use."""
        word = Array.of(I64, 0).unsigned()
        if cause not in self.dice:
            self.dice[cause] = Variable(word, in_frame=True, is_input=True), Variable(word)
        given, turns = self.dice[cause][0].get(), self.dice[cause][1]
        count, turn = lanes * math.prod(shape), turns.get().frozen()
        turns.set(turn + count)
        shifts = (turn + Array.per_lane(word.element, np.arange(count).reshape(lanes, *shape))) & 63
        return given >> shifts | given << 64 - shifts

    def _choose(self, cause: str, lanes: int, shape: tuple[int, ...]) -> Array:
        return self._roll(cause, lanes, shape).convert(I1)

    def noise(self, cause: str, shape: tuple[int, ...]) -> Array:
        """Doubles from -1 to 1."""
        return (self._roll(cause, self.lanes, shape) >> 11).convert(F64) * 2.0**-52 - 1

    # Stopping.

    def _stop_if(self, condition: Array, status: int) -> None:
        if not condition.never() and not (held := self._per_run(condition)).never():
            self.assembly.leave_if(held.terms()[0], self._stop(status))

    def _stop(self, status: int) -> str:
        return self._stops.setdefault(status, self.assembly.label())

    def _note_undefined(self, condition: Array, cause: str) -> None:
        if Trap(cause, self.op) not in self.traps[-4:]:
            self.traps.append(Trap(cause, self.op))
        self._stop_if(condition, FIRST_TRAP + self.traps.index(Trap(cause, self.op), max(len(self.traps) - 4, 0)))

    def note_freedom(self, cause: str, condition: Array = TRUE) -> None:
        if not condition.never():
            if cause not in self.freedoms:
                self.freedoms[cause] = Variable(TRUE, in_frame=True)
            self.outcome.freedoms[cause] = self.freedoms[cause].get().frozen() | self._per_run(condition.frozen())
            self.freedoms[cause].set(self.outcome.freedoms[cause])

    def possible(self, condition: Array) -> bool:
        """The code bets that it is not, as with a failing assertion."""
        self._stop_if(condition.frozen(), FOR_THE_INTERPRETER)
        return False

    def within(self, x: Array, error: Callable[[], Array]) -> Array:
        raise CannotRun("a compiled loop draws no errors")

    def give_up(self) -> None:
        raise CannotRun("the loop is too long to compile")

    def event(self, operands: Sequence[Datum] = (), text: str = "", signature: str = "") -> None:
        raise CannotRun("a compiled loop has no events")

    def _run_unknown(self, op: Op, operands: Sequence[Datum], pure: bool) -> list[Datum]:
        raise CannotRun(f"{op.name} has no meaning")

    def _assume(self, x: Array, live: Array, role: str) -> Array:
        raise CannotRun(f"{role} is not known when the loop is compiled")

    def number(self, x: Array, role: str = "a size") -> int:
        x = self.defined(x, role)
        return Size(x.convert(I64)) if x.symbolic and x.lanes == 1 else self.concrete(x, role)  # type: ignore[return-value]

    def finish(self) -> None:
        self.assembly.jump(self._stop(ENDED))
        for status, label in self._stops.items():
            self.assembly.begin(label)
            self.status.set(Array.of(I64, status))
            self.assembly.do(f"ret i64 {self.assembly.emit(f'load i64, ptr {self._left}')}")

    # Counting.

    def _refuel(self) -> None:
        assembly = self.assembly
        assembly.call_python(self.meter)
        granted = assembly.emit(f"load i64, ptr {assembly.pointer_to(self.meter.cell)}")
        assembly.leave_if(assembly.emit(f"icmp eq i64 {granted}, 0"), self._stop(OUT_OF_FUEL))
        left = assembly.emit(f"add i64 {assembly.emit(f'load i64, ptr {self._left}')}, {granted}")
        assembly.do(f"store i64 {left}, ptr {self._left}")

    def _charge(self, goes_back: bool = False) -> None:
        """For the instructions since the last charge."""
        assembly = self.assembly
        cost = assembly.count - self._charged[0]
        left = assembly.emit(f"sub i64 {assembly.emit(f'load i64, ptr {self._left}')}, {cost}")
        assembly.do(f"store i64 {left}, ptr {self._left}")
        if goes_back:
            fuelled = assembly.label()
            assembly.leave_if(assembly.emit(f"icmp sgt i64 {left}, 0"), fuelled)
            self._refuel()
            assembly.jump(fuelled)
            assembly.begin(fuelled)
        self._charged[0] = assembly.count

    # Loops and jumps.

    @contextmanager
    def _unmasked(self, condition: Array, end: str) -> Iterator[None]:
        """Code that is skipped unless the condition holds and the lane is active. It must end in a jump."""
        if self._outer is not None and self.lanes > 1:
            raise CannotRun("a loop in a region that runs on many elements")
        self._charge()
        self.assembly.leave_if((~(condition.frozen() & self.active)).terms()[0], end)
        before, self.active = self.active, TRUE
        try:
            yield
        except Halted:
            raise CannotRun("the loop is undefined whenever it runs") from None
        self.active = before
        self.assembly.begin(end)

    def repeat(self, going: Array, step: Callable[[list[Datum]], Sequence[Datum]], carried: list[Datum]) -> list[Datum]:
        assembly, state = self.assembly, Variable(carried)
        start, end = assembly.label(), assembly.label()
        state.set(carried)
        with self._unmasked(going, end):
            assembly.jump(start)
            assembly.begin(start)
            again, *following = step(list(self.origins.get(self.op, state)))
            state.set(following)
            self._charge(goes_back=True)
            assembly.do(f"br i1 {again.terms()[0]}, label %{start}, label %{end}")
        return list(state.get())

    def call(self, region: Region, arguments: Sequence[Datum] = ()) -> list[Datum]:
        if len(region) == 1 and not (region[0].ops and region[0].ops[-1].successors):
            return super().call(region, arguments)
        end, returned = self.assembly.label(), list[Variable]()

        def leave(_: Block | None, values: Sequence[Datum]) -> None:
            returned.extend([] if returned else [Variable(values)])
            returned[0].set(values)
            self.assembly.jump(end)

        with self._unmasked(TRUE, end):
            self.run_blocks(reverse_postorder(region), arguments, leave)
        if not returned:
            raise CannotRun("the region never ends")
        return list(returned[0].get())

    def run_blocks(
        self,
        blocks: Collection[Block],
        arguments: Sequence[Datum],
        leave: Callable[[Block | None, Sequence[Datum]], None],
        after: Callable[[Block], None] = lambda _: None,
    ) -> None:
        """Blocks in reverse postorder. `leave` is told of a jump to any other, or of a return."""
        assembly, parameters = self.assembly, dict[Block, Variable]()
        labels, done = {block: assembly.label() for block in blocks}, set[Block]()

        def go(block: Block | None, values: Sequence[Datum]) -> None:
            if block is None or block not in labels:
                return leave(block, values)
            if block not in parameters:
                parameters[block] = Variable(values)
            parameters[block].set(values)
            self._charge(goes_back=block in done)
            assembly.jump(labels[block])

        go(next(iter(blocks)), arguments)
        # Where a condition is constant, only a later block may jump to an earlier one.
        while block := next((each for each in blocks if each in parameters and each not in done), None):
            done.add(block)
            assembly.begin(labels[block])
            last = self.run_block(block, self.origins.get(block, parameters[block]))
            after(block)
            self._charge()
            if last and last.successors:
                self._jumps(last, (), go)
            else:
                go(None, [self.value(each) for each in last.operands] if last else [])

    def _jumps(self, op: Op, decisions: Sequence[bool], go: Callable[[Block, Sequence[Datum]], None]) -> None:
        """The meaning of a jump is run once for each way in which it may decide."""
        self._decisions = iter(decisions)
        try:
            jump = self.execute(op)
        except _Fork as fork:
            other = self.assembly.label()
            self.assembly.leave_if(fork.condition.terms()[0], other)
            self._jumps(op, (*decisions, False), go)
            self.assembly.begin(other)
            self._jumps(op, (*decisions, True), go)
        else:
            assert isinstance(jump, Jump)
            go(op.successors[jump.successor], jump.arguments)
        finally:
            self._decisions = None

    def decide(self, condition: Array, role: str = "a branch condition") -> bool:
        if self._decisions is None or not condition.symbolic:
            return super().decide(condition, role)
        if (decision := next(self._decisions, None)) is None:
            raise _Fork(self.defined(condition, role))
        return decision
