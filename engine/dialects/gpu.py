"""`gpu.launch`, and what the threads inside it may do. A block's threads are the group of `gpu.all_reduce`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.communication.collectives import ASSUMED_GROUP, simulated
from congrue.engine.dialects._fixed import define_fixed, define_in_place
from congrue.engine.dialects.memref import allocation, copy
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.attributes import STRING, TEXT, UNIT
from congrue.engine.ir.types import I64, INDEX, Type
from congrue.engine.ops import Attrs, Effect, Payload, Sample, Work, define, require, size_in_bytes
from congrue.engine.ops.interfaces import Terminator

if TYPE_CHECKING:
    from random import Random

# Each kind of reduction, with the op that it applies.
INTEGER_KINDS = {
    **{name: f"arith.{name}i" for name in ("add", "mul", "and", "or", "xor")},
    **{name: f"arith.{name}" for name in ("minsi", "minui", "maxsi", "maxui")},
}
FLOAT_KINDS = {
    **{name: f"arith.{name}f" for name in ("add", "mul")},
    **{name: f"arith.{name}" for name in ("minnumf", "maxnumf", "minimumf", "maximumf")},
}
_TOKEN = "!gpu.async.token"
QUERIES = ("thread_id", "block_id", "block_dim", "grid_dim", "global_id")

# Its choices are left to the sampler: a reduction has either a kind or a region.
KIND = replace(attributes.named("#gpu<all_reduce_op {}>", *INTEGER_KINDS | FLOAT_KINDS), default=None, choices=())


def kinds(type: Type) -> dict[str, str]:
    return FLOAT_KINDS if type.is_float else INTEGER_KINDS


def _infer_reduction(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (type,) = operands
    require(type.kind in ("int", "float"), "expected an integer or a float")
    require((attrs["op"] is None) != (attrs["body"] is None), "expected either a kind or a region")
    require(attrs["op"] is None or attrs["op"] in kinds(type), f"no such reduction of {type}")
    return type


def _reduction_work(head: Head) -> Work:
    return Work(math.log2(ASSUMED_GROUP), sent=2 * size_in_bytes(head.type))


def _sample_reduction(random: Random, wanted: Type | None) -> Sample:
    type = wanted or sampling.element(random, ("int", "float"))
    kind, combiner = random.choice(list(kinds(type).items()))
    return Sample({"op": kind, "body": None} if random.random() < 0.5 else {"op": None, "body": combiner}, [type], type)


define(
    "gpu.all_reduce",
    1,
    attributes={"op": KIND, "uniform": UNIT},
    payloads=[Payload("body", "gpu.yield", optional=True)],
    effect=Effect.PINNED,
    takes=frozenset({"int", "float"}),
    infer=_infer_reduction,
    work=_reduction_work,
    sample=_sample_reduction,
    meaning=simulated("all_reduce", "threads"),
)
for _name in QUERIES:
    define(
        f"gpu.{_name}",
        attributes={
            "dimension": attributes.named("#gpu<dim {}>", "x", "y", "z"),
            "upper_bound": attributes.integer("index").optional(),
        },
        effect=Effect.PINNED,
        infer=lambda *_: INDEX,
        work=lambda _: Work(1),
        sample=lambda *_: Sample({}, [], INDEX),
        meaning=simulated("query", "threads"),
    )

define_fixed(
    "gpu.launch",
    6,
    Effect.WRITES,
    variadic=True,
    attributes={
        "operandSegmentSizes": attributes.array("i32"),
        "workgroup_attributions": attributes.integer().optional(0),
    },
    open_regions=True,
    meaning=simulated("launch", "threads"),
)
define("gpu.terminator", variadic=False, interface=Terminator())
define("gpu.yield", interface=Terminator())
define_fixed(
    "gpu.barrier", 0, Effect.WRITES, attributes={"scope": TEXT.optional()}, meaning=simulated("barrier", "threads")
)
define_fixed(
    "gpu.printf", 0, Effect.WRITES, variadic=True, attributes={"format": STRING}, meaning=simulated("printf", "threads")
)
define_fixed("gpu.host_register", 1, Effect.WRITES, meaning=simulated("announce", "threads"))
define_fixed("gpu.host_unregister", 1, Effect.WRITES, meaning=simulated("announce", "threads"))


def _define_on_memory(name: str, arity: int, meaning: Callable[..., sem.Buffer | None]) -> None:
    """Host and device share their memory here, and the op is done at once, whatever tokens it takes and gives."""

    def run(m: sem.Machine, head: Head, *operands: Any) -> list[sem.Datum]:
        made = meaning(m, head, *(each for each, type in zip(operands, head.operand_types) if type.text != _TOKEN))
        return [sem.Array.of(I64, 0) if type.text == _TOKEN else made for type in head.types]

    define_in_place(f"gpu.{name}", arity, run, variadic=True)


_define_on_memory("alloc", 0, allocation.allocate)
_define_on_memory("dealloc", 1, lambda m, head, buffer: m.free(buffer))
_define_on_memory("memcpy", 2, lambda m, head, target, source: copy(m, head, source, target))
_define_on_memory("memset", 2, lambda m, head, target, value: m.store(target, value))
