"""The carried values that no trip needs from the one before: each trip writes a part of one, or adds to it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from congrue.engine.dialects.stablehlo.indexing import as_gather, scattered_sizes
from congrue.engine.einsum.factors import ADD, DYNAMIC_SLICE, RESHAPE, SUBTRACT, reshaped
from congrue.engine.einsum.spreads import SCATTER, UPDATE
from congrue.engine.einsum.stablehlo import overwrites
from congrue.engine.finiteness import is_same
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import IllTyped, require
from congrue.engine.raising import windows
from congrue.engine.raising.drafts import filled, hlo, known, sizes_of, taken
from congrue.engine.raising.scans import Body, Scan
from congrue.engine.raising.stacks import Stack
from congrue.engine.raising.sums import Summer
from congrue.engine.raising.windows import Window
from congrue.engine.terms import Term, term

type Stacks = Mapping[Value, Stack]


class Output(NamedTuple):
    kind: str  # the name that the pass counts it under
    result: Callable[[Stacks], Term]  # the loop's, from the stacks of its body's values. It may raise IllTyped
    written: Sequence[Value] = ()  # the updates, of one that is written block by block


def outputs_of(scan: Scan) -> dict[Value, Output]:
    """By the body's argument. The scan learns which slices see a tensor as it was before the loop."""
    body, found = scan.body, {}
    for argument in body.arguments:
        if argument not in body.steps and body.keeps_type(argument):
            for recognise in (_writes, _accumulation, _scatter_apart):
                with suppress(IllTyped):
                    found[argument] = recognise(scan, argument)
                    break
    if scan.unchanged:
        scan.extend(scan.maps)
    while delayed := [each for each in body.arguments if each not in found and _follows_a_map(scan, each)]:
        found |= {argument: _delay(scan, argument) for argument in delayed}
        scan.extend(scan.maps)
    return found


def _follows_a_map(scan: Scan, argument: Value) -> bool:
    following = scan.body.following[argument]
    is_map = following in scan.maps or following not in scan.body.varying
    return is_map and argument not in scan.maps and scan.body.keeps_type(argument)


def _delay(scan: Scan, argument: Value) -> Output:
    """Each trip gets what a map gave on the one before, so that is a map too."""
    body, trips, shape = scan.body, scan.trips, argument.type.shape
    following, order = body.following[argument], range(scan.trips)[scan.order]
    handed_on = taken(scan.stack(following, scan.maps).along(0, trips), 0, order[:-1][scan.order])
    parts = [reshaped(body.invariant(body.initial[argument]), (1, *shape)), handed_on]
    scan.maps[argument] = Stack(hlo("concatenate", *parts[scan.order], dimension=0), 0)
    last = range(order[-1], order[-1] + 1)
    return Output("raised_map", lambda stacks: reshaped(scan.stack(following, stacks).at(last).term, shape))


def _sole_user(body: Body, value: Value) -> Op:
    users = body.users[value]
    require(len(users) == 1 and (users[0] in body.pure or users[0] is body.end), "the value has another use")
    return users[0]


def _is_handed_on(body: Body, value: Value, argument: Value) -> bool:
    return body.following[argument] is value and body.users[value] == [body.end]


# Writes


def chain_of_writes(body: Body, argument: Value) -> tuple[list[Op], list[Op]]:
    """The ops that write over parts of a carried tensor, in order, and the slices of it. It may have no other use."""
    reads = [
        op for op in body.users[argument] if op.name == DYNAMIC_SLICE and op.operands[0] is argument and op in body.pure
    ]
    writes, users = list[Op](), [op for op in body.users[argument] if op not in reads]
    value = argument
    while not (writes and _is_handed_on(body, value, argument)):
        require(len(users) == 1 and users[0] in body.pure and users[0].operands[0] is value, "it has another use")
        (op,) = users
        require(
            op.name == UPDATE or (op.name == SCATTER and overwrites(body.pure[op][0].attrs["body"])), "that is no write"
        )
        writes.append(op)
        value = op.results[0]
        users = body.users[value]
    return writes, reads


def _update_of(write: Op) -> Value:
    return write.operands[1 if write.name == UPDATE else 2]


def _window(scan: Scan, op: Op, stacks: Stacks) -> Window:
    """A scatter has one if it writes one block, and is known never to drop that."""
    if op.name != SCATTER:
        return scan.window(op, stacks)
    numbers = as_gather(scan.body.pure[op][0].attrs["scatter_dimension_numbers"])
    shape, indexed, trips = sizes_of(op.results[0].type), numbers.start_index_map, scan.trips
    require(op.operands[1].type.size == len(indexed) and not numbers.operand_batching_dims, "it has several blocks")
    vectors = scan.stack(op.operands[1], stacks).reshaped((len(indexed),), trips).along(0, trips)
    starts = [Stack(filled(vectors.type.with_shape(()), 0))] * len(shape)
    sizes = scattered_sizes(numbers, len(shape), op.operands[2].type.shape)
    for at, axis in enumerate(indexed):
        starts[axis] = Stack(reshaped(taken(vectors, 1, range(at, at + 1)), (trips,)), 0)
        table = scan.body.table(starts[axis].term)
        require(table is not None and table.min() >= 0 and table.max() <= shape[axis] - sizes[axis], "it may drop")
    return Window.of(shape, sizes, starts, trips, scan.body.table)


def _writes(scan: Scan, argument: Value) -> Output:
    body, order = scan.body, scan.order
    writes, reads = chain_of_writes(body, argument)
    # A start that depends on earlier trips is just not known.
    starts = [value for op in (*writes, *reads) for value in op.operands[1:] if value.type.is_integer]
    stacks = {value: scan.blank(value) for value in starts if value.type.is_static} | scan.maps
    places = [_window(scan, op, stacks) for op in writes]
    kept = [windows.lasting(window, order) for window in places]
    # Each write is done for all trips before the next is. One that stays in its place is on top either way.
    pairs = [(second, first) for first, second in combinations(places, 2) if second.moving]
    pairs += product(places, [scan.window(op, stacks) for op in reads])
    require(not any(windows.may_meet_later(*pair, order) for pair in pairs), "a trip needs an earlier one")
    scan.unchanged.update(reads)

    def result(stacks: Stacks) -> Term:
        x = body.invariant(body.initial[argument])
        for op, runs in zip(writes, kept):
            window, update = _window(scan, op, stacks), scan.stack(_update_of(op), stacks)
            update = update if update.shape == window.sizes else update.reshaped(window.sizes, scan.trips)
            for trips in runs:
                x = windows.written(x, update.at(trips), window.at(trips))
        return x

    return Output("raised_map", result, list(map(_update_of, writes)))


def _scattered(scan: Scan, op: Op, x: Term, stacks: Stacks) -> Term:
    """One scatter for those of all trips."""
    head, (_, *operands) = scan.body.pure[op]
    require(len(operands) == 2 and all(each.type.is_static for each in operands), "its body reads more")
    old = head.attrs["scatter_dimension_numbers"]
    shifted = {name: [at + 1 for at in old[name]] for name in ("update_window_dims", "scatter_indices_batching_dims")}
    numbers = old.replace(index_vector_dim=old.index_vector_dim + 1, **shifted)
    args = [scan.stack(value, stacks).along(0, scan.trips) for value in operands]
    return term(SCATTER, x, *args, scatter_dimension_numbers=numbers, body=head.attrs["body"])


def _scatter_apart(scan: Scan, argument: Value) -> Output:
    """A scatter that overwrites, where the indices that are known keep all its blocks apart."""
    body = scan.body
    (op, *others), reads = chain_of_writes(body, argument)
    require(op.name == SCATTER and not others and not reads and op.operands[2].type.is_static)
    numbers = as_gather(body.pure[op][0].attrs["scatter_dimension_numbers"])
    sizes = scattered_sizes(numbers, len(argument.type.shape), op.operands[2].type.shape)
    columns = _columns(scan, op.operands[1], numbers.index_vector_dim)
    tables = [
        column // sizes[axis]
        for column, axis in zip(columns, numbers.start_index_map)
        if column is not None and not (np.diff(column) % sizes[axis]).any()
    ]
    require(tables and len(np.unique(np.stack(tables, 1), axis=0)) == len(tables[0]), "the writes may overlap")
    result = partial(_scattered, scan, op, body.invariant(body.initial[argument]))
    return Output("raised_map", result, [op.operands[2]])


def _columns(scan: Scan, indices: Value, vector: int) -> list[np.ndarray | None]:
    """Each entry of some index vectors, on all trips, where it is known."""
    op = indices.op
    head = scan.body.pure[op][0] if op in scan.body.pure else None
    if op and head and op.name == "stablehlo.concatenate" and head.attrs["dimension"] == vector:
        return [column for part in op.operands for column in _columns(scan, part, vector)]
    count = (*sizes_of(indices.type), 1)[vector]
    is_map = indices in scan.maps or indices not in scan.body.varying
    table = known(scan.stack(indices, scan.maps).along(0, scan.trips)) if is_map else None
    if table is None:
        return [None] * count
    table = table.astype(int)[..., None]
    return list(np.moveaxis(table, vector + 1, 0).reshape(count, -1))


# Accumulations


class _Link(NamedTuple):
    """A step on the way of an accumulator through the body."""

    op: Op
    monoid: str | None  # None for a reshape
    added: Value | None = None


def _link(body: Body, value: Value) -> _Link:
    if len(users := body.users[value]) == 2 and [op.name for op in users] == [DYNAMIC_SLICE, UPDATE]:
        return _link_at_window(body, value, *users)
    op = _sole_user(body, value)
    if op.name == RESHAPE:
        return _Link(op, None)
    if op.name == SCATTER and op.operands[0] is value and body.pure[op][0].attrs["body"] in MONOIDS:
        return _Link(op, body.pure[op][0].attrs["body"])
    require(op.name in MONOIDS or (op.name == SUBTRACT and op.operands[0] is value), "it is not accumulated")
    return _Link(op, ADD if op.name == SUBTRACT else op.name, op.operands[op.operands[0] is value])


def _link_at_window(body: Body, value: Value, read: Op, write: Op) -> _Link:
    """`x[i] += y`"""
    require(read in body.pure and write in body.pure and read.operands[0] is write.operands[0] is value)
    require(read.results[0].type is write.operands[1].type, "the blocks differ")
    for one, other in zip(read.operands[1:], write.operands[2:]):
        is_repeated = one is other or all(each.op in body.pure or each not in body.varying for each in (one, other))
        require(is_repeated and _is_equal(body, one, other), "the blocks differ")
    links, value = [], read.results[0]
    while _sole_user(body, value) is not write:
        links.append(_link(body, value))
        value = links[-1].op.results[0]
    steps = [link for link in links if link.monoid]
    require(value is write.operands[1] and len(steps) == 1 and steps[0].op.name in MONOIDS, "it is not accumulated")
    return steps[0]._replace(op=write)


def _is_equal(body: Body, one: Value, other: Value) -> bool:
    """Whether two values are one, or are computed alike by pure ops of the body."""
    if one is other:
        return True
    if one.op not in body.pure or other.op not in body.pure or not (one.op and other.op) or not is_same(one, other):
        return False
    is_alike = body.pure[one.op][0] is body.pure[other.op][0]
    return is_alike and all(map(partial(_is_equal, body), body.pure[one.op][1], body.pure[other.op][1]))


def _accumulation(scan: Scan, argument: Value) -> Output:
    body, links, value = scan.body, list[_Link](), argument
    while not _is_handed_on(body, value, argument):
        links.append(_link(body, value))
        value = links[-1].op.results[0]
    monoids = {link.monoid for link in links if link.monoid}
    require(len(monoids) == 1, "it is not accumulated in one way")
    (monoid,) = monoids
    is_exact = MONOIDS[monoid].is_exact(argument.type) and argument.type.element.kind != "complex"
    require(is_exact or "reassoc" in body.context.options.allow, "the order matters")

    def result(stacks: Stacks) -> Term:
        x, summer = body.invariant(body.initial[argument]), Summer(scan, stacks, monoid)
        for op, _, added in links:
            if op.name == SCATTER:
                x = _scattered(scan, op, x, stacks)
            elif added is None:
                x = reshaped(x, op.results[0].type.shape)
            elif op.name == UPDATE:
                x = summer.at_window(x, op, added)
            else:
                x = term(op.name, x, summer.total(added))
        return x

    return Output("raised_sum", result)
