"""One rule: plain data to the engine and the verifier alike, and compiled only when a program can reach it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

from congrue.engine.errors import CongrueError
from congrue.engine.ir.types import index_width
from congrue.engine.language import prelude, runtime
from congrue.engine.language.budget import OutOfSteps, is_large
from congrue.engine.language.expressions import Compiler, File
from congrue.engine.language.matcher import Match, MatcherWriter, Miss
from congrue.engine.language.outlines import Outline
from congrue.engine.language.patterns import Pattern, read_pattern
from congrue.engine.language.syntax import Node
from congrue.engine.options import Options
from congrue.engine.pruning import pruned
from congrue.engine.terms import Term

NO_PERMISSIONS: frozenset[str] = frozenset()
_NO_PARAMS: Mapping[str, Any] = {}


@dataclass(eq=False)
class Rule:
    """A `for` makes several rules of one name, and so does `<=>`."""

    file: File
    declaration: Callable[[], Node]
    name: str
    fixed: Mapping[str, Any]  # the values of its `for`
    is_reversed: bool  # the second direction of a `<=>`
    arrow: str
    needs: frozenset[str]
    transform: str  # the set that `--apply` knows it by, or ""
    parameters: Mapping[str, Any]  # of that set, with their defaults; None where there is none
    is_eager: bool
    only_shortens: bool  # it saves ops and no time
    # Worked out when the file is first read.
    root: str = ""  # the op that its left side starts with
    stored_outline: str = ""  # in JSON, since most runs need few outlines
    collapses: bool = False  # the right side is a variable or a constant
    merges: bool = False  # an equality whose sides have the same variables, so it may merge classes

    def __repr__(self) -> str:
        return f"<rule {self.label}>"

    @property
    def label(self) -> str:
        values = ", ".join(map(str, self.fixed.values()))
        return self.name + (f"[{values}]" if values else "") + (" (reversed)" if self.is_reversed else "")

    @cached_property
    def outline(self) -> Outline:
        return Outline.from_json(json.loads(self.stored_outline))

    @cached_property
    def node(self) -> Node:
        return self.declaration()

    @property
    def text(self) -> str:
        return self.file.source.text[self.node.start : self.node.end]

    @property
    def line(self) -> int:
        return self.file.source.text.count("\n", 0, self.node.start) + 1

    @property
    def comment(self) -> str:
        """The comment just above it."""
        above = self.file.source.text[: self.node.start].split("\n")[:-1]
        lines: list[str] = []
        while above and above[-1].startswith("#"):
            lines.insert(0, above.pop().lstrip("# "))
        return " ".join(lines)

    @property
    def sides(self) -> tuple[Node, Node]:
        children = self.node.children
        arrow = next(position for position, child in enumerate(children) if child.kind == "arrow")
        left, right = children[arrow - 1], children[arrow + 1]
        return (right, left) if self.is_reversed else (left, right)

    @property
    def clauses(self) -> list[Node]:
        """The `if`, `pays` and `where` clauses in running order: as written, but a name is bound before its use."""
        pending, ordered = self.node.of_kind("guard", "payoff", "binding"), []
        own = {pattern.name for pattern in self.left.walk()}

        def names(node: Node) -> set[str]:
            return {each.word for each in node.walk() if each.kind == "name"}

        def waits(clause: Node) -> bool:
            later = [names(c.children[0]) for c in pending if c.kind == "binding" and c is not clause]
            return bool(names(clause.children[-1]) & set().union(*later) - own)

        while pending:
            ordered.append(next((clause for clause in pending if not waits(clause)), pending[0]))
            pending.remove(ordered[-1])
        return ordered

    @cached_property
    def left(self) -> Pattern:
        return read_pattern(self.sides[0], self.compiler())

    def serves(self, options: Options) -> bool:
        """Whether it is tried under their cost model."""
        return not self.only_shortens or options.counts_ops

    def compiler(self) -> Compiler:
        return Compiler(self.file, self.file.globals, self.fixed)

    def _compile(self, traced: bool) -> Callable[..., Sequence[Match]]:
        writer = MatcherWriter(self.compiler(), traced)
        return writer.write(self.left, self.sides[1], self.clauses, self.needs, list(self.parameters))

    @cached_property
    def matcher(self) -> Callable[..., Sequence[Match]]:
        return self._compile(traced=False)

    @cached_property
    def _traced(self) -> Callable[..., Sequence[Match]]:
        return self._compile(traced=True)

    def matches(
        self,
        term: Term,
        allow: frozenset[str] = NO_PERMISSIONS,
        both_widths: bool = False,
        params: Mapping[str, Any] = _NO_PARAMS,
        misses: list[Miss] | None = None,
        must_pay: bool = True,
    ) -> Sequence[Match]:
        """Every way in which the rule rewrites this term, at the index width in force.

        With `both_widths`, only those that it also makes at 32 bits. `misses` gains each attempt that failed.
        Without `must_pay`, the `pays` clauses are skipped. Where there is none, this may give `matcher.NEVER`.
        """
        matcher = self.matcher if misses is None else self._traced
        try:
            found = matcher(term, allow, params, misses, must_pay)
            if found and both_widths:
                with index_width(32):
                    narrow = self.matcher(term, allow, params, None, must_pay)
                found = [match for match in found if any(_agree(match.right, other.right, set()) for other in narrow)]
                if misses is not None and not found:
                    misses.append(Miss(10**6, "it does not hold for a 32-bit index (see --index-width)", {}))
        except OutOfSteps as error:
            # One large op must not cost a program all its other rewrites.
            if not is_large(term, self.left.depth):
                raise
            pruned("rules that take too many steps on a large op")
            if misses is not None:
                misses.append(Miss(10**6, error.cause, {}))
            return []
        except CongrueError:
            raise
        except Exception as error:
            raise self.file.source.error(self.node, f"rule {self.name}: {type(error).__name__}: {error}") from error
        return found

    def apply(self, term: Term, allow: frozenset[str] = NO_PERMISSIONS, **options: Any) -> Term | None:
        """The first right side that `matches` gives."""
        found = self.matches(term, allow, **options)
        return found[0].right if found else None

    @cached_property
    def example_makers(self) -> list[Callable[[], Any]]:
        return [self.compiler().function([], clause.children[0]) for clause in self.node.of_kind("example")]

    def examples(self, random: Random) -> list[Term]:
        """The left sides that its `example` clauses build; each `draw(…)` in them draws anew."""
        token, made = prelude.EXAMPLE_RANDOM.set(random), []
        for maker in self.example_makers:
            try:
                value = maker()
                for each in value if isinstance(value, tuple) else (value,):
                    made.append(runtime.settle(each, each.type, "arith.constant"))
            except runtime.NO_MATCH:
                continue
        prelude.EXAMPLE_RANDOM.reset(token)
        return made


def _agree(wide: Term, narrow: Term, seen: set[tuple[Term, Term]]) -> bool:
    """Whether a right side made for a 64-bit index, truncated, is the one made for 32 bits."""
    if wide is narrow or (wide, narrow) in seen:
        return True
    seen.add((wide, narrow))
    if wide.constant and narrow.constant and wide.type is narrow.type and wide.type.is_index:
        with index_width(32):
            if wide.constant.bits is not None:
                return wide.constant.value == narrow.constant.value
            return bool((wide.constant.array() == narrow.constant.array()).all())
    pairs = zip(wide.args, narrow.args)
    return wide.head is narrow.head and wide.key != "leaf" and all(_agree(*pair, seen) for pair in pairs)
