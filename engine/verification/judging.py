"""Judges two modules: pairs their functions, and checks each pair at each index width."""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from congrue.engine.communication.groups import SIMULATED_AXES, simulating_axes_of
from congrue.engine.errors import CongrueError, did_you_mean
from congrue.engine.ir.nodes import Block, Module, Op, references
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.types import parse_type
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.index_widths import index_widths
from congrue.engine.verification.labels import on_ordinary_input, with_permissions
from congrue.engine.verification.programs import Program, Scope
from congrue.engine.verification.resources import self_contained
from congrue.engine.verification.verdicts import Need, Status, Verdict, combine, counted, worst

TIME_LIMIT = 120.0
TOP_LEVEL = "<top level>"
_CALLS = ("func.call", "stablehlo.composite")


class Unpaired(CongrueError):
    """The target lacks a function of the source, or gives it another type."""

    def __init__(self, function: str, cause: str) -> None:
        super().__init__(function, cause)
        self.function, self.cause = function, cause

    def __str__(self) -> str:
        return f"error: {self.cause}"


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
    function: str | None = None
    replay: str | None = None
    ordinary_inputs: bool = False  # rules out what `Need` lists
    explains: bool = True  # without it a counterexample stays as it was found, which is faster


def judge(source: Module | Op, target: Module | Op, **options: Any) -> Verdict:
    """Whether one module refines another. The options are those of `judge_all`."""
    return judge_all([(source, target)], **options)


def judge_all(
    modules: Sequence[tuple[Module | Op, Module | Op]],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Verdict], None] = lambda _: None,
    **request: Any,
) -> Verdict:
    """A verdict with a part for each function of each source. `request` are the fields of Request. Raises Unpaired."""
    functions = _FunctionPairs(modules, Request(**request))
    if functions.request.replay is not None and len(functions.pairs) != 1:
        raise CongrueError("error: say with --function which function the input is for")
    parts = []
    for verdict in map_tasks(functions.judge_pair, range(len(functions.pairs)), jobs, scheduler):
        progress(verdict)
        parts.append(verdict)
    if not parts and functions.lacks_source:
        return Verdict(Status.UNJUDGED, "the source has no function, and the target has")
    return combine(parts)


class _FunctionPairs:
    """The pairs of functions to judge. It reaches another process as text."""

    def __init__(self, modules: Sequence[tuple[Module | Op, Module | Op]], request: Request) -> None:
        self.modules = [Module(each) if isinstance(each, Op) else each for pair in modules for each in pair]
        self.request = replace(request, allow=frozenset(request.allow))
        whole = list(map(self_contained, self.modules))
        self.pairs = [
            pair for source, target in zip(whole[::2], whole[1::2]) for pair in _pair(source, target, request.function)
        ]

    @property
    def lacks_source(self) -> bool:
        """Whether only the target has functions, as when the command that writes the source has failed."""
        sources, targets = (any(_functions(each.op) for each in self.modules[side::2]) for side in (0, 1))
        return targets and not sources

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_pairs, (list(map(print_module, self.modules)), self.request)

    def judge_pair(self, position: int) -> Verdict:
        name, ours, theirs = self.pairs[position]
        verdict = _judge_as_asked(ours, theirs, self.request, time.monotonic() + self.request.time_limit)
        if verdict.counterexample and self.request.explains and self.request.replay is None:
            verdict = _labelled(verdict, ours, theirs, self.request)
        found = verdict.counterexample and replace(verdict.counterexample, function=name)
        return replace(verdict, subject=name if name == TOP_LEVEL else f"@{name}", counterexample=found)


def _read_pairs(texts: Sequence[str], request: Request) -> _FunctionPairs:
    return _FunctionPairs([(parse(source), parse(target)) for source, target in zip(texts[::2], texts[1::2])], request)


def _judge_as_asked(source: Program, target: Program, request: Request, deadline: float) -> Verdict:
    verdicts = [_judge(source, target, request, deadline)]
    if request.both_ways and verdicts[0].status is not Status.REFUTED:
        back = _judge(target, source, request, deadline)
        verdicts.append(reversed_verdict(back, "with the source and the target exchanged"))
    return together(verdicts)


def _labelled(refuted: Verdict, source: Program, target: Program, request: Request) -> Verdict:
    deadline = time.monotonic() + request.time_limit

    def recheck(**changes: Any) -> Verdict:
        return _judge_as_asked(source, target, replace(request, **changes), deadline)

    verdict = on_ordinary_input(refuted, recheck, is_width_open=not request.index_width)
    if verdict.counterexample and any(each.element.kind in ("float", "complex") for each in source.types):
        found = with_permissions(verdict.counterexample, recheck, frozenset(request.allow), request.effort)
        return replace(verdict, counterexample=found)
    return verdict


def _judge(source: Program, target: Program, request: Request, deadline: float) -> Verdict:
    if request.replay is None and source.fingerprint() == target.fingerprint():
        return Verdict(Status.PROVED, "the two are identical")
    # These need NumPy, which a pair of identical functions does without.
    from congrue.engine.verification.differential import Trial
    from congrue.engine.verification.plans import drawn_plans
    from congrue.engine.verification.refinement import Effort, RefinementCheck
    from congrue.engine.verification.static_checks import static_doubt

    widths = [request.index_width] if request.index_width else index_widths(source, target)
    assumed = (Need.NARROW_INDEX,) if request.ordinary_inputs and len(widths) > 1 else ()
    widths = widths[:1] if assumed else widths
    usual, share = Effort(), request.effort / len(widths)
    effort = Effort(
        batches=math.ceil(usual.batches * request.effort),
        testing=usual.testing * share,
        solving=usual.solving * share if request.prove else 0,
        shrinking=usual.shrinking if request.explains else 0,
        most=usual.most * max(request.effort, 1),
    )

    def at_axis_size(size: int) -> Verdict:
        verdicts: list[Verdict] = []
        with simulating_axes_of(size):
            for width in widths:
                trial = Trial(source, target, frozenset(request.allow), width, deadline)
                check = RefinementCheck(trial, effort, is_ordinary=request.ordinary_inputs)
                verdicts.append(check.run(drawn_plans(request.seed), request.replay))
                if verdicts[-1].status is Status.REFUTED:
                    break
        return together(verdicts)

    has_open_grid = any(None in grid.shape for grid in source.grids | target.grids)
    verdict = _on_open_grid(at_axis_size) if has_open_grid else at_axis_size(SIMULATED_AXES[0])
    verdict = replace(verdict, assumed=verdict.assumed + assumed)
    doubt = verdict and request.replay is None and static_doubt(source, target)
    return replace(verdict, status=Status.UNJUDGED, detail=doubt) if doubt else verdict


def _on_open_grid(at_axis_size: Callable[[int], Verdict]) -> Verdict:
    """Try a few sizes for a grid's dynamic axes. That proves nothing, and the program may fit only some of them."""
    verdicts, errors = list[Verdict](), list[CongrueError]()
    for size in SIMULATED_AXES:
        try:
            verdicts.append(at_axis_size(size))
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


def _functions(table: Op, prefix: str = "", has_top_level: bool = False) -> dict[str, Op]:
    """By name, with `::` for those in inner modules. Whatever stands outside all functions counts as one."""
    found, loose = {}, []
    for number, op in enumerate(op for region in table.regions for block in region for op in block.ops):
        name = (op.get("sym_name") or "")[1:-1]
        if op.get("function_type"):
            found.update({prefix + name: op} if op.regions and op.regions[0] else {})
        elif op.name.endswith(".module"):
            found.update(_functions(op, f"{prefix}{name or f'#{number}'}::", has_top_level))
        elif not name or any(op.regions):
            loose.append(op)
    if has_top_level or any(op.results or op.regions for op in loose):
        found[prefix + TOP_LEVEL] = Op("func.func", regions=[[Block((), [*loose, Op("func.return")])]])
    return found


def _readers(source: Op, target: Op) -> dict[str, tuple[Op, Op]]:
    """For each public global that has changed, a function in either module that returns it: others may link to it."""

    def reader(declared: Op) -> Op:
        type = declared.get("type") or ""
        get = Op("memref.get_global", (), [parse_type(type)], (("name", f"@{declared.get('sym_name')}"),))
        block = Block((), [get, Op("func.return", get.results)])
        return Op("func.func", properties=(("function_type", f"() -> {type}"),), regions=[[block]])

    def contents(declared: Op) -> list[str | None]:
        return list(map(declared.get, ("type", "initial_value")))

    found, theirs = {}, target.symbols()
    for name, ours in source.symbols().items():
        if ours.name == "memref.global" and ours.get("sym_visibility") in (None, '"public"'):
            if name not in theirs and ours.get("initial_value"):
                raise Unpaired(name, f"the target has no global @{name}")
            if name in theirs and theirs[name].name == ours.name and contents(ours) != contents(theirs[name]):
                found[name] = reader(ours), reader(theirs[name])
    return found


def _pair(source: Op, target: Op, only: str | None) -> list[tuple[str, Program, Program]]:
    """A private function that is only called is judged through its callers: it may be inlined, or specialised."""
    ours, theirs = _functions(source), _functions(target)
    if len(ours) == len(theirs) == 1:
        theirs = dict(zip(ours, theirs.values()))
    theirs = _functions(target, has_top_level=True) | theirs  # ops outside all functions may have gone, rightly or not
    for name, readers in _readers(source, target).items():
        ours[name], theirs[name] = readers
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
