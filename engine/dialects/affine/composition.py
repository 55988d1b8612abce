"""Affine maps with their operands worked in."""

from collections.abc import Callable, Sequence

from congrue.engine.ir.affine import OPERATORS, AffineMap, Expr, Nonlinear, dim, expression, symbol

# What an operand is known to be: a number, or a map of other operands.
type Definition[Operand] = int | tuple[AffineMap, Sequence[Operand]] | None

_LARGEST = 2**31
# Composition can double a map's length at each step.
_LONGEST_MAP = 600


def _checked(value: Expr) -> Expr:
    """Maps compute in whole numbers, and `index` wraps: the two agree on small numbers."""
    if any(abs(each) >= _LARGEST for each in (value.offset, *(factor for _, factor in value.terms))):
        raise OverflowError("a number is too large for a 32-bit index")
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


def _lowers(value: Expr) -> bool:
    """MLIR refuses to lower a division by a number that is not positive, even where it never runs."""
    return all(each.constant is None or each.constant > 0 for each in value.divisors())


def composed[Operand](
    map: AffineMap, operands: Sequence[Operand], definition: Callable[[Operand], Definition[Operand]]
) -> tuple[AffineMap, tuple[Operand, ...]] | None:
    """With the operands' definitions worked in, and each operand once; None if that changes no operand.

    Dimensions stay dimensions and symbols stay symbols, so each is still valid as such. Raises OverflowError.
    """
    found: dict[str, list[Operand]] = {"d": [], "s": []}

    def read(operand: Operand, kind: str, depth: int) -> Expr:
        known = definition(operand)
        if isinstance(known, int):
            return _checked(expression(known))
        if known and depth:
            return apply(*known, depth - 1)[0]
        if operand not in found[kind]:
            found[kind].append(operand)
        return (dim if kind == "d" else symbol)(found[kind].index(operand))

    def apply(own: AffineMap, args: Sequence[Operand], depth: int) -> list[Expr]:
        values = [read(arg, "d" if place < own.dims else "s", depth) for place, arg in enumerate(args)]
        return own.evaluate(values, _ARITHMETIC, expression)

    results = tuple(apply(map, operands, 1))
    used = {kind: sorted(set().union(*(each.positions(kind) for each in results))) for kind in found}
    renamed = [
        make(used[kind].index(place)) if place in used[kind] else 0
        for kind, make in (("d", dim), ("s", symbol))
        for place in range(len(found[kind]))
    ]
    made = AffineMap(len(found["d"]), results, len(found["s"])).substitute(renamed, len(used["d"]), len(used["s"]))
    args = tuple(found[kind][place] for kind in found for place in used[kind])
    is_usable = len(repr(made)) <= _LONGEST_MAP and all(_is_affine(each) and _lowers(each) for each in made.results)
    return (made, args) if is_usable and args != tuple(operands) else None
