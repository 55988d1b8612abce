"""The enumerations of `gpu`, which are `"and"`, `#gpu<all_reduce_op and>` or `#gpu.all_reduce_op<and>` by version."""

import re

from congrue.engine.ir.nodes import Op
from congrue.mlir import edits
from congrue.mlir.converter import Converter
from congrue.mlir.document import Spelling
from congrue.mlir.edits import Edit

_NAMES = "all_reduce_op|dim|shuffle_mode|mma_element_wise|broadcast"
_ENUM = rf"#gpu(?:\.({_NAMES})<\s*|<({_NAMES})\s+)(\w+)\s*>"
# The quoted `min` and `max` say nothing of signs or NaN, so they stay as they are and are never rewritten.
_QUOTED_KINDS = ("add", "mul", "and", "or", "xor")


def detect(text: str, spelling: Spelling) -> None:
    spelling.quoted_gpu_op = '"gpu.all_reduce"' in text and edits.occurs(r'op(?<!\wop)\s*=\s*"', text)
    if found := next(edits.find(_ENUM, text, "#gpu"), None):
        spelling.dotted_gpu_enums = found[1] is not None


def respelling(text: str, dotted: Converter | bool | None) -> list[Edit]:
    """Spell each enumeration with a dot or without, or as a converter wants it."""
    if dotted is None:
        return []

    def respell(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        with_dot = f"#gpu.{name}<{found[3]}>"
        wanted = dotted if isinstance(dotted, bool) else dotted.accepts(with_dot)
        return with_dot if wanted else f"#gpu<{name} {found[3]}>"

    return edits.replacing(_ENUM, respell, text, "#gpu")


def unquote(op: Op) -> None:
    kind = (op.get("op") or "").strip('"')
    if kind in _QUOTED_KINDS:
        op.set("op", f"#gpu<all_reduce_op {kind}>")


def quote(op: Op) -> None:
    kind = ["", *re.findall(r"\w+", op.get("op") or "")][-1]
    if kind in _QUOTED_KINDS:
        op.set("op", None)
        op.attributes = (("op", f'"{kind}"'), *op.attributes)
