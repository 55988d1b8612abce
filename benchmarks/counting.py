"""Counting the ops of a program, and what a peer or Congrue leaves of them, chunk by chunk.

Constants, functions, modules and terminators are not counted. A chunk that a peer fails on counts as unchanged.
"""

import re
import shutil
import subprocess
from collections.abc import Sequence

from iree.compiler.tools.binaries import find_tool

from congrue import mlir
from congrue.engine.errors import CongrueError
from congrue.engine.ir.nodes import Op
from harness import PATH
from harness import SHARED as SHARED

CANONICALIZE = ("-canonicalize", "-cse")
MLIR_OPT = shutil.which("mlir-opt", path=PATH)
IREE_OPT = find_tool("iree-opt")

_UNCOUNTED = re.compile(r"\w+\.(constant|func|module)|shape\.const_\w+")
_WITHOUT_TERMINATOR = ("builtin.module", "gpu.module", "scf.forall.in_parallel")


def count_ops(module: Op) -> int:
    count = 0
    for owner in (module, *module.walk()):
        for block in (block for region in owner.regions for block in region):
            ops = block.ops if owner.name in _WITHOUT_TERMINATOR else block.ops[:-1]
            count += sum(1 for op in ops if not _UNCOUNTED.fullmatch(op.name))
    return count


def count(text: str) -> int:
    """The ops of a program in any syntax that Congrue reads."""
    return count_ops(mlir.read(text).module.op)


def chunks(text: str) -> list[str]:
    return [chunk for chunk in re.split(r"(?m)^// -----.*$", text) if chunk.strip()]


def chunk_name(chunk: str) -> str:
    """The name of its last public function, or else of its first symbol."""
    names = re.findall(r"func\.func\s+(?:public\s+)?@([\w.$-]+)", chunk) or re.findall(r"@([\w.$-]+)", chunk)[:1]
    return names[-1] if names else "?"


def run_peer(program: str | None, arguments: Sequence[str], chunk: str) -> str | None:
    """The peer's output in generic form; None if it is not installed, or fails."""
    if program is None:
        return None
    command = [program, "--allow-unregistered-dialect", "--mlir-print-op-generic", *arguments]
    done = subprocess.run(command, input=chunk, capture_output=True, text=True, timeout=300)
    return None if done.returncode else done.stdout


def left_by_peer(program: str | None, arguments: Sequence[str], chunk: str) -> int:
    return count(run_peer(program, arguments, chunk) or chunk)


def readable(chunk: str) -> bool:
    try:
        mlir.read(chunk)
    except CongrueError:
        return False
    return True
