"""Exchanging a collective with a local op. The local op must leave whole the dimensions that the collective cuts."""

from collections.abc import Callable
from typing import Any

from congrue.engine.communication.collectives import SCHEMES, combiner
from congrue.engine.ir.types import Shape, Type
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops.reindexing import map_of, resized
from congrue.engine.terms import Term
from congrue.engine.views.reshapes import same_start
from congrue.rules.collectives.laws import Attributes

_RESHAPES = ("stablehlo.reshape", "tensor.collapse_shape", "tensor.expand_shape")


def _forward(local: Term, dimension: int) -> int | None:
    """Where a dimension of the operand is in the result, if it is still whole."""
    # A collective cuts a dimension into runs, so it also passes a reshape that keeps only where that one starts.
    if local.key in _RESHAPES:
        return same_start(local.args[0].type.shape, local.type.shape, dimension)
    return map_of(local.head).places(0)[dimension]


def _backward(local: Term, dimension: int) -> int | None:
    """Which dimension of the operand one of the result is."""
    if local.key in _RESHAPES:
        return same_start(local.type.shape, local.args[0].type.shape, dimension)
    places = map_of(local.head).places(0)
    return places.index(dimension) if dimension in places else None


def _renumbered(collective: Term, local: Term, place: Callable[[Term, int], int | None]) -> Attributes:
    scheme = SCHEMES.get(collective.key)
    if scheme and scheme.split and scheme.groups(collective.attrs).size is None and local.key in _RESHAPES:
        raise Declined("the group's size is not known, so it may not divide the reshaped dimension")
    old = {name: collective.attrs[name] for name in (scheme.dimensions if scheme else ())}
    new = {name: place(local, dimension) for name, dimension in old.items()}
    if None in new.values() or len(set(new.values())) != len(set(old.values())):
        raise Declined("the local op does not keep the collective's dimension whole")
    return {**collective.attrs, **new}


def _resized(local: Term, shape: Shape) -> Attributes:
    """The attributes with which the local op gives this shape."""
    is_same = shape == local.type.shape or local.key in _RESHAPES
    attrs = local.attrs if is_same else resized(local.head, shape).attrs
    found = {name: value for name, value in attrs.items() if name != "flags" and name not in local.head.op.derived}
    return found | {"static_output_shape": shape} if "static_output_shape" in found else found


@helper
def local_first(local: Term, collective: Term) -> tuple[Attributes, Type, Attributes]:
    """For local(collective(x)) the other way round: the local op's attributes and type, the collective's attributes."""
    attrs = _renumbered(collective, local, _forward)
    scheme = SCHEMES.get(collective.key)
    shape = scheme.operand_shape(attrs, local.type.shape) if scheme else local.type.shape
    return _resized(local, shape), local.type.with_shape(shape), attrs


@helper
def collective_first(collective: Term, local: Term) -> tuple[Attributes, Attributes]:
    """For collective(local(x)) the other way round: the attributes of each."""
    attrs = _renumbered(collective, local, _backward)
    return attrs, _resized(local, collective.type.shape)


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
