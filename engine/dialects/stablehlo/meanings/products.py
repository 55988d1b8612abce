"""The meanings of products, convolutions and linear algebra."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from congrue.engine.dialects.stablehlo.common import filled, inverse, others, pick
from congrue.engine.dialects.stablehlo.contractions import dot_lists, window_steps
from congrue.engine.dialects.stablehlo.meanings.elements import convert, with_mantissa
from congrue.engine.dialects.stablehlo.meanings.reductions import grouped, windows_of
from congrue.engine.dialects.stablehlo.meanings.registry import inferred, means
from congrue.engine.dialects.stablehlo.meanings.sums import product
from congrue.engine.heads import Head
from congrue.engine.ir.types import F32, F64, Type, parse_type
from congrue.engine.semantics import CannotRun, numeric
from congrue.engine.semantics.arrays import Array, primitive, where
from congrue.engine.semantics.derived import is_finite, is_nan, total
from congrue.engine.semantics.interpreter import Machine

_MOST_PARTS = 64  # of one operand: more add nothing to a double


def contract(m: Machine, element: Type, a: Array, b: Array, lists: Sequence[Sequence[int]]) -> Array:
    left_batch, right_batch, left_sum, right_sum = lists
    left, right = others(a.rank, left_batch, left_sum), others(b.rank, right_batch, right_sum)
    rows, columns = grouped(a, left_batch, left, left_sum), grouped(b, right_batch, right_sum, right)
    shape = pick(a.shape, (*left_batch, *left)) + pick(b.shape, right)
    return product(m, element, rows, columns).reshape(shape)


@means("dot_general")
def _dot_general(m: Machine, head: Head, a: Array, b: Array) -> Array:
    lists, spelled = dot_lists(head.attrs["dot_dimension_numbers"]), dict(chain(*head.annotations or ()))
    if "algorithm" not in spelled or a.element.is_integer:
        return contract(m, head.type.element, a, b, lists)
    algorithm = dict(re.findall(r"(\w+) = (\w+)", spelled["algorithm"]))
    a, b = _as_multiplied(a, algorithm, "lhs"), _as_multiplied(b, algorithm, "rhs")
    return convert(contract(m, parse_type(algorithm["accumulation_type"]), a, b, lists), head.type.element)


def _as_multiplied(x: Array, algorithm: dict[str, str], side: str) -> Array:
    """What an algorithm keeps of an operand: the sum of a few parts in its type, each what the others leave."""
    if not x.element.is_float or algorithm["accumulation_type"] == "tf32":
        raise CannotRun(f"the algorithm has no meaning on {x.element}")
    element, products = algorithm[f"{side}_precision_type"], int(algorithm["num_primitive_operations"])
    count = max(int(algorithm[f"{side}_component_count"]), 3 if products > 4 else 2 if products > 1 else 1)

    def part(rest: Array) -> Array:
        narrow = with_mantissa(rest.convert(F32), 10) if element == "tf32" else rest.convert(parse_type(element))
        return where(is_nan(rest), rest, narrow.convert(x.element))

    kept = part(x)
    for _ in range(min(count, _MOST_PARTS) - 1):
        kept = where(is_finite(kept), kept + part(x - kept), kept)
    return kept


@means("dot")
def _dot(m: Machine, head: Head, a: Array, b: Array) -> Array:
    return contract(m, head.type.element, a, b, ((), (), (a.rank - 1,), (0,)))


@means("convolution")
def _convolution(m: Machine, head: Head, x: Array, kernel: Array) -> Array:
    attrs, layouts = head.attrs, head.attrs["dimension_numbers"]
    x, kernel = x.transpose(layouts.input), kernel.transpose(layouts.kernel)
    (batch, features, *_), (outputs, inputs, *sizes) = x.shape, kernel.shape
    flipped = [axis for axis, each in enumerate(filled(attrs["window_reversal"], len(sizes), False), 3) if each]
    kernel = kernel.move(lambda data: np.flip(data, tuple(flipped)))
    steps: list[Any] = [(1, 1, (0, 0), 1, 1)] * 2
    steps += [(size, *step) for size, step in zip(sizes, window_steps(attrs, len(sizes)))]
    # Some back ends multiply the zeros that pad and dilate the input, and others skip them.
    pads = any(max(padding) > 0 or base > 1 for _, _, padding, base, _ in steps)
    m.unspecified(lambda: pads and kernel.element.is_float and ~is_finite(kernel))
    patches = windows_of(x, x.like(0), steps)
    counts, window = patches.shape[2:-1], patches.shape[-1]
    by_batch, by_feature = attrs["batch_group_count"], attrs["feature_group_count"]
    groups = by_batch * by_feature
    patches = patches.reshape(
        (by_batch, batch // by_batch, by_feature, features // by_feature, math.prod(counts), window)
    )
    rows = grouped(patches, (0, 2), (1, 4), (5, 3))
    columns = grouped(kernel.reshape((groups, outputs // groups, inputs, window)), (0,), (3, 2), (1,))
    result = product(m, head.type.element, rows, columns)
    result = grouped(
        result.reshape((groups, batch // by_batch, math.prod(counts), outputs // groups)), (1,), (0, 3), (2,)
    )
    return result.reshape((batch // by_batch, outputs, *counts)).transpose(inverse(layouts.output))


def _in_doubles(m: Machine, head: Head, function: Callable[..., np.ndarray], *operands: Array) -> Array:
    if any(each.symbolic or each.poison is not None for each in operands):
        raise CannotRun(f"{head.op.name} runs on numbers only")
    element = head.type.element
    data = function(*(each.data.astype("c16" if each.element.kind == "complex" else "f8") for each in operands))
    m.note_freedom("reduction order")
    result = Array(element, numeric.round_to(element, data), computed=True)
    # How far an infinity or a NaN spreads depends on the algorithm.
    m.unspecified(lambda: not all(np.isfinite(each.data).all() for each in (*operands, result)))
    return result


def _adjoint(data: np.ndarray) -> np.ndarray:
    return data.swapaxes(-1, -2).conj()


def _lower_cholesky(a: np.ndarray) -> np.ndarray:
    factor = np.zeros_like(a)
    for at in range(a.shape[-1]):
        column = a[..., at:, at] - (factor[..., at:, :at] * factor[..., at, None, :at].conj()).sum(-1)
        factor[..., at:, at] = column / np.sqrt(column[..., :1].real)
    return factor


@means("cholesky")
def _cholesky(m: Machine, head: Head, a: Array) -> Array:
    m.unspecified(lambda: a.shape[-1] > 1)  # The other triangle may hold anything.
    if head.attrs["lower"]:
        return _in_doubles(m, head, _lower_cholesky, a)
    return _in_doubles(m, head, lambda data: _adjoint(_lower_cholesky(_adjoint(data))), a)


@means("triangular_solve")
def _triangular_solve(m: Machine, head: Head, matrix: Array, given: Array) -> Array:
    attrs = head.attrs
    # x a = b is the transpose of a' x' = b'.
    transposed = (attrs["transpose_a"] != "NO_TRANSPOSE") == attrs["left_side"]

    def solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = a.conj() if attrs["transpose_a"] == "ADJOINT" else a
        a, b = a.swapaxes(-1, -2) if transposed else a, b if attrs["left_side"] else b.swapaxes(-1, -2)
        x, side = np.zeros((max(len(a), len(b)), *b.shape[1:]), b.dtype), a.shape[-1]
        forwards = attrs["lower"] != transposed
        for at in range(side) if forwards else reversed(range(side)):
            known = slice(at) if forwards else slice(at + 1, side)
            row = b[..., at, :] - (a[..., at, known, None] * x[..., known, :]).sum(-2)
            x[..., at, :] = row if attrs["unit_diagonal"] else row / a[..., at, at, None]
        return x if attrs["left_side"] else x.swapaxes(-1, -2)

    return _in_doubles(m, head, solve, matrix, given)


@means("fft")
def _fft(m: Machine, head: Head, x: Array) -> Array:
    lengths, transform = head.attrs["fft_length"], getattr(np.fft, f"{head.attrs['fft_type'].lower()}n")
    if not x.size:
        return Array.full(head.type.element, inferred(head.op, head.attrs, [x], head.type).shape, 0)
    axes = range(-len(lengths), 0)
    result = _in_doubles(m, head, lambda data: transform(data, lengths, axes), x)
    if head.attrs["fft_type"] == "IRFFT":  # Back ends assume that they are given the transform of real numbers.
        margin = 1e-5 * np.abs(x.data).max()
        m.unspecified(lambda: not np.allclose(np.fft.rfftn(result.data, lengths, axes), x.data, 0, margin))
    return result


class _Features:
    """Statistics along every dimension but the features'."""

    def __init__(self, m: Machine, head: Head, x: Array) -> None:
        m.note_freedom("reduction order")
        self.axis, self.rank, self.epsilon = head.attrs["feature_index"], x.rank, head.attrs["epsilon"].value

    def spread(self, row: Array) -> Array:
        return row[(..., *[None] * (self.rank - 1 - self.axis))]

    def sum(self, x: Array) -> Array:
        return total(grouped(x, [self.axis], others(self.rank, [self.axis])))

    def mean(self, x: Array) -> Array:
        return self.sum(x) / math.prod(pick(x.shape, others(self.rank, [self.axis])))

    def deviation(self, variance: Array) -> Array:
        return self.spread(primitive("sqrt", variance + self.epsilon))


def _rounding_once[Meaning: Callable[..., Any]](name: str) -> Callable[[Meaning], Meaning]:
    """Registers a meaning that is run on doubles: a narrow type cannot even hold the count of a batch."""

    def register(function: Meaning) -> Meaning:
        @means(name)
        def meaning(m: Machine, head: Head, *operands: Array) -> list[Array]:
            made = function(m, head, *(each if m.symbolic else each.convert(F64) for each in operands))
            return [each.convert(operands[0].element) for each in (made if type(made) is list else [made])]

        return function

    return register


@_rounding_once("batch_norm_inference")
def _normalise(m: Machine, head: Head, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> Array:
    over = _Features(m, head, x)
    return over.spread(scale) * ((x - over.spread(mean)) / over.deviation(variance)) + over.spread(offset)


@_rounding_once("batch_norm_training")
def _batch_norm_training(m: Machine, head: Head, x: Array, scale: Array, offset: Array) -> list[Array]:
    over = _Features(m, head, x)
    mean = over.mean(x)
    centred = x - over.spread(mean)
    variance = over.mean(centred * centred)
    return [_normalise(m, head, x, scale, offset, mean, variance), mean, variance]


@_rounding_once("batch_norm_grad")
def _batch_norm_grad(
    m: Machine, head: Head, x: Array, scale: Array, mean: Array, variance: Array, gradient: Array
) -> list[Array]:
    over = _Features(m, head, x)
    deviation = over.deviation(variance)
    normal = (x - over.spread(mean)) / deviation
    inner = gradient - over.spread(over.mean(gradient)) - normal * over.spread(over.mean(gradient * normal))
    return [over.spread(scale) / deviation * inner, over.sum(gradient * normal), over.sum(gradient)]
