"""Slices and paddings as lists whose entries are numbers or terms, and the ops that those lists describe.

The ops built here have the most static type that their lists allow, so a rule casts them to the type it needs.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import Any

from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, kept_dimensions, merge
from congrue.engine.heads import captures
from congrue.engine.ir.types import INDEX, Shape
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Analysis, Term, constant, term
from congrue.rules.shapes.sizes import (
    LARGEST_STATIC,
    Entry,
    all_equal,
    as_term,
    distance,
    ranked_shape,
    same_indices,
    size,
    static,
)
from congrue.rules.shapes.symbolic import Size, equal, number, total
from congrue.rules.shapes.writes import ANYWHERE, Box, Writes

Entries = tuple[Entry, ...]


@dataclass(frozen=True)
class Window:
    offsets: Entries
    sizes: Entries
    strides: Entries
    kept: tuple[int, ...]  # the axes that the slice's own type has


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


def _plus(a: Entry, b: Entry, may_compute: bool = False) -> Entry:
    if isinstance(a, int) and isinstance(b, int):
        return _small(a + b)
    if 0 in (a, b):
        return b if a == 0 else a
    if not may_compute:
        raise Declined("the sum would take another op")
    return term("arith.addi", *(constant(INDEX, each) if isinstance(each, int) else each for each in (a, b)))


def _times(a: Entry, b: Entry) -> Entry:
    if isinstance(a, int) and isinstance(b, int):
        return _small(a * b)
    if 0 in (a, b) or 1 in (a, b):
        return 0 if 0 in (a, b) else b if a == 1 else a
    raise Declined("the product would take another op")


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


def _spans(where: Window, axis: int, extent: Size) -> bool:
    forwards = where.offsets[axis] == 0 and (where.strides[axis] == 1 or where.sizes[axis] == 1)
    return forwards and equal(size(where.sizes[axis]), extent)


@helper
def covers(where: Window, x: Term) -> bool:
    """Whether the slice is all of `x`, in its order and of its rank."""
    shape = ranked_shape(x)
    return len(where.kept) == len(shape) and all(_spans(where, axis, each) for axis, each in enumerate(shape))


@helper
def same_elements(a: Window, b: Window) -> bool:
    return same_indices(a.offsets + a.sizes + a.strides, b.offsets + b.sizes + b.strides)


@helper
def same_slice(a: Window, b: Window) -> bool:
    """The same elements, in the same shape."""
    return same_elements(a, b) and same_indices(*([each.sizes[axis] for axis in each.kept] for each in (a, b)))


def _gap(a: Window, b: Window, axis: int) -> int | None:
    """How far after the end of `a` the start of `b` is."""
    if a.strides[axis] != 1 or b.strides[axis] != 1:
        return None
    return distance(total([size(a.offsets[axis]), size(a.sizes[axis])]), size(b.offsets[axis]))


def _box(where: Window) -> Box:
    return tuple(
        (offset + min((count - 1) * stride, 0), offset + max((count - 1) * stride, 0))
        if isinstance(offset, int) and isinstance(count, int) and isinstance(stride, int)
        else ANYWHERE
        for offset, count, stride in zip(where.offsets, where.sizes, where.strides)
    )


_INSERTIONS = Writes("tensor.insert_slice", 1, lambda write: _box(window(write)))


def without_insertions_beside(x: Term, where: Window) -> Term:
    """What a slice at this window can read in place of `x`."""
    return _INSERTIONS.skip(x, _box(where))


@helper
def composed(inner: Window, outer: Window) -> Window:
    """The slice `outer` of the slice `inner`, as one window."""
    offsets, sizes, strides = list(inner.offsets), list(inner.sizes), list(inner.strides)
    for axis, offset, count, stride in zip(inner.kept, outer.offsets, outer.sizes, outer.strides):
        offsets[axis] = _plus(offsets[axis], _times(offset, strides[axis]))
        sizes[axis], strides[axis] = count, _times(stride, strides[axis])
    return Window(tuple(offsets), tuple(sizes), tuple(strides), tuple(inner.kept[axis] for axis in outer.kept))


@helper
def relative(where: Window, part: Window) -> Window | None:
    """The window in the terms of a dense part of the same tensor, if it lies within that."""
    offsets = []
    for axis, stride in enumerate(where.strides):
        start = distance(size(part.offsets[axis]), size(where.offsets[axis]))
        count, room = size(where.sizes[axis]), size(part.sizes[axis])
        if start is None or start < 0 or part.strides[axis] != 1 or not isinstance(stride, int) or stride < 1:
            return None
        whole = start == 0 and stride == 1 and equal(count, room)
        if not whole and (count.number is None or room.number is None):
            return None
        if not whole and start + max((count.number or 0) - 1, 0) * stride >= (room.number or 0):
            return None
        offsets.append(start)
    if len(part.kept) != len(offsets):
        return None
    return replace(where, offsets=tuple(offsets))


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
    along = a.kept[axis]
    others = [[entries[:along] + entries[along + 1 :] for entries in (w.offsets, w.sizes, w.strides)] for w in (a, b)]
    if a.kept != b.kept or _gap(a, b, along) != 0 or not all(map(same_indices, *others)) or 0 in a.sizes:
        return None
    # An empty range may start anywhere, so the first one must be known to have elements.
    if not isinstance(a.sizes[along], int) and a.offsets[along] != 0:
        return None
    return replace(a, sizes=(*a.sizes[:along], _plus(a.sizes[along], b.sizes[along]), *a.sizes[along + 1 :]))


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
    sums = (zip(a.low, b.low), zip(a.high, b.high))
    return Padding(*(tuple(_plus(*pair, may_compute=True) for pair in pairs) for pairs in sums))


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
            if not _spans(where, axis, after):
                return None
            sizes[axis] = _entry(before)
    return replace(where, sizes=tuple(sizes)) if len(where.kept) == len(sizes) else None


@helper
def adds_nothing(pad: Term) -> bool:
    """No amount is negative, so a pad that keeps the shape adds nothing."""
    amounts, before, after = padding(pad), ranked_shape(pad.args[0]), ranked_shape(pad)
    axes = zip(amounts.low, amounts.high, before, after)
    return all((low, high) == (0, 0) or all_equal([old], [new]) for low, high, old, new in axes)
