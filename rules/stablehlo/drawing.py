"""Left sides for the verifier, drawn at random: siblings, mosaics, indices that count, masks and logic."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from random import Random
from typing import Any

from congrue.engine.dialects.stablehlo.indexing import (
    as_gather,
    as_scatter,
    gathered_shape,
    overwriting,
    scattered_sizes,
)
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I1, I32, Type, parse_type, tensor
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.ops import IllTyped, lookup, require
from congrue.engine.parts.reads import sliced
from congrue.engine.terms import Term, leaf, term
from congrue.engine.views.spans import Span, everything
from congrue.engine.views.stablehlo import around
from congrue.rules.stablehlo.examples import closed

_DIRECTIONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
_STEPS = (
    "add subtract multiply maximum negate select convert reduce reduce dot_general dot_general reduce_window "
    "convolution gather reverse pad transpose reshape broadcast_in_dim concatenate"
)


def _random() -> Random:
    return EXAMPLE_RANDOM.get(Random(0))


def _op(name: str, *args: Term, **attrs: Any) -> Term:
    return term(name if "." in name else f"stablehlo.{name}", *args, **attrs)


def _type(*ranks: int, sizes: Sequence[int] = (1, 2, 2, 3)) -> Type:
    random = _random()
    return tensor(
        [random.choice(sizes) for _ in range(random.choice(ranks))], parse_type(random.choice(("i32", "i8", "f32")))
    )


def _retried[Made](make: Callable[[], Made]) -> Made:
    for _ in range(20):
        with suppress(*MISFIT):
            return make()
    raise IllTyped("nothing that was drawn fits")


def _cut(type: Type, count: int) -> list[Term]:
    """Slices of one tensor: side by side, with gaps, overlapping, interleaved or backwards."""
    random, shape = _random(), list(type.shape)
    if is_stacked := not shape or random.random() < 0.5:
        shape.insert(axis := random.randint(0, len(shape)), 1)
    else:
        axis = random.randrange(len(shape))
    size = shape[axis]
    first, (gap, step) = random.choice((0, 0, 1)), random.choice([(size, 1)] * 3 + [(1, 1), (2, 1), (1, count)])
    x = leaf(type.with_shape([*shape[:axis], first + gap * count + step * (size - 1), *shape[axis + 1 :]]))
    spans = everything(tuple(shape))
    starts = range(first, first + gap * count, gap)[:: random.choice((1, 1, 1, -1))]
    parts = [sliced(x, (*spans[:axis], Span(at, size, step), *spans[axis + 1 :])) for at in starts]
    return [_op("reshape", each, type=type) for each in parts] if is_stacked else parts


def _siblings(type: Type, count: int, depth: int, name: str = "") -> list[Term]:
    random = _random()
    if depth <= 0:
        kind = random.choice(("cut",) * 6 + ("shared", "shared", "constants", "apart"))
        if kind == "constants":
            return [filled(type, random.choice((1, 2, 3))) for _ in range(count)]
        return (
            _cut(type, count)
            if kind == "cut"
            else [leaf(type) for _ in range(count)]
            if kind == "apart"
            else [leaf(type)] * count
        )

    def drawn() -> Any:
        head = draw_head(lookup(name or f"stablehlo.{random.choice(_STEPS.split())}"), random, type)  # type: ignore[arg-type]
        require(head.type is type and all(each.is_static and 0 < (each.size or 0) <= 64 for each in head.operand_types))
        return head

    head = _retried(drawn)
    operands = [
        _siblings(each, count, random.randrange(depth))
        if not at or (each.shape and random.random() < 0.5)
        else [leaf(each)] * count
        for at, each in enumerate(head.operand_types)
    ]
    return [Term(head, args) for args in zip(*operands)]


@helper
def some_sibling(op: str) -> Term:
    return _retried(lambda: _siblings(_type(1, 2, 2), 2, _random().choice((1, 1, 2)), op)[0])


@helper
def some_concatenation() -> Term:
    random, type = _random(), _type(1, 2, 2, 3)
    parts = _siblings(type, random.choice((2, 3, 3)), random.choice((0, 1, 1, 2)))
    axis = random.randrange(len(type.shape))
    if random.random() < 0.5:
        stacked = type.with_shape([*type.shape[:axis], 1, *type.shape[axis:]])
        parts = [_op("reshape", each, type=stacked) for each in parts]
    elif random.random() < 0.5:  # the parts of one result, in different sizes
        x, spans = (
            _siblings(type.with_shape([4 if at == axis else n for at, n in enumerate(type.shape)]), 1, 1)[0],
            everything(type.shape),
        )
        parts = [
            sliced(Term(x.head, x.args), (*spans[:axis], own, *spans[axis + 1 :])) for own in (Span(0, 1), Span(1, 3))
        ]
    return _op("concatenate", *parts, *[leaf(parts[0].type)] * (random.random() < 0.2), dimension=axis)


@helper
def some_sum(op: str) -> Term:
    random, type = _random(), _type(0, 1, 1, 2)
    if op in ("stablehlo.and", "stablehlo.or", "stablehlo.xor"):
        type = type.with_element(random.choice((I1, I32)))
    terms = _siblings(type, random.choice((3, 4)), random.choice((0, 0, 0, 1)))
    if op in ("stablehlo.add", "stablehlo.subtract") and random.random() < 0.5:
        terms = [_op("multiply", each, filled(type, random.choice((2, 3, -1)))) for each in terms]
    terms += [leaf(type)] * (random.random() < 0.3)
    return reduce(lambda a, b: _op(op, a, b), random.sample(terms, len(terms)))


def _corner(shape: Sequence[int], sizes: Sequence[int]) -> list[int]:
    return [_random().randint(0, whole - size) for whole, size in zip(shape, sizes)]


def _mosaic(type: Type, depth: int, values: dict[Any, Term], name: str = "") -> Term:
    """`values` has the inputs so far, which are used again."""
    random, shape = _random(), type.shape
    name = name or random.choice(
        ("concatenate", "pad", "dynamic_update_slice", "slice", "slice", "const")[: 6 * (depth > 0)] or [""]
    )
    smaller = type.with_shape([random.choice((size, random.randint(1, size))) for size in shape])
    if name.endswith("concatenate"):
        axis = max(range(len(shape)), key=lambda at: (shape[at] > 1, random.random()))
        cut = random.randint(1, max(1, shape[axis] - 1))
        types = [
            type.with_shape([*shape[:axis], size, *shape[axis + 1 :]]) for size in (cut, shape[axis] - cut) if size
        ]
        return _op(name, *[_mosaic(each, depth - 1, values) for each in types], dimension=axis)
    if name.endswith("pad"):
        value = random.choice((filled(type.with_shape(()), 1), _mosaic(type.with_shape(()), 0, values)))
        return _op(
            name,
            _mosaic(smaller, depth - 1, values),
            value,
            **around(_corner(shape, smaller.shape), smaller.shape, shape),
        )
    if name.endswith("update_slice"):
        starts = [filled(tensor((), I32), at) for at in _corner(shape, smaller.shape)]
        return _op(name, _mosaic(type, depth - 1, values), _mosaic(smaller, depth - 1, values), *starts)
    if name.endswith("slice"):
        x = _mosaic(type.with_shape([max(size, 4) for size in shape]), depth - 1, values)
        return sliced(x, list(map(Span, _corner(x.type.shape, shape), shape)))
    return filled(type, 1) if name else values.setdefault(type, leaf(type))


@helper
def some_mosaic(op: str) -> Term:
    return _mosaic(_type(1, 2, 2, sizes=(3, 3, 4)), _random().choice((2, 2, 3)), {}, op)


@helper
def some_block_op(op: str, x: Term, starts: Sequence[Term]) -> Term:
    """An update, a slice or a dynamic slice of x, at constants and at the given starts."""
    random = _random()
    sizes = [random.choice((size, 1, min(size, 2), min(size, 2))) for size in x.type.shape]
    if op == "stablehlo.slice":
        return sliced(x, list(map(Span, _corner(x.type.shape, sizes), sizes)))
    own = [random.choice((each, filled(each.type, random.choice((-1, 0, 1, 2, 2, 3))))) for each in starts]
    if op == "stablehlo.dynamic_slice":
        return _op(op, x, *own, slice_sizes=sizes)
    return _op(op, x, leaf(x.type.with_shape(sizes)), *own)


def _indexing() -> tuple[Term, Term, Struct, list[int]]:
    """An operand, indices that mostly count, a gather's dimension numbers, and the sizes of a slice."""
    import numpy as np

    random = _random()
    x = leaf(_type(1, 2, 2, sizes=(4, 6, 7)))
    rank, batch = len(x.type.shape), [random.choice((2, 2, 3, 1)) for _ in range(random.choice((0, 1, 1, 1, 2)))]
    indexed = random.sample(range(rank), random.randint(1, rank))
    sizes = [random.choice((1, 1, 2)) if at in indexed else size for at, size in enumerate(x.type.shape)]
    dropped = [at for at in range(rank) if sizes[at] == 1 and random.random() < 0.8]
    columns = np.full((len(indexed), *batch), random.choice((0, 0, 1, 1, 3, -1, 8)))
    for counts in np.indices(batch):
        step = random.choice((1, 1, 1, 2, 2, -1, 0))
        columns[random.randrange(len(indexed))] += step * counts - min(step, 0) * counts.max()
    vector = random.randint(0, len(batch))
    indices = np.moveaxis(columns, 0, vector)
    offsets = sorted(random.sample(range(len(batch) + rank - len(dropped)), rank - len(dropped)))
    numbers = Struct(
        offset_dims=offsets,
        collapsed_slice_dims=dropped,
        operand_batching_dims=(),
        start_indices_batching_dims=(),
        start_index_map=indexed,
        index_vector_dim=vector,
    )
    return x, filled(tensor(indices.shape, I32), indices), numbers, sizes


@helper
def some_counting_gather() -> Term:
    x, indices, numbers, sizes = _indexing()
    return _op("gather", x, indices, dimension_numbers=numbers, slice_sizes=sizes)


@helper
def some_body(x: Term, kind: str = "") -> Any:
    """`kind` is an op, "set", "new" for one that only reads the update, or "" for any."""
    old, new = (leaf(x.type.with_shape(())) for _ in range(2))
    kind = kind or _random().choice(("set", "new", "both", "stablehlo.add", "stablehlo.subtract"))
    scaled = _op("multiply", new, filled(new.type, 3))
    bodies = {"new": closed([old, new], [scaled]), "both": closed([old, new], [_op("subtract", scaled, old)])}
    return overwriting(x.type) if kind == "set" else bodies.get(kind, kind)


@helper
def some_scatter(kind: str = "", ground: Any = None, update: Any = None) -> Term:
    """With such a body. `ground` and `update` are numbers for operands that are to be splats."""
    random, (x, indices, numbers, sizes) = _random(), _indexing()
    type = x.type.with_shape(gathered_shape(numbers, sizes, x.type.shape, indices.type.shape))
    x, updates = (
        leaf(own) if number is None else filled(own, number) for own, number in ((x.type, ground), (type, update))
    )
    promise = random.random() < 0.3
    indices = leaf(indices.type) if promise and random.random() < 0.5 else indices
    return _op(
        "scatter",
        x,
        indices,
        updates,
        scatter_dimension_numbers=as_scatter(numbers),
        unique_indices=promise,
        body=some_body(x, kind),
    )


@helper
def scattered_again(first: Term, kind: str = "", update: Term | None = None) -> Term:
    attrs = {**first.attrs, "body": some_body(first, kind)}
    return _op("scatter", first, first.args[1], update or leaf(first.args[2].type), **attrs)


@helper
def gather_like(scatter: Term, x: Term) -> Term:
    """The gather of x that reads where a scatter writes."""
    numbers = as_gather(scatter.attrs["scatter_dimension_numbers"])
    sizes = scattered_sizes(numbers, len(x.type.shape), scatter.args[2].type.shape)
    return _op("gather", x, scatter.args[1], dimension_numbers=numbers, slice_sizes=sizes)


def _logic(name: str, depth: int, atom: Callable[[], Term]) -> Term:
    name = name or _random().choice(("and", "and", "or", "not", "") if depth else [""])
    if not name or name.endswith("compare"):
        return atom()
    count = 1 if name.endswith("not") else 3 if name.endswith("select") else 2
    return _op(name, *[_logic("", depth - 1, atom) for _ in range(count)])


@helper
def some_mask(op: str) -> Term:
    random, type = _random(), _type(1, 2, sizes=(3, 4)).with_element(parse_type(_random().choice(("i32", "ui8"))))

    def atom() -> Term:
        counts = _op("iota", iota_dimension=random.randrange(len(type.shape)), type=type)
        counts = random.choice((counts, _op("subtract", filled(type, 3), counts), _op("add", counts, counts)))
        sides = random.sample([counts, filled(type, random.randrange(5))], 2)
        return _op("compare", *sides, comparison_direction=random.choice(_DIRECTIONS))

    return _logic(op, 1, atom)


@helper
def some_logic(*ops: str) -> list[Term]:
    """Booleans that are made of the same few others, and of comparisons of the same numbers."""
    random, type = _random(), parse_type(_random().choice(("tensor<i8>", "tensor<ui8>", "tensor<2xf16>")))
    x, y, p, q = leaf(type), leaf(type), leaf(type.with_element(I1)), leaf(type.with_element(I1))

    def compared() -> Term:
        other = y if random.random() < 0.3 else filled(type, random.choice((0, 1, 5, -1)))
        return _op("compare", *random.sample([x, other], 2), comparison_direction=random.choice(_DIRECTIONS))

    atom = random.choice((compared, lambda: random.choice((p, q))))
    return [_logic(op, 2, atom) for op in ops]
