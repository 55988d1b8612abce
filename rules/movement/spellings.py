"""How each dialect spells a transpose, a reshape and a slice, so that a law about one is written once.

Each function that builds a view takes the name of its op, and gives the operand back if the view would do nothing.
"""

from congrue.engine.egraph.folder import MOST_FOLDED_ELEMENTS
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import INDEX, Shape
from congrue.engine.language.helpers import helper
from congrue.engine.ops import Attrs, require
from congrue.engine.terms import Term, term
from congrue.engine.views import spans as span_laws
from congrue.engine.views.reshapes import Dimensions
from congrue.engine.views.spans import Slice, Span, everything
from congrue.engine.views.stablehlo import bounds_of, spans_in
from congrue.rules.shapes.windows import Window, sliced, window


def _order_name(transpose: str) -> str:
    return "perms" if transpose == "tosa.transpose" else "permutation"


@helper
def order_of(transpose: Term) -> Dimensions:
    return tuple(transpose.attrs[_order_name(transpose.key)])


@helper
def ordering(transpose: str, order: Dimensions) -> Attrs:
    return {_order_name(transpose): order}


@helper
def transposed_by(transpose: str, x: Term, order: Dimensions) -> Term:
    if list(order) == sorted(order):
        return x
    inits = []
    if transpose == "linalg.transpose":
        require(x.type.is_static, "a size is dynamic")
        inits = [term("tensor.empty", type=x.type.with_shape([x.type.shape[axis] for axis in order]))]
    return term(transpose, x, *inits, **ordering(transpose, order))


@helper
def extents(numbers: Shape) -> Constant:
    require(None not in numbers, "a size is dynamic")
    return Constant.of(types.tensor([len(numbers)], INDEX), list(numbers))


@helper
def spells(values: Constant, shape: Shape) -> bool:
    """Whether a `tosa.const_shape` gives this shape. It may leave one size to be inferred."""
    wrong = [given for given, size in zip(values.array().tolist(), shape, strict=True) if given != size]
    return wrong in ([], [-1])


@helper
def is_from_tosa(x: Term) -> bool:
    """Whether it has elements, and no poison in a program that has only TOSA. A cast makes poison of a NaN."""
    is_cast = x.key == "tosa.cast" and x.args[0].type.is_float and x.type.is_integer
    return bool(x.type.size) and (x.key == "leaf" or (x.head.op.name.startswith("tosa.") and not is_cast))


def _tosa_shape(numbers: Shape) -> Term:
    return term("tosa.const_shape", values=extents(numbers))


@helper
def reshaped_by(reshape: str, x: Term, shape: Shape) -> Term:
    if tuple(shape) == x.type.shape:
        return x
    sizes = [_tosa_shape(shape)] if reshape == "tosa.reshape" else []
    return term(reshape, x, *sizes, type=x.type.with_shape(shape))


@helper
def spans_of(part: Term) -> Slice:
    if part.key == "tensor.extract_slice":
        return window(part).spans
    if part.key == "stablehlo.slice":
        return spans_in(part.attrs)
    if part.key == "tosa.slice":
        require(part.args[1].key == "tosa.const_shape", "the start is not a constant")
        starts = part.args[1].attrs["values"].array().tolist()
    else:
        starts = [*part.attrs["offsets"], *[0] * len(part.type.shape)]
    found = tuple(map(Span, starts, part.type.shape))
    require(all(0 <= span.start <= room - span.size for span, room in zip(found, part.args[0].type.shape)))
    return found


@helper
def sliced_by(slice: str, x: Term, spans: Slice) -> Term:
    if tuple(spans) == everything(x.type.shape):
        return x
    if slice == "tensor.extract_slice":
        return sliced(x, Window.of(spans, range(len(spans))))
    if slice == "stablehlo.slice":
        return term(slice, x, **bounds_of(spans))
    starts, sizes, steps = zip(*spans)
    require(set(steps) == {1}, "this slice has no strides")
    if slice == "tosa.slice":
        return term(slice, x, _tosa_shape(starts), _tosa_shape(sizes), type=x.type.with_shape(sizes))
    return term(slice, x, offsets=starts, sizes=sizes, strides=steps)


@helper
def composed_spans(inner: Term, outer: Term) -> Slice:
    return tuple(map(span_laws.composed, spans_of(inner), spans_of(outer)))


@helper
def inserted_spans(write: Term) -> Slice:
    """The window of a `vector.insert_strided_slice`."""
    offsets, sizes = write.attrs["offsets"], write.args[0].type.shape
    return tuple(map(Span, offsets, (1,) * (len(offsets) - len(sizes)) + sizes))


@helper
def within_insertion(part: Term, write: Term) -> Slice | None:
    found = [span_laws.relative(*pair) for pair in zip(spans_of(part), inserted_spans(write))]
    return None if None in found else tuple(filter(None, found))


@helper
def misses_insertion(part: Term, write: Term) -> bool:
    pairs = zip(spans_of(part), inserted_spans(write))
    return any(a.start + a.size <= b.start or b.start + b.size <= a.start for a, b in pairs)


@helper
def moved_values(view: Term, values: Constant) -> Constant | None:
    """The view of a constant, if that is a splat or small."""
    if not (values.is_decoded and view.type.is_static):
        return None
    if values.bits is not None or (view.type.size or 0) > MOST_FOLDED_ELEMENTS:
        return values.repeated(view.type)
    array = values.array()
    if view.key.endswith("transpose"):
        array = array.transpose(order_of(view))
    elif view.key.endswith("slice"):
        array = array[tuple([slice(span.start, span.start + span.size) for span in spans_of(view)])]
    return Constant.of(view.type, array.reshape(view.type.shape))
