"""Drawing elements in bulk.

Each element type has a table with one row per style of number, so a whole batch is one gather from it. A lane mostly
keeps to one style: one NaN among a thousand weights would make a model's every result NaN, and hide any difference.
"""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import Type
from congrue.engine.semantics import numeric

Number = int | float
ROW = 1024


class Style(IntEnum):
    """The first ones are rows of the table; the others mix rows."""

    PLAIN = 0  # floats of size about 1; integers up to about 100
    SMALL = 1  # whole numbers near zero, on which float arithmetic is exact
    POSITIVE = 2  # small too: valid as indices, sizes, and arguments of `log`
    EDGE = 3
    KNOWN = 4  # the program's constants, and their neighbours
    BITS = 5
    ZERO = 6
    MIXED = 7
    SPIKED = 8  # small, with a few edge values
    SPARSE = 9  # zero, with a few of anything
    SPLAT = 10  # one edge value throughout
    FEW = 11  # zero, with some ones and large ends: a long sum of these is exact in any float, and hides no term
    RAMP = 12  # 0, 1, 2 and so on: indices that are sorted and unique
    BLANK = 13  # +0 throughout, or -0: a long sum stays -0 only if each term is


# The order matters where a program is so large that a batch has few lanes.
_ROTA = np.array([0, 2, 7, 1, 11, 8, 3, 9, 4, 7, 5, 10, 7, 3, 12, 0, 13, 9, 5, 4, 1, 7, 3, 2, 7])


def integer_edges(width: int) -> list[int]:
    top = 1 << max(width - 1, 0)
    first = [0, 1, -1, 2, -2, -top, top - 1, 1 - top, top - 2, width, width - 1]
    powers = [1 << shift for shift in {2, 3, 7, 8, 15, 16, 24, 31, 32, 53, width // 2, width - 2} if 0 <= shift < width]
    # Just past a tie of a float with so many digits: it rounds up at once, and down by way of a wider float.
    ties = [(top >> 1) + (top >> 1 + digits) + 1 for digits in (8, 11, 24, 53) if digits + 3 < width]
    around = [each for power in powers for each in (power, power - 1, power + 1, -power)]
    return [*first * 4, 3, width + 1, *around, *ties * 2]


def float_edges(element: Type) -> list[float]:

    info = float_info(float_dtype(element))
    most, least, step = float(info.max), float(info.smallest_normal), float(info.eps)
    first = [0.0, 0.0, 1.0, math.inf, math.nan, most]
    rest = [2.0, 0.5, 3.0, 1.5, 2.5, 0.1, 1 + step, 1 - step / 2, step / 2, 1 / step, 2 / step, 1 / step + 1]
    rest += [least, least * step, least * (1 - step), most / 2, most**0.5, least**0.5]
    rest += [127.0, 128.0, 255.0, 256.0, 65504.0, 2.0**31, 2.0**32, 2.0**63]
    return [sign * each for each in first * 3 + rest for sign in (1, -1)]


def edges(element: Type) -> Sequence[Number]:
    return integer_edges(element.width) if element.is_integer else float_edges(element)


def neighbours(element: Type, constants: Sequence[Number]) -> list[Number]:
    """The values at which code that mentions these constants changes its behaviour."""
    found: list[Number] = []
    if element.is_integer:
        top = 1 << max(element.width - 1, 0)
        whole = [int(each) for each in constants if isinstance(each, int) or math.isfinite(each)]
        for each, other in zip(whole, whole[1:] + whole[:1]):
            found += [each, each, each + 1, each - 1, -each, ~each, 2 * each, top - each, top - each - 1, top + each]
            found += [each + other, each - other, other - each, each * other, each ^ other, 1 << each % 64]
            found += [top // each, 2 * top // each + 1] if each else []
        return found

    step = float(float_info(float_dtype(element)).eps)
    for real in (float(each) for each in constants if isinstance(each, float) or abs(each) < 2**128):
        found += [real, real, -real, real * (1 + step), real * (1 - step), 1 / real if real else real, real + 0.5]
    return found


def as_array(element: Type, numbers: Iterable[Number] | np.ndarray) -> np.ndarray:
    """Numbers, wrapped or rounded, as the interpreter holds them."""
    if not element.is_integer:
        with np.errstate(all="ignore"):
            return np.asarray(numbers, np.float64).astype(float_dtype(element))
    return numeric.wrap(element, numbers if isinstance(numbers, np.ndarray) else np.array(numbers, object))


def from_bits(element: Type, bits: np.ndarray) -> np.ndarray:
    """The floats with these bit patterns."""
    dtype = float_dtype(element)
    return (bits % (1 << element.width) if element.width < 64 else bits).astype(f"u{dtype.itemsize}").view(dtype)


@lru_cache(maxsize=256)
def _table(element: Type, width: int, seed: int, length: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    small, positive = rng.integers(-4, 5, length), rng.choice([0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7], length)
    bits = rng.integers(0, 2**64, length, np.uint64)
    rows: list[Any]
    if element.is_integer:
        wide = sum(np.roll(bits, word).astype(object) << 64 * word for word in range(width // 64 + 1))
        # Half of them are shifted down, so that every magnitude occurs.
        shifts = (rng.integers(0, max(width, 1), length) * rng.integers(0, 2, length)).astype(object)
        noise = as_array(element, np.asarray(wide)).astype(object) >> shifts
        rows = [rng.integers(-100, 101, length), small, positive]
    else:
        noise = from_bits(element, bits)
        rows = [rng.normal(size=length), small, rng.uniform(0.05, 2, length)]
    edge = np.resize(as_array(element, edges(element)), length)
    noise = as_array(element, noise) if element.is_integer else noise
    return np.stack([*(as_array(element, row) for row in rows), edge, edge, noise, np.zeros_like(edge)])


class ElementSampler:
    """Draws the elements of one batch."""

    def __init__(self, seed: int, count: int, constants: Sequence[Number], table: int, devices: int = 1) -> None:
        """Tables are cached by their number: many small batches share one, and a large batch deserves its own."""
        self.rng = np.random.default_rng(seed)
        self.lanes, self.constants, self.table = count * devices, constants, table
        self.turns = np.repeat(np.arange(count) + table * count, devices)
        self.styles = styles = _ROTA[self.turns % len(_ROTA)]
        self._rows = np.where(styles >= Style.SPLAT.value, Style.EDGE.value, styles)[:, None]
        self._mixing = np.flatnonzero((styles >= Style.MIXED.value) & (styles <= Style.SPARSE.value))
        self._is_spiked, self._is_mixed = (
            styles[self._mixing, None] == int(each) for each in (Style.SPIKED, Style.MIXED)
        )
        self._splat, self._few, self._ramp, self._blank = (
            np.flatnonzero(styles == int(each)) for each in (Style.SPLAT, Style.FEW, Style.RAMP, Style.BLANK)
        )
        self._tables: dict[Type, np.ndarray] = {}

    def draw(self, element: Type, shape: tuple[int, ...]) -> np.ndarray:
        """An array of shape (lanes, *shape)."""
        if element.kind == "complex":
            drawn = np.empty((self.lanes, *shape), float_dtype(element))
            drawn.real, drawn.imag = (self.draw(element.members[0], shape) for _ in range(2))
            return drawn
        table, size = self._table(element), math.prod(shape)
        # Only the lanes that mix rows need a choice of row for each element.
        rows = np.empty((self.lanes, size), np.int32)
        rows[:] = self._rows
        if len(mixing := self._mixing):
            chance, any_row = self.rng.integers(0, ROW * 6, (2, len(mixing), size), np.int32)
            rare, any_row = chance < ROW * 6 * min(0.4, 2 / max(size, 1) + 0.002), any_row % Style.ZERO.value
            usual = np.where(self._is_spiked, Style.SMALL.value, Style.ZERO.value)
            unusual = np.where(self._is_spiked, Style.EDGE.value, any_row)
            rows[mixing] = np.where(rare | self._is_mixed, unusual, usual)
        columns = self.rng.integers(0, ROW, (self.lanes, size), np.int32)
        columns[self._splat] = columns[self._splat, :1]
        columns[self._blank] = columns[self._blank, :1] % 2  # the first two edges
        drawn = table.ravel().take(rows * table.shape[1] + columns)
        if len(few := self._few) and size:
            values = (self.rng.random((len(few), size)) < min(0.5, 48 / size)).astype(np.int64)
            values[:, [0, -1]] += 5 * (size > 8)
            drawn[few] = as_array(element, values)
        if len(ramp := self._ramp):
            drawn[ramp] = as_array(element, np.arange(size) + columns[ramp, :1] % 2)
        return drawn.reshape(self.lanes, *shape)

    def tame(self, element: Type, shape: tuple[int, ...], sizes: Sequence[int]) -> np.ndarray:
        """Like a trained network's input or weights: deep products stay finite, and a variance is positive.

        Integers are valid as indices into one of the sizes, which the lanes take in turn.
        """
        full = (self.lanes, *shape)
        if element.is_integer:
            limits = np.array(sizes)[self.turns // 2 % len(sizes)].reshape(-1, *(1,) * len(shape))
            return as_array(element, self.rng.integers(0, limits, full))
        if element.kind == "complex" or not math.prod(shape):
            return self.draw(element, shape)
        if sum(size > 1 for size in shape) < 2:
            return as_array(element, self.rng.uniform(0.25, 1, full))
        terms = math.prod(shape) // max(shape[0], shape[-1])
        # Few distinct values are quick to draw, and to spell in a counterexample.
        weights = as_array(element, self.rng.standard_normal(ROW) / math.sqrt(terms))
        return weights.take(self.rng.integers(0, ROW, full, np.int16))

    def solvable(self, element: Type, drawn: np.ndarray) -> np.ndarray:
        """Every third lane gets modest numbers instead, whose square matrices are definite and well conditioned.

        Chance gives no such matrix beyond a few rows. They are not symmetric, so it shows which triangle is read.
        """
        lanes, shape = self.turns % 3 == 0, drawn.shape[1:]
        full = (np.count_nonzero(lanes), *shape)
        if len(shape) < 2:
            values = self.rng.uniform(0.25, 1, full)
        else:
            values = self.rng.uniform(-1, 1, full) / math.sqrt(max(*shape[-2:], 1))
        if element.kind == "complex":
            values = values * np.exp(1j * self.rng.uniform(-1, 1, full))
        if len(shape) >= 2 and shape[-1] == shape[-2]:
            values = values + 3 * np.eye(shape[-1])
        made = drawn.copy()
        made[lanes] = values
        return made

    def poison(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._mask(self.turns % 12 == 11, shape, 0.3)

    def echoes(self, shape: tuple[int, ...]) -> np.ndarray:
        """Where an argument repeats another."""
        return self._mask(self.turns % 7 == 6, shape, 0.7)

    def _mask(self, lanes: np.ndarray, shape: tuple[int, ...], chance: float) -> np.ndarray:
        mask = np.zeros((self.lanes, *shape), bool)
        mask[lanes] = self.rng.random((np.count_nonzero(lanes), *shape)) < chance
        return mask

    def _table(self, element: Type) -> np.ndarray:
        if element not in self._tables:
            table = _table(element, element.width, self.table, ROW)
            if known := neighbours(element, self.constants):
                table = table.copy()
                table[Style.KNOWN] = as_array(element, known)[self.rng.integers(0, len(known), ROW)]
            self._tables[element] = table
        return self._tables[element]
