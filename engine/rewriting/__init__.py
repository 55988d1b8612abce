"""Optimising a module: rounds of the e-graph, in turn with the passes over regions."""
