"""Decides when loops are compiled: once a program has spent as long in them as compiling would take."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from congrue.engine.compilation.loops import Loop, loop_of, loops_in
from congrue.engine.ir.nodes import Block, Op, Region
from congrue.engine.semantics import CannotRun

if TYPE_CHECKING:
    import numpy as np

    from congrue.engine.compilation.kernels import Exit
    from congrue.engine.heads import Head
    from congrue.engine.semantics.interpreter import Machine
    from congrue.engine.semantics.outcomes import Datum, Outcome, Settings

HOT = 2000  # ops that have been interpreted in loops, or work on memory that takes as long
_OPS_PER_TRACE, _OPS_PER_TRACED = 300, 40  # that take as long as compiling a loop, and each op in it
_USUAL_FORMS = 3  # of a loop's inputs: with poison and without, and overlapping
# On terms the first two take other roundings than on numbers. Compiled code does not know the depth of the stack.
_NEVER_COMPILED = ("stablehlo.", "chlo.", "llvm.intr.stack")
# Only the interpreter keeps track of which buffers a target may take for one another.
_NOT_IN_A_SOURCE = ("bufferization.to_", "bufferization.clone")


class Watcher(Protocol):
    """What stands in for `Settings.around` and `choose` in compiled code."""

    def must_see(self, heads: Sequence[Head], freedoms: Sequence[str]) -> bool: ...

    def rounding(self, ops: Sequence[Op]) -> Hashable: ...

    def rounded(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any: ...

    def dice(self, cause: str, machine: Machine) -> np.ndarray: ...

    def spend(self, instructions: int) -> None: ...


@dataclass
class Heat:
    ops: float = 0
    forms: dict[Loop, set[Hashable]] = field(default_factory=dict)  # of the inputs that each loop was traced for
    is_wasted: bool = False  # a loop has had to be traced once more, as when each run has other shapes

    def cool(self) -> None:
        """Between runs. Where kernels are not used again, each run has to earn its own."""
        self.ops, self.is_wasted = 0 if self.is_wasted else self.ops, False


@dataclass
class Compiler:
    heat: Heat = field(default_factory=Heat)  # runs of one program may share it
    watcher: Watcher | None = None
    reach: int = 1  # fuel lasts so many times as long as usual in compiled code
    _counted: tuple[Outcome | None, float] = None, 0  # a run, and its overhead so far

    def warms_up(self, block: Block, run: Outcome) -> bool:
        """Count an interpreted block, and say whether it has made the program hot."""
        ops = len(block.ops) + (run.overhead - self._counted[1] if run is self._counted[0] else 0)
        self._counted = run, run.overhead
        self.heat.ops += ops
        return self.heat.ops - ops < HOT <= self.heat.ops

    def run_op(self, m: Machine, op: Op, ahead: int = 0) -> list[Datum] | None:
        """The results of a loop, or None if the interpreter has to run it. That would take `ahead` ops at least."""
        done = self.heat.ops + ahead >= HOT and self._run(m, loop_of(op), ())
        return done[1] if done else None

    def for_blocks(self, m: Machine, region: Region) -> Callable[[Block, Sequence[Datum]], Exit | None]:
        """What runs the loop that starts at a block, if there is one, and says where it ends."""
        loops = loops_in(*region)

        def run(block: Block, arguments: Sequence[Datum]) -> Exit | None:
            return self._run(m, loops[block], arguments) if self.heat.ops >= HOT and block in loops else None

        return run

    def _run(self, m: Machine, loop: Loop, arguments: Sequence[Datum]) -> Exit | None:
        from congrue.engine.compilation.kernels import Inputs, Kernel

        refused = m.state.setdefault("interpreted loops", set())
        if loop in refused:
            return None
        refused.add(loop)
        loop.analyse(m.symbol)
        watcher, heads = self.watcher, [head for op in loop.ops if (head := m.head(op))]
        barred = _NEVER_COMPILED + (_NOT_IN_A_SOURCE if m.settings.is_source else ())
        if any(op.name.startswith(barred) for op in loop.ops) or (watcher and watcher.must_see(heads, ())):
            return None
        try:
            inputs = Inputs(m, loop, arguments)
            if any(each.freed is not None or each.lanes != m.lanes for each in inputs.buffers):
                return None
            rounding = watcher and watcher.rounding(loop.ops)
            key: Any = inputs.key, _meaningful(m.settings), rounding or None
            if key not in (forms := self.heat.forms.setdefault(loop, set())):
                forms.add(key)
                self.heat.is_wasted |= len(forms) > _USUAL_FORMS
                m.outcome.overhead += _OPS_PER_TRACE + _OPS_PER_TRACED * len(loop.ops)
            # One pass's target is the next one's source, and most kernels serve both.
            key = key if key in loop.kernels else (key, m.settings.is_source)
            if key not in loop.kernels:
                loop.kernels[key] = None
                made = Kernel(m, loop, inputs, watcher.rounded if watcher and rounding else None)
                loop.kernels[key] = loop.kernels[key if made.takes_sides else key[0]] = made
        except CannotRun:
            return None
        kernel = loop.kernels[key]
        if kernel is None or (watcher and watcher.must_see((), list(kernel.freedoms))):
            return None
        refused.remove(loop)
        done = kernel.run(m, inputs, watcher and watcher.dice, watcher.spend if watcher else lambda _: None, self.reach)
        if done is None:
            refused.add(loop)
        return done


def _meaningful(settings: Settings) -> Hashable:
    """The settings that meanings look at."""
    grants = settings.allow, settings.allow and settings.tests, settings.divides_by_root
    unknowns = settings.unknown_ops, settings.seed
    return settings.index_width, settings.is_judged, *grants, *unknowns
