"""The left side of a rule, as plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from congrue.engine.language.expressions import Compiler
from congrue.engine.language.syntax import Node
from congrue.engine.ops import OpDef


@dataclass(eq=False)
class Pattern:
    """`kind` is op, variable, star (`*xs`), const (a splat) or array (any constant)."""

    kind: str
    node: Node
    name: str = ""  # of a variable or star, or given with `:=`; "" for `_`
    op: OpDef | None = None
    operands: list[Pattern] = field(default_factory=list)
    attrs: dict[str, Node] = field(default_factory=dict)  # a name to bind, or an expression to equal
    rest: str | None = None  # the name after `**`
    value: Node | None = None  # of const or array: as for attrs
    type: Node | None = None  # after `:`, as for attrs

    @property
    def key(self) -> str | None:
        """The `Term.key` that it matches; None for any."""
        return self.op.name if self.op else "const" if self.value else None

    @property
    def depth(self) -> int:
        return max((1 + operand.depth for operand in self.operands), default=0)

    def walk(self) -> Iterator[Pattern]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


def read_pattern(node: Node, compiler: Compiler) -> Pattern:
    error = compiler.source.error
    if node.kind in ("typed", "named", "star"):
        pattern = read_pattern(node.children[0], compiler)
        if node.kind == "typed":
            pattern.type = node.children[1]
        elif node.kind == "named":
            if pattern.key is None:
                raise error(node, "':=' names an op or a constant")
            pattern.name = node.word
        elif pattern.kind == "variable":
            pattern.kind = "star"
        else:
            raise error(node, "'*' in a pattern takes a name")
        return pattern
    if node.kind == "name":
        if node.word in compiler.fixed:
            raise error(node, f"'{node.word}' already stands for {compiler.fixed[node.word]!r}")
        return Pattern("variable", node, "" if node.word == "_" else node.word)
    if node.kind != "call":
        hint = "; write a constant as const(…)" if node.kind in ("number", "unary") else ""
        raise error(node, f"expected an op, a constant or a variable{hint}")
    if (kind := node.children[0].dotted()) in ("const", "array"):
        if len(node.children) != 2 or node.children[1].kind in ("keyword", "rest", "star"):
            raise error(node, f"{kind} takes one value")
        return Pattern(str(kind), node, value=node.children[1])
    op = compiler.op(node.children[0])
    if op.is_constant or not op.effect.floats:
        raise error(
            node, "match a constant with const(…)" if op.is_constant else f"{op.name} has effects: no rule can match it"
        )
    operands, attrs, rest = compiler.arguments(node, op)
    if len(rest) > 1 or any(each.kind != "name" for each in rest):
        raise error(node, "'**' in a pattern takes one name")
    patterns = [read_pattern(operand, compiler) for operand in operands]
    return Pattern("op", node, op=op, operands=patterns, attrs=attrs, rest=rest[0].word if rest else None)
