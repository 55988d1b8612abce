"""A function for each kind of law that MLIR's canonicaliser knows: Congrue leaves no more ops of any."""

import re
import subprocess
from pathlib import Path

import pytest

import congrue
from congrue.engine.rewriting.measuring import is_counted
from congrue.mlir import read
from support import tool


def counts(text):
    modules = [read(chunk).module.op for chunk in re.split(r"(?m)^// -----$", text)]
    return {list(module.symbols())[-1]: sum(map(is_counted, module.walk())) for module in modules}


def converted(text, *passes):
    options = ["--split-input-file", "--allow-unregistered-dialect", "--mlir-print-op-generic"]
    return subprocess.check_output([tool("iree-opt"), *options, *passes], input=text, text=True)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.mlir")), ids=lambda path: path.stem)
def test_no_more_ops_are_left(path):
    source = converted(path.read_text())
    ours = counts(converted(congrue.optimize(source, index_width=64, split_input_file=True).text))
    theirs = counts(converted(source, "-canonicalize", "-cse"))
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] > theirs[name]] == []
    assert sum(ours.values()) < sum(counts(source).values())
