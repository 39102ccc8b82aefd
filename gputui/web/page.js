// Connects the controls of a report or a comparison to its graphs.
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const all = (selector) => document.querySelectorAll(selector);
  const data = JSON.parse(byId("data").textContent);
  const { views, first, runs, alignments } = data;
  const graphs = new Graphs(zoom, choose);
  const memory = `view of ${location.pathname}`;
  let whole;

  function zoom(range) {
    const isWhole = !range || (range[0] <= whole[0] && range[1] >= whole[1]);
    const [from, to] = isWhole ? whole : range;
    byId("reset").disabled = isWhole;
    byId("range").value = `${stopwatch(Math.max(from, whole[0]))} to ${stopwatch(Math.min(to, whole[1]))}`;
    if (!range) showSummary(null);
    graphs.show({ range: [from, to] });
  }

  function showSummary(choice) {
    for (const summary of all("[data-summary]")) summary.hidden = summary.dataset.summary !== `${choice}`;
  }

  // A phase, a label, an event or a row of a table.
  function choose(item) {
    showSummary(item.choice);
    graphs.zoomAround(item);
    byId("graphs").scrollIntoView({ block: "start" });
  }

  function setView(place) {
    for (const tab of all("[data-tab]")) tab.setAttribute("aria-pressed", tab.dataset.tab === `${place}`);
    for (const part of all("[data-view]")) part.hidden = part.dataset.view !== `${place}`;
    remembered("sessionStorage", memory, place);
    if (byId("view")) byId("view").selectedIndex = place;
    return { view: views[place], runs: runsOf(data, views[place]) };
  }

  function align(zeros) {
    const ends = runs.flatMap((run, n) => run.range.map((x) => x - zeros[n]));
    whole = [Math.min(...ends), Math.max(...ends, Math.min(...ends) + 1)];
    graphs.set({ zeros });
    zoom(null);
  }

  for (const tab of all("[data-tab]")) tab.onclick = () => graphs.show(setView(Number(tab.dataset.tab)));
  for (const row of all("[data-zoom]")) {
    row.onclick = () => {
      if (hasSelection(row)) return;
      const [start, end] = row.dataset.zoom.split(" ").map(Number);
      if (row.dataset.of) graphs.set(setView(Number(row.dataset.of)));
      choose({ start, end, choice: row.dataset.choice });
    };
    row.addEventListener("keydown", ({ key }) => key === "Enter" && row.click());
  }
  byId("reset").onclick = () => zoom(null);
  byId("view")?.addEventListener("change", ({ target }) => graphs.show(setView(target.selectedIndex)));
  byId("alignment")?.addEventListener("change", ({ target }) => align(alignments[target.selectedIndex]));

  const kept = remembered("sessionStorage", memory);
  graphs.set(setView(views[kept] ? kept : first));
  align(alignments[byId("alignment")?.selectedIndex ?? 0]);
})();
