"""TOSA's Fourier transforms, as plain sums."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common, products
from congrue.engine.dialects.tosa.common import LOCAL_BOUND, define
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I64

_ANGLE_ULPS = 16  # An angle of up to 4π is rounded, and its sine with it.


def _waves(m: sem.Machine, x: sem.Array, kept: int, sign: int) -> Iterator[tuple[int, int, sem.Array, sem.Array]]:
    """Each place in the input, with the cosine and sine that it has for each result in the first `kept` columns."""
    _, height, width = x.shape
    m.undefined(height.bit_count() != 1 or width.bit_count() != 1, "a transform's size is no power of two")
    rows, columns = sem.iota(I64, (height, 1), 0), sem.iota(I64, (kept,), 0)
    for row, column in itertools.product(range(height), range(width)):
        turns = (rows * row % height).convert(x.element) / height + (columns * column % width).convert(
            x.element
        ) / width
        angle = turns * (sign * math.tau)
        yield row, column, sem.primitive("cos", angle), sem.primitive("sin", angle)


def _sums(m: sem.Machine, terms: list[tuple[sem.Array, sem.Array]], *inputs: sem.Array) -> list[sem.Array]:
    """The real and the imaginary part. Every input element counts in full towards the error of each."""
    sizes = [x[:, row, column, None, None] for x in inputs for row, column in sem.np.ndindex(x.shape[1:])]
    error = partial(products.rounding_error, sizes, _ANGLE_ULPS)
    return [common.either_zero(m, m.within(sum(part, inputs[0].like(0)), error)) for part in zip(*terms)]


def _complex(m: sem.Machine, head: Head, real: sem.Array, imaginary: sem.Array) -> list[sem.Array]:
    common.need_sizes(m, real.rank == 3 and real.shape == imaginary.shape)
    terms = []
    for row, column, cosine, sine in _waves(m, real, real.shape[2], -1 if head.attrs["inverse"] else 1):
        a, b = (each[:, row, column, None, None] for each in (real, imaginary))
        terms.append((a * cosine + b * sine, b * cosine - a * sine))
    return _sums(m, terms, real, imaginary)


def _real(m: sem.Machine, head: Head, real: sem.Array) -> list[sem.Array]:
    common.need_ranks(m, 3, real)
    terms = []
    for row, column, cosine, sine in _waves(m, real, real.shape[2] // 2 + 1, 1):
        a = real[:, row, column, None, None]
        terms.append((a * cosine, -(a * sine)))
    return _sums(m, terms, real)


define("fft2d", 2, _complex, attributes={"inverse": attributes.BOOLEAN, **LOCAL_BOUND})
define("rfft2d", 1, _real, attributes=LOCAL_BOUND)
