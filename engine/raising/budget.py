"""The memory that raising a loop may take."""

from collections import Counter
from collections.abc import Iterable, Sequence

from congrue.engine.einsum.factors import BROADCAST, RESHAPE
from congrue.engine.ir.nodes import Value
from congrue.engine.ops import size_in_bytes
from congrue.engine.passes.context import MemoryLimit
from congrue.engine.raising.scans import Scan
from congrue.engine.terms import LEAF, RESULT, Term, postorder

# No new tensor is larger than this many times what the loop carries and reads, nor are all the stacks together that
# go into the loop or come out of it. Any loop may take the floor.
MEMORY_FACTOR = 4
MEMORY_FLOOR = 1 << 20
MOST_LIVE = 3  # times that bound, for the new tensors that are needed at one time: an op's operands and its result


def memory_limit(scan: Scan) -> MemoryLimit:
    body = scan.body
    return body.context.memory_limits.get(body.block) or MemoryLimit(max(MEMORY_FACTOR * body.own_bytes, MEMORY_FLOOR))


def stack_bytes(scan: Scan, value: Value) -> int:
    return scan.trips * size_in_bytes(value.type)


def keep_limit(scan: Scan, stacked: Iterable[Value]) -> None:
    """The loop now has these values' stacks too. A later round must count them, and not raise the bound for them."""
    most, before = memory_limit(scan)
    added = sum(stack_bytes(scan, value) for value in stacked)
    scan.body.context.memory_limits[scan.body.block] = MemoryLimit(most, before + added)


def fits(scan: Scan, roots: Sequence[Term]) -> bool:
    """Whether these terms can be computed within the bound, each tensor being freed after its last use."""
    limit, live = memory_limit(scan).most, 0
    new = [each for each in postorder(roots) if each.head.op is not LEAF]
    uses = Counter([*roots, *(arg for each in new for arg in each.args)])

    def release(x: Term) -> int:
        uses[x] -= 1
        if uses[x] or x.head.op is LEAF:
            return 0
        return sum(map(release, x.args)) if _is_view(x) else size_in_bytes(x.type)

    for each in new:
        live += 0 if _is_view(each) else size_in_bytes(each.type)
        if size_in_bytes(each.type) > limit or live > MOST_LIVE * limit:
            return False
        live -= 0 if _is_view(each) else sum(map(release, each.args))
    return True


def _is_view(x: Term) -> bool:
    """It takes no memory, but keeps that of its operand. So do a splat and an iota, which have none."""
    return x.key in (RESHAPE, BROADCAST) or x.head.op is RESULT or not x.args
