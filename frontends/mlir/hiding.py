"""Getting ops past a converter that does not know them, or knows others by the same name.

On the way in, their custom syntax becomes a generic op of a dialect that nobody has, which any converter passes
through. On the way out, the converter's text for such an op becomes the custom syntax again.
"""

import re
from collections.abc import Collection

from congrue.engine.errors import InputError, did_you_mean
from congrue.engine.ir.scanner import Scanner
from congrue.mlir import edits
from congrue.mlir.document import Spelling
from congrue.mlir.edits import Edit
from congrue.mlir.formats import OPERAND, Format, Parts, dictionary
from congrue.mlir.grids import DRAFT_COLLECTIVES
from congrue.mlir.syntaxes import DRAFT_COLLECTIVE, FORMATS, MANUAL_COMPUTATION, MANUAL_COMPUTATION_HEAD

PREFIX = "congrue_hidden."

_IN_DICTIONARY = Format("%* {} : F", None)


def hide(text: str, file: str, dialects: Collection[str], spelling: Spelling) -> list[Edit]:
    """The edits that hide the ops of these dialects, and those in `spelling.in_dictionary`."""
    names = "|".join([*(rf"{dialect}\.[\w.]+" for dialect in dialects), *map(re.escape, spelling.in_dictionary)])
    scanner, changes = Scanner(text, file), []
    # What is followed by `=`, `,` or `}` is the key of an attribute.
    for found in edits.find(rf'"({names})"(?=\s*\(\s*[%)])|(?<![\w.@%#!$^-])((?>{names}))(?![\w.])(?!\s*[=,])', text):
        scanner.position = found.end()
        if found[1]:
            changes.append((found.start(), found.end(), f'"{PREFIX}{found[1]}"'))
        elif found[2] == MANUAL_COMPUTATION:
            changes += _hide_manual_computation(scanner, found.start())
        elif scanner.sees("}") and text[max(0, found.start() - 80) : found.start()].rstrip().endswith(("{", ",")):
            if found[2] == "sdy.return":
                changes.append((found.start(), found.end(), Parts().generic(PREFIX + found[2])))
        elif formats := _formats(found[2], spelling):
            scanner.position = found.end()
            generic = _read(formats, scanner).generic(PREFIX + found[2])
            changes.append((found.start(), scanner.position, generic + " "))
        elif not found[2].startswith("sdy.") and not scanner.sees("}"):
            advice = did_you_mean(found[2], list(FORMATS)) or "; name a converter that has it with --mlir-opt"
            raise scanner.error(f"the custom syntax of '{found[2]}' is not known{advice}", found.start())
    return changes


def reveal(text: str, spelling: Spelling) -> str:
    """A converter's output with each hidden op in its custom syntax, or else generic under its own name."""
    if PREFIX not in text:
        return text
    scanner, changes = Scanner(text, "<output>"), []
    for found in edits.find(rf'"{re.escape(PREFIX)}([^"]+)"', text):
        name, scanner.position = found[1], found.end()
        parts = Parts([scanner.require(OPERAND, "a value") for _ in scanner.items("(")])
        if scanner.accept("<"):
            parts.properties = dict(scanner.dictionary())
            scanner.expect(">")
        renamed = [(found.start(), found.end(), f'"{name}"')]
        if name == MANUAL_COMPUTATION:
            changes += _reveal_manual_computation(scanner, found.start(), parts)
        elif scanner.sees(("(", "[")):
            changes += renamed
        else:
            parts.attributes = dict(scanner.dictionary()) if scanner.sees("{") else {}
            scanner.expect(":")
            parts.read_signature(scanner)
            custom = _write(_formats(name, spelling), parts)
            changes += renamed if custom is None else [(found.start(), scanner.position, name + custom)]
    return edits.Edited(text, changes).text


def _formats(name: str, spelling: Spelling) -> list[Format]:
    if name in spelling.in_dictionary:
        return [_IN_DICTIONARY]
    if spelling.grid_dialect == "draft" and name in DRAFT_COLLECTIVES:
        return [DRAFT_COLLECTIVE]
    return FORMATS.get(name, [])


def _read(formats: list[Format], scanner: Scanner) -> Parts:
    start, errors = scanner.position, []
    for format in formats:
        scanner.position = start
        try:
            return format.read(scanner)
        except InputError as error:
            errors.append(error)
    raise max(errors, key=lambda error: (error.line, error.column))


def _write(formats: list[Format], parts: Parts) -> str | None:
    for format in formats:
        try:
            return format.write(parts)
        except (LookupError, ValueError):
            continue
    return None


def _hide_manual_computation(scanner: Scanner, start: int) -> list[Edit]:
    parts = MANUAL_COMPUTATION_HEAD.read(scanner)
    if not scanner.sees("("):
        raise scanner.expected("'('")
    arguments = scanner.group()
    if not scanner.sees("{"):
        raise scanner.expected("'{'")
    body = scanner.position + 1
    scanner.skip_group()
    head = f'"{PREFIX}{MANUAL_COMPUTATION}"({", ".join(parts.operands)}) <{dictionary(parts.properties)}>'
    # MLIR looks up no symbol from inside an unknown op that has just one region, so an empty one is added.
    return [(start, body, f"{head} ({{ ^entry{arguments}:"), (scanner.position, scanner.position, ", {})")]


def _reveal_manual_computation(scanner: Scanner, start: int, parts: Parts) -> list[Edit]:
    scanner.expect("(")
    regions = scanner.position
    scanner.expect("{")
    body, arguments = scanner.position, "()"
    if scanner.match(re.compile(r"\^\w+(?=\()")):
        arguments = scanner.group()
        scanner.expect(":")
        body = scanner.position
    scanner.position = regions
    scanner.skip_group()
    end = scanner.position
    for mark in ",{})":
        scanner.expect(mark)
    head = _write([MANUAL_COMPUTATION_HEAD], parts)
    if head is None:
        return [(start, start + 1 + len(PREFIX), '"'), (end, scanner.position, ")")]
    head = re.sub(r"(_shardings|manual_axes) = ", r"\1=", head)
    return [(start, body, f"{MANUAL_COMPUTATION}{head} {arguments} {{"), (end, scanner.position, "")]
