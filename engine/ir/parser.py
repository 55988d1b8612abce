"""The generic form of MLIR, read into the IR.

Nearly every op is one line, and lines differ mostly in their value names. So one regular expression takes such a line
apart, and the text after the operands is read once and remembered, which also lets ops share their attributes.
Whatever else may stand in a block takes the general path.
"""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from congrue.engine.errors import InputError
from congrue.engine.ir import limits, structure
from congrue.engine.ir.nodes import Attributes, Block, Module, Op, Region, Value
from congrue.engine.ir.scanner import BARE, QUOTED, SUFFIX, Scanner
from congrue.engine.ir.types import Type
from congrue.engine.memory import note_read

OPAQUE_PROPERTIES = "<>"  # the key for properties that are not a dictionary, as in `"op"() <3 : i32>`

_NAME = r"%[\w$.-]++"
_USE = r"%[\w$.#-]++"
_LINE = re.compile(
    rf'\s*+(?:({_NAME}) = )?"([\w$.]++)"\((?:({_USE})(?:, ({_USE})((?:, {_USE})++)?)?)?\) ([:<{{].{{0,2000}}+)\n', re.A
)
_PLAIN_PROPERTY = re.compile(r"<\{(\w+) = ((?:dense<[\w.+-]+>|[\w.+-]+) : (?:\w+|tensor<[\w?]+>))\}> (:.*)", re.A)
_PLAIN_LOCATION = re.compile(r'#[\w$]+\)|unknown\)|"[^"\\]*"(?::\d+:\d+)?\)', re.A)
_VALUE = re.compile(_NAME, re.A)
_OPERAND = re.compile(rf"{_NAME}(?:\s*#\d{{1,9}})?", re.A)
_LABEL = re.compile(rf"\^{SUFFIX}", re.A)
_ALIAS = re.compile(r"[#!][A-Za-z_][\w$-]*", re.A)
_COUNT = re.compile(r"\d{1,18}", re.A)

# Operand types, result types, the result type if there is just one, properties, attributes.
_Tail = tuple[list[Type], list[Type], Type | None, Attributes, Attributes]


class FormError(InputError):
    """An op lacks the form that its entry asks for. A converter that does not know the op lets that pass."""


class CustomSyntaxError(InputError):
    """An op is not in generic form, so the text needs a converter."""


def parse(text: str, file: str = "<input>") -> Module:
    """Raises InputError, with the place, for anything but the generic form."""
    note_read(len(text))
    with collector_paused():
        return _Parser(text, file).module()


def parse_with_offsets(text: str, file: str) -> tuple[Module, dict[Op | Value, int]]:
    """Also where the name of each op and of each block argument stands."""
    note_read(len(text))
    with collector_paused():
        parser = _NotingParser(text, file)
        return parser.module(), parser.offsets


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building a large IR frees nothing, and the cycle collector would double the time it takes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass
class _EarlyUse:
    """A value that was used before its definition."""

    value: Value
    offset: int


class _Parser(Scanner):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.values: dict[str, Value] = {}  # those in scope, oldest first
        self.early: dict[str, _EarlyUse] = {}
        self.resolved: dict[Value, int] = {}  # the early uses of values that the current region defines
        self.tails: dict[str, _Tail] = {}
        self.names: dict[str, str] = {}
        self.checked: set[str] = set()  # the names of ops whose entry has a demand on their form
        self.region_starts: list[int] = [0]
        self.labels: dict[str, Block] = {}
        self.undefined_labels: dict[str, int] = {}
        self.count = 0

    def module(self) -> Module:
        if len(self.text) > limits.MAX_CHARACTERS:
            raise self.error(f"the input is over {limits.MAX_CHARACTERS:,} characters long", 0, limits.LimitError)
        top, resources = Block(), []
        while self.ops(top) < len(self.text):
            start = self.position
            if self.accept("{-#"):
                end = self.text.find("#-}", start)
                if end < 0:
                    raise self.error("this '{-#' is never closed", start)
                self.position = end + 3
                resources.append(self.text[start : self.position])
            else:
                name = self.require(_ALIAS, "an op or the definition of an alias")
                self.expect("=")
                self.define_alias(name, start)
        for name, use in self.early.items():
            raise self.error(f"the value {name} is not defined", use.offset)
        self.check_labels()
        self.check_aliases()
        only = top.ops[0] if len(top.ops) == 1 else None
        if only is None or only.name != "builtin.module" or [len(region) for region in only.regions] != [1]:
            only = Op("builtin.module", regions=[[top]])
        return Module(only, [f"{name} = {value}" for name, value in self.kept_aliases.items()], "\n".join(resources))

    def ops(self, block: Block) -> int:
        """Read ops into `block` until something else comes, and say where that is."""
        while True:
            self.one_line_ops(block.ops)
            if self.count > limits.MAX_OPS:
                raise self.error(f"the input has over {limits.MAX_OPS:,} ops", kind=limits.LimitError)
            if self.sees(("%", '"')):
                block.ops.append(self.op())
                self.count += 1
            elif block.ops and not block.ops[-1].location and (location := self.location()):
                block.ops[-1].location = location  # it stood on a line of its own
            else:
                self.refuse_custom_syntax()
                return self.position

    def one_line_ops(self, ops: list[Op]) -> None:
        """The fast path. It stops before any line that is unusual or wrong."""
        values, tails, names, early = self.values, self.tails, self.names, self.early
        new, append, before = object.__new__, ops.append, len(ops)
        start, line = self.position, None
        for line in iter(_LINE.scanner(self.text, start).match, None):  # type: ignore[attr-defined]
            result, name, first, second, others, rest = line.groups()
            location = ""
            tail = tails.get(rest)
            if tail is None:
                tail, location = self.new_tail(rest, line.start(6))
                if tail is None:
                    break
            inputs, outputs, output, properties, attributes = tail
            try:
                if second is None:
                    operands = [] if first is None else [values[first]]
                    if len(inputs) != len(operands) or (operands and operands[0].type is not inputs[0]):
                        break
                elif others is None:
                    left, right = operands = [values[first], values[second]]
                    if len(inputs) != 2 or left.type is not inputs[0] or right.type is not inputs[1]:
                        break
                else:
                    operands = [values[each] for each in (first, second, *others[2:].split(", "))]
                    if [value.type for value in operands] != inputs:
                        break
            except KeyError:
                break
            # Filling the slots here takes half the time of calling the constructors.
            op = new(Op)
            if result is None:
                if outputs:
                    break
                op.results = []
            else:
                if output is None or result in values or (early and result in early):
                    break
                values[result] = value = new(Value)
                value.type = output
                value.op = op
                op.results = [value]
            op.name = names.get(name) or self.new_name(name)
            op.operands = operands
            op.properties = properties
            op.attributes = attributes
            op.regions = op.successors = ()
            op.location = location
            if name in self.checked and (fault := structure.fault(op)):
                raise self.error(f"'{name}' {fault}", line.end() - len(line[0].lstrip()), FormError)
            append(op)
        else:
            self.position = line.end() if line else start
            line = None
        if line:
            self.position = line.start()
        self.count += len(ops) - before

    def new_name(self, name: str) -> str:
        if structure.is_checked(name):
            self.checked.add(name)
        return self.names.setdefault(name, name)

    def new_tail(self, rest: str, offset: int) -> tuple[_Tail | None, str]:
        """Read the text after a line's operands; None unless it is the whole remainder of an op."""
        location = ""
        if rest.endswith(")") and "//" not in rest:
            head, keyword, place = rest.rpartition(" loc(")
            if keyword and _PLAIN_LOCATION.fullmatch(place):
                rest, location = head, "loc(" + place
                if place[0] == "#":
                    location = self.location_alias(place[:-1], offset + len(head) + len(keyword))
                if rest in self.tails:
                    return self.tails[rest], location
        tail: _Tail
        plain = _PLAIN_PROPERTY.fullmatch(rest)  # a constant, whose text seldom repeats
        if plain and (known := self.tails.get(plain[3])):
            tail = self.tails[rest] = (known[0], known[1], known[2], ((plain[1], plain[2]),), ())
            return tail, location
        self.position = offset
        properties = self.properties()
        attributes = self.dictionary() if self.sees("{") else ()
        if not self.accept(":"):
            return None, ""
        inputs, outputs = self.signature()
        tail = (inputs, outputs, outputs[0] if len(outputs) == 1 else None, properties, attributes)
        if self.position == offset + len(rest):
            self.tails[rest] = tail
            if plain:
                self.tails[plain[3]] = (inputs, outputs, tail[2], (), ())
            return tail, location
        return None, ""

    def op(self) -> Op:
        start = self.position
        groups = self.result_groups() if self.sees("%") else []
        self.refuse_custom_syntax()
        name = self.require(QUOTED, "an op's name in quotes")[1:-1]
        if not name:
            raise self.error("an op's name cannot be empty", self.position - 2)
        uses = [(self.require(_OPERAND, "a value"), offset) for offset in self.items("(")]
        successors = [self.successor(offset) for offset in self.items("[")] if self.sees("[") else ()
        properties = self.properties()
        regions = [self.region(name) for _ in self.items("(")] if self.sees("(") else ()
        attributes = self.dictionary() if self.sees("{") else ()
        self.expect(":")
        signature_start = self.skip()
        signature = self.type()
        if signature.kind != "function":
            raise self.error(f"expected the op's type, as in '(i32) -> i32', found '{signature}'", signature_start)
        inputs, outputs = signature.members, signature.outputs
        if len(inputs) != len(uses):
            raise self.error(f"the op has {len(uses)} operands, but its type lists {len(inputs)}", signature_start)
        if groups and (named := sum(count for _, count, _ in groups)) != len(outputs):
            raise self.error(f"the op names {named} results, but its type lists {len(outputs)}", start)
        operands = [self.use(use, type, offset) for (use, offset), type in zip(uses, inputs)]
        name = self.names.get(name) or self.new_name(name)
        op = Op(name, operands, outputs, properties, attributes, regions, successors, self.location())
        if fault := structure.fault(op):
            raise self.error(f"'{name}' {fault}", start, FormError)
        index = 0
        for group, count, offset in groups:
            for number in range(count):
                op.results[index] = self.define(f"{group}#{number}" if number else group, op.results[index], offset)
                index += 1
            if count > 1:
                self.values[group + "#0"] = self.values[group]
        return op

    def result_groups(self) -> list[tuple[str, int, int]]:
        groups = []
        while True:
            offset = self.skip()
            name = self.require(_VALUE, "a value")
            count = int(self.require(_COUNT, "a number of results")) if self.accept(":") else 1
            if not count:
                raise self.error(f"{name} must name at least one result", offset)
            groups.append((name, count, offset))
            if not self.accept(","):
                self.expect("=")
                return groups

    def refuse_custom_syntax(self) -> None:
        if word := BARE.match(self.text, self.skip()):
            raise self.error(f"expected an op in generic form, found '{word[0][:80]}'", kind=CustomSyntaxError)

    def properties(self) -> Attributes:
        if not self.accept("<"):
            return ()
        found = self.dictionary() if self.sees("{") else ((OPAQUE_PROPERTIES, self.attribute()),)
        self.expect(">")
        return found

    def region(self, owner: str) -> Region:
        self.expect("{")
        self.check_nesting(len(self.region_starts) - 1, self.position - 1)
        self.region_starts.append(self.position - 1)
        outer_labels, outer_values = (self.labels, self.undefined_labels), len(self.values)
        self.labels, self.undefined_labels = {}, {}
        outer_resolved, self.resolved = self.resolved, {}
        blocks: Region = []
        while not self.accept("}"):
            if self.position == len(self.text):
                raise self.error("unbalanced brackets: this '{' is never closed", self.region_starts[-1])
            if self.sees("^"):
                blocks.append(self.block_header())
            elif blocks:
                raise self.expected("an op, a block or '}'")
            else:
                blocks.append(Block())
            self.ops(blocks[-1])
        self.check_labels()
        if structure.is_ordered(owner):
            self.check_dominance(blocks)
        self.labels, self.undefined_labels = outer_labels
        self.resolved = outer_resolved
        self.region_starts.pop()
        for _ in range(len(self.values) - outer_values):
            self.values.popitem()
        return blocks

    def check_dominance(self, region: Region) -> None:
        value = structure.undominated(region) if len(region) > 1 else next(iter(self.resolved), None)
        if value is not None:
            name = next(name for name, known in self.values.items() if known is value)
            offset = self.resolved.get(value, self.region_starts[-1])
            raise self.error(f"the definition of {name} does not dominate its use", offset)

    def block_header(self) -> Block:
        start = self.position
        label = self.require(_LABEL, "a block's name")
        if label in self.labels and self.undefined_labels.pop(label, None) is None:
            raise self.error(f"the block {label} is defined twice", start)
        block = self.labels.setdefault(label, Block())
        for offset in self.items("(") if self.sees("(") else ():
            name = self.require(_VALUE, "an argument")
            self.expect(":")
            block.arguments.append(self.define(name, Value(self.type()), offset))
            if location := self.location():
                block.argument_locations[block.arguments[-1]] = location
        self.expect(":")
        return block

    def successor(self, offset: int) -> Block:
        label = self.require(_LABEL, "a block's name")
        if label not in self.labels:
            self.labels[label], self.undefined_labels[label] = Block(), offset
        return self.labels[label]

    def check_labels(self) -> None:
        for label, offset in self.undefined_labels.items():
            raise self.error(f"the block {label} is not defined", offset)

    def use(self, name: str, type: Type, offset: int) -> Value:
        name = "".join(name.split()).removesuffix("#0")
        value = self.values.get(name) or self.early.setdefault(name, _EarlyUse(Value(type), offset)).value
        self.check_type(name, type, value.type, offset)
        return value

    def define(self, name: str, value: Value, offset: int) -> Value:
        """Bring `value` into scope. If it was used early, the object made then takes its place."""
        if name in self.values:
            raise self.error(f"the value {name} is defined twice", offset)
        if use := self.early.pop(name, None):
            if use.offset < self.region_starts[-1]:
                raise self.error(f"the value {name} is not defined in this region or one around it", use.offset)
            self.check_type(name, use.value.type, value.type, use.offset)
            use.value.op = value.op
            value = use.value
            self.resolved[value] = use.offset
        self.values[name] = value
        return value

    def check_type(self, name: str, used: Type, defined: Type, offset: int) -> None:
        if used is not defined and "".join(used.text.split()) != "".join(defined.text.split()):
            raise self.error(f"the value {name} has the type {defined}, but is used as {used}", offset)


class _NotingParser(_Parser):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.offsets: dict[Op | Value, int] = {}

    def one_line_ops(self, ops: list[Op]) -> None:
        start, before = self.position, len(ops)
        super().one_line_ops(ops)
        for op, line in zip(ops[before:], _LINE.finditer(self.text, start)):
            self.offsets[op] = line.start(2) - 1

    def op(self) -> Op:
        start = self.text.find('"', self.position)
        self.offsets[op := super().op()] = start
        return op

    def define(self, name: str, value: Value, offset: int) -> Value:
        self.offsets[value := super().define(name, value, offset)] = offset
        return value
