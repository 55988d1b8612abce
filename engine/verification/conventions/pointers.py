"""Types in which a function that takes pointers can be judged, where nothing says what it was lowered from.

Each pointer or descriptor becomes a memref. A poor guess wastes inputs, but any input is one that a caller may give.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from congrue.engine.dialects.llvm.descriptors import descriptor_type, is_lowering
from congrue.engine.dialects.llvm.layout import is_pointer
from congrue.engine.ir.nodes import Op, Value, references
from congrue.engine.ir.types import I64, Type, function, llvm_member, parse_type
from congrue.engine.verification.conventions.parts import POINTEE
from congrue.engine.verification.programs import Program, flattened, numbers_in, signature_of

_CAST = "builtin.unrealized_conversion_cast"
_FEWEST, _MOST = 16, 1 << 14  # elements behind a pointer
_SIZES = 3  # their place in a descriptor


def _rank(type: Type) -> int | None:
    """That of a ranked descriptor; None for any other type."""
    if type.kind != "tuple" or len(type.members) not in (3, 5) or type.members[2].kind != "int":
        return None
    rank = len(type.members[-1].members)
    is_alike = is_pointer(type.members[0]) and is_pointer(type.members[1])
    return rank if is_alike and type.members[2:] == descriptor_type(rank, type.members[2]).members[2:] else None


def _position(op: Op) -> list[int]:
    return [int(each) for each in (op.get("position") or "").partition(":")[2].rstrip(">").split(",") if each]


def _accessed(op: Op) -> Type | None:
    """The scalars that an op takes the memory behind its pointer to hold."""
    if op.name in ("llvm.load", "llvm.store", "llvm.getelementptr"):
        is_stepping = op.name == "llvm.getelementptr"
        type = llvm_member(op.get("elem_type") or "") if is_stepping else (op.results or op.operands)[0].type
        return next((each.element for each in flattened(type) if each.is_integer or each.is_float), None)
    return None


def _memref(shape: Sequence[int | None], element: Type, is_strided: bool = False) -> Type:
    layout = f", strided<[{', '.join('?' * len(shape))}], offset: ?>" if is_strided else ""
    return parse_type(f"memref<{element}{layout}>").with_shape(shape)


class Guesser:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.users: dict[Value, list[Op]] = {}
        for op in program.ops:
            for value in op.operands:
                self.users.setdefault(value, []).append(op)

    def of_definition(self, op: Op) -> Type:
        def given(parameter: Value) -> tuple[Type, int] | None:
            if is_pointer(parameter.type):
                inserting = (each for each in self.users.get(parameter, ()) if each.name == "llvm.insertvalue")
                first = next((each.results[0] for each in inserting if _position(each) == [0]), None)
                if first is None or _rank(first.type) is None:
                    return _memref((self._room(2),), self._element(parameter)), 1
                return self._argument(first), len(flattened(first.type))
            return None if _rank(parameter.type) is None else (self._argument(parameter), 1)

        parameters = _raised(op.regions[0][0].arguments, given)
        return function(parameters, self._results(signature_of(op).outputs, POINTEE))

    def of_declaration(self, op: Op) -> Type:
        """Its calls show which of its parameters make a descriptor."""

        def passed(operand: Value) -> tuple[Type, int] | None:
            maker = operand.op
            if maker and maker.name == "llvm.extractvalue" and _position(maker) == [0]:
                whole = maker.operands[0]
                if (rank := _rank(whole.type)) is not None:
                    return self._cast_from(whole) or self._any_buffer(rank), len(flattened(whole.type))
            return (POINTEE, 1) if is_pointer(operand.type) else None

        name, type = (op.get("sym_name") or "")[1:-1], signature_of(op)
        calls = (each for each in self.program.ops if each.name.endswith(".call") and name in references(each))
        operands = next((each.operands for each in calls), None) or [Value(each) for each in type.members]
        parameters = _raised(operands[: len(type.members)], passed)
        return function(parameters, self._results(type.outputs, _memref((_FEWEST,), I64)))

    def _results(self, types: Sequence[Type], pointee: Type) -> Iterator[Type]:
        for type in types:
            if (rank := _rank(type)) is not None:
                casts = (op for op in self.program.ops if op.name == _CAST and op.results[0].type is type)
                elements = {op.operands[0].type.element for op in casts if is_lowering(op.operands[0].type, type)}
                yield self._any_buffer(rank, elements.pop() if len(elements) == 1 else None)
            elif any(map(is_pointer, flattened(type))):
                yield from self._results(type.members, pointee) if type.kind == "tuple" else [pointee]
            else:
                yield type

    def _cast_from(self, descriptor: Value) -> Type | None:
        maker = descriptor.op
        return maker.operands[0].type if maker and maker.name == _CAST and len(maker.operands) == 1 else None

    def _any_buffer(self, rank: int, element: Type | None = None) -> Type:
        return _memref((None,) * rank, element or self._usual_element, is_strided=True)

    def _argument(self, descriptor: Value) -> Type:
        reached = list(self._reached(descriptor))
        casts = (op.results[0].type for op in reached if op.name == _CAST)
        if found := next((each for each in casts if is_lowering(each, descriptor.type)), None):
            return found
        rank = _rank(descriptor.type) or 0
        if any(op.name == "llvm.extractvalue" and _position(op)[0] == _SIZES for op in reached):
            return _memref((None,) * rank, self._element(descriptor))
        # Its sizes are not read, so they are static, and only the room matters.
        return _memref((self._room(rank), *[1] * rank)[:rank], self._element(descriptor))

    def _reached(self, start: Value) -> Iterator[Op]:
        """The ops that use a pointer or a descriptor, or one that is made from it."""
        values = [start]
        for value in values:
            for op in self.users.get(value, ()):
                yield op
                if op.name in ("llvm.insertvalue", "llvm.extractvalue", "llvm.getelementptr", "llvm.select"):
                    values += [each for each in op.results if each not in values and not each.type.is_integer]

    def _element(self, value: Value) -> Type:
        return next(filter(None, map(_accessed, self._reached(value))), self._usual_element)

    @cached_property
    def _usual_element(self) -> Type:
        counts = Counter(filter(None, map(_accessed, self.program.ops)))
        return max(counts, key=counts.__getitem__, default=POINTEE.element)

    def _room(self, rank: int) -> int:
        """Enough elements for loops to the program's constants, nested so deep."""
        steps = (numbers_in(op) for op in self.program.ops if op.name == "llvm.getelementptr")
        numbers = {each for each in self.program.constants if isinstance(each, int)}.union(*steps)
        largest = max((each for each in numbers if each < _MOST), default=0)
        return min(max((largest + 1) ** (rank if self.program.loops else 1), _FEWEST), _MOST)


def _raised(values: Sequence[Value], guess: Callable[[Value], tuple[Type, int] | None]) -> Iterator[Type]:
    """`guess` gives the type that a value begins, and how many values make it."""
    place = 0
    while place < len(values):
        type, count = guess(values[place]) or (values[place].type, 1)
        place += count
        yield type
