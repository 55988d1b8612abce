"""Optimises generated programs of every supported dialect, and compares each result with its source.

    python benchmarks/soak.py [--programs N] [--seed N] [--family NAME] [--faults FOLDER]

It exits with 1 if any result is wrong, and writes each such program to the folder, ready for `congrue opt`.
"""

import argparse
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from random import Random

from harness import print_table
from soaking.batches import AGREED, FREE, OVERRULED, UNCHANGED, UNDEFINED, UNRUN, WRONG, Tally, soak
from soaking.families import FAMILIES

COUNTED = (AGREED, FREE, OVERRULED, UNCHANGED, WRONG)


def run_family(name: str, programs: int, seed: int) -> Tally:
    """Programs that are undefined, or that the oracle cannot run, are made up for."""
    family, tally, random = FAMILIES[name], Tally(), Random(f"{name} {seed}")
    while (missing := programs - sum(tally.counts[each] for each in COUNTED)) > 0:
        if tally.counts.total() > 5 * programs + 50:
            raise SystemExit(f"hardly any program of {name} can be run: {tally.refusals.most_common(3)}")
        soak(family.write(random, min(family.batch, missing + missing // 4)), family.oracle, random, tally)
    return tally


def main(names: Iterable[str], programs: int, seed: int, folder: Path) -> int:
    total, rows, faults = sum(FAMILIES[name].share for name in names), [], []
    columns = (*COUNTED, UNDEFINED, UNRUN)
    for name in names:
        family, start = FAMILIES[name], time.perf_counter()
        tally = run_family(name, max(1, round(programs * family.share / total)), seed)
        oracle = family.oracle.__name__.replace("_", " ") if family.oracle else "none"
        rows.append([name, oracle, *(tally.counts[each] for each in columns), round(time.perf_counter() - start)])
        print(*rows[-1], *(f"\n  not run: {n} × {why}" for why, n in tally.refusals.most_common()), file=sys.stderr)
        for text in tally.faults:
            folder.mkdir(parents=True, exist_ok=True)
            faults.append(folder / f"seed{seed}-{len(faults)}.mlir")
            faults[-1].write_text(text)
            print(f"  wrong: {faults[-1]}: {text.splitlines()[0][3:200]}", file=sys.stderr)
    rows.append(["all", "", *map(sum, list(zip(*rows))[2:])])
    print_table(["programs", "oracle", *COUNTED, *(f"left out: {each}" for each in columns[-2:]), "seconds"], rows)
    return 1 if faults else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--family", action="append", choices=FAMILIES)
    parser.add_argument("--faults", type=Path, default=Path("build/soak"))
    given = parser.parse_args()
    sys.exit(main(given.family or list(FAMILIES), given.programs, given.seed, given.faults))
