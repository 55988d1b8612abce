"""The limits on one saturation: nodes, time and memory."""

import sys
import time

from congrue.engine.egraph.builder import Builder

# Extracting, placing and writing take about this long per node, and the time limit has to cover them.
SECONDS_TO_FINISH = 10e-6
# Asking for the memory in use costs a system call, which is dearer than many matches.
SECONDS_BETWEEN_MEMORY_CHECKS = 0.02


class Limits:
    def __init__(self, builder: Builder, deadline: float) -> None:
        self._nodes, self._report, self._deadline = builder.nodes, builder.report, deadline
        most, given = builder.options.max_nodes, len(builder.nodes)
        self._most_nodes = given + (100_000 + 2 * given if most is None else most)
        self._most_megabytes = _peak_megabytes() + builder.options.max_memory
        self._next_memory_check = 0.0

    def is_reached(self) -> bool:
        """The report gains the one that is."""
        now = time.monotonic()
        if len(self._nodes) >= self._most_nodes:
            self._report.hit("nodes")
        elif now + SECONDS_TO_FINISH * len(self._nodes) > self._deadline:
            self._report.hit("time")
        elif now < self._next_memory_check:
            return False
        elif _peak_megabytes() > self._most_megabytes:
            self._report.hit("memory")
        else:
            self._next_memory_check = now + SECONDS_BETWEEN_MEMORY_CHECKS
            return False
        return True


def _peak_megabytes() -> float:
    try:
        import resource
    except ImportError:  # on Windows, where the limit on nodes alone bounds memory
        return 0.0
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
