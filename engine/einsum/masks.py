"""Identity, diagonal and one-hot tensors: those with at most one element that is not zero along some dimension."""

from typing import NamedTuple

from congrue.engine.dialects.stablehlo.elementwise import is_natural_order
from congrue.engine.einsum.factors import (
    BROADCAST,
    COMPARE,
    CONVERT,
    LAYOUTS,
    SELECT,
    SLICE,
    Factor,
    arranged,
    beneath_layouts,
    is_plain,
    is_splat,
    reshaped,
)
from congrue.engine.einsum.picks import Pick, everything, labels_of, looking_up, picked, zero_outside
from congrue.engine.einsum.progressions import is_index, progression
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import I32, tensor
from congrue.engine.terms import Analysis, Term, term

_GLANCE = 1 << 14  # characters


class OneHot(NamedTuple):
    """Zero, except where the position along `dimension` is `indices`, which may vary along other dimensions."""

    dimension: int
    indices: Term
    places: tuple[int, ...]  # the dimension that each of the index's runs along
    values: Term | None = None  # what stands there, in the shape of the whole, and 0 in a row without; None for ones


def _of_comparison(x: Term) -> OneHot | None:
    if x.attrs["comparison_direction"] != "EQ" or not (
        is_index(x.args[0]) and is_natural_order(x.attrs["compare_type"], x.args[0].type)
    ):
        return None
    whole = everything(x.type.shape)
    places = {each.label: at for at, each in enumerate(whole)}
    for positions, other in (x.args[::-1], x.args):
        known = progression(positions)
        if known and not known.start and [step for step in known.steps if step] == [1]:
            dimension, index = known.steps.index(1), picked(other, whole)
            if whole[dimension].label not in index.labels:
                return OneHot(dimension, index.term, tuple([places[label] for label in index.labels]))
    return None


def is_worth_decoding(constant: Constant) -> bool:
    """A glance at a large constant for zeros, so that weights are not decoded."""
    if constant.is_decoded:
        return True
    text = constant.text
    return text.startswith('dense<"0x') and text.count("0", 0, _GLANCE) > 0.9 * min(len(text), _GLANCE)


def _of_matrix(x: Term) -> OneHot | None:
    """JAX's `eye` is folded to a constant when it is small, and NumPy's always is one."""
    assert x.constant is not None
    if len(x.type.shape) != 2 or 1 in x.type.shape or x.constant.bits is not None:
        return None
    if not is_worth_decoding(x.constant):
        return None
    array = x.constant.array()
    for dimension, rows in ((1, array), (0, array.T)):
        is_set = rows != 0
        if is_set.sum(1).max() == 1:
            columns, is_used = is_set.argmax(1), is_set.any(1)
            index = filled(tensor([len(rows)], I32), columns - ~is_used)
            row = rows[range(len(rows)), columns]
            if x.type.is_bool or (row[is_used] == 1).all():
                return OneHot(dimension, index, (1 - dimension,))
            vector = filled(x.type.with_shape([len(rows)]), row)
            values = term(BROADCAST, vector, broadcast_dimensions=[1 - dimension], type=x.type)
            return OneHot(dimension, index, (1 - dimension,), values)
    return None


def _selected(mask: OneHot, values: Term) -> Term:
    """Only the values that the mask selects: the others may be infinite, and must not meet a zero."""
    whole, size = everything(values.type.shape), values.type.shape[mask.dimension]
    index = Factor(mask.indices, labels_of([whole[at] for at in mask.places]))
    picks = [looking_up(index, None, size) if at == mask.dimension else each for at, each in enumerate(whole)]
    return reshaped(arranged(zero_outside(picked(values, picks), index, size), labels_of(whole)), values.type.shape)


def _of_slice(x: Term) -> OneHot | None:
    """Some rows or some columns of an identity select elements, as the Jacobian of a slice does."""
    found, whole = one_hot(x.args[0]), x.args[0].type.shape
    if found is None or found.values or 1 in x.type.shape:
        return None
    dimension, places = found.dimension, found.places
    if x.type.shape[dimension] < whole[dimension] and progression(found.indices) == (0, (1,)):
        dimension, places = places[0], (dimension,)
        if whole[dimension] != whole[places[0]]:
            return None
    if x.type.shape[dimension] < whole[dimension]:
        return None
    starts, strides = x.attrs["start_indices"], x.attrs["strides"]
    runs = everything(x.type.shape)
    index = picked(found.indices, [Pick(runs[at].label, starts[at], strides[at]) for at in places])
    return OneHot(dimension, index.term, tuple([runs.index(Pick(label)) for label in index.labels]))


def _one_hot(x: Term) -> OneHot | None:
    if not is_plain(x):
        return None
    if x.constant:
        return _of_matrix(x)
    if x.key == COMPARE:
        return _of_comparison(x)
    if x.key == SLICE:
        return _of_slice(x)
    if x.key == CONVERT:
        found = one_hot(x.args[0])
        return found if found and not found.values else None
    if x.key == SELECT and is_splat(x.args[2], 0) and (found := one_hot(x.args[0])) and not found.values:
        return found._replace(values=_selected(found, x.args[1]))
    if x.key in LAYOUTS and x.type.is_bool:  # those of numbers are followed by whoever reads the product
        core, places = beneath_layouts(x)
        if core is not x and (found := one_hot(core)) and not found.values:
            dimension, *moved = [at for each in (found.dimension, *found.places) if (at := places[each]) is not None]
            return OneHot(dimension, found.indices, tuple(moved))
    return None


one_hot = Analysis(_one_hot, depends=lambda x: x.key in (CONVERT, SLICE) or (x.key in LAYOUTS and x.type.is_bool))
