"""A function with everything it refers to, and what its text says about the inputs worth trying."""

import re
from functools import cached_property
from typing import Any

from congrue.engine.dialects.stablehlo.meanings.registry import bounds
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.nodes import Op, Value, references
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.ops import elements, lookup

_MOST_CONSTANTS = 64
_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d{1,18}(?![\w.])")
_LONGEST_SEARCHED = 400  # characters of an attribute
_LOOPS = ("scf.for", "scf.while", "scf.forall", "scf.parallel", "affine.for", "stablehlo.while", "cf.br", "cf.cond_br")


def numbers_in(op: Op) -> set[int]:
    """The whole numbers that an op's attributes spell, such as the limits of a slice or the terms of a map."""
    texts = (text for name, text in op.properties + op.attributes if name != "operandSegmentSizes")
    return {int(each) for text in texts if len(text) < _LONGEST_SEARCHED for each in _WHOLE_NUMBER.findall(text)}


def flattened(type: Type) -> list[Type]:
    return [leaf for member in type.members for leaf in flattened(member)] if type.kind == "tuple" else [type]


class Scope:
    """One module, with what all of its functions share."""

    def __init__(self, module: Op, decoder: Decoder | None = None) -> None:
        self.module, self.decoder = module, decoder or Decoder(module)

    @cached_property
    def symbols(self) -> dict[str, list[Op]]:
        """At any depth, so a name may stand for several."""
        found: dict[str, list[Op]] = {}
        for op in self.module.walk():
            if name := op.get("sym_name"):
                found.setdefault(name[1:-1], []).append(op)
        return found


class Program:
    def __init__(self, function: Op, scope: Scope) -> None:
        self.function, self.scope = function, scope
        self.name = (function.get("sym_name") or '""')[1:-1]
        self.parameters = function.regions[0][0].arguments
        self.roots = [function]  # it, and the symbols that it reaches
        self.ops: list[Op] = []
        for root in self.roots:
            inside = list(root.walk())
            self.ops += inside
            for name in dict.fromkeys(name for op in (root, *inside) for name in references(op)):
                self.roots += [op for op in scope.symbols.get(name, ()) if op not in self.roots]
        self.names = [op.name for op in self.ops]

    @property
    def signature(self) -> Type:
        return parse_type(self.function.get("function_type") or "() -> ()")

    @cached_property
    def heads(self) -> list[Head]:
        return list(dict.fromkeys(filter(None, map(self.scope.decoder.head, self.ops))))

    @cached_property
    def flags(self) -> frozenset[str]:
        return frozenset(flag for head in self.heads for flag in head.flags)

    @cached_property
    def types(self) -> set[Type]:
        values = (*self.parameters, *(value for op in self.ops for value in op.results))
        return {leaf for type in {value.type for value in values} for leaf in flattened(type)}

    @cached_property
    def weight(self) -> int:
        """About how many elements one run holds."""
        values = (*self.parameters, *(value for op in self.ops for value in op.results))
        return max(1, sum(elements(value.type) if value.type.is_static else 32 for value in values))

    @cached_property
    def constants(self) -> list[int | float]:
        found: list[int | float] = []
        for constant in (head.constant for head in self.heads):
            if constant and constant.value is not None:
                found.append(constant.value)
            elif constant and constant.is_decoded and constant.type.element.kind != "complex":
                found += constant.array().ravel()[:8].tolist()
        found = list(dict.fromkeys(found))
        return found[:: len(found) // _MOST_CONSTANTS + 1]

    @cached_property
    def thresholds(self) -> set[int]:
        """The whole numbers in its constants, attributes and shapes: a size may matter on either side of one."""
        found = {abs(each) for each in self.constants if isinstance(each, int)}
        found.update(size for type in self.types for size in (*type.shape, *bounds(type)) if size is not None)
        return found.union(*(numbers_in(op) for op in self.ops if op.operands))

    @cached_property
    def loops(self) -> bool:
        return any(name in _LOOPS for name in self.names)

    @cached_property
    def computes_shapes(self) -> bool:
        return any(not value.type.is_static for op in self.ops for value in op.results)

    @cached_property
    def structural(self) -> set[int]:
        """The parameters that may become a size, an index or a loop bound, where most values are of no use."""
        pending = [value for op in self.ops if steers(op) for value in op.operands]
        reached: set[Value] = set()
        while pending:
            value = pending.pop()
            if value not in reached and value.type.is_integer and len(value.type.shape) <= 1:
                reached.add(value)
                pending += value.op.operands if value.op else ()
        wholly = self.loops and any(name != "scf.for" for name in self.names if name in _LOOPS)
        return {
            number
            for number, value in enumerate(self.parameters)
            if value in reached or (wholly and value.type.is_integer and not value.type.shape)
            if value.type.is_index or (not value.type.is_bool and (value.type.size or 9) <= 4)
        }

    def fingerprint(self) -> list[Any]:
        """Equal for two programs that differ only in their names for values, and in locations."""
        numbers: dict[Any, int] = {}

        def number(each: Any) -> int:
            return numbers.setdefault(each, len(numbers))

        def spell(op: Op) -> tuple[Any, ...]:
            blocks = [[number(block) for block in region] for region in op.regions]
            values = [(number(value), value.type) for value in (*op.operands, *op.results)]
            said = sorted(op.properties + op.attributes)
            return op.name, said, values, len(op.results), blocks, list(map(number, op.successors))

        rows: list[Any] = [self.scope.module.attributes]
        for root in self.roots:
            rows.append(spell(root))
            for block in root.blocks():
                rows += [number(block), [(number(value), value.type) for value in block.arguments]]
                rows += map(spell, block.ops)
        return rows


def steers(op: Op) -> bool:
    """Whether the op may take an integer operand as a size, an index or a bound."""
    entry = lookup(op.name)
    if entry is None or "elementwise" in entry.classes or op.name.startswith(("arith.", "index.", "math.")):
        return False
    if op.name in _LOOPS or op.name.endswith(("call", "switch")) or "dynamic" in op.name:
        return True
    return bool(op.results or op.name.startswith("memref.")) and any(value.type.is_index for value in op.operands)
