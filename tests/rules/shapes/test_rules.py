"""What the rules for shapes leave of whole programs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import congrue
from support import congrue as command
from support import shared_files, tool

CASES = Path(__file__).with_name("simplifications.mlir").read_text().split("// -----")
UNCOUNTED = ("builtin.module", "func.func", "func.return", "tensor.yield", "arith.constant")


def ops_left(text, **options):
    names = re.findall(r'"(\w+\.\w+)"\(', congrue.optimize(text, generic=True, **options).text)
    return [name for name in names if name not in UNCOUNTED]


@pytest.mark.parametrize("case", CASES, ids=lambda case: re.search(r"@(\w+)", case)[1])
def test_ops_left(case):
    assert len(ops_left(case)) == int(re.search(r"LEFT: (\d+)", case)[1])


@pytest.mark.parametrize("path", shared_files("cases/reference/unranked-tensor-lowering.mlir"))
def test_unranked_lowering_passes_its_run_line(path):
    done = command("opt", path)
    checked = subprocess.run([tool("FileCheck"), path], input=done.stdout, capture_output=True, text=True)
    assert (done.returncode, checked.returncode) == (0, 0), done.stderr + checked.stderr


def unranked_chain(length):
    """Elementwise ops on an unranked tensor, each lowered on its own: flatten, compute, restore the shape."""
    steps = [
        f"""
        %shape{n} = shape.shape_of %x{n} : tensor<*xf32> -> tensor<?xindex>
        %size{n} = shape.num_elements %shape{n} : tensor<?xindex> -> index
        %length{n} = tensor.from_elements %size{n} : tensor<1xindex>
        %flat{n} = tensor.reshape %x{n}(%length{n}) : (tensor<*xf32>, tensor<1xindex>) -> tensor<?xf32>
        %k{n} = arith.constant {n + 2}.5 : f32
        %splat{n} = tensor.splat %k{n}[%size{n}] : tensor<?xf32>
        %y{n} = arith.{("addf", "mulf")[n % 2]} %flat{n}, %splat{n} : tensor<?xf32>
        %x{n + 1} = tensor.reshape %y{n}(%shape{n}) : (tensor<?xf32>, tensor<?xindex>) -> tensor<*xf32>"""
        for n in range(length)
    ]
    return f"func.func @f(%x0: tensor<*xf32>) -> tensor<*xf32> {{{''.join(steps)}\nreturn %x{length} : tensor<*xf32> }}"


def test_a_chain_of_200_unranked_ops_keeps_two_reshapes():
    left = ops_left(unranked_chain(200))
    assert [left.count(name) for name in ("tensor.reshape", "shape.shape_of", "shape.num_elements")] == [2, 1, 1]
    assert len(left) == 2 * 200 + 5


@pytest.mark.parametrize(("name", "imported"), [("product_in_another_order", False), ("distributed_product", True)])
def test_sympy_is_imported_only_for_sizes_that_are_spelled_differently(name, imported):
    script = "import sys, congrue; congrue.optimize(sys.stdin.read()); print('sympy' in sys.modules)"
    case = next(each for each in CASES if f"@{name}(" in each)
    done = subprocess.run([sys.executable, "-c", script], input=case, capture_output=True, text=True)
    assert done.stdout.strip() == str(imported), done.stderr


def test_a_complex_element_folds_to_a_complex_constant():
    text = """func.func @f() -> complex<f32> {
        %t = arith.constant dense<(1.5, -0.0)> : tensor<complex<f32>>
        %r = tensor.extract %t[] : tensor<complex<f32>>
        return %r : complex<f32> }"""
    folded = congrue.optimize(text).text
    assert "complex.constant [1.500000e+00 : f32, -0.000000e+00 : f32]" in folded
    assert congrue.optimize(folded).text == folded


@pytest.mark.parametrize("literal", ["0x7FC00001", "-0.000000e+00", '"0x' + "0000803F00000040" * 7500 + '"'], ids=len)
def test_a_large_constant_is_reshaped_bit_for_bit(literal):
    text = f"""func.func @f() -> tensor<100x150xf32> {{
        %c = arith.constant dense<{literal}> : tensor<15000xf32>
        %r = tensor.expand_shape %c [[0, 1]] output_shape [100, 150] : tensor<15000xf32> into tensor<100x150xf32>
        return %r : tensor<100x150xf32> }}"""
    folded = congrue.optimize(text).text
    assert f"dense<{literal}> : tensor<100x150xf32>" in folded and "expand_shape" not in folded


def test_a_tensor_of_vectors_is_left_alone():
    text = """func.func @f() -> (tensor<2xvector<2xi8>>, vector<2xi8>) {
        %c0 = arith.constant 0 : index
        %v = arith.constant dense<[1, 2]> : vector<2xi8>
        %t = tensor.from_elements %v, %v : tensor<2xvector<2xi8>>
        %e = tensor.extract %t[%c0] : tensor<2xvector<2xi8>>
        return %t, %e : tensor<2xvector<2xi8>>, vector<2xi8> }"""
    assert ops_left(text) == ["tensor.from_elements", "tensor.extract"]


def test_a_tile_of_a_tile_stays_where_it_is_written_back():
    text = """func.func @f(%x: tensor<9xf32>) -> tensor<6xf32> {
        %outer = tensor.extract_slice %x[1] [6] [1] : tensor<9xf32> to tensor<6xf32>
        %inner = tensor.extract_slice %outer[2] [3] [1] : tensor<6xf32> to tensor<3xf32>
        %negated = arith.negf %inner : tensor<3xf32>
        %r = tensor.insert_slice %negated into %outer[2] [3] [1] : tensor<3xf32> into tensor<6xf32>
        return %r : tensor<6xf32> }"""
    assert "tensor<6xf32> to tensor<3xf32>" in congrue.optimize(text).text


def test_a_cast_that_does_not_pay_spoils_no_other_rewrite():
    text = """func.func @f(%x: tensor<8xf32>, %n: index) -> index {
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      scf.for %i = %c1 to %n step %c1 {
        %part = tensor.extract_slice %x[%i] [%c2] [1] : tensor<8xf32> to tensor<?xf32>
        func.call @use(%part) : (tensor<?xf32>) -> ()
      }
      %same = arith.muli %n, %c1 : index
      return %same : index
    }
    func.func private @use(tensor<?xf32>)"""
    assert ops_left(text) == ["scf.for", "tensor.extract_slice", "func.call", "scf.yield"]


def test_splats_of_scalable_vectors_fold():
    text = """func.func @f() -> vector<[4]xi64> {
      %three = arith.constant dense<3> : vector<[4]xi32>
      %product = arith.muli %three, %three : vector<[4]xi32>
      %r = arith.extsi %product : vector<[4]xi32> to vector<[4]xi64>
      return %r : vector<[4]xi64>
    }"""
    assert "dense<9> : vector<[4]xi64>" in congrue.optimize(text).text


def test_a_negative_padding_does_not_become_static():
    """It is undefined behaviour as an operand, and not valid MLIR as an attribute."""
    text = """func.func @f(%x: tensor<8xi8>, %v: i8) -> tensor<?xi8> {
      %less = arith.constant -1 : index
      %r = tensor.pad %x low[%less] high[0] { ^bb0(%i: index): tensor.yield %v : i8 } : tensor<8xi8> to tensor<?xi8>
      return %r : tensor<?xi8>
    }"""
    assert "low[%c-1]" in congrue.optimize(text).text


def test_no_constant_of_unsigned_elements_is_made():
    text = """func.func @f() -> tensor<2xui8> {
      %signless = arith.constant dense<[1, -1]> : tensor<2xi8>
      %r = tensor.bitcast %signless : tensor<2xi8> to tensor<2xui8>
      return %r : tensor<2xui8>
    }"""
    assert ops_left(text) == ["tensor.bitcast"]
