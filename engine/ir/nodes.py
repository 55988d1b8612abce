"""Ops, blocks and values. Attributes stay as the text they came in; an op's table entry decodes them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from congrue.engine.ir.types import Type

# (name, text of the value) pairs; a unit attribute has the text "". Hashable, so decoding is cached.
Attributes = tuple[tuple[str, str], ...]

MODULE = "builtin.module"

_SYMBOL = re.compile(r'@(?:"([^"]*)"|([\w.$-]+))')


class Value:
    __slots__ = ("op", "type")

    def __init__(self, type: Type, op: Op | None = None) -> None:
        self.type = type
        self.op = op  # None for a block's argument


class Block:
    __slots__ = ("argument_locations", "arguments", "ops")

    def __init__(self, arguments: Iterable[Value] = (), ops: Iterable[Op] = ()) -> None:
        self.arguments = list(arguments)
        self.ops = list(ops)
        self.argument_locations: dict[Value, str] = {}


Region = list[Block]


class Op:
    __slots__ = (
        "attributes", "location", "name", "operands", "properties", "regions", "results", "successors",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[Type] = (),
        properties: Attributes = (),
        attributes: Attributes = (),
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        location: str = "",
    ) -> None:
        self.name = name
        self.operands = operands
        self.results = [Value(types[0], self)] if len(types) == 1 else [Value(each, self) for each in types]
        self.properties = properties  # between `<{` and `}>`
        self.attributes = attributes  # between `{` and `}`
        self.regions = regions
        self.successors = successors
        self.location = location  # `loc(…)`, or ""

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def get(self, name: str) -> str | None:
        """The text of a property or attribute."""
        for key, text in self.properties + self.attributes:
            if key == name:
                return text
        return None

    def set(self, name: str, text: str | None) -> None:
        """Set a property, or remove it with None."""
        self.attributes = tuple(pair for pair in self.attributes if pair[0] != name)
        kept = [pair for pair in self.properties if pair[0] != name]
        self.properties = tuple(sorted(kept if text is None else [*kept, (name, text)]))

    def respell(self, name: str, text: str) -> None:
        """Change a property or an attribute where it stands."""
        self.properties, self.attributes = (
            tuple((key, text if key == name else old) for key, old in pairs)
            for pairs in (self.properties, self.attributes)
        )

    def members(self) -> list[Op]:
        """The ops directly inside."""
        return [op for region in self.regions for block in region for op in block.ops]

    def blocks(self) -> Iterator[Block]:
        """Every block inside, at any depth, outer ones first."""
        pending = [block for region in reversed(self.regions) for block in reversed(region)]
        while pending:
            block = pending.pop()
            yield block
            for op in reversed(block.ops):
                if op.regions:
                    for region in reversed(op.regions):
                        pending += region[::-1]

    def names(self) -> frozenset[str]:
        """Those of the ops inside, at any depth."""
        names, owners = set(), [self]
        for owner in owners:
            for region in owner.regions:
                for block in region:
                    for op in block.ops:
                        names.add(op.name)
                        if op.regions:
                            owners.append(op)
        return frozenset(names)

    def walk(self) -> Iterator[Op]:
        """Every op inside, block by block."""
        for block in self.blocks():
            yield from block.ops

    def symbols(self) -> dict[str, Op]:
        """The ops directly inside that have a name, by that name as it stands between its quotes."""
        return {name[1:-1]: op for op in self.members() if (name := op.get("sym_name"))}


@dataclass
class Module:
    """One file, or one chunk of a split file."""

    op: Op  # the `builtin.module` around everything
    aliases: list[str] = field(default_factory=list)  # alias definitions that the text still refers to
    resources: str = ""  # the `{-# … #-}` section


def references(op: Op) -> Iterator[str]:
    """The symbols that an op's attributes name."""
    if op.name.startswith("tosa.variable_"):  # These name theirs in a string.
        yield (op.get("name") or "")[1:-1]
    for _, text in op.properties + op.attributes:
        if "@" in text:
            yield from (quoted or bare for quoted, bare in _SYMBOL.findall(text))


def clone_region(region: Region, mapping: dict[Value, Value]) -> Region:
    """A copy that reads outer values through `mapping`, which gains the values defined inside."""
    blocks: dict[Block, Block] = {}
    copies: list[Op] = []

    def copy(source: Region) -> Region:
        for block in source:
            made = blocks[block] = Block(Value(argument.type) for argument in block.arguments)
            mapping.update(zip(block.arguments, made.arguments))
            made.argument_locations = {mapping[key]: text for key, text in block.argument_locations.items()}
            for op in block.ops:
                types, regions = [result.type for result in op.results], [copy(each) for each in op.regions]
                twin = Op(op.name, op.operands, types, op.properties, op.attributes, regions, op.successors)
                twin.location = op.location
                mapping.update(zip(op.results, twin.results))
                made.ops.append(twin)
            copies.extend(made.ops)
        return [blocks[block] for block in source]

    cloned = copy(region)
    # A use may stand before its definition, so operands are mapped last.
    for op in copies:
        op.operands = [mapping.get(value, value) for value in op.operands]
        op.successors = [blocks[block] for block in op.successors]
    return cloned
