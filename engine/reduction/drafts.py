"""A program that is being cut down, with the steps that all edits are made of."""

from collections.abc import Iterable, Mapping, Sequence

from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op, Value, clone_region, references
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.text import split
from congrue.engine.ir.types import Type, parse_type

# What drives a pass is no part of the program, and is only dropped whole.
_SCRIPTS = ("transform.", "pdl.")


class Draft:
    """A copy of a module, without locations. Its edits need not be valid: the tool's verifier has the last word."""

    def __init__(self, module: Module) -> None:
        (top,) = clone_region([Block((), [module.op])], {})
        self.op, self._original = top.ops[0], module
        self.op.location = ""
        self.blocks: dict[Op, Block] = {}  # where each op stands
        self.owners: dict[Block, Op] = {}
        self.ops: list[Op] = []  # in the order of the text
        self._index(self.op, True)
        self._orphans: list[Op] = []  # ops that have lost a user

    def _index(self, owner: Op, is_listed: bool) -> None:
        for block in (block for region in owner.regions for block in region):
            self.owners[block], block.argument_locations = owner, {}
            for op in block.ops:
                self.blocks[op], op.location = block, ""
                self.ops += [op] if is_listed else []
                self._index(op, is_listed and not op.name.startswith(_SCRIPTS) and not _has_implied_body(op))

    def owner(self, op: Op) -> Op:
        return self.owners[self.blocks[op]]

    def function_around(self, op: Op) -> Op | None:
        while op is not self.op and not is_function(op := self.owner(op)):
            pass
        return op if is_function(op) else None

    def is_last(self, op: Op) -> bool:
        """Whether it may be a terminator."""
        return op is self.blocks[op].ops[-1] and not op.results and not self.owner(op).name.endswith("module")

    def is_present(self, op: Op) -> bool:
        return op is self.op or (op in self.blocks[op].ops and self.is_present(self.owner(op)))

    def named(self) -> set[str]:
        return {name for op in self.op.walk() for name in references(op)}

    def used(self) -> set[Value]:
        return {value for op in self.op.walk() for value in op.operands}

    def put(self, op: Op, ops: Sequence[Op]) -> None:
        """Put these in its place."""
        block = self.blocks[op]
        place = block.ops.index(op)
        block.ops[place : place + 1] = ops
        self.blocks.update(dict.fromkeys(ops, block))
        self.release(value for each in (op, *op.walk()) for value in each.operands)

    def release(self, values: Iterable[Value]) -> None:
        self._orphans += [value.op for value in values if value.op]

    def substitute(self, values: Mapping[Value, Value], inside: Op | None = None) -> None:
        for op in (inside or self.op).walk() if values else ():
            op.operands = [values.get(value, value) for value in op.operands]

    def new_argument(self, function: Op, type: Type) -> Value:
        function.regions[0][0].arguments.append(value := Value(type))
        self.retype(function)
        return value

    def retype(self, function: Op, outputs: Sequence[Type] | None = None) -> None:
        inputs = [each.type for each in function.regions[0][0].arguments]
        signature = parse_type(function.get("function_type") or "")
        if signature.kind == "function":
            function.set(
                "function_type", types.function(inputs, signature.outputs if outputs is None else outputs).text
            )
        else:
            output = signature.text.partition("<")[2].rpartition(" (")[0] if outputs is None else "void"
            function.set(
                "function_type", f"!llvm.func<{(*(outputs or ()), output)[0]} ({', '.join(map(str, inputs))})>"
            )
        if attributes := function.get("arg_attrs"):
            padded = [*split(attributes[1:-1]), *["{}"] * len(inputs)][: len(inputs)]
            function.set("arg_attrs", f"[{', '.join(padded)}]" if padded else None)
        if outputs is not None:
            function.set("res_attrs", None)

    def text(self, sweeps: bool = True) -> str:
        """In generic form. If it `sweeps`, without the ops whose only use the edits took away."""
        counts: dict[Value, int] = {}
        for value in (value for op in self.op.walk() for value in op.operands):
            counts[value] = counts.get(value, 0) + 1
        while sweeps and self._orphans:
            op = self._orphans.pop()
            if (
                op in self.blocks
                and not any(map(counts.get, op.results))
                and _only_computes(op)
                and self.is_present(op)
            ):
                self.put(op, [])
                for value in (value for each in (op, *op.walk()) for value in each.operands):
                    counts[value] -= 1
        aliases = [each for each in self._original.aliases if not each.partition(" = ")[2].startswith("loc")]
        text = print_module(Module(self.op, aliases))
        return f"{text}\n{self._original.resources}\n" if "dense_resource<" in text else text


def is_function(op: Op) -> bool:
    return bool(op.get("function_type") and op.regions and op.regions[0]) and not op.name.startswith(_SCRIPTS)


def _has_implied_body(op: Op) -> bool:
    """Its name says what the body is. The verifier accepts another, but custom syntax does not print it."""
    return op.name.startswith("linalg.") and op.name not in ("linalg.generic", "linalg.map", "linalg.reduce")


def _only_computes(op: Op) -> bool:
    """A guess: nothing in it calls, or stands there only for its effect."""
    inner = (each for block in op.blocks() for each in block.ops[:-1])
    return all(each.results and "call" not in each.name for each in (op, *inner))
