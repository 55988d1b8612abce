"""For ops that are valid only if their operands are defined in certain places, or computed in certain ways."""

from collections.abc import Callable
from typing import NamedTuple

from congrue.engine.ir.nodes import Op
from congrue.engine.ops.registry import lookup


class Scoping(NamedTuple):
    """A dialect's rule of that kind. An op that has one is inlined only into the entry block of a function."""

    pinned: Callable[[Op], set[Op]]  # the ops in a function that must stay as they are, for the rule to hold
    repair: Callable[[Op], None]  # mends a module in which rewriting has broken the rule all the same


def _scopings(owner: Op) -> set[Scoping]:
    return {entry.scoping for entry in map(lookup, owner.names()) if entry and entry.scoping}


def pinned_ops(function: Op) -> set[Op]:
    return {op for scoping in _scopings(function) for op in scoping.pinned(function)}


def repair_scopes(module: Op) -> None:
    for scoping in _scopings(module):
        scoping.repair(module)
