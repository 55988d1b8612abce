"""Data that stands outside a module's ops. Its names mean nothing in another file, so the judge is given the data."""

import hashlib
import re

from congrue.engine.ir.nodes import Attributes, Block, Module, Op, clone_region

_NAME = r'"(?:[^"\\]|\\.)*"|[\w$.-]+'
# A blob starts with four bytes that give its alignment.
_BLOB = re.compile(rf'(?<![\w$.-])({_NAME})\s*:\s*"0x[0-9A-Fa-f]{{8}}([0-9A-Fa-f]*)"')
_USE = re.compile(rf"dense_resource<\s*({_NAME})\s*>")
_ALIAS = re.compile(r"[#!][\w$.-]+")


def self_contained(module: Module) -> Op:
    """With the contents of resources, and of aliases too long to expand, in the attributes that name them."""
    blobs = {name.strip('"'): f'dense<"0x{data}">' for name, data in _BLOB.findall(module.resources)}
    aliases: dict[str, str] = {}
    digests: dict[str, str] = {}

    def resolved(text: str) -> str:
        if text in aliases:
            return aliases[text]
        # Inside another attribute an alias gets a name after its contents, which cannot grow out of bounds.
        text = _ALIAS.sub(lambda found: digests.get(found[0], found[0]), text) if digests else text
        return _USE.sub(lambda found: blobs.get(found[1].strip('"'), found[0]), text)

    def all_resolved(pairs: Attributes) -> Attributes:
        return tuple((name, resolved(text)) for name, text in pairs)

    for name, _, value in (each.partition(" = ") for each in module.aliases):
        if not value.startswith("loc"):
            aliases[name] = resolved(value)
            digests[name] = f"{name[0]}h{hashlib.sha256(aliases[name].encode()).hexdigest()}"
    if not blobs and not aliases:
        return module.op
    (block,) = clone_region([Block((), [module.op])], {})
    for op in (block.ops[0], *block.ops[0].walk()):
        op.properties, op.attributes = all_resolved(op.properties), all_resolved(op.attributes)
    return block.ops[0]
