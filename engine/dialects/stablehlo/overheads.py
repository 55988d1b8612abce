"""What XLA takes for products, sums and loops beyond their arithmetic, in FLOPs of a large matrix product.

`benchmarks/calibration.py` measures these on the CPU.
"""

import math
from collections.abc import Sequence

from congrue.engine.dialects.stablehlo.common import pick
from congrue.engine.heads import Head
from congrue.engine.ir.types import Type
from congrue.engine.ops import Work, elements
from congrue.engine.ops.reindexing import map_of

# A product with a vector waits for memory, once its operands no longer fit the cache.
PER_ELEMENT_READ = 3
CACHED_ELEMENTS = 1 << 15
# A sum along the last axis pays this much to start on each row, and a product on each of a batch.
# Only a short row does too little to hide that.
PER_SHORT_ROW = 512
LONGEST_SHORT_ROW = 8
FEWEST_SHORT_ROWS = 1024
# A sum along another axis cannot use vector instructions if the last one is narrow.
PER_NARROW_ELEMENT = 32
WIDEST_NARROW_ROW = 4
# A product's batch axes are first copied to the front.
PER_ELEMENT_TURNED = 8
# At any but the default precision, a matrix by a vector is a plain loop.
PER_PRECISE_ELEMENT = 32
FEWEST_PRECISE_ELEMENTS = 1 << 13
# A shorter sum is no faster as a reduction, and a longer one down the columns is not slow.
SHORTEST_PRECISE_SUM = 64
LONGEST_PRECISE_COLUMN = 512
# A factorisation or a substitution runs at half the rate of a product, and is a call.
LIBRARY_SLOWNESS = 2
PER_LIBRARY_CALL = 4096
# Trying Cholesky in place of LU also takes a branch, and rescales the factor. This is an estimate.
PASSES_TO_TRY_CHOLESKY = 32

# These count only where work may leave a loop, and the calibration leaves them out.
PER_LAUNCH = 4000  # to start an op that XLA does not fuse into its user
PER_COMPILED_LAUNCH = 50  # the same in a loop that calls no library, which it may compile into one function
PER_TRIP_BATCHED = 300  # for such an op to start on the part of one trip, when it does them all
PER_FUSED_OP = 16  # in a loop, in place of what the default cost charges for any op
PER_BYTE_STACKED = 4  # a stack is fresh memory, where the value of one trip stays in the cache
PER_BYTE_REREAD = 1  # a product packs its operands each time


def of_library_call(work: Work, matrix: Type, passes: int = 1) -> Work:
    """`passes` is how often the matrix is streamed through, however little is done with it."""
    streaming = passes * (PER_LIBRARY_CALL + PER_ELEMENT_READ * elements(matrix))
    return work._replace(overhead=(LIBRARY_SLOWNESS - 1) * work.flops + streaming)


def of_reduction(operand: Type, summed: Sequence[int]) -> int:
    if not operand.is_float or not operand.is_static or elements(operand) < 2:
        return 0
    last = max([at for at, size in enumerate(operand.shape) if size > 1])
    length = math.prod([operand.shape[at] for at in summed])
    if last in summed:
        return _of_rows(elements(operand) // length, length)
    is_slow = (
        operand.shape[last] <= WIDEST_NARROW_ROW and length > LONGEST_SHORT_ROW and elements(operand) > CACHED_ELEMENTS
    )
    return is_slow * PER_NARROW_ELEMENT * elements(operand)


def of_product(head: Head, batch: Sequence[int], summed: Sequence[int]) -> int:
    """The axes are those of the left operand."""
    left = head.operand_types[0]
    if len(head.type.shape) == len(batch):  # XLA makes this a reduction, and fuses the operands into it
        is_turned = sorted(batch) != list(range(len(batch)))
        return of_reduction(left, summed) + is_turned * PER_ELEMENT_TURNED * elements(left)
    count, length = (elements(left.with_shape(pick(left.shape, axes))) for axes in (batch, summed))
    streamed = max(0, sum(map(elements, head.operand_types)) - CACHED_ELEMENTS)
    return PER_ELEMENT_READ * streamed + left.is_float * (_of_rows(count, length) + _of_precision(head))


def _of_precision(head: Head) -> int:
    vector, matrix = sorted(head.operand_types, key=lambda each: len(each.shape))
    is_precise = any(each != "DEFAULT" for each in head.attrs["precision_config"] or ())
    if not is_precise or (len(vector.shape), len(matrix.shape), len(head.type.shape)) != (1, 2, 1):
        return 0
    length = elements(vector)
    is_by_rows = 1 in map_of(head).operands[head.operand_types.index(matrix)][1:]  # 1 is the summed label
    is_slow = length >= SHORTEST_PRECISE_SUM and (is_by_rows or length <= LONGEST_PRECISE_COLUMN)
    return PER_PRECISE_ELEMENT * elements(matrix) if is_slow and elements(matrix) >= FEWEST_PRECISE_ELEMENTS else 0


def _of_rows(count: int, length: int) -> int:
    return PER_SHORT_ROW * count if 1 < length <= LONGEST_SHORT_ROW and count >= FEWEST_SHORT_ROWS else 0
