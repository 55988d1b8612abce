"""The meanings of tuples, control flow and calls."""

from functools import partial

from congrue.engine.dialects.stablehlo.meanings.expectations import CUSTOM_CALLS
from congrue.engine.dialects.stablehlo.meanings.reductions import top_k
from congrue.engine.dialects.stablehlo.meanings.registry import MEANINGS, means
from congrue.engine.heads import Head
from congrue.engine.ir.types import I64
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.opaque import run_unknown
from congrue.engine.semantics.outcomes import Datum

means("tuple")(lambda m, head, *members: members)
means("get_tuple_element")(lambda m, head, members: members[head.attrs["index"]])
means("optimization_barrier")(lambda m, head, *operands: list(operands))
means("after_all", "create_token")(lambda m, head, *tokens: Array.of(I64, 0))
means("composite")(lambda m, head, *operands: m.call_function(head.attrs["decomposition"], operands))
# Its bits differ between compilers, but they are a function of the state.
means("rng_bit_generator")(lambda m, head, state: run_unknown(m, m.op, [state], True))

# How serialised programs spell ops that StableHLO lacked.
_ELEMENTWISE_CALLS = {"mhlo.erf": "chlo.erf", "mhlo.tan": "stablehlo.tan"}


@means("custom_call")
def _custom_call(m: Machine, head: Head, *operands: Datum) -> Datum:
    name = head.attrs["call_target_name"]
    expectation = CUSTOM_CALLS.get(name)
    if expectation and len(operands) == 2:
        holds = expectation(m, *operands)
        return [holds] if head.types else []
    if name in _ELEMENTWISE_CALLS and len(operands) == 1:
        return MEANINGS[_ELEMENTWISE_CALLS[name]](m, head, *operands)
    if name == "mhlo.topk" and len(operands) == 1 and len(head.types) == 2 and any(head.types[0].shape[-1:]):
        return top_k(m, *operands, head.types[0].shape[-1])
    return run_unknown(m, m.op, list(operands), m.op.get("has_side_effect") != "true" and bool(head.types))


@means("if")
def _if(m: Machine, head: Head, condition: Array) -> Datum:
    return m.branch(condition, *(partial(m.call, region) for region in m.regions))


@means("case")
def _case(m: Machine, head: Head, index: Array) -> Datum:
    """An index out of range takes the last branch."""
    regions = m.regions

    def starting_at(number: int) -> Datum:
        if number == len(regions) - 1:
            return m.call(regions[number])
        return m.branch(index.eq(number), partial(m.call, regions[number]), partial(starting_at, number + 1))

    m.defined(index, "a branch condition")
    return starting_at(0)


@means("while")
def _while(m: Machine, head: Head, *initial: Datum) -> Datum:
    (condition, body), carried = m.regions, list(initial)
    going = m.defined(m.call(condition, carried)[0], "a branch condition")
    while m.possible(going):
        with m.only(going):
            carried = m.merge(going, m.call(body, carried), carried)
            going = going & m.defined(m.call(condition, carried)[0], "a branch condition")
    return carried
