"""Which ops of a pair may round otherwise than they are run, as far as the programs' text says."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import F32
from congrue.engine.ops import Accumulation
from congrue.engine.verification.programs import Program, meant_name

INEXACT = frozenset({"reassoc", "arcp", "contract", "afn"})

ADDS = frozenset({"addf", "subf", "add", "sub", "subtract", "fma"})
MULTIPLIES = frozenset({"mulf", "mul", "multiply", "fma", "square"})
DIVIDES = frozenset({"divf", "divide", "reciprocal", "rsqrt"})
FUNCTIONS = frozenset(
    """sqrt rsqrt cbrt exp exp2 expm1 exponential exponential_minus_one log log2 log10 log1p log_plus_one logistic powf
    fpowi power sin cos tan sine cosine sinh cosh tanh asin acos atan atan2 asinh acosh atanh erf erfc erf_inv lgamma
    """.split()  # noqa: SIM905
)
NARROWS = frozenset({"truncf", "convert"})
ROUNDING = ADDS | MULTIPLIES | DIVIDES | FUNCTIONS
CONTRACTIONS = ("stablehlo.dot", "stablehlo.dot_general", "stablehlo.convolution", "stablehlo.dynamic_conv")
REACH = {"reassoc": ROUNDING, "arcp": DIVIDES, "contract": ADDS | MULTIPLIES, "afn": FUNCTIONS}

# The bits of an f32 operand that a back end keeps at the least.
_BITS = {"DEFAULT": 8, "HIGH": 16, "HIGHEST": 24}
COARSEST, EXACT = _BITS["DEFAULT"], _BITS["HIGHEST"]

_MULTIPLYING = ("dot", "conv", "mat", "contract", "outerproduct", "einsum")
_ACCUMULATING = ("reduce", "dot", "conv", "mat", "generic", "contract", "for", "while", "parallel", "scatter", "br")
_BINARY = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf")
_CASTS = NARROWS | {"extf"}
_JOINT = frozenset({"reassoc", "contract"})  # these act on two ops together


def short_name(name: str) -> str:
    return meant_name(name).rpartition(".")[2]


def promised_bits(head: Head) -> int:
    """How many bits of its operands a product keeps on any back end, beyond the rounding that it is run with."""
    if not any(F32 in (each.element, *each.element.members) for each in head.operand_types[:2]):
        return EXACT
    if algorithm := dict(sum(head.annotations or (), ())).get("algorithm"):
        return COARSEST if "allow_imprecise_accumulation = true" in algorithm else EXACT
    return min(_BITS[each] for each in head.attrs["precision_config"] or ["DEFAULT"])


@dataclass(frozen=True)
class Tolerances:
    inexact: frozenset[str]  # the source's permissions that change rounding
    taken: frozenset[str] = frozenset()  # the target's own flags, where the source does not have them throughout
    solitary: Mapping[Op, frozenset[str]] = field(default_factory=dict)  # flags that no neighbour shares
    is_partial: bool = False  # only some of the source's ops are free, so some results must stay as they are
    is_coarse: bool = False  # the products' precisions differ, so a back end that takes them at their word is tried too
    fused: frozenset[Op] = frozenset()  # products that are summed, where the target may have a contraction for both

    @staticmethod
    def of(source: Program, target: Program, allow: frozenset[str]) -> Tolerances:
        ours, theirs = _products(source), _products(target)
        is_coarse = bool(ours and theirs) and ours != theirs and max(ours)[0] > min(theirs)[0]
        inexact = _usable(source.flags | allow, source, target)
        added = _usable(target.flags - source.flags - allow, target)
        own, fused = inexact - allow, frozenset(_summed_products(source, bool(theirs)))
        solitary = dict.fromkeys(
            _final_roundings(target) if "contract" in target.flags else (), frozenset({"contract"})
        )
        if not own:
            return Tolerances(inexact, added, solitary, is_coarse=is_coarse, fused=fused)
        for flag in own & _JOINT:
            for op in (*_solitary(source, flag), *_solitary(target, flag)):
                solitary[op] = solitary.get(op, frozenset()) | {flag}
        partial = {
            flag
            for flag in own
            for op in source.ops
            if short_name(op.name) in REACH[flag] and _is_float(op)
            if flag not in _flags(source, op) - solitary.get(op, frozenset())
        }
        taken = added | (target.flags & partial)
        return Tolerances(inexact, taken, solitary, bool(partial) and not inexact & allow, is_coarse, fused)


def lowers_reciprocal_root(source: Program, target: Program) -> bool:
    """Whether the target has a square root for an `rsqrt` of the source. Back ends without the instruction divide."""
    if not any(name.endswith("rsqrt") for name in source.names):
        return False
    ours, theirs = (Counter(map(short_name, each.names)) for each in (source, target))
    return theirs["rsqrt"] < ours["rsqrt"] and theirs["sqrt"] > ours["sqrt"]


def _products(program: Program) -> list[tuple[int, ...]]:
    """The bits that each product promises, and to identify it, a mask of the parameters behind each operand."""
    if not any(name in CONTRACTIONS for name in program.names):
        return []
    behind, found = {each: 1 << number for number, each in enumerate(program.parameters)}, []
    for op in program.ops:
        masks = [behind.get(each, 0) for each in op.operands]
        behind.update(dict.fromkeys(op.results, reduce(or_, masks, 0)))
        if op.name in CONTRACTIONS and (head := program.scope.decoder.meant(op)):
            found.append((promised_bits(head), *masks))
    return found


def _summed_products(program: Program, may_contract: bool) -> Iterator[Op]:
    """The products that feed a sum. They may become a contraction, whose products need not be rounded."""
    summed: set[Value] = set()
    for op in reversed(program.ops):
        head = program.scope.decoder.head(op)
        if (may_contract and op.name == "stablehlo.reduce") or (head and head.accumulation is Accumulation.SUM):
            summed.update(op.operands[:1])
        elif not summed.isdisjoint(op.results):
            if op.name in ("stablehlo.multiply", "arith.mulf"):
                yield op
            elif short_name(op.name) not in ROUNDING | NARROWS and op.name not in CONTRACTIONS:
                summed.update(op.operands)


def _final_roundings(program: Program) -> Iterator[Op]:
    """The narrowing casts that no other cast undoes, so that `contract` cannot leave them out."""
    recast = {each for op in program.ops if short_name(op.name) in _CASTS for each in op.operands}
    return (op for op in program.ops if short_name(op.name) in NARROWS and recast.isdisjoint(op.results))


def _usable(flags: frozenset[str], *programs: Program) -> frozenset[str]:
    """The inexact permissions that have something to act on: one addition alone cannot be regrouped.

    `arcp` needs a division in the first program.
    """
    if not flags & INEXACT:
        return frozenset()
    spoken = [[short_name(name) for name in program.names] for program in programs]
    names_used = {word for each in spoken for word in each}
    accumulates = any(part in word for word in names_used if word != "broadcast_in_dim" for part in _ACCUMULATING)
    is_free = any(each.factorises or any(head.accumulation for head in each.heads) for each in programs)
    multiplies = names_used & MULTIPLIES or any(part in word for word in names_used for part in _MULTIPLYING)
    holds = {
        "reassoc": accumulates or is_free or any(sum(word in ROUNDING for word in each) > 1 for each in spoken),
        "contract": ((accumulates or names_used & ADDS) and multiplies) or names_used & NARROWS,
        "arcp": DIVIDES.intersection(spoken[0]),
        "afn": names_used & FUNCTIONS,
    }
    return frozenset(flag for flag in flags & INEXACT if holds[flag])


def _flags(program: Program, op: Op) -> frozenset[str]:
    head = program.scope.decoder.meant(op)
    return head.flags if head else frozenset()


def _is_float(op: Op) -> bool:
    return any(each.type.element.kind in ("float", "complex") for each in op.results)


def _solitary(program: Program, flag: str) -> Iterable[Op]:
    """The ops with this flag that neither feed nor are fed by another: one alone has nothing to be regrouped with."""
    outside = program.function  # stands for memory, calls, and whatever regions pass on
    flagged = [op for op in program.ops if short_name(op.name) in ROUNDING and flag in _flags(program, op)]
    fed: dict[Value, set[Op]] = {value: {op} for op in flagged for value in op.results}
    feeders: dict[Op, set[Op]] = {op: set() for op in (outside, *flagged)}
    returns = {block.ops[-1] for block in outside.regions[0] if not block.ops[-1].successors}
    fed.update((each, set()) for each in program.parameters)
    for op in program.ops:
        reaching = set().union(*(fed.get(each, {outside}) for each in op.operands if not each.type.is_integer))
        if op in feeders:
            feeders[op] |= reaching
        elif op.regions or "call" in op.name or not op.results or any(v.type.kind == "memref" for v in op.operands):
            feeders[outside] |= set() if op in returns else reaching - {outside}
        else:
            fed.update((each, set() if _rounds(program, op) else reaching) for each in op.results)
    entered = [op for op in flagged if outside in feeders[op]]
    joined = {each for op in flagged if feeders[op] - {outside} for each in (op, *feeders[op])}
    joined |= {*entered, *feeders[outside]} if entered and feeders[outside] else set()
    return [op for op in flagged if op not in joined and meant_name(op.name) in _BINARY]


def _rounds(program: Program, op: Op) -> bool:
    """Whether the op rounds. A product with 1, or a sum with 0, does not."""
    heads = (program.scope.decoder.meant(each.op) for each in op.operands if each.op)
    constants = [head.constant.value for head in heads if head and head.constant]
    return short_name(op.name) in ROUNDING and not any(
        each in ((0,) if short_name(op.name) in ADDS else (1, -1)) for each in constants
    )
