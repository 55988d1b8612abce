"""A matrix product written as loops: interpreted, compiled, and under mlir-runner.

    python benchmarks/loops.py [SIZE]

Each time is for the whole job, from the text to the printed sum, so it includes compiling.
"""

import math
import sys
import time
from collections.abc import Callable
from unittest.mock import patch

import congrue
from congrue.engine.compilation import compiler
from harness import print_table
from soaking.oracles import run_natively

LARGEST_INTERPRETED = 24


def program(size: int) -> str:
    """It squares a matrix of small whole numbers, and prints the sum of the result."""
    matrix = f"memref<{size}x{size}xf32>"
    return f"""func.func @main() {{
      %zero = arith.constant 0.0 : f32
      %a = memref.alloc() : {matrix}
      %total = arith.constant 0 : i64
      affine.for %i = 0 to {size} {{
        affine.for %j = 0 to {size} {{
          %place = affine.apply affine_map<(i, j) -> ((i + 2 * j) mod 5)>(%i, %j)
          %whole = arith.index_cast %place : index to i32
          %x = arith.sitofp %whole : i32 to f32
          affine.store %x, %a[%i, %j] : {matrix}
        }}
      }}
      %sum = affine.for %place = 0 to {size * size} iter_args(%before = %total) -> i64 {{
        %product = affine.for %k = 0 to {size} iter_args(%partial = %zero) -> f32 {{
          %x = affine.load %a[%place floordiv {size}, %k] : {matrix}
          %y = affine.load %a[%k, %place mod {size}] : {matrix}
          %term = arith.mulf %x, %y : f32
          %next = arith.addf %partial, %term : f32
          affine.yield %next : f32
        }}
        %whole = arith.fptosi %product : f32 to i64
        %after = arith.addi %before, %whole : i64
        affine.yield %after : i64
      }}
      vector.print %sum : i64
      return
    }}"""


def compiled(text: str) -> str:
    return congrue.run(text)[0].output


def interpreted(text: str) -> str:
    with patch.object(compiler, "HOT", math.inf):
        return compiled(text)


def row(name: str, run: Callable[[str], str], size: int) -> list[object]:
    start = time.perf_counter()
    printed = run(program(size))
    seconds = time.perf_counter() - start
    columns = [sum((i + 2 * k) % 5 for i in range(size)) for k in range(size)]
    expected = sum(column * sum((k + 2 * j) % 5 for j in range(size)) for k, column in enumerate(columns))
    if printed.split() != [str(expected)]:
        sys.exit(f"{name} printed {printed!r}, and not {expected}")
    return [name, size, f"{seconds:.2f}", f"{seconds / size**3 * 1e9:,.1f}"]


if __name__ == "__main__":
    size = int(sys.argv[1]) if sys.argv[1:] else 512
    compiled(program(8))  # to load NumPy and LLVM
    rows = [
        row("interpreted", interpreted, min(size, LARGEST_INTERPRETED)),
        row("compiled", compiled, size),
        row("`mlir-runner -O0`, with lowering", run_natively, size),
    ]
    print_table(["run", "size", "seconds", "ns for each multiply-add"], rows)
