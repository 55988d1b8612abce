"""The blocks that slices read and updates write, where some of their starts are known only when the program runs."""

from collections.abc import Sequence
from typing import NamedTuple

from congrue.engine.analysis.uses import users_of
from congrue.engine.einsum.factors import DYNAMIC_SLICE, SLICE, is_plain
from congrue.engine.einsum.picks import CONCATENATE
from congrue.engine.einsum.spreads import UPDATE
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.enodes import original
from congrue.engine.ir.types import I64, tensor
from congrue.engine.ops import require
from congrue.engine.parts.reads import sliced
from congrue.engine.terms import Term, term
from congrue.engine.views.spans import Span

MOST_PASSED = 8  # writes between two that meet


class Extent(NamedTuple):
    start: int | Term  # a term is still to be clamped, which depends on the size
    size: int


type Block = tuple[Extent, ...]


def block_of(x: Term) -> Block:
    """Of the first operand of an update or of either kind of slice."""
    require(all(map(is_plain, (x, *x.args))), "a size is dynamic or zero")
    if x.key == SLICE:
        require(all(step == 1 or size == 1 for step, size in zip(x.attrs["strides"], x.type.shape)), "it has strides")
        return tuple(map(Extent, x.attrs["start_indices"], x.type.shape))
    part, starts = (x.args[1], x.args[2:]) if x.key == UPDATE else (x, x.args[1:])
    found = []
    for start, size, whole in zip(starts, part.type.shape, x.args[0].type.shape):
        given = 0 if size == whole else start.constant.value if start.constant else None
        found.append(Extent(original(start) if given is None else max(0, min(int(given), whole - size)), size))
    return tuple(found)


def _starts(corner: Sequence[int | Term]) -> list[Term]:
    """They must have one type, and that must hold the numbers."""
    types = {each.type for each in corner if isinstance(each, Term)} or {tensor((), I64)}
    type = types.pop()
    require(not types and all(isinstance(each, Term) or each < 1 << type.width - 1 for each in corner))
    return [each if isinstance(each, Term) else filled(type, each) for each in corner]


def written_at(x: Term, update: Term, corner: Sequence[int | Term]) -> Term:
    return update if update.type is x.type else term(UPDATE, x, update, *_starts(corner))


def _read(x: Term, block: Block) -> Term:
    if all(isinstance(each.start, int) for each in block):
        return sliced(x, [Span(*each) for each in block])
    return term(DYNAMIC_SLICE, x, *_starts([each.start for each in block]), slice_sizes=[each.size for each in block])


def _within(inner: Block, outer: Block, shape: Sequence[int]) -> Block | None:
    """One block as a part of the other, if it is known to be one."""
    found = []
    for own, other, whole in zip(inner, outer, shape):
        if own == other or other.size == whole:
            found.append(Extent(0, own.size) if own == other else own)
        elif (
            isinstance(own.start, int)
            and isinstance(other.start, int)
            and 0 <= own.start - other.start <= other.size - own.size
        ):
            found.append(Extent(own.start - other.start, own.size))
        else:
            return None
    return tuple(found)


def _gap(first: Extent, second: Extent) -> int:
    """The elements between them, in that order; negative if they overlap or nothing is known."""
    is_known = isinstance(first.start, int) and isinstance(second.start, int)
    return second.start - first.start - first.size if is_known else -1  # type: ignore[operator]


def _are_apart(first: Block, second: Block) -> bool:
    return any(max(_gap(a, b), _gap(b, a)) >= 0 for a, b in zip(first, second))


def is_same_block(first: Term, second: Term) -> bool:
    return block_of(first) == block_of(second)


def without_hidden_write(write: Term) -> Term | None:
    """An update, without an earlier one that it covers."""
    block, chain = block_of(write), [write]
    while len(chain) <= MOST_PASSED and (earlier := chain[-1].args[0]).key == UPDATE:
        if _within(block_of(earlier), block, write.type.shape):
            made = earlier.args[0]
            for each in reversed(chain):
                made = Term(each.head, (made, *each.args[1:]))
            return made
        chain.append(earlier)
    return None


def written_into_update(write: Term) -> Term | None:
    """An update of a part of what was just written, as an update of that."""
    earlier = write.args[0]
    inner = _within(block_of(write), block_of(earlier), write.type.shape)
    if inner is None:
        return None
    update = written_at(earlier.args[1], write.args[1], [each.start for each in inner])
    return Term(earlier.head, (earlier.args[0], update, *earlier.args[2:]))


def read_past_write(read: Term) -> Term | None:
    """A slice of an update, from the one of its operands that holds all the elements."""
    write = read.args[0]
    block, written = block_of(read), block_of(write)
    if inner := _within(block, written, write.type.shape):
        return _read(write.args[1], inner)
    return _read(write.args[0], block) if _are_apart(block, written) else None


def read_at_once(read: Term) -> Term:
    """A slice of a slice as one, where along each axis one takes everything or both starts are known."""
    inner, found = read.args[0], []
    for first, second, whole in zip(block_of(inner), block_of(read), inner.args[0].type.shape):
        if second.size == first.size or first.size == whole:
            found.append(first if second.size == first.size else second)
        else:
            require(isinstance(first.start, int) and isinstance(second.start, int), "a start would be clamped twice")
            found.append(Extent(first.start + second.start, second.size))  # type: ignore[operator]
    return _read(inner.args[0], tuple(found))


def is_last_write(write: Term) -> bool:
    """To go back along the chain from each of its updates would take quadratic time."""
    users = users_of(write)
    return bool(users) and not any(user and user.key == UPDATE and user.args[0] is original(write) for user in users)


def writes_joined(write: Term) -> Term | None:
    """The last updates of a chain as one, as far back as each touches the block that the later ones make up."""
    block, parts, x = block_of(write), [write.args[1]], write.args[0]
    along = None
    while x.key == UPDATE:
        other = block_of(x)
        axes = [at for at in range(len(block)) if block[at] != other[at]]
        if (
            len(axes) != 1
            or along not in (None, at := axes[0])
            or 0 not in (_gap(block[at], other[at]), _gap(other[at], block[at]))
        ):
            break
        is_after, along = _gap(block[at], other[at]) == 0, at
        parts.insert(len(parts) if is_after else 0, x.args[1])
        both = Extent((block if is_after else other)[at].start, block[at].size + other[at].size)
        block, x = (*block[:at], both, *block[at + 1 :]), x.args[0]
    if along is None:
        return None
    return written_at(x, term(CONCATENATE, *parts, dimension=along), [each.start for each in block])
