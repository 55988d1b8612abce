"""The inits of `linalg` ops, for rules."""

from congrue.engine.ops.inits import init_of

__all__ = ["init_of"]
