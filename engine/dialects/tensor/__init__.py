"""The `tensor` dialect, by family of op."""

from congrue.engine.dialects.tensor import casts, elements, gathers, padding, reshapes, slices  # noqa: F401
