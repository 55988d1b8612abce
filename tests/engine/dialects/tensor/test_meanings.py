"""The meanings against NumPy, on the cases where results, poison and undefined behaviour part."""

import numpy as np
import pytest

from congrue import mlir
from congrue.engine import semantics as sem

UB, POISON = "undefined", "poison"
GRID = np.arange(12).reshape(3, 4)


def run(body, result, *arguments):
    """Each argument is (type, value); the body reads %a, %b, … and defines %r."""
    parameters = ", ".join(f"%{name}: {type}" for name, (type, _) in zip("abcdef", arguments))
    module = mlir.read(f"func.func @f({parameters}) -> {result} {{\n{body}\nreturn %r : {result} }}").module.op
    function = module.symbols()["f"]
    values = [
        sem.Array.poisoned(parameter.type) if value is POISON else sem.Array.of(parameter.type.element, np.array(value))
        for parameter, (_, value) in zip(function.regions[0][0].arguments, arguments)
    ]
    (outcome,) = sem.interpret(function, values, module)
    if not outcome.undefined.never():
        return UB
    (value,) = outcome.results
    return np.where(value.is_poison().data[0], None, value.data[0]).tolist()


def indices(*values):
    return [("index", value) for value in values]


ANY, MATRIX, VECTOR = "tensor<*xi32>", "tensor<?x?xi32>", "tensor<?xi32>"
EXTENTS = "tensor<?xindex>"


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ((1, 2, 2), GRID[2, 1:4:2].tolist()),
        ((3, 3, -1), [11, 10, 9]),
        ((9, 0, 1), []),
        ((2, 3, 1), UB),
        ((-1, 1, 1), UB),
        ((0, -1, 1), UB),
        ((0, 3, -(2**63)), UB),
        ((POISON, 1, 1), UB),
    ],
)
def test_extract_slice(window, expected):
    body = f"%r = tensor.extract_slice %a[2, %b] [1, %c] [1, %d] : {MATRIX} to {VECTOR}"
    assert run(body, VECTOR, (MATRIX, GRID), *indices(*window)) == expected


@pytest.mark.parametrize(
    ("window", "expected"), [((0, 2, 2), [[7, 1], [0, 0], [8, 3]]), ((0, 1, 1), UB), ((0, 2, 0), UB), ((2, 2, 1), UB)]
)
def test_insert_slice(window, expected):
    body = f"%r = tensor.insert_slice %a into %b[%c, 0] [%d, 1] [%e, 1] : {VECTOR} into {MATRIX}"
    assert run(body, MATRIX, (VECTOR, [7, 8]), (MATRIX, [[0, 1], [0, 0], [2, 3]]), *indices(*window)) == expected


@pytest.mark.parametrize(
    ("shape", "expected"), [([2, 3, 2], GRID.reshape(2, 3, 2).tolist()), ([5], UB), ([-3, -4], UB)]
)
def test_reshape(shape, expected):
    body = f"%r = tensor.reshape %a(%b) : ({ANY}, {EXTENTS}) -> {ANY}"
    assert run(body, ANY, (ANY, GRID), (EXTENTS, shape)) == expected


@pytest.mark.parametrize(("sizes", "expected"), [((3, 2, 2), GRID.reshape(3, 2, 2).tolist()), ((2, 3, 2), UB)])
def test_expand_shape_checks_each_group(sizes, expected):
    result = "tensor<?x?x?xi32>"
    body = f"%r = tensor.expand_shape %a [[0], [1, 2]] output_shape [%b, %c, %d] : {MATRIX} into {result}"
    assert run(body, result, (MATRIX, GRID), *indices(*sizes)) == expected


@pytest.mark.parametrize(("type", "fits"), [("tensor<3x?xi32>", True), ("tensor<?x3xi32>", False), (VECTOR, False)])
def test_cast(type, fits):
    assert run(f"%r = tensor.cast %a : {ANY} to {type}", type, (ANY, GRID)) == (GRID.tolist() if fits else UB)


def test_pad_runs_its_region_on_the_padding_alone():
    body = f"""%r = tensor.pad %a low[%b] high[2] {{ ^bb0(%i: index):
        %n = arith.index_cast %i : index to i32
        %k = arith.constant 12 : i32
        %q = arith.divsi %k, %n : i32
        tensor.yield %q : i32 }} : {VECTOR} to {VECTOR}"""
    assert [run(body, VECTOR, (VECTOR, [7, 8]), ("index", low)) for low in (0, 1, -1)] == [[7, 8, 6, 4], UB, UB]


def test_empty_is_poison_element_by_element():
    body = f"%e = tensor.empty(%a) : {VECTOR}\n%r = tensor.insert %c into %e[%b] : {VECTOR}"
    assert run(body, VECTOR, *indices(3, 1), ("i32", 5)) == [None, 5, None]
    assert run(body, VECTOR, *indices(3, 3), ("i32", 5)) == UB


def test_generate():
    body = """%r = tensor.generate %a { ^bb0(%i: index, %j: index):
        %s = arith.subi %i, %j : index
        tensor.yield %s : index } : tensor<2x?xindex>"""
    assert run(body, "tensor<2x?xindex>", ("index", 3)) == [[0, -1, -2], [1, 0, -1]]


def test_gather_and_scatter():
    coordinates, part = "tensor<2x1xindex>", "tensor<2x?x1xi32>"
    gather = f"%g = tensor.gather %a[%b] gather_dims([1]) : ({MATRIX}, {coordinates}) -> {part}\n"
    picked = run(gather.replace("%g", "%r"), part, (MATRIX, GRID), (coordinates, [[3], [0]]))
    assert picked == GRID.T[[3, 0], :, None].tolist()
    body = gather + f"%r = tensor.scatter %g into %a[%c] scatter_dims([1]) unique : ({part}, {MATRIX}, {coordinates})"
    for places, expected in (([[0], [3]], GRID[:, [3, 1, 2, 0]].tolist()), ([[1], [1]], UB), ([[1], [4]], UB)):
        arguments = (MATRIX, GRID), (coordinates, [[3], [0]]), (coordinates, places)
        assert run(f"{body} -> {MATRIX}", MATRIX, *arguments) == expected


@pytest.mark.parametrize(("other", "expected"), [([5, 1, 1], [5, 2, 3]), ([0, 3], [None, 3]), ([], [2, 3])])
def test_shape_broadcast(other, expected):
    body = f"%r = shape.broadcast %a, %b : {EXTENTS}, {EXTENTS} -> {EXTENTS}"
    assert run(body, EXTENTS, (EXTENTS, [2, 3]), (EXTENTS, np.array(other, int))) == expected


@pytest.mark.parametrize("x", [-7, -4, 0, 5])
def test_affine_division_rounds_as_named(x):
    for text, expected in (("floordiv", x // 4), ("ceildiv", -(-x // 4)), ("mod", x % 4)):
        body = f"%r = affine.min affine_map<(d0)[s0] -> (d0 {text} s0, 100)>(%a)[%b]"
        assert run(body, "index", *indices(x, 4)) == expected
    assert run(body, "index", *indices(x, 0)) == UB
