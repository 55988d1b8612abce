"""Chains of the fuzzer's steps, long enough for fusion, the laws of layouts and forwarding to find work."""

import re
import subprocess
from random import Random
from typing import NamedTuple

from congrue.engine.generation.families import families
from congrue.engine.generation.steps.draft import STEPS, Draft
from harness import tool


class Chained(NamedTuple):
    kind: str  # of the values that it is mostly about
    steps: str  # one that is named twice is drawn twice as often
    length: int

    def function(self, random: Random) -> str:
        families()  # loads the steps
        every = {op: write for family in STEPS.values() for op, write in family.items()}
        draft = Draft(random, [every[op] for op in self.steps.split()], self.kind)
        draft.sizes, draft.constancy = tuple(filter(None, draft.sizes)), 0.1
        draft.elements = draft.elements[:1]  # No named op takes an index or a boolean.
        if self.steps.startswith("tosa."):
            draft.constant_op, draft.hiding = "tosa.const", 0
        if "transfer" in self.steps:
            draft.grow(1, [Draft.pick])  # A transfer takes the kind of base that is there.
        draft.grow(random.randint(2, self.length))
        return draft.function()

    def __call__(self, random: Random, count: int) -> str:
        """Steps also draw what MLIR 22 refuses, so it picks among twice as many."""
        drawn = "\n// -----\n".join(self.function(random) for _ in range(2 * count))
        command = [tool("mlir-opt"), "--split-input-file", "--mlir-print-local-scope"]
        printed = subprocess.run(command, input=drawn, capture_output=True, text=True).stdout
        functions = re.findall(r"(?ms)^  func\.func @f(\(.*?^  })", printed)[:count]
        return "\n".join(f"func.func @f{number}{rest}" for number, rest in enumerate(functions))


def _of(dialect: str, names: str) -> str:
    return "".join(f"{dialect}.{name} " for name in names.split())


FUSIBLE = Chained(
    "tensor",
    _of("linalg", "generic generic generic add mul sub map transpose transpose broadcast reduce reduce fill")
    + _of("linalg", "matmul batch_matmul contract matvec")
    + _of("tensor", "expand_shape collapse_shape") * 2,
    9,
)
TOSA_VIEWS = Chained(
    "tensor",
    _of("tosa", "add mul maximum select greater abs negate clamp cast reduce_sum reduce_max concat reverse matmul")
    + _of("tosa", "transpose reshape slice") * 4,
    9,
)
_ACCESSES = _of("vector", "transfer_read transfer_write transfer_write")
IN_TENSORS = Chained("tensor", f"{_ACCESSES} tensor.insert", 4)
IN_BUFFERS = Chained("memref", _ACCESSES + _of("vector", "load store store maskedload maskedstore") + "memref.store", 8)
VECTOR_VIEWS = Chained(
    "vector",
    _of("vector", "fma multi_reduction contract broadcast insert extract insert_strided_slice")
    + _of("vector", "transpose shape_cast extract_strided_slice") * 3
    + _of("arith", "addi muli subi addf select"),
    9,
)
