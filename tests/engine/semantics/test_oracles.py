"""The scalar meanings against `mlir-runner`, and the two sets of primitives against each other."""

import zlib
from fractions import Fraction

import numpy as np
import pytest
import z3

from congrue.engine import semantics as sem
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Module, Op
from congrue.engine.ir.printer import print_module
from support.runner import results_of
from support.scalars import bits_of, draw, function_of, heads_of, scalar_ops

NOT_LOWERED = (
    "clampf",
    "isinf",
    "isnormal",
    "convertf",
    "flush_denormals",
    "maximumnumf",
    "minimumnumf",
    "subui_extended",
)


def column(x, lanes):
    return x.in_lanes(lanes).data


def runs_on_llvm(head):
    narrow = any(each.text == "f16" for each in head.operand_types)  # these need a runtime library
    odd = head.op.name.endswith("powi") and head.type.width < 8
    skipped = head.op.name.endswith(NOT_LOWERED) or "nneg" in head.flags or head.attrs.get("roundingmode")
    no_index = head.op.name.startswith("math.") or head.op.name.endswith("extended")
    return not (skipped or narrow or odd or (no_index and head.operand_types[0].is_index))


@pytest.mark.parametrize("dialect", ["arith", "math", "index"])
def test_meanings_agree_with_the_runner(dialect):
    rng, lanes = np.random.default_rng(0), 120
    ops = [op for op in scalar_ops() if op.name.startswith(dialect)]
    heads = [
        h for op in ops for h in heads_of(op, ["i1", "i7", "i32", "i64", "index", "f32", "f64"]) if runs_on_llvm(h)
    ]
    functions, inputs, expected = [], {}, {}
    for number, head in enumerate(heads):
        functions.append(function_of(head, f"f{number}"))
        arguments = [draw(each, rng, lanes) for each in head.operand_types]
        if head.op.name.endswith("powi"):
            arguments[1] = arguments[1] % 9
        (outcome,) = sem.interpret(functions[-1], arguments)
        open_ = [outcome.undefined, *(each.is_poison() for each in outcome.results or [])]
        open_ += [where for cause, where in outcome.freedoms.items() if cause != "approximation"]
        if head.op.name.endswith("numf"):  # LLVM may give NaN for a signalling one
            open_ += [sem.is_nan(x) & (x.bitcast(types.integer(x.element.width)) & 0xFFFF).ne(0) for x in arguments]
        if head.op.name in ("index.floordivs", "index.ceildivs"):  # the lowering overflows on these
            open_ += [arguments[1].eq(-1), arguments[0].eq(-(2**63))]
        kept = np.flatnonzero(~np.any([column(each, lanes) for each in open_], 0))
        rows = list(zip(*(bits_of(each, lanes) for each in arguments)))
        inputs[f"f{number}"] = [rows[lane] for lane in kept]
        expected[f"f{number}"] = head, kept, outcome
    module = Module(Op("builtin.module", regions=[[Block((), functions)]]))
    wrong, compared = [], 0
    for name, rows in results_of(print_module(module), inputs).items():
        head, kept, outcome = expected[name]
        for ours, bits in zip(outcome.results or [], zip(*rows)):
            theirs = sem.Array.per_lane(types.integer(ours.element.width), np.array(bits, object)).bitcast(ours.element)
            ours = ours.frozen().in_lanes(lanes).move(lambda data, kept=kept: data[kept])
            same = sem.identical(ours, theirs).data
            if "approximation" in outcome.freedoms:
                ulps = 16 if head.op.name == "math.fpowi" else 3  # the runner's libraries are not exact either
                error = ulps * np.finfo(ours.data.dtype).eps
                through_one = head.op.name in ("math.expm1", "math.log1p")  # lowered as exp(x) - 1 and log(1 + x)
                same = same | np.isclose(ours.data, theirs.data, error, error if through_one else 1e-37)
            compared += len(same)
            wrong += [(head, inputs[name][at], ours.data[at], theirs.data[at]) for at in np.flatnonzero(~same)[:1]]
    assert not wrong, "\n".join(map(str, wrong))
    assert compared > 50 * len(heads)


@pytest.mark.parametrize("op", scalar_ops(), ids=lambda op: op.name)
def test_numbers_and_terms_agree(op):
    rng, lanes = np.random.default_rng(zlib.crc32(op.name.encode())), 12
    heads = list(heads_of(op, ["i1", "i5", "i64", "i70", "index", "f8E5M2", "f16", "bf16", "f32", "f64"]))
    assert heads
    solver = z3.Solver()
    solver.check()
    for place in rng.permutation(len(heads))[: 2 if op.name.endswith(("powi", "lz", "tz", "pop")) else 10]:
        head = heads[place]
        function = function_of(head)
        numbers = [draw(each, rng, lanes) for each in head.operand_types]
        numbers[0] = numbers[0].poison_where(sem.Array.per_lane(types.I1, np.arange(lanes) == 0))
        terms = [sem.Array(x.element, x.terms(), x.poison, symbolic=True) for x in numbers]
        (concrete,), (symbolic,) = sem.interpret(function, numbers), sem.interpret(function, terms)
        undefined = column(concrete.undefined, lanes)
        assert (undefined == column(symbolic.undefined.in_model(solver.model()), lanes)).all(), head
        for ours, theirs in zip(concrete.results or [], symbolic.results or []):
            theirs, poison = theirs.in_model(solver.model()), column(ours.is_poison(), lanes)
            assert (undefined | (poison == column(theirs.is_poison(), lanes))).all(), head
            if "approximation" not in concrete.freedoms:
                assert (undefined | poison | sem.identical(ours, theirs).data).all(), (head, numbers, ours, theirs)


def test_narrowing_rounds_once():
    above_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert sem.Array.of(types.F64, above_a_tie).convert(types.BF16).data[0] == 1 + 2.0**-7
    big = 2**60 + 2**36 + 1
    assert Fraction(float(sem.Array.of(types.I64, big).convert(types.F32).data[0])) == 2**60 + 2**37


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("to_nearest_even", [2048, -2048, np.inf, 0]),
        ("to_nearest_away", [2050, -2050, np.inf, 0]),
        ("upward", [2050, -2048, np.inf, 2.0**-24]),
        ("downward", [2048, -2050, 65504, 0]),
        ("toward_zero", [2048, -2048, 65504, 0]),
    ],
)
def test_rounding_modes(mode, expected):
    (op,) = [each for each in scalar_ops() if each.name == "arith.truncf"]
    (head,) = [each for each in heads_of(op, ["f32", "f16"]) if each.attrs["roundingmode"] == mode]
    (outcome,) = sem.interpret(function_of(head), [sem.Array.per_lane(types.F32, [2049, -2049, 1e9, 1e-20])])
    assert outcome.results[0].data.tolist() == expected
