"""Times whole processes. Name the sections to run: models, peers, xdsl, startup, commands, jobs, limits, scale."""

import re
import resource
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import congrue
import pdl
import programs
from harness import CONGRUE, PATH, SHARED, best, print_table, run_once, side_by_side, tool

ROOT = Path(__file__).resolve().parents[1]
SEED = 2027  # not the one that the engine was profiled on
KINDS = {
    "integer DAG": lambda ops: programs.integer_dag(ops, SEED),
    "integer DAG, a third of the operands constants": lambda ops: programs.integer_dag(ops, SEED, with_constant=2 / 3),
    "cascade": programs.cascade,
    "small functions": programs.small_functions,
    "deep regions": programs.deep_regions,
    "tensor code": lambda ops: programs.tensor_code(ops, SEED),
    "large constant (100 elements an op)": lambda ops: programs.large_constants(100 * ops),
}
BESIDE_THE_PEER = ["input", "ops", "s", "peer, s", "ratio", "ops left", "by the peer", "MB"]


def saved(text: str, name: str = "in.mlir") -> Path:
    (path := FOLDER / name).write_text(text)
    return path


def ops_in(path: Path) -> int:
    return len(re.findall(r'= "?(?!\w+\.constant)\w+\.\w+', path.read_text()))


def opt(source: Path, *words: str | Path) -> list[str | Path]:
    return [CONGRUE, "opt", source, "-o", FOLDER / "ours.mlir", *words]


def canonicalizer(source: Path) -> list[str | Path]:
    if "stablehlo." not in source.read_text():
        return [tool("mlir-opt"), source, "-canonicalize", "-cse", "-o", FOLDER / "theirs.mlir"]
    from congrue.mlir.converter import default_converter

    passes = "--pass-pipeline=builtin.module(func.func(iree-stablehlo-canonicalize,cse))"
    return [*default_converter().command, source, passes, "--mlir-disable-threading", "-o", FOLDER / "theirs.mlir"]


def beside_the_peer(kind: str, text: str, size: int | None, repeats: int) -> list[object]:
    source = saved(text)
    ours, theirs = side_by_side(opt(source), canonicalizer(source), repeats=repeats)
    times = [f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}", f"{ours.seconds / theirs.seconds:.1f}"]
    left = [f"{ops_in(FOLDER / name):,}" for name in ("ours.mlir", "theirs.mlir")]
    return [kind, f"{size or ops_in(source):,}", *times, *left, f"{ours.megabytes:.0f}"]


def models() -> None:
    texts = [path.read_text() for path in sorted(SHARED.glob("corpus/models/*.mlir"))]
    if texts := [text for text in texts if "sdy." not in text]:  # IREE has no `sdy`
        print_table(BESIDE_THE_PEER, [beside_the_peer("30 models", programs.model_variants(texts, 30), None, 7)])


def peers() -> None:
    rows = [
        beside_the_peer(kind, make(size), size, 5 if "DAG" in kind else 2)
        for kind, make in KINDS.items()
        for size in (1000, 10_000, 100_000)
    ]
    print_table(BESIDE_THE_PEER, rows)


def xdsl() -> None:
    source, rows = saved(KINDS["integer DAG"](1000)), []
    for name, laws in pdl.LAWS.items():
        patterns = saved("".join(pdl.pattern(*law) for law in laws), "patterns.mlir")
        saturate = f'eqsat-create-eclasses,apply-eqsat-pdl{{pdl_file="{patterns}"}}'
        passes = saturate + ",eqsat-add-costs{default=1},eqsat-extract"
        peer = ["env", f"PATH={PATH}", tool("xdsl-opt"), source, "-p", passes, "-o", FOLDER / "theirs.mlir"]
        ours, theirs = (each.seconds for each in side_by_side(opt(source), peer, repeats=2))
        left = [ops_in(FOLDER / name) for name in ("ours.mlir", "theirs.mlir")]
        rows.append([name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.0f}", *left])
    print_table(["xDSL's dozen rules", "s", "xDSL, s", "times as fast", "ops left", "by xDSL"], rows)


def startup() -> None:
    rows = []
    for kind in ("integer DAG", "tensor code"):
        command = opt(saved(KINDS[kind](10)))
        timings = side_by_side(command, [sys.executable, "-c", "import egglog, numpy"], repeats=7)
        cold = run_once(["env", f"CONGRUE_CACHE={FOLDER / kind}", *command])
        rows.append([kind, *(f"{each.seconds:.2f}" for each in (*timings, cold))])
    print_table(["ten ops of", "s", "`import egglog, numpy`, s", "with an empty cache, s"], rows)


def commands() -> None:
    rows = []
    for size in (10, 2000):
        text = KINDS["integer DAG"](size)
        after = congrue.optimize(text).text
        source, target, given = saved(text), saved(after, "after.mlir"), list(range(8))
        forms = {
            "opt": ([source], partial(congrue.optimize, text)),
            "check": ([source, target], partial(congrue.check, text, after)),
            "run": (
                [source, "--function=dag", *(f"--arg={n}" for n in given)],
                partial(congrue.run, text, "dag", given),
            ),
        }
        for name, (words, call) in forms.items():
            rows.append([name, f"{size:,} ops", run_once([CONGRUE, name, *words]).seconds, best(call, 1)])
    for path in (ROOT / "examples/carries.rules", ROOT / "rules/scalar/division.rules"):
        seconds = run_once([CONGRUE, "verify", "--jobs=1", path]).seconds, best(partial(congrue.verify, path), 1)
        rows.append(["verify", f"`{path.name}`", *seconds])
    shown = [[*row[:2], *(f"{seconds:.2f}" for seconds in row[2:])] for row in rows]
    print_table(["command", "input", "command line, s", "Python, warm, s"], shown)


def scale() -> None:
    rows = []
    for kind, make in KINDS.items():
        runs = [run_once(opt(saved(make(size)), "--time-limit", "1000")) for size in (10**4, 10**5, 10**6)]
        steps = [max(b / a for a, b in pairwise(each)) for each in zip(*runs)]
        rows.append([kind, *(f"{s:.1f} s, {mb:,.0f} MB" for s, mb in runs), *(f"{step:.1f}" for step in steps)])
    print_table(["input", "10,000 ops", "100,000", "1,000,000", "worst step in time", "in memory"], rows)


def jobs() -> None:
    rows = []
    for size in (20, 100, 500):
        source = saved("".join(programs.integer_dag(size, SEED + n, f"f{n}") for n in range(1000)))
        one, two = (each.seconds for each in side_by_side(opt(source), opt(source, "--jobs", "2")))
        rows.append([size, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"])
    print_table(["1,000 functions, ops each", "s", "`--jobs 2`, s", "times as fast"], rows)


def limits() -> None:
    rules, rows = saved(programs.EXPLOSIVE, "explosive.rules"), []
    run_once(opt(saved(programs.integer_dag(10)), "--rules", rules))  # verifies the rules, which is done once
    unbounded = ["--max-nodes", str(10**9), "--max-iterations", str(10**9)]
    for size, seconds, others in [(60, 60, []), (60, 5, unbounded), (20_000, 5, []), (20_000, 20, unbounded)]:
        command = opt(saved(programs.sums_of_products(size)), "--rules", rules, "--time-limit", str(seconds), *others)
        start = time.perf_counter()
        said = subprocess.run(
            command,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30)),
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        taken = time.perf_counter() - start
        run_once([tool("mlir-opt"), FOLDER / "ours.mlir"])
        hit = re.search("limit on ([^;\n]*)", said)
        rows.append([f"{size:,}", seconds, "off" if others else "default", f"{taken:.1f}", hit[1] if hit else "none"])
    print_table(["ops", "time limit, s", "limits on nodes and iterations", "s", "limit hit"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        FOLDER = Path(folder)
        run_once(opt(saved(programs.integer_dag(10))))  # fills the cache of compiled rules
        for section in (models, peers, xdsl, startup, commands, jobs, limits, scale):
            if section.__name__ in sys.argv or not sys.argv[1:]:
                section()
