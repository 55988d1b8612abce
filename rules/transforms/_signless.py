"""Making the unsigned tensors of functions signless, as IREE wants them, without changing what is computed.

Every unsigned value is retyped, and an op that reads the sign from its types gets a `tensor.bitcast` on either side.
"""

from collections.abc import Iterable

from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import Type, parse_type

_SIGN_BLIND = frozenset(
    f"stablehlo.{name}"
    for name in (
        *("add", "subtract", "multiply", "and", "or", "xor", "not", "select", "shift_left", "optimization_barrier"),
        *("reshape", "transpose", "slice", "broadcast_in_dim", "concatenate", "reverse", "pad"),
    )
) | {"tensor.bitcast"}


def signless(type: Type) -> Type:
    return type.with_element(types.integer(type.width)) if type.kind == "tensor" and type.is_unsigned else type


def make_signless(module: Op, functions: Iterable[Op]) -> None:
    """Convert these functions, and those that call them."""
    everything = [op for op in module.walk() if op.name in ("func.func", "util.func")]
    callees = {function: {_callee(op) for op in function.walk()} for function in everything}
    chosen = set(functions)
    while True:
        names = set(map(_name, chosen))
        callers = {function for function in everything if callees[function] & names} - chosen
        if not callers:
            break
        chosen |= callers
    # A function that is named in any other way, as by `func.constant`, must keep its signature.
    fixed = {_symbol(text) for op in module.walk() if not _callee(op) for _, text in op.properties + op.attributes}
    for function in chosen:
        _Converter(names - fixed).convert(function)


def _name(function: Op) -> str:
    return (function.get("sym_name") or "").strip('"')


def _symbol(text: str) -> str:
    return text[1:].strip('"') if text.startswith("@") else ""


def _callee(op: Op) -> str:
    return _symbol(op.get("callee") or "") if op.name in ("func.call", "util.call") else ""


class _Converter:
    def __init__(self, converted: set[str]) -> None:
        self.converted = converted
        self.twins: dict[Value, Value] = {}  # the signless form of each unsigned value
        self.unsigned: dict[Value, Value] = {}  # and the reverse
        self.casts: set[Op] = set()

    def convert(self, function: Op) -> None:
        own = function.regions[0]
        is_converted = _name(function) in self.converted
        if is_converted:
            signature = parse_type(function.get("function_type") or "")
            sides = (map(signless, side) for side in (signature.members, signature.outputs))
            function.set("function_type", str(types.function(*sides)))
        # Nested regions, reducers above all, keep their types.
        blind = {op for block in own for op in block.ops if self.is_blind(op, is_converted)}
        blind |= {op for op in function.walk() if op.successors or _callee(op) in self.converted}
        jumped_to = {block for op in blind for block in op.successors}
        for block in list(function.blocks()):
            self.add_casts(block, blind, block in jumped_to or (block is own[0] and is_converted))
        for op in function.walk():
            if op not in self.casts:
                forms = self.twins if op in blind else self.unsigned
                op.operands = [forms.get(value, value) for value in op.operands]
        for op in blind:
            if op.name == "tensor.bitcast" and op.operands[0].type is op.results[0].type:
                self.casts.add(op)
        self.remove_needless_casts(function)

    def is_blind(self, op: Op, returns_signless: bool) -> bool:
        if op.name == "stablehlo.constant" and op.results[0].type.is_unsigned:
            value = parse_constant(op.get("value") or "")
            if value.is_decoded:
                op.set("value", Constant.of(signless(value.type), value.array()).text)
            return value.is_decoded
        return op.name in _SIGN_BLIND or (returns_signless and op.name in ("func.return", "util.return"))

    def add_casts(self, block: Block, blind: set[Op], retype_arguments: bool) -> None:
        ops = [cast for value in block.arguments for cast in self.pair(value, retype_arguments)]
        for op in block.ops:
            ops += [op, *(cast for value in op.results for cast in self.pair(value, op in blind))]
        block.ops = ops

    def pair(self, value: Value, retype: bool) -> list[Op]:
        """The cast that gives an unsigned value its other form."""
        unsigned, plain = value.type, signless(value.type)
        if unsigned is plain:
            return []
        cast = Op("tensor.bitcast", [value], [unsigned if retype else plain])
        self.casts.add(cast)
        if retype:
            value.type = plain
        (self.unsigned if retype else self.twins)[value] = cast.results[0]
        return [cast]

    def remove_needless_casts(self, function: Op) -> None:
        same = {op.results[0]: op.operands[0] for op in self.casts if op.operands[0].type is op.results[0].type}

        def origin(value: Value) -> Value:
            while value in same:
                value = same[value]
            return value

        for op in function.walk():
            op.operands = [origin(value) for value in op.operands]
        used = {value for op in function.walk() if not op.results or op.results[0] not in same for value in op.operands}
        for block in function.blocks():
            block.ops = [op for op in block.ops if op not in self.casts or op.results[0] in used]
