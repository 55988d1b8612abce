"""Buffers and their accesses. Their slices and reshapes are in `views`."""

from congrue.engine.generation.steps.draft import Draft, step
from congrue.engine.generation.steps.values import INDEX, Val, commas, listed, product
from congrue.engine.generation.steps.views import cut, window
from congrue.engine.ops import require


@step("memref", "alloc alloca")
def allocate(d: Draft, op: str) -> Val:
    like = d.hide(d.draw_type("memref", range(3))) if d.chance(0.5) else d.pick("memref")
    sizes, like = d.extents(like), like.but(layout=())
    made = d.emit(f"{op}({commas(sizes)}) : {like.type}", like)
    if like.count == 1 and not like.hidden:
        d.op("memref.store", [d.get(like.scalar), made, [d.number(0)] * like.rank])
    elif d.chance(0.5):
        d.op("memref.copy", [d.fresh(like), made])
    else:
        d.emit(f"linalg.fill ins({d.get(like.scalar)} : {like.element}) outs({made} : {like.type})")
    return made


@step("memref", "load")
def load(d: Draft, op: str) -> None:
    x = d.pick("memref")
    d.op(op, [x, d.indices(x)], x.scalar)


@step("memref", "store")
def store(d: Draft, op: str) -> None:
    x = d.pick("memref")
    d.op(op, [d.get(x.scalar, 0.7), x, d.indices(x)])


@step("memref", "copy")
def copy(d: Draft, op: str) -> None:
    x = d.pick("memref")
    other = d.fresh(x.but(layout=()))
    if x.rank and d.chance(0.3):
        whole = d.fresh(x.shaped(size + d.choice(0, 1, size) for size in x.sizes))
        other = cut(d, whole, window(d, whole, x))
    d.op(op, [x, other][:: d.choice(1, -1)])


@step("memref", "atomic_rmw")
def atomic(d: Draft, op: str) -> None:
    x = d.pick("memref")
    require(x.element != "index", "it takes no index")
    kind = d.word(
        "addf mulf maximumf minimumf assign" if x.is_float else "addi muli maxs maxu mins minu ori andi assign"
    )
    d.emit(
        f"{op} {kind} {d.get(x.scalar)}, {x}{listed(d.indices(x))} : ({x.element}, {x.type}) -> {x.element}", x.scalar
    )


@step("memref", "transpose")
def transpose(d: Draft, op: str) -> None:
    x = d.pick("memref", range(2, 7))
    order = d.permutation(x.rank)
    like = x.along(order).but(layout=(*(x.addressing[n] for n in order), x.addressing[-1]))
    permutation = f"({commas(f'd{n}' for n in range(x.rank))}) -> ({commas(f'd{n}' for n in order)})"
    d.emit(f"{op} {x} {permutation} : {x.type} to {like.type}", like)


@step("memref", "reinterpret_cast")
def reinterpret(d: Draft, op: str) -> None:
    """It stays within as many elements as the source has, from the start of its allocation."""
    x = d.pick("memref", range(1, 7))
    like = d.hide(d.choice(x.shaped(x.sizes), x.shaped(d.draw_type("memref", range(1, 4)).sizes)))
    strides = [d.choice(1, 2, *[product(like.sizes[n + 1 :]) or 1] * 4) for n in range(like.rank)]
    reach = sum((size - 1) * stride for size, stride in zip(like.sizes, strides))
    numbers = [*strides, d.random.randrange(x.count - reach)]
    spelled = [d.exactly(each) if d.chance(d.hiding) else each for each in numbers]
    like = like.but(layout=tuple(each if isinstance(each, int) else None for each in spelled))
    sizes = listed(d.exactly(size) if n in like.hidden else size for n, size in enumerate(like.sizes))
    where = f"offset: [{spelled[-1]}], sizes: {sizes}, strides: {listed(spelled[:-1])}"
    d.emit(f"{op} {x} to {where} : {x.type} to {like.type}", like)


@step("memref", "extract_strided_metadata")
def metadata(d: Draft, op: str) -> None:
    x = d.pick("memref")
    base, *_ = d.op(op, [x], x.shaped(()), *[INDEX] * (1 + 2 * x.rank))
    d.values.remove(base)
