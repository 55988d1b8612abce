"""The sizes that are drawn for dynamic, bounded and unranked arguments."""

from random import Random

import pytest

import congrue
from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import index_width
from congrue.engine.verification.inputs import PATTERNS, InputSpace
from congrue.engine.verification.programs import Program, Scope
from support.pairs import REFUTED, judged


def space(*types):
    arguments = ", ".join(f"%a{number}: {type}" for number, type in enumerate(types))
    module = parse(
        f'"func.func"() <{{sym_name = "f", function_type = ({", ".join(types)}) -> ()}}> '
        f'({{ ^bb0({arguments}): "func.return"() : () -> () }}) : () -> ()'
    ).op
    program = Program(module.symbols()["f"], Scope(module))
    return InputSpace(program, program)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("type", ["tensor<?xf32>", "tensor<*xcomplex<f32>>", "tensor<?xi8, #vendor.layout>"])
def test_a_few_draws_give_equal_sizes_unequal_ones_one_and_zero(type, seed):
    drawn = [space(type, type).patterned(pattern, Random(seed)).shapes for pattern in range(PATTERNS)]
    assert any(a == b and min(a) > 1 for a, b in drawn)
    assert any(a != b and min(a + b) > 1 for a, b in drawn)
    assert any(a != b and 1 in a + b for a, b in drawn)
    assert any(0 in a for a, _ in drawn)


def test_a_bounded_size_keeps_to_its_bound():
    bounded, random = space("tensor<?x?xf32, #stablehlo.bounds<3, ?>>"), Random(0)
    layouts = [bounded.patterned(pattern, random) for pattern in range(PATTERNS)]
    layouts += [bounded.layout(random, (9,)) for _ in range(30)]
    layouts += [bounded.near(each, random) for each in layouts]
    assert max(each.shapes[0][0] for each in layouts) == 3 < max(each.shapes[0][1] for each in layouts)


@pytest.mark.parametrize("limit", [37, 700])
@pytest.mark.parametrize("capped", ["arith.minui %n, %k : index", "affine.min affine_map<(n) -> (n, LIMIT)>(%n)"])
def test_sizes_lie_around_the_numbers_in_the_program(limit, capped):
    size = "%z = arith.constant 0 : index; {} = tensor.dim %x, %z : tensor<?x?xf32>".format
    constant = f"%k = arith.constant {limit} : index;" * ("%k" in capped)
    target = f"{size('%n')}; {constant} %r = {capped.replace('LIMIT', str(limit))}"
    assert judged("%x: tensor<?x?xf32>", "index", size("%r"), target).status is REFUTED


def test_quantised_arithmetic_is_not_judged():
    type = "tensor<4x!quant.uniform<i8:f32, 0.5:3>>"
    twice = "%a = stablehlo.negate %x : $T; %r = stablehlo.negate %a : $T"
    assert judged("%x: $T", type, twice, "%r = stablehlo.reshape %x : ($T) -> $T").exit_code == 3


def test_many_dynamic_sizes_stay_small():
    type = f"tensor<{'?x' * 24}i8>"
    program = f"func.func @f(%x: {type}) -> {type} {{{{ %r = arith.{{}} %x, %x : {type}  return %r : {type} }}}}".format
    assert congrue.check(program("subi"), program("xori"), effort=0.1)


@pytest.mark.parametrize(("size", "status"), [(1 << 24, "tested"), (1 << 62, "cannot judge")])
def test_the_sizes_of_an_empty_tensor_still_fit_an_index(size, status):
    type = f"tensor<?x0x{size}xi8>"
    header = f"func.func @f(%x: {type}) -> i1 {{"
    source = f"""{header}
      %zero = arith.constant 0 : index
      %size = arith.constant {size} : index
      %rows = tensor.dim %x, %zero : {type}
      %all = arith.muli %rows, %size : index
      %r = arith.cmpi sge, %all, %zero : index
      return %r : i1 }}"""
    assert congrue.check(source, f"{header} %r = arith.constant true return %r : i1 }}", effort=0.05).status == status


def test_drawn_sizes_have_a_product_that_fits_an_index():
    drawn = space(f"tensor<?x?x0x{1 << 28}xi8>")
    with index_width(32):
        assert drawn.bounded([(3, 5, 0, 1 << 28)]) == [(3, 2, 0, 1 << 28)]
