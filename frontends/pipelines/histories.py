"""A program as it stood after each pass, from a run of the user's tool or from a saved log."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from congrue import mlir
from congrue.engine.errors import CongrueError, InputError
from congrue.engine.ir.nodes import MODULE
from congrue.engine.ir.printer import print_module
from congrue.engine.verification.judging import FixedModule
from congrue.engine.verification.pairing import signatures
from congrue.pipelines import tools
from congrue.pipelines.commands import Command, Pass
from congrue.pipelines.dumps import Dump, listed_passes, read_dumps, read_printed, run_for_ir
from congrue.pipelines.printed import Printed
from congrue.pipelines.splicing import UNLOGGED, Splicer, Stage, runs
from congrue.pipelines.tools import Failure

# With locations, each op keeps the line of the user's source that it came from.
PRINTING = ("--mlir-disable-threading", "--mlir-print-op-generic", "--mlir-print-debuginfo")
_DUMPING = ("--mlir-print-ir-before-all", "--mlir-print-ir-after-all")
LISTING = "--dump-pass-pipeline"


@dataclass(eq=False)
class Snapshot:
    """The whole module at one time. It is parsed once, and passes that change nothing share it."""

    text: str
    problem: str = ""  # why it is not known
    mlir_opt: str | None = None  # reads it, if it is in custom syntax

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.text, self.problem, self.mlir_opt)

    @cached_property
    def module(self) -> FixedModule:
        if self.problem:
            raise InputError(self.problem)
        module = mlir.read(self.text, mlir_opt=self.mlir_opt, origins=mlir.Origins.NAMES).module
        # The generic form numbers arguments through the whole module. Without those names they go by their places.
        for op in module.op.walk():
            if op.regions and op.regions[0] and op.get("function_type"):
                op.regions[0][0].argument_locations = {}
        return FixedModule(**vars(module))

    def forget(self) -> None:
        vars(self).pop("module", None)


@dataclass(frozen=True)
class Change:
    """What one pass did."""

    position: int  # in the pipeline, from 1
    source: Pass
    before: Snapshot
    after: Snapshot | None  # None if the pass did not get to its end
    signatures: Mapping[str, str] = field(default_factory=dict)  # what each `llvm.func` was, before it was lowered


@dataclass
class History:
    changes: list[Change] = field(default_factory=list)
    failure: Failure | None = None  # in the last change, if that has no end
    length: int = 0  # of the pipeline
    remark: str = ""


def record(text: str, command: Command, file: str, time_limit: float) -> History:
    """Run the command once. Raises CongrueError if it stops before its first pass."""

    def run(command: Command, *flags: str, wants_tree: bool = True) -> tools.Outcome:
        outcome = run_for_ir(command, text, [*PRINTING, LISTING, *flags], time_limit, wants_tree=wants_tree)
        ours, theirs = json.dumps(file, ensure_ascii=False) + ":", f'"{tools.INPUT_NAME}":'
        return replace(outcome, output=outcome.output.replace(theirs, ours), log=outcome.log.replace(theirs, ours))

    outcome = run(command, *_DUMPING)
    dumps, passes = read_dumps(outcome.log), command.respelled(listed_passes(outcome.log))
    if not dumps and (failure := outcome.failure(outcome.log)):
        raise refusal(failure, command, file)
    if not dumps and not passes:
        if "Pass Manager with" in outcome.log:
            raise CongrueError(f"error: `{command}` runs no pass")
        raise CongrueError(
            f"error: {command.name} printed no IR between passes; is it built on MLIR's `mlir-opt` driver?"
        )
    if not outcome.has_read_input and "/dev/stdin" not in outcome.log:
        raise CongrueError(f"error: `{command}` did not read its standard input; does it name another input?")
    start = dumps[0].printed if dumps else None
    if not start or start.site.kind != MODULE or any(len(each.anchors) > 1 for each in passes[:1]):
        bare = run(command.with_passes([]), wants_tree=False)
        start = read_printed(bare.output)[0]
        if dumps and (start is None or listed_passes(bare.log)):  # a script or a reproducer has passes of its own
            again = run(command, f"--mlir-print-ir-before={dumps[0].source.name}", "--mlir-print-ir-module-scope")
            start = next((each.printed for each in read_dumps(again.log)), None)
    splicer = Splicer(start, frozenset(each.name for each in passes if "any" in each.anchors[1:]))
    stopped, said = _feed(splicer, dumps, outcome.code != 0)
    failure = outcome.failure(said)
    if not failure and (last := read_printed(outcome.output)[0]):
        splicer.observe(last)
    splicer.close()
    stages: list[Stage] = []
    for stage in splicer.stages:
        if stage.source is not UNLOGGED:
            stages.append(stage)
        elif len(stages) > 1 and _differ(stages[-1].printed, stage.printed):  # a pass reached outside its function
            stages[-1].printed = stage.printed
    return _history(stages, passes, stopped, failure, None)


def refusal(failure: Failure, command: Command, file: str) -> CongrueError:
    if failure.line or failure.kind == "invalid IR":
        return InputError(failure.message, file, failure.line or 1, failure.column or 1)
    if failure.kind == "error":  # most likely in the command
        return CongrueError(f"error: {command.name} failed before its first pass: {failure.message}")
    return InputError(f"{command.name} {failure.verb} before its first pass: {failure.message}", file)


def read_log(log: str, log_file: str, text: str | None, file: str, mlir_opt: str | None, is_part: bool) -> History:
    """`text` is the program that the logged run started from, if it is at hand."""
    dumps = read_dumps(log)
    if not dumps and listed_passes(log) and is_part:
        return History()
    if not dumps:
        advice = "give two programs, a log of --mlir-print-ir-after-all, or a command after `--`"
        raise InputError(f"this has no `IR Dump` header; {advice}", log_file)
    if text is not None:
        splicer = Splicer(read_printed(print_module(mlir.read(text, file, mlir_opt).module))[0])
    else:
        splicer = Splicer(_first_sight(dumps))
    ending = dumps[-1].said
    crash = tools.crashed(ending, "the log ends in a stack dump") if tools.CRASH_MARK in ending else None
    ends = sum(each.is_after for each in dumps)
    if not (crash or dumps[-1].is_after) and (ends or not dumps[1:]) and len(dumps) == 2 * ends + 1:
        dumps.append(replace(dumps[-1], is_after=True, printed=None))  # every other pass has its end
    stopped, said = _feed(splicer, dumps, crash is not None)
    splicer.close()
    stages = splicer.stages[:1]
    for stage in splicer.stages[1:]:
        if stage.source is not UNLOGGED or _differ(stages[-1].printed, stage.printed):
            stages.append(stage)
    failure = crash or (tools.diagnosed(said) if stopped else None)
    history = _history(stages, listed_passes(log), stopped, failure, mlir_opt)
    if text is None and dumps[0].is_after:
        return _without_input(history)
    if not dumps[-1].is_after and not stopped:
        return replace(history, remark=f"the log has no dump after {dumps[-1].source}, so that last pass is not judged")
    return history


def _without_input(history: History) -> History:
    """The first pass is left out, unless there is no other: a log of which nothing was judged must not hold."""
    first, *others = history.changes
    alone = replace(first, before=Snapshot("", "it is not in the log"))
    remark = "the log starts after the first pass; to judge that too, name the input before the log"
    return replace(history, changes=others or [alone], remark=remark)


def _first_sight(dumps: Sequence[Dump]) -> Printed | None:
    """The module as a log first shows it: whole, or else function by function."""
    functions: dict[tuple[str, str], Printed] = {}
    for dump in dumps:
        if dump.printed and dump.printed.site.kind != MODULE:
            functions.setdefault((dump.printed.site.kind, dump.printed.site.name), dump.printed)
        elif dump.printed:
            whole = Printed("module {\n}\n").adding(functions.values())
            return whole.completed_from(dump.printed) if functions else dump.printed
    return Printed("module {\n}\n").adding(functions.values())


def _feed(splicer: Splicer, dumps: Sequence[Dump], has_stopped: bool) -> tuple[Stage | None, str]:
    """Gives the pass that did not get to its end, if any, and what the tool said from its start on."""
    for before, after in runs(dumps):
        if (after and after.has_failed) or (has_stopped and not after):
            first = before or after
            assert first
            place = next(place for place, each in enumerate(dumps) if each is first)
            return splicer.stop(first), "".join(each.said for each in dumps[max(place - (not before), 0) :])
        splicer.add(before, after)
    return None, dumps[-1].said if dumps else ""


def _differ(one: Printed | None, other: Printed | None) -> bool:
    """In more than the names of values and aliases, which depend on how much is printed at once."""
    return one is None or other is None or one.outline() != other.outline()


def _history(
    stages: Sequence[Stage], passes: Sequence[Pass], stopped: Stage | None, failure: Failure | None, tool: str | None
) -> History:
    def snapshot(stage: Stage) -> Snapshot:
        problem = "" if stage.printed else stage.problem or "the module is not in the log"
        return Snapshot(stage.printed.text() if stage.printed else "", problem, tool)

    changes, before, places = list[Change](), snapshot(stages[0]), _Places(passes)
    lowered: dict[str, str] = {}
    for stage in stages[1:]:
        after = snapshot(stage)
        after = before if after.text == before.text and not after.problem else after
        changes.append(Change(*places.of(stage), before, after, lowered))
        if after.text.count("llvm.func") > before.text.count("llvm.func"):
            with suppress(InputError):
                lowered = lowered | signatures(before.module.op)
        before = after
    if stopped:
        # It may have got through other functions first, and those through later passes.
        known = [change for change, stage in zip(changes, stages[1:]) if stage is stopped]
        last = known[0] if known else Change(*places.of(stopped), before, None)
        changes = [*changes[: changes.index(last) if known else None], replace(last, after=None)]
    return History(changes, failure, max([len(passes), *(each.position for each in changes)]))


class _Places:
    """Finds each stage in the pipeline. A pass that had no op to run on has no stage."""

    def __init__(self, passes: Sequence[Pass]) -> None:
        self._passes, self._taken, self._floor = passes, list[int](), 0
        self._latest: dict[tuple[str, int], int] = {}  # for each kind and depth of op

    def of(self, stage: Stage) -> tuple[int, Pass]:
        def fits(each: Pass) -> bool:
            is_placed = each.anchors[-1] in (stage.kind, "any") if stage.kind else len(each.anchors) == 1
            return each.name == stage.source.name and is_placed and stage.depth in (0, len(each.anchors) - 1)

        fitting = [place for place, each in enumerate(self._passes, 1) if place > self._floor and fits(each)]
        # Where none is ahead, a nested pipeline has started again on the ops after an inner module.
        ahead = [place for place in fitting if place > self._latest.get((stage.kind, stage.depth), 0)]
        fresh = [place for place in ahead if place not in self._taken]
        place = self._latest[stage.kind, stage.depth] = (*fresh, *ahead, *fitting, max(self._taken, default=0) + 1)[0]
        self._taken.append(place)
        self._floor = self._floor if stage.kind else place
        if fitting:
            return place, self._passes[place - 1]
        return place, replace(stage.source, anchors=(MODULE, stage.kind) if stage.kind else (MODULE,))
