"""Every op that MLIR lowers, on drawn uses, against `mlir-runner`."""

from random import Random

import numpy as np

from congrue import mlir
from congrue.running import run_module
from soaking import oracles, tosa_programs
from support import tool

# The C library's functions are not correctly rounded, and the runner keeps the steps of an f16 blend in f32.
INEXACT = {"exp", "log", "erf", "sin", "cos", "tanh", "sigmoid", "rsqrt", "pow", "fft2d", "rfft2d", "resize"}
TURNS = {"conv2d": 4, "transpose_conv2d": 4, "avg_pool2d": 4, "rescale": 6, "resize": 6, "cast": 6}


def test_meanings_agree_with_the_runner():
    tool("mlir-runner")
    uses = [(op, f"{op}_{turn}") for op in tosa_programs.USES for turn in range(TURNS.get(op, 2))]
    jobs = [tosa_programs.draw(tosa_programs.Builder(Random(name), dynamic=0.1), name, [op]) for op, name in uses]
    module = mlir.read("\n".join(job.text for job in jobs), mlir_opt=tool("mlir-opt")).module.op
    compared = set()
    for (op, name), job, answer in zip(uses, jobs, oracles.mlir_runner(jobs, tosa_programs.LOWERING)):
        (run,) = run_module(module, name, job.rows[0])
        if any("integer overflow" in each for each in run.failures):
            continue
        assert run.passed and not isinstance(answer, oracles.Refused), (job.text, run, answer)
        found = np.asarray(run.results[0])
        found = -found.astype(int) if found.dtype == bool else found.astype(answer[0].dtype)
        slack = 4 * np.finfo(run.results[0].dtype).eps if op in INEXACT and found.dtype.kind == "f" else 0
        np.testing.assert_allclose(found, answer[0], slack, 8 * slack, err_msg=job.text, strict=True)
        compared.add(op)
    assert compared == set(tosa_programs.USES)
