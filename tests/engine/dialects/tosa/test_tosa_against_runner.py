"""Every op that MLIR lowers, on the uses that the fuzzer draws, against `mlir-runner`."""

from random import Random

import numpy as np

from congrue.engine.generation.families import families
from congrue.engine.generation.steps.draft import STEPS, Draft
from congrue.engine.ir.constants import Constant, float_info
from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import parse_type
from congrue.pipelines.commands import Command
from congrue.pipelines.faults import outputs
from congrue.running import run_module
from soaking import oracles
from support import tool

# The C library's functions are not correctly rounded.
INEXACT = {"exp", "log", "erf", "sin", "cos", "tanh", "sigmoid", "rsqrt", "pow", "fft2d", "rfft2d", "resize"}
TURNS = {
    "logical_right_shift": 4,
    "conv2d": 4,
    "transpose_conv2d": 4,
    "avg_pool2d": 4,
    "rescale": 6,
    "resize": 8,
    "cast": 6,
}


class TameDraft(Draft):
    """Its numbers are finite, since MLIR's lowering departs from the specification on infinities and NaN."""

    def __init__(self, op, name):
        super().__init__(Random(name), [STEPS["tosa"][op]], "tensor")
        self.constant_op, self.constancy, self.hiding, self.sizes = (
            "tosa.const",
            0,
            self.choice(0, 0, 0, 0.2),
            (1, 2, 3),
        )

    def drawn(self, like):
        high = {"i1": 1, "i8": 127}.get(like.element, 3000)
        floats = (self.choice(self.random.uniform(-3, 3), self.random.randint(-6, 6) / 2) for _ in range(like.count))
        integers = (self.random.randint(-high, high) for _ in range(like.count))
        return np.reshape(list(floats if like.is_float else integers), like.sizes)

    def literal(self, like, numbers=None):
        return super().literal(like, self.drawn(like) if numbers is None else numbers)

    def arguments_of(self, text):
        used = (x for x in self.arguments if f"{x}:" in text)
        return [Constant.of(parse_type(x.shaped(x.sizes).type), self.drawn(x)) for x in used]


def is_lowered_wrongly(text):
    """MLIR 22 rounds a negative place in an image of integers towards zero."""
    return all(each in text for each in ("BILINEAR", "xi8>", "-1"))


def defined_uses():
    """For each op a few jobs, each with what the interpreter gives."""
    drafts = []
    for op in families()["TOSA"].ops:
        for turn in range(TURNS.get(name := op.removeprefix("tosa."), 2)):
            (draft := TameDraft(op, f"{name}_{turn}")).grow(1)
            drafts.append((name, f"{name}_{turn}", draft, draft.function().replace("@f(", f"@{name}_{turn}(")))
    verified = outputs(Command.of([tool("mlir-opt")]), [text for *_, text in drafts], 100)
    for (op, name, draft, text), generic in zip(drafts, verified):
        if isinstance(generic, str) and f'"tosa.{op}"' in text and not is_lowered_wrongly(text):
            module, arguments = parse(generic).op, draft.arguments_of(text)
            (run,) = run_module(module, name, arguments)
            assert not run.obstacle, text
            if run.passed:
                signature = parse_type(module.symbols()[name].get("function_type"))
                yield op, oracles.Job(text, [name], signature, [arguments]), run.results


def test_meanings_agree_with_the_runner():
    tool("mlir-runner")
    uses, compared = list(defined_uses()), set()
    for (op, job, results), answer in zip(
        uses, oracles.mlir_runner([job for _, job, _ in uses], oracles.TOSA_LOWERING)
    ):
        if isinstance(answer, oracles.Refused):
            continue  # MLIR lowers only some dynamic shapes.
        for ours, theirs in zip(results, answer, strict=True):
            ours = np.asarray(ours)
            slack = 4 * float(float_info(ours.dtype).eps) if op in INEXACT and theirs.dtype.kind == "f" else 0
            ours = -ours.astype(int) if ours.dtype == bool else ours.astype(theirs.dtype)
            np.testing.assert_allclose(ours, theirs, slack, 8 * slack, err_msg=job.text, strict=True)
        compared.add(f"tosa.{op}")
    assert compared == set(STEPS["tosa"])
