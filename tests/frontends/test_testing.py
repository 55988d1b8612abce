"""`congrue.testing`, as a user's test suite would call it."""

import subprocess

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import congrue
from congrue.testing import arguments, assert_refines, programs, values
from support import tool
from support.programs import function

FINDING = settings(max_examples=500, phases=[Phase.generate, Phase.shrink])


@pytest.mark.parametrize("dialects", ["arith math index", "tensor shape", "linalg", "stablehlo chlo", "scf"])
def test_programs_are_valid_mlir(dialects):
    texts, converter = [], tool("iree-opt" if "hlo" in dialects else "mlir-opt")

    @settings(max_examples=20)
    @given(programs(*dialects.split(), mlir_opt=converter))
    def collect(text):
        texts.append(text)

    collect()
    assert len(set(texts)) > 10 and all(f"{name}." in "".join(texts) for name in dialects.split())
    command = [converter, "--split-input-file"]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]


@given(st.deferred(lambda: programs("arith.*i", without="arith.muli", elements="i8", tensors=False, flags=False)))
def test_programs_keep_within_their_options(text):
    assert not any(word in text for word in ("muli", "tensor", "i32", "f32", "nsw", "nuw"))


def test_a_wrong_pass_is_caught_and_its_program_shrunk():
    @settings(phases=FINDING.phases)
    @given(programs("arith.addi", "arith.shrsi", "arith.xori", elements="i8", tensors=False, flags=False))
    def fuzz(program):
        assert_refines(program, program.replace("shrsi", "shrui"))

    with pytest.raises(AssertionError, match="@f: refuted") as caught:
        fuzz()
    source = str(caught.value).partition("// source")[2].partition("// target")[0]
    assert source.count("arith.") == 1


@settings(max_examples=10)
@given(st.deferred(lambda: programs("arith", elements=["i4", "i8"])))
def test_a_right_pass_is_accepted(program):
    assert assert_refines(program, congrue.optimize(program).text, effort=0.1)


def test_what_cannot_be_judged_is_no_pass():
    source, target = (function("%x: i8", "i8", f'%r = "my.{name}"(%x) : (i8) -> i8', "%r") for name in "ab")
    with pytest.raises(AssertionError, match="cannot judge"):
        assert_refines(source, target)
    with pytest.raises(AssertionError, match="no function"):
        assert_refines("", "")


def test_values_reach_the_edges():
    assert find(values("f8E5M2"), lambda x: x == 0 and np.signbit(x), settings=FINDING).shape == ()
    assert find(values("i128"), lambda x: x == -(2**127), settings=FINDING) == -(2**127)
    assert find(values("tensor<?x2xi1>", poison=True), np.ma.is_masked, settings=FINDING).shape == (1, 2)


NEGATION = function("%x: tensor<?xbf16>, %n: i4", "tensor<?xbf16>", "%r = arith.negf %x : tensor<?xbf16>", "%r")


@settings(max_examples=10)
@given(st.data())
def test_arguments_suit_run(data):
    given = data.draw(arguments(NEGATION))
    (done,) = congrue.run(NEGATION, "f", given)
    np.testing.assert_array_equal(done.results[0].astype(float), -given[0].astype(float))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: programs("arith.adi"), "did you mean"),
        (lambda: programs("math.exp", elements="i8"), "none of these ops"),
        (lambda: values("tensor<2x"), "not a type"),
        (lambda: arguments(NEGATION, "g"), "no function @g"),
    ],
)
def test_misuse_is_refused_at_once(misuse, message):
    with pytest.raises(congrue.CongrueError, match=message):
        misuse()
