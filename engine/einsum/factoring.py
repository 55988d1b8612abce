"""Takes a common factor out of a sum of products, wherever it stands in each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from congrue.engine.einsum.building import in_safe_type, total, written
from congrue.engine.einsum.conditioning import read_stably
from congrue.engine.einsum.factors import ADD, LAYOUTS, NEGATE, SLICE, SUBTRACT, Factor, Label, Labels, union
from congrue.engine.einsum.networks import Network, Reading, dissolves
from congrue.engine.einsum.prospects import (
    LOOKAHEAD,
    freed,
    is_shared,
    least_gain,
    new_ops,
    price,
    source_of,
    to_product,
)
from congrue.engine.ir.types import Type
from congrue.engine.ops import elements
from congrue.engine.terms import Term

MOST_TRIED = 3


def _summands(root: Term) -> set[Term]:
    """The additions that make up the sum at the root, above any product."""
    found, pending = set(), [root]
    for x in pending:
        if x.key in (ADD, SUBTRACT, NEGATE, *LAYOUTS) and (x is root or not is_shared(x)) and len(pending) < 64:
            found.add(x)
            pending += x.args
    return found


def _role(factor: Factor, output: Labels) -> tuple[object, ...]:
    """Equal for one tensor in two products, if it meets the output in the same way in both."""
    identity = factor.term.head if factor.term.constant else source_of(factor)
    return identity, factor.divides, *[label if label in output else label.size for label in factor.labels]


def _pulled_out(places: dict[int, int], reading: Reading, type: Type) -> Term:
    """`places` gives the position of the common factor in each network that has it."""
    first = min(places)
    common, rests = reading.networks[first].factors[places[first]], []
    for number, place in places.items():
        network = reading.networks[number]
        names = dict(zip(network.factors[place].labels, common.labels))

        def renamed(labels: Sequence[Label], names: dict[Label, Label] = names) -> Labels:
            return tuple([names.get(label, label) for label in labels])

        factors = [each._replace(labels=renamed(each.labels)) for at, each in enumerate(network.factors) if at != place]
        sums = tuple([label for label in network.summed if label not in names])
        rests.append(Network(factors, [], sums, network.is_negative))
    inner = total(rests, union(common.labels, reading.output), type, reading.precision, reading.site)
    sums = tuple([label for label in common.labels if label not in reading.output])
    others = [each for number, each in enumerate(reading.networks) if number not in places]
    networks = [Network([common, inner], [], sums), *others]
    return written(replace(reading, networks=networks), type)


def factored_sum(root: Term) -> Term | None:
    if not (dissolves(root) and to_product(root) <= LOOKAHEAD):
        return None
    sums = _summands(root)
    reading = read_stably(
        root,
        lambda x, is_kept: x in sums or not (is_kept or x.key in (ADD, SUBTRACT, SLICE)),
        is_shared=is_shared,
        most=8,
    )
    groups: dict[tuple[object, ...], dict[int, int]] = {}
    sizes = {}
    for number, network in enumerate(reading.networks):
        for place, factor in enumerate(network.factors):
            role = _role(factor, reading.output)
            groups.setdefault(role, {}).setdefault(number, place)
            sizes[role] = elements(factor.term.type)
    roles = sorted(
        (role for role in groups if len(groups[role]) > 1), key=lambda role: -sizes[role] * len(groups[role])
    )
    old, found = price(freed(reading.ops), reading.site), []
    for role in roles[:MOST_TRIED]:
        made = in_safe_type(partial(_pulled_out, groups[role]), reading, root.type, root.type.element.text == "f16")
        if (new := price(new_ops(made, reading.ops), reading.site)).beats(old, least_gain(root, True)):
            found.append((new, made))
    return min(found, key=lambda each: each[0])[1] if found else None
