import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from congrue import mlir
from congrue.cli import common
from congrue.engine.errors import CongrueError, InputError
from congrue.mlir import converter
from support import shared_files, tool

ADD = "func.func @f(%x: i32) -> i32 {\n  %y = arith.addi %x, %x : i32\n  return %y : i32\n}\n"


def script(folder, body):
    path = folder / "fake-opt"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_custom_syntax_comes_back_custom_with_no_locations():
    document = mlir.read(ADD)
    assert "%0 = arith.addi %arg0, %arg0 : i32" in mlir.write(document)
    assert '"arith.addi"' in mlir.write(document, generic=True)
    assert "loc(" not in mlir.write(document) + mlir.write(document, generic=True)
    assert document.converted_with.startswith("iree-opt (LLVM version")


def test_generic_input_needs_no_converter():
    generic = mlir.write(mlir.read(ADD), generic=True)
    assert mlir.write(mlir.read(generic, mlir_opt="no-such-converter")) == generic


def test_reading_imports_no_heavy_library():
    code = f"import sys; from congrue import mlir; mlir.write(mlir.read({ADD!r})); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"iree.compiler", "numpy", "jaxlib"} & set(loaded)


@pytest.mark.parametrize("generic", [False, True])
def test_only_the_users_locations_are_written(generic):
    text = mlir.write(mlir.read(ADD.replace("%x : i32\n", '%x : i32 loc("<stdin>":7:8)\n')), generic)
    assert text.count("loc(") == 2 and 'loc("<stdin>":7:8)' in text
    assert "loc(#" in next(line for line in text.splitlines() if "addi" in line)


@pytest.mark.parametrize("text", [ADD.replace("\n", "\r\n"), "\ufeff" + ADD, ADD.replace(" ", "\t"), ADD.rstrip()])
def test_layout_changes_nothing(text):
    assert mlir.write(mlir.read(text)) == mlir.write(mlir.read(ADD))


def test_parts_share_one_process(tmp_path):
    real = converter.default_converter().command[0]
    counting = script(tmp_path, f'echo >> {tmp_path}/runs; exec {real} "$@"')
    parts = [ADD, "", '"a.b"() : () -> ()', ADD.replace("addi", "muli")] * 3
    documents = mlir.read_all("\r\n// -----\r\n".join(parts), mlir_opt=counting)
    written = mlir.write_all(documents).split("// -----")
    assert ["muli" in part for part in written] == [False, False, False, True] * 3
    assert (tmp_path / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("bad", "place", "cause"),
    [
        (ADD.replace("%x, %x", "%x, %z"), "7:23", "undeclared SSA value"),
        (ADD.replace("%y = ", '"a.é"() : () -> () %y = ').replace("%x, %x", "%x, %z"), "7:42", "undeclared"),
        (ADD.replace("func.func", "func").replace("%x: i32", "%x: j32"), "6:12", "expected non-function type"),
        (ADD.replace("return %y : i32", 'return loc("a.py":1:1)'), "8:3", "has 0 operands"),
        (ADD.replace("arith.addi", "mine.add"), "7:8", "--mlir-opt"),
        (ADD.replace("arith.addi %x, %x", "shard.all_reduce %x of @g"), "7:28", "expected 'on'"),
        (ADD.replace("arith.addi", "shard.al_reduce"), "7:8", "did you mean 'shard.all_reduce'"),
        ('"a.b"(%x) : (i1) -> ()', "6:7", "not defined"),
    ],
)
def test_errors_are_placed_in_the_whole_file(bad, place, cause):
    first, error, last = mlir.Reading(f"{ADD}// -----\n{bad}\n// -----\n{ADD}", "f.mlir", split=True).results()
    assert str(error).startswith(f"f.mlir:{place}: error: ") and cause in error.cause
    assert mlir.write(first) == mlir.write(last)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("kill -SEGV $$", "crashed"),
        ("echo 'unknown flag' >&2; exit 1", "failed: unknown flag"),
        ("echo hello", "did not print MLIR's generic form"),
        ("true", "printed nothing"),
    ],
)
def test_a_broken_converter_is_named(tmp_path, body, message):
    with pytest.raises(CongrueError, match=f"fake-opt {message}"):
        mlir.read(ADD, mlir_opt=script(tmp_path, body))


def test_a_missing_converter_is_named(monkeypatch):
    monkeypatch.setenv("CONGRUE_MLIR_OPT", "no-such-opt")
    with pytest.raises(CongrueError, match="'no-such-opt', named by CONGRUE_MLIR_OPT"):
        mlir.read(ADD)


def test_a_converter_that_hangs_is_stopped_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(converter, "SECONDS_ALLOWED", 1.0)
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(CongrueError, match="did not finish"):
        mlir.read(ADD, mlir_opt=script(tmp_path, f"(sleep 30; echo alive) > {tmp_path}/held & wait"))
    os.set_blocking(held, True)
    with open(held) as pipe:
        assert pipe.read() == ""


def test_invalid_output_is_an_error():
    document = mlir.read(ADD)
    next(op for op in document.module.op.walk() if op.name == "arith.addi").name = "arith.addf"
    with pytest.raises(CongrueError, match=r"refused the output.*arith\.addf"):
        mlir.write(document)


def test_the_users_converter_is_used():
    document = mlir.read("func.func @f() { %t = async.execute { async.yield }\n return }", mlir_opt=tool("mlir-opt"))
    assert "async.execute {" in mlir.write(document)


@pytest.mark.parametrize("path", shared_files("cases/reference/*.mlir") + shared_files("corpus/[um]*[ms]/*.mlir"))
def test_shared_files_are_written_as_mlir_that_reads_back(path):
    documents = mlir.read_all(path.read_text(), str(path))
    again = mlir.read_all(mlir.write_all(documents))
    assert [[op.name for op in each.module.op.walk()] for each in again] == [
        [op.name for op in each.module.op.walk()] for each in documents
    ]


def test_files_are_read_as_utf8(tmp_path):
    path = tmp_path / "a.mlir"
    path.write_bytes(b"\xef\xbb\xbf// \xc3\xa9")
    assert common.read_text(str(path)) == "// é"
    for data, message in ((b"\n// \xe9", "2:4: error: this is not UTF-8"), (b"ML\xefR\0", "bytecode")):
        path.write_bytes(data)
        with pytest.raises(InputError, match=message):
            common.read_text(str(path))
    with pytest.raises(CongrueError, match="cannot read it"):
        common.read_text(str(tmp_path))


def test_output_goes_through_links_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    common.write_output("new", str(link))
    assert link.is_symlink() and target.read_text() == "new" and stat.S_IMODE(target.stat().st_mode) == 0o640
    with pytest.raises(UnicodeError):
        common.write_output("half \ud800", str(link))
    assert target.read_text() == "new" and sorted(tmp_path.iterdir()) == [link, target]


def test_output_to_devices(capfd):
    common.write_output("text", "/dev/stdout")
    common.write_output("gone", os.devnull)
    assert capfd.readouterr().out == "text" and Path(os.devnull).is_char_device()


def test_an_invalid_generic_op_that_trips_the_engine_is_located():
    text = """%i = "my.index"() : () -> index
    %zero = "arith.constant"() <{value = 0 : index}> : () -> index
    %r = "affine.apply"(%zero) <{map = affine_map<(a, b) -> (a + b)>}> : (index) -> index
    "my.sink"(%r) : (index) -> ()"""
    with pytest.raises(InputError, match="operand count") as raised, mlir.blaming_invalid_ops(text, "in.mlir"):
        raise IndexError
    assert (raised.value.file, raised.value.line) == ("in.mlir", 3)
    with (
        pytest.raises(IndexError),
        mlir.blaming_invalid_ops(text.replace("(a, b) -> (a + b)", "(a) -> (a)"), "in.mlir"),
    ):
        raise IndexError
