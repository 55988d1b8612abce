"""Structured ops, on tensors or on buffers."""

import math
from collections.abc import Sequence

from congrue.engine.generation.steps.draft import FLOATS, INTEGERS, Draft, block, step
from congrue.engine.generation.steps.scalars import mix
from congrue.engine.generation.steps.values import INDEX, Val, affine_map, commas, listed, typed, types
from congrue.engine.generation.steps.views import destination, filled
from congrue.engine.ops import require

# The loops that index each operand, the result last. In a window, a capital is an output's loop plus its kernel's.
_PRODUCTS = {
    "matmul": "mk kn mn", "batch_matmul": "bmk bkn bmn", "batch_reduce_matmul": "bmk bkn mn", "matvec": "mk k m",
    "vecmat": "k kn n", "dot": "k k ", "batch_matvec": "bmk bk bm", "batch_vecmat": "bk bkn bn",
    "mmt4d": "mkac nkbc mnab", "contract": "bmk bkn bmn",
}  # fmt: skip
_WINDOWS = {
    "conv_1d": "W x w", "conv_2d": "HW yx hw", "conv_1d_nwc_wcf": "nWc xcf nwf", "conv_1d_ncw_fcw": "ncW fcx nfw",
    "conv_2d_nhwc_hwcf": "nHWc yxcf nhwf", "conv_2d_nhwc_fhwc": "nHWc fyxc nhwf", "conv_2d_nchw_fchw": "ncHW fcyx nfhw",
    "depthwise_conv_1d_nwc_wc": "nWc xc nwc", "depthwise_conv_2d_nhwc_hwc": "nHWc yxc nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nHWc yxcm nhwcm", "depthwise_conv_2d_nchw_chw": "ncHW cyx nchw",
    "pooling_nhwc_sum": "nHWc yx nhwc", "pooling_nhwc_max": "nHWc yx nhwc", "pooling_nhwc_min": "nHWc yx nhwc",
    "pooling_nchw_max": "ncHW yx nchw", "pooling_nwc_sum": "nWc x nwc", "pooling_nwc_max": "nWc x nwc",
    "pooling_nhwc_max_unsigned": "nHWc yx nhwc",
}  # fmt: skip


def _operand(d: Draft, ranks: Sequence[int] = range(5), elements: Sequence[str] = ()) -> Val:
    return d.pick("memref" if d.kind == "memref" else "tensor", ranks, elements)


def _output(d: Draft, like: Val, is_read: bool) -> Val:
    """A buffer that is written is a new one, since these ops do not say what an overlap does."""
    return d.fresh(like.but(layout=())) if like.kind == "memref" else destination(d, like, is_read)


def _write(d: Draft, head: str, ins: Sequence[Val], outs: Sequence[Val], tail: str = "", arrow: bool = True) -> None:
    results = [each.but() for each in outs if each.kind == "tensor"]
    operands = f"{f'ins({typed(ins)}) ' if ins else ''}outs({typed(outs)})"
    d.emit(f"{head} {operands} {tail}{f' -> ({types(results)})' if results and arrow else ''}", *results)
    d.values += [each for each in outs if each.kind == "memref"]


def _accumulate(d: Draft, total: Val, term: Val) -> Val:
    name = d.word("addf addf mulf maximumf minimumf" if total.is_float else "addi addi addi muli maxsi minui xori subi")
    return d.op(f"arith.{name}", [total, term][:: d.choice(1, -1)], total.but())


def _input(d: Draft, loops: Val) -> tuple[Val, list[int | str]]:
    """An operand for loops of these sizes, with its map."""
    axes = d.permutation(loops.rank) if d.chance(0.4) else tuple(range(loops.rank))
    axes = tuple(n for n in axes if d.chance(0.75))
    like = loops.along(axes).of(loops.element if d.chance(0.85) else d.choice(*INTEGERS))
    results = list[int | str](axes)
    if axes and loops.count and d.chance(0.2):
        at, other = d.random.randrange(len(axes)), d.random.randrange(loops.rank)
        size, more = like.sizes[at], loops.sizes[other]
        results[at], size = d.choice(
            (f"d{axes[at]} + d{other}", size + more - 1),
            (f"d{axes[at]} * 2 + d{other}", 2 * size + more - 2),
            (f"{size - 1} - d{axes[at]}", size),
            (f"d{axes[at]} + 1", size + 1),
            (f"d{axes[at]} floordiv 2", (size + 1) // 2),
            (f"d{other}", more),
            ("0", 1),
            ("1", 2),
        )
        like = like.resized(at, size)
    return d.get(like if axes or d.chance(0.5) else like.scalar, 0.7), results


@step("linalg", "generic")
def generic(d: Draft, op: str) -> None:
    x = _operand(d)
    extra = [d.size() for _ in range(d.choice(0, 0, 0, 1))]
    order = d.permutation(x.rank + len(extra)) if d.chance(0.4) else tuple(range(x.rank + len(extra)))
    loops = x.shaped([*x.sizes, *extra], x.hidden).along(order)
    ins = [(x, list[int | str](order.index(n) for n in range(x.rank)))]
    ins += [d.choice(ins[0], *[_input(d, loops)] * 5) for _ in range(d.choice(0, 1, 1, 2))]
    reduced = d.subset(loops.rank) if d.chance(0.35) else ()
    reduced = tuple(n for n in reduced if order[n] < x.rank or any(n in axes for _, axes in ins))
    outs = []
    for _ in range(d.choice(1, 1, 1, 2)):
        axes = [n for n in (d.permutation(loops.rank) if d.chance(0.3) else range(loops.rank)) if n not in reduced]
        is_read = bool(reduced) or d.chance(0.2)
        outs.append((_output(d, loops.along(axes), is_read), axes, is_read))
    d.random.shuffle(ins)
    arguments = [d.named(each.scalar) for each in [each[0] for each in ins] + [each[0] for each in outs]]
    with d.region() as body:
        terms = [each for each in arguments[: len(ins)] if d.chance(0.9)]
        for n in d.subset(loops.rank) if d.chance(0.3) else ():
            terms.append(d.emit(f"linalg.index {n} : index", INDEX.but(below=loops.sizes[n])))
        if x.kind == "tensor" and d.chance(0.1):
            table = d.pick("tensor")
            terms.append(d.op("tensor.extract", [table, d.indices(table)], table.scalar))
        terms += [d.fresh(x.scalar)] if d.chance(0.15) else []
        yielded = []
        for total, (_, _, is_read) in zip(arguments[len(ins) :], outs):
            term = mix(d, d.random.sample(terms, len(terms)), x.element)
            yielded.append(_accumulate(d, total, term) if is_read else term)
        d.emit(f"linalg.yield {typed(yielded)}")
    maps = [affine_map(loops.rank, each[1]) for each in ins] + [affine_map(loops.rank, each[1]) for each in outs]
    kinds = listed('"reduction"' if n in reduced else '"parallel"' for n in range(loops.rank))
    head = f"{op} {{indexing_maps = {listed(maps)}, iterator_types = {kinds}}}"
    _write(d, head, [each for each, _ in ins], [each[0] for each in outs], block(body, arguments))


@step("linalg", "fill")
def fill(d: Draft, op: str) -> None:
    x = _operand(d)
    if x.kind == "tensor" and d.chance(0.6):
        filled(d, x)
    else:
        _write(d, op, [d.get(x.scalar)], [x])


@step("linalg", "copy add sub mul max min negf abs square select elementwise")
def named_elementwise(d: Draft, op: str) -> None:
    name = op.removeprefix("linalg.")
    x = _operand(d, elements=FLOATS if name in ("negf", "abs", "square") else ())
    ins, like = [x] if name in ("copy", "negf", "abs", "square") else [x, d.get(x)][:: d.choice(1, -1)], x
    if name == "select":
        ins.insert(0, d.get(x.of("i1")))
    elif name == "copy" and d.chance(0.3):
        like = x.of(d.choice(*INTEGERS, "f32"))
        op += d.choice("", " {cast = #linalg.type_fn<cast_unsigned>}")
    elif name == "elementwise":
        axes = [n for n in d.permutation(x.rank) if d.chance(0.8)]
        pairs = [(x, list(range(x.rank))), (d.get(x.along(axes)), axes)][:: d.choice(1, -1)]
        maps = listed(affine_map(x.rank, each) for each in (pairs[0][1], pairs[1][1], range(x.rank)))
        op += d.choice(" kind=#linalg.elementwise_kind", " ")  # as MLIR 22 spells it, or as later versions do
        op += f"<{d.word('add sub mul max_signed min_signed')}> indexing_maps = {maps}"
        ins = [each for each, _ in pairs]
    _write(d, op, ins, [_output(d, like, False)])


@step("linalg", "transpose")
def transpose(d: Draft, op: str) -> None:
    x = _operand(d, range(1, 6))
    order = d.permutation(x.rank)
    _write(d, op, [x], [_output(d, x.along(order), False)], f"permutation = {list(order)}", arrow=False)


@step("linalg", "broadcast")
def broadcast(d: Draft, op: str) -> None:
    x, count = _operand(d, range(4)), d.choice(0, 1, 1, 1, 2)
    added = d.subset(x.rank + count, count)
    old, new = iter(range(x.rank)), iter(range(x.rank, x.rank + count))
    like = x.shaped([*x.sizes, *(d.size() for _ in added)], x.hidden)
    like = like.along(next(new if n in added else old) for n in range(like.rank))
    _write(d, op, [x], [_output(d, like, False)], f"dimensions = {list(added)}", arrow=False)


@step("linalg", "reduce map")
def with_body(d: Draft, op: str) -> None:
    x = _operand(d, range(1, 5))
    axes = d.subset(x.rank, d.random.randint(1, x.rank)) if op == "linalg.reduce" else ()
    ins = [x] if axes else [x, d.get(x)]
    arguments = [d.named(x.scalar) for _ in range(len(ins) + 1)]
    with d.region() as body:
        made = _accumulate(d, arguments[1], arguments[0]) if axes else mix(d, arguments[:2], x.element)
        d.emit(f"linalg.yield {typed([made])}")
    out = _output(d, x.along(n for n in range(x.rank) if n not in axes), bool(axes))
    tail = f"({commas(f'{each}: {each.type}' for each in arguments)}) {block(body)}"
    _write(d, op, ins, [out], f"dimensions = {list(axes)} {tail}" if axes else tail, arrow=False)


def _wider(d: Draft, x: Val) -> str:
    return d.choice("i32", "i64", "f32") if d.chance(0.25) and x.width < 32 and x.element != "i1" else x.element


@step("linalg", " ".join(_PRODUCTS))
def contraction(d: Draft, op: str) -> None:
    name = op.removeprefix("linalg.")
    labels = _PRODUCTS[name].split(" ")
    loops = "".join(dict.fromkeys(labels[2] + labels[0]))
    if name == "batch_reduce_matmul":
        loops = "bmnk"
    if name == "contract" or (name.endswith("matmul") and d.chance(0.4)):
        for n in range(3 if name == "contract" else 2):
            labels[n] = d.choice(labels[n], labels[n][:-2] + labels[n][:-3:-1])
        labels[0] = d.choice(*[labels[0]] * 4, "k")
        op += f" indexing_maps = {listed(affine_map(len(loops), map(loops.index, each)) for each in labels)}"
    side = d.choice(0, 1)
    x = _operand(d, [len(labels[side])])
    sizes = {loop: d.size() for loop in loops} | dict(zip(labels[side], x.sizes))
    hidden = {labels[side][n] for n in x.hidden}
    likes = [
        x.shaped(map(sizes.__getitem__, each), (n for n, loop in enumerate(each) if loop in hidden)) for each in labels
    ]
    ins = [x if n == side else d.get(likes[n]) for n in range(2)]
    element = _wider(d, x)
    if element != x.element and name.endswith("matmul") and " " not in op and d.chance(0.5):
        op += " {cast = #linalg.type_fn<cast_unsigned>}"
    _write(d, op, ins, [_output(d, likes[2].of(element), True)])


@step("linalg", " ".join(_WINDOWS))
def windowed(d: Draft, op: str) -> None:
    labels = _WINDOWS[op.removeprefix("linalg.")].split()
    sizes = {loop: d.choice(1, 1, 2, 2, 3) for loop in "".join(labels)}
    is_plain = labels[0].isupper()
    strides, dilations = list[int](), list[int]()
    for loop, kernel in ("hy", "wx"):
        if loop in sizes:
            strides.append(1 if is_plain else d.choice(1, 1, 2, 3))
            dilations.append(1 if is_plain else d.choice(1, 1, 2))
            sizes[loop.upper()] = (
                (sizes[loop] - 1) * strides[-1] + (sizes[kernel] - 1) * dilations[-1] + d.choice(1, 1, 1, 2)
            )
    kind = _operand(d, elements=INTEGERS + FLOATS)
    image, filter, out = (kind.shaped(map(sizes.__getitem__, each)) for each in labels)
    if not is_plain:
        type = f"tensor<{len(strides)}xi64>"
        op += f" {{dilations = dense<{dilations}> : {type}, strides = dense<{strides}> : {type}}}"
    _write(d, op, [d.get(image), d.get(filter)], [_output(d, out.of(_wider(d, out)), True)])


@step("linalg", "pack unpack")
def packing(d: Draft, op: str) -> None:
    """Often one undoes the other, or nearly."""
    plain = x = d.pick("tensor", range(1, 4))
    for turn in range(d.choice(1, 2, 2)):
        if not turn or d.chance(0.3):
            axes = d.permutation(x.rank)[: d.random.randint(1, x.rank)]
            tiles = [d.choice(1, 2, 2, 3, 4, x.sizes[n] or 1) for n in axes]
            order = d.permutation(x.rank) if d.chance(0.4) else ()
            spelled = [d.exactly(each) if d.chance(d.hiding / 3) else each for each in tiles]
        outer = [math.ceil(size / dict(zip(axes, tiles)).get(n, 1)) for n, size in enumerate(plain.sizes)]
        dynamic = [n for n, each in enumerate(spelled) if isinstance(each, Val)]
        hidden = plain.hidden | {axes[n] for n in dynamic} | {plain.rank + n for n in dynamic}
        packed = plain.shaped([*outer, *tiles], hidden).along(
            [*(order or range(plain.rank)), *range(plain.rank, plain.rank + len(axes))]
        )
        how = f"outer_dims_perm = {list(order)} " if order else ""
        how += f"inner_dims_pos = {list(axes)} inner_tiles = {listed(spelled)}"
        if op == "linalg.pack":
            source, like = d.get(plain, 1) if turn else x, packed
            if packed.count != plain.count or d.chance(0.15):
                how = f"padding_value({d.get(x.scalar)} : {x.element}) {how}"
        else:
            source, like = d.get(packed, 1), plain
        d.emit(f"{op} {source} {how} into {destination(d, like, False)} : {source.type} -> {like.type}", like.but())
        op = "linalg.unpack" if op == "linalg.pack" else "linalg.pack"
        d.grow(d.choice(0, 0, 0, 1))


@step("linalg", "softmax")
def softmax(d: Draft, op: str) -> None:
    x = _operand(d, range(1, 4), ["f32"])
    require(x.count, "it has no maximum")
    _write(
        d,
        f"{op} dimension({d.random.randrange(x.rank)})",
        [x],
        [_output(d, x, False)],
        f"-> {x.type}" * (x.kind == "tensor"),
        False,
    )
