"""StableHLO's factorisation, solver and Fourier transform. They run in doubles, and round once."""

import math
from collections.abc import Sequence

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
from congrue.engine.dialects.stablehlo.factorising import Solver, adjoint, doubles
from congrue.engine.dialects.stablehlo.overheads import of_library_call
from congrue.engine.dialects.stablehlo.run_time_checks import inferred
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, elements, per_element, require
from congrue.engine.ops.axes import AxisMap, aligned
from congrue.engine.ops.signatures import Signature


def _side(matrices: Type) -> int:
    return elements(matrices.with_shape(matrices.shape[-1:]))


def _cholesky(m: sem.Machine, head: Head, a: sem.Array) -> sem.Array:
    m.unspecified(lambda: a.shape[-1] > 1)  # The other triangle may hold anything.
    solver, data = Solver(m, a), doubles(a)
    return solver.result(solver.cholesky(data) if head.attrs["lower"] else adjoint(solver.cholesky(adjoint(data))))


define(
    "cholesky",
    1,
    attributes={"lower": FALSE_BY_DEFAULT},
    takes=INEXACT,
    signature="T[..., n, n] -> T[..., n, n]",
    work=lambda head: of_library_call(per_element(_side(head.type) / 3)(head), head.type),
    meaning=_cholesky,
)


def _solve_labels(attrs: Attrs, ranks: Sequence[int], _: int | None) -> AxisMap:
    """Each column of the right-hand side is solved by itself, or each row if the matrix stands on the right."""
    rank = ranks[1]
    require(rank >= 2, "the right-hand side is not a matrix")
    operands = (*range(rank - 2), rank, rank + 1), tuple(range(rank))
    return AxisMap(operands, rank, [rank - 2 if attrs["left_side"] else rank - 1], order=lambda new: new.operands[1])


def _triangular_solve(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    solver, how = Solver(m, a, b), [head.attrs[name] for name in ("left_side", "lower", "unit_diagonal", "transpose_a")]
    return solver.result(solver.triangular_solve(doubles(a), doubles(b), *how))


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
    work=lambda head: of_library_call(per_element(_side(head.operand_types[0]))(head), head.operand_types[0]),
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
    if x.poison is not None:
        raise sem.CannotRun(f"{head.op.name} runs on numbers only")
    axes, element = range(-len(lengths), 0), head.type.element
    m.note_freedom("reduction order")
    result = sem.Array(element, sem.numeric.round_to(element, transform(doubles(x), lengths, axes)), computed=True)
    # How far an infinity or a NaN spreads depends on the algorithm.
    m.unspecified(lambda: not all(sem.np.isfinite(each.data).all() for each in (x, result)))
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
