"""Damage valid MLIR at random. Each result must be a located error, or a program that is written and read again.

Usage: fuzz_parsers.py [COUNT [SEED]]. One text in a hundred is in custom syntax, and so starts a converter.
"""

import random
import sys
import traceback
from collections import Counter
from pathlib import Path

from congrue import mlir
from congrue.engine.errors import InputError
from harness import print_table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.mutations import GENERIC, RESPELLED, mutate


def outcome(text: str) -> str:
    try:
        try:
            document = mlir.read(text)
        except InputError as error:
            assert 1 <= error.line <= text.count("\n") + 1 and error.column >= 1, error
            return "refused"
        mlir.read(mlir.write(document))
        return "read"
    except Exception:
        print(repr(text[:3000]), traceback.format_exc(limit=-2), sep="\n", file=sys.stderr)
        return "failed"


def main(count: int = 20_000, seed: int = 0) -> int:
    chance = random.Random(seed)
    outcomes = Counter(outcome(mutate(GENERIC if n % 100 else RESPELLED, chance)) for n in range(count))
    print_table(
        ["texts", "read", "refused", "failed"], [[count, *(outcomes[k] for k in ("read", "refused", "failed"))]]
    )
    return int(outcomes["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
