"""Properties written in an op's dictionary, as in `memref.alloc() {alignment = 64}`, which newer converters refuse.

Such a key gets a prefix, so that the converter takes it for a discardable attribute and leaves it where it is.
"""

import re
from collections.abc import Mapping

from congrue.engine.ir.nodes import Op
from congrue.mlir import edits
from congrue.mlir.edits import Edit

PREFIX = "congrue_hidden_property."
REFUSAL = re.compile(r"custom op '([\w.]+)' inherent attribute '(\w+)' cannot be parsed from attr-dict")

Keys = Mapping[str, set[str]]  # by op

# The start of another op: its results, its generic name, or a name with a dot at the start of a line.
_NEXT_OP = r"""=\s*(?:[a-z_]\w*\.\w|"[\w.]+"\()|\n\s*(?:[a-z_]\w*\.[\w.]++(?!\s*[=,}])|"[\w.]+"\()"""


def hide(text: str, keys: Keys) -> list[Edit]:
    changes = []
    for name, hidden in keys.items():
        key = re.compile(rf"[{{,]\s*({'|'.join(hidden)})(?=\s*[=,}}])")
        for op in edits.find(rf"(?<![\w.@%#!$^-]){re.escape(name)}(?![\w.])", text, name):
            following = re.compile(_NEXT_OP).search(text, op.end())
            end = following.start() if following else len(text)
            if (start := text.find("{", op.end(), end)) >= 0:
                changes += [(found.start(1), found.start(1), PREFIX) for found in key.finditer(text, start, end)]
    return changes


def reveal(text: str) -> list[Edit]:
    return edits.replacing(re.escape(PREFIX), lambda _: "", text, PREFIX)


def hide_op(op: Op, keys: set[str]) -> None:
    op.attributes = (*((PREFIX + key, text) for key, text in op.properties if key in keys), *op.attributes)
    op.properties = tuple(pair for pair in op.properties if pair[0] not in keys)


def reveal_op(op: Op) -> None:
    for key, text in op.attributes:
        if key.startswith(PREFIX):
            op.set(key, None)
            op.set(key.removeprefix(PREFIX), text)
