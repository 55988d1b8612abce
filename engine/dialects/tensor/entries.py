"""What the entries of the `tensor` ops share: their defaults, costs, checks and samples."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine import semantics as sem
from congrue.engine.heads import Body, Head
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import INDEX, Shape, Type
from congrue.engine.ops import ANY_ELEMENT, Effect, IllTyped, Payload, Sample, Work, require, size_in_bytes

if TYPE_CHECKING:
    from random import Random


# A copy prices all dynamic shapes alike and above most static ones, so that hiding a size never looks like a saving.
_DYNAMIC_ELEMENTS = 1 << 24
BODY = [Payload("body", "tensor.yield", combines=False)]


def define(
    name: str,
    arity: int,
    infer: Callable[..., Type],
    sample: Callable[..., Sample | None] | None,
    meaning: Callable[..., sem.Array] | None,
    work: Callable[[Head], Work],
    **description: Any,
) -> None:
    description = {"effect": Effect.TRAPS, "gives": ANY_ELEMENT, "constant_type": _index_constant, **description}
    run = meaning and partial(_on_scalars, meaning)
    ops.define(f"tensor.{name}", arity, infer=infer, sample=sample, meaning=run, work=work, **description)


def require_scalars(head: Head) -> None:
    """The interpreter has no value for a tensor of vectors."""
    for type in (*head.types, *head.operand_types):
        if type.element.is_shaped:
            raise sem.CannotRun(f"{head.op.name} has no meaning on {type}")


def _on_scalars(meaning: Callable[..., sem.Array], m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    require_scalars(head)
    return meaning(m, head, *operands)


def _index_constant(position: int, operands: Sequence[Type | None], wanted: Type | None) -> Type | None:
    return INDEX if position else None


def priced_bytes(type: Type) -> int:
    return size_in_bytes(type) if type.is_static else _DYNAMIC_ELEMENTS * size_in_bytes(type.element)


def view(head: Head) -> Work:
    return Work()


def copies_result(head: Head) -> Work:
    return Work(bytes=2 * priced_bytes(head.type))


def copies_source(head: Head) -> Work:
    return Work(bytes=2 * priced_bytes(head.operand_types[0]))


def require_tensor(type: Type | None) -> Type:
    if type is None or type.kind != "tensor":
        raise IllTyped("expected a tensor")
    return type


def require_ranked(type: Type | None) -> Type:
    tensor = require_tensor(type)
    require(tensor.is_ranked, "expected a ranked tensor")
    return tensor


def require_indices(operands: Sequence[Type], count: int) -> None:
    require(len(operands) == count and all(each is INDEX for each in operands), f"expected {count} indices")


def require_sizes(sizes: Sequence[int | None]) -> None:
    require(all(size is None or size >= 0 for size in sizes), "a size is negative")


def require_yields(body: Body, result: Type) -> None:
    require(isinstance(body, Body), "expected a region")
    arguments = body.block.arguments
    require_indices([each.type for each in arguments[: len(arguments) - body.captures]], len(result.shape))
    require([each.type for each in body.block.ops[-1].operands] == [result.element], "the region yields another type")


# A sample picks a static use and then hides some of its numbers, so that there are inputs on which it is defined.


def sample_ranked(random: Random, wanted: Type | None = None, least_rank: int = 0) -> Type:
    type = sampling.tensor(random, wanted, dynamic=True, least_rank=least_rank)
    if type is None:
        raise IllTyped("expected a ranked tensor")
    return type


def sample_any(random: Random, wanted: Type | None = None) -> Type:
    """Unranked too."""
    if wanted is None and random.random() < 0.2:
        return types.tensor(None, sampling.element(random))
    return wanted if wanted and not wanted.is_ranked else sample_ranked(random, wanted)


def dynamic_operands(*lists: Sequence[int | None]) -> list[Type]:
    return [INDEX] * sum(entries.count(None) for entries in lists)


def blurred(random: Random, entries: Sequence[int]) -> Shape:
    chance = random.choice((0, 0, 0, 0.5))
    return tuple(None if random.random() < chance else each for each in entries)


def sample_body(random: Random, result: Type) -> tuple[Body, list[Type]]:
    """A region that yields a captured value, a constant, or something that depends on the position."""
    element, position = result.element, [Value(INDEX) for _ in result.shape]
    captured = [Value(element)]
    ops = []
    kind = random.choice(("captured", "captured", "constant", "varying"))
    if kind == "constant":
        captured = []
        ops.append(Op("arith.constant", (), [element], (("value", Constant.of(element, random.randint(0, 1)).text),)))
    elif kind == "varying" and position:
        captured.append(Value(element))
        pair = [random.choice(position), random.choice(position)]
        if pair[0] is pair[1]:
            ops.append(Op("arith.constant", (), [INDEX], (("value", "1 : index"),)))
            pair[1] = ops[0].results[0]
        ops.append(Op("arith.cmpi", pair, [types.I1], (("predicate", "2 : i64"),)))
        ops.append(Op("arith.select", [ops[-1].results[0], *captured], [element]))
    ops.append(Op("tensor.yield", list(ops[-1].results if ops else captured)))
    return Body(Block(position + captured, ops), len(captured)), [value.type for value in captured]
