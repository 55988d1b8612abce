import numpy as np
import pytest

import congrue
from support import congrue as command
from support.runner import output_of

HALVE = """func.func @halve(%x: tensor<?xi8>, %y: tensor<?xi8>) -> tensor<?xi8> {
  %r = arith.shrui %x, %y : tensor<?xi8>
  return %r : tensor<?xi8> }"""

PRINTS = """func.func @main() {
  %v = arith.constant dense<[[1.5, -0.0], [1.0e20, 0.1]]> : vector<2x2xf32>
  %i = arith.constant -3 : i8
  %t = arith.constant true
  vector.print %v : vector<2x2xf32>
  vector.print %i : i8
  vector.print str "text\\n"
  vector.print %t : i1
  return }"""


def test_results_are_arrays_with_poison_masked():
    (done,) = congrue.run(HALVE, "halve", [[8, 8], np.array([1, 9])])
    assert done.passed
    assert done.results[0].tolist() == [4, None]


def test_printing_agrees_with_the_runner():
    assert congrue.run(PRINTS)[0].output == output_of(PRINTS)


def test_arguments_on_the_command_line():
    done = command("run", "-", "--arg", "[8, 8]", "--arg", "dense<[1, 9]> : tensor<2xi8>", stdin=HALVE)
    assert (done.returncode, done.stdout) == (0, "@halve -> [4, poison] : tensor<2xi8>\n")


@pytest.mark.parametrize(
    ("text", "options", "code", "message"),
    [
        (HALVE, [], 2, "no @main"),
        (HALVE, ["--function", "halv"], 2, "did you mean 'halve'"),
        (HALVE, ["--arg", "[1]"], 2, "takes 2 arguments"),
        (HALVE, ["--arg", "[1]", "--arg", "[[1]]"], 2, "does not fit"),
        (HALVE, ["--arg", "[1]", "--arg", "[1.5]"], 2, "no value of type"),
        (HALVE, ["--arg", "[1]", "--arg", "[1, 2]"], 1, "undefined behaviour"),
        ('func.func @main() { "my.op"() : () -> ()\n return }', [], 3, "my.op has no meaning"),
        ("func.func @main() { cf.br ^a\n ^a: cf.br ^a }", ["--fuel", "100"], 3, "still going"),
        ("func.func @main() { %x = }", [], 2, "<stdin>:1:"),
    ],
)
def test_exit_codes(text, options, code, message):
    done = command("run", "-", *options, stdin=text)
    assert done.returncode == code
    assert message in done.stderr


def test_every_chunk_runs_although_one_fails():
    chunk = """func.func @t() {{ %x = stablehlo.constant dense<1> : tensor<i32>
      check.expect_eq_const %x, dense<{}> : tensor<i32>
      return }}"""
    done = command("run", "-", "--split-input-file", stdin="\n// -----\n".join(map(chunk.format, (2, 1, 3))))
    assert done.returncode == 1
    assert done.stderr.count("failed") == 2
