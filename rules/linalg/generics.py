"""Structured ops taken apart into loops, operands and body, and put together again as simpler ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.linalg.bodies import block_of, used_arguments
from congrue.engine.dialects.linalg.loops import Nest, nest_of
from congrue.engine.dialects.linalg.structured import generic_attrs
from congrue.engine.egraph.folder import MOST_FOLDED_ELEMENTS
from congrue.engine.heads import Body, Decoder
from congrue.engine.ir import affine
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ir.types import INDEX_WIDTH
from congrue.engine.language.helpers import helper
from congrue.engine.ops.inits import init_of, init_positions
from congrue.engine.terms import Term, constant, term


@dataclass(frozen=True)
class Operand:
    value: Term
    map: affine.AffineMap
    argument: Value  # of the body


@dataclass(frozen=True)
class Parts:
    inputs: tuple[Operand, ...]
    inits: tuple[Operand, ...]
    captured: dict[Value, Term]
    reductions: frozenset[int]
    steps: Sequence[Op]
    yielded: Sequence[Value]


def parts_of(op: Term) -> Parts:
    nest, block = nest_of(op.head), block_of(op.attrs["body"], op.head.types[0].element)
    operands = tuple(map(Operand, op.args, nest.maps, block.arguments))
    captured = dict(zip(block.arguments[len(operands) :], op.args[len(operands) :]))
    *steps, terminator = block.ops
    return Parts(
        operands[: nest.inputs], operands[nest.inputs :], captured, nest.reductions, steps, terminator.operands
    )


def _needed(parts: Parts) -> tuple[list[Op], set[Value]]:
    """The steps and values that what is yielded depends on."""
    steps, values = [], set(parts.yielded)
    for step in reversed(parts.steps):
        if values.intersection(step.results):
            steps.append(step)
            values.update(step.operands)
    return steps[::-1], values


def generic_of(parts: Parts, aliases: dict[Value, Value] | None = None) -> Term:
    """`aliases` gives the argument that stands for each one that is gone."""
    steps, needed = _needed(parts)
    operands = (*parts.inputs, *parts.inits)
    captured = {argument: value for argument, value in parts.captured.items() if argument in needed}
    block = Block([*(each.argument for each in operands), *captured], [*steps, Op("linalg.yield", parts.yielded)])
    (block,) = clone_region([block], {})
    own = dict(zip([*(each.argument for each in operands), *captured], block.arguments))
    for step in block.ops:
        step.operands = [own[aliases[value]] if aliases and value in aliases else value for value in step.operands]
    nest = Nest(tuple(each.map for each in operands), len(parts.inputs), parts.reductions)
    values = [*(each.value for each in operands), *captured.values()]
    return term("linalg.generic", *values, body=Body(block, len(captured)), **generic_attrs(nest))


@helper
def forwarded(op: Term, number: int = 0) -> Term | None:
    """The operand that this result is an exact copy of."""
    parts = parts_of(op)
    init, value = parts.inits[number], parts.yielded[number]
    if value is init.argument:
        return init.value
    source = next((each for each in parts.inputs if each.argument is value), None)
    copies = source and source.map == init.map and init.map.is_permutation and source.value.type.kind == "tensor"
    return source.value if source and copies and source.value.type.encoding == init.value.type.encoding else None


@helper
def yielded_everywhere(op: Term) -> Term | None:
    """The scalar that the op writes to every element of its result."""
    parts = parts_of(op)
    if len(parts.inits) != 1 or not parts.inits[0].map.is_permutation:
        return None
    (value,) = parts.yielded
    head = Decoder().head(value.op) if value.op else None
    scalars = {each.argument: each.value for each in parts.inputs if not each.value.type.is_shaped} | parts.captured
    return Term(head) if head and head.constant else scalars.get(value)


@helper
def with_fewer_inputs(op: Term) -> Term | None:
    """Without the inputs that it reads twice or never, but for those that alone bound a loop."""
    parts = parts_of(op)
    _, needed = _needed(parts)
    first: dict[tuple[Term, affine.AffineMap], Operand] = {}
    for each in sorted(parts.inputs, key=lambda each: each.argument not in needed):
        first.setdefault((each.value, each.map), each)
    read = [each for each in first.values() if each.argument in needed]
    bounded = {index.dim for each in (*read, *parts.inits) for index in each.map.results}
    for each in first.values():
        if loops := {index.dim for index in each.map.results} - bounded - {None}:
            read.append(each)
            bounded |= loops
    aliases = {each.argument: first[each.value, each.map].argument for each in parts.inputs}
    kept = tuple(each for each in parts.inputs if each in read)
    return generic_of(replace(parts, inputs=kept), aliases) if len(kept) < len(parts.inputs) else None


@helper
def has_unused_result(op: Term) -> bool:
    return len(set(users_of(op))) < len(op.head.types)


@helper
def only_result(op: Term, number: int) -> Term | None:
    """The op that computes just this result, if the others play no part in it."""
    parts = parts_of(op)
    alone = replace(parts, inits=(parts.inits[number],), yielded=[parts.yielded[number]])
    _, needed = _needed(alone)
    entangled = any(each.argument in needed for each in parts.inits if each is not alone.inits[0])
    return None if entangled else generic_of(alone)


@helper
def read_through(map: affine.AffineMap, move: Term) -> affine.AffineMap:
    """The map that reads from a transpose's or broadcast's operand what `map` reads from its result."""
    return nest_of(move.head).maps[0].compose(map)


@helper
def with_earlier_inits(op: Term) -> Term | None:
    """The op with each init that only gives a shape replaced by the init of the op that made it."""
    args = list(op.args)
    for position in _overwritten(op):
        args[position] = init_of(args[position]) or args[position]
    return Term(op.head, tuple(args)) if tuple(args) != op.args else None


@helper
def folded(op: Term) -> Term | None:
    if op.type.size is None or op.type.kind != "tensor" or op.type.size > MOST_FOLDED_ELEMENTS:
        return None
    unread = _overwritten(op)
    operands = [Constant.of(op.type, 0) if at in unread else each.constant for at, each in enumerate(op.args)]
    known = [each for each in operands if each]
    if len(known) < len(operands):
        return None
    from congrue.engine.semantics.folding import fold

    results = fold(op.head, known, INDEX_WIDTH.get())
    return constant(op.type, results[0]) if results else None


def _overwritten(op: Term) -> Sequence[int]:
    if "body" not in op.attrs:
        return init_positions(op)
    maps, used = nest_of(op.head).maps, used_arguments(block_of(op.attrs["body"], op.head.types[0].element))
    return [at for at in init_positions(op) if maps[at].is_permutation and not used[at]]


@helper
def input_count(op: Term) -> int:
    return nest_of(op.head).inputs
