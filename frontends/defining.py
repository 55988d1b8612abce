"""`congrue.define`: a user's own op."""

from typing import Any

from congrue.engine.dialects._flags import FLAG_ATTRIBUTES
from congrue.engine.ops import OpDef
from congrue.engine.ops.registry import define_for_user


def define(name: str, arity: int = 0, **description: Any) -> OpDef:
    """Describe an op. The keywords are the fields of OpDef, and any flags are spelled as `arith` spells them."""
    return define_for_user(name, arity, **{"flag_attributes": FLAG_ATTRIBUTES, **description})
