"""A small IR that mirrors the generic form of MLIR."""
