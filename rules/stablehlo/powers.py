"""Products that repeat a factor, and constants that may be gathered."""

from typing import Any

from congrue.engine.einsum.factors import DIVIDE, MULTIPLY
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.enodes import original
from congrue.engine.language.helpers import helper
from congrue.engine.ops import require
from congrue.engine.terms import Term, drafted, term
from congrue.rules.scalar.numbers import add_up_safely, is_normal

POWER = "stablehlo.power"
MOST_FACTORS = 64
HIGHEST_POWER = 64


@helper
def with_powers(product: Term) -> Term | None:
    """A product of floats, with each factor that it repeats raised to a whole power."""
    powers: dict[Term, int] = {}
    steps, pending = set(), [(product, 1)]
    for x, power in pending:
        require(len(pending) < MOST_FACTORS, "the product is too long")
        exponent = x.args[1].constant.value if x.key == POWER and x.args[1].constant else None
        if x.key in (MULTIPLY, DIVIDE):
            pending += [(x.args[0], power), (x.args[1], power if x.key == MULTIPLY else -power)]
        elif exponent is not None and exponent.is_integer():
            pending.append((x.args[0], power * int(exponent)))
        else:
            powers[original(x)] = powers.get(original(x), 0) + power
            continue
        steps.add(x)
    require(max(map(abs, powers.values())) <= HIGHEST_POWER and 0 not in powers.values(), "a factor cancels")
    made = None
    for x, power in sorted(powers.items(), key=lambda each: each[1] < 0):
        own = abs(power) if made else power
        factor = x if own == 1 else term(POWER, x, filled(x.type, own))
        made = term(MULTIPLY if power > 0 else DIVIDE, made, factor) if made else factor
    return made if made and sum(not each.constant for each in drafted(made)) < len(steps) else None


@helper
def gather_safely(op: str, first: Any, last: Any, x: Term) -> bool:
    """Whether the elements of two arrays of floats neither overflow nor swallow each other."""
    pairs = zip(first.astype(float).ravel().tolist(), last.astype(float).ravel().tolist())
    return all(0 in (a, b) or (is_normal(a * b, x) if op == MULTIPLY else add_up_safely(a, b, x)) for a, b in pairs)
