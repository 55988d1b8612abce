"""Affine maps, and nests of loops whose accesses depend on each other."""

from collections.abc import Sequence

from congrue.engine.generation.steps.draft import STEPS, Draft, block, step
from congrue.engine.generation.steps.loops import arms
from congrue.engine.generation.steps.scalars import mix
from congrue.engine.generation.steps.values import INDEX, Val, commas, listed, typed, types

_LONGEST = 5  # no counter gets this far, since trips take most of the time to judge


def _expression(d: Draft, names: Sequence[str], depth: int) -> str:
    if not depth or not names:
        return d.choice(*names) if names and d.chance(0.85) else str(d.random.randint(-4, 8))
    left, number = _expression(d, names, depth - 1), d.choice(1, 2, 2, 3, 4, 4, 6, 8)
    match d.random.randrange(8):
        case 0 | 1:
            return f"({left} {d.word('+ + -')} {_expression(d, names, d.random.randrange(depth))})"
        case 2:
            return f"({left} {d.word('+ -')} {number})"
        case 3 | 4:
            return f"({left} * {d.choice(number, number, -number, -1)})"
        case 5:
            return f"({left} - ({left} {d.word('floordiv floordiv ceildiv')} {number}) * {d.choice(number, number, 2)})"
    return f"({left} {d.word('mod floordiv ceildiv')} {number})"


def _map(d: Draft, results: int, relation: str = "", limit: int | None = None) -> str:
    """A map with its operands, or with a relation a set. A limit is one more result."""
    known = [each for each in d.values if each.is_affine]
    dims = [d.recent(known) if known and d.chance(0.85) else d.unknown(-9, 9) for _ in range(d.choice(1, 1, 2))]
    symbols = [
        d.choice(d.unknown(1, 6), d.unknown(-9, 9), d.number(d.random.randint(-3, 8))) for _ in range(d.choice(0, 1, 2))
    ]
    names = [*(f"d{n}" for n in range(len(dims))), *(f"s{n}" for n in range(len(symbols)))]
    head = f"({commas(names[: len(dims)])})[{commas(names[len(dims) :])}]"
    parts = [_expression(d, names, d.choice(0, 1, 1, 2, 2, 3)) for _ in range(results)]
    if symbols and not relation and d.chance(0.25):
        parts[0] = (
            f"({parts[0]} {d.word('* mod floordiv ceildiv')} s0) {d.word('+ mod floordiv *')} {d.word('s0 s0 2')}"
        )
    parts += [] if limit is None else [str(limit)]
    if relation:
        text = f"affine_set<{head} : ({commas(f'{each} {d.word(relation)} 0' for each in parts)})>"
    else:
        text = f"affine_map<{head} -> ({commas(parts)})>"
    return f"{text}({commas(dims)})[{commas(symbols)}]"


@step("affine", "apply min max")
def apply(d: Draft, op: str) -> None:
    is_apply = op == "affine.apply"
    d.emit(f"{op} {_map(d, 1 if is_apply else d.choice(1, 2, 2, 3))}", INDEX.but(is_affine=is_apply or not d.depth))


@step("affine", "delinearize_index linearize_index")
def linearization(d: Draft, op: str) -> None:
    """Often one undoes the other, or nearly."""
    basis = [d.choice(1, 2, 2, 3, 4, 6) for _ in range(d.choice(1, 2, 2, 3, 4))]
    count, parts = Val("", sizes=tuple(basis)).count, [d.index(each) for each in basis]
    whole = d.index(count) if d.chance(0.3) else d.unknown(0, count - 1)
    for _ in range(d.choice(1, 2, 2, 3)):
        is_bounded = d.chance(0.6)
        spelled = commas(d.exactly(each) if d.chance(d.hiding / 2) else each for each in basis[not is_bounded :])
        if op == "affine.linearize_index":
            is_disjoint = all(0 < each.below <= size for each, size in zip(parts, basis)) and d.chance(0.6)
            whole = d.emit(f"{op} {'disjoint ' * is_disjoint}{listed(parts)} by ({spelled}) : index", INDEX)
            op = "affine.delinearize_index"
        else:
            likes = [INDEX.but(below=each) for each in basis]
            d.emit(f"{op} {whole} into ({spelled}) : {types(likes)}", *likes)
            parts, op = d.values[-len(basis) :], "affine.linearize_index"
        if d.chance(0.5):
            at = d.random.randrange(len(basis))
            basis[at : at + 2] = d.choice(
                basis[at : at + 2][::-1], [d.choice(2, 3, 4), *basis[at : at + 2]], [basis[at] * 2]
            )
            parts = [*parts, *(d.index(each) for each in basis[len(parts) :])][: len(basis)]


def _buffer(d: Draft) -> Val:
    """A program has few, so that its accesses meet. One may be local, which frees a pass to drop its stores."""
    known = list(dict.fromkeys(each for each in d.shared if each.kind == "memref"))
    if known and d.chance(0.3 + 0.18 * len(known)):
        return d.choice(*known)
    like = Val(d.elements[0], "memref", d.choice((1,), (), *[(2 * _LONGEST + 2,)] * 4, *[(_LONGEST + 2,) * 2] * 4))
    if not d.chance(0.3):
        return d.fresh(like)
    with d.at_top():
        made = d.emit(f"memref.{d.word('alloc alloc alloca')}() : {like.type}", like)
        counters = [d.named(INDEX) for _ in like.sizes]
        text = f"affine.store {d.constant(like.scalar)}, {made}{listed(counters)} : {like.type}"
        for counter, size in zip(counters, like.sizes):
            text = f"affine.for {counter} = 0 to {size} {block([text])}"
        d.emit(text)
    return d.share(made)


def _subscript(d: Draft, size: int, usual: Val | None) -> str:
    counters = [each for each in d.values if each.is_affine and each.below]
    if not counters or d.chance(0.08):
        return str(d.choice(0, d.random.randrange(size)))
    i, j = usual if usual and d.chance(0.75) else d.choice(*counters), d.choice(*counters)
    top, shift = i.below - 1, d.choice(1, 1, 2)
    text, highest = d.choice(
        *[(f"{i}", top)] * 10,
        *[(f"{i} + {shift}", top + shift)] * 4,
        (f"{i} * 2", 2 * top),
        (f"{i} * 2 + 1", 2 * top + 1),
        (f"{i} + {j}", top + j.below - 1),
        (f"{top} - {i}", top),
        (f"{i} floordiv 2", top // 2),
        (f"{i} mod {shift + 1}", shift),
        (f"{i} + symbol({d.unknown(0, 1)})", top + 1),
    )
    return text if highest < size else f"({text}) mod {size}"


def _access(d: Draft, is_load: bool = False) -> tuple[Val, str]:
    x = d.recent(d.written) if is_load and d.written and d.chance(0.6) else _buffer(d)
    counters: list[Val | None] = [*[None] * x.rank, *(each for each in d.values if each.is_affine and each.below)]
    return x, f"{x}{listed(_subscript(d, size, usual) for size, usual in zip(x.sizes, counters[-x.rank :]))} : {x.type}"


@step("affine", "load")
def load(d: Draft, op: str) -> Val:
    x, access = _access(d, is_load=True)
    return d.emit(f"{op} {access}", x.scalar)


@step("affine", "store")
def store(d: Draft, op: str) -> None:
    x, access = _access(d)
    terms = [load(d, "affine.load") for _ in range(d.choice(0, 1, 1, 1, 2))]
    terms += [d.emit(f"affine.load {access}", x.scalar)] if d.chance(0.25) else []
    terms += [d.recent(d.values)] if d.values[-1].kind == "scalar" and d.chance(0.3) else []
    d.emit(f"{op} {mix(d, [each for each in terms if each.kind == 'scalar'], x.element)}, {access}")
    d.written.append(x)


def _range(d: Draft) -> tuple[str, Val]:
    """The loops of a program often have one range, as fusion wants."""
    low, high = (
        (0, min(max(d.sizes) + 1, _LONGEST))
        if d.chance(0.55)
        else (d.choice(0, 0, 1, 2, 3), d.random.randint(1, _LONGEST))
    )
    start, end = str(low), str(high)
    outer = [each for each in d.values if each.is_affine and 0 < each.below <= _LONGEST]
    if d.chance(0.3):
        other = d.recent(outer) if outer and d.chance(0.6) else d.unknown(0, high)
        operand = f"(d0) -> ({{}})>({other})"
        start, end = d.choice(
            (start, f"min affine_map<{operand.format(f'd0, {high}')}"),
            (start, f"min affine_map<{operand.format(f'd0 + 2, {high}')}"),
            (f"affine_map<{operand.format('d0')}", end),
            (f"max affine_map<{operand.format(f'd0 - 1, {low}')}", end),
            (start, f"affine_map<{operand.format('d0')}"),
            (f"affine_map<{operand.format('d0')}", f"affine_map<{operand.format(f'd0 + {d.choice(1, 2, 3)}')}"),
        )
        high = high if end == str(high) or end.startswith("min") else other.below + 2
    elif d.chance(0.2):
        end = d.choice(str(d.unknown(-3, high)), f"min {_map(d, 1, limit=high)}")
    return f"{start} to {end} step {d.choice(1, 1, 1, 1, 1, 2, 3)}", d.named(INDEX.but(below=high, is_affine=True))


@step("affine", "for")
def loop(d: Draft, op: str) -> None:
    for _ in range(1 if d.depth else d.choice(1, 2, 2, 2, 3)):
        bounds, counter = _range(d)
        inits = [d.get(Val(d.elements[0])) for _ in range(d.choice(0, 0, 0, 0, 0, 1, 1, 2))]
        arguments = [d.named(each.but()) for each in inits]
        with d.region(counter, *arguments) as lines:
            start = len(d.values)
            if d.depth < 2 and d.chance(0.45):
                loop(d, op)
            if len(lines) == 0 or d.chance(0.25):
                d.grow(d.choice(1, 1, 2), [*d.steps, *[STEPS["affine"]["affine.store"]] * 2 * len(d.steps)])
            loose = [each for each in d.loose(start) if each.kind == "scalar"]
            if loose and not inits:
                x, access = _access(d)
                d.emit(f"affine.store {mix(d, loose, x.element)}, {access}")
                d.written.append(x)
            results = [
                mix(d, [each, *(loose or [load(d, "affine.load")])], each.element)
                if d.chance(0.7)
                else d.choice(counter if each.element == "index" else each, *arguments, *inits)
                for each in arguments
            ]
            d.emit(f"affine.yield {typed(results)}")
        state = (
            f"iter_args({commas(f'{a} = {b}' for a, b in zip(arguments, inits))}) -> ({types(inits)})" if inits else ""
        )
        d.emit(f"{op} {counter} = {bounds} {state} {block(lines)}", *(each.but() for each in inits))


@step("affine", "if")
def branch(d: Draft, op: str) -> None:
    likes = [Val(d.elements[0])] * d.choice(0, 0, 1)
    condition = _map(d, d.choice(1, 1, 2), ">= >= >= ==")
    regions = arms(d, likes, 2 if likes else d.choice(1, 2), "affine.yield")
    d.emit(f"{op} {condition} {f'-> {types(likes)}' * len(likes)} {' else '.join(regions)}", *likes)


@step("affine", "parallel")
def parallel(d: Draft, op: str) -> None:
    counters = [d.named(INDEX.but(below=d.random.randint(1, _LONGEST), is_affine=True)) for _ in range(d.choice(1, 2))]
    target = d.argument(Val(d.elements[0], "memref", tuple(each.below for each in counters)))
    kinds = "maximumf minimumf" if target.is_float else "addi addi muli andi ori"
    likes = [target.scalar] * d.choice(0, 1)
    with d.region(*counters) as lines:
        value = mix(d, [load(d, "affine.load"), *counters], target.element)
        d.emit(f"affine.store {value}, {target}{listed(counters)} : {target.type}")
        d.emit(f"affine.yield {typed([value][: len(likes)])}")
    starts, strides = (commas(d.choice(*options) for _ in counters) for options in ((0, 0, 1, 2), (1, 1, 2, 3)))
    ends = commas(f"symbol({d.unknown(0, each.below)})" if d.chance(0.3) else each.below for each in counters)
    total = f'reduce ("{d.word(kinds)}") -> ({target.element})' * len(likes)
    d.emit(f"{op} ({commas(counters)}) = ({starts}) to ({ends}) step ({strides}) {total} {block(lines)}", *likes)
