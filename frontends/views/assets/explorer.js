// <congrue-explorer>: replaces its static picture with controls, a drawing and a panel. All text goes in as text.

const SIZES = [20, 40, 100, 200];
const MOST_LISTED = 30;
const LEAST_LEGIBLE_ZOOM = 0.62;

function make(selector, attributes = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.className = classes.map((each) => `cg-${each}`).join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else element.setAttribute(key, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const button = (text, label, onclick) => make("button", { type: "button", title: label, "aria-label": label, onclick }, text);
const counted = (count, noun, nouns = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : nouns}`;
const originOf = (node) =>
  node.rule ? `made by ${node.rule} ${node.born ? `in iteration ${node.born}` : "while reading"}` : "from the input";

class Explorer extends HTMLElement {
  // A notebook attaches outputs that are out of sight, and a drawing needs a size.
  connectedCallback() {
    this.sizeWatcher ??= new ResizeObserver(() => requestAnimationFrame(() => this.resized()));
    this.sizeWatcher.observe(this);
    this.recolour ??= () => this.cy?.style(styleFor((name) => this.colour(name)));
    this.themeWatcher ??= new MutationObserver(this.recolour);
    this.themeWatcher.observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
    (this.scheme ??= matchMedia("(prefers-color-scheme: dark)")).addEventListener("change", this.recolour);
  }

  disconnectedCallback() {
    this.sizeWatcher.disconnect();
    this.themeWatcher.disconnect();
    this.scheme.removeEventListener("change", this.recolour);
  }

  resized() {
    if (!this.offsetWidth || this.offsetWidth === this.width) return;
    this.width = this.offsetWidth;
    if (!this.cy) return this.start();
    this.recolour();
    this.cy.resize();
    this.frame();
  }

  colour(name) {
    this.probe.style.color = `var(--cg-${name})`;
    return getComputedStyle(this.probe).color;
  }

  start() {
    this.data = JSON.parse(this.querySelector("script").textContent);
    this.build();
    const style = styleFor((name) => this.colour(name));
    const options = { minZoom: 0.08, maxZoom: 3, autoungrabify: true, autounselectify: true, boxSelectionEnabled: false };
    // The wheel scrolls the page until the drawing is clicked.
    this.cy = cytoscape({ container: this.canvas, style, userZoomingEnabled: false, ...options });
    this.canvas.onpointerdown = () => this.cy.userZoomingEnabled(true);
    this.canvas.onpointerleave = () => this.cy.userZoomingEnabled(false);
    this.canvas.onpointerenter = () => this.cy.resize(); // it may have moved in the page, which Cytoscape does not see
    this.cy.on("tap", "node", (event) => event.target.data("leader") >= 0 && this.show({ focused: event.target.data("leader") }));
    this.cy.on("mouseover", ".term", (event) => {
      const node = event.target.data("node");
      this.canvas.title = `${node.text}\n${node.type}\n${originOf(node)}`;
    });
    this.cy.on("mouseout", ".term", () => (this.canvas.title = ""));
    this.open(this.data.first);
  }

  build() {
    const step = (by) => () => this.show({ iteration: this.iteration + by });
    const zoom = (by) => () => {
      const middle = { x: this.cy.width() / 2, y: this.cy.height() / 2 };
      this.cy.zoom({ level: this.cy.zoom() * by, renderedPosition: middle });
    };
    const menu = (label, texts, onchange) =>
      make("select", { "aria-label": label, title: label, onchange }, texts.map((text) => make("option", {}, text)));
    this.graphMenu = menu("E-graph", this.data.graphs.map((graph) => graph.title), () => this.open(this.graphMenu.selectedIndex));
    this.sizeMenu = menu("Neighbourhood", SIZES.map((size) => `up to ${size} nodes`), () => this.show({}));
    this.slider = make("input", { type: "range", min: 0, "aria-label": "Iteration" });
    this.slider.oninput = () => this.show({ iteration: this.slider.valueAsNumber });
    this.finder = make("input", { type: "search", placeholder: "Find an op, a rule, %arg0…", "aria-label": "Find" });
    this.finder.oninput = () => this.describe();
    this.finder.onkeydown = (event) => event.key === "Enter" && this.panel.querySelector(".cg-entry")?.click();
    [this.back, this.forward] = [button("‹", "Previous iteration", step(-1)), button("›", "Next iteration", step(1))];
    [this.position, this.status, this.probe] = [make("span.position"), make("span.status"), make("span")];
    [this.canvas, this.panel] = [make("div.canvas"), make("div.panel")];
    const zooms = [button("+", "Zoom in", zoom(1.3)), button("−", "Zoom out", zoom(1 / 1.3))];
    zooms.push(button("fit", "Fit", () => this.fit()));
    const keys = { extracted: "extracted", fresh: "new in this iteration", class: "equal terms", link: "may be replaced by" };
    const legend = Object.entries(keys).map(([kind, text]) => make("span.key", {}, make(`i.${kind}`), text));
    const frame = make(
      "div.explorer",
      {},
      make("div.controls", {}, this.graphMenu, this.back, this.slider, this.forward, this.position, this.sizeMenu),
      make("div.stage", {}, this.canvas, make("div.zooms", {}, zooms), make("div.aside", {}, this.finder, this.panel)),
      make("div.legend", {}, legend, this.status, this.probe),
    );
    this.querySelector(".cg-picture, .cg-explorer").replaceWith(frame);
  }

  open(number) {
    this.graphMenu.selectedIndex = number;
    this.history = new History(this.data.graphs[number]);
    this.sizeMenu.selectedIndex = this.history.nodes.length <= SIZES[1] ? 1 : 0;
    this.slider.max = this.history.last;
    this.querySelectorAll(".cg-plots").forEach((plots, place) => (plots.hidden = place !== number));
    this.show({ iteration: this.history.last, focused: this.data.isFocused ? this.history.centre : null });
  }

  show({ iteration = this.iteration, focused = this.focused }) {
    const history = this.history;
    this.iteration = iteration = Math.max(0, Math.min(iteration, history.last));
    this.focused = focused;
    const state = (this.state = new State(history, iteration));
    const most = SIZES[this.sizeMenu.selectedIndex];
    const focus = state.classOf(focused);
    const centre = (this.centre = focus ?? state.classOf(history.centre) ?? state.classes.values().next().value);
    const isWhole = !focus && history.nodes.length <= most;
    const shown = isWhole || !centre ? new Set(state.classes.values()) : state.neighbourhood(centre, most);
    this.cy.batch(() => {
      this.cy.elements().remove();
      this.cy.add(shown.size ? elementsFor(state, shown, focus) : []);
    });
    this.frame();

    const [nodes, classes] = history.sizes[iteration];
    const held = history.nodes.length < history.sizes[history.last][0] ? "; the page holds part of the graph" : "";
    const part = shown.size < classes ? `${shown.size} of ` : "";
    this.status.textContent = `${part}${counted(classes, "class", "classes")}, ${counted(nodes, "node")} in all${held}`;
    this.position.textContent = iteration ? `iteration ${iteration} of ${history.last}` : "as read";
    this.slider.value = iteration;
    [this.back.disabled, this.forward.disabled] = [iteration === 0, iteration === history.last];
    for (const cursor of this.querySelectorAll(".cg-cursor")) {
      cursor.style.transform = `translateX(${cursor.dataset.step * iteration}px)`;
      cursor.style.visibility = "visible";
    }
    this.describe();
  }

  fit() {
    this.cy.fit(undefined, 20);
    if (this.cy.zoom() <= 1.15) return;
    this.cy.zoom(1.15);
    this.cy.center();
  }

  // All that is drawn, unless its text would be too small to read.
  frame() {
    this.fit();
    if (this.cy.zoom() >= LEAST_LEGIBLE_ZOOM || !this.centre) return;
    this.cy.zoom(0.8);
    this.cy.center(this.cy.getElementById(`c${this.centre.id}`));
    // No side stays empty while the drawing runs over the other.
    const box = this.cy.elements().renderedBoundingBox();
    const slack = (low, high, size) =>
      high - low < size ? (size - low - high) / 2 : Math.min(0, 20 - low) + Math.max(0, size - 20 - high);
    this.cy.panBy({ x: slack(box.x1, box.x2, this.cy.width()), y: slack(box.y1, box.y2, this.cy.height()) });
  }

  describe() {
    const { state, history } = this;
    const heading = (...words) => make("div.heading", {}, words);
    const entry = (node, ...lines) => {
      const onclick = () => {
        this.finder.value = "";
        this.show({ focused: node.id, iteration: Math.max(this.iteration, node.born) });
      };
      const operands = node.operands.map((id) => `#${state.leader(id)}`);
      const text = node.text.replace(/\b_\b/g, (blank) => operands.shift() ?? blank);
      const remarks = lines.map((line) => make("span.quiet", {}, line));
      return make(`button.entry${node.isExtracted ? ".extracted" : ""}`, { type: "button", onclick }, make("code", {}, text), remarks);
    };
    const section = (title, items, draw) => {
      const more = items.length > MOST_LISTED && make("p.note", {}, "There are more.");
      return items.length ? [heading(title), ...items.slice(0, MOST_LISTED).map((item) => draw(item)), more] : [];
    };
    const brief = (node) => make("div.brief", {}, entry(node, `#${state.leader(node.id)} · ${node.rule || node.type}`));
    const chief = (each) => each.nodes.find((node) => node.isExtracted) ?? each.nodes[0];
    const focus = state.classOf(this.focused);
    let parts;
    if (this.finder.value.trim()) {
      const found = history.search(this.finder.value, MOST_LISTED + 1);
      parts = found.length ? section("Matches", found, brief) : [make("p.note", {}, "No node matches.")];
    } else if (focus) {
      const { type, owner } = focus.nodes[0];
      const clear = button("×", "Clear the focus", () => this.show({ focused: null }));
      const member = (node) =>
        entry(node, originOf(node), `cost ${node.cost.toLocaleString("en")}${node.isExtracted ? " · extracted" : ""}`);
      parts = [
        make("div.title", {}, make("b", {}, `Value #${focus.id} in @${owner}`), clear),
        make("code.type", {}, type),
        ...section(counted(focus.nodes.length, "node"), focus.nodes, member),
        ...section("May be replaced by", focus.links, (link) => entry(chief(state.classOf(link.target)), `by ${link.rule}`)),
        ...section("Used by", [...focus.above].map(chief), brief),
      ];
    } else {
      const fresh = history.nodes.filter((node) => node.born === this.iteration && node.rule);
      const roots = [...state.classes.values()].filter((each) => each.isRoot);
      parts = [
        make("p.note", {}, "Click a value to focus on it. Drag to pan; after a click, the wheel zooms."),
        ...section(this.iteration ? "Made in this iteration" : "Made while reading", fresh, brief),
        ...section("Results", roots.map(chief), brief),
      ];
    }
    this.panel.replaceChildren(...parts.filter(Boolean));
  }
}

customElements.define("congrue-explorer", Explorer);
