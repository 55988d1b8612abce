"""Functions of the C library and of MLIR's runtime library, which lowered programs declare and call."""

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.layout import POINTER
from congrue.engine.dialects.llvm.memory import allocate
from congrue.engine.ir.types import I32, I64
from congrue.engine.ops.externals import define_external

_MALLOC_ALIGNMENT = 16


def _malloc(m: sem.Machine, size: sem.Array) -> list[sem.Array]:
    return [m.address_of(allocate(m, size, 1, _MALLOC_ALIGNMENT).storage)]


def _aligned_alloc(m: sem.Machine, alignment: sem.Array, size: sem.Array) -> list[sem.Array]:
    m.undefined((alignment < 1) | (alignment & alignment - 1).ne(0), "an alignment that is no power of two")
    return [m.address_of(allocate(m, size, 1, m.concrete(alignment, "an alignment")).storage)]


def _free(m: sem.Machine, pointer: sem.Array) -> list[sem.Array]:
    def free() -> None:
        storage, offset = m.pointee(pointer)
        m.undefined(offset.ne(0), "freeing what is not the start of an allocation")
        m.free(sem.Buffer(storage, (), ()))

    m.branch(pointer.ne(0), free, lambda: None)
    return []


for _size in (I32, I64):
    for _prefix in ("", "_mlir_memref_to_llvm_"):
        define_external(f"{_prefix}{'alloc' if _prefix else 'malloc'}", [_size], [POINTER], _malloc)
        define_external(f"{_prefix}aligned_alloc", [_size, _size], [POINTER], _aligned_alloc)
        define_external(f"{_prefix}free", [POINTER], [], _free)
