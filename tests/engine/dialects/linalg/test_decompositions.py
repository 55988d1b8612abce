"""The `linalg` ops that mean what MLIR decomposes them into."""

import subprocess

import numpy as np
import pytest

import congrue
from support import tool
from support.runner import output_of

RNG = np.random.default_rng(0)
DECOMPOSE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %0 = transform.structured.match ops{["linalg.softmax"]} in %root : (!transform.any_op) -> !transform.any_op
    %1 = transform.structured.decompose_interface %0 : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""


def transformed(text, *flags):
    return subprocess.check_output([tool("mlir-opt"), *flags], input=text, text=True)


def tensor(shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def printing(name, op, shapes):
    """Lines that apply the op to drawn operands, of which the last is the init, and print the bits of its result."""
    types, bits = list(map(tensor, shapes)), tensor(shapes[-1], "i32")
    names = [f"%{name}.{number}" for number in range(len(shapes))]
    lines = [
        f"{each} = arith.constant dense<{RNG.uniform(0.5, 4, shape).round(2).tolist()}> : {type}"
        for each, shape, type in zip(names, shapes, types)
    ]
    inputs = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])})"
    return [
        *lines,
        f"%{name} = {op} {inputs} outs({names[-1]} : {types[-1]}) -> {types[-1]}",
        f"%{name}.bits = arith.bitcast %{name} : {types[-1]} to {bits}",
        f"%{name}.any = tensor.cast %{name}.bits : {bits} to tensor<*xi32>",
        f"func.call @printMemrefI32(%{name}.any) : (tensor<*xi32>) -> ()",
    ]


def program(cases):
    lines = [line for number, case in enumerate(cases) for line in printing(f"v{number}", *case)]
    return "\n".join(["func.func private @printMemrefI32(tensor<*xi32>)", "func.func @main() {", *lines, "return }"])


def numbers(output):
    data = " ".join(part.partition("Unranked")[0] for part in output.split("data =")[1:])
    return np.array(data.translate(str.maketrans("[],", "   ")).split(), np.int32)


def winograd_cases():
    for m, r in (2, 3), (4, 3), (2, 5):
        for height, width in (r, r), (1, r), (r, 1):
            tile = [1 if size == 1 else m + r - 1 for size in (height, width)]
            outputs = [count * (1 if size == 1 else m) for count, size in zip((2, 1), (height, width))]
            tiles, op = (*tile, 2, 1, 1, 2), f"linalg.winograd_{{}}_transform fmr(F_{m}_{r})".format
            yield op("filter"), [(2, height, width, 1), (*tile, 1, 2)]
            yield op("input"), [(1, outputs[0] + height - 1, outputs[1] + width - 1, 2), tiles]
            yield op("output"), [tiles, (1, *outputs, 2)]


def test_winograd_transforms_agree_with_the_runner():
    text = program(winograd_cases())
    native = output_of(transformed(text, "--test-linalg-transform-patterns=test-decompose-winograd-ops"))
    ours = numbers(congrue.run(text, "main")[0].output)
    assert ours.size == 880 and ours.tolist() == numbers(native).tolist()


def test_softmax_agrees_with_the_runner():
    text = program((f"linalg.softmax dimension({axis})", [(2, 3, 4)] * 2) for axis in range(3))
    lowered = transformed(text + DECOMPOSE, "--transform-interpreter", "--test-transform-dialect-erase-schedule")
    ours, native = (numbers(each) for each in (congrue.run(text, "main")[0].output, output_of(lowered)))
    assert ours.size == 72 and ours.view(np.float32) == pytest.approx(native.view(np.float32), rel=1e-6)


def test_softmax_is_not_folded():
    assert "linalg.softmax" in congrue.optimize(program([("linalg.softmax dimension(0)", [(2,), (2,)])])).text
