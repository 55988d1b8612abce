"""The op with which the tests of StableHLO's reference interpreter start several devices."""

from congrue.engine.communication.collectives import simulated
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.attributes import TEXT
from congrue.engine.ops import Effect

define_fixed(
    "interpreter.run_parallel",
    0,
    Effect.WRITES,
    variadic=True,
    attributes={"programs": TEXT},
    meaning=simulated("run_parallel"),
)
