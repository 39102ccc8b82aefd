// Lanes of phases, labels and events above a stack of graphs. All of it is one Plotly figure with
// one time axis, so no part can drift from another, on any screen or on paper.
"use strict";

const [GUTTER, LINE, LANE, LETTER, PRINTED_WIDTH] = [56, 20, 24, 7, 880]; // In pixels.
const [MOST_LABEL_ROWS, MOST_RULES, DAY] = [4, 40, 86400];

const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads markup in text. All words from a recording pass through here.
const asText = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function fitted(text, pixels) {
  const [letters, most] = [[...text], Math.floor(pixels / LETTER)];
  return asText(letters.length <= most ? text : most < 4 ? "" : `${letters.slice(0, most - 1).join("")}…`);
}

function wrapped(text, pixels) {
  const most = Math.min(50, Math.floor(pixels / LETTER));
  const lines = text.match(new RegExp(`.{1,${most}}(?= |$)|.{${most}}`, "gu")) ?? [];
  return lines.map((line) => asText(line.trim())).join("<br>");
}

// What Plotly is to draw. Each lane and graph is a subplot, added below the one before.
class Figure {
  constructor({ runs, view, zeros, range, byClock }, hidden, width) {
    Object.assign(this, { runs, zeros, range, byClock, width, room: width - GUTTER });
    Object.assign(this, { data: [], subplots: [], rules: [], muted: cssValue("muted") });
    this.showsClock = byClock || (runs.length === 1 && runs[0].zones.length > 0);
    this.height = this.margin = 10 + 14 * (this.showsClock && !byClock ? 2 : 1);
    runs.forEach((run, n) => this.addLanes({ ...view.lanes[n], labels: run.labels }, n));
    this.points = runs.map((run, n) => inView(run, zeros[n], range, this.room));
    const charts = view.charts.map((chart) => {
      const lines = chart.lines.map((line) => {
        const [{ x, line: pointsOf }, whole] = [this.points[line.run], runs[line.run].lines[line.key]];
        return { ...line, x, ...pointsOf(whole), whole, scale: whole.scale, isHidden: hidden.has(line.role) };
      });
      return { ...chart, lines };
    });
    const readout = this.readout(charts);
    for (const chart of charts) this.addChart(chart, readout);
  }

  // Gives the name of its y axis.
  addSubplot(above, height, settings) {
    this.subplots.push({ top: this.height + above, height, above, ...settings });
    this.height += above + height;
    return `y${this.subplots.length > 1 ? this.subplots.length : ""}`;
  }

  pixel(time) {
    return ((time - this.range[0]) / (this.range[1] - this.range[0])) * this.room;
  }

  timeText(time, decimals = 0) {
    const date = this.range[1] - this.range[0] > DAY;
    const told = this.showsClock && clock(this.runs[0], time + this.zeros[0], { decimals, date });
    return [!this.byClock && stopwatch(time, decimals), told].filter(Boolean);
  }

  addLanes({ phases, labels, events }, run) {
    const itemsOf = (entries) =>
      entries.map(([from, to, text, role, choice]) => {
        return { start: from - this.zeros[run], end: to - this.zeros[run], text, role, choice };
      });
    const lasting = itemsOf(labels).filter(({ start, end }) => end > start);
    const marks = itemsOf(labels).filter(({ start, end }) => end === start);
    const rows = [
      ["Phases", itemsOf(phases), this.bars],
      ...inRows(lasting, MOST_LABEL_ROWS).map((items, n) => [n ? "" : "Labels", items, this.bars]),
      ["Marks", marks, this.marks],
      ["Events", itemsOf(events), this.marks],
    ];
    for (const [title, items, draw] of rows.filter(([, items]) => items.length)) {
      const name = title && this.runs.length > 1 ? `${"AB"[run]} ${title.toLowerCase()}` : title;
      const axis = { range: [-0.5, 0.5], tickvals: [0], ticktext: [name], showgrid: false, zeroline: false };
      const seen = items.filter(({ start, end }) => end >= this.range[0] && start <= this.range[1]);
      const hovertext = seen.map(({ start, end, text }) => {
        const times = [...new Set([start, end])].map((time) => this.timeText(time)[0]);
        return `<b>${wrapped(text, this.room - 60)}</b><br>${times.join(" to ")}`;
      });
      const common = { y: seen.map(() => 0), hovertext, hoverinfo: "text", customdata: seen, showlegend: false };
      const yaxis = this.addSubplot(2, LANE - 2, { axis });
      this.data.push({ ...common, ...draw.call(this, seen), yaxis, name: title || "Labels" });
    }
  }

  bars(items) {
    const [from, to] = this.range;
    const starts = items.map(({ start }) => Math.max(start, from));
    const lengths = items.map(({ end }, n) => Math.max(Math.min(end, to) - starts[n], (to - from) / this.room));
    const colours = Object.fromEntries([...new Set(items.map(({ role }) => role))].map((it) => [it, cssValue(it)]));
    return {
      type: "bar",
      orientation: "h",
      base: starts,
      x: lengths,
      width: 0.94,
      text: items.map(({ text }, n) => fitted(text, this.pixel(from + lengths[n]) - 6)),
      textposition: "inside",
      insidetextanchor: "start",
      constraintext: "none",
      textangle: 0,
      textfont: { color: cssValue("text"), size: 11 },
      marker: {
        color: items.map(({ role }) => `${colours[role]}30`),
        line: { color: items.map(({ role }) => colours[role]), width: 1 },
      },
    };
  }

  // Each has its words on its right, or on its left if they have more room there.
  marks(items) {
    let taken = 0;
    const words = items.map(({ start, text }, n) => {
      const x = this.pixel(start);
      const [left, right] = [x - taken, (items[n + 1] ? this.pixel(items[n + 1].start) : this.room) - x];
      const isLeft = left > right && right - 20 < LETTER * text.length;
      taken = isLeft ? x : x + Math.min(right, 20 + LETTER * text.length);
      return { text: fitted(text, (isLeft ? left : right) - 20), side: isLeft ? "middle left" : "middle right" };
    });
    const colours = items.map(({ role }) => cssValue(role));
    this.rules.push(...items.map(({ start }, n) => ({ x: start, colour: colours[n] })));
    return {
      x: items.map(({ start }) => start),
      mode: "markers+text",
      marker: { symbol: "triangle-down", size: 10, color: colours },
      text: words.map(({ text }) => text),
      textposition: words.map(({ side }) => side),
      textfont: { color: cssValue("text"), size: 11 },
      cliponaxis: false,
    };
  }

  // For each moment in view, the words for all graphs. Plotly finds the nearest to the pointer.
  readout(charts) {
    const moments = this.points.flatMap(({ x }) => x).filter((x) => x >= this.range[0] && x <= this.range[1]);
    const rows = charts.flatMap(({ title, unit, lines }) =>
      lines.filter(({ isHidden }) => !isHidden).map((line) => {
        const name = this.runs.length > 1 ? `${title}, ${line.name}` : lines.length > 1 || !title.includes(line.name) ? line.name : title;
        return { line, unit, head: `<span style="color:${cssValue(line.role)}">●</span> ${name}` };
      }),
    );
    const decimals = this.range[1] - this.range[0] < 600 && !this.byClock ? 1 : 0;
    const hovertext = moments.map((time) => {
      const places = this.points.map(({ x }, n) => {
        const [start, end] = this.runs[n].range.map((it) => it - this.zeros[n]);
        return this.runs.length > 1 && (time < start || time > end) ? null : nearest(x, time);
      });
      const readings = rows
        .filter(({ line }) => places[line.run] !== null)
        .map(({ line, unit, head }) => `${head} <b>${readingText(line, places[line.run], unit)}</b>`);
      return [`<b>${this.timeText(time, decimals).join("</b>  ")}`, ...readings].join("<br>");
    });
    return { x: moments, hovertext, hoverinfo: "text", mode: "none", showlegend: false };
  }

  addChart({ title, unit, tall, ceiling, lines }, readout) {
    const tops = lines.filter(({ isHidden }) => !isHidden).flatMap(({ whole }) => whole.high ?? whole.y);
    const top = tops.reduce((a, b) => Math.max(a, b), unit === "%" ? 100 : (ceiling ?? 0)) || 1;
    const axis = { range: [-0.04 * top, 1.06 * top], nticks: tall ? 6 : 4, exponentformat: "none", ticksuffix: " " };
    const remark = `${unit}${ceiling ? `, of ${ceiling}` : ""}`;
    const hasKey = lines.length > 1 || !title.toLowerCase().includes(lines[0].name.toLowerCase());
    const above = 8 + LINE * (hasKey ? this.linesOfKey(`${title} ${remark}`, lines) : 1);
    const height = (tall ? 190 : 84) * (this.width > PRINTED_WIDTH ? 1 : 0.75);
    const heading = `<b>${title}</b> <span style="color:${this.muted}">${remark}</span>`;
    const yaxis = this.addSubplot(above, height, { axis, heading, ceiling });
    lines.toReversed().forEach((line, n) => {
      const [colour, { x, y, name, role }] = [cssValue(line.role), line];
      const visible = !line.isHidden || "legendonly";
      const common = { yaxis, visible, hoverinfo: "skip", showlegend: false };
      const key = { name, meta: role, showlegend: hasKey, legend: yaxis.replace("y", "legend"), legendrank: 100 - n };
      const lone = lonePoints(line);
      if (line.low) this.data.push({ ...common, ...bandOf(line), mode: "none", fill: "toself", fillcolor: `${colour}26` });
      if (lone.x.length) this.data.push({ ...common, ...lone, mode: "markers", marker: { color: colour, size: 5 } });
      this.data.push({ ...common, ...key, x, y, mode: "lines", line: { color: colour, width: 1.5 } });
    });
    this.data.push({ ...readout, y: readout.x.map(() => top / 2), yaxis });
  }

  // The key stands beside the heading if it fits, else in columns below it.
  linesOfKey(heading, lines) {
    const widths = lines.map(({ name }) => 48 + LETTER * name.length);
    const total = widths.reduce((a, b) => a + b);
    if (total + 9 * heading.length <= this.room) return 1;
    if (total <= this.room) return 2;
    return 1 + Math.ceil(lines.length / Math.max(1, Math.floor(this.room / Math.max(...widths))));
  }

  get layout() {
    const [grid, clear] = [cssValue("grid"), "rgba(0,0,0,0)"];
    const inner = Math.max(1, this.height - this.margin);
    const share = (top) => Math.max(0, 1 - (top - this.margin) / inner);
    const { ticks, decimals } = ticksFor(this.range, Math.max(3, this.room / (this.room > 400 ? 100 : 68)));
    const tickvals = ticks.filter((tick) => this.pixel(tick) < this.room - 28);
    const ticktext = tickvals.map((tick) => this.timeText(tick, decimals).join("<br>"));
    const time = { type: "linear", range: [...this.range], tickvals, ticktext, tickangle: 0, anchor: "free", zeroline: false };
    const spike = { showspikes: true, spikemode: "across", spikethickness: -1, spikedash: "dash", spikecolor: this.muted };
    const dotted = (color) => ({ type: "line", line: { color, width: 1, dash: "dot" } });
    const rules = this.rules.length > MOST_RULES ? [] : this.rules;
    const firstGraph = this.subplots.find(({ heading }) => heading)?.top ?? this.height;
    const layout = {
      width: this.width,
      height: this.height + this.margin,
      margin: { l: GUTTER, r: 0, t: this.margin, b: this.margin, autoexpand: false },
      paper_bgcolor: clear,
      plot_bgcolor: clear,
      font: { color: this.muted, size: 11, family: getComputedStyle(document.body).fontFamily },
      barmode: "overlay",
      showlegend: true,
      hovermode: "x",
      hoverdistance: this.width,
      hoverlabel: { bgcolor: cssValue("card"), bordercolor: this.muted, font: { color: cssValue("text"), size: 12 }, align: "left" },
      xaxis: { ...time, ...spike, position: 0, gridcolor: grid },
      xaxis2: { ...time, position: 1, side: "top", overlaying: "x", matches: "x", showgrid: false },
      shapes: rules.map(({ x, colour }) => ({ ...dotted(colour), x0: x, x1: x, yref: "paper", y0: 0, y1: share(firstGraph) })),
      annotations: [],
    };
    this.subplots.forEach(({ top, height, above, axis, heading, ceiling }, place) => {
      const [n, domain] = [place ? place + 1 : "", [share(top + height), share(top)]];
      layout[`yaxis${n}`] = { domain, anchor: "x", fixedrange: true, gridcolor: grid, zerolinecolor: cssValue("border"), ...axis };
      if (!heading) return;
      const font = { color: cssValue("text"), size: 13 };
      const corner = { xref: "paper", yref: "paper", x: 0, y: share(top - above + 8), xanchor: "left", yanchor: "top" };
      layout.annotations.push({ ...corner, text: heading, font, showarrow: false, borderpad: 0 });
      const key = { orientation: "h", x: 1, xanchor: "right", y: share(top + 4), yanchor: "bottom", bgcolor: clear };
      layout[`legend${n}`] = { ...key, font: { ...font, size: 12 } };
      if (ceiling) layout.shapes.push({ ...dotted(this.muted), xref: "paper", x0: 0, x1: 1, yref: `y${n}`, y0: ceiling, y1: ceiling });
    });
    return layout;
  }
}

// The figure on the page. It tells its owner what the reader asks for, and shows what it is given.
class Graphs {
  // `onZoom` gets a range, or null for all of it. `onChoose` gets an item of a lane.
  constructor(onZoom, onChoose) {
    Object.assign(this, { onZoom, onChoose, node: document.getElementById("figure"), hidden: new Set() });
    // Plotly would take a swipe for a zoom. Kept from it, a swipe scrolls and a tap acts as a mouse.
    this.node.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    for (const button of document.querySelectorAll("[data-scale]")) {
      button.onclick = () => this.state && this.scale(Number(button.dataset.scale));
    }
    addEventListener("themechange", () => this.draw());
    new ResizeObserver(() => this.node.clientWidth === this.node.layout?.width || this.draw()).observe(this.node);
  }

  // Has `runs` and a `view` of them, the moment of each run that is time 0 in `zeros`, the `range`
  // in view, and `byClock` where elapsed time means nothing to the reader.
  show(changes) {
    this.state = { ...this.state, ...changes };
    this.draw();
  }

  draw() {
    const width = document.documentElement.hasAttribute("data-printing") ? PRINTED_WIDTH : this.node.clientWidth;
    if (!this.state || width <= GUTTER) return;
    const [{ data, layout }, isFirst] = [new Figure(this.state, this.hidden, width), !this.node.layout];
    const config = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
    // Plotly draws an axis only if a trace names it.
    Plotly.react(this.node, [...data, { xaxis: "x2", showlegend: false }], layout, config);
    // With this, a printer scales it as a whole to any paper.
    for (const svg of this.node.querySelectorAll(".main-svg")) svg.setAttribute("viewBox", `0 0 ${width} ${layout.height}`);
    if (isFirst) this.listen();
  }

  listen() {
    const { node, hidden } = this;
    node.on("plotly_relayout", (change) => "xaxis.range[0]" in change && this.zoom(...node.layout.xaxis.range));
    node.on("plotly_doubleclick", () => this.onZoom(null));
    node.on("plotly_hover", ({ xvals }) => (this.pointed = xvals[0]));
    node.on("plotly_click", ({ points: [{ customdata }] }) => customdata && this.onChoose(customdata));
    node.on("plotly_legenddoubleclick", () => false);
    node.on("plotly_legendclick", ({ data, curveNumber }) => {
      if (!hidden.delete(data[curveNumber].meta)) hidden.add(data[curveNumber].meta);
      this.draw();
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
