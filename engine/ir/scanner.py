"""A cursor over MLIR text that reads types, attributes and locations as balanced text.

Only brackets, strings and comments are looked at, so the attributes of any dialect pass through and a weight
costs one search for its closing quote.
"""

import builtins
import re
from collections.abc import Iterator

from congrue.engine.errors import InputError
from congrue.engine.ir import limits, types
from congrue.engine.ir.nodes import Attributes
from congrue.engine.ir.text import STRING
from congrue.engine.ir.types import Type

SUFFIX = r"[\w$.-]+"  # the name after `%`, `^`, `#` or `!`
QUOTED = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"')
BARE = re.compile(r"[A-Za-z_][\w$.]*", re.A)

_LONGEST_EXPANSION = 4096
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_BLANK = re.compile(r"(?:\s++|//.*+)*+", re.A)
_MARK = re.compile(r'["/<>()\[\]{}]')
_MARK_OR_COMMA = re.compile(r'["/<>()\[\]{},]')
_MARK_OR_BLANK = re.compile(r'["/<>()\[\]{}\s]')
_EQUALS = re.compile(r"\s*=")
_TYPE_NAME = re.compile(rf"!{SUFFIX}|[A-Za-z_]\w*", re.A)
_PLAIN_TYPE = re.compile(r"\w++<[\w?]++>", re.A)
_LOCATION = re.compile(r"loc\s*(?=\()")
_LINE_BREAK = re.compile(rf"({STRING})|(?:\s|(?<![:\w])//.*)++")
_ALIAS = re.compile(rf"{STRING}|[#!][A-Za-z_][\w$-]*+(?![.<])")
_DIALECT_BODY = re.compile(r"[#!][\w$.-]+<")
_CONTINUES = re.compile(r"[<(\[]|::?|->")
_KEPT_AS_ALIAS = re.compile(r"loc\s*\(|#llvm\.di_")


class Scanner:
    def __init__(self, text: str, file: str) -> None:
        self.text, self.file, self.position = text, file, 0
        self.kept_aliases: dict[str, str] = {}
        self._expansions: dict[str, str] = {}
        self._undefined_aliases: dict[str, int] = {}
        self._types: dict[str, Type] = {}

    def error(self, cause: str, offset: int | None = None, kind: builtins.type[InputError] = InputError) -> InputError:
        return kind.at(cause, self.file, self.text, self.position if offset is None else offset)

    def expected(self, what: str) -> InputError:
        ahead = self.text[self.skip() : self.position + 20].split()
        return self.error(f"expected {what}, found " + (repr(ahead[0]) if ahead else "the end of the input"))

    def skip(self) -> int:
        """Move past blanks and comments, and say where that leads."""
        self.position = _BLANK.match(self.text, self.position).end()  # type: ignore[union-attr]
        return self.position

    def sees(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.skip())

    def accept(self, literal: str) -> bool:
        found = self.text.startswith(literal, self.skip())
        if found:
            self.position += len(literal)
        return found

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            raise self.expected(f"'{literal}'")

    def match(self, pattern: re.Pattern[str]) -> str:
        """The text that `pattern` takes here, or ""."""
        found = pattern.match(self.text, self.skip())
        if found is None:
            return ""
        self.position = found.end()
        return found[0]

    def require(self, pattern: re.Pattern[str], what: str) -> str:
        if found := self.match(pattern):
            return found
        raise self.expected(what)

    def items(self, opener: str) -> Iterator[int]:
        """Yield at the start of each item of a bracketed list, for the caller to read it."""
        self.expect(opener)
        closer = _CLOSERS[opener]
        if self.accept(closer):
            return
        yield self.position
        while self.accept(","):
            yield self.skip()
        if not self.accept(closer):
            raise self.expected(f"',' or '{closer}'")

    def group(self) -> str:
        """From the bracket here to its partner."""
        start = self.skip()
        self._balance(None)
        return self._cleaned(start)

    def skip_group(self) -> None:
        self.skip()
        self._balance(None)

    def attribute(self) -> str:
        """Up to the next comma or closing bracket."""
        start = self.skip()
        self._balance(_MARK_OR_COMMA)
        if self.position == start:
            raise self.expected("an attribute")
        return self._cleaned(start)

    def dictionary(self) -> Attributes:
        pairs: dict[str, str] = {}
        for start in self.items("{"):
            key = self.match(BARE) or self.require(QUOTED, "an attribute's name")
            key = key[1:-1] if BARE.fullmatch(key, 1, len(key) - 1) and key[0] == '"' else key
            if key in pairs:
                raise self.error(f"the attribute '{key}' is given twice", start)
            value = self.attribute() if self.accept("=") else ""
            pairs[key] = "" if value == "unit" else value
        return tuple(pairs.items())

    def location(self) -> str:
        return "loc" + self.group() if self.match(_LOCATION) else ""

    def location_alias(self, name: str, offset: int) -> str:
        """What `location` gives for `loc(#name)`."""
        if name not in self.kept_aliases and name not in self._expansions:
            self._undefined_aliases.setdefault(name, offset)
        return f"loc({self._expansions.get(name, name)})"

    def type(self, depth: int = 0) -> Type:
        start = self.skip()
        if (plain := _PLAIN_TYPE.match(self.text, start)) and plain[0] in self._types:
            self.position = plain.end()
            return self._types[plain[0]]
        if self.sees("("):
            self.check_nesting(depth, start)
            return types.function(*self.signature(depth + 1))
        self.require(_TYPE_NAME, "a type")
        end = self.position
        if self.sees("<"):
            self._balance(None)
        else:
            self.position = end
        spelled = self.text[start : self.position]
        if spelled not in self._types:
            self._types[spelled] = self._checked_type(self._cleaned(start), start)
        return self._types[spelled]

    def signature(self, depth: int = 0) -> tuple[list[Type], list[Type]]:
        inputs = [self.type(depth) for _ in self.items("(")]
        self.expect("->")
        return inputs, [self.type(depth) for _ in self.items("(")] if self.sees("(") else [self.type(depth)]

    def define_alias(self, name: str, offset: int) -> None:
        """Read what follows `#name =` or `!name =`."""
        if name in self._expansions or name in self.kept_aliases:
            raise self.error(f"the alias {name} is defined twice", offset)
        start = self.skip()
        while True:
            word = self.skip()
            self._balance(_MARK_OR_BLANK)
            end = self.position
            if end == word:
                raise self.expected("a type" if name[0] == "!" else "an attribute")
            if not (self.text.endswith((":", "->"), start, end) or _CONTINUES.match(self.text, self.skip())):
                break
        self.position = end
        value = self._cleaned(start)
        if name in self._undefined_aliases and not value.startswith("loc"):
            raise self.error(f"the alias {name} is used before its definition", self._undefined_aliases[name])
        # Aliases made of long aliases could double at each step, and a long one could be used any number of times.
        affordable = len(value) <= _LONGEST_EXPANSION or (
            len(value) <= end - start and self.text.count(name) * len(value) <= 2 * len(self.text) + 2**20
        )
        expands = affordable and not _KEPT_AS_ALIAS.match(value) and "distinct[" not in value
        (self._expansions if expands else self.kept_aliases)[name] = value

    def check_aliases(self) -> None:
        for name, offset in self._undefined_aliases.items():
            if name not in self.kept_aliases:
                raise self.error(f"the alias {name} is not defined", offset)

    def check_nesting(self, depth: int, offset: int) -> None:
        if depth > limits.MAX_NESTING:
            raise self.error(f"nested more than {limits.MAX_NESTING} deep", offset, limits.LimitError)
        limits.allow_recursion(depth)

    def _balance(self, stops: re.Pattern[str] | None) -> None:
        """Move to the first of `stops` or unmatched closer outside brackets; with None, past one bracketed group."""
        text, position = self.text, self.position
        opened: list[int] = []
        while found := (_MARK if opened or stops is None else stops).search(text, position):
            mark, offset, position = found[0], found.start(), found.end()
            if mark == '"':
                position = self._string_end(offset)
            elif mark == "/":
                if text.startswith("/", position) and not (text[offset - 1].isalnum() or text[offset - 1] == ":"):
                    position = _BLANK.match(text, offset).end()  # type: ignore[union-attr]
            elif mark == ">" and text[offset - 1] == "-":
                continue
            elif mark in "<>" and opened and text[opened[-1]] == "(" and _EQUALS.match(text, position):
                continue  # a comparison in an integer set
            elif mark in _CLOSERS:
                opened.append(offset)
                if len(opened) > 8:
                    self.check_nesting(len(opened), offset)
            elif not opened:
                self.position = offset
                return
            elif mark != (closer := _CLOSERS[text[opened.pop()]]):
                raise self.error(f"unbalanced brackets: expected '{closer}', found '{mark}'", offset)
            elif not opened and stops is None:
                self.position = position
                return
        if opened:
            raise self.error(f"unbalanced brackets: this '{text[opened[-1]]}' is never closed", opened[-1])
        self.position = len(text)

    def _string_end(self, start: int) -> int:
        text = self.text
        end = text.find('"', start + 1)
        if end > 0 and text[end - 1] != "\\" and text.find("\n", start, end) < 0:
            return end + 1
        if found := QUOTED.match(text, start):
            return found.end()
        raise self.error("this string is never closed", start)

    def _cleaned(self, start: int) -> str:
        """The text from `start` to here on one line, with aliases expanded."""
        piece = self.text[start : self.position]
        if "\n" in piece or "\t" in piece:
            piece = _LINE_BREAK.sub(lambda found: found[1] or " ", piece)
        piece = piece.rstrip()
        if "#" not in piece and "!" not in piece:
            return piece

        def expand(found: re.Match[str]) -> str:
            name = found[0]
            if name in self._expansions:
                return self._expansions[name]
            # What looks like an alias may mean something else to a dialect.
            if name[0] != '"' and name not in self.kept_aliases and not in_dialect:
                self._undefined_aliases.setdefault(name, start + found.start())
            return name

        in_dialect = _DIALECT_BODY.search(piece)
        return _ALIAS.sub(expand, piece)

    def _checked_type(self, spelled: str, offset: int) -> Type:
        if (brackets := spelled.count("<") + spelled.count("(")) > 8:  # aliases may have deepened it
            try:
                Scanner(spelled, self.file).attribute()
            except limits.LimitError:
                self.check_nesting(brackets, offset)
        try:
            made = types.parse_type(re.sub(r"^(\w+)\s+<", r"\1<", spelled))
            if _is_well_formed(made):
                return made
        except ValueError:
            pass
        raise self.error(f"'{spelled[:80]}' is not a type", offset)


def _is_well_formed(type: Type) -> bool:
    if type.kind == "other":
        return type.text.startswith("!") or type.text == "none"
    if type.kind == "int":
        return type.width < 2**24
    if type.is_shaped:
        return all(size is None or size < 2**63 for size in type.shape) and _is_well_formed(type.element)
    if type.kind == "complex" and len(type.members) != 1:
        return False
    return all(_is_well_formed(member) for member in type.members + type.outputs)
