"""Who may import whom. An import inside a function counts, and one that only a type checker sees does not."""

import ast
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = {"frontends": "congrue", "engine": "congrue.engine", "rules": "congrue.rules"}


@cache
def modules():
    """Each module's syntax tree, by its name."""
    found = {}
    for folder, package in PACKAGES.items():
        for path in sorted((ROOT / folder).rglob("*.py")):
            parts = path.relative_to(ROOT / folder).with_suffix("").parts
            found[".".join([package, *parts]).removesuffix(".__init__")] = ast.parse(path.read_text("utf-8"))
    return found


def running(node):
    """The nodes under this one, without the blocks that are there for a type checker."""
    yield node
    is_skipped = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_skipped else ast.iter_child_nodes(node):
        yield from running(child)


@cache
def uses(module):
    """The package's modules that this one imports, each with a name that it takes from there, or else with ""."""
    found, aliases = set(), {}
    nodes = list(running(modules()[module]))
    for node in nodes:
        if isinstance(node, ast.Import):
            found |= {(each.name, "") for each in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for each in node.names:
                if (inner := f"{node.module}.{each.name}") in modules():
                    aliases[each.asname or each.name] = inner
                found.add((inner, "") if inner in modules() else (node.module, each.name))
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in aliases:
            found.add((aliases[node.value.id], node.attr))
    return sorted((other, name) for other, name in found if other in modules())


def within(package):
    return [name for name in modules() if f"{name}.".startswith(f"{package}.")]


def test_there_is_no_import_cycle():
    graph = {module: {other for other, _ in uses(module)} for module in modules()}
    assert "congrue.engine.heads" in graph["congrue.engine.terms"]
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)


def test_the_engine_imports_neither_the_rules_nor_a_front_end():
    engine = within("congrue.engine")
    assert {(module, other) for module in engine for other, _ in uses(module) if other not in engine} == set()


def test_the_rules_use_no_private_name_of_the_engine():
    engine = within("congrue.engine")
    used = [
        (module, f"{other}.{name}")
        for module in within("congrue.rules")
        for other, name in uses(module)
        if other in engine
    ]
    assert used
    assert [(module, name) for module, name in used if "._" in name and not name.endswith("__")] == []
