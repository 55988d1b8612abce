"""The programs of examples/miscompiles still show their faults. benchmarks/miscompiles.py runs them all natively."""

import pytest

from miscompiles import FOLDER, Example, Unconfirmed, confirm, examples
from support import ROOT, tool


@pytest.mark.parametrize("example", examples(), ids=lambda example: example.path.stem)
def test_its_recorded_input_is_refuted_as_the_file_says(example):
    tool(example.field("RUN").split()[0])
    found = example.replayed()
    assert found and found.is_ordinary
    assert f"// {found.kind}: {found.where}\n" in example.text


def test_the_manual_has_each_with_a_cause_of_its_own():
    page = (ROOT / "docs/miscompiles.md").read_text()
    causes = [each.field("Cause") for each in examples()]
    assert len(set(causes)) == len(causes) == page.count("](../examples/miscompiles/") >= 25
    assert [cause for cause in causes if f"| {cause} |" not in page] == []


def test_the_docs_count_those_that_the_fuzzer_finds():
    total, fuzzed = len(examples()), sum(bool(each.field("Fuzzed")) for each in examples())
    assert fuzzed >= 25 and f"| all | | {total} | {fuzzed} |" in (ROOT / "docs/miscompiles.md").read_text()
    readme = (ROOT / "README.md").read_text()
    assert f"[{total} miscompiles]" in readme and f"finds {fuzzed} of them" in readme


def test_the_runner_confirms_only_a_difference_that_it_sees():
    tool("mlir-runner")
    example = Example.read(FOLDER / "arith-narrow-shift-amount.mlir")
    assert confirm(example).startswith("arith-int-range-narrowing")
    # The shift is poison all the same, but every shift of 0 gives 0.
    with pytest.raises(Unconfirmed, match="with the pass too"):
        confirm(example._replace(text=example.text.replace("Replay: [-100]", "Replay: [0]")))
