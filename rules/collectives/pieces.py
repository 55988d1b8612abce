"""Recognising the slice with which each device takes its own piece, by working out its offsets on every device."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, permutations
from typing import Any

from congrue.engine.communication.groups import (
    DEVICES,
    PARTITIONS,
    REPLICAS,
    GridGroups,
    Groups,
    ReplicaGroups,
    TableGroups,
    Topology,
)
from congrue.engine.communication.meshes import Table
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import INDEX_WIDTH
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Term, postorder
from congrue.rules.collectives.laws import Attributes, concat_dimension, groups_of, is_ordered, recast

# An offset is a short calculation; a longer one is not worth running once per device.
_LONGEST = 40


def _table(groups: Groups) -> Table:
    if isinstance(groups, TableGroups):
        return groups.table
    assert isinstance(groups, GridGroups)
    if None in groups.grid.shape:
        raise Declined("the grid is dynamic")
    return groups.members(Topology(math.prod(filter(None, groups.grid.shape))))


def _identity(query: Term, groups: Groups, member: int) -> list[int] | None:
    """What an op that asks which device it is on gives on this member of the groups."""
    if isinstance(groups, TableGroups):
        partitions = groups.listed.layout.partitions
        known = {REPLICAS: {"replica": member}, PARTITIONS: {"partition": member}}.get(groups.mode, {})
        if groups.space == DEVICES and partitions:
            known = {"replica": member // partitions, "partition": member % partitions}
        number = known.get(query.key.removeprefix("stablehlo.").removesuffix("_id"))
        return None if number is None else [number]
    assert isinstance(groups, GridGroups)
    shape: Sequence[Any] = groups.grid.shape
    if query.attrs.get("grid") != groups.grid or query.args:
        return None
    axes = query.attrs.get("axes") or range(len(shape))
    return {
        "shard.process_linear_index": [member],
        "shard.process_multi_index": [member // math.prod(shape[axis + 1 :]) % shape[axis] for axis in axes],
        "shard.grid_shape": [shape[axis] for axis in axes],
    }.get(query.key)


def _evaluate(order: list[Term], groups: Groups, member: int) -> dict[Term, list[Constant]]:
    from congrue.engine.semantics.folding import fold

    values: dict[Term, list[Constant]] = {}
    for each in order:
        found: list[Constant] | None
        if each.constant:
            found = [each.constant]
        elif each.key == "result":
            found = [values[each.args[0]][each.attrs["index"]]]
        elif numbers := _identity(each, groups, member):
            found = list(map(Constant.of, each.head.types, numbers))
        else:
            found = fold(each.head, [values[arg][0] for arg in each.args], INDEX_WIDTH.get())
        if found is None:
            raise Declined("an offset does not follow from the device's number")
        values[each] = found
    return values


def _calculation(starts: Sequence[Term]) -> list[Term]:
    seen: set[Term] = set()

    def is_too_long(each: Term) -> bool:
        seen.add(each)
        if each.key in ("leaf", "") or len(seen) > _LONGEST:
            raise Declined("an offset does not follow from the device's number")
        return False

    return postorder(starts, is_too_long)


def _pieces(window: Term, groups: Groups) -> tuple[int, dict[int, int]]:
    """The one dimension that a slice cuts into a piece per device, and the piece that each member takes."""
    whole, part, starts = window.args[0].type, window.type, window.args[1:]
    cut = [each for each, sizes in enumerate(zip(whole.shape, part.shape)) if sizes[0] != sizes[1]]
    if not (whole.is_static and part.is_static and whole.rank == part.rank and len(cut) == 1 and part.size):
        raise Declined("the slice does not cut exactly one dimension")
    size = part.shape[cut[0]]
    if whole.shape[cut[0]] != size * (groups.size or 0) or set(window.attrs.get("static_strides", [1])) != {1}:
        raise Declined("the slice is not one device's share")
    order, pieces = _calculation(starts), {}
    for member in chain(*_table(groups)):
        values = _evaluate(order, groups, member)
        numbers = [values[start][0].value for start in starts]
        (offsets,) = merge([window.attrs.get("static_offsets", [None] * len(starts))], numbers)
        pieces[member], rest = divmod(offsets.pop(cut[0]), size)
        if rest or any(offsets):
            raise Declined("the slice does not start where a piece does")
    return cut[0], pieces


def _is_in_order(groups: Groups, pieces: dict[int, int]) -> bool:
    return all(pieces[member] == place for row in _table(groups) for place, member in enumerate(row))


def _orders(groups: Groups, pieces: dict[int, int]) -> Iterator[Groups]:
    if isinstance(groups, GridGroups):
        yield from (replace(groups, axes=axes) for axes in permutations(groups.axes))
    elif isinstance(groups, TableGroups):
        table = tuple(tuple(sorted(row, key=pieces.__getitem__)) for row in groups.table)
        yield replace(groups, listed=ReplicaGroups(table, layout=groups.listed.layout))


@helper
def scattering(window: Term, all_reduce: Term) -> Attributes | None:
    """The attributes of the reduce-scatter that gives each device what this slice of an all-reduce does."""
    groups = groups_of(all_reduce)
    dimension, pieces = _pieces(window, groups)
    candidates = chain([groups], () if is_ordered(all_reduce) else _orders(groups, pieces))
    ordered = next((each for each in candidates if _is_in_order(each, pieces)), None)
    name = all_reduce.key.replace("all_reduce", "reduce_scatter")
    return recast(all_reduce, name, ordered, dimension) if ordered else None


@helper
def takes_own_piece(window: Term, all_gather: Term) -> bool:
    groups = groups_of(all_gather)
    dimension, pieces = _pieces(window, groups)
    return dimension == concat_dimension(all_gather) and _is_in_order(groups, pieces)
