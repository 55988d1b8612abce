"""The ops that Enzyme-JAX and Congrue leave of that tool's tests. Congrue runs with `--fast-math --cost ops`.

The first line of each file says what Enzyme-JAX leaves. With `--peer`, its default pipeline also runs here and now.
"""

import argparse
import json
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import congrue
from counting import SHARED, count
from harness import print_table

_FIRST_LINE = re.compile(r"// Enzyme-JAX \S+ leaves (\d+) of (\d+) ops")


class Row(NamedTuple):
    name: str
    ops: int
    theirs: int
    ours: int
    remark: str
    seconds: float


def measure(path: Path, check: bool) -> Row:
    text = path.read_text()
    if not (stated := _FIRST_LINE.match(text)):
        raise SystemExit(f"{path}:1:1: the first line does not say what Enzyme-JAX leaves")
    theirs, ops = map(int, stated.groups())
    start = time.perf_counter()
    result = congrue.optimize(text, fast_math=True, cost="ops", time_limit=600, file=str(path))
    seconds = time.perf_counter() - start
    remarks = [] if (counted := count(text)) == ops else [f"the input has {counted} ops"]
    if check:
        remarks.append(result.check().status)
    return Row(path.stem, ops, theirs, count(result.text), ", ".join(remarks), seconds)


def compare_with_peer(python: Path, paths: list[Path], rows: list[Row]) -> None:
    """A file that ends the peer's process counts as unchanged."""
    found: list[tuple[int, float]] = []
    failures = 0
    while rest := paths[len(found) :]:
        done = subprocess.run(
            [python, Path(__file__).with_name("enzyme_peer.py"), *rest], capture_output=True, text=True
        )
        found += [(count(text), seconds) for text, seconds in map(json.loads, done.stdout.splitlines())]
        if len(found) < len(paths):
            found.append((rows[len(found)].ops, 0))
            failures += 1
    left, seconds = zip(*found)
    level = sum(row.ours <= theirs for row, theirs in zip(rows, left))
    print(f"Its default pipeline leaves {sum(left):,} and fails on {failures}; Congrue is level or ahead on {level}.")
    print(f"It takes {sum(seconds):.1f} s, and Congrue {sum(row.seconds for row in rows):.1f} s with its converter.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="regular expressions for the files' names; default: all")
    parser.add_argument("--check", action="store_true", help="judge each result against its input")
    parser.add_argument("--folder", type=Path, default=SHARED / "corpus/enzyme")
    parser.add_argument("--peer", type=Path, metavar="PYTHON", help="that of an environment with enzyme-ad")
    arguments = parser.parse_args()
    wanted = re.compile("|".join(arguments.names))
    if not (paths := [path for path in sorted(arguments.folder.glob("*.mlir")) if wanted.search(path.stem)]):
        print(f"skipped: no such files in {arguments.folder}")
        return
    rows = [measure(path, arguments.check) for path in paths]
    print_table(["test", "ops", "Enzyme-JAX", "Congrue", "remark"], [list(row[:-1]) for row in rows])
    level = sum(row.ours <= row.theirs for row in rows)
    print(f"Congrue is level or ahead on {level} of {len(rows)} files ({level / len(rows):.0%}).")
    ops, theirs, ours = (sum(column) for column in zip(*((row.ops, row.theirs, row.ours) for row in rows)))
    print(f"Of {ops:,} ops, Enzyme-JAX leaves {theirs:,} and Congrue {ours:,}.")
    if arguments.peer:
        compare_with_peer(arguments.peer, paths, rows)


if __name__ == "__main__":
    main()
