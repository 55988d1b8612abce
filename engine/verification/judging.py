"""Judges two modules: pairs their functions, and checks each pair at each index width."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from congrue.engine.communication.groups import SIMULATED_AXES, simulating_axes_of
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.ir.nodes import Module, Op
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.scalable import fixed_text
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.index_widths import index_widths
from congrue.engine.verification.labels import on_ordinary_input, with_permissions
from congrue.engine.verification.pairing import TOP_LEVEL, Pair, functions, pairs
from congrue.engine.verification.programs import Program, Scope
from congrue.engine.verification.resources import self_contained
from congrue.engine.verification.vector_lengths import fixed_program, is_scalable, replayed_vscales, with_vscale
from congrue.engine.verification.verdicts import Need, Status, Verdict, combine, counted, worst

if TYPE_CHECKING:
    from congrue.engine.verification.conventions.matching import Match

TIME_LIMIT = 120.0
_LONGEST_REPLAYED = 1 << 24  # characters of an input; the clock cannot stop its reading
_FITTING = 3.0  # effort, which rules do without: their samples fit

# One part of a split file: its source and its target, or the verdict on one that could not be read.
type Part = tuple[Module | Op, Module | Op] | Verdict


class FixedModule(Module):
    """One that will not be changed, so what is worked out about it serves every judgement that it is part of."""

    @cached_property
    def scope(self) -> Scope:
        return Scope(self_contained(self))


def _scope(module: Module) -> Scope:
    return module.scope if isinstance(module, FixedModule) else Scope(self_contained(module))


class UnknownFunction(CongrueError):
    """The source lacks the function that was asked for."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"error: {cause}")
        self.cause = cause


@dataclass(frozen=True)
class Request:
    """What is asked of every function."""

    allow: Iterable[str] = ()
    index_width: int | None = None
    seed: int = 0
    effort: float = 1  # scales the work
    time_limit: float = TIME_LIMIT  # for each function; running out leaves it unjudged
    both_ways: bool = False
    prove: bool = True  # without it Z3 is left out, which is faster
    lanes: int | None = None  # inputs in a batch; fewer than the usual thousands are faster on tensors
    long_loops: bool = True  # without it no loop is run up to a constant of the program, which is faster
    function: str | None = None
    replay: str | None = None
    ordinary_inputs: bool = False  # rules out what `Need` lists
    explains: bool = True  # without it a counterexample stays as it was found, which is faster
    # By a function's name, the type that it had before it became an `llvm.func`, as `pairing.signatures` gives it.
    signatures: Mapping[str, str] = field(default_factory=dict)


def judge(source: Module | Op, target: Module | Op, **options: Any) -> Verdict:
    """Whether one module refines another. The options are those of `judge_all`."""
    return judge_all([(source, target)], **options)


def judge_all(
    modules: Sequence[Part],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Verdict], None] = lambda _: None,
    **request: Any,
) -> Verdict:
    """A verdict with a part for each function of each source. `request` are the fields of Request."""
    found = _FunctionPairs(modules, Request(**request))
    if found.request.replay is not None and len(found.pairs) != 1:
        raise CongrueError("error: say with --function which function the input is for")
    parts = []
    for verdict in map_tasks(found.judge_pair, range(len(found.pairs)), jobs, scheduler):
        progress(verdict)
        parts.append(verdict)
    if not parts and found.lacks_source:
        return Verdict(Status.UNJUDGED, "the source has no function, and the target has")
    return combine(parts)


class _FunctionPairs:
    """The pairs of functions to judge. It reaches another process as text."""

    def __init__(self, parts: Sequence[Part], request: Request) -> None:
        self.parts = [
            part if isinstance(part, Verdict) else [Module(each) if isinstance(each, Op) else each for each in part]
            for part in parts
        ]
        self.request, only = replace(request, allow=frozenset(request.allow)), request.function
        self.pairs: list[Pair | Verdict] = []
        for part in self.parts:
            self.pairs += [part] if isinstance(part, Verdict) else pairs(list(map(_scope, part)), only)
        if only is not None and (found := [each for each in self.pairs if isinstance(each, Pair)]):
            self.pairs = [*found]
        elif only is not None and not self.pairs:
            raise UnknownFunction(f"the source has no function @{only}{did_you_mean(only, self._names(0))}")

    def _names(self, side: int) -> list[str]:
        return [name for part in self.parts if not isinstance(part, Verdict) for name in functions(part[side].op)]

    @property
    def lacks_source(self) -> bool:
        """Whether only the target has functions, as when the command that writes the source has failed."""
        return bool(self._names(1)) and not self._names(0)

    def __reduce__(self) -> tuple[Any, ...]:
        texts = [part if isinstance(part, Verdict) else list(map(print_module, part)) for part in self.parts]
        return _read_pairs, (texts, self.request)

    def judge_pair(self, position: int) -> Verdict:
        pair = self.pairs[position]
        if isinstance(pair, Verdict):
            return pair
        name, ours, theirs, absence = pair
        try:
            verdict = _judge_function(ours, theirs, self.request) if theirs else Verdict(Status.UNJUDGED, absence)
        except CongrueError as error:
            if len(self.parts) == 1 or self.request.replay is not None:
                raise
            verdict = Verdict(Status.UNJUDGED, str(error))  # the other parts still get their verdicts
        found = verdict.counterexample and replace(verdict.counterexample, function=name)
        return replace(verdict, subject=name if name == TOP_LEVEL else f"@{name}", counterexample=found)


def _read_pairs(texts: Sequence[list[str] | Verdict], request: Request) -> _FunctionPairs:
    parts = [each if isinstance(each, Verdict) else (parse(each[0]), parse(each[1])) for each in texts]
    return _FunctionPairs(parts, request)


def _judge_function(source: Program, target: Program, request: Request) -> Verdict:
    if request.replay is None and source.fingerprint() == target.fingerprint():
        return Verdict(Status.PROVED, "the two are identical")
    if is_scalable(source) or is_scalable(target):
        return _judge_scalable(source, target, request)
    return _judge_fixed(source, target, request)


def _judge_scalable(source: Program, target: Program, request: Request) -> Verdict:
    vscales, replay = replayed_vscales(request.replay)
    deadline = time.monotonic() + request.time_limit

    def at_vscale(vscale: int) -> Verdict:
        share = replace(
            request,
            replay=replay,
            effort=request.effort / len(vscales),
            time_limit=deadline - time.monotonic(),
            signatures={name: fixed_text(text, vscale) for name, text in request.signatures.items()},
        )
        verdict = _judge_fixed(fixed_program(source, vscale), fixed_program(target, vscale), share)
        return replace(verdict, counterexample=verdict.counterexample and with_vscale(verdict.counterexample, vscale))

    verdict = _at_some_sizes(at_vscale, vscales)
    return (
        replace(verdict, detail=f"{verdict.detail}, with vscale {', '.join(map(str, vscales))}") if verdict else verdict
    )


def _judge_fixed(source: Program, target: Program, request: Request) -> Verdict:
    # These need NumPy, which a pair of identical functions does without.
    from congrue.engine.verification.conventions.matching import Mismatch, matches

    deadline = time.monotonic() + request.time_limit
    try:
        found = matches(source, target, request.signatures)
    except Mismatch as error:
        return Verdict(Status.UNJUDGED, str(error))
    match, verdict = _best_match(found, request, deadline)
    if verdict.counterexample and match.doubt:
        return Verdict(Status.UNJUDGED, match.doubt, inputs=verdict.inputs)
    is_replayable = verdict.counterexample and len(verdict.counterexample.text) <= _LONGEST_REPLAYED
    if is_replayable and request.explains and request.replay is None:
        verdict = _labelled(verdict, match, request, deadline)
    return replace(verdict, detail=", ".join(filter(None, (verdict.detail, match.remark))))


def _best_match(found: Sequence[Match], request: Request, deadline: float) -> tuple[Match, Verdict]:
    """One that holds, or else one that may, or else the likeliest. An input is replayed on that one."""
    if len(found) > 1 and request.replay is not None:
        found = _best_match(found, replace(request, replay=None, explains=False), deadline)[:1]
    verdicts: list[Verdict] = []
    for match in found:
        verdicts.append(_judge_match(match, replace(request, explains=False) if verdicts else request, deadline))
        if verdicts[-1] or verdicts[-1].is_late:
            break
    return min(zip(found, verdicts), key=lambda each: list(Status).index(each[1].status))


def _labelled(refuted: Verdict, match: Match, request: Request, deadline: float) -> Verdict:
    def recheck(is_timed: bool = True, **changes: Any) -> Verdict:
        if is_timed and time.monotonic() > deadline:
            return Verdict(Status.UNJUDGED, "the time limit ran out", is_late=True)
        return _judge_match(match, replace(request, **changes), deadline if is_timed else math.inf)

    verdict = on_ordinary_input(refuted, recheck, not (request.index_width or match.index_widths), request.effort)
    assert verdict.counterexample is not None
    pair, granted = (match.source, match.target), frozenset(request.allow)
    found = with_permissions(verdict.counterexample, pair, recheck, granted, request.effort)
    return replace(verdict, counterexample=found)


def _judge_match(match: Match, request: Request, deadline: float) -> Verdict:
    widths = match.index_widths | {request.index_width} - {None}
    if len(widths) > 1:
        return Verdict(Status.UNJUDGED, "the index would have to be both 32 and 64 bits wide")
    request = replace(request, index_width=next(iter(widths), None))
    verdicts = [_judge(match.source, match.target, request, deadline)]
    if request.both_ways and verdicts[0].status is not Status.REFUTED:
        back = _judge(match.target, match.source, request, deadline)
        verdicts.append(reversed_verdict(back, "with the source and the target exchanged"))
    return together(verdicts)


def _judge(source: Program, target: Program, request: Request, deadline: float) -> Verdict:
    from congrue.engine.verification.batches import Effort
    from congrue.engine.verification.differential import Trial
    from congrue.engine.verification.plans import drawn_plans
    from congrue.engine.verification.refinement import RefinementCheck
    from congrue.engine.verification.static_checks import static_doubt

    widths = [request.index_width] if request.index_width else index_widths(source, target)
    assumed = (Need.NARROW_INDEX,) if request.ordinary_inputs and len(widths) > 1 else ()
    widths = widths[:1] if assumed else widths
    usual, share = Effort(), request.effort / len(widths)
    effort = Effort(
        lanes=request.lanes or usual.lanes,
        batches=max(math.ceil(usual.batches * request.effort), 2),  # a single one would try one value of each index
        long_loops=request.long_loops,
        testing=usual.testing * share,
        fitting=_FITTING * share,
        solving=usual.solving * share if request.prove else 0,
        shrinking=usual.shrinking if request.explains else 0,
        tracing=usual.most if request.explains else 0,
        most=usual.most * max(request.effort, 1),
    )

    def at_axis_size(size: int) -> Verdict:
        verdicts: list[Verdict] = []
        with simulating_axes_of(size):
            check = None
            for width in widths:
                trial = Trial(source, target, frozenset(request.allow), width, deadline)
                check = RefinementCheck(trial, effort, is_ordinary=request.ordinary_inputs, earlier=check)
                verdicts.append(check.run(drawn_plans(request.seed, width), request.replay))
                if verdicts[-1].status is Status.REFUTED:
                    break
                if width != widths[-1] and check.is_costly:
                    return replace(verdicts[0], assumed=(*verdicts[0].assumed, Need.NARROW_INDEX))
        return together(verdicts)

    has_open_grid = any(None in grid.shape for grid in source.grids | target.grids)
    verdict = _at_some_sizes(at_axis_size, SIMULATED_AXES) if has_open_grid else at_axis_size(SIMULATED_AXES[0])
    verdict = replace(verdict, assumed=verdict.assumed + assumed)
    doubt = verdict and request.replay is None and static_doubt(source, target)
    return replace(verdict, status=Status.UNJUDGED, detail=doubt) if doubt else verdict


def _at_some_sizes(at_size: Callable[[int], Verdict], sizes: Sequence[int]) -> Verdict:
    """For a grid's dynamic axes, or `vscale`. A few sizes prove nothing, and the program may fit only some of them."""
    verdicts, errors = list[Verdict](), list[CongrueError]()
    for size in sizes:
        try:
            verdicts.append(at_size(size))
        except CongrueError as error:
            errors.append(error)
        if verdicts and verdicts[-1].status is Status.REFUTED:
            break
    if not verdicts:
        raise errors[0]
    verdict = together([each for each in verdicts if not each.lacks_inputs] or verdicts)
    tested = replace(verdict, status=Status.TESTED, detail=f"on {counted(verdict.inputs, 'input')}")
    return tested if verdict else verdict


def together(verdicts: list[Verdict]) -> Verdict:
    """One verdict from those on several index widths or directions."""
    status, inputs = worst(each.status for each in verdicts), sum(each.inputs for each in verdicts)
    deciding = max((each for each in verdicts if each.status is status), key=lambda each: each.is_late)
    detail = f"on {counted(inputs, 'input')}" if status is Status.TESTED else deciding.detail
    return replace(deciding, inputs=inputs, detail=detail)


def reversed_verdict(verdict: Verdict, remark: str) -> Verdict:
    if verdict.counterexample is None:
        return verdict
    detail = ", ".join(filter(None, (remark, verdict.detail)))
    return replace(verdict, detail=detail, counterexample=replace(verdict.counterexample, reversed=True))
