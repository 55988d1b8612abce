"""The symbolic shape of every tensor, and the symbolic contents of every index and vector of indices.

Exporters compute sizes in `i64`, so those have contents too. A fact may rest on its term being free of undefined
behaviour (a cast that fits, say), so rules that ask are `=>`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from congrue.engine.analysis import symbolic
from congrue.engine.analysis.size_bounds import fitting_bounds
from congrue.engine.analysis.symbolic import Dimension, Size, equal, number, product, total, unknown
from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, kept_dimensions, merge
from congrue.engine.ir.types import I64, INDEX, Shape, Type
from congrue.engine.language.helpers import Declined
from congrue.engine.ops.axes import axis_map
from congrue.engine.ops.inits import init_of
from congrue.engine.terms import Analysis, Term

Sizes = Sequence[Size]
Entry = int | Term  # of a list of sizes, offsets or strides

_LONGEST_VECTOR = 32
_COUNTERS = (INDEX, I64)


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


def all_equal(first: Sizes | None, second: Sizes | None) -> bool:
    return first is not None and second is not None and len(first) == len(second) and all(map(equal, first, second))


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


def _mapped_shape(subject: Term) -> Sequence[Size | None] | None:
    """A free axis has the size of each operand's axis that runs along it."""
    if (axes := axis_map(subject.head)) is None:
        return None
    pairs = [pair for at, arg in enumerate(subject.args) for pair in zip(axes.places(at), shape(arg) or ())]
    return [*map(dict(reversed(pairs)).get, range(axes.rank))]


def _dimension(subject: Term) -> Sizes | None:
    return _item(shape(subject.args[0]), subject.args[1:])


def _element(subject: Term) -> Sizes | None:
    return _item(contents(subject.args[0]), subject.args[1:])


def _item(sizes: Sizes | None, indices: Sequence[Term]) -> Sizes | None:
    position = size(indices[0]).number if len(indices) == 1 else None
    return [sizes[position]] if sizes and position is not None and 0 <= position < len(sizes) else None


def _difference(subject: Term) -> Sizes:
    return [total([size(subject.args[0]), product([number(-1), size(subject.args[1])])])]


def _shifted(subject: Term) -> Sizes | None:
    amount = size(subject.args[1]).number
    return None if amount not in range(31) else [product([size(subject.args[0]), number(1 << (amount or 0))])]


def _quotient(subject: Term) -> Sizes | None:
    """A divisor of 0 is undefined, so a factor cancels unless a side has wrapped."""
    sides = [*map(size, subject.args)]
    found = symbolic.quotient(*sides)
    is_exact = found and all((bounds := fitting_bounds(each, subject.type)) and bounds[0] >= 0 for each in sides)
    return [found] if found and is_exact else None


def _cast(subject: Term) -> Sizes | None:
    """To cut off bits keeps the ring laws. To extend a sign does so only for a number that has not wrapped."""
    (source,) = subject.args
    is_kept = source.type is I64 or (source.type is INDEX and fitting_bounds(size(source), INDEX))
    return [size(source)] if is_kept else None


def broadcast_sizes(shapes: Sequence[Sizes | None]) -> Sizes | None:
    """What these shapes broadcast to, if they are sure to."""
    known = [each for each in shapes if each is not None]
    found = []
    for axis in range(-max(map(len, known), default=0), 0):
        first, *others = [each[axis] for each in known if len(each) >= -axis and each[axis].number != 1] or [number(1)]
        if not all(equal(first, other) for other in others):
            return None
        found.append(first)
    return found if len(known) == len(shapes) else None


def _affine(subject: Term) -> Sizes | None:
    try:
        return subject.attrs["map"].evaluate([*map(size, subject.args)], symbolic.RING, number)
    except KeyError:  # it divides
        return None


def _count(subject: Term) -> Sizes | None:
    extents = contents(subject.args[0])
    return None if extents is None else [product(extents)]


Transfer = Callable[[Term], Sequence[Size | None] | None]
_SHAPED_BY_LAST_OPERAND = (
    "tensor.reshape", "stablehlo.dynamic_reshape", "stablehlo.dynamic_broadcast_in_dim", "stablehlo.dynamic_iota",
)  # fmt: skip
_SHAPES: dict[str, Transfer] = {
    **dict.fromkeys(("tensor.cast", "tensor.bitcast"), lambda t: shape(t.args[0])),
    **dict.fromkeys(("tensor.insert", "tensor.insert_slice", "tensor.scatter"), lambda t: shape(t.args[1])),
    **dict.fromkeys(("tensor.empty", "tensor.generate"), lambda t: _listed([t.type.shape], t.args)[0]),
    "tensor.splat": lambda t: _listed([t.type.shape], t.args[1:])[0],
    **dict.fromkeys(_SHAPED_BY_LAST_OPERAND, lambda t: contents(t.args[-1])),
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
    **dict.fromkeys(("arith.shli", "index.shl"), _shifted),
    **dict.fromkeys(("arith.divsi", "arith.divui", "arith.floordivsi", "index.divs", "index.divu"), _quotient),
    **dict.fromkeys(("arith.index_cast", "index.casts"), _cast),
    "affine.apply": _affine,
    "shape.num_elements": _count,
}
_VECTORS: dict[str, Transfer] = {
    **dict.fromkeys(("tensor.cast", "shape.to_extent_tensor"), lambda t: contents(t.args[0])),
    "tensor.from_elements": lambda t: [*map(size, t.args)],
    "shape.shape_of": lambda t: shape(t.args[0]),
    "shape.broadcast": lambda t: broadcast_sizes([*map(contents, t.args)]),
}


def _shape_transfer(subject: Term) -> Transfer | None:
    if subject.type.kind != "tensor" or subject.type.is_static:
        return None
    if init := init_of(subject):
        return lambda _: shape(init)
    if "elementwise" in subject.head.op.classes:
        return _elementwise_shape
    return _SHAPES.get(subject.key, _mapped_shape if subject.head.op.axes else None)


def _contents_transfer(subject: Term) -> Transfer | None:
    type = subject.type
    if type in _COUNTERS:
        return _SCALARS.get(subject.key)
    return _VECTORS.get(subject.key) if type.element in _COUNTERS and type.kind == "tensor" and type.rank == 1 else None


def _named(found: Size | None, source: Term | Dimension) -> Size:
    if found is None or found.length > symbolic.LONGEST_FORMULA:
        return unknown(source)
    is_index = isinstance(source, Term) and source.type is INDEX
    return found if found.source and not is_index else found._replace(source=source)


def _complete(found: Sequence[Size | None] | None) -> Sizes | None:
    return None if found is None or None in found else [each for each in found if each]


def _shape_of(subject: Term) -> Sizes | None:
    type, transfer = subject.type, _shape_transfer(subject)
    found = transfer(subject) if transfer else None
    if type.kind != "tensor" or not type.is_ranked:
        return _complete(found)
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
    if value and type in _COUNTERS and value.value is not None:
        return [number(int(value.value))]
    if value and value.is_decoded and value.type.is_integer and _is_short_vector(value.type):
        return [*map(number, value.array().tolist())]
    if type.kind == "tensor" and type.shape == (0,):
        return []
    transfer = _contents_transfer(subject)
    found = transfer(subject) if transfer else None
    return [_named(found[0] if found else None, subject)] if type in _COUNTERS else _complete(found)


FACTS: Analysis[Facts] = Analysis(
    lambda subject: Facts(_shape_of(subject), _contents_of(subject)),
    depends=lambda subject: bool(_shape_transfer(subject) or _contents_transfer(subject)),
)
