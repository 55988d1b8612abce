"""A granted permission spares a program's tests for NaN and infinity, what feeds them, and its probes of rounding."""

import numpy as np
import pytest

import congrue
from congrue.engine.verification import Status

T, B = "tensor<2xf32>", "tensor<2xi1>"
CONSTANTS = """
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %inf = arith.constant 0x7F800000 : f32
  %largest = arith.constant 3.40282347E+38 : f32
"""
TENSOR_CONSTANTS = f"""
  %zero = stablehlo.constant dense<0.0> : {T}
  %one = stablehlo.constant dense<1.0> : {T}
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %inf = stablehlo.broadcast_in_dim %lowest, dims = [] : (tensor<f32>) -> {T}
"""
# Each makes %bad from %v.
SCALAR_TESTS = {
    "unequal to itself": "%bad = arith.cmpf une, %v, %v : f32",
    "unordered": "%bad = arith.cmpf uno, %v, %zero : f32",
    "isnan": "%bad = math.isnan %v : f32",
    "not finite": "%ok = math.isfinite %v : f32\n %true = arith.constant true\n %bad = arith.xori %ok, %true : i1",
    "not below infinity": "%size = math.absf %v : f32\n %bad = arith.cmpf uge, %size, %inf : f32",
    "beyond the largest": "%size = math.absf %v : f32\n %bad = arith.cmpf ugt, %size, %largest : f32",
    "difference with itself": "%gap = arith.subf %v, %v : f32\n %bad = arith.cmpf une, %gap, %zero : f32",
    "product with zero": "%gap = arith.mulf %v, %zero : f32\n %bad = arith.cmpf une, %gap, %zero : f32",
    "written twice": "%p = math.exp %v : f32\n %q = math.exp %v : f32\n %bad = arith.cmpf une, %p, %q : f32",
    "or too large": """%nan = math.isnan %v : f32\n %far = arith.cmpf ogt, %v, %one : f32
        %bad = arith.ori %nan, %far : i1""",
}
TENSOR_TESTS = {
    "unequal to itself": f"%bad = stablehlo.compare NE, %v, %v : ({T}, {T}) -> {B}",
    "not finite": f"%ok = stablehlo.is_finite %v : ({T}) -> {B}\n %bad = stablehlo.not %ok : {B}",
    "not above infinity": f"%ok = stablehlo.compare GT, %v, %inf : ({T}, {T}) -> {B}\n %bad = stablehlo.not %ok : {B}",
}
# Each makes %v from %x, in a way that a permission would reduce to a constant.
ERASABLE = ["%v = arith.subf %x, %x : f32", "%v = arith.mulf %x, %zero : f32", "%v = arith.divf %x, %x : f32"]


def scalar(*lines, result="%bad : i1", around=""):
    body = "\n".join(lines)
    return f"func.func @f(%x: f32) -> {result.split(' : ')[1]} {{{CONSTANTS}{body}\n return {result}\n}}\n{around}"


def tensor(*lines, result=f"%bad : {B}"):
    body = "\n".join(lines)
    return f"func.func @f(%x: {T}) -> {result.split(' : ')[1]} {{{TENSOR_CONSTANTS}{body}\n return {result}\n}}"


def value(program, x, **options):
    """What the program gives for x, once optimised."""
    text = congrue.optimize(program, **(options or {"fast_math": True})).text
    return np.asarray(congrue.run(text, "f", [np.float32(x)])[0].results[0]).tolist()


@pytest.mark.parametrize("feeder", ERASABLE)
@pytest.mark.parametrize("name", SCALAR_TESTS)
def test_a_scalar_test_sees_its_nan(name, feeder):
    program = scalar(feeder, SCALAR_TESTS[name])
    assert value(program, np.inf) and not value(program, 2)


@pytest.mark.parametrize("feeder", ["stablehlo.subtract %x, %x", "stablehlo.multiply %x, %zero"])
@pytest.mark.parametrize("name", TENSOR_TESTS)
def test_a_tensor_test_sees_its_nan(name, feeder):
    assert value(tensor(f"%v = {feeder} : {T}", TENSOR_TESTS[name]), [np.inf, 2]) == [True, False]


@pytest.mark.parametrize("total", [lambda x: (x - x).sum(), lambda x: (x * 0).sum(), lambda x: x @ np.zeros(2)])
def test_a_sum_of_zeros_tests_a_whole_tensor(total):
    pytest.importorskip("jax", reason="the jax extra is not installed")
    is_bad = congrue.jax.optimize(lambda x: total(x) != 0, fast_math=True)
    assert is_bad(np.float32([np.inf, 2])) and not is_bad(np.float32([3, 2]))


ROUTES = {
    "loop": """%c0 = arith.constant 0 : index\n %c1 = arith.constant 1 : index\n %n = arith.constant 100 : index
        %v, %last = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero, %b = %zero) -> (f32, f32) {
          %d = arith.subf %x, %x : f32
          scf.yield %b, %d : f32, f32
        }""",
    "branch": """%c = arith.cmpf ogt, %x, %one : f32
        cf.cond_br %c, ^first, ^join(%one : f32)
        ^first:
        %d = arith.subf %x, %x : f32
        cf.br ^join(%d : f32)
        ^join(%v: f32):""",
    "memory": """%m = memref.alloca() : memref<2xf32>\n %c = arith.cmpf olt, %x, %one : f32
        %i = arith.index_castui %c : i1 to index\n %c0 = arith.constant 0 : index
        %d = arith.subf %x, %x : f32
        memref.store %d, %m[%i] : memref<2xf32>
        %v = memref.load %m[%c0] : memref<2xf32>""",
    "callee": "%v = func.call @gap(%x) : (f32) -> f32",
}
FUNCTIONS = """
func.func @gap(%x: f32) -> f32 {
  %d = arith.subf %x, %x : f32
  return %d : f32
}
func.func @rejects(%v: f32) -> i1 {
  %bad = math.isnan %v : f32
  return %bad : i1
}"""


@pytest.mark.parametrize("skeleton", [False, True])
@pytest.mark.parametrize("name", ROUTES)
def test_a_nan_reaches_its_test_by_any_route(name, skeleton):
    program = scalar(ROUTES[name], "%bad = func.call @rejects(%v) : (f32) -> i1", around=FUNCTIONS)
    assert value(program, np.inf, fast_math=True, skeleton=skeleton)


def test_an_overflow_of_a_narrow_type_is_seen():
    lines = "%h = arith.truncf %x : f32 to f16", "%v = arith.extf %h : f16 to f32", "%bad = math.isinf %v : f32"
    assert value(scalar(*lines), 1e6)


def test_what_feeds_no_test_keeps_its_permissions():
    lines = "%bad = math.isnan %x : f32", "%v = arith.subf %x, %x : f32", "%r = arith.select %bad, %one, %v : f32"
    result = congrue.optimize(scalar(*lines, result="%r : f32"), fast_math=True, check=True)
    assert "isnan" in result.text and "subf" not in result.text


def test_flags_on_an_op_keep_their_meaning():
    flagged = scalar("%bad = arith.cmpf une, %x, %x fastmath<nnan> : f32")
    assert "cmpf" not in congrue.optimize(flagged, fast_math=True, check=True).text
    fed = scalar("%v = arith.subf %x, %x fastmath<nnan> : f32", SCALAR_TESTS["isnan"])
    assert "subf" not in congrue.optimize(fed, fast_math=True, check=True).text


def test_a_users_rule_does_not_drop_a_test():
    rule = "rule unguard needs nnan: arith.select(math.isnan(x), _, y) => y"
    program = scalar("%bad = math.isnan %x : f32", "%r = arith.select %bad, %one, %x : f32", result="%r : f32")
    assert value(program, np.nan, rules=rule, trust_rules=True, allow="nnan") == 1


def test_a_term_that_comes_under_a_test_later_is_spared():
    """The difference feeds no test as written, but it is what the tested quotient turns into."""
    rules = """rule turn: arith.divf(x, math.sin(y)) => arith.subf(x, y)
               rule erase needs nnan: arith.subf(x, y) => arith.negf(y)"""
    lines = "%s = arith.subf %x, %one : f32", "%n = math.sin %one : f32", "%v = arith.divf %x, %n : f32"
    program = scalar(*lines, SCALAR_TESTS["isnan"], result="%bad, %s : i1, f32").replace("-> i1, f32", "-> (i1, f32)")
    assert value(program, np.nan, rules=rules, trust_rules=True, default_rules=False, allow="nnan")


def test_why_not_names_the_test():
    result = congrue.optimize(scalar(ERASABLE[0], SCALAR_TESTS["isnan"]), fast_math=True)
    assert "tests this value for NaN" in str(result.why_not("subtract_float_from_self"))


@pytest.mark.parametrize("permissions", [{"fast_math": True}, {"allow": "nnan,ninf"}])
@pytest.mark.parametrize("name", SCALAR_TESTS)
def test_check_refutes_a_dropped_test(name, permissions):
    feeder, guarded = "%v = math.log %x : f32", "%r = arith.select %bad, %one, %zero : f32"
    source = scalar(feeder, SCALAR_TESTS[name], guarded, result="%r : f32")
    rest = "%bad = arith.cmpf ogt, %v, %one : f32" if name == "or too large" else "%bad = arith.constant false"
    assert (
        congrue.check(source, scalar(feeder, rest, guarded, result="%r : f32"), **permissions).status is Status.REFUTED
    )


@pytest.mark.parametrize("name", TENSOR_TESTS)
def test_check_refutes_an_erased_nan(name):
    source, target = (
        tensor(f"%v = stablehlo.{op}, %zero : {T}", TENSOR_TESTS[name]) for op in ("multiply %x", "add %zero")
    )
    assert congrue.check(source, target, fast_math=True).status is Status.REFUTED
    assert congrue.optimize(source, fast_math=True).check()


def test_check_refutes_a_dropped_test_that_puts_in_an_infinity():
    guard = f"{TENSOR_TESTS['unequal to itself'].replace('%v', '%x')}\n %e = stablehlo.select %bad, %inf, %x : {B}, {T}"
    source, target = (tensor(guard, f"%r = stablehlo.exponential {x} : {T}", result=f"%r : {T}") for x in ("%e", "%x"))
    assert congrue.check(source, target, fast_math=True).status is Status.REFUTED


def test_check_allows_regrouping_under_a_test():
    lines = [
        f"%two = stablehlo.add %one, %one : {T}",
        f"%p = stablehlo.multiply %x, %two : {T}",
        f"%v = stablehlo.multiply %p, %two : {T}",
        TENSOR_TESTS["not finite"],
    ]
    assert congrue.optimize(tensor(*lines), fast_math=True, check=True).text.count("multiply") == 1


def test_a_compensated_sum_keeps_its_correction():
    lines = "%s = arith.addf %one, %x : f32", "%got = arith.subf %s, %one : f32", "%lost = arith.subf %x, %got : f32"
    shared = scalar(*lines, result="%lost, %s : f32, f32").replace("-> f32, f32", "-> (f32, f32)")
    assert value(shared, 2**-30) == 2**-30
    assert "addf" not in congrue.optimize(scalar(*lines[:2], result="%got : f32"), fast_math=True).text


@pytest.mark.parametrize("again", ["%one, %x", "%x, %one"])
def test_a_sum_that_is_written_twice_keeps_its_correction(again):
    lines = "%s = arith.addf %one, %x : f32", "%got = arith.subf %s, %one : f32", "%lost = arith.subf %x, %got : f32"
    program = scalar(*lines, f"%t = arith.addf {again} : f32", result="%lost, %t : f32, f32")
    assert value(program.replace("-> f32, f32", "-> (f32, f32)"), 2**-30) == 2**-30


def test_a_correction_is_kept_under_a_product():
    pytest.importorskip("jax", reason="the jax extra is not installed")
    function = congrue.jax.optimize(lambda a, b, v: (((a + b) - a) @ v - b @ v, a + b), fast_math=True)
    ones = np.ones((8, 8), "f4")
    assert function(ones, ones * 2**-30, ones[0])[0].tolist() == [-(2**-27)] * 8


def test_a_split_into_halves_keeps_the_low_one():
    lines = "%h = arith.truncf %x : f32 to bf16", "%w = arith.extf %h : bf16 to f32", "%low = arith.subf %x, %w : f32"
    program = scalar(*lines, result="%low, %h : f32, bf16").replace("-> f32, bf16", "-> (f32, bf16)")
    assert value(program, 1 + 2**-12) == 2**-12
