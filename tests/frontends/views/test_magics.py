"""The magics, in an IPython shell inside this process."""

import shlex
import sys

import pytest

import congrue
from congrue.engine.verification import Status
from support import tool
from support.pipelines import mlir_opt
from support.views import PROGRAM, RULES

pytestmark = pytest.mark.usefixtures("brief_verification")

IPython = pytest.importorskip("IPython", reason="the notebook extra is not installed")

WRONG = "rule cancel: arith.xori(arith.xori(a, b), a) => a"
OPTIMISE = f"%%mlir result --no-default-rules\n{PROGRAM}"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a cell, and gives what it displayed, or else its error."""
    from IPython.utils.capture import capture_output

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell puts its own there
    shell = IPython.InteractiveShell.instance()
    shell.display_formatter.active_types = shell.display_formatter.format_types
    shell.run_line_magic("load_ext", "congrue")

    def run_cell(text, cell_id=None):
        with capture_output() as captured:
            outcome = shell.run_cell(text, cell_id=cell_id)
        return [output.data for output in captured.outputs] if outcome.success else captured.stdout

    run_cell.names = shell.user_ns
    yield run_cell
    IPython.InteractiveShell.clear_instance()


def test_rules_are_verified_and_then_used(run):
    (shown,) = run(f"%%rules mine\n{RULES}")
    assert shown["text/html"].count(">proved<") == 2
    assert run.names["mine"].names == ["associate", "cancel"]
    shown = run(OPTIMISE.replace("result", "result --explain --why-not cancel --suggest --explore muli"))
    assert run.names["result"].after.ops == 2
    assert len(shown) == 5 and all("text/html" in each for each in shown)
    assert "needs it in 1 step" in shown[2]["text/plain"]


def test_a_refuted_rule_takes_its_older_self_out_of_use(run):
    run(f"%%rules\n{RULES}")
    (shown,) = run(f"%%rules\n{WRONG}")
    assert "refuted" in shown["text/plain"] and "not in use" in shown["text/html"]
    run(OPTIMISE)
    assert run.names["result"].rules.names == ["associate"]


def test_running_a_cell_again_replaces_what_it_defined(run):
    run(f"%%rules\n{RULES}", "first")
    run("%%rules\nrule other: arith.subi(x, x) => const(0)", "second")
    run(f"%%rules\n{RULES.splitlines()[2]}", "first")
    run("kept = %rules\nfewer = %rules --drop other\nnone = %rules --clear")
    assert [run.names[name].names for name in ("kept", "fewer", "none")] == [["other", "cancel"], ["cancel"], []]


def test_a_wrong_rule_in_a_file_is_refused(run, tmp_path):
    (path := tmp_path / "wrong.rules").write_text(WRONG)
    assert "refuted" in run(OPTIMISE.replace("result", f"--rules {path}"))


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("%%rules\n\nrule r: arith.adi(x, y) => x", "<cell>:3:9: error: unknown op 'arith.adi'"),
        ("%%mlir\nfunc.func @f() {\n  return %x : i8\n}", "  return %x : i8\n         ^"),
        ("%%check\nfunc.func @f() { return }\n// -----\nfunc.func @f() { retur }", "<cell>:4:18: error:"),
        ("%%check\nfunc.func @f() { return }", "expected two programs"),
        ("%%mlir --explian\nmodule {}", "unrecognized arguments: --explian"),
        ("%%mlir 1st\nmodule {}", "cannot name a Python variable"),
        ("%%mlir --why-not 'open\nmodule {}", "no closing quotation"),
        ("%rules --drop absent", "unknown rule 'absent'"),
    ],
)
def test_a_mistake_is_located_and_has_no_traceback(run, cell, said):
    error = run(cell)
    assert said in error and "Traceback" not in error


def test_the_engines_objects_have_rich_forms(run):
    run.names["result"] = congrue.optimize(PROGRAM, rules=RULES, default_rules=False, trust_rules=True)
    views = ["", ".check()", ".rules", ".explain()", ".explain()[0]", ".why_not('cancel')", ".explore()"]
    for view in views:
        (shown,) = run(f"from IPython.display import display\ndisplay(result{view})")
        assert '<div class="cg ' in shown["text/html"] and "object at" not in shown["text/plain"]
        assert "<script>window" not in shown["text/html"]


def test_an_output_that_cannot_be_checked_comes_with_a_warning(run, monkeypatch):
    monkeypatch.setattr(congrue.Result, "check", lambda *_: congrue.Verdict(Status.UNJUDGED, "out of reach"))
    with pytest.warns(congrue.UnjudgedWarning, match="out of reach"):
        assert run(f"%%mlir result --check\n{PROGRAM}")
    assert not run.names["result"].verdict


def test_a_check_that_runs_out_of_time_is_not_passed(run):
    other = "func.func @f(%x: i8) -> i8 {{ %r = arith.{} %x, %x : i8  return %r : i8 }}".format
    run(f"%%check verdict --effort 2 --time-limit 1e-9\n{other('addi')}\n// -----\n{other('subi')}")
    assert run.names["verdict"].status is Status.UNJUDGED


def test_a_pipeline_is_checked_and_reduced(run):
    crashing = shlex.join(mlir_opt("-p", "builtin.module(func.func(cse,test-pass-crash))"))
    verdict, reduction = run(f"%%check found --reduce -- {crashing}\nfunc.func @f(%x: i8) -> i8 {{ return %x : i8 }}")
    assert ">crashed<" in verdict["text/html"] and "Reduced from 2 ops" in reduction["text/html"]
    assert run.names["found"].reduction.text.startswith("// RUN: mlir-opt %s")
    assert "need a command" in run("%%check --reduce\n// -----")
    assert "-- TOOL PASSES" in run.names["get_ipython"]().find_cell_magic("check").__doc__


def test_fuzzing_with_and_without_a_seed(run):
    options = f"--programs 1 --time 600 --ops arith.addi -- {tool('mlir-opt')} --test-pass-crash"
    for cell in (f"%fuzz report {options}", f"%%fuzz report {options}\nfunc.func @f() {{ return }}"):
        (shown,) = run(cell)
        assert "crash in test-pass-crash" in shown["text/html"] and run.names.pop("report").exit_code == 1
    assert "<cell>:2:18: error:" in run(f"%%fuzz {options}\nfunc.func @f() {{ retur }}")
