"""Part of an e-graph as an image, for viewers that run no script: classes in layers, users above operands."""

from base64 import b64encode
from dataclasses import dataclass
from statistics import fmean

from congrue.engine.enodes import ENode
from congrue.views.graphs import Graph
from congrue.views.markup import Html, clipped, tag

MOST_NODES = 24
MOST_ACROSS = 6  # nodes of one class
NODE_HEIGHT, PADDING, GAP, LAYER_HEIGHT = 34, 7, 22, 96

# An image cannot see the page's theme, so it brings its own ground.
_STYLE = """
svg{background:#fff;font:12px ui-monospace,Menlo,Consolas,monospace;fill:#1f2530}
.cg-class{fill:#f6f7f9;stroke:#b4bcc8;stroke-dasharray:4 3}.cg-node{fill:#fff;stroke:#b4bcc8}
.cg-node.cg-extracted{fill:#e0f5e6;stroke:#1a7f45;stroke-width:1.6}.cg-small{font-size:9px;fill:#626c7b}
.cg-edge{fill:none;stroke:#b4bcc8}.cg-edge.cg-extracted{stroke:#1a7f45;stroke-width:1.6}.cg-link{stroke-dasharray:5 4}
marker{fill:#8b95a3}"""


@dataclass
class _Box:
    terms: list[ENode]
    widths: list[float]
    layer: int = 0
    x: float = 0  # of its middle

    @property
    def width(self) -> float:
        return sum(self.widths) + PADDING * (len(self.widths) + 1)

    @property
    def top(self) -> float:
        return GAP + self.layer * LAYER_HEIGHT


def picture(graph: Graph, centre: int) -> Html:
    timeline = graph.timeline
    boxes = {number: _box(graph, number) for number in graph.neighbourhood(centre, MOST_NODES)}
    _place(graph, boxes)
    edges, shapes = [], []

    def edge(x: float, y: float, target: int, kind: str) -> None:
        if end := boxes.get(target):
            path = f"M{x:.0f},{y}C{x:.0f},{y + 34} {end.x:.0f},{end.top - 34} {end.x:.0f},{end.top}"
            edges.append(tag(f"path.edge.{kind}", d=path, marker_end="url(#tip)"))

    for box in boxes.values():
        left, top = box.x - box.width / 2, box.top + PADDING
        shapes.append(tag("rect.class", x=left, y=box.top, width=box.width, height=NODE_HEIGHT + 2 * PADDING, rx=9))
        for term, width in zip(box.terms, box.widths):
            kind, middle = "extracted" * timeline.is_extracted(term), left + PADDING + width / 2
            label, remark = _lines(graph, term)
            shapes.append(tag(f"rect.node.{kind}", x=left + PADDING, y=top, width=width, height=NODE_HEIGHT, rx=6))
            shapes.append(tag("text", label, x=middle, y=top + 15, text_anchor="middle"))
            shapes.append(tag("text.small", remark, x=middle, y=top + 27, text_anchor="middle"))
            for arg in term.args:
                edge(middle, top + NODE_HEIGHT + PADDING, timeline.leader(arg), kind)
            left += width + PADDING
    for source, target, is_followed in dict.fromkeys(graph.links):
        if start := boxes.get(source):
            edge(start.x, start.top + NODE_HEIGHT + 2 * PADDING, target, "link" + ".extracted" * is_followed)
    width = max(box.x + box.width / 2 for box in boxes.values()) + GAP
    height = max(box.top for box in boxes.values()) + NODE_HEIGHT + 2 * PADDING + GAP
    arrow = {"viewBox": "0 0 8 8", "refX": 8, "refY": 4, "markerWidth": 7, "markerHeight": 7}
    tip = tag("marker", tag("path", d="M0,0L8,4L0,8z"), id="tip", orient="auto", markerUnits="userSpaceOnUse", **arrow)
    size = {"width": round(width), "height": round(height), "viewBox": f"0 0 {width:.0f} {height:.0f}"}
    svg = tag("svg", tag("style", Html(_STYLE)), tip, edges, shapes, xmlns="http://www.w3.org/2000/svg", **size)
    source_text = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
    return tag("img", src=source_text, alt="The e-graph after its last iteration, with the extracted nodes in green")


def _lines(graph: Graph, term: ENode) -> tuple[str, str]:
    caption = graph.caption(term)
    return caption.label, clipped(graph.makers.get(term.id) or caption.type, 30)


def _box(graph: Graph, number: int) -> _Box:
    terms = sorted(graph.members[number], key=lambda term: not graph.timeline.is_extracted(term))[:MOST_ACROSS]
    terms.sort(key=lambda term: term.id)
    lines = [_lines(graph, term) for term in terms]
    return _Box(terms, [max(7.3 * len(label), 5.5 * len(remark)) + 16 for label, remark in lines])


def _place(graph: Graph, boxes: dict[int, _Box]) -> None:
    """Each class goes a layer below its users, and as near their middle as there is room. Cycles point back up."""
    order: list[int] = []
    seen: set[int] = set()

    def visit(number: int) -> None:
        if number in boxes and number not in seen:
            seen.add(number)
            for operand in graph.below[number]:
                visit(operand)
            order.insert(0, number)

    for number in sorted(boxes, reverse=True):
        visit(number)
    users = {n: [boxes[user] for user in order[:place] if n in graph.below[user]] for place, n in enumerate(order)}
    for number in order:
        boxes[number].layer = max((user.layer + 1 for user in users[number]), default=0)
    for layer in range(max(box.layer for box in boxes.values()) + 1):
        wanted = {n: fmean([user.x for user in users[n]] or [0]) for n in order[::-1] if boxes[n].layer == layer}
        right = -1e9
        for number in sorted(wanted, key=wanted.__getitem__):
            box = boxes[number]
            box.x = max(wanted[number], right + GAP + box.width / 2)
            right = box.x + box.width / 2
        drift = fmean(boxes[number].x - x for number, x in wanted.items())
        for number in wanted:
            boxes[number].x -= drift
    margin = GAP - min(box.x - box.width / 2 for box in boxes.values())
    for box in boxes.values():
        box.x = round(box.x + margin)
