"""The IR, written in the generic form of MLIR.

The text is gathered in pieces and joined once, so a weight is copied only that once.
"""

from collections.abc import Callable, Sequence

from congrue.engine.ir.nodes import Attributes, Block, Module, Op, Region, Value
from congrue.engine.ir.parser import OPAQUE_PROPERTIES

_LONGEST_REMEMBERED = 2000


def print_module(module: Module) -> str:
    printer = Printer()
    printer.module(module)
    return "".join(printer.pieces)


def print_op(op: Op) -> str:
    """One op with its regions. Values from outside it get names of their own."""
    printer = Printer()
    printer.op(op, "")
    return "".join(printer.pieces)


class Printer:
    """Values are numbered in order, afresh in each function. After printing, `names` tells what each was called."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.names: dict[Value, str] = {}
        self._early: dict[Op | Value, str] = {}  # names given at a use that came before the definition
        self._labels: dict[Block, str] = {}
        # By identity, which is quicker than hashing. Holding the pairs keeps their identity from being reused.
        self._properties: dict[int, str] = {}
        self._held: list[Attributes] = []
        self._results = self._arguments = 0

    def module(self, module: Module) -> None:
        for alias in module.aliases:
            self.pieces += alias, "\n"
        self.op(module.op, "")
        if module.resources:
            self.pieces += "\n", module.resources, "\n"

    def ops(self, ops: Sequence[Op], indent: str) -> None:
        names, append, remembered, early = self.names, self.pieces.append, self._properties, self._early
        number = self._results
        for op in ops:
            # The fast path is for an op with one result, properties that were seen before, and nothing else.
            properties = remembered.get(id(op.properties))
            results, operands = op.results, op.operands
            if properties is not None and len(results) == 1 and not (op.regions or op.attributes or op.successors):
                result = results[0]
                try:
                    if len(operands) == 2:
                        left, right = operands
                        uses, inputs = f"{names[left]}, {names[right]}", f"{left.type.text}, {right.type.text}"
                    elif len(operands) == 1:
                        uses, inputs = names[operands[0]], operands[0].type.text
                    else:
                        uses = ", ".join([names[value] for value in operands])
                        inputs = ", ".join([value.type.text for value in operands])
                except KeyError:
                    pass
                else:
                    output = result.type
                    if output.kind != "function" and not (early and op in early):
                        names[result] = name = f"%{number}"
                        number += 1
                        end = f" {op.location}\n" if op.location else "\n"
                        append(f'{indent}{name} = "{op.name}"({uses}){properties} : ({inputs}) -> {output.text}{end}')
                        continue
            self._results = number
            self.op(op, indent)
            number = self._results
        self._results = number

    def op(self, op: Op, indent: str) -> None:
        append = self.pieces.append
        uses = ", ".join([self.name(value) for value in op.operands])
        append(f'{indent}{self.define(op)}"{op.name}"({uses})')
        if op.successors:
            append(f"[{', '.join([self._labels.get(block, '^outside') for block in op.successors])}]")
        self._write_properties(op.properties)
        if op.regions:
            counters = self._results, self._arguments
            for index, region in enumerate(op.regions):
                append(", {\n" if index else " ({\n")
                self.region(region, indent)
                append(indent + "}")
            append(")")
            if not op.results and op.get("sym_name"):
                self._results, self._arguments = counters
        if op.attributes:
            write_dictionary(op.attributes, append, " {", "}")
        inputs = ", ".join([value.type.text for value in op.operands])
        outputs = ", ".join([value.type.text for value in op.results])
        if len(op.results) != 1 or op.results[0].type.kind == "function":
            outputs = f"({outputs})"
        append(f" : ({inputs}) -> {outputs}{op.location and ' '}{op.location}\n")

    def define(self, op: Op) -> str:
        """Name the results of `op`, and give the text that binds them."""
        if not op.results:
            return ""
        name = self._early.get(op)
        if name is None:
            name = f"%{self._results}"
            self._results += 1
        self._name_results(op, name)
        return f"{name} = " if len(op.results) == 1 else f"{name}:{len(op.results)} = "

    def region(self, region: Region, indent: str) -> None:
        for index, block in enumerate(region):
            self._labels[block] = f"^bb{index}"
        for index, block in enumerate(region):
            if index or block.arguments or not block.ops:
                arguments = ", ".join([self.argument(block, value) for value in block.arguments])
                self.pieces.append(f"{indent}^bb{index}({arguments}):\n" if arguments else f"{indent}^bb{index}:\n")
            self.ops(block.ops, indent + "  ")

    def argument(self, block: Block, value: Value) -> str:
        name = self.names[value] = self._early.get(value) or f"%arg{self._arguments}"
        self._arguments += 1
        location = block.argument_locations.get(value, "")
        return f"{name}: {value.type.text}{location and ' '}{location}"

    def name(self, value: Value) -> str:
        if value not in self.names:
            name = f"%v{len(self._early)}"
            if value.op is None or value not in value.op.results:
                self.names[value] = self._early[value] = name
            else:
                self._early[value.op] = name
                self._name_results(value.op, name)
        return self.names[value]

    def _name_results(self, op: Op, name: str) -> None:
        for index, result in enumerate(op.results):
            self.names[result] = name if len(op.results) == 1 else f"{name}#{index}"

    def _write_properties(self, properties: Attributes) -> None:
        pieces: list[str] = []
        if properties and properties[0][0] == OPAQUE_PROPERTIES:
            pieces += " <", properties[0][1], ">"
        elif properties:
            write_dictionary(properties, pieces.append, " <{", "}>")
        self.pieces += pieces
        if id(properties) not in self._properties and sum(map(len, pieces)) <= _LONGEST_REMEMBERED:
            self._properties[id(properties)] = "".join(pieces)
            self._held.append(properties)


def write_dictionary(pairs: Attributes, write: Callable[[str], None], opener: str = "{", closer: str = "}") -> None:
    for index, (key, text) in enumerate(pairs):
        write(f"{', ' if index else opener}{key}{text and ' = '}")
        write(text)
    write(closer)
