"""Reads a rule file into rules, finding every mistake that shows without a program."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from congrue.engine.errors import did_you_mean
from congrue.engine.ir.attributes import freeze
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.language.agreement import check_agreement
from congrue.engine.language.budget import Meter
from congrue.engine.language.expressions import Compiler, File
from congrue.engine.language.outlines import Outline
from congrue.engine.language.patterns import Pattern
from congrue.engine.language.prelude import FUNCTIONS
from congrue.engine.language.rule import Rule
from congrue.engine.language.syntax import MAX_LENGTH, Node, Source, from_json, parse
from congrue.engine.ops import FAST_MATH

MAX_EXPANSIONS = 2000
_DEFINITIONS = ("use", "let", "define")
_SHARED = ("name", "arrow", "needs", "transform", "parameters", "is_eager", "only_shortens")
_OWN = ("fixed", "is_reversed", "root", "stored_outline", "collapses", "merges")


def read(source: Source, is_built_in: bool) -> list[Rule]:
    statements = parse(source)
    file = File(source, lambda: [each for each in statements if each.kind in _DEFINITIONS], is_built_in)
    compiler = Compiler(file, file.globals)
    rules: list[Rule] = []
    names: set[str] = set()
    transform, parameters, length = "", {}, 0
    for statement in statements:
        if statement.kind == "transform":
            transform = statement.word
            parameters = {p.word: compiler.evaluate(p.children[0]) if p.children else None for p in statement.children}
        elif statement.kind == "rule":
            if statement.word in names:
                raise source.error(statement, f"there is already a rule '{statement.word}'")
            names.add(statement.word)
            rows = _fixed_values(file, statement)
            length += len(rows) * len(source.quote(statement))
            if length > MAX_LENGTH:
                cause = f"with each 'for' written out, a file's rules may have at most {MAX_LENGTH:,} characters"
                raise source.error(statement, cause)
            rules += _expand(file, statement, rows, transform, parameters)
    for rule in rules:
        _study(rule)
    return rules


def _expand(
    file: File, node: Node, rows: list[dict[str, Any]], transform: str, parameters: Mapping[str, Any]
) -> Iterator[Rule]:
    needs = frozenset(word for each in node.of_kind("needs") for word in each.words)
    for word in sorted(needs.difference(FAST_MATH)):
        raise file.source.error(node.of_kind("needs")[0], f"unknown permission '{word}'{did_you_mean(word, FAST_MATH)}")
    arrow, marks = node.of_kind("arrow")[0].word, (bool(node.of_kind("eager")), bool(node.of_kind("shortens")))
    for fixed in rows:
        for is_reversed in (False, True) if arrow == "<=>" else (False,):
            declaration = partial(lambda node: node, node)
            yield Rule(file, declaration, node.word, fixed, is_reversed, arrow, needs, transform, parameters, *marks)


def _fixed_values(file: File, node: Node) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{}]
    for each in node.of_kind("each"):
        target, values = each.children
        widened: list[dict[str, Any]] = []
        for row in rows:
            items = Compiler(file, file.globals, row).evaluate(values)
            if not isinstance(items, tuple):
                raise file.source.error(values, "'for' ranges over a list")
            if len(widened) + len(items) > MAX_EXPANSIONS:
                raise file.source.error(each, f"a rule may stand for at most {MAX_EXPANSIONS} rules")
            widened += [{**row, **_unpack(file, target, item)} for item in items]
        if not (rows := widened):
            raise file.source.error(values, "'for' ranges over nothing")
        file.budget.run(Meter(file.source, each).read, rows)  # each rule has its own copy of them in the cache
    return rows


def _unpack(file: File, target: Node, value: Any) -> dict[str, Any]:
    if target.kind == "name":
        return {target.word: value}
    if not isinstance(value, tuple) or len(value) != len(target.children):
        raise file.source.error(target, f"cannot unpack {value!r} into {len(target.children)} names")
    return {k: v for child, item in zip(target.children, value) for k, v in _unpack(file, child, item).items()}


def _study(rule: Rule) -> None:
    left, right, error = rule.left, rule.sides[1], rule.file.source.error
    if left.op is None:
        raise error(left.node, "a side that is matched must start with an op")
    compiler = rule.compiler()
    compiler.bound = {pattern.name for pattern in left.walk()}
    if not rule.file.is_built_in:  # the tests read the library as a user's files, so a run with no cache need not
        _ = rule.matcher, rule.example_makers  # compiling them finds unknown and unbound names
        check_agreement(rule.sides, compiler)
    rule.root, rule.stored_outline = left.op.name, json.dumps(Outline.of(left))
    top = right.children[0] if right.kind == "typed" else right
    computed = {
        each.word
        for clause in rule.clauses
        for each in clause.children[0].walk()
        if clause.kind == "binding" and each.kind == "name"
    }
    rule.collapses = (top.kind == "name" and top.word not in computed) or _is_const(top)
    subterms = {pattern.name: _variables(pattern) for pattern in left.walk() if pattern.name not in computed}
    rule.merges = rule.arrow != "=>" and _kept(right, subterms, compiler) == _variables(left)
    if rule.is_eager and rule.arrow == "<=>":
        raise error(rule.node, "an eager rule has one direction")


def _is_zip(node: Node, compiler: Compiler) -> bool:
    """Whether it calls the built-in `zip`, which drops nothing: it fails on sequences of different lengths."""
    is_call = node.kind == "call" and all(each.kind not in ("star", "keyword", "rest") for each in node.children)
    return is_call and compiler.names.get(node.children[0].dotted() or "") is FUNCTIONS["zip"]


def _is_const(node: Node) -> bool:
    return node.kind == "call" and node.children[0].dotted() == "const"


def _variables(pattern: Pattern) -> set[str]:
    """A `_` counts too, as a variable that no right side keeps."""
    bound = {each.name for each in pattern.walk() if each.key and each.name}
    return {each.name for each in pattern.walk() if each.key is None} - bound


def _kept(node: Node, subterms: Mapping[str, set[str]], compiler: Compiler) -> set[str]:
    """The pattern variables that a right side is sure to use; with "?" if it may use anything else."""
    if node.kind == "name":
        return subterms.get(node.word, {"?"})
    if node.kind in ("typed", "named", "star"):
        return _kept(node.children[0], subterms, compiler)
    if node.kind == "comprehension" and len(node.children) == 2:
        target, values = node.children[1].children
        pairs = [(target, values)]
        if _is_zip(values, compiler) and len(target.children) == len(values.children) - 1:
            pairs = list(zip(target.children, values.children[1:]))
        if all(name.kind == "name" for name, _ in pairs):
            each = {name.word: _kept(sequence, subterms, compiler) for name, sequence in pairs}
            return _kept(node.children[0], {**subterms, **each}, compiler)
    if _is_const(node):
        return set()
    if node.kind == "call" and compiler.op_name(node.children[0]):
        operands = compiler.arguments(node, compiler.op(node.children[0]))[0]
        return set().union(*(_kept(operand, subterms, compiler) for operand in operands))
    return {"?"}


def to_json(rules: list[Rule]) -> str:
    """The rules of one file, such that loading them parses and compiles nothing. Raises TypeError if it cannot."""
    groups: dict[str, list[Any]] = {}
    for rule in rules:
        shared = [sorted(rule.needs) if name == "needs" else getattr(rule, name) for name in _SHARED]
        group = groups.setdefault(rule.name, [json.dumps(rule.node), shared, []])
        group[2].append([getattr(rule, name) for name in _OWN])
    definitions = json.dumps(rules[0].file.statements() if rules else [])
    return json.dumps([definitions, list(groups.values())], default=_type_to_json)


def _type_to_json(value: Any) -> Any:
    if isinstance(value, Type):
        return {"$type": value.text}
    if isinstance(value, frozenset):
        return {"$set": sorted(value)}
    raise TypeError(f"cannot store {value!r}")


def _type_from_json(value: dict[str, Any]) -> Any:
    if "$type" in value:
        return parse_type(value["$type"])
    return frozenset(value["$set"]) if "$set" in value else {name: freeze(item) for name, item in value.items()}


def restore(stored: str, source: Source, is_built_in: bool) -> list[Rule]:
    definitions, groups = json.loads(stored, object_hook=_type_from_json)
    file = File(source, lambda: list(map(from_json, json.loads(definitions))), is_built_in)
    rules = []
    for node, (name, arrow, needs, *shared), expansions in groups:
        declaration = partial(lambda text: from_json(json.loads(text)), node)
        for fixed, is_reversed, *studied in expansions:
            rules.append(Rule(file, declaration, name, fixed, is_reversed, arrow, frozenset(needs), *shared, *studied))
    return rules
