"""What `check` and `verify` share: how a verdict is asked for and printed."""

import argparse
import json
from typing import Any, Protocol

from congrue.cli import common


class Reportable(Protocol):
    @property
    def exit_code(self) -> int: ...

    def to_json(self) -> dict[str, Any]: ...


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="for the drawn inputs (default: 0)")
    parser.add_argument("--json", action="store_true", help="print the verdict as JSON")
    parser.epilog = "Exit code: 0 proved or tested, 1 refuted, 2 bad input or a failed run, 3 cannot judge, 4 a crash."


def report(verdict: Reportable, arguments: argparse.Namespace, text: str) -> int:
    common.write_output((json.dumps(verdict.to_json()) if arguments.json else text) + "\n")
    return verdict.exit_code
