"""Functions of the C library and of MLIR's runtime library, which lowered programs declare and call."""

from collections.abc import Sequence
from functools import partial

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.descriptors import buffer_of, descriptor_type, ranked_descriptor
from congrue.engine.dialects.llvm.entries import define, head_of
from congrue.engine.dialects.llvm.layout import POINTER
from congrue.engine.dialects.llvm.memory import addresses, allocate, copy, load
from congrue.engine.ir.text import escaped
from congrue.engine.ir.types import BF16, F16, F32, F64, I8, I16, I32, I64, INDEX, Type
from congrue.engine.ops import lookup
from congrue.engine.ops.externals import define_external

_LAST_MESSAGE = "puts"  # in the machine's state: its event and its text

_ALIKE_IN_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma
log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
_LIBM = {
    **{name: f"math.{name}" for name in _ALIKE_IN_MATH.split()},
    **{"fabs": "math.absf", "pow": "math.powf", "rint": "math.roundeven", "nearbyint": "math.roundeven"},
    **{"fmod": "arith.remf", "fmax": "arith.maxnumf", "fmin": "arith.minnumf"},
}


def _malloc(m: sem.Machine, size: sem.Array) -> list[sem.Array]:
    return [m.address_of(allocate(m, size, 1, sem.MALLOC_ALIGNMENT).storage)]


def _aligned_alloc(m: sem.Machine, alignment: sem.Array, size: sem.Array) -> list[sem.Array]:
    m.undefined((alignment < 1) | (alignment & alignment - 1).ne(0), "an alignment that is no power of two")
    return [m.address_of(allocate(m, size, 1, m.concrete(alignment, "an alignment")).storage)]


def _free(m: sem.Machine, pointer: sem.Array) -> list[sem.Array]:
    m.branch(pointer.ne(0), partial(m.free_at, pointer), lambda: None)
    return []


def _copy_memref(m: sem.Machine, size: sem.Array, *unranked: sem.Array) -> list[sem.Array]:
    """The source's sizes serve for both."""
    source, target = (ranked_descriptor(m, load(m, each, descriptor_type(None, size.element))) for each in unranked)
    shape, unit = [m.concrete(each) for each in source[3]] if source[3:] else [], m.concrete(size)
    m.undefined(min(shape, default=0) < 0, "a size is negative")
    if 0 in shape:
        return []
    (start, origins), (end, places) = (_elements_of(each, shape, unit) for each in (source, target))
    # The library goes element by element, so that it may read what it has written.
    if m.possible(_meet(start + origins, end + places)):
        for at in range(origins.size):
            copy(m, start, end, (origins[at], places[at]), unit)
    else:
        copy(m, start, end, (origins, places), unit)
    return []


def _elements_of(descriptor: sem.Datum, shape: Sequence[int], unit: int) -> tuple[sem.Array, sem.Array]:
    """The address of a descriptor's first element, and the distance from there to each."""
    _, aligned, offset, *extents = descriptor
    strides = extents[1] if extents else ()
    steps = (sem.iota(I64, shape, axis) * stride.convert(I64) for axis, stride in enumerate(strides))
    return aligned + offset.convert(I64) * unit, sum(steps, sem.Array.of(I64, 0)).flatten() * unit


def _meet(a: sem.Array, b: sem.Array) -> sem.Array:
    """Whether the ranges of two lists of addresses do."""
    low, high = (partial(sem.total, combine=each) for each in (sem.minimum, sem.maximum))
    return (low(a) <= high(b)) & (low(b) <= high(a))


for _size in (I32, I64):
    define_external("memrefCopy", [_size, POINTER, POINTER], [], _copy_memref)
    for _prefix in ("", "_mlir_memref_to_llvm_"):
        define_external(f"{_prefix}{'alloc' if _prefix else 'malloc'}", [_size], [POINTER], _malloc)
        define_external(f"{_prefix}aligned_alloc", [_size, _size], [POINTER], _aligned_alloc)
        define_external(f"{_prefix}free", [POINTER], [], _free)


def _string_at(m: sem.Machine, pointer: sem.Array) -> bytes:
    storage, offset = m.pointee(pointer)
    room = sem.stored_bits(storage.contents.element) // 8 * storage.contents.size - m.concrete(offset, "an address")
    rest = m.read(addresses(pointer, I8, (max(room, 1),)), I8).unsigned()
    text, end, _ = bytes(m.concrete(rest.frozen(), "a string")).partition(b"\0")
    m.undefined(not end, sem.OUT_OF_BOUNDS)
    m.defined(rest[: len(text) + 1], "a string")
    return text


def _print_string(m: sem.Machine, pointer: sem.Array) -> list[sem.Array]:
    return sem.print_text(m, _string_at(m, pointer))


def _puts(m: sem.Machine, pointer: sem.Array) -> list[sem.Array]:
    text = _string_at(m, pointer)
    sem.print_text(m, text + b"\n")
    m.state[_LAST_MESSAGE] = len(m.outcome.events), text
    return [sem.Array.of(I32, len(text) + 1)] if m.op.results else []


def _abort(m: sem.Machine) -> list[sem.Array]:
    """With the message before it, this is what a failed `cf.assert` becomes."""
    if m.possible(sem.TRUE) and m.decide_active():
        turn, text = m.state.get(_LAST_MESSAGE, (None, b""))
        has_message = turn == len(m.outcome.events)
        if has_message:
            m.outcome.events.pop()
        if not m.settings.is_judged:
            m.fail(escaped(text) if has_message else "the program aborts")
        m.abort(sem.TRUE, f'cf.assert {{msg = "{escaped(text)}"}} -> ()' if has_message else "an abort")
    return []


def _print_bits(element: Type, m: sem.Machine, bits: sem.Array) -> list[sem.Array]:
    return sem.print_number(m, bits.bitcast(element))


def _print_memref(name: str, element: Type, m: sem.Machine, *descriptor: sem.Array) -> list[sem.Array]:
    """It is given the two parts of an unranked descriptor, or in its C interface a pointer to them."""
    unranked = descriptor if len(descriptor) == 2 else load(m, descriptor[0], descriptor_type(None))
    show = sem.printer(name)
    assert show is not None
    return show(m, buffer_of(m, ranked_descriptor(m, unranked), element))


for _element in (I8, I16, I32, I64, F16, BF16, F32, F64, INDEX):
    _name = f"printMemref{'Ind' if _element is INDEX else _element.text.upper()}"
    define_external(_name, [I64, POINTER], [], partial(_print_memref, _name, _element))
    define_external(f"_mlir_ciface_{_name}", [POINTER], [], partial(_print_memref, _name, _element))
define_external("printString", [POINTER], [], _print_string)
define_external("printF16", [I16], [], partial(_print_bits, F16))
define_external("printBF16", [I16], [], partial(_print_bits, BF16))
define_external("puts", [POINTER], [], _puts)
define_external("puts", [POINTER], [I32], _puts)
define_external("abort", [], [], _abort)
define("intr.trap", 0, lambda m, head: _abort(m))


def _define_function(name: str, op: str, type: Type) -> None:
    """A function of the C library that is an op of MLIR's."""
    entry = lookup(op)
    assert entry is not None
    inputs = [type] * entry.arity
    define_external(name, inputs, [type], lambda m, *operands: m.apply(head_of(op, inputs, type), *operands))


for _name, _op in _LIBM.items():
    _define_function(f"{_name}f", _op, F32)
    _define_function(_name, _op, F64)
