// An e-graph's history, and its state after any iteration. graphs.py writes the rows.

class History {
  constructor(data) {
    Object.assign(this, { title: data.title, centre: data.centre, sizes: data.sizes, merges: data.merges });
    this.roots = data.roots;
    this.last = data.sizes.length - 1;
    this.nodes = data.nodes.map(([id, caption, rule, owner, born, isExtracted, ...operands]) => {
      const [label, text, type, cost, isCommutative] = data.captions[caption];
      const origin = { rule: data.words[rule], owner: data.words[owner], born };
      return { id, caption, label, text, type, cost, isCommutative, isExtracted, operands, ...origin };
    });
    this.links = data.links.map(([source, target, born, rule, isExtracted]) => {
      return { source, target, born, rule: data.words[rule], isExtracted };
    });
  }

  // `#12` and `%arg0` must match whole; any other word, a part of the op, its type, its rule or its function.
  search(query, most) {
    const words = query.split(/\s+/).filter(Boolean);
    const found = [];
    for (const node of words.length ? this.nodes : []) {
      const loose = `${node.text} ${node.type} ${node.rule} @${node.owner}`.toLowerCase();
      const fits = (word) =>
        "#%".includes(word[0]) ? word === `#${node.id}` || word === node.text : loose.includes(word.toLowerCase());
      if (words.every(fits) && found.push(node) === most) break;
    }
    return found;
  }
}

class State {
  constructor(history, iteration) {
    this.iteration = iteration;
    this.leaders = new Map();
    // Latest first, so that each leader's own fate is known already.
    for (const [stays, joins, when] of [...history.merges].reverse()) {
      if (when <= iteration) this.leaders.set(joins, this.leader(stays));
    }
    this.classes = new Map();
    for (const node of history.nodes) {
      if (node.born > iteration) break;
      const id = this.leader(node.id);
      if (!this.classes.has(id)) this.classes.set(id, { id, nodes: [], links: [], below: new Set(), above: new Set() });
      this.classes.get(id).nodes.push(node);
    }
    for (const each of this.classes.values()) {
      each.nodes = this.distinct(each.nodes);
      for (const node of each.nodes) for (const operand of node.operands) this.connect(each, this.classOf(operand));
    }
    for (const link of history.links) {
      const [source, target] = [this.classOf(link.source), this.classOf(link.target)];
      if (link.born > iteration || source === target) continue;
      if (!source.links.some((other) => this.classOf(other.target) === target)) source.links.push(link);
      this.connect(source, target);
    }
    for (const root of history.roots) this.classOf(root).isRoot = true;
  }

  leader(id) {
    return this.leaders.get(id) ?? id;
  }

  // Undefined for a node that is yet to be made, or that a page too small for the whole graph lacks.
  classOf(id) {
    return this.classes.get(this.leader(id));
  }

  connect(user, operand) {
    if (!operand) return;
    user.below.add(operand);
    operand.above.add(user);
  }

  // Merges make twins of nodes that were different; one stands for all.
  distinct(nodes) {
    const kept = new Map();
    for (const node of nodes) {
      const operands = node.operands.map((id) => this.leader(id));
      const key = `${node.caption} ${node.isCommutative ? operands.sort() : operands}`;
      if (!kept.has(key) || node.isExtracted) kept.set(key, node);
    }
    return [...kept.values()];
  }

  // The nearest classes, up to a number of nodes and of edges, so that a layout is always quick.
  neighbourhood(centre, most) {
    const weight = (each) => Math.max(each.nodes.length, (each.below.size + each.links.length) / 3);
    const found = new Set([centre]);
    let size = weight(centre);
    for (const each of found) {
      const isConstant = each.nodes[0].text.startsWith("const(");
      for (const other of [...each.below, ...(each === centre || !isConstant ? each.above : [])]) {
        if (found.has(other)) continue;
        if ((size += weight(other)) > most) return found;
        found.add(other);
      }
    }
    return found;
  }
}
