"""Terms: what rules match and build. A helper that a guard calls is given these."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from congrue.engine.heads import Head, build_op, constant_head, intern_head, make_head
from congrue.engine.ir import attributes
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import INDEX_WIDTH, Type
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import Attrs, IllTyped, OpDef, Work, lookup, never_built, require


def _result_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "results" and 0 <= attrs["index"] < len(operands[0].members))
    return operands[0].members[attrs["index"]]


# Neither is ever printed: a leaf is a value that the e-graph cannot look into, and a result picks one of several.
LEAF = OpDef("leaf", infer=never_built, work=lambda _: Work())
RESULT = OpDef("result", 1, attributes={"index": attributes.integer()}, infer=_result_type, work=lambda _: Work())


class Term:
    """An op applied to terms. Compare terms with `is`.

    A plain term is a draft, such as a right side before the e-graph takes it in. It never changes but for its `facts`.
    """

    __slots__ = ("args", "facts", "head", "key")
    is_draft: bool = True

    def __init__(self, head: Head, args: tuple[Term, ...] = ()) -> None:
        self.head = head
        self.key = head.key  # the op's name, "const", "leaf", or "" for an op that no rule matches
        self.args = args
        self.facts: dict[Any, Any] | None = None  # what analyses have worked out

    @property
    def forms(self) -> tuple[Term, ...]:
        """The terms that are known to equal it, itself first."""
        return (self,)

    @property
    def type(self) -> Type:
        return self.head.type

    @property
    def attrs(self) -> Attrs:
        return self.head.attrs

    @property
    def constant(self) -> Constant | None:
        return self.head.constant

    def __repr__(self) -> str:
        return f"<{self.head}>"


def leaf(type: Type) -> Term:
    return Term(intern_head(LEAF, {}, (), type))


def term(name: str, *args: Term, type: Type | None = None, **attrs: Any) -> Term:
    """A new op on terms, its type inferred unless given. Raises IllTyped."""
    op = RESULT if name == "result" else lookup(name)
    if op is None:
        raise IllTyped(f"unknown op {name}")
    return Term(make_head(op, attrs, [arg.head.type for arg in args], type), args)


def pick(whole: Term, position: int) -> Term:
    """One of an op's several results."""
    return term("result", whole, index=position)


def constant(type: Type, value: Any, op_name: str = "arith.constant") -> Term:
    if value.__class__ is int:
        return Term(_integer_head(type, value, op_name))
    return Term(constant_head(value if isinstance(value, Constant) else Constant.of(type, value), op_name))


@cached_for_run(1 << 12)
def _integer_head(type: Type, value: int, op_name: str) -> Head:
    return constant_head(Constant.of(type, value), op_name)


def postorder(roots: Sequence[Term], done: Callable[[Term], bool] = lambda _: False) -> list[Term]:
    """Every term under the roots once, operands first, without entering those that are `done`."""
    order, seen = [], set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        current, expanded = pending.pop()
        if expanded:
            order.append(current)
        elif current not in seen and not done(current):
            seen.add(current)
            pending.append((current, True))
            pending += [(arg, False) for arg in reversed(current.args)]
    return order


def to_ops(roots: Sequence[Term], values: dict[Term, Value]) -> tuple[list[Op], list[Value]]:
    """Straight-line ops that compute the roots, and the roots' values. `values` gives each leaf's."""
    ops: dict[Term, Op] = {}
    values = dict(values)
    for each in postorder(roots, values.__contains__):
        if each.head.op is RESULT:
            values[each] = ops[each.args[0]].results[each.attrs["index"]]
        else:
            ops[each] = build_op(each.head, [values[arg] for arg in each.args])
            values[each] = ops[each].results[0]
    return list(ops.values()), [values[root] for root in roots]


class Analysis[Fact]:
    """A fact about every term, worked out on demand, operands first. Call it with a term.

    `transfer(term)` may ask this analysis about the term's operands. With `meet`, the fact of an e-class
    combines those of its terms. `depends(term)` says whether `transfer` looks at this term's operands at all.
    """

    def __init__(
        self,
        transfer: Callable[[Term], Fact],
        meet: Callable[[Fact, Fact], Fact] | None = None,
        depends: Callable[[Term], bool] = lambda _: True,
    ) -> None:
        self.transfer, self.meet, self.depends = transfer, meet, depends
        self._slots = {32: object(), 64: object()}
        self._busy = False

    def __call__(self, subject: Term) -> Fact:
        slot = self._slots[INDEX_WIDTH.get()]
        facts = subject.facts
        fact = facts[slot] if facts and slot in facts else self._own(subject, slot)
        # Classes can be cyclic, so what is being worked out sees single terms only.
        if self.meet and not self._busy:
            for other in subject.forms:
                if other is not subject:
                    fact = self.meet(fact, self._own(other, slot))
        return fact

    def _own(self, subject: Term, slot: object) -> Fact:
        was_busy, self._busy = self._busy, True
        try:
            pending = [subject]
            while pending:
                current = pending[-1]
                if current.facts is None:
                    current.facts = {}
                if slot not in current.facts:
                    missing = [arg for arg in current.args if not arg.facts or slot not in arg.facts]
                    if missing and self.depends(current):
                        pending += missing
                        continue
                    current.facts[slot] = self.transfer(current)
                pending.pop()
        finally:
            self._busy = was_busy
        assert subject.facts is not None
        return subject.facts[slot]


def once_per_term[Fact](function: Callable[[Term], Fact]) -> Callable[[Term], Fact]:
    """Keeps the answer among the term's facts. It must not depend on the index width or on other forms."""

    @wraps(function)
    def remembered(subject: Term) -> Fact:
        facts = subject.facts
        if facts is None:
            facts = subject.facts = {}
        if function not in facts:
            facts[function] = function(subject)
        return facts[function]

    return remembered


def drafted(root: Term) -> list[Term]:
    """The terms of a right side that are new."""
    found = [root] if root.is_draft else []
    seen = set()
    for term in found:
        for arg in term.args:
            if arg.is_draft and arg not in seen:
                seen.add(arg)
                found.append(arg)
    return found
