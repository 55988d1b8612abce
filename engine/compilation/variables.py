"""Values that cross an edge of compiled code: from one trip or block to the next, or to and from the interpreter."""

import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from congrue.engine.compilation.assembly import CURRENT
from congrue.engine.compilation.primitives import sort
from congrue.engine.ir.types import I1, I64, Type, integer
from congrue.engine.semantics import CannotRun, numeric
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer
from congrue.engine.semantics.outcomes import Datum

_MOST_ELEMENTS = 1024  # of one value


def _arithmetic(function: Callable[[Array, Array], Array], gives_size: bool = True) -> Callable[[Size, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        made = function(self.array, self.array.like(other).convert(I64))
        return Size(made) if gives_size and type(other) is not Array else made

    return method


def _floor(a: Array, b: Array) -> Array:
    return a / b - ((a % b).ne(0) & (a < 0).ne(b < 0)).convert(I64)


class Size:
    """A buffer's offset, size or stride that is known only when the loop runs. It stands where an `int` would."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __bool__(self) -> bool:
        raise CannotRun("a meaning branches on a size")

    __add__ = __radd__ = _arithmetic(lambda a, b: a + b)
    __mul__ = __rmul__ = _arithmetic(lambda a, b: a * b)
    __sub__, __rsub__ = _arithmetic(lambda a, b: a - b), _arithmetic(lambda a, b: b - a)
    __floordiv__, __rfloordiv__ = _arithmetic(_floor), _arithmetic(lambda a, b: _floor(b, a))
    __mod__, __rmod__ = _arithmetic(lambda a, b: a - _floor(a, b) * b), _arithmetic(lambda a, b: b - _floor(b, a) * a)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = (
        _arithmetic(getattr(Array, name), gives_size=False)  # type: ignore[assignment]
        for name in ("__lt__", "__le__", "__gt__", "__ge__", "eq", "ne")
    )
    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Size:
        return Size(-self.array)


@dataclass(frozen=True)
class Tensor(Buffer):
    """A tensor that a compiled loop keeps in memory."""

    bounds: tuple[int, ...] = ()  # on its sizes, which may be known only when the loop runs
    version: int = 0  # of the storage: how often that had been written in place
    is_view: bool = False

    @staticmethod
    def filling(buffer: Buffer) -> Tensor:
        return Tensor(buffer.storage, buffer.shape, buffer.strides, bounds=buffer.shape)


def _itself(anything: Any) -> Any:
    return anything


def rebuilt(
    value: Datum,
    array: Callable[[Array], Any],
    storage: Callable[[Any], Any] = _itself,
    size: Callable[[Any], Any] = Size,
) -> Datum:
    """The same structure, with a function applied to each array, storage and Size."""

    def again(part: Datum) -> Datum:
        if type(part) is Array:
            return array(part)
        if type(part) is Size:
            return size(array(part.array))
        if type(part) in (tuple, list):
            return tuple(map(again, part))
        if isinstance(part, Buffer):
            shape, strides, offset = again((part.shape, part.strides, part.offset))
            return replace(part, storage=storage(part.storage), shape=shape, strides=strides, offset=offset)
        return part

    return again(value)


def arrays_in(value: Datum) -> list[Array]:
    found: list[Array] = []
    rebuilt(value, found.append)
    return found


def term(element: Type, name: str) -> Array:
    return Array(element, np.array([name], object), None, True)


class Variable:
    """Room for any value of the sample's form: local, or in the frame."""

    def __init__(self, sample: Datum, in_frame: bool = False, is_input: bool = False) -> None:
        assembly = CURRENT.get()
        self.first = assembly.words
        self._form = self._form_of(sample)
        self._is_input = is_input
        # No data is kept, which for an input would be a whole batch.
        self.sample = rebuilt(sample, lambda x: self._blank(x, x.poison is not None or not is_input))
        self._places = []
        for element, shape in _parts(self.sample):
            if np.prod(shape) > _MOST_ELEMENTS or (in_frame and element.width > 64):
                raise CannotRun("a value is too large for a compiled loop")
            room = assembly.word if in_frame else lambda: assembly.slot(sort(element))  # noqa: B023
            self._places.append([room() for _ in np.ndindex(shape)])

    @staticmethod
    def _blank(x: Array, has_poison: bool) -> Array:
        sort(x.element)
        data = np.broadcast_to(False, (1, *x.shape))
        return Array(x.element, data, Array(I1, data) if has_poison else None, computed=x.computed)

    @staticmethod
    def _form_of(value: Datum) -> Datum:
        return rebuilt(value, lambda x: (sort(x.element), x.shape), size=_itself)

    def set(self, value: Datum) -> None:
        if self._form_of(value) != self._form:
            raise CannotRun("a value changes its shape or its buffer within a loop")
        assembly, places = CURRENT.get(), iter(self._places)
        for x, sample in zip(arrays_in(value), arrays_in(self.sample)):
            sample.computed |= x.computed
            for part in (x, x.is_poison()):
                for each, place in zip(part.terms().flat, next(places)):
                    assembly.do(f"store {sort(part.element)} {each}, ptr {place}")

    def get(self, storage: Callable[[Any], Any] = _itself) -> Datum:
        assembly, places = CURRENT.get(), iter(self._places)

        def load(x: Array) -> Array:
            names = [assembly.emit(f"load {sort(x.element)}, ptr {each}", self._is_input) for each in next(places)]
            data = np.array(names, object).reshape(1, *x.shape)
            return Array(x.element, data, None if x.poison is None else load(x.poison), True, x.computed)

        return rebuilt(self.sample, load, storage)

    def write(self, frames: np.ndarray, value: Datum) -> None:
        """Put an input into the frames, which have a row for each lane."""
        parts = (part for x in arrays_in(value) for part in (x, x.poison) if part is not None)
        for part, columns in zip(parts, self._columns(frames)):
            bits = numeric.bitcast(part.element, integer(part.element.width, "u"), part.data)
            columns[:] = bits.reshape(len(bits), part.size)

    def read(self, frames: np.ndarray, storage: Callable[[Any], Any], size: Callable[[Array], int]) -> Datum:
        """Take an output from the frames."""
        columns = self._columns(frames)

        def array(x: Array) -> Array:
            bits = integer(x.element.width, "u")
            data = numeric.bitcast(bits, x.element, numeric.wrap(bits, next(columns).reshape(len(frames), *x.shape)))
            made = Array(x.element, data[:1] if _is_uniform(data) else data, computed=x.computed)
            return made if x.poison is None else made.poison_where(array(x.poison))

        return rebuilt(self.sample, array, storage, size)

    def _columns(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        edges = itertools.accumulate(map(len, self._places), initial=self.first)
        return (frames[:, start:end] for start, end in itertools.pairwise(edges))


class Origins:
    """Which variables and memories come to hold floats that arithmetic has made, whose NaNs have open bits.

    A trip is traced before what it leaves to the next is known, so a loop is traced until nothing new turns up.
    """

    def __init__(self) -> None:
        self._computed: set[Hashable] = set()
        self._read: set[Hashable] = set()  # in this trace, as if they were not among those
        self._samples: list[tuple[Hashable, Array]] = []

    def note(self, holder: Hashable, computed: bool) -> None:
        if computed:
            self._computed.add(holder)

    def is_computed(self, holder: Hashable, element: Type) -> bool:
        if element.is_float and holder not in self._computed:
            self._read.add(holder)
        return element.is_float and holder in self._computed

    def get(self, owner: Hashable, variable: Variable) -> Datum:
        """The value of a variable that may be set again further down."""
        for number, x in enumerate(arrays_in(variable.sample)):
            x.computed = x.computed or self.is_computed((owner, number), x.element)
            self._samples.append(((owner, number), x))
        return variable.get()

    def are_settled(self) -> bool:
        """Whether the trace that has just ended was right."""
        self._computed.update(holder for holder, x in self._samples if x.computed)
        read, self._read, self._samples = self._read, set(), []
        return read.isdisjoint(self._computed)


def _is_uniform(data: np.ndarray) -> bool:
    return data.dtype.kind in "biu" and bool((data == data[:1]).all())


def _parts(value: Datum) -> Iterator[tuple[Type, tuple[int, ...]]]:
    return ((part.element, x.shape) for x in arrays_in(value) for part in (x, x.poison) if part is not None)
