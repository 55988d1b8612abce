"""Branches between blocks."""

from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import STRING, array
from congrue.engine.ir.nodes import Op
from congrue.engine.ops import Effect, define
from congrue.engine.ops.interfaces import ConditionalJump, Jump, Switch
from congrue.engine.passes.rewriter import Rewriter

_WEIGHTS = {"branch_weights": array("i32").optional()}


def _jump(m: sem.Machine, head: Head, successor: int, operands: Sequence[sem.Datum]) -> sem.Jump:
    sizes = head.attrs["operandSegmentSizes"]
    if "case_operand_segments" in head.attrs:
        sizes = sizes[:2] + head.attrs["case_operand_segments"]
    start = sum(sizes[1 : 1 + successor])
    return sem.Jump(successor, operands[start : start + sizes[1 + successor]])


def _br(m: sem.Machine, head: Head, *operands: sem.Datum) -> sem.Jump:
    return sem.Jump(0, operands)


def _cond_br(m: sem.Machine, head: Head, condition: sem.Array, *operands: sem.Datum) -> sem.Jump:
    return _jump(m, head, 0 if m.decide(condition) else 1, operands)


def _switch(m: sem.Machine, head: Head, flag: sem.Array, *operands: sem.Datum) -> sem.Jump:
    flag, cases = m.defined(flag, "a branch condition"), head.attrs["case_values"]
    values = sem.Array.from_constant(cases) if cases else None
    taken = (1 + i for i in range(values.size) if m.decide(flag.eq(values[i]))) if values is not None else iter(())
    return _jump(m, head, next(taken, 0), operands)


def _assert(m: sem.Machine, head: Head, condition: sem.Array) -> None:
    """Failing is an event, so that no rewrite may drop it."""
    fails = ~m.defined(condition, "a branch condition")
    if m.settings.is_judged:
        m.abort(fails)
    elif m.possible(fails):
        with m.only(fails):
            m.event()
            m.fail(head.attrs["msg"])


def _true_assertion(rewriter: Rewriter, op: Op) -> bool:
    """One that repeats another is reached only if that has passed."""
    passed = ("asserted", op.operands[0])
    if rewriter.truth(op.operands[0]) or rewriter.recall(passed):
        return rewriter.context.fire("true_assertion")
    rewriter.remember(passed, op.operands[0])
    return False


define("cf.br", interface=Jump(), meaning=_br)
define("cf.cond_br", 1, attributes=_WEIGHTS, interface=ConditionalJump("cf.br"), meaning=_cond_br)
define("cf.switch", 1, interface=Switch("cf.br"), meaning=_switch)
define_fixed("cf.assert", 1, Effect.WRITES, attributes={"msg": STRING}, canonicalize=[_true_assertion], meaning=_assert)
