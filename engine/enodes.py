"""What an e-graph is made of: nodes, their classes, the blocks that they stand in, and the instances that rules see."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.nests import ONCE, Nest
from congrue.engine.terms import Term, postorder


class Relation(IntEnum):
    """How the result of a rewrite stands to what it replaces. That of several rewrites is the greatest of theirs."""

    EQUAL = 0
    REFINES = 1
    # It is one of several allowed results. All users must get the same one, so no pattern may look through to it.
    CHOOSES = 2
    # It also assumes that no NaN or infinity comes up, in a program that tests for them somewhere.
    ERASES = 3


class Scope:
    """A block, as the e-graph sees it."""

    __slots__ = ("block", "home", "is_open", "nest", "number", "steps", "unit")

    def __init__(self, block: Block, home: Scope | None, nest: Nest, unit: int, number: int) -> None:
        self.block = block
        self.number = number  # a block comes after those that dominate it
        self.home: Scope = home or self  # the entry block of the nearest isolated region, where constants go
        self.nest = nest
        self.unit = unit  # which function of the batch
        self.is_open = True  # it dominates the block being encoded
        # In source order: a floating op with its node, or an op that stays with the nodes of its operands.
        self.steps: list[tuple[Op, ENode | list[ENode]]] = []


class ENode(Term):
    """A term in an e-graph. Its operands are nodes, and older than it is."""

    __slots__ = ("eclass", "id", "nest", "origin", "scope")
    args: tuple[ENode, ...]
    is_draft = False

    def __init__(self, head: Head, args: tuple[ENode, ...], id: int, scope: Scope, origin: Op | None = None) -> None:
        self.head = head
        self.key = head.key
        self.args = args
        self.facts = None
        self.id = id
        self.scope = scope
        nest = scope.nest
        # Where it will run, once the passes have taken it out of the loops in which it does not change.
        self.nest: Nest = nest.outermost(head, [arg.nest for arg in args]) if nest.outer else nest
        self.origin = origin  # the op that it was read from
        self.eclass: EClass | None = None  # most nodes are never merged or linked, and need none

    @property
    def forms(self) -> tuple[ENode, ...]:
        if self.eclass is None or self.eclass.leader is self:
            return self.eclass.members if self.eclass else (self,)
        return (self, *[each for each in self.eclass.members if each is not self])

    @property
    def leader(self) -> ENode:
        return self.eclass.leader if self.eclass else self


class Leaf(ENode):
    """A value that the e-graph cannot look into: an argument, or the result of an op that stays."""

    __slots__ = ("value",)

    def __init__(self, head: Head, id: int, scope: Scope, value: Value) -> None:
        super().__init__(head, (), id, scope)
        self.value = value
        self.nest = scope.nest


class EClass:
    """Nodes that are known to be equal. The leader is the oldest, and so the input's where the input has one."""

    __slots__ = ("leader", "members", "sources", "targets")

    def __init__(self, leader: ENode) -> None:
        self.leader = leader
        self.members: tuple[ENode, ...] = (leader,)
        # The other ends of the links that patterns see through.
        self.targets: list[ENode] = []
        self.sources: list[ENode] = []


class Link(NamedTuple):
    """The target may stand in for the source, and never the reverse."""

    source: ENode
    target: ENode
    relation: Relation


class Instance(Term):
    """A node as a pattern sees it, with other forms in place of some operands.

    If one of them was reached through a link, the instance only refines the node, and so is a draft of a new one.
    """

    __slots__ = ("is_draft", "node")

    def __init__(self, node: ENode, args: tuple[Term, ...], is_draft: bool) -> None:
        super().__init__(node.head, args)
        self.node = node
        self.is_draft = is_draft


def original(term: Term) -> Term:
    """The node that an instance is a view of. Any other term is itself."""
    return term.node if type(term) is Instance else term


def scope_of(term: Term) -> Scope | None:
    """None for a term that is in no e-graph."""
    node = original(term)
    return node.scope if isinstance(node, ENode) else None


def site_of(term: Term) -> Nest:
    """That of the block in which a rule's right side for this term will stand."""
    scope = scope_of(term)
    return scope.nest if scope else ONCE


def nest_at(term: Term, site: Nest) -> Nest:
    """Where a term runs; for a draft, if it is built at that site."""
    if isinstance(node := original(term), ENode):
        return node.nest
    if site.outer is None:
        return site
    nests: dict[Term, Nest] = {}
    for each in postorder([term], lambda x: scope_of(x) is not None):
        nests[each] = site.outermost(each.head, [nests.get(arg) or nest_at(arg, site) for arg in each.args])
    return nests[term]


def leaders_seeing(nodes: Iterable[ENode]) -> list[ENode]:
    """The classes in which a pattern sees these nodes: their own, and those from which links lead to them."""
    found = list(dict.fromkeys([node.leader for node in nodes]))
    seen = set(found)
    for leader in found:
        for source in leader.eclass.sources if leader.eclass else ():
            if source.leader not in seen:
                seen.add(source.leader)
                found.append(source.leader)
    return found


def is_same(x: Term, y: Term) -> bool:
    """Whether two terms are known to be one value."""
    return x is y if x.is_draft or y.is_draft else original(x) in original(y).forms
