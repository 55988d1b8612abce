"""The `shape` dialect's constraints. They are assertions, so they keep their place like any other effect.

One that is sure to hold goes, and so does the region that assumed it. One that is sure to fail stays.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from congrue.engine import semantics as sem
from congrue.engine.analysis.sizes import Sizes, all_equal, broadcast_sizes, contents
from congrue.engine.analysis.values import term_of
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.shape.entries import read_operands
from congrue.engine.dialects.shape.sizes import is_broadcastable, shape_eq
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import BOOLEAN, STRING
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I1, I64, index_width
from congrue.engine.ops import Effect
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter


def _passes(witness: Value, context: Context) -> bool:
    constant = context.producer(witness, "shape.const_witness")
    return constant is not None and constant.get("passing") == "true"


def _holds(rewriter: Rewriter, op: Op) -> bool:
    constant = Op("shape.const_witness", (), [op.results[0].type], (("passing", "true"),), location=op.location)
    rewriter.context.replace(op.results, constant.results)
    rewriter.push([constant])
    return rewriter.context.fire("constraint_holds")


def _uncast(shape: Value, context: Context) -> Value:
    while (cast := context.producer(shape, "tensor.cast")) and cast.operands[0].type.is_ranked:
        shape = cast.operands[0]
    return context.resolve(shape)


def _distinct(op: Op, context: Context) -> list[Value]:
    return list(dict.fromkeys(_uncast(each, context) for each in op.operands))


def required(rewriter: Rewriter, op: Op) -> bool:
    return bool(rewriter.truth(op.operands[0])) and _holds(rewriter, op)


def _is_sure(holds: Callable[[Sequence[Sizes | None]], bool], shapes: Sequence[Value], context: Context) -> bool:
    """Whether this holds of their symbolic extents, at every permitted width of `index`."""
    terms = [term_of(each, context) for each in shapes]
    for width in [context.options.index_width] if context.options.index_width else [32, 64]:
        with index_width(width):
            if not holds([*map(contents, terms)]):
                return False
    return True


def equal(rewriter: Rewriter, op: Op) -> bool:
    context = rewriter.context
    shapes = _distinct(op, context)
    is_sure = len(shapes) < 2 or _is_sure(lambda found: all(map(all_equal, found, found[1:])), shapes, context)
    return is_sure and _holds(rewriter, op)


def broadcastable(rewriter: Rewriter, op: Op) -> bool:
    context = rewriter.context
    shapes = [each for each in _distinct(op, context) if not _is_sure(lambda found: found == [[]], [each], context)]
    if len(shapes) < 2 or _is_sure(lambda found: broadcast_sizes(found) is not None, shapes, context):
        return _holds(rewriter, op)
    if shapes != list(op.operands):
        op.operands = shapes
        context.fire("constraint_operands")
    return False


def conjunction(rewriter: Rewriter, op: Op) -> bool:
    context, witnesses = rewriter.context, []
    for operand in op.operands:
        inner = context.producer(operand, "shape.assuming_all")
        witnesses += context.operands(inner) if inner else [operand]
    witnesses = [each for each in dict.fromkeys(witnesses) if not _passes(each, context)] or witnesses[:1]
    if len(witnesses) == 1:
        context.replace(op.results, witnesses)
        return context.fire("constraint_holds")
    if witnesses != list(op.operands):
        op.operands = witnesses
        context.fire("constraint_operands")
    return False


def assumed(rewriter: Rewriter, op: Op) -> bool:
    (block,) = op.regions[0]
    if not _passes(op.operands[0], rewriter.context):
        return False
    rewriter.inline_block(op, block, (), block.ops[-1].operands)
    return rewriter.context.fire("assumption_holds")


def _const_witness(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.of(I64, int(head.attrs["passing"]))


def _require(m: sem.Machine, condition: sem.Array) -> None:
    if m.settings.is_judged:
        m.abort(~m.defined(condition, "a branch condition"), "a failed shape constraint")
    else:
        m.undefined(~condition, "a shape constraint fails")


def _cstr_require(m: sem.Machine, head: Head, condition: sem.Array) -> sem.Array:
    _require(m, condition)
    return sem.Array.of(I64, 1)


def _cstr_eq(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return _cstr_require(m, head, shape_eq(m, head, *read_operands(m, head, shapes)) if shapes else sem.Array.of(I1, 1))


def _cstr_broadcastable(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return _cstr_require(m, head, is_broadcastable(m, head, *read_operands(m, head, shapes)))


def _assuming_all(m: sem.Machine, head: Head, *witnesses: sem.Array) -> sem.Array:
    return sem.where(reduce(operator.or_, (each.eq(0) for each in witnesses)), sem.Array.of(I64, 0), 1)


def _assuming(m: sem.Machine, head: Head, witness: sem.Array) -> list[sem.Datum]:
    _require(m, witness.ne(0))
    return m.call(m.regions[0])


define_fixed("shape.const_witness", 0, Effect.PURE, attributes={"passing": BOOLEAN}, meaning=_const_witness)
define_fixed(
    "shape.assuming_all",
    1,
    Effect.PURE,
    variadic=True,
    canonicalize=[conjunction],
    meaning=_assuming_all,
)
define_fixed("shape.assuming", 1, Effect.NESTED, open_regions=True, canonicalize=[assumed], meaning=_assuming)
define_fixed("shape.assuming_yield", 0, Effect.WRITES, variadic=True)
define_fixed(
    "shape.cstr_require",
    1,
    Effect.WRITES,
    attributes={"msg": STRING},
    canonicalize=[required],
    meaning=_cstr_require,
)
define_fixed("shape.cstr_eq", 0, Effect.WRITES, variadic=True, canonicalize=[equal], meaning=_cstr_eq)
define_fixed(
    "shape.cstr_broadcastable",
    0,
    Effect.WRITES,
    variadic=True,
    canonicalize=[broadcastable],
    meaning=_cstr_broadcastable,
)
