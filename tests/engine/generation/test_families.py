"""What the fuzzer draws is mostly valid, has the ops that were asked for, and can be run."""

from functools import cache
from random import Random

import pytest

from congrue.engine.generation import mutation
from congrue.engine.generation.families import families
from congrue.engine.generation.steps.draft import STEPS
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.pipelines.commands import Command
from congrue.pipelines.faults import outputs
from support import tool

WITHOUT_STEPS = ("sampled", "complex", "StableHLO", "calls", "mixed")
DRAFTED = [name for name in families() if not name.startswith(WITHOUT_STEPS)]


def verified(texts, opt="mlir-opt"):
    return [each if isinstance(each, str) else "" for each in outputs(Command.of([tool(opt)]), texts, 100)]


@cache
def drawn():
    """A program for each op of each family with steps, as MLIR prints them."""
    random = Random(0)
    asked = [(name, op) for name in DRAFTED for op in families()[name].ops]
    return list(zip(asked, verified([families()[name].write(random, [op]) for name, op in asked])))


@pytest.mark.parametrize("family", DRAFTED)
def test_most_programs_are_valid(family):
    texts = [text for (name, _), text in drawn() if name == family]
    assert sum(map(bool, texts)) >= 0.7 * len(texts)


def test_nearly_every_step_writes_its_op():
    missing = {op for steps in STEPS.values() for op in steps} - {op for (_, op), text in drawn() if f'"{op}"' in text}
    assert len(missing) <= 8, missing


@pytest.mark.parametrize("family", [name for name in families() if name not in DRAFTED])
def test_the_other_families_are_valid(family):
    random, (_, ops, write) = Random(0), families()[family]
    opt = "iree-opt" if family == "StableHLO" else "mlir-opt"
    assert sum(map(bool, verified([write(random, random.choices(ops, k=3)) for _ in range(8)], opt))) >= 6


def test_a_seed_gives_one_program():
    for family in families().values():
        assert family.write(Random(1), family.ops[:3]) == family.write(Random(1), family.ops[:3])


def mutant(text, seed):
    module = parse(text)
    mutation.mutate(module, Random(seed))
    return print_module(module)


def test_many_mutants_are_new_and_valid():
    texts = [text for _, text in drawn()[::3] if text]
    mutants = verified([mutant(text, seed) for seed, text in enumerate(texts)])
    assert sum(bool(new) and new.strip() != old.strip() for old, new in zip(texts, mutants)) >= len(texts) / 2


def test_mutants_vary_in_every_respect_but_the_script():
    (seed,) = verified(
        [
            """
func.func @f(%x: tensor<6x4xi32>, %y: tensor<6x4xi32>) -> tensor<2x4xi32> {
  %c = arith.constant dense<7> : tensor<6x4xi32>
  %0 = arith.subi %x, %y : tensor<6x4xi32>
  %1 = arith.addi %0, %c : tensor<6x4xi32>
  %2 = tensor.extract_slice %1[1, 0] [2, 4] [1, 1] : tensor<6x4xi32> to tensor<2x4xi32>
  return %2 : tensor<2x4xi32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %six = transform.param.constant 6 : i32 -> !transform.param<i32>
    transform.yield
  }
}"""
        ]
    )
    mutants = list(filter(None, verified([mutant(seed, n) for n in range(300)])))
    script = '"transform.param.constant"() <{value = 6 : i32}> : () -> !transform.param<i32>'
    assert all(script in each for each in mutants)
    for wanted in (
        '"arith.subi"(%arg2, %arg1)',
        '"arith.muli"',
        "static_offsets = array<i64: 2, 0>",
        "static_strides = array<i64: 2, 1>",
        "tensor<6x4xi8>",
        "tensor<6x1xi32>",
        "-> (tensor<2x4xi32>, tensor<6x4xi32>)",
        "dense<0>",
        "#arith.overflow<nsw>",
    ):
        assert any(wanted in each for each in mutants), wanted
