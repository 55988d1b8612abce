"""Edits that take functions, ops, regions, results and arguments away. Each kind lists those that a draft allows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.segments import erase_operands
from congrue.engine.ir.text import split
from congrue.engine.ops.interfaces import ConditionalJump, Jump
from congrue.engine.passes.context import declared
from congrue.engine.reduction.drafts import Draft, is_function

type Edit = Callable[[], object]


def _entries(draft: Draft) -> list[Op]:
    """The functions whose type may change, since nothing names them."""
    named = draft.named()
    return [op for op in draft.ops if is_function(op) and (op.get("sym_name") or "")[1:-1] not in named]


def _returns(function: Op) -> list[Op]:
    return [block.ops[-1] for block in function.regions[0] if block.ops and block.ops[-1].name.endswith("return")]


def _body(draft: Draft) -> list[Op]:
    return [op for op in draft.ops if not op.get("sym_name") and not draft.is_last(op)]


def _is_constant(op: Op) -> bool:
    return "const" in op.name and not op.operands


def unused_symbols(draft: Draft) -> Iterator[Edit]:
    named = draft.named()
    for op in draft.ops:
        name = op.get("sym_name")
        if name[1:-1] not in named if name else op.name.endswith("module"):
            yield partial(draft.put, op, [])


def early_returns(draft: Draft) -> Iterator[Edit]:
    """Return what an op gives, and drop all after it. The places double, so a long function takes few tries."""

    def end_at(function: Op, place: int) -> None:
        block = function.regions[0][0]
        end, kept = block.ops[-1], block.ops[: place + 1]
        draft.release(value for op in block.ops for value in op.results)
        block.ops, end.operands = [*kept, end], list(kept[-1].results)
        draft.retype(function, [each.type for each in end.operands])

    for function in _entries(draft):
        ops = function.regions[0][0].ops[:-1] if len(function.regions[0]) == 1 else []
        places = [place for place, op in enumerate(ops[:-1]) if op.operands or op.regions]
        steps = [1 << power for power in range(len(places).bit_length())]
        for number in sorted({*(step - 1 for step in steps), *(len(places) - step for step in steps)}):
            yield partial(end_at, function, places[number])


def results(draft: Draft) -> Iterator[Edit]:
    def drop(function: Op, place: int) -> None:
        for end in _returns(function):
            draft.release(end.operands[place : place + 1])
            erase_operands(end, [place])
            draft.retype(function, [each.type for each in end.operands])

    for function in _entries(draft):
        count = max((len(end.operands) for end in _returns(function)), default=0)
        yield from (partial(drop, function, place) for place in reversed(range(count)))


def unused_arguments(draft: Draft) -> Iterator[Edit]:
    def drop(function: Op, value: Value) -> None:
        arguments = function.regions[0][0].arguments
        if attributes := function.get("arg_attrs"):
            kept = (text for text, each in zip(split(attributes[1:-1]), arguments) if each is not value)
            function.set("arg_attrs", f"[{', '.join(kept)}]")
        arguments.remove(value)
        draft.retype(function)

    used = draft.used()
    for function in _entries(draft):
        yield from (partial(drop, function, each) for each in function.regions[0][0].arguments if each not in used)


def ops(draft: Draft) -> Iterator[Edit]:
    """Drop an op. Where its results are used, new arguments stand in."""
    used, entries = draft.used(), _entries(draft)

    def drop(op: Op) -> None:
        if draft.is_present(op):
            function = draft.function_around(op)
            needed = [each for each in op.results if each in used and function]
            draft.substitute({each: draft.new_argument(function, each.type) for each in needed if function}, function)
            draft.put(op, [])

    for op in _body(draft):
        if used.isdisjoint(op.results) or (draft.function_around(op) in entries and not _is_constant(op)):
            yield partial(drop, op)


def bypasses(draft: Draft) -> Iterator[Edit]:
    """Use one of an op's operands in place of its result, or one argument in place of another."""

    def bypass(op: Op, place: int) -> None:
        if draft.is_present(op):
            draft.substitute({op.results[0]: op.operands[place]}, draft.function_around(op))
            draft.put(op, [])

    for op in _body(draft):
        fitting = {each: place for place, each in enumerate(op.operands) if [each.type] == [r.type for r in op.results]}
        yield from (partial(bypass, op, place) for place in fitting.values())
    used = draft.used()
    for function in _entries(draft):
        first: dict[object, Value] = {}
        for value in filter(used.__contains__, function.regions[0][0].arguments):
            if first.setdefault(value.type, value) is not value:
                yield partial(draft.substitute, {value: first[value.type]}, function)


def regions(draft: Draft) -> Iterator[Edit]:
    """Put the ops of a region in the place of the op: a loop runs once, and a branch is taken."""

    def unwrap(op: Op, block: Block, function: Op, starts_at_operand: bool) -> None:
        *inner, end = block.ops
        # What a loop carries comes last among both its operands and its block's arguments.
        carried = dict(zip(block.arguments[::-1], op.operands[::-1][: len(op.results)]))
        for value in block.arguments:
            fitting = [each for each in (carried.get(value), *op.operands[:starts_at_operand]) if each]
            given = next((each for each in fitting if each.type is value.type), None)
            draft.substitute({value: given or draft.new_argument(function, value.type)}, function)
        yielded = end.operands[len(end.operands) - len(op.results) :]
        if [each.type for each in yielded] == [each.type for each in op.results]:
            draft.substitute(dict(zip(op.results, yielded)), function)
        else:
            draft.substitute({each: draft.new_argument(function, each.type) for each in op.results}, function)
            for last in _returns(function):  # so that what the region computes is still seen
                last.operands = [*last.operands, *end.operands]
                draft.retype(function, [each.type for each in last.operands])
        draft.put(op, inner)

    for op in _body(draft):
        blocks = [region[0] for region in op.regions if len(region) == 1 and region[0].ops]
        for block in blocks if (function := draft.function_around(op)) else ():
            assert function
            yield from (
                partial(unwrap, op, block, function, each) for each in (True, False)[: 1 + bool(block.arguments)]
            )


def calls(draft: Draft) -> Iterator[Edit]:
    """Inline a callee of one block at its only call."""

    def inline(op: Op, callee: Op) -> None:
        *inner, end = (block := callee.regions[0][0]).ops
        draft.substitute(dict(zip(block.arguments, op.operands)), callee)
        draft.substitute(dict(zip(op.results, end.operands)))
        draft.put(op, inner)
        draft.put(callee, [])

    for callee in filter(is_function, draft.ops):
        users = [op for op in draft.ops if op.get("callee") == "@" + (callee.get("sym_name") or "")[1:-1]]
        if len(users) == len(callee.regions[0]) == 1 and draft.function_around(users[0]) is not callee:
            yield partial(inline, users[0], callee)


def carried_values(draft: Draft) -> Iterator[Edit]:
    """Drop one of the results of an op with regions, with what it starts as and what is yielded for it."""
    used = draft.used()

    def drop(op: Op, result: Value) -> None:
        back = op.results.index(result) - len(op.results)
        blocks = [region[0] for region in op.regions if region and region[0].ops]
        if any(len(block.arguments) >= -back for block in blocks) and len(op.operands) >= -back:
            start = op.operands[back]
            erase_operands(op, [len(op.operands) + back])
            inner = [block.arguments.pop(back) for block in blocks if len(block.arguments) >= -back]
            draft.substitute(dict.fromkeys([result, *inner], start))
            draft.release([start])
        for end in (block.ops[-1] for block in blocks if len(block.ops[-1].operands) >= -back):
            draft.release([end.operands[back]])
            erase_operands(end, [len(end.operands) + back])
        op.results.remove(result)

    for op in _body(draft):
        if op.regions and (len(op.results) > 1 or used.isdisjoint(op.results)):
            yield from (partial(drop, op, each) for each in op.results)


def branches(draft: Draft) -> Iterator[Edit]:
    """Always take one edge of a branch, or join a block to the only one that leads to it."""

    def take(op: Op, name: str, target: Block, values: Sequence[Value]) -> None:
        region = next(each for each in draft.owner(op).regions if target in each)
        draft.put(op, [Op(name, values, successors=[target])])
        reached = [region[0]]
        for block in reached:
            reached += [each for each in dict.fromkeys(block.ops[-1].successors) if each not in reached]
        region[:] = [block for block in region if block in reached]

    def join(op: Op, target: Block) -> None:
        next(each for each in draft.owner(op).regions if target in each).remove(target)
        draft.put(op, target.ops)
        draft.substitute(dict(zip(target.arguments, op.operands)))

    edges = [block for op in draft.ops for block in op.successors]
    for op in draft.ops:
        jump = declared(op) if op.successors else None
        if isinstance(jump, ConditionalJump):
            for target, span in zip(op.successors, jump.spans(op)):
                yield partial(take, op, jump.jump, target, [op.operands[each] for each in span])
        elif isinstance(jump, Jump) and edges.count(target := op.successors[0]) == 1 and op not in target.ops:
            yield partial(join, op, target)
