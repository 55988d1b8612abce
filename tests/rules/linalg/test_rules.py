"""Small programs, each with the number of ops left of it, those in bodies included. None may be behind `mlir-opt`."""

import math
from random import Random

import pytest

import congrue
from congrue.engine import sampling, terms
from congrue.engine.dialects.linalg.bodies import BodyBuilder
from congrue.engine.dialects.linalg.packing import packed_shape
from congrue.engine.heads import Body
from congrue.engine.ir import types
from congrue.engine.ir.affine import projection
from congrue.engine.ir.nodes import Block, Module, Op, Value
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.types import F32, INDEX, parse_type
from congrue.engine.terms import constant, leaf, term
from support.linalg import SAMPLED, draw, mlir_opt, read


def type_of(shape):
    return parse_type(f"tensor<{shape}xf32>")


def given(shape):
    return leaf(type_of(shape))


def empty(shape, *sizes):
    return term("tensor.empty", *(sizes or [leaf(INDEX) for _ in range(shape.count("?"))]), type=type_of(shape))


def cast(x, shape):
    return term("tensor.cast", x, type=type_of(shape))


def dim(x, axis):
    return term("tensor.dim", x, constant(INDEX, axis))


def like(x):
    sizes = [dim(x, axis) for axis, size in enumerate(x.type.shape) if size is None]
    return term("tensor.empty", *sizes, type=x.type)


def fill(init, value=None):
    return term("linalg.fill", value or ZERO, init)


def transpose(x, init, *order):
    return term("linalg.transpose", x, init, permutation=order)


def broadcast(x, init, *dimensions):
    return term("linalg.broadcast", x, init, dimensions=dimensions)


def generic(compute, maps, *operands):
    body = BodyBuilder([each.type.element for each in operands])
    depth = len(set("".join(maps.split())))
    indexing = [projection(depth, map("ijk".index, each)) for each in maps.split()]
    made = body.finish(*compute(body, *body.arguments))
    return term("linalg.generic", *operands, body=made, indexing_maps=indexing, iterator_types=["parallel"] * depth)


def add(x, y, init, maps="ij ij ij"):
    return generic(lambda body, a, b, _: [body.apply("add", a, b)], maps, x, y, init)


def tiled(name, x, init, positions, tiles, *operands, **attrs):
    return term(f"linalg.{name}", x, init, *operands, inner_dims_pos=positions, static_inner_tiles=tiles, **attrs)


def pad(x, low, high, *operands):
    value = Value(F32)
    body = Body(Block([*(Value(INDEX) for _ in low), value], [Op("tensor.yield", [value])]), 1)
    return term("tensor.pad", x, *operands, ZERO, static_low=low, static_high=high, body=body)


def window(offsets, sizes):
    return {"static_offsets": offsets, "static_sizes": sizes, "static_strides": [1] * len(sizes)}


def insert(part, whole, *offsets):
    return term("tensor.insert_slice", part, whole, **window(offsets, part.type.shape))


def results(op):
    return [term("result", op, index=index) for index in range(len(op.type.members))]


def program(roots, name="f"):
    leaves = {each: Value(each.type) for each in terms.postorder(roots) if each.key == "leaf"}
    ops, values = terms.to_ops(roots, leaves)
    signature = types.function([each.type for each in leaves], [each.type for each in roots])
    properties = (("function_type", signature.text), ("sym_name", f'"{name}"'))
    body = Block(leaves.values(), [*ops, Op("func.return", values)])
    function = Op("func.func", properties=properties, regions=[[body]])
    return print_module(Module(Op("builtin.module", regions=[[Block((), [function])]])))


def count(text):
    return sum(not op.name.endswith((".constant", ".func", ".return", ".yield")) for op in read(text).op.walk())


ZERO, SPLAT = constant(F32, 0.0), constant(type_of("6x4"), 0.5)
X, Y, N = given("?x?"), given("?x?"), leaf(INDEX)
SMALL, PACKED = given("2x3"), given("3x2x2x2")
DRAWN = 4
TERMS = {
    "expand_of_fill": (
        2,
        term("tensor.expand_shape", fill(empty("6")), reassociation=[[0, 1]], static_output_shape=[2, 3]),
    ),
    "slice_of_fill": (2, term("tensor.extract_slice", fill(empty("6x4")), **window([1, 1], [2, 2]))),
    "pad_of_fill": (2, pad(fill(empty("2x3")), [1, 0], [0, 2])),
    "dynamic_pad_of_fill": (2, pad(fill(X), [None, 0], [1, 2], N)),
    "concat_of_fills": (2, term("tensor.concat", fill(empty("2x3")), fill(empty("1x3")), dim=0)),
    "copy_of_fill": (1, term("linalg.copy", fill(X), Y)),
    "pack_of_fill": (4, tiled("pack", fill(X), empty("?x?x2x2", dim(X, 0), dim(X, 1)), [0, 1], [2, 2], ZERO)),
    "broadcast_of_fill": (1, broadcast(fill(given("?")), X, 0)),
    "pads_into_fill": (4, insert(pad(SMALL, [1, 0], [0, 1]), insert(given("3x4"), fill(empty("6x4")), 0, 0), 3, 0)),
    "pad_over_an_insert": (5, insert(pad(SMALL, [1, 0], [0, 1]), insert(given("3x4"), fill(empty("6x4")), 1, 0), 3, 0)),
    "fill_of_fill": (1, fill(fill(X), leaf(F32))),
    "swapped_copies": (0, *results(generic(lambda _, a, b, *inits: [b, a], "ij ij ij ij", X, Y, like(X), like(X)))),
    "copy_that_casts": (1, generic(lambda _, a, init: [a], "ij ij", X, empty("2x?"))),
    "copy_of_an_init": (0, generic(lambda _, init: [init], "ij", X)),
    "unread_input": (2, generic(lambda body, a, *_: [body.apply("negf", a)], "ij ij ij", X, fill(Y), X)),
    "unused_result": (
        2,
        results(generic(lambda body, a, *_: [body.apply("negf", a), body.apply("exp", a)], "ij ij ij", X, X, Y))[0],
    ),
    "generic_of_moves": (2, add(transpose(X, Y, 1, 0), broadcast(given("?"), Y, 0), Y)),
    "dims_of_a_chain": (6, add(total := add(X, Y, like(X)), Y, like(total))),
    "static_input": (4, add(SMALL, X, like(X))),
    "static_chain": (5, cast(term("linalg.matmul", X, Y, fill(empty("?x?", dim(X, 0), dim(Y, 1)))), "2x3")),
    "casts_through_a_chain": (5, add(add(cast(SMALL, "?x?"), X, like(X)), X, like(X))),
    "cast_into_transpose": (3, transpose(cast(SMALL, "?x?"), empty("?x?"), 1, 0)),
    "constant_sizes": (2, fill(empty("?x?", constant(INDEX, 2), constant(INDEX, 3)))),
    "transpose_of_splat": (0, transpose(constant(type_of("64x128"), 0.5), given("128x64"), 1, 0)),
    "broadcast_of_splat": (0, broadcast(SPLAT, given("6x1000x4"), 1)),
    "three_transposes": (
        0,
        transpose(
            transpose(transpose(given("2x3x4"), empty("3x4x2"), 1, 2, 0), empty("4x2x3"), 1, 2, 0),
            empty("2x3x4"),
            1,
            2,
            0,
        ),
    ),
    "dynamic_transpose_of_broadcast": (1, transpose(broadcast(X, given("?x3x?"), 1), given("?x?x3"), 2, 0, 1)),
    "maximum_of_broadcast": (
        2,
        term(
            "linalg.reduce", broadcast(given("3"), empty("3x4"), 1), given("3"), dimensions=[1], body="arith.maximumf"
        ),
    ),
    "sum_of_broadcast": (
        4,
        term("linalg.reduce", broadcast(given("3"), empty("3x4"), 1), given("3"), dimensions=[1], body="arith.addf"),
    ),
    "unpack_of_padded_pack": (
        0,
        tiled("unpack", tiled("pack", SMALL, empty("2x2x2"), [1], [2], ZERO), empty("2x3"), [1], [2]),
    ),
    "unpack_of_pack_to_less": (
        1,
        tiled("unpack", tiled("pack", given("2x4"), empty("2x2x2"), [1], [2]), empty("2x3"), [1], [2]),
    ),
    "pack_of_unpack": (
        0,
        tiled("pack", tiled("unpack", PACKED, empty("6x4"), [0, 1], [2, 2]), empty("3x2x2x2"), [0, 1], [2, 2], ZERO),
    ),
    "padded_pack_of_unpack": (
        3,
        tiled("pack", tiled("unpack", PACKED, empty("5x4"), [0, 1], [2, 2]), PACKED, [0, 1], [2, 2], ZERO),
    ),
    "slice_of_unpack": (
        2,
        term("tensor.extract_slice", tiled("unpack", PACKED, empty("6x4"), [0, 1], [2, 2]), **window([0, 0], [5, 3])),
    ),
    "cast_into_unpack": (
        1,
        tiled("unpack", cast(PACKED, "?x2x?x2"), given("6x4"), [0, 1], [None, 2], constant(INDEX, 2)),
    ),
    "maximum_of_copies": (
        0,
        term(
            "linalg.reduce",
            broadcast(given("3"), empty("3x4"), 1),
            fill(empty("3"), constant(F32, -math.inf)),
            dimensions=[1],
            body="arith.maximumf",
        ),
    ),
    "transpose_of_constant": (0, transpose(constant(type_of("2x3"), [[1, 2, 3], [4, 5, 6]]), empty("3x2"), 1, 0)),
    "cast_between_unpack_and_pack": (
        0,
        tiled(
            "pack",
            cast(tiled("unpack", PACKED, empty("?x?", constant(INDEX, 6), constant(INDEX, 4)), [0, 1], [2, 2]), "6x4"),
            empty("3x2x2x2"),
            [0, 1],
            [2, 2],
        ),
    ),
    "dim_of_softmax": (1, dim(term("linalg.softmax", X, Y, dimension=1), 0)),
    "dim_of_pack": (1, dim(tiled("pack", X, given("?x?x2"), [0], [2], ZERO), 1)),
}

SAME = "affine_map<(i, j) -> (i, j)>"
EACH = f'{{indexing_maps = [{SAME}, {SAME}], iterator_types = ["parallel", "parallel"]}}'
TEXTS = {
    "buffer_casts": (3, """(%a: memref<2x2xf32>, %c: memref<2x2xf32>) {
        %x = memref.cast %a : memref<2x2xf32> to memref<?x?xf32, strided<[?, 1], offset: ?>>
        linalg.matmul ins(%x, %a : memref<?x?xf32, strided<[?, 1], offset: ?>>, memref<2x2xf32>)
          outs(%c : memref<2x2xf32>)
        return }"""),
    "copy_onto_itself": (0, """(%a: memref<?xf32>) {
        linalg.copy ins(%a : memref<?xf32>) outs(%a : memref<?xf32>)
        return }"""),
    "transpose_onto_itself": (1, """(%a: memref<2x2xf32>) {
        linalg.transpose ins(%a : memref<2x2xf32>) outs(%a : memref<2x2xf32>) permutation = [1, 0]
        return }"""),
    "fill_of_no_elements": (0, """(%a: memref<0x?xf32>, %v: f32) {
        linalg.fill ins(%v : f32) outs(%a : memref<0x?xf32>)
        return }"""),
    "unit_loop": (2, """(%a: tensor<1x?xindex>, %b: tensor<?x?xindex>) -> tensor<?x?xindex> {
        %r = linalg.generic EACH ins(%a : tensor<1x?xindex>) outs(%b : tensor<?x?xindex>) {
        ^bb0(%x: index, %y: index):
          %i = linalg.index 0 : index
          %j = linalg.index 1 : index
          %s = arith.addi %i, %j : index
          linalg.yield %s : index
        } -> tensor<?x?xindex>
        return %r : tensor<?x?xindex> }"""),
    "unused_with_an_effect": (2, """(%a: tensor<2x2xf32>) {
        %r = linalg.generic EACH ins(%a : tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) {
        ^bb0(%x: f32, %y: f32):
          vector.print %x : f32
          linalg.yield %x : f32
        } -> tensor<2x2xf32>
        return }"""),
    "annotated": (1, """(%a: tensor<2x4xf32>, %d: tensor<7xf32>, %n: index) -> tensor<7xf32> {
        %x = tensor.cast %a : tensor<2x4xf32> to tensor<?x?xf32>
        %r = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [%n] into %d {mine} : tensor<?x?xf32> -> tensor<7xf32>
        return %r : tensor<7xf32> }"""),
}  # fmt: skip


def source_of(name):
    if name in TERMS:
        return TERMS[name][0], program(TERMS[name][1:])
    return TEXTS[name][0], "func.func @f" + TEXTS[name][1].replace("EACH", EACH)


@pytest.mark.parametrize("name", [*TERMS, *TEXTS])
def test_ops_left(name):
    expected, source = source_of(name)
    result = congrue.optimize(source).text
    assert count(result) == expected <= count(mlir_opt(source, "-canonicalize", "-cse"))
    assert ("mine" in result) == ("mine" in source)


@pytest.mark.parametrize("name", [*TEXTS, "static_chain", "casts_through_a_chain", "cast_into_unpack"])
def test_the_pass_over_casts_and_buffers_is_right(name):
    _, source = source_of(name)
    assert congrue.check(source, congrue.optimize(source).text, effort=0.1)


def amid_casts(random, head):
    """The op on operands that are cast from more static types, and cast to one."""

    def sharper(type):
        sizes = zip(type.shape, sampling.blur(random, [random.choice((2, 2, 2, 1)) for _ in type.shape]))
        return type.with_shape(drawn if size is None else size for size, drawn in sizes)

    def operand(type):
        if type.kind == "tensor" and random.random() < 0.6:
            return term("tensor.cast", leaf(sharper(type)), type=type)
        return like(leaf(type)) if type.kind == "tensor" and random.random() < 0.4 else leaf(type)

    op = terms.Term(head, tuple(map(operand, head.operand_types)))
    values = results(op) if op.type.kind == "results" else [op]
    return [term("tensor.cast", each, type=sharper(each.type)) if random.random() < 0.5 else each for each in values]


@pytest.mark.parametrize("name", ["generic", "reduce", "transpose", "broadcast", "matmul", "conv_1d", "pack", "unpack"])
def test_casts_around_drawn_ops(name):
    (op,) = (each for each in SAMPLED if each.name == f"linalg.{name}")
    random = Random(name)
    for head in draw(op, DRAWN, lambda head: not all(each.is_static for each in head.operand_types)):
        source = program(amid_casts(random, head))
        result = congrue.optimize(source).text
        mlir_opt(result)
        assert congrue.check(source, result, effort=0.05).exit_code != 1, source


def test_an_unpack_to_another_dynamic_size_does_not_cancel_a_pack():
    # mlir-opt 22 returns the source of the pack, although the init of the unpack may be one element shorter.
    source = program([tiled("unpack", tiled("pack", given("?"), given("2x2"), [0], [2]), given("?"), [0], [2])])
    assert congrue.check(source, mlir_opt(source, "-canonicalize")).exit_code == 1
    assert "linalg.unpack" in congrue.optimize(source).text


def test_tiles_of_no_elements_have_no_known_count():
    assert packed_shape({"inner_dims_pos": (0,), "outer_dims_perm": ()}, (4,), (0,)) == (None, 0)


def test_an_empty_window_does_not_become_static():
    """MLIR's verifier would find its last trip out of bounds."""
    text = """func.func @f(%x: tensor<3xi8>, %k: tensor<1xi8>, %o: tensor<0xi8>) -> tensor<?xi8> {
        %c = tensor.cast %o : tensor<0xi8> to tensor<?xi8>
        %r = linalg.conv_1d ins(%x, %k : tensor<3xi8>, tensor<1xi8>) outs(%c : tensor<?xi8>) -> tensor<?xi8>
        return %r : tensor<?xi8> }"""
    assert mlir_opt(congrue.optimize(text, generic=True).text)
