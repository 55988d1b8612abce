"""A loop as machine code, and its run on the lanes of a batch."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from congrue.engine.compilation import primitives
from congrue.engine.compilation.arena import ABSENT, SIZE, Arena, fits_arena
from congrue.engine.compilation.assembly import CURRENT, Assembly
from congrue.engine.compilation.emitting import FIRST_TRAP, FOR_THE_INTERPRETER, OUT_OF_FUEL, QUANTUM
from congrue.engine.compilation.loops import Loop
from congrue.engine.compilation.memory import Place
from congrue.engine.compilation.pointers import ADDRESSED
from congrue.engine.compilation.tensors import Overwritten, TensorTracer, belongs_in_memory
from congrue.engine.compilation.variables import Origins, Size, Tensor, Variable, arrays_in, rebuilt
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1, I64, Type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import TERMS, Array
from congrue.engine.semantics.buffers import Buffer, Storage
from congrue.engine.semantics.derived import take
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import Halted
from congrue.engine.semantics.memory_access import ADDRESS_BITS
from congrue.engine.semantics.nontermination import WHILE
from congrue.engine.semantics.outcomes import Datum

INSTRUCTIONS_PER_FUEL = 500_000  # over all lanes; they take about as long as one interpreted op
_FUEL_FOR_A_CYCLE = 3000
_MOST_COPIES = 16  # each takes another trace
# What a meaning may raise when it is given a term or a Size in the place of a number.
_UNTRACEABLE = (Halted, TypeError, AttributeError, ValueError, LookupError, RecursionError)

Exit = tuple[Block | None, list[Datum]]  # the block that a loop jumps to, or None, and the values that it passes
Dice = Callable[[str, Machine], np.ndarray]  # for a kind of choice, 64 bits for each lane


def _opened(value: Datum, type: Type) -> Datum:
    """A buffer with a Size for whatever its type may leave open."""
    if not isinstance(value, Buffer):
        return value

    def size(number: int) -> Any:
        return Size(Array.of(I64, number))

    declared = type.shape if type.is_ranked else (None,) * len(value.shape)
    shape = [size(own) if given is None else own for own, given in zip(value.shape, declared)]
    made = replace(value, shape=(*shape, *value.shape[len(shape) :]))
    if type.is_static and not type.encoding:
        return made
    return replace(made, strides=tuple(map(size, value.strides)), offset=size(value.offset))


class Inputs:
    """What one run of a loop is given."""

    def __init__(self, m: Machine, loop: Loop, arguments: Sequence[Datum]) -> None:
        for op in loop.hoisted:
            m.execute(op)
        values = [*loop.parameters, *loop.captured]
        given = [*arguments, *map(m.value, loop.captured)]
        opened = [_opened(each, value.type) for each, value in zip(given, values)]
        for at in range(len(arguments), len(values)):
            if belongs_in_memory(given[at], values[at].type):
                opened[at] = Tensor.filling(m.allocate(given[at]))
        self.values = tuple(opened)
        self.buffers: list[Storage] = []
        form = rebuilt(self.values, _form, self._note, size=lambda form: form)
        pointers = [x for each, value in zip(given, values) if "ptr" in value.type.text for x in arrays_in(each)]
        numbers = {n for x in pointers if x.element is I64 for n in np.unique(x.data >> ADDRESS_BITS).tolist()}
        self.addressed = [
            each if number in numbers and each.freed is None else None for number, each in enumerate(m.addressed, 1)
        ]
        self.computed = any(each.contents.computed for each in self.addressed if each)
        self.key = form, self.computed

    def _note(self, storage: Storage) -> Any:
        self.buffers.append(storage)
        return storage.contents.element, storage.is_constant, storage.contents.computed, self.memory_of(storage)

    def memory_of(self, storage: Storage) -> Hashable:
        """A name that floats share if they overlap."""
        if not storage.contents.element.is_float:
            return None
        if storage.root.address is not None:
            return ADDRESSED
        return "row", next(row for row, each in enumerate(self.buffers) if each.meets(storage))


def _form(x: Array) -> Any:
    return x.element, x.shape, x.poison is None, x.computed


class Kernel:
    def __init__(self, m: Machine, loop: Loop, inputs: Inputs, around: Any) -> None:
        """Raises CannotRun where a meaning needs to see a number."""
        self._may_repeat = not loop.op or any(op.successors or op.name in WHILE for op in loop.ops)
        origins, copying, is_settled = Origins(), set[Op](), False
        origins.note(ADDRESSED, inputs.computed)
        while not is_settled:
            with CURRENT.set(assembly := Assembly()), TERMS.set(primitives):
                tracer = TensorTracer(m, assembly, origins, len(inputs.buffers), copying)
                tracer.settings, tracer.expected = replace(tracer.settings, around=around), set(loop.ops)
                try:
                    self._trace(tracer, loop, inputs, {each: m.value(each) for each in loop.constants})
                except Overwritten as conflict:
                    if conflict.op in copying or len(copying) == _MOST_COPIES:
                        raise CannotRun("the loop copies too many tensors") from None
                    copying.add(conflict.op)
                    continue
                except _UNTRACEABLE as error:
                    raise CannotRun(f"the loop cannot be compiled: {error!r}") from error
                tracer.finish()
            is_settled = origins.are_settled()
        self._code, self._shared = assembly.finish()
        self._alive, self._words, self._lock = assembly.shared, assembly.words, threading.Lock()
        self._traps, self._kinds, self._needs, self._meter = tracer.traps, tracer.kinds, tracer.needs, tracer.meter
        self._status, self._layout, self._origins = tracer.status, tracer.layout, origins
        self._allocations = len(tracer.allocations)
        self.takes_sides = bool(tracer.taking_sides)  # whether its code differs between a source and a target
        self._dice = {cause: given for cause, (given, _) in tracer.dice.items()}
        self.freedoms, self._revealing = tracer.freedoms, tracer.outcome.uninterpreted

    def _trace(self, tracer: TensorTracer, loop: Loop, inputs: Inputs, constants: dict[Value, Datum]) -> None:
        self._exits: dict[Block | None, Variable] = {}
        self._kept: dict[Value, Variable] = {}
        rows = iter(range(len(inputs.buffers)))

        def place(storage: Storage) -> Any:
            tracer.origins.note(memory := inputs.memory_of(storage), storage.contents.computed)
            return tracer.place(next(rows), storage.contents.element, storage.is_constant, memory)

        self._inputs = Variable(rebuilt(inputs.values, lambda x: x, place), in_frame=True, is_input=True)
        given, count = self._inputs.get(), len(loop.parameters)
        tracer.values.update(constants | dict(zip(loop.captured, given[count:])))
        tracer.named = {op: tracer.values.get(op.results[0]) for op in loop.hoisted}
        self._exit, end = Variable(Array.of(I64, 0), in_frame=True), tracer.assembly.label()

        def output(known: dict[Any, Variable], key: Any, value: Datum) -> None:
            for each in value if isinstance(value, list) else [value]:
                tracer.require_current(each)
                for x in arrays_in(each):
                    tracer.keep_inside(x)
                if type(each) is not Tensor:
                    rebuilt(each, lambda x: x, _require_row)
            if key not in known:
                known[key] = Variable(value, in_frame=True)
            known[key].set(value)

        def leave(block: Block | None, values: Sequence[Datum]) -> None:
            output(self._exits, block, list(values))
            self._exit.set(Array.of(I64, list(self._exits).index(block)))
            tracer.assembly.jump(end)

        def keep(block: Block) -> None:
            for value in loop.escaping[block]:
                output(self._kept, value, tracer.value(value))

        if loop.op:
            tracer.execute(loop.op)
            leave(None, [tracer.value(each) for each in loop.op.results])
        else:
            tracer.run_blocks(loop.blocks, given[:count], leave, keep)
        tracer.assembly.begin(end)
        if not self._exits:
            raise CannotRun("the loop never ends")

    def run(
        self, m: Machine, inputs: Inputs, dice: Dice | None, spend: Callable[[int], None], reach: int
    ) -> Exit | None:
        """None if the interpreter has to run the loop after all. Then nothing has changed."""
        rows = [*inputs.buffers, *inputs.addressed, *[None] * (self._allocations + 1)]
        if not all(map(fits_arena, filter(None, rows))):
            return None
        arena = Arena(rows, m.lanes, self._needs["scratch"])
        stamps = np.zeros(2 * self._needs["depth"] * arena.size, np.uint32)
        frames = np.zeros((m.lanes, self._words), np.uint64)
        layout = arena.size, len(inputs.addressed), len(inputs.addressed) + self._allocations, stamps.ctypes.data
        self._layout.write(frames, [Array.of(I64, each) for each in layout])
        self._inputs.write(frames, inputs.values)
        for cause, given in self._dice.items() if dice else ():
            frames[:, given.first] = dice(cause, m)  # type: ignore[misc]
        spend(8 * arena.bytes.size)
        with self._lock:
            spent = self._run_lanes(m, frames, arena, stamps, spend, m.fuel * INSTRUCTIONS_PER_FUEL * reach)

        def storage_of(place: Place) -> Storage:
            if place.row is not None:
                return inputs.buffers[place.row]
            computed = self._origins.is_computed(place.memory, place.contents.element)
            return arena.scratch(m.concrete(place.origin), *place.contents, computed)

        def read(variable: Variable) -> Datum:
            return variable.read(frames, storage_of, m.concrete)

        status = read(self._status)
        if _is_status(m, status, FOR_THE_INTERPRETER):
            return None
        if m.settings.must_end and self._may_repeat and _is_status(m, status, OUT_OF_FUEL):
            # Only the interpreter can show that a loop has come back to an earlier state.
            m.burn(max(m.fuel - _FUEL_FOR_A_CYCLE, 0))
            return None
        m.burn(min(spent // (INSTRUCTIONS_PER_FUEL * reach), m.fuel))
        m.outcome.uninterpreted |= self._revealing
        self._report(m, status, {cause: read(each) for cause, each in self.freedoms.items()})
        for storage in arena.take_back(self._kinds):
            others = (each for each, _ in storage.overlaps if each.root is not storage.root)
            if storage.contents.computed and any(
                each.contents.element is not storage.contents.element for each in others
            ):
                m.note_freedom("nan bits")
        block, passed = list(self._exits.items())[m.concrete(read(self._exit), "the exit of a loop")]
        m.values.update((value, _as_value(read(each))) for value, each in self._kept.items())
        return block, list(map(_as_value, read(passed)))

    def _run_lanes(
        self, m: Machine, frames: np.ndarray, arena: Arena, stamps: np.ndarray, spend: Callable[[int], None], most: int
    ) -> int:
        """The instructions that they have run."""
        live = np.flatnonzero(np.broadcast_to(m.live().data, m.lanes)).tolist()
        share, granted, total = most // max(len(live), 1) + 1, 0, 0

        def grant() -> int:
            nonlocal granted
            spend(QUANTUM if granted else 0)
            granted += (more := min(share - granted, QUANTUM))
            return more

        self._meter.grant = grant
        frame, shared, table, memory = (each.ctypes.data for each in (frames, self._shared, arena.table, arena.bytes))
        try:
            for lane in live:
                granted = 0
                stamps.fill(0)
                arena.table[-1 - self._allocations :, SIZE] = ABSENT
                left = self._code(frame + lane * frames.strides[0], shared, table, memory + lane * 2 * arena.size)
                spend((granted - left) % QUANTUM + stamps.size)
                total += granted - left
        finally:
            self._meter.grant = int
        return total

    def _report(self, m: Machine, status: Array, freedoms: dict[str, Array]) -> None:
        for cause, where in freedoms.items():
            m.note_freedom(cause, where)
        outer = m.op
        try:
            for number in np.unique(status.data[status.data >= FIRST_TRAP]).tolist():
                cause, m.op = self._traps[number - FIRST_TRAP]
                m.undefined(status.eq(number), cause)
        finally:
            m.op = outer
        if OUT_OF_FUEL in status.data:
            with m.only(Array(I1, status.data == OUT_OF_FUEL)):
                m.give_up()


def _is_status(m: Machine, status: Array, wanted: int) -> bool:
    """Such inputs are split off, so that the others keep their compiled run. Devices have to stay together."""
    return wanted in status.data and (m.devices > 1 or m.decide(status.eq(wanted)))


def _as_value(x: Datum) -> Datum:
    return take(x.storage.contents, x.positions()) if type(x) is Tensor else x


def _require_row(place: Any) -> Any:
    if place.row is None:
        raise CannotRun("what the loop allocates outlives it")
    return place
