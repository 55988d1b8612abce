"""The simulator against XLA on eight CPU devices: as JAX's own StableHLO, lowered to `flow`, and as `shard` ops."""

import math
import random

import numpy as np
import pytest

from congrue.engine.options import Options
from congrue.mlir import read
from congrue.rules.transforms import iree_flow
from support.devices import simulate

jax = pytest.importorskip("jax")

MESHES = [(8,), (2, 4), (4, 2), (2, 2, 2), (1, 8), (2, 1, 4)]
NAMES = "xyz"
KINDS = ["sum", "max", "min", "all_gather", "reduce_scatter", "all_to_all", "shift", "index"]


class Case:
    def __init__(self, kind, seed):
        draw = random.Random(f"{kind} {seed}")
        self.kind, self.sizes = kind, draw.choice(MESHES)
        self.names = tuple(NAMES[: len(self.sizes)])
        self.axes = draw.sample(range(len(self.sizes)), 1 if kind == "shift" else draw.randint(1, len(self.sizes)))
        self.count = math.prod(self.sizes[axis] for axis in self.axes)
        shape = [draw.randint(1, 3) for _ in range(draw.randint(1, 3))]
        self.split, self.concat = draw.randrange(len(shape)), draw.randrange(len(shape))
        shape[self.split] *= self.count
        self.offset = draw.randint(1, 3)
        self.dtype, self.element = draw.choice([("int32", "i32"), ("float32", "f32"), ("uint32", "ui32")])
        self.data = np.random.default_rng(seed).integers(-99, 99, (8, *shape)).astype("int32").astype(self.dtype)

    def on_device(self, x):
        lax, axes = jax.lax, tuple(NAMES[axis] for axis in self.axes)
        ring = [(each, (each + self.offset) % self.count) for each in range(self.count)]
        return {
            "sum": lambda: lax.psum(x, axes),
            "max": lambda: lax.pmax(x, axes),
            "min": lambda: lax.pmin(x, axes),
            "all_gather": lambda: lax.all_gather(x, axes, axis=self.concat, tiled=True),
            "reduce_scatter": lambda: lax.psum_scatter(x, axes, scatter_dimension=self.split, tiled=True),
            "all_to_all": lambda: lax.all_to_all(x, axes, self.split, self.concat, tiled=True),
            "shift": lambda: lax.ppermute(x, axes, ring),
            "index": lambda: x + lax.axis_index(axes).astype(x.dtype),
        }[self.kind]()

    def compiled(self):
        mesh = jax.sharding.Mesh(np.array(jax.devices()[:8]).reshape(self.sizes), self.names)
        spec = jax.sharding.PartitionSpec(self.names)
        body = lambda x: self.on_device(x[0])[None]  # noqa: E731
        return jax.jit(jax.shard_map(body, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False))

    def as_shard(self, result_shape):
        name, rest = {
            "all_gather": ("all_gather", f"gather_axis = {self.concat}"),
            "reduce_scatter": ("reduce_scatter", f"scatter_axis = {self.split}"),
            "all_to_all": ("all_to_all", f"split_axis = {self.split} concat_axis = {self.concat}"),
            "shift": ("shift", f"shift_axis = {self.axes[0]} offset = {self.offset} rotate"),
        }.get(self.kind, ("all_reduce", f"reduction = {self.kind}"))
        shapes = (self.data.shape[1:], result_shape)
        source, result = (f"tensor<{'x'.join(map(str, shape))}x{self.element}>" for shape in shapes)
        return f"""
            shard.grid @g(shape = {"x".join(map(str, self.sizes))})
            func.func @main(%x: {source}) -> {result} {{
              %y = shard.{name} %x on @g grid_axes = {self.axes} {rest} : {source} -> {result}
              return %y : {result}
            }}"""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_simulator_agrees_with_jax(kind, seed):
    case = Case(kind, seed)
    function = case.compiled()
    expected = np.asarray(function(case.data))

    module = read(function.lower(case.data).as_text()).module.op
    np.testing.assert_array_equal(simulate(module, case.data[None])[0][0], expected)

    remarks = []
    iree_flow.apply(module, Options(), remarks.append)
    assert not remarks
    assert not any(
        op.name.startswith(("stablehlo.all_", "stablehlo.reduce_sc", "stablehlo.coll")) for op in module.walk()
    )
    np.testing.assert_array_equal(simulate(module, case.data[None])[0][0].astype(case.dtype), expected)

    if kind != "index":
        module = read(case.as_shard(expected.shape[1:])).module.op
        np.testing.assert_array_equal(simulate(module, case.data)[0], expected)
