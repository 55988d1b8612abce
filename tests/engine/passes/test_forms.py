"""Generic input meets no verifier, so malformed control flow must be refused before a pass sees it."""

import pytest

import congrue
from congrue.engine.errors import InputError

YIELD = '"scf.yield"() : () -> ()'


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ('"scf.for"(%x, %x, %x) : (index, index, index) -> ()', "1 region"),
        (f'"scf.for"(%x, %x, %x) ({{ {YIELD} }}) : (index, index, index) -> ()', "1 arguments"),
        (f'%r = "scf.if"(%c) ({{ {YIELD} }}, {{}}) : (i1) -> i32', "of 1 values"),
        (f'"scf.index_switch"(%x) <{{cases = array<i64: 1>}}> ({{ {YIELD} }}) : (index) -> ()', "2 regions"),
        (f'"scf.while"() ({{ {YIELD} }}, {{ {YIELD} }}) : () -> ()', "scf.condition"),
        (
            f'"scf.parallel"(%x) <{{operandSegmentSizes = array<i32: 1>}}> ({{ {YIELD} }}) : (index) -> ()',
            "segments",
        ),
        ('"affine.for"() <{operandSegmentSizes = array<i32: 0, 1, 0>}> : () -> ()', "segments"),
        (f'"affine.if"() ({{ {YIELD} }}, {{}}) : () -> ()', "affine.yield"),
        ('"cf.br"() : () -> ()', "successor"),
        ('%m = "memref.alloc"() <{operandSegmentSizes = array<i32: 0, 0>}> : () -> memref<?xi8>', "dynamic size"),
    ],
)
def test_a_malformed_op_is_reported_with_its_line(op, cause):
    text = f""""func.func"() <{{sym_name = "f", function_type = (index, i1) -> ()}}> ({{
    ^entry(%x: index, %c: i1):
      {op}
      "func.return"() : () -> ()
    }}) : () -> ()"""
    with pytest.raises(InputError, match=cause) as caught:
        congrue.optimize(text)
    assert (caught.value.line, caught.value.column) == (3, 7)


def test_an_older_reduction_passes_through():
    text = """"func.func"() <{sym_name = "f", function_type = (index) -> index}> ({
    ^entry(%x: index):
      %zero = "arith.constant"() <{value = 0 : index}> : () -> index
      %r = "scf.parallel"(%zero, %x, %x, %x) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> ({
      ^body(%i: index):
        "scf.reduce"(%i) ({ ^pair(%a: index, %b: index): "scf.reduce.return"(%b) : (index) -> () }) : (index) -> ()
        "scf.yield"() : () -> ()
      }) : (index, index, index, index) -> index
      "func.return"(%r) : (index) -> ()
    }) : () -> ()"""
    assert '"scf.reduce"' in congrue.optimize(text).text
