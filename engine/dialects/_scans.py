"""The running totals that torch-mlir emits for `cumsum` and its like, and that IREE takes over under another name."""

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_in_place
from congrue.engine.heads import Head
from congrue.engine.ir import attributes


def _scan(m: sem.Machine, head: Head, *operands: sem.Datum) -> list[sem.Array]:
    """The operands are the input, the output and the accumulator, from which only an exclusive scan starts."""
    x, output, start = (m.load(each) if isinstance(each, sem.Buffer) else each for each in operands)
    axis, is_inclusive = head.attrs["dimension"], head.attrs["inclusive"]
    others = (*x.shape[:axis], *x.shape[axis + 1 :])
    m.undefined(output.shape != x.shape or start.shape != others, "the operands' shapes disagree")
    rows = [x[(*[slice(None)] * axis, at)] for at in range(x.shape[axis])]
    if rows:
        totals = [rows[0] if is_inclusive else start]
        for row in rows[1:] if is_inclusive else rows[:-1]:
            totals += m.map(m.regions[0], [totals[-1], row])
        # Lowerings differ in whether they write the accumulator for a lone element.
        is_open = is_inclusive and len(rows) == 1
        output, start = sem.stack(totals, axis), sem.Array.poisoned(x.element, others) if is_open else totals[-1]
    if head.types:
        return [output, start]
    m.store(operands[1], output)
    m.store(operands[2], start)
    return []


def define_scan(dialect: str) -> None:
    own = {"dimension": attributes.integer(), "inclusive": attributes.BOOLEAN}
    define_in_place(f"{dialect}.scan", 3, _scan, attributes=own)
