"""egglog names its temporaries after a table and a counter, so `edge1` with 12 must not meet `edge11` with 2."""

import time
from contextlib import closing

from congrue.engine.egraph.database import EGraph


def variadic(number, *operands):
    return "op", "", f"op{number}", False, ("star", ""), *operands


def test_a_pattern_may_join_any_two_of_many_tables():
    for uses in range(14):
        with closing(EGraph(time.monotonic() + 600)) as egraph:
            for outline in [*map(variadic, range(12)), *[variadic(1)] * uses, variadic(11, variadic(1))]:
                egraph.watch(outline)
            assert egraph.search() == []
