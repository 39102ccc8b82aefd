// The figure on the page. It shows what it is given, and tells its owner what the reader asks for.
"use strict";

// A click that selects words chooses nothing.
const hasSelection = (node) => !getSelection().isCollapsed && node.contains(getSelection().anchorNode);

class Graphs {
  // `onZoom` gets a range, or null for all of it. `onChoose` gets an item of a lane.
  constructor(onZoom, onChoose) {
    Object.assign(this, { onZoom, onChoose, hidden: new Set() });
    this.node = document.getElementById("figure");
    // Plotly would take a swipe for a zoom. Kept from it, a swipe scrolls and a tap acts as a mouse.
    const keep = (event) => event.stopPropagation();
    this.node.addEventListener("touchstart", keep, { capture: true, passive: true });
    // Plotly times a double-click itself, and misses it while the page is busy. The browser does not.
    const undoZoom = (event) => {
      if (event.detail !== 2 || !event.target.matches(".nsewdrag")) return;
      keep(event);
      event.preventDefault();
      onZoom(null);
    };
    this.node.addEventListener("mousedown", undoZoom, true);
    this.node.addEventListener("keydown", (event) => {
      if (!["Enter", " "].includes(event.key) || !event.target.dataset.line) return;
      event.preventDefault();
      this.toggle(event.target.dataset.line);
    });
    for (const button of document.querySelectorAll("[data-scale]")) {
      button.onclick = () => this.state && this.scale(Number(button.dataset.scale));
    }
    addEventListener("themechange", () => this.draw());
    const fit = () => this.node.clientWidth !== this.node.layout?.width && this.draw();
    new ResizeObserver(fit).observe(this.node);
  }

  // Has `runs` and a `view` of them, the moment of each run that is time 0 in `zeros`, the `range`
  // in view, and `byClock` where elapsed time means nothing to the reader.
  set(changes) {
    this.state = { ...this.state, ...changes };
  }

  show(changes) {
    this.set(changes);
    this.draw();
  }

  draw() {
    const width = document.documentElement.hasAttribute("data-printing")
      ? PRINTED_WIDTH
      : this.node.clientWidth;
    if (!this.state || width <= GUTTER) return;
    const isFirst = !this.node.layout;
    const { data, layout } = new Figure(this.state, this.hidden, width);
    const config = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
    // Plotly draws an axis only if a trace names it.
    Plotly.react(this.node, [...data, { xaxis: "x2", showlegend: false }], layout, config);
    // With this, a printer scales it as a whole to any paper.
    for (const svg of this.node.querySelectorAll(".main-svg"))
      svg.setAttribute("viewBox", `0 0 ${width} ${layout.height}`);
    this.makeKeysButtons(data.filter(({ showlegend }) => showlegend));
    if (isFirst) this.listen();
  }

  // Plotly's keys heed only the mouse.
  makeKeysButtons(lines) {
    for (const key of this.node.querySelectorAll(".traces")) {
      const { meta } = lines.find(({ name }) => name === key.textContent);
      Object.assign(key, { tabIndex: 0, role: "button", ariaPressed: !this.hidden.has(meta) });
      key.dataset.line = meta;
    }
  }

  toggle(role) {
    if (!this.hidden.delete(role)) this.hidden.add(role);
    this.draw();
  }

  listen() {
    const { node } = this;
    node.on(
      "plotly_relayout",
      (change) => "xaxis.range[0]" in change && this.zoom(...node.layout.xaxis.range),
    );
    node.on("plotly_hover", ({ xvals }) => (this.pointed = xvals[0]));
    node.on("plotly_click", ({ points: [{ customdata }] }) => customdata && this.onChoose(customdata));
    node.on("plotly_legenddoubleclick", () => false);
    node.on("plotly_legendclick", ({ data, curveNumber }) => {
      this.toggle(data[curveNumber].meta);
      return false;
    });
  }

  zoom(from, to) {
    const missing = Math.max(0, 0.5 - (to - from)) / 2;
    this.onZoom([from - missing, to + missing]);
  }

  zoomAround({ start, end }) {
    const [first, last] = this.state.runs[0].range;
    const margin = end > start ? (end - start) * 0.04 : (last - first) / 40;
    this.zoom(start - margin, end + margin);
  }

  // Around the moment that was last pointed at, which is how a finger chooses where.
  scale(factor) {
    const [from, to] = this.state.range;
    const middle = this.pointed > from && this.pointed < to ? this.pointed : (from + to) / 2;
    this.zoom(middle - (middle - from) * factor, middle + (to - middle) * factor);
  }
}
