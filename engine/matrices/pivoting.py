"""The loop that turns the swaps of an LU factorisation into a permutation: read JAX's, or write one.

    order = 0, 1, …, n - 1
    for i in range(n):
        j = pivots[i]
        order[i], order[j] = order[j], order[i]

Each line works on the last axis, for a whole batch at once.
"""

from typing import NamedTuple

from congrue.engine.dialects.stablehlo.indexing import as_gather, as_scatter, overwriting
from congrue.engine.einsum.factors import ADD, DYNAMIC_SLICE, GATHER, reshaped
from congrue.engine.einsum.spreads import SCATTER
from congrue.engine.einsum.stablehlo import filled, overwrites
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I32, Shape
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.spellings import (
    PERMUTATION,
    PIVOTS,
    as_index,
    compare,
    compared_with,
    counts_along_last,
    positions,
    repeated_number,
)
from congrue.engine.terms import Term, leaf, term, to_ops

WHILE, RETURN, UPDATE = "stablehlo.while", "stablehlo.return", "stablehlo.dynamic_update_slice"


class _Access(NamedTuple):
    """One element of each row."""

    rows: Term
    position: Term
    written: Term | None = None


def _takes_one_of_each_row(numbers: Struct, rows: Shape, indices: Shape, taken: Term) -> bool:
    batch = tuple(range(len(rows) - 1))
    if numbers.start_index_map != (len(batch),) or taken.type.shape not in (rows[:-1], (*rows[:-1], 1)):
        return False
    if numbers.operand_batching_dims:
        return numbers.operand_batching_dims == numbers.start_indices_batching_dims == batch and indices == (
            *rows[:-1],
            1,
        )
    return indices == (1,)


def _read(x: Term) -> _Access | None:
    x = as_index(x)
    if x.key == DYNAMIC_SLICE:
        fits = x.type.shape == (*x.args[0].type.shape[:-1], 1)
    elif x.key == GATHER:
        fits = _takes_one_of_each_row(x.attrs["dimension_numbers"], x.args[0].type.shape, x.args[1].type.shape, x)
        fits = fits and x.attrs["slice_sizes"][-1] == 1
    else:
        return None
    return _Access(x.args[0], as_index(x.args[-1])) if fits else None


def _write(x: Term) -> _Access | None:
    if x.key == UPDATE and x.args[1].type.shape == (*x.type.shape[:-1], 1):
        return _Access(x.args[0], as_index(x.args[-1]), x.args[1])
    if x.key != SCATTER or len(x.args) != 3 or not overwrites(x.attrs["body"]):
        return None
    rows, indices, written = x.args
    numbers = as_gather(x.attrs["scatter_dimension_numbers"])
    fits = _takes_one_of_each_row(numbers, rows.type.shape, indices.type.shape, written)
    return _Access(rows, as_index(indices), written) if fits else None


def permutation_by(loop: Op, editor: Editor) -> tuple[Value, Term] | None:
    """The result of this loop that is the permutation of some `matrix.pivots`, and that as a term."""
    candidates = [at for at, each in enumerate(loop.results) if each.type.element is I32 and each.type.shape]
    if not candidates or [len(region) for region in loop.regions] != [1, 1]:
        return None
    test, body = (region[0] for region in loop.regions)
    carried, first, following = (
        list(map(editor.term, values)) for values in (body.arguments, loop.operands, body.ops[-1].operands)
    )
    unchanged = {each: start for each, start, then in zip(carried, first, following) if then is each}
    counters = [
        each
        for each, start, then in zip(carried, first, following)
        if repeated_number(start) == 0 and not each.type.shape and each.type.width >= 32
        if then.key == ADD and {repeated_number(arg) or arg for arg in then.args} == {each, 1}
    ]
    for at in candidates:
        order, second = carried[at], _write(following[at])
        if not (second and (swap := _write(second.rows)) and (pivot := _read(second.position))):
            continue
        assert swap.written and second.written
        pivots, kept, moved = unchanged.get(pivot.rows, pivot.rows), _read(second.written), _read(swap.written)
        if pivots.key != PIVOTS or pivots.type is not order.type or not counts_along_last(first[at]):
            continue
        if any(editor.value(pivots) in op.results for op in loop.walk()):  # each trip has other pivots
            continue
        if not (kept and moved and swap.rows is kept.rows is moved.rows is order and _read(moved.position) == pivot):
            continue
        tested = compared_with(editor.term(test.ops[-1].operands[0]), "LT", order.type.shape[-1] or 0)
        tested = dict(zip(map(editor.term, test.arguments), carried)).get(tested) if tested else None
        if all(each in counters for each in (tested, pivot.position, swap.position, kept.position)):
            return loop.results[at], term(PERMUTATION, *pivots.args)
    return None


def raise_permutations(editor: Editor) -> None:
    for op in editor.ops():
        if op.name == WHILE and (found := permutation_by(op, editor)):
            editor.replace(*found)
    editor.finish()


def row_numbers(rank: int, columns: bool) -> Struct:
    """Those of a gather by indices `[..., count, 1]` along the axis after the batch, with whole columns after it."""
    batch = range(rank - 1 - columns)
    return Struct(
        offset_dims=[rank - 1] * columns,
        collapsed_slice_dims=[len(batch)],
        operand_batching_dims=batch,
        start_indices_batching_dims=batch,
        start_index_map=[len(batch)],
        index_vector_dim=len(batch) + 1,
    )


def _as_vectors(indices: Term) -> Term:
    return reshaped(indices, (*indices.type.shape, 1))


def rows_at(x: Term, indices: Term) -> Term:
    """`x[indices]` for each matrix or vector of a batch."""
    rank = len(indices.type.shape)
    numbers, sizes = row_numbers(len(x.type.shape), len(x.type.shape) > rank), (*[1] * rank, *x.type.shape[rank:])
    return term(GATHER, x, _as_vectors(indices), dimension_numbers=numbers, slice_sizes=sizes)


def put_at(x: Term, indices: Term, values: Term) -> Term:
    """Each vector of a batch after `x[indices] = values`. The indices of one vector differ."""
    numbers = as_scatter(row_numbers(len(x.type.shape), False))
    body = overwriting(x.type)
    return term(SCATTER, x, _as_vectors(indices), values, scatter_dimension_numbers=numbers, body=body)


def _block(arguments: list[Term], returned: list[Term], captured: dict[Term, Value]) -> Block:
    values = {each: Value(each.type) for each in arguments}
    ops, results = to_ops(returned, values | captured)
    return Block(values.values(), [*ops, Op(RETURN, results)])


def write_permutation(pivots: Term, editor: Editor, before: Op) -> Term:
    *batch, size = pivots.type.shape
    i, order = leaf(I32.with_shape(())), leaf(pivots.type)
    at_i = [*[filled(i.type, 0)] * len(batch), i]
    j, kept = (term(DYNAMIC_SLICE, each, *at_i, slice_sizes=[*batch, 1]) for each in (pivots, order))
    if batch:
        swapped = put_at(term(UPDATE, order, rows_at(order, j), *at_i), j, kept)
    else:  # XLA takes longer over a gather or a scatter
        j = reshaped(j, ())
        swapped = term(UPDATE, term(UPDATE, order, term(DYNAMIC_SLICE, order, j, slice_sizes=[1]), i), kept, j)
    test = _block([i, order], [compare(i, "LT", filled(i.type, size))], {})
    body = _block([i, order], [term(ADD, i, filled(i.type, 1)), swapped], {pivots: editor.write(pivots, before)})
    first = [editor.write(each, before) for each in (filled(i.type, 0), positions(order.type, -1))]
    loop = Op(WHILE, first, [i.type, order.type], regions=[[test], [body]])
    editor.insert([loop], before)
    return editor.term(loop.results[1])
