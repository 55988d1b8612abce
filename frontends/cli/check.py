"""`congrue check`."""

import argparse
import re
import shlex
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.checking import check
from congrue.cli import common, process, verdicts
from congrue.engine.errors import CongrueError
from congrue.engine.verification.judging import TIME_LIMIT
from congrue.engine.verification.verdicts import Counterexample

if TYPE_CHECKING:
    from congrue.pipelines.reports import PipelineVerdict, Step

RUNS_A_TOOL = True
USAGE = """%(prog)s [options] SRC TGT
       %(prog)s [options] FILE -- TOOL PASSES…
       %(prog)s [options] [FILE] LOG"""

_LONGEST_REPLAY = 2000  # characters; a larger input is found again from the seed
_JUDGING = (
    "allow",
    "fast_math",
    "index_width",
    "both_ways",
    "ordinary_inputs",
    "seed",
    "effort",
    "time_limit",
    "function",
    "replay",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = USAGE
    add = parser.add_argument
    add("source", metavar="SRC", nargs="?", help="the program before, or - for standard input")
    add("target", metavar="TGT", nargs="?", help="the program after, or a log of --mlir-print-ir-after-all")
    common.add_input_options(parser)
    add_judging_options(parser)
    add("--replay", metavar="JSON", help="run one input only: a list with an entry per argument")
    common.add_worker_options(parser)
    verdicts.add_options(parser)
    add = add_pipeline_options(parser).add_argument
    add("--reduce", metavar="OUT", help="write the smallest program on which the pass still goes wrong")


def add_judging_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--both-ways", action="store_true", help="also require that the source refines the target")
    add("--ordinary-inputs", action="store_true", help="rule out poison, aliasing, index overflow and odd strides")
    add("--allow", metavar="FLAGS", action="append", default=[], help="grant fast-math flags, such as reassoc,nsz")
    add("--fast-math", action="store_true", help="grant them all")
    add("--index-width", type=int, choices=(32, 64), help="the width of index (default: hold for both)")
    add("--function", metavar="NAME", type=lambda name: name.removeprefix("@"), help="judge this function only")
    add("--effort", metavar="N", type=float, default=1, help="do N times the usual work")
    add("--time-limit", metavar="N", type=float, default=TIME_LIMIT, help="seconds per function (default: %(default)s)")


def add_pipeline_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("for a pipeline")
    add = group.add_argument
    add("--pass", metavar="N", dest="only", type=_positions, help="judge this pass only, or with N-M those as one")
    add("--part", metavar="N", type=int, help="take this part of a split file only")
    add("--keep-going", action="store_true", help="also judge the passes after the first that is wrong")
    add("--pass-time-limit", metavar="N", type=float, help="seconds after which a pass has hung (default: 60)")
    add("--reduce-time-limit", metavar="N", type=float, default=300, help="seconds for reducing (default: %(default)s)")
    return group


def _positions(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", text)) or int(found[2] or found[1]) < int(found[1]):
        raise argparse.ArgumentTypeError(f"expected a position, such as 3, or a range, such as 3-5, not '{text}'")
    return int(found[1]), int(found[2] or found[1])


def judging_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _JUDGING if name in arguments}


def pipeline_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given."""
    names = "only", "keep_going", "pass_time_limit", "part", "split_input_file"
    given = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in given.items() if value is not None and value is not False}


def run(arguments: argparse.Namespace) -> int:
    paths = [path for path in (arguments.source, arguments.target) if path is not None]
    if not paths and len(arguments.tool or ()) == 2:  # `--` also comes before names that start with a dash
        paths, arguments.tool = arguments.tool, None
    if not paths or (arguments.tool is not None and paths[1:]):
        raise CongrueError("error: expected SRC TGT, or FILE -- TOOL PASSES…, or a LOG (see congrue check --help)")
    if paths == ["-", "-"]:
        raise CongrueError("error: only one of the two can be standard input")
    if arguments.reduce is not None and arguments.tool is None:
        raise CongrueError("error: --reduce needs a command after `--`, to run the pass again")
    texts, files = list(map(common.read_text, paths)), list(map(common.display_name, paths))
    options = {**judging_options(arguments), "jobs": arguments.jobs, "scheduler": arguments.scheduler}
    if arguments.tool is not None or not paths[1:] or _is_log(texts[1]):
        return _run_pipeline(arguments, paths, texts, options)
    if pipeline_options(arguments).keys() - {"split_input_file"}:
        raise CongrueError("error: the options for a pipeline need a command after `--`, or a log")
    reading = {"mlir_opt": arguments.mlir_opt, "split_input_file": arguments.split_input_file}
    verdict = check(texts[0], texts[1], files=(files[0], files[1]), **reading, **options)
    verdict = verdict.with_replay(partial(_replay_of_pair, arguments, paths))
    return verdicts.report(verdict, arguments, str(verdict))


def _is_log(text: str) -> bool:
    if "IR Dump" not in text:
        return False
    from congrue.pipelines.dumps import is_log

    return is_log(text)


def _run_pipeline(arguments: argparse.Namespace, paths: list[str], texts: list[str], options: dict[str, Any]) -> int:
    from congrue.pipelines.checking import check_log, check_passes

    files, options = list(map(common.display_name, paths)), options | pipeline_options(arguments)
    if arguments.tool is not None:
        verdict = check_passes(texts[0], arguments.tool, file=files[0], **options)
    elif "pass_time_limit" in options:
        raise CongrueError("error: --pass-time-limit needs a command, not a log")
    else:
        verdict = check_log(*texts[::-1], files=(files[-1], files[0]), mlir_opt=arguments.mlir_opt, **options)
    verdict = verdict.with_replay(partial(_replay_of_step, arguments, paths))
    if arguments.reduce is None or not (verdict.guilty or verdict.failed):
        return verdicts.report(verdict, arguments, str(verdict))
    from congrue.pipelines.reducing import reduce

    options |= {"file": files[0], "output": arguments.reduce, "reduce_time_limit": arguments.reduce_time_limit}
    if arguments.reduce == "-" and not arguments.json:  # standard output is for the program
        process.say(verdict)
    elif not arguments.json:  # reducing takes a while, and may fail
        common.write_output(f"{verdict}\n")
    try:
        reduction = reduce(texts[0], arguments.tool, found=verdict, **options)
        verdict = replace(verdict, reduction=reduction)
        if not arguments.json or arguments.reduce != "-":
            common.write_output(reduction.text, arguments.reduce)
    finally:
        if arguments.json:
            verdicts.report(verdict, arguments, "")
    if not arguments.json and arguments.reduce != "-":
        common.write_output(f"{arguments.reduce}: {reduction.summary}\n")
    return verdict.exit_code


def _replay_of_pair(arguments: argparse.Namespace, paths: list[str], found: Counterexample) -> str:
    words = [*paths[:: -1 if found.reversed else 1], *_settings(arguments, found)]
    if arguments.split_input_file:
        return shlex.join(["congrue", "check", *words, "--split-input-file", "--seed", str(arguments.seed)])
    return shlex.join(["congrue", "check", *words, *_input(arguments, found)])


def _replay_of_step(
    arguments: argparse.Namespace, paths: list[str], whole: PipelineVerdict, step: Step, found: Counterexample
) -> str:
    words = [*paths, *_settings(arguments, found), *(["--both-ways"] if found.reversed else [])]
    words += ["--split-input-file", "--part", str(whole.part)] if whole.part else []
    words += ["--pass", step.position, *_input(arguments, found)]
    return shlex.join(["congrue", "check", *words, *(["--", *arguments.tool] if arguments.tool else [])])


def _settings(arguments: argparse.Namespace, found: Counterexample) -> list[str]:
    words = [word for path in arguments.load for word in ("--load", path)]
    words += ["--mlir-opt", arguments.mlir_opt] if arguments.mlir_opt else []
    words += (
        ["--fast-math"] if arguments.fast_math else [word for each in arguments.allow for word in ("--allow", each)]
    )
    words += ["--ordinary-inputs"] * arguments.ordinary_inputs
    words += ["--index-width", str(found.index_width)] if found.index_width else []
    return words + (["--effort", f"{arguments.effort:g}"] if arguments.effort != 1 else [])


def _input(arguments: argparse.Namespace, found: Counterexample) -> list[str]:
    short = len(found.text) <= _LONGEST_REPLAY
    return ["--function", found.function, *(("--replay", found.text) if short else ("--seed", str(arguments.seed)))]
