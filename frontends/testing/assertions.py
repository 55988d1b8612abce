"""`congrue.check` as an assertion."""

from typing import Any

import hypothesis

from congrue.checking import check
from congrue.engine.verification.verdicts import Verdict


def assert_refines(source: str, target: str, *, effort: float = 0.25, **options: Any) -> Verdict:
    """Fail unless the target is found to refine the source. The options are those of `congrue.check`.

    Under Hypothesis, a source that is undefined on nearly every input shows nothing, and is rejected as an example.
    """
    __tracebackhide__ = True
    verdict = check(source, target, effort=effort, **options)
    failing = [part for part in verdict.parts if not part]
    if failing and all(part.lacks_inputs for part in failing) and hypothesis.currently_in_test_context():
        hypothesis.reject()
    if failing:
        raise AssertionError("\n".join([*map(str, failing), "", "// source", source, "// target", target]))
    if not verdict.parts:
        raise AssertionError("the source has no function to judge")
    return verdict
