"""Times a rule author's loop: editing in a warm kernel, explaining, opening a report, and the magics beside Python.

With --steps it instead replays every model's explanation and checks each step, which takes a few minutes.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import congrue
from harness import CONGRUE, SHARED, best, print_table, run_once, side_by_side, tool
from programs import integer_dag

MODELS = sorted(SHARED.glob("corpus/models/*.mlir"))
RULE = "rule edited_{n}: arith.remui(x, const(c)) => arith.andi(x, const(c - 1))  if is_pow2(c) and c != {n} * 2 + 3"
PROGRAM = """func.func @f(%x: i32) -> i32 {
  %c = arith.constant 32 : i32
  %r = arith.remui %x, %c : i32
  return %r : i32
}"""
MASKED = PROGRAM.replace("constant 32", "constant 31").replace("remui", "andi")
# No rule is written twice, in this run or an earlier one, so the cache of verdicts never answers.
EDITS = count(time.time_ns() // 1000)


@contextmanager
def kernel() -> Iterator[Callable[[str], None]]:
    """Gives a function that runs a cell, and returns when all its output has arrived."""
    from jupyter_client.manager import KernelManager

    with tempfile.TemporaryDirectory() as folder:
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        manager.start_kernel()
        client = manager.client()

        def run(cell: str) -> None:
            reply = client.execute_interactive(cell, output_hook=lambda _: None, timeout=120)["content"]
            if reply["status"] != "ok":
                sys.exit("\n".join(reply["traceback"]))

        try:
            client.start_channels()
            client.wait_for_ready(60)
            run("%load_ext congrue\nimport congrue")
            yield run
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def notebook() -> None:
    def rule() -> str:
        return RULE.format(n=next(EDITS))

    def edit() -> None:
        run(f"%%rules\n{rule()}")
        run(f"%%mlir result --no-default-rules\n{PROGRAM}")
        run("assert 'andi' in result.text\n%rules --clear")

    programs = {"3 lines": PROGRAM, "1,000 integer ops": integer_dag(1000, 0)}
    programs |= {path.stem: path.read_text() for path in MODELS if path.stem == "gpt_train"}
    forms = {
        f"opt, {name}": (lambda t=text: f"%%mlir\n{t}", lambda t=text: f"kept = congrue.optimize({t!r})")
        for name, text in programs.items()
    }
    forms["verify, one rule"] = lambda: f"%%rules\n{rule()}", lambda: f"kept = congrue.verify({rule()!r})"
    forms["check, 3 lines"] = (
        lambda: f"%%check\n{PROGRAM}\n// -----\n{MASKED}",
        lambda: f"kept = congrue.check({PROGRAM!r}, {MASKED!r})",
    )
    with kernel() as run:
        print_table(["in a warm kernel", "seconds"], [["edit a rule, verify it and apply it", f"{best(edit):.2f}"]])
        rows = [[name, *(f"{best(lambda c=cell: run(c())):.3f}" for cell in cells)] for name, cells in forms.items()]
    print_table(["in a warm kernel", "magic, with its view (s)", "Python, with none (s)"], rows)


def explaining(paths: list[Path]) -> None:
    rows = []
    for path in paths:
        text = path.read_text()
        plain = best(lambda t=text: congrue.optimize(t), 2)
        explained = best(lambda t=text: str(congrue.optimize(t, explain=True).explain()), 2)
        quietly = ["sh", "-c", '"$@" 2>/dev/null', "sh", CONGRUE, "opt", path]
        without, including = side_by_side(quietly, [*quietly, "--explain"], repeats=2)
        pairs = ((without.seconds, including.seconds), (plain, explained))
        rows.append([path.stem, *(cell for a, b in pairs for cell in (f"{a:.2f}", f"{b / a:.2f}"))])
    print_table(["program", "`opt` (s)", "with `--explain` (×)", "`optimize`, warm (s)", "with `explain()` (×)"], rows)


def opening(paths: list[Path], folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    rows = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"))
        for path in paths:
            report = folder / f"{path.stem}.html"
            writing = run_once([CONGRUE, "opt", path, "--report", report]).seconds

            def open_anew(report: Path = report) -> None:
                with browser.new_context() as context:
                    page = context.new_page()
                    page.goto(report.as_uri())
                    page.wait_for_selector(".cg-status:not(:empty)")

            rows.append(
                [path.stem, f"{report.stat().st_size / 1e6:.1f}", f"{writing:.2f}", f"{best(open_anew, 2):.2f}"]
            )
    print_table(["report", "MB", "`opt --report` (s)", "open, until the e-graph is drawn (s)"], rows)


def steps() -> None:
    rows = []
    for path in MODELS:
        explanation = congrue.optimize(path.read_text(), explain=True).explain()
        verdicts = Counter(str(step.check(2 if step.terms else 30).status) for step in explanation)
        said = ", ".join(f"{number} {status}" for status, number in verdicts.items())
        rows.append([path.stem, explanation.replay(), len(explanation), said])
    print_table(["model", "results replayed", "steps", "`check` on each"], rows)


if __name__ == "__main__":
    if not MODELS:
        print("../shared is absent, so the models are skipped\n")
    if "--steps" in sys.argv:
        sys.exit(steps())
    notebook()
    with tempfile.TemporaryDirectory() as scratch:
        scalar = Path(scratch) / "integers_10k.mlir"
        scalar.write_text(integer_dag(10_000, 0))
        explaining([*MODELS, scalar])
        opening([*(path for path in MODELS if path.stem == "gpt_train"), scalar], Path(scratch))
