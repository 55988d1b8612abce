"""How many faults `congrue check` refutes, when one is planted in each of a hundred pass outputs that hold.

Many faults change nothing that can be seen. So each survivor goes on appeal, to checks with other seeds and far more
effort. One that is refuted there is a miss; the others are listed, with their change, to be read.
"""

import argparse
import difflib
import os
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from multiprocessing import Pool
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import congrue
from congrue import mlir
from congrue.engine.generation.mutation import FAULTS, plant_fault
from congrue.engine.ir.printer import print_module
from congrue.engine.verification import Status, Verdict
from congrue.mlir.reading import MARKER_LINE
from harness import SHARED, print_table, tool
from passes import Chunk, chunks

REFUTED, MISSED, PROVED, SURVIVED = "refuted", "refuted on appeal", "proved harmless", "never refuted"
APPEALS = 2
MOST_DRAWS = 8  # of a fault that leaves the IR valid
LONGEST_LINE = 200


class Planted(NamedTuple):
    name: str
    kind: str
    source: str
    output: str
    faulty: str

    @property
    def change(self) -> list[str]:
        lines = difflib.unified_diff(self.output.splitlines(), self.faulty.splitlines(), n=0, lineterm="")
        return [line[0] + line[1:].strip()[:LONGEST_LINE] for line in list(lines)[2:] if line[0] in "+-"]


def through_tool(text: str, passes: str = "") -> str | None:
    command = [tool("mlir-opt"), "--allow-unregistered-dialect", "--mlir-print-op-generic", *shlex.split(passes)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    return None if done.returncode else done.stdout


def check(source: str, target: str, **options: Any) -> Verdict:
    try:
        return congrue.check(source, target, **options)
    except congrue.CongrueError as error:
        return Verdict(Status.UNJUDGED, str(error))


def plant(chunk: Chunk, random: Random, seconds: float) -> Planted | None:
    """None unless the passes change the chunk, their output holds, and a fault leaves it valid."""
    whole = chunk.path.read_text()
    text, passes = MARKER_LINE.split(whole)[chunk.part - 1], whole.partition("\n")[0].removeprefix("// PASSES:")
    source, output = through_tool(text), through_tool(text, passes)
    if not source or not output or source == output or not check(source, output, time_limit=seconds):
        return None
    for _ in range(MOST_DRAWS):
        module, kind = mlir.read(output).module, random.choice(list(FAULTS))
        faulty = plant_fault(module, kind, random) and through_tool(print_module(module))
        if faulty and faulty != output:
            return Planted(chunk.name, kind, source, output, faulty)
    return None


def try_fault(arguments: argparse.Namespace, chunk: Chunk) -> tuple[Planted, str, str] | None:
    """The fault, what became of it, and the first verdict."""
    if not (each := plant(chunk, Random(f"{arguments.seed} {chunk.name}"), arguments.seconds)):
        return None
    verdict = check(each.source, each.faulty, time_limit=arguments.seconds)
    outcome = {Status.REFUTED: REFUTED, Status.PROVED: PROVED}.get(verdict.status, SURVIVED)
    options = {"effort": arguments.appeal_effort, "time_limit": arguments.seconds * arguments.appeal_effort}
    for seed in range(1, APPEALS + 1) if outcome == SURVIVED else ():
        if check(each.source, each.faulty, seed=seed, **options).status is Status.REFUTED:
            outcome = MISSED
            break
    print(f"{each.name}, {each.kind}: {outcome}", file=sys.stderr)
    return each, outcome, f"{verdict.status}: {verdict.detail}"


def outcomes(arguments: argparse.Namespace) -> Iterator[tuple[Planted, str, str]]:
    corpus = list(chunks(arguments.corpus, ""))
    Random(arguments.seed).shuffle(corpus)
    with Pool(arguments.jobs) as pool:
        yield from islice(filter(None, pool.imap(partial(try_fault, arguments), corpus)), arguments.faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=10, help="for each function")
    parser.add_argument("--appeal-effort", type=float, default=10, metavar="N")
    parser.add_argument("--corpus", type=Path, default=SHARED / "corpus/passes")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write each survivor's pair of programs here")
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    found = list(outcomes(arguments)) or sys.exit(f"no pass output of {arguments.corpus} holds")
    counts = Counter(key for each, outcome, _ in found for key in ((each.kind, outcome), ("all", outcome)))
    columns = [REFUTED, MISSED, PROVED, SURVIVED]
    print_table(["fault", *columns], [[kind, *(counts[kind, each] for each in columns)] for kind in (*FAULTS, "all")])
    refuted, differing = counts["all", REFUTED], counts["all", REFUTED] + counts["all", MISSED]
    print(f"refuted: {refuted} of the {differing} that are known to differ, {refuted / max(differing, 1):.1%}")
    for each, outcome, verdict in (row for row in found if row[1] != REFUTED):
        print(f"\n{each.name}, {each.kind}: {outcome}; at first {verdict}")
        print("\n".join(each.change))
        if arguments.keep:
            arguments.keep.mkdir(parents=True, exist_ok=True)
            (arguments.keep / f"{each.name}.src.mlir").write_text(each.source)
            (arguments.keep / f"{each.name}.tgt.mlir").write_text(each.faulty)


if __name__ == "__main__":
    main()
