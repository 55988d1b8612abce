"""The meaning of `gpu.launch`. All threads run in lockstep, as lanes; those of one block act as its devices."""

import math
import re
from typing import Any

import numpy as np

from congrue.engine.dialects.gpu import kinds
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Value
from congrue.engine.ir.types import I64, INDEX
from congrue.engine.semantics import CannotRun, devices
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.opaque import run_unknown

_MOST_THREADS = 1 << 22  # in all inputs of a batch together
_ARGUMENTS = ("block_id", "thread_id", "grid_dim", "block_dim")
_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d+)?)(?:hh?|ll?|z)?([diuxXocfFeEgG%])")


def _ids(machine: Machine, sizes: list[int]) -> list[Array]:
    """The x, y and z of each number, where x varies fastest."""
    numbers = np.arange(machine.lanes) % math.prod(sizes)
    return [Array.per_lane(INDEX, each) for each in np.unravel_index(numbers, sizes, order="F")]


def _attribution(machine: Machine, argument: Value) -> Buffer:
    if not argument.type.is_static:
        raise CannotRun(f"a launch cannot allocate {argument.type}")
    return machine.allocate(Array.poisoned(argument.type.element, argument.type.shape))


def launch(machine: Machine, head: Head, *operands: Any) -> list[Array]:
    waits, *segments = head.attrs["operandSegmentSizes"]
    if any(segments[6:9]):
        raise CannotRun("a launch with clusters has no meaning")
    sizes = [machine.concrete(each, "a launch size") for each in operands[waits : waits + 6]]
    machine.undefined(min(sizes) < 1, "a launch size is not positive")
    if machine.lanes * math.prod(sizes) > _MOST_THREADS:
        machine.give_up()
    blocks = machine.spread(math.prod(sizes[:3]))
    threads = blocks.spread(math.prod(sizes[3:]), as_devices=True)
    numbers = [Array.of(INDEX, size) for size in sizes]
    known = [list(map(threads.widen, _ids(blocks, sizes[:3]))), _ids(threads, sizes[3:]), numbers[:3], numbers[3:]]
    queries = dict(zip(_ARGUMENTS, known))
    queries["global_id"] = [block * size + thread for block, thread, size in zip(known[0], known[1], known[3])]
    threads.state = {**machine.state, "gpu": queries}
    shared = head.attrs["workgroup_attributions"]
    memory = enumerate(machine.regions[0][0].arguments[3 * len(known) :])
    buffers = [_attribution(blocks if number < shared else threads, argument) for number, argument in memory]
    threads.call(machine.regions[0], [*(each for triple in known for each in triple), *buffers])
    return [Array.of(I64, 0) for _ in head.types]


def query(machine: Machine, head: Head) -> list[Array]:
    name, bound = head.op.name.removeprefix("gpu."), head.attrs["upper_bound"]
    if "gpu" not in machine.state:
        # Outside a launch the sizes are unknown.
        varies = name in ("thread_id", "global_id")
        return run_unknown(machine, machine.op, [machine.device_index()] if varies else [], pure=True)
    value = machine.widen(machine.state["gpu"][name]["xyz".index(head.attrs["dimension"])])
    if bound is not None:
        machine.undefined(value > bound if name.endswith("dim") else value >= bound, "the upper bound does not hold")
    return [value]


def all_reduce(machine: Machine, head: Head, x: Array) -> Array:
    if head.attrs["op"] is None:
        reduction = devices.by_region(machine, machine.regions[0], is_ordered=False)
    else:
        reduction = devices.by_op(machine, kinds(head.type)[head.attrs["op"]])
    return devices.communicate(machine, x, (tuple(range(machine.devices)),), reduction)


def barrier(machine: Machine, head: Head) -> None:
    if "gpu" in machine.state:
        devices.rendezvous(machine, devices.membership((tuple(range(machine.devices)),), machine.devices).peers)
    else:
        machine.event()


def announce(machine: Machine, head: Head, buffer: Buffer) -> None:
    """Host and device share their memory here, so registering it only shows to the outside."""
    machine.event()


def printf(machine: Machine, head: Head, *operands: Array) -> None:
    escaped = re.sub(
        r'\\([0-9A-Fa-f]{2}|["\\])', lambda c: chr(int(c[1], 16)) if c[1][1:] else c[1], head.attrs["format"]
    )
    lines = []
    if not machine.symbolic:
        active = np.broadcast_to(machine.active.data, machine.lanes)[: machine.lanes // len(machine.outcome.lanes)]
        lines = [
            _formatted(escaped, [x.in_lanes(machine.lanes) for x in operands], lane) for lane in np.flatnonzero(active)
        ]
    machine.event(operands, "".join(lines))


def _formatted(format: str, operands: list[Array], lane: Any) -> str:
    def convert(found: re.Match[str]) -> str:
        if found[2] == "%":
            return "%"
        if not operands or (found[2] in "diuxXoc") != operands[0].element.is_integer:
            raise CannotRun("the operands of gpu.printf do not fit its format")
        x = operands.pop(0)
        number = (x.unsigned() if found[2] in "uxXoc" else x).data[lane]
        return f"%{found[1]}{found[2]}" % (int(number) if x.element.is_integer else float(number))

    return _CONVERSION.sub(convert, format)
