"""Hypothesis draws a plan for each batch, and NumPy fills in its thousands of inputs.

One example per input would spend nearly all of its time in Hypothesis. A plan costs the same, and keeps what
Hypothesis is good at: sizes that start small, and numbers that have broken other programs.
"""

import tempfile
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, islice
from random import Random
from typing import NamedTuple

_AT_ONCE = 24
_PLAIN = 8  # plans come first: most refutations and proofs need no more, and Hypothesis takes long to load


class Plan(NamedTuple):
    seed: int
    sizes: tuple[int, ...] = ()  # to favour for dynamic dimensions
    numbers: tuple[int | float, ...] = ()


def plain_plans(random: Random) -> Iterator[Plan]:
    """Without Hypothesis, for the thousands of tiny checks that verify rules."""
    while True:
        yield Plan(random.getrandbits(48), (random.choice((0, 1, 2, 2, 3, 5)),))


def drawn_plans(seed: int, index_width: int = 64) -> Iterator[Plan]:
    """Each index width gets inputs of its own, since most differences show at both."""
    random = Random(seed if index_width == 64 else f"{seed} {index_width}")
    yield from islice(plain_plans(random), _PLAIN)
    from hypothesis import currently_in_test_context

    if currently_in_test_context():  # Hypothesis refuses to run inside itself
        yield from plain_plans(random)
    for turn in count():
        yield from (plan._replace(seed=plan.seed ^ random.getrandbits(48)) for plan in _draw(seed + turn % 2))


@lru_cache(maxsize=16)
def _draw(seed: int) -> list[Plan]:
    from unittest.mock import patch

    import hypothesis
    from hypothesis import configuration
    from hypothesis import strategies as st
    from hypothesis.internal.conjecture import providers

    plans: list[Plan] = []
    number = st.integers(-(2**63), 2**64) | st.floats() | st.floats(width=32) | st.floats(width=16)
    sizes, numbers = st.lists(st.integers(0, 9), max_size=2).map(tuple), st.lists(number, max_size=3).map(tuple)

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_AT_ONCE,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(st.builds(Plan, st.integers(0, 2**48), sizes, numbers))
    def collect(plan: Plan) -> None:
        plans.append(plan)

    # Hypothesis keeps notes, and would leave them in the user's working directory.
    home = configuration.storage_directory(intent_to_write=False)
    # It would also parse every loaded module for constants, which takes seconds and makes the plans depend on them.
    with tempfile.TemporaryDirectory() as scratch, patch.object(providers, "_get_local_constants", providers.Constants):
        configuration.set_hypothesis_home_dir(scratch)
        try:
            collect()
        finally:
            configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # type: ignore[arg-type]
    return plans
