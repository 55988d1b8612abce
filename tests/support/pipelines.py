"""Programs and tools for the tests of pipelines."""

import sys
from pathlib import Path

from support import tool

# MLIR 22 folds the inner bound from its values at the two ends of the outer loop.
MISCOMPILED = """
func.func @other(%x: i8) -> i8 {
  %c = arith.constant 0 : i8
  %r = arith.addi %x, %c : i8
  return %r : i8
}
func.func @count(%m: memref<4xi8>, %k: i8) {
  %unused = arith.muli %k, %k : i8
  affine.for %i = 1 to 3 {
    affine.for %j = 0 to min affine_map<(d0) -> (d0 mod 2, 3)>(%i) {
      affine.store %k, %m[%i] : memref<4xi8>
    }
  }
  return
}
"""
TWO_FUNCTIONS = """
memref.global "private" constant @table : memref<2xi8> = dense<[3, 4]>
func.func @f(%x: i8) -> i8 {
  %c = arith.constant 0 : i8
  %a = arith.addi %x, %c : i8
  %b = arith.muli %a, %x : i8
  %d = arith.muli %a, %x : i8
  %r = arith.subi %b, %d : i8
  %t = func.call @g(%r) : (i8) -> i8
  return %t : i8
}
func.func @g(%x: i8) -> i8 {
  %table = memref.get_global @table : memref<2xi8>
  %one = arith.constant 1 : index
  %zero = affine.apply affine_map<(d0) -> (d0 - 1)>(%one)
  %v = memref.load %table[%zero] : memref<2xi8>
  %w = memref.load %table[%zero] : memref<2xi8>
  %s = arith.addi %v, %w : i8
  %r = arith.xori %s, %x : i8
  return %r : i8
}
"""
QUICK = {"effort": 0.05, "prove": False, "index_width": 64}


def mlir_opt(*words):
    return [tool("mlir-opt"), *words]


def script(folder, body):
    """A tool of one's own, in Python."""
    path = Path(folder, "my-opt")
    path.write_text(f"#!{sys.executable} -S\nimport os, sys, time\n{body}\n")
    path.chmod(0o755)
    return path


def statuses(verdict):
    return [(step.position, step.name, step.status) for step in verdict.steps]
