"""Moves a gather or a dynamic slice onto the operands of the op that it reads, so that the rest is never computed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from congrue.engine.einsum.factors import SLICE, Factor, Label, Labels, arranged, is_plain, reshaped, union
from congrue.engine.einsum.picks import Pick, everything, labels_of, picked, picks_of
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, IllTyped, require
from congrue.engine.ops.reindexing import map_of, relabelled
from congrue.engine.terms import Term
from congrue.engine.views.reshapes import proper


class _Operand:
    """What is read of one operand. Its axes are Labels where they are free, and the axis map's numbers where fixed."""

    def __init__(self, x: Term, roles: Sequence[Any], places: Sequence[int | None], picks: Sequence[Pick]) -> None:
        own = [run if place is None else picks[place] for run, place in zip(everything(x.type.shape), places)]
        self.fixed = {role: own[at].label for at, role in enumerate(roles) if role is not None and places[at] is None}
        self.part = picked(x, own) if own else Factor(x, ())
        self.reach = labels_of([picks[place] for place in places if place is not None])
        numbers = {label: role for role, label in self.fixed.items()}
        # A fixed axis stays even where the operand only repeats along it, since each of its elements counts.
        self.axes = tuple(dict.fromkeys([*[numbers.get(label, label) for label in self.part.labels], *self.fixed]))

    def shape(self, axes: Sequence[Any]) -> tuple[int, ...]:
        return tuple([label.size if (label := self.fixed.get(axis, axis)) else 1 for axis in axes])

    def laid_out(self, axes: Sequence[Any]) -> Term:
        labels = tuple(filter(None, [self.fixed.get(axis, axis) for axis in axes]))
        return reshaped(arranged(self.part, labels), self.shape(axes))


def gathered(gather: Term, whole: Term) -> tuple[list[Term], Attrs, Type, list[int]]:
    """The op on only the elements that a gather of it depends on: its operands, attributes and type, and the axis of
    the gather's result that each of its proper axes is."""
    axes, shape = map_of(whole.head), whole.head.types[0].shape
    require(all(map(is_plain, whole.args)), "a size is dynamic or zero")
    picks, labels = picks_of(gather)
    _require_whole(picks, shape, axes.whole)
    operands = [_Operand(x, axes.operands[at], axes.places(at), picks) for at, x in enumerate(whole.args)]
    varying = union(*[each.part.labels for each in operands])
    numbers = {picks[axis].label: axis for axis in axes.whole}
    kept = [numbers.get(label, label) for label in labels if label in numbers or label in varying]
    result = tuple(dict.fromkeys([*kept, *sorted(axes.whole)]))
    sizes = tuple([axis.size if isinstance(axis, Label) else shape[axis] for axis in result])

    def built(layouts: Sequence[tuple[Any, ...]]) -> tuple[list[Term], Attrs, Type, list[int]]:
        shapes = [each.shape(layout) for each, layout in zip(operands, layouts)]
        head, order = relabelled(whole.head, layouts, shapes, result, sizes)
        places = dict(zip(labels, proper(gather.type.shape)))
        found = [axis if isinstance(axis, Label) else picks[axis].label for axis in order]
        made = [each.laid_out(layout) for each, layout in zip(operands, layouts)]
        return made, head.attrs, head.type, [places[label] for label in found if label]

    # An op that names its axes takes the operands as they come. Any other needs them in the order of its result.
    with suppress(IllTyped):
        return built([each.axes for each in operands])
    outer = [[axis for axis in result if axis in each.reach or axis in each.fixed] for each in operands]
    return built([tuple(dict.fromkeys([*own, *each.fixed])) for own, each in zip(outer, operands)])


def _require_whole(picks: Sequence[Pick], shape: Sequence[int], axes: Any) -> None:
    """That these axes are read whole, and by labels of their own."""
    used: Labels = tuple([label for each in picks for label in labels_of([each])])
    for axis in axes:
        require(picks[axis].size == shape[axis], "the op needs that axis whole")
        require(used.count(picks[axis].label) <= 1, "it takes a diagonal along an axis that the op needs whole")


def gathered_from_source(gather: Term) -> Term:
    """A gather of a transpose or a slice, as one of its operand."""
    x = gather.args[0]
    require(is_plain(x.args[0]), "a size is dynamic or zero")
    picks, labels = picks_of(gather)
    if x.key == SLICE:
        rows = list(zip(picks, x.attrs["start_indices"], x.attrs["strides"], x.type.shape, x.args[0].type.shape))
        # Along a cut, an index would be clamped to other bounds.
        require(all(size == whole for each, _, _, size, whole in rows if each.indices), "an index runs along a cut")
        picks = [each._replace(start=at + each.start * step, step=each.step * step) for each, at, step, *_ in rows]
        x = x.args[0]
    return reshaped(arranged(picked(x, picks), labels), gather.type.shape)
