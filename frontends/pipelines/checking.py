"""`congrue.check_passes` and `congrue.check_log`: which pass of a pipeline is wrong?"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from congrue.checking import checked_options
from congrue.engine.errors import CongrueError, InputError
from congrue.engine.files import plain
from congrue.engine.memory import one_run
from congrue.engine.parallel import map_tasks
from congrue.engine.verification.judging import UnknownFunction
from congrue.engine.verification.pairing import TOP_LEVEL
from congrue.engine.verification.programs import C_INTERFACE
from congrue.mlir.document import SPLIT_MARKER
from congrue.pipelines import tools
from congrue.pipelines.commands import Command, Words
from congrue.pipelines.histories import History, read_log, record
from congrue.pipelines.judging import compare_over, judge_history, step_over
from congrue.pipelines.reports import PipelineVerdict, Step, of_parts
from congrue.progress import counting, working

Positions = int | tuple[int, int] | None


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
    if part is not None and not 1 <= part <= len(pieces):
        raise CongrueError(f"error: there is no part {part}; {file} has {len(pieces)}")

    def check_piece(number: int, **sharing: Any) -> PipelineVerdict:
        line, piece = pieces[number - 1]
        blank = PipelineVerdict(command=str(tool), file=file, part=number if pieces[1:] else 0, line=line)
        try:
            with working(f"running {tool.name}"):
                history = record("\n" * (line - 1) + piece, tool, file, pass_time_limit)
        except InputError as error:
            if part or not pieces[1:]:
                raise
            return replace(blank, error=str(error))
        with suppress(*([] if part or not pieces[1:] else [UnknownFunction])):  # another part may have it
            return _judged(blank, history, only, options, keep_going=keep_going, **sharing)
        return blank

    if part or not pieces[1:]:
        return check_piece(part or 1, jobs=jobs, scheduler=scheduler, progress=counting(progress))
    parts = []
    for verdict in map_tasks(check_piece, range(1, len(pieces) + 1), jobs, scheduler):
        parts.append(verdict)
        for step in verdict.steps:
            counting(progress)(step)
    if options.get("function") and not any(each.steps or each.error for each in parts):
        raise UnknownFunction(f"{file} has no function @{options['function']}")
    return of_parts(parts)


@working("checking")
@one_run()
def check_log(
    log: str,
    text: str | None = None,
    *,
    files: tuple[str, str] = ("<log>", "<input>"),
    mlir_opt: str | None = None,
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
    options = checked_options(**options)
    history = read_log(plain(log), files[0], text, files[1], mlir_opt)
    judged = partial(_judged, keep_going=keep_going, jobs=jobs, scheduler=scheduler, progress=counting(progress))
    return judged(PipelineVerdict(file=files[text is not None]), history, only, options)


def pieces_of(text: str, marker: str) -> list[tuple[int, str]]:
    """Each with the number of its first line."""
    pieces, line = [], 1
    for piece in re.split(rf"(?m)^[ \t]*{re.escape(marker)}-*[ \t]*$", text) if marker else [text]:
        pieces.append((line, piece))
        line += piece.count("\n")
    return pieces


def _defines(text: str, name: str) -> bool:
    return re.search(rf'(?:@"?|sym_name = "){re.escape(name.removeprefix(C_INTERFACE))}(?![\w.$-])', text) is not None


def _judged(
    blank: PipelineVerdict, history: History, only: Positions, options: Mapping[str, Any], **how: Any
) -> PipelineVerdict:
    blank = replace(blank, length=history.length, remark=history.remark)
    name = (options.get("function") or "").rpartition("::")[2]
    if name and name != TOP_LEVEL and not any(_defines(change.before.text, name) for change in history.changes):
        raise UnknownFunction(f"{blank.file} has no function @{name}")
    if only is None:
        if options.get("replay") is not None and len(history.changes) > 1:
            raise CongrueError("error: say with --pass which pass the input is for")
        steps = judge_history(history, options, **how)
        if history.failure and not any(change.after is None for change in history.changes):
            blank = replace(blank, error=f"the tool failed after its last pass: {history.failure.message}")
        return replace(blank, steps=tuple(steps))
    first, last = (only, only) if isinstance(only, int) else only
    chosen = [each for each in history.changes if first <= each.position <= last]
    if not chosen or last > history.length:
        raise CongrueError(f"error: no pass ran at position {last}; the pipeline has {history.length}")
    if chosen[-1].after is None:
        return replace(blank, steps=(replace(step_over(chosen[-1:], None), failure=history.failure),))
    verdict = compare_over(chosen, **options, jobs=how.get("jobs", 1), scheduler=how.get("scheduler"))
    return replace(blank, steps=(step_over(chosen, verdict),))
