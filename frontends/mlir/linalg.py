"""MLIR 22's `linalg.add` and its like, and its syntax for `linalg.elementwise`. The default converter has neither."""

from congrue.engine.dialects import LINALG_KINDS
from congrue.engine.ir import affine
from congrue.engine.ir.nodes import Op
from congrue.mlir import edits
from congrue.mlir.document import Spelling
from congrue.mlir.edits import Edit

GENERAL = "linalg.elementwise"

_NAMES = {kind: name for name, kind in LINALG_KINDS.items()}
NAMED = tuple(f"linalg.{name}" for name in LINALG_KINDS)

_START = r"linalg\.(?<![\w.@%#!$^-]linalg\.)"
_NAMED = rf"{_START}({'|'.join(LINALG_KINDS)})(?=\s+ins\b|\s*{{)"
_OLDER = rf"{_START}elementwise\s+kind\s*=\s*(?:#linalg\.elementwise_kind)?(?=<)"
_NEWER = rf"{_START}elementwise <(\w+)>( indexing_maps)?"


def detect(text: str, spelling: Spelling) -> None:
    has_named, has_general = edits.occurs(_NAMED, text), edits.occurs(_OLDER, text)
    spelling.older_linalg = has_named or has_general
    spelling.named_linalg = has_named and GENERAL not in text


def as_newer(text: str) -> list[Edit]:
    changes = edits.replacing(_NAMED, lambda found: f"{GENERAL} <{LINALG_KINDS[found[1]]}>", text, "linalg.")
    return changes + edits.replacing(_OLDER, lambda _: f"{GENERAL} ", text, GENERAL)


def as_older(text: str, spelling: Spelling) -> list[Edit]:
    def respell(kind: str, maps: str | None) -> str:
        if spelling.named_linalg and not maps and kind in _NAMES:
            return f"linalg.{_NAMES[kind]}"
        return f"{GENERAL} kind=#linalg.elementwise_kind<{kind}>{maps or ''}"

    return edits.replacing(_NEWER, lambda found: respell(found[1], found[2]), text, GENERAL)


def to_named(op: Op) -> None:
    op.name = f"linalg.{_NAMES[(op.get('kind') or '').partition('<')[2][:-1]]}"
    op.set("kind", None)
    op.set("indexing_maps", None)


def to_general(op: Op) -> None:
    maps = (affine.identity(len(op.operands[-1].type.shape)),) * len(op.operands)
    op.set("kind", f"#linalg.elementwise_kind<{LINALG_KINDS[op.name.removeprefix('linalg.')]}>")
    op.set("indexing_maps", affine.MAPS.write(maps))
    op.name = GENERAL
