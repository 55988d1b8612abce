"""What the folder writes, beside XLA and mpmath, and what it must leave alone."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax import lax

import congrue
from congrue.engine.heads import make_head
from congrue.engine.ir.constants import Constant, float_dtype
from congrue.engine.ir.types import parse_type, tensor
from congrue.engine.ops import lookup
from congrue.engine.semantics.folding import fold

BF16 = jnp.bfloat16
RANDOM = np.random.default_rng(0)
TERMS = RANDOM.random(1500)


def optimized(text):
    return congrue.optimize(text).text


def closed(function, *arguments):
    """The program of a JAX function with its arguments as constants."""
    # A plain `lower` would pass the larger ones as arguments.
    return jax.export.export(jax.jit(lambda: function(*map(jnp.asarray, arguments))))().mlir_module()


def plain_sum(x):
    return lax.reduce(x, np.zeros((), x.dtype), lax.add, (0,))


def pooled(x):
    return lax.reduce_window(x, np.zeros((), x.dtype), lax.add, (700,), (400,), "SAME")


def correlated(x):
    return lax.conv(x[None, None], x[None, None, :900], (300,), "VALID")


# The op that must go, the function and its arguments.
SUMS = {
    "bf16 sum": ("reduce", plain_sum, TERMS.astype(BF16)),
    "f16 sum": ("reduce", plain_sum, (TERMS * 8).astype("f2")),
    "long f32 sum": ("reduce", lambda: plain_sum(jnp.full(400_000, 0.3))),
    "bf16 product": ("dot_general", lambda x: x @ x, TERMS.astype(BF16)),
    "bf16 convolution": ("convolution", correlated, TERMS.astype(BF16)),
    "wide result": ("dot_general", lambda x: lax.dot(x, x, preferred_element_type="f4"), TERMS.astype(BF16)),
    "narrow result": (
        "dot_general",
        lambda x, y: lax.dot(x, y, preferred_element_type=BF16),
        np.float32([1.003, -0.99]),
        np.float32([500, 500]),
    ),
    "integer result": ("dot_general", lambda x: lax.dot(x, x, preferred_element_type="i4"), np.float32([1.5, 2.5])),
}


@pytest.mark.parametrize("name", SUMS)
def test_a_folded_sum_is_what_xla_gives(name):
    op, function, *arguments = SUMS[name]
    text, expected = optimized(closed(function, *arguments)), jax.jit(function)(*arguments)
    assert f"stablehlo.{op}" not in text
    (done,) = congrue.run(text)
    # XLA rounds once for each level of its tree.
    margin = 2 * float(jnp.finfo(expected.dtype).eps) if jnp.issubdtype(expected.dtype, jnp.floating) else 0
    np.testing.assert_allclose(np.float64(done.results[0]), np.float64(expected), margin)


def test_a_running_sum_does_not_stall():
    ones = np.ones(600, BF16)
    (done,) = congrue.run(jax.jit(lax.cumsum).lower(ones).as_text(), arguments=[ones])
    np.testing.assert_allclose(np.float64(done.results[0]), np.float64(lax.cumsum(ones)), 2**-7)


def test_a_complex_square_is_no_product():
    z = np.complex64([3e19 + 3e19j, 1.0001 + 1j, -2 + 0.5j])
    text = jax.jit(lambda z: (lax.square(z), z * z)).lower(z).as_text()
    (done,) = congrue.run(optimized(text), arguments=[z])
    np.testing.assert_array_equal(done.results[0], lax.square(z))
    assert not np.isfinite(done.results[1][0].real)


def test_complex_numbers_run_in_linalg_and_chlo():
    square = "tensor<2x2xcomplex<f32>>"
    z = np.complex64([[1 + 2j, 3j], [-1, 0.5 - 1j]])
    texts = [
        f"linalg.matmul ins(%z, %z : {square}, {square}) outs(%z : {square}) -> {square}",
        f'"chlo.constant_like"(%z) {{value = #complex.number<:f32 1.0, 0.5>}} : ({square}) -> {square}',
    ]
    for op, expected in zip(texts, (z + z @ z, np.full((2, 2), 1 + 0.5j))):
        text = f"func.func @main(%z: {square}) -> {square} {{ %r = {op}\n return %r : {square} }}"
        np.testing.assert_array_equal(congrue.run(text, arguments=[z])[0].results[0], expected)


def added_at(start, updates):
    numbers = lax.ScatterDimensionNumbers((0,), (), (0,))
    return lax.scatter_add(jnp.zeros(4), start, updates, numbers, mode="drop")


def sorted_by_first(keys, values):
    return lax.sort((keys, values), is_stable=False)[1]


def reduced_from(initial, combine):
    return lambda x: lax.reduce(x, initial, combine, (0,))


def convolved(kernel):
    return lax.conv(jnp.ones((1, 1, 3)), kernel[None, None], (1,), "SAME")


def converted(dtype):
    return lambda x: x.astype(dtype)


i32, f32 = np.int32, np.float32
# The op, a function, arguments on which its result is open, and arguments on which it is not.
OPEN = {
    "a window partly outside": ("scatter", added_at, (i32([3]), f32([1, 2])), (i32([2]), f32([1, 2]))),
    "two writes of one element": (
        "scatter",
        lambda at: jnp.zeros(3).at[at].set(jnp.array([1.0, 2.0])),
        [i32([1, 1])],
        [i32([1, 2])],
    ),
    "division by zero": ("divide", lax.div, (i32(7), i32(0)), (i32(7), i32(2))),
    "a quotient that overflows": ("divide", lax.div, (i32(-(2**31)), i32(-1)), (i32(-(2**31)), i32(2))),
    "remainder by zero": ("remainder", lax.rem, (i32([7, 1]), i32([0, 3])), (i32([7, 1]), i32([2, 3]))),
    "a float too large": ("convert", converted("i1"), [f32([128, 1])], [f32([127.9, -128.9])]),
    "a NaN as an integer": ("convert", converted("i4"), [f32([np.nan, 1])], [f32([2, 1])]),
    "a format without infinity": ("convert", converted(jnp.float8_e4m3fn), [f32([500, 1])], [f32([440, 1])]),
    "an unstable tie": ("sort", sorted_by_first, (i32([1, 1, 0]), i32([5, 6, 7])), (i32([2, 1, 0]), i32([5, 6, 7]))),
    "an initial value that counts": (
        "reduce",
        lambda x, first: lax.reduce(x, first, lax.add, (0,)),
        (i32([1, 2]), i32(5)),
        (i32([1, 2]), i32(0)),
    ),
    "an initial value that XLA skips": (
        "reduce",
        lambda x, first: lax.reduce(x, first, lax.add, (0,)),
        (i32([1]), i32(5)),
        (i32([1]), i32(0)),
    ),
    "a body with an order": ("reduce", reduced_from(0, lambda a, b: 2 * a + b), [i32([1, 2, 3])], [i32([0, 0, 0])]),
    "a window that stalls": ("reduce_window", pooled, [np.ones(1500, BF16)], [np.ones(200, BF16)]),
    "a narrow sum that drifts": ("reduce", plain_sum, [np.full(3001, 0.3, BF16)], [np.full(3072, 0.25, BF16)]),
    "a narrow sum of two dimensions": (
        "reduce",
        lambda x: lax.reduce(x, BF16(0), lax.add, (0, 1)),
        [np.ones((32, 32), BF16)],
        [np.ones((32, 4), BF16)],
    ),
    "a sum that rounds to -0": (
        "dot_general",
        lambda x, y: lax.dot(x, y),
        [f32([1e-30, 0]).astype(BF16), f32([-1e-12, 0]).astype(BF16)],
        [f32([2, 0]).astype(BF16), f32([-3, 0]).astype(BF16)],
    ),
    "a lone product of -0": ("dot_general", lambda x, y: lax.dot(x, y), [f32([0]), f32([-1])], [f32([0]), f32([1])]),
    "a zero quotient": ("divide", lax.div, np.complex64([[0], [-0.5]]), np.complex64([[3], [2]])),
    "cancellation": ("reduce", plain_sum, [f32([1e8, 1, -1e8])], [f32([3, 1, -4])]),
    "overflow on the way": ("reduce", plain_sum, [f32([3e38, 3e38, -3e38])], [f32([3e37, 3e37, -3e37])]),
    "infinity over padding": ("convolution", convolved, [f32([np.inf, 1, 1])], [f32([2, 1, 1])]),
    "a branch cut": (
        "power",
        lambda z: z ** np.complex64(0.3),
        [np.complex64([complex(-1, -0.0)])],
        [np.complex64([1])],
    ),
    "a complex infinity": ("multiply", lambda z: z * z, [np.complex64([3e19 + 3e19j])], [np.complex64([3 + 3j])]),
}


@pytest.mark.parametrize("name", OPEN)
def test_an_open_result_is_left_to_the_back_end(name):
    op, function, unsettled, settled = OPEN[name]
    assert f"stablehlo.{op}" in optimized(closed(function, *unsettled))
    text = optimized(closed(function, *settled))
    assert f"stablehlo.{op}" not in text
    (done,) = congrue.run(text)
    np.testing.assert_array_equal(done.results[0], jax.jit(function)(*settled))


def of_constant(value, type, op):
    return f"func.func @f() -> {type} {{ %c = arith.constant {value}\n %r = {op}\n return %r : {type} }}"


PAD = "low[1] high[0] { ^bb0(%i: index): %z = arith.constant 0 : i8  tensor.yield %z : i8 } : tensor<2xi8> to "
LEFT_ALONE = {
    "arith.truncf": of_constant("0.0 : f32", "f8E8M0FNU", "arith.truncf %c : f32 to f8E8M0FNU"),
    "arith.subf": of_constant("2.0 : f8E8M0FNU", "f8E8M0FNU", "arith.subf %c, %c : f8E8M0FNU"),
    "arith.mulf": of_constant("4.0 : f4E2M1FN", "f4E2M1FN", "arith.mulf %c, %c : f4E2M1FN"),
    "nofold": of_constant("dense<[1, 2]> : tensor<2xi8>", "tensor<3xi8>", f"tensor.pad %c nofold {PAD}tensor<3xi8>"),
    "arith.negf": of_constant(
        "dense_resource<__elided__> : tensor<2xf32>", "tensor<2xf32>", "arith.negf %c : tensor<2xf32>"
    ),
}


@pytest.mark.parametrize("kept", LEFT_ALONE)
def test_what_has_no_agreed_value_stays(kept):
    assert kept in optimized(LEFT_ALONE[kept])


def test_a_zero_that_its_format_lacks_does_not_become_nan():
    text = '%c = "arith.constant"() <{value = 0.0 : f8E8M0FNU}> : () -> f8E8M0FNU'
    text = f'"func.func"() <{{function_type = () -> f8E8M0FNU, sym_name = "f"}}> ({{ {text}\n'
    assert "0xFF" not in optimized(text + '"func.return"(%c) : (f8E8M0FNU) -> () }) : () -> ()')


def folded(name, element, *values):
    type = tensor((), parse_type(element))
    operands = [Constant.of(type, np.asarray(each, float_dtype(type.element))) for each in values]
    found = fold(make_head(lookup(name), {}, [type] * len(values)), operands)
    return found and complex(found[0].array()), [each.array().item() for each in operands]


FUNCTIONS = {
    "stablehlo.log_plus_one": lambda x: mpmath.log(1 + x),
    "stablehlo.exponential_minus_one": lambda x: mpmath.exp(x) - 1,
    "stablehlo.logistic": lambda x: mpmath.exp(x) / (1 + mpmath.exp(x)),
    "stablehlo.rsqrt": lambda x: x**-0.5,
    "stablehlo.log": mpmath.log,
    "stablehlo.tan": lambda x: mpmath.sin(x) / mpmath.cos(x),
    "stablehlo.tanh": lambda x: mpmath.sinh(x) / mpmath.cosh(x),
    "chlo.atanh": lambda x: (mpmath.log(1 + x) - mpmath.log(1 - x)) / 2,
    "chlo.lgamma": lambda x: mpmath.log(abs(mpmath.gamma(x))),
    "chlo.digamma": mpmath.digamma,
    "chlo.erfc": lambda x: 1 - mpmath.erf(x),
}
HARD = [1e-20, 3e-9, 0.3, 0.6, 1 - 1e-7, 1 + 1e-7, 1.4616321, np.pi / 2, 1.9999999, -2.4570247, -5e-11, -12.0, 9.5]


@pytest.mark.parametrize("element", ["f16", "f32", "f64", "complex<f32>", "complex<f64>"])
def test_a_folded_function_is_within_one_ulp(element):
    is_complex, info, count = "complex" in element, np.finfo(float_dtype(parse_type(element))), 0
    values = [complex(a, b) for a in HARD for b in (1e-20, 1e-5, 0.8)] if is_complex else HARD
    for name, function in FUNCTIONS.items():
        for value in values if not is_complex or "complex" in lookup(name).takes else ():
            found, (argument,) = folded(name, element, value)
            if found is not None and np.isfinite(found):
                count += 1
                with mpmath.workprec(500):
                    exact = complex(function(mpmath.mpmathify(argument)))
                for ours, wanted in ((found.real, exact.real), (found.imag, exact.imag)):
                    assert abs(ours - wanted) <= np.spacing(info.dtype.type(abs(ours))), (name, argument)
    assert count > 50


def test_a_small_real_part_survives_log1p():
    assert folded("stablehlo.log_plus_one", "complex<f32>", 1e-25 + 1e-25j)[0] == np.complex64(1e-25 + 1e-25j)


WIDE = "dense<[3, 5]> : tensor<2xi8000>"
SPLAT = "tensor<1000000000xcomplex<f32>>"
HUGE = {
    "power": of_constant("-3 : i40000", "i40000", "math.ipowi %c, %c : i40000"),
    "product": of_constant("-3 : i16000000", "i16000000", "arith.muli %c, %c : i16000000"),
    "powers": of_constant(
        "dense<9223372036854775807> : tensor<i8000>", "tensor<i8000>", "math.ipowi %c, %c : tensor<i8000>"
    ),
    "shift": of_constant("15999990 : i16000000", "i16000000", "arith.shli %c, %c : i16000000"),
    "complex splat": of_constant(f"dense<(1.0, 2.0)> : {SPLAT}", SPLAT, f"stablehlo.add %c, %c : {SPLAT}"),
    "ones": of_constant(WIDE, "tensor<2xi8000>", "math.ctpop %c : tensor<2xi8000>"),
    "empty iota": of_constant(
        "0 : i8", "tensor<0x4000000000xi32>", "stablehlo.iota dim = 1 : tensor<0x4000000000xi32>"
    ),
    "padding": closed(lambda x: lax.reduce_window(x, 0.0, lax.add, (2,), (10**8,), [(0, 2 * 10**8)]), f32([1, 2])),
    "sort": closed(jnp.sort, RANDOM.random(2000, "f4")),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it limits memory and processor time")
def test_folding_keeps_within_time_and_memory():
    script = """import resource, sys, congrue
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for text in sys.stdin.read().split("// -----"):
    congrue.optimize(text)
assert int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) < 1 << 20
"""
    subprocess.run([sys.executable, "-c", script], input="// -----".join(HUGE.values()), text=True, check=True)


def test_a_long_product_of_doubles_does_not_drift():
    type = "tensor<30000xf64>"
    text = optimized(f"""func.func @main() -> tensor<f64> {{
      %a = stablehlo.constant dense<0.1> : {type}
      %b = stablehlo.constant dense<0.7> : {type}
      %r = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0] : ({type}, {type}) -> tensor<f64>
      return %r : tensor<f64> }}""")
    assert "dot_general" not in text
    assert congrue.run(text)[0].results[0] == pytest.approx(30000 * (0.1 * 0.7), rel=1e-15, abs=0)


def test_a_window_of_one_element_keeps_its_initial_value():
    text = jax.jit(lambda x: lax.reduce_window(x, i32(5), lax.add, (1,), (1,))).lower(i32([1, 2])).as_text()
    assert "stablehlo.reduce(" not in optimized(text)
