"""`congrue.jax.optimize`: `jax.jit`, with the function's StableHLO rewritten before XLA sees it."""

from importlib.util import find_spec

from congrue.engine.errors import missing_extra

if find_spec("jax") is None:
    raise ModuleNotFoundError(str(missing_extra("congrue.jax", "jax")).removeprefix("error: "), name="jax")

from congrue.jax.decorator import Optimized, optimize
from congrue.jax.lowering import readable

__all__ = ["Optimized", "optimize", "readable"]
