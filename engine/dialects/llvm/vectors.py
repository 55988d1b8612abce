"""Vectors: their elements, reductions, matrices, and masked access to memory."""

from functools import partial, reduce

from congrue.engine import semantics as sem
from congrue.engine.dialects._flags import FLAG_ATTRIBUTES
from congrue.engine.dialects.llvm.entries import OWN_FAST_MATH, define, define_twin, head_of
from congrue.engine.dialects.llvm.layout import element_of, is_bit_packed
from congrue.engine.dialects.llvm.memory import addresses
from congrue.engine.dialects.vector.access import packed_places
from congrue.engine.dialects.vector.common import masked, shape_of
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import array, integer
from congrue.engine.ir.types import I64, Type
from congrue.engine.ir.types import integer as integer_type

_KINDS = {
    "add": "add", "mul": "mul", "and": "and", "or": "or", "xor": "xor",
    "smax": "maxsi", "smin": "minsi", "umax": "maxui", "umin": "minui",
    "fmax": "maxnumf", "fmin": "minnumf", "fmaximum": "maximumf", "fminimum": "minimumf",
}  # fmt: skip
_MATRIX = {"rows": integer("i32"), "columns": integer("i32")}


def _place(vector: sem.Array, index: sem.Array) -> tuple[sem.Array, sem.Array]:
    """The index, and whether it is out of bounds, which gives poison."""
    wide = index.unsigned().convert(integer_type(max(index.element.width, 64), "u"))
    return wide.convert(I64), wide >= vector.size


def _extract(m: sem.Machine, head: Head, vector: sem.Array, index: sem.Array) -> sem.Array:
    place, outside = _place(vector, index)
    return sem.take(vector, place).poison_where(outside)


def _insert(m: sem.Machine, head: Head, vector: sem.Array, value: sem.Array, index: sem.Array) -> sem.Array:
    place, outside = _place(vector, index)
    return sem.where(sem.iota(I64, vector.shape, 0).eq(place), value, vector).poison_where(outside)


def _shuffle(m: sem.Machine, head: Head, first: sem.Array, second: sem.Array) -> sem.Array:
    """The mask of a scalable vector is written for its least length, and repeats one index."""
    mask = head.attrs["mask"] * (shape_of(head.type)[0] // len(head.attrs["mask"]))
    return m.apply(head_of("vector.shuffle", head.operand_types, head.type, mask=mask), first, second)[0]


def _lane_mask(m: sem.Machine, head: Head, base: sem.Array, count: sem.Array) -> sem.Array:
    base, count = (sem.widened(each.unsigned(), 32) for each in (base, count))
    return base + sem.iota(base.element, shape_of(head.type), 0) < count


def _insert_part(m: sem.Machine, head: Head, whole: sem.Array, part: sem.Array) -> sem.Array:
    twin = head_of("vector.scalable.insert", head.operand_types[::-1], head.type, **head.attrs)
    return m.apply(twin, part, whole)[0]


define("extractelement", 2, _extract)
define("insertelement", 3, _insert)
define("shufflevector", 2, _shuffle, attributes={"mask": array("i32")})
define("intr.get.active.lane.mask", 2, _lane_mask)
define("intr.vector.insert", 2, _insert_part, attributes={"pos": integer()})
define("intr.vector.deinterleave2", 1, lambda m, head, x: (x[0::2], x[1::2]))
define_twin("intr.vector.extract", "vector.scalable.extract")
define_twin("intr.vector.interleave2", "vector.interleave")
define_twin("intr.stepvector", "vector.step")
define_twin("intr.vscale", "vector.vscale")


def _reduce(kind: str, m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    """An initial value comes first here, and last in the `vector` dialect."""
    flags = FLAG_ATTRIBUTES["fastmath"].write(sorted(head.attrs["fastmathFlags"]) or ["none"])
    twin = head_of("vector.reduction", head.operand_types[::-1], head.type, kind=kind, fastmath=flags)
    return m.apply(twin, *operands[::-1])[0]


def _reduce_in_order(kind: str, m: sem.Machine, head: Head, initial: sem.Array, x: sem.Array) -> sem.Array:
    flags = head.attrs["fastmathFlags"]
    if "reassoc" in flags:
        return _reduce(kind, m, head, initial, x)
    return reduce(lambda total, at: m.compute(f"arith.{kind}f", total, x[at], flags=flags), range(x.size), initial)


def _reduce_masked(
    kind: str, m: sem.Machine, head: Head, initial: sem.Array, x: sem.Array, mask: sem.Array, length: sem.Array
) -> sem.Array:
    """The lanes from `length` on are off too."""
    length = m.defined(length, "a vector length").unsigned().convert(I64)
    m.undefined(length > x.size, "the length exceeds that of the vector")
    twin = head_of("vector.reduction", head.operand_types[1::-1], head.type, kind=kind, fastmath=None)
    with masked(m, sem.where(sem.iota(I64, x.shape, 0) < length, mask, 0)):
        return m.apply(twin, x, initial)[0]


for _name, _kind in (_KINDS | {"fadd": "add", "fmul": "mul"}).items():
    define(f"intr.vp.reduce.{_name}", 4, partial(_reduce_masked, _kind))
for _name, _kind in _KINDS.items():
    define(f"intr.vector.reduce.{_name}", 1, partial(_reduce, _kind), attributes=OWN_FAST_MATH)
for _kind in ("add", "mul"):
    define(f"intr.vector.reduce.f{_kind}", 2, partial(_reduce_in_order, _kind), attributes=OWN_FAST_MATH)


# A matrix is a vector of its columns.


def _multiply(m: sem.Machine, head: Head, left: sem.Array, right: sem.Array) -> sem.Array:
    rows, inner, columns = (head.attrs[name] for name in ("lhs_rows", "lhs_columns", "rhs_columns"))
    left, right = left.reshape((inner, rows)), right.reshape((columns, inner))
    suffix = "f" if left.element.is_float else "i"
    products = (m.compute(f"arith.mul{suffix}", left[at], right[:, at, None]) for at in range(inner))
    return reduce(partial(m.compute, f"arith.add{suffix}"), products).flatten()


def _transpose(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x.reshape((head.attrs["columns"], head.attrs["rows"])).transpose((1, 0)).flatten()


def _element_in_memory(type: Type) -> Type:
    if is_bit_packed(type):
        raise sem.CannotRun(f"a part of a {type} in memory has no meaning")
    return element_of(type)


def _matrix_at(head: Head, pointer: sem.Array, stride: sem.Array, element: Type) -> sem.Array:
    starts = addresses(sem.Array.of(I64, 0), element, (head.attrs["columns"],)) * stride.unsigned().convert(I64)
    return (starts[:, None] + addresses(pointer, element, (head.attrs["rows"],))).flatten()


def _load_matrix(m: sem.Machine, head: Head, pointer: sem.Array, stride: sem.Array) -> sem.Array:
    element = _element_in_memory(head.type)
    return m.read(_matrix_at(head, pointer, stride, element), element)


def _store_matrix(m: sem.Machine, head: Head, x: sem.Array, pointer: sem.Array, stride: sem.Array) -> None:
    m.write(_matrix_at(head, pointer, stride, _element_in_memory(head.operand_types[0])), x)


define(
    "intr.matrix.multiply",
    2,
    _multiply,
    attributes=dict.fromkeys(("lhs_rows", "lhs_columns", "rhs_columns"), integer("i32")),
)
define("intr.matrix.transpose", 1, _transpose, attributes=_MATRIX)
define("intr.matrix.column.major.load", 2, _load_matrix, attributes=_MATRIX)
define("intr.matrix.column.major.store", 3, _store_matrix, attributes=_MATRIX)


def _masked_addresses(head: Head, pointer: sem.Array, mask: sem.Array, element: Type) -> sem.Array:
    if pointer.rank:
        return pointer
    if not head.op.name.endswith(("expandload", "compressstore")):
        return addresses(pointer, element, mask.shape)
    return pointer + packed_places(mask) * (sem.stored_bits(element) // 8)


def _masked_load(m: sem.Machine, head: Head, pointer: sem.Array, mask: sem.Array, *passed: sem.Array) -> sem.Array:
    element, mask = _element_in_memory(head.type), m.defined(mask, "a mask")
    found = passed[0] if passed else sem.Array.poisoned(element, mask.shape)
    places = _masked_addresses(head, pointer, mask, element)
    for part in m.by_allocation(pointer, mask):
        found = sem.where(part, m.read(places, element, part), found)
    return found


def _masked_store(m: sem.Machine, head: Head, value: sem.Array, pointer: sem.Array, mask: sem.Array) -> None:
    element, mask = _element_in_memory(head.operand_types[0]), m.defined(mask, "a mask")
    places = _masked_addresses(head, pointer, mask, element)
    for part in m.by_allocation(pointer, mask):
        m.write(places, value, part)


for _name in ("load", "gather", "expandload"):
    define(f"intr.masked.{_name}", 2, _masked_load, variadic=True)
for _name in ("store", "scatter", "compressstore"):
    define(f"intr.masked.{_name}", 3, _masked_store)
