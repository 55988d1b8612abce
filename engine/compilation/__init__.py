"""Runs hot loops as machine code. The meanings are traced on a third implementation of the primitives, in LLVM IR."""
