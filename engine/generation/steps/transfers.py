"""The ops of `vector` that read and write tensors and buffers."""

from dataclasses import dataclass, replace

from congrue.engine.generation.steps.draft import Draft, step
from congrue.engine.generation.steps.values import Val, affine_map, boolean, listed
from congrue.engine.generation.steps.vectors import mask, masked
from congrue.engine.ops import require


@dataclass(frozen=True)
class _Transfer:
    place: list[Val]
    axes: list[int | str]  # for each axis of the vector, one of the source, or "0" where it is broadcast
    like: Val
    in_bounds: list[bool]
    mask: list[Val]

    @property
    def space(self) -> Val:
        """A mask has the source's order."""
        return self.like.along(self.axes.index(n) for n in sorted(n for n in self.axes if isinstance(n, int)))

    def attributes(self) -> dict[str, object]:
        spelled = affine_map(len(self.place), self.axes)
        return {"segments": True, "permutation_map": spelled, "in_bounds": listed(map(boolean, self.in_bounds))}


def _source(d: Draft, ranks: range = range(5)) -> Val:
    has = {each.kind for each in d.values} & {"tensor", "memref"}
    return d.pick(min(has) if has else d.word("tensor memref"), ranks)


def _plan(d: Draft, x: Val, may_broadcast: bool) -> _Transfer:
    rank = d.choice(x.rank, d.random.randint(min(x.rank, 1), x.rank))
    chosen = list(d.permutation(x.rank)[:rank] if d.chance(0.4) else range(x.rank - rank, x.rank))
    sizes = {n: d.choice(x.sizes[n], x.sizes[n], 1, d.size()) or 1 for n in chosen}
    inside = {n: sizes[n] <= x.sizes[n] and d.chance(0.6) for n in chosen}
    rooms = [size - sizes[n] + 1 if inside.get(n) else size for n, size in enumerate(x.sizes)]
    axes = list[int | str](chosen)
    if may_broadcast and d.chance(0.2):
        axes.insert(d.random.randint(0, rank), "0")
    like = x.shaped((sizes[n] if isinstance(n, int) else d.size() or 1 for n in axes), kind="vector")
    in_bounds = [inside[n] if isinstance(n, int) else True for n in axes]
    plan = _Transfer([d.index(d.choice(room, room, 1)) for room in rooms], axes, like, in_bounds, [])
    return replace(plan, mask=[mask(d, plan.space)]) if rank and d.chance(0.25) else plan


def _nearly(d: Draft, x: Val, plan: _Transfer, may_broadcast: bool) -> _Transfer:
    """Forwarding must tell the same transfer from one that differs in a single respect."""
    match d.random.randrange(7):
        case 0:
            return _plan(d, x, may_broadcast)
        case 1 if plan.space.rank:
            return replace(plan, mask=[mask(d, plan.space)][: d.choice(0, 1)])
        case 2:
            return replace(plan, in_bounds=[each == "0" for each in plan.axes])
        case 3:
            place = [d.index(size) if d.chance(0.5) else each for each, size in zip(plan.place, x.sizes)]
            return replace(plan, place=place, in_bounds=[each == "0" for each in plan.axes])
        case 4:
            order = d.permutation(len(plan.axes))
            axes, in_bounds = [plan.axes[n] for n in order], [plan.in_bounds[n] for n in order]
            return replace(plan, axes=axes, in_bounds=in_bounds, like=plan.like.along(order))
    return plan


@step("vector", "transfer_read transfer_write")
def transfers(d: Draft, op: str) -> None:
    x = _source(d)
    count = d.choice(1, 1, 2, 2, 3)
    plan = _plan(d, x, may_broadcast=count == 1 and op.endswith("read"))
    for _ in range(count):
        if op.endswith("read"):
            d.op(op, [x, plan.place, d.get(x.scalar), plan.mask], plan.like, **plan.attributes())
        else:
            results = [x.but()] if x.kind == "tensor" else []
            d.op(op, [d.get(plan.like, 0.7), x, plan.place, plan.mask], *results, **plan.attributes())
        if not plan.mask and d.chance(0.4):
            masked(d, plan.space)
        if op.endswith("write") and x.kind == "tensor":
            x = d.values[-1]
        plan, op = _nearly(d, x, plan, False), d.word("vector.transfer_read vector.transfer_write")


@step("vector", "load store maskedload maskedstore expandload compressstore")
def contiguous(d: Draft, op: str) -> None:
    x = d.pick("memref", range(1, 5))
    require(x.addressing[-2] == 1, "its rows are not contiguous")
    rank = d.random.randint(1, x.rank) if op in ("vector.load", "vector.store") else 1
    like = x.shaped((d.choice(size, d.random.randint(1, size)) for size in x.sizes[-rank:]), kind="vector")
    place = d.indices(x, like.sizes)
    if op == "vector.load":
        d.op(op, [x, place], like)
    elif op == "vector.store":
        d.op(op, [d.get(like, 0.8), x, place])
    else:
        d.op(op, [x, place, mask(d, like), d.get(like)], *[like] * op.endswith("load"))


@step("vector", "gather scatter")
def scattered(d: Draft, op: str) -> None:
    x = _source(d, range(1, 4))
    like = d.draw_type("vector", range(1, 3)).of(x.element)
    if d.chance(0.6):
        like = like.shaped([d.random.randint(1, x.sizes[-1])])
    if like.rank == 1 and like.count <= x.sizes[-1] and d.chance(0.4):
        steps = list(range(like.count))
    elif op == "vector.scatter":
        steps = d.random.sample(range(x.sizes[-1]), like.count)
    else:
        steps = d.random.choices(range(x.sizes[-1]), k=like.count)
    offsets = d.constant(like.of(d.word("i32 index")), steps)
    operands: list[Val | list[Val]] = [x, d.indices(x, [max(steps) + 1]), offsets, mask(d, like), d.get(like)]
    d.op(op, operands, *([like] if op == "vector.gather" else [x.but()] * (x.kind == "tensor")))
