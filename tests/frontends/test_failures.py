"""Whatever goes wrong around a run ends in a message, and never in the exit code that means refuted."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import congrue
from congrue.engine import parallel
from support import congrue as command
from support.programs import function

pytestmark = pytest.mark.usefixtures("brief_verification")

PROGRAM = function("%a: i8", "i8", "%0 = arith.subi %a, %a : i8", "%0")
COMMANDS = {
    "opt": "opt in.mlir",
    "check": "check in.mlir in.mlir",
    "verify": "verify my.rules",
    "run": "run in.mlir --function f --arg 1",
    "rules": "rules --rules my.rules --no-verify",
}
EXECUTABLE = Path(sys.executable).with_name("congrue")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.mlir").write_text(PROGRAM)
    Path("my.rules").write_text("rule mine: arith.subi(x, x) => const(0)")


def loading(script, words):
    Path("extra.py").write_text(script)
    done = command(*words.split(), "--load", "extra.py")
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("opt", "sys.exit(1)", "SystemExit: 1"),
        ("check", "sys.exit(0)", "SystemExit: 0"),
        ("verify", "def (", "SyntaxError"),
        ("run", "1 / 0", "ZeroDivisionError"),
        ("rules", "raise congrue.CheckFailed('by the file')", "the optimised program differs"),
    ],
)
def test_a_faulty_load_file_is_bad_input(name, line, cause):
    done = loading(f"import sys, congrue\n{line}\n", COMMANDS[name])
    assert done.returncode == 2
    assert done.stderr.startswith(f"extra.py:2:1: error: {cause}")


@pytest.mark.parametrize(
    ("name", "fault", "code", "message"),
    [
        ("opt", "raise KeyError(7)", 4, "error: crashed with KeyError: 7\n  at extra.py:3"),
        ("check", "raise SystemExit(1)", 4, "error: crashed with SystemExit"),
        ("verify", "raise type('Panic', (BaseException,), {})", 4, "error: crashed with Panic"),
        ("run", "bytearray(2**60)", 2, "error: out of memory"),
        ("rules", "ctypes.CDLL(None).exit(1)", 2, ""),
    ],
)
def test_a_crash_is_no_refutation(name, fault, code, message):
    script = f"import ctypes, congrue.cli.common\ndef fail(*_):\n    {fault}\ncongrue.cli.common.write_output = fail"
    done = loading(script, COMMANDS[name])
    assert done.returncode == code
    assert done.stderr.startswith(message)


def test_a_killed_worker_is_no_refutation():
    Path("my.rules").write_text("\n".join(f"rule {name}: arith.subi(x, x) => const(0) if dies(1)" for name in "ab"))
    script = "import os, congrue\n@congrue.helper\ndef dies(_):\n    os.kill(os.getpid(), 9)"
    done = loading(script, "verify my.rules --jobs 2")
    assert (done.returncode, done.stderr) == (2, "error: a worker process died, perhaps for want of memory\n")


def in_shell(line):
    return subprocess.run(f"'{EXECUTABLE}' {line}", shell=True, capture_output=True, text=True, timeout=300)


def with_broken_pipe(stream, words):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: writer}
    with open(writer, "wb"):
        return subprocess.run([EXECUTABLE, *words.split()], text=True, timeout=300, **streams)


@pytest.mark.parametrize("name", COMMANDS)
def test_output_that_nobody_reads_is_an_error(name):
    done = in_shell(f"{COMMANDS[name]} >&-")
    assert (done.returncode, done.stderr) == (2, "<stdout>: error: cannot write it: it is closed\n")
    done = with_broken_pipe("stdout", COMMANDS[name])
    assert done.returncode == 141
    assert done.stderr == "error: the output was cut short, because its reader closed the pipe\n"


def test_a_closed_standard_error_changes_neither_output_nor_code():
    expected = congrue.optimize(PROGRAM).text
    for words, outcome in {"opt in.mlir --stats": (0, expected), "opt absent.mlir": (2, ""), "opt -x": (2, "")}.items():
        for done in (in_shell(f"{words} 2>&-"), with_broken_pipe("stderr", words)):
            assert (done.returncode, done.stdout) == outcome


def test_streams_that_are_not_needed_may_be_closed():
    assert in_shell("opt in.mlir --stats -o out.mlir <&- >&- 2>&-").returncode == 0
    assert Path("out.mlir").read_text() == congrue.optimize(PROGRAM).text
    done = in_shell("opt - <&-")
    assert (done.returncode, done.stderr) == (2, "<stdin>: error: cannot read it: Bad file descriptor\n")


@pytest.mark.parametrize("arguments", [["script.py"], ["-m", "script"], ["-"]])
def test_jobs_need_no_main_guard(arguments):
    # With a second thread, workers are spawned and not forked.
    script = f"""
import threading, congrue
threading.Thread(target=threading.Event().wait, daemon=True).start()
print("started")
text = {PROGRAM!r} + "\\n// -----\\n" + {PROGRAM!r}
print(congrue.optimize(text, split_input_file=True, jobs=2).text.count("arith.constant 0"))
"""
    Path("script.py").write_text(script)
    done = subprocess.run([sys.executable, *arguments], input=script, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n2\n", "")


def test_jobs_inside_a_worker_of_another_pool(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert list(parallel.map_tasks(abs, [-1, -2], jobs=2)) == [1, 2]


@pytest.fixture
def lone_scheduler():
    """A process and its address."""
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    words = "scheduler --host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file s.json"
    with subprocess.Popen([EXECUTABLE.with_name("dask"), *words.split()], stderr=subprocess.DEVNULL) as process:
        try:
            while not (Path("s.json").exists() and Path("s.json").read_text().endswith("}")):
                assert process.poll() is None
                time.sleep(0.05)
            yield process, json.loads(Path("s.json").read_text())["address"]
        finally:
            process.kill()


def test_a_cluster_without_workers_and_then_without_a_scheduler(lone_scheduler, monkeypatch, caplog):
    process, address = lone_scheduler
    with monkeypatch.context() as patch, pytest.raises(congrue.CongrueError, match="has had no workers") as raised:
        patch.setattr(parallel, "SECONDS_WITHOUT_WORKERS", 0)
        congrue.optimize(PROGRAM, scheduler=address)
    assert raised.value.exit_code == 2

    wait = parallel._wait_while_there_are_workers
    monkeypatch.setattr(parallel, "_wait_while_there_are_workers", lambda *given: (process.kill(), wait(*given)))
    with pytest.raises(congrue.CongrueError, match="lost the scheduler") as raised:
        congrue.optimize(PROGRAM, scheduler=address)
    assert raised.value.exit_code == 2
    assert not [record for record in caplog.records if record.exc_info]
