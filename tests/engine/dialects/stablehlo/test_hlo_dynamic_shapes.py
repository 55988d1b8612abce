"""Programs whose types hide sizes, with values worked out by hand."""

import pytest

import congrue

CASES = {
    "pad to a static size": (
        "%x: tensor<?xi8>, %v: tensor<i8>) -> tensor<5xi8>",
        "%r = stablehlo.pad %x, %v, low = [2], high = [0], interior = [1] : (tensor<?xi8>, tensor<i8>) -> tensor<5xi8>",
        [[3, 4], 9],
        [9, 9, 3, 9, 4],
    ),
    "slice of the same type": (
        "%x: tensor<2x?xi8>) -> tensor<2x?xi8>",
        "%r = stablehlo.slice %x [0:2, 1:2] : (tensor<2x?xi8>) -> tensor<2x?xi8>",
        [[[1, 2, 3], [4, 5, 6]]],
        [[2], [5]],
    ),
    "slice of a broadcast of a size that is 1": (
        "%x: tensor<?xi8>) -> tensor<2xi8>",
        "%b = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<?xi8>) -> tensor<6xi8>\n"
        "%r = stablehlo.slice %b [3:5] : (tensor<6xi8>) -> tensor<2xi8>",
        [[7]],
        [7, 7],
    ),
    "reshape of such a broadcast": (
        "%x: tensor<?xi8>) -> tensor<2x2xi8>",
        "%b = stablehlo.broadcast_in_dim %x, dims = [0] : (tensor<?xi8>) -> tensor<4xi8>\n"
        "%r = stablehlo.reshape %b : (tensor<4xi8>) -> tensor<2x2xi8>",
        [[7]],
        [[7, 7], [7, 7]],
    ),
    "a second write that is smaller": (
        "%x: tensor<3xi8>, %a: tensor<?xi8>, %b: tensor<?xi8>, %i: tensor<i32>) -> tensor<3xi8>",
        "%u = stablehlo.dynamic_update_slice %x, %a, %i : (tensor<3xi8>, tensor<?xi8>, tensor<i32>) -> tensor<3xi8>\n"
        "%r = stablehlo.dynamic_update_slice %u, %b, %i : (tensor<3xi8>, tensor<?xi8>, tensor<i32>) -> tensor<3xi8>",
        [[0, 0, 0], [1, 2], [5], 0],
        [5, 2, 0],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_output_gives_the_right_value(name):
    signature, body, arguments, expected = CASES[name]
    program = f"func.func @f({signature} {{\n{body}\nreturn %r : {signature.rpartition('-> ')[2]}\n}}"
    (outcome,) = congrue.run(congrue.optimize(program).text, "f", arguments)
    assert outcome.results[0].tolist() == expected
