"""Elementwise ops, on scalars, vectors or tensors, and the bodies made of them."""

from collections.abc import Sequence

from congrue.engine.generation.steps.draft import FLOATS, INTEGERS, STEPS, Draft, Step, step
from congrue.engine.generation.steps.values import INDEX, Val
from congrue.engine.ops import require

_WHOLE = (*INTEGERS, "index", "i1")
_INTEGER_MIXES = "addi addi addi subi subi muli xori maxsi minui ori andi"
_FLOAT_MIXES = "addf addf subf mulf maximumf minimumf"


def _operand(d: Draft, elements: Sequence[str] = ()) -> Val:
    return _confined(d, d.pick("scalar" if d.kind == "memref" else d.kind, elements=elements))


def _confined(d: Draft, x: Val) -> Val:
    """An integer argument has every value, which leaves an analysis of ranges nothing to work with."""
    if x not in d.arguments or x.element not in ("i16", "i32", "i64", "index") or x.hidden or not d.chance(d.confining):
        return x
    if d.chance(0.6):
        return convert(d, d.fresh(x.of(d.choice("i8", "i8", "i16", "i32"))), x.element)
    return d.op(f"arith.{d.word('andi remui remsi minui')}", [x, d.constant(x, d.choice(3, 7, 100, 255, 300))], x.but())


def _partner(d: Draft, x: Val, constancy: float = 0.35) -> Val:
    return d.constant(x) if not x.hidden and d.chance(constancy) else _confined(d, d.get(x))


@step("arith", "addi subi muli andi ori xori maxsi minsi maxui minui")
def integer_binary(d: Draft, op: str) -> None:
    x = _operand(d, _WHOLE)
    may_wrap = op in ("arith.addi", "arith.subi", "arith.muli") and d.chance(0.15)
    flags = f"#arith.overflow<{d.choice('nsw', 'nuw', 'nsw, nuw')}>" if may_wrap else None
    d.op(op, [x, _partner(d, x)][:: d.choice(1, 1, -1)], x.but(), overflowFlags=flags)


@step("arith", "divsi divui remsi remui ceildivsi ceildivui floordivsi shli shrsi shrui")
def division_or_shift(d: Draft, op: str) -> None:
    x = _operand(d, _WHOLE)
    small = d.choice(1, 2, 3, 4, 7, x.width // 2, x.width - 1, *(() if ".sh" in op else (-1, -2, -3)))
    y = d.constant(x, small) if x.width > 1 and not x.hidden and d.chance(0.5) else _partner(d, x)
    d.op(op, [x, y][:: d.choice(1, 1, 1, -1)], x.but())


@step("arith", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf math.copysign powf")
def float_binary(d: Draft, op: str) -> None:
    x = _operand(d, FLOATS)
    d.op(op, [x, _partner(d, x)][:: d.choice(1, 1, -1)], x.but())


@step("arith", "negf math.absf ceil floor round roundeven trunc sqrt absi ctlz cttz ctpop")
def unary(d: Draft, op: str) -> None:
    x = _operand(d, INTEGERS if op.endswith(("absi", "ctlz", "cttz", "ctpop")) else FLOATS)
    d.op(op, [x], x.but())


@step("arith", "addui_extended mulsi_extended mului_extended")
def extended(d: Draft, op: str) -> None:
    x = _operand(d, (*INTEGERS, "i1"))
    d.op(op, [x, _partner(d, x)], x.but(), x.of("i1") if "add" in op else x.but())


def compare(d: Draft, x: Val, y: Val) -> Val:
    name, predicates = ("arith.cmpf", 16) if x.is_float else ("arith.cmpi", 10)
    return d.op(name, [x, y], x.of("i1"), predicate=d.random.randrange(predicates))


@step("arith", "cmpi cmpf")
def comparison(d: Draft, op: str) -> None:
    x = _operand(d, FLOATS if op.endswith("f") else _WHOLE)
    compare(d, *[x, _partner(d, x, 0.5)][:: d.choice(1, 1, -1)])


@step("arith", "select")
def select(d: Draft, op: str) -> None:
    x = _operand(d)
    y = _partner(d, x)
    condition = (
        compare(d, x, d.choice(y, _partner(d, x))) if d.chance(0.5) else d.get(d.choice(x, x, x.scalar).of("i1"))
    )
    d.op(op, [condition, *[x, y][:: d.choice(1, -1)]], x.but())


@step("arith", "extsi extui trunci extf truncf sitofp uitofp fptosi fptoui bitcast index_cast index_castui")
def conversion(d: Draft, op: str) -> None:
    """Often a second one leads back to the first type, or on to a third."""
    name, integers = op.removeprefix("arith."), (*INTEGERS, "i1")
    from_floats = name in ("extf", "truncf", "fptosi", "fptoui")
    x = _operand(
        d, _WHOLE if "index" in name else FLOATS if from_floats else INTEGERS + FLOATS if "bit" in name else integers
    )
    if "index" in name:
        options = [Val(each) for each in integers] if x.element == "index" else [INDEX]
    else:
        to_floats = not x.is_float if name == "bitcast" else name.endswith(("f", "fp"))
        fits = {"ext": x.width.__lt__, "tru": x.width.__gt__, "bit": x.width.__eq__}.get(name[:3], bool)
        options = [each for each in map(Val, FLOATS if to_floats else integers) if fits(each.width)]
    made = d.op(op, [x], x.of(d.choice(*options).element))
    if d.chance(0.3):
        convert(d, made, d.choice(x.element, x.element, *INTEGERS))


def convert(d: Draft, x: Val, element: str) -> Val:
    like = x.of(element)
    if x.element == element:
        return x
    if "index" in (x.element, element):
        if x.is_float or like.is_float:
            return convert(d, convert(d, x, "i32"), element)
        return d.op("arith.index_cast", [x], like)
    if x.is_float != like.is_float:
        return d.op("arith.fptosi" if x.is_float else "arith.sitofp", [x], like)
    require(x.width != like.width, "neither is wider")
    wider, narrower = ("extf", "truncf") if x.is_float else (d.word("extsi extsi extui"), "trunci")
    return d.op(f"arith.{wider if like.width > x.width else narrower}", [x], like)


def mix(d: Draft, values: Sequence[Val], element: str) -> Val:
    """A value that depends on all of these, and mostly on their order."""
    made, *rest = [convert(d, each, element) for each in values] or [d.get(Val(element))]
    for each in rest:
        name = d.word(_FLOAT_MIXES if made.is_float else _INTEGER_MIXES)
        made = d.op(f"arith.{name}", [made, each][:: d.choice(1, -1)], made.but())
    return made


def elementwise(*names: str) -> list[Step]:
    return [STEPS["arith"][f"arith.{name}"] for name in names]


@step(
    "arith",
    "index.add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu shl shrs shru and or xor",
)
def index_binary(d: Draft, op: str) -> None:
    x = d.pick("scalar", elements=["index"])
    d.op(op, [x, _partner(d, x, 0.6)][:: d.choice(1, 1, -1)], INDEX)


@step("arith", "index.cmp")
def index_comparison(d: Draft, op: str) -> None:
    x, predicate = d.pick("scalar", elements=["index"]), d.word("eq ne slt sle sgt sge ult ule ugt uge")
    y = d.number(0) if d.chance(0.3) else _partner(d, x)
    d.op(op, [x, y][:: d.choice(1, -1)], Val("i1"), pred=f"#index<cmp_predicate {predicate}>")
