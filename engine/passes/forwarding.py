"""Values that control flow passes on to no purpose: they never change, or they repeat another."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from congrue.engine.ir.nodes import Value
from congrue.engine.ops.interfaces import Flow
from congrue.engine.passes.context import Context

Phi = tuple[Value, ...]  # the values at one position of a flow's targets


def phis(flow: Flow) -> list[tuple[Phi, list[Value]]]:
    """Each with the values that may arrive in it."""
    sources = flow.sources
    return [(phi, [op.operands[first + at] for op, first in sources]) for at, phi in enumerate(zip(*flow.targets))]


def forward_values(flows: Sequence[Flow], context: Context, is_outside: Callable[[Value], bool]) -> None:
    """Replace what only ever holds one outer value, and what always holds the same as another."""
    if _may_have_invariants(flows, context, is_outside):
        for phi, value in _invariants(flows, context, is_outside).items():
            context.replace(phi, [value] * len(phi), "forwarded_value")
    for flow in flows:
        if len(flow.targets[0]) > 1:
            share_duplicates(flow, context)


def share_duplicates(flow: Flow, context: Context) -> None:
    first: dict[tuple[object, ...], Phi] = {}
    for phi, arriving in phis(flow):
        twin = first.setdefault((*map(context.resolve, arriving), *(value.type for value in phi)), phi)
        if twin is not phi and phi[0] not in context.replaced:
            context.replace(phi, twin, "duplicate_value")


def _may_have_invariants(flows: Sequence[Flow], context: Context, is_outside: Callable[[Value], bool]) -> bool:
    """A quick test: as a rule, each phi is sent something that the regions compute."""
    for targets, sources in flows:
        for at in range(len(targets[0])):
            for op, first in sources:
                value = context.resolve(op.operands[first + at])
                if value.op is not None and not is_outside(value):
                    break
            else:
                return True
    return False


def _invariants(flows: Sequence[Flow], context: Context, is_outside: Callable[[Value], bool]) -> dict[Phi, Value]:
    """Optimistic, so that a value which a loop passes round through several phis is still found."""
    incoming = [pair for flow in flows for pair in phis(flow)]
    phi_of = {value: phi for phi, _ in incoming for value in phi}
    readers: dict[Phi, list[Phi]] = defaultdict(list)
    arriving: list[tuple[Phi, Value | None]] = []  # None stands for anything.
    for phi, values in incoming:
        for value in map(context.resolve, values):
            if any(value.type is not each.type for each in phi):
                arriving.append((phi, None))
            elif value in phi_of:
                readers[phi_of[value]].append(phi)
            else:
                arriving.append((phi, value if is_outside(value) else None))
    held: dict[Phi, Value | None] = {}
    while arriving:
        phi, arrived = arriving.pop()
        if phi not in held or held[phi] not in (None, arrived):
            held[phi] = None if phi in held else arrived
            arriving += [(reader, held[phi]) for reader in readers[phi]]
    return {phi: value for phi, value in held.items() if value is not None}
