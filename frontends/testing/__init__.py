"""Fuzz your own pass from pytest: Hypothesis strategies for values and programs, and `assert_refines`."""

from congrue.testing.assertions import assert_refines
from congrue.testing.strategies import arguments, programs, values

__all__ = ["arguments", "assert_refines", "programs", "values"]
