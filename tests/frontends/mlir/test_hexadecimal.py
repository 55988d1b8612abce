"""Constants in hexadecimal mean to Congrue what they do to MLIR, and come out in a form that every version reads."""

import random
import re
import subprocess

import numpy as np
import pytest

import congrue
from congrue import mlir
from congrue.engine.errors import InputError
from congrue.engine.ir.constants import parse_constant
from congrue.mlir.converter import default_converter
from support import tool

MASK = np.random.default_rng(0).integers(0, 2, (3, 5, 9), np.uint8)
SPELLINGS = {
    "list": str(MASK.astype(bool).tolist()).lower(),
    "packed": f'"0x{np.packbits(MASK, bitorder="little").tobytes().hex()}"',
    "bytes": f'"0x{MASK.tobytes().hex()}"',
    "full bytes": f'"0x{(MASK * 254).tobytes().hex()}"',
}
MASKS = """
memref.global "private" constant @g : memref<3x5x9xi1> = dense<{0}>
func.func @f() -> (tensor<3x5x9xi1>, vector<3x5x9xi1>) attributes {{mask = dense<{0}> : tensor<3x5x9xi1, "code">}} {{
  %t = arith.constant dense<{0}> : tensor<3x5x9xi1>
  %v = arith.constant dense<{0}> : vector<3x5x9xi1>
  return %t, %v : tensor<3x5x9xi1>, vector<3x5x9xi1>
}}"""


@pytest.fixture(params=["iree-opt", "mlir-opt"])
def converter(request):
    return tool("mlir-opt") if request.param == "mlir-opt" else None


def as_read_by(program, text):
    flags = ["--mlir-print-elementsattrs-with-hex-if-larger=-1", "--allow-unregistered-dialect"]
    return subprocess.check_output([program, *flags], input=text, text=True)


def holding(attribute):
    return f'"test.op"() {{value = {attribute}}} : () -> ()\n'


def assert_both_versions_read(text, expected):
    for program in (tool("mlir-opt"), *default_converter().command):
        assert as_read_by(program, text) == as_read_by(program, expected)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_mask_passes_between_versions(converter, spelling, generic):
    text = mlir.write(mlir.read(MASKS.format(SPELLINGS[spelling]), mlir_opt=converter), generic)
    assert_both_versions_read(text, MASKS.format(SPELLINGS["list"]))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_generic_input_needs_no_converter_for_it(spelling):
    text = mlir.write(mlir.read(holding(f"dense<{SPELLINGS[spelling]}> : tensor<3x5x9xi1>")))
    assert_both_versions_read(text, holding(f"dense<{SPELLINGS['list']}> : tensor<3x5x9xi1>"))
    assert ((parse_constant(f"dense<{SPELLINGS[spelling]}> : tensor<3x5x9xi1>").array() != 0) == MASK).all()


def test_a_folded_mask_is_read_by_jaxlib():
    jax_mlir = pytest.importorskip("jax.interpreters.mlir", reason="the jax extra is not installed")
    folded = congrue.optimize(f"""func.func @f() -> tensor<3x5x9xi1> {{
      %c = stablehlo.constant dense<{SPELLINGS["packed"]}> : tensor<3x5x9xi1>
      %r = stablehlo.not %c : tensor<3x5x9xi1>
      return %r : tensor<3x5x9xi1>
    }}""")
    assert folded.after.ops == 0
    with jax_mlir.make_ir_context():
        printed = str(jax_mlir.ir.Module.parse(folded.text))
    assert (1 - MASK).tobytes().hex() in printed


@pytest.mark.parametrize(
    "attribute",
    [
        f"dense<{[1, 0, 0] * 40}> : tensor<120xui1>",
        f"dense<{[-1, 0, 0] * 40}> : tensor<120xsi1>",
        f"sparse<{[[n, 1] for n in range(120)]}, {[1, 0, 0] * 40}> : tensor<120x2xi1>",
        f"dense<{[1, -2, 0] * 40}> : tensor<120xi2>",
        f"dense<{[1, -2, 7] * 40}> : tensor<120xi16>",
        f"dense<{[1.5, -2.0, 0.0] * 40}> : tensor<120xf4E2M1FN>",
        f"dense<{[(1, 0), (0, 0), (1, 1)] * 40}> : tensor<120xcomplex<i1>>",
    ],
    ids=lambda attribute: attribute.rpartition(" ")[2],
)
def test_relatives_pass_between_versions(converter, attribute):
    text = f"module {{ {holding(attribute)} }}"
    assert_both_versions_read(mlir.write(mlir.read(text, mlir_opt=converter)), text)


@pytest.mark.parametrize(("digits", "value"), [("01", "true"), ("FF", "true"), ("00", "false")])
def test_a_splat_of_either_version(converter, digits, value):
    text, expected = (f"module {{ {holding(f'dense<{each}> : tensor<20xi1>')} }}" for each in (f'"0x{digits}"', value))
    assert_both_versions_read(mlir.write(mlir.read(text, mlir_opt=converter)), expected)


def test_the_converter_decides_what_one_byte_means(converter):
    text = "module { " + holding('dense<"0x01"> : tensor<4xi1>') + "}"
    meant = as_read_by(converter or default_converter().command[0], text)
    assert_both_versions_read(mlir.write(mlir.read(text, mlir_opt=converter)), meant)


def test_data_of_the_wrong_size_is_located():
    with pytest.raises(congrue.InputError, match="size is invalid") as raised:
        mlir.read(MASKS.format(SPELLINGS["packed"]).replace("vector<3x5x9xi1>", "vector<3x5x19xi1>"))
    assert raised.value.line == 5


@pytest.mark.parametrize(
    ("digits", "type"),
    [
        ("FF", "4xi4"),
        ("F10F", "2xi4"),
        ("F101", "2xui4"),
        ("FE0205", "3xi2"),
        ("FFFF01F0", "2xi12"),
        ("F202", "2xf4E2M1FN"),
        ("CC2C", "2xf6E3M2FN"),
        ("0000803F000000C0", "3xcomplex<f32>"),
        ("0000803F", "3xf32"),
        ("02", "1xi1"),
    ],
)
def test_spare_bits_and_splats_are_read_as_mlir_reads_them(digits, type):
    attribute = f'dense<"0x{digits}"> : tensor<{type}>'
    printed = re.search(r"value = (.*)}", as_read_by(tool("mlir-opt"), holding(attribute)))[1]
    assert parse_constant(attribute).is_decoded
    assert parse_constant(attribute) is parse_constant(printed)


WEIGHT = random.Random(0).randbytes(4 * 20_000).hex().upper()


def weights(*digits, type="tensor<20000xi32>", after=""):
    lines = [f'  %w{n} = arith.constant dense<"0x{each}"> : {type}{after}' for n, each in enumerate(digits)]
    uses = [f'  "my.use"(%w{n}) : ({type}) -> ()' for n in range(len(digits))]
    return "\n".join(["func.func @f() {", *lines, *uses, "  return", "}"])


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        weights(WEIGHT, WEIGHT[::-1], WEIGHT),
        weights(WEIGHT.lower()),
        weights("01000000" * 20_000),
        weights(WEIGHT).replace('"my.use"(%w0)', '"my.use"(%w0) {a = dense_resource<congrue_weight_0> : tensor<1xi8>}'),
    ],
    ids=["several", "lower case", "splat", "a name like ours"],
)
def test_a_weight_that_is_set_aside_comes_out_as_the_converter_would_give_it(text, generic, monkeypatch):
    written = mlir.write(mlir.read(text), generic)
    monkeypatch.setattr("congrue.mlir.weights.SHORTEST", 10**9)
    assert written == mlir.write(mlir.read(text), generic)


@pytest.mark.parametrize("text", [weights(WEIGHT[2:]), weights("G" + WEIGHT[1:]), weights(WEIGHT, after=" ?")])
def test_a_mistake_in_or_after_a_weight_keeps_its_place(text, monkeypatch):
    def message():
        with pytest.raises(InputError) as caught:
            mlir.read(text)
        return str(caught.value)

    said = message()
    monkeypatch.setattr("congrue.mlir.weights.SHORTEST", 10**9)
    assert said == message()
