"""The ops of `vector` that stay in registers."""

from congrue.engine import sampling
from congrue.engine.generation.steps.draft import FLOATS, INTEGERS, Draft, block, step
from congrue.engine.generation.steps.values import INDEX, Val, affine_map, array, boolean, commas, listed, typed, types
from congrue.engine.ops import require

_SOME = range(1, 7)


def _vector(d: Draft, ranks: range = range(7)) -> Val:
    return d.pick("vector", ranks)


def _part(x: Val, dropped: int) -> Val:
    return x.shaped(x.sizes[dropped:]) if dropped < x.rank else x.scalar


def _kind(d: Draft, x: Val) -> str:
    kinds = "mul minimumf maximumf minnumf maxnumf" if x.is_float else "add mul minsi minui maxsi maxui and or xor"
    return f"#vector.kind<{d.word(f'add add {kinds}')}>"


def mask(d: Draft, like: Val) -> Val:
    like = like.shaped(like.sizes, kind="vector").of("i1")
    if d.chance(0.3):
        return d.get(like, 0.4)
    return make_mask(d, d.word("vector.create_mask vector.create_mask vector.constant_mask"), like)


@step("vector", "create_mask constant_mask")
def make_mask(d: Draft, op: str, like: Val | None = None) -> Val:
    like = like or d.draw_type("vector").of("i1")
    sizes = [d.choice(size, d.random.randint(1, size), d.random.randint(0, size)) for size in like.sizes or (1,)]
    if op == "vector.constant_mask":
        return d.op(op, [], like, mask_dim_sizes=array(sizes if all(sizes) else [0] * len(sizes)))
    bounds = [d.choice(d.number(n), d.number(n + d.choice(0, 3, -3)), d.unknown(-1, n + 1)) for n in sizes]
    return d.op(op, bounds, like)


def masked(d: Draft, space: Val, passed: Val | None = None) -> None:
    """Now and then puts the last op under a mask."""
    if not space.rank or not d.chance(0.3):
        return
    line = d.lines.pop()
    results = [d.values.pop()] if line.startswith("%") else []
    operands = commas([mask(d, space), *([d.get(passed)] if passed else [])])
    region = block([line, f"vector.yield {typed(results)}"])
    head = f"vector.mask {operands} {region} : {space.shaped(space.sizes, kind='vector').of('i1').type}"
    d.emit(head + f" -> {types(results)}" * len(results), *results)


@step("vector", "broadcast")
def broadcast(d: Draft, op: str) -> None:
    x = _vector(d, range(4)) if d.chance(0.75) else d.pick("scalar")
    sizes = [*(d.size() for _ in range(d.choice(0, 1, 1, 2))), *(d.size() if n == 1 else n for n in x.sizes)]
    d.op(op, [x], x.shaped(sizes, kind="vector"))


def _position(d: Draft, x: Val) -> list[int | Val]:
    sizes = x.sizes[: d.choice(x.rank, d.random.randint(0, x.rank), min(x.rank, 1))]
    return [d.index(size) if d.chance(0.15) else -1 if d.chance(0.01) else d.random.randrange(size) for size in sizes]


@step("vector", "extract")
def extract(d: Draft, op: str) -> None:
    x = _vector(d)
    for _ in range(d.choice(1, 1, 2)):
        position = _position(d, x)
        like = _part(x, len(position))
        d.emit(f"{op} {x}{listed(position)} : {like.type} from {x.type}", like)


@step("vector", "insert")
def insert(d: Draft, op: str) -> None:
    x = _vector(d)
    if x.kind == "vector" and d.chance(0.3):
        whole = d.get(x.shaped([d.size(), *x.sizes]))
        d.emit(f"{op} {x}, {whole}[{d.random.randrange(whole.sizes[0])}] : {x.type} into {whole.type}", whole.but())
        return
    for _ in range(d.choice(1, 1, 2, 3, 5)):
        position = _position(d, x)
        part = d.get(_part(x, len(position)))
        x = d.emit(f"{op} {part}, {x}{listed(position)} : {part.type} into {x.type}", x.but())


@step("vector", "extract_strided_slice")
def extract_slice(d: Draft, op: str) -> None:
    x = _vector(d, _SOME)
    sizes = [d.choice(size, d.random.randint(1, size)) for size in x.sizes[: d.random.randint(1, x.rank)]]
    offsets = [d.random.randint(0, whole - size) for size, whole in zip(sizes, x.sizes)]
    like = x.shaped([*sizes, *x.sizes[len(sizes) :]])
    d.op(op, [x], like, offsets=offsets, sizes=sizes, strides=[1] * len(sizes))


@step("vector", "insert_strided_slice")
def insert_slice(d: Draft, op: str) -> None:
    part = whole = _vector(d, _SOME)
    if d.chance(0.5):
        part = d.get(
            whole.shaped(d.choice(n, d.random.randint(1, n)) for n in whole.sizes[d.random.randrange(whole.rank) :])
        )
    else:
        whole = d.get(part.shaped([*[d.size()] * d.choice(0, 0, 1), *(n + d.choice(0, 1, 2, n) for n in part.sizes)]))
    sizes = [*[1] * (whole.rank - part.rank), *part.sizes]
    offsets = [d.random.randint(0, size - taken) for size, taken in zip(whole.sizes, sizes)]
    d.op(op, [part, whole], whole.but(), offsets=offsets, strides=[1] * part.rank)


@step("vector", "transpose")
def transpose(d: Draft, op: str) -> None:
    x = _vector(d, range(2, 7))
    order = d.permutation(x.rank)
    d.op(op, [x], x.along(order), permutation=array(order))


@step("vector", "shape_cast")
def shape_cast(d: Draft, op: str) -> None:
    x = _vector(d)
    sizes = [size for size in x.sizes if size != 1 or d.chance(0.3)]
    for _ in range(d.choice(0, 1, 1, 2)):
        sizes.insert(d.random.randint(0, len(sizes)), 1)
    d.op(op, [x], x.shaped(d.choice(sizes, sampling.factors(d.random, x.count, d.choice(1, 2, 2, 3)))))


@step("vector", "shuffle")
def shuffle(d: Draft, op: str) -> None:
    x = _vector(d, _SOME)
    y = d.get(x.resized(0, d.choice(x.sizes[0], x.sizes[0], d.size())))
    y = d.op("ub.poison", [], y.but(), value="#ub.poison") if d.chance(0.05) else y
    x, y = [x, y][:: d.choice(1, -1)]
    first, total = x.sizes[0], x.sizes[0] + y.sizes[0]
    drawn = [-1 if d.chance(0.04) else d.random.randrange(total) for _ in range(d.choice(first, d.size()))]
    woven = [n for pair in zip(range(first), range(first, total)) for n in pair]
    picks = d.choice(drawn, drawn, drawn, drawn, woven, range(first), range(first, total))
    d.op(op, [x, y], x.resized(0, len(picks)), mask=array(picks))


@step("vector", "interleave deinterleave")
def interleaving(d: Draft, op: str) -> None:
    x = _vector(d, _SOME)
    if op == "vector.interleave":
        d.op(op, [x, d.get(x)], x.resized(x.rank - 1, 2 * x.sizes[-1]))
    else:
        require(x.sizes[-1] % 2 == 0, "it has no halves")
        d.op(op, [x], *[x.resized(x.rank - 1, x.sizes[-1] // 2)] * 2)


@step("vector", "bitcast")
def bitcast(d: Draft, op: str) -> None:
    x, like = d.pick("vector", _SOME, INTEGERS + FLOATS), Val(d.choice(*INTEGERS, "f32", "f16"))
    size, rest = divmod(x.sizes[-1] * x.width, like.width)
    require(not rest, "the bits do not add up")
    d.op(op, [x], x.resized(x.rank - 1, size).of(like.element))


@step("vector", "to_elements")
def to_elements(d: Draft, op: str) -> None:
    x = _vector(d)
    require(x.count <= 8, "it is too long")
    d.op(op, [x], *[x.scalar] * x.count)
    parts = d.values[-x.count :]
    if d.chance(0.6):
        parts = d.choice(parts, parts[::-1], parts[d.random.randrange(x.count) :], d.random.choices(parts, k=x.count))
        d.op("vector.from_elements", parts, x.shaped(sampling.factors(d.random, len(parts), d.choice(1, 1, 2))))


@step("vector", "step")
def ramp(d: Draft, op: str) -> None:
    x = d.op(op, [], INDEX.shaped([d.size()], kind="vector"))
    if d.chance(0.6):
        bound = d.constant(x, d.random.randint(-1, x.count + 1))
        d.op("arith.cmpi", [x, bound][:: d.choice(1, -1)], x.of("i1"), predicate=d.random.randrange(10))


@step("vector", "fma")
def fma(d: Draft, op: str) -> None:
    x = d.pick("vector", elements=FLOATS)
    d.op(op, [x, d.get(x), d.get(x)], x.but())


@step("vector", "reduction")
def reduction(d: Draft, op: str) -> None:
    x = _vector(d, range(2))
    d.op(op, [x, [d.get(x.scalar)] * d.choice(0, 1)], x.scalar, kind=_kind(d, x))
    masked(d, x)


@step("vector", "multi_reduction")
def multi_reduction(d: Draft, op: str) -> None:
    x = _vector(d, _SOME)
    axes = d.subset(x.rank, d.random.randint(0 if d.chance(0.1) else 1, x.rank))
    like = _part(x.along(n for n in range(x.rank) if n not in axes), 0)
    d.op(op, [x, d.get(like)], like, kind=_kind(d, x), reduction_dims=array(axes))
    masked(d, x)


@step("vector", "scan")
def scan(d: Draft, op: str) -> None:
    x = _vector(d, _SOME)
    axis = d.random.randrange(x.rank)
    start = d.get(x.along(n for n in range(x.rank) if n != axis))
    d.op(op, [x, start], x.but(), start.but(), kind=_kind(d, x), reduction_dim=axis, inclusive=boolean(d.chance(0.5)))


@step("vector", "outerproduct")
def outer_product(d: Draft, op: str) -> None:
    x = _vector(d, range(1, 2))
    y = d.get(d.choice(x.scalar, x, x.shaped([d.size()])))
    like = x.shaped(x.sizes + y.sizes)
    total = [d.get(like)] * d.choice(0, 1, 1)
    d.op(op, [x, y, total], like, kind=_kind(d, x))
    if total:
        masked(d, like)


@step("vector", "contract")
def contract(d: Draft, op: str) -> None:
    """Its operands may come from the transposes, broadcasts and extensions that it can absorb."""
    loops = d.word("mnk mnk mnk mk nk k bmnk bk mnkl kl mkl")
    loops = "".join(loops[n] for n in d.permutation(len(loops)))
    space = d.draw_type("vector").shaped(d.size() for _ in loops)
    maps = [[n for n in d.permutation(len(loops)) if loops[n] not in others] for others in ("n", "m", "kl")]
    operands = []
    for axes in maps[:2]:
        like, order = space.along(axes), d.permutation(len(axes))
        if d.chance(0.2):
            turned = d.get(like.along(map(order.index, range(like.rank))))
            operands.append(d.op("vector.transpose", [turned], like, permutation=array(order)))
        elif d.chance(0.2):
            operands.append(d.op("vector.broadcast", [d.get(d.choice(_part(like, 1), like.resized(0, 1)))], like))
        else:
            operands.append(d.get(like))
    like = _part(space.along(maps[2]), 0)
    if space.element in ("i8", "i16", "f16") and d.chance(0.4):
        like = like.of("f32" if space.is_float else "i32")
        if d.chance(0.6):
            extension = "arith.extf" if space.is_float else d.word("arith.extsi arith.extui")
            operands = [d.op(extension, [each], each.of(like.element)) for each in operands]
    total = d.constant(like, 0) if d.chance(0.3) else d.get(like)
    kinds = listed(f"#vector.iterator_type<{'reduction' if loop in 'kl' else 'parallel'}>" for loop in loops)
    spelled = listed(affine_map(len(loops), each) for each in maps)
    kind = _kind(d, like) if d.chance(0.3) else "#vector.kind<add>"
    d.op(op, [*operands, total], like, indexing_maps=spelled, iterator_types=kinds, kind=kind)
    masked(d, space)
    if d.chance(0.2):
        d.op("arith.addf" if like.is_float else "arith.addi", [d.values[-1], d.get(like, 0)], like)
