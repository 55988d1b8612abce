"""`scf` around whatever else the program is made of."""

from collections.abc import Sequence
from functools import partial

from congrue.engine.generation.steps.draft import Draft, block, step
from congrue.engine.generation.steps.scalars import compare, convert, mix
from congrue.engine.generation.steps.values import BOOLEAN, INDEX, Val, commas, listed, typed, types
from congrue.engine.generation.steps.views import Window, cut, paste, window
from congrue.engine.ops import require


def carried(d: Draft) -> list[Val]:
    """The first values of what a loop carries."""
    kind = "scalar" if d.kind == "memref" else d.kind
    first = d.pick(kind)
    return [first, d.get(first), d.pick("scalar")][: d.choice(0 if d.kind == "memref" else 1, 1, 1, 2, 3)]


def body(d: Draft, likes: Sequence[Val], counters: Sequence[Val] = ()) -> list[Val]:
    """Fills a region, and gives the values to yield. A scalar among them takes in all that would go unused."""
    start = len(d.values)
    d.grow(d.choice(0, 1, 1, 2, 2, 3))
    loose = [*(each for each in d.loose(start) if each.kind == "scalar"), *(n for n in counters if d.chance(0.7))]
    results = [d.get(each, 0.9) for each in likes]
    for n, each in enumerate(results):
        if each.kind == "scalar" and loose:
            results[n], loose = mix(d, [each, *(x for x in loose if each.is_float or not x.is_float)], each.element), []
    if loose:
        sink = d.pick("memref")
        d.op("memref.store", [mix(d, loose, sink.element), sink, d.indices(sink)])
    return results


def _bounds(d: Draft, signed: bool = True) -> tuple[list[Val], Val]:
    """The start, end and step of a short loop, and its counter."""
    low = d.choice(0, 0, 0, 1, 2, 3, *((-1, -3) if signed else ()))
    high, stride = low + d.choice(0, 1, 1, 2, 3, 4, 5, 7, 8, -1 if signed else 6), d.choice(1, 1, 1, 2, 3, 4)
    start = d.unknown(low, low + 2) if d.chance(0.2) else d.number(low)
    end = d.unknown(min(low - 3 * signed, high), high) if d.chance(0.3) else d.number(high)
    if d.chance(0.1):
        with d.at_top():
            end = d.emit(f"affine.min affine_map<(d0) -> ({high}, d0)>({d.unknown(0, max(high, 0) + 2)})", INDEX)
    if outer := [each for each in d.values if each.below and d.depth and d.chance(0.15)]:
        end, high = outer[-1], outer[-1].below
    bounds = [start, end, d.unknown(1, 3) if d.chance(0.15) else d.number(stride)]
    return bounds, d.named(INDEX.but(below=max(high, 1) if low >= 0 else 0))


def _trip(d: Draft, counter: Val, bounds: Sequence[Val], arguments: Sequence[Val]) -> list[Val]:
    """Often with what peeling, range folding or hoisting looks for."""
    if counter.element == "index" and d.chance(0.2):
        bound = f"affine_map<(d0)[s0, s1] -> ({d.choice('s1', '2', '3')}, s0 - d0)>"
        d.emit(f"affine.min {bound}({counter})[{commas(bounds[1:])}]", INDEX)
    elif d.chance(0.2):
        d.values.remove(counter)
        other = d.constant(counter, d.random.randint(-3, 5)) if d.chance(0.7) else d.fresh(counter)
        counter = d.op(d.word("arith.addi arith.muli"), [counter, other], counter.but())
    if not arguments or arguments[0].kind != "tensor" or d.chance(0.6):
        return body(d, arguments, [counter])
    x = arguments[0]
    windows = [window(d, x) for _ in range(d.choice(1, 1, 2))]
    parts = [cut(d, x, each) for each in windows]
    for where, part in zip(windows, parts):
        x = paste(d, mix(d, [part, d.fresh(part)], part.element), x, where)
    return [x, *(d.get(each) for each in arguments[1:])]


@step("scf", "for")
def for_loop(d: Draft, op: str, outer: Sequence[Val] | None = None) -> list[Val]:
    """In a perfect nest it carries on the values of the `outer` loop."""
    (bounds, counter), inits = _bounds(d), carried(d) if outer is None else outer
    element = d.word("i8 i8 i32 i64") if d.chance(0.2) else "index"
    if element != "index":
        counter = d.named(Val(element))
        start = d.choice(0, 100, 120, -128, -100)
        far = [d.constant(counter, each) for each in (start, d.choice(127, 126, -120, 100), d.choice(3, 7, 50, 100))]
        bounds = far if d.chance(0.4) else [convert(d, each, element) for each in bounds]
    arguments = [d.named(each.but()) for each in inits]
    with d.region(counter, *arguments) as lines:
        is_nest = d.depth < 2 and d.chance(0.2)
        results = for_loop(d, op, arguments) if is_nest else _trip(d, counter, bounds, arguments)
        d.emit(f"scf.yield {typed(results)}")
    state = f"iter_args({commas(f'{a} = {b}' for a, b in zip(arguments, inits))}) -> ({types(inits)})" if inits else ""
    op += " unsigned" if element == "i8" and d.chance(0.3) else ""
    head = f"{op} {counter} = {bounds[0]} to {bounds[1]} step {bounds[2]}"
    d.emit(f"{head} {state} : {element} {block(lines)}", *(each.but() for each in inits))
    return d.values[len(d.values) - len(inits) :]


def _condition(d: Draft) -> Val:
    x = d.pick("scalar")
    return compare(d, x, d.get(x)) if d.chance(0.6) else d.get(BOOLEAN, 0.8)


def arms(d: Draft, likes: Sequence[Val], count: int, terminator: str = "scf.yield") -> list[str]:
    made = []
    for _ in range(count):
        with d.region() as lines:
            d.emit(f"{terminator} {typed(body(d, likes))}")
        made.append(block(lines))
    return made


@step("scf", "if")
def branch(d: Draft, op: str) -> None:
    likes, condition = [each.but() for each in carried(d)], _condition(d)
    for _ in range(d.choice(1, 1, 2)):
        d.emit(
            f"{op} {condition} -> ({types(likes)}) {' else '.join(arms(d, likes, 2 if likes else d.choice(1, 2)))}",
            *likes,
        )


@step("scf", "index_switch")
def switch(d: Draft, op: str) -> None:
    likes, cases = [each.but() for each in carried(d)], d.random.sample((0, 1, 2, 3, -1, 2**32), d.choice(0, 1, 2))
    which, labels = d.choice(d.index(4), d.get(INDEX)), [*(f"case {each}" for each in cases), "default"]
    regions = "\n".join(map(" ".join, zip(labels, arms(d, likes, len(labels)))))
    d.emit(f"{op} {which} {f'-> {types(likes)}' * bool(likes)}\n{regions}", *likes)


@step("scf", "execute_region")
def execute(d: Draft, op: str) -> None:
    likes = [each.but() for each in carried(d)]
    d.emit(f"{op} -> ({types(likes)}) {arms(d, likes, 1)[0]}", *likes)


@step("scf", "while")
def while_loop(d: Draft, op: str) -> None:
    (start, end, stride), _ = _bounds(d)
    inits = [start, *carried(d)]
    before = [d.named(each.but()) for each in inits]
    with d.region(*before) as test:
        predicate, operands = d.choice(("slt", [before[0], end]), ("sgt", [end, before[0]]), ("sle", [before[0], end]))
        goes_on = d.emit(f"arith.cmpi {predicate}, {commas(operands)} : index", BOOLEAN)
        passed = [before[0], *(body(d, inits[1:]) if d.chance(0.3) else before[1:])]
        passed += [d.choice(goes_on, end, *before)] if d.chance(0.3) else []
        passed = d.random.sample(passed, len(passed)) if d.chance(0.3) else passed
        d.emit(f"scf.condition({goes_on}) {typed(passed)}")
    after = [d.named(each.but()) for each in passed]
    counter = after[passed.index(before[0])]
    with d.region(*after) as lines:
        results = body(d, inits[1:], [counter])
        d.emit(f"scf.yield {typed([d.op('arith.addi', [counter, stride], INDEX), *results])}")
    head = f"{op} ({commas(f'{a} = {b}' for a, b in zip(before, inits))}) : ({types(inits)}) -> ({types(passed)})"
    d.emit(f"{head} {block(test)} do {block(lines, after)}", *(each.but() for each in passed))


def _local(d: Draft, like: Val) -> Val:
    with d.at_top():
        made = d.emit(f"memref.alloc() : {like.type}", like)
        d.op("memref.copy", [d.argument(like), made])
    d.written.append(made)
    return made


def _moved(d: Draft, counter: Val) -> Val:
    """Mostly the counter itself, and else one that is shifted or runs backwards."""
    if d.chance(0.8):
        return counter
    name, number = d.choice(("arith.addi", 1), ("arith.subi", counter.below))
    return d.op(name, [d.number(number), counter], INDEX)


@step("scf", "parallel")
def parallel(d: Draft, op: str) -> None:
    """Each iteration writes an element of its own, and a second loop may touch what the first did."""
    ranges = [_bounds(d, signed=False) for _ in range(d.choice(1, 1, 2, 2, 3))]
    like = d.draw_type("memref").shaped(counter.below + 1 for _, counter in ranges)
    new = partial(_local, d) if d.chance(0.6) else d.fresh  # arguments may overlap, which stops a fusion
    buffers = [new(like) for _ in range(d.choice(2, 3, 3))]
    for source in buffers[:-1]:
        target, counters = (
            d.choice(buffers[0], buffers[-1], *[buffers[buffers.index(source) + 1]] * 3),
            [d.named(counter) for _, counter in ranges],
        )
        inits = [d.get(like.scalar)] if not like.is_float and d.chance(0.3) else []
        with d.region() as lines:
            written = [_moved(d, n) for n in counters]
            read = written if source == target else [_moved(d, n) for n in counters]
            loaded = d.op("memref.load", [source, read], like.scalar) if d.chance(0.8) else d.get(like.scalar)
            value = mix(d, [loaded, *counters], like.element)
            d.op("memref.store", [value, target, written])
            if inits:
                pair = [d.named(like.scalar) for _ in range(2)]
                with d.region() as sum:
                    total = d.op(f"arith.{d.word('addi muli maxsi xori')}", pair, like.scalar)
                    d.emit(f"scf.reduce.return {typed([total])}")
                d.emit(f"scf.reduce({typed([value])}) {block(sum, pair)}")
        start, end, stride = (commas(bounds[n] for bounds, _ in ranges) for n in range(3))
        state = f"init ({inits[0]}) -> {like.element}" if inits else ""
        d.emit(
            f"{op} ({commas(counters)}) = ({start}) to ({end}) step ({stride}) {state} {block(lines)}",
            *(x.but() for x in inits),
        )


@step("scf", "forall")
def forall(d: Draft, op: str) -> None:
    """Over the tiles of a tensor."""
    x = d.pick("tensor", range(1, 4), static=True)
    require(x.count, "it has no tiles")
    tiles = [
        d.choice(*(n for n in range(1, size + 1) if size % n == 0)) for size in x.sizes[: d.random.randint(1, x.rank)]
    ]
    counters, shared = [d.named(INDEX) for _ in tiles], d.named(x.but())
    tile, rest = x.shaped([*tiles, *x.sizes[len(tiles) :]]), x.rank - len(tiles)
    where = Window(f"{listed([*counters, *[0] * rest])} {listed(tile.sizes)} {listed([1] * x.rank)}", tile)
    with d.region() as lines:
        cut(d, d.choice(shared, x, d.get(x)), where)
        d.grow(d.choice(0, 1, 2))
        write = f"tensor.parallel_insert_slice {d.get(tile, 0.9)} into {shared}{where.text} : {tile.type} into {x.type}"
        d.emit(f"scf.forall.in_parallel {block([write])}")
    starts = [d.choice(0, 0, each) for each in tiles]
    ends = [d.exactly(size) if d.chance(0.3) else size for size in x.sizes[: len(tiles)]]
    head = f"{op} ({commas(counters)}) = ({commas(starts)}) to ({commas(ends)}) step ({commas(tiles)})"
    d.emit(f"{head} shared_outs({shared} = {x}) -> ({x.type}) {block(lines)}", x.but())
