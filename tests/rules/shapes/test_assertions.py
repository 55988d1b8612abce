"""Assertions and constraints on sizes, each with whether it is sure to hold."""

from functools import cache

import pytest

import congrue
from congrue.engine.ir.parser import parse

START = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c2 = arith.constant 2 : index
%m = tensor.dim %x, %c0 : tensor<?x?x4xi8>
%n = tensor.dim %x, %c1 : tensor<?x?x4xi8>
%k = tensor.dim %y, %c0 : tensor<?xi8>
%l = memref.dim %b, %c0 : memref<?xi8>
%wide = arith.index_cast %m : index to i64
%zero = arith.constant 0 : i64
%mn = arith.muli %m, %n : index
%mk = arith.muli %m, %k : index
%m2 = arith.muli %m, %c2 : index
%k2 = arith.muli %k, %c2 : index
%mm = arith.addi %m, %m : index
%more = arith.addi %mn, %m : index
"""
ASSERTIONS = {
    "sge, %k, %c0 : index": True,
    "sge, %l, %c0 : index": True,
    "sge, %wide, %zero : i64": True,
    "sge, %mn, %c0 : index": True,  # The sizes of one tensor have a product that fits.
    "eq, %m2, %mm : index": True,
    "sge, %more, %mn : index": True,
    "sgt, %k, %c0 : index": False,
    "slt, %k, %c0 : index": False,
    "sge, %k2, %c0 : index": False,
    "sge, %mk, %c0 : index": False,
    "eq, %m, %n : index": False,
    "sgt, %more, %mn : index": False,
}
# A sparse tensor may have more elements than an index can count.
SPARSE = {"sge, %m, %c0 : index": True, "sge, %mn, %c0 : index": False, "sge, %m2, %c0 : index": False}
CONSTRAINTS = {
    ("broadcastable", "%m, %c1, %c1"): True,
    ("broadcastable", "%n, %c1, %c1"): False,
    ("broadcastable", "%m, %n, %c2"): False,
    ("eq", "%m, %n, %c1"): False,
}
SIGNATURE = "(%x: tensor<?x?x4xi8>, %y: tensor<?xi8>, %b: memref<?xi8>)"


def asserting(number, test):
    return f'func.func @f{number}{SIGNATURE} {{ {START}%ok = arith.cmpi {test}\ncf.assert %ok, "no"\nreturn }}\n'


def assuming(number, kind, extents):
    """A chain of regions, each of which needs the shape that the one before gives."""
    lines, x, shape = [f"%s = tensor.from_elements {extents} : tensor<3xindex>"], "%x", "tensor<3xindex>"
    for link in range(40 if CONSTRAINTS[kind, extents] else 1):
        lines += [
            f"%s{link} = shape.shape_of {x} : tensor<?x?x4xi8> -> {shape}",
            f"%w{link} = shape.cstr_{kind} %s{link}, %s : {shape}, {shape}",
            f"%x{link} = shape.assuming %w{link} -> tensor<?x?x4xi8> {{",
            f"%r = arith.muli {x}, {x} : tensor<?x?x4xi8>\nshape.assuming_yield %r : tensor<?x?x4xi8> }}",
        ]
        x = f"%x{link}"
    body = START + "\n".join(lines)
    return f"func.func @g{number}{SIGNATURE} -> tensor<?x?x4xi8> {{ {body}\nreturn {x} : tensor<?x?x4xi8> }}\n"


def of_sparse(number, test):
    levels = "(i, j, k) -> (i : compressed, j : compressed, k : compressed)"
    return asserting(number, test).replace("x4xi8>", f"x4xi8, #sparse_tensor.encoding<{{map = {levels}}}>>")


@cache
def left():
    text = "".join(
        [
            *map(asserting, range(99), ASSERTIONS),
            *map(of_sparse, range(100, 199), SPARSE),
            *(assuming(n, *each) for n, each in enumerate(CONSTRAINTS)),
        ]
    )
    return {name: op.names() for name, op in parse(congrue.optimize(text, generic=True).text).op.symbols().items()}


@pytest.mark.parametrize(("number", "test"), list(enumerate(ASSERTIONS)))
def test_an_assertion_goes_only_if_it_holds(number, test):
    assert ("cf.assert" not in left()[f"f{number}"]) == ASSERTIONS[test]


@pytest.mark.parametrize(("number", "test"), list(enumerate(SPARSE, 100)))
def test_the_sizes_of_a_sparse_tensor_may_have_any_product(number, test):
    assert ("cf.assert" not in left()[f"f{number}"]) == SPARSE[test]


@pytest.mark.parametrize(("number", "constraint"), list(enumerate(CONSTRAINTS)))
def test_a_region_opens_only_if_its_constraint_holds(number, constraint):
    assert ("shape.assuming" not in left()[f"g{number}"]) == CONSTRAINTS[constraint]
