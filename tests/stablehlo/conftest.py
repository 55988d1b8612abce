import sys

from support import ROOT

# The oracles and the models are the benchmarks' too.
sys.path.append(str(ROOT / "benchmarks"))
