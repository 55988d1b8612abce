"""The outside programs that StableHLO is measured against: jaxlib's passes, its reference interpreter, and XLA."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import mhlo, stablehlo
from jaxlib.mlir.passmanager import PassManager

from congrue.engine.ir.constants import Constant, float_dtype, parse_constant
from congrue.engine.ir.parser import parse
from congrue.engine.ir.types import Type, parse_type

mhlo.register_mhlo_passes()
stablehlo.register_stablehlo_passes()


def after(text: str, pipeline: str) -> ir.Module:
    module = ir.Module.parse(text)
    PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
    return module


def run_passes(text: str, pipeline: str) -> str:
    """What jaxlib's passes leave, in generic form."""
    with make_ir_context():
        return after(text, pipeline).operation.get_asm(print_generic_op_form=True)


def interpret(text: str, arguments: Sequence[str]) -> list[Constant]:
    """The reference interpreter's results for `main`. It aborts the process on what it does not support."""
    with make_ir_context():
        module = after(text, "func.func(chlo-legalize-to-stablehlo)")
        results = stablehlo.eval_module(module, [ir.Attribute.parse(each) for each in arguments])
        return [parse_constant(str(each)) for each in results]


def interpret_apart(texts: Sequence[str], arguments: Sequence[str]) -> list[list[Constant]]:
    """The same for several programs, in processes of their own."""
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        return list(pool.map(interpret, texts, [arguments] * len(texts)))


def dtype_of(type: Type) -> np.dtype:
    if not type.is_integer:
        return float_dtype(type.element)
    return np.dtype(bool if type.is_bool else f"{'u' if type.is_unsigned else ''}int{type.width}")


def draw_arguments(text: str, seed: int = 0) -> list[Constant]:
    """Ordinary inputs for `main`: small integers, and floats that are positive where a model takes roots."""
    random = np.random.default_rng(seed)
    signature = parse_type(parse(run_passes(text, ""), "model").op.symbols()["main"].get("function_type"))
    drawn = (
        random.integers(0, 2 if each.is_bool else 8, each.shape) if each.is_integer else random.random(each.shape) / 4
        for each in signature.members
    )
    return [Constant.of(type, np.asarray(values)) for type, values in zip(signature.members, drawn)]


def compile_with_xla(text: str) -> Any:
    backend = get_backend("cpu")
    return backend.compile_and_load(text, backend.devices()[:1], get_compile_options(1, 1))


def on_device(arguments: Sequence[Constant]) -> list[jax.Array]:
    return [jax.device_put(np.asarray(each.array(), dtype_of(each.type))) for each in arguments]


def largest_error(expected: Sequence[np.ndarray], found: Sequence[np.ndarray]) -> float:
    """The largest difference in any result, over that result's largest element. A NaN must meet a NaN."""
    errors = [0.0]
    for first, second in zip(expected, found, strict=True):
        a, b = first.astype("f8"), second.astype("f8")
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        apart = np.nan_to_num(np.abs(a[differs] - b[differs]), nan=np.inf, posinf=np.inf)
        errors.append(apart.max(initial=0) / (np.abs(a[np.isfinite(a)]).max(initial=0) or 1))
    return max(errors)
