"""Raising StableHLO's loops to ops on whole tensors: the parts that map, copy or sum run once, for all trips."""
