"""A head is all of an op but its operands' values: its table entry, decoded attributes and types."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED, freeze
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Attributes, Block, Op, Region, Value, clone_region
from congrue.engine.ir.types import Type
from congrue.engine.memory import cached_for_run, clear_after_run
from congrue.engine.ops import Accumulation, Attrs, IllTyped, OpDef, Payload, lookup, never_built, require
from congrue.engine.verifiable import is_verifiable

NO_FLAGS: frozenset[str] = frozenset()
_interned: WeakValueDictionary[tuple[Any, ...], Head] = WeakValueDictionary()


class Head:
    """Interned: make one with `make_head` or `Decoder.head`."""

    __slots__ = (
        "__weakref__", "annotations", "attrs", "constant", "flags", "key", "may_misfit", "op", "operand_types", "type",
    )  # fmt: skip

    def __init__(
        self,
        op: OpDef,
        attrs: dict[str, Any],
        operand_types: tuple[Type, ...],
        type: Type,
        annotations: tuple[Attributes, Attributes] | None,
        is_inferred: bool,
    ) -> None:
        self.op, self.attrs, self.operand_types, self.type = op, attrs, operand_types, type
        self.flags: frozenset[str] = attrs.get("flags", NO_FLAGS)
        self.annotations = annotations  # properties and attributes that the table does not know
        self.constant: Constant | None = attrs["value"] if op.is_constant and not annotations else None
        # What patterns match on. None matches an annotated op, so its annotations are never lost.
        self.key = "" if annotations else "const" if op.is_constant else op.name
        if op.infer is not never_built and not op.is_constant and not self._is_verifiable(is_inferred):
            self.key = ""
        # Whether it checks sizes that are known only when it runs.
        self.may_misfit = op.checks_sizes and not all(each.is_static for each in (*self.types, *operand_types))

    def __repr__(self) -> str:
        return f"{self.op.name}{self.attrs or ''}: {self.type}"

    def _is_verifiable(self, is_inferred: bool) -> bool:
        """Whether the verifier can draw this use of the op. MLIR accepts more types than the tables describe."""
        if not all(map(is_verifiable, (self.type, *self.operand_types))):
            return False
        if is_inferred or any(payload.name not in self.attrs for payload in self.op.payloads):
            return True  # without its regions it is no term yet
        try:
            _completed(self.op, dict(self.attrs), self.operand_types, self.type)
        except ValueError, LookupError, ArithmeticError, TypeError:
            return False
        return True

    @property
    def types(self) -> tuple[Type, ...]:
        return self.type.members if self.type.kind == "results" else (self.type,)

    @property
    def accumulation(self) -> Accumulation | None:
        """What this use of the op computes from floats in an order that is free."""
        return self.op.accumulation(self) if self.op.accumulation and self.type.is_float else None

    @property
    def own_types(self) -> tuple[Type, ...]:
        """The operands' types, without the values that payloads capture."""
        return self.operand_types[: len(self.operand_types) - captures(self.attrs)]


class Body:
    """A closed, pure block as a value. Its last `captures` arguments are the owner's last operands."""

    __slots__ = ("_hash", "_structure", "block", "captures")

    def __init__(self, block: Block, captures: int = 0) -> None:
        self.block, self.captures = block, captures
        numbers = {value: number for number, value in enumerate(block.arguments)}
        structure: list[Any] = [captures, *(value.type for value in block.arguments)]
        for op in block.ops:
            operands = tuple(numbers[value] for value in op.operands)
            head = _UNSCOPED.head(op) if op.results else None
            spelled = (op.name, op.properties, op.attributes, *(value.type for value in op.results))
            structure.append((head or spelled, operands))
            for value in op.results:
                numbers[value] = len(numbers)
        self._structure = tuple(structure)
        self._hash = hash(self._structure)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self._structure == other._structure

    def __repr__(self) -> str:
        return "{" + "; ".join(op.name for op in self.block.ops[:-1]) + "}"


def intern_head(
    op: OpDef,
    attrs: dict[str, Any],
    operand_types: tuple[Type, ...],
    type: Type,
    annotations: tuple[Attributes, Attributes] | None = None,
    is_inferred: bool = False,
) -> Head:
    """`attrs` is complete, frozen and in the table's order. `is_inferred` says that the table gave the type."""
    identity = (op, operand_types, type, annotations, *attrs.values())
    head = _interned.get(identity)
    if head is None:
        head = _interned[identity] = Head(op, attrs, operand_types, type, annotations, is_inferred)
    return head


def make_head(op: OpDef, given: Attrs, operand_types: Sequence[Type], wanted: Type | None = None) -> Head:
    """The head of a new op, with defaults filled in and its type inferred. Raises IllTyped."""
    frozen = tuple([(name, freeze(value)) for name, value in given.items()]) if given else ()
    return _make_head(op, frozen, tuple(operand_types), wanted)


@cached_for_run(1 << 16)
def _make_head(
    op: OpDef, pairs: tuple[tuple[str, Any], ...], operand_types: tuple[Type, ...], wanted: Type | None
) -> Head:
    given = dict(pairs)
    attrs = {name: given.pop(name, kind.default) for name, kind in op.attributes.items()}
    for payload in op.payloads:
        attrs[payload.name] = given.pop(payload.name, None if payload.optional else REQUIRED)
    flags = frozenset(given.pop("flags", NO_FLAGS))
    require(flags.issubset(op.flags), f"{op.name} does not take the flags {sorted(flags)}")
    if op.flags:
        attrs["flags"] = flags
    require(not given, f"{op.name} has no attribute {', '.join(given)}")
    for name, value in attrs.items():
        require(value is not REQUIRED or name in op.derived, f"{op.name} needs the attribute {name}")
        kind = op.attributes.get(name)
        if kind and kind.choices and name not in op.derived:
            require(value in kind.choices or value == kind.default, f"{value!r} is no {name} of {op.name}")
    type = _completed(op, attrs, operand_types, wanted)
    return intern_head(op, attrs, operand_types, type, is_inferred=True)


def _completed(op: OpDef, attrs: dict[str, Any], operand_types: tuple[Type, ...], wanted: Type | None) -> Type:
    """The result's type. `attrs` gains what follows from the rest."""
    own = operand_types[: len(operand_types) - captures(attrs)]
    require(len(own) >= op.arity if op.variadic else len(own) == op.arity, "wrong number of operands")
    require(not own or own[0].element.kind in op.takes or op.takes >= {"other"}, "wrong kind of element")
    require(wanted or not op.explicit_type, f"the type of {op.name} must be given")
    type = op.infer(attrs, own, wanted)
    if wanted is not None and type is not wanted:
        raise IllTyped(f"{op.name} gives {type}, not {wanted}")
    for name, derive in op.derived.items():
        attrs[name] = freeze(derive(attrs, own, type))
    return type


def constant_head(constant: Constant, op_name: str = "arith.constant") -> Head:
    op = lookup(op_name)
    if op and constant.type.kind in op.other_constants:
        op = lookup(op.other_constants[constant.type.kind])
    if op is None:
        raise IllTyped(f"unknown op {op_name}")
    return _make_head(op, (("value", constant),), (), constant.type)


def captures(attrs: Attrs) -> int:
    """How many of the last operands are values that payloads capture."""
    return sum(value.captures for value in attrs.values() if type(value) is Body)


class Decoder:
    """Reads the heads of the ops in one module."""

    def __init__(self, module: Op | None = None) -> None:
        self.module = module
        self._heads: dict[tuple[Any, ...], Head | None] = {}
        self._twins: dict[Head, Head] = {}

    def head(self, op: Op) -> Head | None:
        """None for an op that no table describes, or whose attributes are not understood.

        Regions are left out: `payloads.float_op` adds them.
        """
        spelled = (op.name, op.properties, op.attributes, len(op.results))
        identity = (spelled, *[value.type for value in op.operands], *[value.type for value in op.results])
        head = self._heads.get(identity)
        if head is None and identity not in self._heads:
            if (head := _plain_heads.get(identity)) is None:
                with suppress(ValueError, LookupError):
                    head = self._decode(op)
                if head and not any(kind.resolve for kind in head.op.attributes.values()):
                    _plain_heads[identity] = head
            self._heads[identity] = head
        return head

    def meant(self, op: Op) -> Head | None:
        """The head that the op is run with: that of its twin, if it has one."""
        head = self.head(op)
        if head and head.op.twin:
            if head not in self._twins:
                self._twins[head] = head
                with suppress(ValueError):
                    self._twins[head] = head.op.twin.head(head) or head
            return self._twins[head]
        return head

    def _decode(self, op: Op) -> Head | None:
        entry = lookup(op.name)
        count = len(op.operands)
        if entry is None or count < entry.arity or (count > entry.arity and not entry.variadic):
            return None
        texts = dict(op.attributes + op.properties)
        attrs = {}
        for name, kind in entry.attributes.items():
            if name not in texts and kind.default is REQUIRED:
                return None
            value = kind.read(texts.pop(name)) if name in texts else kind.default
            attrs[name] = kind.resolve(value, self.module) if kind.resolve and self.module else value
        if entry.flags:
            attrs["flags"] = _read_flags(texts, entry)
        properties = tuple(pair for pair in op.properties if pair[0] in texts)
        attributes = tuple(pair for pair in op.attributes if pair[0] in texts)
        type = types.results(value.type for value in op.results)
        if entry.is_constant and attrs["value"].type is not type:
            return None
        operand_types = tuple(value.type for value in op.operands)
        return intern_head(entry, attrs, operand_types, type, (properties, attributes) if texts else None)


_UNSCOPED = Decoder()
clear_after_run(_UNSCOPED._heads.clear)
# The heads that mean the same in every module, by their spelling.
_plain_heads: dict[tuple[Any, ...], Head] = {}
clear_after_run(_plain_heads.clear)


def _read_flags(texts: dict[str, str], op: OpDef) -> frozenset[str]:
    flags = set()
    for name, kind in op.flag_attributes.items():
        if name in texts and kind.choices[0] in op.flags:
            flags.update(kind.read(texts.pop(name)))
    if not flags.issubset(op.flags):
        raise ValueError("unknown flag")
    return frozenset(flags)


@cached_for_run(1 << 14)
def _spell(head: Head) -> tuple[Attributes, Attributes]:
    kinds = head.op.attributes
    texts = {name: kind.write(head.attrs[name]) for name, kind in kinds.items() if head.attrs[name] != kind.default}
    for name, kind in head.op.flag_attributes.items():
        if chosen := [flag for flag in kind.choices if flag in head.flags]:
            texts[name] = kind.write(chosen)
    properties, attributes = head.annotations or ((), ())
    return tuple(sorted([*texts.items(), *properties])), attributes


def build_op(head: Head, operands: Sequence[Value], location: str = "") -> Op:
    """The op that a head describes. `operands` ends with the values that its payloads capture."""
    if not head.op.payloads:
        return Op(head.op.name, operands, head.types, *_spell(head), location=location)
    own = start = len(operands) - captures(head.attrs)
    regions = []
    for payload in head.op.payloads:
        body = head.attrs[payload.name]
        if isinstance(body, Body):
            regions.append(_open(body, operands[start : start + body.captures]))
            start += body.captures
        else:
            regions.append([combiner_block(body, payload, head.types[0].element)] if body else [])
    return Op(head.op.name, operands[:own], head.types, *_spell(head), regions, location=location)


def _open(body: Body, captured: Sequence[Value]) -> Region:
    own = len(body.block.arguments) - body.captures
    block = Block(body.block.arguments[:own], body.block.ops)
    return clone_region([block], dict(zip(body.block.arguments[own:], captured)))


def combiner_block(name: str, payload: Payload, element: Type) -> Block:
    """The region that the short form of a reducer stands for."""
    type = types.tensor((), element) if payload.on_tensors else element
    arguments = [Value(type), Value(type)]
    combined = Op(name, list(arguments), [type])
    return Block(arguments, [combined, Op(payload.terminator, list(combined.results))])
