"""MLIR 22's elementwise ops of `linalg`, through the default converter."""

import subprocess

import pytest

import congrue
from congrue import mlir
from support import tool

T = "tensor<2xi8>"
KIND = "linalg.elementwise kind=#linalg.elementwise_kind<{}>".format


def program(first, second):
    return f"""func.func @f(%a: {T}, %b: {T}) -> {T} {{
      %0 = {first} ins(%a, %b : {T}, {T}) outs(%a : {T}) -> {T}
      %1 = {second} {{mark}} ins(%0, %b : {T}, {T}) outs(%a : {T}) -> {T}
      return %1 : {T}
    }}"""


@pytest.mark.parametrize("ops", [("linalg.sub", "linalg.max"), (KIND("sub"), KIND("max_signed"))])
def test_they_are_read_and_written_as_they_came(ops):
    document = mlir.read(program(*ops))
    assert {each.split()[0] for each in ops} <= document.module.op.names()
    written = mlir.write(document)
    assert all(each in written for each in ops)
    subprocess.run([tool("mlir-opt")], input=written, text=True, check=True, capture_output=True)


def test_a_file_with_both_keeps_its_meaning():
    text = program("linalg.sub", KIND("max_signed"))
    assert congrue.run(mlir.write(mlir.read(text)), "f", [[9, 1], [2, 3]])[0].results[0].tolist() == [7, 3]
