"""From formulas to a function in MLIR, with real numbers computed as floats."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import sympy
from sympy import Piecewise
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction
from sympy.matrices.expressions.matexpr import MatrixElement

from congrue import mlir
from congrue.engine.errors import CongrueError
from congrue.engine.ir.nodes import Value
from congrue.engine.ir.types import parse_type
from congrue.sympy.emitting import Emitter
from congrue.sympy.functions import RELATIONS

ELEMENTS = ("f16", "bf16", "f32", "f64")
MOST_TERMS = 10_000  # of a Sum or a Product, which is written out
LARGEST_MULTIPLIED = 64  # a higher power of a number is left to `pow`

_RELATION_NAMES = {relation: name for name, relation in RELATIONS.items()}
# Functions that have no op, in terms of those that have.
_DEFINITIONS: dict[Any, Callable[..., Any]] = {
    sympy.sign: lambda x: Piecewise((1, x > 0), (-1, x < 0), (x, True)),
    sympy.Heaviside: lambda x, middle=sympy.S.Half: Piecewise((1, x > 0), (0, x < 0), (middle, sympy.Eq(x, 0))),
    sympy.KroneckerDelta: lambda i, j: Piecewise((1, sympy.Eq(i, j)), (0, True)),
    sympy.sinc: lambda x: Piecewise((1, sympy.Eq(x, 0)), (sympy.sin(x) / x, True)),
    sympy.frac: lambda x: x - sympy.floor(x),
    sympy.Mod: lambda a, b: a - b * sympy.floor(a / b),
    sympy.log: lambda x, base: sympy.log(x) / sympy.log(base),
    sympy.sec: lambda x: 1 / sympy.cos(x),
    sympy.csc: lambda x: 1 / sympy.sin(x),
    sympy.cot: lambda x: 1 / sympy.tan(x),
    sympy.sech: lambda x: 1 / sympy.cosh(x),
    sympy.csch: lambda x: 1 / sympy.sinh(x),
    sympy.coth: lambda x: 1 / sympy.tanh(x),
    sympy.asec: lambda x: sympy.acos(1 / x),
    sympy.acsc: lambda x: sympy.asin(1 / x),
    sympy.acot: lambda x: sympy.atan(1 / x),
    sympy.re: lambda x: x,
    sympy.im: lambda x: sympy.S.Zero,
    sympy.conjugate: lambda x: x,
    sympy.UnevaluatedExpr: lambda x: x,
}


def is_several(formula: Any) -> bool:
    return isinstance(formula, list | tuple | sympy.Tuple)


def _formulas(formula: Any) -> list[Any]:
    try:
        # Strictly, since SymPy would run a string as Python.
        return [sympy.sympify(each, strict=True) for each in (formula if is_several(formula) else [formula])]
    except sympy.SympifyError as error:
        raise TypeError(f"a formula is an expression of SymPy's, not {type(error.expr).__name__}") from None


def arguments_of(formula: Any, given: Sequence[Any] | None) -> tuple[Any, ...]:
    """The given symbols, checked; by default the formula's own, in the order of their names."""
    free = {symbol for each in _formulas(formula) for symbol in each.free_symbols}
    arguments = tuple(
        sorted(free, key=lambda each: (each.name, sympy.default_sort_key(each))) if given is None else given
    )
    for each in arguments:
        if not isinstance(each, sympy.Symbol | sympy.MatrixSymbol) or arguments.count(each) > 1:
            raise CongrueError(f"error: the arguments are distinct symbols and matrix symbols, which {each!r} is not")
    if missing := sorted(map(str, free - set(arguments))):
        raise CongrueError(f"error: the arguments lack {', '.join(missing)}")
    return arguments


def to_mlir(
    formula: Any,
    arguments: Sequence[Any] | None = None,
    *,
    element: str = "f64",
    dialect: str | None = None,
    name: str = "main",
) -> str:
    """A function that computes a formula, or each of a list. Its arguments are by default the symbols, sorted by name.

    `dialect` is `arith` or `stablehlo`; by default the second if there are matrices.
    """
    formulas, arguments = _formulas(formula), arguments_of(formula, arguments)
    has_matrices = any(each.has(sympy.MatrixExpr, sympy.MatrixBase) for each in (*formulas, *arguments))
    if element not in ELEMENTS:
        raise CongrueError(f"error: element is one of {', '.join(ELEMENTS)}, not {element!r}")
    if dialect not in (None, "stablehlo", *(() if has_matrices else ("arith",))):
        raise CongrueError(f"error: dialect is 'stablehlo', or 'arith' for a formula without matrices, not {dialect!r}")
    emitter = Emitter(dialect or ("stablehlo" if has_matrices else "arith"), parse_type(element))
    emitter.block.arguments += [Value(emitter.type(_shape(each))) for each in arguments]
    writer = _Writer(emitter, dict(zip(arguments, emitter.block.arguments)))
    try:
        text = emitter.finish(name, [writer.value(each) for each in formulas])
    except RecursionError:
        raise CongrueError("error: the formula is nested too deeply") from None
    return mlir.write(mlir.read(text, "<formula>"))


def _whole(size: Any, formula: Any) -> int:
    if not sympy.S(size).is_Integer:
        raise CongrueError(f"error: {formula} needs a whole number in place of {size}: give it one with subs")
    return int(size)


def _shape(formula: Any) -> tuple[int, ...]:
    return tuple(_whole(size, formula) for size in formula.shape) if formula.is_Matrix else ()


def _refusal(formula: Any, why: str = "") -> CongrueError:
    return CongrueError(f"error: {formula} cannot be written as MLIR: {why or f'{type(formula).__name__} has no op'}")


class _Writer:
    def __init__(self, emitter: Emitter, symbols: dict[Any, Value]) -> None:
        self.emit, self.symbols, self.values = emitter, symbols, dict(symbols)

    def value(self, formula: Any) -> Value:
        formula = sympy.S(formula)
        if formula not in self.values:
            is_matrix = isinstance(formula, sympy.MatrixExpr)
            self.values[formula] = self.matrix(formula) if is_matrix else self.scalar(formula)
        return self.values[formula]

    def bound(self, formula: Any, symbols: Sequence[Any], values: Sequence[Value]) -> Value:
        """The formula, with these values for these symbols."""
        return _Writer(self.emit, self.symbols | dict(zip(symbols, values))).value(formula)

    def fold(self, meaning: Any, formulas: Sequence[Any]) -> Value:
        return reduce(partial(self.emit.apply, meaning), map(self.value, formulas))

    def condition(self, formula: Any) -> Value:
        value = self.value(formula)
        return value if value.type.is_bool else self.emit.compare("ne", value, self.emit.constant(0))

    def scalar(self, formula: Any) -> Value:
        emit, kind, parts = self.emit, formula.func, formula.args
        if formula in (sympy.I, sympy.zoo):
            raise _refusal(formula, "it is no real number")
        if formula.is_Rational and not formula.is_Integer and max(abs(formula.p), formula.q) < 2**8:
            return self.fold(operator.truediv, [formula.p, formula.q])  # exact operands in every type of element
        if formula.is_Number or formula.is_NumberSymbol:
            return emit.constant(float(formula))
        if isinstance(formula, sympy.logic.boolalg.Boolean):
            return self.boolean(formula)
        if formula.is_Add:
            return self.sum(formula.as_ordered_terms())
        if formula.is_Mul:
            return self.product(formula)
        if formula.is_Pow:
            return self.power(*parts)
        if kind is Piecewise:
            result = self.value(parts[-1].expr if parts[-1].cond == sympy.true else sympy.nan)
            for case in reversed([each for each in parts if each.cond != sympy.true]):
                result = emit.select(self.condition(case.cond), self.value(case.expr), result)
            return result
        if kind in (sympy.Max, sympy.Min):
            return self.fold(kind, parts)
        if emit.has(kind) and not (kind is sympy.log and len(parts) == 2):
            return emit.apply(kind, *map(self.value, parts))
        if kind in _DEFINITIONS:
            symbols = [sympy.Dummy(real=True) for _ in parts]
            return self.bound(_DEFINITIONS[kind](*symbols), symbols, list(map(self.value, parts)))
        if kind in (sympy.Sum, sympy.Product):
            return self.series(formula)
        if kind is sympy.Trace:
            return emit.total(emit.keep_diagonal(self.value(formula.arg)), (0, 1))
        if kind is sympy.Determinant:
            return emit.eliminate(self.value(formula.arg), "determinant")
        if kind is MatrixElement:
            places = [_whole(at, formula) % size for at, size in zip(parts[1:], _shape(parts[0]))]
            return emit.reshape(emit.slice(self.value(parts[0]), *((at, at + 1, 1) for at in places)), ())
        raise _refusal(formula, "doit() may work it out first" if kind in (sympy.Derivative, sympy.Integral) else "")

    def boolean(self, formula: Any) -> Value:
        emit, kind = self.emit, formula.func
        if formula in (sympy.true, sympy.false):
            return emit.truth(bool(formula))
        if kind in _RELATION_NAMES and all(
            isinstance(each, sympy.Expr) and not each.is_Matrix for each in formula.args
        ):
            return emit.compare(_RELATION_NAMES[kind], *map(self.value, formula.args))
        if kind not in (sympy.And, sympy.Or, sympy.Xor, sympy.Not, sympy.ITE):
            raise _refusal(formula)
        operands = list(map(self.condition, formula.args))
        if kind is sympy.Not:
            return emit.apply(sympy.Xor, operands[0], emit.truth(True))
        return emit.select(*operands) if kind is sympy.ITE else reduce(partial(emit.apply, kind), operands)

    def sum(self, terms: Sequence[Any]) -> Value:
        """Terms with a minus sign are subtracted."""
        signed = sorted(map(_without_sign, terms), key=lambda each: each[0])
        result = self.value(signed[0][1])
        result = self.emit.apply(operator.neg, result) if signed[0][0] else result
        for is_negative, term in signed[1:]:
            result = self.emit.apply(operator.sub if is_negative else operator.add, result, self.value(term))
        return result

    def product(self, formula: Any) -> Value:
        """Factors with a negative exponent make one divisor."""
        above, below = [], []
        for factor in formula.args:
            if factor.is_Rational and max(abs(factor.p), factor.q) < 2**8:
                above.append(factor.p)
                below.append(factor.q)
            elif factor.is_Pow and factor.exp.is_Number and factor.exp.is_negative:
                below.append(factor.base if factor.exp == -1 else sympy.Pow(factor.base, -factor.exp, evaluate=False))
            else:
                above.append(factor)
        result = self.fold(operator.mul, [each for each in above if each not in (1, -1)] or [1])
        result = self.emit.apply(operator.neg, result) if above.count(-1) % 2 else result
        divisors = [each for each in below if each != 1]
        return self.emit.apply(operator.truediv, result, self.fold(operator.mul, divisors)) if divisors else result

    def power(self, base: Any, exponent: Any) -> Value:
        apply = self.emit.apply
        if base == sympy.E:
            return apply(sympy.exp, self.value(exponent))
        if not (exponent.is_Rational and exponent.q <= 2 and 0 < abs(exponent.p) <= LARGEST_MULTIPLIED):
            return self.fold(operator.pow, [base, exponent])
        root = self.value(base) if exponent.q == 1 else apply(sympy.sqrt, self.value(base))
        result = _repeated(partial(apply, operator.mul), root, abs(exponent.p))
        return result if exponent > 0 else apply(operator.truediv, self.value(1), result)

    def series(self, formula: Any) -> Value:
        *inner, limit = formula.limits
        index, first, last = limit[0], _whole(limit[1], formula), _whole(limit[2], formula)
        if not 0 <= last - first + 1 <= MOST_TERMS:
            raise _refusal(formula, f"only a rising range of up to {MOST_TERMS:,} terms is written out")
        body, is_sum = formula.func(formula.function, *inner) if inner else formula.function, formula.func is sympy.Sum
        terms = [body.subs(index, at) for at in range(first, last + 1)] or [int(not is_sum)]
        return self.fold(operator.add if is_sum else operator.mul, terms)

    def matrix(self, formula: Any) -> Value:
        emit, shape, parts = self.emit, _shape(formula), formula.args
        if 0 in shape:
            raise _refusal(formula, "it is empty")
        match formula:
            case sympy.MatrixBase() if all(each.is_Number for each in formula):
                return emit.constant(np.array(formula.tolist(), float), shape)
            case sympy.MatrixBase():
                return emit.grid([[emit.reshape(self.value(each), (1, 1)) for each in row] for row in formula.tolist()])
            case sympy.BlockMatrix():
                return emit.grid([list(map(self.value, row)) for row in formula.blocks.tolist()])
            case sympy.ZeroMatrix() | sympy.OneMatrix():
                return emit.constant(int(isinstance(formula, sympy.OneMatrix)), shape)
            case sympy.Identity():
                return emit.as_number(emit.diagonal_mask(shape))
            case sympy.MatAdd():
                return self.sum(parts)
            case sympy.MatMul():
                result = reduce(emit.product, [self.value(each) for each in parts if each.is_Matrix])
                factor, value = sympy.Mul(*(each for each in parts if not each.is_Matrix)), sympy.Dummy()
                return self.bound(factor * value, [value], [result])
            case sympy.HadamardProduct():
                return self.fold(operator.mul, parts)
            case sympy.HadamardPower():
                return self.power(*parts) if not parts[1].is_Matrix else self.fold(operator.pow, parts)
            case sympy.Transpose() | sympy.Adjoint():
                return emit.op("stablehlo.transpose", self.value(parts[0]), permutation=(1, 0))
            case sympy.MatPow():  # and Inverse
                if not (exponent := _whole(formula.exp, formula)):
                    return self.value(sympy.Identity(shape[0]))
                base = self.value(formula.base)
                return _repeated(emit.product, base if exponent > 0 else emit.eliminate(base, "inverse"), abs(exponent))
            case sympy.MatrixSlice() if all(_whole(each[2], formula) > 0 for each in parts[1:]):
                ranges = [[_whole(each, formula) for each in given] for given in parts[1:]]
                # SymPy rounds the length of a strided slice down.
                exact = [(start, start + (size - 1) * step + 1, step) for (start, _, step), size in zip(ranges, shape)]
                return emit.slice(self.value(formula.parent), *exact)
            case ElementwiseApplyFunction():
                function = formula.function
                return emit.spread(self.bound(function.expr, function.variables, [self.value(formula.expr)]), shape)
            case sympy.FunctionMatrix():
                places = [emit.as_number(emit.iota(shape, dimension)) for dimension in (0, 1)]
                return emit.spread(self.bound(formula.lamda.expr, formula.lamda.variables, places), shape)
            case sympy.DiagMatrix():
                return emit.keep_diagonal(emit.spread(emit.reshape(self.value(parts[0]), shape[:1]), shape, (0,)))
            case sympy.DiagonalMatrix():
                return emit.keep_diagonal(self.value(parts[0]))
            case sympy.DiagonalOf():
                square = emit.slice(self.value(parts[0]), *[(0, shape[0], 1)] * 2)
                return emit.reshape(emit.total(emit.keep_diagonal(square), (1,)), shape)
            case sympy.KroneckerProduct():
                return reduce(self.kronecker, map(self.value, parts))
        raise _refusal(formula)

    def kronecker(self, left: Value, right: Value) -> Value:
        (m, n), (p, q) = left.type.shape, right.type.shape
        factors = self.emit.spread(left, (m, p, n, q), (0, 2)), self.emit.spread(right, (m, p, n, q), (1, 3))
        return self.emit.reshape(self.emit.apply(operator.mul, *factors), (m * p, n * q))


def _without_sign(term: Any) -> tuple[bool, Any]:
    """Whether the term starts with a minus sign, and the term without it. Products of matrices keep their brackets."""
    first = term.args[0] if isinstance(term, sympy.Mul) else term
    if not (first.is_Number and first.is_negative):
        return False, term
    if first is term:
        return True, -term
    rest = term.args[1:] if first == -1 else (-first, *term.args[1:])
    return True, rest[0] if len(rest) == 1 else term.func(*rest, evaluate=False)


def _repeated(multiply: Callable[[Value, Value], Value], base: Value, times: int) -> Value:
    """A power, by squaring."""
    result = base
    for bit in f"{times:b}"[1:]:
        result = multiply(result, result)
        result = multiply(result, base) if bit == "1" else result
    return result
