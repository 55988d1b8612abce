"""Pointers: where they come from, their arithmetic, and loads and stores through them."""

from collections.abc import Callable, Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.arithmetic import as_bits, from_bits
from congrue.engine.dialects.llvm.entries import bit_set, define
from congrue.engine.dialects.llvm.layout import element_of, fields, is_bit_packed, layout
from congrue.engine.dialects.llvm.values import constant_value
from congrue.engine.dialects.vector.common import shape_of
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import SYMBOL, TYPE, array, integer
from congrue.engine.ir.global_variables import as_memref_global
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I8, I64, Type, llvm_array, parse_type
from congrue.engine.memory import cached_for_run

ALIGNED = {"alignment": integer().optional(0)}

_OPERAND = -(2**31)  # among the indices of `getelementptr`


def addresses(pointer: sem.Array, element: Type, shape: Sequence[int]) -> sem.Array:
    """Those of the elements of a vector that starts there."""
    return pointer + sem.iota(I64, shape, 0) * (sem.stored_bits(element) // 8) if shape else pointer


def _bytes_of(type: Type) -> tuple[int, tuple[int]]:
    """The bits of a packed vector, and the shape of the bytes that hold them."""
    bits = shape_of(type)[0] * type.width
    return bits, ((bits + 7) // 8,)


def load(m: sem.Machine, pointer: sem.Array, type: Type) -> sem.Datum:
    if type.kind == "tuple":
        return tuple(load(m, pointer + offset, member) for offset, member in fields(type))
    if is_bit_packed(type):
        bits, shape = _bytes_of(type)
        return from_bits(sem.regroup_bits(m.read(addresses(pointer, I8, shape), I8), 1)[:bits], type)
    element = element_of(type)
    return m.read(addresses(pointer, element, shape_of(type)), element)


def store(m: sem.Machine, value: sem.Datum, pointer: sem.Array, type: Type) -> None:
    if type.kind == "tuple":
        for part, (offset, member) in zip(value, fields(type)):
            store(m, part, pointer + offset, member)
        return
    element_of(type)
    if is_bit_packed(type):
        bits = sem.regroup_bits(as_bits(m, value), 1)
        spare = sem.Array.full(bits.element, (-bits.size % 8,), 0)
        value = sem.regroup_bits(sem.concatenate([bits, spare]), 8).bitcast(I8)
    m.write(addresses(pointer, value.element, value.shape), value)


def allocate(m: sem.Machine, count: sem.Array, size: int, alignment: int) -> sem.Buffer:
    """Room for so many things of a size."""
    return m.allocate_bytes(m.concrete(count.unsigned()) * size, alignment)


def _alloca(m: sem.Machine, head: Head, count: sem.Array) -> sem.Array:
    one = layout(head.attrs["elem_type"])
    made = allocate(m, count, one.size, head.attrs["alignment"] or one.alignment)
    made.storage.may_be_freed = False
    m.stack.append(made)
    return m.address_of(made.storage)


def _restore_stack(m: sem.Machine, head: Head, saved: sem.Array) -> None:
    depth = m.concrete(saved, "a place in the stack")
    for each in m.stack[depth:]:
        each.storage.free(m.active)
    if m.active is sem.TRUE:
        del m.stack[depth:]


def _address_of(m: sem.Machine, head: Head) -> sem.Array:
    """A function lies in an allocation of its own, of which nothing can be read."""
    name = head.attrs["global_name"]
    declared = m.symbol(name)
    if declared is None:
        raise sem.CannotRun(f"@{name} is not in the module")
    if declared.get("function_type") and declared not in m.globals:
        m.globals[declared] = m.allocate_bytes(0)
        m.globals[declared].storage.may_be_freed = False
    if declared in m.globals or as_memref_global(declared):
        return m.address_of(sem.global_buffer(m, name).storage)
    return _initialize(m, name, declared)


def _initialize(m: sem.Machine, name: str, declared: Op) -> sem.Array:
    """A global that no buffer could stand for: a struct, a string, or one whose value is computed."""
    text, is_constant = declared.get("value"), declared.get("constant") is not None
    if declared.name != "llvm.mlir.global" or not (text or any(declared.regions)):
        raise sem.CannotRun(f"the contents of @{name} are not in the module")
    if m.settings.is_judged and not is_constant:
        raise sem.CannotRun(f"@{name} holds state, and is no array of numbers with a literal value")
    type = parse_type(declared.get("global_type") or "")
    made = m.globals[declared] = m.allocate_bytes(layout(type).size, 0)
    address = m.address_of(made.storage)
    active, m.active = m.active, sem.TRUE  # Lanes that are masked now may come here later.
    try:
        store(m, constant_value(text, type) if text else m.call(declared.regions[0])[0], address, type)
    finally:
        m.active = active
    for each in (made.storage, *(other for other, _ in made.storage.overlaps)):
        each.is_constant, each.may_be_freed = is_constant, False
    return address


@cached_for_run(1 << 12)
def _steps(type: Type, indices: tuple[int, ...]) -> list[tuple[int, int]]:
    """For each index of a `getelementptr` that may move the pointer, that index and its stride in bytes."""
    steps = [(indices[0], layout(type).size)] if indices else []
    for index in indices[1:]:
        if (array := llvm_array(type)) or type.kind == "vector":
            type = array[1] if array else type.element
            steps.append((index, layout(type).size))
        elif 0 <= index < len(type.members):
            offset, type = fields(type)[index]
            steps.append((1, offset))
        else:
            raise sem.CannotRun(f"{type} has no member {index}")
    return [(index, stride) for index, stride in steps if index == _OPERAND or index * stride]


def _element_pointer(m: sem.Machine, head: Head, base: sem.Array, *dynamic: sem.Array) -> sem.Array:
    flags, given, pointer = head.attrs["noWrapFlags"], iter(dynamic), base
    for position, stride in _steps(head.attrs["elem_type"], head.attrs["rawConstantIndices"]):
        index = next(given).signed().convert(I64) if position == _OPERAND else sem.Array.of(I64, position)
        offset = index * stride
        moved = pointer + offset
        if flags:
            moved = moved.poison_where(_wraps(m, flags, pointer, index, stride, moved))
        pointer = moved
    return pointer.broadcast_to(shape_of(head.type))


def _wraps(
    m: sem.Machine, flags: frozenset[str], pointer: sem.Array, index: sem.Array, stride: int, moved: sem.Array
) -> sem.Array:
    """Whether one step breaks the promise of a `getelementptr`."""
    most = ((1 << 63) - 1) // max(stride, 1)
    if "nusw" not in flags:
        return (index.unsigned() > 2 * most + 1) | (moved.unsigned() < pointer.unsigned())
    wraps = (index > most) | (index < (0 if "nuw" in flags else -most - 1))
    if "inbounds" in flags:
        return wraps | (index.ne(0) & m.leaves_allocation(pointer, moved))
    return wraps | (moved.unsigned() < pointer.unsigned()).ne(index < 0)


def copy(m: sem.Machine, source: sem.Array, target: sem.Array, starts: Sequence[sem.Array], size: int) -> None:
    """Copy runs of so many bytes, which start at the given distances from either pointer."""
    root = m.pointee(source)[0]
    element = root.contents.element
    unit = sem.stored_bits(element) // 8
    # Bytes would always do, but would leave both allocations with a second element type to keep up to date.
    if size % unit or any(each.root is root for each, _ in root.overlaps):
        element, unit = I8, 1
    within = sem.iota(I64, (size // unit,), 0) * unit
    m.write(target + starts[1][..., None] + within, m.read(source + starts[0][..., None] + within, element))


def _moving(may_overlap: bool) -> Callable[..., None]:
    def meaning(m: sem.Machine, head: Head, target: sem.Array, source: sem.Array, *given: sem.Array) -> None:
        if size := _length(m, head, target, given):
            if not may_overlap:
                m.undefined(target.ne(source) & (abs(target - source) < size), "the two sides of a memcpy overlap")
            copy(m, source, target, [sem.Array.of(I64, 0)] * 2, size)

    return meaning


def _length(m: sem.Machine, head: Head, target: sem.Array, given: Sequence[sem.Array]) -> int:
    size = m.concrete(given[0].unsigned()) if given else head.attrs["len"]
    if size:
        m.undefined(size > sem.LARGEST << 4 or m.leaves_allocation(target, target + size), sem.OUT_OF_BOUNDS)
    return size


def _set(m: sem.Machine, head: Head, target: sem.Array, byte: sem.Array, *given: sem.Array) -> None:
    size = _length(m, head, target, given)
    m.write(addresses(target, I8, (size,)), byte)


def _forget(m: sem.Machine, head: Head, pointer: sem.Array) -> None:
    """At either end of its lifetime, an object holds nothing."""
    storage = m.pointee(pointer)[0]
    if not storage.is_blank:
        m.store(sem.Buffer(storage, storage.contents.shape, (1,)), sem.Array.poisoned(storage.contents.element))


define("alloca", 1, _alloca, attributes={"elem_type": TYPE, **ALIGNED})
define("intr.stacksave", 0, lambda m, head: sem.Array.of(I64, len(m.stack)))
define("intr.stackrestore", 1, _restore_stack)
define("intr.lifetime.start", 1, _forget)
define("intr.lifetime.end", 1, _forget)
define("mlir.addressof", 0, _address_of, attributes={"global_name": SYMBOL})
define(
    "getelementptr",
    1,
    _element_pointer,
    variadic=True,
    attributes={
        "elem_type": TYPE,
        "rawConstantIndices": array("i32"),
        "noWrapFlags": bit_set("inbounds", "nusw", "nuw").optional(frozenset()),
    },
)
define("intr.ptrmask", 2, lambda m, head, pointer, mask: pointer & mask.convert(I64))
define("load", 1, lambda m, head, pointer: load(m, pointer, head.type))
define("store", 2, lambda m, head, value, pointer: store(m, value, pointer, head.operand_types[0]))
define("intr.memcpy", 3, _moving(may_overlap=False))
define("intr.memmove", 3, _moving(may_overlap=True))
define("intr.memset", 3, _set)
define("intr.memcpy.inline", 2, _moving(may_overlap=False), attributes={"len": integer()})
define("intr.memset.inline", 2, _set, attributes={"len": integer()})
