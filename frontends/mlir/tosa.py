"""TOSA's custom syntax up to MLIR 22, in which every op has its operands, a dictionary and its signature.

Newer converters refuse it. They read such ops in generic form, so that they still verify them, and print them hidden.
"""

import re

from congrue.engine.ir.nodes import Op
from congrue.engine.ir.scanner import Scanner
from congrue.mlir import edits
from congrue.mlir.document import Spelling
from congrue.mlir.edits import Edit
from congrue.mlir.syntaxes import OLDER_FORMAT

_OWN_SYNTAX = "cond_if|while_loop|yield|variable|variable_read|variable_write"  # which has not changed
_CUSTOM_OP = rf"(?<![\w.@%#!$^-])(tosa\.(?!(?:{_OWN_SYNTAX})\b)\w++)(?=\s*[%{{:])"
_KEYS = (
    "values|axis|perms|stride|m(?:in|ax)_val|round|inverse|local_bound|operator_name|block_size|(?:nan_|rounding_)?mode"
)
_WITH_DICTIONARY = rf"{_CUSTOM_OP}[^{{:(]*{{(?:[^{{}}]*[\s,])?(?:{_KEYS})\s*="
# By its key, the attribute that a bare word stands for.
_ENUMS = {"nan_mode": "nan_mode", "rounding_mode": "rounding_mode", "mode": "resize_mode", "block_size": "block_size"}


def detect(text: str, spelling: Spelling) -> None:
    if "tosa." in text and edits.occurs(_CUSTOM_OP, text, "tosa."):
        spelling.older_tosa = '"tosa.const"' in text or edits.occurs(_WITH_DICTIONARY, text, "tosa.")


def as_generic(text: str, file: str) -> list[Edit]:
    scanner, changes = Scanner(text, file), []
    for found in edits.find(rf"{_CUSTOM_OP}(?=[^{{:(<]*[{{:])", text, "tosa."):
        scanner.position = found.end()
        parts = OLDER_FORMAT.read(scanner)
        for key, name in _ENUMS.items():
            if (word := parts.attributes.get(key, "").strip('"')).isidentifier():
                parts.attributes[key] = f"#tosa.{name}<{word}>"
        changes.append((found.start(1), scanner.position, parts.generic(found[1]) + " "))
    return changes


def has_older_syntax(name: str, spelling: Spelling) -> bool:
    return spelling.older_tosa and name.startswith("tosa.") and not re.fullmatch(rf"tosa\.(?:{_OWN_SYNTAX})", name)


def drop_defaults(op: Op) -> None:
    op.properties = tuple(pair for pair in op.properties if pair != ("nan_mode", "#tosa.nan_mode<PROPAGATE>"))


def bare_enums(text: str) -> list[Edit]:
    pattern = rf"(?<== )#tosa\.(?:{'|'.join(_ENUMS.values())})<(\w+)>"
    return edits.replacing(pattern, lambda found: found[1], text, "#tosa.")
