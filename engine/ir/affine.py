"""Affine maps as hashable values.

An expression is held as a sum of multiples, so `d1 + d0 * 2` and `d0 + d1 + d0` are one value. Only ring
laws normalise it, and those hold at every index width.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from congrue.engine.ir.attributes import Attribute, list_of
from congrue.engine.ir.text import split

Arithmetic = Mapping[str, Callable[[Any, Any], Any]]

# Serves Python integers, NumPy arrays and expressions alike.
OPERATORS: Arithmetic = {
    "+": operator.add,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: left.ceildiv(right) if isinstance(left, Expr) else -(-left // right),
    "mod": operator.mod,
}
_MAP = re.compile(r"affine_map\s*<\s*\(([^)]*)\)\s*(?:\[([^\]]*)\])?\s*->\s*\((.*)\)\s*>", re.S)
_TOKEN = re.compile(r"[\w$.]+|\S")


class Variable(NamedTuple):
    kind: str  # "d" or "s"
    position: int

    def __repr__(self) -> str:
        return f"{self.kind}{self.position}"


class Nonlinear(NamedTuple):
    operator: str  # "*", "floordiv", "ceildiv" or "mod"
    left: Expr
    right: Expr

    def __repr__(self) -> str:
        return f"(({self.left}) {self.operator} ({self.right}))"


@dataclass(frozen=True, slots=True)
class Expr:
    """Build one from `dim`, `symbol` and integers with `+`, `-`, `*`, `//`, `%` and `ceildiv`."""

    terms: tuple[tuple[Variable | Nonlinear, int], ...] = ()
    offset: int = 0

    def __repr__(self) -> str:
        parts = [f"{atom}" if factor == 1 else f"{atom} * {factor}" for atom, factor in self.terms]
        return " + ".join([*parts, str(self.offset)] if self.offset or not parts else parts)

    def __add__(self, other: Expr | int) -> Expr:
        other = expression(other)
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = sorted((term for term in factors.items() if term[1]), key=lambda term: repr(term[0]))
        return Expr(tuple(terms), self.offset + other.offset)

    def __mul__(self, other: Expr | int) -> Expr:
        other = expression(other)
        if self.terms and other.terms:
            return Expr(((Nonlinear("*", *sorted((self, other), key=repr)), 1),))
        scaled, scale = (other, self.offset) if other.terms else (self, other.offset)
        return Expr(tuple((atom, factor * scale) for atom, factor in scaled.terms if scale), scaled.offset * scale)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return self + -other

    def __floordiv__(self, other: Expr | int) -> Expr:
        return self._divide("floordiv", expression(other))

    def __mod__(self, other: Expr | int) -> Expr:
        return self._divide("mod", expression(other))

    def ceildiv(self, other: Expr | int) -> Expr:
        return self._divide("ceildiv", expression(other))

    def _divide(self, name: str, divisor: Expr) -> Expr:
        if divisor.constant == 1:
            return Expr() if name == "mod" else self
        if not self.terms and not divisor.terms and divisor.offset > 0:
            return Expr((), OPERATORS[name](self.offset, divisor.offset))
        return Expr(((Nonlinear(name, self, divisor), 1),))

    @property
    def constant(self) -> int | None:
        return None if self.terms else self.offset

    @property
    def dim(self) -> int | None:
        """The position of the dimension that this is, if it is just one."""
        if len(self.terms) != 1 or self.offset:
            return None
        ((atom, factor),) = self.terms
        return atom.position if isinstance(atom, Variable) and atom.kind == "d" and factor == 1 else None

    def positions(self, kind: str = "d") -> frozenset[int]:
        """The dimensions that occur in it, or with "s" the symbols."""
        found: set[int] = set()
        for atom, _ in self.terms:
            if isinstance(atom, Nonlinear):
                found |= atom.left.positions(kind) | atom.right.positions(kind)
            elif atom.kind == kind:
                found.add(atom.position)
        return frozenset(found)

    def divisors(self) -> list[Expr]:
        """The right side of each `floordiv`, `ceildiv` and `mod` in it."""
        found = []
        for atom, _ in self.terms:
            if isinstance(atom, Nonlinear):
                found += atom.left.divisors() + atom.right.divisors() + [atom.right] * (atom.operator != "*")
        return found

    def evaluate(
        self,
        dims: Sequence[Any],
        symbols: Sequence[Any] = (),
        arithmetic: Arithmetic = OPERATORS,
        number: Callable[[int], Any] = int,
    ) -> Any:
        """The value over any kind of number: `arithmetic` has the keys of OPERATORS, and `number` makes one."""
        total = number(self.offset)
        for atom, factor in self.terms:
            if isinstance(atom, Variable):
                value = (dims if atom.kind == "d" else symbols)[atom.position]
            else:
                sides = (side.evaluate(dims, symbols, arithmetic, number) for side in (atom.left, atom.right))
                value = arithmetic[atom.operator](*sides)
            total = arithmetic["+"](total, value if factor == 1 else arithmetic["*"](value, number(factor)))
        return total


def dim(position: int) -> Expr:
    return Expr(((Variable("d", position), 1),))


def symbol(position: int) -> Expr:
    return Expr(((Variable("s", position), 1),))


def expression(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Expr((), value)


@dataclass(frozen=True, slots=True)
class AffineMap:
    dims: int
    results: tuple[Expr, ...]
    symbols: int = 0

    def __repr__(self) -> str:
        dims = ", ".join(f"d{position}" for position in range(self.dims))
        symbols = ", ".join(f"s{position}" for position in range(self.symbols))
        return f"affine_map<({dims}){symbols and f'[{symbols}]'} -> ({', '.join(map(repr, self.results))})>"

    @property
    def projection(self) -> tuple[int, ...] | None:
        """The dimension of each result, if they are distinct dimensions and nothing else."""
        picked = tuple(result.dim for result in self.results if result.dim is not None)
        return picked if len(set(picked)) == len(self.results) else None

    @property
    def is_permutation(self) -> bool:
        return len(self.results) == self.dims and self.projection is not None

    @property
    def is_identity(self) -> bool:
        return self.projection == tuple(range(self.dims))

    def evaluate(
        self,
        operands: Sequence[Any],
        arithmetic: Arithmetic = OPERATORS,
        number: Callable[[int], Any] = int,
    ) -> list[Any]:
        """Every result; `operands` holds the dimensions, then the symbols."""
        dims, symbols = operands[: self.dims], operands[self.dims :]
        return [result.evaluate(dims, symbols, arithmetic, number) for result in self.results]

    def substitute(self, operands: Sequence[Expr | int], dims: int, symbols: int = 0) -> AffineMap:
        """This map with each dimension, then each symbol, replaced by an expression over new ones."""
        results = self.evaluate([expression(each) for each in operands], number=expression)
        return AffineMap(dims, tuple(results), symbols)

    def compose(self, inner: AffineMap) -> AffineMap:
        """This map after `inner`. The symbols of `inner` come first."""
        own = [symbol(inner.symbols + position) for position in range(self.symbols)]
        return self.substitute([*inner.results, *own], inner.dims, inner.symbols + self.symbols)


def projection(dims: int, picked: Iterable[int]) -> AffineMap:
    return AffineMap(dims, tuple(map(dim, picked)))


def identity(dims: int) -> AffineMap:
    return projection(dims, range(dims))


@lru_cache(maxsize=1 << 12)
def parse_map(text: str) -> AffineMap:
    """The map that `affine_map<…>` spells. Raises ValueError for any other text."""
    found = _MAP.fullmatch(text.strip())
    if found is None:
        raise ValueError(f"expected an affine map, found {text}")
    dims, symbols = split(found[1]), split(found[2] or "")
    names = {name: dim(at) for at, name in enumerate(dims)} | {name: symbol(at) for at, name in enumerate(symbols)}
    return AffineMap(len(dims), tuple(parse_expression(each, names) for each in split(found[3])), len(symbols))


def parse_expression(text: str, names: Mapping[str, Expr]) -> Expr:
    """The expression that `text` spells over the given names. Raises ValueError."""
    tokens = ["", *reversed(_TOKEN.findall(text))]

    def read_sum() -> Expr:
        total = read_product()
        while tokens[-1] in ("+", "-"):
            total += read_product() if tokens.pop() == "+" else -read_product()
        return total

    def read_product() -> Expr:
        total = read_operand()
        while tokens[-1] in OPERATORS and tokens[-1] != "+":
            total = OPERATORS[tokens.pop()](total, read_operand())
        return total

    def read_operand() -> Expr:
        token = tokens.pop()
        if token == "-":
            return -read_operand()
        if token == "(":
            inner = read_sum()
            if tokens.pop() != ")":
                raise ValueError(f"expected ')' in {text}")
            return inner
        return names[token] if token in names else expression(int(token))

    result = read_sum()
    if tokens != [""]:
        raise ValueError(f"unexpected '{tokens[-1]}' in {text}")
    return result


MAP = Attribute(parse_map, repr)
MAPS = list_of(MAP)
