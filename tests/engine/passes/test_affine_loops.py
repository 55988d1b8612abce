"""Affine loops, branches and accesses: the interpreter and the optimiser against MLIR's own lowering."""

import random
import subprocess

import numpy as np

import congrue
from support import tool


def nest(seed):
    draw = random.Random(seed)
    low, high, step, shift = draw.randint(-2, 2), draw.randint(0, 5), draw.randint(1, 3), draw.randint(0, 3)
    test = draw.choice(["d - s >= 0", "d mod 2 == 0", "d floordiv 2 - 1 == 0, s - d >= 0", "s - 2 >= 0"])
    return f"""func.func @f{seed}(%m: memref<8xi8>, %x: i8) -> (i8, memref<8xi8>) {{
      %k = arith.constant {shift} : index
      %r:2 = affine.for %i = max affine_map<()[s] -> ({low}, s - 2)>()[%k] to {high} step {step}
          iter_args(%a = %x, %b = %x) -> (i8, i8) {{
        %j = affine.apply affine_map<(d)[s] -> ((d + s) mod 8)>(%i)[%k]
        %v = affine.load %m[%j] : memref<8xi8>
        affine.for %n = affine_map<(d) -> (d ceildiv 2 + 1)>(%i) to min affine_map<(d) -> (d + 3, 8)>(%i) {{
          affine.if affine_set<(d)[s] : ({test})>(%n)[%k] {{
            affine.store %a, %m[%n] : memref<8xi8>
          }}
        }}
        %w = affine.load %m[%j] : memref<8xi8>
        %sum = arith.addi %{draw.choice("vw")}, %{draw.choice("ab")} : i8
        affine.yield %sum, %{draw.choice("abw")} : i8, i8
      }}
      return %r#{draw.randrange(2)}, %m : i8, memref<8xi8>
    }}"""


def outcome(text, function, arguments):
    (run,) = congrue.run(text, function, arguments)
    return [np.asarray(each).tolist() for each in run.results]


def test_the_optimised_nest_does_what_the_lowered_one_does():
    text = "\n".join(map(nest, range(8)))
    lowered = subprocess.check_output([tool("mlir-opt"), "-lower-affine"], input=text, text=True)
    optimised = congrue.optimize(text).text
    assert "affine." not in lowered and "affine.apply" not in optimised
    arguments = [np.array([3, -7, 20, 11, 90, -45, 64, 5], "i1"), 33]
    for seed in range(8):
        expected, *others = (outcome(each, f"f{seed}", arguments) for each in (lowered, text, optimised))
        assert others == [expected, expected]
