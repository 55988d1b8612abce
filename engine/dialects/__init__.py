"""One module or package per dialect, named after it and imported when one of its ops is first seen.

The prefixes here say what holds for every op of a dialect, whether or not a table describes it.
"""

# These ops do not depend on the function around them, so they may be inlined into another.
INLINABLE = (
    "affine.", "arith.", "bufferization.", "cf.", "check.", "chlo.", "complex.", "index.", "linalg.", "math.",
    "memref.", "mhlo.", "scf.", "sdy.", "shape.", "stablehlo.", "tensor.", "tosa.", "ub.", "vector.",
)  # fmt: skip
# These are described, and stay in their function all the same: their allocations last as long as it does.
NEVER_INLINED = ("llvm.",)
# The regions of these ops run in order. In any other, such as a module's, a value may be used before its definition.
ORDERED = ("func.", "scf.", "affine.", "linalg.", "tensor.", "stablehlo.", "mhlo.", "gpu.launch", "gpu.func")
# Elsewhere, an op that is pure on tensors works in place when it is given a buffer.
NEVER_IN_PLACE = ("memref.", "arith.", "shape.")

_PLAIN = (
    "add sub mul div div_unsigned powf select exp log abs ceil floor negf reciprocal round sqrt rsqrt square tanh erf"
)
# The kind of `linalg.elementwise` that each named op is. It is here so that a reader need not load the dialect.
LINALG_KINDS = {name: name for name in _PLAIN.split()} | {"max": "max_signed", "min": "min_signed"}
