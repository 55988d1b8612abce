"""Asks Z3 for an input on which the target does not refine the source. A model counts only once a run confirms it."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from congrue.engine.semantics import CannotRun, TooHard
from congrue.engine.semantics.arrays import Array, carrier
from congrue.engine.semantics.derived import any_of, identical
from congrue.engine.semantics.interpreter import interpret
from congrue.engine.semantics.lanes import FALSE, TRUE
from congrue.engine.semantics.outcomes import Outcome, Settings
from congrue.engine.verification.budget import RESOURCES, Budget, OutOfWork
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.inputs import Inputs, InputSpace
from congrue.engine.verification.monitoring import Monitor
from congrue.engine.verification.nondeterminism import ORDER
from congrue.engine.verification.observations import event_trace, observations
from congrue.engine.verification.programs import Program
from congrue.engine.verification.tolerances import INEXACT

_HEAVIEST = 2500  # elements in both programs
_SALTS = 256  # tried with a model, whose answers from unknown ops cannot be replayed


class Undecided(Exception):
    pass


class Unfit(Undecided):
    """The programs could not even be put to Z3."""


def is_within_reach(trial: Trial, space: InputSpace) -> bool:
    # The circuit for one float remainder takes gigabytes.
    heads = (head for program in (trial.source, trial.target) for head in program.heads)
    remainder = any(head.type.is_float and head.op.name.endswith((".remf", ".remainder")) for head in heads)
    plain = space.is_static and space.devices == 1
    return (
        plain and trial.weight <= _HEAVIEST and not remainder and all(t.element.kind != "complex" for t in space.types)
    )


@contextmanager
def _within(budget: Budget, effort: float) -> Iterator[None]:
    """Running out of work raises Undecided, and running out of time OutOfTime."""
    from congrue.engine.semantics.symbolic import ALLOWANCE, Allowance

    before, most = budget.steps, budget.most
    budget.most = budget.after(2 * effort)
    token = ALLOWANCE.set(Allowance(effort * RESOURCES, budget.deadline))
    try:
        yield
    except (CannotRun, OutOfWork) as error:
        budget.most = math.inf
        budget.spend(0)  # Z3 may have stopped for the clock
        raise (Undecided if isinstance(error, TooHard) else Unfit) from None
    finally:
        ALLOWANCE.reset(token)
        budget.most = most + budget.steps - before


def find_difference(trial: Trial, space: InputSpace, effort: float, is_inhabited: bool) -> Inputs | None:
    """A batch worth running, or None if the target refines the source. Raises Undecided."""
    with _within(trial.budget, effort):
        arrays = [Array.unknown(f"x{n}", carrier(t.element), t.shape, space.poison) for n, t in enumerate(space.types)]
        admitted = TRUE
        for each in (arrays[place] for place in space.indices if space.is_ordinary):
            admitted = admitted & ~any_of(((each > space.largest_index) | (each < -space.largest_index)).frozen())
        arrangements, exact = space.aliasing.every()
        for arrangement in arrangements:
            inputs = Inputs(arrays, np.zeros(1, np.int64), arrangement=arrangement)
            targets = list(_paths(trial, trial.target, inputs, frozenset()))
            exact &= not any(each.freedoms.keys() & {ORDER, *INEXACT} for each in targets)
            for source in _paths(trial, trial.source, inputs, trial.allow):
                defined = admitted & source.assumed & ~source.undefined
                if source.results is None:
                    continue
                for target in targets:
                    model = _solve(defined & target.assumed & _differs(trial, source, target))
                    if model is not None:
                        found = replace(inputs, arrays=[each.in_model(model).in_lanes(1) for each in arrays])
                        return replace(found.take(np.zeros(_SALTS, int)), salts=np.arange(_SALTS))
                is_inhabited = is_inhabited or _solve(defined) is not None
    if not (exact and is_inhabited):
        raise Undecided
    return None


def always_differs(trial: Trial, inputs: Inputs, effort: float) -> bool:
    """Whether the two differ on this one input whatever the ops without a meaning give."""
    if inputs.devices > 1:
        return False
    try:
        with _within(trial.budget, effort):
            targets = list(_paths(trial, trial.target, inputs, frozenset()))
            for source in _paths(trial, trial.source, inputs, trial.allow):
                for target in targets:
                    agrees = TRUE if source.results is None else source.undefined | ~_differs(trial, source, target)
                    if _solve(source.assumed & target.assumed & agrees) is not None:
                        return False
    except Undecided:
        return False
    return True


def _paths(trial: Trial, program: Program, inputs: Inputs, allow: frozenset[str]) -> Iterator[Outcome]:
    turns = itertools.count()

    def choose(cause: str, lanes: int, shape: tuple[int, ...]) -> Array:
        """The target's choices are unknowns. The source may answer them as it likes, and copies them in order."""
        if cause == "approximation":
            return FALSE
        unknowns = Array.unknown(f"choice{next(turns)}", TRUE.element, (lanes, *shape))
        return unknowns.move(lambda data: data[0])

    settings = Settings(
        trial.index_width,
        allow,
        trial.tests,
        fuel=trial.fuel,
        choose=choose,
        around=Monitor(trial.budget).around,
        arrangement=inputs.arrangement,
        is_judged=True,
        divides_by_root=trial.divides_by_root,
        is_source=program is trial.source,
    )
    arguments = inputs.arguments([each.type for each in program.parameters])
    return interpret(program.function, arguments, program.scope.module, settings, 1, symbolic=True)


def _differs(trial: Trial, source: Outcome, target: Outcome) -> Array:
    ours, theirs = observations(source, trial.source), observations(target, trial.target)
    shapes = [[each.shape for _, each in seen] for seen in (ours, theirs)]
    if target.results is None or event_trace(source) != event_trace(target) or shapes[0] != shapes[1]:
        return TRUE
    differs = target.undefined
    for (_, mine), (_, other) in zip(ours, theirs):
        same = identical(mine.frozen(), other.frozen().bitcast(mine.element)) & ~other.is_poison()
        differs = differs | any_of(~(same | mine.is_poison()))
    return differs


def _solve(condition: Array) -> Any:
    """A model in which the condition holds in some lane, or None if there is none."""
    import z3

    from congrue.engine.semantics.symbolic import solve

    return None if condition.never() else solve(z3.Or(list(condition.terms())))
