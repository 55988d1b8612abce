"""The types, samples and axis maps of the TOSA ops that rules may build. They describe static shapes only."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.types import I1, Type, parse_type
from congrue.engine.ops import Attrs, Sample, require
from congrue.engine.ops.axes import REPEATED, AxisMap, along, as_asked

if TYPE_CHECKING:
    from random import Random

# The elements to draw. An op takes any of the same kinds.
FLOATS, INTEGERS, BOOLEANS = ("f32", "f32", "f16", "bf16"), ("i32", "i32", "i16", "i8"), ("i1",)
NUMBERS = FLOATS + INTEGERS
ANY = NUMBERS + BOOLEANS


def shape_type(length: int) -> Type:
    return parse_type(f"!tosa.shape<{length}>")


def _kind(type: Type) -> str:
    return "bool" if type.is_bool else type.element.kind


def require_static(*tensors: Type | None, like: Sequence[str] = ANY) -> None:
    kinds = {_kind(parse_type(each)) for each in like}
    for each in tensors:
        require(each and each.kind == "tensor" and each.size and not each.encoding, "expected a static tensor")
        require(each and _kind(each) in kinds, "wrong kind of element")


def sample_tensor(random: Random, wanted: Type | None, elements: Sequence[str], least_rank: int = 0) -> Type:
    shape = wanted.shape if wanted else [size or 1 for size in sampling.shape(random, least_rank=least_rank)]
    is_kept = wanted is not None and wanted.element.text in elements
    return types.tensor(shape, wanted.element if wanted and is_kept else parse_type(random.choice(elements)))


def broadcasting(
    count: int,
    elements: Sequence[str],
    gives: Callable[[Type], Type] | None = lambda element: element,
    *,
    has_condition: bool = False,
    extras: Callable[[Type], Sequence[Type]] = lambda element: (),
    attrs: Callable[[Random, Type], dict[str, Any]] = lambda random, element: {},
) -> dict[str, Any]:
    """For an elementwise op. Its first `count` operands have one rank, and a size of 1 in them is repeated.

    `gives` is the result's element for the operands', or None where any will do. `extras` are those of the further
    operands, which hold one number each.
    """

    def infer(own: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        data, element = operands[:count], operands[count - 1].element
        require_static(*data[has_condition:], like=elements)
        require_static(*data[:has_condition], like=BOOLEANS)
        require(all(each.element is element for each in data[has_condition:]), "the elements differ in type")
        require(list(operands[count:]) == [types.tensor([1], each) for each in extras(element)], "expected one number")
        require(len({each.rank for each in data}) == 1, "the ranks differ")
        columns = [set(sizes) - {1} for sizes in zip(*(each.shape for each in data))]
        require(all(len(sizes) < 2 for sizes in columns), "the shapes do not broadcast")
        bounds = [own[name].type for name in ("min_val", "max_val") if name in own]
        require(all(each is element for each in bounds), "the bounds differ in type")
        if gives is None:
            require_static(wanted)
        result = gives(element) if gives else (wanted or element).element
        return types.tensor([min(sizes, default=1) for sizes in columns], result)

    def sample(random: Random, wanted: Type | None) -> Sample:
        whole = sample_tensor(random, wanted, elements)
        element, full = whole.element, [random.randrange(count) for _ in whole.shape]
        shapes = [
            [size if full[axis] == at or random.random() < 0.7 else 1 for axis, size in enumerate(whole.shape)]
            for at in range(count)
        ]
        data = [types.tensor(shape, I1 if has_condition and not at else element) for at, shape in enumerate(shapes)]
        result = whole.with_element(gives(element)) if gives else sample_tensor(random, wanted or whole, ANY)
        return Sample(attrs(random, element), [*data, *(types.tensor([1], each) for each in extras(element))], result)

    def axes(head: Head) -> AxisMap | None:
        if head.operand_types[0].is_float and head.type.is_integer and gives is None:
            return None  # It makes poison of a NaN, on which a view that came after it would be undefined.
        shape = head.type.shape
        labels = [
            tuple([axis if size == shape[axis] else REPEATED for axis, size in enumerate(each.shape)])
            for each in head.operand_types[:count]
        ]
        return AxisMap(tuple(labels), len(shape), order=as_asked, is_positional=True)

    return {"infer": infer, "sample": sample, "axes": axes}


def along_axis(elements: Sequence[str], size: Callable[[Sequence[int]], int], most: int = 1) -> dict[str, Any]:
    """For an op of up to `most` operands that works along its `axis`. `size` gives the result's there."""

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        require_static(*operands, like=elements)
        axis, first = attrs["axis"], operands[0]
        require(0 <= axis < len(first.shape), "no such axis")
        others = {(each.element, each.rank, *each.shape[:axis], *each.shape[axis + 1 :]) for each in operands}
        require(len(others) == 1, "the operands disagree")
        own = size([each.shape[axis] or 0 for each in operands])
        return first.with_shape([*first.shape[:axis], own, *first.shape[axis + 1 :]])

    def sample(random: Random, wanted: Type | None) -> Sample:
        like = sample_tensor(random, wanted, elements, least_rank=1)
        axis = random.randrange(len(like.shape))
        shapes = [[*like.shape[:axis], random.randint(1, 3), *like.shape[axis + 1 :]] for _ in range(most)]
        operands = list(map(like.with_shape, shapes[: random.randint(1, most)]))
        return Sample({"axis": axis}, operands, infer({"axis": axis}, operands, None))

    return {"infer": infer, "sample": sample, "axes": along("axis")}


def view_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    """Of a reshape or a slice. Only the type that is asked for tells what its shape operands hold."""
    source, *shapes = operands
    require_static(source, wanted)
    assert wanted is not None
    require(source.element is wanted.element, "the elements differ in type")
    require(all(each is shape_type(len(wanted.shape)) for each in shapes), "a shape has another length")
    if len(shapes) == 1:
        require(source.size == wanted.size, "the numbers of elements differ")
    else:
        fits = all((part or 0) <= (whole or 0) for part, whole in zip(wanted.shape, source.shape))
        require(source.rank == wanted.rank != 0 and fits, "the slice does not fit")
    return wanted
