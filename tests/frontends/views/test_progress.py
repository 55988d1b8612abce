"""Long work on a terminal and in a kernel: it shows progress, and an interrupt ends it cleanly."""

import os
import signal
import subprocess
import threading
from contextlib import suppress

import pytest
import z3

import congrue
from support import congrue as command
from support import tool
from support.programs import function
from support.views import ENDLESS_PROGRAM, ENDLESS_RULES

LIMITS = "--no-default-rules --max-nodes 100000000 --max-iterations 100000"


@pytest.fixture
def words(tmp_path):
    (tmp_path / "endless.rules").write_text(ENDLESS_RULES)
    (tmp_path / "endless.mlir").write_text(ENDLESS_PROGRAM)
    return ["opt", tmp_path / "endless.mlir", "--rules", tmp_path / "endless.rules", "--trust-rules", *LIMITS.split()]


def test_a_terminal_shows_a_line_that_is_gone_after_an_interrupt(words):
    ours, theirs = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([tool("congrue"), *words], stdout=subprocess.PIPE, stderr=theirs, env=environment) as process:
        os.close(theirs)
        seen = b""
        while b"optimising: iteration" not in seen:
            seen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # as the other end closes
            while more := os.read(ours, 4096):
                seen += more
        assert (process.wait(), process.stdout.read()) == (130, b"")
    os.close(ours)
    assert seen.endswith(b"\r\x1b[K") and b"\n" not in seen


def test_a_pipe_gets_no_progress(words):
    done = command(*words, "--time-limit", "1")
    assert done.returncode == 0 and done.stderr.startswith("remark: reached the limit") and "\r" not in done.stderr


def test_an_interrupt_during_a_proof_is_not_taken_for_a_hard_problem(monkeypatch):
    solve = z3.Solver.check
    interrupt = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    monkeypatch.setattr(z3.Solver, "check", lambda solver: interrupt.start() or solve(solver))
    head = "%a: i64, %b: i64", "i64"
    lines = "%q = arith.divui %a, %b : i64", "%m = arith.muli %q, %b : i64", "%r = arith.subi %a, %m : i64", "%r"
    try:
        with pytest.raises(KeyboardInterrupt):
            congrue.check(
                function(*head, *lines), function(*head, "%r = arith.remui %a, %b : i64", "%r"), time_limit=60
            )
    finally:
        interrupt.cancel()


def test_a_kernel_shows_progress_and_works_on_after_an_interrupt(tmp_path):
    (path := tmp_path / "endless.rules").write_text(ENDLESS_RULES)
    rules = f"--rules {path} --trust-rules"
    managers = pytest.importorskip("jupyter_client.manager", reason="the notebook extra is not installed")
    manager, client = managers.start_new_kernel()
    frames, errors = [], []

    def watch(message):
        content = message["content"]
        errors.extend(content.get("traceback", ()))
        if "display_id" in content.get("transient", {}):
            frames.append(content["data"]["text/plain"])
            if "iteration" in frames[-1] and sum("iteration" in frame for frame in frames) == 1:
                manager.interrupt_kernel()

    def run(cell, hook=lambda _: None):
        return client.execute_interactive(cell, output_hook=hook, timeout=120, stop_on_error=False)["content"]["status"]

    try:
        assert run("%load_ext congrue") == "ok"
        assert run(f"%%mlir result {rules} {LIMITS}\n{ENDLESS_PROGRAM}", watch) == "error"
        assert errors == ["interrupted; nothing was changed"] and frames[-1] == ""
        assert run("result") == "error"
        assert run(f"%%mlir result {rules} --max-iterations 1\n{ENDLESS_PROGRAM}") == "ok"
        assert run("assert result.report.fired['distribute']") == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
