"""Outside oracles and shared files. A test that needs a missing one skips, saying so."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from congrue.mlir.converter import default_converter

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
LLVM = Path("/usr/lib/llvm-22")
# The `iree-opt` beside Python is a script that starts this one, and takes many times as long.
IREE = Path(default_converter().command[0]).parent
PATH = os.pathsep.join([str(IREE), str(Path(sys.executable).parent), str(LLVM / "bin"), os.environ.get("PATH", "")])


def tool(name):
    """The path of an outside program, such as `mlir-opt`, `mlir-runner` or `FileCheck`."""
    found = shutil.which(name, path=PATH)
    if found is None:
        reason = f"{name} is not installed (see .ci/run for the Debian packages)"
        (pytest.fail if os.environ.get("CONGRUE_REQUIRE_ORACLES") else pytest.skip)(reason)
    return found


def shared_files(pattern):
    """Parameters for `pytest.mark.parametrize`: the shared files that match, or one skipped case."""
    files = [pytest.param(path, id=path.name) for path in sorted(SHARED.glob(pattern))]
    return files or [pytest.param(None, marks=pytest.mark.skip(reason=f"../shared/{pattern} is absent"))]


def congrue(*arguments, stdin=None):
    """Run the command line."""
    command = [str(Path(sys.executable).with_name("congrue")), *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300)
