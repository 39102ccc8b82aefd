// A run's times and readings, as chart_data.py sends them. Nothing here touches the page.
"use strict";

function stopwatch(seconds, decimals = 0) {
  const total = Number(Math.abs(seconds).toFixed(decimals));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const head = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${seconds < 0 && total ? "-" : ""}${head}:${rest}`;
}

// In the time zone of the page's tables, wherever it is read. Empty for a run that has no date.
function clock(run, time, { decimals = 0, date = false } = {}) {
  if (!run.zones.length) return "";
  const [, offset] = run.zones.findLast(([since]) => since <= time) ?? run.zones[0];
  const text = new Date(Math.round(1000 * (run.origin + offset + time))).toISOString();
  return text.slice(date ? 5 : 11, decimals ? 20 + decimals : 19).replace("T", " ");
}

function ticksFor([from, to], most) {
  const parts = [1, 2, 5, 10, 15, 30];
  const steps = [0.1, 0.2, 0.5, ...parts, ...parts.map((n) => 60 * n), 3600, 7200, 10800, 21600];
  const least = (to - from) / most;
  const step = steps.find((size) => size >= least) ?? 43200 * Math.ceil(least / 43200);
  const ticks = [];
  for (let n = Math.ceil(from / step); n * step <= to; n++) ticks.push(n * step);
  return { ticks, decimals: step < 1 ? 1 : 0 };
}

// The runs of a view, each with the readings of one host. Those with a `scale` travel as whole
// numbers, which are shorter.
function runsOf({ runs, hosts }, view) {
  const unpacked = ({ scale, ...lanes }) => {
    if (!scale) return lanes;
    const each = Object.entries(lanes).map(([name, values]) => [name, values.map((n) => n && n / scale)]);
    return { scale, ...Object.fromEntries(each) };
  };
  return runs.map((run, n) => {
    const { x, lines } = hosts[view.hosts[n]];
    return {
      ...run,
      x,
      lines: Object.fromEntries(Object.entries(lines).map(([key, it]) => [key, unpacked(it)])),
    };
  });
}

function nearest(xs, time) {
  let [low, high] = [0, xs.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (xs[middle] + xs[middle + 1] < 2 * time) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The times in view, with `zero` as time 0, and a function that gives a line's values `of` them.
// Where they outnumber the pixels, those of each two
// pixels become a mean, a least and a most. The steps stand still, so a live graph does not shimmer.
function inView(run, zero, [from, to], pixels) {
  const [first, last] = [Math.max(0, nearest(run.x, from + zero) - 1), nearest(run.x, to + zero) + 1];
  const xs = run.x.slice(first, last + 1).map((x) => x - zero);
  const part = (values) => values?.slice(first, last + 1);
  if (xs.length <= pixels) {
    return { x: xs, of: ({ y, low, high }) => ({ y: part(y), low: part(low), high: part(high) }) };
  }
  const stepOf = (x) => Math.floor((x * pixels) / 2 / (to - from));
  const starts = [...xs.keys()].filter((n) => !n || stepOf(xs[n]) !== stepOf(xs[n - 1]));
  const grouped = (values, combine) =>
    starts.map((start, n) => {
      const known = values.slice(start, starts[n + 1]).filter((value) => value !== null);
      return known.length ? combine(...known) : null;
    });
  const mean = (...values) => values.reduce((sum, value) => sum + value) / values.length;
  const of = ({ y, low = y, high = y }) => ({
    y: grouped(part(y), mean),
    low: grouped(part(low), Math.min),
    high: grouped(part(high), Math.max),
  });
  return { x: grouped(xs, mean), of };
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

// The points that no line reaches.
function lonePoints({ x, y }) {
  const isKnown = (n) => (y[n] ?? null) !== null;
  const places = [...y.keys()].filter((n) => isKnown(n) && !isKnown(n - 1) && !isKnown(n + 1));
  return { x: places.map((n) => x[n]), y: places.map((n) => y[n]) };
}

function readingText({ y, low, high, scale }, place, unit) {
  if (y[place] === null) return "not measured";
  const rounded = (value) =>
    scale ? Math.round(value * scale) / scale : Number(value.toPrecision(Math.abs(value) < 1e5 ? 5 : 7));
  const [mean, least, most] = [y, low ?? y, high ?? y].map((it) => rounded(it[place]));
  return `${mean}${/^[%°]/.test(unit) ? "" : " "}${unit}${least < most ? ` (${least} to ${most})` : ""}`;
}

// Items that overlap go in different rows. The last row takes all that is left.
function inRows(items, most) {
  const [rows, ends] = [[], []];
  for (const item of items) {
    const free = ends.findIndex((end) => end <= item.start + 0.002);
    const row = free < 0 ? Math.min(rows.length, most - 1) : free;
    ends[row] = Math.max(item.end, ends[row] ?? item.end);
    (rows[row] ??= []).push(item);
  }
  return rows;
}
