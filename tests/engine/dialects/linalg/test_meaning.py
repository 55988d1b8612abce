import numpy as np
import pytest

from congrue.engine import terms
from congrue.engine.dialects.linalg.loops import is_structured
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.types import parse_type
from support.linalg import BUFFERIZE, SAMPLED, data, draw, interpret, mlir_opt, module_text, read, run_natively

NATIVE = {"i1", "i8", "i16", "i32", "i64", "f32", "f64"}
APPROXIMATE = {"linalg.exp", "linalg.log", "linalg.tanh", "linalg.erf", "linalg.powf", "linalg.rsqrt"}
LOWER_PACKING = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %p = transform.structured.match ops{["linalg.pack"]} in %root : (!transform.any_op) -> !transform.op<"linalg.pack">
    transform.structured.lower_pack %p {lowerPadLikeWithInsertSlice = false} : (!transform.op<"linalg.pack">)
      -> (!transform.op<"tensor.pad">, !transform.op<"tensor.expand_shape">, !transform.op<"linalg.transpose">)
    %u = transform.structured.match ops{["linalg.unpack"]} in %root
      : (!transform.any_op) -> !transform.op<"linalg.unpack">
    transform.structured.lower_unpack %u {lowerUnpadLikeWithExtractSlice = false} : (!transform.op<"linalg.unpack">)
      -> (!transform.op<"tensor.empty">, !transform.op<"linalg.transpose">, !transform.op<"tensor.collapse_shape">,
          !transform.op<"tensor.extract_slice">)
    transform.yield
  }
}"""


def runs_natively(head):
    return all(each.size and each.element.text in NATIVE for each in head.operand_types)


def head_of(name, operands, **attrs):
    return terms.term(f"linalg.{name}", *(terms.leaf(parse_type(each)) for each in operands.split()), **attrs).head


def agree_with_the_runner(heads, passes=(), on_buffers=True):
    random, text = np.random.default_rng(0), module_text(heads)
    modules = [read(text), *([read(mlir_opt(text, BUFFERIZE))] if on_buffers else [])]
    calls = [(f"f{at}", [data(random, each) for each in head.operand_types]) for at, head in enumerate(heads)]
    defined = [(head, call) for head, call in zip(heads, calls) if interpret(modules[0], *call) is not None]
    assert len(defined) > 0.9 * len(heads)
    for (head, call), expected in zip(defined, run_natively(text, [call for _, call in defined], passes), strict=True):
        for module in modules:
            for ours, theirs in zip(interpret(module, *call), expected, strict=True):
                known = ~ours.is_poison().data.ravel()
                values = (ours.signed() if ours.element.is_integer else ours).data.ravel().astype(theirs.dtype)
                if head.op.name in APPROXIMATE:
                    np.testing.assert_allclose(values[known], theirs[known], rtol=1e-6, err_msg=repr(head))
                else:
                    np.testing.assert_array_equal(values[known], theirs[known], err_msg=repr(head))


def test_structured_ops_on_tensors_and_on_buffers_agree_with_the_runner():
    counts = {"linalg.generic": 25, "linalg.reduce": 5, "linalg.copy": 5, "linalg.elementwise": 4}
    structured = [op for op in SAMPLED if is_structured(op.name)]
    heads = [head for op in structured for head in draw(op, counts.get(op.name, 1), runs_natively)]
    heads += [
        head_of("batch_matmul", "tensor<2x3x20xi8> tensor<2x20x4xi8> tensor<2x3x4xi8>"),
        head_of("mmt4d", "tensor<2x4x3x5xi32> tensor<1x4x2x5xi32> tensor<2x1x3x2xi32>"),
        head_of("dot", "tensor<50xf32> tensor<50xf32> tensor<f32>"),
        head_of("reduce", "tensor<5x3x7xf32> tensor<3xf32>", dimensions=(0, 2), body="arith.maxnumf"),
        head_of("reduce", "tensor<5x3x7xf32> tensor<3xf32>", dimensions=(0, 2), body="arith.addf"),
    ]
    agree_with_the_runner(heads)


def test_pack_and_unpack_agree_with_the_runner(tmp_path):
    (script := tmp_path / "lower.mlir").write_text(LOWER_PACKING)
    heads = [head for op in SAMPLED if op.name.endswith("pack") for head in draw(op, 12, runs_natively)]
    passes = (f"-transform-preload-library=transform-library-paths={script}", "-transform-interpreter")
    agree_with_the_runner(heads, passes, on_buffers=False)


def run(text, *arguments):
    results = interpret(read(text), "f", [parse_constant(each) for each in arguments])
    return results and results[0].data[0].tolist()


def test_overlapping_buffers_see_earlier_trips():
    text = """func.func @f(%m: memref<4xi32>) -> memref<4xi32> {
      %from = memref.subview %m[0] [3] [1] : memref<4xi32> to memref<3xi32, strided<[1]>>
      %to = memref.subview %m[1] [3] [1] : memref<4xi32> to memref<3xi32, strided<[1], offset: 1>>
      linalg.copy ins(%from : memref<3xi32, strided<[1]>>) outs(%to : memref<3xi32, strided<[1], offset: 1>>)
      return %m : memref<4xi32>
    }"""
    assert run(text, "dense<[1, 2, 3, 4]> : tensor<4xi32>") == [1, 1, 1, 1]


def test_an_init_may_be_indexed_by_a_sum():
    text = """func.func @f(%x: tensor<2x2xi32>, %o: tensor<?xi32>) -> tensor<?xi32> {
      %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>],
                           iterator_types = ["reduction", "reduction"]}
           ins(%x : tensor<2x2xi32>) outs(%o : tensor<?xi32>) {
      ^bb0(%a: i32, %b: i32):
        %s = arith.addi %a, %b : i32
        linalg.yield %s : i32
      } -> tensor<?xi32>
      return %r : tensor<?xi32>
    }"""
    square = "dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>"
    assert run(text, square, "dense<10> : tensor<4xi32>") == [11, 15, 14, 10]
    assert run(text, square, "dense<10> : tensor<2xi32>") is None


@pytest.mark.parametrize(
    ("head", "shapes"),
    [
        (head_of("matvec", "tensor<2x?xi8> tensor<?xi8> tensor<2xi8>"), [(2, 3), (4,), (2,)]),
        (head_of("conv_1d", "tensor<?xi8> tensor<2xi8> tensor<3xi8>"), [(3,), (2,), (3,)]),
        (head_of("pack", "tensor<?xi8> tensor<2x2xi8>", inner_dims_pos=[0], static_inner_tiles=[2]), [(3,), (2, 2)]),
        (head_of("unpack", "tensor<?x2xi8> tensor<3xi8>", inner_dims_pos=[0], static_inner_tiles=[2]), [(1, 2), (3,)]),
    ],
)
def test_dynamic_shapes_that_disagree_are_undefined(head, shapes):
    constants = [Constant.of(head.type.with_shape(shape), 1) for shape in shapes]
    assert interpret(read(module_text([head])), "f0", constants) is None
