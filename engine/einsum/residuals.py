"""Finds the residuals that a loop drives towards zero, which need a wider type once they are multiplied out.

One step of `xᵀ (x w - y)` is as accurate as one of `(xᵀx) w - xᵀy`. But the rounding of the latter moves the loop's
fixed point by the square of x's condition number.
"""

from itertools import combinations

from congrue.engine.einsum.conditioning import sources
from congrue.engine.einsum.factors import Factor, union
from congrue.engine.einsum.networks import Reading
from congrue.engine.einsum.prospects import runs_of, source_of


def forms_normal_equations(reading: Reading) -> bool:
    """They are known by their two copies of x, or by the sum that `x w` and a fixed `y` are both under.

    The second finds them where x has been taken apart, as for a column of ones.
    """
    if len(reading.networks) < 2 or reading.site.outer is None:
        return False
    runs = [runs_of(each.factors, reading.site) for each in reading.networks]
    most = max([each for own in runs for each in own], default=0)
    targets = [network for network, own in zip(reading.networks, runs) if most not in own]
    for network, own in zip(reading.networks, runs):
        if most not in own:
            continue
        fixed = [each for each, count in zip(network.factors, own) if count < most and each.labels[1:]]
        changing = union(*[each.labels for each, count in zip(network.factors, own) if count == most])
        rows = {label for each in fixed for label in each.labels if label in network.summed and label not in changing}
        if any(each.is_negative != network.is_negative and not rows.isdisjoint(each.summed) for each in targets):
            return True
        if any(_are_copies(a, b) for a, b in combinations(fixed, 2)):
            return True
    return False


def _are_copies(a: Factor, b: Factor) -> bool:
    return set(a.labels) != set(b.labels) and bool(sources(source_of(a)) & sources(source_of(b)))
