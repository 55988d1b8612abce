"""StableHLO's tuples, control flow and calls."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.stablehlo import lapack, lapack_meanings
from congrue.engine.dialects.stablehlo.branches import case_to_if, same_arms, use_condition
from congrue.engine.dialects.stablehlo.common import define, define_unbuilt, meaning_of, sample_tensor
from congrue.engine.dialects.stablehlo.expectations import CUSTOM_CALLS
from congrue.engine.dialects.stablehlo.layout import free, moves
from congrue.engine.dialects.stablehlo.region_layouts import move_layouts
from congrue.engine.dialects.stablehlo.sorting import top_k
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.forms import need
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I64, Type
from congrue.engine.ops import ANY_ELEMENT, Attrs, Effect, Sample, require
from congrue.engine.ops.interfaces import Branch, If, Terminator, While, need_selector
from congrue.engine.passes.context import Context
from congrue.engine.passes.counters import settle_comparisons

if TYPE_CHECKING:
    from random import Random

TOKEN = types.parse_type("!stablehlo.token")


def _tuple(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    for each in operands:
        is_numeric = each.kind == "tensor" and each.element.kind != "other"
        require(is_numeric or each.kind == "tuple" or each is TOKEN, "a tuple cannot hold that")
    return types.parse_type(f"tuple<{', '.join(each.text for each in operands)}>")


def _sample_tuple(random: Random, wanted: Type | None) -> Sample:
    members = wanted.members if wanted else [sample_tensor(random, None) for _ in range(random.randint(1, 2))]
    return Sample({}, members, _tuple({}, members, None))


def _get_tuple_element(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "tuple" and 0 <= attrs["index"] < len(operands[0].members), "no such element")
    return operands[0].members[attrs["index"]]


def _sample_get_tuple_element(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    members = [random.choice((type, sample_tensor(random, None))) for _ in range(random.randint(0, 2))]
    index = random.randint(0, len(members))
    members.insert(index, type)
    return Sample({"index": index}, [_tuple({}, members, None)], type)


define(
    "tuple",
    variadic=True,
    takes=ANY_ELEMENT,
    gives=ANY_ELEMENT,
    infer=_tuple,
    work=free,
    sample=_sample_tuple,
    meaning=lambda m, head, *members: members,
)
define(
    "get_tuple_element",
    1,
    attributes={"index": attributes.integer("i32")},
    takes=ANY_ELEMENT,
    gives=ANY_ELEMENT,
    infer=_get_tuple_element,
    work=free,
    sample=_sample_get_tuple_element,
    meaning=lambda m, head, members: members[head.attrs["index"]],
)


def _case_taken(op: Op, context: Context) -> int | None:
    last = len(op.regions) - 1
    index = context.number(op.operands[0]) if last else 0
    return index if index is None or 0 <= index <= last else last


def _verify_case(op: Op) -> None:
    need_selector(op)
    need(all(op.regions), "regions of one block with a terminator")


def _if(m: sem.Machine, head: Head, condition: sem.Array) -> sem.Datum:
    return m.branch(condition, *(partial(m.call, region) for region in m.regions))


def _case(m: sem.Machine, head: Head, index: sem.Array) -> sem.Datum:
    """An index out of range takes the last branch."""
    regions = m.regions

    def starting_at(number: int) -> sem.Datum:
        if number == len(regions) - 1:
            return m.call(regions[number])
        return m.branch(index.eq(number), partial(m.call, regions[number]), partial(starting_at, number + 1))

    m.defined(index, "a branch condition")
    return starting_at(0)


def _while(m: sem.Machine, head: Head, *initial: sem.Datum) -> sem.Datum:
    condition, body = m.regions

    def tested(carried: list[sem.Datum]) -> list[sem.Datum]:
        return [m.defined(m.call(condition, carried)[0], "a branch condition"), *carried]

    going, *carried = tested(list(initial))
    return m.repeat(going, lambda carried: tested(m.call(body, carried)), carried)


def _simplify_function(function: Op, context: Context) -> None:
    move_layouts(function, context)
    if "stablehlo.while" in function.names():
        from congrue.engine.raising.loops import raise_loops  # It needs NumPy, which is slow to import.

        raise_loops(function, context)


_RETURN = "stablehlo.return"
define_fixed(_RETURN, 0, Effect.WRITES, interface=Terminator())
define_unbuilt(
    "while",
    0,
    Effect.NESTED,
    _while,
    interface=While(_RETURN),
    # This one tells Enzyme how to differentiate the loop, and means nothing once that is gone.
    attributes={"enzyme.disable_mincut": attributes.UNIT},
    canonicalize=[settle_comparisons],
    function_pass=_simplify_function,
)
define_unbuilt(
    "if",
    1,
    Effect.NESTED,
    _if,
    interface=If(_RETURN, select="stablehlo.select"),
    canonicalize=[same_arms, use_condition],
    function_pass=_simplify_function,
)
define_unbuilt(
    "case",
    1,
    Effect.NESTED,
    _case,
    interface=Branch(_RETURN, _case_taken),
    verify=_verify_case,
    canonicalize=[case_to_if, same_arms],
    function_pass=_simplify_function,
)


def _token(m: sem.Machine, head: Head, *tokens: sem.Datum) -> sem.Array:
    return sem.Array.of(I64, 0)


def _random_bits(m: sem.Machine, head: Head, state: sem.Array) -> list[sem.Datum]:
    """They differ between compilers, but they are a function of the state."""
    return sem.run_unknown(m, m.op, [state], True)


def _composite(m: sem.Machine, head: Head, *operands: sem.Datum) -> list[sem.Datum]:
    return m.call_function(head.attrs["decomposition"], operands)


# How serialised programs spell ops that StableHLO lacked.
_ELEMENTWISE_CALLS = {"mhlo.erf": "chlo.erf", "mhlo.tan": "stablehlo.tan"}


def _custom_call(m: sem.Machine, head: Head, *operands: sem.Datum) -> sem.Datum:
    name = head.attrs["call_target_name"]
    expectation = CUSTOM_CALLS.get(name)
    if expectation and len(operands) == 2:
        holds = expectation(m, *operands)
        return [holds] if head.types else []
    if name in _ELEMENTWISE_CALLS and len(operands) == 1:
        return meaning_of(_ELEMENTWISE_CALLS[name])(m, head, *operands)
    if name == "mhlo.topk" and len(operands) == 1 and len(head.types) == 2 and any(head.types[0].shape[-1:]):
        return top_k(m, *operands, head.types[0].shape[-1])
    if call := lapack.read(m.op):
        return lapack_meanings.run(m, call, head, operands)
    return sem.run_unknown(m, m.op, list(operands), m.op.get("has_side_effect") != "true" and bool(head.types))


# None of these becomes a term, so no rule can see through one.
define_unbuilt("optimization_barrier", 0, Effect.READS, lambda m, head, *operands: list(operands), variadic=True)
define_unbuilt(
    "rng_bit_generator", 1, Effect.READS, _random_bits, attributes={"rng_algorithm": attributes.TEXT}, work=moves
)
define_unbuilt("after_all", 0, Effect.READS, _token, variadic=True)
define_unbuilt("create_token", 0, Effect.READS, _token)
_CUSTOM_CALL = {
    "call_target_name": attributes.STRING,
    "api_version": attributes.TEXT.optional("1 : i32"),
    "backend_config": attributes.TEXT.optional('""'),
    "called_computations": attributes.TEXT.optional("[]"),
    "has_side_effect": attributes.TEXT.optional("false"),
    "output_operand_aliases": attributes.TEXT.optional("[]"),
}
define_unbuilt("custom_call", 0, Effect.WRITES, _custom_call, variadic=True, attributes=_CUSTOM_CALL)
define_unbuilt(
    "composite", 0, Effect.WRITES, _composite, variadic=True, attributes={"decomposition": attributes.SYMBOL}
)
