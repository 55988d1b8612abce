"""Where MLIR takes an index as a dimension or a symbol of an affine map.

A value at the top level of a function may be either, and so may whatever stands in for it, which dominates it. In a
nested block, that depends on the ops that compute the value.
"""

from collections.abc import Iterator

from congrue.engine.ir.affine import parse_map
from congrue.engine.ir.dominance import dominator_tree
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ops.scoping import Scoping

_FUNCTIONS = ("func.func", "gpu.func", "llvm.func")
_SCOPES = (*_FUNCTIONS, "gpu.launch")
_LOOPS = ("affine.for", "affine.parallel")
_KEEP_DIMENSIONS = ("affine.apply", "affine.linearize_index", "affine.delinearize_index")
_TAKE_ANY_INDEX = (*_KEEP_DIMENSIONS, "affine.min", "affine.max", "affine.yield")


def _nested_blocks(function: Op) -> Iterator[Block]:
    """Those that are not at the top level of a function."""
    owners = [op for region in function.regions for block in region for op in block.ops if op.regions]
    while owners:
        owner = owners.pop()
        for block in (block for region in owner.regions for block in region):
            owners += [op for op in block.ops if op.regions]
            if owner.name not in _FUNCTIONS:
                yield block


def _index_computations(function: Op) -> set[Op]:
    """The nested ops that compute the indices of affine loops, branches and accesses.

    An equal value that is computed in another way need not be valid there.
    """
    nested = [op for block in _nested_blocks(function) for op in block.ops]
    users = (op for op in nested if op.name.startswith("affine.") and op.name not in _TAKE_ANY_INDEX)
    pending = [value for op in users for value in _indices(op)]
    candidates, found = set(nested if pending else ()), set[Op]()
    while pending:
        op = pending.pop().op
        if op in candidates and op not in found and (op.operands or op.regions):
            found.add(op)
            pending += op.operands
    return found


def _indices(op: Op) -> list[Value]:
    first = op.name == "affine.store"
    last = len(op.operands) - (len(op.results) if op.name == "affine.for" else 0)
    return [value for value in op.operands[first:last] if value.type.kind == "index"]


def _respell_symbols(module: Op) -> None:
    """Mend each `affine.apply` one of whose symbols has turned out to be a dimension, as `%i + 0` does.

    MLIR refuses that, though it takes any other index. The `affine.min` of one result is the same, and takes all.
    """
    owners: list[tuple[Op, set[Value]]] = [(module, set())]
    while owners:
        owner, dimensions = owners.pop()
        for block in (block for region in owner.regions for block in _dominators_first(region)):
            if owner.name in _LOOPS:
                dimensions.update(block.arguments[: 1 if owner.name == "affine.for" else None])
            for op in block.ops:
                if op.regions:
                    owners.append((op, set() if op.name in _SCOPES else dimensions))
                elif op.name in _KEEP_DIMENSIONS and not dimensions.isdisjoint(op.operands):
                    if op.name == "affine.apply" and not dimensions.isdisjoint(_symbols(op)):
                        op.name = "affine.min"
                    else:
                        dimensions.update(op.results)


def _dominators_first(region: Region) -> list[Block]:
    return [*dominator_tree(region)][::-1] if len(region) > 1 else region


def _symbols(apply: Op) -> list[Value]:
    return list(apply.operands[parse_map(apply.get("map") or "").dims :])


SCOPING = Scoping(_index_computations, _respell_symbols)
