"""`congrue opt`."""

import argparse
import gc
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.cli import common
from congrue.cli.process import say
from congrue.engine.errors import CongrueError
from congrue.engine.options import Options
from congrue.optimizing import optimize

if TYPE_CHECKING:
    from congrue.engine.explanation.why_not import Finding
    from congrue.results import Result
    from congrue.suggesting import Suggestion

PASSED_ON = (
    "rules", "disable", "trust_rules", "allow", "fast_math", "index_width", "apply", "mlir_opt",
    "split_input_file", "cost", "extract", "jobs", "scheduler",
)  # fmt: skip
LIMITS = {
    "max_rounds": (int, "times to encode, saturate and extract"),
    "max_iterations": (int, "iterations of one e-graph"),
    "max_nodes": (int, "nodes that rules may add to one e-graph"),
    "max_memory": (int, "megabytes that one e-graph's growth may take"),
    "time_limit": (float, "seconds"),
}


class _Outcome(NamedTuple):
    text: str
    notes: str
    exit_code: int


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="*", help="the programs (default: - for standard input)")
    parser.add_argument(
        "-o", dest="output", metavar="FILE", help="write here, and only on success; a folder for several files"
    )
    common.add_input_options(parser)
    common.add_worker_options(parser)
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Those that `%%mlir` takes too."""
    parser.add_argument("--mlir-print-op-generic", action="store_true", help="write the generic form")
    parser.add_argument("--stats", action="store_true", help="say what was gained, by which rules, and why it stopped")
    parser.add_argument("--check", action="store_true", help="judge the result: exit 1 if wrong, 3 if doubt remains")
    parser.add_argument("--seed", type=int, default=0, help="for --check")

    asking = parser.add_argument_group("explanations").add_argument
    asking("--explain", action="store_true", help="show the steps from the input to the output")
    asking("--why-not", metavar="RULE", action="append", default=[], help="say what kept a rule from the result")
    asking("--suggest", action="store_true", help="say what each permission that was not granted would save")
    asking("--report", metavar="FILE.html", help="write a page with the changes, the steps and the e-graph explorer")

    rules = parser.add_argument_group("rules").add_argument
    rules("--rules", metavar="FILE", type=Path, action="append", default=[], help="add the rules of a file")
    rules("--no-default-rules", action="store_true", help="leave out the library, folding and the skeleton passes")
    rules(
        "--disable",
        metavar="RULE",
        action="append",
        default=[],
        help="leave out a rule, fold, fusion, skeleton or widening",
    )
    rules("--trust-rules", action="store_true", help="use --rules without verifying them")
    rules("--allow", metavar="FLAGS", action="append", default=[], help="grant fast-math flags, such as reassoc,nsz")
    rules("--fast-math", action="store_true", help="grant them all")
    rules("--index-width", type=int, choices=(32, 64), help="the width of index (default: hold for both)")
    rules("--apply", metavar="NAME", action="append", default=[], help="then apply a transform, whatever the cost")
    rules("--param", metavar="K=V", type=_parameter, action="append", default=[], help="a parameter of that transform")

    search = parser.add_argument_group("cost and limits").add_argument
    search("--cost", choices=("flops", "ops", "communication"), default=Options.cost, help="default: FLOPs and bytes")
    search("--extract", choices=("greedy", "exact"), default=Options.extract, help="exact solves with HiGHS")
    for name, (kind, meaning) in LIMITS.items():
        flag = "--" + name.replace("_", "-")
        default = getattr(Options, name)
        shown = default or "100000, and two for each of the input's"
        search(flag, metavar="N", type=kind, default=default, help=f"{meaning} (default: {shown})")


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected name=value, found '{text}'")
    for kind in (int, float):
        try:
            return name, kind(value)
        except ValueError:
            continue
    return name, {"true": True, "false": False}.get(value.lower(), value)


def run(arguments: argparse.Namespace) -> int:
    gc.disable()
    paths = arguments.files or ["-"]
    if arguments.report is not None:
        _require_own_file(arguments.report, paths, arguments.output)
    sources = [(common.read_text(path), common.display_name(path)) for path in paths]
    if len(sources) == 1:
        targets, outcomes = [arguments.output], [_optimize(arguments, sources[0])]
    else:
        targets, outcomes = _targets(paths, arguments.output), _optimize_all(arguments, sources)
    for target, (text, notes, _), (_, file) in zip(targets, outcomes, sources):
        common.write_output(text, target)
        if notes:
            say(f"{file}:\n" * (len(sources) > 1) + notes)
    return max(code for _, _, code in outcomes)


def _require_own_file(report: str, paths: list[str], output: str | None) -> None:
    if len(paths) > 1:
        raise CongrueError("error: --report takes one program at a time")
    if report in ("", "-") or os.path.realpath(report) in map(os.path.realpath, (*paths, output or "-")):
        raise CongrueError("error: --report needs a file of its own, apart from the input and the output")


def _targets(paths: list[str], folder: str | None) -> list[str]:
    if folder is None or not os.path.isdir(folder):
        raise CongrueError("error: with several files, -o names an existing folder for the results")
    targets = [os.path.join(folder, os.path.basename(path)) for path in paths]
    if "-" in paths or len(set(targets)) < len(targets):
        raise CongrueError("error: several files need a name each, and no two the same")
    return targets


def _optimize_all(arguments: argparse.Namespace, sources: list[tuple[str, str]]) -> list[_Outcome]:
    from congrue.engine.language.library import Rules
    from congrue.engine.parallel import map_tasks

    alone = {"rules": list(map(Rules.load, arguments.rules)), "jobs": 1, "scheduler": None}
    work = partial(_optimize, argparse.Namespace(**vars(arguments) | alone))
    return list(map_tasks(work, sources, arguments.jobs, arguments.scheduler))


def _optimize(arguments: argparse.Namespace, source: tuple[str, str]) -> _Outcome:
    result = optimize_as_asked(arguments, *source)
    notes: list[object] = [f"remark: {remark}" for remark in result.report.remarks]
    if arguments.stats:
        notes.append(result.stats())
    elif result.report.limits:
        notes.append(f"remark: {result.report.stop_reason}")
    if result.verdict is not None:
        notes.append(result.verdict)
        notes += [] if result.verdict else ["warning: the output is written, but could not be checked"]
    if arguments.explain:
        notes.append(result.explain())
    findings, suggestions = answers(result, arguments)
    notes += findings
    if suggestions is not None:
        notes += suggestions or ["no further permission would save anything"]
    return _Outcome(result.text, "\n".join(map(str, notes)), 0 if result.verdict is None else result.verdict.exit_code)


def optimize_as_asked(arguments: argparse.Namespace, text: str, file: str, keeps_history: bool = False) -> Result:
    result = optimize(
        text,
        file=file,
        default_rules=not arguments.no_default_rules,
        params=dict(arguments.param),
        generic=arguments.mlir_print_op_generic,
        explain=bool(keeps_history or arguments.explain or arguments.why_not or arguments.report),
        **{name: getattr(arguments, name) for name in (*PASSED_ON, *LIMITS)},
    )
    if arguments.check:
        from congrue.results import CheckFailed

        result.verdict = result.check(arguments.seed).with_replay(lambda _: arguments.command_line)
        if result.verdict.status == "refuted":
            _write_report(result, arguments, [], None)  # it shows which steps to suspect
            raise CheckFailed(result.verdict)
    return result


def answers(result: Result, arguments: argparse.Namespace) -> tuple[list[Finding], list[Suggestion] | None]:
    """To `--why-not` and `--suggest`. The report, which holds them, is written too."""
    findings = [result.why_not(rule) for rule in arguments.why_not]
    suggestions = result.suggest() if arguments.suggest else None
    _write_report(result, arguments, findings, suggestions)
    return findings, suggestions


def _write_report(
    result: Result, arguments: argparse.Namespace, findings: list[Finding], suggestions: list[Suggestion] | None
) -> None:
    if arguments.report:
        from congrue.progress import working
        from congrue.views.results import report_page

        with working("writing the report"):
            page = report_page(result, findings, suggestions)
        common.write_output(page, arguments.report)
