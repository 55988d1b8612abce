"""Each op against `mlir-runner`, on drawn inputs. A vector of up to 64 bits comes and goes as an integer."""

# ruff: noqa: E501

import subprocess

import numpy as np

import congrue
from congrue.engine import semantics as sem
from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import integer, parse_type
from soaking.oracles import run_natively
from support import tool
from support.runner import results_of
from support.scalars import bits_of, draw

BYTES, SHORTS, FLOATS, MASK = "vector<8xi8>", "vector<4xi16>", "vector<2xf32>", "vector<4xi1>"


def case(operands, result, body):
    """The body makes %r from %a, %b and %c."""
    return operands, result, body


def plain(name, operands, result, properties=""):
    given = ", ".join(f"%{each}" for each in "abc"[: len(operands)])
    return case(operands, result, f'%r = "llvm.{name}"({given}) {{{properties}}} : ({", ".join(operands)}) -> {result}')


def uniform(names, arity, types, properties=""):
    return [plain(name, [type] * arity, type, properties) for name in names.split() for type in types]


def flagged(name, type):
    pair = f"!llvm.struct<({type}, i1)>"
    made = f'%s = "llvm.intr.{name}.with.overflow"(%a, %b) : ({type}, {type}) -> {pair}\n'
    return [
        case([type] * 2, each, f"{made}%r = llvm.extractvalue %s[{n}] : {pair}") for n, each in enumerate((type, "i1"))
    ]


def in_memory(operands, result, body):
    """%p points to 32 bytes that count from 1. They go into %r as well, unless the body makes that."""
    start = f"""%n = llvm.mlir.constant(4 : i32) : i32
        %p = llvm.alloca %n x i64 {{alignment = 32}} : (i32) -> !llvm.ptr
        %first = llvm.mlir.constant(dense<{list(range(1, 33))}> : vector<32xi8>) : vector<32xi8>
        llvm.store %first, %p : vector<32xi8>, !llvm.ptr\n"""
    end = """
        %last = llvm.load %p : !llvm.ptr -> vector<4xi64>
        %primes = llvm.mlir.constant(dense<[3, 5, 7, 11]> : vector<4xi64>) : vector<4xi64>
        %mixed = llvm.mul %last, %primes : vector<4xi64>
        %r = "llvm.intr.vector.reduce.add"(%mixed) : (vector<4xi64>) -> i64"""
    return case(operands, result or "i64", start + body + ("" if result else end))


def offset(type, indices):
    return case(
        ["i8"],
        "i64",
        f"""%null = llvm.mlir.zero : !llvm.ptr
        %p = llvm.getelementptr %null[{indices}] : (!llvm.ptr, i8) -> !llvm.ptr, {type}
        %r = llvm.ptrtoint %p : !llvm.ptr to i64""",
    )


INTEGERS = ["i7", "i64", SHORTS]
POINTERS = """%places = llvm.zext %c : vector<4xi4> to vector<4xi32>
    %ps = llvm.getelementptr inbounds %p[%places] : (!llvm.ptr, vector<4xi32>) -> vector<4x!llvm.ptr>, i16\n"""
MIXED = "!llvm.struct<(i8, array<2 x i16>, i32, vector<2xf32>)>"
ATOMIC = "xchg add sub _and nand _or _xor max min umax umin uinc_wrap udec_wrap usub_cond usub_sat"

CASES = [
    *uniform("add sub mul sdiv udiv srem urem and or xor shl lshr ashr", 2, ["i7"]),
    *uniform("intr.smax intr.smin intr.umax intr.umin", 2, ["i7"]),
    *uniform("intr.sadd.sat intr.uadd.sat intr.ssub.sat intr.usub.sat", 2, INTEGERS),
    *uniform("intr.sshl.sat intr.ushl.sat", 2, ["i4"]),
    *uniform("intr.fshl intr.fshr", 3, ["i1", *INTEGERS]),
    *uniform("intr.bitreverse intr.ctpop", 1, INTEGERS),
    *uniform("intr.bswap", 1, ["i48", SHORTS]),
    *uniform("intr.abs", 1, INTEGERS, "is_int_min_poison = false"),
    *uniform("intr.ctlz intr.cttz", 1, INTEGERS, "is_zero_poison = false"),
    *(each for sign in "su" for name in ("add", "sub", "mul") for type in ("i1", "i7", "i64") for each in flagged(sign + name, type)),
    *(plain(f"intr.{sign}cmp", ["i7", "i7"], "i2") for sign in "su"),
    *(plain("icmp", ["i7", "i7"], "i1", f"predicate = {n}") for n in range(10)),
    *(plain("fcmp", ["f32", "f32"], "i1", f"predicate = {n}") for n in range(16)),
    *uniform("fadd fsub fmul fdiv frem intr.maximum intr.minimum intr.copysign", 2, ["f32"]),
    *uniform("fneg intr.fabs intr.sqrt intr.ceil intr.floor intr.trunc intr.round intr.roundeven intr.rint", 1, ["f64"]),
    *uniform("intr.exp intr.exp2 intr.exp10 intr.log intr.log2 intr.log10 intr.sin intr.cos intr.tanh", 1, ["f32"]),
    *uniform("intr.fma", 3, ["f32"]),
    *(plain("intr.is.fpclass", ["f32"], "i1", f"bit = {bits} : i32") for bits in (3, 504, *(1 << n for n in range(10)))),
    *(plain("intr.ldexp", [type, "i32"], type) for type in ("f32", "f64")),
    *(plain(f"intr.{name}", ["f64"], "i64") for name in ("lround", "llrint")),
    *(plain(name, ["i7"], "i32") for name in ("sext", "zext")),
    *(plain(name, ["i32"], "f32") for name in ("sitofp", "uitofp", "bitcast")),
    *(plain(name, ["f32"], "i32") for name in ("fptosi", "fptoui")),
    plain("trunc", ["i32"], "i7"),
    plain("fpext", ["f32"], "f64"),
    plain("fptrunc", ["f64"], "f32"),
    plain("select", [MASK, SHORTS, SHORTS], SHORTS),
    plain("bitcast", ["vector<3xi16>"], "vector<4xi12>"),
    plain("extractelement", [SHORTS, "i2"], "i16"),
    plain("insertelement", [SHORTS, "i16", "i2"], SHORTS),
    plain("shufflevector", [SHORTS, SHORTS], "vector<3xi16>", "mask = array<i32: 7, 0, 2>"),
    plain("intr.get.active.lane.mask", ["i8", "i8"], MASK),
    plain("intr.stepvector", [], BYTES),
    plain("intr.vector.extract", [BYTES], "vector<2xi8>", "pos = 4"),
    plain("intr.vector.insert", [BYTES, "vector<2xi8>"], BYTES, "pos = 2"),
    plain("intr.vector.interleave2", ["vector<4xi8>"] * 2, BYTES),
    *(plain(f"intr.vector.reduce.{name}", [BYTES], "i8") for name in ["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin"]),
    *(plain(f"intr.vector.reduce.{name}", [FLOATS], "f32") for name in ("fmaximum", "fminimum")),
    *(plain(f"intr.vector.reduce.{name}", ["f32", FLOATS], "f32") for name in ("fadd", "fmul")),
    offset(MIXED, "%a, 3"),
    offset(MIXED, "1, 1, %a"),
    offset("!llvm.struct<packed (i8, i64, struct<(i16, i8)>)>", "%a, 2, 1"),
    offset("!llvm.array<9000 x struct<(i1, i128, i24, ptr)>>", "1, %a, 3"),
    offset("vector<3xf32>", "%a"),
    offset("vector<9xi1>", "%a"),
    in_memory([], "i32", f"%s = llvm.load %p : !llvm.ptr -> {MIXED}\n%r = llvm.extractvalue %s[2] : {MIXED}"),
    in_memory([], "vector<12xi2>", "%r = llvm.load %p : !llvm.ptr -> vector<12xi2>"),
    in_memory(["vector<16xi1>"], None, "llvm.store %a, %p : vector<16xi1>, !llvm.ptr"),
    in_memory(
        ["i4", "i32"],
        None,
        """%at = llvm.zext %a : i4 to i32
        %q = llvm.getelementptr inbounds %p[%at] : (!llvm.ptr, i32) -> !llvm.ptr, i8
        llvm.store %b, %q {alignment = 1} : i32, !llvm.ptr""",
    ),
    in_memory(
        ["i3", "i3"],
        None,
        """%at = llvm.zext %a : i3 to i32
        %size = llvm.zext %b : i3 to i32
        %q = llvm.getelementptr %p[%at] : (!llvm.ptr, i32) -> !llvm.ptr, i8
        "llvm.intr.memmove"(%q, %p, %size) <{isVolatile = false}> : (!llvm.ptr, !llvm.ptr, i32) -> ()""",
    ),
    in_memory(["i8"], None, '"llvm.intr.memset"(%p, %a, %n) <{isVolatile = false}> : (!llvm.ptr, i8, i32) -> ()'),
    *(
        in_memory(
            [MASK, SHORTS, "vector<4xi4>"],
            SHORTS,
            f'{POINTERS}%r = "llvm.intr.masked.{name}"({pointer}, %a, %b) {more} : ({type}, {MASK}, {SHORTS}) -> {SHORTS}',
        )
        for name, pointer, type, more in (
            ("load", "%p", "!llvm.ptr", "{alignment = 2 : i32}"),
            ("expandload", "%p", "!llvm.ptr", ""),
            ("gather", "%ps", "vector<4x!llvm.ptr>", "{alignment = 2 : i32}"),
        )
    ),
    *(
        in_memory(
            [MASK, SHORTS, "vector<4xi4>"],
            None,
            f'{POINTERS}"llvm.intr.masked.{name}"(%b, {pointer}, %a) {more} : ({SHORTS}, {type}, {MASK}) -> ()',
        )
        for name, pointer, type, more in (
            ("store", "%p", "!llvm.ptr", "{alignment = 2 : i32}"),
            ("compressstore", "%p", "!llvm.ptr", ""),
            ("scatter", "%ps", "vector<4x!llvm.ptr>", "{alignment = 2 : i32}"),
        )
    ),
    *(in_memory(["i8"], None, f"%old = llvm.atomicrmw {name} %p, %a monotonic : !llvm.ptr, i8") for name in ATOMIC.split()),
    *(in_memory(["f32"], None, f"%old = llvm.atomicrmw {name} %p, %a monotonic : !llvm.ptr, f32") for name in ("fadd", "fsub")),
    in_memory(["i8", "i8"], None, "%old = llvm.cmpxchg %p, %a, %b monotonic monotonic : !llvm.ptr, i8"),
]  # fmt: skip


def as_function(name, operands, result, body):
    def scalar(text):
        type = parse_type(text)
        return f"i{type.size * type.width}" if type.is_shaped else text

    parameters = ", ".join(f"%in_{each}: {scalar(type)}" for each, type in zip("abc", operands))
    casts = "".join(
        f"%{each} = llvm.bitcast %in_{each} : {scalar(type)} to {type}\n" for each, type in zip("abc", operands)
    )
    return f"""func.func @{name}({parameters}) -> {scalar(result)} {{
        {casts}{body}
        %out = llvm.bitcast %r : {result} to {scalar(result)}
        return %out : {scalar(result)}
    }}"""


def generic(text):
    return subprocess.check_output([tool("mlir-opt"), "--mlir-print-op-generic"], input=text, text=True)


def test_ops_agree_with_the_runner():
    rng, lanes = np.random.default_rng(0), 60
    text = "\n".join(as_function(f"f{number}", *each) for number, each in enumerate(CASES))
    inputs, expected = {}, {}
    for name, function in parse(generic(text)).op.symbols().items():
        arguments = [draw(each.type, rng, lanes) for each in function.regions[0][0].arguments]
        rows = list(zip(*(bits_of(each, lanes) for each in arguments))) or [()] * lanes
        inputs[name], expected[name] = [], []
        for outcome in sem.interpret(function, arguments, settings=sem.Settings(unknown_ops=False), lanes=lanes):
            (result,) = outcome.results
            open_ = [outcome.undefined, result.is_poison()]
            open_ += [outcome.freedoms[each] for each in ("nan bits", sem.ANYTHING) if each in outcome.freedoms]
            count = len(outcome.lanes)
            kept = np.flatnonzero(~np.any([each.in_lanes(count).data for each in open_], 0))
            inputs[name] += [rows[lane] for lane in outcome.lanes[kept]]
            expected[name] += result.in_lanes(count).data[kept].tolist()
    wrong = []
    for (name, rows), (_, type, body) in zip(results_of(text, inputs).items(), CASES, strict=True):
        type = parse_type(type)
        element = integer(type.size * type.width) if type.is_shaped else type
        ours = sem.Array.per_lane(element, expected[name])
        theirs = sem.Array.per_lane(integer(element.width), np.array(rows, object)[:, 0]).bitcast(element)
        same = sem.identical(ours, theirs).data
        if any(f"intr.{each}" in body for each in ("exp", "log", "sin", "cos", "tanh")):
            same = same | np.isclose(ours.data, theirs.data, 4e-7, 1e-44)
        assert len(same) >= lanes // 5, body
        wrong += [(body, inputs[name][at], ours.data[at], theirs.data[at]) for at in np.flatnonzero(~same)[:1]]
    assert not wrong, "\n".join(map(str, wrong))


def test_matrices_agree_with_the_runner():
    body = """
    %a = llvm.mlir.constant(dense<[1, 2, 3, 4, 5, 6]> : vector<6xi32>) : vector<6xi32>
    %t = llvm.intr.matrix.transpose %a {rows = 2 : i32, columns = 3 : i32} : vector<6xi32> into vector<6xi32>
    %m = llvm.intr.matrix.multiply %t, %a {lhs_rows = 3 : i32, lhs_columns = 2 : i32, rhs_columns = 3 : i32}
      : (vector<6xi32>, vector<6xi32>) -> vector<9xi32>
    %n = llvm.mlir.constant(4 : i64) : i64
    %p = llvm.alloca %n x vector<4xi32> : (i64) -> !llvm.ptr
    llvm.intr.matrix.column.major.store %m, %p, <stride=%n> {isVolatile = false, rows = 3 : i32, columns = 3 : i32}
      : vector<9xi32> to !llvm.ptr stride i64
    %l = llvm.intr.matrix.column.major.load %p, <stride=%n> {isVolatile = false, rows = 2 : i32, columns = 3 : i32}
      : vector<6xi32> from !llvm.ptr stride i64
    vector.print %t : vector<6xi32>
    vector.print %m : vector<9xi32>
    vector.print %l : vector<6xi32>
    """
    text = f"func.func @main() {{ {body} return }}"
    assert congrue.run(generic(text))[0].output == run_natively(text, flags=["--enable-matrix"]) != ""
