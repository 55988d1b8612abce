"""Getting ops past a converter that does not know them, or knows others by the same name.

On the way in, their custom syntax becomes a generic op of a dialect that nobody has, which any converter passes
through. On the way out, the converter's text for such an op becomes the custom syntax again.
"""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from congrue.engine.errors import InputError, did_you_mean
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.scanner import Scanner
from congrue.mlir import edits, tosa
from congrue.mlir.document import Spelling
from congrue.mlir.edits import Edit
from congrue.mlir.formats import OPERAND, Format, Parts, dictionary
from congrue.mlir.grids import DRAFT_COLLECTIVES
from congrue.mlir.syntaxes import (
    DRAFT_COLLECTIVE,
    FORMATS,
    MANUAL_COMPUTATION,
    MANUAL_COMPUTATION_HEAD,
    OLDER_FORMAT,
    OLDER_FORMATS,
)

PREFIX = "congrue_hidden."

# The rest of a line that holds one operand, and a type last. Programs repeat such lines but for the operand.
_ONE_OPERAND = re.compile(rf"[ (]({OPERAND.pattern})([^%\n]*>)(?=\n)")
_MESH_KEY = PREFIX + "mesh"
_STAND_IN = rf'func\.func private (@(?:[\w$.]+|"[^"]*"))\(\) attributes (?={{[^\n]*{re.escape(_MESH_KEY)} = )'


def hide(text: str, file: str, dialects: Collection[str], spelling: Spelling) -> list[Edit]:
    """The edits that hide the ops of these dialects, and those in an older syntax."""
    names = "|".join(
        [*(rf"{each}\.[\w.]++" for each in dialects), *(rf"{re.escape(op)}(?![\w.])" for op in spelling.older_syntax)]
    )
    scanner, changes = Scanner(text, file), []
    known: dict[tuple[str, str], list[str]] = {}
    # What is followed by `=` or `,` is the key of an attribute.
    pattern = rf'"({names})"(?=\s*\(\s*[%)])|(?<![\w.@%#!$^-])({names})(?!\s*[=,])'
    for found in edits.find(pattern, text, *(f"{each}." for each in dialects), *spelling.older_syntax):
        name, start, scanner.position = found[1] or found[2], found.start(), found.end()
        if name == "sdy.mesh":
            parts = _read_generic(scanner) if found[1] else _read(FORMATS[name], scanner)
            pairs = {**parts.properties, **parts.attributes}
            if not pairs.keys() >= {"sym_name", "mesh"}:
                raise scanner.error("'sdy.mesh' needs the attributes 'sym_name' and 'mesh'", start)
            symbol, pairs[_MESH_KEY] = pairs.pop("sym_name"), pairs.pop("mesh")
            changes.append((start, scanner.position, f"func.func private @{symbol}() attributes {dictionary(pairs)} "))
        elif found[1]:
            changes.append((start, found.end(), f'"{PREFIX}{name}"'))
        elif name == MANUAL_COMPUTATION:
            changes += _hide_manual_computation(scanner, start)
        elif formats := _formats(name, spelling):
            generic = _recall(scanner, name, known, partial(_hidden, formats, scanner, name))
            changes.append((start, scanner.position, generic + " "))
        elif not name.startswith("sdy.") and not scanner.sees("}"):
            advice = did_you_mean(name, list(FORMATS)) or "."
            cause = f"the custom syntax of '{name}' is not known{advice} If it exists, name its tool with --mlir-opt"
            raise scanner.error(cause, start)
    return changes


def hide_op(op: Op) -> None:
    if op.name == "sdy.mesh":
        # StableHLO's verifier looks meshes up, and finds only the symbols of ops that it knows.
        pairs = dict(op.properties + op.attributes)
        symbol, pairs[_MESH_KEY] = pairs.pop("sym_name", '""'), pairs.pop("mesh", "")
        op.name, op.regions, op.attributes = "func.func", [[]], tuple(pairs.items())
        op.properties = (("function_type", "() -> ()"), ("sym_name", symbol), ("sym_visibility", '"private"'))
    else:
        op.regions = [*op.regions, []] if op.name == MANUAL_COMPUTATION else op.regions
        op.name = PREFIX + op.name


def reveal_op(op: Op) -> None:
    if op.name == "func.func" and (mesh := op.get(_MESH_KEY)):
        op.properties = (("mesh", mesh), ("sym_name", op.get("sym_name") or ""))
        op.name, op.regions = "sdy.mesh", ()
        op.attributes = tuple(pair for pair in op.attributes if "." in pair[0] and pair[0] != _MESH_KEY)
    elif op.name.startswith(PREFIX):
        op.name = op.name.removeprefix(PREFIX)
        op.regions = op.regions[:1] if op.name == MANUAL_COMPUTATION else op.regions


def reveal(text: str, spelling: Spelling) -> str:
    """A converter's output with each hidden op in its custom syntax, or else generic under its own name."""
    if PREFIX not in text:
        return text
    scanner, changes = Scanner(text, "<output>"), []
    known: dict[tuple[str, str], list[str]] = {}
    for found in edits.find(rf'"{re.escape(PREFIX)}([^"]+)"|{_STAND_IN}', text, PREFIX):
        name, start, scanner.position = found[1], found.start(), found.end()
        if name is None:
            pairs = dict(scanner.dictionary())
            mesh = pairs.pop(_MESH_KEY).removeprefix("#sdy.mesh")
            changes.append((start, scanner.position, f"sdy.mesh {found[2]} = {mesh} {dictionary(pairs)}".rstrip()))
            continue
        if name == MANUAL_COMPUTATION:
            changes += _reveal_manual_computation(scanner, start, _read_generic(scanner))
        elif (custom := _recall(scanner, name, known, partial(_revealed, scanner, name, spelling))) is None:
            changes.append((start, found.end(), f'"{name}"'))
        else:
            changes.append((start, scanner.position, name + custom))
    return edits.Edited(text, changes).text


def _hidden(formats: list[Format], scanner: Scanner, name: str) -> str:
    return _read(formats, scanner).generic(PREFIX + name)


def _revealed(scanner: Scanner, name: str, spelling: Spelling) -> str | None:
    return _write(_formats(name, spelling), _read_generic(scanner))


def _recall(scanner: Scanner, name: str, known: dict[tuple[str, str], list[str]], respell: Callable[[], Any]) -> Any:
    """What `respell` makes of the op at the scanner, unless it has seen one that differs only in its operand."""
    line = _ONE_OPERAND.match(scanner.text, scanner.position)
    if line and (around := known.get((name, line[2]))):
        scanner.position = line.end()
        return line[1].join(around)
    made = respell()
    if line and made and scanner.position == line.end():
        known[name, line[2]] = made.split(line[1])
    return made


def _read_generic(scanner: Scanner) -> Parts:
    """What follows an op's name, as far as its regions if it has any."""
    parts = Parts([scanner.require(OPERAND, "a value") for _ in scanner.items("(")])
    if scanner.accept("<"):
        parts.properties = dict(scanner.dictionary())
        scanner.expect(">")
    if not scanner.sees(("(", "[")):
        parts.attributes = dict(scanner.dictionary()) if scanner.sees("{") else {}
        scanner.expect(":")
        parts.read_signature(scanner)
    return parts


def _formats(name: str, spelling: Spelling) -> list[Format]:
    if name in spelling.older_syntax:
        return [OLDER_FORMATS.get(name, OLDER_FORMAT)]
    if tosa.has_older_syntax(name, spelling) and name != "tosa.const":
        return [OLDER_FORMAT]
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
        except LookupError, ValueError:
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
