"""Shardy's ops, as far as JAX emits them for `shard_map` and sharding constraints."""

from congrue.engine.communication.collectives import simulated
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.attributes import TEXT
from congrue.engine.ops import Effect

define_fixed(
    "sdy.manual_computation",
    0,
    Effect.NESTED,
    variadic=True,
    attributes=dict.fromkeys(("in_shardings", "out_shardings", "manual_axes"), TEXT),
    meaning=simulated("manual_computation"),
)
define_fixed("sdy.return", 0, Effect.WRITES, variadic=True)
# They say where a value lives, which matters even when nothing uses the result.
for _name in ("sdy.sharding_constraint", "sdy.reshard"):
    define_fixed(_name, 1, Effect.WRITES, attributes={"sharding": TEXT}, meaning=lambda machine, head, x: x)
