"""Slices and reshapes, which tensors and memrefs spell alike, and the other ops of `tensor`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from congrue.engine import sampling
from congrue.engine.generation.steps.draft import Draft, block, step
from congrue.engine.generation.steps.scalars import mix
from congrue.engine.generation.steps.values import INDEX, Known, Val, commas, listed, product, types
from congrue.engine.ops import require


class Window(NamedTuple):
    text: str  # the offsets, sizes and strides
    like: Val


def _maybe_dynamic(d: Draft, number: int) -> int | Val:
    return d.exactly(number) if d.chance(d.hiding / 2) else number


def _known(each: int | Val) -> Known:
    return each if isinstance(each, int) else None


def window(d: Draft, x: Val, part: Val | None = None) -> Window:
    """A slice of `x` that may drop axes of size 1. With `part`, one of that type."""
    sizes = [d.choice(size, size, min(size, 1), d.random.randint(min(size, 1), size)) for size in x.sizes]
    kept = [n for n, size in enumerate(sizes) if size != 1 or d.chance(0.6)]
    hidden = {n for n in kept if d.chance(d.hiding / 2)}
    if part:
        kept = list(d.subset(x.rank, part.rank))
        sizes = [part.sizes[kept.index(n)] if n in kept else 1 for n in range(x.rank)]
        hidden = {kept[n] for n in part.hidden}
    require(all(size <= whole for size, whole in zip(sizes, x.sizes)), "it does not fit")
    offsets, strides = list[int | Val](), list[int | Val]()
    for size, whole in zip(sizes, x.sizes):
        stride = d.choice(1, 1, *(each for each in (2, 2, 3) if (size - 1) * each < whole))
        room = max(whole - max(size - 1, 0) * stride, 1)
        offsets.append(d.index(room) if d.chance(0.7 if d.depth else 0.2) else d.random.randrange(room))
        strides.append(_maybe_dynamic(d, stride))
    spelled = [d.exactly(size) if n in hidden else size for n, size in enumerate(sizes)]
    like = x.shaped(sizes, hidden).along(kept)
    if x.kind == "memref":
        *old, start = x.addressing
        moves = [start, *(product([_known(offset), stride]) for offset, stride in zip(offsets, old))]
        offset = None if None in moves else sum(filter(None, moves))
        like = like.but(layout=(*(product([old[n], _known(strides[n])]) for n in kept), offset))
    return Window(f"{listed(offsets)} {listed(spelled)} {listed(strides)}", like)


def cut(d: Draft, x: Val, where: Window) -> Val:
    op = "memref.subview" if x.kind == "memref" else "tensor.extract_slice"
    return d.emit(f"{op} {x}{where.text} : {x.type} to {where.like.type}", where.like)


def paste(d: Draft, part: Val, x: Val, where: Window) -> Val:
    return d.emit(f"tensor.insert_slice {part} into {x}{where.text} : {part.type} into {x.type}", x.but())


@step("tensor", "extract_slice")
@step("memref", "subview")
def slice_of(d: Draft, op: str) -> None:
    x = d.pick(op.partition(".")[0], range(1, 7))
    cut(d, x, window(d, x))


@step("tensor", "insert_slice")
def insert_slice(d: Draft, op: str) -> None:
    x = d.pick("tensor")
    if d.chance(0.45):
        sizes = [size + d.choice(0, 0, 1, 2, size) for size in x.sizes]
        if not sizes or d.chance(0.3):
            sizes.insert(0, d.size() or 1)
        whole = destination(d, d.hide(x.shaped(sizes)))
        paste(d, x, whole, window(d, whole, x))
        return
    where = window(d, x)
    if d.chance(0.5):  # the same place is read, changed and written
        cut(d, x, where)
        d.grow(d.choice(1, 1, 2))
    for _ in range(d.choice(1, 1, 2)):
        x = paste(d, d.get(where.like, 0.7), x, where)
        where = d.choice(where, window(d, x))
    if d.chance(0.3):
        cut(d, x, where)


def empty(d: Draft, like: Val) -> Val:
    return d.emit(f"tensor.empty({commas(d.extents(like))}) : {like.type}", like.but())


def filled(d: Draft, like: Val) -> Val:
    value = d.constant(like.scalar, 0) if d.chance(0.4) else d.get(like.scalar)
    text = f"linalg.fill ins({value} : {value.type}) outs({empty(d, like)} : {like.type}) -> {like.type}"
    return d.emit(text, like.but())


def destination(d: Draft, like: Val, is_read: bool = True) -> Val:
    if like.kind == "tensor" and not is_read and d.chance(0.6):
        return empty(d, like)
    return filled(d, like) if like.kind == "tensor" and d.chance(0.3) else d.get(like)


def _groups(lengths: Sequence[int]) -> list[list[int]]:
    return [list(range(*ends)) for ends in pairwise([sum(lengths[:n]) for n in range(len(lengths) + 1)])]


@step("tensor", "collapse_shape")
@step("memref", "collapse_shape")
def collapse(d: Draft, op: str) -> None:
    x = d.pick(op.partition(".")[0], range(2, 7))
    count = d.random.randint(0 if x.count == 1 and not x.hidden else 1, x.rank - 1)
    groups = _groups([1 + each for each in sampling.parts(d.random, x.rank - count, count)]) if count else []
    hidden = (n for n, group in enumerate(groups) if x.hidden.intersection(group))
    like = x.shaped((math.prod(x.sizes[n] for n in group) for group in groups), hidden)
    if x.layout:
        # The stride of a group is that of its last axis with more than one element.
        last = [[group[0], *(n for n in group if x.shape[n] != 1)][-1] for group in groups]
        like = like.but(layout=(*(x.layout[n] for n in last), x.layout[-1]))
    d.emit(f"{op} {x} {groups} : {x.type} into {like.type}", like)


@step("tensor", "expand_shape")
@step("memref", "expand_shape")
def expand(d: Draft, op: str) -> None:
    x = d.pick(op.partition(".")[0], range(1, 4))
    parts = [sampling.factors(d.random, size, d.choice(1, 2, 2, 3)) for size in x.sizes]
    groups = _groups(list(map(len, parts)))
    hidden = [n for axis in x.hidden for n in {d.choice(*groups[axis]), d.choice(*groups[axis])}]
    like = x.shaped((size for part in parts for size in part), hidden)
    if x.layout:
        strides = (
            product([stride, *like.shape[n + 1 : group[-1] + 1]])
            for stride, group in zip(x.layout, groups)
            for n in group
        )
        like = like.but(layout=(*strides, x.layout[-1]))
    sizes = listed(d.exactly(size) if n in like.hidden else size for n, size in enumerate(like.sizes))
    d.emit(f"{op} {x} {groups} output_shape {sizes} : {x.type} into {like.type}", like)


@step("tensor", "cast")
@step("memref", "cast")
def cast(d: Draft, op: str) -> None:
    x = d.pick(op.partition(".")[0], range(1, 7))
    layout = tuple(d.choice(each, None) for each in x.addressing) if x.kind == "memref" and d.chance(0.5) else x.layout
    d.op(op, [x], x.but(hidden=frozenset(d.subset(x.rank)), layout=layout))


@step("tensor", "dim")
@step("memref", "dim")
def dim(d: Draft, op: str) -> None:
    x = d.pick(op.partition(".")[0], range(1, 7))
    d.op(op, [x, d.index(x.rank)], INDEX)
    d.values.append(x)


@step("tensor", "pad")
def pad(d: Draft, op: str) -> None:
    x = d.pick("tensor", range(1, 5))
    low, high = ([d.choice(0, 0, 0, 1, 2) for _ in x.sizes] for _ in range(2))
    lows, highs = ([_maybe_dynamic(d, each) for each in side] for side in (low, high))
    hidden = x.hidden | {n for n in range(x.rank) if isinstance(lows[n], Val) or isinstance(highs[n], Val)}
    like = x.shaped(map(sum, zip(x.sizes, low, high)), hidden)
    place, value = [d.named(INDEX) for _ in x.sizes], d.get(x.scalar, 0.7)
    with d.region() as body:
        d.emit(f"tensor.yield {mix(d, place, x.element) if d.chance(0.15) else value} : {x.element}")
    fold = " nofold" if d.chance(0.1) else ""
    d.emit(f"{op} {x}{fold} low{listed(lows)} high{listed(highs)} {block(body, place)} : {x.type} to {like.type}", like)


@step("tensor", "concat")
def concat(d: Draft, op: str) -> None:
    x = d.pick("tensor", range(1, 7))
    axis = d.random.randrange(x.rank)
    parts = [x, *(destination(d, d.hide(x.resized(axis, d.size()))) for _ in range(d.choice(0, 1, 1, 2)))]
    d.random.shuffle(parts)
    like = x.resized(axis, sum(each.sizes[axis] for each in parts))
    like = like.but(hidden=like.hidden.union(*(each.hidden & {axis} for each in parts)))
    d.emit(f"{op} dim({axis}) {commas(parts)} : ({types(parts)}) -> {like.type}", like)


@step("tensor", "extract")
def extract(d: Draft, op: str) -> None:
    x = d.pick("tensor")
    d.op(op, [x, d.indices(x)], x.scalar)


@step("tensor", "insert")
def insert(d: Draft, op: str) -> None:
    x = d.pick("tensor")
    d.op(op, [d.get(x.scalar), x, d.indices(x)], x.but())


@step("tensor", "from_elements")
@step("vector", "from_elements")
def from_elements(d: Draft, op: str) -> None:
    like = d.draw_type(op.partition(".")[0], range(3))
    require(like.count <= 9, "it is too long")
    d.op(op, [d.get(like.scalar, 0.7) for _ in range(like.count)], like)


@step("tensor", "splat")
def splat(d: Draft, op: str) -> None:
    like = d.hide(d.draw_type("tensor"))
    d.op(op, [d.get(like.scalar), d.extents(like)], like)


@step("tensor", "generate")
def generate(d: Draft, op: str) -> None:
    like = d.hide(d.draw_type("tensor", range(1, 4)))
    place, sizes = [d.named(INDEX.but(below=size)) for size in like.sizes], d.extents(like)
    with d.region(*place) as body:
        read = [d.observed(x) for x in d.values[-8:] if x.kind == "memref"]
        d.emit(f"tensor.yield {mix(d, place + read, like.element)} : {like.element}")
    d.emit(f"{op} {commas(sizes)} {block(body, place)} : {like.type}", like)


@step("tensor", "reshape")
def reshape(d: Draft, op: str) -> None:
    x = d.pick("tensor")
    like = d.hide(x.shaped(sampling.factors(d.random, x.count, d.choice(1, 2, 3, x.rank or 1))))
    sizes = [d.exactly(size) for size in like.sizes]
    if x.rank and d.chance(0.4):
        order = d.permutation(x.rank)
        like, sizes = x.along(order), [d.extent(x, n) for n in order]
    d.op(op, [x, d.op("tensor.from_elements", sizes, Val("index", "tensor", (like.rank,)))], like)


@step("tensor", "gather")
def gather(d: Draft, op: str) -> None:
    x = d.pick("tensor", range(1, 4), static=True)
    axes, count = d.subset(x.rank, d.random.randint(1, x.rank)), d.size()
    numbers = [d.random.randrange(x.sizes[n]) for _ in range(count) for n in axes]
    places = d.constant(Val("index", "tensor", (count, len(axes))), numbers)
    like = x.shaped([count, *(1 if n in axes else size for n, size in enumerate(x.sizes))])
    d.emit(f"{op} {x}[{places}] gather_dims({list(axes)}) : ({types([x, places])}) -> {like.type}", like)


@step("tensor", "bufferization.materialize_in_destination")
def materialize(d: Draft, op: str) -> None:
    x = d.pick("tensor")
    d.op(op, [x, destination(d, x, is_read=False)], x.but())
