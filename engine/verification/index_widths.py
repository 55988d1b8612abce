"""The widths of `index` at which a pair is judged. A lowering to the `llvm` dialect settles on one."""

from collections.abc import Iterator

from congrue.engine.ir.types import I32, I64
from congrue.engine.verification.programs import Program

_CAST = "builtin.unrealized_conversion_cast"


def index_widths(source: Program, target: Program) -> list[int]:
    if not any(type.is_index for type in source.types | target.types):
        return [64]
    if cast := {width for program in (source, target) for width in _cast_widths(program)}:
        return [max(cast)]
    if not any(name.startswith("llvm.") for name in (*source.names, *target.names)):
        return [64, 32]
    constants = (op for op in (*source.ops, *target.ops) if op.name == "llvm.mlir.constant" and op.results)
    if spelled := {op.results[0].type.width for op in constants if (op.get("value") or "").endswith(": index")}:
        return [min(spelled)]
    elements = {type.element for type in target.types}
    return [32] if I32 in elements and not any(each is I64 or each.is_index for each in elements) else [64]


def _cast_widths(program: Program) -> Iterator[int]:
    for op in program.ops:
        if op.name == _CAST and len(op.operands) == len(op.results) == 1:
            from congrue.engine.dialects.llvm.descriptors import index_type

            types = op.operands[0].type, op.results[0].type
            found = index_type(*types) or index_type(*types[::-1])
            if found and found.kind == "int":
                yield found.width
