"""Cuts a large input into pieces that can be read, optimised and written apart, and joins the outputs.

The cuts depend on the text alone, so the output is the same for any number of jobs. They are found by indentation,
without parsing: where that misleads, a piece fails to read, and the caller takes the input whole.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from congrue.engine.ir.text import STRING
from congrue.mlir.document import SPLIT_MARKER
from congrue.mlir.reading import MARKER_LINE, Reading

# In characters: enough pieces to keep a few cores busy, none so small that starting the converter shows.
SMALLEST, LARGEST, PIECES = 200_000, 2_000_000, 8

_FUNCTION = re.compile(r'^( *)"?func\.func\b', re.M)
_PREAMBLE = re.compile(
    r'(?:\s*(?://|[#!][\w$.]+ = ).*\n)*+\s*+((?:module\b.*\{|"builtin\.module".*\(\{)[ \r]*\n)?(?:\s*//.*\n)*+\s*'
)
_SYMBOL = re.compile(rf"(?:@|sym_name = )({STRING}|[\w$.]+)")
_ALIAS = re.compile(r"([#!][\w$.]+) = (.*)\n")
_ALIAS_OR_STRING = re.compile(rf"{STRING}|[#!][\w$.]+")
# Each of these is shared by the whole module.
_INDIVISIBLE = ("{-#", "loc(", "channel_handle", "distinct[", "mhlo.", "_cluster")


class Cut(NamedTuple):
    pieces: list[str]
    join: Callable[[Sequence[str]], str]


class Start(NamedTuple):
    """What can be done with a text before the engine is imported."""

    cut: Cut | None
    reading: Reading | None  # of the first piece or the whole, unless workers will read it

    @staticmethod
    def of(text: str, read: Callable[[str], Reading], split: bool, jobs: int, scheduler: str | None) -> Start:
        found = cut(text, split, jobs > 1 or bool(scheduler))
        if scheduler or (found and jobs > 1):
            return Start(found, None)
        return Start(found, read(found.pieces[0] if found else text))


def cut(text: str, split: bool, for_workers: bool) -> Cut | None:
    """Between the chunks of a split file, or between functions with no symbol in common. None if it stays whole."""
    smallest = 1 if split and for_workers and MARKER_LINE.search(text) else SMALLEST  # chunks never affect each other
    size = min(max(smallest, len(text) // PIECES), LARGEST)
    if len(text) < 2 * size:
        return None
    if split and (markers := list(MARKER_LINE.finditer(text))):
        pieces = _grouped(text, [marker.start() for marker in markers], size)
        return Cut(
            [piece.partition("\n")[2] if n else piece for n, piece in enumerate(pieces)], f"\n{SPLIT_MARKER}\n".join
        )
    first = text.count("func.func") > 1 and _FUNCTION.search(text)
    preamble = first and _PREAMBLE.fullmatch(text, 0, first.start())
    if not first or not preamble or any(text.find(word, first.start()) >= 0 for word in _INDIVISIBLE):
        return None
    end = text.rstrip().rfind("\n") + 1 if preamble[1] else len(text)
    header, body, footer = text[: first.start()], text[first.start() : end], text[end:]
    # Anything else at the functions' level could define a value, an alias or a symbol for all of them.
    if re.search(rf'^{first[1]}(?!"?func\.func\b|[\s}}^]|//|\Z)', body, re.M):
        return None
    starts = [found.start() for found in re.finditer(rf'^{first[1]}"?func\.func\b', body, re.M)]
    pieces = _grouped(body, _unspanned(body, starts[1:]), size) if starts[1:] else []
    return Cut([header + piece + footer for piece in pieces], _join_modules) if pieces[1:] else None


def _unspanned(text: str, places: list[int]) -> list[int]:
    """The places that no symbol stands on both sides of."""
    spans: dict[str, list[int]] = {}
    for found in _SYMBOL.finditer(text):
        spans.setdefault(found[1].strip('"'), [found.start(), 0])[1] = found.start()
    pending, free, reach = sorted(spans.values(), reverse=True), [], -1
    for place in places:
        while pending and pending[-1][0] < place:
            reach = max(reach, pending.pop()[1])
        if reach < place:
            free.append(place)
    return free


def _grouped(text: str, places: list[int], size: int) -> list[str]:
    cuts = [0]
    for place in places:
        if place - cuts[-1] >= size and len(text) - place >= size // 2:
            cuts.append(place)
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)])]


def _join_modules(outputs: Sequence[str]) -> str:
    """Each is aliases, a line that opens the module, its functions, and a line that closes it."""
    aliases: dict[str, str] = {}  # the name for each definition
    bodies = []
    for output in outputs:
        renamed: dict[str, str] = {}
        start = 0
        while found := _ALIAS.match(output, start):
            taken = found[1] in aliases.values()
            definition = found[1][0] + _rename(found[2], renamed)
            renamed[found[1]] = aliases.setdefault(definition, f"{found[1]}_{len(aliases)}" if taken else found[1])
            start = found.end()
        opened, closed = output.index("\n", start) + 1, output.rindex("\n", 0, -1) + 1
        opening, closing = output[start:opened], output[closed:]
        bodies.append(_rename(output[opened:closed], renamed))
    return "".join(
        [*(f"{name} = {definition[1:]}\n" for definition, name in aliases.items()), opening, *bodies, closing]
    )


def _rename(text: str, names: dict[str, str]) -> str:
    if all(old == new for old, new in names.items()):
        return text
    return _ALIAS_OR_STRING.sub(lambda found: names.get(found[0], found[0]), text)
