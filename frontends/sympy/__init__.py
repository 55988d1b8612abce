"""`congrue.sympy`: formulas as MLIR, MLIR as formulas, and formulas made cheaper on the way."""

from congrue.sympy.formulas import Optimized, optimize
from congrue.sympy.reading import from_mlir
from congrue.sympy.writing import to_mlir

__all__ = ["Optimized", "from_mlir", "optimize", "to_mlir"]
