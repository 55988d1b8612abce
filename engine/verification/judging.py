"""Judges two modules: pairs their functions, and holds a campaign for each pair and index width."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace

from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.ir.nodes import Block, Op
from congrue.engine.verification.programs import Program, Scope, references
from congrue.engine.verification.verdicts import Status, Verdict, combine, counted, worst

TIME_LIMIT = 30.0
TOP_LEVEL = "<top level>"
_CALLS = ("func.call", "stablehlo.composite")


class Unpaired(CongrueError):
    """The target lacks a function of the source, or gives it another type."""

    def __init__(self, function: str, cause: str) -> None:
        super().__init__(function, cause)
        self.function, self.cause = function, cause

    def __str__(self) -> str:
        return f"error: {self.cause}"


def judge(
    source: Op,
    target: Op,
    *,
    allow: Iterable[str] = (),
    index_width: int | None = None,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
    both_ways: bool = False,
    prove: bool = True,
    function: str | None = None,
    replay: str | None = None,
    progress: Callable[[Verdict], None] = lambda _: None,
) -> Verdict:
    """Whether one module refines another, with a part for each function. Raises Unpaired.

    `time_limit` is for each function. Without `prove`, Z3 is left out, which only speed argues for.
    """
    pairs = _pair(source, target, function)
    if replay is not None and len(pairs) != 1:
        raise CongrueError("error: say with --function which function the input is for")
    parts = []
    for name, ours, theirs in pairs:
        verdicts = [_judge(ours, theirs, frozenset(allow), index_width, seed, time_limit, prove, replay)]
        if both_ways and verdicts[0].status is not Status.REFUTED:
            back = _judge(theirs, ours, frozenset(allow), index_width, seed, time_limit, prove, replay)
            verdicts.append(reversed_verdict(back, "with the source and the target exchanged"))
        verdict = together(verdicts)
        found = verdict.counterexample and replace(verdict.counterexample, function=name)
        parts.append(replace(verdict, subject=name if name == TOP_LEVEL else f"@{name}", counterexample=found))
        progress(parts[-1])
    return combine(parts)


def _judge(
    source: Program,
    target: Program,
    allow: frozenset[str],
    index_width: int | None,
    seed: int,
    time_limit: float,
    prove: bool,
    replay: str | None,
) -> Verdict:
    if replay is None and source.fingerprint() == target.fingerprint():
        return Verdict(Status.PROVED, "the two are identical")
    from congrue.engine.verification.campaigns import Campaign, Effort
    from congrue.engine.verification.plans import drawn_plans
    from congrue.engine.verification.trials import Trial

    uses_index = any(type.is_index for type in source.types | target.types)
    widths = [index_width] if index_width else [64, 32] if uses_index else [64]
    share = time_limit / len(widths)
    effort = Effort(testing=share / 10, solving=share / 10 if prove else 0, shrinking=min(share / 6, 5))
    verdicts: list[Verdict] = []
    for width in widths:
        trial = Trial(source, target, allow, width, time.monotonic() + share)
        verdicts.append(Campaign(trial, effort).run(drawn_plans(seed), replay))
        if verdicts[-1].status is Status.REFUTED:
            break
    return together(verdicts)


def together(verdicts: list[Verdict]) -> Verdict:
    """One verdict from those on several index widths or directions."""
    status, inputs = worst(each.status for each in verdicts), sum(each.inputs for each in verdicts)
    deciding = next(each for each in verdicts if each.status is status)
    detail = f"on {counted(inputs, 'input')}" if status is Status.TESTED else deciding.detail
    return replace(deciding, inputs=inputs, detail=detail)


def reversed_verdict(verdict: Verdict, remark: str) -> Verdict:
    if verdict.counterexample is None:
        return verdict
    detail = ", ".join(filter(None, (remark, verdict.detail)))
    return replace(verdict, detail=detail, counterexample=replace(verdict.counterexample, reversed=True))


def _functions(table: Op, prefix: str = "") -> dict[str, Op]:
    """By name, with `::` for those in inner modules. Whatever stands outside all functions counts as one."""
    found, loose = {}, []
    for number, op in enumerate(op for region in table.regions for block in region for op in block.ops):
        name = (op.get("sym_name") or "")[1:-1]
        if op.get("function_type"):
            found.update({prefix + name: op} if op.regions and op.regions[0] else {})
        elif op.name.endswith(".module"):
            found.update(_functions(op, f"{prefix}{name or f'#{number}'}::"))
        elif not name or any(op.regions):
            loose.append(op)
    if any(op.results or op.regions for op in loose):
        found[prefix + TOP_LEVEL] = Op("func.func", regions=[[Block((), [*loose, Op("func.return")])]])
    return found


def _pair(source: Op, target: Op, only: str | None) -> list[tuple[str, Program, Program]]:
    """A private function that is only called is judged through its callers: it may be inlined, or specialised."""
    ours, theirs = _functions(source), _functions(target)
    if len(ours) == len(theirs) == 1:
        theirs = dict(zip(ours, theirs.values()))
    if only is not None and only not in ours:
        raise Unpaired(only, f"the source has no function @{only}{did_you_mean(only, list(ours))}")
    uses = [(name, op.name in _CALLS) for op in source.walk() for name in references(op)]
    called = {name for name, _ in uses} - {name for name, is_call in uses if not is_call}
    is_private = {name: op.get("sym_visibility") == '"private"' for name, op in ours.items()}
    inner = {name for name in ours if is_private[name] and name.rpartition("::")[2] in called}
    scopes, pairs = (Scope(source), Scope(target)), []
    for name in [only] if only else [name for name in ours if name not in inner] or ours:
        if name not in theirs:
            if only or not (is_private[name] or name.endswith(TOP_LEVEL)):
                raise Unpaired(name, f"the target has no function @{name}")
            continue
        pair = Program(ours[name], scopes[0]), Program(theirs[name], scopes[1])
        if len({re.sub(r"(?<![A-Za-wyz])[su]i(?=\d)", "i", each.signature.text) for each in pair}) > 1:
            raise Unpaired(name, f"@{name} is {pair[0].signature} in the source and {pair[1].signature} in the target")
        pairs.append((name, *pair))
    return pairs
