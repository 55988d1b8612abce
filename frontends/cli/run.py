"""`congrue run`: exit 0 if all went well, 1 for a failed expectation or undefined behaviour, 3 if it cannot run."""

import argparse
import json
from typing import Any

from congrue import mlir
from congrue.cli import common
from congrue.cli.process import say
from congrue.engine.errors import CongrueError, InputError
from congrue.engine.ir.constants import parse_constant
from congrue.running import FUEL, Run, run_module


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--function", metavar="NAME", help="default: main, or else each function without arguments")
    parser.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="VALUE",
        help="an argument: 3, [[1, 2], [3, 4]] or 'dense<1.0> : tensor<2xf32>' (repeatable)",
    )
    parser.add_argument("--index-width", type=int, choices=(32, 64), default=64)
    parser.add_argument("--vscale", type=int, default=1, metavar="N", help="the factor on scalable vectors' sizes")
    parser.add_argument("--fuel", type=int, default=FUEL, metavar="N", help="give up after this many ops")
    common.add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    source = common.read_text(arguments.file), common.display_name(arguments.file)
    reading = (*source, arguments.mlir_opt, arguments.split_input_file)
    with mlir.blaming_invalid_ops(*reading):
        return _run_all(mlir.Reading(*reading), arguments)


def _run_all(reading: mlir.Reading, arguments: argparse.Namespace) -> int:
    values = [_read_value(text) for text in arguments.arg]
    codes, count = {0}, 0
    for document in reading.results():
        if isinstance(document, InputError):
            say(document)
            codes.add(document.exit_code)
            continue
        place = f"{document.file}:{document.line}"
        try:
            for done in run_module(
                document.module.op, arguments.function, values, arguments.index_width, arguments.fuel, arguments.vscale
            ):
                _show(done, place)
                codes.add(done.exit_code)
                count += 1
        except common.CannotWrite:
            raise
        except CongrueError as error:
            say(f"{place}:1: {error}")
            codes.add(error.exit_code)
    if not count and codes == {0}:
        raise InputError("there is no function to run", common.display_name(arguments.file))
    return next(code for code in (1, 2, 3, 0) if code in codes)


def _read_value(text: str) -> Any:
    try:
        if ":" in text:
            return parse_constant(text)
        return json.loads(text.replace("nan", "NaN").replace("inf", "Infinity"))
    except ValueError, LookupError:
        raise CongrueError(f"error: --arg {text!r} is not a number, a list or an MLIR constant") from None


def _show(done: Run, place: str) -> None:
    common.write_output(done.output + "".join(f"@{done.function} -> {each}\n" for each in done.spelled))
    for failure in done.failures:
        say(f"{place}: @{done.function} failed: {failure}")
    if done.obstacle:
        say(f"{place}: @{done.function} cannot be run: {done.obstacle}")
