"""Fuzzing `mlir-opt`. Runs are held to a count of programs, so that a busy machine finds the same."""

import json
from pathlib import Path

import pytest

import congrue
from congrue.cli import main
from congrue.engine.verification.verdicts import Status, Verdict
from congrue.fuzzing import changes
from congrue.fuzzing.corpus import Corpus
from congrue.fuzzing.search import Search
from congrue.views.fuzzing import report_view
from support.pipelines import MISCOMPILED, mlir_opt, script

PATIENT = {"time": 600, "time_limit": 600, "pass_time_limit": 100, "ordinary_inputs": True}
# MLIR 22 rewrites a + (b - a) to b on complex numbers, whatever their flags.
CANCELS = """
func.func @f(%a: complex<f32>, %b: complex<f32>) -> complex<f32> {
  %c = complex.conj %b : complex<f32>
  %d = complex.sub %c, %a : complex<f32>
  %s = complex.add %a, %d : complex<f32>
  return %s : complex<f32>
}
"""
SUM = "func.func @f(%x: i8) -> i8 {\n  %r = arith.muli %x, %x : i8\n  return %r : i8\n}\n"
TILING = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %f { transform.apply_patterns.vector.lower_broadcast } : !transform.any_op
    transform.yield
  }
}
"""


def command(capsys, *words):
    code = main(["fuzz", *map(str, words)])
    return code, *capsys.readouterr()


def test_a_miscompile_is_reduced_grouped_and_written(tmp_path, capsys):
    seed, finds = tmp_path / "seed.mlir", tmp_path / "finds"
    seed.write_text("// -----\n".join([CANCELS, CANCELS.replace("conj", "neg"), "func.func @broken("]))
    options = (
        "--seeds-only",
        "--programs",
        2,
        "--time",
        600,
        "--time-limit",
        600,
        "--ordinary-inputs",
        "--json",
        "-o",
        finds,
    )
    code, out, err = command(capsys, seed, *options, "--", *mlir_opt("--cse", "--canonicalize"))
    report = json.loads(out)
    (find,) = report["finds"]
    assert code == report["exit_code"] == 1 and report["programs"] == {"failed": 2}
    assert (find["kind"], find["passes"], find["count"]) == ("miscompile", "canonicalize", 2)
    assert find["ops"] == ["complex.add", "complex.sub"] and find["is_reduced"]
    assert err == "found: miscompile in canonicalize on complex.add, complex.sub\n"
    assert report["remarks"] == [f"{seed}: left out 1 part that the tool does not take"]
    assert list(finds.iterdir()) == [Path(find["path"])]
    text = Path(find["path"]).read_text()
    assert text.startswith("// RUN: mlir-opt %s --canonicalize\n")
    assert congrue.check_passes(text, mlir_opt("--canonicalize"), effort=0.1, prove=False).guilty


def test_a_permission_excuses_what_it_allows():
    adds_zero = """
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %sum = tosa.add %x, %zero : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}"""
    strict, lenient = (
        congrue.fuzz(mlir_opt("--canonicalize"), adds_zero, programs=1, allow=each, **PATIENT) for each in ((), "nsz")
    )
    assert [each.labels for each in strict.finds] == [["holds with `--allow nsz`"]]
    assert lenient and lenient.programs == {"held": 1}


def test_a_mutant_shows_what_its_seed_does_not():
    innocent = CANCELS.replace("add %a, %d", "add %b, %d")
    options = {"generate": False, **PATIENT}
    assert not congrue.fuzz(mlir_opt("--canonicalize"), innocent, programs=1, **options).finds
    report = congrue.fuzz(mlir_opt("--canonicalize"), innocent, programs=140, **options)
    assert [sorted(each.ops) for each in report.finds] == [["complex.add", "complex.sub"]]
    assert "complex.sub" in report_view(report)


def test_the_search_turns_to_the_ops_that_are_changed(monkeypatch):
    batches, draw = [], Corpus.draw
    monkeypatch.setattr(Corpus, "draw", lambda *arguments: batches.append(draw(*arguments)) or batches[-1])
    monkeypatch.setattr(Search, "_screen", lambda *_: Verdict(Status.TESTED, ""))
    ops = "affine.for,arith.addi,tosa.add,tensor.splat,memref.load,vector.fma"
    report = congrue.fuzz(mlir_opt("--affine-loop-normalize"), ops=ops, programs=144, **PATIENT)
    first, last = (sum("affine.for" in each.text for each in batch) for batch in (batches[0], batches[-1]))
    assert report.changed_ops["affine.for"] and not report.changed_ops["tosa.add"] and last > 2 * first


def test_generated_programs_get_the_script_of_a_seed():
    report = congrue.fuzz(mlir_opt("--transform-interpreter"), TILING, ops="vector.broadcast", programs=8, **PATIENT)
    assert report.changed_ops["vector.broadcast"] and report.programs["held"] and not report.programs["refused"]


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [("test-pass-crash", "", "crash"), ("test-pass-create-invalid-ir", "{emit-invalid-ir=true}", "invalid IR")],
)
def test_failures_of_the_tool_are_one_find(name, options, kind):
    pipeline = f"--pass-pipeline=builtin.module(cse,func.func({name}{options}))"
    report = congrue.fuzz(mlir_opt(pipeline), ops="arith.addi", programs=3, **PATIENT)
    (find,) = report.finds
    assert (find.kind, find.passes, find.count, find.ops, report.exit_code) == (kind, name, 3, frozenset(), 1)
    assert "cse" not in find.command


def test_a_pass_that_declines_is_no_find():
    report = congrue.fuzz(mlir_opt("--test-pass-failure"), ops="arith.addi", programs=3, **PATIENT)
    assert not report.finds and report.programs == {"refused": 3} and report.exit_code == 3
    assert "nothing was judged" in str(report) and "the passes refused it" in str(report)


def test_a_hang_is_a_find(tmp_path):
    body = f"""
import subprocess
text = sys.stdin.read()
if any("tree-dir" in word for word in sys.argv):
    sys.exit("Unknown command line argument '--mlir-print-ir-tree-dir'")
done = subprocess.run([{mlir_opt()[0]!r}, *sys.argv[1:]], input=text, text=True, stderr=subprocess.PIPE)
hangs = "--cse" in sys.argv and "muli" in text
print(done.stderr.partition("// -----// IR Dump After")[0] if hangs else done.stderr, file=sys.stderr, flush=True)
time.sleep(600 * hangs)
sys.exit(done.returncode)"""
    (find,) = congrue.fuzz([script(tmp_path, body), "--cse"], SUM, programs=1, time=600, pass_time_limit=2).finds
    assert (find.kind, find.passes, find.ops) == ("hang", "cse", {"arith.muli"})


def test_an_interrupt_keeps_what_was_found(tmp_path, monkeypatch):
    judge = Search._judge

    def judge_once(search, candidate, before, after, tally):
        if tally.finds:
            raise KeyboardInterrupt
        judge(search, candidate, before, after, tally)

    monkeypatch.setattr(Search, "_judge", judge_once)
    report = congrue.fuzz(mlir_opt("--canonicalize"), [CANCELS, MISCOMPILED], output=tmp_path, **PATIENT)
    (find,) = report.finds
    assert report.is_interrupted and report.exit_code == 1 and not find.is_reduced
    assert Path(find.path).read_text().startswith("// RUN: mlir-opt %s --canonicalize\n")


@pytest.mark.parametrize("sharing", ["jobs", "scheduler"])
def test_workers_find_the_same(sharing, request):
    workers = {"jobs": 2} if sharing == "jobs" else {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    report = congrue.fuzz(mlir_opt("--canonicalize"), CANCELS, programs=1, **workers, **PATIENT)
    assert [(sorted(each.ops), each.is_reduced) for each in report.finds] == [(["complex.add", "complex.sub"], True)]


def test_a_huge_seed_is_not_run():
    huge = SUM.replace("muli", "andi").replace("i8", "tensor<1000x?x2000xi8>")
    report = congrue.fuzz(mlir_opt("--canonicalize"), huge, programs=1, **PATIENT)
    assert report.programs == {"not judged": 1} and "too large to fuzz" in str(report)


def test_it_stops_when_the_time_is_up(tmp_path, capsys):
    code, out, _ = command(capsys, "--time", 0.01, "-o", tmp_path / "finds", "--", *mlir_opt("--symbol-dce"))
    assert code == 3 and "nothing was judged" in out and not (tmp_path / "finds").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "expected a command after `--`"),
        (["--", "no-such-opt", "--cse"], "is missing or not executable"),
        (["--", "OPT", "--no-such-pass"], "Unknown command line argument"),
        (["--", "OPT"], "runs no pass"),
        (["--time", "0", "--", "OPT", "--cse"], "the time must be positive"),
        (["--jobs", "0", "--", "OPT", "--cse"], "jobs may not be 0"),
        (["--ops", "vektor", "--", "OPT", "--cse"], "did you mean 'vector'"),
        (["--seeds-only", "--", "OPT", "--cse"], "there is no seed"),
        (["bad.mlir", "--", "OPT", "--cse"], "bad.mlir:2:3: error: custom op 'retur' is unknown"),
        (["-o", "bad.mlir/finds", "--", "OPT", "--cse"], "cannot write finds there"),
    ],
)
def test_bad_input(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("bad.mlir").write_text("func.func @f() {\r\n  retur\r\n}")
    code, out, err = command(capsys, *(mlir_opt()[0] if word == "OPT" else word for word in words))
    assert (code, out) == (2, "") and message in err


def test_only_moving_constants_is_no_change():
    one, two = (
        f'  %{name} = "arith.constant"() <{{value = {n} : i8}}> : () -> i8\n' for name, n in (("a", 1), ("b", 2))
    )
    use = '  %r = "arith.subi"(%a, %b) : (i8, i8) -> i8\n'
    assert changes.essence(one + two + use) == changes.essence(two + one + use.replace("%r", "%s"))
    assert changes.essence(one + two + use) != changes.essence(one + two + use.replace("%a, %b", "%b, %a"))
    assert changes.essence(one + two + use) != changes.essence(one + two.replace("2 :", "3 :") + use)
