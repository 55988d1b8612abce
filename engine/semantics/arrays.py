"""The value of a scalar, vector or tensor, in many runs at once.

Axis 0 of the data is the lane: one per run, or just one where all runs agree. The shape is the same in every lane.
Data is numbers, or terms for Z3 or LLVM. Moving it is the same code for all, and numbers become terms only on meeting
one, so sizes and loop bounds that are known stay known.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from importlib import import_module
from itertools import zip_longest
from typing import Any

import numpy as np

from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import I1, I64, Type, integer
from congrue.engine.memory import cached_for_run
from congrue.engine.semantics import CannotRun, TooLarge, numeric
from congrue.engine.semantics.effort import spend_on
from congrue.engine.semantics.numeric import Data

LARGEST = 1 << 28  # elements in one lane of one value

_GIVES_BOOL = frozenset({"eq", "lt", "le", "sign_bit", "same"})


# The primitives on terms, if they are not Z3's.
TERMS: ContextVar[Any] = ContextVar("terms", default=None)


def _terms() -> Any:
    return TERMS.get() or import_module("congrue.engine.semantics.symbolic")


def _operator(name: str, swapped: bool = False) -> Callable[[Array, Any], Array]:
    def method(self: Array, other: Any) -> Array:
        element = self.element
        if (mine := self.number()) is not None:
            theirs = other.number() if type(other) is Array and other.element is element else other
            if type(theirs) in (int, bool):
                return _on_numbers(name, element, element.width, *((theirs, mine) if swapped else (mine, theirs)))
        return primitive(name, self.like(other), self) if swapped else primitive(name, self, other)

    return method


# Most of a run's arithmetic is on the same few indices and sizes, and NumPy is slow on a single number.
# These take the width too, since that of `index` varies.


@cached_for_run(1 << 15)
def _on_numbers(name: str, element: Type, width: int, *numbers: int) -> Array:
    return primitive(name, *(_number(element, width, each) for each in numbers))


@cached_for_run(1 << 12)
def _number(element: Type, width: int, value: int) -> Array:
    low, high = numeric.limits(element)
    return Array(element, np.array([(value - low & high - low) + low], numeric.dtype(element)))


@cached_for_run(1 << 8)
def _nowhere(shape: tuple[int, ...]) -> Array:
    """It spends no effort, or what folds would depend on what is remembered."""
    return Array(I1, np.broadcast_to(False, (1, *shape)))


class Array:
    """Immutable. Operators work per element, broadcast, take Python numbers, and pass poison on.

    They follow the element type: `i1` and `uiN` are unsigned, other integers signed, and integer `/` truncates.
    """

    __slots__ = ("computed", "data", "element", "poison", "symbolic")
    __array_ufunc__ = None

    def __init__(
        self, element: Type, data: Data, poison: Array | None = None, symbolic: bool = False, computed: bool = False
    ) -> None:
        self.element, self.data, self.symbolic = element, data, symbolic
        self.poison = poison  # booleans of the same shape
        self.computed = computed  # whether float arithmetic made it, so that a NaN's bits are left open

    def __repr__(self) -> str:
        return f"Array({self.element}, {self.data.tolist()}, poison={self.poison})"

    def __bool__(self) -> bool:
        raise TypeError("an Array has a value per lane: use the machine's decide, branch or possible")

    @staticmethod
    def of(element: Type, value: Any) -> Array:
        """A number or a NumPy array, the same in every lane."""
        if type(value) is int and element.is_integer:
            return _number(element, element.width, value)
        if hasattr(value, "array"):  # a Size
            return value.array.convert(element)
        return Array.per_lane(element, value[None] if isinstance(value, np.ndarray) else [value])

    @staticmethod
    def per_lane(element: Type, values: Any, poison: Any = None) -> Array:
        """Numbers whose first axis is the lane, and which of them are poison."""
        made = Array(element, numeric.from_numbers(element, values))
        return made if poison is None else made.poison_where(Array(I1, np.asarray(poison, bool)))

    @staticmethod
    def full(element: Type, shape: Sequence[int], value: Any) -> Array:
        return Array.of(element, value).broadcast_to(shape)

    @staticmethod
    def poisoned(element: Type, shape: Sequence[int] = ()) -> Array:
        element = carrier(element)
        return Array(element, Array.full(element, shape, 0).data, Array.full(I1, shape, 1))

    @staticmethod
    def from_constant(constant: Constant) -> Array:
        type = constant.type
        if not type.is_static:
            raise CannotRun(f"{type} has no fixed size")
        if constant.bits is not None and type.is_integer:
            return Array.full(type.element, type.shape, constant.bits)
        if constant.bits is not None:
            return Array.of(integer(type.width, "u"), constant.bits).bitcast(type.element).broadcast_to(type.shape)
        try:
            return Array.of(type.element, constant.array())
        except ValueError as error:
            raise CannotRun(f"a constant of type {type} cannot be read: {error}") from None

    @staticmethod
    def unknown(name: str, element: Type, shape: Sequence[int] = (), may_be_poison: bool = False) -> Array:
        """Z3 variables."""
        poison = Array.unknown(f"{name}.poison", I1, shape) if may_be_poison else None
        return Array(element, _terms().variables(name, element, shape), poison, True)

    def in_model(self, model: Any) -> Array:
        """The numbers that a Z3 model gives."""
        data = _terms().evaluate(model, self.element, self.data) if self.symbolic else self.data
        return Array(self.element, data, None if self.poison is None else self.poison.in_model(model))

    def terms(self) -> Data:
        """The data as terms."""
        return self.data if self.symbolic else _terms().lift(self.element, self.data)

    def number(self) -> int | None:
        """Its value, if it is one integer of a machine word at most, which all lanes share and is not poison."""
        data = self.data
        return data.item() if data.shape == (1,) and self.poison is None and data.dtype.kind in "biu" else None

    def like(self, value: Any) -> Array:
        return value if type(value) is Array else Array.of(self.element, value)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[1:]

    @property
    def rank(self) -> int:
        return self.data.ndim - 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def lanes(self) -> int:
        return len(self.data) if self.poison is None else max(len(self.data), len(self.poison.data))

    # Poison.

    def is_poison(self) -> Array:
        return _nowhere(self.shape) if self.poison is None else self.poison

    def with_poison(self, poison: Array | None) -> Array:
        if poison is not None and poison.shape != self.shape:
            poison = poison.broadcast_to(self.shape)
        return Array(self.element, self.data, poison, self.symbolic, self.computed)

    def frozen(self) -> Array:
        """Without its poison: such elements hold some number."""
        return self if self.poison is None else self.with_poison(None)

    def poison_where(self, condition: Array) -> Array:
        """Poison too where the condition holds or is poison."""
        if condition.poison is not None:
            condition = condition.frozen() | condition.poison
        if condition.never():
            return self
        return self.with_poison(condition if self.poison is None else self.poison | condition)

    def never(self) -> bool:
        """Whether these booleans are known to be false, in every lane and element."""
        return not self.symbolic and not (self.data.item() if self.data.size == 1 else np.count_nonzero(self.data))

    # Elements.

    __add__, __sub__, __mul__, __truediv__, __mod__ = map(_operator, ("add", "sub", "mul", "div", "rem"))
    __and__, __or__, __xor__, __lshift__, __rshift__ = map(_operator, ("and", "or", "xor", "shl", "shr"))
    __rand__, __ror__ = __and__, __or__
    __radd__, __rsub__, __rmul__, __rtruediv__ = (_operator(name, True) for name in ("add", "sub", "mul", "div"))
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("lt", True), _operator("le", True)

    def __neg__(self) -> Array:
        return primitive("neg", self)

    def __invert__(self) -> Array:
        if (number := self.number()) is None:
            return primitive("not", self)
        return _on_numbers("not", self.element, self.element.width, number)

    def __abs__(self) -> Array:
        if self.element.kind == "complex":
            return Array(self.element.members[0], np.abs(self.data), self.poison, computed=True)
        return where(self < 0, -self, self) if self.element.is_integer else primitive("abs", self)

    eq = _operator("eq")

    def ne(self, other: Any) -> Array:
        return ~self.eq(other)

    def convert(self, element: Type) -> Array:
        """The same number, as nearly as may be.

        Integers wrap (also into `i1`), floats round, and a float into an integer truncates and saturates, NaN to 0.
        """
        if element is self.element:
            return self
        spend_on(self.data)
        data = (_terms() if self.symbolic else numeric).convert(self.element, element, self.data)
        return Array(element, data, self.poison, self.symbolic, element.is_float)

    def bitcast(self, element: Type) -> Array:
        """The same bits in a type of the same width. For a float that may be NaN, see the machine's `bits`."""
        if element is self.element:
            return self
        data = (_terms() if self.symbolic else numeric).bitcast(self.element, element, self.data)
        return Array(element, data, self.poison, self.symbolic)

    def signed(self) -> Array:
        element = self.element
        return self.bitcast(integer(element.width, "s")) if element is I1 or element.is_unsigned else self

    def unsigned(self) -> Array:
        return self.bitcast(integer(self.element.width, "u"))

    # Movement. Axes and shapes leave the lane out, except in `move`.

    def move(self, function: Callable[[Data], Data]) -> Array:
        """Rearrange the data and the poison with a NumPy function. It sees the lane axis, of any length."""
        poison = None if self.poison is None else self.poison.move(function)
        spend_on(data := function(self.data))
        return Array(self.element, data, poison, self.symbolic, self.computed)

    def __getitem__(self, index: Any) -> Array:
        """Slices, integers, None, `...`, and NumPy index arrays next to each other."""
        full = (slice(None), *(index if type(index) is tuple else (index,)))
        return self.move(lambda data: data[full])

    def reshape(self, shape: Sequence[int]) -> Array:
        return self.move(lambda data: data.reshape(len(data), *shape))

    def flatten(self) -> Array:
        return self if self.data.ndim == 2 else self.reshape((self.size,))

    def transpose(self, permutation: Sequence[int]) -> Array:
        return self.move(lambda data: data.transpose(0, *(axis + 1 for axis in permutation)))

    def broadcast_to(self, shape: Sequence[int]) -> Array:
        """By NumPy's rule: missing axes are added in front."""
        if self.shape == tuple(shape):
            return self
        refuse_if_too_large(shape)
        return self.move(lambda data: np.broadcast_to(_with_rank(data, len(shape) + 1), (len(data), *shape)))

    def in_lanes(self, lanes: int) -> Array:
        """With the lane axis at its full length."""
        return self.move(lambda data: _in_lanes(data, lanes))


def refuse_if_too_large(shape: Sequence[int]) -> None:
    """NumPy limits the other sizes of an empty array too."""
    if math.prod(size or 1 for size in shape) > LARGEST:
        raise TooLarge(f"a value of shape {list(shape)} is too large")


def common_shape(arrays: Iterable[Array]) -> tuple[int, ...]:
    """What their shapes broadcast to. NumPy's own function stops at rank 32, which a reduction's extra axis passes."""
    columns = zip_longest(*{each.shape[::-1] for each in arrays}, fillvalue=1)
    return tuple([0 if 0 in sizes else max(sizes) for sizes in columns])[::-1]


def carrier(element: Type) -> Type:
    """The element type of the Array that holds such values: tokens and other opaque ones are 64-bit names."""
    return element if element.kind in ("int", "index", "float", "complex") else I64


def _with_rank(data: Data, ndim: int) -> Data:
    return data if data.ndim == ndim else data.reshape(len(data), *(1,) * (ndim - data.ndim), *data.shape[1:])


def _in_lanes(data: Data, lanes: int) -> Data:
    return data if len(data) == lanes else np.broadcast_to(data, (lanes, *data.shape[1:]))


def _aligned(operands: Sequence[Array]) -> tuple[bool, list[Data]]:
    data, ndim = [], operands[0].data.ndim
    for each in operands:
        if each.symbolic or each.data.ndim != ndim:
            break
        data.append(each.data)
    else:
        return False, data
    symbolic, ndim = False, 0
    for each in operands:
        symbolic |= each.symbolic
        ndim = max(ndim, each.data.ndim)
    return symbolic, [_with_rank(each.terms() if symbolic else each.data, ndim) for each in operands]


def primitive(name: str, first: Array, *others: Any) -> Array:
    """An element primitive by name, on operands of one element type.

    Beyond the operators: sqrt, fma, floor, ceil, trunc, round_even, round_away, sign_bit and `numeric.FUNCTIONS`.
    """
    element = first.element
    operands = [first]
    for other in others:
        operands.append(other if type(other) is Array else Array.of(element, other))
    symbolic, data = _aligned(operands)
    spend_on(data[0] if data[0].size >= data[-1].size else data[-1], element.width)
    made = (_terms() if symbolic else numeric).apply(name, element, *data)
    if name in _GIVES_BOOL:
        result = Array(I1, made, None, symbolic)
    else:
        computed = first.computed if name in ("neg", "abs") else element.kind == "float"
        result = Array(element, made, None, symbolic, computed)
    for each in operands:
        if each.poison is not None:
            result = result.poison_where(each.poison)
    return result


def where(condition: Array, a: Any, b: Any) -> Array:
    """`a` where the condition holds, else `b`; one may be a number. The unused arm's poison is ignored."""
    a = a if type(a) is Array else b.like(a)
    b = a.like(b)
    if (holds := condition.number()) is not None and a.number() is not None and b.number() is not None:
        return a if holds else b.convert(a.element)
    if condition.symbolic:
        symbolic, data = _aligned((condition, a, b))
        made = _terms().where(a.element, *data)
    else:
        symbolic, data = _aligned((a, b))
        ndim = max(condition.data.ndim, data[0].ndim)
        made = np.where(_with_rank(condition.data, ndim), _with_rank(data[0], ndim), _with_rank(data[1], ndim))
    result = Array(a.element, made, None, symbolic, a.computed or b.computed)
    if a.poison is not None or b.poison is not None:
        result = result.poison_where(where(condition.frozen(), a.is_poison(), b.is_poison()))
    return result if condition.poison is None else result.poison_where(condition.poison)


def join(function: Callable[..., Data], *parts: Array) -> Array:
    """Like `move`, from several arrays of one element type. The function sees lane axes of equal length."""
    symbolic, lanes = any(part.symbolic for part in parts), max(len(part.data) for part in parts)
    data = [part.terms() if symbolic else part.data for part in parts]
    made = function(*(_in_lanes(each, lanes) for each in data))
    spend_on(made)
    poisoned = any(part.poison is not None for part in parts)
    poison = join(function, *(part.is_poison() for part in parts)) if poisoned else None
    return Array(parts[0].element, made, poison, symbolic, any(part.computed for part in parts))


def concatenate(parts: Sequence[Array], axis: int = 0) -> Array:
    return join(lambda *data: np.concatenate(data, axis + 1 if axis >= 0 else axis), *parts)


def stack(parts: Sequence[Array], axis: int = 0) -> Array:
    return join(lambda *data: np.stack(data, axis + 1 if axis >= 0 else axis), *parts)
