"""StableHLO tensors that are computed, read or assembled in parts, and the same tensors in fewer steps."""
