"""Ops left in MLIR's own canonicalisation tests and in reported missed simplifications, beside the canonicalisers.

upstream.py [--behind] [--show] [NAME ...]   NAME picks files, such as `tensor` or `missed`, or is the path of one
"""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

import congrue
from congrue.engine.errors import CongrueError
from counting import CANONICALIZE, IREE_OPT, MLIR_OPT, chunk_name, chunks, count, left_by_peer, readable, run_peer
from harness import SHARED, print_table

COLUMNS = ("input", "mlir-opt-22", "iree-opt", "Congrue")


class Result(NamedTuple):
    name: str
    before: int
    mlir_opt: int
    iree_opt: int
    ours: int
    source: str
    output: str

    @property
    def counts(self) -> tuple[int, ...]:
        return self.before, self.mlir_opt, self.iree_opt, self.ours

    @property
    def lead(self) -> int:
        return min(self.mlir_opt, self.iree_opt) - self.ours


def measure(name: str, chunk: str, index_width: int | None) -> Result:
    try:
        output = congrue.optimize(chunk, index_width=index_width).text
        left = count(output)
    except Exception as error:  # One failure should not hide the rest of the table.
        print(f"Congrue failed on {name}: {error!r}", file=sys.stderr)
        output, left = chunk, count(chunk)
    peers = [left_by_peer(program, CANONICALIZE, chunk) for program in (MLIR_OPT, IREE_OPT)]
    return Result(name, count(chunk), *peers, left, chunk, output)


def judged(result: Result) -> str:
    """What `congrue check` says of the better peer's output, with the counterexample if it is wrong."""
    output = run_peer(MLIR_OPT if result.mlir_opt < result.iree_opt else IREE_OPT, CANONICALIZE, result.source)
    try:
        return str(congrue.check(result.source, output or result.source, index_width=64))
    except CongrueError as error:
        return f"@{result.name}: not valid: {error}"


def canonicalisation_tests(files: list[Path], behind: bool, show: bool) -> None:
    rows, losses = [], []
    for file in files:
        results = [measure(chunk_name(chunk), chunk, 64) for chunk in chunks(file.read_text()) if readable(chunk)]
        totals = map(sum, zip(*(result.counts for result in results)))
        lost = [result for result in results if result.lead < 0]
        rows.append([file.stem, len(results), *totals, sum(result.lead > 0 for result in results), len(lost)])
        losses += lost
    print("Ops left, with `--index-width 64`; the peers run `-canonicalize -cse`.\n")
    print_table(["file", "chunks", *COLUMNS, "chunks ahead", "chunks behind"], rows)
    if behind or show:
        print_table(["behind on", *COLUMNS], [[result.name, *result.counts] for result in losses])
        print("The better peer's output, as `congrue check` judges it:\n\n```text")
        print("\n".join(map(judged, losses)), "```\n", sep="\n")
    if show:
        print("\n".join(result.output for result in losses))


def missed_simplifications() -> None:
    rows = []
    for source in sorted(SHARED.glob("cases/missed/*.src.mlir")):
        name = source.name.removesuffix(".src.mlir")
        best = count(source.with_name(f"{name}.tgt.mlir").read_text())
        rows.append([name, *measure(name, source.read_text(), None).counts, best])
    print_table(["reported as missed", *COLUMNS, "best known"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--behind", action="store_true", help="list the chunks where a peer leaves fewer ops")
    parser.add_argument("--show", action="store_true", help="and print Congrue's output for them")
    arguments = parser.parse_args()
    names = arguments.names or ["", "missed"]
    files = [file for file in sorted(SHARED.glob("corpus/upstream/*.mlir")) if file.name.startswith(tuple(names))]
    files += [Path(name) for name in names if Path(name).is_file()]
    if not files and not SHARED.exists():
        print("Skipped: ../shared is absent.")
        return
    if files:
        canonicalisation_tests(files, arguments.behind, arguments.show)
    if "missed" in names:
        missed_simplifications()


if __name__ == "__main__":
    main()
