"""The custom syntax of an op, stated once and used both to read it and to write it.

A format is a list of words:

| word | stands for |
| --- | --- |
| `%`, `%*` | an operand, or any number of them |
| `$name:codec` | an attribute, spelled as that entry of `CODECS` spells it |
| `{}` | the dictionary of the other attributes |
| `A`, `B`, `A*` | a type or a list of types, which the op's signature refers to |
| `F` | the whole signature |
| `[ … ]` | an optional part, present if its leading keywords are |
| anything else | itself |
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.printer import write_dictionary
from congrue.engine.ir.scanner import BARE, QUOTED, Scanner
from congrue.engine.ir.text import inside, split

OPERAND = re.compile(r"%[\w$.-]+(?:#\d+)?", re.A)

_SYMBOL = re.compile(rf"@(?:{BARE.pattern}|{QUOTED.pattern})", re.A)
_INTEGER = re.compile(r"-?(?:0x[\da-fA-F]{1,32}|\d{1,40})", re.A)
_FLOAT = re.compile(r"0x[\da-fA-F]+|-?\d+\.\d*(?:[eE][-+]?\d+)?", re.A)
_DIMENSIONS = re.compile(r"(?:\d{1,18}|\?)(?:\s*x\s*(?:\d{1,18}|\?))*", re.A)
_REDUCTIONS = re.compile(r"(?:sum|max|min|product|average|bitwise_and|bitwise_or|bitwise_xor|generic)\b")
_PREDICATES = re.compile(r"(?:eq|ne|[su][lg][te])\b")


@dataclass
class Parts:
    """An op without regions, as pieces of text."""

    operands: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def signature(self) -> str:
        outputs = ", ".join(self.outputs)
        bare = len(self.outputs) == 1 and not outputs.startswith("(")
        return f"({', '.join(self.inputs)}) -> {outputs if bare else f'({outputs})'}"

    def generic(self, name: str) -> str:
        properties = f" <{dictionary(self.properties)}>" if self.properties else ""
        attributes = f" {dictionary(self.attributes)}" if self.attributes else ""
        return f'"{name}"({", ".join(self.operands)}){properties}{attributes} : {self.signature()}'

    def read_signature(self, scanner: Scanner) -> None:
        self.inputs, self.outputs = ([each.text for each in side] for side in scanner.signature())


def dictionary(pairs: dict[str, str]) -> str:
    pieces: list[str] = []
    if pairs:
        write_dictionary(tuple(pairs.items()), pieces.append)
    return "".join(pieces)


@dataclass(frozen=True)
class Codec:
    read: Callable[[Scanner, Parts], str]  # custom syntax, giving the generic text
    write: Callable[[str, list[str]], str]  # the reverse; it may take operands off the list


def _typed(pattern: re.Pattern[str], what: str, type: str) -> Codec:
    def read(scanner: Scanner, _: Parts) -> str:
        return f"{scanner.require(pattern, what)} : {type}"

    return Codec(read, lambda text, _: split(text, ":")[0])


def _elements(text: str) -> list[str]:
    return split(inside(text).partition(":")[2])


def _array(element: str, values: list[str]) -> str:
    return f"array<{element}: {', '.join(values)}>" if values else f"array<{element}>"


def _integers(element: str) -> Codec:
    return Codec(
        lambda scanner, _: _array(element, [scanner.require(_INTEGER, "an integer") for _ in scanner.items("[")]),
        lambda text, _: f"[{', '.join(_elements(text))}]",
    )


def _read_indices(scanner: Scanner, parts: Parts) -> str:
    values = []
    for _ in scanner.items("["):
        if operand := scanner.match(OPERAND):
            parts.operands.append(operand)
        values.append(str(DYNAMIC) if operand else scanner.require(_INTEGER, "an integer or a value"))
    return _array("i64", values)


def _write_indices(text: str, operands: list[str]) -> str:
    return f"[{', '.join(operands.pop(0) if each == str(DYNAMIC) else each for each in _elements(text))}]"


def _read_dimensions(scanner: Scanner, _: Parts) -> str:
    sizes = scanner.require(_DIMENSIONS, "a shape, such as 2x4").replace("?", str(DYNAMIC))
    return _array("i64", [size.strip() for size in sizes.split("x")])


def _reduction(dialect: str) -> Codec:
    def read(scanner: Scanner, _: Parts) -> str:
        bracketed = scanner.accept("<")
        kind = scanner.require(_REDUCTIONS, "a kind of reduction, such as sum or max")
        if bracketed:
            scanner.expect(">")
        return "#mesh.partial<" + kind + ">" if bracketed and dialect == "mesh" else f"#{dialect}<partial {kind}>"

    return Codec(read, lambda text, _: text[len("#mesh.partial") :] if "." in text else text[:-1].split()[-1])


def _stripped(prefix: str, opener: str, suffix: str = "") -> Codec:
    """A dialect's attribute without its name."""

    def read(scanner: Scanner, _: Parts) -> str:
        if not scanner.sees(opener):
            raise scanner.expected(f"'{opener}'")
        return prefix + scanner.group() + suffix

    def write(text: str, _: list[str]) -> str:
        if not text.startswith(prefix):
            raise ValueError(text)
        return text[len(prefix) : len(text) - len(suffix)]

    return Codec(read, write)


def _read_elements(scanner: Scanner, parts: Parts) -> str:
    literal = scanner.require(BARE, "a constant, such as dense<1>")
    if not scanner.sees("<"):
        raise scanner.expected("'<'")
    literal += scanner.group()
    scanner.expect(":")
    parts.inputs = [scanner.type().text]
    return f"{literal} : {parts.inputs[0]}"


def _read_name(scanner: Scanner, _: Parts) -> str:
    return '"' + scanner.require(_SYMBOL, "a symbol")[1:].strip('"') + '"'


def _token(pattern: re.Pattern[str], what: str) -> Codec:
    return Codec(lambda scanner, _: scanner.require(pattern, what), lambda text, _: text)


CODECS = {
    "index": _typed(_INTEGER, "an integer", "index"),
    "i64": _typed(_INTEGER, "an integer", "i64"),
    "ui64": _typed(_INTEGER, "an integer", "ui64"),
    "ui32": _typed(_INTEGER, "an integer", "ui32"),
    "f64": _typed(_FLOAT, "a float", "f64"),
    "bool": _token(re.compile(r"(?:true|false)\b"), "true or false"),
    "string": _token(QUOTED, "a string"),
    "symbol": _token(_SYMBOL, "a symbol"),
    "name": Codec(_read_name, lambda text, _: "@" + (text[1:-1] if BARE.fullmatch(text[1:-1]) else text)),
    "unit": Codec(lambda *_: "", lambda *_: ""),
    "i16s": _integers("i16"),
    "i64s": _integers("i64"),
    "indices": Codec(_read_indices, _write_indices),
    "dimensions": Codec(_read_dimensions, lambda text, _: "x".join(_elements(text)).replace(str(DYNAMIC), "?")),
    "elements": Codec(_read_elements, lambda text, _: text),
    "shard_reduction": _reduction("shard"),
    "mesh_reduction": _reduction("mesh"),
    "predicate": Codec(
        lambda scanner, _: f"#index<cmp_predicate {scanner.require(_PREDICATES, 'a predicate, such as slt')}>",
        lambda text, _: re.findall(r"\w+", text)[-1],
    ),
    "sdy_mesh": _stripped("#sdy.mesh", "<"),
    "sdy_sharding": _stripped("#sdy.sharding", "<"),
    "sdy_shardings": _stripped("#sdy.sharding_per_value<", "[", ">"),
    "sdy_axes": _stripped("#sdy<manual_axes", "{", ">"),
}


class Format:
    """`inputs` and `outputs` give the signature in type variables and types; None if the words give it."""

    def __init__(self, words: str, inputs: str | None = "", outputs: str = "") -> None:
        self.parts = [(part[0] == "[", part.strip("[]").split()) for part in re.findall(r"\[.*?\]|[^\[]+", words)]
        self.names = set(re.findall(r"\$(\w+)", words))
        self.inputs, self.outputs = None if inputs is None else inputs.split(), outputs.split()

    def read(self, scanner: Scanner) -> Parts:
        """Read what follows the op's name."""
        parts = Parts()
        types: dict[str, list[str]] = {}
        for optional, words in self.parts:
            if not optional or _is_present(words, scanner):
                for word in words:
                    _read_word(word, scanner, parts, types)
        if self.inputs is not None:
            parts.inputs, parts.outputs = (
                [text for word in side for text in types.get(word, [] if word[-1] == "*" else [word])]
                for side in (self.inputs, self.outputs)
            )
        for name in self.names & parts.attributes.keys():
            parts.properties[name] = parts.attributes.pop(name)
        parts.properties = dict(sorted(parts.properties.items()))
        return parts

    def write(self, parts: Parts) -> str:
        """What follows the op's name. Raises LookupError or ValueError if the op does not fit."""
        operands, remaining = list(parts.operands), {**parts.properties, **parts.attributes}
        types = {"F": parts.signature()}
        for side, texts in ((self.inputs, parts.inputs), (self.outputs, parts.outputs)):
            if side and side[0].endswith("*"):
                types[side[0]] = ", ".join(texts)
            elif self.inputs is not None:
                for word, text in zip(side or (), texts, strict=True):
                    if types.setdefault(word, text) != text:
                        raise ValueError(f"{text} is not {types[word]}")
        written = []
        for optional, words in self.parts:
            names = [word[1:].partition(":")[0] for word in words if word[0] == "$"]
            if optional and not (all(name in remaining for name in names) if names else operands or parts.inputs):
                continue
            for word in words:
                if word[0] == "$":
                    name, _, codec = word[1:].partition(":")
                    word = CODECS[codec].write(remaining.pop(name), operands)
                elif word[0] == "%":
                    word = ", ".join([operands.pop(0) for _ in range(1 if word == "%" else len(operands))])
                written.append(word if word != "{}" else "\0")
                if word in ("A", "B", "A*", "F"):
                    written[-1] = types[word]
        if operands:
            raise ValueError("operands are left over")
        return _spaced([dictionary(remaining) if word == "\0" else word for word in written])


def _is_present(words: list[str], scanner: Scanner) -> bool:
    if words[0][0] == "%":
        return scanner.sees("%")
    start = scanner.position
    keywords = words[: next(index for index, word in enumerate(words) if word[0] == "$")]
    present = all(_accept(word, scanner) for word in keywords)
    scanner.position = start
    return present


def _accept(word: str, scanner: Scanner) -> bool:
    return scanner.match(BARE) == word if word[0].isalpha() else scanner.accept(word)


def _read_word(word: str, scanner: Scanner, parts: Parts, types: dict[str, list[str]]) -> None:
    start = scanner.position
    if word[0] == "$":
        name, _, codec = word[1:].partition(":")
        parts.properties[name] = CODECS[codec].read(scanner, parts)
    elif word == "%" or (word == "%*" and scanner.sees("%")):
        parts.operands.append(scanner.require(OPERAND, "a value"))
        while word == "%*" and scanner.accept(","):
            parts.operands.append(scanner.require(OPERAND, "a value"))
    elif word == "{}":
        if scanner.sees("{"):
            parts.attributes = dict(scanner.dictionary())
    elif word in ("A", "B", "A*"):
        types[word] = [scanner.type().text]
        while word == "A*" and scanner.accept(","):
            types[word].append(scanner.type().text)
    elif word == "F":
        parts.read_signature(scanner)
    elif word != "%*" and not _accept(word, scanner):
        scanner.position = start
        raise scanner.expected(f"'{word}'")


def _spaced(words: list[str]) -> str:
    text = ""
    for word in filter(None, words):
        text += word if word in ("(", ")", ",") or text.endswith("(") else " " + word
    return text
