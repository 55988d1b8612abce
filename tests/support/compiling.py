"""Runs functions interpreted and compiled, on the same inputs."""

from random import Random

import numpy as np

from congrue import mlir
from congrue.engine.ir.types import index_width
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.inputs import InputSpace
from congrue.engine.verification.monitoring import Monitor
from congrue.engine.verification.programs import Program, Scope


def behaviour(trial, inputs):
    """For each input that finishes, what is seen; for an undefined one, the op."""
    found = {}
    for view in trial.run(trial.source, inputs, Monitor(trial.budget)):
        for row, number in enumerate(view.inputs):
            if view.undefined[row]:
                found[number] = next(each.op for each in view.outcome.causes if view.holds(each.where)[row])
            elif view.finished[row]:
                free = {cause for cause, where in view.outcome.freedoms.items() if view.holds(where)[row]}
                found[number] = [free - {"nan bits"}, *(spelled(each.rows(row)) for each in view.seen)]
    return found


def spelled(value):
    return value.label, repr(np.where(False if value.poison is None else value.poison, None, value.data).tolist())


def assert_agree(text, batches=1, lanes=64, width=64):
    scope, random, compared = Scope(mlir.read(text).module.op), Random(0), 0
    for function in scope.module.members():
        is_defined = function.get("function_type") and any(function.regions)
        if is_defined and "." not in function.get("sym_name") and not function.get("sym_visibility"):
            program = Program(function, scope)
            trial, space = Trial(program, program, frozenset(), width), InputSpace(program, program)
            for turn in range(batches):
                with index_width(width), np.errstate(all="ignore"):
                    inputs = space.draw(space.layout(random), lanes, random, turn)
                    trial.compiles = False
                    interpreted = behaviour(trial, inputs)
                    trial.compiles = True
                    compiled = behaviour(trial, inputs)
                assert {number: compiled.get(number) for number in interpreted} == interpreted, program.name
                compared += len(interpreted)
    assert compared
