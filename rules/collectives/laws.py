"""What rules ask about collectives. Each helper reads an op through its Scheme, so it serves every dialect."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from congrue.engine.communication.collectives import SCHEMES, Scheme, combiner
from congrue.engine.communication.groups import GridGroups, Groups, TableGroups
from congrue.engine.dialects.gpu import kinds
from congrue.engine.dialects.stablehlo.collectives import pairs
from congrue.engine.heads import Body, Head
from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.language.helpers import helper
from congrue.engine.memory import cached_for_run
from congrue.engine.monoids import MONOIDS
from congrue.engine.terms import Term

Attributes = dict[str, Any]


def by_head[Function: Callable[..., Any]](function: Function) -> Function:
    """Remember the answers of a function that looks at no term's operands: programs repeat few kinds of collective."""

    @cached_for_run(4096)
    def answer(*given: Any) -> Any:
        return function(*[Term(each) if type(each) is Head else each for each in given])

    @wraps(function)
    def ask(*given: Any) -> Any:
        return answer(*[each.head if isinstance(each, Term) else each for each in given])

    return cast(Function, ask)


def scheme_of(collective: Term) -> Scheme:
    return SCHEMES[collective.key]


@by_head
def groups_of(collective: Term) -> Groups:
    return scheme_of(collective).groups(collective.attrs)


@helper
@by_head
def reducer(collective: Term) -> str | None:
    """The `arith` op of the monoid that it reduces by; None if it has none, or converts its elements first."""
    name = scheme_of(collective).reducer
    converts = collective.head.operand_types[0].element is not collective.type.element
    return combiner(collective.attrs[name], collective.type) if name and not converts else None


@helper
@by_head
def reduces_by(collective: Term, op: Any) -> bool:
    return reducer(collective) is not None and reducer(collective) == combiner(op, collective.type)


@helper
@by_head
def is_idempotent(collective: Term) -> bool:
    """Whether a repeated value changes nothing. Such a reduction is exact on floats too."""
    name = reducer(collective)
    return name is not None and MONOIDS[name].idempotent


@helper
def repeated_sum(collective: Term) -> str | None:
    """The multiplication of its dialect, if it reduces by a sum."""
    multiply = {"arith.addi": "arith.muli", "arith.addf": "arith.mulf"}.get(reducer(collective) or "")
    if multiply is None or collective.type.is_bool:
        return None
    return "stablehlo.multiply" if collective.key.startswith("stablehlo.") else multiply


@helper
def group_size(collective: Term) -> int | None:
    return groups_of(collective).size


@helper
def split_dimension(collective: Term) -> int:
    return collective.attrs[scheme_of(collective).split]


@helper
def concat_dimension(collective: Term) -> int:
    return collective.attrs[scheme_of(collective).concat]


def is_ordered(collective: Term) -> bool:
    """Whether the order of the devices within a group can be seen in the result."""
    scheme, attrs = scheme_of(collective), collective.attrs
    if scheme.dimensions or (scheme.rooted and "root" not in attrs):
        return True
    if not scheme.reducer or attrs[scheme.reducer] == "average":
        return False
    return any(combiner(attrs[scheme.reducer], type) is None for type in collective.head.types)


@helper
@by_head
def normalised(collective: Term) -> Attributes | None:
    """Its attributes with the groups in normal form; None if they already are."""
    attrs, groups = collective.attrs, groups_of(collective)
    normal = groups.normalised(is_ordered(collective))
    if normal == groups or DYNAMIC in attrs.get("root", ()):
        return None
    changed = {**attrs, **normal.attrs()}
    if "root" in attrs:
        changed["root"] = [attrs["root"][attrs["grid_axes"].index(axis)] for axis in changed["grid_axes"]]
    return changed


@helper
@by_head
def is_alone(collective: Term) -> bool:
    """Whether every device is a group by itself."""
    groups = groups_of(collective)
    # A device that a StableHLO broadcast leaves out receives zeros.
    may_leave_out = collective.key == "stablehlo.collective_broadcast" and isinstance(groups, TableGroups)
    return groups.size == 1 and not (may_leave_out and groups.count != len(groups.table))  # type: ignore[attr-defined]


@helper
@by_head
def same_groups(first: Term, second: Term) -> bool:
    return groups_of(first).same(groups_of(second), is_ordered(first) and is_ordered(second))


@helper
@by_head
def are_alike(first: Term, second: Term) -> bool:
    """Whether two uses of one op do the same thing, whatever their channels and the spelling of their groups."""
    scheme = scheme_of(first)
    return all(first.attrs[name] == second.attrs[name] for name in scheme.dimensions) and (
        reducer(first) == reducer(second) and same_groups(first, second)
    )


@helper
@by_head
def are_independent(first: Term, all_reduce: Term) -> bool:
    """Whether the two work along different axes of one grid of devices."""
    return groups_of(first).product(groups_of(all_reduce), ordered=True) is not None


@helper
@by_head
def merged(outer: Term, inner: Term) -> Attributes | None:
    """The attributes of the one collective that does what two of a kind do in turn."""
    scheme = scheme_of(outer)
    if any(outer.attrs[name] != inner.attrs[name] for name in scheme.dimensions):
        return None
    if scheme.reducer and (reducer(outer) is None or reducer(outer) != reducer(inner)):
        return None
    # The first split picks the large piece; the last concatenation joins the large pieces.
    major, minor = (inner, outer) if scheme.split else (outer, inner)
    overlap = not scheme.dimensions and is_idempotent(outer)
    joined = groups_of(major).product(groups_of(minor), bool(scheme.dimensions), overlap)
    return {**outer.attrs, **joined.attrs()} if joined else None


def recast(collective: Term, name: str, groups: Groups, *dimensions: int) -> Attributes:
    """The attributes of another op of the same dialect, with this one's reducer and channel."""
    own, scheme = scheme_of(collective), SCHEMES[name]
    kept = {key: value for key, value in collective.attrs.items() if key not in own.dimensions}
    return {**kept, **groups.attrs(), **dict(zip(scheme.dimensions, dimensions))}


@helper
@by_head
def unscattered(scatter: Term) -> Attributes:
    """The attributes of the all-reduce that a reduce-scatter begins with."""
    return recast(scatter, scatter.key.replace("reduce_scatter", "all_reduce"), groups_of(scatter))


@helper
@by_head
def other_axes(all_reduce: Term, part: Term) -> tuple[int, ...] | None:
    """The grid axes of the first that the second lacks, if it has none besides."""
    whole, some = groups_of(all_reduce), groups_of(part)
    assert isinstance(whole, GridGroups) and isinstance(some, GridGroups)
    return tuple(axis for axis in whole.axes if axis not in some.axes) if some.within(whole) else None


@helper
def sorted_pairs(permute: Term) -> Any:
    listed = permute.attrs["source_target_pairs"]
    return None if list(listed.table) == sorted(listed.table) else listed._replace(table=tuple(sorted(listed.table)))


@helper
def keeps_everything(permute: Term) -> bool:
    """Whether every device sends to itself."""
    moves = pairs(permute.attrs)
    return moves.listed.table == tuple((each, each) for each in range(moves.count or 0)) != ()


@helper
def chained_pairs(outer: Term, inner: Term) -> Any:
    second, first = pairs(outer.attrs), pairs(inner.attrs)
    onward = {row[0]: row[1] for row in second.listed.table}
    table = tuple(sorted((source, onward[stop]) for source, stop in first.listed.table if stop in onward))
    return second.listed._replace(table=table) if first.space == second.space else None


@helper
def gpu_kind(body: Any, x: Term) -> str | None:
    """The kind of `gpu.all_reduce` that does what a region does, but for its flags."""
    if isinstance(body, Body):
        *ops, terminator = body.block.ops
        if len(ops) != 1 or set(ops[0].operands) != set(body.block.arguments) or len(body.block.arguments) != 2:
            return None
        body = ops[0].name if list(terminator.operands) == ops[0].results and not ops[0].attributes else None
    return next((kind for kind, op in kinds(x.type).items() if op == body), None)
