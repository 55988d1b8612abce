"""`congrue.reduce`: the smallest program on which a pass still goes wrong, as a file for a bug report."""

import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from congrue import mlir, progress
from congrue.checking import checked_options
from congrue.engine.errors import CongrueError
from congrue.engine.files import plain
from congrue.engine.ir.nodes import Module
from congrue.engine.memory import one_run
from congrue.engine.reduction.drafts import Draft
from congrue.engine.reduction.search import shrink
from congrue.engine.verification.verdicts import Datum, counted, indent
from congrue.pipelines import tools
from congrue.pipelines.checking import check_passes
from congrue.pipelines.commands import Command, Words
from congrue.pipelines.dumps import run_for_ir
from congrue.pipelines.faults import SameFailure, SameRefutation
from congrue.pipelines.reports import PipelineVerdict, Reduction, Step

TIME_LIMIT = 300.0  # seconds for a reduction
_SECONDS_PER_CANDIDATE = 10.0
_FOR_THE_PIPELINE = ("split_input_file", "part", "only", "keep_going", "jobs", "scheduler", "progress")
_MOST_QUOTED = 60  # lines of the pass's output


@progress.working("reducing")
@one_run()
def reduce(
    text: str,
    command: Words | Command,
    *,
    found: PipelineVerdict | None = None,
    file: str = "<input>",
    output: str = "<reduced>",
    reduce_time_limit: float = TIME_LIMIT,
    pass_time_limit: float = tools.TIME_LIMIT,
    **options: Any,
) -> Reduction:
    """Shrink a program while the first pass of `command` that is wrong on it stays wrong, or fails in the same way.

    `found` is what `check_passes` gave, if it has been called; the options are its own. `output` names the result
    in messages.
    Raises CongrueError if no pass goes wrong.
    """
    if not reduce_time_limit > 0:
        raise CongrueError("error: the time limit must be positive")
    tool = Command.of(command, file)
    if found is None:
        found = check_passes(text, tool, file=file, pass_time_limit=pass_time_limit, **options)
    judging = {name: value for name, value in options.items() if name not in _FOR_THE_PIPELINE}
    wrong = [each for each in found.parts or [found] if each.guilty or each.failed]
    if not wrong:
        raise CongrueError(f"error: there is nothing to reduce: {found.summary}")
    whole = next((each for each in wrong if each.guilty), wrong[0])
    culprit = whole.guilty or whole.failed
    assert culprit
    judging |= {"signatures": culprit.signatures} if culprit.signatures else {}
    start, test = _starting_point(whole, culprit, tool, checked_options(**judging), pass_time_limit)
    shrunk = shrink(start, test, reduce_time_limit, _note)
    heading = run_line(test.command)
    # Custom syntax can lose what the fault needs, such as the order of a value's uses.
    for program in filter(None, (_printed(shrunk.text, test.command.with_passes([]), pass_time_limit), shrunk.text)):
        asked = {"file": output, "pass_time_limit": pass_time_limit, **judging, "function": None, "replay": None}
        verdict = _confirmed(heading + program, test, asked)
        if step := verdict.guilty or verdict.failed:
            report = heading + program + _comments(step, test.command, heading + program, pass_time_limit)
            counts = _count(start), _count(mlir.read(shrunk.text).module)
            return Reduction(report, program, str(test.command), verdict, *counts, shrunk.tried, shrunk.is_minimal)
    raise CongrueError("error: the reduced program no longer goes wrong; the tool may not be deterministic")


@progress.working("reducing")
@one_run()
def reduce_while(
    text: str, is_interesting: Callable[[str], bool], *, time_limit: float = TIME_LIMIT, mlir_opt: str | None = None
) -> str:
    """The smallest program found of which `is_interesting` holds. That is given generic text, which may be invalid."""
    module = mlir.read(text, mlir_opt=mlir_opt).module
    if not is_interesting(Draft(module).text()):
        raise CongrueError("error: there is nothing to reduce: the program itself is not interesting")
    return shrink(module, lambda texts: map(is_interesting, texts), time_limit, _note).text


def run_line(command: Command) -> str:
    tool, *rest = os.path.basename(command.tool), *command.arguments
    words = [tool, "%s", *rest] if tool == command.name else [tool, *rest, "%s"]  # a launcher wants its tool first
    return f"// RUN: {shlex.join(words)}\n\n"


def _starting_point(
    whole: PipelineVerdict, step: Step, tool: Command, options: Mapping[str, Any], time_limit: float
) -> tuple[Module, SameFailure | SameRefutation]:
    """The IR just before the pass. If the fault rests on something that printing loses, the input and all passes."""
    earlier = [each for each in whole.steps if len(each.passes) == 1 and each.first <= step.last]
    starts = [(step.before, tool.with_passes(step.passes))]
    starts += [(earlier[0].before, tool.with_passes([each.passes[0] for each in earlier]))] if earlier[1:] else []
    starts += [(whole.steps[0].before, replace(tool, marker=""))]  # a script may have passes that cannot be taken out
    time_limit = min(time_limit, _SECONDS_PER_CANDIDATE * (1 + len(step.before) / 1e6))
    options = {**options, "time_limit": min(options.get("time_limit", time_limit), 3 * _SECONDS_PER_CANDIDATE)}
    for text, command in dict.fromkeys(starts):
        module = mlir.read(text).module
        test: SameFailure | SameRefutation
        if step.failure:
            test = SameFailure(command, step.failure, time_limit)
        else:
            assert whole.counterexample
            test = SameRefutation(command, whole.counterexample, options, time_limit)
        if test.shows_in(Draft(module).text()):
            return module, test
    raise CongrueError(f"error: cannot reduce: {step.subject} does not go wrong again on the printed IR")


def _confirmed(text: str, test: SameFailure | SameRefutation, options: Mapping[str, Any]) -> PipelineVerdict:
    """A fresh check gives the simplest input. Where it misses the difference, the input that is known is run."""
    verdict = check_passes(text, test.command, **options)
    if isinstance(test, SameFailure) or verdict.guilty or verdict.failed:
        return verdict
    known = {"function": test.found.function, "replay": test.found.text, "index_width": test.found.index_width}
    return check_passes(text, test.command, only=(1, verdict.length), **{**options, **known})


def _count(module: Module) -> int:
    return sum(1 for _ in module.op.walk())


def _note(module: Module) -> None:
    if current := progress.current():
        current[0].detail = f"{counted(_count(module), 'op')} left"


def _printed(text: str, command: Command, time_limit: float) -> str:
    """Without the module around it, where the parser would put that back."""
    outcome = run_for_ir(command, text, ["--mlir-disable-threading"], time_limit)
    printed = plain(outcome.output).strip() + "\n" if outcome.code == 0 else ""
    found = re.search(r"(?ms)^module \{\n(  (?!module\b).*)^\}\n(?=\Z|\n\{-#)", printed)
    return printed[: found.start()] + re.sub(r"(?m)^  ", "", found[1]) + printed[found.end() :] if found else printed


def _comments(step: Step, command: Command, text: str, time_limit: float) -> str:
    """They follow the program, so that the lines which they name stay right."""
    version = re.search(r"LLVM version \S+", command.with_passes([]).run("", ["--version"], time_limit).output)
    tool = f"{command.name} ({version[0]})" if version else command.name
    found = step.verdict.counterexample if step.verdict is not None else None
    if found is None:
        assert step.failure
        lines = [f"In {tool}, {step.name} {step.status}: {step.failure.message}"]
    else:

        def listed(title: str, data: list[Datum], otherwise: str) -> list[str]:
            return [f"{title}:", *indent([line for each in data for line in each.lines()] or [otherwise])]

        lines = [
            f"In {tool}, {step.name} miscompiles @{found.function}.",
            f"{found.kind}: {found.where}",
            *found.labels,
        ]
        lines += [f"with an index of {found.index_width} bits"] if found.index_width == 32 else []
        lines += listed("input", found.inputs, "none")
        lines += listed("expected", found.source, "no results")
        lines += listed("actual", found.target, found.kind)
        after = _printed(text, command, time_limit).splitlines()
        lines += ["after the pass:", *indent(after)] if 0 < len(after) <= _MOST_QUOTED else []
    return "\n" + "".join(f"// {line}".rstrip() + "\n" for line in "\n".join(lines).splitlines())
