"""Compiles a rule to one Python function, which matches a term and gives the right sides.

The same code serves encoding, saturation, the verifier and, with its misses recorded, `--why-not`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from congrue.engine.enodes import is_same
from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.language.budget import STEPS_PER_MATCH
from congrue.engine.language.expressions import Compiler, Role, attribute_names, default_of
from congrue.engine.language.patterns import Pattern
from congrue.engine.language.syntax import Node
from congrue.engine.terms import Term


class Match(NamedTuple):
    right: Term
    is_exact: bool  # the pattern saw every way for the left side to fail: it overlooked no flag and no dynamic size
    ops: tuple[Term, ...]  # those that the pattern names, the root first


NEVER: Sequence[Match] = ()


class Miss(NamedTuple):
    """Where a match stopped. The greater the `progress`, the closer it came."""

    progress: int
    reason: str
    values: dict[str, Any]
    error: Exception | None = None


class MatcherWriter:
    def __init__(self, compiler: Compiler, traced: bool) -> None:
        self.compiler, self.traced = compiler, traced
        self.lines: list[str] = []
        self.depth = 2
        self.nodes: list[str] = []  # the variables that hold matched ops
        self.exact: list[str] = []  # conditions under which the pattern saw every way for the left side to fail
        self.later: list[Callable[[], None]] = []  # comparisons that may need variables bound further right
        self.count = 0
        self.has_looked_inside = False

    def write(
        self, left: Pattern, right: Node, clauses: Sequence[Node], needs: frozenset[str], parameters: Sequence[str]
    ) -> Callable[..., Any]:
        """The function gives a Match for each way in which the rule applies.

        It gives NEVER if it failed on no more than the term's head, and the keys and constants of its operands.
        """
        compiler = self.compiler
        for name in parameters:
            self._bind(name, f"params[{name!r}]")
        self._match(left, "root")
        nodes = f"({', '.join(self.nodes)},)"
        # A clause may bind a name of the pattern anew, and the next way to match must not see that.
        rebound = ", ".join(f"v_{name}" for name in sorted(compiler.bound & _assigned([*clauses, right])))
        if rebound:
            self._line(f"matched = {rebound}")
        self._open("try:")
        for compare in self.later:
            compare()
        if needs:
            allowed = f"rt.permitted({compiler.literal(needs)}, allow, {nodes})"
            self._require(allowed, f"it needs the permission {', '.join(sorted(needs))}")
        for clause in clauses:
            self._clause(clause)
        self._reached(f"the right side `{compiler.source.quote(right)}` cannot be built")
        made = compiler.expression(right, "root.head.type")
        compiler.looks_inside = True
        self._line(f"made = rt.settle({made}, root.head.type, root.head.op.constant_op)")
        self.depth -= 1
        self._open("except rt.NO_MATCH as error:")
        if self.traced:
            self._line("misses.append(Miss(reached[0], f'{reached[1]}: {error}', {}, error))")
        self._line("continue")
        self.depth -= 1
        if rebound:
            self._line(f"finally: {rebound} = matched")
        self._line(f"found.append(new(Match, (made, {' and '.join(self.exact) or 'True'}, {nodes})))")
        compiler.namespace.update(Miss=Miss, Match=Match, new=tuple.__new__, is_same=is_same, NEVER=NEVER)
        header = ["def made(root, allow, params, misses, must_pay):", " found = NEVER", " for _ in (0,):"]
        return compiler.budgeted(compiler.load("\n".join([*header, *self.lines, " return found"]), left.node))

    def _line(self, code: str) -> None:
        if self.compiler.looks_inside and not self.has_looked_inside:
            self.has_looked_inside = True
            self._line("if found is NEVER: found = []")
        self.lines.append(" " * self.depth + code)

    def _open(self, code: str) -> None:
        self._line(code)
        self.depth += 1

    def _loop(self, targets: str, values: str, pattern: Pattern) -> None:
        self._open(f"for {targets} in {self.compiler.each(values, pattern.node, STEPS_PER_MATCH)}:")

    def _reached(self, reason: str) -> None:
        self.count += 1
        if self.traced:
            self._line(f"reached = {self.count}, {self.compiler.literal(reason)}")

    def _require(self, condition: str, reason: str, **shown: str) -> None:
        self._reached(reason)
        values = ", ".join(f"{name!r}: {code}" for name, code in shown.items())
        record = f"misses.append(Miss(*reached, {{{values}}})); " if self.traced else ""
        self._line(f"if not ({condition}): {record}continue")

    def _bind(self, name: str, code: str, role: Role | None = None) -> None:
        self.compiler.bound.add(name)
        if role:
            self.compiler.roles[name] = role
        self._line(f"v_{name} = {code}")

    def _variables_in(self, node: Node) -> dict[str, str]:
        names = (each.word for each in node.walk() if each.kind == "name")
        return {name: "v_" + name for name in names if name in self.compiler.bound}

    def _clause(self, clause: Node) -> None:
        compiler, value = self.compiler, clause.children[-1]
        shown, quoted = self._variables_in(value), compiler.source.quote(clause)
        if clause.kind == "guard":
            self._require(compiler.expression(value), f"`{quoted}` does not hold", **shown)
        elif clause.kind == "payoff":
            bound = set(compiler.bound)
            self._require(f"not must_pay or {compiler.expression(value)}", f"`{quoted}` does not hold", **shown)
            compiler.bound = bound  # the verifier skips this clause, so no other may use a name that it binds
        else:
            self._reached(f"`{quoted}` cannot be computed")
            self._line(f"named = {compiler.expression(value)}")
            self._require("named is not None", f"`{quoted}` is None", **shown)
            self._line(f"{compiler.target(clause.children[0])} = named")

    def _match(self, pattern: Pattern, term: str) -> None:
        if pattern.key:
            expected = "a constant" if pattern.value else pattern.key
            self._require(f"{term}.key == {self.compiler.literal(pattern.key)}", f"expected {expected}", found=term)
        if (pattern.op and term != "root") or pattern.name in self.compiler.bound:
            self.compiler.looks_inside = True
        if pattern.name in self.compiler.bound:
            same = "{0} == {1}" if pattern.kind == "star" else "{0} is {1} or is_same({0}, {1})"
            reason = f"the uses of {pattern.name} differ"
            self._require(same.format("v_" + pattern.name, term), reason, first="v_" + pattern.name, second=term)
        elif pattern.name:
            self._bind(pattern.name, term, "op" if pattern.key else "star" if pattern.kind == "star" else "variable")
        if pattern.type:
            self._value(pattern.type, f"{term}.head.type", "the type")
        if pattern.value:
            self._constant(pattern, pattern.value, f"{term}.head.constant")
        if pattern.op:
            self.nodes.append(term)
            if pattern.op.checks_sizes:
                self.exact.append(f"not {term}.head.may_misfit")
            self._attributes(pattern, term)
            self._operands(pattern, term)

    def _value(self, node: Node, found: str, what: str, test: str = "{found} == freeze({wanted})") -> None:
        """Bind a new name to what was found, or compare it with an expression."""
        compiler = self.compiler
        if node.kind == "name" and compiler.is_free(node.word):
            if node.word != "_":
                self._bind(node.word, found, "type" if what == "the type" else None)
            return

        def compare() -> None:
            condition = test.format(found=found, wanted=compiler.expression(node))
            self._require(condition, f"{what} is not `{compiler.source.quote(node)}`", found=found)

        if node.kind in ("number", "string"):
            compare()
        else:
            self.later.append(compare)

    def _constant(self, pattern: Pattern, value: Node, constant: str) -> None:
        binds = value.kind == "name" and self.compiler.is_free(value.word)
        if pattern.kind == "array":
            if not binds:
                raise self.compiler.source.error(value, "array takes a new name")
            self._require(f"{constant}.is_decoded", "the constant is too large to look into")
            self._value(value, f"{constant}.array()", "")
        else:
            self._require(f"{constant}.bits is not None", "the constant's elements differ", found=constant)
            self._value(
                value, f"{constant}.value" if binds else constant, "the constant", "rt.is_number({found}, {wanted})"
            )

    def _attributes(self, pattern: Pattern, term: str) -> None:
        assert pattern.op
        attrs = f"{term}.head.attrs"
        others = [name for name in attribute_names(pattern.op) if name not in pattern.attrs]
        for name, node in pattern.attrs.items():
            if name == "flags" and node.kind == "set":
                self._value(node, f"{term}.head.flags", "a subset of the flags", "{found} >= {wanted}")
                self.exact.append(f"len({term}.head.flags) == {len(node.children)}")
            else:
                self._value(node, f"{attrs}[{name!r}]", name)
        if pattern.op.flags and ("flags" not in pattern.attrs or pattern.attrs["flags"].words == ("_",)):
            self.exact.append(f"not {term}.head.flags")
        if pattern.rest:
            found = "{" + ", ".join(f"{name!r}: {attrs}[{name!r}]" for name in others) + "}"
            if pattern.rest in self.compiler.bound:
                self._require(f"v_{pattern.rest} == {found}", f"the attributes in {pattern.rest} differ", found=found)
            elif pattern.rest != "_":
                self._bind(pattern.rest, found)
            return
        for name in others:
            if (default := default_of(pattern.op, name)) is not REQUIRED:
                found = f"{attrs}[{name!r}]"
                self._require(f"{found} == {self.compiler.literal(default)}", f"{name} is not {default!r}", found=found)

    def _operands(self, pattern: Pattern, term: str) -> None:
        assert pattern.op
        names = [f"{term}_{position}" for position in range(len(pattern.operands))]
        targets = f"({''.join(name + ', ' for name in names)})"
        keys = tuple("*" if each.kind == "star" else None if self.traced else each.key for each in pattern.operands)
        if "*" in keys:
            self._loop(targets, f"rt.splits({term}.args, {keys})", pattern)
        else:
            if pattern.op.variadic or pattern.op.payloads:
                self._require(f"len({term}.args) == {len(names)}", f"{pattern.key} has not {len(names)} operands")
            if pattern.op.commutative and len(names) == 2:
                self._loop(targets, f"({term}.args, {term}.args[::-1])", pattern)
            else:
                self._line(f"{targets} = {term}.args")
        for operand, name in zip(pattern.operands, names):
            self._match(operand, name)


def _assigned(nodes: Sequence[Node]) -> set[str]:
    """The names to which `where` and `:=` give values."""
    targets = [each for node in nodes if node.kind == "binding" for each in node.children[0].walk()]
    named = [each for node in nodes for each in node.walk() if each.kind == "named"]
    return {each.word for each in targets if each.kind == "name"} | {each.word for each in named}
