import numpy as np
import pytest

import congrue
from congrue.engine.errors import CongrueError
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.types import parse_type
from congrue.engine.options import Options
from congrue.rules.transforms import split_reduction
from support.linalg import BUFFERIZE, data, interpret, mlir_opt, read, run_natively

REASSOC = frozenset({"reassoc"})


def function(operands, op, results=1):
    """A function named `f` around one op. `INS` and `OUTS` in it stand for the operand lists."""
    kinds = operands.split()
    names = [f"%a{at}" for at in range(len(kinds))]
    ins, outs = (
        f"{', '.join(names[part])} : {', '.join(kinds[part])}" for part in (slice(-results), slice(-results, None))
    )
    types = ", ".join(kinds[-results:])
    op = op.replace("INS", f"ins({ins}) outs({outs})").replace("TYPES", f"({types})")
    return f"""func.func @f({", ".join(f"{name}: {kind}" for name, kind in zip(names, kinds))}) -> ({types}) {{
      %r:{results} = {op}
      return {", ".join(f"%r#{at}" for at in range(results))} : {types}
    }}"""


def reduction(combiner, element, shape="12x", kept="", dimensions="0"):
    body = f"(%x: {element}, %t: {element}) {{ %s = {combiner} : {element} \n linalg.yield %s : {element} }}"
    operands = f"tensor<{shape}{element}> tensor<{kept}{element}>"
    return function(operands, f"linalg.reduce INS dimensions = [{dimensions}] {body}")


def generic(operands, maps, iterators, body, results=1):
    spelled = ", ".join(f"affine_map<(i, j, k) -> ({each})>" for each in maps)
    kinds = ", ".join('"reduction"' if each == "r" else '"parallel"' for each in iterators)
    op = f"linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{kinds}]}} INS {{ {body} }} -> TYPES"
    return function(operands, op, results)


def split(text, allow=frozenset(), **params):
    module, remarks = read(text), []
    split_reduction.apply(module.op, Options(allow=allow, params={"factor": 2, **params}), remarks.append)
    return print_module(module), remarks


INTEGER = ("addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
FLOAT = ("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf")
PROGRAMS = [
    *(reduction(f"arith.{name} %x, %t", "i8") for name in INTEGER),
    *(reduction(f"arith.{name} %t, %x", "f64") for name in FLOAT),
    reduction("arith.maxnumf %x, %t", "f32", "3x6x2x", "3x2x", "1"),
    reduction("arith.addi %x, %t", "i32", "3x?x6x", "?x", "0, 2"),
    function("tensor<3x6xi8> tensor<?x2xi8> tensor<3x2xi32>", "linalg.matmul INS -> TYPES"),
    function("tensor<?x2x6xf64> tensor<?x6x3xf64> tensor<?x2x3xf64>", "linalg.batch_matmul INS -> TYPES"),
    function("tensor<1x9x2xi16> tensor<6x2x2xi16> tensor<1x4x2xi16>", "linalg.conv_1d_nwc_wcf INS -> TYPES"),
    function("tensor<1x8x2xf32> tensor<6xf32> tensor<1x3x2xf32>", "linalg.pooling_nwc_max INS -> TYPES"),
    generic(
        "tensor<6x2x3xi32> tensor<6x6xi32> tensor<3x2xi32> tensor<2x3xi32>",
        ["j, i, k", "j, j", "k, i", "i, k"],
        "prp",
        """^bb0(%x: i32, %y: i32, %sum: i32, %most: i32):
           %j = linalg.index 1 : index
           %k = linalg.index 2 : index
           %n = arith.muli %j, %k : index
           %w = arith.index_cast %n : index to i32
           %p = arith.muli %x, %w : i32
           %s = arith.addi %sum, %p : i32
           %m = arith.maxsi %y, %most : i32
           linalg.yield %s, %m : i32, i32""",
        results=2,
    ),
]


def inputs(text):
    """Whole numbers, so that float sums are exact; for floats also all NaN, and all -0."""
    signature = parse_type(read(text).op.symbols()["f"].get("function_type"))
    kinds = [each.with_shape(size or 6 for size in each.shape) for each in signature.members]
    random = np.random.default_rng(1)
    yield [Constant.of(each, np.round(data(random, each).array())) for each in kinds]
    for value in (np.nan, -0.0) if kinds[0].is_float else ():
        yield [Constant.of(each, value) for each in kinds]


@pytest.mark.parametrize("params", [{"factor": 3}, {"factor": "2", "parallel": "outer"}])
def test_results_stay_the_same_under_the_runner(params):
    texts = [text.replace("@f(", f"@f{at}(") for at, text in enumerate(PROGRAMS)]
    calls = [(f"f{at}", constants) for at, text in enumerate(PROGRAMS) for constants in inputs(text)]
    after, remarks = split("\n".join(texts), REASSOC, **params)
    assert not remarks
    assert after.count('"linalg.fill"') == len(PROGRAMS) + 1
    for call, old, new in zip(calls, run_natively("\n".join(texts), calls), run_natively(after, calls), strict=True):
        for x, y in zip(old, new, strict=True):
            np.testing.assert_array_equal(x, y, err_msg=call[0])
            assert (np.signbit(x) == np.signbit(y))[x == 0].all(), call[0]


@pytest.mark.parametrize("text", PROGRAMS[-6:], ids=range(6))
def test_buffers_are_split_too(text):
    before = mlir_opt(text, BUFFERIZE)
    after, remarks = split(before, REASSOC, position=1)
    assert not remarks and "memref.dealloc" in after
    constants = next(inputs(text))
    for old, new in zip(*(interpret(read(each), "f", constants) for each in (before, after)), strict=True):
        np.testing.assert_array_equal(old.data, new.data)


def test_the_parameters_place_the_new_dimension():
    text = reduction("arith.addi %x, %t", "i32", "4x3x6x", "3x", "0, 2")
    assert "tensor<2x2x3x6xi32>" in split(text)[0]
    after, _ = split(text, loop=2, position=1, parallel="outer")
    assert "tensor<4x3x2x3xi32>" in after and "-> tensor<3x2xi32>" in after


@pytest.mark.parametrize(("name", "bits"), [("maxnumf", "0xFFC00000"), ("minnumf", "0x7FC00000")])
def test_nan_is_the_seed_of_the_ops_that_drop_it(name, bits):
    assert f"{bits} : f32" in split(reduction(f"arith.{name} %x, %t", "f32"))[0]


def test_flags_that_partial_results_may_break_are_dropped():
    assert "nsw" not in split(reduction("arith.addi %x, %t overflow<nsw, nuw>", "i32"))[0]
    after, remarks = split(reduction("arith.addf %x, %t fastmath<reassoc, nnan, ninf>", "f32"))
    assert not remarks and after.count("fastmath<reassoc>") == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (reduction("arith.addf %x, %t", "f32"), "--allow reassoc"),
        (reduction("arith.subi %t, %x", "i32"), "arith.subi is no associative"),
        (reduction("arith.addi %t, %t", "i32"), "each accumulator"),
        (reduction("arith.addi %x, %t", "i32", "7x"), "(7) is not a known, positive multiple of 2"),
        (reduction("arith.addi %x, %t", "i32", "?x"), "(?)"),
        (reduction("arith.maximumf %x, %t", "f8E4M3FN"), "no neutral element"),
        (reduction("arith.maxsi %x, %t", "index"), "--index-width"),
        (function("tensor<4xi8> tensor<4xi8> tensor<i8>", "linalg.dot {mine} INS -> TYPES"), "lost (mine)"),
        (function("tensor<4xi8> tensor<4xi8>", "linalg.copy INS -> TYPES"), "no linalg reduction"),
    ],
    ids=lambda each: each if len(each) < 60 else "",
)
def test_a_remark_says_why_not(text, cause):
    after, (remark,) = split(text)
    assert cause in remark
    assert after == print_module(read(text))


@pytest.mark.parametrize("params", [{}, {"factor": 1}, {"factor": "four"}, {"factor": 2, "parallel": "middle"}])
def test_bad_parameters_are_errors(params):
    with pytest.raises(CongrueError, match="split-reduction"):
        split_reduction.apply(read("").op, Options(params=params), print)


@pytest.mark.parametrize("text", [PROGRAMS[at] for at in (0, 9, 13, 16, 17, 21)], ids=range(6))
def test_check_accepts_the_split(text):
    result = congrue.optimize(text, apply=["split-reduction"], params={"factor": 3}, allow=REASSOC)
    assert "linalg.fill" in result.text
    assert congrue.check(text, result.text, allow=REASSOC, effort=0.1)
