"""Counts the work of a user's rule file, so that none of its expressions can take long or fill the memory.

A step is about one operator, or one element that is made or looked at. What could make much out of little is charged
before it runs. The count does not depend on the clock, so a file is refused on every machine or on none.
"""

import math
import operator
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain
from typing import Any

from congrue.engine.enodes import ENode, Instance, Leaf
from congrue.engine.errors import InputError
from congrue.engine.ir.types import Type
from congrue.engine.language import prelude, runtime
from congrue.engine.language.prelude import LONGEST, TooLarge
from congrue.engine.language.runtime import Untyped
from congrue.engine.language.syntax import Node, Source
from congrue.engine.ops import elements
from congrue.engine.terms import Term

MOST_STEPS = 4_000_000
# The verifier matches a rule thousands of times, on small ops. Its matches that take long share this many steps.
MOST_STEPS_IN_ALL = 20_000_000
LONG_MATCH = 50_000
MOST_NESTING = 100  # of lists in lists, and of new ops on new ops
MOST_RANK = 256
WIDEST_INTEGER = 4096  # bits; the verifier has to compute with whatever a rule builds
STEPS_PER_MATCH = 50  # for each way in which a pattern's operands are tried

_BITS_PER_STEP = 512
_STEPS_PER_OPERATOR = 3
_STEPS_PER_CALL = 20
_STEPS_PER_OP = 100  # to build an op, or to call a helper
_FEW_OPERANDS, _FEW_ELEMENTS = 64, 256
_MOST_COLLISIONS = 100
_LONGEST_QUOTE = 60
_FORMAT_FIELD = re.compile(r"%[^A-Za-z%]*")
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{word: partial(runtime.bounded, word) for word in ("*", "**", "<<")},
    **{"+": operator.add, "-": operator.sub, "/": operator.truediv, "//": operator.floordiv, "%": operator.mod},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, ">>": operator.rshift},
    **COMPARISONS,
}
_PRELUDE = {function: name for name, function in prelude.FUNCTIONS.items()}
_COLLECTIONS = (tuple, frozenset, list)
_PLAIN = frozenset({float, type(None), Term, ENode, Leaf, Instance, Untyped})


class OutOfSteps(InputError):
    """One evaluation has used up all the steps that it may have."""


def is_large(term: Term, depth: int) -> bool:
    """Whether a program gives a rule so much to read, within this depth, that a sensible one may run out of steps."""
    level = {term}
    for _ in range(depth + 1):
        if any(len(each.args) > _FEW_OPERANDS or elements(each.type) > _FEW_ELEMENTS for each in level):
            return True
        level = {arg for each in level for arg in each.args}
    return False


class _Account(threading.local):
    """That of the evaluation under way in this thread."""

    def __init__(self) -> None:
        self.steps_left = MOST_STEPS
        self.shared_steps_left: float = math.inf
        self.depths: dict[Term | Untyped, int] = {}  # of the ops that it has built


_account = _Account()


class Budget:
    """The steps that several evaluations share, such as all of those that reading one file takes."""

    def __init__(self) -> None:
        self.steps_left = MOST_STEPS

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        outer = _account.steps_left, _account.depths
        granted = int(min(self.steps_left, max(_account.shared_steps_left, LONG_MATCH)))
        _account.steps_left, _account.depths = granted, {}
        try:
            return function(*arguments)
        finally:
            spent = granted - _account.steps_left
            self.steps_left -= spent
            _account.shared_steps_left -= spent if spent > LONG_MATCH else 0
            _account.steps_left, _account.depths = outer


@contextmanager
def sharing_steps() -> Iterator[None]:
    """Around the verification of one rule."""
    outer, _account.shared_steps_left = _account.shared_steps_left, MOST_STEPS_IN_ALL
    try:
        yield
    finally:
        _account.shared_steps_left = outer


def _size(number: Any) -> int:
    return 1 + number.bit_length() // _BITS_PER_STEP if isinstance(number, int) else 1


def _is_array(value: Any) -> bool:
    """NumPy's scalars too. Asking NumPy would import it."""
    return hasattr(type(value), "dtype")


class Meter:
    """Does the work of one expression, and refuses there once the steps have run out."""

    __slots__ = ("_is_constant", "_node", "_source")

    def __init__(self, source: Source, node: Node, is_constant: bool = False) -> None:
        self._source, self._node, self._is_constant = source, node, is_constant

    def _refusal(self, cause: str, kind: type[InputError] = InputError) -> InputError:
        quoted = self._source.quote(self._node)
        quoted = quoted if len(quoted) <= _LONGEST_QUOTE else quoted[:_LONGEST_QUOTE] + "…"
        return kind.at(f"cannot compute {quoted}: {cause}", self._source.file, self._source.text, self._node.start)

    def spend(self, steps: int) -> None:
        _account.steps_left = left = _account.steps_left - steps
        if left < 0:
            is_shared = _account.shared_steps_left < MOST_STEPS
            limit = f"{MOST_STEPS_IN_ALL:,} steps to verify a rule" if is_shared else f"{MOST_STEPS:,} steps"
            cause = f"the limit of {limit} is reached; move long work into a Python helper"
            raise self._refusal(cause, InputError if is_shared else OutOfSteps)

    def _attempt(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """A value that is too large is no match if the program made it so, and otherwise a mistake in the file."""
        try:
            return function(*arguments, **keywords)
        except TooLarge as error:
            if self._is_constant:
                raise self._refusal(str(error)) from None
            raise

    def read(self, value: Any) -> Any:
        """Charge for looking at all of a value, and give it back."""
        self._weigh((value,))
        return value

    def _weigh(self, level: Any) -> int:
        """A part that is shared counts each time, since comparing, hashing and printing visit it each time."""
        before = _account.steps_left
        self.spend(len(level))
        for _ in range(MOST_NESTING):
            inner: list[Any] = []
            steps = 0
            for each in level:
                kind = type(each)
                if kind is int:
                    steps += each.bit_length() // _BITS_PER_STEP
                elif kind in _PLAIN:
                    pass
                elif isinstance(each, _COLLECTIONS):
                    inner.append(each)
                elif kind is str:
                    steps += len(each)
                elif kind is Type:
                    self._check_type(each)
                elif isinstance(each, Mapping):
                    inner.append(tuple(each.values()))
                    steps += _STEPS_PER_CALL
                elif _is_array(each):
                    if each.size > LONGEST:
                        raise TooLarge("the array is too large")
                    steps += each.size * (_size(max(map(abs, each.flat), default=0)) if each.dtype == object else 1)
                elif isinstance(each, Sized):  # such as an array's `flat` and `data`
                    steps += getattr(each, "nbytes", len(each))
            self.spend(steps + sum(map(len, inner)))
            if not inner:
                return before - _account.steps_left
            level = chain.from_iterable(inner)
        raise self._refusal(f"lists may nest at most {MOST_NESTING} deep")

    def _check_type(self, type: Type) -> None:
        self.spend(_STEPS_PER_OPERATOR + len(type.shape))
        if type.width > WIDEST_INTEGER or len(type.shape) > MOST_RANK or any((n or 0) >> 63 for n in type.shape):
            raise TooLarge("the type is too large")
        for part in (*type.element.members, *type.outputs):
            self._check_type(part)

    def each(self, values: Iterable[Any], steps: int = 1) -> Iterable[Any]:
        """The values of a loop, each of whose turns takes these steps."""
        if _is_array(values):
            self.read(values)
        values = values if isinstance(values, Sized) else tuple(values)
        self.spend(len(values) * steps)
        return values

    def item(self, subject: Any, index: Any) -> Any:
        if type(index) is not int:  # an array that is indexed by a list gives a row for each element
            self.spend(self._weigh((index,)) * (self._weigh((subject,)) if _is_array(subject) else 1))
        return subject[index]

    def field(self, subject: Any, name: str) -> Any:
        self.spend(_STEPS_PER_OPERATOR)
        found = runtime.field(subject, name)
        return self.read(found) if isinstance(found, int | str) else found

    def distinct(self, values: Any) -> Any:
        """What goes into a set, which takes quadratic time over unequal values that share a hash."""
        alike: dict[int, list[Any]] = {}
        for each in values if len(values) > _MOST_COLLISIONS else ():
            met = alike.setdefault(hash(each), [])
            self.spend(_STEPS_PER_OPERATOR + (len(met) and len(met) * self._weigh((each,))))
            if each not in met:
                met.append(each)
                if len(met) > _MOST_COLLISIONS:
                    raise self._refusal("too many of the values have the same hash")
        return values

    def searched(self, values: Any) -> Any:
        """The right side of an `in`."""
        return values if type(values) is frozenset else self.read(values)

    def binary(self, word: str, left: Any, right: Any) -> Any:
        steps = _STEPS_PER_OPERATOR
        if isinstance(left, int) and isinstance(right, int):
            first, second = _size(left), _size(right)
            steps += first * second if word in ("*", "//", "%") else first + second
            steps += right.bit_length() if word == "**" else 0
            if word in ("**", "<<") and 0 < (bits := runtime.bits_of(word, left, right)) <= LONGEST:
                size = bits // _BITS_PER_STEP
                steps += size * size // 4 if word == "**" else size
            self.spend(steps)
            return self._attempt(_OPERATORS[word], left, right)
        first, second = self._weigh((left,)), self._weigh((right,))
        if word == "%" and isinstance(left, str):
            steps += _padding(left, right)
        elif word == "*" and hasattr(right, "__index__") and isinstance(left, tuple | str) and not _has_rank(right):
            steps += _repetition(left, first, right)
        elif word == "*" and hasattr(left, "__index__") and isinstance(right, tuple | str) and not _has_rank(left):
            steps += _repetition(right, second, left)
        elif _is_array(left) or _is_array(right):
            return self._on_arrays(word, left, right)
        self.spend(steps)
        made = self._attempt(_OPERATORS[word], left, right)
        return self.distinct(made) if type(made) is frozenset else made

    def _on_arrays(self, word: str, left: Any, right: Any) -> Any:
        import numpy as np

        arrays = np.asarray(left), np.asarray(right)
        self.spend(_STEPS_PER_OP + math.prod(np.broadcast_shapes(*(each.shape for each in arrays))))
        if any(each.dtype == object for each in arrays) and word not in COMPARISONS:
            return np.frompyfunc(partial(self.binary, word), 2, 1)(left, right)
        return _OPERATORS[word](left, right)

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Of a helper, only what goes in and comes out is counted."""
        name = _PRELUDE.get(function)
        if name is None:
            self.spend(_STEPS_PER_OP + sum(len(each) for each in arguments if type(each) is tuple))
        elif name == "len":
            return function(*arguments, **keywords)
        else:
            given = [each.type if isinstance(each, Term) else each for each in (*arguments, *keywords.values())]
            weight = self._weigh(given)
            self.spend(_STEPS_PER_CALL + _surcharge(name, given, weight))
            if name in ("set", "unique") and arguments:
                self.distinct(self.each(arguments[0]))
            if name in ("sum", "prod") and arguments:
                start = given[1] if len(given) > 1 else int(name == "prod")
                return reduce(partial(self.binary, "+" if name == "sum" else "*"), arguments[0], start)
        return self._attempt(lambda: self.read(function(*arguments, **keywords)))

    def const(self, value: Any) -> Untyped:
        untyped = runtime.const(self.read(value))

        def make(type: Type, op_name: str) -> Term:
            count = 1 if isinstance(value, int | float) else type.size or 0
            if count > LONGEST:
                raise TooLarge("the constant is too large")
            self.spend(_STEPS_PER_OP + count * (_STEPS_PER_OPERATOR + type.width // _BITS_PER_STEP))
            return untyped.make(type, op_name)

        return Untyped(make)

    def build(self, name: str, operands: tuple[Any, ...], attrs: dict[str, Any], wanted: Any) -> Term | Untyped:
        self.spend(_STEPS_PER_OP + _STEPS_PER_OPERATOR * len(operands))
        made = runtime.build(name, operands, self.read(attrs), wanted, self.build)
        depths = _account.depths
        depths[made] = depth = 1 + max([depths.get(each, 0) for each in operands], default=0)
        if depth > MOST_NESTING:
            raise self._refusal(f"new ops may nest at most {MOST_NESTING} deep")
        self.read(made.type)
        return made


def _has_rank(value: Any) -> bool:
    return _is_array(value) and value.ndim > 0


def _repetition(sequence: Sized, weight: int, count: int) -> int:
    """Nothing for a sequence that will be too long, which is never made."""
    return (weight - 1) * max(int(count), 0) if len(sequence) * int(count) <= LONGEST else 0


def _padding(template: str, given: Any) -> int:
    """How many characters the widths and precisions of a `%` ask for."""
    values = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(each, int | float | str | Type) or _is_array(each) for each in values):
        raise TypeError("only numbers, strings and types can be formatted")
    fields = " ".join(_FORMAT_FIELD.findall(template))
    starred = sum(abs(each) for each in values if isinstance(each, int)) if "*" in fields else 0
    return starred + sum(map(int, re.findall(r"\d+", fields))) + _STEPS_PER_OP * len(values)


def _surcharge(name: str, arguments: list[Any], weight: int) -> int:
    """For the built-in functions that do more than read their arguments once."""
    if name in ("gcd", "divmod"):
        return weight * max(map(_size, arguments), default=0)
    if name == "range" and (size := max(map(_size, arguments), default=0)) > 1:  # of long numbers
        return size * (size + len(range(*arguments)[:LONGEST]))
    if name in ("sorted", "argsort"):
        return weight * weight.bit_length() // 4
    if name in ("type", "value"):  # the text is scanned again at each level of brackets
        return sum(len(each) * (each.count("<") + each.count("(")) for each in arguments if isinstance(each, str))
    return 5000 if name == "ops" else 0
