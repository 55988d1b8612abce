"""The state of a batch of runs: which lanes are going, and what went wrong in them.

Lanes that part ways are masked where that is enough. Where one Python value is needed (a size, a jump) and lanes
disagree, the run is abandoned and each group of lanes starts again. On Z3 the groups are the feasible values.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from congrue.engine.ir.types import F64, I1, I64, Type, integer
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, primitive, where
from congrue.engine.semantics.derived import any_of, copy_sign, is_finite, is_nan
from congrue.engine.semantics.outcomes import Datum, Outcome, Settings, Undefined

TRUE, FALSE = Array(I1, np.ones(1, bool)), Array(I1, np.zeros(1, bool))

NOT_UNIFORM = "differs between devices, threads or elements"
_MOST_VALUES = 8  # that a symbolic size or jump may take
_MOST_QUERIES = 70  # of Z3 about control flow, in one run


class Diverged(Exception):
    """Start again: for each group of inputs, or on Z3 for each of the values."""

    def __init__(self, groups: np.ndarray | None = None, values: Sequence[Array] = ()) -> None:
        self.groups, self.values = groups, values


class Halted(Exception):
    """No active lane is left."""


class Lanes:
    is_compiling = False  # whether it writes the code of a loop, in place of running it

    def __init__(self, settings: Settings, outcome: Outcome, script: Sequence[Array] = ()) -> None:
        self.settings, self.outcome = settings, outcome
        self.lanes = len(outcome.lanes)
        self.devices = settings.devices
        self.active = TRUE
        self.op: Any = None  # the Op being run
        self._script = iter(script)
        self._queries = iter(range(_MOST_QUERIES))

    # Between the lanes of the run and those of a region spread over elements or threads.

    def widen(self, x: Array, lanes: int | None = None) -> Array:
        """A value of an enclosing level, repeated for the lanes that stem from each of its own."""
        count = lanes or self.lanes
        return x.move(lambda data: data if len(data) in (1, count) else np.repeat(data, count // len(data), 0))

    def _per_run(self, condition: Array) -> Array:
        """In which of the outcome's lanes the condition holds, for some active element."""
        held = any_of(condition)
        held = held if self.active is TRUE else held & self.active
        runs = len(self.outcome.lanes)
        return held if held.lanes in (1, runs) else any_of(held.move(lambda data: data.reshape(runs, -1)))

    def live(self) -> Array:
        """The lanes that are active, and have neither undefined behaviour nor run out of fuel."""
        outcome = self.outcome
        if outcome.undefined is FALSE and outcome.unfinished is FALSE:
            return self.active
        return self.active & ~self.widen(outcome.undefined | outcome.unfinished)

    # Undefined behaviour, and results that may differ.

    def undefined(self, condition: Array | bool, cause: str) -> None:
        """Undefined behaviour in the lanes where any element of the condition holds or is poison.

        After a plain `True` the meaning need not go on: this does not return.
        """
        self.outcome.checks += 1
        if not isinstance(condition, Array):
            if condition:
                self.undefined(TRUE, cause)
                raise Halted
            return
        if condition.poison is not None:
            condition = condition.frozen() | condition.poison
        if not condition.never():
            self._note_undefined(condition, cause)

    def agree(self, size: Any, other: Any, cause: str) -> None:
        """Undefined behaviour where two sizes differ. They tell the search for inputs what to try next."""
        differ = size.ne(other) if isinstance(size, Array) else size != other
        if not self.outcome.disagreement and (not differ.never() if isinstance(differ, Array) else differ):
            self.outcome.disagreement = size, other
        self.undefined(differ, cause)

    def _note_undefined(self, condition: Array, cause: str) -> None:
        if (held := self._per_run(condition)).never():
            return
        if self.devices > 1 and held.lanes > 1 and not held.symbolic:
            devices = self.settings.devices
            held = Array(I1, np.repeat(held.data.reshape(-1, devices).any(1), devices))
        outcome = self.outcome
        held = held if outcome.unfinished is FALSE else held & ~outcome.unfinished
        outcome.causes.append(Undefined(cause, self.op, held))
        outcome.undefined = outcome.undefined | held
        if (~(outcome.undefined | outcome.unfinished)).never():
            raise Halted

    def unreliable(self, condition: Array, cause: str) -> None:
        """What an op's definition forbids or leaves open, although compilers emit it and back ends give it a result.

        It is undefined behaviour in a source. Anywhere else the run goes on, so it refutes nothing by itself.
        """
        if self.is_source():
            self.undefined(condition, cause)

    def is_source(self) -> bool:
        return self.settings.is_source

    def defined(self, x: Array, role: str = "an operand") -> Array:
        """The value without poison, which is undefined behaviour in this role."""
        if x.poison is not None:
            self.undefined(x.poison, f"poison as {role}")
        return x.frozen()

    def note_freedom(self, cause: str, condition: Array = TRUE) -> None:
        """Record that other results than the one computed are allowed."""
        if not condition.never():
            held, known = self._per_run(condition.frozen()), self.outcome.freedoms.get(cause)
            self.outcome.freedoms[cause] = held if known is None else known | held

    def either(self, cause: str, condition: Array, usual: Array, other: Callable[[], Array]) -> Array:
        """`usual`, although `other()` is allowed too where the condition holds."""
        self.note_freedom(cause, condition)
        if self.settings.choose is None or condition.never():
            return usual
        chosen = condition.frozen() & self.settings.choose(cause, self.lanes, usual.shape)
        return where(chosen, other().frozen(), usual.frozen()).with_poison(usual.poison)

    def unspecified(self, where: Callable[[], Array | bool]) -> None:
        """Say where the specification leaves the result open, or back ends disagree on it.

        A run goes on with the usual result. Only the folder asks `where`, and then leaves the op alone.
        """

    def function(self, name: str, *operands: Array) -> Array:
        """A primitive that is not correctly rounded, so that the folder has to measure its error."""
        if name == "rsqrt" and self.settings.divides_by_root and operands[0].element.is_float:
            return 1 / primitive("sqrt", *operands)
        return primitive(name, *operands)

    def approximate(self, x: Array) -> Array:
        """The result of a transcendental function, which may be off by one unit in the last place."""
        is_fixed = x.symbolic and not (self.is_compiling and x.element is F64)
        if self.settings.choose is None or is_fixed or not x.element.is_float or self.settings.unrounded:
            self.note_freedom("approximation")
            return x
        bits = x.bitcast(integer(x.element.width))
        step = self.either("approximation", TRUE, bits + 1, lambda: bits - 1).bitcast(x.element)
        return self.either("approximation", is_finite(x) & is_finite(step) & x.ne(0), x, lambda: step)

    def within(self, x: Array, error: Callable[[], Array]) -> Array:
        """Floats that may be off by up to `error()`, which gives doubles. Where that is not finite, anything goes."""
        self.note_freedom("approximation")
        return x if self.settings.stray is None else self.settings.stray(x, error())

    def with_sign_of(self, magnitude: Array, sign: Array) -> Array:
        """The sign of a NaN that arithmetic made is free."""
        result = copy_sign(magnitude, sign)
        return self.either("nan bits", is_nan(sign), result, result.__neg__) if sign.computed else result

    def bits(self, x: Array, element: Type) -> Array:
        """A bitcast. The sign and payload of a NaN that arithmetic made are free."""
        if not (x.element.is_float and x.computed):
            return x.bitcast(element)
        nan, raw = is_nan(x), x.bitcast(integer(x.element.width))
        for flipped in (1 << x.element.width - 1, 1):
            other = raw ^ flipped
            raw = self.either("nan bits", nan & is_nan(other.bitcast(x.element)), raw, other.frozen)
        return raw.bitcast(element)

    # Control.

    def _solutions(self, condition: Array, terms: Sequence[Any], most: int) -> list[Any]:
        from congrue.engine.semantics.symbolic import solutions

        if next(self._queries, None) is None:
            raise CannotRun("the control flow depends on the inputs too often for Z3")
        return solutions([*self.outcome.assumed.terms(), *any_of(condition).terms()[:1]], terms, most)

    def possible(self, condition: Array) -> bool:
        """Whether the condition holds in any live lane. A masked loop goes on while this is so."""
        held = condition.frozen() & self.live()
        return bool(self._solutions(self._per_run(held), (), 1)) if held.symbolic else not held.never()

    def concrete(self, x: Array, role: str = "a size") -> Any:
        """An integer array as a Python number or nested lists: the same in all live lanes, by splitting them."""
        x = self.defined(x, role)
        return self._agreed(x, self.live(), role).data[0:1].tolist()[0]

    def _agreed(self, x: Array, live: Array, role: str) -> Array:
        if x.symbolic:
            return self._assume(x, live, role)
        if len(x.data) == 1:
            return x
        going: np.ndarray = np.broadcast_to(True if live.symbolic else live.data, len(x.data))
        first = x.data[[going.argmax()]]
        if (x.data[going] == first).all():
            return Array(x.element, first)
        inputs = len(self.outcome.lanes) // self.settings.devices
        going = going.reshape(inputs, -1)
        keys = x.data.reshape(*going.shape, -1)[np.arange(inputs), going.argmax(1)]
        keys = np.where(going.any(1, keepdims=True), keys, first.reshape(1, -1))
        groups = np.unique(keys.astype(str) if keys.dtype == object else keys, axis=0, return_inverse=True)[1]
        if not groups.any():
            raise CannotRun(f"{role} {NOT_UNIFORM}")
        raise Diverged(groups.ravel())

    def _assume(self, x: Array, live: Array, role: str) -> Array:
        if x.lanes > 1 or live.lanes > 1:
            raise CannotRun(f"{role} may differ between devices, threads or elements")
        value = next(self._script, None)
        if value is None:
            models = self._solutions(live, list(x.data.flat), _MOST_VALUES + 1)
            if len(models) > _MOST_VALUES:
                raise CannotRun(f"{role} takes too many values for Z3")
            raise Diverged(values=[x.in_model(each) for each in models] or [Array.full(x.element, x.shape, 0)])
        self.outcome.assumed = self.outcome.assumed & ~(live & any_of(x.ne(value)))
        return value

    def number(self, x: Array, role: str = "a size") -> int:
        """As `concrete`, for an offset or a size that only goes into arithmetic, comparisons and a Buffer's fields.

        In a compiled loop it is a `Size`, whose comparisons give Arrays: combine them with `&` and `|`.
        """
        return self.concrete(x, role)

    def decide(self, condition: Array, role: str = "a branch condition") -> bool:
        return bool(self.concrete(condition, role))

    def decide_active(self) -> bool:
        """Split the inputs until this point is reached in all of them or in none, and say which."""
        if self.active is TRUE:
            return True
        devices = self.settings.devices
        reached = self._per_run(TRUE)
        if devices > 1 and reached.lanes > 1:
            reached = self.widen(any_of(reached.move(lambda data: data.reshape(-1, devices))), reached.lanes)
        alive = ~(self.outcome.undefined | self.outcome.unfinished)
        return bool(self._agreed(reached, alive, "a branch condition").data[0])

    @contextmanager
    def only(self, condition: Array) -> Iterator[None]:
        """Mask the other lanes: they get no undefined behaviour, stores or events.

        If none of the lanes inside survives, the block is cut short and the others go on after it.
        """
        before = self.active
        everywhere = (~condition).never()
        self.active = before if everywhere else condition.frozen() if before is TRUE else before & condition.frozen()
        try:
            yield
        except Halted:
            self.active = before
            if self.live().never():
                raise
        finally:
            self.active = before

    def merge(self, condition: Array, a: Datum, b: Datum) -> Datum:
        """Per lane, `a` where the condition holds and else `b`: any values, or lists of them."""
        if a is b or (~condition).never():
            return a
        if condition.never():
            return b
        if isinstance(a, list | tuple):
            return type(a)(self.merge(condition, x, y) for x, y in zip(a, b))
        if isinstance(a, Array) and a.shape == b.shape:
            return where(condition, a, b)
        return a if self.decide(condition) else b

    def repeat(self, going: Array, step: Callable[[list[Datum]], Sequence[Datum]], carried: list[Datum]) -> list[Datum]:
        """Replace the carried values by a step's while a lane is going. A step first returns whether it still is."""
        while self.possible(going):
            again, following = FALSE, carried
            with self.only(going):
                again, *following = step(carried)
            # Outside the mask, since lanes that have stopped must keep their own buffers and shapes.
            carried, going = self.merge(going, following, carried), going & again
        return carried

    def branch(self, condition: Array, then: Callable[[], Datum], otherwise: Callable[[], Datum]) -> Datum:
        """Run each arm in the lanes that take it, and merge what they return."""
        condition = self.defined(condition, "a branch condition")
        arms = []
        for taken, arm in ((condition, then), (~condition, otherwise)):
            if not (taken & self.live()).never():
                with self.only(taken):
                    arms.append(arm())
        if not arms:
            raise Halted
        return self.merge(condition, *arms) if len(arms) == 2 else arms[0]

    # Devices, or the threads of `spread`.

    def device_index(self, element: Type = I64) -> Array:
        return Array.per_lane(element, np.arange(self.lanes) % self.devices)

    def across_devices(self, x: Array) -> Array:
        """One lane per input, with the device as the first axis of the shape."""
        return x.in_lanes(self.lanes).move(
            lambda data: data.reshape(self.lanes // self.devices, self.devices, *x.shape)
        )

    def per_device(self, x: Array) -> Array:
        """The inverse of `across_devices`."""
        return x.in_lanes(self.lanes // self.devices).move(lambda data: data.reshape(self.lanes, *x.shape[1:]))
