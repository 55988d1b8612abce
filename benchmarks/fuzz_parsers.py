"""Damage valid MLIR and rules at random. Each must give a located error, or be used without any other exception.

Usage: fuzz_parsers.py [COUNT [SEED]]. MLIR that reads is optimised, written and read again; rules that read are run.
One text in a hundred is in custom syntax, and so starts a converter.
"""

import os
import random
import re
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import congrue
import programs
from congrue import mlir
from congrue.engine.ir.printer import print_op
from harness import print_table

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
from support.mutations import GENERIC, RESPELLED, mutate  # noqa: E402

LONGEST_WAIT = 20


def functions() -> list[str]:
    """Those of the tests, in the generic form, each with the meshes and globals of its module."""
    found = []
    for path in sorted(ROOT.glob("tests/**/*.mlir")):
        for document in mlir.read_all(path.read_text()):
            ops = document.module.op.regions[0][0].ops
            shared = "".join(print_op(op) for op in ops if not op.regions)
            found += [shared + print_op(op) for op in ops if op.regions]
    return [text for text in found if len(text) < 6000]


def rules() -> list[str]:
    """Those of the library, each with the definitions of its file."""
    found = []
    for path in sorted(ROOT.glob("rules/*/*.rules")):
        statements = re.split(
            r"^(?=rule |let |def |use )", re.sub(r"^#.*", "", path.read_text(), flags=re.M), flags=re.M
        )
        shared = "".join(each for each in statements if not each.startswith("rule "))
        found += [shared + each for each in statements if each.startswith("rule ")]
    return found


def hung(*_: object) -> None:
    raise RuntimeError(f"no answer in {LONGEST_WAIT} s")


def outcome(text: str, use: Callable[[str], object]) -> str:
    signal.signal(signal.SIGALRM, hung)
    signal.alarm(LONGEST_WAIT)
    try:
        try:
            use(text)
        except congrue.InputError as error:
            assert 1 <= error.line <= text.count("\n") + 1 and error.column >= 1 and error.file != "output", error
            return "refused"
        return "used"
    except Exception:
        print(repr(text[:6000]), traceback.format_exc(limit=-3), sep="\n", file=sys.stderr)
        return "failed"


def main(count: int = 20_000, seed: int = 0) -> int:
    chance = random.Random(seed)
    subject = mlir.write(mlir.read(programs.integer_dag(20) + programs.tensor_code(12)), generic=True)

    def optimise(text: str) -> None:
        mlir.read(congrue.optimize(text, generic=True).text, "output")

    def apply(text: str) -> None:
        congrue.optimize(subject, rules=text, default_rules=False, trust_rules=True, max_nodes=200)

    kinds = {
        "corners of the syntax": ([GENERIC], optimise, 39),
        "custom syntax": ([RESPELLED], optimise, 1),
        "functions": (functions(), optimise, 40),
        "rules": (rules(), apply, 20),
    }
    rows = []
    for kind, (texts, use, percent) in kinds.items():
        tally = Counter(outcome(mutate(chance.choice(texts), chance), use) for _ in range(count * percent // 100))
        rows.append([kind, tally.total(), tally["used"], tally["refused"], tally["failed"]])
    print_table(["damaged", "texts", "used", "refused", "failed"], rows)
    return int(any(row[-1] for row in rows))


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["CONGRUE_CACHE"]:
        sys.exit(main(*map(int, sys.argv[1:])))
