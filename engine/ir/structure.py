"""What the engine takes for granted about regions. Generic input meets no verifier, so the parser checks this much."""

from congrue.engine.dialects import ORDERED
from congrue.engine.ir.dominance import dominator_tree
from congrue.engine.ir.forms import Malformed, need
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ops import OpDef, lookup
from congrue.engine.ops.interfaces import Function, Interface, Jump, Structured


def is_ordered(name: str) -> bool:
    """Whether the op's regions run in order, so that a definition must dominate its uses."""
    return name.startswith(ORDERED) or _has_code(lookup(name))


def _has_code(entry: OpDef | None) -> bool:
    return entry is not None and (isinstance(entry.interface, Structured | Function) or bool(entry.payloads))


def is_checked(name: str) -> bool:
    """Whether `fault` may find something in an op of this name that has no regions."""
    entry = lookup(name)
    if entry is None or entry.interface is None:
        return entry is not None and entry.verify is not None
    return entry.verify is not None or type(entry.interface).verify is not Interface.verify


def fault(op: Op) -> str | None:
    """What is wrong with the form of `op`, or with the branches between its blocks, if anything."""
    entry = lookup(op.name)
    for region in op.regions:
        for block in region:
            if block.ops and region[0] in block.ops[-1].successors:
                return "branches to the entry block of its region"
            if not block.ops and _has_code(entry):
                return "has a block without a terminator"
    try:
        if entry and not _is_outdated(op):
            if entry.verify:
                entry.verify(op)
            if entry.interface:
                entry.interface.verify(op)
        for region in op.regions:
            if len(region) > 1:
                _verify_edges(region)
    except Malformed as cause:
        return str(cause)
    return None


def _is_outdated(op: Op) -> bool:
    """Older releases spell the segments otherwise. No table reads such an op, so it passes through."""
    return op.get("operand_segment_sizes") is not None


def _verify_edges(region: Region) -> None:
    for end in (block.ops[-1] for block in region if block.ops):
        entry = lookup(end.name)
        if entry and isinstance(entry.interface, Jump) and not _is_outdated(end):
            edges = zip(end.successors, entry.interface.spans(end))
            need(all(len(to.arguments) == len(span) for to, span in edges), "branches that fit their targets")


def undominated(region: Region) -> Value | None:
    """A value of this region that is used where its definition may not have run."""
    children = dominator_tree(region)
    unavailable = {value for block in region for value in _defined(block)}
    pending = [(region[0], True)]
    while pending:
        block, entering = pending.pop()
        if not entering:
            unavailable.update(_defined(block))
            continue
        unavailable.difference_update(block.arguments)
        for op in block.ops:
            for user in (op, *op.walk()) if op.regions else (op,):
                if not unavailable.isdisjoint(user.operands):
                    return next(value for value in user.operands if value in unavailable)
            unavailable.difference_update(op.results)
        pending += [(block, False), *((child, True) for child in children[block])]
    return None


def _defined(block: Block) -> list[Value]:
    return [*block.arguments, *(result for op in block.ops for result in op.results)]
