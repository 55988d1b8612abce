"""The inits of `linalg` ops: each result has the shape of its init, whose contents the op may never read."""

from congrue.engine.heads import captures
from congrue.engine.terms import RESULT, Term


def init_positions(op: Term) -> range:
    if op.head.op.name in ("linalg.pack", "linalg.unpack", "linalg.softmax"):
        return range(1, 2)
    end = len(op.args) - captures(op.attrs)
    return range(end - len(op.head.types), end) if "structured" in op.head.op.classes else range(0)


def init_of(value: Term) -> Term | None:
    """If this is a result of a `linalg` op, the init that it takes the place of."""
    op, number = (value.args[0], value.attrs["index"]) if value.head.op is RESULT else (value, 0)
    positions = init_positions(op)
    return op.args[positions[number]] if positions else None
