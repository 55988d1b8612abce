"""JAX's linear algebra as text, for any platform, and such text under XLA."""

import re
from collections import Counter

import numpy as np
import pytest

jax = pytest.importorskip("jax", reason="the jax extra is not installed")


def lowered(function, *arguments, platform="cpu"):
    """In the generic form, so that no converter is needed."""
    with jax.enable_x64():
        traced = jax.jit(function, keep_unused=True).trace(*arguments)
        return traced.lower(lowering_platforms=(platform,)).compiler_ir().operation.get_asm(print_generic_op_form=True)


def compiled(text):
    """A function of NumPy arrays that gives a list of them."""
    from jax.extend.backend import get_backend, get_compile_options

    backend, options = get_backend("cpu"), get_compile_options(1, 1)
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    executable = backend.compile_and_load(text, backend.devices()[:1], options)

    def run(*arguments):
        with jax.enable_x64():
            return [np.asarray(each) for each in executable.execute([jax.device_put(each) for each in arguments])]

    return run


def calls(text):
    """How often each routine is called, by the middle of its name: `getrf` for `lapack_dgetrf_ffi`."""
    return Counter(
        re.findall(r'call_target_name = "(?:lapack_.|\w+?(?:solver|sparse)_|cu_|hip_)?(\w+?)(?:_ffi)?"', text)
    )


def drawn(random, *shape, dtype="f8"):
    values = random.standard_normal((2, *shape))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


def definite(random, *shape, dtype="f8"):
    """Well-conditioned, of this shape without its last axis repeated."""
    x = drawn(random, *shape, shape[-1], dtype=dtype)
    return (x @ x.swapaxes(-1, -2).conj() / shape[-1] + np.eye(shape[-1])).astype(dtype)
