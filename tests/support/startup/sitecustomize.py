"""Runs first in every Python that a test starts. Those are brief, and mostly import, which leaves no garbage."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
