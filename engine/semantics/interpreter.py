"""Runs ops through their meanings, on a batch of inputs or on Z3's unknowns.

A meaning is `meaning(machine, head, *operands)`. It returns its result, a list of several, None, or a Jump.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.heads import Decoder, Head, make_head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ir.types import Type
from congrue.engine.ops import lookup, signatures
from congrue.engine.ops.externals import find_external
from congrue.engine.ops.interfaces import Loop
from congrue.engine.permissions import ASSUMPTIONS
from congrue.engine.semantics import CannotRun, TooLarge, caller_memory, numeric
from congrue.engine.semantics.arrays import Array, common_shape, concatenate
from congrue.engine.semantics.buffers import Buffer, Storage
from congrue.engine.semantics.derived import float_parts, fold_last, is_infinite, is_nan, make_complex
from congrue.engine.semantics.lanes import FALSE, TRUE, Diverged, Halted
from congrue.engine.semantics.memory_access import MemoryAccess
from congrue.engine.semantics.nontermination import WHILE, CycleDetector
from congrue.engine.semantics.opaque import run_unknown
from congrue.engine.semantics.outcomes import Datum, Outcome, Settings
from congrue.engine.semantics.runner_prints import printer

_MOST_PATHS = 64  # on Z3
_DEEPEST_CALL = 60
_VALUE_CHANGING = ("reassoc", "arcp", "contract", "afn")
# Masks and reductions start from an infinity, so a permission to assume none does not reach these.
_CHOOSERS = ("select", "maximum", "minimum", "maximumf", "minimumf", "maxnumf", "minnumf")


class Jump(NamedTuple):
    successor: int
    arguments: Sequence[Datum]


class Aborted(Exception):
    """An assertion has failed, in every lane that was still going."""


class _Hot(Exception):
    """Start again, so that the loops are compiled from the outermost."""


class Machine(MemoryAccess):
    def __init__(
        self, settings: Settings, outcome: Outcome, module: Op | None = None, script: Sequence[Array] = ()
    ) -> None:
        super().__init__(settings, outcome, script)
        self.module = module
        self.decoder: Decoder = settings.decoder or Decoder(module)
        self.symbolic = False  # whether this run is on Z3
        self.state: dict[Any, Any] = {}  # for dialects: the indices of a `linalg` body
        self.values: dict[Value, Datum] = {}
        self.globals: dict[Op | None, Buffer] = {}
        self.shared: list[tuple[str, Buffer]] = []  # the caller's buffers, each with a label
        self.kept: list[tuple[str, Buffer]] = []  # those that unknown code was given
        self.unchanging: list[tuple[Storage, Array]] = []  # memory, and what the source promises it still holds
        self.stack: list[Buffer] = []  # those that end with the current call
        self.stand_ins: Mapping[Op | None, caller_memory.StandIn] = {}  # what runs in place of some functions
        self._cycles: CycleDetector | None = None
        self._outer: Machine | None = None
        self._heads: dict[Op, Head | None] = {}
        self._fuel = [settings.fuel]
        self._depth = 0
        self._is_looping = False

    @property
    def regions(self) -> Sequence[Region]:
        """The regions of the op being run, payloads included."""
        return self.op.regions

    def value(self, value: Value) -> Datum:
        found = self.values.get(value)
        if found is None:
            if self._outer is None:
                raise CannotRun("a value is used before it is defined")
            found = self.values[value] = _each_array(self._outer.value(value), self.widen)
        return found

    def head(self, op: Op) -> Head | None:
        if op not in self._heads:
            self._heads[op] = self.decoder.meant(op)
        return self._heads[op]

    @property
    def scopes(self) -> dict[Op | None, dict[str, Op]]:
        if "scopes" not in self.state:
            self.state["scopes"] = dict(_scopes(self.module)) if self.module else {}
        return self.state["scopes"]

    def symbol(self, name: str) -> Op | None:
        """The function or global of this name, in the symbol table nearest to the op being run."""
        return self.scopes.get(self.op, self.scopes.get(self.module, {})).get(name)

    def address_of(self, storage: Storage) -> Array:
        """The caller's buffers are numbered first, so that two programs agree on their addresses."""
        for _, each in () if self.addressed else self.shared:
            super().address_of(each.storage)
        return super().address_of(storage)

    def reveal_address(self) -> None:
        """The op being run gives away where an allocation lies. No refutation may rest on that made-up number."""
        if self.symbolic:
            raise CannotRun("the address of an allocation is not specified")
        self.outcome.uninterpreted.add(self.op.name)

    def apply(self, head: Head, *operands: Datum) -> list[Datum]:
        """The results of an op that has a meaning and no regions."""
        assert head.op.meaning is not None
        is_elementwise = "elementwise" in head.op.classes
        if is_elementwise and len(operands) > 1:
            shapes = {each.shape for each, type in zip(operands, head.operand_types) if type.rank != 0}
            whole = head.op.name.endswith("select") and head.operand_types[0].rank == 0  # picks a whole arm
            self.undefined(len(shapes) > 1 and not whole, "the operands' shapes disagree")
        if head.may_misfit and head.key and head.op.signature:
            is_fit = signatures.fits(head.op.signature, head, [each.shape for each in operands])
            self.undefined(not is_fit, "the operands' shapes disagree")
        permitted = head.flags | self.settings.allow if self.settings.allow else head.flags
        if self.op in self.settings.tests and self.settings.allow & ASSUMPTIONS:
            # The poison that an assumption made further up stands for the NaN or the infinity that it hides.
            permitted = head.flags | self.settings.allow - ASSUMPTIONS
            operands = tuple([_each_array(each, Array.frozen) for each in operands])
        meaning = _on_either_zero if "nsz" in permitted and _obeys_fast_math(head) else head.op.meaning
        if head.op.accumulation and head.accumulation:
            self.note_freedom("reduction order")
        around = self.settings.around
        made = around(self, head, operands, meaning) if around else meaning(self, head, *operands)
        results = made if type(made) is list else [] if made is None else [made]
        for number, (each, type_) in enumerate(zip(results, head.types)):
            # A meaning may leave an integer with the signedness that it computed in.
            if type(each) is Array and each.element is not type_.element and type_.is_integer:
                results[number] = each.convert(type_.element)
            # To fold a splat, an elementwise op is run on one element.
            if head.op.signature and head.key and each.shape != type_.shape and not (head.may_misfit or is_elementwise):
                raise CannotRun(f"the meaning of {head.op.name} gives the shape {each.shape} for {type_}")
        if permitted and _obeys_fast_math(head):
            return [self._fast_math(head, permitted, each, operands) for each in results]
        return results

    def compute(self, name: str, *operands: Array, element: Type | None = None, **attrs: Any) -> Array:
        """An elementwise op by name, on arrays that broadcast. `element` is the result's, for a cast."""
        op = lookup(name)
        if op is None or op.meaning is None:
            raise CannotRun(f"{name} has no meaning")
        shape = common_shape(operands)
        given = [each.element.with_shape(shape) for each in operands]
        head = make_head(op, attrs, given, element and element.with_shape(shape))
        return self.apply(head, *(each.broadcast_to(shape) for each in operands))[0]

    def unknown(self, operands: Sequence[Datum]) -> list[Datum]:
        """The results of the op being run, as an unknown function of its operands."""
        if self.op is None:
            raise CannotRun("an unknown function has no value")
        return self._run_unknown(self.op, operands, pure=True)

    def _run_unknown(self, op: Op, operands: Sequence[Datum], pure: bool) -> list[Datum]:
        """Run an op without a meaning. What it does to memory is made up, so no race is reported for it."""
        with self._watched_by(()):
            return run_unknown(self, op, list(operands), pure)

    def either_zero(self, x: Datum) -> Datum:
        if type(x) is Array and x.element.kind == "complex":
            return make_complex(*map(self.either_zero, float_parts(x)))
        return self.either("nsz", x.eq(0), x, x.__neg__) if type(x) is Array and x.element.is_float else x

    def _fast_math(self, head: Head, permitted: frozenset[str], result: Array, operands: Sequence[Array]) -> Array:
        chooses = head.op.name.endswith(_CHOOSERS)
        for each in (part for x in (*operands, result) for part in float_parts(x)):
            if "nnan" in permitted:
                result = result.poison_where(is_nan(each))
            if "ninf" in (head.flags if chooses else permitted):
                result = result.poison_where(is_infinite(each))
        if result.element.kind in ("float", "complex"):
            for flag in permitted.intersection(_VALUE_CHANGING):
                self.note_freedom(flag)
        return self.either_zero(result) if "nsz" in permitted else result

    def execute(self, op: Op) -> Jump | None:
        """Run one op on the values known so far."""
        self.burn(1)
        outer, self.op = self.op, op
        try:
            head, operands = self.head(op), [self.value(each) for each in op.operands]
            if head is None or head.op.meaning is None:
                entry = lookup(op.name)
                results = self._run_unknown(op, operands, entry is not None and entry.effect.floats)
            elif not (op.regions and _is_loop(head)) or (results := self.run_compiled()) is None:
                results = self.apply(head, *operands)
        finally:
            self.op = outer
        if op.successors:
            return results[0]
        self.values.update(zip(op.results, results))
        return None

    def _compiler(self, may_race: bool = True) -> Any:
        """Compiled code knows neither threads nor the earlier iterations of a parallel loop."""
        return None if self._outer or (may_race and self._loops) else self.settings.compiler

    def run_compiled(self, may_race: bool = True, ahead: int = 0) -> Any:
        """The results of the op being run, which loops; or None if it has to be interpreted."""
        compiler = self._compiler(may_race)
        return compiler and compiler.run_op(self, self.op, ahead)

    def repeat(self, going: Array, step: Callable[[list[Datum]], Sequence[Datum]], carried: list[Datum]) -> list[Datum]:
        before, self._is_looping = self._is_looping, True
        try:
            return super().repeat(going, step, carried)
        finally:
            self._is_looping = before

    @property
    def fuel(self) -> int:
        return self._fuel[0]

    def burn(self, fuel: int) -> None:
        self._fuel[0] -= fuel
        if self._fuel[0] < self.settings.fuel >> 1:
            if self.settings.refuel and self.active is TRUE and self.outcome.unfinished is FALSE:
                self._fuel[0] += self.settings.refuel()
            if self._fuel[0] < 0:
                self.give_up()

    def give_up(self) -> None:
        """The active lanes are out of fuel. The others get a little more."""
        if self.symbolic:
            raise CannotRun("the program runs too long for Z3")
        self.outcome.unfinished = self.outcome.unfinished | (self._per_run(TRUE) & ~self.outcome.undefined)
        self._fuel[0] = self.settings.fuel // 8
        raise Halted

    def abort(self, condition: Array, signature: str = "") -> None:
        """End the run where the condition holds. The outside sees that, and nothing afterwards."""
        if self.possible(condition):
            with self.only(condition):
                if self.decide_active():
                    self.event(signature=signature)
                    raise Aborted

    def call(self, region: Region, arguments: Sequence[Datum] = ()) -> list[Datum]:
        """Run a region, which sees the values around it, and return the operands of the terminator that ends it."""
        block, visited = region[0], set[Block]()
        compiler = self.settings.compiler
        run_loop = len(region) > 1 and self._compiler() and compiler.for_blocks(self, region)
        while True:
            if run_loop and (done := run_loop(block, arguments)):
                block, arguments = done
                continue
            if compiler and (self._is_looping or block in visited) and compiler.warms_up(block, self.outcome):
                raise _Hot
            visited.add(block)
            last = self.run_block(block, arguments, _may_repeat(self.op, region))
            if last is None or not last.successors:
                return [self.value(each) for each in last.operands] if last else []
            jump = self.execute(last)
            assert jump is not None
            block, arguments = last.successors[jump.successor], jump.arguments

    def external(self, name: str, count: int) -> Callable[..., list[Datum]] | None:
        """The meaning of a function without a body, if it has one, which the op being run gives its last operands."""
        inputs = [each.type for each in self.op.operands[len(self.op.operands) - count :]]
        return find_external(name, inputs, [each.type for each in self.op.results]) or printer(name)

    def run_block(self, block: Block, arguments: Sequence[Datum], may_repeat: bool = False) -> Op | None:
        """Run all but its terminator, and return that."""
        self.values.update(zip(block.arguments, arguments))
        self.burn(1)
        # Most runs end before half of their fuel is gone, and never pay for this.
        if self._cycles and may_repeat and 2 * self.fuel < self.settings.fuel:
            self._cycles.visit(self, block)
        last = _terminator(block)
        for op in block.ops:
            if op is not last:
                self.execute(op)
        return last

    def call_function(self, function: Op | str, arguments: Sequence[Datum]) -> list[Datum]:
        """Call a function, or the one of this name. One without a body is an event."""
        found = self.symbol(function) if isinstance(function, str) else function
        if found in self.stand_ins:
            return self.stand_ins[found](self, arguments)
        if found is None or not found.regions or not found.regions[0]:
            return self.call_outside(function if isinstance(function, str) else "", arguments)
        if self._depth >= _DEEPEST_CALL:
            self.give_up()
        frame = self.values, self.stack, self._cycles
        self.values, self.stack = {}, []
        self._cycles = CycleDetector(found, self._cycles) if self.settings.must_end and self._outer is None else None
        self._depth += 1
        try:
            if self._cycles:
                self._cycles.enter(self, arguments)
            results = self.call(found.regions[0], arguments)
            for storage in (each.storage for each in self.stack):
                storage.free(TRUE)
            return results
        finally:
            self._depth -= 1
            if self.settings.trace and self._outer is None:
                self.outcome.values.update(self.values)
            self.values, self.stack, self._cycles = frame

    def call_outside(self, name: str, arguments: Sequence[Datum]) -> list[Datum]:
        known = self.external(name, len(arguments))
        return known(self, *arguments) if known else self._run_unknown(self.op, arguments, False)

    def spread(self, count: int, as_devices: bool = False) -> Machine:
        """A machine with `count` lanes for each of this one's: elements, or threads that act as its devices."""
        inner = copy.copy(self)
        inner.lanes, inner.values, inner._outer = self.lanes * count, {}, self
        inner._cycles = None
        inner.devices = count if as_devices else self.devices
        inner.active = self.active if self.active is TRUE else inner.widen(self.active)
        return inner

    def map(self, region: Region, arguments: Sequence[Array], shape: Sequence[int] | None = None, **state: Any) -> Any:
        """Run a region on scalars once for every element of the arguments, all at once; a list of Arrays.

        The arguments broadcast to `shape`. Each keyword is a list of more such arrays, which meanings inside find,
        as scalars, in `machine.state`.
        """
        shape = common_shape(arguments) if shape is None else tuple(shape)
        count = math.prod(shape)
        if not count:
            return [Array.poisoned(each.type.element, shape).frozen() for each in region[-1].ops[-1].operands]
        inner = self.spread(count)

        def as_lanes(x: Array) -> Array:
            return x.broadcast_to(shape).in_lanes(self.lanes).move(np.ravel) if x.rank or x.lanes > 1 else x

        def as_elements(data: numeric.Data) -> numeric.Data:
            rest = data.shape[1:]
            if len(data) == 1:
                return np.broadcast_to(data, (count, *rest)).reshape(1, *shape, *rest)
            return data.reshape(self.lanes, *shape, *rest)

        before = {name: self.state.get(name) for name in state}
        self.state.update({name: [as_lanes(each) for each in arrays] for name, arrays in state.items()})
        try:
            return [each.move(as_elements) for each in inner.call(region, [as_lanes(each) for each in arguments])]
        finally:
            self.state.update(before)

    def reduce(self, region: Region, inputs: Sequence[Array], initial: Sequence[Array]) -> list[Array]:
        """Reduce the last axis in an order that is free, with a region on (accumulators…, elements…)."""
        kept = inputs[0].shape[:-1]
        parts = [concatenate([first.broadcast_to(kept)[..., None], x], -1) for first, x in zip(initial, inputs)]
        rounds = any(not op.name.endswith((*_CHOOSERS, "compare")) for op in region[0].ops[:-1])
        if rounds and parts[0].shape[-1] > 2 and any(not each.element.is_integer for each in inputs):
            self.note_freedom("reduction order")
        return fold_last(lambda a, b: self.map(region, [*a, *b]), parts)


def _on_either_zero(machine: Machine, head: Head, *operands: Datum) -> Any:
    assert head.op.meaning is not None
    return head.op.meaning(machine, head, *map(machine.either_zero, operands))


def _obeys_fast_math(head: Head) -> bool:
    op = head.op
    by_permission = op.name.startswith(("stablehlo.", "chlo.")) and not op.name.endswith(("select", "bitcast_convert"))
    return "nnan" in op.flags or (by_permission and "elementwise" in op.classes) or op.takes_permissions


def _is_loop(head: Head) -> bool:
    return isinstance(head.op.interface, Loop) or head.op.name == "affine.parallel"


def _may_repeat(op: Op | None, region: Region) -> bool:
    return len(region) > 1 or (op is not None and op.name in WHILE)


def _terminator(block: Block) -> Op | None:
    """The last op, unless it has something to do."""
    last = block.ops[-1] if block.ops else None
    return None if last is None or last.results or last.name.endswith(".unreachable") else last


def _scopes(table: Op, outer: dict[str, Op] | None = None) -> Iterator[tuple[Op, dict[str, Op]]]:
    symbols = {**(outer or {}), **table.symbols()}
    yield table, symbols
    for op in (op for region in table.regions for block in region for op in block.ops):
        if op.name.endswith(".module"):
            yield from _scopes(op, symbols)
        elif table.name.endswith(".module") and outer is not None:
            yield from ((each, symbols) for each in op.walk())


def _each_array(value: Datum, function: Any) -> Datum:
    if type(value) is tuple:
        return tuple(_each_array(each, function) for each in value)
    return function(value) if type(value) is Array else value


def new_outcome(lanes: np.ndarray) -> Outcome:
    return Outcome(lanes, FALSE, FALSE, TRUE)


def interpret(
    function: Op,
    arguments: Sequence[Datum] = (),
    module: Op | None = None,
    settings: Settings | None = None,
    lanes: int | None = None,
    symbolic: bool = False,
) -> Iterator[Outcome]:
    """Run a function on a batch: one Outcome per group of lanes, or on Z3 per path. Raises CannotRun.

    An argument of a memref type is given as its contents; the same object given twice is one buffer.
    """
    settings = settings or Settings()
    arrays: list[Array] = []
    _each_array(tuple(arguments), arrays.append)
    count = lanes or max([settings.devices, *(each.lanes for each in arrays)])
    symbolic = symbolic or any(each.symbolic for each in arrays)
    pending: list[tuple[np.ndarray, tuple[Array, ...]]] = [(np.arange(count), ())]
    heads: dict[Op, Head | None] = {}
    paths = 0
    while pending:
        chosen, script = pending.pop()
        machine = Machine(settings, new_outcome(chosen), module, script)
        machine.symbolic, machine._heads = symbolic, heads
        try:
            _run(machine, function, arguments, whole=len(chosen) == count)
        except _Hot:
            pending.append((chosen, script))
        except Diverged as split:
            paths += len(split.values)
            if paths > _MOST_PATHS:
                raise CannotRun("the program has too many paths for Z3") from None
            pending += [(chosen, (*script, value)) for value in split.values]
            if split.groups is not None:
                groups = np.repeat(split.groups, settings.devices)
                parts = [chosen[groups == each] for each in range(groups.max() + 1)]
                pending += [(part, script) for part in sorted(parts, key=len)]
        else:
            yield machine.outcome


def _run(machine: Machine, function: Op, arguments: Sequence[Datum], whole: bool) -> None:
    outcome, settings = machine.outcome, machine.settings

    def own_lanes(x: Array) -> Array:
        x = x if whole else x.move(lambda data: data if len(data) == 1 else data[outcome.lanes])
        widen = settings.unrounded and x.element.is_float and not x.symbolic
        return Array(x.element, x.data.astype(np.float64), x.poison) if widen else x

    token = numeric.UNROUNDED.set(settings.unrounded)
    try:
        with np.errstate(all="ignore"), types.index_width(settings.index_width):
            given = [_each_array(each, own_lanes) for each in arguments]
            given = caller_memory.enter(machine, function, given, list(map(id, arguments)))
            results = machine.call_function(function, given)
            outcome.results = [machine.snapshot(each) for each in results]
            outcome.memory += caller_memory.left_behind(machine, results)
            outcome.arguments = [machine.snapshot(each) for each in given]
    except Halted:
        pass
    except Aborted:
        outcome.results, outcome.is_aborted = [], True
    except MemoryError, OverflowError:  # the second from a size that NumPy cannot even hold
        raise TooLarge("the program needs too much memory") from None
    finally:
        numeric.UNROUNDED.reset(token)
