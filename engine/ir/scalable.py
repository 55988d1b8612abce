"""Scalable vectors. A program runs as its copy for one `vscale`, in which every vector has a fixed size."""

import re

from congrue.engine.ir.nodes import Attributes, Block, Op, clone_region
from congrue.engine.ir.segments import integers, set_integers
from congrue.engine.ir.types import Type, parse_type

LARGEST_VSCALE = 1 << 10

_SCALABLE = re.compile(r"\bvector<\s*(?:\d+\s*x\s*)*\[\d+\](?:\s*x\s*(?:\d+|\[\d+\]))*")
_SIZE = re.compile(r"\[(\d+)\]")
_SCALES = ("vector.vscale", "llvm.intr.vscale")
_PLACED = ("vector.scalable.insert", "vector.scalable.extract", "llvm.intr.vector.insert", "llvm.intr.vector.extract")


def fixed_text(text: str, vscale: int) -> str:
    """The text of a type or an attribute."""
    if "vector<" not in text:
        return text
    return _SCALABLE.sub(lambda type: _SIZE.sub(lambda size: str(vscale * int(size[1])), type[0]), text)


def fixed_type(type: Type, vscale: int) -> Type:
    return parse_type(fixed_text(type.text, vscale)) if "[" in type.text else type


def depends_on_vscale(root: Op) -> bool:
    ops = [root, *root.walk()]
    types = {each.type for op in ops for each in op.results}
    types.update(each.type for block in root.blocks() for each in block.arguments)
    texts = [*(each.text for each in types), *(op.get("elem_type") or "" for op in ops if op.name.startswith("llvm."))]
    return any(op.name in _SCALES for op in ops) or any(map(_SCALABLE.search, texts))


def at_vscale(root: Op, vscale: int) -> Op:
    """A copy whose ops stand in the same order."""

    def fixed(pairs: Attributes) -> Attributes:
        return tuple((name, fixed_text(text, vscale)) for name, text in pairs)

    (made,) = clone_region([Block((), [root])], {})[0].ops
    ops = [made, *made.walk()]
    for op in ops:
        _scale_numbers(op, vscale)
        op.properties, op.attributes = fixed(op.properties), fixed(op.attributes)
    arguments = (each for block in made.blocks() for each in block.arguments)
    for value in (*arguments, *(each for op in ops for each in op.results)):
        value.type = fixed_type(value.type, vscale)
    return made


def _scale_numbers(op: Op, vscale: int) -> None:
    """For the ops that count in multiples of `vscale`."""
    if op.name in _SCALES and len(op.results) == 1:
        op.name, op.properties = "arith.constant", (("value", f"{vscale} : {op.results[0].type}"),)
    elif op.name == "vector.constant_mask" and op.results and not (type := op.results[0].type).is_static:
        pairs = zip(integers(op, "mask_dim_sizes"), type.shape)
        set_integers(op, "mask_dim_sizes", [size * vscale if fixed is None else size for size, fixed in pairs])
    elif op.name in _PLACED and not any(each.type.is_static for each in (*op.operands, *op.results)):
        op.set("pos", re.sub(r"^\d+", lambda found: str(vscale * int(found[0])), op.get("pos") or ""))
