"""StableHLO's tuples, control flow and calls."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.stablehlo.common import define, meaning, sample_tensor
from congrue.engine.dialects.stablehlo.layout import free, moves
from congrue.engine.ir import attributes, types
from congrue.engine.ir.forms import need
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import Type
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


define("tuple", variadic=True, takes=ANY_ELEMENT, gives=ANY_ELEMENT, infer=_tuple, work=free, sample=_sample_tuple)
define(
    "get_tuple_element",
    1,
    attributes={"index": attributes.integer("i32")},
    takes=ANY_ELEMENT,
    gives=ANY_ELEMENT,
    infer=_get_tuple_element,
    work=free,
    sample=_sample_get_tuple_element,
)


def _fixed(name: str, arity: int, effect: Effect, **description: Any) -> None:
    define_fixed(f"stablehlo.{name}", arity, effect, constant_op="stablehlo.constant", meaning=meaning, **description)


def _case_taken(op: Op, context: Context) -> int | None:
    last = len(op.regions) - 1
    index = context.number(op.operands[0]) if last else 0
    return index if index is None or 0 <= index <= last else last


def _verify_case(op: Op) -> None:
    need_selector(op)
    need(all(op.regions), "regions of one block with a terminator")


_RETURN = "stablehlo.return"
define_fixed(_RETURN, 0, Effect.WRITES, interface=Terminator())
_fixed("while", 0, Effect.NESTED, interface=While(_RETURN), canonicalize=[settle_comparisons])
_fixed("if", 1, Effect.NESTED, interface=If(_RETURN, select="stablehlo.select"))
_fixed("case", 1, Effect.NESTED, interface=Branch(_RETURN, _case_taken), verify=_verify_case)

# Deprecated, and still read by every converter: they run and fold, and no rule builds one.
_fixed("einsum", 2, Effect.TRAPS, attributes={"einsum_config": attributes.STRING}, work=moves)
_fixed("unary_einsum", 1, Effect.TRAPS, attributes={"einsum_config": attributes.STRING}, work=moves)
_fixed(
    "torch_index_select",
    2,
    Effect.TRAPS,
    attributes=dict.fromkeys(("dim", "batch_dims"), attributes.integer()),
    work=moves,
)

# None of these becomes a term, so no rule can see through one.
_fixed("optimization_barrier", 0, Effect.READS, variadic=True)
_fixed("rng_bit_generator", 1, Effect.READS, attributes={"rng_algorithm": attributes.TEXT}, work=moves)
_fixed("after_all", 0, Effect.READS, variadic=True)
_fixed("create_token", 0, Effect.READS)
_CUSTOM_CALL = {
    "call_target_name": attributes.STRING,
    "api_version": attributes.TEXT.optional("1 : i32"),
    "backend_config": attributes.TEXT.optional('""'),
    "called_computations": attributes.TEXT.optional("[]"),
    "has_side_effect": attributes.TEXT.optional("false"),
    "output_operand_aliases": attributes.TEXT.optional("[]"),
}
_fixed("custom_call", 0, Effect.WRITES, variadic=True, attributes=_CUSTOM_CALL)
_fixed("composite", 0, Effect.WRITES, variadic=True, attributes={"decomposition": attributes.SYMBOL})
