"""The limits on one saturation: nodes, matches, time and memory."""

import sys
import time

from congrue.engine.egraph.builder import Builder

# Extracting, placing and writing take about this long per node, and the time limit has to cover them.
SECONDS_TO_FINISH = 10e-6
# egglog cannot be stopped within a join, so one is not begun if it could take all the matches so far past this.
MOST_MATCHES = 300_000
SECONDS_PER_MATCH = 3e-6
# Asking for the memory in use costs a system call, which is dearer than many matches.
SECONDS_BETWEEN_MEMORY_CHECKS = 0.02


class Limits:
    def __init__(self, builder: Builder, deadline: float) -> None:
        self._nodes, self._report, self._deadline = builder.nodes, builder.report, deadline
        most, given = builder.options.max_nodes, len(builder.nodes)
        self._most_nodes = given + (100_000 + 2 * given if most is None else most)
        self._most_megabytes = _peak_megabytes() + builder.options.max_memory
        self._next_memory_check = 0.0
        self._matches_left = MOST_MATCHES + 4 * given

    def admits(self, matches: int) -> bool:
        """Whether joins with up to so many matches may begin. If not, the report gains the limit."""
        self._matches_left -= matches
        if self._matches_left < 0:
            self._report.hit("matches")
            return False
        return not self.is_reached(SECONDS_PER_MATCH * matches)

    def is_reached(self, seconds_ahead: float = 0) -> bool:
        """The report gains the one that is."""
        now = time.monotonic()
        if len(self._nodes) >= self._most_nodes:
            self._report.hit("nodes")
        elif now + seconds_ahead + SECONDS_TO_FINISH * len(self._nodes) > self._deadline:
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
