"""Gives each op its line in the user's text, and each value its name there, as a location that verdicts can quote."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping

from congrue.engine.ir.locations import make_location, position_in
from congrue.engine.ir.nodes import Module, Op, Value
from congrue.mlir.converter import INPUT_NAME
from congrue.mlir.edits import Edited

type Offsets = Mapping[Op | Value, int]  # where the name of each op and block argument stands

_GROUP = r"(%[\w$.-]+)(?:\s*:\s*(\d{1,4}))?"
_RESULTS = re.compile(rf"(?:{_GROUP}\s*,\s*)*{_GROUP}\s*=\s*\Z")
_NAME = re.compile(r"%[\w$.-]+")
_OP_NAME = re.compile(r"(?<![\w.])\w+\.[\w.]+\s*\Z")
_NUMBERED = re.compile(r"%arg\d+")
_ALIAS = re.compile(r"#[\w$.-]+")
_LONGEST_RESULTS = 60  # characters for each
_DEEPEST_ALIAS = 20


def _located(module: Module) -> Iterator[tuple[Op | Value, str]]:
    """With aliases expanded as far as a file and a line. An op comes before what is inside it."""
    aliases = dict(each.split(" = ", 1) for each in module.aliases if " = loc" in each)

    def expanded(location: str) -> str:
        for _ in range(_DEEPEST_ALIAS):
            if position_in(location) or not (alias := _ALIAS.search(location)):
                break
            location = location.replace(alias[0], aliases.get(alias[0], ""), 1)
        return location

    for block in module.op.blocks():
        yield from ((value, expanded(location)) for value, location in block.argument_locations.items())
        yield from ((op, expanded(op.location)) for op in block.ops)


def _line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer("\n", text))]


def converted_offsets(module: Module, text: str, first_line: int) -> Offsets:
    """From the locations that a converter gave. `text` was its input from this line on."""
    starts, found, taken = _line_starts(text), {}, set()
    for each, location in _located(module):
        position = position_in(location)
        if position and INPUT_NAME in position[0]:
            # Older tools count from the marker of each part.
            line = position[1] - (min(first_line, 2) if "within split" in position[0] else first_line)
            if 0 <= line < len(starts):
                before = text[starts[line] : starts[line] + position[2]].encode(errors="replace")[: position[2] - 1]
                offset = starts[line] + len(before.decode(errors="ignore"))  # it counts bytes
                if name := text[offset : offset + 1] == "(" and _OP_NAME.search(text, starts[line], offset):
                    offset = name.start()  # The short form of `stablehlo.reduce` gives where its operands start.
                # What an op's syntax leaves out has the op's own location, and no name.
                found[each] = offset + (offset in taken)
                taken.add(offset)
    return found


def annotate(module: Module, offsets: Offsets, edited: Edited, original: str, file: str | None, line: int) -> None:
    """The offsets are in the edited text, whose original starts at this line.

    Without a file the text is none of the user's own, and its ops keep the positions that their locations had.
    """
    starts, known = _line_starts(original), dict(_located(module)) if file is None else {}

    def location(each: Op | Value, outer: tuple[str, int, int] | None) -> str:
        offset, position = offsets.get(each), position_in(known.get(each, ""))
        position = position if position and INPUT_NAME not in position[0] else outer
        if offset is not None and file is not None:
            row = bisect_right(starts, at := edited.original_of(offset)) - 1
            position = file, row + line, at - starts[row] + 1
        names = [] if offset is None else _names(each, edited.text, offset)
        # A generic print numbers arguments through the whole module, so its %arg2 may be a function's first.
        is_numbered = file is None and any(map(_NUMBERED.fullmatch, names))
        return make_location([] if is_numbered else names, position)

    owners = [module.op]
    for owner in owners:
        outer = position_in(owner.location) if owner is not module.op else None
        for block in (block for region in owner.regions for block in region):
            block.argument_locations = {value: location(value, outer) for value in block.arguments}
            for op in block.ops:
                op.location = location(op, outer)
                owners += [op] if op.regions else []


def _names(each: Op | Value, text: str, offset: int) -> list[str]:
    if isinstance(each, Value):
        return [found[0]] if (found := _NAME.match(text, offset)) else []
    start = max(offset - _LONGEST_RESULTS * len(each.results), 0)
    groups = re.findall(_GROUP, found[0]) if (found := _RESULTS.search(text, start, offset)) else []
    names = [f"{name}#{number}" if count else name for name, count in groups for number in range(int(count or 1))]
    return names[-len(each.results) :]
