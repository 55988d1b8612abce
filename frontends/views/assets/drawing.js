// Draws classes with Cytoscape. dagre places the classes, and each one's nodes stand in rows inside it.

const cytoscape = module.exports;
const [NODE_HEIGHT, PADDING, MOST_ACROSS, MOST_OPERANDS] = [34, 7, 4, 12];
const MONOSPACE = "Menlo, Consolas, DejaVu Sans Mono, monospace";

const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const remarkOf = (node) => clip(node.rule || node.type, 30);
const widthOf = (node) => Math.max(7.3 * node.label.length, 5.5 * remarkOf(node).length) + 16;

function styleFor(colour) {
  const text = { label: "data(label)", "font-family": MONOSPACE, "text-valign": "center" };
  const line = (name) => ({ "line-color": colour(name), "target-arrow-color": colour(name) });
  const box = (ground, border) => ({ "background-color": colour(ground), "border-color": colour(border) });
  const small = { "font-family": MONOSPACE, "font-size": 9, color: colour("quiet") };
  return Object.entries({
    node: { shape: "round-rectangle", "border-width": 1, "overlay-opacity": 0 },
    ".class": { ...box("raised", "edge"), "border-style": "dashed", padding: PADDING, "z-compound-depth": "auto" },
    ".class.cut": { "border-style": "dotted", "border-width": 2 },
    ".class.focus": { ...box("accent-ground", "accent"), "border-style": "solid", "border-width": 1.5 },
    ".term": { ...text, ...box("ground", "edge"), width: "data(width)", height: NODE_HEIGHT },
    "node.term": { color: colour("ink"), "font-size": 12, "text-margin-y": -6 },
    ".term.extracted": { ...box("good-ground", "good"), "border-width": 1.6 },
    ".term.fresh": { "underlay-color": colour("fresh"), "underlay-opacity": 0.55, "underlay-padding": 3.5 },
    ".remark": { ...text, ...small, width: 1, height: 1, "background-opacity": 0, "border-width": 0, events: "no" },
    ".remark.rule": { color: colour("keyword") },
    edge: { ...line("edge"), ...small, width: 1.1, "target-arrow-shape": "triangle", "arrow-scale": 0.7, events: "no" },
    "edge[order]": { "source-label": "data(order)", "source-text-offset": 26, "source-text-margin-x": 5 },
    "edge.plain": { "curve-style": "bezier" },
    "edge.routed": {
      "curve-style": "unbundled-bezier",
      "edge-distances": "node-position",
      "control-point-weights": "data(weights)",
      "control-point-distances": "data(distances)",
    },
    "edge.down": { "source-endpoint": "0% 50%" },
    "edge.up": { "source-endpoint": "0% -50%" },
    "edge.link": { ...line("keyword"), "line-style": "dashed" },
    "edge.extracted": { ...line("good"), width: 1.8 },
  }).map(([selector, style]) => ({ selector, style }));
}

// Each node's offset from the middle of its class, and the size of the class.
function pack(nodes) {
  const rows = [];
  const across = Math.ceil(nodes.length / Math.ceil(nodes.length / MOST_ACROSS));
  for (let start = 0; start < nodes.length; start += across) rows.push(nodes.slice(start, start + across));
  const offsets = new Map();
  let width = 0;
  rows.forEach((row, number) => {
    const length = row.reduce((sum, node) => sum + widthOf(node) + PADDING, PADDING);
    let left = PADDING - length / 2;
    for (const node of row) {
      offsets.set(node, { x: left + widthOf(node) / 2, y: (number - (rows.length - 1) / 2) * (NODE_HEIGHT + PADDING) });
      left += widthOf(node) + PADDING;
    }
    width = Math.max(width, length);
  });
  return { offsets, width, height: rows.length * (NODE_HEIGHT + PADDING) + PADDING };
}

// dagre gives points; Cytoscape wants each as a share of the way and a distance aside.
function route(from, to, points, shift) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const length = Math.hypot(dx, dy) || 1;
  return {
    weights: points.map(({ x, y }) => ((x + shift - from.x) * dx + (y - from.y) * dy) / length ** 2),
    distances: points.map(({ x, y }) => ((y - from.y) * dx - (x + shift - from.x) * dy) / length),
  };
}

function elementsFor(state, shown, focus) {
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ nodesep: 22, ranksep: 38, edgesep: 10, ranker: shown.size > 80 ? "tight-tree" : "network-simplex" });
  for (const each of shown) graph.setNode(`c${each.id}`, pack(each.nodes));
  for (const each of shown) {
    for (const other of each.below) if (shown.has(other) && other !== each) graph.setEdge(`c${each.id}`, `c${other.id}`, {});
  }
  dagre.layout(graph);

  const [nodes, edges] = [[], []];
  const flags = (named) => Object.keys(named).filter((name) => named[name]);
  for (const each of shown) {
    const parent = `c${each.id}`;
    const box = graph.node(parent);
    const join = (data, from, operand, shift, kinds) => {
      const target = `c${state.leader(operand)}`;
      if (!graph.hasNode(target)) return;
      const points = graph.edge(parent, target)?.points.slice(1, -1) ?? [];
      // Of dagre's points, those between layers would make all the edges of a class meet on the way.
      const to = graph.node(target);
      const beside = points.filter((_, place) => place % 2);
      const bends = beside.length ? beside : [{ x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 }];
      const curve = points.length ? route(from, to, bends, shift) : {};
      if (!kinds.link && points.length) kinds = { ...kinds, [to.y > from.y ? "down" : "up"]: true };
      edges.push({ data: { ...data, ...curve, target }, classes: flags({ ...kinds, [points.length ? "routed" : "plain"]: true }) });
    };
    const isCut = [...each.below].some((other) => !shown.has(other));
    nodes.push({ data: { id: parent, leader: each.id }, classes: flags({ class: true, focus: each === focus, cut: isCut }) });
    for (const [node, offset] of box.offsets) {
      const [id, position] = [`n${node.id}`, { x: box.x + offset.x, y: box.y + offset.y }];
      const classes = flags({ term: true, extracted: node.isExtracted, fresh: node.born && node.born === state.iteration });
      nodes.push({ data: { id, parent, leader: each.id, label: node.label, width: widthOf(node), node }, position, classes });
      nodes.push({
        data: { parent, label: remarkOf(node) },
        position: { x: position.x, y: position.y + 8 },
        classes: flags({ remark: true, rule: node.rule }),
      });
      const operands = node.operands.slice(0, MOST_OPERANDS);
      operands.forEach((operand, place) => {
        const order = operands.length > 1 && !node.isCommutative ? { order: `${place}` } : {};
        const isRepeated = operands.filter((other) => state.leader(other) === state.leader(operand)).length > 1;
        const shift = isRepeated ? 24 * (place - (operands.length - 1) / 2) : 0;
        join({ source: id, ...order }, position, operand, shift, { extracted: node.isExtracted });
      });
    }
    for (const link of each.links) {
      join({ source: parent }, box, link.target, 0, { link: true, extracted: link.isExtracted });
    }
  }
  return [...nodes, ...edges];
}
