"""Writes networks back as StableHLO: masks become relabellings and gathers, and the rest is multiplied in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from congrue.engine.einsum.factors import (
    ADD,
    CONVERT,
    NEGATE,
    REDUCE,
    SELECT,
    SUBTRACT,
    Factor,
    Label,
    Labels,
    arranged,
    contracted,
    converted,
    count,
    mapped,
    number,
    reshaped,
    shape_for,
    summed,
    union,
)
from congrue.engine.einsum.networks import Mask, Network, Reading
from congrue.engine.einsum.orders import best_order
from congrue.engine.einsum.picks import Pick, compared, counting, inside, looking_up, substituted
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.prospects import new_ops, runs_of
from congrue.engine.einsum.spreads import SCATTER
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import F32, Type
from congrue.engine.nests import ONCE, Nest
from congrue.engine.ops import require
from congrue.engine.terms import Term, term


def written(reading: Reading, type: Type) -> Term:
    """The term of this type that the reading describes."""
    networks = [unmasked(each, reading.output, type) for each in reading.networks]
    made = total(networks, reading.output, type, reading.precision, reading.site)
    return reshaped(arranged(made, reading.output), type.shape)


def in_safe_type(write: Callable[[Reading, Type], Term], reading: Reading, type: Type, is_at_risk: bool) -> Term:
    """What `write` makes; in f32, if the type has 16 bits and either `is_at_risk` or would have to accumulate.

    Back ends give a `dot_general` a wide accumulator. A reduction or a scatter in bf16 stops counting at 256.
    """
    if type.element.text not in ("f16", "bf16"):
        return write(reading, type)
    if not is_at_risk:
        made = write(reading, type)
        if not any(each.key in (REDUCE, SCATTER) for each in new_ops(made, reading.ops)):
            return made
    return in_wider_type(write, reading, type, F32)


def in_wider_type(write: Callable[[Reading, Type], Term], reading: Reading, type: Type, element: Type) -> Term:
    """What `write` makes, computed in this element type and rounded once."""
    networks = [replace(each, factors=[_converted(own, element) for own in each.factors]) for each in reading.networks]
    # At the default precision a product in f32 may keep fewer bits than one in f16.
    widened = replace(reading, networks=networks, precision=("HIGHEST", "HIGHEST"))
    return term(CONVERT, write(widened, type.with_element(element)), type=type)


def total(
    networks: Sequence[Network], output: Labels, like: Type, precision: Sequence[str], site: Nest = ONCE
) -> Factor:
    first, *rest = sorted(networks, key=lambda each: each.is_negative)
    made = product(first, output, like, precision, first.is_negative, site)
    for network in rest:
        part = product(network, output, like, precision, site=site)
        labels = tuple([label for label in output if label in made.labels or label in part.labels])
        made = mapped(SUBTRACT if network.is_negative else ADD, labels, made, part)
    return made


def product(
    network: Network, output: Labels, like: Type, precision: Sequence[str], negated: bool = False, site: Nest = ONCE
) -> Factor:
    """For a network from `unmasked`."""
    if not network.masks:
        return _in_best_order(network, output, like, precision, negated, site)
    (mask,) = network.masks
    rows = (*mask.indices.labels, *[label for label in output if label not in mask.labels])
    rest = Network(network.factors, [], tuple([label for label in network.summed if label not in rows]))
    return _scattered(_in_best_order(rest, rows, like, precision, negated, site), mask)


def _in_best_order(
    network: Network, output: Labels, like: Type, precision: Sequence[str], negated: bool, site: Nest
) -> Factor:
    """The factors multiplied in the best order, with the scalars applied where there are the fewest elements."""
    present = union(*[each.labels for each in network.factors])
    scalars = [each for each in network.factors if not each.labels]
    if (copies := count([label for label in network.summed if label not in present])) > 1:
        scalars.append(number(like, copies))
    scalars = [
        reduce(lambda a, b: contracted(a, b, (), precision), alike)
        for divides in (False, True)
        if (alike := [each for each in scalars if each.divides == divides])
    ]
    tensors = [each for each in network.factors if each.labels]
    if all(each.divides for each in tensors):
        tensors.append(scalars.pop(0) if scalars and not scalars[0].divides else number(like, 1))
    order = best_order([each.labels for each in tensors], output, runs_of(tensors, site))
    steps, made = order.steps(), dict[int, Factor]()
    undivided: set[int] = set()
    for step in steps:
        if (
            (id(step.left) in undivided or id(step.right) in undivided)
            if step.left
            else not tensors[step.factor].divides
        ):
            undivided.add(id(step))
    # A scalar that changes with each trip must not keep an invariant product in the loop.
    least = max(runs_of(scalars, site), default=0)
    smallest = min(
        (step for step in steps[::-1] if id(step) in undivided and (step.runs >= least or step is order.root)),
        key=lambda step: step.runs * count(order.kept(step)),
    )
    for step in steps:
        keep = output if step is order.root else order.kept(step)
        if step.left:
            part = contracted(made[id(step.left)], made[id(step.right)], keep, precision, step is order.root)
        else:
            part = summed(tensors[step.factor], keep)
        if step is smallest:
            for each in scalars:
                part = contracted(part, each, part.labels, precision)
            part = mapped(NEGATE, part.labels, part) if negated else part
        made[id(step)] = part
    return made[id(order.root)]


def unmasked(network: Network, output: Labels, like: Type) -> Network:
    """The same sum without the terms that masks make zero, with any other mask as a factor, or left for a scatter."""
    if not network.masks:
        return network
    factors, sums, pending = list(network.factors), list(network.summed), list(network.masks)
    lookups: list[Mask] = []
    while pending:
        mask = pending.pop()
        ends = (*mask.labels, *mask.indices.labels)
        if not _is_identity(mask) or (ends[0] is not ends[1] and ends[0] in output and ends[1] in output):
            lookups.append(mask)
        elif ends[0] is not ends[1]:
            old, new = ends if ends[0] in sums else ends[::-1]
            sums.remove(old)
            factors = [substituted(each, old, Pick(new)) for each in factors]
            pending, lookups = ([_renamed(m, old, new) for m in masks] for masks in (pending, lookups))
    uses, left = [at for each in lookups for at in (*each.labels, *each.indices.labels)], []
    for mask in lookups:
        require(set(mask.labels).isdisjoint(mask.indices.labels), "a mask lies on a diagonal")
        if len(mask.labels) == 1 and mask.labels[0] in sums and uses.count(mask.labels[0]) == 1:
            sums.remove(mask.labels[0])
            factors = _looked_up(factors, mask.labels[0], mask.indices, like, not mask.is_guarded)
        else:
            left.append(mask)
    if len(left) == 1 and len(left[0].labels) == 1 and (label := left[0].labels[0]) in output:
        index = left[0].indices
        if index.labels and all(each in sums for each in index.labels):
            return Network(_looked_up(factors, label, index, like, False), left, tuple(sums), network.is_negative)
    return Network([*factors, *[_as_factor(mask, like) for mask in left]], [], tuple(sums), network.is_negative)


def _renamed(mask: Mask, old: Label, new: Label) -> Mask:
    labels = tuple([new if each is old else each for each in mask.labels])
    return mask._replace(labels=labels, indices=substituted(mask.indices, old, Pick(new)))


def _is_identity(mask: Mask) -> bool:
    is_square = len(mask.labels) == 1 and shape_for(mask.labels) == shape_for(mask.indices.labels)
    return is_square and progression(mask.indices.term) == (0, (1,))


def _looked_up(factors: Sequence[Factor], label: Label, index: Factor, like: Type, guards: bool) -> list[Factor]:
    """The factors at `label = index`. An index that is out of range selects nothing, where a gather would clamp."""
    found, is_inside = [], inside(index, label.size) if guards else None
    for factor in factors:
        if label in factor.labels:
            factor = substituted(factor, label, looking_up(index, None, label.size))
            if is_inside and not factor.divides:
                labels = union(factor.labels, index.labels)
                factor, is_inside = mapped(SELECT, labels, is_inside, factor, number(like, 0)), None
        found.append(factor)
    return [*found, _converted(is_inside, like.element)] if is_inside else found


def _converted(factor: Factor, element: Type) -> Factor:
    return factor._replace(term=converted(factor.term, element))


def _as_factor(mask: Mask, like: Type) -> Factor:
    require(count(mask.labels) <= 1 << mask.indices.term.type.width - 1, "the positions do not fit the index type")
    positions = counting(Label(count(mask.labels)), mask.indices.term.type.element).term
    return _converted(
        compared(mask.indices, "EQ", Factor(reshaped(positions, shape_for(mask.labels)), mask.labels)), like.element
    )


def _scattered(values: Factor, mask: Mask) -> Factor:
    """The sum of `mask * values` over the labels of the index, each row added into the place that its index names."""
    (label,), index = mask.labels, mask.indices
    windows = tuple([each for each in values.labels if each not in index.labels])
    numbers = Struct(
        update_window_dims=range(len(index.labels), len(index.labels) + len(windows)),
        inserted_window_dims=[0],
        input_batching_dims=(),
        scatter_indices_batching_dims=(),
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=len(index.labels),
    )
    zeros = arranged(number(values.term.type, 0), (label, *windows))
    updates = arranged(values, index.labels + windows)
    made = term(SCATTER, zeros, index.term, updates, scatter_dimension_numbers=numbers, body=ADD)
    return Factor(made, (label, *windows))
