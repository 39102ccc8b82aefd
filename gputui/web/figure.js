// Lanes of phases, labels and events above a stack of graphs. All of it is one Plotly figure with
// one time axis, so no part can drift from another, on any screen or on paper.
"use strict";

// In pixels.
const GUTTER = 56;
const LINE = 20;
const LANE = 24;
const LETTER = 7;
const PRINTED_WIDTH = 880;

const MOST_LABEL_ROWS = 4;
const MOST_RULES = 40;
const DAY = 86400;

const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const dotted = (color) => ({ type: "line", line: { color, width: 1, dash: "dot" } });

// Plotly reads markup in text. All words from a recording pass through here.
const asText = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

// A number at its end stays, since it tells one epoch from the next.
function fitted(text, pixels) {
  const [letters, most] = [[...text], Math.floor(pixels / LETTER)];
  if (letters.length <= most) return asText(text);
  const number = text.match(/\d{0,3}$/)[0];
  return most < 4 ? "" : asText(`${letters.slice(0, most - 1 - number.length).join("")}…${number}`);
}

function wrapped(text, pixels) {
  const most = Math.min(50, Math.floor(pixels / LETTER));
  const lines = text.match(new RegExp(`.{1,${most}}(?= |$)|.{${most}}`, "gu")) ?? [];
  return lines.map((line) => asText(line.trim())).join("<br>");
}

// The bands lie behind all lines, and the first line above the others.
function tracesOf(lines, legend) {
  const [bands, others] = [[], []];
  lines.forEach((line, place) => {
    const [color, { x, y, name, role }, lone] = [cssValue(line.role), line, lonePoints(line)];
    const common = { visible: !line.isHidden || "legendonly", hoverinfo: "skip", showlegend: false };
    const fill = { mode: "none", fill: "toself", fillcolor: color + (lines.length > 2 ? "14" : "26") };
    if (line.low) bands.push({ ...common, ...bandOf(line), ...fill });
    if (lone.x.length) others.unshift({ ...common, ...lone, mode: "markers", marker: { color, size: 5 } });
    const key = { ...legend, name, meta: role, legendrank: place };
    others.unshift({ ...common, ...key, x, y, mode: "lines", line: { color, width: 1.5 } });
  });
  return [...bands, ...others];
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
    const charts = view.charts.map((chart) => this.withPoints(chart, hidden));
    const readout = this.readout(charts);
    for (const chart of charts) this.addChart(chart, readout);
  }

  withPoints(chart, hidden) {
    const lines = chart.lines.map((line) => {
      const whole = this.runs[line.run].lines[line.key];
      const { x, of } = this.points[line.run];
      return { ...line, x, ...of(whole), whole, scale: whole.scale, isHidden: hidden.has(line.role) };
    });
    const isNamed = this.runs.length === 1 && chart.title.toLowerCase().includes(lines[0].name.toLowerCase());
    return { ...chart, lines, hasKey: lines.length > 1 || !isNamed };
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
    const date = this.runs[0].range[1] - this.runs[0].range[0] > DAY;
    const told = this.showsClock && clock(this.runs[0], time + this.zeros[0], { decimals, date });
    return [!this.byClock && stopwatch(time, decimals), told].filter(Boolean);
  }

  addLanes({ phases, labels, events }, run) {
    const itemsOf = (entries) =>
      entries.map(([from, to, text, choice, role = text]) => {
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
      const axis = {
        range: [-0.5, 0.5],
        tickvals: [0],
        ticktext: [name],
        ticklabelstandoff: 3,
        showgrid: false,
        zeroline: false,
      };
      const seen = this.discernible(items);
      const hovertext = seen.map(({ start, end, text }) => {
        const times = [...new Set([start, end])].map((time) => this.timeText(time)[0]);
        return `<b>${wrapped(text, this.room - 60)}</b><br>${times.join(" to ")}`;
      });
      const common = {
        y: seen.map(() => 0),
        hovertext,
        hoverinfo: "text",
        customdata: seen,
        showlegend: false,
      };
      const yaxis = this.addSubplot(2, LANE - 2, { axis });
      this.data.push({ ...common, ...draw.call(this, seen), yaxis, name: title || "Labels" });
    }
  }

  // Those in view. Of the short ones that share three pixels, one of the name that lasted longest.
  discernible(items) {
    const places = new Map();
    for (const item of items.filter(({ start, end }) => end >= this.range[0] && start <= this.range[1])) {
      const [left, right] = [this.pixel(item.start), this.pixel(item.end)];
      const key = right > left && right - left < 3 ? Math.floor(left / 3) : item;
      const names = places.get(key) ?? places.set(key, new Map()).get(key);
      names.set(item.text, { item, width: right - left + (names.get(item.text)?.width ?? 0) });
    }
    const widest = (a, b) => (b.width > a.width ? b : a);
    return [...places.values()].map((names) => [...names.values()].reduce(widest).item);
  }

  bars(items) {
    const [from, to] = this.range;
    const starts = items.map(({ start }) => Math.max(start, from));
    const lengths = items.map(({ end }, n) =>
      Math.max(Math.min(end, to) - starts[n], (2 * (to - from)) / this.room),
    );
    const colours = Object.fromEntries(
      [...new Set(items.map(({ role }) => role))].map((it) => [it, cssValue(it)]),
    );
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
      textfont: this.font(11),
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
      return {
        text: fitted(text, (isLeft ? left : right) - 20),
        side: isLeft ? "middle left" : "middle right",
      };
    });
    const colours = items.map(({ role }) => cssValue(role));
    this.rules.push(...items.map(({ start }, n) => ({ x: start, colour: colours[n] })));
    return {
      x: items.map(({ start }) => start),
      mode: "markers+text",
      marker: { symbol: "triangle-down", size: 10, color: colours },
      text: words.map(({ text }) => text),
      textposition: words.map(({ side }) => side),
      textfont: this.font(11),
      cliponaxis: false,
    };
  }

  // For each moment in view, the words for all graphs. Plotly finds the nearest to the pointer.
  readout(charts) {
    const moments = this.points.flatMap(({ x }) => x).filter((x) => x >= this.range[0] && x <= this.range[1]);
    const rows = charts.flatMap(({ title, unit, lines, hasKey }) =>
      lines
        .filter(({ isHidden }) => !isHidden)
        .map((line) => {
          const name = this.runs.length > 1 ? `${title}, ${line.name}` : hasKey ? line.name : title;
          return { line, unit, head: `<span style="color:${cssValue(line.role)}">●</span> ${asText(name)}` };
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
      const [when, byClock = ""] = this.timeText(time, decimals);
      return [`<b>${when}</b>  ${byClock}`, ...readings].join("<br>");
    });
    return { x: moments, hovertext, hoverinfo: "text", mode: "none", showlegend: false };
  }

  addChart({ title, unit, tall, ceiling, lines, hasKey }, readout) {
    // What a job logs has no unit, and may span many powers of ten, so its axis fits what is in view.
    const fit = lines.filter(({ isHidden }) => !isHidden).map((line) => (unit ? line.whole : line));
    const [tops, bottoms] = ["high", "low"].map((edge) => fit.flatMap((line) => line[edge] ?? line.y));
    const top = tops.reduce((a, b) => Math.max(a, b), unit === "%" ? 100 : (ceiling ?? 0)) || 1;
    const bottom = bottoms.reduce((a, b) => Math.min(a, b), 0);
    const axis = {
      range: [bottom - 0.04 * (top - bottom), top + 0.06 * (top - bottom)],
      nticks: tall ? 6 : 4,
      exponentformat: unit ? "none" : "SI",
      ticksuffix: " ",
    };
    const remark = `${unit}${ceiling ? `, of ${ceiling}` : ""}`;
    const above = 8 + LINE * (hasKey ? this.linesOfKey(`${title} ${remark}`, lines) : 1);
    const height = (tall ? 190 : 84) * (this.width > PRINTED_WIDTH ? 1 : 0.75);
    const heading = `<b>${asText(title)}</b> <span style="color:${this.muted}">${remark}</span>`;
    const yaxis = this.addSubplot(above, height, { axis, heading, ceiling });
    const carrier = { ...readout, y: readout.x.map(() => top / 2) };
    const legend = { legend: yaxis.replace("y", "legend"), showlegend: hasKey };
    this.data.push(...[...tracesOf(lines, legend), carrier].map((trace) => ({ ...trace, yaxis })));
  }

  // The key stands beside the heading if it fits, else in columns below it.
  linesOfKey(heading, lines) {
    const widths = lines.map(({ name }) => 48 + LETTER * name.length);
    const total = widths.reduce((a, b) => a + b);
    if (total + 9 * heading.length <= this.room) return 1;
    if (total <= this.room) return 2;
    return 1 + Math.ceil(lines.length / Math.max(1, Math.floor(this.room / Math.max(...widths))));
  }

  // From the bottom, as Plotly counts, of what lies that many pixels from the top.
  share(top) {
    return Math.max(0, 1 - (top - this.margin) / Math.max(1, this.height - this.margin));
  }

  get layout() {
    const card = cssValue("card");
    const firstGraph = this.subplots.find(({ heading }) => heading)?.top ?? this.height;
    const across = { yref: "paper", y0: 0, y1: this.share(firstGraph) };
    const rules = this.rules.length > MOST_RULES ? [] : this.rules;
    const layout = {
      width: this.width,
      height: this.height + this.margin,
      margin: { l: GUTTER, r: 0, t: this.margin, b: this.margin, autoexpand: false },
      paper_bgcolor: card,
      plot_bgcolor: card,
      font: { color: this.muted, size: 11, family: getComputedStyle(document.body).fontFamily },
      barmode: "overlay",
      showlegend: true,
      hovermode: "x",
      hoverdistance: this.width,
      hoverlabel: { bgcolor: card, bordercolor: this.muted, font: this.font(12), align: "left" },
      shapes: rules.map(({ x, colour }) => ({ ...dotted(colour), ...across, x0: x, x1: x })),
      annotations: [],
      ...this.timeAxes(),
    };
    this.subplots.forEach((subplot, place) => this.arrange(layout, subplot, place ? place + 1 : ""));
    return layout;
  }

  // One below the graphs, and the same above the lanes.
  timeAxes() {
    const letters = Math.max(...this.timeText(this.range[1]).map((text) => text.length));
    const { ticks, decimals } = ticksFor(this.range, this.room / (LETTER * letters + 12 + this.room / 40));
    const tickvals = ticks.filter((tick) => this.pixel(tick) < this.room - (LETTER * letters) / 2);
    const ticktext = tickvals.map((tick) => this.timeText(tick, decimals).join("<br>"));
    const both = { type: "linear", range: [...this.range], anchor: "free", zeroline: false };
    Object.assign(both, { tickvals, ticktext, tickangle: 0 });
    const cursor = { showspikes: true, spikemode: "across", spikethickness: 1, spikecolor: this.muted };
    return {
      xaxis: { ...both, ...cursor, position: 0, gridcolor: cssValue("grid") },
      xaxis2: { ...both, position: 1, side: "top", overlaying: "x", matches: "x", showgrid: false },
    };
  }

  arrange(layout, { top, height, above, axis, heading, ceiling }, n) {
    const domain = [this.share(top + height), this.share(top)];
    const colours = { gridcolor: cssValue("grid"), zerolinecolor: cssValue("border") };
    layout[`yaxis${n}`] = { domain, anchor: "x", fixedrange: true, ...colours, ...axis };
    if (!heading) return;
    const left = { xref: "paper", x: 0, xanchor: "left" };
    const words = { text: heading, font: this.font(13), showarrow: false, borderpad: 0 };
    layout.annotations.push({
      ...left,
      ...words,
      yref: "paper",
      y: this.share(top - above + 8),
      yanchor: "top",
    });
    const right = { x: 1, xanchor: "right", y: this.share(top + 4), yanchor: "bottom" };
    layout[`legend${n}`] = { ...right, orientation: "h", bgcolor: "rgba(0,0,0,0)", font: this.font(12) };
    const level = { xref: "paper", x0: 0, x1: 1, yref: `y${n}`, y0: ceiling, y1: ceiling };
    if (ceiling) layout.shapes.push({ ...dotted(this.muted), ...level });
  }

  font(size) {
    return { color: cssValue("text"), size };
  }
}
