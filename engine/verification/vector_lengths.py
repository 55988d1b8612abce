"""A pair with scalable vectors is judged at several values of `vscale`, as a pair with fixed sizes at each."""

import json
from dataclasses import replace

from congrue.engine.errors import CongrueError
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.scalable import LARGEST_VSCALE, at_vscale, depends_on_vscale
from congrue.engine.memory import cached_for_run
from congrue.engine.verification.programs import Program, Scope
from congrue.engine.verification.verdicts import Counterexample

VSCALES = (1, 2, 4)


def is_scalable(program: Program) -> bool:
    return any(map(depends_on_vscale, program.roots))


@cached_for_run(2 * len(VSCALES))
def _fixed_scope(scope: Scope, vscale: int) -> tuple[Scope, dict[Op, Op]]:
    module = at_vscale(scope.module, vscale)
    return Scope(module), dict(zip(scope.module.walk(), module.walk()))


def fixed_program(program: Program, vscale: int) -> Program:
    scope, copies = _fixed_scope(program.scope, vscale)
    # The function that stands for the ops outside all functions is not in the module.
    return Program(copies.get(program.function) or at_vscale(program.function, vscale), scope)


def with_vscale(found: Counterexample, vscale: int) -> Counterexample:
    """It comes last in the input to replay."""
    entries = [*json.loads(found.text), {"vscale": vscale}]
    return replace(found, vscale=vscale, text=json.dumps(entries, separators=(",", ":")))


def replayed_vscales(replay: str | None) -> tuple[tuple[int, ...], str | None]:
    """The values to try, and the input without the entry that names one. Raises CongrueError."""
    try:
        *entries, last = json.loads(replay or "")
        vscale = last["vscale"]
    except ValueError, TypeError, LookupError:
        return VSCALES, replay
    if type(vscale) is not int or not 0 < vscale <= LARGEST_VSCALE:
        raise CongrueError(f"error: cannot read the input to replay: vscale is a number from 1 to {LARGEST_VSCALE}")
    others = {name: value for name, value in last.items() if name != "vscale"}
    return (vscale,), json.dumps([*entries, others] if others else entries)
