"""`congrue.check_passes` and `congrue.check_log`: which pass of a pipeline is wrong?"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from congrue.checking import checked_options
from congrue.engine.errors import CongrueError, InputError
from congrue.engine.files import plain
from congrue.engine.memory import one_run
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.pairing import TOP_LEVEL
from congrue.engine.verification.programs import C_INTERFACE
from congrue.engine.verification.verdicts import Status, Verdict, counted
from congrue.mlir.document import SPLIT_MARKER
from congrue.pipelines import tools
from congrue.pipelines.commands import Command, Words
from congrue.pipelines.dumps import listed_passes, parts_of_log, read_dumps
from congrue.pipelines.histories import Change, History, read_log, record
from congrue.pipelines.judging import compare_over, judge_history, step_over
from congrue.pipelines.printed import defines
from congrue.pipelines.reports import PipelineVerdict, Step, of_parts
from congrue.progress import counting, working

Positions = int | tuple[int, int] | None


class _Absent(CongrueError):
    """The function or the pass that was asked for is not there. Another part of the file may have it."""


@working("checking")
@one_run()
def check_passes(
    text: str,
    command: Words | Command,
    *,
    file: str = "<input>",
    split_input_file: bool = False,
    part: int | None = None,
    only: Positions = None,
    keep_going: bool = False,
    pass_time_limit: float = tools.TIME_LIMIT,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Step], None] = lambda _: None,
    **options: Any,
) -> PipelineVerdict:
    """Run `command`, such as `"mlir-opt --cse --inline"`, on a program, and judge each pass against the one before.

    It stops at the first pass that is refuted, unless `keep_going`. `only` is the position of the one pass to judge,
    or those of the first and last of several to judge as one. `part` picks one part of a split file. A pass that is
    silent for `pass_time_limit` seconds has hung. The other options are those of `check`.
    A tool that is missing, or that refuses the command or the program, raises CongrueError.
    """
    if not isinstance(text, str):
        raise TypeError("check_passes takes the text of a program")
    if not pass_time_limit > 0:
        raise CongrueError("error: the time limit must be positive")
    tool, options = Command.of(command, file), checked_options(**options)
    marker = tool.marker or (SPLIT_MARKER if split_input_file else "")
    pieces = pieces_of(plain(text), marker)

    def history_of(number: int) -> History:
        with working(f"running {tool.name}"):
            return record(_in_place(*pieces[number]), tool, file, pass_time_limit)

    blank = PipelineVerdict(command=str(tool), file=file)
    judge = partial(_judged, only=only, options=options, keep_going=keep_going)
    return _by_part(blank, [line for line, _ in pieces], part, history_of, judge, jobs, scheduler, progress)


@working("checking")
@one_run()
def check_log(
    log: str,
    text: str | None = None,
    *,
    files: tuple[str, str] = ("<log>", "<input>"),
    mlir_opt: str | None = None,
    split_input_file: bool = False,
    part: int | None = None,
    only: Positions = None,
    keep_going: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Callable[[Step], None] = lambda _: None,
    **options: Any,
) -> PipelineVerdict:
    """Judge the passes in what `--mlir-print-ir-after-all` printed. With the input `text`, the first is judged too.

    The options are those of `check_passes`.
    """
    if not isinstance(log, str):
        raise TypeError("check_log takes the text of a log")
    options, log = checked_options(**options), plain(log)
    inputs = [] if text is None else pieces_of(plain(text), SPLIT_MARKER if split_input_file else "")
    logs = parts_of_log(log, split_input_file, [piece for _, piece in inputs])
    if text is not None and logs[1:]:
        inputs = pieces_of(plain(text), SPLIT_MARKER)
    if inputs and len(inputs) != len(logs):
        advice = "log the run with --dump-pass-pipeline, which marks each part, or leave the input out"
        raise InputError(
            f"{files[1]} has {counted(len(inputs), 'part')} and this seems to have {len(logs)}; {advice}", files[0]
        )

    def history_of(number: int) -> History:
        start = _in_place(*inputs[number]) if inputs else None
        return read_log(logs[number][1], files[0], start, files[1], mlir_opt, is_part=len(logs) > 1)

    blank = PipelineVerdict(file=files[text is not None])
    judge = partial(_judged, only=only, options=options, keep_going=keep_going)
    verdict = _by_part(blank, [line for line, _ in inputs or logs], part, history_of, judge, jobs, scheduler, progress)
    if inputs or logs[1:] or only is not None or not verdict.guilty or listed_passes(log):
        return verdict
    runs = [frozenset(each.source.name for each in read_dumps(piece)) for _, piece in parts_of_log(log, True, [])]
    if len(set(runs)) == len(runs):  # The parts of a split file would have run the same passes.
        return verdict
    first = read_dumps(log)[0].source.name
    return replace(verdict, steps=tuple(_doubted(step, first) for step in verdict.steps))


def _doubted(step: Step, first: str) -> Step:
    """Where a log's first pass runs again, another part of a split file may start, with functions of the same names."""
    if step.status != Status.REFUTED or step.first == 1 or all(each.name != first for each in step.passes):
        return step
    advice = f"if so, add --split-input-file; if not, give the input file or --pass {step.position}"
    doubt = f"the programs differ, but the first pass runs again here, so a new part may have started; {advice}"
    return replace(step, verdict=Verdict(Status.UNJUDGED, doubt))


def _by_part(
    blank: PipelineVerdict,
    lines: Sequence[int],
    part: int | None,
    history_of: Callable[[int], History],
    judge: Callable[..., PipelineVerdict],
    jobs: int,
    scheduler: str | None,
    progress: Callable[[Step], None],
) -> PipelineVerdict:
    """The verdict on one part, or on all. `lines` are where they start, and `history_of` counts them from 0."""
    blanks = [replace(blank, part=number if lines[1:] else 0, line=line) for number, line in enumerate(lines, 1)]
    if part is not None and not 1 <= part <= len(lines):
        raise CongrueError(f"error: there is no part {part}; {blank.file} has {len(lines)}")
    if part or not lines[1:]:
        number = (part or 1) - 1
        return judge(blanks[number], history_of(number), jobs=jobs, scheduler=scheduler, progress=counting(progress))

    def check_part(number: int) -> PipelineVerdict | str:
        try:
            return judge(blanks[number], history_of(number))
        except _Absent as error:
            return str(error)
        except InputError as error:
            return replace(blanks[number], error=str(error))

    found = []
    for outcome in map_tasks(check_part, range(len(lines)), jobs, scheduler):
        found.append(outcome)
        for step in () if isinstance(outcome, str) else outcome.steps:
            counting(progress)(step)
    if all(isinstance(each, str) for each in found):
        raise CongrueError(str(found[0]))
    return of_parts([own if isinstance(each, str) else each for own, each in zip(blanks, found)])


def _in_place(line: int, piece: str) -> str:
    """So that its lines have the numbers that they have in the file."""
    return "\n" * (line - 1) + piece


def pieces_of(text: str, marker: str) -> list[tuple[int, str]]:
    """Each with the number of its first line."""
    pieces, line = [], 1
    for piece in re.split(rf"(?m)^[ \t]*{re.escape(marker)}-*[ \t]*$", text) if marker else [text]:
        pieces.append((line, piece))
        line += piece.count("\n")
    return pieces


def _judged(
    blank: PipelineVerdict, history: History, only: Positions, options: Mapping[str, Any], **how: Any
) -> PipelineVerdict:
    blank = replace(blank, length=history.length, remark=history.remark)
    name = (options.get("function") or "").rpartition("::")[2]
    texts = (each.text for change in history.changes for each in (change.before, change.after) if each)
    if name and name != TOP_LEVEL and not any(defines(text, name.removeprefix(C_INTERFACE)) for text in texts):
        raise _Absent(f"error: {blank.file} has no function @{name}")
    if only is None:
        if options.get("replay") is not None and len(history.changes) > 1:
            raise CongrueError("error: say with --pass which pass the input is for")
        steps = judge_history(history, options, **how)
        if history.failure and not any(change.after is None for change in history.changes):
            error = f"the tool {history.failure.verb} after the last pass that it printed: {history.failure.message}"
            blank = replace(blank, error=error)
        return replace(blank, steps=tuple(steps))
    first, last = (only, only) if isinstance(only, int) else only
    # A nested pipeline may come back to a pass after others, which are not to be judged with it.
    groups = groupby(history.changes, lambda each: first <= each.position <= last)
    spans = [list(changes) for is_chosen, changes in groups if is_chosen]
    if not spans or last > history.length:
        raise _Absent(f"error: no pass ran at position {last}; the pipeline has {history.length}")

    def step_for(span: list[Change]) -> Step:
        if span[-1].after is None:
            return replace(step_over(span[-1:], None), failure=history.failure)
        return step_over(span, compare_over(span, **options, jobs=how.get("jobs", 1), scheduler=how.get("scheduler")))

    return replace(blank, steps=tuple(map(step_for, spans)))
