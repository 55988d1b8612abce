"""IR as MLIR prints it, in either syntax. Its indentation shows where each op ends, so it is cut up without parsing."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from textwrap import indent

from congrue.engine.ir.nodes import MODULE
from congrue.engine.ir.text import STRING

ANY_OP = r"[\w.$]+"

_NAME = rf"{STRING}|[\w$.-]+"
_ALIAS_USE = re.compile(rf"{STRING}|loc\((#[\w$]+)\)|[#!][\w$.]+")
_RENAMED_ALIAS = re.compile(r"[#!]\w+_[0-9a-f]{12}\b")
_RESOURCE_USE = re.compile(rf"dense_resource<({_NAME})>")
_BLOB = re.compile(rf'^ +({_NAME}): ("0x\w*")', re.M)
_SYMBOL_USE = re.compile(rf"@({_NAME})")
_SYMBOL_NAME = re.compile(rf"\bsym_name = ({STRING})")
_SYMBOL_START = re.compile(r'^(?= *(?:[\w. ]+ @|"[\w.]+"\(\).*\bsym_name = ).*\{$)', re.M)
_VALUE = re.compile(rf"({STRING})|%(?=\w)")


@dataclass(frozen=True)
class Site:
    """Where an op stands in a text, and what tells it from others."""

    start: int
    end: int  # past its last line
    margin: str
    kind: str
    name: str  # of its symbol, or ""
    location: str

    def overlaps(self, other: Site) -> bool:
        return self.start < other.end and other.start < self.end


def end_of_op(text: str, start: int, margin: str = "") -> int | None:
    """Of the op whose first line starts there. None if the text is cut short."""
    end = text.find("\n", start)
    if end < 0 or not text.endswith("{", start, end):
        return end + 1 or None
    closing = re.compile(rf"\n{margin}\}}.*(?<!\{{)\n").search(text, end)
    return closing and closing.end()


def sites(text: str, kind: str = ANY_OP, margin: str = " *") -> Iterator[Site]:
    """The ops that match the pattern `kind`, outer ones first."""
    for found in re.finditer(rf'^({margin})(?:%[^=\n]*= )?(")?({kind})(?![\w.$]).*', text, re.M):
        if end := end_of_op(text, found.start(), found[1]):
            last = text[text.rfind("\n", 0, end - 1) + 1 : end]
            named = (_SYMBOL_NAME.search(found[0]) or _SYMBOL_NAME.search(last)) if found[2] else None
            named = named if found[2] else _SYMBOL_USE.search(found[0])
            location = last.rpartition(" loc(")[2] if " loc(" in last else ""
            op = MODULE if found[3] == "module" else found[3]
            yield Site(found.start(), end, found[1], op, named[1].strip('"') if named else "", location)


def defines(text: str, name: str) -> bool:
    """A guess, which a mere use of the symbol passes too."""
    return re.search(rf'(?:@"?|sym_name = "){re.escape(name)}(?![\w.$-])', text) is not None


def _renumbered(text: str) -> str:
    numbers: dict[str, int] = {}
    return re.sub(r"%[\w$.-]+", lambda found: f"%{numbers.setdefault(found[0], len(numbers))}", text)


def pattern_of(kind: str) -> str:
    return r"(?:builtin\.)?module" if kind == MODULE else re.escape(kind)


@dataclass(frozen=True)
class Printed:
    """One op. Its aliases are named after their contents, so that pieces of several dumps can stand together."""

    body: str
    aliases: Mapping[str, str] = field(default_factory=dict)
    blobs: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(body: str, definitions: Iterable[tuple[str, str]] = (), resources: str = "") -> Printed:
        names: dict[str, str] = {}
        aliases: dict[str, str] = {}

        def rename(found: re.Match[str]) -> str:
            return aliases[names[found[1]]] if found[1] in names else names.get(found[0], found[0])

        for name, value in definitions:
            value = _ALIAS_USE.sub(rename, value)
            names[name] = f"{name.rstrip('0123456789_')}_{hashlib.sha256(value.encode()).hexdigest()[:12]}"
            aliases[names[name]] = value
        return Printed(_ALIAS_USE.sub(rename, body) if names else body, aliases, dict(_BLOB.findall(resources)))

    @property
    def site(self) -> Site:
        return next(sites(self.body), None) or Site(0, len(self.body), "", "", "", "")

    def at(self, site: Site) -> Printed:
        body = re.sub(rf"^{site.margin}", "", self.body[site.start : site.end], flags=re.M)
        return Printed(body, self.aliases, self.blobs)

    def replacing(self, pieces: Mapping[Site, Printed]) -> Printed:
        texts, end, aliases, blobs = list[str](), 0, dict(self.aliases), dict(self.blobs)
        has_values = "\n  %" in self.body  # a piece that was printed alone may use their names for its own
        for site, piece in sorted(pieces.items(), key=lambda item: item[0].start):
            body = _VALUE.sub(lambda found: found[1] or "%_", piece.body) if has_values else piece.body
            texts += self.body[end : site.start], indent(body, site.margin)
            end = site.end
            aliases |= piece.aliases
            blobs |= piece.blobs
        return Printed("".join([*texts, self.body[end:]]), aliases, blobs)

    def adding(self, pieces: Iterable[Printed]) -> Printed:
        """With more ops at the end of its block."""
        pieces, end = list(pieces), self.body.rfind("\n", 0, -1) + 1
        aliases = {name: value for piece in pieces for name, value in piece.aliases.items()}
        together = Printed("".join(piece.body for piece in pieces), aliases)
        return self.replacing({Site(end, end, "  ", "", "", ""): together}) if pieces else self

    def completed_from(self, later: Printed) -> Printed:
        """With the symbols and resources that it names and only a later dump of the whole module defines."""
        own = {site.name for site in sites(self.body, margin="  ")}
        lacking = {site.name: site for site in sites(later.body, margin="  ") if site.name not in own}
        borrowed = [self]
        for piece in borrowed if lacking else ():
            names = (name.strip('"') for name in _SYMBOL_USE.findall(piece.body))
            borrowed += [later.at(lacking.pop(name)) for name in names if name in lacking]
        whole = self.adding(borrowed[1:])
        return Printed(whole.body, whole.aliases, {**later.blobs, **whole.blobs})

    def outline(self) -> str:
        """The same for two prints of one op, though they number values and use aliases differently."""
        text = self.body
        while (expanded := _RENAMED_ALIAS.sub(lambda found: self.aliases.get(found[0], found[0]), text)) != text:
            if len(text := expanded) > 20 * len(self.body):
                break
        return re.sub(r"\bloc\(.*", "", "".join(map(_renumbered, _SYMBOL_START.split(text))))

    def text(self) -> str:
        """A file that holds the op, and the aliases and resources that it needs."""
        needed = set(_RENAMED_ALIAS.findall(self.body)) if self.aliases else set()
        for name, value in reversed(list(self.aliases.items())):
            needed.update(_RENAMED_ALIAS.findall(value) if name in needed else ())
        definitions = [f"{name} = {value}\n" for name, value in self.aliases.items() if name in needed]
        used = dict.fromkeys(name for text in (self.body, *definitions) for name in _RESOURCE_USE.findall(text))
        blobs = ",\n".join(f"      {name}: {self.blobs[name]}" for name in used if name in self.blobs)
        resources = blobs and f"{{-#\n  dialect_resources: {{\n    builtin: {{\n{blobs}\n    }}\n  }}\n#-}}\n"
        return "".join([*definitions, self.body, resources])
