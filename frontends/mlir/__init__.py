"""Reading and writing MLIR in any syntax, with a real `*-opt` program converting to and from the generic form."""

from congrue.mlir.document import Document
from congrue.mlir.reading import Origins, Reading, blaming_invalid_ops, read, read_all
from congrue.mlir.writing import Writing, write, write_all

__all__ = ["Document", "Origins", "Reading", "Writing", "blaming_invalid_ops", "read", "read_all", "write", "write_all"]
