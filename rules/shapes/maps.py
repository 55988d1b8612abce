"""Affine maps with their operands worked in."""

from collections.abc import Callable, Sequence

from congrue.engine.ir.affine import OPERATORS, AffineMap, Expr, Nonlinear, dim, expression, symbol
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Term
from congrue.rules.shapes.sizes import LARGEST_STATIC

# Composition can double a map's length at each step.
_LONGEST_MAP = 600


def _checked(value: Expr) -> Expr:
    """Maps compute in whole numbers, and `index` wraps: the two agree on small numbers."""
    if any(abs(each) >= LARGEST_STATIC for each in (value.offset, *(factor for _, factor in value.terms))):
        raise Declined("a number is too large for a 32-bit index")
    return value


def _checking(operator: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda left, right: _checked(operator(left, right))


_ARITHMETIC = {name: _checking(operator) for name, operator in OPERATORS.items()}


def _is_affine(value: Expr) -> bool:
    """MLIR lets no dimension into a divisor, or into both factors of a product."""
    for atom, _ in value.terms:
        if isinstance(atom, Nonlinear):
            dimensions = atom.right.positions() and (atom.operator != "*" or atom.left.positions())
            if dimensions or not _is_affine(atom.left) or not _is_affine(atom.right):
                return False
    return True


@helper
def absorbed(map: AffineMap, operands: Sequence[Term]) -> tuple[AffineMap, tuple[Term, ...]] | None:
    """With constants and `affine.apply` worked in, and each operand and result once; None if that changes nothing.

    Dimensions stay dimensions and symbols stay symbols, so each is still valid as such.
    """
    found: dict[str, list[Term]] = {"d": [], "s": []}

    def read(operand: Term, kind: str, depth: int) -> Expr:
        if operand.constant and isinstance(value := operand.constant.value, int):
            return _checked(expression(value))
        if operand.key == "affine.apply" and depth:
            return apply(operand.attrs["map"], operand.args, depth - 1)[0]
        if operand not in found[kind]:
            found[kind].append(operand)
        return (dim if kind == "d" else symbol)(found[kind].index(operand))

    def apply(own: AffineMap, args: Sequence[Term], depth: int) -> list[Expr]:
        values = [read(arg, "d" if place < own.dims else "s", depth) for place, arg in enumerate(args)]
        return own.evaluate(values, _ARITHMETIC, expression)

    results = tuple(dict.fromkeys(apply(map, operands, 1)))
    used = {kind: sorted(set().union(*(each.positions(kind) for each in results))) for kind in found}
    renamed = [
        make(used[kind].index(place)) if place in used[kind] else 0
        for kind, make in (("d", dim), ("s", symbol))
        for place in range(len(found[kind]))
    ]
    made = AffineMap(len(found["d"]), results, len(found["s"])).substitute(renamed, len(used["d"]), len(used["s"]))
    args = tuple(found[kind][place] for kind in found for place in used[kind])
    unchanged = args == tuple(operands) and len(results) == len(map.results)
    return (
        None
        if unchanged or len(repr(made)) > _LONGEST_MAP or not all(_is_affine(r) for r in made.results)
        else (made, args)
    )


@helper
def only_operand(map: AffineMap) -> bool:
    return map.dims + map.symbols == 1 and map.results in ((dim(0),), (symbol(0),))
