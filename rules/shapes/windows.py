"""Slices and paddings as lists whose entries are numbers or terms, and the ops that those lists describe.

The ops built here have the most static type that their lists allow, so a rule casts them to the type it needs.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import Any

from congrue.engine.analysis.sizes import Entry, all_equal, ranked_shape, size
from congrue.engine.analysis.symbolic import LARGEST_STATIC, Size, distance, number, total
from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, kept_dimensions, merge
from congrue.engine.heads import captures
from congrue.engine.ir.types import INDEX, Shape
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Analysis, Term, constant, term
from congrue.engine.views import pads, spans
from congrue.engine.views.spans import Slice, Span
from congrue.engine.views.writes import ANYWHERE, Box, Writes
from congrue.rules.shapes.sizes import (
    as_term,
    same_indices,
    static,
)

Entries = tuple[Entry, ...]


@dataclass(frozen=True)
class Window:
    offsets: Entries
    sizes: Entries
    strides: Entries
    kept: tuple[int, ...]  # the axes that the slice's own type has

    @classmethod
    def of(cls, axes: Sequence[Span], kept: Iterable[int]) -> Window:
        offsets, sizes, strides = (tuple([each[field] for each in axes]) for field in range(3))
        return cls(offsets, sizes, strides, tuple(kept))

    @property
    def spans(self) -> Slice:
        return tuple(map(Span, self.offsets, self.sizes, self.strides))

    @property
    def box(self) -> Box:
        return tuple(
            (start + min((count - 1) * step, 0), start + max((count - 1) * step, 0))
            if isinstance(start, int) and isinstance(count, int) and isinstance(step, int)
            else ANYWHERE
            for start, count, step in self.spans
        )


@dataclass(frozen=True)
class Padding:
    low: Entries
    high: Entries


def _entry(found: Size) -> Entry:
    fixed = static(found)
    return as_term(found, may_measure=True) if fixed is None else fixed


def _lists(op: Term, names: Sequence[str], tensors: int) -> list[Entries]:
    lists = merge([op.attrs[name] for name in names], op.args[tensors:])
    return [tuple(each if isinstance(each, int) else _entry(size(each)) for each in entries) for entries in lists]


def _spelled(names: Sequence[str], *lists: Entries) -> tuple[list[Term], dict[str, Any]]:
    operands = [each for entries in lists for each in entries if isinstance(each, Term)]
    return operands, {name: _statics(entries) for name, entries in zip(names, lists)}


def _statics(entries: Sequence[Entry]) -> Shape:
    return tuple(each if isinstance(each, int) else None for each in entries)


def _plain(*tensors: Term) -> None:
    if any(each.type.encoding for each in tensors):
        raise Declined("the encoding of a new type is not known")


def _small(value: int) -> int:
    if abs(value) >= LARGEST_STATIC:
        raise Declined("the number is too large for a 32-bit index")
    return value


class _Symbolic(spans.Arithmetic):
    """For entries that may be terms. A new op is made only for a sum, and only if it `may_compute`."""

    def __init__(self, may_compute: bool) -> None:
        self.may_compute = may_compute

    def plus(self, a: Entry, b: Entry) -> Entry:
        if isinstance(a, int) and isinstance(b, int):
            return _small(a + b)
        if 0 in (a, b):
            return b if a == 0 else a
        if not self.may_compute:
            raise Declined("the sum would take another op")
        return term("arith.addi", *(constant(INDEX, each) if isinstance(each, int) else each for each in (a, b)))

    def times(self, a: Entry, b: Entry) -> Entry:
        if isinstance(a, int) and isinstance(b, int):
            return _small(a * b)
        if 0 in (a, b) or 1 in (a, b):
            return 0 if 0 in (a, b) else b if a == 1 else a
        raise Declined("the product would take another op")

    def minus(self, a: Entry | Size, *terms: Entry | Size) -> int | None:
        end, *starts = [each if isinstance(each, Size) else size(each) for each in (a, *terms)]
        return distance(total(starts), end)


_KNOWN, _COMPUTED = _Symbolic(may_compute=False), _Symbolic(may_compute=True)


@helper
def window(op: Term) -> Window:
    """Of a `tensor.extract_slice` or `insert_slice`."""
    inserts = op.key == "tensor.insert_slice"
    kept = kept_dimensions(op.attrs["static_sizes"], (op.args[0] if inserts else op).type.shape)
    offsets, sizes, strides = _lists(op, WINDOW, 1 + inserts)
    return Window(offsets, sizes, strides, kept or ())


@helper
def sliced(x: Term, where: Window) -> Term:
    _plain(x)
    operands, attrs = _spelled(WINDOW, where.offsets, where.sizes, where.strides)
    type = x.type.with_shape(attrs["static_sizes"][axis] for axis in where.kept)
    return term("tensor.extract_slice", x, *operands, type=type, **attrs)


@helper
def inserted(part: Term, whole: Term, where: Window) -> Term:
    """The sizes are static exactly where the type of `part` is."""
    sizes = list(where.sizes)
    for axis, fixed in zip(where.kept, part.type.shape, strict=True):
        given = sizes[axis]
        sizes[axis] = fixed if fixed is not None else constant(INDEX, given) if isinstance(given, int) else given
    operands, attrs = _spelled(WINDOW, where.offsets, tuple(sizes), where.strides)
    return term("tensor.insert_slice", part, whole, *operands, **attrs)


@helper
def with_sizes(where: Window, shape: Shape) -> Window:
    """The window whose slice has this shape, where it is static."""
    fixed = {axis: size for axis, size in zip(where.kept, shape, strict=True) if size is not None}
    return replace(where, sizes=tuple(fixed.get(axis, size) for axis, size in enumerate(where.sizes)))


@helper
def has_fewer_operands(new: Term, old: Term) -> bool:
    return len(new.args) < len(old.args)


@helper
def covers(where: Window, x: Term) -> bool:
    """Whether the slice is all of `x`, in its order and of its rank."""
    shape = ranked_shape(x)
    return len(where.kept) == len(shape) and all(spans.is_whole(*pair, _KNOWN) for pair in zip(where.spans, shape))


@helper
def same_elements(a: Window, b: Window) -> bool:
    return same_indices(a.offsets + a.sizes + a.strides, b.offsets + b.sizes + b.strides)


@helper
def same_slice(a: Window, b: Window) -> bool:
    """The same elements, in the same shape."""
    return same_elements(a, b) and same_indices(*([each.sizes[axis] for axis in each.kept] for each in (a, b)))


_INSERTIONS = Writes("tensor.insert_slice", 1, lambda write: window(write).box)


def without_insertions_beside(x: Term, where: Window) -> Term:
    """What a slice at this window can read in place of `x`."""
    return _INSERTIONS.skip(x, where.box)


@helper
def composed(inner: Window, outer: Window) -> Window:
    """The slice `outer` of the slice `inner`, as one window."""
    axes = list(inner.spans)
    for axis, span in zip(inner.kept, outer.spans):
        axes[axis] = spans.composed(axes[axis], span, _KNOWN)
    return Window.of(axes, [inner.kept[axis] for axis in outer.kept])


@helper
def relative(where: Window, part: Window) -> Window | None:
    """The window in the terms of a part of the same tensor, if it lies within that."""
    axes = [spans.relative(*pair, _KNOWN) for pair in zip(where.spans, part.spans)]
    return None if None in axes or len(part.kept) != len(axes) else Window.of(list(filter(None, axes)), where.kept)


def _dense(offsets: Sequence[Entry], x: Term) -> Window:
    rank = len(offsets)
    return Window(tuple(offsets), tuple(map(_entry, ranked_shape(x))), (1,) * rank, tuple(range(rank)))


@helper
def slice_of_one_insertion(x: Term, where: Window) -> Term | None:
    """The same slice of the part that a chain of `tensor.insert_slice` put there last."""
    x = without_insertions_beside(x, where)
    if x.key != "tensor.insert_slice":
        return None
    written = window(x)
    if same_slice(where, written):
        return x.args[0]
    inside = relative(where, written)
    return sliced(x.args[0], inside) if inside else None


def _starts(concat: Term) -> tuple[list[Size], list[int]]:
    sizes = (ranked_shape(each)[concat.attrs["dim"]] for each in concat.args[:-1])
    sums = accumulate(sizes, lambda *pair: total(pair), initial=number(0))
    starts = list(takewhile(lambda start: start.number is not None or start.source is not None, sums))
    return starts, [start.number for start in starts if start.number is not None]


# Where the operands of a `tensor.concat` start, as far as the program has that, and those starts that are numbers.
_STARTS: Analysis[tuple[list[Size], list[int]]] = Analysis(_starts, depends=lambda _: False)


@helper
def slice_of_one_operand(concat: Term, where: Window) -> Term | None:
    """The same slice of the operand of a `tensor.concat` that it lies in."""
    axis, (starts, numbers) = concat.attrs["dim"], _STARTS(concat)
    offset = size(where.offsets[axis]).number
    for at in range(len(numbers), len(starts)) if offset is None else [max(bisect_right(numbers, offset) - 1, 0)]:
        offsets = [_entry(starts[at]) if each == axis else 0 for each in range(len(where.offsets))]
        if inside := relative(where, _dense(offsets, concat.args[at])):
            return sliced(concat.args[at], inside)
    return None


def _adjoined(a: Window, b: Window, axis: int) -> Window | None:
    """One window for two that follow each other along an axis of their slices."""
    along, first, second = a.kept[axis], list(a.spans), list(b.spans)
    both = spans.joined(first.pop(along), second.pop(along), _KNOWN)
    if not both or a.kept != b.kept or 0 in a.sizes or not all(map(same_indices, first, second)):
        return None
    return Window.of([*first[:along], both, *first[along:]], a.kept)


@helper
def with_neighbours_joined(parts: Sequence[Term], axis: int) -> list[Term]:
    """The operands of a `tensor.concat`, with one slice for each run of slices that follow each other."""
    joined = [parts[0]]
    for part in parts[1:]:
        last = joined[-1]
        alike = last.key == part.key == "tensor.extract_slice" and last.args[0] is part.args[0]
        try:
            both = _adjoined(window(last), window(part), axis) if alike else None
            joined[-1:] = [sliced(part.args[0], both)] if both else [last, part]
        except Declined:
            joined.append(part)
    return joined


@helper
def indices_in_whole(where: Window, indices: Sequence[Term]) -> list[Term]:
    rank = len(indices)
    point = Window(tuple(_entry(size(each)) for each in indices), (1,) * rank, (1,) * rank, ())
    return [as_term(size(each)) for each in composed(where, point).offsets]


@helper
def padding(pad: Term) -> Padding:
    return Padding(*_lists(pad, PADDING, 1))


@helper
def padded(x: Term, amounts: Padding, like: Term, shape: Shape | None = None) -> Term:
    """With the region and attributes of the pad `like`, and what is static in its shape or in `shape`."""
    _plain(x, like)
    operands, attrs = _spelled(PADDING, amounts.low, amounts.high)
    operands += like.args[len(like.args) - captures(like.attrs) :]
    attrs |= {name: like.attrs[name] for name in ("body", "nofold")}
    inferred = term("tensor.pad", x, *operands, **attrs).type.shape
    sizes = [own if own is not None else given for own, given in zip(inferred, shape or like.type.shape)]
    return term("tensor.pad", x, *operands, type=x.type.with_shape(sizes), **attrs)


@helper
def added(a: Padding, b: Padding) -> Padding:
    inner, outer = (map(pads.Margins, each.low, each.high) for each in (a, b))
    both = [pads.added(first, second, _COMPUTED) for first, second in zip(inner, outer)]
    if None in both:
        raise Declined("the outer pad fills what the inner cropped")
    return Padding(*(tuple([each[side] for each in both if each]) for side in range(2)))


@helper
def unpadded(pad: Term) -> Window:
    """Where the operand of a pad lies in its result."""
    return _dense(padding(pad).low, pad.args[0])


@helper
def before_padding(where: Window, pad: Term) -> Window | None:
    """The window on a pad's operand, if it takes the whole of every axis that is padded."""
    amounts, sizes = padding(pad), list(where.sizes)
    for axis, (before, after) in enumerate(zip(ranked_shape(pad.args[0]), ranked_shape(pad))):
        if (amounts.low[axis], amounts.high[axis]) != (0, 0):
            if not spans.is_whole(where.spans[axis], after, _KNOWN):
                return None
            sizes[axis] = _entry(before)
    return replace(where, sizes=tuple(sizes)) if len(where.kept) == len(sizes) else None


@helper
def adds_nothing(pad: Term) -> bool:
    """No amount is negative, so a pad that keeps the shape adds nothing."""
    amounts, before, after = padding(pad), ranked_shape(pad.args[0]), ranked_shape(pad)
    axes = zip(amounts.low, amounts.high, before, after)
    return all((low, high) == (0, 0) or all_equal([old], [new]) for low, high, old, new in axes)
