"""Types in which a function that takes pointers can be judged, where nothing says what it was lowered from.

Each pointer or descriptor becomes a memref. A poor guess wastes inputs, but any input is one that a caller may give.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from congrue.engine.dialects.llvm.descriptors import descriptor_type, is_lowering
from congrue.engine.dialects.llvm.layout import holds_pointer, is_pointer
from congrue.engine.ir.nodes import Op, Value, references
from congrue.engine.ir.types import I64, Type, function, llvm_member, parse_type
from congrue.engine.verification.conventions.parts import POINTEE
from congrue.engine.verification.programs import Program, flattened, name_of, numbers_in, signature_of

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
        parameters = self._raised(op.regions[0][0].arguments, self._argument)
        return function(parameters, self._results(signature_of(op).outputs, POINTEE))

    def of_declaration(self, op: Op) -> Type:
        """A call of it, or a body that calls its C interface, shows which of its parameters make a descriptor."""
        type = signature_of(op)
        calls = (each for each in self.program.ops if each.name.endswith(".call") and name_of(op) in references(each))
        values = op.regions[0][0].arguments if any(op.regions) else next((each.operands for each in calls), ())
        parameters = self._raised(values[: len(type.members)] or list(map(Value, type.members)), self._passed)
        return function(parameters, self._results(type.outputs, _memref((_FEWEST,), I64)))

    def _raised(self, values: Sequence[Value], guess: Callable[[Value], Type]) -> Iterator[Type]:
        """`guess` is asked about each pointer, and about each descriptor in place of its parts."""
        while values:
            wholes = (each for each in self._wholes(values[0]) if self._is_descriptor(each))
            types = [each.type for each in values]
            whole = next((each for each in wholes if flattened(each.type) == types[: len(flattened(each.type))]), None)
            value = whole or values[0]
            yield guess(value) if is_pointer(value.type) or self._is_descriptor(value) else value.type
            values = values[len(flattened(whole.type)) if whole else 1 :]

    def _wholes(self, value: Value) -> Iterator[Value]:
        """The structs whose first member it is."""
        if value.op and value.op.name == "llvm.extractvalue" and _position(value.op) == [0]:
            yield value.op.operands[0]
        for op in self.users.get(value, ()):
            if op.name == "llvm.insertvalue" and op.operands[1] is value and _position(op) == [0]:
                yield op.results[0]

    def _is_descriptor(self, value: Value) -> bool:
        return _rank(value.type) is not None or self._cast(value) is not None

    def _cast(self, struct: Value) -> Type | None:
        """The memref type that a cast from or to this struct names."""
        casts = (op for op in (struct.op, *self._reached(struct)) if op and op.name == _CAST)
        types = (each.type for op in casts for each in (*op.operands, *op.results))
        return next((each for each in types if each.kind == "memref" and is_lowering(each, struct.type)), None)

    def _results(self, types: Sequence[Type], pointee: Type) -> Iterator[Type]:
        casts = (each.type for op in self.program.ops if op.name == _CAST for each in (*op.operands, *op.results))
        memrefs = [each for each in dict.fromkeys(casts) if each.kind == "memref"]
        for type in types:
            named, rank = [each for each in memrefs if is_lowering(each, type)], _rank(type)
            if rank is not None:
                elements = {each.element for each in named}
                yield self._any_buffer(rank, elements.pop() if len(elements) == 1 else self._usual_element)
            elif named:
                yield named[0]
            elif holds_pointer(type):
                yield from self._results(type.members, pointee) if type.kind == "tuple" else [pointee]
            else:
                yield type

    def _any_buffer(self, rank: int, element: Type) -> Type:
        return _memref((None,) * rank, element, is_strided=True)

    def _passed(self, value: Value) -> Type:
        if is_pointer(value.type):
            return POINTEE
        return self._cast(value) or self._any_buffer(_rank(value.type) or 0, self._element(value))

    def _argument(self, value: Value) -> Type:
        if is_pointer(value.type):
            return _memref((self._room(2),), self._element(value))
        rank = _rank(value.type) or 0
        # Sizes that are not read are static, and then only the room matters.
        shape = (None,) * rank if self._has_sizes_read(value) else (self._room(rank), *[1] * rank)[:rank]
        return self._cast(value) or _memref(shape, self._element(value))

    def _has_sizes_read(self, descriptor: Value) -> bool:
        sizing = (op for op in self._reached(descriptor) if _position(op)[:1] == [_SIZES])
        return any(op.name == "llvm.extractvalue" or len(self.users[op.operands[1]]) > 1 for op in sizing)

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
