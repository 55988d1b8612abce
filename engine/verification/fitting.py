"""Searches for sizes and offsets that a program accepts.

A run on one plain input says how far it got, and which numbers the op that trapped was given. Those numbers suggest the
next change, and a change is kept if the run gets at least as far.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from random import Random
from typing import Any, NamedTuple

from congrue.engine.heads import Head
from congrue.engine.ir.locations import place
from congrue.engine.ir.nodes import Op, Value, references
from congrue.engine.ir.segments import integers, segments
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.outcomes import Outcome
from congrue.engine.verification.budget import STEPS, Budget
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.inputs import MOST_STEERED, InputSpace, Layout
from congrue.engine.verification.monitoring import Monitor
from congrue.engine.verification.programs import Program, numbers_in

_MOST_ELEMENTS = 1 << 19  # of one argument
_LARGEST = 1 << 14
_PATIENCE = 50  # changes without a gain, after which a search starts afresh
_SETBACK = 0.08  # the chance of keeping a change that loses ground: it may have mended one size and need another mended
_STEPS_PER_GUESS = 2
_DEPTH = 3  # of the ops behind a trap whose numbers count too
_SLICING = ("tensor.extract_slice", "tensor.insert_slice", "tensor.parallel_insert_slice", "memref.subview")
_FEW = 8  # integers in an operand, for them to count


class Trap(NamedTuple):
    op: Op | None
    cause: str
    progress: tuple[int, int]  # the op's place in the program, and the checks of its own that it has passed
    numbers: Sequence[int] = ()
    compared: Sequence[int] = ()  # two numbers that should have been equal, or in another order

    def __str__(self) -> str:
        if self.op is None:
            return self.cause
        where = place(self.op.location)
        return f"{self.op.name}{where and ' at '}{where} traps: {self.cause}"


class _Unknown(NamedTuple):
    """A size, an element of a structural argument, or with no place the number that all other integers hold."""

    place: int | None
    position: int
    is_size: bool


type _Guess = dict[_Unknown, int]

_FILLER = _Unknown(None, 0, False)


class _Probe(Monitor):
    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        self.operands: dict[Op, Sequence[Any]] = {}
        self.checks: dict[Op, int] = {}  # how many had been made when it last began

    def around(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        if machine.op is not None and head is machine.head(machine.op):
            self.operands[machine.op], self.checks[machine.op] = operands, machine.outcome.checks
        return super().around(machine, head, operands, meaning)


class Fitter:
    def __init__(self, trial: Trial, space: InputSpace, effort: float) -> None:
        self.trial, self.space = trial, space
        self.steps, self._most_steps = 0.0, effort * STEPS
        self.first_search = 0.0  # the steps up to the first layout that fits. Later ones are part of testing.
        self.has_fitted = False
        self._furthest: tuple[Trap, _Guess, Layout] | None = None

    @property
    def trap(self) -> Trap | None:
        """The one that no input got past, as far as is known."""
        return None if self.has_fitted or not self._furthest else self._furthest[0]

    @property
    def _may_go_on(self) -> bool:
        return self.steps < self._most_steps

    def repair(self, layout: Layout, random: Random) -> Layout | None:
        """A layout near this one, without empty axes, on which the source is defined."""
        for starts in self._starts(layout, random) if self._may_go_on else ():
            traps = [self._run(*start) for start in starts]
            for start, trap in sorted(zip(starts, traps), key=lambda pair: pair[1] is not None):
                if found := self._climb(*start, trap, random):
                    self.has_fitted = True
                    return found
        return None

    def _starts(self, layout: Layout, random: Random) -> Iterator[list[tuple[_Guess, Layout]]]:
        """In rounds. Each start of a round is run once before any is climbed from."""
        guess = {_FILLER: random.randrange(2)}
        for at, (type, shape) in enumerate(zip(self.space.types, layout.shapes)):
            free = (axis for axis in range(len(shape)) if not type.is_ranked or type.shape[axis] is None)
            guess |= {_Unknown(at, axis, True): max(shape[axis], 1) for axis in free}
            if len(elements := layout.fixed.get(at, ())) <= MOST_STEERED:
                guess |= {_Unknown(at, position, False): each for position, each in enumerate(elements)}
        if self.has_fitted or len(guess) == 1:
            yield [(guess, layout)]
            return
        size = random.choice(self.space.thresholds[-3:]) + random.randrange(2)
        roomy = {each: max(size, 2) if each.is_size else random.randrange(2) for each in guess}
        others = (roomy, *(each for most in self.space.thresholds[-3:] for each in self._sliced(roomy, most + 1)))
        yield [(guess, layout), *((each, layout) for each in others if self._is_modest(each, layout))]
        yield [(dict.fromkeys(guess, 1), layout)]  # which fits most easily, and shows least
        yield [self._furthest[1:]] if self._furthest else []

    def _sliced(self, guess: _Guess, size: int) -> Iterator[_Guess]:
        """One in which slices have this size and lie in something larger. No single change would get there."""
        source, wanted = self.trial.source, dict[tuple[Value, int], int]()
        for op in (op for op in source.ops if op.name in _SLICING):
            *_, (whole,), _, sizes, strides = segments(op)
            wanted |= {(each, 0): size for each in sizes} | {(each, 0): 1 for each in strides}
            window = (integers(op, f"static_{each}") for each in ("offsets", "sizes", "strides"))
            for axis, (start, count, step) in enumerate(zip(*window)):
                reach = max(start, 1) + (size if count < 0 else count) * max(step, 1)
                wanted[whole, axis] = max(reach, wanted.get((whole, axis), 0))
        values = dict(enumerate(source.parameters[n] for n in self.space.numbers if n < len(source.parameters)))
        keys = {each: (values[each.place], each.position) for each in guess if each.place in values}
        if known := {each: wanted[key] for each, key in keys.items() if key in wanted}:
            yield {each: size if each.is_size else old for each, old in guess.items()} | known

    def _climb(self, guess: _Guess, base: Layout, trap: Trap | None, random: Random) -> Layout | None:
        start, best, idle = guess, trap and trap.progress, 0
        while trap and self._may_go_on and idle < min(_PATIENCE, 8 * len(guess) - 6):
            idle += 1
            changed = self._changed(guess, trap, random)
            if changed == guess or not self._is_modest(changed, base):
                continue
            other = self._run(changed, base)
            if other is None or other.progress >= trap.progress or random.random() < _SETBACK:
                guess, trap = changed, other
            if trap and best and trap.progress > best:
                best, idle = trap.progress, 0
        if trap:
            return None
        # Some sizes have grown by the way, for no gain, and would make each batch slow.
        for each in [each for each in guess if each.is_size and guess[each] > max(start[each], _FEW)]:
            smaller = ({**guess, each: size} for size in (start[each], guess[each] // 4, guess[each] // 2))
            guess = next((other for other in smaller if self._may_go_on and not self._run(other, base)), guess)
        return self._layout(guess, base)

    def _changed(self, guess: _Guess, trap: Trap, random: Random) -> _Guess:
        if len(guess) == 1 or random.random() < 0.03:
            return {**guess, _FILLER: 1 - guess[_FILLER]}
        unknowns = list(guess)[1:]
        is_aimed = bool(trap.compared) and random.random() < 0.8
        a, b = random.sample(trap.compared, 2) if is_aimed else (self._number(trap, random) for _ in range(2))
        suspects = [each for each in unknowns if guess[each] in ([a] if is_aimed else trap.numbers)]
        one = random.choice(suspects if suspects and random.random() < 0.7 else unknowns)
        old = guess[one]
        if is_aimed:  # the unknown may be `a` itself, a factor of it or a term of it
            new = b if old == a else random.choice((-(-old * b // (a or 1)), -(-old * b // (a or 1)), old + b - a))
        else:
            multiple = -(-(old + 1) // (a or 1)) * a
            new = random.choice((a, a + 1, a + b + 1, a * b, multiple, old + 1, old - 1, 2 * old, 1, int(one.is_size)))
        group = random.choice(
            [[one]] * (6 if is_aimed else 2)
            + [[each for each in unknowns if guess[each] == old and each.is_size == one.is_size]]
            + [[each for each in unknowns if each.place == one.place and each.is_size == one.is_size]] * (not is_aimed)
            + [[each for each in unknowns if each.is_size == one.is_size]] * (not is_aimed)
        )
        return guess | dict.fromkeys(group, max(new, int(one.is_size)))

    def _number(self, trap: Trap, random: Random) -> int:
        return random.choice(trap.numbers if trap.numbers and random.random() < 0.8 else self.space.thresholds)

    def _is_modest(self, guess: _Guess, base: Layout) -> bool:
        sizes = zip(self.space.types, self._layout(guess, base).shapes)
        is_small = all(type.is_static or math.prod(shape) <= _MOST_ELEMENTS for type, shape in sizes)
        return is_small and max(guess.values()) <= _LARGEST

    def _layout(self, guess: _Guess, base: Layout) -> Layout:
        shapes = self.space.bounded(
            [
                tuple(guess.get(_Unknown(at, axis, True), size) for axis, size in enumerate(shape))
                for at, shape in enumerate(base.shapes)
            ]
        )
        counts = {at: count for at in base.fixed if (count := math.prod(shapes[at])) <= MOST_STEERED}
        fixed = {at: [guess.get(_Unknown(at, n, False), 0) for n in range(count)] for at, count in counts.items()}
        return Layout(shapes, fixed, is_fitted=True)

    def _run(self, guess: _Guess, base: Layout) -> Trap | None:
        """None also where the fuel runs out: a real batch will then get more."""
        budget, probe = self.trial.budget, _Probe(self.trial.budget)
        before, inputs = self.trial.spent, self.space.plain(self._layout(guess, base), guess[_FILLER])
        try:
            outcome = next(self.trial.run(self.trial.source, inputs, probe)).outcome
        except CannotRun as error:
            return Trap(None, str(error), (-1, 0))
        finally:
            budget.spend(_STEPS_PER_GUESS)
            self.steps += self.trial.spent - before
            self.first_search = self.first_search if self.has_fitted else self.steps
        trap = self._trap_in(outcome, probe)
        if trap and not (self._furthest and self._furthest[0].progress > trap.progress):
            self._furthest = trap, guess, base
        return trap

    def _trap_in(self, outcome: Outcome, probe: _Probe) -> Trap | None:
        if outcome.causes:
            cause, op, _ = outcome.causes[0]
        elif outcome.is_aborted:
            op = outcome.events[-1].op
            cause = f"the assertion {message} fails" if op and (message := op.get("msg")) else "it ends the run"
        else:
            return None
        if op is None:
            return Trap(op, cause, (0, 0))
        numbers, compared, ops = [*numbers_in(op)], _integers(outcome.disagreement), [op]
        numbers += [size for each in op.results for size in each.type.shape if size is not None]
        for _ in range(_DEPTH):
            for each in ops:
                found = _integers(probe.operands.get(each, ()))
                numbers += found
                compared = compared or (found if "cmp" in each.name and len(set(found)) == len(found) == 2 else [])
            ops = [value.op for each in ops for value in each.operands if value.op and not value.type.is_shaped]
        progress = self._order.get(op, 0), outcome.checks - probe.checks.get(op, outcome.checks)
        return Trap(op, cause, progress, [each for each in numbers if 0 <= each <= _LARGEST], compared[:2])

    @cached_property
    def _order(self) -> dict[Op, int]:
        return {op: number for number, op in enumerate(_as_written(self.trial.source))}


def _as_written(program: Program) -> Iterator[Op]:
    """With the ops of a callee at its first call."""
    unseen = {(root.get("sym_name") or "")[1:-1]: root for root in program.roots[1:]}
    pending = program.roots[:1]
    while pending:
        yield (op := pending.pop())
        pending += [*op.members(), *(unseen.pop(name) for name in references(op) if name in unseen)][::-1]


def _integers(values: Sequence[Any]) -> list[int]:
    """The sizes of these values, and the integers in the small ones."""
    found: list[int] = []
    for each in values:
        found += each.shape if isinstance(each, Array | Buffer) else [each] if isinstance(each, int) else ()
        if isinstance(each, Array) and each.element.is_integer and not each.element.is_bool and each.size <= _FEW:
            found += map(int, each.data[-1:].ravel())
    return found
