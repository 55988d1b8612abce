"""`vector.print`."""

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.text import unescaped
from congrue.engine.ops import Effect

_PUNCTUATION = {"no_punctuation": b"", "newline": b"\n", "comma": b", ", "open": b"( ", "close": b" )"}


def _print_elements(m: sem.Machine, x: sem.Array) -> None:
    """Piece by piece, as the loops do that it is lowered to."""
    if not x.rank:
        sem.print_number(m, x.unsigned() if x.element.is_index else x)
        return
    for row in range(x.shape[0]):
        sem.print_text(m, _PUNCTUATION["comma" if row else "open"])
        _print_elements(m, x[row])
    sem.print_text(m, _PUNCTUATION["close"])


def _print(m: sem.Machine, head: Head, *operands: sem.Array) -> None:
    for x, type in zip(operands, head.operand_types):
        _print_elements(m, x[None] if type.is_shaped and not x.rank else x)
    literal = head.attrs["stringLiteral"]
    sem.print_text(m, _PUNCTUATION[head.attrs["punctuation"]] if literal is None else unescaped(literal))


define_fixed(
    "vector.print",
    0,
    Effect.WRITES,
    variadic=True,
    attributes={
        "punctuation": attributes.named("#vector.punctuation<{}>", *_PUNCTUATION).optional("newline"),
        "stringLiteral": attributes.STRING.optional(),
    },
    meaning=_print,
)
