"""A long-lived process keeps nothing of the programs that it has seen."""

import gc
import random
import threading

import pytest

import congrue
from congrue.engine import heads, memory
from congrue.engine.ir import constants, types
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.parser import parse

WEIGHT = 8000  # bytes


def program(seed: int) -> str:
    """With a weight, a shape, and a number in a reducer that no other seed has. The reversals fold away."""
    size = WEIGHT // 4 + seed
    type, scalar = f"tensor<{size}xi32>", "tensor<i32>"
    reverse = f"<{{dimensions = array<i64: 0>}}> : ({type}) -> {type}"
    return f"""
"func.func"() <{{sym_name = "f", function_type = ({type}, {scalar}) -> ({type}, {scalar})}}> ({{
^bb0(%x: {type}, %init: {scalar}):
  %w = "stablehlo.constant"() <{{value = dense<"0x{random.Random(seed).randbytes(4 * size).hex()}"> : {type}}}>
    : () -> {type}
  %a = "stablehlo.reverse"(%x) {reverse}
  %b = "stablehlo.reverse"(%a) {reverse}
  %c = "stablehlo.subtract"(%b, %w) : ({type}, {type}) -> {type}
  %d = "stablehlo.slice"(%w) <{{start_indices = array<i64: 0>, limit_indices = array<i64: 2>, strides = array<i64: 1>}}>
    : ({type}) -> tensor<2xi32>
  %e = "stablehlo.reduce"(%d, %init) <{{dimensions = array<i64: 0>}}> ({{
  ^bb0(%p: {scalar}, %q: {scalar}):
    %k = "stablehlo.constant"() <{{value = dense<{1000 + seed}> : {scalar}}}> : () -> {scalar}
    %r = "stablehlo.xor"(%p, %q) : ({scalar}, {scalar}) -> {scalar}
    %s = "stablehlo.xor"(%r, %k) : ({scalar}, {scalar}) -> {scalar}
    "stablehlo.return"(%s) : ({scalar}) -> ()
  }}) : (tensor<2xi32>, {scalar}) -> {scalar}
  "func.return"(%c, %e) : ({type}, {scalar}) -> ()
}}) : () -> ()"""


def optimize(seed: int) -> None:
    assert "reverse" not in str(congrue.optimize(program(seed)))


def check(seed: int) -> None:
    assert congrue.check(program(seed), program(seed).replace("(%b, %w)", "(%w, %b)")).status == "refuted"


def run(seed: int) -> None:
    assert congrue.run(program(seed), "f", [1, 2])


def census() -> tuple[int, ...]:
    """An interned object goes only after the table's entry for what holds it, so one collection is too few."""
    while gc.collect():
        pass
    ops = sum(type(each) is Op for each in gc.get_objects())
    return ops, len(types._interned), len(heads._interned), len(constants._interned), threading.active_count()


@pytest.mark.parametrize("work", [optimize, check, run])
def test_nothing_of_a_program_outlives_its_run(work):
    work(0)
    before = census()
    for seed in range(1, 3):
        work(seed)
    assert all(now <= then for now, then in zip(census(), before))


def test_a_type_is_one_object_for_as_long_as_it_is_held():
    held = types.parse_type("tensor<12345 x i7>")
    with memory.one_run():
        pass
    gc.collect()
    assert types.tensor([12345], types.integer(7)) is held


def test_large_garbage_is_collected_although_it_is_few_objects(monkeypatch):
    monkeypatch.setattr(memory, "CHARACTERS_BETWEEN_COLLECTIONS", 5 * WEIGHT)
    before = census()[0]
    with memory.one_run():
        modules = [parse(program(seed)) for seed in range(3)]
        gc.collect()  # they are old now, and Python seldom looks at those
        del modules
    assert sum(type(each) is Op for each in gc.get_objects()) <= before
