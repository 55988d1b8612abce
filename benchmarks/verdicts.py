"""`congrue check` on labelled pairs, and each verdict that differs from its label."""

import sys
import time
from collections import Counter
from pathlib import Path

import congrue
from congrue.engine.verification import Status
from harness import SHARED, print_table

FOLDERS = ("cases/wrong", "cases/right", "cases/missed", "corpus/mlir-tv")


def is_labelled_right(path: Path) -> bool:
    return path.parent.name != "wrong" and "VERIFY-INCORRECT" not in path.read_text()


def judge(path: Path) -> tuple[str, str]:
    """The status, and the reason."""
    target = path.with_name(path.name.replace(".src.", ".tgt."))
    try:
        source, files = path.read_text(), (path.name, target.name)
        verdict = congrue.check(source, target.read_text(), fast_math="needs fast-math" in source, files=files)
    except congrue.CongrueError as error:
        return "bad input", str(error).partition("\n")[0]
    found = verdict.counterexample
    return verdict.status, f"{found.kind}: {found.where}" if found else verdict.detail


def main(folders: list[str]) -> None:
    rows, differences = [], []
    for folder in folders:
        counts, seconds = Counter[str](), []
        for path in sorted((SHARED / folder).glob("*.src.mlir")):
            start = time.perf_counter()
            status, reason = judge(path)
            seconds.append(time.perf_counter() - start)
            agrees = status in ((Status.PROVED, Status.TESTED) if is_labelled_right(path) else (Status.REFUTED,))
            counts.update([status, *["agree"] * agrees])
            if not agrees:
                label = "right" if is_labelled_right(path) else "wrong"
                differences.append([path.name.removesuffix(".src.mlir"), label, status, reason])
        times = (f"{each:.2f}" for each in (sorted(seconds)[len(seconds) // 2], max(seconds)))
        rows.append([folder, len(seconds), counts["agree"], *(counts[each] for each in Status), *times])
    print_table(["pairs", "number", "as labelled", *Status, "median seconds", "longest"], rows)
    print_table(["pair", "label", "verdict", "reason"], differences)


if __name__ == "__main__":
    main(sys.argv[1:] or list(FOLDERS)) if SHARED.is_dir() else print("skipped: ../shared is absent")
