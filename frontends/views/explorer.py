"""The e-graph explorer: its data, its script, and the picture and plots that stand without either."""

import json
from functools import cache
from typing import TYPE_CHECKING, Any

from congrue.engine.errors import CongrueError
from congrue.engine.explanation.timeline import Timeline
from congrue.engine.rewriting.batch import Batch
from congrue.engine.verification.verdicts import counted
from congrue.views.graphs import Graph
from congrue.views.markup import Html, asset, clipped, fragment, join, left_out, note, tag
from congrue.views.pictures import picture
from congrue.views.plots import bar_chart, line_chart

if TYPE_CHECKING:
    from congrue.results import Result

MOST_GRAPHS = 8
MOST_NODES = 30_000  # in a page, over all its graphs


class Explorer:
    """What `Result.explore` gives: a notebook shows it."""

    def __init__(self, result: Result, focus: str | None = None) -> None:
        timelines = [Timeline(each) for each in result.recorded.report.history if isinstance(each, Batch)]
        graphs = [Graph(timeline) for timeline in timelines if timeline.nodes]
        found = {graph: number for graph in graphs if focus and (number := graph.find(focus)) is not None}
        if focus and not found:
            raise CongrueError(f"error: no node matches '{focus}'; give an op, a type, a rule, %arg0, @name or #12")
        ranked = sorted(graphs, key=lambda graph: (graph not in found, -graph.timeline.rewrites))
        wanted = ranked[:1] + [graph for graph in ranked[1:] if graph in found or graph.timeline.rewrites]
        self.left_out = len(wanted) - MOST_GRAPHS
        self.centres = {graph: found.get(graph, graph.liveliest) for graph in graphs if graph in wanted[:MOST_GRAPHS]}
        self.first = ranked[0] if ranked else None
        self.is_focused = bool(found)

    def __repr__(self) -> str:
        return f"<Explorer: {'; '.join(_title(n, graph) for n, graph in enumerate(self.centres, 1)) or 'empty'}>"

    def _repr_html_(self) -> str:
        return fragment(self.view())

    def view(self) -> Html:
        if self.first is None:
            return note("The program has no values, so there is no e-graph.")
        data = {
            "graphs": [self._data(number, graph) for number, graph in enumerate(self.centres, 1)],
            "first": list(self.centres).index(self.first),
            "isFocused": self.is_focused,
        }
        # Without a `<`, no text in the data can end its element.
        text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        explorer = tag(
            "congrue-explorer",
            tag("div.picture", picture(self.first, self.centres[self.first]), note(_CAPTION)),
            [tag("div.plots", _plots(graph.timeline), hidden=graph is not self.first) for graph in self.centres],
            tag("script", Html(text), type="application/json"),
            data_lm_suppress_shortcuts=True,  # JupyterLab would take the arrow keys
        )
        return join(explorer, left_out(self.left_out, "e-graphs", "a focus picks others"), tag("script", _script()))

    def _data(self, number: int, graph: Graph) -> dict[str, Any]:
        share = MOST_NODES * len(graph.timeline.nodes) // sum(len(each.timeline.nodes) for each in self.centres)
        fits = len(graph.timeline.nodes) <= max(share, 1000)
        classes = graph.members if fits else graph.neighbourhood(self.centres[graph], max(share, 1000))
        return {"title": _title(number, graph), "centre": self.centres[graph], **graph.to_json(classes)}


_CAPTION = (
    "Dashed boxes are classes of equal terms, and green nodes were extracted. With scripts on, this is interactive."
)


def _title(number: int, graph: Graph) -> str:
    names = list(dict.fromkeys(unit.name for unit in graph.batch.units))
    where = f"@{clipped(names[0], 40)}" if len(names) == 1 else counted(len(names), "function")
    return f"{number}. {where}, {counted(len(graph.timeline.nodes), 'node')}"


def _plots(timeline: Timeline) -> list[Html]:
    last = len(timeline.sizes) - 1
    growth = {
        "nodes": {n: sizes.nodes for n, sizes in enumerate(timeline.sizes)},
        "classes": {n: sizes.classes for n, sizes in enumerate(timeline.sizes)},
    }
    return [
        line_chart("Growth", growth, last),
        line_chart("Best cost by iteration", {"cost": timeline.costs}, last),
        bar_chart("Nodes made per rule", timeline.grown, "{:,.0f}".format),
        bar_chart("Time per rule", timeline.batch.builder.seconds, lambda seconds: f"{seconds * 1000:,.2f} ms"),
    ]


@cache
def _script() -> Html:
    """Runs once in a page. The libraries get a module system of their own, so they leave the page's alone."""
    files = ("vendor/cytoscape.min.js", "vendor/dagre.min.js", "egraph.js", "drawing.js", "explorer.js")
    sources = "\n;".join(map(asset, files))
    licence = asset("vendor/dagre.min.js.LEGAL.txt")
    return Html(
        f'if (!customElements.get("congrue-explorer")) ((module, exports) => {{\n{licence}{sources}\n}})({{}}, {{}});'
    )
