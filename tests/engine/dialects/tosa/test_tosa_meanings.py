"""What no lowering can show: undefined behaviour, the ops that MLIR does not lower, and where it departs."""

import math
import re

import numpy as np
import pytest

import congrue

INF, NAN = math.inf, math.nan
IGNORE = "nan_mode = #tosa.nan_mode<IGNORE>"
POOL = "kernel = array<i64: 1, 2>, stride = array<i64: 1, 1>, pad = array<i64: 0, 0, 1, 0>"
BLOCK = "block_size = #tosa.block_size<BLOCK_SIZE_32>"


def rescaling(mode):
    flags = "per_channel = false, input_unsigned = false, output_unsigned = false"
    return f"scale32 = true, rounding_mode = #tosa.rounding_mode<{mode}_ROUND>, {flags}"


def run(op, attrs, signature, *operands):
    """In the signature, `2xi8` stands for a tensor, and `s2` for a shape."""
    *inputs, output = (
        f"!tosa.shape<{word[1:]}>" if word[0] == "s" else f"tensor<{word}>" for word in re.findall(r"[\w?]+", signature)
    )
    lines, parameters, arguments = [], [], []
    for number, (type, value) in enumerate(zip(inputs, operands, strict=True)):
        if type[0] == "!":
            values = f"dense<{value}> : tensor<{len(value)}xindex>"
            lines.append(f'%a{number} = "tosa.const_shape"() <{{values = {values}}}> : () -> {type}')
        else:
            parameters.append((f"%a{number}", type))
            arguments.append(value)
    names = ", ".join(f"%a{number}" for number in range(len(inputs)))
    own = ", ".join(type for _, type in parameters)
    text = f""""func.func"() <{{sym_name = "f", function_type = ({own}) -> {output}}}> ({{
      ^entry({", ".join(map(": ".join, parameters))}):
      {" ".join(lines)}
      %r = "tosa.{op}"({names}) {{{attrs}}} : ({", ".join(inputs)}) -> {output}
      "func.return"(%r) : ({output}) -> ()
    }}) : () -> ()"""
    return congrue.run(text, "f", arguments)[0]


ONES = [[[1.0] * 32]]
VALUES = [
    ("add", "", "?x2xi32, ?x1xi32 -> ?x2xi32", [[[1, 2]], [[10], [20]]], [[11, 12], [21, 22]]),
    ("mul", "", "1xi32, 1xi32, 1xi8 -> 1xi32", [[1 << 30], [5], [0]], [1 << 30]),
    ("mul", "", "2xi32, 1xi32, 1xi8 -> 2xi32", [[3, -3], [1], [1]], [2, -1]),
    ("mul", "", "1xi32, 1xi32, 1xi8 -> 1xi32", [[-(2**31)], [-(2**31)], [63]], [1]),
    ("negate", "", "2xi8, 1xi8, 1xi8 -> 2xi8", [[-128, 5], [1], [2]], [127, -2]),
    ("cast", "", "5xf32 -> 5xi8", [[0.5, 1.5, -2.5, 300, -INF]], [0, 2, -2, 127, -128]),
    ("greater", "", "1xi1, 1xi1 -> 1xi1", [[0], [1]], [True]),
    ("cast", "", "2xi32 -> 2xi1", [[2, 0]], [True, False]),
    ("cast", "input_unsigned = true", "1xi8 -> 1xi32", [[-1]], [255]),
    ("clamp", f"min_val = 1.0 : f32, max_val = 2.0 : f32, {IGNORE}", "2xf32 -> 2xf32", [[NAN, 3]], [1, 2]),
    ("reduce_max", "axis = 0 : i32", "2xf32 -> 1xf32", [[-INF, -INF]], [-INF]),
    ("reduce_min", f"axis = 1 : i32, {IGNORE}", "2x2xf32 -> 2x1xf32", [[[NAN, NAN], [NAN, 1]]], [[NAN], [1]]),
    ("max_pool2d", f"{POOL}, {IGNORE}", "1x1x2x1xf32 -> 1x1x2x1xf32", [[[[[NAN], [-INF]]]]], [[[[NAN], [-INF]]]]),
    ("argmax", "axis = 1 : i32", "2x3xf32 -> 2xi32", [[[1, NAN, NAN], [0, 2, 2]]], [1, 1]),
    ("argmax", f"axis = 1 : i32, {IGNORE}", "2x2xf32 -> 2xi32", [[[NAN, -INF], [NAN, NAN]]], [1, 0]),
    ("argmin", "axis = 0 : i32", "3xi8 -> i32", [[4, -1, -1]], 1),
    ("rescale", rescaling("SINGLE"), "1xi32, 1xi32, 1xi8, 1xi32, 1xi8 -> 1xi8", [[1], [1 << 30], [32], [0], [3]], [3]),
    ("rescale", rescaling("DOUBLE"), "1xi32, 1xi32, 1xi8, 1xi32, 1xi8 -> 1xi8", [[1], [1 << 30], [32], [0], [3]], [4]),
    ("slice", "", "?xi8, s1, s1 -> ?xi8", [[1, 2, 3], [1], [-1]], [2, 3]),
    ("row_gather", "", "1x3x1xi8, 1x2xi32, 1xi32 -> 1x4x1xi8",
     [[[[4], [5], [6]]], [[1, 0]], [2]], [[[5], [6], [4], [5]]]),
    ("matmul_t", "", "1x1x2xi8, 1x2x2xi8, 1xi8, 1xi8 -> 1x1x2xi32",
     [[[[2, 3]]], [[[1, 2], [3, 4]]], [1], [0]], [[[5, 11]]]),
    ("max_pool2d_adaptive", "", "1x1x2x1xi8, s2, s2, s4 -> 1x1x1x1xi8",
     [[[[[1], [7]]]], [1, 2], [1, 1], [0] * 4], [[[[7]]]]),
    ("cast_from_block_scaled", BLOCK, "64xf4E2M1FN, 2xf8E8M0FNU -> 64xf32",
     [[1.5] * 64, [2, 0.5]], [3] * 32 + [0.75] * 32),
    ("matmul_t_block_scaled", BLOCK, "1x1x32xf8E5M2, 1x1x1xf8E8M0FNU, " * 2 + "1x1x1xf32",
     [ONES, [[[2]]], ONES, [[[4]]]], [[[256]]]),
    ("dim", "axis = 0 : i32", "?xi8 -> s1", [[1, 2, 3]], [3]),
    ("concat_shape", "", "s1, s2 -> s3", [[1], [2, 3]], [1, 2, 3]),
    ("slice_shape", "", "s3, 1xi32, 1xi32 -> s2", [[4, 5, 6], [1], [2]], [5, 6]),
    ("exp2_shape", "", "s2 -> s2", [[0, 5]], [1, 32]),
    ("log2_ceil_shape", "", "s3 -> s3", [[1, 4, 5]], [0, 2, 3]),
    ("log2_floor_shape", "", "s3 -> s3", [[1, 4, 7]], [0, 2, 2]),
    *(
        (f"{name}_shape", "", "s2, s2 -> s2", [[7, 4], [2, 4]], wanted)
        for name, wanted in {
            "add": [9, 8], "sub": [5, 0], "mul": [14, 16], "max": [7, 4], "min": [2, 4], "mod": [1, 0],
            "div_floor": [3, 1], "div_ceil": [4, 1],
        }.items()
    ),
]  # fmt: skip

UNDEFINED = [
    ("add", "", "1xi32, 1xi32 -> 1xi32", [[2**31 - 1], [1]], "overflow"),
    ("sub", "", "1xi64, 1xi64 -> 1xi64", [[-(2**63)], [1]], "overflow"),
    ("abs", "", "1xi32 -> 1xi32", [[-(2**31)]], "overflow"),
    ("negate", "", "1xi32, 1xi32, 1xi32 -> 1xi32", [[-(2**31)], [0], [0]], "overflow"),
    ("negate", "", "1xi16, 1xi16, 1xi16 -> 1xi16", [[1], [1], [0]], "zero point"),
    ("mul", "", "1xi32, 1xi32, 1xi8 -> 1xi32", [[1 << 30], [5], [1]], "overflow"),
    ("reduce_sum", "axis = 0 : i32", "3xi32 -> 1xi32", [[2**31 - 1, 1, -1]], "overflow"),
    ("intdiv", "", "1xi32, 1xi32 -> 1xi32", [[1], [0]], "zero"),
    ("logical_right_shift", "", "1xi8, 1xi8 -> 1xi8", [[1], [8]], "shift"),
    ("rescale", rescaling("SINGLE"), "1xi32, 1xi32, 1xi8, 1xi32, 1xi8 -> 1xi8", [[8], [1], [4], [0], [0]], "too large"),
    ("add", "", "?xi32, ?xi32 -> ?xi32", [[1, 2], [1, 2, 3]], "shapes"),
    ("identity", "", "?xi32 -> 3xi32", [[1, 2]], "its type"),
    ("identity", "", "?xi32 -> ?xi32", [np.zeros(0, int)], "without elements"),
    ("reshape", "", "?xi8, s2 -> ?x2xi8", [[1, 2, 3], [-1, 2]], "reshape"),
    ("slice", "", "?xi8, s1, s1 -> 2xi8", [[1, 2], [1], [2]], "bounds"),
    ("gather", "", "1x2x1xi8, 1x1xi32 -> 1x1x1xi8", [[[[1], [2]]], [[2]]], "bounds"),
    ("scatter", "", "1x2x1xi8, 1x2xi32, 1x2x1xi8 -> 1x2x1xi8", [[[[1], [2]]], [[1, 1]], [[[3], [3]]]], "twice"),
    ("div_floor_shape", "", "s1, s1 -> s1", [[1], [0]], "out of range"),
]  # fmt: skip


@pytest.mark.parametrize(("op", "attrs", "signature", "operands", "wanted"), VALUES, ids=[each[0] for each in VALUES])
def test_value(op, attrs, signature, operands, wanted):
    done = run(op, attrs, signature, *operands)
    assert done.passed, done
    assert done.results[0].shape == np.shape(wanted)
    np.testing.assert_array_equal(done.results[0], wanted)


@pytest.mark.parametrize(("op", "attrs", "signature", "operands", "cause"), UNDEFINED, ids=[x[0] for x in UNDEFINED])
def test_undefined(op, attrs, signature, operands, cause):
    (failure,) = run(op, attrs, signature, *operands).failures
    assert cause in failure


def test_nan_becomes_no_integer():
    assert run("cast", "", "2xf32 -> 2xi32", [NAN, 1]).results[0].tolist() == [None, 1]
