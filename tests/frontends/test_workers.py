"""Pieces, processes and clusters give the same bytes, and a run can be stopped."""

import os
import signal
import subprocess
import sys
import time
from glob import glob
from pathlib import Path

import pytest

import congrue
from congrue.engine.parallel import map_tasks
from congrue.mlir import pieces
from programs import EXPLOSIVE, integer_dag, small_functions, sums_of_products
from support import congrue as command

MAPPED = """func.func @m{n}(%t: tensor<4x4xi32>) -> tensor<4x4xi32> {{
  %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> ({order})>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"], doc = "#map"}} ins(%t : tensor<4x4xi32>) outs(%t : tensor<4x4xi32>) {{
  ^bb0(%x: i32, %y: i32):
    %s = arith.muli %x, %y : i32
    linalg.yield %s : i32
  }} -> tensor<4x4xi32>
  return %r : tensor<4x4xi32>
}}
"""
CALLS = """func.func private @twice(%x: i32) -> i32 {{
  %0 = arith.addi %x, %x : i32
  return %0 : i32
}}
{between}func.func @caller(%x: i32) -> i32 {{
  %0 = call @twice(%x) : (i32) -> i32
  return %0 : i32
}}
"""
MODULE = "".join(
    [
        *(MAPPED.format(n=n, order=order) for n, order in enumerate(["j, i", "i, j", "i, i", "j, i"])),
        CALLS.format(between=small_functions(60)),
        integer_dag(40),
    ]
)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "SMALLEST", 300)
    monkeypatch.setattr(pieces, "PIECES", 1000)


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("form", ["bare", "custom", "generic"])
def test_pieces_join_into_the_program_that_the_whole_gives(form, generic, request):
    text = MODULE if form == "bare" else congrue.mlir.write(congrue.mlir.read(MODULE), form == "generic")
    whole = congrue.optimize(text, generic=generic)
    request.getfixturevalue("small_pieces")
    assert len(pieces.cut(text, False, False).pieces) >= 4
    cut = congrue.optimize(text, generic=generic)
    assert "@twice" not in cut.text
    assert congrue.mlir.write_all(cut.documents) == congrue.mlir.write_all(whole.documents)


def test_an_error_in_a_piece_is_located_in_the_file(small_pieces):
    with pytest.raises(congrue.InputError) as raised:
        congrue.optimize(MODULE + "func.func @g() {\n  return %nothing : i32\n}\n")
    assert raised.value.line == MODULE.count("\n") + 2


def test_jobs_give_the_same_bytes_for_functions_chunks_and_files(tmp_path):
    inputs = {"functions.mlir": small_functions(1200), "chunks.mlir": "// -----\n".join(map(integer_dag, [30] * 9))}
    for name, text in inputs.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "out").mkdir()
    (small := tmp_path / "small.py").write_text("from congrue.mlir import pieces\npieces.SMALLEST = 10_000")
    paths, options = [tmp_path / name for name in inputs], ["--split-input-file", "--jobs", 2, "--load", small]
    assert command("opt", *paths, *options, "-o", tmp_path / "out").returncode == 0
    for path in paths:
        expected = (tmp_path / "out" / path.name).read_text()
        assert expected.count("func.func") == path.read_text().count("func.func")
        assert command("opt", path, *options).stdout == expected


@pytest.mark.parametrize("cluster", [2], indirect=True)
def test_a_cluster_gives_the_same_bytes_with_a_users_helper_though_a_worker_is_killed(
    cluster, small_pieces, tmp_path, monkeypatch
):
    marker, client = tmp_path / "killed", os.getpid()

    def is_eight(number):
        if os.getpid() != client and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number == 8

    monkeypatch.setitem(congrue.engine.language.helpers.user_helpers(), "is_eight", is_eight)
    rule = "rule mine: arith.addi(x, const(c)) => arith.subi(x, const(-8)) if is_eight(c)"
    options = {"rules": rule, "trust_rules": True, "default_rules": False}
    here = congrue.optimize(small_functions(600), **options)
    there = congrue.optimize(small_functions(600), scheduler=cluster.scheduler_address, **options)
    assert marker.exists()
    assert there.text == here.text
    assert there.report.fired["mine"] == here.report.fired["mine"] > 0


def test_an_error_in_a_worker_reaches_the_caller():
    with pytest.raises(congrue.InputError, match="<rules>:1:1"):
        list(map_tasks(congrue.Rules, ["", "no rule"], jobs=2))


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_interrupt_leaves_no_process_and_no_file(tmp_path, jobs):
    (tmp_path / "in.mlir").write_text("\n// -----\n".join([sums_of_products(40)] * 2))
    (tmp_path / "my.rules").write_text(EXPLOSIVE)
    (scratch := tmp_path / "scratch").mkdir()
    words = f"opt in.mlir --split-input-file --rules my.rules --trust-rules -o out.mlir --jobs {jobs}".split()
    process = subprocess.Popen(
        [Path(sys.executable).with_name("congrue"), *words],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    while process.poll() is None and not glob(f"{scratch}/**/table0_", recursive=True):
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert not any(scratch.iterdir())
    assert not (tmp_path / "out.mlir").exists()
