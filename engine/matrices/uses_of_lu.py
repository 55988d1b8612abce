"""Finds the solves and determinants that JAX has spelled out over the parts of an LU factorisation."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from congrue.engine.dialects.stablehlo.common import inverse, others, pick
from congrue.engine.dialects.stablehlo.indexing import window_dimensions
from congrue.engine.egraph.folder import fold_results
from congrue.engine.einsum.factors import (
    ADD,
    BROADCAST,
    COMPARE,
    CONVERT,
    GATHER,
    LAYOUTS,
    REDUCE,
    RESHAPE,
    SELECT,
    TRANSPOSE,
    is_plain,
)
from congrue.engine.einsum.stablehlo import filled, is_mapped
from congrue.engine.heads import Body, Decoder
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.spellings import (
    DETERMINANT_SIGN,
    LOG_DETERMINANT,
    LU,
    PERMUTATION,
    PIVOTS,
    SOLVE,
    TRIANGULAR_SOLVE,
    as_index,
    compared_with,
    counts_along_last,
    repeated_number,
    with_diagonal,
)
from congrue.engine.ops import IllTyped, require
from congrue.engine.terms import Term, postorder, term
from congrue.engine.views.reshapes import kept_whole, proper

_MOST_PARITY_OPS = 64


def raise_uses(editor: Editor, fired: Counter[str]) -> None:
    finders: dict[str, list[Callable[[Term], Term]]] = {
        TRIANGULAR_SOLVE: [_solve],
        GATHER: [_transposed_solve],
        SELECT: [_log_determinant, _determinant_sign],
    }
    for op in editor.ops():
        for find in finders.get(op.name, ()):
            with suppress(IllTyped):
                found = editor.term(op.results[0])
                require(found.key == op.name and is_plain(found))
                editor.replace(op.results[0], find(found))
                fired["raise_linear_algebra"] += 1
                break
    editor.finish()


def spelled_solve(x: Term) -> Term | None:
    """x by way of a `matrix.solve`, if it is the last op of one."""
    with suppress(IllTyped):
        require(x.key in (TRIANGULAR_SOLVE, GATHER) and is_plain(x))
        return _solve(x) if x.key == TRIANGULAR_SOLVE else _transposed_solve(x)
    return None


def _factor_of(x: Term | None, part: str) -> Term:
    require(x is not None and x.key == part)
    assert x is not None
    return x.args[0]


def _substitution(x: Term, lower: bool, transposed: bool) -> tuple[Term, Term]:
    """The factor and the right-hand side of a solve with one of the triangles of an LU."""
    shape = x.type.shape
    while x.key == RESHAPE:
        x = x.args[0]
    require(x.key == TRIANGULAR_SOLVE and x.type.shape == shape and x.attrs["left_side"])
    hows = ["NO_TRANSPOSE"] if not transposed else ["TRANSPOSE", "ADJOINT"] if x.type.is_float else ["TRANSPOSE"]
    require(x.attrs["lower"] == x.attrs["unit_diagonal"] == lower and x.attrs["transpose_a"] in hows)
    return _factor_of(x.args[0], LU), x.args[1]


def _beneath(x: Term, axes: list[int], stop: str) -> tuple[list[Term], list[int]]:
    """x and the terms under it that only rearrange, down to the first with this key, and where the axes are in that."""
    chain = [x]
    while x.key != stop:
        require(x.key in LAYOUTS and x.type.size == x.args[0].type.size)
        if x.key == RESHAPE:
            places = kept_whole(x.type.shape, x.args[0].type.shape)
        elif x.key == BROADCAST:
            places = {place: at for at, place in enumerate(x.attrs["broadcast_dimensions"])}
        else:
            places = dict(enumerate(x.attrs["permutation"]))
        require(all(each in places for each in axes))
        axes, x = [places[each] for each in axes], x.args[0]
        chain.append(x)
    return chain, axes


def _on_top(chain: list[Term], bottom: Term) -> Term:
    for each in chain[-2::-1]:
        bottom = Term(each.head, (bottom,))
    return bottom


def _rows_of(gather: Term) -> tuple[list[int], tuple[int, ...]]:
    """For a gather that permutes one axis of each member of a batch: the result's axes along which its indices vary,
    and the transpose that it would be if they counted up."""
    numbers, table, indices = gather.attrs["dimension_numbers"], *(each.type.shape for each in gather.args)
    rank, batch = len(table), tuple(range(len(indices) - 2))
    require(len(gather.type.shape) == rank and indices[-1:] == (1,) and numbers.index_vector_dim == len(batch) + 1)
    require(numbers.start_indices_batching_dims == batch and numbers.start_index_map == numbers.collapsed_slice_dims)
    varying = others(rank, numbers.offset_dims)
    sources = (*window_dimensions(numbers, rank), *numbers.operand_batching_dims, *numbers.start_index_map)
    order = pick(sources, inverse(numbers.offset_dims + varying))
    require(pick(table, order) == gather.type.shape)
    return list(pick(varying, proper(indices[:-1]))), order


def _is_permutation(indices: Term, gather: Term, factor: Term) -> bool:
    fits = gather.args[1].type.shape[:-1] == factor.type.shape[:-1]
    return fits and _factor_of(indices, PERMUTATION) is factor


def _solve(root: Term) -> Term:
    """U \\ (L \\ b[permutation])"""
    factor, inner = _substitution(root, False, False)
    same, rows = _substitution(inner, True, False)
    chain, axes = _beneath(rows, list(proper(rows.type.shape[:-1])), GATHER)
    gather = chain[-1]
    varying, order = _rows_of(gather)
    require(same is factor and axes == varying and _is_permutation(as_index(gather.args[1]), gather, factor))
    return term(SOLVE, factor, _on_top(chain, term(TRANSPOSE, gather.args[0], permutation=order)))


def _is_ascending(body: Body) -> bool:
    """Whether a comparator is `<` on the first operand."""
    *ops, end = body.block.ops
    head = Decoder().head(ops[0]) if len(ops) == 1 and ops[0].name == COMPARE else None
    if head is None or head.attrs["comparison_direction"] != "LT":
        return False
    return list(ops[0].operands) == body.block.arguments[:2] and list(end.operands) == ops[0].results


def _transposed_solve(gather: Term) -> Term:
    """(L' \\ (U' \\ b))[argsort(permutation)]"""
    indices = as_index(gather.args[1])
    require(indices.key == "result" and indices.attrs["index"] == 1 and indices.args[0].key == "stablehlo.sort")
    sort = indices.args[0]
    require(counts_along_last(sort.args[1]) and sort.attrs["dimension"] in (-1, len(indices.type.shape) - 1))
    require(any(type(each) is Body and _is_ascending(each) for each in sort.attrs.values()))
    varying, order = _rows_of(gather)
    chain, axes = _beneath(gather.args[0], list(pick(order, varying)), TRIANGULAR_SOLVE)
    factor, inner = _substitution(chain[-1], True, True)
    same, given = _substitution(inner, False, True)
    require(
        same is factor and axes == list(proper(given.type.shape[:-1])) and _is_permutation(sort.args[0], gather, factor)
    )
    return term(TRANSPOSE, _on_top(chain, term(SOLVE, factor, given, transposed=True)), permutation=order)


def _gathered_by(x: Term, body: str) -> Term:
    """What x combines along its last axis, starting from zero."""
    require(x.key == REDUCE and x.attrs["body"] == body and repeated_number(x.args[1]) == 0)
    require(x.attrs["dimensions"] == (len(x.type.shape),))
    return x.args[0]


def _of_diagonal(x: Term | None) -> Term:
    return _factor_of(x and with_diagonal(x), LU)


def _unless_singular(root: Term, number: float) -> tuple[Term, Term]:
    """The factor and the value, in `number if any(diagonal(lu) == 0) else value`."""
    require(root.type.is_float and repeated_number(root.args[1]) == number)
    return _of_diagonal(compared_with(_gathered_by(root.args[0], "stablehlo.or"), "EQ", 0)), root.args[2]


def _log_determinant(root: Term) -> Term:
    factor, total = _unless_singular(root, -math.inf)
    logs = _gathered_by(total, ADD)
    require(logs.key == "stablehlo.log" and logs.args[0].key == "stablehlo.abs")
    require(_of_diagonal(logs.args[0].args[0]) is factor)
    return term(LOG_DETERMINANT, factor, type=root.type)


def _counted(x: Term) -> Term:
    """The booleans of which x counts the true ones."""
    x = _gathered_by(x, ADD)
    while x.key == CONVERT and x.type.width >= 32 and x.type.is_integer:
        x = x.args[0]
    require(x.type.is_bool)
    inner = compared_with(x, "NE", 0)
    return inner if inner and inner.type.is_bool else x


def _determinant_sign(root: Term) -> Term:
    """-1 to the power of the number of swaps and negative pivots."""
    factor, sign = _unless_singular(root, 0)

    def is_count(x: Term) -> bool:
        return x.key == ADD and all(each.key == REDUCE for each in x.args)

    def is_spread(x: Term) -> bool:
        return x.key == BROADCAST and not x.args[0].type.shape

    steps = postorder([sign], lambda x: is_count(x) or not (is_mapped(x) or is_spread(x)))
    inputs = {arg for each in steps for arg in each.args if repeated_number(arg) is None}.difference(steps)
    require(len(inputs) == 1 and len(steps) <= _MOST_PARITY_OPS and is_count(count := inputs.pop()))
    swaps, negatives = map(_counted, count.args)
    require(swaps.key == COMPARE and swaps.attrs["comparison_direction"] == "NE" and counts_along_last(swaps.args[1]))
    require(_factor_of(swaps.args[0], PIVOTS) is factor is _of_diagonal(compared_with(negatives, "LT", 0)))
    counts = range(2 * (factor.type.shape[-1] or 0) + 1)
    for start in counts[::1024]:  # the folder takes no more at once
        part = counts[start : start + 1024]
        require(_evaluated(steps, count, part) == [(-1) ** each for each in part])
    return term(DETERMINANT_SIGN, factor, type=root.type)


def _evaluated(steps: list[Term], variable: Term, values: range) -> list[float]:
    """The last of some elementwise steps, for each of these values of their one input."""
    import numpy as np

    known = {variable: filled(variable.type.with_shape([len(values)]), np.array(values))}
    for step in steps:
        operands = [
            known.get(arg) or filled(arg.type.with_shape([len(values)]), repeated_number(arg)) for arg in step.args
        ]
        if step.key == BROADCAST:
            known[step] = operands[0]
            continue
        made = fold_results(term(step.key, *operands, type=step.type.with_shape([len(values)]), **step.attrs), 64)
        require(made)
        assert made is not None
        known[step] = Term(made[0])
    result = known[steps[-1]].constant
    assert result is not None
    return result.array().tolist()
