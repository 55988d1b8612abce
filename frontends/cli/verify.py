"""`congrue verify`."""

import argparse
import shlex
from collections import Counter

from congrue.cli import common, verdicts
from congrue.engine.language.library import Rules
from congrue.engine.verification.verdicts import Status, Verdict, combine, counted
from congrue.verifying import LIBRARY_EFFORT, usual_effort, usual_jobs, verify


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="*", help="files of rules, or - for standard input (default: the library)")
    add("--rule", metavar="NAME", action="append", default=[], help="only this rule or file; * stands for anything")
    add(
        "--effort",
        metavar="N",
        type=float,
        help=f"work per rule (default: 1, or {LIBRARY_EFFORT} for the whole library)",
    )
    common.add_worker_options(parser, jobs=None)
    add("--quiet", action="store_true", help="list only the rules that fail")
    verdicts.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    given = [Rules(common.read_text(path), common.display_name(path)) for path in arguments.files]
    rules = sum(given, Rules()) if given else Rules.built_in()
    effort = usual_effort(not given and not arguments.rule) if arguments.effort is None else arguments.effort
    parts: list[Verdict] = []

    def show(part: Verdict) -> None:
        words = ["congrue", "verify", *arguments.files, "--rule", part.subject, "--seed", str(arguments.seed)]
        words += ["--effort", f"{effort:g}"] if effort != 1 or usual_effort(False) != 1 else []
        words += [word for path in arguments.load for word in ("--load", path)]
        parts.append(part.with_replay(lambda _: shlex.join(words)))
        if not arguments.json and not (arguments.quiet and part):
            common.write_output(f"{parts[-1]}\n")

    jobs = usual_jobs(len(rules)) if arguments.jobs is None else arguments.jobs
    workers = {"jobs": jobs, "scheduler": arguments.scheduler}
    verify(rules, only=arguments.rule, seed=arguments.seed, effort=effort, progress=show, **workers)
    counts = Counter(part.status for part in parts)
    summary = [
        f"{counts[status]} {status.replace('cannot judge', 'not judged')}" for status in Status if counts[status]
    ]
    return verdicts.report(combine(parts), arguments, ", ".join([counted(len(parts), "rule"), *summary]))
