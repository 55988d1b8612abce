"""The command line. Each command is a module with `configure(parser)` and `run(arguments) -> exit code`."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module

from congrue.engine.errors import CongrueError, InputError

COMMANDS = {
    "opt": "rewrite a program into a cheaper one that means the same",
    "check": "judge whether one program refines another",
    "verify": "check rules from their text",
    "run": "interpret a program",
    "rules": "list and search the rule library",
}


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    parser = argparse.ArgumentParser(prog="congrue", description="A term-rewriting engine for MLIR.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        if name in words[:1]:  # only the chosen command is imported
            command = import_module(f"congrue.cli.{name}")
            command.configure(subparser)
            subparser.add_argument(
                "--load", metavar="FILE.py", action="append", default=[], help="run Python that adds ops or helpers"
            )
            subparser.set_defaults(command=command.run, command_line=shlex.join(["congrue", *words]))
    arguments = parser.parse_args(words)
    if sys.stderr and sys.stderr.isatty():
        import_module("congrue.cli.status").show_progress()
    try:
        for path in arguments.load:
            _load(path)
        return arguments.command(arguments)
    except CongrueError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _load(path: str) -> None:
    import runpy
    import traceback

    try:
        runpy.run_path(path)
    except CongrueError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise InputError(f"{type(error).__name__}: {error}", path, line or 1) from None
