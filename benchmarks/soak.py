"""Optimises generated programs of every supported dialect, and compares each result with its source.

    python benchmarks/soak.py [--programs N] [--seed N] [--jobs N] [--family NAME] [--faults FOLDER]

It exits with 1 if any result is wrong, and else with 3 if any is in doubt. It writes each such program to the folder,
ready for `congrue opt`.
"""

import argparse
import math
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any

from harness import print_table
from soaking.families import FAMILIES
from soaking.tallies import INSIDE, JUDGED, LEFT_OUT, Tally

_BATCHES = 5  # in one task
_TASKS = 12  # for one process, whose interned types and ops would otherwise pile up


def run_family(name: str, programs: int, seed: object, **options: Any) -> Tally:
    """Programs that are left out are made up for. `options` are for `congrue.optimize`."""
    family, tally, random = FAMILIES[name], Tally(), Random(f"{name} {seed}")
    while (missing := programs - tally.judged - tally.counts[INSIDE]) > 0:
        if tally.counts.total() > 20 * programs + 50:
            raise SystemExit(f"hardly any program of {name} can be judged: {tally.refusals.most_common(3)}")
        family.soak(random, min(family.batch, missing + missing // 3 + 2), tally, **options)
    return tally


def _tasks(names: Sequence[str], programs: int, seed: int) -> Iterator[tuple[str, int, str]]:
    """They do not depend on the number of jobs. Families without an oracle come on top of the programs asked for."""
    total = sum(FAMILIES[name].share for name in [each for each in names if FAMILIES[each].oracle] or names)
    for name in names:
        count = math.ceil(programs * FAMILIES[name].share / total)
        step = max(_BATCHES * FAMILIES[name].batch, 100)
        yield from ((name, min(step, count - start), f"{seed} {start}") for start in range(0, count, step))


def _run(task: tuple[str, int, str]) -> tuple[Tally, float]:
    start = time.perf_counter()
    return run_family(*task), time.perf_counter() - start


def _write(texts: Sequence[str], kind: str, stem: Path, first: int) -> None:
    for number, text in enumerate(texts, first):
        stem.parent.mkdir(parents=True, exist_ok=True)
        path = stem.with_name(f"{kind}-{stem.name}-{number}.mlir")
        path.write_text(text)
        print(f"{path}: {text.splitlines()[0][3:160]}", file=sys.stderr)


def main(names: Sequence[str], programs: int, seed: int, jobs: int, folder: Path) -> int:
    tasks, tallies, seconds = list(_tasks(names, programs, seed)), defaultdict[str, Tally](Tally), Counter[str]()
    with ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=_TASKS) as pool:
        for (name, *_), (tally, spent) in zip(tasks, pool.map(_run, tasks)):
            stem = folder / re.sub(r"\W+", "-", f"{name} seed{seed}")
            _write(tally.faults, "wrong", stem, len(tallies[name].faults))
            _write(tally.doubts, "doubtful", stem, len(tallies[name].doubts))
            tallies[name].add(tally)
            seconds[name] += spent
            print(f"{sum(each.judged for each in tallies.values()):,} judged, now {name}", file=sys.stderr)
    rows = []
    for name, tally in tallies.items():
        oracle = FAMILIES[name].oracle
        oracle = oracle.func if isinstance(oracle, partial) else oracle
        counts = [tally.judged, *(tally.counts[each] for each in (*JUDGED, *LEFT_OUT)), round(seconds[name])]
        rows.append([name, oracle.__name__.replace("_", " ") if oracle else "none", *counts])
        for why, count in tally.refusals.most_common(5):
            print(f"not run in {name}: {count} × {why}", file=sys.stderr)
    rows.append(["all", "", *map(sum, list(zip(*rows))[2:])])
    left_out = (f"left out: {each}" for each in LEFT_OUT)
    print_table(["programs", "oracle", "changed and judged", *JUDGED, *left_out, "seconds"], rows)
    if any(each.faults for each in tallies.values()):
        return 1
    return 3 if any(each.doubts for each in tallies.values()) else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=5000, help="that `opt` changes and an outside oracle judges")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--family", action="append", choices=FAMILIES)
    parser.add_argument("--faults", type=Path, default=Path("build/soak"))
    given = parser.parse_args()
    sys.exit(main(given.family or list(FAMILIES), given.programs, given.seed, given.jobs, given.faults))
