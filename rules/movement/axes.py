"""An op's axis map, as rules ask about it. Where the map does not let a view through, the rule does not match."""

from congrue.engine import ops
from congrue.engine.einsum.gathers import gathered, gathered_from_source
from congrue.engine.heads import Head
from congrue.engine.ir.types import Shape, Type
from congrue.engine.language.helpers import helper
from congrue.engine.ops import Attrs, Effect, OpDef, reindexing, require
from congrue.engine.ops.axes import axis_map
from congrue.engine.terms import Term
from congrue.engine.views import commuting
from congrue.engine.views.reshapes import Dimensions
from congrue.engine.views.stablehlo import bounds_of, spans_in
from congrue.rules.movement.spellings import sliced_by, spans_of, transposed_by

__all__ = ["gathered", "gathered_from_source", "transposed_by"]

Orders = tuple[Dimensions, ...]


@helper
def having_axes(dialect: str) -> list[str]:
    """The built-in ops of a dialect that have an axis map, collectives apart."""
    return [op.name for op in ops.all_ops() if (op.axes or "elementwise" in op.classes) and _is_from(op, dialect)]


@helper
def users_ops() -> list[str]:
    """Those that declare an axis map. The library is first read without any; see `Rules.for_users_ops`."""
    return [op.name for op in ops.all_ops() if op.axes and op in ops.user_ops() and _is_from(op, op.name)]


def _is_from(op: OpDef, source: str) -> bool:
    is_named = op.name == source or (op.name.partition(".")[0] == source and op not in ops.user_ops())
    return is_named and op.effect in (Effect.PURE, Effect.TRAPS)


@helper
def is_from(x: Term, source: str) -> bool:
    """Whether this is that op, or a built-in one of that dialect, and has operands and an axis map."""
    return x.key.startswith(source) and bool(x.args) and _is_from(x.head.op, source) and bool(axis_map(x.head))


@helper
def may_trap(name: str) -> bool:
    op = ops.lookup(name)
    return bool(op and (op.effect is Effect.TRAPS or op.may_trap))


@helper
def sliced_operands(whole: Term, part: Term) -> list[Term]:
    """For a slice of any dialect, the same kind of slice of each operand: the part of it that counts."""
    types = (part.type, whole.type, *whole.head.operand_types)
    require(all(each.is_static for each in types) and part.type.rank == whole.type.rank, "a size is dynamic or dropped")
    parts = commuting.operand_slices(whole.head, spans_of(part))
    return [sliced_by(part.key, *pair) for pair in zip(whole.args, parts)]


@helper
def with_result_shape(whole: Head, shape: Shape) -> tuple[list[Shape], Attrs]:
    """The shapes of the operands, and the attributes, with which an elementwise op gives its result in this shape."""
    made = commuting.reshaped(whole, tuple(shape))
    return [each.shape for each in made.operand_types], made.attrs


@helper
def operand_bounds(whole: Head, bounds: Attrs) -> list[Attrs]:
    """For a slice of the op's result, the slice of each operand that it depends on."""
    return list(map(bounds_of, commuting.operand_slices(whole, spans_in(bounds))))


@helper
def resized(whole: Head, shape: Shape) -> Attrs:
    """The attributes with which the op gives only a part."""
    return reindexing.resized(whole, shape).attrs


def _with_same_promises(whole: Head, attrs: Attrs) -> Attrs:
    """An op that no longer promises sorted indices is defined on more inputs, so it is not equal to the old."""
    require(all(attrs[name] for name, value in whole.attrs.items() if value is True), "a promise would be dropped")
    return attrs


@helper
def transposed(whole: Head, permutation: Dimensions) -> tuple[Orders, Attrs]:
    """The transposes of the operands, and the attributes, with which the op gives this transpose of its result."""
    made, orders = reindexing.transposed(whole, permutation)
    require(made.labels == permutation, "the op cannot give its axes in that order")
    return orders, _with_same_promises(whole, made.head.attrs)


@helper
def untransposed(whole: Head, operand: int, permutation: Dimensions) -> tuple[Orders, Orders, Attrs, Type, Dimensions]:
    """For the op on one operand as it was before this transpose: the transposes of the operands before that one and of
    those after it, the attributes and the type, and the transpose that restores the result."""
    head, orders, back = commuting.untransposed(whole, operand, permutation)
    return orders[:operand], orders[operand + 1 :], _with_same_promises(whole, head.attrs), head.type, back
