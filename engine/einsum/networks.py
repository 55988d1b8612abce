"""Reads StableHLO as sums of `einsum`s: products, sums, layouts, signs and masks all dissolve into labels."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from congrue.engine.dialects.stablehlo.common import inverse, pick
from congrue.engine.einsum.factors import (
    ADD,
    BROADCAST,
    DIVIDE,
    DOT,
    LAYOUTS,
    MULTIPLY,
    NEGATE,
    REDUCE,
    RESHAPE,
    SLICE,
    SUBTRACT,
    TRANSPOSE,
    Factor,
    Label,
    Labels,
    beneath_layouts,
    is_plain,
    is_splat,
    reshaped,
    shape_for,
)
from congrue.engine.einsum.masks import one_hot
from congrue.engine.einsum.picks import Pick, everything, picked, substituted
from congrue.engine.einsum.spreads import Spread, spread
from congrue.engine.enodes import original, site_of
from congrue.engine.ir.types import Shape, Type
from congrue.engine.nests import ONCE, Nest
from congrue.engine.ops import elements, require
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, once_per_term

MOST_FACTORS = 200
MOST_SUMMANDS = 16
_ELEMENTS = ("f16", "bf16", "f32", "f64")
_PRECISIONS = ("DEFAULT", "HIGH", "HIGHEST")

# For each dimension its labels, slowest first: none if its size is 1, several if a reshape merged them.
Axes = tuple[Labels, ...]


class Mask(NamedTuple):
    """1 where the labels, read as one position, equal the index, and 0 elsewhere."""

    labels: Labels
    indices: Factor
    is_guarded: bool  # whether another factor is 0 wherever the index is out of range


@dataclass
class Network:
    """The product of the factors and masks, summed over some labels."""

    factors: list[Factor] = field(default_factory=list)
    masks: list[Mask] = field(default_factory=list)
    summed: Labels = ()
    is_negative: bool = False


class Visit(NamedTuple):
    """An op or a factor, as one product met it."""

    op: Term
    axes: Axes
    depth: int = 0  # the number of expanded sums above it


@dataclass
class Reading:
    networks: list[Network]  # they add up to the root
    output: Labels
    ops: dict[Term, None]  # those that dissolved, the root first
    closed: list[Term]  # those that could have
    precision: tuple[str, ...]
    visits: Sequence[Sequence[Visit]] = ()  # for each network
    site: Nest = ONCE  # where it will be written


def is_ring(type: Type) -> bool:
    """Whether sums and products of these elements obey the usual laws, if only up to rounding."""
    return (type.element.kind == "int" and not type.is_bool) or type.element.text in _ELEMENTS


@once_per_term
def dissolves(x: Term) -> bool:
    """Whether this op is a sum of products of its operands."""
    if x.key in (ADD, SUBTRACT, MULTIPLY, NEGATE, *LAYOUTS):
        pass
    elif x.key == SLICE:  # a small one moves up by itself
        if 2 * elements(x.type) <= elements(x.args[0].type):
            return False
    elif x.key == DIVIDE:
        if x.type.is_integer or not is_plain(x):
            return False
        divisor = beneath_layouts(x.args[1])[0]
        if divisor.type.size == x.type.size and not (divisor.constant and divisor.constant.bits is not None):
            return False
    elif x.key != DOT and not (x.key == REDUCE and x.attrs["body"] == ADD and is_splat(x.args[1], 0)):
        return False
    return is_plain(x) and all(is_plain(each) and each.type.element is x.type.element for each in x.args)


def atoms(labels: Iterable[Label]) -> Labels:
    return tuple([atom for label in labels for atom in (atoms(label.parts) if label.parts else (label,))])


def _fresh(shape: Shape) -> Axes:
    return tuple([(Label(size),) if size != 1 else () for size in shape])


def _flat(axes: Iterable[Labels]) -> Labels:
    return atoms([label for each in axes for label in each])


def _regrouped(axes: Axes, shape: Shape) -> Axes | None:
    """The same labels dealt to the dimensions of another shape, split where one ends inside a label."""
    pending, found, splits = list(_flat(axes))[::-1], [], []
    for size in shape:
        own = []
        while size > 1:
            label = pending.pop()
            if size % label.size:
                if label.size % size:
                    return None
                splits.append((label, (Label(size), Label(label.size // size))))
                label, rest = splits[-1][1]
                pending.append(rest)
            own.append(label)
            size //= label.size
        found.append(tuple(own))
    for label, parts in splits:
        label.parts = parts
    return tuple(found)


@dataclass
class _Draft:
    """A network while it is read. Labels may yet be split, so the factors are made last."""

    pending: list[tuple[Visit, bool]]  # with whether something above is kept for other users
    visits: list[Visit] = field(default_factory=list)
    leaves: list[tuple[Term, Axes, bool]] = field(default_factory=list)  # with whether it divides
    masks: list[tuple[Labels, Term, Axes, bool]] = field(default_factory=list)
    cuts: list[tuple[Label, Labels, int, int]] = field(default_factory=list)  # label = start + step * other label
    summed: Labels = ()
    is_negative: bool = False

    def fork(self) -> _Draft:
        return _Draft(**{name: copy(own) for name, own in vars(self).items()})

    def finish(self) -> Network:
        factors = [_factor(x, axes)._replace(divides=divides) for x, axes, divides in self.leaves if not is_splat(x, 1)]
        masks = [Mask(atoms(labels), _factor(index, axes), guard) for labels, index, axes, guard in self.masks]
        for label, outer, start, step in reversed(self.cuts):
            require(not label.parts and len(atoms(outer)) == 1, "a slice cuts what is regrouped")
            require(all(label not in (*each.labels, *each.indices.labels) for each in masks), "a slice cuts a mask")
            factors = [substituted(each, label, Pick(atoms(outer)[0], start, step)) for each in factors]
        return Network(factors, masks, atoms(self.summed), self.is_negative)


def _factor(x: Term, axes: Axes) -> Factor:
    if x.constant and x.constant.bits is not None:
        return picked(x, everything(x.type.shape))
    labels = _flat(axes)
    return Factor(reshaped(x, shape_for(labels)), labels)


def read(
    root: Term,
    opens: Callable[[Term, bool], bool],
    is_shared: Callable[[Term], bool] = lambda _: False,
    with_masks: bool = False,
    most: int = MOST_FACTORS,
) -> Reading:
    """`opens(op, is_kept)` says whether to look into an op, which other users may keep alive. Layouts always are."""
    require(is_plain(root) and is_ring(root.type), "its elements are not numbers, or a size is dynamic or zero")
    output = _fresh(root.type.shape)
    drafts, ops, closed = [_Draft([(Visit(root, output), False)])], dict[Term, None](), dict[Term, None]()
    precisions: list[str] = []
    for draft in drafts:
        while draft.pending:
            visit, is_kept = draft.pending.pop()
            x, axes, depth = visit
            draft.visits.append(visit)
            is_kept = is_kept or (x is not root and is_shared(x))
            if with_masks and (mask := one_hot(x)):
                draft.masks.append((axes[mask.dimension], mask.indices, pick(axes, mask.places), bool(mask.values)))
                draft.pending += [(Visit(mask.values, axes, depth), is_kept)] if mask.values else []
            elif with_masks and (placed := spread(x)) and (placed.is_disjoint or opens(x, False)):
                draft.pending.append((Visit(placed.values, _spread_axes(placed, axes, draft), depth), is_kept))
            elif not dissolves(x) or (x.key == RESHAPE and _regrouped(axes, x.args[0].type.shape) is None):
                draft.leaves.append((x, axes, False))
                continue
            elif x.key in LAYOUTS or x is root or (len(draft.leaves) + len(draft.pending) < most and opens(x, is_kept)):
                if x.key in (ADD, SUBTRACT):
                    require(len(drafts) < MOST_SUMMANDS, "it has too many summands")
                    depth += 1
                    drafts.append(draft.fork())
                    drafts[-1].pending.append((Visit(x.args[1], axes, depth), is_kept))
                    drafts[-1].is_negative ^= x.key == SUBTRACT
                elif x.key == DOT:
                    precisions += x.attrs["precision_config"] or ["DEFAULT"]
                draft.pending += [(Visit(*operand, depth), is_kept) for operand in reversed(_operands(x, axes, draft))]
            else:
                draft.leaves.append((x, axes, False))
                closed[original(x)] = None
                continue
            ops[x] = None
    # Products written elementwise had full precision, and keep it.
    best = max(precisions, key=_PRECISIONS.index, default="DEFAULT" if root.type.is_integer else "HIGHEST")
    precision = () if best == "DEFAULT" else (best, best)
    networks, visits = [draft.finish() for draft in drafts], [draft.visits for draft in drafts]
    return Reading(networks, _flat(output), ops, list(closed), precision, visits, site_of(root))


def _spread_axes(placed: Spread, axes: Axes, draft: _Draft) -> Axes:
    """The labels of the values. Those that move are summed, under a mask for each dimension that they move in."""
    own: dict[Label | None, Labels] = {label: (Label(label.size),) for label in placed.summed}
    draft.summed += _flat(own.values())
    own |= {each.label: labels for each, labels in zip(placed.positions, axes)} | {None: ()}
    for each, labels in zip(placed.positions, axes):
        if each.indices:
            draft.masks.append((labels, each.indices.term, tuple([own[label] for label in each.indices.labels]), True))
    return tuple([own[each.label] for each in placed.runs])


def _operands(x: Term, axes: Axes, draft: _Draft) -> list[tuple[Term, Axes]]:
    """The operands that are factors of x, with their labels. What else x does is noted in the draft."""
    first, shape = x.args[0], x.args[0].type.shape
    if x.key == TRANSPOSE:
        return [(first, pick(axes, inverse(x.attrs["permutation"])))]
    if x.key == BROADCAST:
        places = zip(x.attrs["broadcast_dimensions"], shape)
        return [(first, tuple([axes[place] if size != 1 else () for place, size in places]))]
    if x.key == RESHAPE:
        return [(first, _regrouped(axes, shape) or ())]
    if x.key == SLICE:
        inner = list(axes)
        for at, (start, step) in enumerate(zip(x.attrs["start_indices"], x.attrs["strides"])):
            if shape[at] != x.type.shape[at]:
                inner[at] = (Label(shape[at]),)
                draft.cuts.append((inner[at][0], axes[at], start, step))
        return [(first, tuple(inner))]
    if x.key in (REDUCE, DOT):
        roles = map_of(x.head)
        sums = _fresh(pick(shape, map(roles.operands[0].index, roles.summed)))
        draft.summed += _flat(sums)
        labelled = dict(enumerate(axes)) | dict(zip(roles.summed, sums))
        factors = x.args if x.key == DOT else [first]
        return [(each, tuple([labelled[role] for role in own])) for each, own in zip(factors, roles.operands)]
    if x.key == DIVIDE:
        divisor, beneath = beneath_layouts(x.args[1])
        draft.leaves.append((divisor, tuple([() if place is None else axes[place] for place in beneath]), True))
    draft.is_negative ^= x.key == NEGATE
    return [(each, axes) for each in (x.args if x.key == MULTIPLY else x.args[:1])]
