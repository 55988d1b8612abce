"""An e-graph as plain data, for the explorer's script and for its static picture."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from congrue.engine.cost import SCALE
from congrue.engine.enodes import ENode
from congrue.engine.explanation.naming import argument_names, outline
from congrue.engine.explanation.timeline import Timeline
from congrue.engine.heads import Head
from congrue.views.markup import clipped


class Caption(NamedTuple):
    label: str  # short enough for a box
    text: str
    type: str
    cost: float
    is_commutative: bool


class Graph:
    """Classes go by their leaders, and are those of the last iteration."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.batch = timeline, timeline.batch
        self.makers = self.batch.builder.makers
        self.members: dict[int, list[ENode]] = defaultdict(list)
        self.below: dict[int, list[int]] = defaultdict(list)
        self.above: dict[int, list[int]] = defaultdict(list)
        self.links = [
            (timeline.leader(a), timeline.leader(b), timeline.is_followed(a, b)) for a, b, *_ in timeline.links()
        ]
        edges = [(source, target) for source, target, _ in self.links]
        for node in timeline.nodes:
            self.members[timeline.leader(node)].append(node)
            edges += [(timeline.leader(node), timeline.leader(arg)) for arg in node.args]
        for user, operand in dict.fromkeys(edges):
            self.below[user].append(operand)
            self.above[operand].append(user)
        self._arguments = argument_names(self.batch)
        self._captions: dict[Head | ENode, Caption] = {}

    def caption(self, node: ENode) -> Caption:
        key = node if node.key == "leaf" else node.head
        if key not in self._captions:
            text = self._arguments.get(node) or outline(node)
            if node.constant:
                label = text.rpartition("): ")[0].removeprefix("const(")
            else:
                label = self._arguments.get(node) or text.partition("(")[0].split(".", 1)[-1]
            cost = round(self.batch.run.costs[node.head] / SCALE, 2)
            shown = clipped(label, 22), clipped(text, 300), clipped(node.type.text, 80)
            self._captions[key] = Caption(*shown, cost, node.head.op.commutative)
        return self._captions[key]

    def function(self, node: ENode) -> str:
        return self.batch.units[node.scope.unit].name

    def find(self, words: str) -> int | None:
        """The class of `#12`, or of the first node in whose op, type, rule or function all the words are found."""
        for node in self.timeline.nodes:
            caption = self.caption(node)
            exact = (f"#{node.id}", caption.text)
            loose = f"{caption.text} {caption.type} {self.makers.get(node.id, '')} @{self.function(node)}".lower()
            if all(word in exact if word[0] in "#%" else word.lower() in loose for word in words.split()):
                return self.timeline.leader(node)
        return None

    @cached_property
    def liveliest(self) -> int:
        """Where to look first: the class in which rules saved the most, or failing that made the most."""
        timeline, choices = self.timeline, self.batch.choices
        gains: Counter[int] = Counter()
        for node in timeline.nodes:
            if node.id in self.makers and node.args:
                gains[timeline.leader(node)] += 100 if timeline.is_extracted(node) else 1
        for source, _, is_followed in self.links:
            gains[source] += 100 * is_followed
        return max(choices.roots[-1:] + list(gains) or [0], key=lambda n: (bool(choices.references[n]), gains[n], n))

    def neighbourhood(self, centre: int, most_nodes: int) -> list[int]:
        """The nearest classes. The users of a constant have nothing to do with each other, so it leads to none."""
        found, seen, size = [centre], {centre}, len(self.members[centre])
        for number in found:
            users = self.above[number] if number == centre or not self.members[number][0].constant else ()
            for other in (*self.below[number], *users):
                if other not in seen:
                    if (size := size + len(self.members[other])) > most_nodes:
                        return found
                    seen.add(other)
                    found.append(other)
        return found

    def to_json(self, classes: Iterable[int]) -> dict[str, Any]:
        """These classes. `explorer.js` names the fields of each row."""
        timeline = self.timeline
        nodes = sorted((node for number in classes for node in self.members[number]), key=lambda node: node.id)
        held = {node.id for node in nodes}
        captions: dict[Caption, int] = {}
        words: dict[str, int] = {}

        def word(text: str) -> int:
            return words.setdefault(text, len(words))

        rows = [
            [
                node.id,
                captions.setdefault(self.caption(node), len(captions)),
                word(self.makers.get(node.id, "")),
                word(self.function(node)),
                timeline.born(node),
                int(timeline.is_extracted(node)),
                *(arg.id for arg in node.args),
            ]
            for node in nodes
        ]
        links = [
            [source.id, target.id, iteration, word(rule), int(timeline.is_followed(source, target))]
            for source, target, iteration, rule in timeline.links()
            if source.id in held and target.id in held
        ]
        return {
            "nodes": rows,
            "links": links,
            "merges": [merge for merge in timeline.merges() if merge[0] in held],
            "roots": [root.id for root in dict.fromkeys(self.batch.encoder.roots) if root.id in held],
            "sizes": [[sizes.nodes, sizes.classes] for sizes in timeline.sizes],
            "captions": list(captions),
            "words": list(words),
        }
