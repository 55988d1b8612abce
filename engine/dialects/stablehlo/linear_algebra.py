"""StableHLO's factorisation, solver and Fourier transform. They run in doubles, and round once."""

import math
from collections.abc import Callable, Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    FALSE_BY_DEFAULT,
    INEXACT,
    NUMBERS,
    define,
    enumeration,
    shape_of,
)
from congrue.engine.dialects.stablehlo.run_time_checks import inferred
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, elements, per_element, require
from congrue.engine.ops.axes import AxisMap, aligned
from congrue.engine.ops.signatures import Signature


def _side(matrices: Type) -> int:
    return elements(matrices.with_shape(matrices.shape[-1:]))


def _in_doubles(m: sem.Machine, head: Head, function: Callable[..., sem.np.ndarray], *operands: sem.Array) -> sem.Array:
    if any(each.symbolic or each.poison is not None for each in operands):
        raise sem.CannotRun(f"{head.op.name} runs on numbers only")
    element = head.type.element
    data = function(*(each.data.astype("c16" if each.element.kind == "complex" else "f8") for each in operands))
    m.note_freedom("reduction order")
    result = sem.Array(element, sem.numeric.round_to(element, data), computed=True)
    # How far an infinity or a NaN spreads depends on the algorithm.
    m.unspecified(lambda: not all(sem.np.isfinite(each.data).all() for each in (*operands, result)))
    return result


def _adjoint(data: sem.np.ndarray) -> sem.np.ndarray:
    return data.swapaxes(-1, -2).conj()


def _lower_cholesky(a: sem.np.ndarray) -> sem.np.ndarray:
    factor = sem.np.zeros_like(a)
    for at in range(a.shape[-1]):
        column = a[..., at:, at] - (factor[..., at:, :at] * factor[..., at, None, :at].conj()).sum(-1)
        factor[..., at:, at] = column / sem.np.sqrt(column[..., :1].real)
    return factor


def _cholesky(m: sem.Machine, head: Head, a: sem.Array) -> sem.Array:
    m.unspecified(lambda: a.shape[-1] > 1)  # The other triangle may hold anything.
    if head.attrs["lower"]:
        return _in_doubles(m, head, _lower_cholesky, a)
    return _in_doubles(m, head, lambda data: _adjoint(_lower_cholesky(_adjoint(data))), a)


define(
    "cholesky",
    1,
    attributes={"lower": FALSE_BY_DEFAULT},
    takes=INEXACT,
    signature="T[..., n, n] -> T[..., n, n]",
    work=lambda head: per_element(_side(head.type) / 3)(head),
    meaning=_cholesky,
)


def _solve_labels(attrs: Attrs, ranks: Sequence[int], _: int | None) -> AxisMap:
    """Each column of the right-hand side is solved by itself, or each row if the matrix stands on the right."""
    rank = ranks[1]
    require(rank >= 2, "the right-hand side is not a matrix")
    operands = (*range(rank - 2), rank, rank + 1), tuple(range(rank))
    return AxisMap(operands, rank, [rank - 2 if attrs["left_side"] else rank - 1], order=lambda new: new.operands[1])


def _triangular_solve(m: sem.Machine, head: Head, matrix: sem.Array, given: sem.Array) -> sem.Array:
    attrs = head.attrs
    # x a = b is the transpose of a' x' = b'.
    transposed = (attrs["transpose_a"] != "NO_TRANSPOSE") == attrs["left_side"]

    def solve(a: sem.np.ndarray, b: sem.np.ndarray) -> sem.np.ndarray:
        a = a.conj() if attrs["transpose_a"] == "ADJOINT" else a
        a, b = a.swapaxes(-1, -2) if transposed else a, b if attrs["left_side"] else b.swapaxes(-1, -2)
        x, side = sem.np.zeros((max(len(a), len(b)), *b.shape[1:]), b.dtype), a.shape[-1]
        forwards = attrs["lower"] != transposed
        for at in range(side) if forwards else reversed(range(side)):
            known = slice(at) if forwards else slice(at + 1, side)
            row = b[..., at, :] - (a[..., at, known, None] * x[..., known, :]).sum(-2)
            x[..., at, :] = row if attrs["unit_diagonal"] else row / a[..., at, at, None]
        return x if attrs["left_side"] else x.swapaxes(-1, -2)

    return _in_doubles(m, head, solve, matrix, given)


define(
    "triangular_solve",
    2,
    attributes={
        **dict.fromkeys(("left_side", "lower", "unit_diagonal"), attributes.BOOLEAN),
        "transpose_a": enumeration("transpose", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
    },
    takes=INEXACT,
    signature=Signature(
        _solve_labels,
        lambda random, type: ({"left_side": random.random() < 0.5}, [len(type.shape)] * 2),
        elements=(("T", "T"), ("T",)),
        ties=lambda attrs, found: dict.fromkeys(found.operands[0][-2:], min(found.whole)),
        least_rank=2,
    ),
    work=lambda head: per_element(_side(head.operand_types[0]))(head),
    meaning=_triangular_solve,
)


def _fft_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape, lengths, element = shape_of(operands[0], static=True), attrs["fft_length"], operands[0].element
    require(1 <= len(lengths) <= min(3, len(shape)) and min(lengths) >= 0, "one to three lengths are needed")
    full = shape[: -len(lengths)] + lengths
    half = (*full[:-1], full[-1] // 2 + 1 if full[-1] else 0)
    if attrs["fft_type"] == "RFFT":
        require(element in (types.F32, types.F64) and shape == full)
        return types.tensor(half, types.parse_type(f"complex<{element}>"))
    to_real = attrs["fft_type"] == "IRFFT"
    require(element.kind == "complex" and shape == (half if to_real else full))
    return types.tensor(full, element.members[0] if to_real else element)


def _fft_axes(head: Head) -> AxisMap:
    rank = len(head.type.shape)
    return aligned(head, range(rank - len(head.attrs["fft_length"]), rank))


def _fft(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    lengths, transform = head.attrs["fft_length"], getattr(sem.np.fft, f"{head.attrs['fft_type'].lower()}n")
    if not x.size:
        return sem.Array.full(head.type.element, inferred(head.op, head.attrs, [x], head.type).shape, 0)
    axes = range(-len(lengths), 0)
    result = _in_doubles(m, head, lambda data: transform(data, lengths, axes), x)
    if head.attrs["fft_type"] == "IRFFT":  # Back ends assume that they are given the transform of real numbers.
        margin = 1e-5 * sem.np.abs(x.data).max()
        m.unspecified(lambda: not sem.np.allclose(sem.np.fft.rfftn(result.data, lengths, axes), x.data, 0, margin))
    return result


define(
    "fft",
    1,
    attributes={"fft_type": enumeration("fft_type", "FFT", "IFFT", "RFFT", "IRFFT"), "fft_length": DIMENSIONS},
    takes=INEXACT,
    gives=NUMBERS,
    infer=_fft_type,
    axes=_fft_axes,
    work=lambda head: per_element(5 * math.log2(max(2, math.prod(head.attrs["fft_length"]))))(head),
    meaning=_fft,
)
