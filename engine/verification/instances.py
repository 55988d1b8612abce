"""Well-typed instances of a rule's left side.

Each decision about an instance draws from a seed of its own. Changing one seed gives a similar instance, so the
search can climb from a near miss to a guard that rarely holds, and then explore around it.
"""

import dis
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from random import Random
from types import ModuleType
from typing import Any, NamedTuple

from congrue.engine import library_package, ops, sampling
from congrue.engine.analysis import facts
from congrue.engine.generation.bias import Bias, BiasedRandom
from congrue.engine.generation.op_samples import MISFIT, draw_flags, is_hlo, sample, takes_extent
from congrue.engine.generation.term_factory import TermFactory
from congrue.engine.heads import Head, make_head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED, freeze
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type
from congrue.engine.language import prelude, runtime
from congrue.engine.language.expressions import attribute_names, default_of
from congrue.engine.language.patterns import Pattern
from congrue.engine.language.rule import Rule
from congrue.engine.language.syntax import Node
from congrue.engine.ops import IllTyped, OpDef, Sample, require
from congrue.engine.terms import RESULT, Term
from congrue.engine.verification.tolerances import INEXACT

Seeds = dict[str, int]
_UNKNOWN: Any = object()
_RETRIES = 10
# The packages in which helpers do their work.
_HELPING = (f"{library_package.name()}.", *(f"congrue.engine.{each}." for each in ("analysis", "einsum", "views")))
_LOADS_OF_LITERALS = ("LOAD_CONST", "LOAD_SMALL_INT")
# Among powers of two, a wider type is always at least twice as wide.
_ODD_WIDTHS = [types.integer(width) for width in (2, 3, 3, 4, 5, 6, 7, 8, 12, 24, 33, 48, 128)]


class Instance(NamedTuple):
    """A left side."""

    left: Term
    index_width: int
    names: Mapping[str, Any]  # what the pattern's names and the rule's parameters stand for
    seeds: Seeds  # that it grew from; none for an example or a variant
    is_enumerable: bool = False  # see InstanceGenerator


class RuleSummary:
    """What a rule's text says about the instances worth growing."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.left = rule, rule.left
        self.scope = rule.compiler()
        self.variables = {each.name for each in self.left.walk() if each.name}
        self._compiled: dict[int, tuple[list[str], Callable[..., Any]]] = {}

    @cached_property
    def literals(self) -> list[int | float]:
        words = (node.word for node in self.rule.node.walk() if node.kind == "number")
        found = [int(word, 16) if word[:2] == "0x" else int(word) if word.isdigit() else float(word) for word in words]
        return [each for each in dict.fromkeys([*found, *self.rule.fixed.values()]) if type(each) in (int, float)]

    @cached_property
    def thresholds(self) -> list[int]:
        """The whole numbers that may be sizes, ranks or widths to it: in its text, its definitions and its helpers."""
        helpers = self.helpers
        nodes = [child for child in self.rule.node.children if child.kind != "example"] + self.definitions
        numeric = (each for node in nodes for each in node.walk() if self._is_arithmetic(each))
        found = [*(self.evaluate(each, {}) for each in numeric), *self.rule.fixed.values()]
        found += [size for each in found if isinstance(each, Type) for size in each.shape]
        found += [each for function in (*helpers, *self._described_by_user) for each in _literals_in(function)]
        return list(dict.fromkeys(abs(each) for each in found if type(each) is int and abs(each) > 2))

    @cached_property
    def words(self) -> list[str]:
        """The strings that an attribute may be compared with: by the rule, or by the description of a user's op."""
        found = [self.evaluate(each, {}) for each in self.rule.node.walk() if each.kind == "string"]
        found += [each for function in self._described_by_user for each in _literals_in(function)]
        return list(dict.fromkeys(each for each in found if type(each) is str and each.isidentifier()))

    @cached_property
    def _described_by_user(self) -> list[Callable[..., Any]]:
        own = [each.op for each in self.left.walk() if each.op in ops.user_ops()]
        return [function for op in own if op for function in (op.meaning, op.infer) if function]

    def _is_arithmetic(self, node: Node) -> bool:
        """Whether it computes a number or a type from nothing that a match binds, as `signed_max(i8)` does."""
        if node.kind == "name":
            is_global = node.word in self.scope.names and node.word not in self._bound_names
            return is_global and not callable(self.scope.names[node.word])
        if node.kind == "call" and node.children[0].word in prelude.FUNCTIONS:
            return all(map(self._is_arithmetic, node.children[1:]))
        return node.kind in ("number", "string", "binary", "unary") and all(map(self._is_arithmetic, node.children))

    @cached_property
    def free_attributes(self) -> list[tuple[OpDef, str]]:
        """The attributes for which the pattern takes any value."""

        def is_free(pattern: Pattern, op: OpDef, name: str) -> bool:
            if name in pattern.attrs:
                return self.binder(pattern.attrs[name]) is not None
            return bool(pattern.rest) or default_of(op, name) is REQUIRED

        found = (
            (each.op, name)
            for each in self.left.walk()
            if each.op and each.op is not RESULT
            for name in attribute_names(each.op)
            if is_free(each, each.op, name)
        )
        return list(dict.fromkeys(found))

    @cached_property
    def helpers(self) -> list[Callable[..., Any]]:
        """The Python helpers that it calls, through the file's definitions too."""
        definitions = {each.word: each for each in self.rule.file.statements() if each.kind in ("define", "let")}
        pending, found = [self.rule.node], {}
        for node in pending:
            for name in (each.word for each in node.walk() if each.kind == "name"):
                if name in definitions:
                    pending.append(definitions.pop(name))
                elif callable(value := self.scope.names.get(name)) and value is not prelude.FUNCTIONS.get(name):
                    found[name] = value
        self.definitions = pending[1:]
        return [each for each in found.values() if getattr(each, "__name__", "") != "made"]

    @cached_property
    def inspects(self) -> bool:
        """Whether it may look at how its variables were computed."""
        nodes = [*(each for each in self.rule.clauses if each.kind != "payoff"), self.rule.sides[1]]
        helpers = self.helpers
        fields = {each.word for node in nodes + self.definitions for each in node.walk() if each.kind == "field"}
        own = {name for name, value in self.scope.names.items() if callable(value) and name not in prelude.FUNCTIONS}
        calls = [each for node in nodes for each in node.walk() if each.kind == "call" and each.children[0].word in own]
        passes_terms = any(_mentions(each, self.variables) for call in calls for each in call.children[1:])
        return bool(fields & {".op", ".args", ".constant"} or (helpers and passes_terms))

    @cached_property
    def operand_ops(self) -> list[OpDef]:
        """For the terms that stand for its variables: its own dialects' ops, above all those that its helpers know."""
        modules = {sys.modules.get(each.__module__) for each in self.helpers}
        modules |= _imported_by(modules)
        text = self.rule.text
        for module in filter(None, modules):
            with suppress(OSError, TypeError):
                text += inspect.getsource(module)
        words = set(re.findall(r"[\w.]+", text))
        dialects = {each.op.name.partition(".")[0] for each in self.left.walk() if each.op}
        usable = [op for op in ops.all_ops() if op.meaning and op.effect.floats and not op.is_constant]
        near = [op for op in usable if op.name.partition(".")[0] in dialects]
        named = [op for op in usable if op.name in words or (op in near and op.name.partition(".")[2] in words)]
        if facts in _imported_by(modules):  # The analysis knows every op with a transfer function, across dialects.
            named += [op for op in usable if op.transfer and is_hlo(op) in map(is_hlo, near)]
        return near + named * (1 + 3 * len(near) // max(len(named), 1))

    def evaluate(self, node: Node, known: dict[str, Any]) -> Any:
        """The value of an expression in the pattern, unless it needs a name that is not bound yet."""
        if id(node) not in self._compiled:
            words = {each.word for each in node.walk() if each.kind == "name"}
            names = sorted(words & self._bound_names)
            self._compiled[id(node)] = names, self.rule.compiler().function(names, node)
        names, function = self._compiled[id(node)]
        with suppress(*runtime.NO_MATCH):
            return freeze(function(*(known[name] for name in names)))
        return _UNKNOWN

    def binder(self, node: Node | None) -> str | None:
        """The name, if the node is one that the pattern binds."""
        return node.word if node and node.kind == "name" and self.scope.is_free(node.word) else None

    @cached_property
    def _bound_names(self) -> set[str]:
        nodes = (node for each in self.left.walk() for node in (each.value, each.type, *each.attrs.values()))
        rests = (each.rest for each in self.left.walk())
        return {*self.variables, *self.rule.parameters, *filter(None, (*map(self.binder, nodes), *rests))}


def _imported_by(modules: Iterable[ModuleType | None]) -> set[ModuleType | None]:
    """The modules that these import from, of those in which helpers do their work."""
    values = (value for module in filter(None, modules) for value in vars(module).values())
    names = (getattr(value, "__module__", None) or getattr(value, "__name__", "") for value in values)
    return {sys.modules.get(name) for name in names if isinstance(name, str) and name.startswith(_HELPING)}


def _literals_in(function: Callable[..., Any]) -> list[Any]:
    """A Python function's literals, and the globals that it names."""
    codes = [code] if (code := getattr(function, "__code__", None)) else []
    for code in codes:
        codes += [each for each in code.co_consts if inspect.iscode(each)]
    named = (function.__globals__.get(name) for code in codes for name in code.co_names)
    loads = (each for code in codes for each in dis.get_instructions(code) if each.opname in _LOADS_OF_LITERALS)
    return [*(each.argval for each in loads), *named]


def _mentions(node: Node, variables: set[str]) -> bool:
    """Whether a variable occurs other than under a field, such as `x.shape`."""
    if node.kind == "field" and node.children[0].kind == "name":
        return False
    return (node.kind == "name" and node.word in variables) or any(_mentions(each, variables) for each in node.children)


class InstanceGenerator:
    """Grows one instance. `holes` lists the choices made that have few options; `forced` fills them."""

    def __init__(
        self,
        summary: RuleSummary,
        seeds: Seeds,
        supply: Random,
        random: BiasedRandom,
        forced: dict[str, Any] | None = None,
        bias: Bias | None = None,
    ) -> None:
        self.summary, self.seeds, self.supply, self.random, self.forced = summary, seeds, supply, random, forced
        self.bias = bias
        self.known: dict[str, Any] = {}
        self.holes: dict[str, Any] = {}  # a constant's type, or the options for an attribute
        self.is_enumerable = not summary.inspects  # whether the types and the holes are all that varies
        self.inexact = bool(summary.rule.needs & INEXACT)
        self.factory = TermFactory(random, summary.literals * 2, self.inexact)
        self._attributes: dict[str, Any] = {}  # the last value of each, by name

    def grow(self) -> Term:
        """Raises one of MISFIT."""
        self._reseeded("bias")
        self.random.change_bias()
        if self.bias:
            self.random.sizes, self.random.ranks = self.bias
        if self.inexact and self.random.random() < 0.7:
            self.random.elements = (types.F64,)  # the narrower a float is, the more error its rounding hides
        elif self.random.random() < 0.15:
            self.random.elements = self.random.sample(_ODD_WIDTHS, 3)
        if self.forced and "elements" in self.forced:
            self.random.ranks, self.random.elements = (0,), self.forced["elements"]
        for name, default in self.summary.rule.parameters.items():
            random, self.is_enumerable = self._reseeded(name), False
            options = (
                (True, False)
                if type(default) is bool
                else (1, 2, 2, 3, 4)
                if default is None or type(default) is int
                else ()
            )
            self.known[name] = random.choice((*options, *[default] * (2 if default is not None else 0)))
        return self._op(self.summary.left, None, "", False)

    def _reseeded(self, key: str) -> Random:
        if key not in self.seeds:
            self.seeds[key] = self.supply.getrandbits(30)
        self.random.seed(self.seeds[key])
        return self.random

    def _given(self, node: Node | None) -> Any:
        """What the pattern asks for in this place, as far as that is known."""
        if node is None:
            return _UNKNOWN
        name = self.summary.binder(node)
        return self.known.get(name, _UNKNOWN) if name else self.summary.evaluate(node, self.known)

    def _bind(self, node: Node | None, value: Any) -> None:
        if (name := self.summary.binder(node)) and name != "_":
            self.known[name] = value

    def _type_of(self, pattern: Pattern) -> Type | None:
        found = self.known[pattern.name] if pattern.name in self.known else self._given(pattern.type)
        return found.type if isinstance(found, Term) else found if isinstance(found, Type) else None

    def _operand(self, pattern: Pattern, wanted: Type, path: str, user: Head, extent: bool) -> Term:
        """The operand may turn out not to have the type `wanted`, and its user is then typed again."""
        if pattern.name in self.known and pattern.kind != "star":
            return self.known[pattern.name]
        wanted = self._type_of(pattern) or wanted
        self._bind(pattern.type, wanted)
        if pattern.op:
            return self._op(pattern, wanted, path, extent)
        random = self._reseeded(f"{path} value")
        if pattern.value:
            made = self._constant(pattern, wanted, path, user, extent)
        elif self.summary.inspects:
            made = self.factory.any_term(
                wanted, user, extent, self.summary.operand_ops, random.choice((0, 1, 1, 2, 2, 3))
            )
        else:
            made = self.factory.leaf(wanted)
        if pattern.name and pattern.kind != "star":
            self.known[pattern.name] = made
        return made

    def _constant(self, pattern: Pattern, type: Type, path: str, user: Head, extent: bool) -> Term:
        given, splat = self._given(pattern.value), pattern.kind == "const"
        if given is _UNKNOWN:
            self.holes[path] = type
            self.is_enumerable &= splat or not type.shape
            given = (self.forced or {}).get(path, _UNKNOWN)
        try:
            value = (
                self.factory.draw_constant(type, user, extent, splat) if given is _UNKNOWN else Constant.of(type, given)
            )
        except TypeError:
            raise IllTyped(f"{given!r} is no constant") from None
        self._bind(pattern.value, value.value if splat else value.array())
        return self.factory.constant(value, user.op)

    def _op(self, pattern: Pattern, wanted: Type | None, path: str, extent: bool) -> Term:
        op = pattern.op
        assert op is not None
        wanted = self._type_of(pattern) or wanted
        head, roles = self._result(pattern, wanted, path) if op is RESULT else self._head(pattern, op, wanted, path)
        self._bind(pattern.type, head.type)
        for name, node in pattern.attrs.items():
            self._bind(node, head.flags if name == "flags" else head.attrs[name])
        if pattern.rest and pattern.rest != "_":
            self.known[pattern.rest] = {n: head.attrs[n] for n in attribute_names(op) if n not in pattern.attrs}
        args: list[Any] = [None] * len(roles)
        # Constants come last, as their values may be computed from the rest.
        for place in sorted(range(len(roles)), key=lambda place: roles[place].value is not None):
            role, steers = roles[place], extent or takes_extent(head, place)
            if role.kind == "star" and role.name in self.known:
                args[place] = self.known[role.name][place - roles.index(role)]
            else:
                args[place] = self._operand(role, head.operand_types[place], f"{path}.{place}", head, steers)
        for star in (each for each in pattern.operands if each.kind == "star" and each.name):
            self.known[star.name] = tuple(arg for arg, role in zip(args, roles) if role is star)
        if (found := tuple(arg.type for arg in args)) != head.operand_types:
            attrs = {name: value for name, value in head.attrs.items() if name not in op.derived}
            head = make_head(op, attrs, found, head.type if op.explicit_type else None)
        made = self.factory.term(head, args)
        if pattern.name:
            self.known[pattern.name] = made
        return made

    def _result(self, pattern: Pattern, wanted: Type | None, path: str) -> tuple[Head, list[Pattern]]:
        random, inner = self._reseeded(f"{path} op"), pattern.operands[0]
        if inner.op is None:
            raise IllTyped("result needs an op")
        for retry in range(3 * _RETRIES):
            with suppress(*MISFIT):
                whole = self._type_of(inner) or sample(inner.op, random, None).result
                index = self._given(pattern.attrs.get("index"))
                self.is_enumerable &= index is not _UNKNOWN
                index = random.randrange(len(whole.members)) if index is _UNKNOWN else index
                if wanted and retry % 2:
                    old = whole.members[index]
                    whole = types.results(wanted if t is old else wanted.with_element(t.element) for t in whole.members)
                return make_head(RESULT, {"index": index}, [whole], wanted), [inner]
        raise IllTyped(f"{inner.key} has no result of type {wanted}")

    def _head(self, pattern: Pattern, op: OpDef, wanted: Type | None, path: str) -> tuple[Head, list[Pattern]]:
        """A head that agrees with what the pattern fixes, and the pattern for each of its operands."""
        fixed = self._fixed(pattern, op, path)
        random, fallback = self._reseeded(f"{path} op"), None
        echo = random.random() < 0.2
        for retry in range(_RETRIES if path else 4 * _RETRIES):
            with suppress(*MISFIT):
                drawn = sample(op, random, wanted)
                roles, operands = self._deal(pattern, drawn, random)
                echoed = {n: v for n, v in self._attributes.items() if n in drawn.attrs and echo and retry < 2}
                attrs = {**drawn.attrs, **echoed, **fixed}
                with suppress(*MISFIT):
                    fallback = make_head(op, attrs, operands, drawn.result), roles
                    if not self._is_too_coarse(fallback[0]) or retry > 2 * _RETRIES:
                        break
                fallback = fallback or (make_head(op, attrs, operands), roles)
        if fallback is None:
            raise IllTyped(f"no use of {op.name} fits")
        self._attributes.update(fallback[0].attrs)
        return fallback

    def _is_too_coarse(self, head: Head) -> bool:
        return self.inexact and head.type.is_float and head.type.width < 32

    def _fixed(self, pattern: Pattern, op: OpDef, path: str) -> dict[str, Any]:
        random, forced = self._reseeded(f"{path} attributes"), self.forced or {}
        fixed = dict(self.known.get(pattern.rest or "", {}))
        for name in attribute_names(op):
            default = REQUIRED if pattern.rest or name in pattern.attrs else default_of(op, name)
            given = self._given(pattern.attrs.get(name)) if default is REQUIRED else default
            choices = op.attributes[name].choices if name in op.attributes else ()
            if given is not _UNKNOWN:
                fixed[name] = given
            elif name not in fixed and choices:
                default = default_of(op, name)
                self.holes[f"{path} {name}"] = (
                    choices if default is REQUIRED or default in choices else (*choices, default)
                )
                fixed.update({name: forced[f"{path} {name}"]} if f"{path} {name}" in forced else {})
            elif name not in fixed:
                self.is_enumerable = False
        if op.flags:
            node = pattern.attrs.get("flags")
            given, drawn = self._given(node), draw_flags(op, random)
            if node is None or node.kind == "set":
                # Flags that the rule overlooks only weaken the left side, unless that op survives.
                extra = drawn if self.forced is None and random.random() < 0.25 else frozenset()
                fixed["flags"] = extra | (frozenset() if given is _UNKNOWN else given)
            elif given is _UNKNOWN:
                subsets = range(1 << len(op.flags))
                self.holes[f"{path} flags"] = [
                    frozenset(f for n, f in enumerate(op.flags) if s >> n & 1) for s in subsets
                ]
                fixed["flags"] = forced.get(f"{path} flags", drawn)
            else:
                fixed["flags"] = given
        return fixed

    def _deal(self, pattern: Pattern, drawn: Sample, random: Random) -> tuple[list[Pattern], Sequence[Type]]:
        stars = [each for each in pattern.operands if each.kind == "star"]
        self.is_enumerable &= not stars
        counts = {each: len(self.known[each.name]) for each in stars if each.name in self.known}
        free = [each for each in stars if each not in counts]
        spare = len(drawn.operands) - len(pattern.operands) + len(stars) - sum(counts.values())
        require(spare >= 0 if free else spare == 0, "the wrong number of operands")
        counts.update(zip(free, sampling.parts(random, spare, len(free))) if free else ())
        roles = [each for each in pattern.operands for _ in range(counts.get(each, 1))]
        known = [
            self.known[role.name][place - roles.index(role)].type
            if role in counts and role not in free
            else self._type_of(role)
            for place, role in enumerate(roles)
        ]
        # Where an operand's type is known, those that the sampler gave the same type change with it.
        moved = {old: new for old, new in zip(drawn.operands, known) if new}
        return roles, [new or moved.get(old, old) for old, new in zip(drawn.operands, known)]
