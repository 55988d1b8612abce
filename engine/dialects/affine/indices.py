"""The ops of the `affine` dialect that compute an index. Their arithmetic is signed, and wraps.

A divisor must be positive. They are lowered to the machine's division, so any other is undefined behaviour.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING

from congrue.engine import semantics as sem
from congrue.engine.dialects.affine.canonicalization import undefined_division
from congrue.engine.dialects.affine.scopes import SCOPING
from congrue.engine.heads import Head
from congrue.engine.ir.affine import MAP, OPERATORS, AffineMap, Arithmetic, Expr, dim, expression, symbol
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Sample, Work, define, require

if TYPE_CHECKING:
    from random import Random


def _infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    map = attrs["map"]
    require(list(operands) == [INDEX] * (map.dims + map.symbols), "expected an index per dimension and symbol")
    require(map.results, "the map has no result")
    return INDEX


def _infer_apply(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(len(attrs["map"].results) == 1, "expected a map with one result")
    return _infer(attrs, operands, wanted)


def _some_expression(random: Random, variables: Sequence[Expr]) -> Expr:
    result = expression(random.choice((0, 0, 0, 1, 4, -3)))
    for variable in variables:
        result += variable * random.choice((0, 1, 1, 1, 2, -1))
    divisor = random.choice((2, 3, 4))
    return random.choice((*[result] * 6, result // divisor, result % divisor, result.ceildiv(divisor)))


def _sample(random: Random, wanted: Type | None, results: int = 0) -> Sample | None:
    dims, symbols = random.choice((0, 1, 1, 2)), random.choice((0, 0, 1, 2))
    variables = [*map(dim, range(dims)), *map(symbol, range(symbols))]
    expressions = tuple(_some_expression(random, variables) for _ in range(results or random.randint(1, 3)))
    attrs = {"map": AffineMap(dims, expressions, symbols)}
    return Sample(attrs, [INDEX] * len(variables), INDEX) if wanted in (None, INDEX) else None


def _work(head: Head) -> Work:
    return Work(flops=len(head.attrs["map"].results))


def _may_trap(head: Head) -> bool:
    return any((divisor.constant or 0) <= 0 for result in head.attrs["map"].results for divisor in result.divisors())


def _floor_divide(a: sem.Array, b: sem.Array) -> sem.Array:
    return sem.where(a % b < 0, a / b - 1, a / b)


DIVISIONS: dict[str, Callable[[sem.Array, sem.Array], sem.Array]] = {
    "floordiv": _floor_divide,
    "ceildiv": lambda a, b: sem.where(a % b > 0, a / b + 1, a / b),
    "mod": lambda a, b: a - _floor_divide(a, b) * b,
}


def results_of(m: sem.Machine, map: AffineMap, operands: Sequence[sem.Array]) -> list[sem.Array]:
    def divide(name: str, a: sem.Array, b: sem.Array) -> sem.Array:
        m.undefined((b := m.defined(b, "a divisor")) <= 0, "an affine divisor is not positive")
        return DIVISIONS[name](a, b)

    arithmetic: Arithmetic = {**OPERATORS, **{name: partial(divide, name) for name in DIVISIONS}}
    return map.evaluate(operands, arithmetic, partial(sem.Array.of, INDEX))


def _meaning(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    results = results_of(m, head.attrs["map"], operands)
    return reduce(sem.minimum if head.op.name == "affine.min" else sem.maximum, results)


for _name, _rule, _sampler in (
    ("apply", _infer_apply, partial(_sample, results=1)),
    ("min", _infer, _sample),
    ("max", _infer, _sample),
):
    define(
        f"affine.{_name}",
        variadic=True,
        attributes={"map": MAP},
        takes=frozenset({"index"}),
        may_trap=_may_trap,
        infer=_rule,
        constant_type=lambda *_: INDEX,
        work=_work,
        sample=_sampler,
        canonicalize=[undefined_division],
        scoping=SCOPING if _name == "apply" else None,
        meaning=_meaning,
    )
