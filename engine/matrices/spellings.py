"""How StableHLO spells the parts of a matrix: its diagonal and its triangles, before the rules have run or after."""

import math
from typing import Any, NamedTuple

from congrue.engine.dialects.stablehlo.elementwise import is_natural_order
from congrue.engine.einsum.factors import (
    ADD,
    BROADCAST,
    COMPARE,
    CONVERT,
    GATHER,
    IOTA,
    LAYOUTS,
    MULTIPLY,
    RESHAPE,
    SELECT,
    TRANSPOSE,
    beneath_layouts,
    is_plain,
)
from congrue.engine.einsum.masks import is_worth_decoding
from congrue.engine.einsum.progressions import is_index, progression
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I32, Shape, Type
from congrue.engine.terms import Term, once_per_term, term

CHECKED, CHECKED_PRODUCT = "matrix.checked", "matrix.checked_product"
FACTOR, SOLVE, CHOLESKY, LU = "matrix.factor", "matrix.solve", "matrix.cholesky", "matrix.lu"
PIVOTS, PERMUTATION = "matrix.pivots", "matrix.permutation"
LOG_DETERMINANT, DETERMINANT_SIGN = "matrix.log_determinant", "matrix.determinant_sign"
TRIANGULAR_SOLVE, CONCATENATE = "stablehlo.triangular_solve", "stablehlo.concatenate"


class Band(NamedTuple):
    """The elements of a square matrix whose row less their column lies between these, both included."""

    least: int
    most: int


def repeated_number(x: Term) -> Any:
    """The number that stands in every element, or None."""
    while x.key in LAYOUTS or (x.key == CONVERT and x.type is x.args[0].type):
        x = x.args[0]
    return x.constant.value if x.constant and x.constant.bits is not None else None


def _constant_numbers(x: Term) -> Any:
    """Those that x repeats, as an array. Complex ones are never held as one number."""
    constant = beneath_layouts(x)[0].constant
    if constant is None or not constant.is_decoded:
        return None
    return (constant.repeated(constant.type.with_shape(())) or constant).array()


def is_nan(x: Term) -> bool:
    return (numbers := _constant_numbers(x)) is not None and bool((numbers != numbers).all())


def is_zero(x: Term) -> bool:
    """+0, in every element."""
    return (numbers := _constant_numbers(x)) is not None and not any(numbers.tobytes())


def compared_with(x: Term, direction: str, number: int) -> Term | None:
    """y, if x is this comparison of y with the number."""
    fits = x.key == COMPARE and x.attrs["comparison_direction"] == direction and repeated_number(x.args[1]) == number
    return x.args[0] if fits and is_natural_order(x.attrs["compare_type"], x.args[0].type) else None


def as_index(x: Term) -> Term:
    """The same numbers in the same order, unless one is negative or has over 31 bits.

    JAX widens and narrows an index, gives it axes of size 1, and adds the size to one that is negative.
    """
    while is_index(x) and x.args and is_index(x.args[-1]):
        inner = x.args[-1]
        if x.key == SELECT:
            tested = compared_with(x.args[0], "LT", 0)
            is_kept = repeated_number(x.args[0]) == 0 or (tested is not None and as_index(tested) is as_index(inner))
        elif x.key == BROADCAST:
            places = list(x.attrs["broadcast_dimensions"])
            is_kept = x.type.size == inner.type.size and places == sorted(places)
        else:
            is_kept = x.key == RESHAPE or (x.key == CONVERT and x.type.width >= 32)
        if not is_kept:
            break
        x = inner
    return x


def counts_along_last(x: Term) -> bool:
    """Whether each element is its own position along the last axis."""
    *batch, size = x.type.shape or (0,)
    return progression(x) == (0, (*[0] * len(batch), int(size != 1)))


def _is_diagonal_index(indices: Term, size: int) -> bool:
    if indices.type.shape != (size, 2):
        return False
    if indices.key == CONCATENATE and indices.attrs["dimension"] == 1 and len(indices.args) == 2:
        columns = [progression(as_index(each)) for each in indices.args]
        return all(each and each.start == 0 and [step for step in each.steps if step] == [1] for each in columns)
    return progression(indices) == (0, (1, 0))


def diagonal_numbers(rank: int) -> Struct:
    """Those of the gather that takes the diagonal of each matrix."""
    return Struct(
        offset_dims=range(rank - 2),
        collapsed_slice_dims=[rank - 2, rank - 1],
        operand_batching_dims=(),
        start_indices_batching_dims=(),
        start_index_map=[rank - 2, rank - 1],
        index_vector_dim=1,
    )


def is_along_diagonal(numbers: Struct, matrices: Shape, indices: Term, diagonals: Shape) -> bool:
    """Whether a gather with these numbers takes the diagonal of each matrix, or a scatter writes it."""
    is_square = len(matrices) >= 2 and matrices[-1] == matrices[-2] and diagonals == matrices[:-1]
    numbers = numbers.replace(start_index_map=sorted(numbers.start_index_map))
    return is_square and numbers == diagonal_numbers(len(matrices)) and _is_diagonal_index(indices, matrices[-1] or 0)


def with_diagonal(x: Term) -> Term | None:
    """The matrices whose diagonals x holds."""
    if x.key != GATHER or not is_plain(x):
        return None
    matrices, indices = x.args
    return (
        matrices
        if is_along_diagonal(x.attrs["dimension_numbers"], matrices.type.shape, indices, x.type.shape)
        else None
    )


def diagonal(x: Term) -> Term:
    *batch, size, _ = x.type.shape
    indices = term(IOTA, iota_dimension=0, type=I32.with_shape([size, 2]))
    return term(GATHER, x, indices, dimension_numbers=diagonal_numbers(len(batch) + 2), slice_sizes=[*batch, 1, 1])


def _band_of_comparison(mask: Term, size: int) -> Band | None:
    left, right = map(progression, mask.args)
    if left is None or right is None or not is_natural_order(mask.attrs["compare_type"], mask.args[0].type):
        return None
    *batch, down, across = (a - b for a, b in zip(left.steps, right.steps))
    if any(batch) or abs(down) != 1 or across != -down:
        return None
    ranges = {"EQ": (0, 0), "GE": (0, math.inf), "GT": (1, math.inf), "LE": (-math.inf, 0), "LT": (-math.inf, -1)}
    if mask.attrs["comparison_direction"] not in ranges:
        return None
    least, most = sorted(down * (end - left.start + right.start) for end in ranges[mask.attrs["comparison_direction"]])
    return Band(int(max(least, 1 - size)), int(min(most, size - 1)))


def _band_of_constant(mask: Term, size: int) -> Band | None:
    import numpy as np

    assert mask.constant is not None
    chosen = mask.constant.array().astype(bool)
    offsets = np.broadcast_to(np.subtract.outer(np.arange(size), np.arange(size)), chosen.shape)
    least, most = int(offsets[chosen].min(initial=size)), int(offsets[chosen].max(initial=-size))
    return Band(least, most) if (chosen == (least <= offsets) & (offsets <= most)).all() else None


@once_per_term
def band_of(mask: Term) -> Band | None:
    """Where booleans are true, if that is the same band in each of their matrices."""
    shape = mask.type.shape
    if not (is_plain(mask) and mask.type.is_bool and len(shape) >= 2 and shape[-1] == shape[-2]):
        return None
    core, places = beneath_layouts(mask)
    if core is not mask:
        found, last = band_of(core), (len(shape) - 2, len(shape) - 1)
        return found and {last: found, last[::-1]: Band(-found.most, -found.least)}.get(places[-2:])  # type: ignore[arg-type]
    if mask.key == COMPARE:
        return _band_of_comparison(mask, shape[-1] or 0)
    return _band_of_constant(mask, shape[-1] or 0) if mask.constant and mask.constant.is_decoded else None


@once_per_term
def on_and_off_diagonal(x: Term) -> tuple[float, float] | None:
    """The two numbers of square matrices that have one on the diagonal and one elsewhere: 1 and 0 for the identity."""
    shape = x.type.shape
    if not (is_plain(x) and len(shape) >= 2 and shape[-1] == shape[-2] != 1):
        return None
    if (number := repeated_number(x)) is not None:
        return number, number
    core, places = beneath_layouts(x)
    if core is not x:
        return on_and_off_diagonal(core) if set(places[-2:]) == {len(shape) - 2, len(shape) - 1} else None
    if x.constant:
        return _two_numbers(x.constant.array()) if is_worth_decoding(x.constant) else None
    if x.key == CONVERT and x.args[0].type.is_bool:
        return (1, 0) if band_of(x.args[0]) == (0, 0) else None
    if x.key == SELECT and band_of(x.args[0]) == (0, 0):
        on, off = map(repeated_number, x.args[1:])
        return None if on is None or off is None else (on, off)
    # One operand is a number, so that no long chain of ops is followed.
    for scale, rest in (x.args, x.args[::-1]) if x.key in (ADD, MULTIPLY) and x.type.is_float else ():
        number = repeated_number(scale)
        if number is not None and rest.key not in (ADD, MULTIPLY) and (pair := on_and_off_diagonal(rest)):
            return (pair[0] + number, pair[1] + number) if x.key == ADD else (pair[0] * number, pair[1] * number)
    return None


def _two_numbers(array: Any) -> tuple[float, float] | None:
    import numpy as np

    on, off = array.flat[0], array.flat[1]
    fits = not np.iscomplex([on, off]).any() and (array == np.where(np.eye(array.shape[-1], dtype=bool), on, off)).all()
    return (float(on.real), float(off.real)) if fits else None


def in_triangle(x: Term, lower: bool) -> Term | None:
    """y, if x is this triangle of it, with the diagonal, and zeros elsewhere."""
    if x.key != SELECT or (band := band_of(x.args[0])) is None:
        return None
    reach = (x.type.shape[-1] or 0) - 1
    kept, dropped = ((0, reach), (-reach, -1)) if lower else ((-reach, 0), (1, reach))
    if band == kept and is_zero(x.args[2]):
        return x.args[1]
    return x.args[2] if band == dropped and is_zero(x.args[1]) else None


def in_lower_triangle(x: Term) -> Term | None:
    return in_triangle(x, True)


def laid_out_like(x: Term, core: Term, new: Term) -> Term:
    """x, which only rearranges and repeats `core`, with another term of that type in its place."""
    return new if x is core else Term(x.head, (laid_out_like(x.args[0], core, new),))


def full(type: Type, number: complex) -> Term:
    """A complex constant holds each of its elements, so there one is repeated."""
    if type.element.kind != "complex":
        return filled(type, number)
    import numpy as np

    one = filled(type.with_shape(()), np.array(number, complex))
    return spread_over(one, type) if type.shape else one


def positions(type: Type, axis: int) -> Term:
    return term(IOTA, iota_dimension=axis % len(type.shape), type=type.with_element(I32))


def compare(x: Term, direction: str, y: Term) -> Term:
    return term(COMPARE, x, y, comparison_direction=direction)


def lower_triangle(x: Term) -> Term:
    return term(SELECT, compare(positions(x.type, -2), "GE", positions(x.type, -1)), x, full(x.type, 0))


def transposed(x: Term) -> Term:
    """Each matrix's transpose."""
    rank = len(x.type.shape)
    order = (*range(rank - 2), rank - 1, rank - 2)
    return (
        x.args[0] if x.key == TRANSPOSE and x.attrs["permutation"] == order else term(TRANSPOSE, x, permutation=order)
    )


def spread_over(x: Term, type: Type) -> Term:
    """One element for each matrix or vector, repeated throughout it."""
    return term(BROADCAST, x, broadcast_dimensions=range(len(x.type.shape)), type=type.with_element(x.type.element))
