"""The three transforms of a Winograd convolution F(m, r), which makes tiles of m outputs with a filter of size r.

Their matrices are not specified, so they mean what MLIR decomposes them into: two products, each summed in order.
An axis along which the filter has the size 1 is left as it is.
"""

from fractions import Fraction
from typing import NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import numbered
from congrue.engine.ops import Effect


class Algorithm(NamedTuple):
    """Each matrix is its rows, with `;` between them."""

    outputs: int
    filter: str
    input: str
    output: str
    scale: int  # that the last matrix lacks


_ALGORITHMS = {
    "F_2_3": Algorithm(
        2,
        "-1 0 0; 1/2 -1/2 1/2; 1/2 1/2 1/2; 0 0 1",
        "-1 0 1 0; 0 -1 1 0; 0 1 1 0; 0 -1 0 1",
        "1 1 1 0; 0 -1 1 1",
        1,
    ),
    "F_4_3": Algorithm(
        4,
        "1 0 0; -1/3 1/3 -1/3; -1/3 -1/3 -1/3; 1/12 -1/6 1/3; 1/12 1/6 1/3; 0 0 1",
        "1/4 0 -5/16 0 1/16 0; 0 1/4 -1/4 -1/16 1/16 0; 0 -1/4 -1/4 1/16 1/16 0;"
        "0 1/4 -1/8 -1/4 1/8 0; 0 -1/4 -1/8 1/4 1/8 0; 0 1/4 0 -5/16 0 1/16",
        "1/8 1/4 1/4 1/8 1/8 0; 0 -1/4 1/4 -1/4 1/4 0; 0 1/4 1/4 1/2 1/2 0; 0 -1/4 1/4 -1 1 1/2",
        32,
    ),
    "F_2_5": Algorithm(
        2,
        "1 0 0 0 0; 1/6 -1/6 1/6 -1/6 1/6; -1/6 -1/6 -1/6 -1/6 -1/6;"
        "-4/15 2/15 -1/15 1/30 -1/60; 1/60 1/30 1/15 2/15 4/15; 0 0 0 0 1",
        "1/8 3/16 -1/4 -3/16 1/8 0; 0 1/8 1/16 -5/16 1/8 0; 0 -1/8 -5/16 -1/16 1/8 0;"
        "0 1/4 -1/8 -1/4 1/8 0; 0 -1/8 -1/4 1/8 1/4 0; 0 1/8 3/16 -1/4 -3/16 1/8",
        "1/2 1 1 2 1 0; 0 -1 1 -1 2 1/2",
        16,
    ),
}


def _along(m: sem.Machine, rows: str, x: sem.Array, axis: int, start: sem.Array | None = None) -> sem.Array:
    """The product of the matrix with the first or the second axis, added to `start`."""
    if not x.element.is_float:
        raise sem.CannotRun(f"a Winograd transform of {x.element} has no meaning")
    numbers = [[float(Fraction(each)) for each in row.split()] for row in rows.split(";")]
    matrix = sem.Array.per_lane(x.element, [numbers])
    m.undefined(x.shape[axis] != matrix.shape[1], "the operands' shapes disagree")
    total = x.like(0.0) if start is None else start
    for step in range(matrix.shape[1]):
        column = matrix[:, step].reshape((-1, *[1] * (x.rank - axis - 1)))
        part = x[(*[slice(None)] * axis, slice(step, step + 1))]
        total = m.compute("arith.addf", total, m.compute("arith.mulf", column, part))
    return total


def _transformed(m: sem.Machine, rows: str, x: sem.Array, start: sem.Array | None = None) -> sem.Array:
    axes = [axis for axis in range(2) if x.shape[axis] != 1]
    for axis in axes:
        x = _along(m, rows, x, axis, start if axis == axes[-1] else None)
    return x


def _filter(m: sem.Machine, head: Head, filter: sem.Array, init: sem.Array) -> sem.Array:
    result = _transformed(m, _ALGORITHMS[head.attrs["fmr"]].filter, filter.transpose((1, 2, 3, 0)))
    m.undefined(result.shape != init.shape, "the operands' shapes disagree")
    return result


def _input(m: sem.Machine, head: Head, x: sem.Array, init: sem.Array) -> sem.Array:
    algorithm, x = _ALGORITHMS[head.attrs["fmr"]], x.transpose((1, 2, 0, 3))
    # An index into each of the first two axes, by the place within a tile and the tile's number.
    places = []
    for axis in range(2):
        size, count = init.shape[axis], init.shape[axis + 2]
        step = 1 if size == 1 else algorithm.outputs
        m.undefined(count > 0 and (count - 1) * step + size > x.shape[axis], sem.OUT_OF_BOUNDS)
        places.append([[tile * step + at for tile in range(count)] for at in range(size)])
    m.undefined(x.shape[2:] != init.shape[4:], "the operands' shapes disagree")
    if not init.size:
        return init
    tiles = x[places[0]][:, :, places[1]].transpose((0, 2, 1, 3, 4, 5))
    return _transformed(m, algorithm.input, tiles)


def _output(m: sem.Machine, head: Head, x: sem.Array, init: sem.Array) -> sem.Array:
    algorithm = _ALGORITHMS[head.attrs["fmr"]]
    height, width = (1 if size == 1 else algorithm.outputs for size in x.shape[:2])
    _, _, down, across, batch, channels = x.shape
    m.undefined(init.shape != (batch, down * height, across * width, channels), "the operands' shapes disagree")
    if x.shape[:2] == (1, 1):
        raise sem.CannotRun("a Winograd transform along no axis has no meaning")
    start = init.reshape((batch, down, height, across, width, channels)).transpose((2, 4, 1, 3, 0, 5))
    if algorithm.scale == 1:
        tiles = _transformed(m, algorithm.output, x, start)
    else:
        tiles = _transformed(m, algorithm.output, x)
        scale = tiles.like(float(algorithm.scale ** sum(size != 1 for size in x.shape[:2])))
        tiles = m.compute("arith.addf", m.compute("arith.mulf", scale, tiles), start)
    return tiles.transpose((4, 2, 0, 3, 1, 5)).reshape(init.shape)


for _name, _meaning in {"filter": _filter, "input": _input, "output": _output}.items():
    define_fixed(
        f"linalg.winograd_{_name}_transform",
        2,
        Effect.WRITES,
        attributes={"fmr": numbered(*_ALGORITHMS)},
        meaning=_meaning,
    )
