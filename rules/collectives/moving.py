"""Exchanging a collective with a local op. The local op must leave whole the dimensions that the collective cuts."""

from collections.abc import Callable
from typing import Any

from congrue.engine.communication.collectives import SCHEMES, combiner
from congrue.engine.dialects.tensor.mixed import kept_dimensions
from congrue.engine.ir.types import Shape, Type
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.monoids import MONOIDS
from congrue.engine.terms import Term
from congrue.engine.views.reshapes import same_start
from congrue.rules.collectives.laws import Attributes

_RESHAPES = ("stablehlo.reshape", "tensor.collapse_shape", "tensor.expand_shape")


def _forward(local: Term, dimension: int) -> int | None:
    """Where a dimension of the operand is in the result, if it is still whole."""
    source, attrs = local.args[0].type.shape, local.attrs
    if local.key in _RESHAPES:
        return same_start(source, local.type.shape, dimension)
    if "permutation" in attrs:
        return attrs["permutation"].index(dimension)
    if "dimensions" in attrs:
        reduced = attrs["dimensions"]
        return None if dimension in reduced else dimension - sum(each < dimension for each in reduced)
    if local.key == "stablehlo.slice":
        window = [attrs[name][dimension] for name in ("start_indices", "limit_indices", "strides")]
        return dimension if window == [0, source[dimension], 1] else None
    if local.key == "tensor.extract_slice":
        window = [attrs[name][dimension] for name in ("static_offsets", "static_sizes", "static_strides")]
        kept = kept_dimensions(attrs["static_sizes"], local.type.shape) or ()
        is_whole = window == [0, source[dimension], 1] and source[dimension] is not None
        return kept.index(dimension) if is_whole and dimension in kept else None
    return dimension


def _backward(local: Term, dimension: int) -> int | None:
    """Which dimension of the operand one of the result is."""
    source, attrs = local.args[0].type.shape, local.attrs
    if local.key in _RESHAPES:
        return same_start(local.type.shape, source, dimension)
    if "broadcast_dimensions" in attrs:
        places = enumerate(attrs["broadcast_dimensions"])
        return next((i for i, at in places if at == dimension and source[i] == local.type.shape[at] is not None), None)
    return attrs["permutation"][dimension] if "permutation" in attrs else dimension


def _renumbered(collective: Term, local: Term, place: Callable[[Term, int], int | None]) -> Attributes:
    scheme = SCHEMES.get(collective.key)
    if scheme and scheme.split and scheme.groups(collective.attrs).size is None and local.key in _RESHAPES:
        raise Declined("the group's size is not known, so it may not divide the reshaped dimension")
    old = {name: collective.attrs[name] for name in (scheme.dimensions if scheme else ())}
    new = {name: place(local, dimension) for name, dimension in old.items()}
    if None in new.values() or len(set(new.values())) != len(set(old.values())):
        raise Declined("the local op does not keep the collective's dimension whole")
    return {**collective.attrs, **new}


def _resized(local: Term, before: Shape, after: Shape, result: Shape) -> Attributes:
    """The local op's attributes for an operand whose shape changes."""
    attrs = {
        name: value for name, value in local.attrs.items() if name != "flags" and name not in local.head.op.derived
    }
    for name in {"limit_indices", "static_sizes"}.intersection(attrs):
        if None in before and before != after:
            raise Declined("a size that the collective may change is dynamic")
        attrs[name] = [size if old == new else new for size, old, new in zip(attrs[name], before, after)]
    if "static_output_shape" in attrs:
        attrs["static_output_shape"] = result
    return attrs


@helper
def local_first(local: Term, collective: Term) -> tuple[Attributes, Type, Attributes]:
    """For local(collective(x)) the other way round: the local op's attributes and type, the collective's attributes."""
    attrs = _renumbered(collective, local, _forward)
    scheme = SCHEMES.get(collective.key)
    shape = scheme.operand_shape(attrs, local.type.shape) if scheme else local.type.shape
    resized = _resized(local, collective.type.shape, collective.args[0].type.shape, shape)
    return resized, local.type.with_shape(shape), attrs


@helper
def collective_first(collective: Term, local: Term) -> tuple[Attributes, Attributes]:
    """For collective(local(x)) the other way round: the attributes of each."""
    attrs = _renumbered(collective, local, _backward)
    return attrs, _resized(local, (), (), collective.type.shape)


def _splat_value(seed: Term) -> int | float | None:
    for each in seed.forms:
        source = each.args[0] if each.key in ("linalg.fill", "tensor.splat") else each
        if source.constant and source.type.element is seed.type.element:
            return source.constant.value
    return None


@helper
def may_repeat(seed: Term, op: Any) -> bool:
    """Whether the seed of a reduction is a constant that may enter once per device: a neutral one, or 0 in a sum."""
    name, value = combiner(op, seed.type), _splat_value(seed)
    if name is None or value is None:
        return False
    neutral = MONOIDS[name].neutral(seed.type)
    return MONOIDS[name].idempotent or value == neutral
