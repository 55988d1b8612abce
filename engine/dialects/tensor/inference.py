"""Result types of the `tensor` ops, rejecting what MLIR's verifier rejects."""

from collections.abc import Sequence

from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, compatible, kept_dimensions, product, total
from congrue.engine.heads import Body
from congrue.engine.ir import types
from congrue.engine.ir.types import INDEX, Shape, Type
from congrue.engine.ops import Attrs, IllTyped, require

Operands = Sequence[Type]


def _tensor(type: Type | None) -> Type:
    if type is None or type.kind != "tensor":
        raise IllTyped("expected a tensor")
    return type


def _ranked(type: Type | None) -> Type:
    tensor = _tensor(type)
    require(tensor.is_ranked, "expected a ranked tensor")
    return tensor


def _indices(operands: Operands, count: int) -> None:
    require(len(operands) == count and all(each is INDEX for each in operands), f"expected {count} indices")


def _sizes(sizes: Sequence[int | None]) -> None:
    require(all(size is None or size >= 0 for size in sizes), "a size is negative")


def _yields(body: Body, result: Type) -> None:
    require(isinstance(body, Body), "expected a region")
    arguments = body.block.arguments
    _indices([each.type for each in arguments[: len(arguments) - body.captures]], len(result.shape))
    require([each.type for each in body.block.ops[-1].operands] == [result.element], "the region yields another type")


def cast(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    source, result = _tensor(operands[0]), _tensor(wanted)
    require(source.element is result.element and compatible(source, result), "the types are incompatible")
    return result


def bitcast(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    source, result = _tensor(operands[0]), _tensor(wanted)
    require({source.element.kind, result.element.kind} <= {"int", "float"}, "expected integers or floats")
    require(source.width == result.width and compatible(source, result), "the types are incompatible")
    return result


def rank(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _tensor(operands[0])
    return INDEX


def dim(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(_tensor(operands[0]).rank != 0, "the tensor has no dimensions")
    _indices(operands[1:], 1)
    return INDEX


def empty(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    result = _ranked(wanted)
    _indices(operands, result.shape.count(None))
    return result


def splat(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    result = empty(attrs, operands[1:], wanted)
    require(operands[0] is result.element and (result.is_integer or result.is_float), "expected a number of its type")
    return result


def generate(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    result = empty(attrs, operands, wanted)
    _yields(attrs["body"], result)
    return result


def from_elements(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(wanted or (operands and not operands[0].is_shaped), "the type must be given")
    result = _ranked(wanted or types.tensor([len(operands)], operands[0]))
    require(result.size == len(operands) and all(each is result.element for each in operands), "wrong elements")
    return result


def extract(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _indices(operands[1:], len(_ranked(operands[0]).shape))
    return operands[0].element


def insert(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(operands[0] is extract(attrs, operands[1:], None), "the element differs in type")
    return operands[1]


def reshape(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    source, shape, result = _tensor(operands[0]), _ranked(operands[1]), _tensor(wanted)
    require(shape.rank == 1 and shape.is_signless, "the shape is no vector of integers")
    require(source.element is result.element, "the elements differ in type")
    require(not result.is_ranked or shape.shape[0] == result.rank, "the shape's length is not the rank")
    require(source.size is None or result.size in (None, source.size), "the numbers of elements differ")
    return result


def _collapsed(groups: Sequence[Sequence[int]], shape: Shape) -> Shape:
    if groups:
        require(all(groups) and [axis for group in groups for axis in group] == list(range(len(shape))), "bad groups")
    else:
        require(all(size == 1 for size in shape), "only unit dimensions collapse to rank 0")
    return tuple(product([shape[axis] for axis in group]) for group in groups)


def collapse_shape(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    source = _ranked(operands[0])
    shape = _collapsed(attrs["reassociation"], source.shape)
    result = _ranked(wanted or types.tensor(shape, source.element))
    require(result.shape == shape and result.element is source.element, "the types do not correspond")
    return result


def expand_shape(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    source, sizes = _ranked(operands[0]), attrs["static_output_shape"]
    _sizes(sizes)
    _indices(operands[1:], sizes.count(None))
    result = _ranked(wanted or types.tensor(sizes, source.element))
    require(result.element is source.element and len(sizes) == result.rank, "the types do not correspond")
    require(all(size in (None, given) for size, given in zip(result.shape, sizes)), "the output shape differs")
    require(_collapsed(attrs["reassociation"], result.shape) == source.shape, "the types do not correspond")
    return result


def _window(attrs: Attrs, whole: Type, part: Type | None, indices: Operands) -> Type:
    lists = [attrs[name] for name in WINDOW]
    require(all(len(entries) == whole.rank for entries in lists), "expected one entry per dimension")
    _indices(indices, sum(entries.count(None) for entries in lists))
    _sizes(lists[0] + lists[1])
    for extent, offset, size, stride in zip(whole.shape, *lists):
        if extent is not None and offset is not None:
            last = offset if size is None or stride is None else offset + (size - 1) * stride
            require(offset < extent and (size == 0 or 0 <= last < extent), "the slice is out of bounds")
    part = _ranked(part or whole.with_shape(lists[1]))
    require(part.element is whole.element, "the elements differ in type")
    require(kept_dimensions(lists[1], part.shape) is not None, "the sizes do not give this type")
    return part


def extract_slice(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    return _window(attrs, _ranked(operands[0]), wanted, operands[1:])


def insert_slice(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _window(attrs, _ranked(operands[1]), operands[0], operands[2:])
    return operands[1]


def parallel_insert_slice(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    insert_slice(attrs, operands, None)
    return types.results(())


def pad(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    source, (low, high) = _ranked(operands[0]), (attrs[name] for name in PADDING)
    require(len(low) == len(high) == source.rank, "expected one entry per dimension")
    _indices(operands[1:], (low + high).count(None))
    require(all(each is None or each >= 0 for each in low + high), "padding is negative")
    shape = [total(sizes) for sizes in zip(low, source.shape, high)]
    _sizes(shape)
    result = _ranked(wanted or types.tensor(shape, source.element))
    require(result.element is source.element and result.rank == source.rank, "the types do not correspond")
    require(all(size in (None, given) for size, given in zip(shape, result.shape)), "the padded shape differs")
    _yields(attrs["body"], result)
    return result


def concat(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    first, axis = _ranked(operands[0]), attrs["dim"]
    require(0 <= axis < len(first.shape), "no such dimension")
    require(all(_ranked(each).rank == first.rank and each.element is first.element for each in operands))
    shape = []
    for position, sizes in enumerate(zip(*(each.shape for each in operands))):
        known = set(sizes) - {None}
        require(position == axis or len(known) <= 1, "the shapes disagree")
        shape.append(total(sizes) if position == axis else min(known, default=None))
    inferred = types.tensor(shape, first.element)
    result = _ranked(wanted or inferred)
    require(result.element is first.element and compatible(result, inferred), "the types do not correspond")
    return result


def _gathered(whole: Type, indices: Type, axes: Sequence[int], part: Type | None) -> Type:
    require(_ranked(indices).is_signless and indices.shape[-1:] == (len(axes),), "wrong coordinates")
    require(axes and list(axes) == sorted(set(axes) & set(range(len(_ranked(whole).shape)))), "wrong dimensions")
    full = [*indices.shape[:-1], *(1 if axis in axes else size for axis, size in enumerate(whole.shape))]
    reduced = [*indices.shape[:-1], *(size for axis, size in enumerate(whole.shape) if axis not in axes)]
    require(part in (None, whole.with_shape(full), whole.with_shape(reduced)), "the types do not correspond")
    return part or whole.with_shape(full)


def gather(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    return _gathered(operands[0], operands[1], attrs["gather_dims"], wanted)


def scatter(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(attrs["unique"], "a scatter must be unique")
    _gathered(operands[1], operands[2], attrs["scatter_dims"], operands[0])
    return operands[1]
