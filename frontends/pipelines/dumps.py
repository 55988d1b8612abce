"""Reads what a tool prints: its output, and the log of `--mlir-print-ir-after-all` and its kin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from congrue.engine.ir.nodes import MODULE
from congrue.mlir.reading import MARKER_LINE
from congrue.pipelines.commands import Command, Pass, parse_pipeline
from congrue.pipelines.printed import Printed, defines, end_of_op
from congrue.pipelines.tools import CRASH_MARK, Outcome

_HEADER = re.compile(r"IR Dump (?<=[/*] IR Dump )(Before|After) (.*?)(?: //----- //| \*\*\*)(.*)\n")
_SCOPE = re.compile(r"""\s*\('([\w.$]+)' operation(?:: @"?(.*?)"?)?\)""")
_TITLE = re.compile(r"(.*?)( Failed)?(?: \(([\w.$-]*)\)|: ([\w.$<>:-]+(?:\{.*\})?))?( Failed)?")
_DEFINITION = re.compile(r"\n*([#!][\w$]+) = (.*)\n")
_LATE_DEFINITION = re.compile(r"([#!][\w$]+) = (.*)\n")  # of what only locations use
_LISTING = re.compile(r"^Pass Manager with \d+ passes:\n", re.M)
_RESOURCES = re.compile(r"\n*\{-#\n.*?\n#-\}", re.S)
_OP = re.compile(r'\n*(?=(?:%.* = )?(?:"[\w.$]+"\(|module\b|func @|\w+\.[\w.$]+[ (]))')
# A diagnostic may quote a line of the source, with a caret under it.
_DIAGNOSTIC = re.compile(r"^[^\s}^].*?\b(?:error|warning|remark|note): .*\n(?:.*\n *\^~*\n)?", re.M)


@dataclass(frozen=True)
class Dump:
    is_after: bool
    has_failed: bool
    source: Pass  # the pass that it stands before or after
    scope: tuple[str, str] | None  # the kind and name of the op that the pass ran on, where the whole module is printed
    printed: Printed | None  # None if it is cut short
    said: str  # what follows it, up to the next
    start: int  # in the log

    @cached_property
    def subject(self) -> tuple[str, str]:
        """The kind and name of the op that the pass ran on."""
        site = self.printed and self.printed.site
        return self.scope or ((site.kind, site.name) if site else ("", ""))


def is_log(text: str) -> bool:
    """It takes two headers, or one and a failure, since a program that was cut from a log may have kept one."""
    titles = [each[2] for each in _HEADER.finditer(text)]
    return len(titles) > 1 or any(" Failed" in title or CRASH_MARK in text for title in titles)


def read_dumps(log: str) -> list[Dump]:
    headers, dumps = list(_HEADER.finditer(log)), []
    starts = [log.rfind("\n", 0, each.start()) + 1 for each in headers]
    read = lru_cache(1)(read_printed)  # what one pass leaves, the next is given
    for header, (start, end) in zip(headers, pairwise([*starts, len(log)])):
        scope = _SCOPE.search(header[2] + header[3])
        title = _TITLE.fullmatch(_SCOPE.sub("", header[2]))
        assert title
        source = (*parse_pipeline(title[3] or title[4] or ""), Pass(title[1]))[0]
        printed, said = read(log[header.end() : end].rstrip("\n"))
        where = scope and (scope[1], scope[2] or "")
        dumps.append(Dump(header[1] == "After", bool(title[2] or title[5]), source, where, printed, said, start))
    return dumps


def listed_passes(log: str) -> list[Pass]:
    """Those that `--dump-pass-pipeline` lists."""
    found = _LISTING.search(log)
    return parse_pipeline(log[found.end() :]) if found else []


def parts_of_log(log: str, is_split: bool, inputs: Sequence[str]) -> list[tuple[int, str]]:
    """What a run with `-split-input-file` logged for each part, with the number of its first line."""
    starts = [each.start() for each in _LISTING.finditer(log)]
    if len({tuple(listed_passes(log[start:end])) for start, end in pairwise([*starts, len(log)])}) != 1:
        starts = _restarts(read_dumps(log), inputs) if is_split else []
    cuts = [0, *starts[1:], len(log)]
    return [(log.count("\n", 0, start) + 1, log[start:end]) for start, end in pairwise(cuts)]


def _restarts(dumps: Sequence[Dump], inputs: Sequence[str]) -> list[int]:
    """Where the first pass comes back to an op, or to the functions after other ops, or goes on to another input."""
    starts, seen = [0], set[str]()
    for previous, dump in pairwise([*dumps[:1], *dumps]):
        kind, name = dump.subject
        if (dump.source.name, dump.is_after, kind) == (dumps[0].source.name, dumps[0].is_after, dumps[0].subject[0]):
            is_foreign = any(name and not defines(text, name) for text in inputs[len(starts) - 1 : len(starts)])
            if seen and (name in seen or is_foreign or MODULE in (kind, previous.subject[0])):
                starts, seen = [*starts, dump.start], set()
            seen.add(name)
    return starts


def run_for_ir(command: Command, text: str, flags: Sequence[str], time_limit: float, **how: bool) -> Outcome:
    """Its output is IR alone: where a pass has printed on standard output too, the tool is run again with `-o`."""
    outcome = command.run(text, flags, time_limit, **how)
    if outcome.code in (0, 1) and any(read_printed(part)[1].strip() for part in MARKER_LINE.split(outcome.output)):
        return command.run(text, flags, time_limit, to_file=True, **how)
    return outcome


def read_printed(text: str) -> tuple[Printed | None, str]:
    """The op that the text starts with, and the rest of the text."""
    text = text if text.endswith("\n") else text + "\n"
    definitions, position = [], 0
    while found := _DEFINITION.match(text, position) or _DIAGNOSTIC.match(text, position):
        definitions += [(found[1], found[2])] if found.re is _DEFINITION else []
        position = found.end()
    start = _OP.match(text, position)
    end = start and end_of_op(text, start.end())
    if not start or not end:
        return None, text
    first, _, others = text[start.end() : end].partition("\n")
    while late := _LATE_DEFINITION.match(text, end):
        definitions.append((late[1], late[2]))
        end = late.end()
    resources = _RESOURCES.match(text, end)
    others = _DIAGNOSTIC.sub("", others) if re.search(r"\n[^\s}^]", "\n" + others) else others
    printed = Printed.of(f"{first}\n{others}", definitions, resources[0] if resources else "")
    return printed, text[resources.end() if resources else end :]
