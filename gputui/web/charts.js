// A stack of graphs on one time axis, under strips of phases and labels.
// Plotly draws only numbers: it reads markup in text, so all words are set here, as text.
"use strict";

function element(name, properties = {}, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

const cssValue = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function stopwatch(seconds, decimals = 0) {
  const total = Number(Math.abs(seconds).toFixed(decimals));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const head = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${seconds < 0 && total ? "-" : ""}${head}:${rest}`;
}

function ticksFor([from, to], most) {
  const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  const least = (to - from) / most;
  const step = steps.find((size) => size >= least) ?? 43200 * Math.ceil(least / 43200);
  const ticks = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) ticks.push(n * step);
  return { ticks, decimals: step < 1 ? 1 : 0 };
}

// Readings travel as whole numbers, which are shorter.
function unpacked(run) {
  for (const line of Object.values(run.lines)) {
    for (const name of ["y", "low", "high"]) line[name] &&= line[name].map((n) => n && n / line.scale);
  }
  return run;
}

// The first point at or after that time, since a sample stands for the time before it.
function placeOf(xs, time) {
  let [low, high] = [0, xs.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (xs[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low === 0 && xs.length > 1 && xs[0] - time > xs[1] - xs[0] ? -1 : low;
}

// The points in view. Where they outnumber `most`, neighbours become a mean, a least and a most.
function pointsInView(xs, { y, low, high }, [from, to], most) {
  const [first, stop] = [Math.max(0, placeOf(xs, from) - 1), placeOf(xs, to) + 2];
  const size = Math.ceil((Math.min(stop, xs.length) - first) / most);
  const part = (values) => values?.slice(first, stop);
  if (size <= 1) return { x: part(xs), y: part(y), low: part(low), high: part(high) };
  const mean = (...values) => values.reduce((sum, value) => sum + value) / values.length;
  const grouped = (values, combine) =>
    Array.from({ length: Math.ceil(values.length / size) }, (_, n) => {
      const group = values.slice(n * size, (n + 1) * size);
      const known = group.filter((value) => value !== null);
      return known.length ? combine(...known) : null;
    });
  const found = {
    x: grouped(part(xs), mean),
    y: grouped(part(y), mean),
    low: grouped(part(low ?? y), Math.min),
    high: grouped(part(high ?? y), Math.max),
  };
  // A long gap between two samples is one empty point, which must still break the line.
  for (let n = first + 1; n < Math.min(stop, xs.length); n++) {
    if (y[n] !== null || xs[n] - xs[n - 1] < (4 * (to - from)) / most) continue;
    const place = Math.floor((n - first) / size);
    found.y[place] = null;
  }
  return found;
}

// One closed outline for each unbroken run of points, from the least values to the most.
function bandOf({ x: xs, y: means, low, high }) {
  const [x, y] = [[], []];
  for (let first = 0, stop = 0; first < xs.length; first = ++stop) {
    while (stop < xs.length && means[stop] !== null) stop++;
    if (stop === first) continue;
    x.push(...xs.slice(first, stop), ...xs.slice(first, stop).reverse(), null);
    y.push(...high.slice(first, stop), ...low.slice(first, stop).reverse(), null);
  }
  return { x, y };
}

class Graphs {
  constructor(runs, onRange, onCursor) {
    Object.assign(this, { runs, onRange, onCursor, hidden: new Set(), plots: [], strips: [] });
    this.node = element("div", { className: "stack" });
    this.axis = element("div", { className: "axis" });
    this.topAxis = element("div", { className: "axis" });
    this.cursor = element("div", { className: "cursor", hidden: true });
    this.node.addEventListener("pointermove", (event) => this.point(event.clientX));
    this.node.addEventListener("pointerleave", () => this.point(-1));
    this.align(runs.map(() => 0));
  }

  // `zeros` gives the moment of each run that the axis calls zero.
  align(zeros) {
    this.zeros = zeros;
    this.xs = this.runs.map((run, n) => run.x.map((x) => x - zeros[n]));
    const ends = this.runs.flatMap((run, n) => run.range.map((x) => x - zeros[n]));
    this.whole = this.range = [Math.min(...ends), Math.max(...ends, Math.min(...ends) + 1)];
  }

  show(view) {
    this.view = view;
    this.plots.forEach(({ node }) => Plotly.purge(node));
    this.strips = this.runs.flatMap((run, n) => {
      const side = this.runs.length > 1 ? "AB"[n] : "";
      return [
        this.strip(side || "Phases", view.phases[n], n, true),
        this.strip(side ? "" : "Labels", run.labels, n, false),
      ].filter((strip) => strip.items.length);
    });
    this.plots = view.charts.map((chart) => this.plot(chart));
    const plots = this.plots.flatMap((plot) => [plot.legend, plot.node]);
    const lanes = this.strips.map((strip) => strip.lane);
    this.node.replaceChildren(this.topAxis, ...lanes, ...plots, this.axis, this.cursor);
    this.zoom(this.range);
    for (const { node } of this.plots) {
      node.on("plotly_relayout", (change) => {
        const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
        if (from !== undefined && to !== undefined) this.zoom([from, to]);
      });
      node.on("plotly_doubleclick", () => this.zoom(this.whole));
    }
  }

  zoom([from, to]) {
    const missing = Math.max(0, 0.5 - (to - from)) / 2;
    this.range = [from - missing, to + missing];
    const { ticks, decimals } = ticksFor(this.range, Math.max(2, this.axis.clientWidth / 100));
    const inside = ticks.filter((tick) => this.share(tick) < 0.985);
    const mark = (tick) =>
      element("span", { style: `left:${100 * this.share(tick)}%` }, stopwatch(tick, decimals));
    for (const axis of [this.topAxis, this.axis]) axis.replaceChildren(...inside.map(mark));
    this.strips.forEach((strip) => this.drawStrip(strip));
    this.plots.forEach((plot) => this.drawPlot(plot, ticks));
    this.onRange(this.range, this.range.every((end, n) => end === this.whole[n]));
  }

  zoomAround(start, end) {
    const margin = end > start ? (end - start) * 0.04 : (this.whole[1] - this.whole[0]) / 40;
    this.zoom([start - margin, end + margin]);
  }

  share(time) {
    return (time - this.range[0]) / (this.range[1] - this.range[0]);
  }

  strip(title, entries, run, isPhase) {
    const rowEnds = [];
    const items = entries.map(([from, to, text]) => {
      const [start, end] = [from - this.zeros[run], to - this.zeros[run]];
      const free = rowEnds.findIndex((last) => last <= start + 0.002);
      const row = free < 0 ? Math.min(rowEnds.length, 3) : free;
      rowEnds[row] = Math.max(end, rowEnds[row] ?? end);
      return { start, end, text, row };
    });
    const node = element("div", { className: "strip", style: `height:${24 * rowEnds.length - 2}px` });
    const lane = element("div", { className: "lane" }, element("span", {}, title), node);
    return { lane, node, items, isPhase };
  }

  drawStrip({ node, items, isPhase }) {
    const width = this.axis.clientWidth;
    const visible = items.filter(({ start, end }) => end >= this.range[0] && start <= this.range[1]);
    node.replaceChildren(
      ...visible.map(({ start, end, text, row }) => {
        const left = Math.max(0, this.share(start)) * width;
        const room = Math.min(1, this.share(end)) * width - left;
        const box = element("div", {
          className: isPhase ? "" : end > start ? "label" : "mark",
          title: `${text}, ${stopwatch(start)}${end > start ? ` to ${stopwatch(end)}` : ""}`,
          style: `left:${left}px;width:${Math.max(0, room - 1)}px;top:${24 * row}px`,
          onclick: () => this.zoomAround(start, end),
        });
        box.setAttribute("role", "button");
        if (isPhase) box.dataset.verdict = text;
        if (room > 28) box.append(text);
        return box;
      }),
    );
  }

  plot(chart) {
    const node = element("div", { className: chart.tall ? "plot tall" : "plot" });
    const readouts = chart.lines.map(() => element("output"));
    const switches = chart.lines.map((line, n) => {
      const button = element("button", { style: `--colour:var(--${line.role})` }, line.name, readouts[n]);
      button.setAttribute("aria-pressed", !this.hidden.has(line.role));
      button.onclick = () => {
        if (!this.hidden.delete(line.role)) this.hidden.add(line.role);
        this.show(this.view);
      };
      return button;
    });
    const limit = chart.ceiling ? `, of ${chart.ceiling}` : "";
    const title = element("b", {}, chart.title, element("span", {}, ` ${chart.unit}${limit}`));
    const legend = element("div", { className: "legend" }, title, ...switches);
    const shown = chart.lines.filter((line) => !this.hidden.has(line.role)).reverse();
    return { chart, node, legend, readouts, shown, scale: this.scaleOf(chart, shown) };
  }

  scaleOf(chart, lines) {
    const tops = lines.flatMap((line) => this.pointsOf(line).high ?? this.pointsOf(line).y);
    const least = chart.unit === "%" ? 100 : (chart.ceiling ?? 0);
    return tops.reduce((a, b) => Math.max(a, b), least) || 1;
  }

  traces(lines) {
    const most = Math.max(100, this.axis.clientWidth / 2);
    const traces = lines.flatMap((line) => {
      const points = pointsInView(this.xs[line.run], this.pointsOf(line), this.range, most);
      const [{ x, y }, colour] = [points, cssValue(line.role)];
      const mode = x.length < 3 ? "lines+markers" : "lines";
      const mean = { x, y, mode, line: { color: colour, width: 1.5 } };
      if (!points.low) return [mean];
      const band = { mode: "none", fill: "toself", fillcolor: `${colour}26` };
      return [{ ...bandOf(points), ...band }, mean];
    });
    return traces.map((trace) => ({ ...trace, hoverinfo: "skip" }));
  }

  drawPlot({ chart, node, shown, scale }, ticks) {
    const [muted, grid] = [cssValue("muted"), cssValue("grid")];
    const ceiling = { type: "line", xref: "paper", x0: 0, x1: 1, y0: chart.ceiling, y1: chart.ceiling };
    const layout = {
      margin: { l: parseInt(cssValue("gutter")), r: 0, t: 6, b: 6 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { color: muted, size: 11, family: getComputedStyle(document.body).fontFamily },
      showlegend: false,
      hovermode: false,
      xaxis: { range: [...this.range], tickvals: ticks, showticklabels: false, gridcolor: grid, zeroline: false },
      yaxis: {
        range: [-0.03 * scale, 1.06 * scale],
        fixedrange: true,
        nticks: chart.tall ? 6 : 4,
        exponentformat: "none",
        ticksuffix: " ",
        gridcolor: grid,
        zerolinecolor: cssValue("border"),
      },
      shapes: chart.ceiling ? [{ ...ceiling, line: { color: muted, width: 1, dash: "dot" } }] : [],
    };
    const config = { displayModeBar: false, showTips: false, doubleClick: false };
    Plotly.react(node, this.traces(shown), layout, config);
  }

  pointsOf(line) {
    return this.runs[line.run].lines[line.key];
  }

  point(clientX) {
    const box = this.axis.getBoundingClientRect();
    const share = (clientX - box.left) / box.width;
    const time = share >= 0 && share <= 1 ? this.range[0] + share * (this.range[1] - this.range[0]) : null;
    this.cursor.hidden = time === null;
    this.cursor.style.left = `${clientX - this.node.getBoundingClientRect().left}px`;
    for (const { chart, readouts } of this.plots) {
      chart.lines.forEach((line, n) => {
        const value = this.pointsOf(line).y[placeOf(this.xs[line.run], time)] ?? "–";
        readouts[n].value = time === null ? "" : value;
      });
    }
    this.onCursor(time);
  }
}
