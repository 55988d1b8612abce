"""Matching the patterns that look into several classes at once. That is a join, and egglog does it.

It is given only the nodes whose ops fit some part of a pattern. Rows go in and out through files, in bulk, and hold
only the numbers of nodes, so no text of the user's reaches an egglog program.
"""

import math
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from congrue.engine.egraph.graph import EGraph
from congrue.engine.enodes import ENode, Instance
from congrue.engine.language.outlines import Outline
from congrue.engine.pruning import pruned
from congrue.engine.terms import Term

# An op with more operands is matched through its edges, rather than given a table of its own.
MOST_COLUMNS = 12
# Among repeated operands, the forms of one match are tried in about this many places.
MOST_PLACEMENTS = 64


@cache
def _bindings() -> Any:
    """egglog's compiled module alone: the package around it takes twenty times as long to import."""
    name, package = "egglog.bindings", find_spec("egglog")
    if name not in sys.modules:
        assert package
        spec = PathFinder.find_spec(name, package.submodule_search_locations)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


class Join:
    """The search for one pattern at some roots."""

    def __init__(self, graph: EGraph, outline: Outline) -> None:
        self.graph, self.outline = graph, outline
        self.roots: list[ENode] = []
        self.most_matches = 0  # as many as if every repeated name agreed
        # By a part's path in the pattern and a class that it meets: the forms that fit, and in how many ways.
        self._fitting: dict[tuple[tuple[int, ...], ENode], tuple[list[ENode], int]] = {}

    def consider(self, root: ENode) -> None:
        if ways := self._ways(self.outline, (), root):
            self.roots.append(root)
            self.most_matches += ways

    @property
    def has_choices(self) -> bool:
        """Without any, the roots were tried as they stand, and there is no more to find."""
        return any(form is not leader for (_, leader), (forms, _) in self._fitting.items() for form in forms)

    def _ways(self, part: Outline, path: tuple[int, ...], node: ENode) -> int:
        """In how many ways the ops under a node fit this part of the pattern."""
        wanted = [(place, each) for place, each in enumerate(part.operands) if each.key]
        if _by_edges(part):
            distinct = dict.fromkeys(node.args)
            return math.prod(sum([self._in(each, (*path, at), arg) for arg in distinct]) for at, each in wanted)
        total = 0
        for args in _orders(part, node):
            ways = 1
            for at, each in wanted:
                if not (ways := ways * self._in(each, (*path, at), args[at])):
                    break
            total += ways
        return total

    def _in(self, part: Outline, path: tuple[int, ...], leader: ENode) -> int:
        if part.kind == "const" or (leader.eclass is None and leader.key != part.key):
            return leader.key == part.key
        if (path, leader) not in self._fitting:
            forms = [form for form, _ in self.graph.forms_seen(leader) if form.key == part.key]
            ways = [self._ways(part, path, form) for form in forms]
            self._fitting[path, leader] = [form for form, each in zip(forms, ways) if each], sum(ways)
        return self._fitting[path, leader][1]

    def query(self, tables: Tables) -> tuple[list[str], list[str]]:
        """The atoms of the query, and the variables for the nodes of its ops. It fills the tables that they name."""
        atoms: list[str] = []
        nodes: list[str] = []
        variables, named = count(), dict[str, str]()

        def visit(part: Outline, path: tuple[int, ...]) -> str:
            own = f"x{next(variables)}"
            own = named.setdefault(part.name, own) if part.name else own
            if part.kind != "op":
                return own
            nodes.append(node := f"n{next(variables)}")
            met = [(a, b) for (at, a), (forms, _) in self._fitting.items() if at == path for b in forms]
            met = met if path else [(root.leader, root) for root in self.roots]
            if _by_edges(part):
                atoms.append(f"({tables.add(2, [(leader.id, form.id) for leader, form in met])} {own} {node})")
                for at, each in enumerate(part.operands):
                    if each.kind == "op":
                        edges = tables.add(2, [(form.id, arg.id) for _, form in met for arg in form.args])
                        atoms.append(f"({edges} {node} {visit(each, (*path, at))})")
                return own
            constants = [at for at, each in enumerate(part.operands) if each.kind == "const"]
            rows = [
                (leader.id, form.id, *[arg.id for arg in args])
                for leader, form in met
                for args in _orders(part, form)
                if all(args[at].key == "const" for at in constants)
            ]
            operands = " ".join([visit(each, (*path, at)) for at, each in enumerate(part.operands)])
            atoms.append(f"({tables.add(2 + len(part.operands), rows)} {own} {node} {operands})")
            return own

        visit(self.outline, ())
        return atoms, nodes

    def instances(self, part: Outline, nodes: Iterator[ENode]) -> tuple[ENode, list[Term]]:
        """A match as terms, from the nodes of its ops in the pattern's order. Several operands may have one form."""
        node = next(nodes)
        placements: list[dict[int, tuple[Term, bool]]] = [{}]
        for place, operand in enumerate(part.operands):
            if operand.kind == "op":
                form, inner = self.instances(operand, nodes)
                fitting = [
                    (at, (each, is_linked or each.is_draft))
                    for at in (range(len(node.args)) if _by_edges(part) or part.is_commutative else (place,))
                    for seen, is_linked in self.graph.forms_seen(node.args[at])
                    if seen is form
                    for each in inner
                ]
                longer = (
                    {**placed, at: put}
                    for placed in placements
                    for at, put in fitting
                    if (at > max(placed, default=-1) if part.has_star else at not in placed)
                )
                placements = list(islice(longer, MOST_PLACEMENTS + 1))
                if len(placements) > MOST_PLACEMENTS:
                    pruned("forms of the operands of a wide op")
        found: dict[tuple[Term, ...], Term] = {}
        for placed in placements:
            args = tuple([placed[at][0] if at in placed else arg for at, arg in enumerate(node.args)])
            is_draft = any([is_draft for _, is_draft in placed.values()])
            found[args] = node if args == node.args else Instance(node, args, is_draft)
        return node, list(found.values())


class Tables:
    """The relations of one egglog program, each read from a file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.commands: list[str] = []
        self._numbers = count()

    def declare(self, columns: int) -> tuple[str, Path, str]:
        """Its name, its file, and that file as egglog reads a path."""
        # No name ends in a digit: egglog appends a counter to make its temporaries, which could then collide.
        name = f"table{next(self._numbers)}_"
        self.commands.append(f"(relation {name} ({'i64 ' * columns}))")
        return name, self.folder / name, '"' + (self.folder / name).as_posix().replace('"', '\\"') + '"'

    def add(self, columns: int, rows: list[tuple[int, ...]]) -> str:
        name, file, quoted = self.declare(columns)
        file.write_text("".join(["\t".join(map(str, row)) + "\n" for row in rows]))
        self.commands.append(f"(input {name} {quoted})")
        return name


def solve(joins: list[Join]) -> Iterator[tuple[Join, list[tuple[int, ...]]]]:
    """For each join its matches, as the numbers of their nodes, in an order that never varies."""
    from concurrent.futures import ThreadPoolExecutor

    with TemporaryDirectory(prefix="congrue", ignore_cleanup_errors=True) as folder:
        tables, files, prints = Tables(Path(folder)), [], []
        for join in joins:
            atoms, nodes = join.query(tables)
            name, file, quoted = tables.declare(len(nodes))
            tables.commands.append(f"(rule ({' '.join(atoms)}) (({name} {' '.join(nodes)})))")
            prints.append(f"(print-function {name} :file {quoted} :mode csv)")
            files.append(file)
        # An interrupt is raised only in the main thread. Inside egglog it would come out as a panic.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_run, "\n".join([*tables.commands, "(run 1)", *prints])).result()
        found = [file.read_text().splitlines() for file in files]
    for join, lines in zip(joins, found):
        yield join, sorted([tuple(map(int, line.split(",")[1:-1])) for line in lines])


def _run(program: str) -> None:
    egglog = _bindings().EGraph()
    egglog.set_no_decomp(True)
    egglog.run_program(*egglog.parse_program(program))


def _by_edges(part: Outline) -> bool:
    return part.has_star or len(part.operands) > MOST_COLUMNS


def _orders(part: Outline, node: ENode) -> tuple[tuple[ENode, ...], ...]:
    if len(node.args) != len(part.operands):
        return ()
    is_swappable = part.is_commutative and len(node.args) == 2 and node.args[0] is not node.args[1]
    return (node.args, node.args[::-1]) if is_swappable else (node.args,)
