"""Finds, when a rule is loaded, element types that can never agree. Shapes are checked at each match."""

from congrue.engine.ir.types import Type
from congrue.engine.language.expressions import Compiler
from congrue.engine.language.runtime import find_op
from congrue.engine.language.syntax import Node
from congrue.engine.ops import ANY_ELEMENT, OpDef, same_type


class _Element:
    """What is known of one element type; unified ones share a root."""

    def __init__(self, kinds: frozenset[str] = ANY_ELEMENT, type: Type | None = None) -> None:
        self.kinds, self.type = kinds, type
        self.merged: _Element | None = None

    def root(self) -> _Element:
        return self.merged.root() if self.merged else self

    def __str__(self) -> str:
        return str(self.type or " or ".join(sorted(self.kinds)))


class _Checker:
    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        self.named: dict[str, _Element] = {}

    def unify(self, first: _Element, second: _Element, node: Node) -> None:
        first, second = first.root(), second.root()
        if first is second:
            return
        if not first.kinds & second.kinds or (first.type and second.type and first.type is not second.type):
            quoted = self.compiler.source.quote(node)
            raise self.compiler.source.error(
                node, f"types cannot agree: `{quoted}` is {second}, where {first} is needed"
            )
        first.kinds, first.type, second.merged = first.kinds & second.kinds, first.type or second.type, first

    def element(self, node: Node) -> _Element:
        compiler = self.compiler
        if node.kind == "name":
            known = compiler.fixed.get(node.word, compiler.names.get(node.word))
            if isinstance(known, Type) and node.word not in compiler.bound:
                return _Element(frozenset({known.element.kind}), known.element)
            return _Element() if node.word == "_" else self.named.setdefault(node.word, _Element())
        if node.kind in ("typed", "named"):
            inner = self.element(node.children[0])
            other = self.element(node.children[1]) if node.kind == "typed" else self.named.setdefault(node.word, inner)
            self.unify(other, inner, node.children[0])
            return inner
        op = find_op(compiler.op_name(node.children[0])) if node.kind == "call" else None
        return self.result(op, compiler.arguments(node, op)[0]) if op else _Element()

    def result(self, op: OpDef, operands: list[Node]) -> _Element:
        first = _Element(op.takes)
        for position, operand in enumerate(operands):
            element = self.element(operand)
            if operand.kind != "star" and (position == 0 or op.commutative or op.infer is same_type):
                self.unify(first, element, operand)
        if op.gives:
            return _Element(op.gives)
        return first if op.takes != ANY_ELEMENT or op.infer is same_type else _Element()


def check_agreement(sides: tuple[Node, Node], compiler: Compiler) -> None:
    checker = _Checker(compiler)
    checker.unify(checker.element(sides[0]), checker.element(sides[1]), sides[1])
