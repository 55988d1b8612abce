"""The command line. Each command is a module with `configure(parser)` and `run(arguments) -> exit code`."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from congrue.cli import process
from congrue.engine.errors import CongrueError, InputError

COMMANDS = {
    "opt": "rewrite a program into a cheaper one that means the same",
    "check": "judge whether one program refines another, or find the wrong pass of a pipeline",
    "fuzz": "look for programs on which a compiler's passes go wrong",
    "verify": "check rules from their text",
    "run": "interpret a program",
    "rules": "list and search the rule library",
}
INTERNAL_ERROR, INTERRUPTED, BROKEN_PIPE = 4, 130, 141
TRACEBACK_VARIABLE = "CONGRUE_TRACEBACK"


def program() -> NoReturn:
    """The `congrue` executable."""
    process.run_and_exit(main)


def main(words: Sequence[str] | None = None) -> int:
    """Gives the exit code. Whatever goes wrong is caught, since Python's own code for it, 1, means refuted."""
    try:
        return _run(sys.argv[1:] if words is None else words)
    except CongrueError as error:
        message, code = str(error), error.exit_code
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        message, code = "error: the output was cut short, because its reader closed the pipe", BROKEN_PIPE
    except MemoryError:
        message, code = "error: out of memory", CongrueError.exit_code
    except BaseException as error:  # a panic in Rust is no Exception, and neither is a helper's `sys.exit`
        message, code = _crash_report(error), INTERNAL_ERROR
    process.say(message)
    return code


def _run(words: Sequence[str]) -> int:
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
            if getattr(command, "RUNS_A_TOOL", False):
                words, tool = without_tool(words)
                subparser.set_defaults(tool=tool)
    try:
        arguments = parser.parse_args(words)
    except SystemExit as leaving:  # after the help, or a usage error
        return int(leaving.code or 0)
    if sys.stderr and sys.stderr.isatty():
        import_module("congrue.cli.status").show_progress()
    for path in arguments.load:
        _load(path)
    return arguments.command(arguments)


def without_tool(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str] | None]:
    """The words before `--`, and those after it, which are a command of the user's."""
    if "--" not in words:
        return words, None
    return words[: words.index("--")], words[words.index("--") + 1 :]


def _crash_report(error: BaseException) -> str:
    import traceback

    if os.environ.get(TRACEBACK_VARIABLE):
        return "".join(traceback.format_exception(error)).rstrip()
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"error: crashed with {type(error).__name__}: {error}\n"
        f"  at {frame.filename}:{frame.lineno}; {TRACEBACK_VARIABLE}=1 shows the calls that led there"
    )


def _load(path: str) -> None:
    import runpy
    import traceback

    try:
        runpy.run_path(path)
    except InputError, KeyboardInterrupt:
        raise
    except BaseException as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        cause = str(error) if isinstance(error, CongrueError) else f"{type(error).__name__}: {error}"
        raise InputError(cause.removeprefix("error: "), path, line or 1) from None
