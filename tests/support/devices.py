"""Running a program on simulated devices."""

from congrue.engine import semantics
from congrue.engine.communication.topology import topology


def outcome_of(module, *arguments, function="main"):
    """One run; the first axis of each argument is the device."""
    entry = next(op for op in module.walk() if op.get("sym_name") == f'"{function}"')
    devices = topology(module, function=function)
    parameters = entry.regions[0][0].arguments
    given = [semantics.Array.per_lane(each.type.element, data) for each, data in zip(parameters, arguments)]
    settings = semantics.Settings(devices=devices.devices, partitions=devices.partitions)
    (outcome,) = semantics.interpret(entry, given, module, settings)
    return outcome


def simulate(module, *arguments, function="main"):
    """The results, each with the device as its first axis."""
    outcome = outcome_of(module, *arguments, function=function)
    assert not outcome.causes, outcome.causes[0].cause
    return [each.in_lanes(len(outcome.lanes)).data for each in outcome.results]
