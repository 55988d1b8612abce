"""Cost models: each gives the cost of one op from its head."""

import math
from collections.abc import Callable

from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.heads import Body, Head
from congrue.engine.ops import Work
from congrue.engine.terms import LEAF, RESULT

# In FLOPs. A dearer byte would make matrix chains miss their best order.
PER_OP = 64
PER_BYTE = 0.25
PER_BYTE_SENT = 16
# A constant costs less than any op, so that no model keeps an op to save one.
PER_CONSTANT = 1 / 64
# Costs are summed as integers, so that ties are exact; the lowest bits are left for breaking them.
SCALE = 1 << 32


def _ops(head: Head) -> float:
    return PER_CONSTANT if head.op.is_constant or "literal" in head.op.classes else 1


def duration(work: Work) -> float:
    return work.flops + work.overhead + PER_BYTE * work.bytes + PER_BYTE_SENT * work.sent


def is_worth_storing(size: int, sources: int, flops: float) -> bool:
    """Whether so many bytes are cheaper written and read than made again in their user, from those of `sources`."""
    return size <= sources or flops >= 2 * PER_BYTE * size


def _flops(head: Head) -> float:
    return PER_OP * _ops(head) + duration(head.op.work(head))


def _size(head: Head) -> float:
    """A reducer's ops are written out too, even where it reads as the name of one."""
    bodies = [head.attrs.get(payload.name) for payload in head.op.payloads if payload.on_tensors]
    inner = [op for body in bodies if isinstance(body, Body) for op in body.block.ops[:-1] if op.operands]
    return _ops(head) + len(inner) + sum(isinstance(body, str) for body in bodies)


def _communication(head: Head) -> float:
    return head.op.work(head).sent + _ops(head) / 1024


MODELS: dict[str, Callable[[Head], float]] = {"flops": _flops, "ops": _size, "communication": _communication}


class Costs(dict[Head, int]):
    """The scaled cost of each head, worked out once."""

    def __init__(self, model: str | Callable[[Head], float]) -> None:
        if isinstance(model, str) and model not in MODELS:
            raise CongrueError(f"error: unknown cost model '{model}'{did_you_mean(model, list(MODELS))}")
        self.model = MODELS[model] if isinstance(model, str) else model

    def __missing__(self, head: Head) -> int:
        cost = 0 if head.op in (LEAF, RESULT) else self.model(head)
        if not 0 <= cost < math.inf:
            raise CongrueError(f"error: a cost must be finite and not negative, but {head.op.name} costs {cost}")
        scaled = self[head] = round(cost * SCALE)
        return scaled
