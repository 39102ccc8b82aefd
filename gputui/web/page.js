// Connects a page's controls to its graphs.
"use strict";

(() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const clock = element("output");
  const reset = element("button", { id: "reset", onclick: () => graphs.zoom(graphs.whole) }, "Whole run");
  let rangeText = "";
  const graphs = new Graphs(
    data.runs.map(unpacked),
    ([from, to], isWhole) => {
      reset.disabled = isWhole;
      clock.value = rangeText = `${stopwatch(from)} to ${stopwatch(to)}`;
    },
    (time) => (clock.value = time === null ? rangeText : `at ${stopwatch(time, 1)}`),
  );

  const tabs = data.views.map((view, place) => {
    const tab = element("button", { onclick: () => choose(place) }, view.name);
    if (view.verdict) tab.dataset.verdict = tab.title = view.verdict;
    return tab;
  });

  function choose(place) {
    tabs.forEach((tab, n) => tab.setAttribute("aria-pressed", n === place));
    for (const part of document.querySelectorAll("[data-view]")) {
      part.hidden = Number(part.dataset.view) !== place;
    }
    graphs.show(data.views[place]);
  }

  const toolbar = element("div", { className: "toolbar" }, element("div", { className: "tabs" }, ...tabs));
  if (data.alignments.length) {
    graphs.align(data.alignments[0].zeros);
    const choice = element("select", {}, ...data.alignments.map(({ name }) => new Option(name)));
    choice.onchange = () => {
      graphs.align(data.alignments[choice.selectedIndex].zeros);
      graphs.show(graphs.view);
    };
    toolbar.append(element("label", {}, "Line up at ", choice));
  }
  toolbar.append(clock, reset);
  const holder = document.getElementById("graphs");
  holder.append(toolbar, graphs.node);
  choose(data.first);

  for (const row of document.querySelectorAll("[data-zoom]")) {
    row.onclick = () => {
      graphs.zoomAround(...row.dataset.zoom.split(" ").map(Number));
      holder.scrollIntoView({ behavior: "smooth", block: "start" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  }
  addEventListener("themechange", () => graphs.show(graphs.view));

  let width = holder.clientWidth;
  new ResizeObserver(() => {
    if (width !== holder.clientWidth) graphs.show(graphs.view);
    width = holder.clientWidth;
  }).observe(holder);
})();
