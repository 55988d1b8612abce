"""The laws of layouts in TOSA and `vector`, each program with the ops that are left of it."""

from functools import cache

import pytest

import congrue
from congrue.engine.ir.parser import parse

SHAPES = """%flat = tosa.const_shape {values = dense<[2, 12]> : tensor<2xindex>} : () -> !tosa.shape<2>
%row = tosa.const_shape {values = dense<[1, 12]> : tensor<2xindex>} : () -> !tosa.shape<2>
%deep = tosa.const_shape {values = dense<[1, 2, 12]> : tensor<3xindex>} : () -> !tosa.shape<3>
%tall = tosa.const_shape {values = dense<[4, 1, 1]> : tensor<3xindex>} : () -> !tosa.shape<3>
%line = tosa.const_shape {values = dense<4> : tensor<1xindex>} : () -> !tosa.shape<1>"""
CASES = {
    "bias": (
        "reshape add",
        "(%x: tensor<1x2x12xf32>, %b: tensor<12xf32>) -> tensor<1x2x12xf32>",
        f"""{SHAPES}
        %0 = tosa.reshape %x, %flat : (tensor<1x2x12xf32>, !tosa.shape<2>) -> tensor<2x12xf32>
        %1 = tosa.reshape %b, %row : (tensor<12xf32>, !tosa.shape<2>) -> tensor<1x12xf32>
        %2 = tosa.add %0, %1 : (tensor<2x12xf32>, tensor<1x12xf32>) -> tensor<2x12xf32>
        %r = tosa.reshape %2, %deep : (tensor<2x12xf32>, !tosa.shape<3>) -> tensor<1x2x12xf32>""",
    ),
    "pooling": (
        "reshape sub abs reduce_max reduce_max reshape",
        "(%x: tensor<2x3x4xf32>, %b: tensor<4xf32>) -> tensor<4xf32>",
        f"""{SHAPES}
        %0 = tosa.transpose %x {{perms = array<i32: 2, 0, 1>}} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
        %1 = tosa.reshape %b, %tall : (tensor<4xf32>, !tosa.shape<3>) -> tensor<4x1x1xf32>
        %2 = tosa.sub %0, %1 : (tensor<4x2x3xf32>, tensor<4x1x1xf32>) -> tensor<4x2x3xf32>
        %3 = tosa.abs %2 : (tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
        %4 = tosa.reduce_max %3 {{axis = 2 : i32}} : (tensor<4x2x3xf32>) -> tensor<4x2x1xf32>
        %5 = tosa.reduce_max %4 {{axis = 1 : i32}} : (tensor<4x2x1xf32>) -> tensor<4x1x1xf32>
        %r = tosa.reshape %5, %line : (tensor<4x1x1xf32>, !tosa.shape<1>) -> tensor<4xf32>""",
    ),
    "two_transposes": (
        "subi transpose",
        "(%x: vector<2x3xi8>, %y: vector<2x3xi8>) -> vector<3x2xi8>",
        """%0 = vector.transpose %x, [1, 0] : vector<2x3xi8> to vector<3x2xi8>
        %1 = vector.transpose %y, [1, 0] : vector<2x3xi8> to vector<3x2xi8>
        %r = arith.subi %0, %1 : vector<3x2xi8>""",
    ),
    "shape_casts": (
        "ctpop ctlz",
        "(%x: vector<2x3xi8>) -> vector<2x3xi8>",
        """%0 = vector.shape_cast %x : vector<2x3xi8> to vector<6xi8>
        %1 = math.ctpop %0 : vector<6xi8>
        %2 = math.ctlz %1 : vector<6xi8>
        %r = vector.shape_cast %2 : vector<6xi8> to vector<2x3xi8>""",
    ),
    "slices": (
        "extract_strided_slice ctpop",
        "(%x: vector<64xi32>) -> vector<2xi32>",
        """%0 = math.ctpop %x : vector<64xi32>
        %1 = vector.extract_strided_slice %0 {offsets = [8], sizes = [8], strides = [1]}
          : vector<64xi32> to vector<8xi32>
        %r = vector.extract_strided_slice %1 {offsets = [3], sizes = [2], strides = [1]}
          : vector<8xi32> to vector<2xi32>""",
    ),
}  # fmt: skip


@cache
def optimised():
    text = "".join(
        f"func.func @{name}{signature} {{\n{body}\nreturn %r : {signature.rpartition(' ')[2]} }}\n"
        for name, (_, signature, body) in CASES.items()
    )
    return congrue.optimize(text, generic=True)


@pytest.mark.parametrize("name", CASES)
def test_ops_left(name):
    names = [op.name.partition(".")[2] for op in parse(optimised().text).op.symbols()[name].walk()]
    assert sorted(each for each in names if each not in ("return", "const_shape")) == sorted(CASES[name][0].split())


def test_they_keep_their_results():
    assert congrue.check(optimised().source, optimised().text, effort=0.03)
