"""What the engine takes for granted about regions. Generic input meets no verifier, so the parser checks this much."""

from collections.abc import Sequence

from congrue.engine.ir.dominance import dominator_tree
from congrue.engine.ir.forms import misfit
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ir.types import Type, parse_type

# Ops whose regions run in order. In any other, such as a module, a value may be used before its definition.
_ORDERED = ("func.", "scf.", "affine.", "linalg.", "tensor.", "stablehlo.", "mhlo.", "gpu.launch", "gpu.func")
_TERMINATED = ("func.func", "scf.for", "scf.if", "scf.while", "scf.execute_region", "affine.for", "linalg.generic")


def is_ordered(name: str) -> bool:
    return name.startswith(_ORDERED)


def fault(op: Op) -> str | None:
    """What is wrong with the regions of `op`, if anything."""
    for region in op.regions:
        if any(region[0] in inner.successors for block in region for inner in block.ops[-1:]):
            return "branches to the entry block of its region"
        if op.name in _TERMINATED and not all(block.ops for block in region):
            return "has a block without a terminator"
    return (_function_fault(op) if op.name == "func.func" else None) or misfit(op)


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


def _function_fault(op: Op) -> str | None:
    try:
        signature = parse_type(op.get("function_type") or "")
    except ValueError:
        return "has a 'function_type' that is not a type"
    if signature.kind != "function" or not (op.get("sym_name") or "").startswith('"') or len(op.regions) != 1:
        return "needs a 'sym_name', a 'function_type' and one region"
    body = op.regions[0]
    sides: list[tuple[Sequence[Value], Sequence[Type], str]]
    sides = [(block.arguments, signature.members, "has arguments") for block in body[:1]]
    sides += [
        (b.ops[-1].operands, signature.outputs, "returns values") for b in body if b.ops[-1].name == "func.return"
    ]
    for values, types, what in sides:
        if "".join(str([value.type for value in values]).split()) != "".join(str(list(types)).split()):
            return f"{what} that do not fit its type {signature}"
    return None
