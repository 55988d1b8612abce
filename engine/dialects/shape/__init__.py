"""The `shape` dialect, by family of op."""

from congrue.engine.dialects.shape import constraints, shapes, sizes  # noqa: F401
