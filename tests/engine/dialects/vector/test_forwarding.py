"""A write and then a read, in a tensor and in a buffer, each with whether the read goes."""

from functools import cache
from pathlib import Path

import pytest

import congrue
from congrue.engine.ir.parser import parse
from support.runner import output_of

INSIDE = "{in_bounds = [true, true]}"
TURNED = "{in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (j, i)>}"
# The write's place and what follows it, the same of the read, the read's shape, and whether it is forwarded.
CASES = {
    "same": (f"[%i, %i] {INSIDE}", f"[%i, %i], %pad {INSIDE}", "2x2", True),
    "turned": (f"[%i, %i] {INSIDE}", f"[%i, %i], %pad {TURNED}", "2x2", True),
    "part": (f"[%c0, %i] {INSIDE}", f"[%c1, %i], %pad {INSIDE}", "1x2", True),
    "row": (f"[%i, %i] {INSIDE}", "[%i, %i], %pad", "2", True),
    "one_promise": ("[%i, %i]", f"[%i, %i], %pad {INSIDE}", "2x2", True),
    "masked_read": (f"[%i, %i] {INSIDE}", f"[%i, %i], %pad, %m {INSIDE}", "2x2", True),
    "one_mask": (f"[%i, %i], %m {INSIDE}", f"[%i, %i], %pad, %m {INSIDE}", "2x2", True),
    "masked_write": (f"[%i, %i], %m {INSIDE}", f"[%i, %i], %pad {INSIDE}", "2x2", False),
    "past_the_end": ("[%i, %i]", "[%i, %i], %pad", "2x2", False),
    "overlap": (f"[%c0, %i] {INSIDE}", f"[%c1, %i], %pad {INSIDE}", "2x2", False),
    "elsewhere": (f"[%i, %c0] {INSIDE}", f"[%c0, %c0], %pad {INSIDE}", "2x2", False),
}
START = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"


def transfers(name, kind, write, read, shape):
    base, result = f"{kind}<3x3xi8>", f"vector<{shape}xi8>"
    made, source = ("%u = ", "%u") if kind == "tensor" else ("", "%t")
    return f"""func.func @{name}(%t: {base}, %v: vector<2x2xi8>, %m: vector<2x2xi1>, %i: index, %pad: i8) -> {result} {{
        {START}{made}vector.transfer_write %v, %t{write} : vector<2x2xi8>, {base}
        %r = vector.transfer_read {source}{read} : {base}, {result}
        return %r : {result} }}\n"""


def stores(name, type, between=""):
    return f"""func.func @{name}(%t: {type}, %other: {type}, %v: vector<1x2xi8>, %w: vector<1x2xi8>)
        -> vector<1x2xi8> {{
        {START}vector.store %v, %t[%c0, %c0] : {type}, vector<1x2xi8>
        {between and f"vector.store %w, {between} : {type}, vector<1x2xi8>"}
        %r = vector.load %t[%c0, %c0] : {type}, vector<1x2xi8>
        return %r : vector<1x2xi8> }}\n"""


PROGRAMS = {
    **{
        f"{name}_{kind}": (transfers(f"{name}_{kind}", kind, *case[:3]), case[3])
        for name, case in CASES.items()
        for kind in ("tensor", "memref")
    },
    "load": (stores("load", "memref<2x3xi8>"), True),
    "past_a_store": (stores("past_a_store", "memref<2x3xi8>", "%t[%c1, %c0]"), True),
    "overwritten": (stores("overwritten", "memref<2x3xi8>", "%t[%c0, %c1]"), False),
    "aliased": (stores("aliased", "memref<2x3xi8>", "%other[%c1, %c0]"), False),
    "rows_may_meet": (stores("rows_may_meet", "memref<2x3xi8, strided<[?, 1]>>", "%t[%c1, %c0]"), False),
}


@cache
def optimised():
    return congrue.optimize("".join(text for text, _ in PROGRAMS.values()), generic=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_read_goes_only_where_the_write_covers_it(name):
    left = parse(optimised().text).op.symbols()[name].names()
    assert left.isdisjoint({"vector.transfer_read", "vector.load"}) == PROGRAMS[name][1]


def test_a_store_that_runs_into_the_next_row_is_not_passed_over():
    text = stores("f", "memref<2x2xi8>", "%t[%c0, %c1]").replace("%t[%c0, %c0]", "%t[%c1, %c0]")
    assert "vector.load" in congrue.optimize(text, generic=True).text


def test_they_keep_their_results():
    assert congrue.check(optimised().source, optimised().text, effort=0.02, index_width=64)


def test_the_runner_prints_the_same():
    base, arguments = "memref<3x3xi8>", "vector<2x2xi8>, vector<2x2xi1>, index, i8"
    calls = [
        f"""%t{name} = memref.alloca() : {base}
        memref.copy %old, %t{name} : {base} to {base}
        %r{name} = call @{name}_memref(%t{name}, %v, %m, %c1, %pad) : ({base}, {arguments}) -> vector<{case[2]}xi8>
        vector.print %r{name} : vector<{case[2]}xi8>\n"""
        for name, case in CASES.items()
    ]
    text = f"""{"".join(PROGRAMS[f"{name}_memref"][0] for name in CASES)}
        memref.global constant @old : {base} = dense<[[11, 12, 13], [14, 15, 16], [17, 18, 19]]>
        func.func @main() {{ {START}%old = memref.get_global @old : {base}
        %v = arith.constant dense<[[1, 2], [3, 4]]> : vector<2x2xi8>
        %m = arith.constant dense<[[true, false], [true, true]]> : vector<2x2xi1>
        %pad = arith.constant 9 : i8
        {"".join(calls)} return }}"""
    printed = output_of(congrue.optimize(text, generic=True).text)
    assert printed == output_of(text) and "( ( 1, 3 ), ( 2, 4 ) )" in printed and "( ( 1, 9 ), ( 3, 4 ) )" in printed


@pytest.mark.parametrize("name", ["read-after-write", "write-of-read"])
def test_what_mlir_forwards_wrongly_keeps_its_mask(name):
    text = (Path(__file__).parents[4] / f"examples/miscompiles/vector-masked-{name}.mlir").read_text()
    left = congrue.optimize(text).text
    assert "transfer_read" in left and "transfer_write" in left
