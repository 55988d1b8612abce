"""What the benchmarks share: finding peers, timing whole processes side by side, and printing tables."""

import gc
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
PATH = os.pathsep.join([str(Path(sys.executable).parent), "/usr/lib/llvm-22/bin", os.environ.get("PATH", "")])
CONGRUE = str(Path(sys.executable).with_name("congrue"))

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode, and so do the peers

Command = list[str | Path]


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process


def tool(name: str) -> str:
    return shutil.which(name, path=PATH) or sys.exit(f"this benchmark needs {name}")


def run_once(command: Command) -> Timing:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / 1024)


def side_by_side(*commands: Command, repeats: int = 3) -> list[Timing]:
    """The best run of each command. They take turns, so that a busy moment hits them alike."""
    runs = [[run_once(command) for command in commands] for _ in range(repeats)]
    return [min(timings) for timings in zip(*runs)]


def best(work: Callable[[], object], repeats: int = 3) -> float:
    """In seconds, after a run to warm up."""
    seconds = []
    for _ in range(repeats + 1):
        gc.collect()
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds[1:])


def print_table(header: list[str], rows: list[list[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def use_one_xla_thread() -> None:
    """Call it before JAX first computes. CPU time then measures the work, and not how idle threads wait."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", PJRT_NPROC="1", NPROC="1")


def cpu_seconds_in_turns(*runs: Callable[[], object], turns: int = 9) -> list[float]:
    """The median for one call of each. Short ones are repeated, and the order alternates."""

    def timed(run: Callable[[], object], times: int) -> float:
        start = time.process_time()
        for _ in range(times):
            run()
        return (time.process_time() - start) / times

    for run in runs:
        run()
    repeats = [max(1, min(200, int(0.015 / timed(run, 1)))) for run in runs]
    samples: list[list[float]] = [[] for _ in runs]
    for turn in range(turns):
        for at in range(len(runs))[:: 1 if turn % 2 else -1]:
            samples[at].append(timed(runs[at], repeats[at]))
    return list(map(statistics.median, samples))
