"""The `llvm` dialect, by LLVM's language reference, on a little-endian machine with pointers of 64 bits.

A pointer is an `i64` address, and a struct or an array is a tuple. These ops are run, but never rewritten.
"""

from congrue.engine.dialects.llvm import (  # noqa: F401
    addresses,
    arithmetic,
    atomics,
    control,
    externals,
    intrinsics,
    memory,
    values,
    vectors,
)
