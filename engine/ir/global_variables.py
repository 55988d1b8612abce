"""A global is the same state before and after it is lowered, so every kind is read as a `memref.global`."""

from congrue.engine.ir.constants import parse_constant
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import F32, F64, Type, llvm_array, parse_type

_LOCAL_LINKAGES = ("#llvm.linkage<private>", "#llvm.linkage<internal>")
_UNSET = (["llvm.mlir.undef", "llvm.return"], ["llvm.mlir.poison", "llvm.return"])


def _is_unpadded(element: Type) -> bool:
    """Whether it is a number, or a vector that LLVM lays out as consecutive numbers."""
    fills = not element.is_shaped or (((element.size or 0) * element.width).bit_count() == 1 and element.width >= 8)
    return element.element.kind in ("int", "float", "complex") and fills


def _variable_as_global(op: Op) -> Op:
    sizes = "".join(f"{size}x" for size in parse_constant(op.get("var_shape") or "").array().tolist())
    properties = {
        "sym_name": op.get("sym_name") or "",
        "type": f"memref<{sizes}{op.get('type')}>",
        "initial_value": op.get("initial_value") or "",
    }
    return Op("memref.global", properties=tuple(properties.items()))


def as_memref_global(op: Op) -> Op | None:
    """The op itself, or what it was lowered from. None unless it is a global that such an op can stand for."""
    if op.name == "tosa.variable":
        return _variable_as_global(op) if op.get("var_shape") and "-" not in (op.get("var_shape") or "") else None
    if op.name != "llvm.mlir.global":
        return op if op.name == "memref.global" else None
    element, sizes = parse_type(op.get("global_type") or ""), ""
    while array := llvm_array(element):
        element, sizes = array[1], f"{sizes}{array[0]}x"
    value, computing = op.get("value"), [each.name for each in op.members()]
    if element.kind == "tuple" and element.members in ((F32, F32), (F64, F64)):
        element = parse_type(f"complex<{element.members[0]}>")
    if not _is_unpadded(element) or (computing and computing not in _UNSET):
        return None
    if value and value.startswith(('"', "[", "#")):
        return None
    properties = {
        "sym_name": op.get("sym_name"),
        "sym_visibility": '"private"' if op.get("linkage") in _LOCAL_LINKAGES else None,
        "type": f"memref<{sizes}{element}>",
        "initial_value": "" if computing else value,
        "constant": op.get("constant"),
    }
    return Op("memref.global", properties=tuple(pair for pair in properties.items() if pair[1] is not None))  # type: ignore[misc]
