"""Compiles the expressions of a rule file to Python source.

No text of the file reaches that source: names are checked and prefixed, and literals are written by `repr`. A user's
file does its work through meters, which count it. The library's is trusted as its helpers are, and runs at full speed.
"""

import inspect
from annotationlib import Format
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from types import CodeType
from typing import Any, Literal

from congrue.engine import ops
from congrue.engine.errors import did_you_mean
from congrue.engine.ir.attributes import REQUIRED, freeze
from congrue.engine.ir.types import Type
from congrue.engine.language import prelude, runtime
from congrue.engine.language.budget import COMPARISONS, Budget, Meter
from congrue.engine.language.helpers import helpers_of, user_helpers, with_former_helpers
from congrue.engine.language.syntax import Node, Source
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import OpDef

_COMPILED = "<rule>"
_LONGEST_TYPE_CODE = 20_000
_TYPE_FIELDS = frozenset(name for name in dir(Type) if name[0] != "_" and not callable(getattr(Type, name)))
# The built-in functions for which a value only stands for its type.
_ON_TYPES = frozenset(
    {"neutral", "absorbing", "signed_min", "signed_max", "signed", "unsigned", "wrap", "with_shape", "with_element"}
)

type Role = Literal["variable", "star", "op", "type"]  # what a pattern binds a name to


class _Deferred(partial[Any]):
    """The value of a `let`, still to be computed."""


class _Names(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if type(value := self.data[name]) is _Deferred:
            value = self.data[name] = value()
        return value


@dataclass(eq=False)
class File:
    """What the rules of one file share: its text, and what its `use`, `let` and `def` statements name."""

    source: Source
    statements: Callable[[], list[Node]]
    is_built_in: bool = False
    names: _Names = field(default_factory=_Names)
    budget: Budget = field(default_factory=Budget)  # for all that is computed as the file is read

    @cached_property
    def globals(self) -> Mapping[str, Any]:
        self.names = _Names({**prelude.VALUES, **prelude.FUNCTIONS, **({} if self.is_built_in else user_helpers())})
        for statement in self.statements():
            if statement.kind == "use":
                module = "".join(statement.words)
                try:
                    self.names.update(helpers_of(module) if self.is_built_in else with_former_helpers(module))
                except ModuleNotFoundError:
                    raise self.source.error(statement, f"the rule library has no module '{module}'") from None
            elif statement.kind == "let":
                value = _Deferred(Compiler(self, _Names(self.names.data)).evaluate, statement.children[0])
                # The library's lists of ops load every dialect, and a cached rule needs none of them.
                self.names[statement.word] = value if self.is_built_in else value()
            else:
                parameters = [word for names in statement.of_kind("names") for word in names.words]
                self.names[statement.word] = Compiler(self, self.names).definition(parameters, statement.children[-1])
        return self.names


class Compiler:
    """Compiles expressions over a file's names, the values of a rule's `for`, and the variables bound so far."""

    def __init__(self, file: File, names: Mapping[str, Any], fixed: Mapping[str, Any] | None = None) -> None:
        self.source, self.names, self.fixed = file.source, names, fixed or {}
        self.is_metered, self.budget = not file.is_built_in, file.budget
        self.bound: set[str] = set()
        self.roles: dict[str, Role] = {}
        # Whether the code so far may see more of a matched value than its type.
        self.looks_inside = False
        self.namespace: dict[str, Any] = {"__builtins__": {}, "tuple": tuple, "frozenset": frozenset, "len": len}
        self.namespace.update(rt=runtime, freeze=freeze)

    def evaluate(self, node: Node) -> Any:
        code = self.definition([], node)
        try:
            return self.budget.run(lambda: freeze(Meter(self.source, node).read(code())))
        except (*runtime.NO_MATCH, AttributeError, RecursionError) as error:
            raise self.source.error(node, f"cannot compute {self.source.quote(node)}: {error}") from None

    def function(self, parameters: list[str], node: Node) -> Callable[..., Any]:
        """The expression as a function, each call of which has a budget of its own."""
        return self.budgeted(self.definition(parameters, node))

    def definition(self, parameters: list[str], node: Node) -> Callable[..., Any]:
        """The expression as a function that spends its caller's budget."""
        self.bound.update(parameters)
        charge = f"{self._meter(node)}.spend({_steps(node)}); " if self.is_metered else ""
        code = f"def made({', '.join('v_' + name for name in parameters)}): {charge}return {self.expression(node)}"
        return self.load(code, node)

    def budgeted(self, code: Callable[..., Any]) -> Callable[..., Any]:
        return (lambda *given: Budget().run(lambda: code(*given))) if self.is_metered else code

    def each(self, values: str, node: Node, steps: int = 1) -> str:
        """The code for the values of a loop, each of whose turns takes these steps."""
        return f"{self._meter(node)}.each({values}, {steps})" if self.is_metered else values

    def _read(self, value: str, node: Node) -> str:
        return f"{self._meter(node)}.read({value})" if self.is_metered else value

    def _meter(self, node: Node) -> str:
        """The code for what builds and looks into values here: a meter has these functions of the runtime."""
        if not self.is_metered:
            return "rt"
        is_constant = self.bound.isdisjoint(each.word for each in node.walk() if each.kind == "name")
        return self.literal(Meter(self.source, node, is_constant))

    def load(self, code: str, node: Node) -> Callable[..., Any]:
        try:
            exec(_compiled(code), self.namespace)
        except SyntaxError as error:
            raise self.source.error(node, error.msg.replace("'v_", "'")) from None
        return self.namespace.pop("made")

    def literal(self, value: Any) -> str:
        name = f"k{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def is_free(self, name: str) -> bool:
        """Whether a pattern would bind this name, rather than compare with its value."""
        if name in self.bound or name in self.fixed:
            return False
        return name not in self.names or callable(self.names[name])

    def op_name(self, node: Node) -> str | None:
        """The op that a node names, where that is known before the rule runs."""
        name = node.dotted()
        if name is None or (node.kind == "name" and name in self.bound):
            return None
        if node.kind == "name" and name != "result":
            name = self.fixed.get(name, self.names.get(name))
        return name if runtime.find_op(name) else None

    def op(self, node: Node) -> OpDef:
        op = runtime.find_op(self.op_name(node))
        if op is None:
            name = node.dotted() or self.source.quote(node)
            name = str(self.fixed.get(name, name))
            known = [each.name for each in ops.all_ops()]
            raise self.source.error(node, f"unknown op '{name}'{did_you_mean(name, known)}")
        return op

    def arguments(self, call: Node, op: OpDef | None) -> tuple[list[Node], dict[str, Node], list[Node]]:
        """The operands, named attributes and `**` arguments of a call, checked against the op if there is one."""
        given = call.children[1:]
        operands = [each for each in given if each.kind not in ("keyword", "rest")]
        attrs: dict[str, Node] = {}
        for each in call.of_kind("keyword"):
            if each.word in attrs:
                raise self.source.error(each, f"'{each.word}' is given twice")
            if op and each.word not in (known := [*attribute_names(op), *(["flags"] if op.flags else [])]):
                hint = did_you_mean(each.word, known) or f"; it has {', '.join(known) or 'none'}"
                raise self.source.error(each, f"{op.name} has no attribute '{each.word}'{hint}")
            attrs[each.word] = each.children[0]
            if op:
                self._check_words(op, each.word, each.children[0])
        if op is runtime.RESULT and len(operands) == 2:
            attrs["index"] = operands.pop(0)
        count = sum(each.kind != "star" for each in operands)
        if op and ((count > op.arity and not op.variadic) or len(operands) == count < op.arity):
            least = "at least " if op.variadic else ""
            raise self.source.error(call, f"{op.name} takes {least}{op.arity} operands, not {count}")
        return operands, attrs, [each.children[0] for each in call.of_kind("rest")]

    def _check_words(self, op: OpDef, name: str, value: Node) -> None:
        choices = op.flags if name == "flags" else op.attributes[name].choices if name in op.attributes else ()
        for each in value.children if value.kind == "set" else [value]:
            if choices and each.kind == "string" and (word := each.word[1:-1]) not in choices:
                hint = did_you_mean(word, list(map(str, choices)))
                raise self.source.error(each, f"'{word}' is no value of {op.name}'s {name}{hint}")

    def target(self, node: Node) -> str:
        if node.kind == "name":
            self.bound.add(node.word)
            self.roles.pop(node.word, None)
            return "v_" + node.word
        return f"({''.join(self.target(child) + ', ' for child in node.children)})"

    def expression(self, node: Node, wanted: str = "None") -> str:
        """`wanted` is the code for the type that a new op at the top must have."""
        kind, children = node.kind, node.children
        if kind == "call":
            return self._call(node, wanted)
        if kind == "typed":
            type = self.expression(children[1])
            if len(type) > _LONGEST_TYPE_CODE:  # it is written twice, so it doubles with each level
                raise self.source.error(children[1], "the type is too long: name its parts with `where`")
            return f"rt.typed({self.expression(children[0], type)}, {type})"
        if kind in ("name", "field"):
            return self._name(node) if kind == "name" else self._field(node)
        if kind == "comprehension":
            return self._comprehension(node)
        if kind in ("sequence", "set"):
            items = self._read(self._sequence(children), node)
            if kind == "sequence":
                return f"({items})"
            return f"frozenset({self._meter(node)}.distinct({items}))" if self.is_metered else f"frozenset({items})"
        if kind == "number":
            return self.literal(self._number(node))
        if kind == "string":
            return self.literal(node.word[1:-1])
        if kind == "comparator":
            return " ".join(node.words)
        if kind == "star":
            raise self.source.error(node, "'*' belongs among operands or in a list")
        parts = [self.expression(child) for child in children]
        if kind == "named":
            self.bound.add(node.word)
            # It may not be evaluated, and then the name still holds what was matched.
            self.looks_inside |= self.roles.pop(node.word, "type") != "type"
            return f"(v_{node.word} := {parts[0]})"
        if self.is_metered and (metered := self._metered(node, parts)):
            return metered
        if kind == "binary" and node.word in ("*", "**", "<<"):
            return f"rt.bounded({node.word!r}, {parts[0]}, {parts[1]})"
        if kind == "comparison":
            return f"({' '.join(parts)})"
        if kind == "slice":
            return self._read(f"{parts[0]}[{':'.join(parts[1:])}]", node)
        return _FORMS[kind].format(*parts, operator="".join(node.words))

    def _metered(self, node: Node, parts: list[str]) -> str | None:
        """The code for an operator whose work depends on its operands."""
        if node.kind not in ("binary", "unary", "item", "comparison"):
            return None
        meter = self._meter(node)
        if node.kind == "binary":
            return f"{meter}.binary({node.word!r}, {parts[0]}, {parts[1]})"
        if node.kind == "unary":
            return f"({node.word}{meter}.read({parts[0]}))"
        if node.kind == "item":
            return f"{meter}.item({parts[0]}, {parts[1]})"
        if len(parts) == 3 and parts[1] in COMPARISONS:
            return f"{meter}.binary({parts[1]!r}, {parts[0]}, {parts[2]})"
        operands = [f"{meter}.read({each})" for each in parts[::2]]
        if parts[-2].endswith("in"):
            operands[-1] = f"{meter}.searched({parts[-1]})"
        return f"({' '.join(f'{each} {word}' for each, word in zip(operands, [*parts[1::2], '']))})"

    def _number(self, node: Node) -> int | float:
        word = node.word
        if len(word) > 1000:
            raise self.source.error(node, "the number is too long")
        return int(word, 16) if "x" in word else int(word) if word.isdigit() else float(word)

    def _sequence(self, nodes: Iterable[Node]) -> str:
        items = (
            "*" + self.each(self.expression(n.children[0]), n) if n.kind == "star" else self.expression(n)
            for n in nodes
        )
        return f"({''.join(item + ', ' for item in items)})"

    def _name(self, node: Node) -> str:
        name = node.word
        if name in self.bound:
            self.looks_inside |= self.roles.get(name, "type") != "type"
            return "v_" + name
        if not self.is_free(name):
            return self.literal(self.fixed[name] if name in self.fixed else self.names[name])
        if members := prelude.FUNCTIONS["ops"](name):
            return self.literal(members)
        known = [*self.bound, *self.fixed, *self.names, *{each for op in ops.all_ops() for each in op.classes}]
        raise self.source.error(node, f"unbound variable '{name}'{did_you_mean(name, sorted(known))}")

    def _role(self, node: Node) -> Role | None:
        return self.roles.get(node.word) if node.kind == "name" else None

    def _type_of(self, node: Node) -> str | None:
        """The code for the type that a name has or is, if its pattern says which."""
        return {"variable": f"v_{node.word}.head.type", "type": f"v_{node.word}"}.get(self._role(node) or "")

    def _field(self, node: Node) -> str:
        if type := self._type_of(node.children[0]):
            if node.word[1:] in _TYPE_FIELDS:
                return self._read(type + node.word, node)
            if node.word == ".type" and self._role(node.children[0]) == "variable":
                return type
        root = (node.dotted() or "").partition(".")[0]
        if self.op_name(node) or (root and root not in self.bound and self._is_dialect(root)):
            return self.literal(self.op(node).name)
        if node.word.startswith("._"):
            raise self.source.error(node, f"'{node.word[1:]}' is not a field")
        return f"{self._meter(node)}.field({self.expression(node.children[0])}, {node.word[1:]!r})"

    def _is_dialect(self, name: str) -> bool:
        return name not in self.fixed and any(op.name.startswith(name + ".") for op in ops.all_ops())

    def _comprehension(self, node: Node) -> str:
        outer, roles, clauses, steps = set(self.bound), dict(self.roles), [], _steps(node)
        for clause in node.children[1:]:
            source = clause.children[-1]
            if clause.kind == "guard":
                clauses.append(f"if {self.expression(source)}")
                continue
            is_star, target = self._role(source) == "star", clause.children[0]
            values = self.each("v_" + source.word if is_star else self.expression(source), node, steps)
            clauses.append(f"for {self.target(target)} in {values}")
            if is_star and target.kind == "name":
                self.roles[target.word] = "variable"
        element = self.expression(node.children[0])
        rebound = {each.word for each in node.walk() if each.kind == "named"}
        self.bound, self.roles = outer, {name: role for name, role in roles.items() if name not in rebound}
        return self._read(f"tuple([{element} {' '.join(clauses)}])", node)

    def _call(self, node: Node, wanted: str) -> str:
        callee = node.children[0]
        name = callee.word if callee.kind == "name" else ""
        if name == "const":
            if len(node.children) != 2 or node.children[1].kind in ("keyword", "rest"):
                raise self.source.error(node, "const takes one value")
            return f"{self._meter(node)}.const({self.expression(node.children[1])})"
        if callable(self.names.get(name)) and name not in self.fixed:
            return self._helper_call(node, name)
        if name and name != "result" and self.is_free(name):
            known = [each for each, value in self.names.items() if callable(value)]
            known += [op.name for op in ops.all_ops()]
            raise self.source.error(callee, f"unknown helper or op '{name}'{did_you_mean(name, known)}")
        is_variable = not self.op_name(callee) and (callee.dotted() or "").partition(".")[0] in self.bound
        op = None if is_variable or callee.dotted() is None else self.op(callee)
        operands, attrs, rest = self.arguments(node, op)
        if op:
            self._check_complete(node, op, operands, attrs, rest)
        entries = ["**" + self.expression(each) for each in rest]
        entries += [f"{key!r}: {self.expression(value)}" for key, value in attrs.items()]
        op_code = self.literal(op.name) if op else self.expression(callee)
        return f"{self._meter(node)}.build({op_code}, {self._sequence(operands)}, {{{', '.join(entries)}}}, {wanted})"

    def _check_complete(
        self, node: Node, op: OpDef, operands: list[Node], attrs: dict[str, Node], rest: list[Node]
    ) -> None:
        for name in attribute_names(op):
            if not rest and name not in attrs and default_of(op, name) is REQUIRED:
                raise self.source.error(node, f"{op.name} needs the attribute '{name}'")
        for operand in operands if "elementwise" not in op.classes and not op.constant_type else ():
            inner = runtime.find_op(self.op_name(operand.children[0])) if operand.kind == "call" else None
            if inner and inner.explicit_type:
                raise self.source.error(operand, f"the type of {inner.name} cannot be inferred: write `…(…): T`")

    def _helper_call(self, node: Node, name: str) -> str:
        positional, named, rest = self.arguments(node, None)
        function = self.names[name]
        if not rest and all(each.kind != "star" for each in positional) and inspect.isfunction(function):
            try:
                inspect.signature(function, annotation_format=Format.FORWARDREF).bind(*positional, **named)
            except TypeError as error:
                raise self.source.error(node, f"{name}: {error}".replace("'v_", "'")) from None
        entries = ["**" + self.expression(each) for each in rest]
        entries += [f"{key!r}: {self.expression(value)}" for key, value in named.items()]
        keywords = f", **{{{', '.join(entries)}}}" if entries else ""
        if name in _ON_TYPES and function is prelude.FUNCTIONS[name]:
            listed = "".join(
                [
                    f"{self._type_of(each)}, " if self._type_of(each) else self._sequence([each])[1:-1]
                    for each in positional
                ]
            )
        else:
            listed = self._sequence(positional)[1:-1]
        callee, given = self.literal(function), (listed.rstrip(", ") or "*()") + keywords
        if inspect.isfunction(function) and function.__code__.co_filename == _COMPILED:  # a `def` counts its own work
            return f"{callee}({given})"
        if self.is_metered:
            return f"rt.tupled({self._meter(node)}.call({callee}, {given}))"
        return f"{callee}({given})" if function is prelude.FUNCTIONS.get(name) else f"rt.tupled({callee}({given}))"


@cached_for_run(1 << 10)
def _compiled(code: str) -> CodeType:
    """The rules of one `for` mostly differ only in their literals."""
    return compile(code, _COMPILED, "exec")


def _steps(node: Node) -> int:
    """One for each part of an expression, whose meters charge for any more."""
    return sum(1 for _ in node.walk())


_FORMS = {
    "conditional": "({0} if {1} else {2})",
    "either": "({0} or {1})",
    "both": "({0} and {1})",
    "negated": "(not {0})",
    "binary": "({0} {operator} {1})",
    "unary": "({operator}{0})",
    "item": "{0}[{1}]",
}


def attribute_names(op: OpDef) -> list[str]:
    """The attributes that rules see, `flags` apart."""
    return [name for name in (*op.attributes, *(payload.name for payload in op.payloads)) if name not in op.derived]


def default_of(op: OpDef, name: str) -> Any:
    if name in op.attributes:
        return op.attributes[name].default
    return None if any(payload.name == name and payload.optional for payload in op.payloads) else REQUIRED
