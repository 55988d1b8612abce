"""`congrue fuzz`."""

import argparse
from collections.abc import Mapping
from typing import Any

from congrue import progress
from congrue.cli import check, common, process, verdicts
from congrue.engine.errors import CongrueError
from congrue.fuzzing import campaign
from congrue.fuzzing.reports import Find, FuzzReport

RUNS_A_TOOL = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [SEED.mlir…] -- TOOL PASSES…"
    parser.add_argument("seeds", metavar="SEED.mlir", nargs="*", help="programs to mutate, or transform scripts to use")
    add_options(parser, "congrue-finds")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.epilog = "Exit code: 0 nothing found, 1 a find, 2 bad input, 3 nothing was judged, 4 Congrue crashed."


def add_options(parser: argparse.ArgumentParser, output: str | None) -> None:
    add = parser.add_argument
    add("--time", metavar="SECONDS", type=float, default=campaign.SECONDS, help="how long (default: %(default)g)")
    add("--programs", metavar="N", type=int, help="stop sooner, after this many programs")
    add("-o", "--output", metavar="FOLDER", default=output, help="for the finds (default: %(default)s)")
    add("--ops", metavar="NAMES", action="append", default=[], help="generate around these, such as tosa,vector.scan")
    add("--seeds-only", action="store_true", help="mutate the seeds, and generate nothing")
    add("--seed", type=int, default=0, help="for the drawn programs and inputs (default: 0)")
    add("--ordinary-inputs", action="store_true", help="rule out poison, aliasing, index overflow and odd strides")
    add("--allow", metavar="FLAGS", action="append", default=[], help="grant fast-math flags, such as reassoc,nsz")
    add("--fast-math", action="store_true", help="grant them all")
    add("--index-width", type=int, choices=(32, 64), help="the width of index (default: 64)")
    add("--effort", metavar="N", type=float, default=1, help="do N times the usual work on each program")
    add("--time-limit", metavar="N", type=float, default=campaign.TIME_LIMIT, help="seconds to judge one program")
    add("--pass-time-limit", metavar="N", type=float, default=campaign.PASS_TIME_LIMIT, help="seconds until a hang")
    common.add_worker_options(parser)


def fuzz_as_asked(arguments: argparse.Namespace, seeds: Mapping[str, str], **more: Any) -> FuzzReport:
    if not arguments.tool:
        raise CongrueError("error: expected a command after `--`, as in `-- mlir-opt --canonicalize`")
    names = "time", "programs", "output", "ops", "pass_time_limit", "jobs", "scheduler"
    options = check.judging_options(arguments) | {name: getattr(arguments, name) for name in names}
    return campaign.fuzz(arguments.tool, seeds, generate=not arguments.seeds_only, **options, **more)


def run(arguments: argparse.Namespace) -> int:
    seeds = {common.display_name(path): common.read_text(path) for path in arguments.seeds}
    report = fuzz_as_asked(arguments, seeds, progress=_announce)
    return verdicts.report(report, arguments, str(report))


def _announce(find: Find) -> None:
    progress.make_way()
    process.say(f"found: {find.headline}")
