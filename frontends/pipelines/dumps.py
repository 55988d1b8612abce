"""Reads the log that `--mlir-print-ir-after-all` and its kin write."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from congrue.pipelines.commands import Pass, parse_pipeline
from congrue.pipelines.printed import Printed, end_of_op

_HEADER = re.compile(r"IR Dump (?<=[/*] IR Dump )(Before|After) (.*?)(?: //----- //| \*\*\*)(.*)\n")
_SCOPE = re.compile(r"""\s*\('([\w.$]+)' operation(?:: @"?(.*?)"?)?\)""")
_TITLE = re.compile(r"(.*?)( Failed)?(?: \(([\w.$-]*)\)|: ([\w.$<>:-]+(?:\{.*\})?))?( Failed)?")
_DEFINITION = re.compile(r"\n*([#!][\w$]+) = (.*)\n")
_LATE_DEFINITION = re.compile(r"(#loc\d*) = (.*)\n")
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

    @cached_property
    def subject(self) -> tuple[str, str]:
        """The kind and name of the op that the pass ran on."""
        site = self.printed and self.printed.site
        return self.scope or ((site.kind, site.name) if site else ("", ""))


def is_log(text: str) -> bool:
    """It takes two headers, since a program that was cut from a log may have kept one."""
    return len(_HEADER.findall(text)) > 1


def read_dumps(log: str) -> list[Dump]:
    headers, dumps = list(_HEADER.finditer(log)), []
    starts = [log.rfind("\n", 0, each.start()) + 1 for each in headers]
    read = lru_cache(1)(read_printed)  # what one pass leaves, the next is given
    for header, end in zip(headers, [*starts[1:], len(log)]):
        scope = _SCOPE.search(header[2] + header[3])
        title = _TITLE.fullmatch(_SCOPE.sub("", header[2]))
        assert title
        source = (*parse_pipeline(title[3] or title[4] or ""), Pass(title[1]))[0]
        printed, said = read(log[header.end() : end].rstrip("\n"))
        where = scope and (scope[1], scope[2] or "")
        dumps.append(Dump(header[1] == "After", bool(title[2] or title[5]), source, where, printed, said))
    return dumps


def listed_passes(log: str) -> list[Pass]:
    """Those that `--dump-pass-pipeline` lists."""
    found = re.search(r"^Pass Manager with \d+ passes:\n", log, re.M)
    return parse_pipeline(log[found.end() :]) if found else []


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
