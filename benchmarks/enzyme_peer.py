"""Runs Enzyme-JAX's default pipeline on files, and prints a line of JSON for each: its text, and the CPU seconds.

It runs in an environment of its own, with Python 3.11, `enzyme-ad` 0.0.16 and JAX 0.10.2.
"""

import json
import sys
import time
from pathlib import Path

from enzyme_ad.jax import enzyme_call, full_optimization_pass_pipeline

pipeline = full_optimization_pass_pipeline()
for name in sys.argv[1:]:
    start = time.process_time()
    _, text = enzyme_call.run_pass_pipeline([], Path(name).read_text(), pipeline)
    print(json.dumps([text, time.process_time() - start]), flush=True)
