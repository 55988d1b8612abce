"""What saturation has learned: which nodes are equal, and which refine which."""

from collections.abc import Iterable

from congrue.engine.enodes import EClass, ENode, Link, Relation


class Classes:
    def __init__(self, nodes: list[ENode]) -> None:
        self.nodes = nodes
        self.merges: list[tuple[int, int]] = []  # the leader that stayed and the one that joined it, in order
        self.links: list[Link] = []
        self.superseded: set[ENode] = set()  # left sides, which lose a tie
        self.matched: set[ENode] = set()  # every op of a left side that fired

    def merge(self, first: ENode, second: ENode) -> ENode | None:
        """Gives the node that no longer leads a class, or None if the two were in one already."""
        kept, joined = _class_of(first), _class_of(second)
        if kept is joined:
            return None
        if kept.leader.id > joined.leader.id:
            kept, joined = joined, kept
        self.merges.append((kept.leader.id, joined.leader.id))
        kept.members += joined.members
        kept.targets += joined.targets
        kept.sources += joined.sources
        for node in joined.members:
            node.eclass = kept
        return joined.leader

    def link(self, source: ENode, target: ENode, relation: Relation) -> bool:
        """Gives whether patterns can now see what they could not."""
        above = _class_of(source)
        if not set(above.targets).isdisjoint(target.forms):
            return False
        self.links.append(Link(source, target, relation))
        if relation >= Relation.CHOOSES:
            return False
        above.targets.append(target)
        _class_of(target).sources.append(source)
        return True

    def reached(self, nodes: Iterable[ENode], links: Iterable[Link]) -> set[ENode]:
        """Every node that extraction may use for these, if it follows only the given links."""
        targets: dict[ENode, list[ENode]] = {}
        for link in links:
            targets.setdefault(link.source, []).append(link.target)
        found, pending = set[ENode](), list(nodes)
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += [*node.forms, *node.args, *targets.get(node, ())]
        return found


def _class_of(node: ENode) -> EClass:
    if node.eclass is None:
        node.eclass = EClass(node)
    return node.eclass
