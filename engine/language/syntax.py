"""The syntax tree of a `.rules` file: one kind of node, so that it can be cached as JSON."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from congrue.engine.errors import InputError

MAX_LENGTH = 1_000_000
MAX_DEPTH = 60
_TOKEN_NAMES = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "DASHED": "a name", "$END": "the end"}


class Node(NamedTuple):
    """`kind` is the grammar's name for it; `words` are its tokens, and `start` and `end` offsets in the text."""

    kind: str
    words: tuple[str, ...]
    children: tuple[Node, ...]
    start: int
    end: int

    @property
    def word(self) -> str:
        return self.words[0] if self.words else ""

    def of_kind(self, *kinds: str) -> list[Node]:
        return [child for child in self.children if child.kind in kinds]

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def dotted(self) -> str | None:
        """`a.b.c`, if that is all this node is."""
        if self.kind == "field":
            owner = self.children[0].dotted()
            return owner and owner + self.word
        return self.word if self.kind == "name" else None


class Source(NamedTuple):
    text: str
    file: str

    def error(self, node: Node, cause: str) -> InputError:
        return InputError.at(cause, self.file, self.text, node.start)

    def quote(self, node: Node) -> str:
        return " ".join(self.text[node.start : node.end].split())


def from_json(data: list[Any]) -> Node:
    kind, words, children, start, end = data
    return Node(kind, tuple(words), tuple(map(from_json, children)), start, end)


@cache
def _parser() -> Any:
    from lark import Lark

    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", propagate_positions=True)


def parse(source: Source) -> list[Node]:
    """The statements of a file."""
    from lark import UnexpectedInput

    if len(source.text) > MAX_LENGTH:
        raise InputError(f"a rule file may have at most {MAX_LENGTH:,} characters", source.file)
    try:
        tree = _parser().parse(source.text)
    except UnexpectedInput as error:
        raise _syntax_error(error, source) from None
    return [_convert(statement, source, 0) for statement in tree.children]


def _convert(tree: Any, source: Source, depth: int) -> Node:
    start, end = getattr(tree.meta, "start_pos", 0), getattr(tree.meta, "end_pos", 0)
    if depth > MAX_DEPTH:
        raise InputError.at(f"an expression may nest at most {MAX_DEPTH} deep", source.file, source.text, start)
    words, children = [], []
    for child in tree.children:
        if isinstance(child, str):
            words.append(str(child))
        elif child is not None:
            children.append(_convert(child, source, depth + 1))
        elif tree.data == "slice":
            children.append(Node("name", ("None",), (), start, start))
    return Node(str(tree.data), tuple(words), tuple(children), start, end)


def _syntax_error(error: Any, source: Source) -> InputError:
    token = getattr(error, "token", None)
    at_end = token is not None and token.type == "$END"
    found = "end of file" if at_end else repr(str(token or error.char))
    names = getattr(error, "accepts", None) or getattr(error, "allowed", None) or ()
    expected = sorted({_TOKEN_NAMES.get(name) or _spelling(name) for name in names if name != "FIELD"})
    hint = f"; expected {' or '.join(expected)}" if 0 < len(expected) <= 8 else ""
    offset = len(source.text.rstrip()) if at_end else error.pos_in_stream
    return InputError.at(f"unexpected {found}{hint}", source.file, source.text, offset)


def _spelling(terminal: str) -> str:
    return repr(_parser().get_terminal(terminal).pattern.value)
