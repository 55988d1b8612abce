"""One product or sum with an identity, diagonal or one-hot operand, without its zero terms. Nothing is regrouped."""

from dataclasses import replace
from functools import partial

from congrue.engine.einsum.building import in_safe_type, product, unmasked
from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    MULTIPLY,
    REDUCE,
    Labels,
    arranged,
    beneath_layouts,
    contracted,
    is_plain,
    mapped,
    number,
    reshaped,
    union,
)
from congrue.engine.einsum.masks import one_hot
from congrue.engine.einsum.networks import Mask, Network, Reading, dissolves, read
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.prospects import freed, new_ops, price
from congrue.engine.einsum.spreads import SCATTER, spread
from congrue.engine.ir.types import Type
from congrue.engine.ops import require
from congrue.engine.terms import Term


def _is_masked(x: Term, depth: int = 1) -> bool:
    x = beneath_layouts(x)[0] if is_plain(x) else x
    return bool(
        one_hot(x) or spread(x) or (depth and x.key == MULTIPLY and any(_is_masked(each, 0) for each in x.args))
    )


def _is_injective(mask: Mask) -> bool:
    known = progression(mask.indices.term)
    return bool(known and len(known.steps) == 1 and known.steps[0])


def _inner(network: Network) -> Labels:
    """The labels that a product or a reduction sums, and no scatter."""
    return tuple([label for label in network.summed if not any(label in mask.indices.labels for mask in network.masks)])


def is_one_hot(x: Term) -> bool:
    return bool(one_hot(x))


def without_zero_terms(root: Term, opens_products: bool) -> Term | None:
    if not (any(map(_is_masked, root.args)) and dissolves(root)):
        return None
    reading = read(root, lambda x, _: opens_products and x.key == MULTIPLY and _is_masked(x), with_masks=True)
    write = partial(_nonzero_terms, root, opens_products)
    result = in_safe_type(write, reading, root.type, False) if root.key == DOT else write(reading, root.type)
    new, old = price(new_ops(result, reading.ops), reading.site), price(freed(reading.ops), reading.site)
    return result if new.cost < old.cost else None


def _nonzero_terms(root: Term, opens_products: bool, reading: Reading, type: Type) -> Term:
    (masked,), output = reading.networks, reading.output
    network = unmasked(masked, output, type)
    require(opens_products or (len(masked.masks) == 1 >= len(network.factors)), "it would multiply by a mask")
    # Each term must stay the one product that it was, and be added by itself.
    own = [each.labels for each in network.factors]
    require(len(masked.factors) <= 2 >= len(own), "it would regroup a product")
    if network.masks:
        require(
            set(network.summed) == set(network.masks[0].indices.labels) or _is_injective(network.masks[0]),
            "it would regroup a sum",
        )
    require(own and all(label in each for label in _inner(network) for each in own), "it would regroup a sum")
    require(network.masks or len(network.summed) < len(masked.summed), "no term is left out")
    if root.key == REDUCE and type.is_float:
        require(type.width > 16 or not network.masks, "a scatter would accumulate in 16 bits")
        if _inner(network) and len(own) == 2:  # the products were rounded, which a `dot_general` would not do
            network = replace(network, factors=[contracted(network.factors[0], network.factors[1], union(*own), ())])
    made = product(network, output, type, reading.precision)
    if type.element.kind != "int" and not (network.summed and made.term.key in (DOT, REDUCE, SCATTER)):
        made = mapped(ADD, made.labels, made, number(type, 0))  # a sum starts from +0, so it is never -0
    return reshaped(arranged(made, output), type.shape)
