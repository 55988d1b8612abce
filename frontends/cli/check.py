"""`congrue check`."""

import argparse
import shlex

from congrue.checking import check
from congrue.cli import common, verdicts
from congrue.engine.errors import CongrueError
from congrue.engine.verification.judging import TIME_LIMIT
from congrue.engine.verification.verdicts import Counterexample

_LONGEST_REPLAY = 2000  # characters; a larger input is found again from the seed


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SRC", help="the program before, or - for standard input")
    add("target", metavar="TGT", help="the program after")
    common.add_input_options(parser)
    add("--both-ways", action="store_true", help="also require that the source refines the target")
    add("--allow", metavar="FLAGS", action="append", default=[], help="grant fast-math flags, such as reassoc,nsz")
    add("--fast-math", action="store_true", help="grant them all")
    add("--index-width", type=int, choices=(32, 64), help="the width of index (default: hold for both)")
    add("--function", metavar="NAME", help="judge this function only")
    add("--replay", metavar="JSON", help="run one input only: a list with an entry per argument")
    add("--effort", metavar="N", type=float, default=1, help="do N times the usual work")
    add("--time-limit", metavar="N", type=float, default=TIME_LIMIT, help="seconds per function (default: %(default)s)")
    common.add_worker_options(parser)
    verdicts.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = arguments.source, arguments.target
    if paths == ("-", "-"):
        raise CongrueError("error: only one of the two can be standard input")
    passed_on = "allow fast_math index_width both_ways seed effort time_limit replay mlir_opt split_input_file"
    verdict = check(
        *map(common.read_text, paths),
        files=(common.display_name(paths[0]), common.display_name(paths[1])),
        function=arguments.function and arguments.function.removeprefix("@"),
        jobs=arguments.jobs,
        scheduler=arguments.scheduler,
        **{name: getattr(arguments, name) for name in passed_on.split()},
    ).with_replay(lambda found: _replay(found, arguments))
    return verdicts.report(verdict, arguments, str(verdict))


def _replay(found: Counterexample, arguments: argparse.Namespace) -> str:
    words = ["congrue", "check", *[arguments.source, arguments.target][:: -1 if found.reversed else 1]]
    words += [word for path in arguments.load for word in ("--load", path)]
    words += ["--mlir-opt", arguments.mlir_opt] if arguments.mlir_opt else []
    words += (
        ["--fast-math"] if arguments.fast_math else [word for each in arguments.allow for word in ("--allow", each)]
    )
    words += ["--index-width", str(found.index_width)] if found.index_width else []
    words += ["--effort", f"{arguments.effort:g}"] if arguments.effort != 1 else []
    if arguments.split_input_file:
        return shlex.join([*words, "--split-input-file", "--seed", str(arguments.seed)])
    short = len(found.text) <= _LONGEST_REPLAY
    words += ["--function", found.function, *(("--replay", found.text) if short else ("--seed", str(arguments.seed)))]
    return shlex.join(words)
