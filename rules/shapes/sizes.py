"""The symbolic shape of every tensor, and the symbolic contents of every index and vector of indices.

A fact may rest on its term being free of undefined behaviour (a cast that fits, say), so rules that ask are `=>`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, kept_dimensions, merge
from congrue.engine.ir.types import INDEX, Shape, Type
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Analysis, Term, constant, term
from congrue.engine.views.writes import ANYWHERE, Box, Writes
from congrue.rules.linalg.inits import init_of
from congrue.rules.shapes import symbolic
from congrue.rules.shapes.symbolic import Dimension, Size, equal, number, product, total, unknown

Sizes = Sequence[Size]
Entry = int | Term  # of a list of sizes, offsets or strides

# A number below this means the same at both widths of `index`.
LARGEST_STATIC = 2**31
LONGEST_SEARCH = 64  # back through a chain of insertions at indices that are not constants
_LONGEST_VECTOR = 32


class Facts(NamedTuple):
    shape: Sizes | None = None  # where the rank is known
    contents: Sizes | None = None


def shape(tensor: Term) -> Sizes | None:
    return FACTS(tensor).shape


def ranked_shape(tensor: Term) -> Sizes:
    found = shape(tensor)
    if found is None:
        raise Declined("the rank is not known")
    return found


def contents(vector: Term) -> Sizes | None:
    return FACTS(vector).contents


def size(entry: Entry) -> Size:
    return number(entry) if isinstance(entry, int) else (contents(entry) or [unknown(entry)])[0]


def _listed(lists: Sequence[Shape], operands: Sequence[Term]) -> list[Sizes]:
    return [[size(entry) for entry in entries] for entries in merge(lists, operands)]


def _slice_shape(subject: Term) -> Sizes:
    _, sizes, _ = _listed([subject.attrs[name] for name in WINDOW], subject.args[1:])
    return [sizes[axis] for axis in kept_dimensions(subject.attrs["static_sizes"], subject.type.shape) or ()]


def _padded_shape(subject: Term) -> Sizes:
    low, high = _listed([subject.attrs[name] for name in PADDING], subject.args[1:])
    return [total(sizes) for sizes in zip(low, ranked_shape(subject.args[0]), high)]


def _joined_shape(subject: Term) -> Sizes:
    return [
        total(sizes) if axis == subject.attrs["dim"] else min(sizes, key=lambda each: each.number is None)
        for axis, sizes in enumerate(zip(*map(ranked_shape, subject.args)))
    ]


def _collapsed_shape(subject: Term) -> Sizes:
    sizes = ranked_shape(subject.args[0])
    return [product(sizes[axis] for axis in group) for group in subject.attrs["reassociation"]]


@helper
def shaped_operand(subject: Term) -> Term | None:
    """If this is an elementwise op, an operand that has its shape."""
    operands = subject.args if "elementwise" in subject.head.op.classes else ()
    # A `select` on one condition may choose between tensors of different shapes.
    return (
        operands[0] if operands and all(arg.type.kind == "tensor" and arg.type.rank != 0 for arg in operands) else None
    )


def _elementwise_shape(subject: Term) -> Sizes | None:
    operand = shaped_operand(subject)
    return shape(operand) if operand else None


def _dimension(subject: Term) -> Sizes | None:
    return _item(shape(subject.args[0]), subject.args[1:])


def _element(subject: Term) -> Sizes | None:
    return _item(contents(subject.args[0]), subject.args[1:])


def _item(sizes: Sizes | None, indices: Sequence[Term]) -> Sizes | None:
    position = size(indices[0]).number if len(indices) == 1 else None
    return [sizes[position]] if sizes and position is not None and 0 <= position < len(sizes) else None


def _difference(subject: Term) -> Sizes:
    return [total([size(subject.args[0]), product([number(-1), size(subject.args[1])])])]


def _affine(subject: Term) -> Sizes | None:
    try:
        return subject.attrs["map"].evaluate([*map(size, subject.args)], symbolic.RING, number)
    except KeyError:  # it divides
        return None


def _count(subject: Term) -> Sizes | None:
    extents = contents(subject.args[0])
    return None if extents is None else [product(extents)]


Transfer = Callable[[Term], Sizes | None]
_SHAPES: dict[str, Transfer] = {
    **dict.fromkeys(("tensor.cast", "tensor.bitcast"), lambda t: shape(t.args[0])),
    **dict.fromkeys(("tensor.insert", "tensor.insert_slice", "tensor.scatter"), lambda t: shape(t.args[1])),
    **dict.fromkeys(("tensor.empty", "tensor.generate"), lambda t: _listed([t.type.shape], t.args)[0]),
    "tensor.splat": lambda t: _listed([t.type.shape], t.args[1:])[0],
    "tensor.reshape": lambda t: contents(t.args[1]),
    "tensor.expand_shape": lambda t: _listed([t.attrs["static_output_shape"]], t.args[1:])[0],
    "tensor.collapse_shape": _collapsed_shape,
    "tensor.extract_slice": _slice_shape,
    "tensor.pad": _padded_shape,
    "tensor.concat": _joined_shape,
}
_SCALARS: dict[str, Transfer] = {
    **dict.fromkeys(("arith.addi", "index.add", "shape.add"), lambda t: [total(map(size, t.args))]),
    **dict.fromkeys(("arith.muli", "index.mul", "shape.mul"), lambda t: [product(map(size, t.args))]),
    **dict.fromkeys(("arith.subi", "index.sub"), _difference),
    **dict.fromkeys(("tensor.dim", "shape.dim"), _dimension),
    **dict.fromkeys(("tensor.extract", "shape.get_extent"), _element),
    "affine.apply": _affine,
    "shape.num_elements": _count,
}
_VECTORS: dict[str, Transfer] = {
    **dict.fromkeys(("tensor.cast", "shape.to_extent_tensor"), lambda t: contents(t.args[0])),
    "tensor.from_elements": lambda t: [*map(size, t.args)],
    "shape.shape_of": lambda t: shape(t.args[0]),
}


def _shape_transfer(subject: Term) -> Transfer | None:
    if subject.type.kind != "tensor" or subject.type.is_static:
        return None
    if init := init_of(subject):
        return lambda _: shape(init)
    return _elementwise_shape if "elementwise" in subject.head.op.classes else _SHAPES.get(subject.key)


def _contents_transfer(subject: Term) -> Transfer | None:
    type = subject.type
    if type is INDEX:
        return _SCALARS.get(subject.key)
    return _VECTORS.get(subject.key) if type.is_index and type.kind == "tensor" and type.rank == 1 else None


def _named(found: Size | None, source: Term | Dimension) -> Size:
    if found is None or found.length > symbolic.LONGEST_FORMULA:
        return unknown(source)
    return found if found.source and isinstance(source, Dimension) else found._replace(source=source)


def _shape_of(subject: Term) -> Sizes | None:
    type, transfer = subject.type, _shape_transfer(subject)
    found = transfer(subject) if transfer else None
    if type.kind != "tensor" or not type.is_ranked:
        return found
    known = found if found is not None and len(found) == type.rank else [None] * len(type.shape)
    return [
        _named(each, Dimension(subject, axis)) if static is None else number(static)
        for axis, (static, each) in enumerate(zip(type.shape, known))
    ]


def _is_short_vector(type: Type) -> bool:
    return type.rank == 1 and type.shape[0] <= _LONGEST_VECTOR


def _contents_of(subject: Term) -> Sizes | None:
    type = subject.type
    value = subject.attrs["shape"] if subject.key == "shape.const_shape" else subject.constant
    if value and type is INDEX and value.value is not None:
        return [number(int(value.value))]
    if value and value.is_decoded and value.type.is_integer and _is_short_vector(value.type):
        return [*map(number, value.array().tolist())]
    if type.kind == "tensor" and type.shape == (0,):
        return []
    transfer = _contents_transfer(subject)
    found = transfer(subject) if transfer else None
    return [_named(found[0] if found else None, subject)] if type is INDEX else found


FACTS: Analysis[Facts] = Analysis(
    lambda subject: Facts(_shape_of(subject), _contents_of(subject)),
    depends=lambda subject: bool(_shape_transfer(subject) or _contents_transfer(subject)),
)


def static(found: Size) -> int | None:
    """The number that a type or an attribute can hold in its place."""
    return found.number if found.number is not None and abs(found.number) < LARGEST_STATIC else None


def as_term(found: Size, may_measure: bool = False) -> Term:
    """A constant, or a value of the program; with `may_measure` also a new `tensor.dim`."""
    if found.number is not None:
        return constant(INDEX, found.number)
    if isinstance(found.source, Term):
        return found.source
    if found.source is None or not may_measure:
        raise Declined("the program does not have this size as a value")
    return term("tensor.dim", found.source.tensor, constant(INDEX, found.source.axis))


def all_equal(first: Sizes | None, second: Sizes | None) -> bool:
    return first is not None and second is not None and len(first) == len(second) and all(map(equal, first, second))


@helper
def known_rank(tensor: Term) -> int:
    return len(ranked_shape(tensor))


@helper
def known_shape(tensor: Term) -> Shape:
    """Its type's shape, with every size that turns out to be a number."""
    return tuple(map(static, ranked_shape(tensor)))


@helper
def known_extents(vector: Term) -> tuple[int, ...] | None:
    """The numbers in a vector of indices, if all are known."""
    found = contents(vector)
    numbers = tuple(each.number for each in found or () if each.number is not None)
    return numbers if found is not None and len(numbers) == len(found) else None


@helper
def simpler_dimension(tensor: Term, axis: int) -> Term | None:
    """This size as a constant, as a value that the program has, or as a dimension of an earlier tensor."""
    found = ranked_shape(tensor)[axis] if axis >= 0 else None
    if found is None or (found.number is None and found.source == Dimension(tensor, axis)):
        return None
    return as_term(found, may_measure=True)


@helper
def simpler_count(extents: Term) -> Term | None:
    """The product of a vector of indices, where that is a constant or just one of them."""
    found = contents(extents)
    return None if found is None else as_term(product(found), may_measure=True)


@helper
def size_operands(tensor: Term) -> list[Term]:
    """Values that the program has for the dynamic sizes of this tensor's type."""
    return [as_term(each) for each, fixed in zip(ranked_shape(tensor), tensor.type.shape) if fixed is None]


@helper
def same_shape(first: Term, second: Term) -> bool:
    return all_equal(shape(first), shape(second))


@helper
def same_extents(first: Term, second: Term) -> bool:
    return first is second or all_equal(contents(first), contents(second))


@helper
def same_indices(first: Sequence[Entry], second: Sequence[Entry]) -> bool:
    return all_equal([*map(size, first)], [*map(size, second)])


def distance(start: Size, end: Size) -> int | None:
    """`end - start`, where that is a small number whatever the unknowns are."""
    guess = symbolic.probable_difference(end, start)
    return guess if abs(guess) < LARGEST_STATIC and equal(end, total([start, number(guess)])) else None


def _point(indices: Sequence[Term]) -> Box:
    return tuple(ANYWHERE if (at := static(size(each))) is None else (at, at) for each in indices)


_INSERTIONS = Writes("tensor.insert", 1, lambda write: _point(write.args[2:]))


@helper
def element_inserted(x: Term, indices: Sequence[Term]) -> Term | None:
    """The value that a chain of `tensor.insert` leaves at these indices, if one of them is known to put it there."""
    point = _point(indices)
    for _ in range(LONGEST_SEARCH):
        x = _INSERTIONS.skip(x, point)
        if x.key != "tensor.insert":
            break
        if same_indices(x.args[2:], indices):
            return x.args[0]
        if not any(distance(size(a), size(b)) for a, b in zip(x.args[2:], indices)):
            break
        x = x.args[1]
    return None


@helper
def loosens(cast: Term) -> bool:
    """Whether a cast only forgets: the rank, or some static sizes."""
    source, result = cast.args[0].type, cast.type
    sizes_kept = source.is_ranked and all(after in (None, before) for before, after in zip(source.shape, result.shape))
    return source.encoding == result.encoding and (sizes_kept or not result.is_ranked)


@helper
def sharpened(cast: Term) -> Shape | None:
    """The shape that a cast's two types give together, where that says more than its operand's."""
    source = cast.args[0].type
    if not cast.type.is_ranked or source.encoding != cast.type.encoding:
        return None
    both = [a if a is not None else b for a, b in zip(source.shape, cast.type.shape)]
    joined = tuple(both) if source.is_ranked else cast.type.shape
    return joined if not source.is_ranked or joined != source.shape else None


@helper
def resized(maker: Term, sizes: Shape) -> Term:
    """A `tensor.empty`, `splat` or `generate` again, with more of its sizes static."""
    first, before = (1 if maker.key == "tensor.splat" else 0), maker.type.shape
    (entries,) = merge([before], maker.args[first:])
    dynamic = [entry for entry, size in zip(entries, sizes) if size is None]
    operands = (*maker.args[:first], *dynamic, *maker.args[first + before.count(None) :])
    return term(maker.key, *operands, type=maker.type.with_shape(sizes), **maker.attrs)
