"""The e-graph, in egglog: it keeps classes closed under congruence and finds where patterns match.

Rows go in and out through files, in bulk, and hold only integers: a term's number, or a label for its head and scope.
No text of the user's reaches an egglog program.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from congrue.engine.egraph.egglog_thread import EgglogThread
from congrue.engine.language.rule import Outline
from congrue.engine.terms import Term

# An op with more operands is matched through its edges alone, rather than given a table of its own.
MOST_COLUMNS = 12

# Each step merges the users of what the last one merged. The next round's encoding finishes a longer cascade.
MOST_CONGRUENCE_STEPS = 50

# `V` gives a term's class. An op's table maps (class, label, operands' classes) to the oldest such term. Loading such
# rows merges nothing, and so takes a third of the time that constructors, with a union each, do.
_PRELUDE = """
(sort E) (constructor V (i64) E)
(ruleset load) (ruleset congruence) (ruleset search) (ruleset clear)
(relation in_union (i64 i64)) (relation merged (E))
(rule ((in_union a b)) ((union (V a) (V b)) (merged (V a))) :ruleset load)
(relation in_const (i64)) (relation const (E))
(rule ((in_const i)) ((const (V i))) :ruleset load)
(relation congruent (i64 i64))
(rule ((congruent n m)) ((delete (congruent n m))) :ruleset clear)
"""


class EGraph:
    """Close it after use. `rebuild` and `search` raise TimeoutError after the deadline."""

    def __init__(self, deadline: float) -> None:
        self._scratch = TemporaryDirectory(prefix="congrue", ignore_cleanup_errors=True)
        self._folder = Path(self._scratch.name)
        self._files = count()
        self._quoted = self._folder.as_posix().replace('"', '\\"')
        self._egglog = EgglogThread(deadline)
        self._commands = [_PRELUDE]
        self._rows: dict[str, list[str]] = {}
        self._labels: dict[tuple[Any, ...], int] = {}
        self._tables: dict[tuple[str, int], str] = {}
        self._edges: dict[str, str] = {}  # the ops that some pattern matches with `*`
        self.added: dict[str, list[Term]] = {}
        self._widths: set[int] = set()
        self._queries = count()
        self._congruences: list[str] = []
        self._has_unions = False

    def close(self) -> None:
        self._egglog.close()
        self._scratch.cleanup()

    def add(self, terms: Iterable[Term]) -> None:
        groups: dict[tuple[str, int], list[Term]] = {}
        for term in terms:
            groups.setdefault((term.key, len(term.args)), []).append(term)
        labels = self._labels
        for (key, arity), group in groups.items():
            if key == "const":
                self._rows.setdefault("in_const", []).extend([f"{term.id}\n" for term in group])
            elif key != "leaf" and arity <= MOST_COLUMNS:
                rows = self._rows.setdefault("in_" + self._table(key, arity, group[0].head.op.commutative), [])
                for term in group:
                    label, args = labels.setdefault((term.head, term.scope), len(labels)), term.args
                    if arity == 2:
                        rows.append(f"{term.id}\t{label}\t{args[0].id}\t{args[1].id}\n")
                    else:
                        rows.append("\t".join(map(str, [term.id, label, *[arg.id for arg in args]])) + "\n")
            self.added.setdefault(key, []).extend(group)
            if key in self._edges:
                self._add_edges(self._edges[key], group)

    def union(self, first: int, second: int) -> None:
        self._has_unions = True
        self._rows.setdefault("in_union", []).append(f"{first}\t{second}\n")

    def watch(self, outline: Outline) -> int:
        """Search for a pattern from now on. Its matches are rows of this number and the terms of its ops."""
        atoms: list[str] = []
        nodes: list[str] = []
        self._atoms(outline, {}, count(), atoms, nodes)
        width, number = len(nodes) + 1, next(self._queries)
        if width not in self._widths:
            self._widths.add(width)
            row = f"(found{width} {' '.join(f'c{column}' for column in range(width))})"
            self._commands.append(
                f"(relation found{width} ({'i64 ' * width})) (rule ({row}) ((delete {row})) :ruleset clear)"
            )
        action = f"(found{width} {number} {' '.join(nodes)})"
        self._commands.append(f"(rule ({' '.join(atoms)}) ({action}) :ruleset search)")
        return number

    def start_search(self) -> None:
        """Take in what was added and search it in the background. The next `search` gives those matches too."""
        self._load()
        self._submit("(run search 1)")

    def rebuild(self) -> list[tuple[int, ...]]:
        """Take in what was added, and give the pairs of terms that have come to share a class."""
        self._load()
        if not self._has_unions:  # terms are shared as they are made, so none are congruent yet
            return []
        self._commands += [*self._congruences, f"(run congruence {MOST_CONGRUENCE_STEPS})"]
        self._congruences = []
        return self._read(["congruent"])

    def search(self) -> list[tuple[int, ...]]:
        """The matches that are new since the last search, in an order that never varies."""
        self._commands.append("(run search 1)")
        return self._read([f"found{width}" for width in sorted(self._widths)])

    def _load(self) -> None:
        for relation, rows in self._rows.items():
            name = f"rows{next(self._files)}"
            (self._folder / name).write_text("".join(rows))
            self._commands.append(f'(input {relation} "{self._quoted}/{name}")')
        self._rows = {}
        self._commands.append("(run load 1)")

    def _submit(self, last: str) -> None:
        self._egglog.submit([*self._commands, last])
        self._commands = []

    def _read(self, relations: Sequence[str]) -> list[tuple[int, ...]]:
        self._commands += [f'(print-function {name} :file "{self._quoted}/{name}" :mode csv)' for name in relations]
        self._submit("(run clear 1)")
        self._egglog.wait()
        lines = (line for name in relations for line in (self._folder / name).read_text().splitlines())
        return sorted([tuple(map(int, line.split(",")[1:-1])) for line in lines])

    # No table's name ends in a digit: egglog appends a counter to make its temporaries, which could then collide.
    def _table(self, key: str, arity: int, commutative: bool) -> str:
        if (key, arity) not in self._tables:
            name = self._tables[key, arity] = f"op{len(self._tables)}_"
            columns = [f"a{position}" for position in range(arity)]
            classes = [f"(V {column})" for column in columns]
            orders = (classes, classes[::-1]) if commutative and key and arity == 2 else (classes,)
            actions = " ".join(f"(set ({name} (V i) label {' '.join(order)}) i)" for order in orders)
            node = f"label {' '.join(columns)}"
            self._commands.append(
                f"(relation in_{name} (i64 i64 {'i64 ' * arity}))"
                f"(function {name} (E i64 {'E ' * arity}) i64 :merge (min old new))"
                f"(rule ((in_{name} i {node})) ({actions}) :ruleset load)"
            )
            # Twins were shared as they were made, so only the users of a merged class can be congruent.
            self._congruences += [
                f"(rule ((merged {column}) (= n ({name} c {node})) (= m ({name} d {node})) (< n m))"
                " ((union c d) (merged c) (congruent n m)) :ruleset congruence)"
                for column in columns[: arity + 1 - len(orders)]
            ]
        return self._tables[key, arity]

    def _edge_table(self, key: str) -> str:
        if key not in self._edges:
            name = self._edges[key] = f"edge{len(self._edges)}_"
            self._commands.append(
                f"(relation in_{name} (i64 i64)) (relation {name} (i64 E)) (relation class_{name} (i64 E))"
                f"(rule ((in_{name} i a)) ((class_{name} i (V i))) :ruleset load)"
                f"(rule ((in_{name} i a) (>= a 0)) (({name} i (V a))) :ruleset load)"
            )
            self._add_edges(name, self.added.get(key, []))
        return self._edges[key]

    def _add_edges(self, name: str, terms: list[Term]) -> None:
        rows = self._rows.setdefault("in_" + name, [])
        for term in terms:
            rows += [f"{term.id}\t{operand}\n" for operand in [arg.id for arg in term.args] or [-1]]

    def _atoms(
        self, outline: Outline, named: dict[str, str], fresh: Iterator[int], atoms: list[str], nodes: list[str]
    ) -> str:
        """Add the atoms that match one pattern, and give the variable for its class."""
        own = f"x{next(fresh)}"
        own = named.setdefault(outline[1], own) if outline[1] else own
        if outline[0] != "op":
            return own
        _, _, key, commutative, *operands = outline
        if key == "const":
            atoms.append(f"(const {own})")
            return own
        node = f"n{next(fresh)}"
        nodes.append(node)
        if len(operands) > MOST_COLUMNS or any(operand[0] == "star" for operand in operands):
            name = self._edge_table(key)
            atoms.append(f"(class_{name} {node} {own})")
            for operand in operands:
                if operand[0] == "op":
                    atoms.append(f"({name} {node} {self._atoms(operand, named, fresh, atoms, nodes)})")
        else:
            classes = " ".join([self._atoms(operand, named, fresh, atoms, nodes) for operand in operands])
            table = self._table(key, len(operands), commutative)
            atoms.append(f"(= {node} ({table} {own} x{next(fresh)} {classes}))")
        return own
