"""`vector.print`."""

from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ops import Effect

_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"( {', '.join(map(_spell, value))} )"
    return f"{value:g}" if isinstance(value, float) else str(int(value))


def _print(machine: sem.Machine, head: Head, *operands: sem.Array) -> None:
    """As MLIR's runtime library prints: `index` as unsigned, and floats with six digits."""
    text = ""
    for x in operands:
        if not x.symbolic:
            data = (x.unsigned() if x.element.is_index else x).data[0:1]
            text = _spell((data.astype(float) if x.element.is_float else data).tolist()[0])
    if (literal := head.attrs["stringLiteral"]) is not None:
        machine.event(text=literal.replace("\\0A", "\n").replace("\\09", "\t").replace("\\22", '"'))
    else:
        machine.event(operands, text + _PUNCTUATION[head.attrs["punctuation"]])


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
