"""Constant folding.

Importing NumPy takes longer than optimising a small program, so the commonest integer ops are done on Python's
integers here. A test holds them to their meanings, which do all the rest.
"""

import operator
from collections.abc import Callable, Sequence

from congrue.engine.heads import Head
from congrue.engine.ir.constants import WIDEST, Constant
from congrue.engine.ops import Effect

# On bit patterns. The low bits of a result depend on the operands' low bits alone, so these hold at any width.
WRAPPING: dict[str, Callable[[int, int], int]] = {
    f"arith.{name}i": getattr(operator, function)
    for name, function in {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor"}.items()
}
# These pick an operand: (how, whether it is read as signed).
PICKING = {f"arith.{pick.__name__}{sign}i": (pick, sign == "s") for pick in (min, max) for sign in "su"}


def fold(head: Head, constants: Sequence[Constant], index_width: int | None = None) -> list[Constant] | None:
    """The op's results; None for poison, undefined behaviour, an open result, too much work or no meaning.

    Operands include captured values. Without `index_width`, the results are right at 32 bits and at 64.
    """
    op = head.op
    if op.meaning is None or op.effect not in (Effect.PURE, Effect.TRAPS) or head.attrs.get("nofold"):
        return None
    if head.type.width > WIDEST or (constants and constants[0].type.width > WIDEST):
        return None
    # MLIR simplifies affine maps as if nothing overflowed, so where something may, it need not give the wrapped value.
    if op.name.startswith("affine.") and any(abs(each.value or 0) >= 2**31 for each in constants):
        return None
    if len(constants) == 2 and not head.flags:
        a, b = constants
        if a.bits is not None and b.bits is not None:
            if op.name in WRAPPING:
                return [Constant.of(head.type, WRAPPING[op.name](a.bits, b.bits))]
            if op.name in PICKING and not head.type.is_index:
                pick, is_signed = PICKING[op.name]
                return [pick(a, b, key=operator.attrgetter("value" if is_signed else "bits"))]
    from congrue.engine.semantics.constant_evaluation import evaluate

    return evaluate(head, constants, index_width)
