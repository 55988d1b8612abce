"""Other spellings become today's on the way in, and what they were on the way out.

What a converter could not read is changed in the text. The rest is changed in the IR, which also serves generic input.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from congrue.engine.ir.nodes import Module, Op
from congrue.mlir import booleans, dictionaries, edits, gpu, grids, hiding, linalg, llvm, masks, mhlo, tosa
from congrue.mlir.converter import Converter
from congrue.mlir.document import Spelling
from congrue.mlir.edits import Edit, Edited

_DIALECTS = ("check", "index", "interpreter", "mesh", "sdy", "shard")
_BARE_FUNC = r"func(?<![\w.@%#!$^-]func)(?=\s+(?:@|private\b|public\b|nested\b))"


def detect(text: str) -> Spelling:
    spelling = Spelling()
    grids.detect(text, spelling)
    gpu.detect(text, spelling)
    tosa.detect(text, spelling)
    linalg.detect(text, spelling)
    spelling.mhlo = mhlo.has_ops(text, "mhlo") and not mhlo.has_ops(text, "stablehlo")
    spelling.bare_func = edits.occurs(_BARE_FUNC, text)
    # IREE's checks put their operands in parentheses.
    spelling.stablehlo_checks = "check." in text and not edits.occurs(r"check\.(?<![@.\w]check\.)\w+\s*[(<]", text)
    return spelling


def for_parser(text: str) -> Edited:
    """Generic text, with the attributes and types of `mhlo` as StableHLO's, and booleans in lists."""
    changes = mhlo.renaming(text, "mhlo", "stablehlo", ops=False) if mhlo.has_ops(text, "mhlo") else []
    return Edited(text, [*changes, *booleans.as_lists(text)])


def for_converter(text: str, file: str, converter: Converter, spelling: Spelling) -> Edited:
    """The user's text as `converter` can read it."""
    changes: list[Edit] = gpu.respelling(text, converter)
    changes += booleans.as_lists(text, has_converter=True)
    dialects = [each for each in _DIALECTS if each + "." in text and _is_hidden(each, converter, spelling)]
    changes += dictionaries.hide(text, spelling.in_dictionary)
    if dialects or spelling.older_syntax:
        changes += hiding.hide(text, file, dialects, spelling)
    if mhlo.has_ops(text, "mhlo") and not converter.knows("mhlo"):
        changes += mhlo.renaming(text, "mhlo", "stablehlo", ops=True)
    if converter.is_default and "llvm." in text:
        changes += llvm.as_newer(text)
    if converter.is_default and "vector.gather" in text:
        changes += masks.hide(text, file)
    if converter.is_default and spelling.older_linalg:
        changes += linalg.as_newer(text)
    if spelling.older_tosa:
        changes += tosa.as_generic(text, file)
    if spelling.bare_func:
        changes += edits.replacing(_BARE_FUNC, lambda _: "func.func", text, "func")
    if spelling.quoted_gpu_op:
        changes += edits.replacing(r'"gpu\.all_reduce"', lambda _: f'"{hiding.PREFIX}gpu.all_reduce"', text)
    return Edited(text, changes)


def modernise(module: Module, spelling: Spelling) -> None:
    """Raises ValueError for an attribute that makes no sense."""
    for op in module.op.walk():
        if op.attributes and spelling.in_dictionary:
            dictionaries.reveal_op(op)
        if spelling.named_linalg and op.name == linalg.GENERAL:
            linalg.to_named(op)
        if op.name.startswith((hiding.PREFIX, "func.func", "mesh.", "mhlo.", "gpu.all_reduce")):
            hiding.reveal_op(op)
            if op.name.startswith("mesh."):
                grids.to_shard(op, spelling)
            elif op.name.startswith("mhlo."):
                mhlo.to_stablehlo(op)
            elif op.name == "gpu.all_reduce":
                gpu.unquote(op)


@contextmanager
def as_it_came(module: Module, spelling: Spelling, converter: Converter | None) -> Iterator[None]:
    """For the time being, spell the ops as the input did, and hide those that `converter` must not look at."""
    prefixes = ("gpu.all_reduce", *(f"{each}." for each in _DIALECTS), *spelling.in_dictionary, *spelling.older_syntax)
    prefixes += ("stablehlo.",) if spelling.mhlo else ()
    prefixes += ("tosa.",) if spelling.older_tosa else ()
    prefixes += (masks.NAME, *linalg.NAMED) if converter and converter.is_default else ()
    ops = [op for op in module.op.walk() if op.name.startswith(prefixes)]
    saved = [(op.name, op.properties, op.attributes, op.regions) for op in ops]
    try:
        for op in ops:
            _respell(op, spelling, converter)
        yield
    finally:
        for op, fields in zip(ops, saved):
            op.name, op.properties, op.attributes, op.regions = fields


def after_printer(text: str, spelling: Spelling, converter: Converter | None) -> str:
    """Generic text as `converter` can read it; with None, as the user gets it."""
    changes = gpu.respelling(text, converter or spelling.dotted_gpu_enums)
    if spelling.mhlo and (converter is None or converter.knows("mhlo")):
        changes += mhlo.renaming(text, "stablehlo", "mhlo", ops=False)
    return Edited(text, changes).text


def after_converter(text: str, spelling: Spelling) -> str:
    text = hiding.reveal(text, spelling)
    changes = gpu.respelling(text, spelling.dotted_gpu_enums)
    changes += booleans.as_lists(text)
    if spelling.mhlo:
        changes += mhlo.renaming(text, "stablehlo", "mhlo", ops=True)
    if spelling.older_tosa:
        changes += tosa.bare_enums(text)
    if spelling.older_linalg:
        changes += linalg.as_older(text, spelling)
    if spelling.in_dictionary:
        changes += dictionaries.reveal(text)
    if spelling.bare_func:
        changes += edits.replacing(r"(?<![\w.@])func\.func\b", lambda _: "func", text, "func.func")
    return Edited(text, changes).text


def _is_hidden(dialect: str, converter: Converter, spelling: Spelling) -> bool:
    if dialect == "check":
        return spelling.stablehlo_checks
    return (dialect == "mesh" and spelling.grid_dialect == "draft") or not converter.knows(dialect)


def _respell(op: Op, spelling: Spelling, converter: Converter | None) -> None:
    dialect, _, name = op.name.partition(".")
    hidden = op.name in spelling.older_syntax or masks.is_around_gather(op)
    if converter and op.name in spelling.in_dictionary:
        dictionaries.hide_op(op, spelling.in_dictionary[op.name])
    if dialect == "shard" and spelling.grid_dialect != "shard":
        grids.from_shard(op, spelling, generic=converter is None)
        dialect = op.name.partition(".")[0]
    elif op.name == "gpu.all_reduce" and spelling.quoted_gpu_op:
        gpu.quote(op)
        hidden = True
    elif converter and converter.is_default and op.name in linalg.NAMED:
        linalg.to_general(op)
    elif converter and tosa.has_older_syntax(op.name, spelling):
        tosa.drop_defaults(op)
        hidden = True
    elif dialect == "stablehlo" and spelling.mhlo and name in mhlo.SHARED:
        printed_as_stablehlo = name in mhlo.SAME_SYNTAX and converter is not None and not converter.knows("mhlo")
        if not printed_as_stablehlo:
            mhlo.from_stablehlo(op)
    if converter and (hidden or (dialect in _DIALECTS and _is_hidden(dialect, converter, spelling))):
        hiding.hide_op(op)
