"""Tensors as mathematics: in matrix notation where there is one, and otherwise entry by entry.

A vector is a column. Products of matrices are left unevaluated, so that they keep their order.
"""

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property
from typing import Any

import sympy
from sympy import HadamardProduct, Identity, ImmutableMatrix, MatAdd, MatMul, OneMatrix, Trace, Transpose
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction
from sympy.matrices.expressions.matexpr import MatrixElement

from congrue.sympy.functions import Meaning, choose, clamped, largest, smallest, unchanged

Shape = tuple[int, ...]

# SymPy has no maximum over an index, so the entries are listed, up to this many.
MOST_LISTED = 256


class NoFormula(Exception):
    """SymPy has no way to say this."""


def indices(count: int, names: str = "ijlmpqrs") -> tuple[Any, ...]:
    return tuple(sympy.Dummy(names[at % len(names)], integer=True, nonnegative=True) for at in range(count))


class Tensor:
    """`at(*index)` is an entry. `fill` is all of them, if they are alike; `known` is the matrix, if it has a name."""

    def __init__(self, shape: Shape, at: Callable[..., Any], fill: Any = None, known: Any = None) -> None:
        self.shape, self.at, self.fill, self.known = shape, cache(at), fill, known
        self.diagonal_of: Any = None  # the matrix whose diagonal this is, alone or with zeros around it
        if fill is None and math.prod(shape) == 1:
            self.fill = self.at(*[0] * len(shape))

    @cached_property
    def matrix(self) -> Any:
        rows, columns = (*self.shape, 1, 1)[:2]
        if self.known is not None:
            return self.known
        if self.fill is not None:
            if rows == columns == 1:
                return ImmutableMatrix([[numeric(self.fill)]])
            fill = numeric(self.fill)
            return sympy.ZeroMatrix(rows, columns) if fill == 0 else _scaled(fill, OneMatrix(rows, columns))
        index = indices(2)
        return sympy.FunctionMatrix(rows, columns, sympy.Lambda(index, numeric(self.at(*index[: len(self.shape)]))))

    def formula(self) -> Any:
        if not self.shape:
            return self.fill
        if len(self.shape) <= 2:
            return self.matrix
        index = indices(len(self.shape))
        limits = [(each, 0, size - 1) for each, size in zip(index, self.shape)]
        return sympy.tensor.array.ArrayComprehension(numeric(self.at(*index)), *limits)


def filled(shape: Shape, value: Any) -> Tensor:
    return Tensor(shape, lambda *_: value, value)


def of_matrix(shape: Shape, matrix: Any) -> Tensor:
    if not math.prod(shape):
        raise NoFormula
    return Tensor(shape, lambda *index: MatrixElement(matrix, *(*index, 0, 0)[:2]), known=matrix if shape else None)


def numeric(value: Any) -> Any:
    """A truth value as 1 or 0, since a matrix holds numbers only."""
    return value if isinstance(value, sympy.Expr) else choose(value, 1, 0)


def _transposed(matrix: Any) -> Any:
    if isinstance(matrix, Transpose):
        return matrix.arg
    return matrix.T if isinstance(matrix, OneMatrix | Identity | ImmutableMatrix) else Transpose(matrix)


def _scaled(factor: Any, matrix: Any) -> Any:
    return matrix if factor == 1 else MatMul(factor, matrix)


def _flat(kind: Any, *operands: Any) -> Any:
    return kind(*(part for each in operands for part in (each.args if isinstance(each, kind) else [each])))


def _is_diagonal_mask(tensor: Tensor) -> bool:
    if len(tensor.shape) != 2 or tensor.shape[0] != tensor.shape[1]:
        return False
    i, j = indices(2)
    return tensor.at(i, j) in (sympy.Eq(i, j), sympy.Eq(j, i))


def mapped(meaning: Meaning, operands: Sequence[Tensor], shape: Shape, has_booleans: bool = False) -> Tensor:
    """A function applied to each element."""
    if meaning is unchanged:
        return operands[0]
    if all(each.fill is not None for each in operands) and not (shape and _has_matrix(operands)):
        return filled(shape, meaning(*(each.fill for each in operands)))
    if has_booleans and _is_diagonal_mask(operands[0]):
        if len(operands) == 1 and (meaning(sympy.true), meaning(sympy.false)) == (1, 0):
            return of_matrix(shape, Identity(shape[0]))
        if meaning is choose and operands[2].fill == 0:
            return mapped(operator.mul, [of_matrix(shape, Identity(shape[0])), operands[1]], shape)
    if not has_booleans and len(shape) <= 2 and (matrix := _mapped_matrix(meaning, operands)) is not None:
        made = of_matrix(shape, matrix)
        if meaning is operator.mul and isinstance(operands[0].known, Identity):
            made.diagonal_of = operands[1].matrix
        return made
    return Tensor(shape, lambda *index: meaning(*(each.at(*index) if each.shape else each.fill for each in operands)))


def _has_matrix(operands: Sequence[Tensor]) -> bool:
    return any(each.known is not None for each in operands)


def _mapped_matrix(meaning: Meaning, operands: Sequence[Tensor]) -> Any:
    first, last = operands[0], operands[-1]
    fills = [None if each.known is not None else each.fill for each in operands]
    if all(each.known is None for each in operands):
        return None
    if meaning is operator.add:
        return (
            first.matrix
            if fills[1] == 0
            else last.matrix
            if fills[0] == 0
            else _flat(MatAdd, first.matrix, last.matrix)
        )
    if meaning is operator.sub:
        return _flat(MatAdd, first.matrix, _scaled(-1, last.matrix))
    if meaning is operator.neg:
        return _scaled(-1, first.matrix)
    if meaning in (operator.mul, operator.truediv) and fills[1] is not None:
        return _scaled(meaning(sympy.S.One, fills[1]), first.matrix)
    if meaning is operator.mul:
        return _flat(HadamardProduct, first.matrix, last.matrix) if fills[0] is None else _scaled(fills[0], last.matrix)
    varying = {each for each, fill in zip(operands, fills) if fill is None}
    if len(varying) == 1:
        x = sympy.Dummy("x", real=True)
        function = sympy.Lambda(x, meaning(*(x if fill is None else fill for fill in fills)))
        return ElementwiseApplyFunction(function, varying.pop().matrix)
    if meaning is operator.truediv:
        return HadamardProduct(first.matrix, sympy.HadamardPower(last.matrix, -1))
    return None


def arranged(tensor: Tensor, dimensions: Sequence[int], shape: Shape) -> Tensor:
    """Broadcast and transposed: dimension `d` of the tensor becomes `dimensions[d]`."""
    if tensor.shape == shape and list(dimensions) == list(range(len(shape))):
        return tensor
    if tensor.fill is not None and (tensor.known is None or math.prod(shape) > 1):
        return filled(shape, tensor.fill)
    if tensor.known is not None and len(shape) <= 2:
        matrix = _transposed(tensor.known) if dimensions[0] == 1 else tensor.known
        rows, columns = (*shape, 1)[:2]
        matrix = matrix if matrix.rows == rows else MatMul(OneMatrix(rows, 1), matrix)
        return of_matrix(shape, matrix if matrix.cols == columns else MatMul(matrix, OneMatrix(1, columns)))
    return Tensor(shape, lambda *at: tensor.at(*(at[to] if n > 1 else 0 for to, n in zip(dimensions, tensor.shape))))


def reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    rows, columns = (*shape, 1, 1)[:2]
    if tensor.known is not None and len(shape) <= 2:
        if tensor.known.shape == (rows, columns):
            return of_matrix(shape, tensor.known)
        if tensor.known.shape == (columns, rows) and 1 in (rows, columns):
            return of_matrix(shape, _transposed(tensor.known))
        if isinstance(tensor.known, ImmutableMatrix):
            return of_matrix(shape, tensor.known.reshape(rows, columns))
    if tensor.fill is not None:
        return filled(shape, tensor.fill)

    def at(*index: Any) -> Any:
        if [n for n in shape if n > 1] == [n for n in tensor.shape if n > 1]:
            kept = (each for each, n in zip(index, shape) if n > 1)
            return tensor.at(*(next(kept) if n > 1 else 0 for n in tensor.shape))
        flat = sympy.Add(*(each * math.prod(shape[d + 1 :]) for d, each in enumerate(index)))
        return tensor.at(*(flat // math.prod(tensor.shape[d + 1 :]) % n for d, n in enumerate(tensor.shape)))

    return Tensor(shape, at)


def sliced(tensor: Tensor, starts: Sequence[int], steps: Sequence[int], shape: Shape) -> Tensor:
    if tensor.known is not None and set(steps) == {1} and math.prod(shape) > 1:
        rows, columns = [*((start, start + size) for start, size in zip(starts, shape)), (0, 1)][:2]
        return of_matrix(shape, sympy.MatrixSlice(tensor.known, rows, columns))
    return Tensor(shape, lambda *index: tensor.at(*(a + b * i for a, b, i in zip(starts, steps, index))))


def joined(pieces: Sequence[Tensor], dimension: int, shape: Shape) -> Tensor:
    if len(shape) <= 2 and any(each.known is not None or each.fill is not None for each in pieces):
        blocks = [each.matrix for each in pieces]
        if all(isinstance(each, ImmutableMatrix) for each in blocks):
            return of_matrix(shape, (ImmutableMatrix.hstack if dimension else ImmutableMatrix.vstack)(*blocks))
        return of_matrix(shape, sympy.BlockMatrix([blocks] if dimension else [[each] for each in blocks]))

    def at(*index: Any) -> Any:
        cases, start = [], 0
        for each in pieces:
            # Clamped, as SymPy refuses an index that is out of range even in a case that does not hold.
            inside = clamped(index[dimension] - start, 0, each.shape[dimension] - 1)
            start += each.shape[dimension]
            cases.append((each.at(*index[:dimension], inside, *index[dimension + 1 :]), index[dimension] < start))
        return sympy.Piecewise(*cases[:-1], (cases[-1][0], True))

    return Tensor(shape, at)


def picked(tensor: Tensor, place: Callable[..., Sequence[Any]], shape: Shape) -> Tensor:
    """The tensor's entry at `place(*index)`, for each index."""
    is_square = len(shape) == 1 and tensor.shape == shape * 2
    if is_square and all(list(place(k)) == [k, k] for k in range(shape[0])):
        # SymPy's DiagonalOf fails once numbers are substituted for its matrix.
        made = of_matrix(shape, MatMul(HadamardProduct(Identity(shape[0]), tensor.matrix), OneMatrix(shape[0], 1)))
        made.diagonal_of = tensor.matrix
        return made
    return Tensor(shape, lambda *index: tensor.at(*place(*index)))


def reduced(meaning: Meaning, tensor: Tensor, dimensions: Sequence[int]) -> Tensor:
    """The entries along `dimensions`, combined."""
    kept = [d for d in range(len(tensor.shape)) if d not in dimensions]
    if meaning is operator.add:
        if tensor.diagonal_of is not None and not kept:
            return filled((), Trace(tensor.diagonal_of))
        return summed([(tensor, range(len(tensor.shape)))], kept)
    entries = math.prod(tensor.shape[d] for d in dimensions)
    if meaning not in (operator.mul, largest, smallest, sympy.And, sympy.Or) or entries > MOST_LISTED:
        raise NoFormula

    def at(*index: Any) -> Any:
        ranges = [[index[kept.index(d)]] if d in kept else range(size) for d, size in enumerate(tensor.shape)]
        listed = [tensor.at(*each) for each in itertools.product(*ranges)]
        return sympy.Mul(*listed) if meaning is operator.mul else meaning(*listed)

    return Tensor(tuple(tensor.shape[d] for d in kept), at)


Factor = tuple[Tensor, Sequence[Hashable]]  # with a label for each dimension


def summed(factors: Sequence[Factor], output: Sequence[Hashable]) -> Tensor:
    """An `einsum`: the product of the factors, summed over the labels that are not in `output`."""
    sizes = {label: size for tensor, labels in factors for label, size in zip(labels, tensor.shape)}
    shape = tuple(sizes[label] for label in output)
    inner = [label for label in sizes if label not in output]
    if len(sizes) <= 3 and (matrix := _summed_matrix(factors, list(output), inner, sizes)) is not None:
        return of_matrix(shape, matrix) if isinstance(matrix, sympy.MatrixExpr) else filled((), matrix)

    def at(*index: Any) -> Any:
        bound = indices(len(inner), "knuvw")
        values = dict(zip([*output, *inner], [*index, *bound]))
        term = sympy.Mul(*(tensor.at(*(values[label] for label in labels)) for tensor, labels in factors))
        return sympy.Sum(term, *((k, 0, sizes[label] - 1) for k, label in zip(bound, inner))) if inner else term

    return Tensor(shape, at)


def _summed_matrix(factors: Sequence[Factor], output: list[Any], inner: list[Any], sizes: dict[Any, int]) -> Any:
    if len(output) > 2 or any(len(labels) > 2 or len(set(labels)) < len(labels) for _, labels in factors):
        return None

    def oriented(factor: Factor, rows: Any, columns: Any) -> Any:
        """The factor as a matrix with these labels; None stands for a dimension of size 1."""
        own = (*factor[1], None, None)[:2]
        return (
            factor[0].matrix
            if own == (rows, columns)
            else _transposed(factor[0].matrix)
            if own == (columns, rows)
            else None
        )

    rows, columns = (*output, None, None)[:2]
    if len(factors) == 2 and len(inner) <= 1 and all(labels for _, labels in factors):
        middle = inner[0] if inner else None
        for first, second in (factors, factors[::-1]):
            left, right = oriented(first, rows, middle), oriented(second, middle, columns)
            if left is not None and right is not None:
                return MatMul(left, right)
    if len(factors) == 2 and len(inner) == 2 and not output:
        left, right = oriented(factors[0], *inner), oriented(factors[1], *inner[::-1])
        if left is not None and right is not None:
            return Trace(MatMul(left, right))
    if not 0 < len(sizes) <= 2:
        return None
    order = [*output, *inner]
    shape = tuple(sizes[label] for label in order)
    spread = [arranged(tensor, [order.index(label) for label in labels], shape) for tensor, labels in factors]
    whole = spread[0] if len(spread) == 1 else mapped(operator.mul, spread, shape)
    if whole.known is None:
        return None
    matrix = MatMul(whole.known, OneMatrix(shape[1], 1)) if len(shape) == 2 and inner else whole.known
    return matrix if output else MatMul(OneMatrix(1, shape[0]), matrix)
